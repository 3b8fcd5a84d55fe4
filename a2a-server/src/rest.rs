//! The HTTP+JSON binding (section 11).

use crate::body::{check_content_type, strip_byte_order_mark};
use crate::dispatch::Output;
use crate::incoming::{Call, DecodedRequest, ReplyFormat};
use crate::{read_body, sse};
use a2a_types::{Error, ErrorKind, MEDIA_TYPE, Metadata, Method, RpcStatus};
use axum::Json;
use axum::body::Body;
use axum::http::header::{ACCEPT, ALLOW, CONTENT_TYPE};
use axum::http::{HeaderName, StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const JSON_MEDIA_TYPE: &str = "application/json";

/// An error is the response to a request that matches no route, or whose body cannot be read.
pub(crate) async fn decode(head: &Parts, body: Body) -> Result<DecodedRequest, Box<Response>> {
    let media_type = reply_media_type(head);
    let path = head.uri.path();
    let route =
        Method::match_path(path).find(|(method, _)| method.accepts_verb(head.method.as_str()));
    let Some((method, path_fields)) = route else {
        return Err(no_route_response(media_type, path).into());
    };
    let body = read_body(body).await.map_err(|body_error| {
        let error = Error::new(ErrorKind::InvalidRequest, body_error.to_string());
        error_response_with_code(media_type, body_error.status(), error)
    })?;
    let call = merge_params(head, &body, path_fields).map(|params| Call {
        method,
        params: params.into(),
    });
    Ok(DecodedRequest {
        format: ReplyFormat::HttpJson { media_type },
        call,
    })
}

/// A 405 if the path exists with other verbs, and otherwise a 404.
fn no_route_response(media_type: &'static str, path: &str) -> Response {
    let verbs: Vec<_> = Method::match_path(path)
        .map(|(method, _)| method.verb())
        .collect();
    if verbs.is_empty() {
        let why = format!(
            "there is no route `{path:.100}`; section 11.3 of A2A lists them, from /message:send on"
        );
        let error = Error::new(ErrorKind::MethodNotFound, why);
        return error_response_with_code(media_type, StatusCode::NOT_FOUND, error);
    }
    let verbs = verbs.join(", ");
    let error = Error::new(
        ErrorKind::MethodNotFound,
        format!("this route takes {verbs}"),
    );
    let response = error_response_with_code(media_type, StatusCode::METHOD_NOT_ALLOWED, error);
    ([(ALLOW, verbs)], response).into_response()
}

/// The call's parameters as one JSON object. They come from the body of a POST that has one, and
/// otherwise from the query. Fields from the path override both.
fn merge_params(head: &Parts, body: &[u8], path_fields: Metadata) -> Result<Vec<u8>, Error> {
    let body = strip_byte_order_mark(body).trim_ascii();
    let mut params: BTreeMap<String, Box<RawValue>> = BTreeMap::new();
    let mut query_fields = Metadata::new();
    if head.method == "POST" && !body.is_empty() {
        check_content_type(head)?;
        params = serde_json::from_slice(body).map_err(not_an_object)?;
    } else {
        query_fields = parse_query(head.uri.query().unwrap_or_default());
    }
    // The body may spell the field in snake case, and both spellings together would not parse.
    if path_fields.contains_key("taskId") {
        params.remove("task_id");
    }
    for (name, value) in query_fields.into_iter().chain(path_fields) {
        params.insert(name, to_raw_value(&value).map_err(not_an_object)?);
    }
    serde_json::to_vec(&params).map_err(not_an_object)
}

fn not_an_object(error: serde_json::Error) -> Error {
    let why = format!("the request is not a JSON object: {error}");
    Error::new(ErrorKind::Parse, why)
}

/// Skips empty values. The rest stay strings, except for A2A's one boolean query parameter.
fn parse_query(query: &str) -> Metadata {
    let mut fields = Metadata::new();
    for (name, text) in url::form_urlencoded::parse(query.as_bytes()) {
        if text.is_empty() {
            continue;
        }
        let is_boolean = matches!(&*name, "includeArtifacts" | "include_artifacts");
        let value = match text.parse() {
            Ok(flag) if is_boolean => Value::Bool(flag),
            _ => Value::String(text.into_owned()),
        };
        fields.insert(name.into_owned(), value);
    }
    fields
}

/// A2A's own media type, unless the client shows that it knows only plain JSON. `Accept` decides
/// if it names either type, and otherwise the request's `Content-Type` does.
pub(crate) fn reply_media_type(head: &Parts) -> &'static str {
    let type_named_in = |header: HeaderName| {
        let value = head.headers.get(header)?.to_str().ok()?;
        [MEDIA_TYPE, JSON_MEDIA_TYPE]
            .into_iter()
            .find(|media_type| value.contains(media_type))
    };
    type_named_in(ACCEPT)
        .or_else(|| type_named_in(CONTENT_TYPE))
        .unwrap_or(MEDIA_TYPE)
}

pub(crate) fn response(media_type: &'static str, output: Output) -> Response {
    match output {
        Output::Unary(result) => ([(CONTENT_TYPE, media_type)], Json(result)).into_response(),
        Output::Stream(events) => sse::response(events, |frame, event| match event {
            Ok(event) => frame.json_data(event),
            Err(error) => frame
                .event("error")
                .json_data(json!({"error": RpcStatus::from(error)})),
        }),
    }
}

pub(crate) fn error_response(media_type: &'static str, status: RpcStatus) -> Response {
    let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let body = Json(json!({"error": status}));
    (code, [(CONTENT_TYPE, media_type)], body).into_response()
}

/// Uses `code` instead of the HTTP status that the error's kind maps to.
fn error_response_with_code(media_type: &'static str, code: StatusCode, error: Error) -> Response {
    let status = RpcStatus {
        code: code.as_u16(),
        ..error.into()
    };
    error_response(media_type, status)
}
