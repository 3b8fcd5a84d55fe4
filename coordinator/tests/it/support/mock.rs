//! An agent that replies as a test scripts it, and remembers every call.

use crate::support::harness::host;
use axum::body::Body;
use axum::extract::RawQuery;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub(crate) struct Call {
    pub method: String,
    pub params: Value,
    pub headers: HeaderMap,
    pub query: String,
    /// How many calls of this method came before.
    pub nth: usize,
}

impl Call {
    pub(crate) fn is_send(&self) -> bool {
        self.method.starts_with("Send")
    }

    /// The first part's text, or the id of the task that is asked about.
    pub(crate) fn subject(&self) -> &str {
        self.params["message"]["parts"][0]["text"]
            .as_str()
            .or(self.params["id"].as_str())
            .unwrap_or_default()
    }
}

pub(crate) struct Mock {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    shelf: Arc<Mutex<Shelf>>,
}

/// What answers for the card, and the headers of each request for it.
struct Shelf(Box<dyn Fn(&HeaderMap) -> Response + Send>, Vec<HeaderMap>);

pub(crate) fn card(url: &str, changes: &Value) -> Value {
    let mut card = json!(agent_card::AgentCard::new(
        "Mock",
        "Does as scripted",
        "1.0.0",
        &format!("{url}/rpc")
    ));
    card["skills"] =
        json!([{"id": "work", "name": "Work", "description": "Works", "tags": ["test"]}]);
    card.as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    card
}

impl Mock {
    pub(crate) fn streaming(script: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        Self::with_card(json!({}), script)
    }

    pub(crate) fn polled(script: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        Self::with_card(json!({"capabilities": {}}), script)
    }

    /// An agent with no `ListTasks`.
    pub(crate) fn with_card(
        changes: Value,
        script: impl Fn(&Call) -> Response + Send + Sync + 'static,
    ) -> Self {
        Self::start(changes, move |call| {
            if call.method == "ListTasks" {
                refuse(-32601, "no such method")
            } else {
                script(call)
            }
        })
    }

    /// An agent whose script answers `ListTasks` too.
    pub(crate) fn searchable(script: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        Self::start(json!({"capabilities": {}}), script)
    }

    fn start(changes: Value, script: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        let (calls, script) = (Arc::<Mutex<Vec<Call>>>::default(), Arc::new(script));
        let log = Arc::clone(&calls);
        let answer = move |headers, RawQuery(query), Json(mut request): Json<Value>| async move {
            let (method, mut log) = (
                request["method"].as_str().unwrap().to_owned(),
                log.lock().unwrap(),
            );
            let nth = log
                .iter()
                .filter(|earlier| earlier.method == method)
                .count();
            log.push(Call {
                method,
                params: request["params"].take(),
                headers,
                query: query.unwrap_or_default(),
                nth,
            });
            script(log.last().unwrap())
        };
        let shelf = Arc::new(Mutex::new(Shelf(
            Box::new(|_| ().into_response()),
            Vec::new(),
        )));
        let own = Arc::clone(&shelf);
        let show = move |headers: HeaderMap| async move {
            let mut shelf = own.lock().unwrap();
            shelf.1.push(headers.clone());
            shelf.0(&headers)
        };
        let url = host(|_| {
            Router::new()
                .route(agent_card::WELL_KNOWN_PATH, get(show))
                .route("/rpc", post(answer))
        });
        let mock = Self { url, calls, shelf };
        mock.change_card(changes);
        mock
    }

    /// An agent that completes every task at once, with the result 1.
    pub(crate) fn answering() -> Self {
        Self::streaming(|call| reply(call, done("t", json!(1))))
    }

    /// From now on it has the usual card with these keys replaced.
    pub(crate) fn change_card(&self, changes: Value) {
        let card = card(&self.url, &changes);
        self.answer_for_card(move |_| Json(card.clone()).into_response());
    }

    pub(crate) fn answer_for_card(&self, answer: impl Fn(&HeaderMap) -> Response + Send + 'static) {
        self.shelf.lock().unwrap().0 = Box::new(answer);
    }

    pub(crate) fn card_requests(&self) -> Vec<HeaderMap> {
        self.shelf.lock().unwrap().1.clone()
    }

    /// The change to a card that sends its calls here.
    pub(crate) fn as_endpoint(&self) -> Value {
        json!({"supportedInterfaces": card(&self.url, &json!({}))["supportedInterfaces"]})
    }

    /// The calls whose method starts with `prefix`.
    pub(crate) fn calls(&self, prefix: &str) -> Vec<Call> {
        self.calls
            .lock()
            .unwrap()
            .iter()
            .filter(|call| call.method.starts_with(prefix))
            .cloned()
            .collect()
    }
}

pub(crate) fn task(id: &str, state: &str) -> Value {
    json!({"id": id, "contextId": "c", "status": {"state": format!("TASK_STATE_{state}")}})
}

pub(crate) fn done(id: &str, data: Value) -> Value {
    let mut task = task(id, "COMPLETED");
    task["artifacts"] = json!([{"artifactId": "out", "parts": [{"data": data}]}]);
    task
}

/// A task, in the shape that the call's method replies with.
pub(crate) fn reply(call: &Call, task: Value) -> Response {
    Json(json!({"jsonrpc": "2.0", "id": 1, "result": if call.is_send() { json!({"task": task}) } else { task }}))
        .into_response()
}

pub(crate) fn error(code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": message}})
}

pub(crate) fn refuse(code: i32, message: &str) -> Response {
    Json(error(code, message)).into_response()
}

pub(crate) fn event(result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "result": result})
}

pub(crate) fn sse(events: impl Stream<Item = Value> + Send + 'static) -> Response {
    let frames = events.map(|event| Ok::<_, Infallible>(format!("data: {event}\r\n\r\n")));
    (
        [("content-type", "text/event-stream")],
        Body::from_stream(frames),
    )
        .into_response()
}

/// A reply whose body never comes.
pub(crate) fn hang() -> Response {
    Body::from_stream(stream::pending::<Result<String, Infallible>>()).into_response()
}
