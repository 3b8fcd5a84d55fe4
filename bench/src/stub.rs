//! Stub agents, which store nothing and cost next to nothing.
//!
//! One server in this process plays all of them. An agent's URL says how it behaves and which child
//! it is: `/Polled/3`, for example. Replies are formatted as text, to keep their cost low.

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
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use uuid::Uuid;

/// How many agents the fan-out calls.
pub(crate) const CHILDREN: usize = 8;
/// The length of the `summary` in a result, without padding.
pub(crate) const SUMMARY_BYTES: usize = 160;
const LISTEN_BACKLOG: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum StubBehavior {
    /// The reply to the send is the completed task.
    Instant,
    /// The task, its artifact and its end are three events.
    Streamed,
    /// The send gives a working task, and the first `GetTask` the completed one.
    Polled,
    /// The task works until [`Stub::release_tasks`] is called. The agent streams if asked to.
    Held,
    /// The task always waits for input.
    Asking,
}

pub(crate) struct Stub {
    origin: String,
    state: Arc<StubState>,
}

/// What the benchmark shares with the stub's thread.
#[derive(Default)]
struct StubState {
    sends: AtomicUsize,
    polls: AtomicUsize,
    is_released: watch::Sender<bool>,
    padding_bytes: AtomicUsize,
}

/// The parts of a JSON-RPC request that the stub reads.
#[derive(Deserialize)]
struct StubRequest<'a> {
    method: &'a str,
    #[serde(borrow)]
    params: RequestParams<'a>,
}

#[derive(Deserialize)]
struct RequestParams<'a> {
    id: Option<&'a str>,
    message: Option<RequestMessage<'a>>,
}

#[derive(Deserialize)]
struct RequestMessage<'a> {
    #[serde(borrow)]
    parts: [RequestPart<'a>; 1],
}

#[derive(Deserialize)]
struct RequestPart<'a> {
    text: Option<&'a str>,
}

/// Listens on a free port of loopback, with room for a burst of connections.
pub(crate) fn listen() -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    Ok(socket.listen(LISTEN_BACKLOG)?)
}

/// A stub needs its own thread, because the main one blocks on commands such as
/// `muster agents add`, which fetch the stub's cards.
pub(crate) fn serve_on_own_thread(listener: TcpListener, router: Router) -> Result<()> {
    let listener = listener.into_std()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let listener = {
        let _entered = runtime.enter();
        TcpListener::from_std(listener)?
    };
    std::thread::spawn(move || {
        runtime.block_on(a2a_server::serve(listener, router, std::future::pending()))
    });
    Ok(())
}

impl Stub {
    pub(crate) async fn start() -> Result<Self> {
        let listener = listen()?;
        let stub = Self {
            origin: format!("http://{}", listener.local_addr()?),
            state: Arc::default(),
        };
        serve_on_own_thread(listener, stub.router())?;
        Ok(stub)
    }

    fn router(&self) -> Router {
        let origin = self.origin.clone();
        let serve_card = async move |Path((behavior, child)): Path<(StubBehavior, usize)>| {
            let endpoint = format!("{origin}/{behavior:?}/{child}/a2a");
            let mut card = agent_card::AgentCard::new("stub", "A stub", "1.0.0", &endpoint);
            card.capabilities.streaming =
                matches!(behavior, StubBehavior::Streamed | StubBehavior::Held);
            Json(card)
        };
        Router::new()
            .route(
                "/{behavior}/{child}/.well-known/agent-card.json",
                get(serve_card),
            )
            .route("/{behavior}/{child}/a2a", post(answer))
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::clone(&self.state))
    }

    /// The URL that leads to a child's card.
    pub(crate) fn agent_url(&self, behavior: StubBehavior, child: usize) -> String {
        format!("{}/{behavior:?}/{child}", self.origin)
    }

    /// The A2A endpoints of the instant children, for a contender that reads no cards.
    pub(crate) fn instant_endpoints(&self) -> impl Iterator<Item = String> {
        (0..CHILDREN).map(|child| self.agent_url(StubBehavior::Instant, child) + "/a2a")
    }

    /// How many messages the agents have got since [`Self::reset_sends`].
    pub(crate) fn sends(&self) -> usize {
        self.state.sends.load(Relaxed)
    }

    pub(crate) fn reset_sends(&self) {
        self.state.sends.store(0, Relaxed);
    }

    /// How many calls other than sends the agents have got. Nearly all are `GetTask`.
    pub(crate) fn polls(&self) -> usize {
        self.state.polls.load(Relaxed)
    }

    /// Keeps the tasks of [`StubBehavior::Held`] working from now on.
    pub(crate) fn hold_tasks(&self) {
        self.state.is_released.send_replace(false);
    }

    /// Lets the tasks of [`StubBehavior::Held`] complete.
    pub(crate) fn release_tasks(&self) {
        self.state.is_released.send_replace(true);
    }

    /// Makes the `summary` in each result longer by so many bytes.
    pub(crate) fn set_padding(&self, bytes: usize) {
        self.state.padding_bytes.store(bytes, Relaxed);
    }
}

