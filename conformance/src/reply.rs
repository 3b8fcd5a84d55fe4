//! What an agent answered to one call, and what its errors should be.

use crate::probe::{Outcome, Stop, ensure};
use a2a_client::HeaderMap;
use a2a_types::Dialect;
use serde_json::Value;

/// A row of section 5.4.
#[derive(Clone, Copy)]
pub(crate) struct Fault {
    pub reason: &'static str,
    code: i64,
    pub grpc: &'static str,
    pub http: u16,
}

const fn fault(reason: &'static str, code: i64, grpc: &'static str, http: u16) -> Fault {
    Fault {
        reason,
        code,
        grpc,
        http,
    }
}

pub(crate) const TASK_NOT_FOUND: Fault = fault("TASK_NOT_FOUND", -32001, "NOT_FOUND", 404);
pub(crate) const NOT_CANCELABLE: Fault =
    fault("TASK_NOT_CANCELABLE", -32002, "FAILED_PRECONDITION", 400);
pub(crate) const NO_PUSH: Fault = fault(
    "PUSH_NOTIFICATION_NOT_SUPPORTED",
    -32003,
    "FAILED_PRECONDITION",
    400,
);
pub(crate) const UNSUPPORTED: Fault =
    fault("UNSUPPORTED_OPERATION", -32004, "FAILED_PRECONDITION", 400);
pub(crate) const CONTENT_TYPE: Fault = fault(
    "CONTENT_TYPE_NOT_SUPPORTED",
    -32005,
    "INVALID_ARGUMENT",
    400,
);
pub(crate) const NO_EXTENDED_CARD: Fault = fault(
    "EXTENDED_AGENT_CARD_NOT_CONFIGURED",
    -32007,
    "FAILED_PRECONDITION",
    400,
);
pub(crate) const EXTENSION_REQUIRED: Fault = fault(
    "EXTENSION_SUPPORT_REQUIRED",
    -32008,
    "FAILED_PRECONDITION",
    400,
);
pub(crate) const VERSION: Fault =
    fault("VERSION_NOT_SUPPORTED", -32009, "FAILED_PRECONDITION", 400);
/// It is not one of A2A's own, so it has no reason.
pub(crate) const INVALID_PARAMS: Fault = fault("", -32602, "INVALID_ARGUMENT", 400);
pub(crate) const OWN_FAULTS: [Fault; 8] = [
    TASK_NOT_FOUND,
    NOT_CANCELABLE,
    NO_PUSH,
    UNSUPPORTED,
    CONTENT_TYPE,
    NO_EXTENDED_CARD,
    EXTENSION_REQUIRED,
    VERSION,
];

/// A reply, or one event of a stream.
#[derive(Clone)]
pub(crate) struct Said {
    pub dialect: Dialect,
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if it was not JSON.
    pub json: Value,
    pub is_event: bool,
    /// Its place in the probe's log.
    pub exchange: usize,
}

impl Said {
    pub(crate) fn is_error(&self) -> bool {
        self.status >= 300 || !self.json["error"].is_null()
    }

    /// The agent broke down, which shows nothing of what it would refuse.
    pub(crate) fn is_internal_error(&self) -> bool {
        self.json["error"]["code"] == -32603 || self.status >= 500 && !self.knows_no_method()
    }

    pub(crate) fn knows_no_method(&self) -> bool {
        self.json["error"]["code"] == -32601 || self.json["error"]["status"] == "UNIMPLEMENTED"
    }

    pub(crate) fn result(&self) -> Option<&Value> {
        (!self.is_error()).then(|| {
            if self.dialect == Dialect::JsonRpc {
                &self.json["result"]
            } else {
                &self.json
            }
        })
    }

    /// The result of a call that had to succeed.
    pub(crate) fn ok(&self) -> Result<&Value, Stop> {
        self.result()
            .ok_or_else(|| Stop::Failed(format!("it answered {}", self.gist())))
    }

