//! An error as a `google.rpc.Status` in JSON, which is how HTTP+JSON writes one (section 11.6).

use crate::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Duration;

pub(crate) const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";
pub(crate) const BAD_REQUEST: &str = "type.googleapis.com/google.rpc.BadRequest";
pub(crate) const RETRY_INFO: &str = "type.googleapis.com/google.rpc.RetryInfo";
pub(crate) const DOMAIN: &str = "a2a-protocol.org";

/// gRPC's codes in the order of their numbers, each with its HTTP status.
pub(crate) const CODES: [(&str, u16); 17] = [
    ("OK", 200),
    ("CANCELLED", 499),
    ("UNKNOWN", 500),
    ("INVALID_ARGUMENT", 400),
    ("DEADLINE_EXCEEDED", 504),
    ("NOT_FOUND", 404),
    ("ALREADY_EXISTS", 409),
    ("PERMISSION_DENIED", 403),
    ("RESOURCE_EXHAUSTED", 429),
    ("FAILED_PRECONDITION", 400),
    ("ABORTED", 409),
    ("OUT_OF_RANGE", 400),
    ("UNIMPLEMENTED", 501),
    ("INTERNAL", 500),
    ("UNAVAILABLE", 503),
    ("DATA_LOSS", 500),
    ("UNAUTHENTICATED", 401),
];

/// The `error` of an HTTP+JSON reply, and the same facts of a gRPC status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// The HTTP status.
    pub code: u16,
    /// The name of the gRPC code.
    pub status: String,
    /// The cause.
    pub message: String,
    /// Structured details, each with an `@type`.
    #[serde(
        deserialize_with = "crate::lenient::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub details: Vec<Value>,
}

impl From<Error> for Status {
    fn from(
        Error {
            kind,
            message,
            mut details,
            retry_after,
        }: Error,
    ) -> Self {
        let retry = |wait: Duration| json!({"@type": RETRY_INFO, "retryDelay": format!("{}s", wait.as_secs_f64())});
        details.extend(retry_after.map(retry));
        let status = if retry_after.is_some() && kind != ErrorKind::TooManyRequests {
            "UNAVAILABLE"
        } else {
            kind.status()
        };
        let code = CODES
            .iter()
            .find(|(name, _)| *name == status)
            .map_or(500, |(_, code)| *code);
        Self {
            code,
            status: status.into(),
            message,
            details,
        }
    }
}

impl Status {
    pub(crate) fn detail(&self, kind: &str) -> Option<&Value> {
        self.details.iter().find(|detail| detail["@type"] == kind)
    }

    /// How long the server asks to be left alone, if it says that it has turned the request away for now.
    pub fn retry_after(&self) -> Option<Duration> {
        let info = self
            .detail(RETRY_INFO)
            .filter(|_| matches!(&*self.status, "UNAVAILABLE" | "RESOURCE_EXHAUSTED"))?;
        Duration::try_from_secs_f64(
            info["retryDelay"]
                .as_str()?
                .strip_suffix('s')?
                .parse()
                .ok()?,
        )
        .ok()
    }

    /// The A2A error that it stands for. There is none for a code that may come from a proxy or a broken connection.
    pub fn to_error(&self) -> Option<Error> {
        let named = self
            .detail(ERROR_INFO)
            .and_then(|info| ErrorKind::from_reason(info["reason"].as_str()?));
        let kind = named.or(match &*self.status {
            "INVALID_ARGUMENT" | "OUT_OF_RANGE" => Some(ErrorKind::InvalidParams),
            "NOT_FOUND" => Some(ErrorKind::TaskNotFound),
            "FAILED_PRECONDITION" => Some(ErrorKind::UnsupportedOperation),
            "UNIMPLEMENTED" => Some(ErrorKind::MethodNotFound),
            "UNAUTHENTICATED" => Some(ErrorKind::Unauthenticated),
            "PERMISSION_DENIED" => Some(ErrorKind::PermissionDenied),
            "INTERNAL" | "UNKNOWN" => Some(ErrorKind::Internal),
            _ => None,
        })?;
        Some(Error {
            kind,
            message: self.message.clone(),
            details: self.details.clone(),
            retry_after: None,
        })
    }
}
