//! Checks of two optional capabilities: webhooks (push notifications) and the extended card.

use crate::fixtures::new_id;
use crate::json::items;
use crate::outcome::{CheckError, CheckResult, assume, ensure};
use crate::probe::Probe;
use crate::spec_errors::{
    EXTENDED_CARD_NOT_CONFIGURED, PUSH_NOT_SUPPORTED, TASK_NOT_FOUND, UNSUPPORTED_OPERATION,
};
use a2a_types::Method::{
    CreateTaskPushNotificationConfig, DeleteTaskPushNotificationConfig, GetExtendedAgentCard,
    GetTaskPushNotificationConfig, ListTaskPushNotificationConfigs,
};
use serde_json::{Value, json};

checks! {
    "push.undeclared" Must "3.3.4" on ALL => push_undeclared,
        "Without `pushNotifications`, a webhook is PushNotificationNotSupported";
    "push.create" Must "3.1.7" on ALL => push_create,
        "A new webhook comes back with an id";
    "push.get" Must "3.1.8" on ALL => push_get,
        "It can be read by that id";
    "push.list" Must "3.1.9" on ALL => push_list,
        "It is among its task's webhooks";
    "push.delete" Must "3.1.10" on ALL => push_delete,
        "Once deleted it is gone, and deleting it again changes nothing";
    "push.unknown-task" Must "3.1.9" on ALL => push_unknown_task,
        "Listing the webhooks of an unknown task is TaskNotFound";
    "extended.undeclared" Must "3.3.4" on ALL => extended_undeclared,
        "Without `extendedAgentCard`, asking for it is UnsupportedOperation";
    "extended.card" Must "3.1.11" on ALL => extended_card,
        "The extended card is a card, or ExtendedAgentCardNotConfigured";
    "extended.needs-credentials" Must "13.3" on ALL => extended_needs_credentials,
        "It is not given to a caller with no credentials";
}

/// A webhook that the agent has accepted.
struct CreatedWebhook {
    task_id: Value,
    id: Value,
    url: Value,
}

impl CreatedWebhook {
    /// The parameters that name this webhook, to get or delete it.
    fn params(&self) -> Value {
        json!({"taskId": self.task_id, "id": self.id})
    }
}

fn assume_push_declared(probe: &Probe<'_>) -> CheckResult {
    assume(
        probe.card.capabilities.push_notifications,
        "the card does not declare push notifications",
    )
}

fn assume_extended_card_declared(probe: &Probe<'_>) -> CheckResult {
    assume(
        probe.card.capabilities.extended_agent_card,
        "the card declares no extended card",
    )
}

/// The parameters that add a webhook to `task`. Its URL is on the agent's own host, so that the
/// checker does not make the agent contact anyone else.
fn new_webhook_params(probe: &Probe<'_>, task: &Value) -> Value {
    let mut url = probe.client.endpoint().clone();
    url.set_path(&format!("/conformance-webhook/{}", new_id()));
    url.set_query(None);
    json!({"taskId": task["id"], "url": url})
}

/// The task that all the checks of webhooks share. It is a running one, if one can be had.
async fn webhook_task(probe: &mut Probe<'_>) -> CheckResult<Value> {
    if let Some(task) = &probe.fixtures.webhook_task {
        return Ok(task.clone());
    }
    let task = match probe.start_running_task().await {
        Ok(running) => running,
        Err(_) => probe.first_task().await?,
    };
    probe.fixtures.webhook_task = Some(task.clone());
    Ok(task)
}

async fn create_webhook(probe: &mut Probe<'_>) -> CheckResult<CreatedWebhook> {
    assume_push_declared(probe)?;
    let task = webhook_task(probe).await?;
    let params = new_webhook_params(probe, &task);
    let url = params["url"].clone();
    let reply = probe.call(CreateTaskPushNotificationConfig, params).await?;
    ensure(!reply.is(PUSH_NOT_SUPPORTED), || {
        "it says that it sends no notifications, and its card that it does".into()
    })?;
    let created = reply.assume_result("it refused a webhook on its own host, as it may")?;
    let has_id = created["id"].as_str().is_some_and(|id| !id.is_empty());
    ensure(has_id && created["url"] == url, || {
        "it has no id, or another URL".into()
    })?;
    Ok(CreatedWebhook {
        task_id: task["id"].clone(),
        id: created["id"].clone(),
        url,
    })
}

/// Removes a webhook after a check. A failure is ignored, because `push.delete` reports it.
async fn clean_up(probe: &mut Probe<'_>, webhook: &CreatedWebhook) {
    let _ = probe
        .call(DeleteTaskPushNotificationConfig, webhook.params())
        .await;
}

