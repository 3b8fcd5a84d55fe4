//! The HTTP+JSON binding (section 11).

use crate::dispatch::Outcome;
use crate::incoming::{Call, Opened, Wire, check_content_type};
use crate::{read_body, sse};
use a2a_types::{Error, ErrorKind, MEDIA_TYPE, Metadata, Method, Status};
use axum::Json;
use axum::body::Body;
use axum::http::header::{ACCEPT, ALLOW, CONTENT_TYPE};
use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub(crate) async fn open(head: &Parts, body: Body) -> Opened {
    let (media_type, path) = (media_type(head), head.uri.path());
    let refusal = |code: StatusCode, kind, why: String| {
        refuse(
            media_type,
            Status {
                code: code.as_u16(),
                ..Error::new(kind, why).into()
            },
        )
    };
    let Some((method, fields)) =
        Method::at_path(path).find(|(method, _)| method.takes_verb(head.method.as_str()))
    else {
        let verbs = Method::at_path(path)
            .map(|(method, _)| method.verb())
            .collect::<Vec<_>>()
            .join(", ");
        return Err(Box::new(if verbs.is_empty() {
            let why = format!(
                "there is no route `{path:.100}`; section 11.3 of A2A lists them, from /message:send on"
            );
            refusal(StatusCode::NOT_FOUND, ErrorKind::MethodNotFound, why)
        } else {
            let why = format!("this route takes {verbs}");
            (
                [(ALLOW, verbs)],
                refusal(
                    StatusCode::METHOD_NOT_ALLOWED,
                    ErrorKind::MethodNotFound,
                    why,
                ),
            )
                .into_response()
        }));
    };
    let body = read_body(body)
        .await
        .map_err(|error| refusal(error.status(), ErrorKind::InvalidRequest, error.to_string()))?;
    let call = gather(head, &body, fields).map(|params| Call {
        method,
        params: params.into(),
    });
    Ok((Wire::HttpJson { media_type }, call))
}

/// The parameters: those of the body, or else of the query, and then those of the path.
fn gather(head: &Parts, body: &[u8], of_path: Metadata) -> Result<Vec<u8>, Error> {
    let body = body
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(body)
        .trim_ascii();
    let unreadable = |error| {
        Error::new(
            ErrorKind::Parse,
            format!("the request is not a JSON object: {error}"),
        )
    };
    let mut params: BTreeMap<String, Box<RawValue>> = BTreeMap::new();
    let mut fields = Metadata::new();
    if head.method == "POST" && !body.is_empty() {
        check_content_type(head)?;
        params = serde_json::from_slice(body).map_err(unreadable)?;
    } else {
        for (name, value) in
            url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
        {
            let flag = value
                .parse::<bool>()
                .ok()
                .filter(|_| matches!(&*name, "includeArtifacts" | "include_artifacts"));
            fields.extend(
                (!value.is_empty())
                    .then(|| (name.into(), flag.map_or_else(|| value.into(), Value::Bool))),
            );
        }
    }
    if of_path.contains_key("taskId") {
        params.remove("task_id");
    }
    for (name, value) in fields.into_iter().chain(of_path) {
        params.insert(
            name,
            serde_json::value::to_raw_value(&value).map_err(unreadable)?,
        );
    }
    serde_json::to_vec(&params).map_err(unreadable)
}

/// A2A's own media type, unless the client shows that it knows only plain JSON.
pub(crate) fn media_type(head: &Parts) -> &'static str {
    let says = |kind| {
        [ACCEPT, CONTENT_TYPE].map(|name| {
            head.headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .is_some_and(|value| value.contains(kind))
        })
    };
    match (says(MEDIA_TYPE), says("application/json")) {
        ([false, _], [true, _]) | ([false, false], [_, true]) => "application/json",
        _ => MEDIA_TYPE,
    }
}

pub(crate) fn reply(media_type: &'static str, outcome: Outcome) -> Response {
    match outcome {
        Outcome::One(answer) => ([(CONTENT_TYPE, media_type)], Json(answer)).into_response(),
        Outcome::Stream(events) => sse::stream(events, |frame, event| match event {
            Ok(event) => frame.json_data(event),
            Err(error) => frame
                .event("error")
                .json_data(json!({"error": Status::from(error)})),
        }),
    }
}

pub(crate) fn refuse(media_type: &'static str, status: Status) -> Response {
    let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (
        code,
        [(CONTENT_TYPE, media_type)],
        Json(json!({"error": status})),
    )
        .into_response()
}
