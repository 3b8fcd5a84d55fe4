//! The operations, over JSON-RPC.

use crate::{Bearer, CallError, Events, Http, events, reply};
use a2a_types::{
    CancelTaskRequest, GetTaskRequest, ListTasksRequest, ListTasksResponse, SendMessageRequest, SendMessageResponse,
    SubscribeToTaskRequest, Task, VERSION_HEADER,
};
use jsonrpsee_types::{Id, Request};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::Serialize;
use url::Url;

const JSON: &str = "application/json";
const SSE: &str = "text/event-stream";

/// Calls one agent at one endpoint. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    pool: reqwest::Client,
    endpoint: Url,
    tenant: Option<String>,
    bearer: Option<Bearer>,
    headers: HeaderMap,
}

#[derive(Serialize)]
struct Params<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<&'a str>,
    #[serde(flatten)]
    request: &'a T,
}

impl Client {
    /// A client for the JSON-RPC interface at `endpoint`. It fails only if TLS cannot be set up.
    pub fn new(http: &Http, endpoint: Url) -> Result<Self, CallError> {
        let headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static(JSON)),
            (HeaderName::from_static(VERSION_HEADER), HeaderValue::from_static("1.0")),
        ]);
        Ok(Self { pool: http.pool_for(&endpoint)?, endpoint, tenant: None, bearer: None, headers })
    }

    /// Sends the interface's `tenant` with every request.
    #[must_use]
    pub fn with_tenant(self, tenant: Option<String>) -> Self {
        Self { tenant, ..self }
    }

    /// Sends a bearer token with every request.
    #[must_use]
    pub fn with_bearer(self, bearer: Bearer) -> Self {
        Self { bearer: Some(bearer.clone()), ..self }.with_header(AUTHORIZATION, bearer.0)
    }

    /// Sends a header, such as `traceparent` or `A2A-Extensions`, with every request.
    #[must_use]
    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// `SendMessage`.
    pub async fn send_message(&self, request: &SendMessageRequest) -> Result<SendMessageResponse, CallError> {
        reply::read(self.post("SendMessage", request, JSON).await?, self.bearer.as_ref()).await
    }

    /// `SendStreamingMessage`. Fold the events with [`Task::apply`] to assemble the artifacts.
    pub async fn send_streaming_message(&self, request: &SendMessageRequest) -> Result<Events, CallError> {
        events::open(self.post("SendStreamingMessage", request, SSE).await?, self.bearer.clone()).await
    }

    /// `GetTask`.
    pub async fn get_task(&self, request: &GetTaskRequest) -> Result<Task, CallError> {
        reply::read(self.post("GetTask", request, JSON).await?, self.bearer.as_ref()).await
    }

    /// `ListTasks`: one page.
    pub async fn list_tasks(&self, request: &ListTasksRequest) -> Result<ListTasksResponse, CallError> {
        reply::read(self.post("ListTasks", request, JSON).await?, self.bearer.as_ref()).await
    }

    /// `CancelTask`. The task has stopped only if the state that comes back says so.
    pub async fn cancel_task(&self, request: &CancelTaskRequest) -> Result<Task, CallError> {
        reply::read(self.post("CancelTask", request, JSON).await?, self.bearer.as_ref()).await
    }

    /// `SubscribeToTask`.
    pub async fn subscribe_to_task(&self, request: &SubscribeToTaskRequest) -> Result<Events, CallError> {
        events::open(self.post("SubscribeToTask", request, SSE).await?, self.bearer.clone()).await
    }

    async fn post<T: Serialize>(
        &self,
        method: &str,
        request: &T,
        accept: &'static str,
    ) -> Result<reqwest::Response, CallError> {
        let body = serde_json::value::to_raw_value(&Params { tenant: self.tenant.as_deref(), request })
            .and_then(|params| serde_json::to_vec(&Request::borrowed(method, Some(&params), Id::Number(1))))
            .map_err(|error| CallError::Unreachable(format!("the request cannot be written: {error}")))?;
        let mut http = reqwest::Request::new(reqwest::Method::POST, self.endpoint.clone());
        *http.headers_mut() = self.headers.clone();
        http.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
        *http.body_mut() = Some(body.into());
        Ok(self.pool.execute(http).await?)
    }
}
