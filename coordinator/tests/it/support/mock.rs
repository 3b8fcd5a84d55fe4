//! A mock A2A agent that replies as a test scripts it, and records every call.
//!
//! A script is a function from a [`Call`] to an HTTP response. The free functions here build those
//! responses, and the tasks inside them.

use crate::support::harness::spawn_http_server;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, RawQuery};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// The error codes of JSON-RPC and of A2A.
pub(crate) mod error_code {
    pub(crate) const TASK_NOT_FOUND: i32 = -32001;
    pub(crate) const TASK_NOT_CANCELABLE: i32 = -32002;
    pub(crate) const INVALID_REQUEST: i32 = -32600;
    pub(crate) const METHOD_NOT_FOUND: i32 = -32601;
    pub(crate) const INVALID_PARAMS: i32 = -32602;
    pub(crate) const INTERNAL_ERROR: i32 = -32603;
}

/// One JSON-RPC request that a mock has received.
#[derive(Clone)]
pub(crate) struct Call {
    pub method: String,
    pub params: Value,
    pub headers: HeaderMap,
    /// The URL's query string, or empty.
    pub query: String,
    /// How many calls of the same method came before this one.
    pub nth: usize,
}

impl Call {
    /// Whether it is `SendMessage` or `SendStreamingMessage`.
    pub(crate) fn is_send(&self) -> bool {
        self.method.starts_with("Send")
    }

    /// For a send, the text of its first part. For another call, the id of the task that it names.
    /// Empty if there is neither.
    ///
    /// A script that uses a message's text as its task's id thus sees one subject in all calls
    /// about that work.
    pub(crate) fn subject(&self) -> &str {
        let text = self.params["message"]["parts"][0]["text"].as_str();
        text.or(self.params["id"].as_str()).unwrap_or_default()
    }
}

/// A handle on a mock agent. The agent keeps serving after the handle is dropped.
pub(crate) struct Mock {
    /// Its origin, which is what `agents add` takes. It answers JSON-RPC at `/rpc`.
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    card_endpoint: Arc<Mutex<CardEndpoint>>,
}

struct CardEndpoint {
    respond: Box<dyn Fn(&HeaderMap) -> Response + Send>,
    /// The headers of each request for the card so far.
    requests: Vec<HeaderMap>,
}

/// The default card of a mock at `url`, with its top-level keys replaced by those of `changes`.
///
/// The default has version 1.0.0 and one skill, `work`, and offers streaming.
pub(crate) fn card(url: &str, changes: &Value) -> Value {
    let endpoint = format!("{url}/rpc");
    let default = agent_card::AgentCard::new("Mock", "Does as scripted", "1.0.0", &endpoint);
    let mut card = json!(default);
    card["skills"] =
        json!([{"id": "work", "name": "Work", "description": "Works", "tags": ["test"]}]);
    for (key, value) in changes.as_object().unwrap() {
        card[key] = value.clone();
    }
    card
}

impl Mock {
    /// An agent that completes every task at once, with the result 1.
    pub(crate) fn answering() -> Self {
        Self::streaming(|call| reply(call, completed_task("t", json!(1))))
    }

    /// An agent whose card offers streaming. It refuses `ListTasks`.
    pub(crate) fn streaming(script: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        Self::with_card(json!({}), script)
    }

    /// An agent whose card offers no streaming, so that Muster polls it. It refuses `ListTasks`.
    pub(crate) fn polled(script: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        Self::with_card(json!({"capabilities": {}}), script)
    }

    /// An agent with these changes to the default card. It refuses `ListTasks`, so Muster cannot
    /// search it for a send whose reply was lost.
    pub(crate) fn with_card(
        changes: Value,
        script: impl Fn(&Call) -> Response + Send + Sync + 'static,
    ) -> Self {
        Self::start(changes, move |call| {
            if call.method == "ListTasks" {
                refuse(error_code::METHOD_NOT_FOUND, "no such method")
            } else {
                script(call)
            }
        })
    }

    /// A polled agent whose script answers `ListTasks` too.
    pub(crate) fn searchable(script: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        Self::start(json!({"capabilities": {}}), script)
    }

