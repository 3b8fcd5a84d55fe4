//! Server-sent events, in which JSON-RPC and HTTP+JSON both stream.

use crate::Events;
use a2a_types::{Error, StreamResponse};
use axum::response::sse::{Event as SseEvent, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use std::time::Duration;

/// How often an idle stream sends a keep-alive. By default, the Python SDK's client gives up after
/// 5 s of silence.
pub const KEEP_ALIVE: Duration = Duration::from_secs(2);

/// Streams `events`. `encode` gets a frame that has its id already, and adds the data as its
/// binding writes it.
pub(crate) fn response<Encode>(events: Events, encode: Encode) -> Response
where
    Encode: Fn(SseEvent, Result<StreamResponse, Error>) -> Result<SseEvent, axum::Error>,
    Encode: Send + 'static,
{
    let mut last_id = None;
    let frames = events.map(move |event| {
        let id = match &event {
            // An event that has no position of its own goes without an id.
            Ok(event) if last_id == Some(event.id) => None,
            Ok(event) => Some(event.id),
            // A client cannot resume from an error, so that repeats the id of the event before it.
            Err(_) => last_id,
        };
        last_id = id.or(last_id);
        let mut frame = SseEvent::default();
        if let Some(id) = id {
            frame = frame.id(id.to_string());
        }
        encode(frame, event.map(|event| event.body))
    });
    Sse::new(frames)
        .keep_alive(KeepAlive::new().interval(KEEP_ALIVE))
        .into_response()
}
