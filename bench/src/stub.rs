//! Agents that keep nothing and cost next to nothing. A URL says which child it is, and how it behaves.

use crate::Result;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::sync::watch;
use uuid::Uuid;

pub(crate) const CHILDREN: usize = 8;
pub(crate) const SUMMARY_BYTES: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Manner {
    /// The reply to the send is the completed task.
    Instant,
    /// The task, its artifact and its end are three events.
    Streamed,
    /// The send gives a working task, and the first `GetTask` the completed one.
    Polled,
    /// It streams if asked to, and works until it is released.
    Held,
    Asking,
}

pub(crate) struct Stub {
    origin: String,
    pub shared: Arc<Shared>,
}

#[derive(Default)]
pub(crate) struct Shared {
    pub sends: AtomicUsize,
    pub polls: AtomicUsize,
    pub is_released: watch::Sender<bool>,
    /// Added to the length of each summary.
    pub padding: AtomicUsize,
}

#[derive(Deserialize)]
struct Call<'a> {
    method: &'a str,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    id: Option<&'a str>,
    message: Option<Message<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    parts: [Part<'a>; 1],
}

#[derive(Deserialize)]
struct Part<'a> {
    text: Option<&'a str>,
}

impl Stub {
    pub(crate) async fn start() -> Result<Self> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?.into_std()?;
        let stub = Self {
            origin: format!("http://{}", listener.local_addr()?),
            shared: Arc::default(),
        };
        let origin = stub.origin.clone();
        let card = async move |Path((manner, child)): Path<(Manner, usize)>| {
            let mut card = agent_card::AgentCard::new(
                "stub",
                "A stub",
                "1.0.0",
                &format!("{origin}/{manner:?}/{child}/a2a"),
            );
            card.capabilities.streaming = matches!(manner, Manner::Streamed | Manner::Held);
            Json(card)
        };
        let router = Router::new()
            .route("/{manner}/{child}/.well-known/agent-card.json", get(card))
            .route("/{manner}/{child}/a2a", post(answer))
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::clone(&stub.shared));
        // A thread of their own, since the load's waits for commands that fetch their cards.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        std::thread::spawn(move || {
            runtime.block_on(a2a_server::serve(listener, router, std::future::pending()))
        });
        Ok(stub)
    }

    pub(crate) fn url(&self, manner: Manner, child: usize) -> String {
        format!("{}/{manner:?}/{child}", self.origin)
    }
}

/// About 200 bytes that do not compress well. They begin with the task's id, which shows whose they are.
fn artifact(id: &str, child: usize, padding: usize) -> String {
    let mut summary = id.to_owned();
    summary.extend((0..SUMMARY_BYTES / 32).map(|_| Uuid::new_v4().simple().to_string()));
    summary.truncate(SUMMARY_BYTES);
    let data = format!(
        r#"{{"child":{child},"score":0.93,"summary":"{summary}{}"}}"#,
        "x".repeat(padding)
    );
    format!(r#"{{"artifactId":"result","parts":[{{"data":{data}}}]}}"#)
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    Path((manner, child)): Path<(Manner, usize)>,
    body: Bytes,
) -> Response {
    let Ok(Call { method, params }) = serde_json::from_slice(&body) else {
        return "not a call".into_response();
    };
    let id = params
        .id
        .or(params.message.and_then(|message| message.parts[0].text));
    let id = id.map_or_else(crate::load::new_id, str::to_owned);
    if method.starts_with("Send") {
        &shared.sends
    } else {
        &shared.polls
    }
    .fetch_add(1, Relaxed);
    let reply = |result: String| format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#);
    let status =
        |state: &str| format!(r#""contextId":"c","status":{{"state":"TASK_STATE_{state}"}}"#);
    let artifact = || artifact(&id, child, shared.padding.load(Relaxed));
    let task = match (method, manner) {
        ("CancelTask", _) => format!(r#"{{"id":"{id}",{}}}"#, status("CANCELED")),
        (_, Manner::Asking) => format!(r#"{{"id":"{id}",{}}}"#, status("INPUT_REQUIRED")),
        ("SendStreamingMessage", _) | ("SendMessage", Manner::Polled | Manner::Streamed) => {
            format!(r#"{{"id":"{id}",{}}}"#, status("WORKING"))
        }
        (_, Manner::Held) if !*shared.is_released.borrow() => {
            format!(r#"{{"id":"{id}",{}}}"#, status("WORKING"))
        }
        _ => format!(
            r#"{{"id":"{id}",{},"artifacts":[{}]}}"#,
            status("COMPLETED"),
            artifact()
        ),
    };
    let first = reply(if method.starts_with("Send") {
        format!(r#"{{"task":{task}}}"#)
    } else {
        task
    });
    if method != "SendStreamingMessage" {
        return ([(CONTENT_TYPE, "application/json")], first).into_response();
    }
    let rest = [
        reply(format!(
            r#"{{"artifactUpdate":{{"taskId":"{id}","contextId":"c","artifact":{}}}}}"#,
            artifact()
        )),
        reply(format!(
            r#"{{"statusUpdate":{{"taskId":"{id}",{}}}}}"#,
            status("COMPLETED")
        )),
    ];
    let mut release = shared.is_released.subscribe();
    let later = async move {
        let _ = release
            .wait_for(|is_released| *is_released || manner != Manner::Held)
            .await;
        // So that the first event leaves by itself.
        tokio::task::yield_now().await;
        stream::iter(rest)
    };
    let events = stream::iter([first]).chain(stream::once(later).flatten());
    let frames = events.map(|event| Ok::<_, Infallible>(format!("data: {event}\n\n")));
    (
        [(CONTENT_TYPE, "text/event-stream")],
        Body::from_stream(frames),
    )
        .into_response()
}
