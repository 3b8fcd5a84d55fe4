//! The protocol's errors, and their JSON-RPC form.

use crate::TaskId;
use crate::status::{BAD_REQUEST, DOMAIN, ERROR_INFO};
use jsonrpsee_types::{ErrorObject, ErrorObjectOwned};
use serde_json::{Value, json};
use std::fmt;
use std::time::Duration;

/// The kinds of error that A2A and JSON-RPC define (sections 5.4 and 9.5).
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
    /// The request needs credentials. The HTTP status is 401. A2A defines no JSON-RPC code for
    /// this, so that is 401 too.
    Unauthenticated,
    /// The caller is authenticated, but may not do this. The HTTP status and the JSON-RPC code
    /// are both 403.
    PermissionDenied,
    /// The caller has used up a quota. The HTTP status and the JSON-RPC code are both 429.
    TooManyRequests,
    /// The task does not exist, or is not this caller's.
    TaskNotFound,
    /// The task cannot be canceled.
    TaskNotCancelable,
    /// The agent sends no push notifications.
    PushNotificationNotSupported,
    /// The agent does not support the operation, at all or in the task's current state.
    UnsupportedOperation,
    /// The agent does not accept this media type.
    ContentTypeNotSupported,
    /// An agent's reply breaks the specification.
    InvalidAgentResponse,
    /// The agent has no extended card.
    ExtendedAgentCardNotConfigured,
    /// The request lacks an extension that the agent requires.
    ExtensionSupportRequired,
    /// The agent does not support this version of the protocol.
    VersionNotSupported,
    /// A code that the specification does not define.
    Other(i32),
}

/// How one [`ErrorKind`] is identified on the wire.
struct KindCodes {
    kind: ErrorKind,
    json_rpc_code: i32,
    /// The name of the gRPC status code.
    grpc_code: &'static str,
    /// The `reason` of the `ErrorInfo` detail. Only the kinds that are specific to A2A have one.
    reason: Option<&'static str>,
}

const fn codes(kind: ErrorKind, json_rpc_code: i32, grpc_code: &'static str) -> KindCodes {
    KindCodes {
        kind,
        json_rpc_code,
        grpc_code,
        reason: None,
    }
}

impl KindCodes {
    const fn with_reason(self, reason: &'static str) -> Self {
        Self {
            reason: Some(reason),
            ..self
        }
    }
}

const INTERNAL_ERROR_CODE: i32 = -32603;

/// Every kind except [`ErrorKind::Other`].
const KINDS: &[KindCodes] = {
    use ErrorKind::*;
    &[
        codes(Parse, -32700, "INVALID_ARGUMENT"),
        codes(InvalidRequest, -32600, "INVALID_ARGUMENT"),
        codes(MethodNotFound, -32601, "UNIMPLEMENTED"),
        codes(InvalidParams, -32602, "INVALID_ARGUMENT"),
        codes(Internal, INTERNAL_ERROR_CODE, "INTERNAL"),
        codes(Unauthenticated, 401, "UNAUTHENTICATED"),
        codes(PermissionDenied, 403, "PERMISSION_DENIED"),
        codes(TooManyRequests, 429, "RESOURCE_EXHAUSTED"),
        codes(TaskNotFound, -32001, "NOT_FOUND").with_reason("TASK_NOT_FOUND"),
        codes(TaskNotCancelable, -32002, "FAILED_PRECONDITION").with_reason("TASK_NOT_CANCELABLE"),
        codes(PushNotificationNotSupported, -32003, "FAILED_PRECONDITION")
            .with_reason("PUSH_NOTIFICATION_NOT_SUPPORTED"),
        codes(UnsupportedOperation, -32004, "FAILED_PRECONDITION")
            .with_reason("UNSUPPORTED_OPERATION"),
        codes(ContentTypeNotSupported, -32005, "INVALID_ARGUMENT")
            .with_reason("CONTENT_TYPE_NOT_SUPPORTED"),
        codes(InvalidAgentResponse, -32006, "INTERNAL").with_reason("INVALID_AGENT_RESPONSE"),
        codes(
            ExtendedAgentCardNotConfigured,
            -32007,
            "FAILED_PRECONDITION",
        )
        .with_reason("EXTENDED_AGENT_CARD_NOT_CONFIGURED"),
        codes(ExtensionSupportRequired, -32008, "FAILED_PRECONDITION")
            .with_reason("EXTENSION_SUPPORT_REQUIRED"),
        codes(VersionNotSupported, -32009, "FAILED_PRECONDITION")
            .with_reason("VERSION_NOT_SUPPORTED"),
    ]
};

