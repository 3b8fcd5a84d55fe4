//! The JSON-RPC binding (section 9), in A2A 1.0 and 0.3.

use crate::dispatch::Outcome;
use crate::incoming::{Call, Opened, Wire, check_content_type};
use crate::{read_body, sse};
use a2a_types::{Error, ErrorKind, Method, Translation};
use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header::ALLOW;
use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use jsonrpsee_types::{ErrorObjectOwned, TwoPointZero};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

/// Every field stays raw, so that the id can be echoed exactly whatever else is wrong.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
}

#[derive(Serialize)]
struct Reply<'a, T> {
    jsonrpc: TwoPointZero,
    id: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorObjectOwned>,
}

impl<'a, T> Reply<'a, T> {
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

fn invalid(why: &str) -> Error {
    Error::new(ErrorKind::InvalidRequest, why)
}

pub(crate) async fn open(head: &Parts, body: Body, is_v03: bool) -> Opened {
    if head.method != "POST" {
        let refusal = refuse(RawValue::NULL, invalid("JSON-RPC takes only POST"));
        return Err((StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST")], refusal)
            .into_response()
            .into());
    }
    let unread = |error: crate::BodyError| {
        (
            error.status(),
            refuse(RawValue::NULL, invalid(&error.to_string())),
        )
            .into_response()
    };
    let body = Bytes::from(read_body(body).await.map_err(unread)?);
    // A body that is not JSON is better explained by a type that never said it was.
    let unreadable = |error| {
        refuse(
            RawValue::NULL,
            check_content_type(head).err().unwrap_or(error),
        )
    };
    let (id, envelope) = unwrap(&body).map_err(unreadable)?;
    let name = method_name(head, &envelope).map_err(|error| refuse(id, error))?;
    let params = envelope.params.map_or(Bytes::from_static(b"{}"), |params| {
        body.slice_ref(params.get().as_bytes())
    });
    let call = find(&name, is_v03).and_then(|method| {
        if !is_v03 {
            return Ok(Call { method, params });
        }
        let old = serde_json::from_slice(&params)
            .map_err(|error| Error::invalid_field("params", error))?;
        Ok(Call {
            method,
            params: Translation::Up.params(method, old).to_string().into(),
        })
    });
    Ok((
        Wire::JsonRpc {
            id: id.to_owned(),
            is_v03,
        },
        call,
    ))
}

fn unwrap(body: &[u8]) -> Result<(&RawValue, Envelope<'_>), Error> {
    let not_json = |error| {
        Error::new(
            ErrorKind::Parse,
            format!("the request is not valid JSON: {error}"),
        )
    };
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if !body.trim_ascii_start().starts_with(b"{") {
        serde_json::from_slice::<&RawValue>(body).map_err(not_json)?;
        return Err(invalid(
            "a request is one JSON object; batches are not part of A2A",
        ));
    }
    let envelope: Envelope<'_> = serde_json::from_slice(body).map_err(|error| {
        if error.is_data() {
            invalid(&error.to_string())
        } else {
            not_json(error)
        }
    })?;
    let id = envelope.id.filter(|id| {
        id.get()
            .starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit())
    });
    Ok((
        id.ok_or_else(|| invalid("the request needs an `id`, a string or a number"))?,
        envelope,
    ))
}

fn method_name(head: &Parts, envelope: &Envelope<'_>) -> Result<String, Error> {
    if envelope.jsonrpc.map(RawValue::get) != Some("\"2.0\"") {
        return Err(invalid("the request needs `\"jsonrpc\": \"2.0\"`"));
    }
    let name = envelope
        .method
        .and_then(|method| serde_json::from_str(method.get()).ok());
    let name = name.ok_or_else(|| invalid("the request needs a `method`, a string"))?;
    check_content_type(head).map(|()| name)
}

fn find(name: &str, is_v03: bool) -> Result<Method, Error> {
    let among = |is_v03| {
        Method::all().find(|method| {
            Some(name)
                == if is_v03 {
                    method.name_in_v03()
                } else {
                    Some(method.name())
                }
        })
    };
    among(is_v03).ok_or_else(|| {
        let why = match among(!is_v03) {
            Some(_) if is_v03 => {
                format!("`{name}` is from A2A 1.0, and the request is in 0.3; send `A2A-Version: 1.0`")
            }
            Some(new) => format!("`{name}` is from A2A 0.3, and the request is in 1.0, where it is {new}"),
            None => format!("there is no method `{name:.100}`; section 5.3 of A2A lists them, from SendMessage on"),
        };
        Error::new(ErrorKind::MethodNotFound, why)
    })
}

/// `in_v03` is the method, if its result is to be translated.
pub(crate) fn reply(id: &RawValue, in_v03: Option<Method>, outcome: Outcome) -> Response {
    match (outcome, in_v03) {
        (Outcome::One(answer), None) => Json(Reply::new(id, Ok(answer))).into_response(),
        (Outcome::One(answer), Some(method)) => {
            let result = match *answer {
                crate::dispatch::Answer::Card(card) => crate::card::for_both_versions(&card),
                other => Translation::Down.result(method, json!(other)),
            };
            Json(Reply::new(id, Ok(result))).into_response()
        }
        (Outcome::Stream(events), _) => {
            let id = id.to_owned();
            sse::stream(events, move |frame, event| match in_v03 {
                None => frame.json_data(Reply::new(&id, event)),
                Some(method) => frame.json_data(Reply::new(
                    &id,
                    event.map(|event| Translation::Down.result(method, json!(event))),
                )),
            })
        }
    }
}

pub(crate) fn refuse(id: &RawValue, error: Error) -> Response {
    let status = match error.kind {
        ErrorKind::TooManyRequests => StatusCode::TOO_MANY_REQUESTS,
        _ if error.retry_after.is_some() => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
        ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        _ => StatusCode::OK,
    };
    (status, Json(Reply::<()>::new(id, Err(error)))).into_response()
}
