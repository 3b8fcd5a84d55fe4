//! Reads a response into a [`Reply`], within the size limits and with secrets redacted.

use crate::credentials::Secrets;
use crate::error::root_cause;
use crate::http::{has_content_type, read_body};
use crate::{CallError, grpc};
use a2a_types::unreadable::mark;
use a2a_types::{MAX_BODY_BYTES, Method};
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};
use sse_stream::{Sse, SseByteStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, ready};
use tokio::task::coop;

pub(crate) const SSE_MEDIA_TYPE: &str = "text/event-stream";
/// The limit on the body of a response whose status is not a success.
const MAX_ERROR_BYTES: usize = 64 << 10;

/// An agent's reply, not yet decoded.
///
/// A gRPC reply is converted to the status and the JSON that HTTP+JSON would have returned.
#[non_exhaustive]
pub struct Reply {
    /// The HTTP status.
    pub status: StatusCode,
    /// The response headers.
    pub headers: HeaderMap,
    /// The response body.
    pub body: Body,
}

/// The body of a [`Reply`].
pub enum Body {
    /// One document.
    Whole(Vec<u8>),
    /// A stream of events, read as they arrive.
    Stream(BoxStream<'static, Result<Frame, CallError>>),
}

/// One event of a stream.
#[derive(Debug)]
#[non_exhaustive]
pub struct Frame {
    /// The `id` field of a server-sent event.
    pub id: Option<String>,
    /// The `event` field of a server-sent event, which names its type.
    pub event: Option<String>,
    /// The event's JSON.
    pub data: Vec<u8>,
}

impl Reply {
    pub(crate) async fn read(
        mut response: Response,
        method: Method,
        secrets: Secrets,
    ) -> Result<Self, CallError> {
        let status = response.status();
        let mut headers = std::mem::take(response.headers_mut());
        let body = reqwest::Body::from(response);
        if status.is_success() && has_content_type(&headers, grpc::MEDIA_TYPE) {
            return grpc::read_reply(headers, body, method, secrets).await;
        }

        secrets.redact_location(&mut headers);
        let body = if !status.is_success() {
            // The status already says that the call failed, so an unreadable body counts as empty.
            let bytes = read_body(body, MAX_ERROR_BYTES).await.unwrap_or_default();
            Body::Whole(secrets.redact(bytes))
        } else if method.streams() && has_content_type(&headers, SSE_MEDIA_TYPE) {
            Body::Stream(read_sse(body, secrets))
        } else {
            let bytes = read_body(body, MAX_BODY_BYTES).await?;
            Body::Whole(secrets.redact(bytes))
        };
        Ok(Self {
            status,
            headers,
            body,
        })
    }

    /// Replaces each JSON value that cannot be read with a mark: see [`a2a_types::unreadable`].
    pub(crate) fn mark_unreadable(self) -> Self {
        let body = match self.body {
            Body::Whole(json) if json.trim_ascii_start().starts_with(b"{") => {
                Body::Whole(mark(json))
            }
            // This is not a JSON object. It stays as it is, so that an error can describe it.
            Body::Whole(other) => Body::Whole(other),
            Body::Stream(frames) => {
                let marked = frames.map_ok(|frame| Frame {
                    data: mark(frame.data),
                    ..frame
                });
                Body::Stream(marked.boxed())
            }
        };
        Self { body, ..self }
    }
}

/// Reads server-sent events, and skips those with no data. Each event has a size limit, but the
/// stream has none.
fn read_sse(body: reqwest::Body, secrets: Secrets) -> BoxStream<'static, Result<Frame, CallError>> {
    // The SSE parser has no size limit of its own, so bytes are counted on their way into it. The
    // count for one event is reset whenever an event comes out.
    let event_bytes = Arc::new(AtomicUsize::new(0));
    let chunks = cooperative(body.into_data_stream()).map({
        let event_bytes = Arc::clone(&event_bytes);
        move |chunk| {
            let chunk = chunk.map_err(|error| CallError::Cut(root_cause(&error)))?;
            event_bytes.fetch_add(chunk.len(), Relaxed);
            if event_bytes.load(Relaxed) > MAX_BODY_BYTES {
                return Err(CallError::TooLarge {
                    limit: MAX_BODY_BYTES,
                });
            }
            Ok(chunk)
        }
    });
    let frames = SseByteStream::new(chunks).filter_map(move |parsed| {
        event_bytes.store(0, Relaxed);
        std::future::ready(match parsed {
            Ok(sse) => sse_frame(sse, &secrets).map(Ok),
            Err(error) => Some(Err(sse_error(error))),
        })
    });
    frames.boxed()
}

/// Makes a stream yield to the runtime now and then. Otherwise, a task that reads from a fast and
/// endless sender might never pause, and so never notice its time-out.
pub(crate) fn cooperative<S: Stream + Unpin>(mut items: S) -> impl Stream<Item = S::Item> + Unpin {
    stream::poll_fn(move |context| {
        let budget = ready!(coop::poll_proceed(context));
        let item = ready!(items.poll_next_unpin(context));
        budget.made_progress();
        Poll::Ready(item)
    })
}

/// `None` if the event has no data.
fn sse_frame(sse: Sse, secrets: &Secrets) -> Option<Frame> {
    let data = sse.data.filter(|data| !data.trim().is_empty())?;
    Some(Frame {
        id: sse.id,
        event: sse.event,
        data: secrets.redact(data.into()),
    })
}

fn sse_error(error: sse_stream::Error) -> CallError {
    match error {
        // The parser boxes the errors of the stream that it reads from.
        sse_stream::Error::Body(cause) => match cause.downcast::<CallError>() {
            Ok(call_error) => *call_error,
            Err(other) => CallError::Cut(other.to_string()),
        },
        other => CallError::Malformed(other.to_string()),
    }
}
