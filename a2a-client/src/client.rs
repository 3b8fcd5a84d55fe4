//! The operations, over JSON-RPC.

use crate::{Bearer, CallError, Events, Http, events, reply};
use a2a_types::{
    CancelTaskRequest, GetTaskRequest, ListTasksRequest, ListTasksResponse, SendMessageRequest, SendMessageResponse,
    SubscribeToTaskRequest, Task, VERSION_HEADER,
};
use jsonrpsee_types::TwoPointZero;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue};
use serde::Serialize;
use std::sync::Arc;
use url::Url;

const JSON: &str = "application/json";
const SSE: &str = "text/event-stream";

/// Calls one agent at one endpoint. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    pool: reqwest::Client,
    endpoint: Arc<Url>,
    tenant: Option<String>,
    bearer: Option<Bearer>,
    headers: Vec<(HeaderName, HeaderValue)>,
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    jsonrpc: TwoPointZero,
    id: u8,
    method: &'a str,
    params: Params<'a, T>,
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
        Ok(Self {
            pool: http.pool_for(&endpoint)?,
            endpoint: endpoint.into(),
            tenant: None,
            bearer: None,
            headers: Vec::new(),
        })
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
        self.headers.push((name, value));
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
        let (params, mut body) = (Params { tenant: self.tenant.as_deref(), request }, Vec::with_capacity(1024));
        serde_json::to_writer(&mut body, &Envelope { jsonrpc: TwoPointZero, id: 1, method, params })
            .map_err(|error| CallError::Unreachable(format!("the request cannot be written: {error}")))?;
        let mut http = reqwest::Request::new(reqwest::Method::POST, Url::clone(&self.endpoint));
        let fixed =
            [(CONTENT_TYPE, JSON), (ACCEPT, accept), (const { HeaderName::from_static(VERSION_HEADER) }, "1.0")];
        for (name, value) in fixed
            .map(|(name, value)| (name, HeaderValue::from_static(value)))
            .into_iter()
            .chain(self.headers.iter().cloned())
        {
            http.headers_mut().insert(name, value);
        }
        *http.body_mut() = Some(body.into());
        Ok(self.pool.execute(http).await?)
    }
}
