//! What the operator API's handlers take as arguments.
//!
//! Unlike axum's own extractors, these refuse a request with the API's usual JSON error.

use crate::service::{ErrorCode, Principal, ServiceError, TaskQuery};
use axum::Extension;
use axum::extract::{FromRequest, FromRequestParts, Query, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use futures::{Stream, StreamExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::str::FromStr;
use url::form_urlencoded;

/// An error may quote the request, so it is cut at this many characters.
const MAX_ERROR_CHARS: usize = 400;

/// Who makes the request, as `require_token` found.
pub(super) type Authenticated = Extension<Principal>;

/// A parameter in the route's path. In `/tasks/{id}/children/{number}`, `INDEX` is 0 for `id` and 1
/// for `number`.
pub(super) struct PathParam<T, const INDEX: usize = 0>(pub T);

impl<S: Send + Sync, T: FromStr<Err: Display>, const INDEX: usize> FromRequestParts<S>
    for PathParam<T, INDEX>
{
    type Rejection = ServiceError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ServiceError> {
        let params = RawPathParams::from_request_parts(parts, state)
            .await
            .map_err(|rejection| ErrorCode::Invalid.because(rejection.body_text()))?;
        let (_name, text) = params.iter().nth(INDEX).unwrap_or_default();
        let value = text
            .parse()
            .map_err(|why| ErrorCode::Invalid.because(why))?;
        Ok(Self(value))
    }
}

/// The query string, with a parameter for each field of `T`.
pub(super) struct QueryParams<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for QueryParams<T> {
    type Rejection = ServiceError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ServiceError> {
        parse_query(&parts.uri).map(Self)
    }
}

fn parse_query<T: DeserializeOwned>(uri: &Uri) -> Result<T, ServiceError> {
    match Query::try_from_uri(uri) {
        Ok(Query(params)) => Ok(params),
        Err(rejection) => {
            let why = rejection.body_text();
            Err(ErrorCode::Invalid.because(format!("{why:.MAX_ERROR_CHARS$}")))
        }
    }
}

/// Like [`QueryParams`], but `label` may be repeated, which axum's parser does not allow.
pub(super) struct TaskQueryParams(pub TaskQuery);

impl<S: Sync> FromRequestParts<S> for TaskQueryParams {
    type Rejection = ServiceError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ServiceError> {
        let mut labels = Vec::new();
        let mut others = Vec::new();
        for parameter in parts.uri.query().unwrap_or_default().split('&') {
            match form_urlencoded::parse(parameter.as_bytes()).next() {
                Some((name, value)) if name == "label" => {
                    let label = value.parse();
                    labels.push(label.map_err(|why: String| ErrorCode::Invalid.because(why))?);
                }
                _ => others.push(parameter),
            }
        }
        let uri = Uri::try_from(format!("/?{}", others.join("&")));
        let uri = uri.map_err(|error| ErrorCode::Invalid.because(error))?;
        Ok(Self(TaskQuery {
            label: labels,
            ..parse_query(&uri)?
        }))
    }
}

/// A body that is a JSON object, within the same limits as an A2A request.
pub(in crate::front) struct JsonBody<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    /// The status overrides the error's own, so that a body that is too long can get a 413.
    type Rejection = (StatusCode, ServiceError);

    async fn from_request(request: Request, _: &S) -> Result<Self, Self::Rejection> {
        let body = a2a_server::read_body(request.into_body())
            .await
            .map_err(|error| (error.status(), ErrorCode::Invalid.because(error)))?;
        let value = parse_object(&body).map_err(|failure| (StatusCode::BAD_REQUEST, failure))?;
        Ok(Self(value))
    }
}

fn parse_object<T: DeserializeOwned>(json: &[u8]) -> Result<T, ServiceError> {
    // Serde would accept a list in place of a struct, and take its items as the fields.
    if json.trim_ascii_start().starts_with(b"[") {
        return Err(ErrorCode::Invalid.because("the request must be a JSON object, not a list"));
    }
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        let why = error.to_string();
        ErrorCode::Invalid.because(format!(
            "the request cannot be read: {why:.MAX_ERROR_CHARS$}"
        ))
    })
}

/// The query parameters that ask for a part of a long list.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ListRange {
    offset: u32,
    /// The default is all that there are.
    limit: Option<u32>,
}

impl ListRange {
    /// The items in this range. An error is kept even if it comes before the offset.
    pub(super) fn select<T, S: Stream<Item = Result<T, ServiceError>>>(
        self,
        items: S,
    ) -> impl Stream<Item = S::Item> + use<T, S> {
        let offset = self.offset as usize;
        let limit = self.limit.map_or(usize::MAX, |limit| limit as usize);
        items
            .enumerate()
            .filter(move |(index, item)| std::future::ready(*index >= offset || item.is_err()))
            .map(|(_, item)| item)
            .take(limit)
    }
}