/// Runs `check` on a new webhook, and then removes the webhook. If none can be added, the check is
/// untested, because `push.create` has reported that.
async fn with_webhook(
    probe: &mut Probe<'_>,
    check: impl AsyncFnOnce(&mut Probe<'_>, &CreatedWebhook) -> CheckResult,
) -> CheckResult {
    let webhook = create_webhook(probe)
        .await
        .map_err(CheckError::into_untested)?;
    let outcome = check(probe, &webhook).await;
    clean_up(probe, &webhook).await;
    if matches!(outcome, Err(CheckError::Failed(_))) {
        // A webhook need not outlast its task (section 3.1.7).
        let task = webhook_task(probe).await?;
        probe.assume_still_running(&task).await?;
    }
    outcome
}

async fn push_undeclared(probe: &mut Probe<'_>) -> CheckResult {
    assume(
        !probe.card.capabilities.push_notifications,
        "the card declares push notifications",
    )?;
    let task = probe
        .first_task()
        .await
        .unwrap_or_else(|_| json!({"id": new_id()}));
    let params = new_webhook_params(probe, &task);
    probe
        .call_expecting(PUSH_NOT_SUPPORTED, CreateTaskPushNotificationConfig, params)
        .await?;
    let params = json!({"taskId": task["id"]});
    probe
        .call_expecting(PUSH_NOT_SUPPORTED, ListTaskPushNotificationConfigs, params)
        .await
}

async fn push_create(probe: &mut Probe<'_>) -> CheckResult {
    let webhook = create_webhook(probe).await?;
    clean_up(probe, &webhook).await;
    Ok(())
}

async fn push_get(probe: &mut Probe<'_>) -> CheckResult {
    with_webhook(probe, async |probe, webhook| {
        let reply = probe
            .call(GetTaskPushNotificationConfig, webhook.params())
            .await?;
        let found = reply.ensure_result()?;
        ensure(found["url"] == webhook.url, || {
            "it has another URL, or none".into()
        })
    })
    .await
}

async fn push_list(probe: &mut Probe<'_>) -> CheckResult {
    with_webhook(probe, async |probe, webhook| {
        let params = json!({"taskId": webhook.task_id});
        let reply = probe.call(ListTaskPushNotificationConfigs, params).await?;
        let configs = items(&reply.ensure_result()?["configs"]);
        let is_listed = configs.iter().any(|config| config["url"] == webhook.url);
        ensure(is_listed, || "it is missing".into())
    })
    .await
}

async fn push_delete(probe: &mut Probe<'_>) -> CheckResult {
    with_webhook(probe, async |probe, webhook| {
        let deleted = probe
            .call(DeleteTaskPushNotificationConfig, webhook.params())
            .await?;
        deleted.ensure_result()?;

        let fetched = probe
            .call(GetTaskPushNotificationConfig, webhook.params())
            .await?;
        fetched.ensure_is(TASK_NOT_FOUND)?;

        // A second delete may either succeed or say that there is no such webhook.
        let deleted_again = probe
            .call(DeleteTaskPushNotificationConfig, webhook.params())
            .await?;
        if !deleted_again.is(TASK_NOT_FOUND) {
            deleted_again.ensure_result()?;
        }
        Ok(())
    })
    .await
}

async fn push_unknown_task(probe: &mut Probe<'_>) -> CheckResult {
    assume_push_declared(probe)?;
    let params = json!({"taskId": new_id()});
    probe
        .call_expecting(TASK_NOT_FOUND, ListTaskPushNotificationConfigs, params)
        .await
}

async fn extended_undeclared(probe: &mut Probe<'_>) -> CheckResult {
    assume(
        !probe.card.capabilities.extended_agent_card,
        "the card declares an extended card",
    )?;
    probe
        .call_expecting(UNSUPPORTED_OPERATION, GetExtendedAgentCard, json!({}))
        .await
}

async fn extended_card(probe: &mut Probe<'_>) -> CheckResult {
    assume_extended_card_declared(probe)?;
    let reply = probe.call(GetExtendedAgentCard, json!({})).await?;
    if reply.is(EXTENDED_CARD_NOT_CONFIGURED) {
        return Ok(());
    }
    assume(
        !reply.is_error() || probe.options.bearer.is_some(),
        "it was refused without credentials; give `--bearer-env`",
    )?;
    let card = reply.ensure_result()?.to_string();
    agent_card::read(&card).map_err(|error| CheckError::Failed(error.to_string()))?;
    Ok(())
}

async fn extended_needs_credentials(probe: &mut Probe<'_>) -> CheckResult {
    assume_extended_card_declared(probe)?;
    let client = probe.anonymous_client.clone();
    let reply = probe
        .call_with(&client, GetExtendedAgentCard, json!({}))
        .await?;
    assume(
        !reply.is(EXTENDED_CARD_NOT_CONFIGURED),
        "none is configured",
    )?;
    ensure(reply.is_error(), || "it was".into())?;
    assume(
        !reply.is_internal_error() && !reply.is_method_not_found(),
        "it was refused for some other cause",
    )
}
