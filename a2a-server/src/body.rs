//! Reads a request's body within limits of size and time, and checks that it may be JSON.

use a2a_types::unreadable::first_inexact_number;
use a2a_types::{
    Error, ErrorKind, MAX_BODY_BYTES, MAX_JSON_VALUES, MEDIA_TYPE, has_too_many_values,
};
use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, request::Parts};
use futures::StreamExt;
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

/// How long a client may stay silent in the middle of a request.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a whole body may take to arrive. The largest then needs a little over 2 Mbit/s.
pub(crate) const BODY_TIMEOUT: Duration = Duration::from_secs(150);

/// Why a body was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BodyError {
    /// The body is longer than [`MAX_BODY_BYTES`].
    #[error(
        "the request is larger than the limit of {} MiB; send large files by URL",
        MAX_BODY_BYTES >> 20
    )]
    TooLarge,
    /// The body holds more than [`MAX_JSON_VALUES`] values.
    #[error(
        "the request holds more than the limit of {MAX_JSON_VALUES} JSON values; \
         send large data by URL, or split it over several tasks"
    )]
    TooManyValues,
    /// The body holds an integer that does not fit in 64 bits, starting at this byte offset.
    #[error(
        "the request holds a number at byte {0} that is too large to be read exactly; \
         send it as a string"
    )]
    InexactNumber(usize),
    /// The client stopped sending.
    #[error(
        "the request stalled: it may pause for {STALL_TIMEOUT:?} at most, \
         and must arrive within {BODY_TIMEOUT:?}"
    )]
    Stalled,
    /// The connection broke.
    #[error("the connection broke before the request had arrived")]
    Broken,
}

impl BodyError {
    /// The HTTP status to answer with.
    pub fn status(self) -> StatusCode {
        match self {
            Self::TooLarge | Self::TooManyValues => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::Broken | Self::InexactNumber(_) => StatusCode::BAD_REQUEST,
        }
    }
}

/// Reads a whole JSON body. It fails as soon as the body is known to break a limit.
pub async fn read_body(body: Body) -> Result<Vec<u8>, BodyError> {
    let bytes = read_bytes(body).await?;
    if has_too_many_values(&bytes) {
        return Err(BodyError::TooManyValues);
    }
    if let Some((offset, _)) = first_inexact_number(&bytes) {
        return Err(BodyError::InexactNumber(offset));
    }
    Ok(bytes)
}

async fn read_bytes(body: Body) -> Result<Vec<u8>, BodyError> {
    let declared_length = body.size_hint().lower();
    let mut chunks = body.into_data_stream();
    if declared_length > MAX_BODY_BYTES as u64 {
        drain_in_background(chunks);
        return Err(BodyError::TooLarge);
    }
    let body_deadline = Instant::now() + BODY_TIMEOUT;
    let mut bytes = Vec::new();
    loop {
        let deadline = body_deadline.min(Instant::now() + STALL_TIMEOUT);
        let chunk = match timeout_at(deadline, chunks.next()).await {
            Ok(Some(Ok(chunk))) => chunk,
            Ok(Some(Err(_))) => return Err(BodyError::Broken),
            Ok(None) => return Ok(bytes),
            Err(_) => return Err(BodyError::Stalled),
        };
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            drain_in_background(chunks);
            return Err(BodyError::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
}

/// Reads and drops the rest of a refused body, for a limited time.
///
/// Many clients read nothing until they have written their whole request. If the connection closed
/// before that, they would never see the response.
pub(crate) fn drain_in_background(mut chunks: BodyDataStream) {
    let drain = async move { while let Some(Ok(_)) = chunks.next().await {} };
    tokio::spawn(timeout(STALL_TIMEOUT, drain));
}

pub(crate) fn strip_byte_order_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// Fails unless the request says that its body is JSON.
///
/// This stops cross-site request forgery: a web page can post a form to any address, but a browser
/// asks the server first before it posts JSON.
pub(crate) fn check_content_type(head: &Parts) -> Result<(), Error> {
    let declared = head
        .headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let without_parameters = declared.split(';').next().unwrap_or_default().trim();
    let is_json = without_parameters.eq_ignore_ascii_case("application/json")
        || without_parameters.eq_ignore_ascii_case(MEDIA_TYPE);
    if !is_json {
        let why = "send the header `Content-Type: application/json`";
        return Err(Error::new(ErrorKind::ContentTypeNotSupported, why));
    }
    Ok(())
}
