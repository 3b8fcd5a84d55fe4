//! A chat completions server that replies as a test scripts it, and remembers every request.

use crate::support::harness::{Muster, host};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

pub(crate) struct Chat {
    pub url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
}

pub(crate) fn completion(message: Value, finish_reason: &str) -> Response {
    let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason});
    Json(
        json!({"model": "small-2026-01", "choices": [choice], "usage": {"prompt_tokens": 90, "completion_tokens": 10}}),
    )
    .into_response()
}

/// Text as it is, and anything else as JSON.
pub(crate) fn said(content: impl Into<Value>) -> Response {
    let content: Value = content.into();
    completion(
        json!({"role": "assistant", "content": content.as_str().map_or_else(|| content.to_string(), Into::into)}),
        "stop",
    )
}

/// The JSON with which the user's message begins.
pub(crate) fn data_in(request: &Value) -> Value {
    let text = request["messages"].as_array().unwrap().last().unwrap()["content"]
        .as_str()
        .unwrap();
    serde_json::Deserializer::from_str(text)
        .into_iter()
        .next()
        .unwrap()
        .unwrap()
}

impl Chat {
    /// The script gets the request, and how many came before.
    pub(crate) fn new(script: impl Fn(&Value, usize) -> Response + Send + Sync + 'static) -> Self {
        let (requests, script) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(script));
        let log = Arc::clone(&requests);
        let answer = move |headers: HeaderMap, Json(request): Json<Value>| async move {
            let mut log = log.lock().unwrap();
            log.push((headers, request.clone()));
            script(&request, log.len() - 1)
        };
        Self {
            url: host(|_| Router::new().route("/v1/chat/completions", post(answer))) + "/v1",
            requests,
        }
    }

    /// It says these in turn, and then the last again.
    pub(crate) fn saying(lines: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        let lines: Vec<Value> = lines.into_iter().map(Into::into).collect();
        Self::new(move |_, nth| said(lines[nth.min(lines.len() - 1)].clone()))
    }

    pub(crate) fn add_to(&self, muster: &Muster, name: &str) {
        muster
            .run(&format!(
                "models add {name} --base-url {} --model small --replace",
                self.url
            ))
            .exits(0);
    }

    pub(crate) fn requests(&self) -> Vec<Value> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .map(|(_, request)| request.clone())
            .collect()
    }

    pub(crate) fn headers(&self) -> HeaderMap {
        self.requests.lock().unwrap()[0].0.clone()
    }

    /// The user's message of one request.
    pub(crate) fn told(&self, nth: usize) -> String {
        self.requests()[nth]["messages"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()["content"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}
