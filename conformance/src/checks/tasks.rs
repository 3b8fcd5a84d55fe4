//! Checks of `GetTask` and `CancelTask`.

use crate::fixtures::new_id;
use crate::json::{items, state};
use crate::outcome::{CheckError, CheckResult, assume, ensure};
use crate::probe::Probe;
use crate::spec_errors::{TASK_NOT_CANCELABLE, TASK_NOT_FOUND};
use a2a_types::Method;
use serde_json::{Value, json};

checks! {
    "get.task" Must "3.1.3" on ALL => get_task,
        "GetTask gives a task's state and artifacts";
    "get.unknown" Must "3.1.3" on ALL => get_unknown,
        "GetTask of an unknown task is TaskNotFound";
    "get.history" Must "3.1.3 and the proto's GetTaskRequest" on ALL => get_history,
        "With a historyLength of 0 there is no history";
    "get.other-binding" Must "5.1" on ALL => get_other_binding,
        "A task that was made on one binding is the same on another";
    "cancel.running" Must "3.1.5" on ALL => cancel_running,
        "CancelTask gives the task, or TaskNotCancelable";
    "cancel.ended" Must "3.1.5" on ALL => cancel_ended,
        "CancelTask of a task that has ended is TaskNotCancelable";
    "cancel.unknown" Must "3.1.5" on ALL => cancel_unknown,
        "CancelTask of an unknown task is TaskNotFound";
}

/// The content of a task that must be the same however the task is read.
fn comparable_task(task: &Value) -> Value {
    let artifacts: Value = items(&task["artifacts"])
        .iter()
        .map(comparable_artifact)
        .collect();
    json!({
        "id": task["id"],
        "contextId": task["contextId"],
        "state": state(task),
        "artifacts": artifacts,
    })
}

fn comparable_artifact(artifact: &Value) -> Value {
    // Another binding may write the numbers in `data` differently, so only its presence counts.
    let parts: Value = items(&artifact["parts"])
        .iter()
        .map(|part| json!([part["text"], part["url"], part.get("data").is_some()]))
        .collect();
    json!([artifact["artifactId"], parts])
}

/// Fails the check unless `GetTask` gives the same task as its send did. The task must have ended,
/// so that it cannot change in between.
async fn ensure_get_matches(probe: &mut Probe<'_>, task: &Value) -> CheckResult {
    let reply = probe
        .call(Method::GetTask, json!({"id": task["id"]}))
        .await?;
    let sent = comparable_task(task);
    let fetched = comparable_task(reply.ensure_result()?);
    ensure(sent == fetched, || {
        format!("the send gave {sent}, and GetTask {fetched}")
    })
}

async fn get_task(probe: &mut Probe<'_>) -> CheckResult {
    let task = probe.ended_task().await?;
    probe.cite_first_send();
    ensure_get_matches(probe, &task).await
}

async fn get_unknown(probe: &mut Probe<'_>) -> CheckResult {
    let params = json!({"id": new_id()});
    probe
        .call_expecting(TASK_NOT_FOUND, Method::GetTask, params)
        .await
}

async fn get_history(probe: &mut Probe<'_>) -> CheckResult {
    let task = probe.first_task().await?;
    let in_full = probe.refetch(&task).await?;
    assume(
        !items(&in_full["history"]).is_empty(),
        "the agent shows no history anyway",
    )?;

    let params = json!({"id": task["id"], "historyLength": 0});
    let reply = probe.call(Method::GetTask, params).await?;
    let history = items(&reply.ensure_result()?["history"]);
    ensure(history.is_empty(), || "it gave history".into())
}

async fn get_other_binding(probe: &mut Probe<'_>) -> CheckResult {
    let Some(task) = probe.fixtures.earlier_task.clone() else {
        return Err(CheckError::Untested(
            "no task had ended on an earlier interface".into(),
        ));
    };
    ensure_get_matches(probe, &task).await
}

async fn cancel_running(probe: &mut Probe<'_>) -> CheckResult {
    let task = probe.start_running_task().await?;
    let params = json!({"id": task["id"]});
    let reply = probe.call(Method::CancelTask, params).await?;
    if reply.is(TASK_NOT_CANCELABLE) {
        // The rule allows this refusal, but it was exercised only if the task had not ended.
        return probe.assume_still_running(&task).await;
    }
    let canceled = probe.ensure_result_while_running(&task, &reply).await?;
    ensure(canceled["id"] == task["id"], || {
        "it gave something other than the task".into()
    })
}

async fn cancel_ended(probe: &mut Probe<'_>) -> CheckResult {
    let task = probe.ended_task().await?;
    assume(state(&task) != "CANCELED", "the task was canceled already")?;
    let params = json!({"id": task["id"]});
    probe
        .call_expecting(TASK_NOT_CANCELABLE, Method::CancelTask, params)
        .await
}

async fn cancel_unknown(probe: &mut Probe<'_>) -> CheckResult {
    let params = json!({"id": new_id()});
    probe
        .call_expecting(TASK_NOT_FOUND, Method::CancelTask, params)
        .await
}
