//! Webhooks and the extended card.

use crate::fixtures::{NEEDS_A_RUNNING_TASK, new_id};
use crate::probe::{Outcome, Probe, Stop, ensure, given};
use crate::reply::{
    NO_EXTENDED_CARD, NO_PUSH, Said, TASK_NOT_FOUND, UNSUPPORTED, has_ended, items,
};
use a2a_types::Method::{self, *};
use serde_json::{Value, json};

checks! {
    "push.undeclared" Must "3.3.4" "Without `pushNotifications`, a webhook is PushNotificationNotSupported", ALL => undeclared;
    "push.create" Must "3.1.7" "A new webhook comes back with an id", ALL => create;
    "push.get" Must "3.1.8" "It can be read by that id", ALL => get;
    "push.list" Must "3.1.9" "It is among its task's webhooks", ALL => list;
    "push.delete" Must "3.1.10" "Once deleted it is gone, and deleting it again changes nothing", ALL => delete;
    "push.unknown-task" Must "3.1.9" "Listing the webhooks of an unknown task is TaskNotFound", ALL => unknown_task;
    "extended.undeclared" Must "3.3.4" "Without `extendedAgentCard`, asking for it is UnsupportedOperation", ALL => extended_undeclared;
    "extended.card" Must "3.1.11" "The extended card is a card, or ExtendedAgentCardNotConfigured", ALL => extended;
    "extended.needs-credentials" Must "13.3" "It is not given to a caller with no credentials", ALL => extended_needs_credentials;
}

fn declared(probe: &Probe<'_>) -> Outcome {
    given(
        probe.card.capabilities.push_notifications,
        "the card does not declare push notifications",
    )
}

/// It is on the agent's own host, so that the agent is not made to contact anyone else.
fn webhook(probe: &Probe<'_>, task: &Value) -> Value {
    let mut url = probe.client.endpoint().clone();
    url.set_path(&format!("/conformance-webhook/{}", new_id()));
    url.set_query(None);
    json!({"taskId": task["id"], "url": url})
}

