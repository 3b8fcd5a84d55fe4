//! A stateless proxy for streams. It does what any A2A relay must: it parses each event, and writes
//! it again under the caller's request id. It checks nothing and stores nothing.

use crate::Result;
use crate::client::call_streaming;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures::StreamExt;
use serde_json::Value;

pub(crate) fn router(agent_url: String) -> Router {
    Router::new()
        .route("/a2a", post(relay))
        .with_state(agent_url)
}

async fn relay(State(agent_url): State<String>, Json(request): Json<Value>) -> Response {
    let request_id = request["id"].clone();
    match call_streaming(&agent_url, "SendStreamingMessage", &request["params"]).await {
        Ok(events) => {
            Sse::new(events.map(move |data| with_request_id(&data?, &request_id))).into_response()
        }
        Err(error) => (StatusCode::BAD_GATEWAY, error.to_string()).into_response(),
    }
}

fn with_request_id(data: &str, request_id: &Value) -> Result<Event> {
    let mut event: Value = serde_json::from_str(data)?;
    *event.get_mut("id").ok_or("an event has no id")? = request_id.clone();
    Ok(Event::default().json_data(event)?)
}
