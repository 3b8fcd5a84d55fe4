//! Checks that the interface is there, and of which versions and extensions it takes.
//!
//! Most of them call `GetTask` with an unknown id, because that starts no work at the agent.

use crate::fixtures::new_id;
use crate::outcome::{CheckResult, assume, ensure};
use crate::probe::{Probe, with_header};
use crate::reply::AgentReply;
use crate::spec_errors::{EXTENSION_REQUIRED, TASK_NOT_FOUND, VERSION_NOT_SUPPORTED};
use a2a_types::{Dialect, EXTENSIONS_HEADER, Method, VERSION_HEADER};
use serde_json::{Value, json};

checks! {
    "interface.answers" Must "8.3.1" on ALL => interface_answers,
        "The interface speaks the binding and version that the card gives it";
    "version.unsupported" Must "3.6.2" on ALL => version_unsupported,
        "An unknown version is VersionNotSupported";
    "version.empty" Must "3.6.2" on ALL => version_empty,
        "An empty version is taken for 0.3";
    "version.patch" Must "3.6" on ALL => version_patch,
        "A patch number is not considered";
    "extension.unknown" Should "4.6.3" on ALL => extension_unknown,
        "An unknown extension is passed over";
    "extension.required" Must "3.3.4" on ALL => extension_required,
        "A request without a required extension is ExtensionSupportRequired";
}

async fn get_unknown_task(probe: &mut Probe<'_>) -> CheckResult<AgentReply> {
    probe.call(Method::GetTask, json!({"id": new_id()})).await
}

async fn get_unknown_task_with_header(
    probe: &mut Probe<'_>,
    name: &'static str,
    value: &str,
) -> CheckResult<AgentReply> {
    let client = with_header(&probe.client, name, value);
    let params = json!({"id": new_id()});
    probe.call_with(&client, Method::GetTask, params).await
}

/// Asks a JSON-RPC endpoint for an unknown task in A2A 0.3, and returns whether it understood.
async fn try_v03_request(probe: &mut Probe<'_>) -> bool {
    let request = json!({
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tasks/get",
        "params": {"id": new_id()},
    });
    let usual_client = probe.client.clone();
    probe.client = with_header(&usual_client, VERSION_HEADER, "0.3");
    let reply = probe.post_text(&request.to_string()).await;
    probe.client = usual_client;
    reply.is_ok_and(|reply| reply.is(TASK_NOT_FOUND))
}

/// Fails the check if this header changes the status or the error code of the agent's reply.
async fn ensure_header_is_ignored(
    probe: &mut Probe<'_>,
    name: &'static str,
    value: &str,
) -> CheckResult {
    let baseline = get_unknown_task(probe).await?;
    let reply = get_unknown_task_with_header(probe, name, value).await?;
    let is_alike =
        reply.status == baseline.status && reply.error()["code"] == baseline.error()["code"];
    ensure(is_alike, || format!("it answered {}", reply.summary()))?;
    assume(
        !baseline.is_internal_error(),
        "it answers with an internal error either way",
    )
}

async fn interface_answers(probe: &mut Probe<'_>) -> CheckResult {
    let reply = get_unknown_task(probe).await?;
    let rejects_v1 = reply.is_method_not_found() || reply.is(VERSION_NOT_SUPPORTED);
    if rejects_v1 && probe.dialect == Dialect::JsonRpc {
        let speaks_v03 = try_v03_request(probe).await;
        ensure(!speaks_v03, || {
            "the card says 1.0, and the endpoint speaks 0.3".into()
        })?;
    }
    let is_a2a = reply.error().is_object() || reply.result().is_some_and(Value::is_object);
    ensure(is_a2a && !rejects_v1, || {
        format!("it answered GetTask {}", reply.summary())
    })
}

async fn version_unsupported(probe: &mut Probe<'_>) -> CheckResult {
    let reply = get_unknown_task_with_header(probe, VERSION_HEADER, "99.0").await?;
    probe.ensure_and_record_error(&reply, VERSION_NOT_SUPPORTED)
}

async fn version_empty(probe: &mut Probe<'_>) -> CheckResult {
    let reply = get_unknown_task_with_header(probe, VERSION_HEADER, "").await?;
    assume(
        !reply.is_internal_error(),
        "it answered with an internal error",
    )?;
    // On HTTP+JSON, a 404 that names no error may only mean that 0.3 has no such route.
    let may_be_missing_route = probe.dialect == Dialect::HttpJson && reply.named_error().is_none();
    let looked_for_task = reply.is(TASK_NOT_FOUND) && !may_be_missing_route;
    ensure(reply.is_error() && !looked_for_task, || {
        "it carried out an operation of 1.0".into()
    })
}

async fn version_patch(probe: &mut Probe<'_>) -> CheckResult {
    ensure_header_is_ignored(probe, VERSION_HEADER, "1.0.1").await
}

async fn extension_unknown(probe: &mut Probe<'_>) -> CheckResult {
    let mut extensions = crate::required_extensions(probe.card);
    extensions.push("urn:muster:conformance:no-such-extension");
    ensure_header_is_ignored(probe, EXTENSIONS_HEADER, &extensions.join(",")).await
}

async fn extension_required(probe: &mut Probe<'_>) -> CheckResult {
    assume(
        !crate::required_extensions(probe.card).is_empty(),
        "the card requires none",
    )?;
    let client = with_header(&probe.client, EXTENSIONS_HEADER, "");
    let params = probe.send_params();
    let reply = probe
        .call_with(&client, Method::SendMessage, params)
        .await?;
    probe.ensure_and_record_error(&reply, EXTENSION_REQUIRED)
}
