//! How each binding writes its replies and errors.

use super::shapes::each_heard;
use crate::probe::{Outcome, Probe, ensure};
use crate::reply::{Said, items};
use a2a_types::{Dialect, MEDIA_TYPE};
use serde_json::Value;

checks! {
    "jsonrpc.parse-error" Must "9.5" "A body that is not JSON is error -32700", RPC => parse_error;
    "jsonrpc.invalid-request" Must "9.5" "A body that is not a request is error -32600", RPC => invalid_request;
    "jsonrpc.unknown-method" Must "9.5" "An unknown method is error -32601", RPC => unknown_method;
    "jsonrpc.envelope" Must "9.1" "Each reply is JSON-RPC 2.0, with the request's id", RPC => envelope;
    "jsonrpc.content-type" Must "9.1" "Replies are application/json", RPC => content_type;
    "rest.content-type" Should "11.1" "Replies are application/a2a+json", REST => content_type;
    "error.message" Must "3.3.2" "Each error has a code and a message", ALL => message;
    "error.details" Must "3.3.2" "An error's details are a list of objects, each with an @type", JSON => details;
    "error.info" Must "10.6, 11.6" "A2A's own errors carry an ErrorInfo, with their reason and domain", STATUSES => info;
    "error.status" Must "5.4" "Each of them has the status that the table gives it", STATUSES => status;
}

async fn refuses(probe: &mut Probe<'_>, text: &str, code: i32) -> Outcome {
    let said = probe.post(text).await?;
    ensure(said.json["error"]["code"] == code, || {
        format!("it answered {}", said.gist())
    })
}

async fn parse_error(probe: &mut Probe<'_>) -> Outcome {
    refuses(probe, r#"{"jsonrpc": "2.0", "#, -32700).await
}

async fn invalid_request(probe: &mut Probe<'_>) -> Outcome {
    refuses(
        probe,
        r#"{"jsonrpc": "2.0", "id": 1, "params": {}}"#,
        -32600,
    )
    .await
}

async fn unknown_method(probe: &mut Probe<'_>) -> Outcome {
    refuses(
        probe,
        r#"{"jsonrpc": "2.0", "id": 1, "method": "NoSuchMethod", "params": {}}"#,
        -32601,
    )
    .await
}

/// Authentication may be refused by whatever stands in front of the agent, in a form of its own.
fn is_the_agents(said: &Said) -> bool {
    !matches!(said.status, 401 | 403)
}

async fn envelope(probe: &mut Probe<'_>) -> Outcome {
    each_heard(probe, "there was no reply", |_, said| {
        let (reply, has) = (&said.json, |key| said.json.get(key).is_some());
        is_the_agents(said).then(|| {
            ensure(reply["jsonrpc"] == "2.0", || {
                "one lacks `\"jsonrpc\": \"2.0\"`".into()
            })?;
            ensure(reply["id"] == 1, || {
                format!("one has the id {}, and its request had 1", reply["id"])
            })?;
            ensure(has("result") != has("error"), || {
                "one has both or neither of `result` and `error`".into()
            })
        })
    })
}

async fn content_type(probe: &mut Probe<'_>) -> Outcome {
    let wanted = if probe.dialect == Dialect::JsonRpc {
        "application/json"
    } else {
        MEDIA_TYPE
    };
    each_heard(probe, "there was no reply", |method, said| {
        let has_a_body = !method.streams() && !said.json.is_null() && is_the_agents(said);
        has_a_body.then(|| {
            ensure(said.content_type() == wanted, || {
                format!("one was `{}`", said.content_type())
            })
        })
    })
}

async fn message(probe: &mut Probe<'_>) -> Outcome {
    each_heard(probe, "there was no error", |_, said| {
        let error = &said.json["error"];
        let is_sound = error["code"].is_i64()
            && error["message"]
                .as_str()
                .is_some_and(|words| !words.is_empty());
        (said.is_error() && is_the_agents(said)).then(|| {
            ensure(is_sound, || {
                "one lacks `error.code` or `error.message`".into()
            })
        })
    })
}

async fn details(probe: &mut Probe<'_>) -> Outcome {
    each_heard(probe, "no error had details", |_, said| {
        let (all, is_typed) = (said.details(), |detail: &Value| detail["@type"].is_string());
        (!all.is_null()).then(|| {
            ensure(all.is_array() && items(all).iter().all(is_typed), || {
                format!("one has {:.200}", all.to_string())
            })
        })
    })
}

async fn info(probe: &mut Probe<'_>) -> Outcome {
    let expected = probe.own_errors.clone();
    each_heard(probe, "there was no such error", |_, said| {
        let is_own = said.named_fault().is_some() || expected.contains(&said.exchange);
        let has_it = said.named_fault().is_some()
            && said
                .error_info()
                .is_some_and(|info| info["domain"] == "a2a-protocol.org");
        is_own.then(|| {
            ensure(has_it, || {
                "one has no ErrorInfo with its reason and the domain a2a-protocol.org".into()
            })
        })
    })
}

async fn status(probe: &mut Probe<'_>) -> Outcome {
    each_heard(probe, "no error named its reason", |_, said| {
        let fault = said.named_fault()?;
        let wanted = if said.dialect == Dialect::Grpc {
            fault.grpc.into()
        } else {
            format!("HTTP {}", fault.http)
        };
        Some(ensure(said.has_status_of(fault), || {
            format!(
                "{} should be {wanted}, and was {}",
                fault.reason,
                said.gist()
            )
        }))
    })
}