/// Adds a webhook, has `check` look at it, and deletes it. `check` gets the parameters that name it, and its URL.
async fn with_webhook<T>(
    probe: &mut Probe<'_>,
    check: impl AsyncFnOnce(&mut Probe<'_>, &Value, &Value) -> Result<T, Stop>,
) -> Result<T, Stop> {
    declared(probe)?;
    let task = match probe.fixtures.hooked.clone() {
        Some(task) => task,
        None if let Ok(running) = probe.running_task().await => running,
        None => probe.task(0).await?,
    };
    probe.fixtures.hooked = Some(task.clone());
    let asked = webhook(probe, &task);
    let said = probe
        .call(CreateTaskPushNotificationConfig, asked.clone())
        .await?;
    ensure(!said.is(NO_PUSH), || {
        "it says that it sends no notifications, and its card that it does".into()
    })?;
    let made = said.needed("it refused a webhook on its own host, as it may")?;
    let name = json!({"taskId": task["id"], "id": made["id"]});
    ensure(
        made["id"].as_str().is_some_and(|id| !id.is_empty()) && made["url"] == asked["url"],
        || "it has no id, or another URL".into(),
    )?;
    let outcome = check(probe, &name, &asked["url"]).await;
    let deleted = probe.call(DeleteTaskPushNotificationConfig, name).await;
    deleted.map(drop).or(Ok(())).and(outcome)
}

/// The same for the checks that follow `push.create`, which has reported any fault in adding one.
async fn once_created(
    probe: &mut Probe<'_>,
    check: impl AsyncFnOnce(&mut Probe<'_>, &Value, &Value) -> Outcome,
) -> Outcome {
    let outcome = with_webhook(probe, async |probe, name, url| {
        Ok(check(probe, name, url).await)
    })
    .await
    .map_err(Stop::in_set_up)?;
    if let (Err(Stop::Failed(_)), Some(task)) = (&outcome, probe.fixtures.hooked.clone()) {
        // A webhook need not outlast its task (section 3.1.7).
        given(!has_ended(&probe.read(&task).await?), NEEDS_A_RUNNING_TASK)?;
    }
    outcome
}

async fn undeclared(probe: &mut Probe<'_>) -> Outcome {
    given(
        !probe.card.capabilities.push_notifications,
        "the card declares push notifications",
    )?;
    let task = probe
        .task(0)
        .await
        .unwrap_or_else(|_| json!({"id": new_id()}));
    probe
        .expect(
            NO_PUSH,
            CreateTaskPushNotificationConfig,
            webhook(probe, &task),
        )
        .await?;
    probe
        .expect(
            NO_PUSH,
            ListTaskPushNotificationConfigs,
            json!({"taskId": task["id"]}),
        )
        .await
}

async fn create(probe: &mut Probe<'_>) -> Outcome {
    with_webhook(probe, async |_, _, _| Ok(())).await
}

async fn get(probe: &mut Probe<'_>) -> Outcome {
    once_created(probe, async |probe, name, url| {
        let said = probe
            .call(GetTaskPushNotificationConfig, name.clone())
            .await?;
        ensure(said.ok()?["url"] == *url, || {
            "it has another URL, or none".into()
        })
    })
    .await
}

async fn list(probe: &mut Probe<'_>) -> Outcome {
    once_created(probe, async |probe, name, url| {
        let said = probe
            .call(
                ListTaskPushNotificationConfigs,
                json!({"taskId": name["taskId"]}),
            )
            .await?;
        ensure(
            items(&said.ok()?["configs"])
                .iter()
                .any(|listed| listed["url"] == *url),
            || "it is missing".into(),
        )
    })
    .await
}

async fn delete(probe: &mut Probe<'_>) -> Outcome {
    once_created(probe, async |probe, name, _| {
        let mut call =
            async |method: Method| -> Result<Said, Stop> { probe.call(method, name.clone()).await };
        call(DeleteTaskPushNotificationConfig).await?.ok()?;
        call(GetTaskPushNotificationConfig)
            .await?
            .expect(TASK_NOT_FOUND)?;
        let again = call(DeleteTaskPushNotificationConfig).await?;
        if again.is(TASK_NOT_FOUND) {
            Ok(())
        } else {
            again.ok().map(drop)
        }
    })
    .await
}

async fn unknown_task(probe: &mut Probe<'_>) -> Outcome {
    declared(probe)?;
    probe
        .expect(
            TASK_NOT_FOUND,
            ListTaskPushNotificationConfigs,
            json!({"taskId": new_id()}),
        )
        .await
}

async fn extended_undeclared(probe: &mut Probe<'_>) -> Outcome {
    given(
        !probe.card.capabilities.extended_agent_card,
        "the card declares an extended card",
    )?;
    probe
        .expect(UNSUPPORTED, GetExtendedAgentCard, json!({}))
        .await
}

async fn extended(probe: &mut Probe<'_>) -> Outcome {
    given(
        probe.card.capabilities.extended_agent_card,
        "the card declares no extended card",
    )?;
    let said = probe.call(GetExtendedAgentCard, json!({})).await?;
    if said.is(NO_EXTENDED_CARD) {
        return Ok(());
    }
    given(
        !said.is_error() || probe.options.bearer.is_some(),
        "it was refused without credentials; give `--bearer-env`",
    )?;
    agent_card::read(&said.ok()?.to_string())
        .map(drop)
        .map_err(|error| Stop::Failed(error.to_string()))
}

async fn extended_needs_credentials(probe: &mut Probe<'_>) -> Outcome {
    given(
        probe.card.capabilities.extended_agent_card,
        "the card declares no extended card",
    )?;
    let said = probe
        .call_as(&probe.stranger.clone(), GetExtendedAgentCard, json!({}))
        .await?;
    given(!said.is(NO_EXTENDED_CARD), "none is configured")?;
    ensure(said.is_error(), || "it was".into())?;
    given(
        !said.is_internal_error() && !said.knows_no_method(),
        "it was refused for some other cause",
    )
}
