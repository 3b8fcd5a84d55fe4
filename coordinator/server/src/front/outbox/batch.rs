//! Reads a webhook's next updates, and writes them out as the bodies to post.

use super::now;
use crate::front::task::SnapshotOptions;
use crate::front::updates::UpdateReader;
use crate::service::TaskStateOps;
use a2a_server::Event as Update;
use a2a_types::{Method, ProtocolVersion, Translation};
use muster_base::{Caller, CallerAuth, TaskId, to_json};
use muster_engine::runtime::RuntimeError;
use muster_ledger::{DeliveryOutcome, WebhookProgress};
use serde_json::json;

/// A batch ends with the update that brings its bodies to this size.
const MAX_BATCH_BYTES: usize = 256 << 10;
/// A webhook is never sent the task's history.
const SNAPSHOT_OPTIONS: SnapshotOptions = SnapshotOptions {
    history_length: 0,
    include_artifacts: true,
};

/// A webhook's next updates. They are written out in advance, so that the task's state need not
/// stay in memory while a receiver is slow.
pub(super) struct NotificationBatch {
    /// The task's caller.
    pub caller: Caller,
    /// Says which key the task was started with, if any.
    pub caller_auth: CallerAuth,
    pub notifications: Vec<Notification>,
    /// What to record once all of them have been posted.
    pub outcome: DeliveryOutcome,
}

/// One update, as the body of a post.
pub(super) struct Notification {
    pub id: u64,
    pub body: String,
}

impl NotificationBatch {
    /// `None` if the task has not come as far as the webhook has.
    pub(super) async fn read(
        states: TaskStateOps<'_>,
        task: TaskId,
        progress: &WebhookProgress,
        version: ProtocolVersion,
    ) -> Result<Option<Self>, RuntimeError> {
        let last_id = progress.last_event.unwrap_or(progress.first_event);
        let Some(mut reader) = UpdateReader::after(states, task, last_id).await? else {
            return Ok(None);
        };
        let mut notifications = Vec::new();
        if progress.last_event.is_none() {
            let snapshot = reader.snapshot(SNAPSHOT_OPTIONS);
            notifications.push(Notification::new(&snapshot, &reader, version));
        }
        let mut bytes = 0;
        while bytes < MAX_BATCH_BYTES
            && let Some(update) = reader.try_next().await?
        {
            let notification = Notification::new(&update, &reader, version);
            bytes += notification.body.len();
            notifications.push(notification);
        }
        let outcome = if bytes >= MAX_BATCH_BYTES {
            DeliveryOutcome::ContinueAt(now())
        } else if reader.is_finished() {
            DeliveryOutcome::Finished
        } else {
            let records = reader.known_records();
            DeliveryOutcome::CaughtUp { records }
        };
        Ok(Some(Self {
            caller: reader.state().caller.clone(),
            caller_auth: reader.state().caller_auth.clone(),
            notifications,
            outcome,
        }))
    }
}

impl Notification {
    /// `update` is the one that `reader` has just given.
    fn new(update: &Update, reader: &UpdateReader, version: ProtocolVersion) -> Self {
        let body = if version == ProtocolVersion::V0_3 {
            // In A2A 0.3, every notification is the whole task.
            let task = json!(reader.snapshot(SNAPSHOT_OPTIONS).body);
            let translated = Translation::ToV03.result(Method::SubscribeToTask, task);
            translated.to_string()
        } else {
            to_json(&update.body)
        };
        Self {
            id: update.id,
            body,
        }
    }
}
