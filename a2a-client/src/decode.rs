//! From a [`Reply`] to a result or a [`CallError`].

use crate::reply::header;
use crate::{Body, CallError, Frame, Reply};
use a2a_types::{
    Dialect, Error, ErrorKind, Method, Status, StreamResponse, Translation, has_too_many_values,
};
use futures::stream::{self, BoxStream, StreamExt};
use jsonrpsee_types::ErrorObject;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;
use std::time::Duration;

/// A stream of events. Its end proves nothing: only an event with a final state says that the task is over.
pub type Events = BoxStream<'static, Result<StreamResponse, CallError>>;

/// Looser than JSON-RPC: agents add fields, and write `"error": null` beside a result.
#[derive(Deserialize)]
#[serde(expecting = "a JSON-RPC response")]
struct Envelope<T> {
    result: Option<T>,
    error: Option<WireError>,
}

#[derive(Deserialize)]
struct WireError {
    code: i32,
    #[serde(default)]
    message: String,
    data: Option<Box<RawValue>>,
}

impl From<WireError> for CallError {
    fn from(error: WireError) -> Self {
        Self::Protocol(
            ErrorObject::borrowed(error.code, &error.message, error.data.as_deref()).into(),
        )
    }
}

#[derive(Deserialize)]
struct Failure {
    error: Status,
}

fn malformed(error: serde_json::Error) -> CallError {
    CallError::Malformed(format!("{:.300}", error.to_string()))
}

fn open_envelope<T: DeserializeOwned>(body: &[u8], method: Method) -> Result<T, CallError> {
    match serde_json::from_slice(body).map_err(malformed)? {
        Envelope {
            error: Some(error), ..
        } => Err(error.into()),
        Envelope {
            result: Some(result),
            ..
        } => Ok(result),
        Envelope { .. } if method == Method::DeleteTaskPushNotificationConfig => {
            T::deserialize(Value::Null).map_err(malformed)
        }
        Envelope { .. } => Err(CallError::Malformed(
            "it has neither `result` nor `error`".into(),
        )),
    }
}

fn of_status(status: &Status) -> CallError {
    match (status.retry_after(), status.to_error()) {
        (Some(wait), _) => CallError::Busy {
            status: status.code,
            retry_after: Some(wait),
        },
        (None, Some(error)) => CallError::Protocol(error),
        (None, None) => CallError::Status {
            status: status.code,
            detail: format!("{} {:.300}", status.status, status.message),
        },
    }
}

fn parse<T: DeserializeOwned>(
    body: &[u8],
    dialect: Dialect,
    method: Method,
) -> Result<T, CallError> {
    if has_too_many_values(body) {
        return Err(CallError::TooManyValues);
    }
    parse_dialect(body, dialect, method).map_err(|error| match error {
        CallError::Malformed(why) => {
            CallError::Malformed(a2a_types::unreadable::appearance(body).unwrap_or(why))
        }
        other => other,
    })
}

fn parse_dialect<T: DeserializeOwned>(
    body: &[u8],
    dialect: Dialect,
    method: Method,
) -> Result<T, CallError> {
    match dialect {
        Dialect::JsonRpcV03 => {
            T::deserialize(Translation::Up.result(method, open_envelope(body, method)?))
                .map_err(malformed)
        }
        Dialect::JsonRpc => open_envelope(body, method).or_else(|error| {
            let result: Value = open_envelope(body, method)?;
            match result["kind"].as_str() {
                // LangGraph opens a stream in 1.0, and goes on with these. Its answer is nowhere else.
                Some("status-update" | "artifact-update") => {
                    T::deserialize(Translation::Up.result(method, result)).map_err(malformed)
                }
                Some(_) => Err(CallError::Malformed("it is in the shape of A2A 0.3".into())),
                None => Err(error),
            }
        }),
        _ => match serde_json::from_slice::<Failure>(body) {
            Ok(Failure { error }) if error.code >= 400 => Err(of_status(&error)),
            _ => serde_json::from_slice(if body.is_empty() { b"null" } else { body }).map_err(
                |error| {
                    // The Rust SDK ends an HTTP+JSON stream with an error as JSON-RPC would write it.
                    let thrown = serde_json::from_slice::<WireError>(body)
                        .ok()
                        .filter(|thrown| thrown.code < 0);
                    thrown.map_or_else(|| malformed(error), Into::into)
                },
            ),
        },
    }
}

