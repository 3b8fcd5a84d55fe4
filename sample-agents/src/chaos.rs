//! An agent that misbehaves in the way that each request asks for, to demonstrate and test how a
//! coordinator handles failures.

use crate::skill::{JobResult, SkillInfo, data_result, parse_request};
use a2a_server::{Events, Handler, Host, Job};
use a2a_types::{
    CancelTaskRequest, Coordination, Error, ErrorKind, GetTaskRequest, ListTasksRequest,
    ListTasksResponse, Message, SendMessageRequest, SendMessageResponse, SubscribeToTaskRequest,
    Task,
};
use axum::body::Body;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::stream::{self, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "misbehave",
    description: "Misbehaves as `mode` says: ok, slow, fail, invalid, twice, refuse_cancel, \
                  ignore_cancel, lose_reply, ask or authorize.",
    example: r#"{"mode": "slow", "ms": 2000, "value": 7}"#,
};

/// How long a job takes by default in the modes that need it to be slow.
const DEFAULT_SLOW_MS: f64 = 5000.0;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    /// Answers properly.
    #[default]
    Ok,
    /// Answers properly, after a delay.
    Slow,
    /// Fails the task.
    Fail,
    /// Answers with a string in the boolean field `ok`.
    Invalid,
    /// Sends the final event of a stream twice.
    Twice,
    /// Works slowly, and answers a cancel with an error.
    RefuseCancel,
    /// Works slowly, and answers a cancel with success but keeps working.
    IgnoreCancel,
    /// Starts the work, and cuts the connection instead of replying.
    LoseReply,
    /// Asks the caller a question, and answers with the reply.
    Ask,
    /// Asks the caller for authorization, and answers with the reply.
    Authorize,
}

impl Mode {
    /// The mode that a message asks for. A message that cannot be parsed counts as `Ok`.
    fn of(message: &Message) -> Self {
        ChaosRequest::parse(message).map_or(Self::Ok, |request| request.mode)
    }

    fn default_duration_ms(self) -> f64 {
        match self {
            Self::Slow | Self::RefuseCancel | Self::IgnoreCancel => DEFAULT_SLOW_MS,
            _ => 0.0,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ChaosRequest {
    mode: Mode,
    /// How long to work, in milliseconds. The default depends on the mode.
    ms: Option<f64>,
    /// Echoed in the answer. In the modes that fail or ask, it is the error or the question.
    value: Value,
    /// Misbehave only in this many attempts, and then answer properly.
    times: Option<f64>,
}

impl ChaosRequest {
    /// Parses a message, which is JSON or just the name of a mode. Once the attempt's number is
    /// past `times`, the result is a request to answer properly.
    fn parse(message: &Message) -> Result<Self, String> {
        let request: Self = match Mode::deserialize(json!(message.text().trim())) {
            Ok(mode) => Self {
                mode,
                ..Self::default()
            },
            Err(_) => parse_request(message, &SKILL)?,
        };
        let coordination = Coordination::of(message).ok().flatten();
        let attempt = coordination.map_or(1, |coordination| coordination.attempt);
        let has_misbehaved_enough = request
            .times
            .is_some_and(|times| f64::from(attempt) > times);
        if has_misbehaved_enough {
            return Ok(Self {
                value: request.value,
                ..Self::default()
            });
        }
        Ok(request)
    }
}

async fn work(job: Job) -> JobResult {
    let ChaosRequest {
        mode, ms, value, ..
    } = ChaosRequest::parse(job.message())?;
    let duration_ms = ms.unwrap_or(mode.default_duration_ms());
    if duration_ms > 0.0 {
        tokio::time::sleep(Duration::from_millis(duration_ms as u64)).await;
    }
    match mode {
        Mode::Fail => Err(value.as_str().unwrap_or("failed on request").to_owned()),
        Mode::Ask | Mode::Authorize => {
            let question = value.as_str().unwrap_or("What shall I answer?");
            let reply = if mode == Mode::Ask {
                job.ask(question).await
            } else {
                job.ask_for_authorization(question).await
            };
            let echoed = reply.data().cloned().unwrap_or_else(|| reply.text().into());
            data_result(json!({"ok": true, "value": echoed}))
        }
        Mode::Invalid => data_result(json!({"ok": "not a boolean", "value": value})),
        _ => data_result(json!({"ok": true, "value": value})),
    }
}

pub(crate) fn handler() -> impl Handler {
    ChaosHandler {
        inner: Host::new(work),
    }
}

/// Middleware for [`Mode::LoseReply`]: it lets the work start, and then cuts the connection.
///
/// Only the HTTP layer can cut a connection. That layer does not decode protobuf, so the mode has
/// no effect over gRPC.
pub(crate) async fn lose_reply_if_asked(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let body = match a2a_server::read_body(body).await {
        Ok(body) => body,
        Err(error) => return (error.status(), error.to_string()).into_response(),
    };
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    // JSON-RPC has the parameters under `params`. In HTTP+JSON they are the whole body.
    let params = json.get("params").unwrap_or(&json);
    let should_lose_reply = Message::deserialize(&params["message"])
        .is_ok_and(|message| Mode::of(&message) == Mode::LoseReply);

    let response = next.run(Request::from_parts(head, body.into())).await;
    if should_lose_reply {
        // An error in the body's stream makes the server drop the connection.
        let failing_stream = stream::iter([Err::<Vec<u8>, _>("the reply is lost on request")]);
        return Body::from_stream(failing_stream).into_response();
    }
    response
}

/// Wraps a well-behaved handler, and adds the modes that affect streams and cancels.
struct ChaosHandler<H> {
    inner: H,
}

impl<H: Handler> Handler for ChaosHandler<H> {
    async fn send_message(
        &self,
        request: SendMessageRequest,
    ) -> Result<SendMessageResponse, Error> {
        self.inner.send_message(request).await
    }

    async fn send_streaming_message(
        &self,
        request: SendMessageRequest,
        after: Option<String>,
    ) -> Result<Events, Error> {
        let mode = Mode::of(&request.message);
        let events = self.inner.send_streaming_message(request, after).await?;
        let repeated = events.flat_map(move |event| {
            let status = event.as_ref().ok().and_then(|event| event.body.status());
            let is_final = status.is_some_and(|status| status.state.is_terminal());
            let copies = if mode == Mode::Twice && is_final {
                2
            } else {
                1
            };
            stream::iter(vec![event; copies])
        });
        Ok(repeated.boxed())
    }

    async fn get_task(&self, request: GetTaskRequest) -> Result<Task, Error> {
        self.inner.get_task(request).await
    }

    async fn list_tasks(&self, request: ListTasksRequest) -> Result<ListTasksResponse, Error> {
        self.inner.list_tasks(request).await
    }

    async fn cancel_task(&self, request: CancelTaskRequest) -> Result<Task, Error> {
        let lookup = GetTaskRequest {
            id: request.id.clone(),
            history_length: None,
        };
        let task = self.inner.get_task(lookup).await?;
        match task.history.first().map(Mode::of) {
            Some(Mode::RefuseCancel) => Err(Error::new(
                ErrorKind::TaskNotCancelable,
                "refused on request",
            )),
            Some(Mode::IgnoreCancel) => Ok(task),
            _ => self.inner.cancel_task(request).await,
        }
    }

    async fn subscribe_to_task(
        &self,
        request: SubscribeToTaskRequest,
        after: Option<String>,
    ) -> Result<Events, Error> {
        self.inner.subscribe_to_task(request, after).await
    }
}
