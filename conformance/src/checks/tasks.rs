//! `GetTask` and `CancelTask`.

use crate::fixtures::new_id;
use crate::probe::{Outcome, Probe, Stop, ensure, given};
use crate::reply::{NOT_CANCELABLE, TASK_NOT_FOUND, items, state};
use a2a_types::Method;
use serde_json::{Value, json};

checks! {
    "get.task" Must "3.1.3" "GetTask gives a task's state and artifacts", ALL => get;
    "get.unknown" Must "3.1.3" "GetTask of an unknown task is TaskNotFound", ALL => get_unknown;
    "get.history" Must "3.1.3 and the proto's GetTaskRequest" "With a historyLength of 0 there is no history", ALL => history;
    "get.other-binding" Must "5.1" "A task that was made on one binding is the same on another", ALL => other_binding;
    "cancel.running" Must "3.1.5" "CancelTask gives the task, or TaskNotCancelable", ALL => cancel_running;
    "cancel.ended" Must "3.1.5" "CancelTask of a task that has ended is TaskNotCancelable", ALL => cancel_ended;
    "cancel.unknown" Must "3.1.5" "CancelTask of an unknown task is TaskNotFound", ALL => cancel_unknown;
}

/// For a task that has ended, and so stays as it is.
async fn reads_as(probe: &mut Probe<'_>, task: &Value) -> Outcome {
    let gist = |task: &Value| {
        // Numbers in data may be written otherwise on another binding, so only its presence counts.
        let content = |part: &Value| json!([part["text"], part["url"], part.get("data").is_some()]);
        let artifact = |artifact: &Value| {
            json!([
                artifact["artifactId"],
                items(&artifact["parts"])
                    .iter()
                    .map(content)
                    .collect::<Value>()
            ])
        };
        let artifacts: Value = items(&task["artifacts"]).iter().map(artifact).collect();
        json!({"id": task["id"], "contextId": task["contextId"], "state": state(task), "artifacts": artifacts})
    };
    let (then, now) = (
        gist(task),
        gist(
            probe
                .call(Method::GetTask, json!({"id": task["id"]}))
                .await?
                .ok()?,
        ),
    );
    ensure(then == now, || {
        format!("the send gave {then}, and GetTask {now}")
    })
}

async fn get(probe: &mut Probe<'_>) -> Outcome {
    let task = probe.ended_task().await?;
    probe.cite_send(0);
    reads_as(probe, &task).await
}

async fn get_unknown(probe: &mut Probe<'_>) -> Outcome {
    probe
        .expect(TASK_NOT_FOUND, Method::GetTask, json!({"id": new_id()}))
        .await
}

async fn history(probe: &mut Probe<'_>) -> Outcome {
    let task = probe.task(0).await?;
    given(
        !items(&probe.read(&task).await?["history"]).is_empty(),
        "the agent shows no history anyway",
    )?;
    let said = probe
        .call(
            Method::GetTask,
            json!({"id": task["id"], "historyLength": 0}),
        )
        .await?;
    ensure(items(&said.ok()?["history"]).is_empty(), || {
        "it gave history".into()
    })
}

async fn other_binding(probe: &mut Probe<'_>) -> Outcome {
    let earlier = probe.fixtures.earlier.clone();
    reads_as(
        probe,
        &earlier
            .ok_or_else(|| Stop::Untested("no task had ended on an earlier interface".into()))?,
    )
    .await
}

async fn cancel_running(probe: &mut Probe<'_>) -> Outcome {
    let task = probe.running_task().await?;
    let said = probe
        .call(Method::CancelTask, json!({"id": task["id"]}))
        .await?;
    if said.is(NOT_CANCELABLE) {
        // That is an answer for a running task only if it was still running.
        return probe
            .unless_ended(&task, &said)
            .await
            .map(drop)
            .or_else(|stop| {
                if matches!(stop, Stop::Failed(_)) {
                    Ok(())
                } else {
                    Err(stop)
                }
            });
    }
    ensure(
        probe.unless_ended(&task, &said).await?["id"] == task["id"],
        || "it gave something other than the task".into(),
    )
}

async fn cancel_ended(probe: &mut Probe<'_>) -> Outcome {
    let task = probe.ended_task().await?;
    given(state(&task) != "CANCELED", "the task was canceled already")?;
    probe
        .expect(
            NOT_CANCELABLE,
            Method::CancelTask,
            json!({"id": task["id"]}),
        )
        .await
}

async fn cancel_unknown(probe: &mut Probe<'_>) -> Outcome {
    probe
        .expect(TASK_NOT_FOUND, Method::CancelTask, json!({"id": new_id()}))
        .await
}
