//! A hosted task's webhooks, each fed by a subscription of its own.

use crate::{Events, Webhooks};
use a2a_types::{Error, ProtocolVersion, TaskPushNotificationConfig};
use futures::StreamExt;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;

const TRIES: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Hooks(BTreeMap<String, (TaskPushNotificationConfig, AbortOnDropHandle<()>)>);

impl Hooks {
    /// It takes the place of one with the same id.
    pub(super) fn add(
        &mut self,
        sender: &Webhooks,
        config: TaskPushNotificationConfig,
        events: Events,
    ) -> Result<(), Error> {
        let id = config.id.clone().unwrap_or_default();
        Webhooks::check_room(&self.list(), &config)?;
        let shown = config.without_secrets();
        self.0.insert(
            id,
            (
                shown,
                AbortOnDropHandle::new(tokio::spawn(deliver(sender.clone(), config, events))),
            ),
        );
        Ok(())
    }

    pub(super) fn list(&self) -> Vec<TaskPushNotificationConfig> {
        self.0.values().map(|(config, _)| config.clone()).collect()
    }

    pub(super) fn remove(&mut self, id: &str) {
        self.0.remove(id);
    }
}

async fn deliver(sender: Webhooks, config: TaskPushNotificationConfig, mut events: Events) {
    while let Some(Ok(event)) = events.next().await {
        let mut failures = 0;
        while let Err(why) = sender
            .post(
                &config,
                ProtocolVersion::V1_0,
                event.id,
                serde_json::json!(event.body).to_string(),
            )
            .await
        {
            if failures + 1 == TRIES {
                tracing::warn!("a webhook has missed an event: {why}");
                break;
            }
            tokio::time::sleep(FIRST_PAUSE * (1 << failures)).await;
            failures += 1;
        }
    }
}
