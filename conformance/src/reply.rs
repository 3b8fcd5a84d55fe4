//! What an agent answered to one call, read in the same way on every binding.

use crate::outcome::{CheckError, CheckResult, ensure};
use crate::spec_errors::{A2A_SPECIFIC_ERRORS, SpecError, jsonrpc_code};
use a2a_client::HeaderMap;
use a2a_types::{Dialect, Method};
use serde_json::Value;

/// A whole reply, or one event of a stream.
#[derive(Clone)]
pub(crate) struct AgentReply {
    pub dialect: Dialect,
    /// The method that was called.
    pub method: Method,
    /// The HTTP status. An event has the status and the headers of its stream.
    pub status: u16,
    pub headers: HeaderMap,
    /// The body, or null if it was not JSON.
    pub json: Value,
    /// Whether it came as an event of a stream.
    pub is_event: bool,
    /// The index of its exchange in the probe's log.
    pub exchange_index: usize,
}

impl AgentReply {
    /// The error object, or null if there is none.
    pub(crate) fn error(&self) -> &Value {
        &self.json["error"]
    }

    pub(crate) fn is_error(&self) -> bool {
        self.status >= 300 || !self.error().is_null()
    }

    /// Whether the agent broke down. Such an error does not show that it would refuse the request.
    pub(crate) fn is_internal_error(&self) -> bool {
        self.error()["code"] == jsonrpc_code::INTERNAL_ERROR
            || (self.status >= 500 && !self.is_method_not_found())
    }

    pub(crate) fn is_method_not_found(&self) -> bool {
        self.error()["code"] == jsonrpc_code::METHOD_NOT_FOUND
            || self.error()["status"] == "UNIMPLEMENTED"
    }

    /// Whether the call was refused for its credentials. A gateway in front of the agent may do
    /// that, in a format of its own, so such a reply is not held to A2A's formats.
    pub(crate) fn is_auth_refusal(&self) -> bool {
        matches!(self.status, 401 | 403)
    }

    /// The result, without JSON-RPC's envelope. `None` if the reply is an error.
    pub(crate) fn result(&self) -> Option<&Value> {
        if self.is_error() {
            None
        } else if self.dialect == Dialect::JsonRpc {
            Some(&self.json["result"])
        } else {
            Some(&self.json)
        }
    }

    /// The result of a call that must succeed. An error fails the check.
    pub(crate) fn ensure_result(&self) -> CheckResult<&Value> {
        self.result()
            .ok_or_else(|| CheckError::Failed(format!("it answered {}", self.summary())))
    }

    /// The result of a call that only sets a check up. An error leaves the check untested.
    pub(crate) fn assume_result(&self, otherwise: &str) -> CheckResult<&Value> {
        self.result().ok_or_else(|| {
            CheckError::Untested(format!("{otherwise}: it answered {}", self.summary()))
        })
    }

    /// The media type, without parameters such as `charset`. It is empty if none is declared.
    pub(crate) fn content_type(&self) -> &str {
        self.headers
            .get("content-type")
            .and_then(|value| value.to_str().ok())
            .and_then(|declared| declared.split(';').next())
            .unwrap_or_default()
            .trim()
    }

    pub(crate) fn error_details(&self) -> &Value {
        match self.dialect {
            Dialect::JsonRpc => &self.error()["data"],
            _ => &self.error()["details"],
        }
    }

    pub(crate) fn error_info(&self) -> Option<&Value> {
        self.error_details()
            .as_array()?
            .iter()
            .find(|detail| detail["@type"] == "type.googleapis.com/google.rpc.ErrorInfo")
    }

    /// The error that the reply names in its `ErrorInfo`, if that is one of A2A's own.
    pub(crate) fn named_error(&self) -> Option<SpecError> {
        let info = self.error_info()?;
        A2A_SPECIFIC_ERRORS
            .into_iter()
            .find(|error| info["reason"] == error.reason)
    }

    /// Whether the reply has the gRPC or HTTP status that the specification gives this error.
    pub(crate) fn has_status_of(&self, error: SpecError) -> bool {
        match self.dialect {
            Dialect::Grpc => self.error()["status"] == error.grpc_status,
            // The stream's own status was sent before the error, so the event carries the error's.
            _ if self.is_event => self.error()["code"] == error.http_status,
            _ => self.status == error.http_status,
        }
    }

    /// Whether the reply is this error. Outside JSON-RPC, either the reason or the status is
    /// enough, because `error.info` and `error.status` check each of them strictly.
    pub(crate) fn is(&self, error: SpecError) -> bool {
        if self.dialect == Dialect::JsonRpc {
            return self.error()["code"] == error.jsonrpc_code;
        }
        if let Some(named) = self.named_error() {
            return named.reason == error.reason;
        }
        let status_name = self.error().get("status");
        self.has_status_of(error) && status_name.is_none_or(|name| name == error.grpc_status)
    }

    /// Fails the check unless the reply is this error.
    pub(crate) fn ensure_is(&self, error: SpecError) -> CheckResult {
        let name = if error.is_a2a_specific() {
            error.reason
        } else {
            "an error for invalid parameters"
        };
        ensure(self.is(error), || {
            format!("expected {name}, and it answered {}", self.summary())
        })
    }

    /// Completes the sentence "it answered …". For example: `error -32001 (No such task)`.
    pub(crate) fn summary(&self) -> String {
        if !self.is_error() {
            return "with a result".into();
        }
        let error = self.error();
        let code = match self.dialect {
            Dialect::JsonRpc if !error["code"].is_null() => format!("error {}", error["code"]),
            Dialect::Grpc if let Some(status) = error["status"].as_str() => status.to_owned(),
            _ => format!("HTTP {}", self.status),
        };
        let reason = self
            .named_error()
            .map(|named| format!(" {}", named.reason))
            .unwrap_or_default();
        let message = error["message"].as_str().unwrap_or_default();
        format!("{code}{reason} ({message:.200})")
    }
}
