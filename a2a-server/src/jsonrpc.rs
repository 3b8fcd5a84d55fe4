//! The JSON-RPC binding (section 9), in A2A 1.0 and 0.3.
//!
//! A 0.3 request is translated up to 1.0 as it is read, and its result is translated back down, so
//! a handler sees only 1.0.

use crate::body::{check_content_type, strip_byte_order_mark};
use crate::card::with_v03_fields;
use crate::dispatch::{Output, UnaryResult};
use crate::incoming::{Call, DecodedRequest, ReplyFormat};
use crate::{Events, read_body, sse};
use a2a_types::{Error, ErrorKind, Method, Translation};
use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header::ALLOW;
use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use jsonrpsee_types::{ErrorObjectOwned, TwoPointZero};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The versions of A2A that are served over JSON-RPC.
#[derive(Clone, Copy)]
pub(crate) enum A2aVersion {
    V1_0,
    V0_3,
}

/// A request whose fields are not parsed yet, so that its id can be echoed exactly whatever else is
/// wrong with it.
#[derive(Deserialize)]
struct RawRequest<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
}

/// A response object. Exactly one of `result` and `error` is set.
#[derive(Serialize)]
struct ResponseObject<'a, T> {
    jsonrpc: TwoPointZero,
    id: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorObjectOwned>,
}

impl<'a, T> ResponseObject<'a, T> {
    fn new(id: &'a RawValue, outcome: Result<T, Error>) -> Self {
        match outcome {
            Ok(result) => Self {
                jsonrpc: TwoPointZero,
                id,
                result: Some(result),
                error: None,
            },
            Err(error) => Self {
                jsonrpc: TwoPointZero,
                id,
                result: None,
                error: Some(error.into()),
            },
        }
    }
}

/// An error is the response to a request that is not valid JSON-RPC.
pub(crate) async fn decode(
    head: &Parts,
    body: Body,
    version: A2aVersion,
) -> Result<DecodedRequest, Box<Response>> {
    if head.method != "POST" {
        let response = error_response(RawValue::NULL, invalid_request("JSON-RPC takes only POST"));
        let response = (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST")], response);
        return Err(response.into_response().into());
    }
    let body = read_body(body).await.map_err(|body_error| {
        let response = error_response(RawValue::NULL, invalid_request(&body_error.to_string()));
        (body_error.status(), response).into_response()
    })?;
    let body = Bytes::from(body);

    let (id, request) = parse_request(&body).map_err(|parse_error| {
        // If the request never claimed to be JSON, that explains more than the parser's error.
        let error = check_content_type(head).err().unwrap_or(parse_error);
        error_response(RawValue::NULL, error)
    })?;
    let name = method_name(&request).map_err(|error| error_response(id, error))?;
    check_content_type(head).map_err(|error| error_response(id, error))?;
    let params = match request.params {
        Some(params) => body.slice_ref(params.get().as_bytes()),
        None => Bytes::from_static(b"{}"),
    };
    Ok(DecodedRequest {
        format: ReplyFormat::JsonRpc {
            id: id.to_owned(),
            version,
        },
        call: build_call(&name, params, version),
    })
}

/// Returns the request's id, which is a string or a number, and the request itself.
fn parse_request(body: &[u8]) -> Result<(&RawValue, RawRequest<'_>), Error> {
    let body = strip_byte_order_mark(body);
    if !body.trim_ascii_start().starts_with(b"{") {
        serde_json::from_slice::<&RawValue>(body).map_err(not_json)?;
        return Err(invalid_request(
            "a request is one JSON object; batches are not part of A2A",
        ));
    }
    let request: RawRequest<'_> = serde_json::from_slice(body).map_err(|error| {
        if error.is_data() {
            invalid_request(&error.to_string())
        } else {
            not_json(error)
        }
    })?;
    match request.id {
        Some(id) if is_string_or_number(id) => Ok((id, request)),
        _ => Err(invalid_request(
            "the request needs an `id`, a string or a number",
        )),
    }
}

fn is_string_or_number(json: &RawValue) -> bool {
    json.get()
        .starts_with(|first: char| first == '"' || first == '-' || first.is_ascii_digit())
}

