//! `SendMessage`.

use crate::fixtures::{NEEDS_A_RUNNING_TASK, new_id, task_of};
use crate::probe::{Outcome, Probe, Stop, ensure, given};
use crate::reply::{
    CONTENT_TYPE, INVALID_PARAMS, Said, TASK_NOT_FOUND, UNSUPPORTED, has_ended, is_interrupted,
    state,
};
use a2a_types::Method;
use serde_json::{Value, json};

checks! {
    "send.result" Must "3.1.1" "A message is answered with a task or a message", ALL => result;
    "send.blocks" Must "3.2.2" "A send waits until its task ends or is interrupted", ALL => blocks;
    "send.returns-immediately" Must "3.2.2" "With returnImmediately it does not wait", ALL => returns_immediately;
    "send.unique-ids" Must "3.4.2" "Each new task has an id of its own", ALL => unique_ids;
    "send.unknown-task" Must "3.4.2" "A message to an unknown task is TaskNotFound", ALL => unknown_task;
    "send.ended-task" Must "3.1.1" "A message to a task that has ended is UnsupportedOperation", ALL => ended_task;
    "send.validates" Must "3.3.2" "A message with no parts is refused as invalid", ALL => validates;
    "send.media-type" Should "3.1.1" "A media type that the card does not take is ContentTypeNotSupported", ALL => media_type;
    "send.unknown-fields" Should "5.7" "Unknown fields are passed over", JSON => unknown_fields;
    "context.kept" Must "3.4.1" "A client's contextId is kept or refused, and never replaced", ALL => context_kept;
    "context.mismatch" Must "3.4.3" "A message whose contextId is not its task's is refused", ALL => context_mismatch;
}

const NOT_UNDERSTOOD: &str =
    "the message was refused, and `--message` gives one that the agent understands";

/// Sends a changed message, provided that the agent takes an unchanged one.
async fn send_changed(
    probe: &mut Probe<'_>,
    change: impl FnOnce(&mut Value),
) -> Result<Said, Stop> {
    probe
        .sent(0)
        .await
        .map_err(Stop::in_set_up)?
        .needed(NOT_UNDERSTOOD)?;
    let mut params = probe.message();
    change(&mut params["message"]);
    probe.call(Method::SendMessage, params).await
}

async fn result(probe: &mut Probe<'_>) -> Outcome {
    let said = probe.sent(0).await?;
    ensure(!said.knows_no_method(), || "it has no such method".into())?;
    let result = said.needed(NOT_UNDERSTOOD)?;
    ensure(
        result["task"].is_object() != result["message"].is_object(),
        || "the result must have one of `task` and `message`".into(),
    )
}

async fn blocks(probe: &mut Probe<'_>) -> Outcome {
    let task = probe.task(0).await?;
    probe.cite_send(0);
    ensure(has_ended(&task) || is_interrupted(&task), || {
        format!("the task was {}", state(&task))
    })
}

async fn returns_immediately(probe: &mut Probe<'_>) -> Outcome {
    let began = std::time::Instant::now();
    let task = task_of(
        &probe
            .call(Method::SendMessage, probe.slow_message())
            .await?,
    )?;
    if has_ended(&task) || is_interrupted(&task) {
        // A task that ends at once proves nothing.
        given(
            probe.options.slow_message.is_some() && began.elapsed().as_secs() >= 3,
            NEEDS_A_RUNNING_TASK,
        )?;
        return Err(Stop::Failed(format!(
            "it waited {:.1?}, until the task was {}",
            began.elapsed(),
            state(&task)
        )));
    }
    Ok(())
}

async fn unique_ids(probe: &mut Probe<'_>) -> Outcome {
    let (first, second) = (probe.task(0).await?, probe.task(1).await?);
    probe.cite_send(0);
    given(
        has_ended(&first),
        "the first task is still open, and the second message may have been taken as part of it",
    )?;
    ensure(first["id"] != second["id"], || {
        format!("both were {}", first["id"])
    })
}

async fn unknown_task(probe: &mut Probe<'_>) -> Outcome {
    let said = send_changed(probe, |message| message["taskId"] = json!(new_id())).await?;
    probe.hold(&said, TASK_NOT_FOUND)
}

async fn ended_task(probe: &mut Probe<'_>) -> Outcome {
    let task = probe.ended_task().await?;
    let said = send_changed(probe, |message| message["taskId"] = task["id"].clone()).await?;
    probe.hold(&said, UNSUPPORTED)
}

async fn validates(probe: &mut Probe<'_>) -> Outcome {
    let said = send_changed(probe, |message| message["parts"] = json!([])).await?;
    // An agent that takes the message gives it back in its history, which is no second fault.
    probe.heard.pop_if(|(_, said)| !said.is_error());
    if said.json["error"]["code"] == -32600 {
        Ok(())
    } else {
        said.expect(INVALID_PARAMS)
    }
}

async fn media_type(probe: &mut Probe<'_>) -> Outcome {
    const UNHEARD_OF: &str = "chemical/x-muster-conformance";
    given(!probe.card.takes(UNHEARD_OF), "the card takes every type")?;
    let said = send_changed(probe, |message| {
        message["parts"] = json!([{"raw": "AA==", "mediaType": UNHEARD_OF}])
    })
    .await?;
    probe.hold(&said, CONTENT_TYPE)
}

async fn unknown_fields(probe: &mut Probe<'_>) -> Outcome {
    send_changed(probe, |message| message["fromALaterVersion"] = json!(true))
        .await?
        .ok()
        .map(drop)
}

async fn context_kept(probe: &mut Probe<'_>) -> Outcome {
    let context = json!(new_id());
    let said = send_changed(probe, |message| message["contextId"] = context.clone()).await?;
    let found = said.result().and_then(|result| {
        result
            .get("task")
            .unwrap_or(&result["message"])
            .get("contextId")
    });
    given(
        !said.is_internal_error(),
        "it answered with an internal error",
    )?;
    given(
        said.is_error() || found.is_some(),
        "its answer names no context",
    )?;
    ensure(found.is_none_or(|found| *found == context), || {
        format!("it answered in the context {}", json!(found))
    })
}

async fn context_mismatch(probe: &mut Probe<'_>) -> Outcome {
    let (task, mut params) = (probe.running_task().await?, probe.slow_message());
    (params["message"]["taskId"], params["message"]["contextId"]) =
        (task["id"].clone(), json!(new_id()));
    let said = probe.call(Method::SendMessage, params).await?;
    ensure(said.is_error(), || "it took the message".into())?;
    given(
        !said.is_internal_error(),
        "it answered with an internal error",
    )?;
    given(
        !said.is(UNSUPPORTED),
        "it takes no message for that task at all, as one that has ended or is at work may not",
    )
}
