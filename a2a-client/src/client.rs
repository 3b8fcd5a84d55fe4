//! The operations, in any dialect.

use crate::credentials::Secrets;
use crate::pool::HttpVersion;
use crate::{Bearer, CallError, Credentials, Events, Http, Reply};
use a2a_types::{
    CancelTaskRequest, Dialect, GetTaskRequest, ListPushConfigsRequest, ListPushConfigsResponse,
    ListTasksRequest, ListTasksResponse, Metadata, Method, PushConfigRequest, SendMessageRequest,
    SendMessageResponse, SubscribeToTaskRequest, Task, TaskPushNotificationConfig,
};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Request, StatusCode};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::sync::Arc;
use url::Url;

/// Calls one agent at one endpoint. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    pool: reqwest::Client,
    pub(crate) endpoint: Arc<Url>,
    pub(crate) dialect: Dialect,
    pub(crate) tenant: Option<String>,
    secrets: Secrets,
    credentials: Option<Arc<dyn Credentials>>,
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    marks_unreadable: bool,
}

impl Client {
    /// A client for the JSON-RPC interface at `endpoint`. It fails only if TLS cannot be set up.
    pub fn new(http: &Http, endpoint: Url) -> Result<Self, CallError> {
        Self::speaking(Dialect::JsonRpc, http, endpoint)
    }

    /// The same, for any binding and version.
    pub fn speaking(dialect: Dialect, http: &Http, endpoint: Url) -> Result<Self, CallError> {
        Ok(Self {
            pool: http.pool(&endpoint, HttpVersion::for_dialect(dialect))?,
            endpoint: endpoint.into(),
            dialect,
            tenant: None,
            secrets: Secrets::default(),
            credentials: None,
            headers: Vec::new(),
            marks_unreadable: false,
        })
    }

    /// Where it calls.
    pub fn endpoint(&self) -> &Url {
        &self.endpoint
    }

    /// Sends the interface's `tenant` with every request.
    #[must_use]
    pub fn with_tenant(self, tenant: Option<String>) -> Self {
        Self { tenant, ..self }
    }

    /// Sends a bearer token with every request.
    #[must_use]
    pub fn with_bearer(self, bearer: Bearer) -> Self {
        self.with_credentials(Arc::new(bearer))
    }

    /// Asks these for a proof to send with each request, in place of any earlier ones.
    #[must_use]
    pub fn with_credentials(self, credentials: Arc<dyn Credentials>) -> Self {
        Self {
            credentials: Some(credentials),
            ..self
        }
    }

    /// Takes this text out of any reply that quotes it, as it does the credentials.
    #[must_use]
    pub fn hiding(mut self, secret: &str) -> Self {
        self.secrets.add(secret);
        self
    }

    /// Sends a header, such as `traceparent` or `A2A-Extensions`, with every request, in place of any of that name.
    #[must_use]
    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    /// Reads a reply even if it holds half a character, `NaN` or an integer past 64 bits. The caller must then look for
    /// the marks that [`a2a_types::unreadable`] leaves in their place.
    #[doc(hidden)]
    #[must_use]
    pub fn marking_unreadable(self) -> Self {
        Self {
            marks_unreadable: true,
            ..self
        }
    }

    /// `SendMessage`.
    pub async fn send_message(
        &self,
        request: &SendMessageRequest,
    ) -> Result<SendMessageResponse, CallError> {
        self.call(Method::SendMessage, request).await
    }

    /// `SendStreamingMessage`. Fold the events with [`Task::apply`] to assemble the artifacts.
    pub async fn send_streaming_message(
        &self,
        request: &SendMessageRequest,
    ) -> Result<Events, CallError> {
        self.stream(Method::SendStreamingMessage, request).await
    }

    /// `GetTask`.
    pub async fn get_task(&self, request: &GetTaskRequest) -> Result<Task, CallError> {
        self.call(Method::GetTask, request).await
    }

    /// `ListTasks`: one page. A2A 0.3 has no such operation.
    pub async fn list_tasks(
        &self,
        request: &ListTasksRequest,
    ) -> Result<ListTasksResponse, CallError> {
        self.call(Method::ListTasks, request).await
    }

    /// `CancelTask`. The task has stopped only if the state that comes back says so.
    pub async fn cancel_task(&self, request: &CancelTaskRequest) -> Result<Task, CallError> {
        self.call(Method::CancelTask, request).await
    }

