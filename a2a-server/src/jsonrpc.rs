//! The JSON-RPC binding (section 9).

use crate::{Events, Handler, read_body};
use a2a_types::{Error, ErrorKind, ListTasksRequest, ProtocolVersion, SendMessageRequest, VERSION_HEADER};
use axum::Json;
use axum::extract::Request;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{StatusCode, request::Parts};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use jsonrpsee_types::{ErrorObjectOwned, TwoPointZero};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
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
            Ok(result) => Self { jsonrpc: TwoPointZero, id, result: Some(result), error: None },
            Err(error) => Self { jsonrpc: TwoPointZero, id, result: None, error: Some(error.into()) },
        }
    }
}

/// Answers one JSON-RPC request. Use this in place of [`router`](crate::router) to choose a handler for each request.
pub async fn respond(handler: &impl Handler, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = match read_body(body).await {
        Ok(body) => body,
        Err(error) => return (error.status(), refuse(RawValue::NULL, invalid(&error.to_string()))).into_response(),
    };
    let (id, envelope) = match open(&body) {
        Ok(opened) => opened,
        Err(error) => return refuse(RawValue::NULL, error),
    };
    dispatch(handler, &head, id, &envelope).await.unwrap_or_else(|error| refuse(id, error))
}

fn invalid(why: &str) -> Error {
    Error::new(ErrorKind::InvalidRequest, why)
}

fn open(body: &[u8]) -> Result<(&RawValue, Envelope<'_>), Error> {
    let not_json = |error| Error::new(ErrorKind::Parse, format!("the request is not valid JSON: {error}"));
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if !body.trim_ascii_start().starts_with(b"{") {
        serde_json::from_slice::<&RawValue>(body).map_err(not_json)?;
        return Err(invalid("a request is one JSON object; batches are not part of A2A"));
    }
    let envelope: Envelope<'_> = serde_json::from_slice(body)
        .map_err(|error| if error.is_data() { invalid(&error.to_string()) } else { not_json(error) })?;
    let id = envelope.id.filter(|id| id.get().starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit()));
    Ok((id.ok_or_else(|| invalid("the request needs an `id`, a string or a number"))?, envelope))
}

async fn dispatch(
    handler: &impl Handler,
    head: &Parts,
    id: &RawValue,
    envelope: &Envelope<'_>,
) -> Result<Response, Error> {
    if envelope.jsonrpc.map(RawValue::get) != Some("\"2.0\"") {
        return Err(invalid("the request needs `\"jsonrpc\": \"2.0\"`"));
    }
    let method: String = (envelope.method.and_then(|method| serde_json::from_str(method.get()).ok()))
        .ok_or_else(|| invalid("the request needs a `method`, a string"))?;
    check_content_type(head)?;
    check_version(head)?;
    let raw = envelope.params;
    Ok(match method.as_str() {
        "SendMessage" => reply(id, handler.send_message(send_params(raw)?).await?),
        "SendStreamingMessage" => stream(id, handler.send_streaming_message(send_params(raw)?).await?),
        "GetTask" => reply(id, handler.get_task(params(raw)?).await?),
        "ListTasks" => {
            let request: ListTasksRequest = params(raw)?;
            request.checked_page_size()?;
            reply(id, handler.list_tasks(request).await?)
        }
        "CancelTask" => reply(id, handler.cancel_task(params(raw)?).await?),
        "SubscribeToTask" => stream(id, handler.subscribe_to_task(params(raw)?).await?),
        "CreateTaskPushNotificationConfig"
        | "GetTaskPushNotificationConfig"
        | "ListTaskPushNotificationConfigs"
        | "DeleteTaskPushNotificationConfig" => return Err(no_push()),
        "GetExtendedAgentCard" => {
            return Err(Error::new(ErrorKind::UnsupportedOperation, "this agent has no extended card"));
        }
        other => {
            let known = "SendMessage, SendStreamingMessage, GetTask, ListTasks, CancelTask and SubscribeToTask";
            let why = format!("there is no method `{other:.100}`; this agent offers {known}");
            return Err(Error::new(ErrorKind::MethodNotFound, why));
        }
    })
}

fn no_push() -> Error {
    Error::new(ErrorKind::PushNotificationNotSupported, "this agent sends no push notifications; stream or poll")
}

/// A web page can post a form to any address unasked, but not JSON.
fn check_content_type(head: &Parts) -> Result<(), Error> {
    let declared = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let essence = declared.split(';').next().unwrap_or_default().trim();
    if ["application/json", "application/a2a+json"].iter().any(|known| essence.eq_ignore_ascii_case(known)) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::ContentTypeNotSupported, "send the header `Content-Type: application/json`"))
}

fn check_version(head: &Parts) -> Result<(), Error> {
    let header = head.headers.get(VERSION_HEADER).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
        .find_map(|(name, value)| name.eq_ignore_ascii_case(VERSION_HEADER).then_some(value));
    let mut named = header.into_iter().chain(query).filter(|version| !version.trim().is_empty()).peekable();
    let why = if named.peek().is_none() {
        "the request names no version, which means A2A 0.3".to_owned()
    } else if let Some(other) = named.find(|version| version.parse() != Ok(ProtocolVersion::V1_0)) {
        format!("the request names version `{other:.20}`")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::VersionNotSupported, format!("{why}; this agent speaks 1.0, so send `A2A-Version: 1.0`")))
}

fn params<T: DeserializeOwned>(raw: Option<&RawValue>) -> Result<T, Error> {
    let text = raw.map_or("{}", RawValue::get);
    if !text.starts_with('{') {
        return Err(Error::invalid_field("params", "must be an object"));
    }
    // Tracking the path costs time, so it is done only to explain a failure.
    serde_json::from_str(text).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
            let path = if error.path().iter().len() == 0 { "params".to_owned() } else { error.path().to_string() };
            let full = error.inner().to_string();
            let cause = full.rsplit_once(" at line ").map_or(&*full, |(cause, _)| cause);
            let cause = cause.replace("recursion limit exceeded", "the JSON nests too deeply; flatten it");
            Error::invalid_field(&format!("{path:.120}"), format_args!("{cause:.300}"))
        })
    })
}

fn send_params(raw: Option<&RawValue>) -> Result<SendMessageRequest, Error> {
    let request: SendMessageRequest = params(raw)?;
    request.message.validate()?;
    if request.configuration.task_push_notification_config.is_some() { Err(no_push()) } else { Ok(request) }
}

fn reply(id: &RawValue, result: impl Serialize) -> Response {
    Json(Reply::new(id, Ok(result))).into_response()
}

fn refuse(id: &RawValue, error: Error) -> Response {
    let retry_after = error.retry_after;
    let body = Json(Reply::<()>::new(id, Err(error)));
    match retry_after {
        Some(wait) => (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, wait.as_secs().max(1))], body).into_response(),
        None => body.into_response(),
    }
}

fn stream(id: &RawValue, events: Events) -> Response {
    let id = id.to_owned();
    let events = events.map(move |event| Event::default().json_data(Reply::new(&id, event)));
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}
