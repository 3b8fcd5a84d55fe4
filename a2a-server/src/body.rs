//! Reads a request's body within limits of size and time.

use a2a_types::unreadable::first_inexact_number;
use a2a_types::{MAX_BODY_BYTES, MAX_JSON_VALUES, has_too_many_values};
use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::StatusCode;
use futures::StreamExt;
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

/// How long a client may stay silent in the middle of a request.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// Why a body was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BodyError {
    /// It passed [`MAX_BODY_BYTES`].
    #[error("the request is larger than the limit of {} MiB; send large files by URL", MAX_BODY_BYTES >> 20)]
    TooLarge,
    /// It passed [`MAX_JSON_VALUES`].
    #[error(
        "the request holds more than the limit of {MAX_JSON_VALUES} JSON values; send large data by URL"
    )]
    TooManyValues,
    /// It holds an integer past 64 bits, which starts at this byte.
    #[error(
        "the request holds a number at byte {0} that is too large to be read exactly; send it as a string"
    )]
    InexactNumber(usize),
    /// The client stopped sending.
    #[error(
        "the request stalled: it may pause for {STALL_TIMEOUT:?} at most, and must arrive within {BODY_TIMEOUT:?}"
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

/// Reads a whole JSON body, or says as early as possible why not.
pub async fn read_body(body: Body) -> Result<Vec<u8>, BodyError> {
    let announced = body.size_hint().lower();
    let mut chunks = body.into_data_stream();
    if announced > MAX_BODY_BYTES as u64 {
        return Err(discard(chunks));
    }
    let end = Instant::now() + BODY_TIMEOUT;
    let mut bytes = Vec::new();
    loop {
        match timeout_at(end.min(Instant::now() + STALL_TIMEOUT), chunks.next()).await {
            Err(_) => return Err(BodyError::Stalled),
            Ok(None) if has_too_many_values(&bytes) => return Err(BodyError::TooManyValues),
            Ok(None) if let Some((at, _)) = first_inexact_number(&bytes) => {
                return Err(BodyError::InexactNumber(at));
            }
            Ok(None) => return Ok(bytes),
            Ok(Some(Err(_))) => return Err(BodyError::Broken),
            Ok(Some(Ok(chunk))) if bytes.len() + chunk.len() > MAX_BODY_BYTES => {
                return Err(discard(chunks));
            }
            Ok(Some(Ok(chunk))) => bytes.extend_from_slice(&chunk),
        }
    }
}

/// Many clients read nothing until they have written everything. Closing on them would hide the answer.
pub(crate) fn discard(mut rest: BodyDataStream) -> BodyError {
    tokio::spawn(timeout(STALL_TIMEOUT, async move {
        while let Some(Ok(_)) = rest.next().await {}
    }));
    BodyError::TooLarge
}