    /// `SubscribeToTask`.
    pub async fn subscribe_to_task(
        &self,
        request: &SubscribeToTaskRequest,
    ) -> Result<Events, CallError> {
        self.stream(Method::SubscribeToTask, request).await
    }

    /// `CreateTaskPushNotificationConfig`.
    pub async fn create_push_config(
        &self,
        config: &TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, CallError> {
        self.call(Method::CreateTaskPushNotificationConfig, config)
            .await
    }

    /// `GetTaskPushNotificationConfig`.
    pub async fn get_push_config(
        &self,
        request: &PushConfigRequest,
    ) -> Result<TaskPushNotificationConfig, CallError> {
        self.call(Method::GetTaskPushNotificationConfig, request)
            .await
    }

    /// `ListTaskPushNotificationConfigs`: one page.
    pub async fn list_push_configs(
        &self,
        request: &ListPushConfigsRequest,
    ) -> Result<ListPushConfigsResponse, CallError> {
        self.call(Method::ListTaskPushNotificationConfigs, request)
            .await
    }

    /// `DeleteTaskPushNotificationConfig`.
    pub async fn delete_push_config(&self, request: &PushConfigRequest) -> Result<(), CallError> {
        let reply = self
            .exchange(Method::DeleteTaskPushNotificationConfig, request)
            .await?;
        reply
            .result::<IgnoredAny>(self.dialect, Method::DeleteTaskPushNotificationConfig)
            .map(drop)
    }

    /// `GetExtendedAgentCard`: the card's JSON.
    pub async fn get_extended_agent_card(&self) -> Result<Metadata, CallError> {
        self.call(Method::GetExtendedAgentCard, &Metadata::new())
            .await
    }

    /// Makes a call with any parameters, and reads its result.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        params: &impl Serialize,
    ) -> Result<T, CallError> {
        self.marked(self.exchange(method, params).await?)
            .result(self.dialect, method)
    }

    /// The same, for a method that streams.
    pub async fn stream(
        &self,
        method: Method,
        params: &impl Serialize,
    ) -> Result<Events, CallError> {
        self.marked(self.exchange(method, params).await?)
            .events(self.dialect)
    }

    fn marked(&self, reply: Reply) -> Reply {
        if self.marks_unreadable {
            reply.with_marks()
        } else {
            reply
        }
    }

    /// Makes a call with any parameters, and gives the reply with nothing made of it.
    pub async fn exchange(
        &self,
        method: Method,
        params: &impl Serialize,
    ) -> Result<Reply, CallError> {
        let reply = self.send(method, || self.request(method, params)).await?;
        if method != Method::SubscribeToTask
            || self.dialect != Dialect::HttpJson
            || reply.status != 405
        {
            return Ok(reply);
        }
        // The specification names both verbs, and a server may know only one.
        let as_get = || {
            let mut request = self.request(method, params)?;
            (*request.method_mut(), *request.body_mut()) = (reqwest::Method::GET, None);
            Ok(request)
        };
        self.send(method, as_get).await
    }

    async fn send(
        &self,
        method: Method,
        write: impl Fn() -> Result<Request, CallError>,
    ) -> Result<Reply, CallError> {
        let Some(credentials) = &self.credentials else {
            let sent = self.pool.execute(write()?);
            return Reply::read(sent.await?, method, self.secrets.clone()).await;
        };
        let once = || async {
            let (proof, mut request) = (credentials.present(&self.endpoint).await?, write()?);
            proof.apply(&mut request);
            let own = proof
                .http
                .as_ref()
                .map(|http| http.pool(&self.endpoint, HttpVersion::for_dialect(self.dialect)));
            let response = own
                .transpose()?
                .as_ref()
                .unwrap_or(&self.pool)
                .execute(request)
                .await?;
            Ok::<_, CallError>((
                Reply::read(response, method, self.secrets.and(&proof.secrets)).await?,
                proof,
            ))
        };
        match once().await? {
            (reply, proof)
                if reply.status == StatusCode::UNAUTHORIZED && credentials.renew(&proof) =>
            {
                Ok(once().await?.0)
            }
            (reply, _) => Ok(reply),
        }
    }

    /// Posts any text to a JSON-RPC endpoint.
    #[doc(hidden)]
    pub async fn exchange_text(&self, text: &str) -> Result<Reply, CallError> {
        let write = || {
            let mut request = self.request(Method::GetTask, &Metadata::new())?;
            *request.body_mut() = Some(text.to_owned().into());
            Ok(request)
        };
        self.send(Method::GetTask, write).await
    }
}
