//! The stub agent that streams.
//!
//! A caller first has [`Agent::prepare`] make an answer, and then sends that answer's id as its
//! message. The agent knows an answer only for as long as the caller or a stream holds it. Events
//! are formatted as text, to keep their cost low.

use super::answer::{Answer, Pace};
use super::clock;
use crate::Result;
use crate::stub::{listen, serve_on_own_thread, status_fields};
use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use tokio::time::Interval;

const TASK_NOT_FOUND: i32 = -32001;
const UNSUPPORTED_OPERATION: i32 = -32004;
/// Room for a token and the brackets after it.
const CHUNK_TAIL_BYTES: usize = 64;

pub(super) struct Agent {
    /// The URL that leads to its card.
    pub origin: String,
    answers: Mutex<HashMap<String, Weak<Answer>>>,
}

impl Agent {
    pub(super) fn start() -> Result<Arc<Self>> {
        let listener = listen()?;
        let agent = Arc::new(Self {
            origin: format!("http://{}", listener.local_addr()?),
            answers: Mutex::default(),
        });
        let router = Router::new()
            .route("/.well-known/agent-card.json", get(card))
            .route("/a2a", post(reply))
            .with_state(Arc::clone(&agent));
        serve_on_own_thread(listener, router)?;
        Ok(agent)
    }

    /// The URL that takes A2A's JSON-RPC calls.
    pub(super) fn endpoint(&self) -> String {
        format!("{}/a2a", self.origin)
    }

    /// Makes an answer of `length` tokens, which begins when the agent is asked for it.
    pub(super) fn prepare(&self, length: usize, pace: Pace) -> Arc<Answer> {
        let mut answers = self.answers();
        let answer = Arc::new(Answer::new(format!("a{}", answers.len()), length, pace));
        answers.insert(answer.id.clone(), Arc::downgrade(&answer));
        answer
    }

    fn answers(&self) -> MutexGuard<'_, HashMap<String, Weak<Answer>>> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The answer that a request names, by its task's id or by its message's text.
    fn find(&self, params: &Value) -> Option<Arc<Answer>> {
        let text = &params["message"]["parts"][0]["text"];
        let id = params["id"].as_str().or(text.as_str())?;
        self.answers().get(id)?.upgrade()
    }
}

async fn card(State(agent): State<Arc<Agent>>) -> Json<agent_card::AgentCard> {
    let endpoint = agent.endpoint();
    Json(agent_card::AgentCard::new(
        "stub",
        "A stub that streams",
        "1.0.0",
        &endpoint,
    ))
}

async fn reply(State(agent): State<Arc<Agent>>, Json(request): Json<Value>) -> Response {
    let request_id = &request["id"];
    let respond = |key: &str, value: Value| {
        Json(json!({"jsonrpc": "2.0", "id": request_id, key: value})).into_response()
    };
    let refuse = |code: i32, why: &str| respond("error", json!({"code": code, "message": why}));
    let Some(answer) = agent.find(&request["params"]) else {
        return refuse(TASK_NOT_FOUND, "no such answer has been prepared");
    };
    match request["method"].as_str() {
        Some("SendStreamingMessage") => stream_response(request_id, answer),
        Some("SendMessage") => respond("result", json!({"task": task_so_far(&answer)})),
        Some("GetTask") => respond("result", task_so_far(&answer)),
        _ => refuse(
            UNSUPPORTED_OPERATION,
            "the stub takes only sends and GetTask",
        ),
    }
}

fn task_so_far(answer: &Answer) -> Value {
    let is_whole = answer.catch_up(clock::now());
    let state = if is_whole {
        "TASK_STATE_COMPLETED"
    } else {
        "TASK_STATE_WORKING"
    };
    json!({
        "id": answer.id,
        "contextId": "c",
        "status": {"state": state},
        "artifacts": [{"artifactId": "answer", "parts": [{"text": answer.text()}]}],
    })
}

/// Sends the working task, a chunk for each token, and the completed status.
fn stream_response(request_id: &Value, answer: Arc<Answer>) -> Response {
    let id = &answer.id;
    let head = format!(r#"data: {{"jsonrpc":"2.0","id":{request_id},"result":"#);
    let event = |result: String| format!("{head}{result}}}\n\n");
    let working = status_fields("WORKING");
    let completed = status_fields("COMPLETED");
    let first = event(format!(r#"{{"task":{{"id":"{id}",{working}}}}}"#));
    let last = event(format!(
        r#"{{"statusUpdate":{{"taskId":"{id}",{completed}}}}}"#
    ));

    let chunk_head = |append: bool| {
        let update = format!(r#""taskId":"{id}","contextId":"c","append":{append}"#);
        let artifact = r#""artifact":{"artifactId":"answer","parts":[{"text":""#;
        format!(r#"{head}{{"artifactUpdate":{{{update},{artifact}"#)
    };
    let chunks = Chunks {
        first_head: chunk_head(false),
        later_head: chunk_head(true),
        beat: tokio::time::interval_at(clock::instant(answer.start()), answer.pace.period),
        next_index: 0,
        answer,
    };
    let chunks = stream::unfold(chunks, |mut chunks| async move {
        Some((chunks.next_event().await?, chunks))
    });
    let events = stream::iter([first])
        .chain(chunks)
        .chain(stream::iter([last]));
    let body = Body::from_stream(events.map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}

/// The artifact updates of one stream. Each is made only when the connection can take it.
struct Chunks {
    answer: Arc<Answer>,
    next_index: usize,
    /// Ticks when a token after the first is due.
    beat: Interval,
    /// The first event, up to its token.
    first_head: String,
    /// The same for each later event, which appends.
    later_head: String,
}

impl Chunks {
    async fn next_event(&mut self) -> Option<String> {
        let head = if self.next_index == 0 {
            &self.first_head
        } else {
            self.beat.tick().await;
            &self.later_head
        };
        let token = self.answer.send(self.next_index)?;
        self.next_index += 1;
        let mut event = String::with_capacity(head.len() + CHUNK_TAIL_BYTES);
        event.push_str(head);
        write!(event, "{token}").ok()?;
        event.push_str("\"}]}}}}\n\n");
        Some(event)
    }
}
