//! The webhooks that callers register for their tasks, and the outbox that delivers to them.
//!
//! The ledger stores each webhook with how far its delivery has come. A server's delivery loop
//! (`front::deliver`) uses the [`Outbox`] in this order:
//!
//! 1. [`Outbox::due`] lists the webhooks that have events to take.
//! 2. [`Outbox::claim`] reads one's progress, and keeps other nodes from delivering to it.
//! 3. The loop reads the task's events through [`Outbox::task_states`], and posts them.
//! 4. [`Outbox::record`] stores each outcome. A crash before that repeats the event, so delivery is
//!    at least once.

use crate::service::{CatalogueOps, IdentityOps, ServiceError, TaskStateOps, WebhookOps};
use a2a_server::Webhooks;
use muster_base::{Moment, TaskId};
use muster_engine::runtime::Runtime;
use muster_ledger::{
    DeliveryOutcome, DueWebhook, LedgerError, Wakeup, Webhook, WebhookKey, WebhookProgress,
};
use std::sync::Arc;
use std::time::Duration;

impl WebhookOps<'_> {
    /// Adds a webhook to a task, or replaces the one with the same id. It fails if the task already
    /// has as many as it may.
    pub(crate) async fn put(self, task: TaskId, webhook: Webhook) -> Result<(), ServiceError> {
        let position = self.runtime.position(task).await?;
        let ledger = &self.runtime.ledger;
        let was_stored = ledger
            .put_webhook(position, webhook, Webhooks::MAX_FOR_A_TASK)
            .await?;
        if !was_stored {
            return Err(Webhooks::limit_error().into());
        }
        Ok(())
    }

    /// The configuration of each of the task's webhooks, as JSON, without its secrets.
    pub(crate) async fn list(self, task: TaskId) -> Result<Vec<String>, ServiceError> {
        let position = self.runtime.position(task).await?;
        Ok(self.runtime.ledger.webhooks(position).await?)
    }

    pub(crate) async fn delete(self, task: TaskId, id: String) -> Result<(), ServiceError> {
        let position = self.runtime.position(task).await?;
        Ok(self.runtime.ledger.delete_webhook(position, id).await?)
    }

    pub fn outbox(self) -> Outbox {
        Outbox {
            runtime: Arc::clone(self.runtime),
        }
    }
}

/// What a delivery loop needs of the service. Unlike a handle it borrows nothing, so each delivery
/// can be spawned with a clone.
#[derive(Clone)]
pub struct Outbox {
    pub(in crate::service) runtime: Arc<Runtime>,
}

impl Outbox {
    /// Up to `limit` of the webhooks that have been due the longest, apart from these callers'.
    pub(crate) async fn due(
        &self,
        now: Moment,
        limit: usize,
        except_callers: &[String],
    ) -> Result<Vec<DueWebhook>, LedgerError> {
        let ledger = &self.runtime.ledger;
        ledger.due_webhooks(now, limit, except_callers).await
    }

    /// Waits until a webhook may be due. On SQLite it just sleeps for `sqlite_pause`.
    pub(crate) async fn wait_for_due(&self, sqlite_pause: Duration) {
        let ledger = &self.runtime.ledger;
        ledger.wait_for(Wakeup::DueWebhook, sqlite_pause).await;
    }

    /// `None` if the webhook has been deleted, is not due, or belongs to another node.
    pub(crate) async fn claim(
        &self,
        key: WebhookKey,
        now: Moment,
    ) -> Result<Option<WebhookProgress>, LedgerError> {
        self.runtime.ledger.claim_delivery(key, now).await
    }

    /// It changes nothing if the webhook has been replaced, and so no longer has this `secret`.
    pub(crate) async fn record(
        &self,
        key: WebhookKey,
        secret: &str,
        outcome: DeliveryOutcome,
    ) -> Result<(), LedgerError> {
        let ledger = &self.runtime.ledger;
        ledger.record_delivery(key, secret, outcome).await
    }

    pub(crate) fn task_states(&self) -> TaskStateOps<'_> {
        TaskStateOps {
            runtime: &self.runtime,
        }
    }

    /// For decrypting a webhook's address.
    pub(crate) fn identity(&self) -> IdentityOps<'_> {
        IdentityOps {
            runtime: &self.runtime,
        }
    }

    /// For checking that the key of a webhook's caller is still valid.
    pub(crate) fn catalogue(&self) -> CatalogueOps<'_> {
        CatalogueOps {
            runtime: &self.runtime,
        }
    }
}
