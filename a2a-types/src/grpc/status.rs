//! Converts errors between their JSON form and tonic's. Only the `ErrorInfo`, `BadRequest` and
//! `RetryInfo` details are carried over.

use crate::RpcStatus;
use crate::status::{BAD_REQUEST, ERROR_INFO, GRPC_CODES, retry_info};
use serde_json::{Value, json};
use std::collections::HashMap;
use tonic_types::{ErrorDetail, ErrorDetails, StatusExt};

/// A gRPC status is sent in headers, and clients accept only 8 KiB of those.
const MAX_MESSAGE_CHARS: usize = 1000;

impl From<RpcStatus> for tonic::Status {
    fn from(status: RpcStatus) -> Self {
        let number = GRPC_CODES
            .iter()
            .position(|code| code.name == status.status);
        let code = match number {
            Some(number) => tonic::Code::from_i32(number as i32),
            None => tonic::Code::Unknown,
        };
        let message = format!("{:.MAX_MESSAGE_CHARS$}", status.message);
        Self::with_error_details(code, message, details_to_grpc(&status))
    }
}

impl From<tonic::Status> for RpcStatus {
    fn from(status: tonic::Status) -> Self {
        let code = &GRPC_CODES[status.code() as usize];
        let details = status
            .get_error_details_vec()
            .into_iter()
            .filter_map(detail_to_json)
            .collect();
        Self {
            code: code.http_status,
            status: code.name.into(),
            message: status.message().into(),
            details,
        }
    }
}

fn details_to_grpc(status: &RpcStatus) -> ErrorDetails {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut details = ErrorDetails::new();
    if let Some(info) = status.detail(ERROR_INFO) {
        details.set_error_info(text(&info["reason"]), text(&info["domain"]), HashMap::new());
    }
    if let Some(bad_request) = status.detail(BAD_REQUEST)
        && let Some(violations) = bad_request["fieldViolations"].as_array()
    {
        for violation in violations {
            let field = text(&violation["field"]);
            details.add_bad_request_violation(field, text(&violation["description"]));
        }
    }
    if let Some(delay) = status.retry_after() {
        details.set_retry_info(Some(delay));
    }
    details
}

fn detail_to_json(detail: ErrorDetail) -> Option<Value> {
    match detail {
        ErrorDetail::ErrorInfo(info) => {
            Some(json!({"@type": ERROR_INFO, "reason": info.reason, "domain": info.domain}))
        }
        ErrorDetail::RetryInfo(info) => info.retry_delay.map(retry_info),
        ErrorDetail::BadRequest(bad_request) => {
            let violations: Value = bad_request
                .field_violations
                .iter()
                .map(|field| json!({"field": field.field, "description": field.description}))
                .collect();
            Some(json!({"@type": BAD_REQUEST, "fieldViolations": violations}))
        }
        _ => None,
    }
}
