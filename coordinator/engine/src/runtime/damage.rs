//! A task that cannot be resumed is *set aside*: no poll looks for it, operators are shown it, and
//! it can be erased.
//!
//! Each server tries such tasks once more as it starts, since the ledger may have been repaired, or
//! Muster upgraded.

use super::{Runtime, RuntimeError, WaitUntil, locked};
use muster_base::TaskId;
use muster_core::machine::Need;
use muster_ledger::{ChainPosition, OwnerId};
use std::sync::Arc;

impl Runtime {
    /// Sets aside a task whose driver is exiting because of `damage`. The write to the ledger
    /// happens in the background, so a driver can call this as it is dropped.
    pub(super) fn give_up_on(self: &Arc<Self>, id: TaskId, damage: RuntimeError) {
        tracing::error!(task = %id, "cannot resume, so it is set aside: {damage}");
        locked(&self.tasks.damaged).insert(id, damage);
        let runtime = Arc::clone(self);
        self.shutdown.drivers.spawn(async move {
            if let Err(error) = runtime.set_aside(id).await {
                tracing::warn!(task = %id, "it could not be set aside: {error}");
            }
        });
    }

    async fn set_aside(&self, id: TaskId) -> Result<(), RuntimeError> {
        let position = self.position(id).await?;
        if self.may_claim(position) {
            self.ledger.set_aside(position, Need::Damaged.bit()).await?;
        }
        Ok(())
    }

    /// Whether an unsettled task cannot go on, whether or not a server has found that out yet.
    pub async fn is_beyond_repair(self: &Arc<Self>, id: TaskId, position: ChainPosition) -> bool {
        if position.owner == Some(OwnerId::SET_ASIDE) {
            return true;
        }
        if !self.may_claim(position) {
            return false;
        }
        let folded = self.inspect(id, WaitUntil::Now, |_| ()).await;
        matches!(folded, Err(RuntimeError::Damaged { .. }))
    }
}
