//! A task that cannot be resumed is *set aside*: nobody polls for it, operators are shown it, and it can be erased.
//!
//! Each server tries such tasks once more as it starts, since the ledger may have been mended, or Muster upgraded.

use super::{Runtime, RuntimeError, Until, locked};
use muster_base::TaskId;
use muster_core::machine::Need;
use muster_ledger::{ChainPosition, OwnerId};
use std::sync::Arc;

impl Runtime {
    /// For a task whose driver has left because of `damage`.
    pub(super) fn give_up_on(self: &Arc<Self>, id: TaskId, damage: RuntimeError) {
        tracing::error!(task = %id, "cannot resume, so it is set aside: {damage}");
        locked(&self.damaged).insert(id, damage);
        let runtime = Arc::clone(self);
        self.drivers.spawn(async move {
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
        position.owner == Some(OwnerId::SET_ASIDE)
            || self.may_claim(position)
                && matches!(
                    self.look(id, Until::Now, |_| ()).await,
                    Err(RuntimeError::Damaged(..))
                )
    }
}
