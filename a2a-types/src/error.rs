//! The protocol's errors, and their JSON-RPC form.

use crate::TaskId;
use crate::status::{BAD_REQUEST, DOMAIN, ERROR_INFO};
use jsonrpsee_types::{ErrorObject, ErrorObjectOwned};
use serde_json::{Value, json};
use std::fmt;
use std::time::Duration;

/// The errors of sections 5.4 and 9.5.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The body is not JSON.
    Parse,
    /// The body is not a request.
    InvalidRequest,
    /// There is no such method.
    MethodNotFound,
    /// A parameter is missing or wrong.
    InvalidParams,
    /// The server failed.
    Internal,
    /// The request needs credentials. Over HTTP this is a 401, and so is its code in JSON-RPC, which A2A leaves open.
    Unauthenticated,
    /// The caller is known, and may not do this. Likewise a 403.
    PermissionDenied,
    /// The caller has used up a quota. Likewise a 429.
    TooManyRequests,
    /// The task does not exist, or is not this caller's.
    TaskNotFound,
    /// The task cannot be canceled.
    TaskNotCancelable,
    /// The agent sends no push notifications.
    PushNotificationNotSupported,
    /// The agent does not offer this, or not in the task's present state.
    UnsupportedOperation,
    /// The agent does not take this media type.
    ContentTypeNotSupported,
    /// An agent's reply breaks the specification.
    InvalidAgentResponse,
    /// The agent has no extended card.
    ExtendedAgentCardNotConfigured,
    /// The request lacks an extension that the agent requires.
    ExtensionSupportRequired,
    /// The agent does not speak this version.
    VersionNotSupported,
    /// A code that the specification does not define.
    Other(i32),
}

/// Each kind's JSON-RPC code, its gRPC code and, where it is A2A's own, its `ErrorInfo` reason.
const KINDS: [(ErrorKind, i32, &str, Option<&str>); 17] = {
    use ErrorKind::*;
    [
        (Parse, -32700, "INVALID_ARGUMENT", None),
        (InvalidRequest, -32600, "INVALID_ARGUMENT", None),
        (MethodNotFound, -32601, "UNIMPLEMENTED", None),
        (InvalidParams, -32602, "INVALID_ARGUMENT", None),
        (Internal, -32603, "INTERNAL", None),
        (Unauthenticated, 401, "UNAUTHENTICATED", None),
        (PermissionDenied, 403, "PERMISSION_DENIED", None),
        (TooManyRequests, 429, "RESOURCE_EXHAUSTED", None),
        (TaskNotFound, -32001, "NOT_FOUND", Some("TASK_NOT_FOUND")),
        (
            TaskNotCancelable,
            -32002,
            "FAILED_PRECONDITION",
            Some("TASK_NOT_CANCELABLE"),
        ),
        (
            PushNotificationNotSupported,
            -32003,
            "FAILED_PRECONDITION",
            Some("PUSH_NOTIFICATION_NOT_SUPPORTED"),
        ),
        (
            UnsupportedOperation,
            -32004,
            "FAILED_PRECONDITION",
            Some("UNSUPPORTED_OPERATION"),
        ),
        (
            ContentTypeNotSupported,
            -32005,
            "INVALID_ARGUMENT",
            Some("CONTENT_TYPE_NOT_SUPPORTED"),
        ),
        (
            InvalidAgentResponse,
            -32006,
            "INTERNAL",
            Some("INVALID_AGENT_RESPONSE"),
        ),
        (
            ExtendedAgentCardNotConfigured,
            -32007,
            "FAILED_PRECONDITION",
            Some("EXTENDED_AGENT_CARD_NOT_CONFIGURED"),
        ),
        (
            ExtensionSupportRequired,
            -32008,
            "FAILED_PRECONDITION",
            Some("EXTENSION_SUPPORT_REQUIRED"),
        ),
        (
            VersionNotSupported,
            -32009,
            "FAILED_PRECONDITION",
            Some("VERSION_NOT_SUPPORTED"),
        ),
    ]
};

impl ErrorKind {
    /// The JSON-RPC code.
    pub fn code(self) -> i32 {
        match self {
            Self::Other(code) => code,
            known => KINDS
                .iter()
                .find(|row| row.0 == known)
                .map_or(-32603, |row| row.1),
        }
    }

    /// The kind that a JSON-RPC code stands for.
    pub(crate) fn from_code(code: i32) -> Self {
        KINDS
            .iter()
            .find(|row| row.1 == code)
            .map_or(Self::Other(code), |row| row.0)
    }

    pub(crate) fn status(self) -> &'static str {
        KINDS
            .iter()
            .find(|row| row.0 == self)
            .map_or("UNKNOWN", |row| row.2)
    }

    pub(crate) fn from_reason(reason: &str) -> Option<Self> {
        KINDS
            .iter()
            .find(|row| row.3 == Some(reason))
            .map(|row| row.0)
    }
}

/// An error as one side tells it to the other.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Error {
    /// Which error it is.
    pub kind: ErrorKind,
    /// The cause, and the mend where there is one.
    pub message: String,
    /// Structured details, each with an `@type`.
    pub details: Vec<Value>,
    /// Set when the same request may succeed later.
    pub retry_after: Option<Duration>,
}

impl Error {
    /// An error of this kind, with the `ErrorInfo` detail that A2A's own errors carry.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let reason = KINDS.iter().find(|row| row.0 == kind).and_then(|row| row.3);
        let info =
            reason.map(|reason| json!({"@type": ERROR_INFO, "reason": reason, "domain": DOMAIN}));
        Self {
            kind,
            message: message.into(),
            details: info.into_iter().collect(),
            retry_after: None,
        }
    }

    /// `InvalidParams`, naming the field in the message and in a `BadRequest` detail.
    pub fn invalid_field(field: &str, problem: impl fmt::Display) -> Self {
        let mut error = Self::new(ErrorKind::InvalidParams, format!("{field}: {problem}"));
        error.details.push(json!({
            "@type": BAD_REQUEST,
            "fieldViolations": [{"field": field, "description": problem.to_string()}],
        }));
        error
    }

    /// `TaskNotFound`.
    pub fn task_not_found(id: &TaskId) -> Self {
        Self::new(
            ErrorKind::TaskNotFound,
            format!("there is no task `{:.100}`", id.as_str()),
        )
    }

    /// The caller must slow down. Over HTTP this is a 429 with `Retry-After`.
    pub fn too_many_requests(message: impl Into<String>, retry_after: Duration) -> Self {
        Self {
            retry_after: Some(retry_after),
            ..Self::new(ErrorKind::TooManyRequests, message)
        }
    }

    /// The server cannot take the request now. Over HTTP this is a 503 with `Retry-After`.
    pub fn unavailable(message: impl Into<String>, retry_after: Duration) -> Self {
        Self {
            retry_after: Some(retry_after),
            ..Self::new(ErrorKind::Internal, message)
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (error {})", self.message, self.kind.code())
    }
}

impl std::error::Error for Error {}

impl From<Error> for ErrorObjectOwned {
    fn from(error: Error) -> Self {
        ErrorObject::owned(
            error.kind.code(),
            error.message,
            (!error.details.is_empty()).then_some(error.details),
        )
    }
}

impl From<ErrorObject<'_>> for Error {
    fn from(error: ErrorObject<'_>) -> Self {
        let details = match error
            .data()
            .and_then(|data| serde_json::from_str(data.get()).ok())
        {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(details)) => details,
            Some(single) => vec![single],
        };
        Self {
            kind: ErrorKind::from_code(error.code()),
            message: error.message().into(),
            details,
            retry_after: None,
        }
    }
}
