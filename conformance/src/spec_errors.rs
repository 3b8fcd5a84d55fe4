//! The errors that the specification defines, and how each binding writes them.
//!
//! The checker has this table of its own, so that it does not share a mistake with `a2a-types`.

/// JSON-RPC's standard error codes.
pub(crate) mod jsonrpc_code {
    pub(crate) const PARSE_ERROR: i64 = -32700;
    pub(crate) const INVALID_REQUEST: i64 = -32600;
    pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
    pub(crate) const INVALID_PARAMS: i64 = -32602;
    pub(crate) const INTERNAL_ERROR: i64 = -32603;
}

/// A row of the table in section 5.4.
#[derive(Clone, Copy)]
pub(crate) struct SpecError {
    /// The `reason` in its `ErrorInfo`. It is empty for an error that is not one of A2A's own.
    pub reason: &'static str,
    pub jsonrpc_code: i64,
    pub grpc_status: &'static str,
    pub http_status: u16,
}

impl SpecError {
    /// Whether A2A defines this error, as opposed to taking it from JSON-RPC.
    pub(crate) fn is_a2a_specific(self) -> bool {
        !self.reason.is_empty()
    }
}

pub(crate) const TASK_NOT_FOUND: SpecError = SpecError {
    reason: "TASK_NOT_FOUND",
    jsonrpc_code: -32001,
    grpc_status: "NOT_FOUND",
    http_status: 404,
};

pub(crate) const TASK_NOT_CANCELABLE: SpecError = SpecError {
    reason: "TASK_NOT_CANCELABLE",
    jsonrpc_code: -32002,
    grpc_status: "FAILED_PRECONDITION",
    http_status: 400,
};

pub(crate) const PUSH_NOT_SUPPORTED: SpecError = SpecError {
    reason: "PUSH_NOTIFICATION_NOT_SUPPORTED",
    jsonrpc_code: -32003,
    grpc_status: "FAILED_PRECONDITION",
    http_status: 400,
};

pub(crate) const UNSUPPORTED_OPERATION: SpecError = SpecError {
    reason: "UNSUPPORTED_OPERATION",
    jsonrpc_code: -32004,
    grpc_status: "FAILED_PRECONDITION",
    http_status: 400,
};

pub(crate) const CONTENT_TYPE_NOT_SUPPORTED: SpecError = SpecError {
    reason: "CONTENT_TYPE_NOT_SUPPORTED",
    jsonrpc_code: -32005,
    grpc_status: "INVALID_ARGUMENT",
    http_status: 400,
};

pub(crate) const EXTENDED_CARD_NOT_CONFIGURED: SpecError = SpecError {
    reason: "EXTENDED_AGENT_CARD_NOT_CONFIGURED",
    jsonrpc_code: -32007,
    grpc_status: "FAILED_PRECONDITION",
    http_status: 400,
};

pub(crate) const EXTENSION_REQUIRED: SpecError = SpecError {
    reason: "EXTENSION_SUPPORT_REQUIRED",
    jsonrpc_code: -32008,
    grpc_status: "FAILED_PRECONDITION",
    http_status: 400,
};

pub(crate) const VERSION_NOT_SUPPORTED: SpecError = SpecError {
    reason: "VERSION_NOT_SUPPORTED",
    jsonrpc_code: -32009,
    grpc_status: "FAILED_PRECONDITION",
    http_status: 400,
};

pub(crate) const INVALID_PARAMS: SpecError = SpecError {
    reason: "",
    jsonrpc_code: jsonrpc_code::INVALID_PARAMS,
    grpc_status: "INVALID_ARGUMENT",
    http_status: 400,
};

pub(crate) const A2A_SPECIFIC_ERRORS: [SpecError; 8] = [
    TASK_NOT_FOUND,
    TASK_NOT_CANCELABLE,
    PUSH_NOT_SUPPORTED,
    UNSUPPORTED_OPERATION,
    CONTENT_TYPE_NOT_SUPPORTED,
    EXTENDED_CARD_NOT_CONFIGURED,
    EXTENSION_REQUIRED,
    VERSION_NOT_SUPPORTED,
];
