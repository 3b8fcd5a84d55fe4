//! An agent that misbehaves as it is told to.

use crate::{About, request};
use a2a_server::{Events, Handler, Host, Job};
use a2a_types::{
    CancelTaskRequest, Coordination, Error, ErrorKind, GetTaskRequest, ListTasksRequest,
    ListTasksResponse, Message, Part, SendMessageRequest, SendMessageResponse,
    SubscribeToTaskRequest, Task,
};

use axum::body::Body;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::stream::{self, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

pub(crate) const ABOUT: About = About {
    skill: "misbehave",
    description: "Misbehaves as `mode` says: ok, slow, fail, invalid, twice, refuse_cancel, ignore_cancel, lose_reply, ask or authorize.",
    example: r#"{"mode": "slow", "ms": 2000, "value": 7}"#,
};

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Ok,
    Slow,
    Fail,
    Invalid,
    Twice,
    RefuseCancel,
    IgnoreCancel,
    LoseReply,
    Ask,
    Authorize,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Order {
    mode: Mode,
    /// How long to work. The default is 5 s in the modes that are about time, and none in the others.
    ms: Option<f64>,
    /// Echoed in the answer, or else given as the cause of a failure or as a question.
    value: Value,
    /// Misbehave only in this many attempts, and then answer properly.
    times: Option<f64>,
}

impl Order {
    /// An order is JSON, or the bare name of a mode.
    fn of(message: &Message) -> Result<Self, String> {
        let order: Self = match Mode::deserialize(json!(message.text().trim())) {
            Ok(mode) => Self {
                mode,
                ..Self::default()
            },
            Err(_) => request(message, &ABOUT)?,
        };
        let attempt = Coordination::of(message)
            .ok()
            .flatten()
            .map_or(1, |block| block.attempt);
        let reformed = order.times.is_some_and(|times| f64::from(attempt) > times);
        Ok(if reformed {
            Self {
                value: order.value,
                ..Self::default()
            }
        } else {
            order
        })
    }
}

fn mode_of(message: &Message) -> Mode {
    Order::of(message)
        .map(|order| order.mode)
        .unwrap_or_default()
}

async fn work(job: Job) -> Result<Vec<Part>, String> {
    let Order {
        mode, ms, value, ..
    } = Order::of(job.message())?;
    let about_time = matches!(mode, Mode::Slow | Mode::RefuseCancel | Mode::IgnoreCancel);
    let ms = ms.unwrap_or(if about_time { 5000.0 } else { 0.0 });
    if ms > 0.0 {
        tokio::time::sleep(Duration::from_millis(ms as u64)).await;
    }
    match mode {
        Mode::Fail => Err(value.as_str().unwrap_or("failed on request").to_owned()),
        Mode::Ask | Mode::Authorize => {
            let words = value.as_str().unwrap_or("What shall I answer?");
            let reply = if mode == Mode::Ask {
                job.ask(words).await
            } else {
                job.ask_for_authorization(words).await
            };
            Ok(vec![Part::data(
                json!({"ok": true, "value": reply.data().cloned().unwrap_or_else(|| reply.text().into())}),
            )])
        }
        Mode::Invalid => Ok(vec![Part::data(
            json!({"ok": "not a boolean", "value": value}),
        )]),
        _ => Ok(vec![Part::data(json!({"ok": true, "value": value}))]),
    }
}

pub(crate) fn handler() -> impl Handler {
    Chaos(Host::new(work))
}

/// Lets the work start, and then cuts the connection. Only the HTTP layer can do that, and it reads no gRPC.
pub(crate) async fn lose_reply(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let body = match a2a_server::read_body(body).await {
        Ok(body) => body,
        Err(error) => return (error.status(), error.to_string()).into_response(),
    };
    let call: Value = serde_json::from_slice(&body).unwrap_or_default();
    let lose = Message::deserialize(&call.get("params").unwrap_or(&call)["message"])
        .is_ok_and(|sent| mode_of(&sent) == Mode::LoseReply);
    let response = next.run(Request::from_parts(head, body.into())).await;
    let cut = || {
        Body::from_stream(stream::iter([Err::<Vec<u8>, _>(
            "the reply is lost on request",
        )]))
        .into_response()
    };
    if lose { cut() } else { response }
}

struct Chaos<H>(H);

impl<H: Handler> Handler for Chaos<H> {
    async fn send_message(
        &self,
        request: SendMessageRequest,
    ) -> Result<SendMessageResponse, Error> {
        self.0.send_message(request).await
    }

    async fn send_streaming_message(
        &self,
        request: SendMessageRequest,
        after: Option<String>,
    ) -> Result<Events, Error> {
        let twice = mode_of(&request.message) == Mode::Twice;
        let events = self.0.send_streaming_message(request, after).await?;
        let repeated = events.flat_map(move |event| {
            let is_last = event.as_ref().is_ok_and(|event| {
                event
                    .body
                    .status()
                    .is_some_and(|now| now.state.is_terminal())
            });
            stream::iter(vec![event; if twice && is_last { 2 } else { 1 }])
        });
        Ok(repeated.boxed())
    }

    async fn get_task(&self, request: GetTaskRequest) -> Result<Task, Error> {
        self.0.get_task(request).await
    }

    async fn list_tasks(&self, request: ListTasksRequest) -> Result<ListTasksResponse, Error> {
        self.0.list_tasks(request).await
    }

    async fn cancel_task(&self, request: CancelTaskRequest) -> Result<Task, Error> {
        let task = self
            .0
            .get_task(GetTaskRequest {
                id: request.id.clone(),
                history_length: None,
            })
            .await?;
        match task.history.first().map(mode_of) {
            Some(Mode::RefuseCancel) => Err(Error::new(
                ErrorKind::TaskNotCancelable,
                "refused on request",
            )),
            Some(Mode::IgnoreCancel) => Ok(task),
            _ => self.0.cancel_task(request).await,
        }
    }

    async fn subscribe_to_task(
        &self,
        request: SubscribeToTaskRequest,
        after: Option<String>,
    ) -> Result<Events, Error> {
        self.0.subscribe_to_task(request, after).await
    }
}
