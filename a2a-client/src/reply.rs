//! From an HTTP response to a result or a [`CallError`].

use crate::http::read_body;
use crate::{Bearer, CallError};
use a2a_types::{MAX_BODY_BYTES, has_too_many_values};
use jsonrpsee_types::ErrorObject;
use reqwest::header::{HeaderName, LOCATION, RETRY_AFTER};
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use std::time::Duration;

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

pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, CallError> {
    if has_too_many_values(body) {
        return Err(CallError::TooManyValues);
    }
    match serde_json::from_slice(body).map_err(|error| CallError::Malformed(format!("{:.300}", error.to_string())))? {
        Envelope { error: Some(error), .. } => {
            Err(CallError::Protocol(ErrorObject::borrowed(error.code, &error.message, error.data.as_deref()).into()))
        }
        Envelope { result: Some(result), .. } => Ok(result),
        Envelope { .. } => Err(CallError::Malformed("it has neither `result` nor `error`".into())),
    }
}

pub(crate) async fn read<T: DeserializeOwned>(response: Response, bearer: Option<&Bearer>) -> Result<T, CallError> {
    if response.status().is_success() {
        parse(&Bearer::redact(bearer, read_body(response, MAX_BODY_BYTES).await?))
    } else {
        Err(failure(response, bearer).await)
    }
}

pub(crate) fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

async fn failure(response: Response, bearer: Option<&Bearer>) -> CallError {
    let status = response.status();
    let retry_after = header(&response, RETRY_AFTER).and_then(delay);
    if status == StatusCode::TOO_MANY_REQUESTS || status == StatusCode::SERVICE_UNAVAILABLE && retry_after.is_some() {
        return CallError::Busy { status: status.as_u16(), retry_after };
    }
    let detail = if let Some(target) = header(&response, LOCATION).filter(|_| status.is_redirection()) {
        let target = target.split('?').next().unwrap_or_default();
        format!("a redirect to `{target:.200}`, which is not followed; use that address as the endpoint if it is right")
    } else {
        let body = Bearer::redact(bearer, read_body(response, 64 << 10).await.unwrap_or_default());
        // A gateway that lost its upstream may put that in JSON-RPC too, and knows nothing of the work.
        let from_gateway = matches!(status, StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT);
        match parse::<IgnoredAny>(&body) {
            Err(error @ CallError::Protocol(_)) if !from_gateway => return error,
            _ if body.is_empty() => status.canonical_reason().unwrap_or("no reason given").to_owned(),
            _ => format!("{:.300}", String::from_utf8_lossy(&body).trim()),
        }
    };
    CallError::Status { status: status.as_u16(), detail }
}

/// `Retry-After` is a number of seconds or a date.
fn delay(text: &str) -> Option<Duration> {
    text.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(jiff::Timestamp::now().duration_until(then).try_into().unwrap_or_default())
    })
}
