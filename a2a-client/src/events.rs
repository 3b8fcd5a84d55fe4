//! The events of a streaming call.

use crate::http::causes;
use crate::{Bearer, CallError, reply};
use a2a_types::{Error, ErrorKind, MAX_BODY_BYTES, StreamResponse};
use futures::stream::{self, BoxStream, StreamExt};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use sse_stream::{Sse, SseByteStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most that one stream may carry, over all its events.
pub const MAX_STREAM_BYTES: usize = 64 << 20;

/// A stream of events. Its end proves nothing: only an event with a final state says that the task is over.
pub type Events = BoxStream<'static, Result<StreamResponse, CallError>>;

pub(crate) async fn open(response: Response, bearer: Option<Bearer>) -> Result<Events, CallError> {
    let is_sse = reply::header(&response, CONTENT_TYPE)
        .is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream"));
    if !is_sse || !response.status().is_success() {
        // An error before the stream starts comes as plain JSON, and so does the whole answer from some agents.
        let only = reply::read(response, bearer.as_ref()).await?;
        return Ok(stream::iter([Ok(only)]).boxed());
    }

    // The SSE reader has no limit of its own, so bytes are counted on their way into it.
    let since_event = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&since_event);
    let mut total = 0;
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| CallError::Cut(causes(&error)))?;
        total += chunk.len();
        if counted.fetch_add(chunk.len(), Relaxed) + chunk.len() > MAX_BODY_BYTES {
            Err(CallError::TooLarge { limit: MAX_BODY_BYTES })
        } else if total > MAX_STREAM_BYTES {
            Err(CallError::TooLarge { limit: MAX_STREAM_BYTES })
        } else {
            Ok(chunk)
        }
    });
    let events = SseByteStream::new(bytes).filter_map(move |sse| {
        since_event.store(0, Relaxed);
        std::future::ready(sse.map_or_else(|error| Some(Err(broken(error))), |sse| decode(sse, bearer.as_ref())))
    });
    Ok(events.boxed())
}

fn decode(sse: Sse, bearer: Option<&Bearer>) -> Option<Result<StreamResponse, CallError>> {
    let data = Bearer::redact(bearer, sse.data.filter(|data| !data.trim().is_empty())?.into());
    match (reply::parse(&data), sse.event.as_deref()) {
        (Err(CallError::Malformed(_)), Some("error")) => Some(Err(CallError::Protocol(Error::new(
            ErrorKind::Internal,
            format!("{:.300}", String::from_utf8_lossy(&data)),
        )))),
        (Err(CallError::Malformed(_)), Some("ping" | "heartbeat" | "keepalive")) => None,
        (event, _) => Some(event),
    }
}

fn broken(error: sse_stream::Error) -> CallError {
    match error {
        sse_stream::Error::Body(cause) => {
            cause.downcast::<CallError>().map_or_else(|other| CallError::Cut(other.to_string()), |ours| *ours)
        }
        other => CallError::Malformed(other.to_string()),
    }
}
