//! What the specification leaves open, and a coordinator needs to know.

use crate::Habit;
use crate::fixtures::{NEEDS_A_RUNNING_TASK, new_id, task_of};
use crate::probe::{Probe, Stop, given};
use crate::reply::{has_ended, items, state};
use a2a_types::Method;
use serde_json::json;
use std::time::Duration;

/// How long a canceled task is watched for signs of life.
const WATCH: Duration = Duration::from_secs(3);

type Seen = Result<(bool, String), Stop>;

pub(crate) async fn observe(probe: &mut Probe<'_>) -> Vec<Habit> {
    let habit = |id, question, seen: Seen| match seen {
        Ok((answer, detail)) => Habit {
            id,
            question,
            answer: Some(answer),
            detail,
        },
        Err(Stop::Failed(detail) | Stop::Untested(detail)) => Habit {
            id,
            question,
            answer: None,
            detail,
        },
    };
    vec![
        habit("dedupes", "Runs a messageId once", dedupes(probe).await),
        habit(
            "takesContextId",
            "Takes a client's contextId",
            takes_context(probe).await,
        ),
        habit("listsTasks", "Lists a context's tasks", lists(probe).await),
        habit("stopsOnCancel", "Stops on cancel", stops(probe).await),
    ]
}

async fn dedupes(probe: &mut Probe<'_>) -> Seen {
    let params = probe.message();
    let first = task_of(&probe.call(Method::SendMessage, params.clone()).await?)?;
    let second = probe.call(Method::SendMessage, params).await?;
    Ok(match task_of(&second) {
        Ok(second) if second["id"] == first["id"] => {
            (true, "the same message twice gave the same task".into())
        }
        Ok(_) => (
            false,
            "the same message twice made two tasks, so a send in doubt must not be repeated".into(),
        ),
        Err(_) => (
            false,
            format!(
                "the same message again was answered {}, and not with its task",
                second.gist()
            ),
        ),
    })
}

async fn takes_context(probe: &mut Probe<'_>) -> Seen {
    probe
        .sent(0)
        .await?
        .needed("a message with none was refused too")?;
    let (mut params, context) = (probe.message(), new_id());
    params["message"]["contextId"] = json!(context);
    let said = probe.call(Method::SendMessage, params).await?;
    Ok(
        match said
            .result()
            .map(|result| result.get("task").unwrap_or(&result["message"]))
        {
            Some(answer) if answer["contextId"] == context => {
                (true, "its answer was in the context that was given".into())
            }
            Some(_) => (
                false,
                "its answer was in another context, or in none".into(),
            ),
            None => (false, format!("it answered {}", said.gist())),
        },
    )
}

async fn lists(probe: &mut Probe<'_>) -> Seen {
    let task = probe.task(0).await?;
    let said = probe
        .call(Method::ListTasks, json!({"contextId": task["contextId"]}))
        .await?;
    Ok(match said.result() {
        Some(page)
            if items(&page["tasks"])
                .iter()
                .any(|listed| listed["id"] == task["id"]) =>
        {
            (
                true,
                "a task was found by its context, so one whose reply is lost can be too".into(),
            )
        }
        Some(_) => (
            false,
            "a task was missing from the list of its context".into(),
        ),
        None => (false, format!("it answered {}", said.gist())),
    })
}

async fn stops(probe: &mut Probe<'_>) -> Seen {
    let task = probe.running_task().await?;
    let said = probe
        .call(Method::CancelTask, json!({"id": task["id"]}))
        .await?;
    let then = probe.read(&task).await?;
    // A short task may have ended by itself before the cancel came.
    let is_slow = probe.options.slow_message.is_some();
    if said.is_error() {
        given(!has_ended(&then), NEEDS_A_RUNNING_TASK)?;
        return Ok((false, format!("it answered {}", said.gist())));
    }
    given(
        is_slow || !has_ended(&then) || state(&then) == "CANCELED",
        NEEDS_A_RUNNING_TASK,
    )?;
    tokio::time::sleep(WATCH).await;
    let now = probe.read(&task).await?;
    Ok(match state(&now) {
        "CANCELED" if now["artifacts"] == then["artifacts"] => (
            true,
            format!("the task was canceled, and GetTask showed no more work {WATCH:?} later"),
        ),
        "CANCELED" => (
            false,
            "the task was canceled, and its artifacts went on changing".into(),
        ),
        other => (
            false,
            format!("it took the cancel, and {WATCH:?} later the task was {other}"),
        ),
    })
}
