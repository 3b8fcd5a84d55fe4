//! A mock model: a chat completions server that replies as a test scripts it, and records every
//! request.

use crate::support::harness::{Muster, spawn_http_server};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

/// A handle on a mock model. The model keeps serving after the handle is dropped.
pub(crate) struct MockModel {
    /// The value for `--base-url`. It ends in `/v1`.
    pub url: String,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
}

struct RecordedRequest {
    headers: HeaderMap,
    body: Value,
}

/// Responds with a completion whose one choice is `message`. It reports 90 tokens in and 10 out.
pub(crate) fn completion(message: Value, finish_reason: &str) -> Response {
    let body = json!({
        "model": "small-2026-01",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 90, "completion_tokens": 10},
    });
    Json(body).into_response()
}

/// Responds with an ordinary completion. Its text is a string as it is, or any other value as JSON.
pub(crate) fn model_reply(content: impl Into<Value>) -> Response {
    let text = match content.into() {
        Value::String(text) => text,
        other => other.to_string(),
    };
    completion(json!({"role": "assistant", "content": text}), "stop")
}

/// The JSON value with which the request's user message begins. Any text after it is ignored.
pub(crate) fn prompt_data(request: &Value) -> Value {
    let mut values = serde_json::Deserializer::from_str(last_message(request)).into_iter();
    values.next().unwrap().unwrap()
}

/// The text of a request's last message, which is the user's.
fn last_message(request: &Value) -> &str {
    let messages = request["messages"].as_array().unwrap();
    messages.last().unwrap()["content"].as_str().unwrap()
}

impl MockModel {
    /// Starts a model. `script` gets each request's body, and how many requests came before it.
    pub(crate) fn new(script: impl Fn(&Value, usize) -> Response + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<RecordedRequest>>>::default();
        let handle_request = {
            let requests = Arc::clone(&requests);
            let script = Arc::new(script);
            move |headers: HeaderMap, Json(body): Json<Value>| async move {
                let mut requests = requests.lock().unwrap();
                let nth = requests.len();
                requests.push(RecordedRequest { headers, body });
                script(&requests[nth].body, nth)
            }
        };
        let origin = spawn_http_server(|_| {
            Router::new().route("/v1/chat/completions", post(handle_request))
        });
        Self {
            url: format!("{origin}/v1"),
            requests,
        }
    }

    /// Starts a model that gives these replies in turn, and then repeats the last.
    pub(crate) fn with_replies(replies: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        let replies: Vec<Value> = replies.into_iter().map(Into::into).collect();
        Self::new(move |_, nth| model_reply(replies[nth.min(replies.len() - 1)].clone()))
    }

    /// Registers this model under `name`, in place of any that has the name already.
    pub(crate) fn add_to(&self, muster: &Muster, name: &str) {
        let url = &self.url;
        let command = format!("models add {name} --base-url {url} --model small --replace");
        muster.run(&command).exits(0);
    }

    /// The body of each request so far, oldest first.
    pub(crate) fn requests(&self) -> Vec<Value> {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .map(|request| request.body.clone())
            .collect()
    }

    /// The headers of the first request.
    pub(crate) fn headers(&self) -> HeaderMap {
        self.requests.lock().unwrap()[0].headers.clone()
    }

    /// The user message of one request, counted from 0.
    pub(crate) fn user_message(&self, nth: usize) -> String {
        last_message(&self.requests()[nth]).to_owned()
    }
}
