//! Checks of how each binding writes its replies and errors.

use super::judge_replies;
use crate::json::items;
use crate::outcome::{CheckResult, ensure};
use crate::probe::Probe;
use crate::reply::AgentReply;
use crate::spec_errors::jsonrpc_code;
use a2a_types::{Dialect, MEDIA_TYPE};

checks! {
    "jsonrpc.parse-error" Must "9.5" on JSONRPC => jsonrpc_parse_error,
        "A body that is not JSON is error -32700";
    "jsonrpc.invalid-request" Must "9.5" on JSONRPC => jsonrpc_invalid_request,
        "A body that is not a request is error -32600";
    "jsonrpc.unknown-method" Must "9.5" on JSONRPC => jsonrpc_unknown_method,
        "An unknown method is error -32601";
    "jsonrpc.envelope" Must "9.1" on JSONRPC => jsonrpc_envelope,
        "Each reply is JSON-RPC 2.0, with the request's id";
    "jsonrpc.content-type" Must "9.1" on JSONRPC => content_type,
        "Replies are application/json";
    "rest.content-type" Should "11.1" on REST => content_type,
        "Replies are application/a2a+json";
    "error.message" Must "3.3.2" on ALL => error_message,
        "Each error has a code and a message";
    "error.details" Must "3.3.2" on JSONRPC_AND_REST => error_details,
        "An error's details are a list of objects, each with an @type";
    "error.info" Must "10.6, 11.6" on REST_AND_GRPC => error_info,
        "A2A's own errors carry an ErrorInfo, with their reason and domain";
    "error.status" Must "5.4" on REST_AND_GRPC => error_status,
        "Each of them has the status that the table gives it";
}

/// Posts `body`, and fails the check unless the reply is a JSON-RPC error with this code.
async fn ensure_refused(probe: &mut Probe<'_>, body: &str, code: i64) -> CheckResult {
    let reply = probe.post_text(body).await?;
    ensure(reply.error()["code"] == code, || {
        format!("it answered {}", reply.summary())
    })
}

async fn jsonrpc_parse_error(probe: &mut Probe<'_>) -> CheckResult {
    let truncated = r#"{"jsonrpc": "2.0", "#;
    ensure_refused(probe, truncated, jsonrpc_code::PARSE_ERROR).await
}

async fn jsonrpc_invalid_request(probe: &mut Probe<'_>) -> CheckResult {
    let without_method = r#"{"jsonrpc": "2.0", "id": 1, "params": {}}"#;
    ensure_refused(probe, without_method, jsonrpc_code::INVALID_REQUEST).await
}

async fn jsonrpc_unknown_method(probe: &mut Probe<'_>) -> CheckResult {
    let request = r#"{"jsonrpc": "2.0", "id": 1, "method": "NoSuchMethod", "params": {}}"#;
    ensure_refused(probe, request, jsonrpc_code::METHOD_NOT_FOUND).await
}

async fn jsonrpc_envelope(probe: &mut Probe<'_>) -> CheckResult {
    judge_replies(probe, "there was no reply", |reply| {
        if reply.is_auth_refusal() {
            return None;
        }
        Some(ensure_envelope(reply))
    })
}

fn ensure_envelope(reply: &AgentReply) -> CheckResult {
    let envelope = &reply.json;
    ensure(envelope["jsonrpc"] == "2.0", || {
        "one lacks `\"jsonrpc\": \"2.0\"`".into()
    })?;
    // The client gives every request the id 1.
    ensure(envelope["id"] == 1, || {
        format!("one has the id {}, and its request had 1", envelope["id"])
    })?;
    let has_result = envelope.get("result").is_some();
    let has_error = envelope.get("error").is_some();
    ensure(has_result != has_error, || {
        "one has both or neither of `result` and `error`".into()
    })
}

async fn content_type(probe: &mut Probe<'_>) -> CheckResult {
    let expected = match probe.dialect {
        Dialect::JsonRpc => "application/json",
        _ => MEDIA_TYPE,
    };
    judge_replies(probe, "there was no reply", |reply| {
        if reply.method.streams() || reply.json.is_null() || reply.is_auth_refusal() {
            return None;
        }
        let actual = reply.content_type();
        Some(ensure(actual == expected, || format!("one was `{actual}`")))
    })
}

async fn error_message(probe: &mut Probe<'_>) -> CheckResult {
    judge_replies(probe, "there was no error", |reply| {
        if !reply.is_error() || reply.is_auth_refusal() {
            return None;
        }
        let error = reply.error();
        let has_message = error["message"]
            .as_str()
            .is_some_and(|text| !text.is_empty());
        Some(ensure(error["code"].is_i64() && has_message, || {
            "one lacks `error.code` or `error.message`".into()
        }))
    })
}

async fn error_details(probe: &mut Probe<'_>) -> CheckResult {
    judge_replies(probe, "no error had details", |reply| {
        let details = reply.error_details();
        if details.is_null() {
            return None;
        }
        let are_all_typed = items(details)
            .iter()
            .all(|detail| detail["@type"].is_string());
        Some(ensure(details.is_array() && are_all_typed, || {
            format!("one has {:.200}", details.to_string())
        }))
    })
}

async fn error_info(probe: &mut Probe<'_>) -> CheckResult {
    let recognised = probe.a2a_error_exchanges.clone();
    judge_replies(probe, "there was no such error", |reply| {
        let has_reason = reply.named_error().is_some();
        let is_a2a_error = has_reason || recognised.contains(&reply.exchange_index);
        if !is_a2a_error {
            return None;
        }
        let has_domain = reply
            .error_info()
            .is_some_and(|info| info["domain"] == "a2a-protocol.org");
        Some(ensure(has_reason && has_domain, || {
            "one has no ErrorInfo with its reason and the domain a2a-protocol.org".into()
        }))
    })
}

async fn error_status(probe: &mut Probe<'_>) -> CheckResult {
    judge_replies(probe, "no error named its reason", |reply| {
        let error = reply.named_error()?;
        let expected = match reply.dialect {
            Dialect::Grpc => error.grpc_status.into(),
            _ => format!("HTTP {}", error.http_status),
        };
        Some(ensure(reply.has_status_of(error), || {
            let actual = reply.summary();
            format!("{} should be {expected}, and was {actual}", error.reason)
        }))
    })
}
