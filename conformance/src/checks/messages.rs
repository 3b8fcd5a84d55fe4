//! Checks of `SendMessage`.

use crate::fixtures::{MESSAGE_REFUSED, NEEDS_A_RUNNING_TASK, new_id, task_of};
use crate::json::{has_ended, is_interrupted, state, task_or_message};
use crate::outcome::{CheckError, CheckResult, assume, ensure};
use crate::probe::Probe;
use crate::reply::AgentReply;
use crate::spec_errors::{
    CONTENT_TYPE_NOT_SUPPORTED, INVALID_PARAMS, TASK_NOT_FOUND, UNSUPPORTED_OPERATION, jsonrpc_code,
};
use a2a_types::Method;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

checks! {
    "send.result" Must "3.1.1" on ALL => send_result,
        "A message is answered with a task or a message";
    "send.blocks" Must "3.2.2" on ALL => send_blocks,
        "A send waits until its task ends or is interrupted";
    "send.returns-immediately" Must "3.2.2" on ALL => send_returns_immediately,
        "With returnImmediately it does not wait";
    "send.unique-ids" Must "3.4.2" on ALL => send_unique_ids,
        "Each new task has an id of its own";
    "send.unknown-task" Must "3.4.2" on ALL => send_unknown_task,
        "A message to an unknown task is TaskNotFound";
    "send.ended-task" Must "3.1.1" on ALL => send_ended_task,
        "A message to a task that has ended is UnsupportedOperation";
    "send.validates" Must "3.3.2" on ALL => send_validates,
        "A message with no parts is refused as invalid";
    "send.media-type" Should "3.1.1" on ALL => send_media_type,
        "A media type that the card does not take is ContentTypeNotSupported";
    "send.unknown-fields" Should "5.7" on JSONRPC_AND_REST => send_unknown_fields,
        "Unknown fields are passed over";
    "context.kept" Must "3.4.1" on ALL => context_kept,
        "A client's contextId is kept or refused, and never replaced";
    "context.mismatch" Must "3.4.3" on ALL => context_mismatch,
        "A message whose contextId is not its task's is refused";
}

/// A send that takes this long, and gives a task that is over, is taken to have waited for it.
const MIN_BLOCKING_TIME: Duration = Duration::from_secs(3);
const MADE_UP_MEDIA_TYPE: &str = "chemical/x-muster-conformance";

/// Sends the ordinary message with one field set to `value`. If the agent refuses the ordinary
/// message too, the reply would say nothing about that field, and the check is untested.
async fn send_with_field(
    probe: &mut Probe<'_>,
    field: &str,
    value: Value,
) -> CheckResult<AgentReply> {
    let baseline = probe
        .first_send()
        .await
        .map_err(CheckError::into_untested)?;
    baseline.assume_result(MESSAGE_REFUSED)?;
    let mut params = probe.send_params();
    params["message"][field] = value;
    probe.call(Method::SendMessage, params).await
}

async fn send_result(probe: &mut Probe<'_>) -> CheckResult {
    let reply = probe.first_send().await?;
    ensure(!reply.is_method_not_found(), || {
        "it has no such method".into()
    })?;
    let result = reply.assume_result(MESSAGE_REFUSED)?;
    let has_exactly_one = result["task"].is_object() != result["message"].is_object();
    ensure(has_exactly_one, || {
        "the result must have one of `task` and `message`".into()
    })
}

async fn send_blocks(probe: &mut Probe<'_>) -> CheckResult {
    let task = probe.first_task().await?;
    probe.cite_first_send();
    ensure(has_ended(&task) || is_interrupted(&task), || {
        format!("the task was {}", state(&task))
    })
}

