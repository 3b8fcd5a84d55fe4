//! A reply as it came, within the limits on size.

use crate::credentials::Secrets;
use crate::http::{causes, read_body};
use crate::{CallError, grpc};
use a2a_types::unreadable::mark;
use a2a_types::{MAX_BODY_BYTES, Method};
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName};
use reqwest::{Response, StatusCode};
use sse_stream::{Sse, SseByteStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most that one stream may carry, over all its events.
pub(crate) const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// What came back. A gRPC reply is given as HTTP+JSON would write it, status and all.
#[non_exhaustive]
pub struct Reply {
    /// The HTTP status.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    /// The rest.
    pub body: Body,
}

/// The body of a [`Reply`].
pub enum Body {
    /// One document.
    Whole(Vec<u8>),
    /// Events, as they come.
    Stream(BoxStream<'static, Result<Frame, CallError>>),
}

/// One event of a stream.
#[derive(Debug)]
#[non_exhaustive]
pub struct Frame {
    /// Its id in SSE.
    pub id: Option<String>,
    /// Its type in SSE.
    pub event: Option<String>,
    /// Its JSON.
    pub data: Vec<u8>,
}

pub(crate) fn header(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

impl Reply {
    pub(crate) async fn read(
        mut response: Response,
        method: Method,
        secrets: Secrets,
    ) -> Result<Self, CallError> {
        let (status, declared) = (
            response.status(),
            header(response.headers(), CONTENT_TYPE).unwrap_or_default(),
        );
        let is = |kind: &str| {
            status.is_success()
                && declared
                    .get(..kind.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(kind))
        };
        if is("application/grpc") {
            return grpc::read(response, method, secrets).await;
        }
        let is_stream = method.streams() && is("text/event-stream");
        let mut headers = std::mem::take(response.headers_mut());
        let body = reqwest::Body::from(response);
        secrets.redact_location(&mut headers);
        let body = match status.is_success() {
            true if is_stream => Body::Stream(frames(body, secrets)),
            true => Body::Whole(secrets.redact(read_body(body, MAX_BODY_BYTES).await?)),
            false => Body::Whole(
                secrets.redact(read_body(body, MAX_ERROR_BYTES).await.unwrap_or_default()),
            ),
        };
        Ok(Self {
            status,
            headers,
            body,
        })
    }

    pub(crate) fn with_marks(self) -> Self {
        let body = match self.body {
            // Anything else stays as it is, so that an error can say what it looked like.
            Body::Whole(json) if json.trim_ascii_start().starts_with(b"{") => {
                Body::Whole(mark(json))
            }
            Body::Stream(frames) => Body::Stream(
                frames
                    .map_ok(|frame| Frame {
                        data: mark(frame.data),
                        ..frame
                    })
                    .boxed(),
            ),
            other => other,
        };
        Self { body, ..self }
    }
}

fn frames(body: reqwest::Body, secrets: Secrets) -> BoxStream<'static, Result<Frame, CallError>> {
    // The SSE reader has no limit of its own, so bytes are counted on their way into it.
    let since_event = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&since_event);
    let mut total = 0;
    let bytes = body.into_data_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| CallError::Cut(causes(&error)))?;
        total += chunk.len();
        if counted.fetch_add(chunk.len(), Relaxed) + chunk.len() > MAX_BODY_BYTES {
            Err(CallError::TooLarge {
                limit: MAX_BODY_BYTES,
            })
        } else if total > MAX_STREAM_BYTES {
            Err(CallError::TooLarge {
                limit: MAX_STREAM_BYTES,
            })
        } else {
            Ok(chunk)
        }
    });
    let frames = SseByteStream::new(bytes).filter_map(move |sse| {
        since_event.store(0, Relaxed);
        let frame = |Sse {
                         id, event, data, ..
                     }| {
            let data = data.filter(|data| !data.trim().is_empty())?;
            Some(Frame {
                id,
                event,
                data: secrets.redact(data.into()),
            })
        };
        std::future::ready(sse.map(frame).map_err(broken).transpose())
    });
    frames.boxed()
}

fn broken(error: sse_stream::Error) -> CallError {
    match error {
        sse_stream::Error::Body(cause) => cause
            .downcast::<CallError>()
            .map_or_else(|other| CallError::Cut(other.to_string()), |ours| *ours),
        other => CallError::Malformed(other.to_string()),
    }
}