    /// The result of a call that only sets a check up.
    pub(crate) fn needed(&self, what: &str) -> Result<&Value, Stop> {
        self.result()
            .ok_or_else(|| Stop::Untested(format!("{what}: it answered {}", self.gist())))
    }

    pub(crate) fn content_type(&self) -> &str {
        let declared = self
            .headers
            .get("content-type")
            .and_then(|value| value.to_str().ok());
        declared
            .and_then(|declared| declared.split(';').next())
            .unwrap_or_default()
            .trim()
    }

    pub(crate) fn details(&self) -> &Value {
        &self.json["error"][if self.dialect == Dialect::JsonRpc {
            "data"
        } else {
            "details"
        }]
    }

    pub(crate) fn error_info(&self) -> Option<&Value> {
        self.details()
            .as_array()?
            .iter()
            .find(|detail| detail["@type"] == "type.googleapis.com/google.rpc.ErrorInfo")
    }

    /// The error that it names by its `ErrorInfo`, if that is one of A2A's own.
    pub(crate) fn named_fault(&self) -> Option<Fault> {
        OWN_FAULTS.into_iter().find(|fault| {
            self.error_info()
                .is_some_and(|info| info["reason"] == fault.reason)
        })
    }

    pub(crate) fn has_status_of(&self, fault: Fault) -> bool {
        match self.dialect {
            Dialect::Grpc => self.json["error"]["status"] == fault.grpc,
            _ if self.is_event => self.json["error"]["code"] == fault.http,
            _ => self.status == fault.http,
        }
    }

    /// Either the reason or the status will do, since other checks hold each of them to the specification.
    pub(crate) fn is(&self, fault: Fault) -> bool {
        match (self.dialect, self.named_fault()) {
            (Dialect::JsonRpc, _) => self.json["error"]["code"] == fault.code,
            (_, Some(named)) => named.reason == fault.reason,
            (_, None) => {
                self.has_status_of(fault)
                    && self.json["error"]
                        .get("status")
                        .is_none_or(|name| name == fault.grpc)
            }
        }
    }

    pub(crate) fn expect(&self, fault: Fault) -> Outcome {
        let name = if fault.reason.is_empty() {
            "an error for invalid parameters"
        } else {
            fault.reason
        };
        ensure(self.is(fault), || {
            format!("expected {name}, and it answered {}", self.gist())
        })
    }

    pub(crate) fn gist(&self) -> String {
        let (error, text) = (&self.json["error"], |value: &Value| {
            value.as_str().unwrap_or_default().to_owned()
        });
        let code = match self.dialect {
            _ if !self.is_error() => return "with a result".into(),
            Dialect::JsonRpc if !error["code"].is_null() => format!("error {}", error["code"]),
            Dialect::Grpc if error["status"].is_string() => text(&error["status"]),
            _ => format!("HTTP {}", self.status),
        };
        let reason = self
            .named_fault()
            .map(|fault| format!(" {}", fault.reason))
            .unwrap_or_default();
        format!("{code}{reason} ({:.200})", text(&error["message"]))
    }
}

/// The state of a task or a status update, without its prefix.
pub(crate) fn state(holder: &Value) -> &str {
    holder["status"]["state"]
        .as_str()
        .unwrap_or_default()
        .trim_start_matches("TASK_STATE_")
}

pub(crate) fn has_ended(holder: &Value) -> bool {
    matches!(
        state(holder),
        "COMPLETED" | "FAILED" | "CANCELED" | "REJECTED"
    )
}

pub(crate) fn is_interrupted(holder: &Value) -> bool {
    matches!(state(holder), "INPUT_REQUIRED" | "AUTH_REQUIRED")
}

/// What holds the status in a stream's event.
pub(crate) fn status_holder(event: &Value) -> &Value {
    event.get("task").unwrap_or(&event["statusUpdate"])
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