/// The name of the method, provided that the request is JSON-RPC 2.0.
fn method_name(request: &RawRequest<'_>) -> Result<String, Error> {
    if request.jsonrpc.map(RawValue::get) != Some("\"2.0\"") {
        return Err(invalid_request("the request needs `\"jsonrpc\": \"2.0\"`"));
    }
    request
        .method
        .and_then(|method| serde_json::from_str(method.get()).ok())
        .ok_or_else(|| invalid_request("the request needs a `method`, a string"))
}

fn build_call(name: &str, params: Bytes, version: A2aVersion) -> Result<Call, Error> {
    let method = find_method(name, version).ok_or_else(|| unknown_method(name, version))?;
    let params = match version {
        A2aVersion::V1_0 => params,
        A2aVersion::V0_3 => {
            let v03_params = serde_json::from_slice(&params)
                .map_err(|error| Error::invalid_field("params", error))?;
            Translation::FromV03
                .params(method, v03_params)
                .to_string()
                .into()
        }
    };
    Ok(Call { method, params })
}

fn find_method(name: &str, version: A2aVersion) -> Option<Method> {
    Method::all().find(|method| match version {
        A2aVersion::V1_0 => method.name() == name,
        A2aVersion::V0_3 => method.name_in_v03() == Some(name),
    })
}

/// The error for a name that `version` does not have. It says so if the other version has it.
fn unknown_method(name: &str, version: A2aVersion) -> Error {
    let why = match version {
        A2aVersion::V0_3 if find_method(name, A2aVersion::V1_0).is_some() => {
            format!("`{name}` is from A2A 1.0, and the request is in 0.3; send `A2A-Version: 1.0`")
        }
        A2aVersion::V1_0 if let Some(method) = find_method(name, A2aVersion::V0_3) => {
            format!("`{name}` is from A2A 0.3, and the request is in 1.0, where it is {method}")
        }
        _ => format!(
            "there is no method `{name:.100}`; section 5.3 of A2A lists them, from SendMessage on"
        ),
    };
    Error::new(ErrorKind::MethodNotFound, why)
}

fn invalid_request(why: &str) -> Error {
    Error::new(ErrorKind::InvalidRequest, why)
}

fn not_json(error: serde_json::Error) -> Error {
    Error::new(
        ErrorKind::Parse,
        format!("the request is not valid JSON: {error}"),
    )
}

pub(crate) fn response(
    id: &RawValue,
    version: A2aVersion,
    method: Method,
    output: Output,
) -> Response {
    match (output, version) {
        (Output::Unary(result), A2aVersion::V1_0) => {
            Json(ResponseObject::new(id, Ok(result))).into_response()
        }
        (Output::Unary(result), A2aVersion::V0_3) => {
            let result = result_in_v03(method, &result);
            Json(ResponseObject::new(id, Ok(result))).into_response()
        }
        (Output::Stream(events), _) => stream_response(id.to_owned(), version, method, events),
    }
}

fn result_in_v03(method: Method, result: &UnaryResult) -> Value {
    match result {
        UnaryResult::Card(card) => with_v03_fields(card),
        other => Translation::ToV03.result(method, json!(other)),
    }
}

/// Each event is a whole JSON-RPC response, with the request's id.
fn stream_response(
    id: Box<RawValue>,
    version: A2aVersion,
    method: Method,
    events: Events,
) -> Response {
    sse::response(events, move |frame, event| match version {
        A2aVersion::V1_0 => frame.json_data(ResponseObject::new(&id, event)),
        A2aVersion::V0_3 => {
            let event = event.map(|event| Translation::ToV03.result(method, json!(event)));
            frame.json_data(ResponseObject::new(&id, event))
        }
    })
}

/// JSON-RPC errors come with HTTP 200, except for those that HTTP clients and proxies act on.
pub(crate) fn error_response(id: &RawValue, error: Error) -> Response {
    let status = match error.kind {
        ErrorKind::TooManyRequests => StatusCode::TOO_MANY_REQUESTS,
        _ if error.retry_after.is_some() => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
        ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        _ => StatusCode::OK,
    };
    (status, Json(ResponseObject::<()>::new(id, Err(error)))).into_response()
}