impl Reply {
    pub(crate) fn result<T: DeserializeOwned>(
        self,
        dialect: Dialect,
        method: Method,
    ) -> Result<T, CallError> {
        match &self.body {
            Body::Whole(body) if self.status.is_success() => parse(body, dialect, method),
            Body::Whole(body) => Err(self.failure(body, dialect)),
            Body::Stream(_) => Err(CallError::Malformed("it is a stream".into())),
        }
    }

    pub(crate) fn events(self, dialect: Dialect) -> Result<Events, CallError> {
        const METHOD: Method = Method::SendStreamingMessage;
        let Body::Stream(frames) = self.body else {
            // An error before the stream starts comes as plain JSON, and so does the whole answer from some agents.
            return Ok(stream::iter([Ok(self.result(dialect, METHOD)?)]).boxed());
        };
        let decode = move |Frame { event, data, .. }| match (
            parse(&data, dialect, METHOD),
            event.as_deref(),
        ) {
            (Err(CallError::Malformed(_)), Some("error")) => {
                let words = format!("{:.300}", String::from_utf8_lossy(&data));
                Some(Err(CallError::Protocol(Error::new(
                    ErrorKind::Internal,
                    words,
                ))))
            }
            (Err(CallError::Malformed(_)), Some("ping" | "heartbeat" | "keepalive")) => None,
            (event, _) => Some(event),
        };
        Ok(frames
            .filter_map(move |frame| {
                std::future::ready(frame.map_or_else(|error| Some(Err(error)), decode))
            })
            .boxed())
    }

    fn failure(&self, body: &[u8], dialect: Dialect) -> CallError {
        let (status, retry_after) = (self.status, retry_after(&self.headers));
        // In gRPC the same code may mean that the reply was too large.
        let is_limited = status == StatusCode::TOO_MANY_REQUESTS
            && !header(&self.headers, CONTENT_TYPE)
                .is_some_and(|kind| kind.to_ascii_lowercase().starts_with("application/grpc"));
        if is_limited || status == StatusCode::SERVICE_UNAVAILABLE && retry_after.is_some() {
            return CallError::Busy {
                status: status.as_u16(),
                retry_after,
            };
        }
        let detail = if let Some(target) =
            header(&self.headers, LOCATION).filter(|_| status.is_redirection())
        {
            let target = target.split('?').next().unwrap_or_default();
            format!(
                "a redirect to `{target:.200}`, which is not followed; use that address as the endpoint if it is right"
            )
        } else {
            // A gateway that lost its upstream may put that in the protocol's form too, and knows nothing of the work.
            let from_gateway = matches!(
                status,
                StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT
            );
            match parse::<IgnoredAny>(body, dialect, Method::GetTask) {
                Err(error @ (CallError::Protocol(_) | CallError::Busy { .. })) if !from_gateway => {
                    return error;
                }
                Err(CallError::Status { detail, .. }) => detail,
                _ if body.is_empty() => status
                    .canonical_reason()
                    .unwrap_or("no reason given")
                    .to_owned(),
                _ => match str::from_utf8(body) {
                    Ok(text) => format!("{:.300}", text.trim()),
                    Err(error) => {
                        a2a_types::unreadable::appearance(body).unwrap_or_else(|| error.to_string())
                    }
                },
            }
        };
        CallError::Status {
            status: status.as_u16(),
            detail,
        }
    }
}

/// The wait that `Retry-After` asks for, as a number of seconds or as a date.
pub fn retry_after(headers: &reqwest::header::HeaderMap) -> Option<Duration> {
    let text = header(headers, RETRY_AFTER)?;
    text.trim()
        .parse()
        .map(Duration::from_secs)
        .ok()
        .or_else(|| {
            let then = jiff::fmt::rfc2822::DateTimeParser::new()
                .parse_timestamp(text)
                .ok()?;
            Some(
                jiff::Timestamp::now()
                    .duration_until(then)
                    .try_into()
                    .unwrap_or_default(),
            )
        })
}