async fn send_returns_immediately(probe: &mut Probe<'_>) -> CheckResult {
    let started = Instant::now();
    let reply = probe
        .call(Method::SendMessage, probe.slow_send_params())
        .await?;
    let task = task_of(&reply)?;
    if !has_ended(&task) && !is_interrupted(&task) {
        return Ok(());
    }
    // A task that ends at once does not show whether the agent would have waited.
    let waited = started.elapsed();
    assume(
        probe.options.slow_message.is_some() && waited >= MIN_BLOCKING_TIME,
        NEEDS_A_RUNNING_TASK,
    )?;
    Err(CheckError::Failed(format!(
        "it waited {waited:.1?}, until the task was {}",
        state(&task)
    )))
}

async fn send_unique_ids(probe: &mut Probe<'_>) -> CheckResult {
    let first = probe.first_task().await?;
    let second = probe.second_task().await?;
    probe.cite_first_send();
    assume(
        has_ended(&first),
        "the first task is still open, and the second message may have been taken as part of it",
    )?;
    ensure(first["id"] != second["id"], || {
        format!("both were {}", first["id"])
    })
}

async fn send_unknown_task(probe: &mut Probe<'_>) -> CheckResult {
    let reply = send_with_field(probe, "taskId", json!(new_id())).await?;
    probe.ensure_and_record_error(&reply, TASK_NOT_FOUND)
}

async fn send_ended_task(probe: &mut Probe<'_>) -> CheckResult {
    let task = probe.ended_task().await?;
    let reply = send_with_field(probe, "taskId", task["id"].clone()).await?;
    probe.ensure_and_record_error(&reply, UNSUPPORTED_OPERATION)
}

async fn send_validates(probe: &mut Probe<'_>) -> CheckResult {
    let reply = send_with_field(probe, "parts", json!([])).await?;
    // An agent that accepts the empty message echoes it in the task's history. Forget that reply,
    // or `shape.required` would report the same mistake a second time.
    probe.replies.pop_if(|last| !last.is_error());
    if reply.error()["code"] == jsonrpc_code::INVALID_REQUEST {
        return Ok(());
    }
    reply.ensure_is(INVALID_PARAMS)
}

async fn send_media_type(probe: &mut Probe<'_>) -> CheckResult {
    assume(
        !probe.card.takes(MADE_UP_MEDIA_TYPE),
        "the card takes every type",
    )?;
    let parts = json!([{"raw": "AA==", "mediaType": MADE_UP_MEDIA_TYPE}]);
    let reply = send_with_field(probe, "parts", parts).await?;
    probe.ensure_and_record_error(&reply, CONTENT_TYPE_NOT_SUPPORTED)
}

async fn send_unknown_fields(probe: &mut Probe<'_>) -> CheckResult {
    let reply = send_with_field(probe, "fromALaterVersion", json!(true)).await?;
    reply.ensure_result()?;
    Ok(())
}

async fn context_kept(probe: &mut Probe<'_>) -> CheckResult {
    let sent_id = json!(new_id());
    let reply = send_with_field(probe, "contextId", sent_id.clone()).await?;
    assume(
        !reply.is_internal_error(),
        "it answered with an internal error",
    )?;
    let Some(result) = reply.result() else {
        // The rule allows a refusal.
        return Ok(());
    };
    let Some(answered_id) = task_or_message(result).get("contextId") else {
        return Err(CheckError::Untested("its answer names no context".into()));
    };
    ensure(*answered_id == sent_id, || {
        format!("it answered in the context {answered_id}")
    })
}

async fn context_mismatch(probe: &mut Probe<'_>) -> CheckResult {
    let task = probe.start_running_task().await?;
    let mut params = probe.slow_send_params();
    params["message"]["taskId"] = task["id"].clone();
    params["message"]["contextId"] = json!(new_id());
    let reply = probe.call(Method::SendMessage, params).await?;
    ensure(reply.is_error(), || "it took the message".into())?;
    assume(
        !reply.is_internal_error(),
        "it answered with an internal error",
    )?;
    assume(
        !reply.is(UNSUPPORTED_OPERATION),
        "it takes no message for that task at all, as one that has ended or is at work may not",
    )
}
