//! Errors in the shape of `google.rpc.Status`. HTTP+JSON sends this as JSON (section 11.6), and the
//! `grpc` module converts it to and from a gRPC status.

use crate::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Duration;

// The `@type` of each kind of detail.
pub(crate) const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";
pub(crate) const BAD_REQUEST: &str = "type.googleapis.com/google.rpc.BadRequest";
pub(crate) const RETRY_INFO: &str = "type.googleapis.com/google.rpc.RetryInfo";

/// The `domain` of the `ErrorInfo` detail in A2A's own errors.
pub(crate) const DOMAIN: &str = "a2a-protocol.org";

/// A gRPC status code, and the HTTP status that it maps to.
pub(crate) struct GrpcCode {
    pub(crate) name: &'static str,
    pub(crate) http_status: u16,
}

const fn grpc_code(name: &'static str, http_status: u16) -> GrpcCode {
    GrpcCode { name, http_status }
}

/// Every gRPC status code, indexed by its number.
pub(crate) const GRPC_CODES: [GrpcCode; 17] = [
    grpc_code("OK", 200),
    grpc_code("CANCELLED", 499),
    grpc_code("UNKNOWN", 500),
    grpc_code("INVALID_ARGUMENT", 400),
    grpc_code("DEADLINE_EXCEEDED", 504),
    grpc_code("NOT_FOUND", 404),
    grpc_code("ALREADY_EXISTS", 409),
    grpc_code("PERMISSION_DENIED", 403),
    grpc_code("RESOURCE_EXHAUSTED", 429),
    grpc_code("FAILED_PRECONDITION", 400),
    grpc_code("ABORTED", 409),
    grpc_code("OUT_OF_RANGE", 400),
    grpc_code("UNIMPLEMENTED", 501),
    grpc_code("INTERNAL", 500),
    grpc_code("UNAVAILABLE", 503),
    grpc_code("DATA_LOSS", 500),
    grpc_code("UNAUTHENTICATED", 401),
];

/// The `error` object of an HTTP+JSON reply. A gRPC status holds the same information.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RpcStatus {
    /// The HTTP status.
    pub code: u16,
    /// The name of the gRPC code, such as `NOT_FOUND`.
    pub status: String,
    /// What went wrong.
    pub message: String,
    /// Structured details, each with an `@type`.
    #[serde(
        deserialize_with = "crate::lenient::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub details: Vec<Value>,
}

impl From<Error> for RpcStatus {
    fn from(error: Error) -> Self {
        // No `ErrorKind` means "unavailable". Any error that can be retried is sent as that, unless
        // it is a rate limit.
        let is_unavailable =
            error.retry_after.is_some() && error.kind != ErrorKind::TooManyRequests;
        let grpc_code = if is_unavailable {
            "UNAVAILABLE"
        } else {
            error.kind.grpc_code()
        };
        let http_status = GRPC_CODES
            .iter()
            .find(|code| code.name == grpc_code)
            .map_or(500, |code| code.http_status);
        let mut details = error.details;
        if let Some(delay) = error.retry_after {
            details.push(retry_info(delay));
        }
        Self {
            code: http_status,
            status: grpc_code.into(),
            message: error.message,
            details,
        }
    }
}

/// A `RetryInfo` detail. ProtoJSON writes a duration in seconds, such as `"1.5s"`.
pub(crate) fn retry_info(delay: Duration) -> Value {
    json!({"@type": RETRY_INFO, "retryDelay": format!("{}s", delay.as_secs_f64())})
}

impl RpcStatus {
    /// The first detail whose `@type` is `type_url`.
    pub(crate) fn detail(&self, type_url: &str) -> Option<&Value> {
        self.details
            .iter()
            .find(|detail| detail["@type"] == type_url)
    }

    /// How long the server asks the client to wait before it retries. Returns `None` unless the
    /// server rejected the request temporarily and gave a delay.
    pub fn retry_after(&self) -> Option<Duration> {
        let is_temporary = matches!(self.status.as_str(), "UNAVAILABLE" | "RESOURCE_EXHAUSTED");
        if !is_temporary {
            return None;
        }
        let delay = self.detail(RETRY_INFO)?["retryDelay"].as_str()?;
        let seconds = delay.strip_suffix('s')?.parse().ok()?;
        Duration::try_from_secs_f64(seconds).ok()
    }

    /// The A2A error that this status stands for. Returns `None` for a code, such as `UNAVAILABLE`,
    /// that may come from a proxy or a broken connection and not from the agent.
    pub fn to_error(&self) -> Option<Error> {
        let kind = self
            .kind_from_reason()
            .or_else(|| self.kind_from_grpc_code())?;
        Some(Error {
            kind,
            message: self.message.clone(),
            details: self.details.clone(),
            retry_after: None,
        })
    }

    /// The exact kind, if an `ErrorInfo` detail names one of A2A's own.
    fn kind_from_reason(&self) -> Option<ErrorKind> {
        let reason = self.detail(ERROR_INFO)?["reason"].as_str()?;
        ErrorKind::from_reason(reason)
    }

    /// The closest kind. Several kinds share each gRPC code, so this is only a fallback.
    fn kind_from_grpc_code(&self) -> Option<ErrorKind> {
        match self.status.as_str() {
            "INVALID_ARGUMENT" | "OUT_OF_RANGE" => Some(ErrorKind::InvalidParams),
            "NOT_FOUND" => Some(ErrorKind::TaskNotFound),
            "FAILED_PRECONDITION" => Some(ErrorKind::UnsupportedOperation),
            "UNIMPLEMENTED" => Some(ErrorKind::MethodNotFound),
            "UNAUTHENTICATED" => Some(ErrorKind::Unauthenticated),
            "PERMISSION_DENIED" => Some(ErrorKind::PermissionDenied),
            "INTERNAL" | "UNKNOWN" => Some(ErrorKind::Internal),
            _ => None,
        }
    }
}
