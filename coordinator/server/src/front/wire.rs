//! How the operator API reads requests and writes replies.

use crate::service::{ErrorCode, ServiceError};
use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Query, RawPathParams, Request};
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use futures::stream::{BoxStream, Stream, StreamExt};
use muster_base::to_json;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::convert::Infallible;
use std::fmt::Display;
use std::str::FromStr;

pub(super) const JSON_LINES: &str = "application/jsonl";
pub(super) const SQLITE: &str = "application/vnd.sqlite3";

pub(super) fn json<T>(
    outcome: Result<T, impl Into<ServiceError>>,
) -> Result<Json<T>, ServiceError> {
    outcome.map(Json).map_err(Into::into)
}

/// JSON Lines. A failure part of the way through is the last line, as an [`ErrorBody`].
pub(super) struct Lines<T>(BoxStream<'static, Result<T, ServiceError>>);

pub(super) fn lines<T>(
    items: impl Stream<Item = Result<T, ServiceError>> + Send + 'static,
) -> Lines<T> {
    Lines(items.boxed())
}

impl<T: Serialize + 'static> IntoResponse for Lines<T> {
    fn into_response(self) -> Response {
        let lines = self.0.map(|item| {
            item.map_or_else(|error| to_json(&ErrorBody { error }), |item| to_json(&item)) + "\n"
        });
        (
            [(CONTENT_TYPE, JSON_LINES)],
            Body::from_stream(lines.map(Ok::<_, Infallible>)),
        )
            .into_response()
    }
}

/// A copy of the ledger.
pub(super) struct Backup(pub std::fs::File);

impl IntoResponse for Backup {
    fn into_response(self) -> Response {
        let chunks =
            tokio_util::io::ReaderStream::with_capacity(tokio::fs::File::from_std(self.0), 1 << 18);
        ([(CONTENT_TYPE, SQLITE)], Body::from_stream(chunks)).into_response()
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ErrorBody {
    pub error: ServiceError,
}

impl IntoResponse for ServiceError {
    fn into_response(self) -> Response {
        let status = match self.code {
            ErrorCode::Invalid => StatusCode::BAD_REQUEST,
            ErrorCode::NotFound => StatusCode::NOT_FOUND,
            ErrorCode::Conflict => StatusCode::CONFLICT,
            ErrorCode::BadPlan | ErrorCode::BadCard | ErrorCode::Unreachable => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            ErrorCode::Unauthorized => StatusCode::UNAUTHORIZED,
            ErrorCode::Forbidden => StatusCode::FORBIDDEN,
            ErrorCode::OverQuota => StatusCode::TOO_MANY_REQUESTS,
            ErrorCode::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorCode::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let wait = self
            .a2a_error
            .as_ref()
            .and_then(|error| error.retry_after)
            .map_or(1, |wait| wait.as_secs_f64().ceil() as u64);
        let advice = match self.code {
            ErrorCode::Unauthorized => Some([(WWW_AUTHENTICATE, "Bearer".to_owned())]),
            ErrorCode::OverQuota | ErrorCode::Unavailable if !self.is_in_doubt => {
                Some([(RETRY_AFTER, wait.to_string())])
            }
            _ => None,
        };
        (status, advice, Json(ErrorBody { error: self })).into_response()
    }
}

/// A name or an id in a route: the first, unless another is asked for.
pub(super) struct Named<T, const NTH: usize = 0>(pub T);

impl<S: Send + Sync, T: FromStr<Err: Display>, const NTH: usize> FromRequestParts<S>
    for Named<T, NTH>
{
    type Rejection = ServiceError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ServiceError> {
        let all = RawPathParams::from_request_parts(parts, state)
            .await
            .map_err(|why| ErrorCode::Invalid.because(why.body_text()))?;
        all.iter()
            .nth(NTH)
            .unwrap_or_default()
            .1
            .parse()
            .map(Self)
            .map_err(|why| ErrorCode::Invalid.because(why))
    }
}

/// A query string.
pub(super) struct Asked<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Asked<T> {
    type Rejection = ServiceError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ServiceError> {
        Query::try_from_uri(&parts.uri)
            .map(|query| Self(query.0))
            .map_err(|why| ErrorCode::Invalid.because(format!("{:.400}", why.body_text())))
    }
}

/// A JSON object, within the same limits as an A2A request.
pub(super) struct Sent<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Sent<T> {
    type Rejection = (StatusCode, ServiceError);

    async fn from_request(request: Request, _: &S) -> Result<Self, Self::Rejection> {
        let body = a2a_server::read_body(request.into_body())
            .await
            .map_err(|error| (error.status(), ErrorCode::Invalid.because(error)))?;
        // Serde would take a list for a struct, field by field.
        if body.trim_ascii_start().starts_with(b"[") {
            return Err((
                StatusCode::BAD_REQUEST,
                ErrorCode::Invalid.because("the request must be a JSON object, not a list"),
            ));
        }
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&body))
            .map(Self)
            .map_err(|error| {
                (
                    StatusCode::BAD_REQUEST,
                    ErrorCode::Invalid.because(format!(
                        "the request cannot be read: {:.400}",
                        error.to_string()
                    )),
                )
            })
    }
}