/// A result of about 200 bytes that do not compress well, plus the padding. Its summary begins with
/// the task's id, so that a caller can tell which request it answers.
fn artifact_json(state: &StubState, id: &str, child: usize) -> String {
    let mut summary = id.to_owned();
    let uuids_needed = SUMMARY_BYTES / uuid::fmt::Simple::LENGTH;
    summary.extend((0..uuids_needed).map(|_| Uuid::new_v4().simple().to_string()));
    summary.truncate(SUMMARY_BYTES);
    let padding = "x".repeat(state.padding_bytes.load(Relaxed));
    let data = format!(r#"{{"child":{child},"score":0.93,"summary":"{summary}{padding}"}}"#);
    format!(r#"{{"artifactId":"result","parts":[{{"data":{data}}}]}}"#)
}

/// The fields that a task and a status update have in common, without braces.
pub(crate) fn status_fields(task_state: &str) -> String {
    format!(r#""contextId":"c","status":{{"state":"TASK_STATE_{task_state}"}}"#)
}

fn jsonrpc_reply(result: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#)
}

/// The state of the task in the reply to this method, or in a stream's first event.
fn task_state_for(state: &StubState, method: &str, behavior: StubBehavior) -> &'static str {
    match (method, behavior) {
        ("CancelTask", _) => "CANCELED",
        (_, StubBehavior::Asking) => "INPUT_REQUIRED",
        ("SendStreamingMessage", _) => "WORKING",
        ("SendMessage", StubBehavior::Polled | StubBehavior::Streamed) => "WORKING",
        (_, StubBehavior::Held) if !*state.is_released.borrow() => "WORKING",
        _ => "COMPLETED",
    }
}

async fn answer(
    State(state): State<Arc<StubState>>,
    Path((behavior, child)): Path<(StubBehavior, usize)>,
    body: Bytes,
) -> Response {
    let Ok(StubRequest { method, params }) = serde_json::from_slice(&body) else {
        return "not a call".into_response();
    };
    // A new task takes the message's text as its id, so the stub has nothing to remember.
    let text = params.message.and_then(|message| message.parts[0].text);
    let id = params
        .id
        .or(text)
        .map_or_else(crate::client::new_id, str::to_owned);

    let is_send = method.starts_with("Send");
    let counter = if is_send { &state.sends } else { &state.polls };
    counter.fetch_add(1, Relaxed);

    let task_state = task_state_for(&state, method, behavior);
    let status = status_fields(task_state);
    let task = if task_state == "COMPLETED" {
        let artifact = artifact_json(&state, &id, child);
        format!(r#"{{"id":"{id}",{status},"artifacts":[{artifact}]}}"#)
    } else {
        format!(r#"{{"id":"{id}",{status}}}"#)
    };
    let result = if is_send {
        format!(r#"{{"task":{task}}}"#)
    } else {
        task
    };
    let reply = jsonrpc_reply(&result);
    if method == "SendStreamingMessage" {
        stream_response(&state, behavior, reply, final_events(&state, &id, child))
    } else {
        ([(CONTENT_TYPE, "application/json")], reply).into_response()
    }
}

/// The events that end a stream: the artifact, and then the completed status.
fn final_events(state: &StubState, id: &str, child: usize) -> [String; 2] {
    let artifact = artifact_json(state, id, child);
    let status = status_fields("COMPLETED");
    [
        jsonrpc_reply(&format!(
            r#"{{"artifactUpdate":{{"taskId":"{id}","contextId":"c","artifact":{artifact}}}}}"#
        )),
        jsonrpc_reply(&format!(
            r#"{{"statusUpdate":{{"taskId":"{id}",{status}}}}}"#
        )),
    ]
}

/// Sends `first_event` at once. A held task's `final_events` wait until it is released.
fn stream_response(
    state: &StubState,
    behavior: StubBehavior,
    first_event: String,
    final_events: [String; 2],
) -> Response {
    let mut is_released = state.is_released.subscribe();
    let later_events = async move {
        if behavior == StubBehavior::Held {
            let _ = is_released.wait_for(|&is_released| is_released).await;
        }
        // Yield, so that the first event is written by itself.
        tokio::task::yield_now().await;
        stream::iter(final_events)
    };
    let events = stream::iter([first_event]).chain(stream::once(later_events).flatten());
    let frames = events.map(|event| Ok::<_, Infallible>(format!("data: {event}\n\n")));
    let body = Body::from_stream(frames);
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}
