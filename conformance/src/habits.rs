//! Finds out an agent's habits: behaviour that the specification leaves open, and that a
//! coordinator needs to know. No answer counts against the agent's conformance.

use crate::Habit;
use crate::fixtures::{NEEDS_A_RUNNING_TASK, new_id, task_of};
use crate::json::{has_ended, page_includes, state, task_or_message};
use crate::outcome::{CheckResult, assume};
use crate::probe::Probe;
use a2a_types::Method;
use serde_json::json;
use std::time::Duration;

/// How long after a cancel the task is read again, to see whether its work went on.
const WAIT_AFTER_CANCEL: Duration = Duration::from_secs(3);

/// Whether the agent has a habit, with a sentence that says what was seen.
enum Observation {
    Yes(String),
    No(String),
}

pub(crate) async fn observe(probe: &mut Probe<'_>) -> Vec<Habit> {
    vec![
        habit("dedupes", "Runs a messageId once", dedupes(probe).await),
        habit(
            "takesContextId",
            "Takes a client's contextId",
            takes_context_id(probe).await,
        ),
        habit(
            "listsTasks",
            "Lists a context's tasks",
            lists_tasks(probe).await,
        ),
        habit(
            "stopsOnCancel",
            "Stops on cancel",
            stops_on_cancel(probe).await,
        ),
    ]
}

fn habit(id: &'static str, question: &'static str, observed: CheckResult<Observation>) -> Habit {
    let (answer, detail) = match observed {
        Ok(Observation::Yes(detail)) => (Some(true), detail),
        Ok(Observation::No(detail)) => (Some(false), detail),
        Err(error) => (None, error.into_detail()),
    };
    Habit {
        id,
        question,
        answer,
        detail,
    }
}

async fn dedupes(probe: &mut Probe<'_>) -> CheckResult<Observation> {
    let params = probe.send_params();
    let first_reply = probe.call(Method::SendMessage, params.clone()).await?;
    let first_task = task_of(&first_reply)?;
    let second_reply = probe.call(Method::SendMessage, params).await?;
    Ok(match task_of(&second_reply) {
        Ok(second_task) if second_task["id"] == first_task["id"] => {
            Observation::Yes("the same message twice gave the same task".into())
        }
        Ok(_) => Observation::No(
            "the same message twice made two tasks, so a send in doubt must not be repeated".into(),
        ),
        Err(_) => Observation::No(format!(
            "the same message again was answered {}, and not with its task",
            second_reply.summary()
        )),
    })
}

async fn takes_context_id(probe: &mut Probe<'_>) -> CheckResult<Observation> {
    let baseline = probe.first_send().await?;
    baseline.assume_result("a message with none was refused too")?;

    let mut params = probe.send_params();
    let context_id = new_id();
    params["message"]["contextId"] = json!(context_id);
    let reply = probe.call(Method::SendMessage, params).await?;
    Ok(match reply.result().map(task_or_message) {
        Some(answer) if answer["contextId"] == context_id => {
            Observation::Yes("its answer was in the context that was given".into())
        }
        Some(_) => Observation::No("its answer was in another context, or in none".into()),
        None => Observation::No(format!("it answered {}", reply.summary())),
    })
}

async fn lists_tasks(probe: &mut Probe<'_>) -> CheckResult<Observation> {
    let task = probe.first_task().await?;
    let params = json!({"contextId": task["contextId"]});
    let reply = probe.call(Method::ListTasks, params).await?;
    Ok(match reply.result() {
        Some(page) if page_includes(page, &task) => Observation::Yes(
            "a task was found by its context, so one whose reply is lost can be too".into(),
        ),
        Some(_) => Observation::No("a task was missing from the list of its context".into()),
        None => Observation::No(format!("it answered {}", reply.summary())),
    })
}

async fn stops_on_cancel(probe: &mut Probe<'_>) -> CheckResult<Observation> {
    let task = probe.start_running_task().await?;
    let params = json!({"id": task["id"]});
    let reply = probe.call(Method::CancelTask, params).await?;
    let just_after = probe.refetch(&task).await?;
    if reply.is_error() {
        assume(!has_ended(&just_after), NEEDS_A_RUNNING_TASK)?;
        return Ok(Observation::No(format!("it answered {}", reply.summary())));
    }

    // A short task may have ended by itself before the cancel came.
    let is_slow = probe.options.slow_message.is_some();
    let ended_uncanceled = has_ended(&just_after) && state(&just_after) != "CANCELED";
    assume(is_slow || !ended_uncanceled, NEEDS_A_RUNNING_TASK)?;

    tokio::time::sleep(WAIT_AFTER_CANCEL).await;
    let later = probe.refetch(&task).await?;
    Ok(match state(&later) {
        "CANCELED" if later["artifacts"] == just_after["artifacts"] => Observation::Yes(format!(
            "the task was canceled, and GetTask showed no more work {WAIT_AFTER_CANCEL:?} later"
        )),
        "CANCELED" => {
            Observation::No("the task was canceled, and its artifacts went on changing".into())
        }
        other => Observation::No(format!(
            "it took the cancel, and {WAIT_AFTER_CANCEL:?} later the task was {other}"
        )),
    })
}