    fn start(changes: Value, script: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let handle_call = {
            let calls = Arc::clone(&calls);
            let script = Arc::new(script);
            move |headers, RawQuery(query), Json(mut request): Json<Value>| async move {
                let method = request["method"].as_str().unwrap().to_owned();
                // The lock is held while the script runs, so it sees calls one at a time.
                let mut calls = calls.lock().unwrap();
                let nth = calls.iter().filter(|call| call.method == method).count();
                calls.push(Call {
                    method,
                    params: request["params"].take(),
                    headers,
                    query: query.unwrap_or_default(),
                    nth,
                });
                script(calls.last().unwrap())
            }
        };

        // The card names the mock's URL, so it can be set only once the server has a port.
        let card_endpoint = Arc::new(Mutex::new(CardEndpoint {
            respond: Box::new(|_| ().into_response()),
            requests: Vec::new(),
        }));
        let handle_card_request = {
            let endpoint = Arc::clone(&card_endpoint);
            move |headers: HeaderMap| async move {
                let mut endpoint = endpoint.lock().unwrap();
                endpoint.requests.push(headers.clone());
                (endpoint.respond)(&headers)
            }
        };

        let url = spawn_http_server(|_| {
            Router::new()
                .route(agent_card::WELL_KNOWN_PATH, get(handle_card_request))
                .route("/rpc", post(handle_call))
                .layer(DefaultBodyLimit::disable())
        });
        let mock = Self {
            url,
            calls,
            card_endpoint,
        };
        mock.change_card(changes);
        mock
    }

    /// From now on, serves the default card with these keys replaced. Earlier changes are lost.
    pub(crate) fn change_card(&self, changes: Value) {
        let card = card(&self.url, &changes);
        self.on_card_request(move |_| Json(card.clone()).into_response());
    }

    /// From now on, `respond` answers each request for the card, given the request's headers.
    pub(crate) fn on_card_request(
        &self,
        respond: impl Fn(&HeaderMap) -> Response + Send + 'static,
    ) {
        self.card_endpoint.lock().unwrap().respond = Box::new(respond);
    }

    /// The headers of each request for the card so far.
    pub(crate) fn card_requests(&self) -> Vec<HeaderMap> {
        self.card_endpoint.lock().unwrap().requests.clone()
    }

    /// The change that makes another agent's card name this mock as its endpoint.
    pub(crate) fn as_endpoint(&self) -> Value {
        json!({"supportedInterfaces": card(&self.url, &json!({}))["supportedInterfaces"]})
    }

    /// Every call so far, oldest first. Requests for the card are not calls.
    pub(crate) fn all_calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// The calls so far whose method starts with `prefix`. `Send` matches both kinds of send.
    pub(crate) fn calls(&self, prefix: &str) -> Vec<Call> {
        let calls = self.calls.lock().unwrap();
        let matching = calls.iter().filter(|call| call.method.starts_with(prefix));
        matching.cloned().collect()
    }

    /// The text of each message that was sent to it, oldest first.
    pub(crate) fn sent_texts(&self) -> Vec<String> {
        let sends = self.calls("Send");
        sends.iter().map(|call| call.subject().to_owned()).collect()
    }
}

/// A polled agent and its gate. Its tasks keep working until the test sets the gate to `true`, and
/// then complete with the result 1.
pub(crate) fn gated() -> (Mock, Arc<AtomicBool>) {
    let gate = Arc::new(AtomicBool::new(false));
    let is_open = Arc::clone(&gate);
    let agent = Mock::polled(move |call| {
        if is_open.load(SeqCst) {
            reply(call, completed_task("t", json!(1)))
        } else {
            reply(call, task("t", "WORKING"))
        }
    });
    (agent, gate)
}

/// An A2A task with no artifacts. `state` is what follows `TASK_STATE_`, such as `WORKING`.
pub(crate) fn task(id: &str, state: &str) -> Value {
    json!({"id": id, "contextId": "c", "status": {"state": format!("TASK_STATE_{state}")}})
}

/// A completed A2A task, whose one artifact holds `data`.
pub(crate) fn completed_task(id: &str, data: Value) -> Value {
    let mut task = task(id, "COMPLETED");
    task["artifacts"] = json!([{"artifactId": "out", "parts": [{"data": data}]}]);
    task
}

/// Responds with a task, in the shape that the call's method requires.
pub(crate) fn reply(call: &Call, task: Value) -> Response {
    let result = if call.is_send() {
        json!({"task": task})
    } else {
        task
    };
    Json(rpc_result(result)).into_response()
}

/// Responds with a JSON-RPC error.
pub(crate) fn refuse(code: i32, message: &str) -> Response {
    Json(rpc_error(code, message)).into_response()
}

/// The JSON of a successful JSON-RPC response. Each event of a stream is one of these.
pub(crate) fn rpc_result(result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "result": result})
}

/// The JSON of a JSON-RPC error response.
pub(crate) fn rpc_error(code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": message}})
}

/// Responds with a stream of server-sent events.
pub(crate) fn sse(events: impl Stream<Item = Value> + Send + 'static) -> Response {
    let frames = events.map(|event| Ok::<_, Infallible>(format!("data: {event}\r\n\r\n")));
    let headers = [("content-type", "text/event-stream")];
    (headers, Body::from_stream(frames)).into_response()
}

/// Responds with headers, and a body that never comes.
pub(crate) fn hang() -> Response {
    Body::from_stream(stream::pending::<Result<String, Infallible>>()).into_response()
}