impl ErrorKind {
    /// The JSON-RPC code.
    pub fn code(self) -> i32 {
        match self {
            Self::Other(code) => code,
            known => known
                .codes()
                .map_or(INTERNAL_ERROR_CODE, |codes| codes.json_rpc_code),
        }
    }

    /// The name of the gRPC status code, such as `NOT_FOUND`.
    pub(crate) fn grpc_code(self) -> &'static str {
        self.codes().map_or("UNKNOWN", |codes| codes.grpc_code)
    }

    /// The kind with this `ErrorInfo` reason, such as `TASK_NOT_FOUND`.
    pub(crate) fn from_reason(reason: &str) -> Option<Self> {
        let codes = KINDS.iter().find(|codes| codes.reason == Some(reason))?;
        Some(codes.kind)
    }

    fn from_json_rpc_code(code: i32) -> Self {
        KINDS
            .iter()
            .find(|codes| codes.json_rpc_code == code)
            .map_or(Self::Other(code), |codes| codes.kind)
    }

    fn codes(self) -> Option<&'static KindCodes> {
        KINDS.iter().find(|codes| codes.kind == self)
    }
}

/// A protocol error, as a server sends it and a client receives it, on any binding.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Error {
    /// Which error it is.
    pub kind: ErrorKind,
    /// What went wrong and, where possible, how to fix it.
    pub message: String,
    /// Structured details, each with an `@type`.
    pub details: Vec<Value>,
    /// How long to wait before retrying. It is set only when the same request may succeed later.
    pub retry_after: Option<Duration>,
}

impl Error {
    /// Creates an error. A kind that is specific to A2A gets its standard `ErrorInfo` detail.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let details = match kind.codes().and_then(|codes| codes.reason) {
            Some(reason) => vec![json!({"@type": ERROR_INFO, "reason": reason, "domain": DOMAIN})],
            None => Vec::new(),
        };
        Self {
            kind,
            message: message.into(),
            details,
            retry_after: None,
        }
    }

    /// An `InvalidParams` error that names `field`, in its message and in a `BadRequest` detail.
    pub fn invalid_field(field: &str, problem: impl fmt::Display) -> Self {
        let mut error = Self::new(ErrorKind::InvalidParams, format!("{field}: {problem}"));
        error.details.push(json!({
            "@type": BAD_REQUEST,
            "fieldViolations": [{"field": field, "description": problem.to_string()}],
        }));
        error
    }

    /// A `TaskNotFound` error that quotes the id, cut short if it is long.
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

    /// The server cannot handle the request now. Over HTTP this is a 503 with `Retry-After`.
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
        let data = (!error.details.is_empty()).then_some(error.details);
        ErrorObject::owned(error.kind.code(), error.message, data)
    }
}

impl From<ErrorObject<'_>> for Error {
    fn from(error: ErrorObject<'_>) -> Self {
        let data = error
            .data()
            .and_then(|data| serde_json::from_str(data.get()).ok());
        let details = match data {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(details)) => details,
            Some(single) => vec![single],
        };
        Self {
            kind: ErrorKind::from_json_rpc_code(error.code()),
            message: error.message().into(),
            details,
            retry_after: None,
        }
    }
}
