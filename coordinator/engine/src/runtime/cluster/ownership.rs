//! Ownership: how this process comes to own a task that it did not start.
//!
//! An unsettled task has one owner: the only process that may append to its chain. If that process
//! dies or hands the task over, the task is an *orphan*, and any process may claim it. A parked
//! task is claimed in the same way.
//!
//! # A claim
//!
//! 1. Something notices the task, and starts a driver for it. That is one of the
//!    [polls](super::polling), through [`Runtime::adopt`], or a follower that waits for the task,
//!    through [`Runtime::resume`].
//! 2. The driver calls [`Runtime::load_to_claim`]. That folds the task, checks again that it has no
//!    live owner, and reads its inbox.
//! 3. The driver's first decision gets `Input::Claim`, which starts a new epoch. Its first commit
//!    stores that epoch, and this process as the owner.
//!
//! The owner keeps the task until a commit of its own parks it, hands it over or releases it, or
//! until the process dies or is evicted.
//!
//! # What must hold
//!
//! - The commit alone decides a race. Two processes may both get to step 3, but the ledger checks
//!   the chain's length and epoch in each append. The loser gets `LedgerError::Fenced` and exits,
//!   and has sent no message, since a driver acts only after a commit.
//! - The inbox is read before the first decision. So a cancel that came while the task had no owner
//!   takes effect before anything new is sent.
//! - An orphan's attempts may still be running at agents. Until its driver has counted them, an
//!   [`UncountedWork`](crate::runtime::limits::agent_limiters::UncountedWork) holds back the sends
//!   that could break an agent's `max_concurrent`.

use crate::runtime::driver::loaded_task::LoadedTask;
use crate::runtime::driver::{self, DriverStart};
use crate::runtime::follower::WhenMemoryIsFull;
use crate::runtime::{Command, Follower, Runtime, RuntimeError, locked};
use muster_base::TaskId;
use muster_core::machine::Input;
use muster_ledger::{ChainId, ChainPosition, InboxEntry, OwnerId};
use std::sync::Arc;

impl Runtime {
    /// Whether the task is unsettled, and has no live owner other than this process.
    pub(crate) fn may_claim(&self, position: ChainPosition) -> bool {
        let Some(owner) = position.owner else {
            return false;
        };
        owner == self.ledger.lease.me() || !self.ledger.is_alive(owner)
    }

    /// The chain's task, if this node is the one that should claim it when a poll finds it. Nodes
    /// divide such tasks by id, so that they do not all race for each.
    pub(crate) fn task_in_my_share(&self, chain: ChainId) -> Option<TaskId> {
        let task = chain.task()?;
        let is_mine = !self.is_draining() && self.ledger.lease.is_my_share(chain);
        is_mine.then_some(task)
    }

    /// Starts a driver for a task that a poll has found. Returns false if it has one already.
    pub(crate) fn adopt(self: &Arc<Self>, id: TaskId, start: DriverStart) -> bool {
        // No poll finds a task that is set aside. So if this one was, a new server has put it back
        // to be tried again.
        locked(&self.tasks.damaged).remove(&id);
        driver::spawn(self, id, start)
    }

    /// Starts a driver for a task that someone is waiting for, if it may be claimed and has none.
    /// Returns whether it started one.
    pub(crate) fn resume(self: &Arc<Self>, position: ChainPosition) -> Result<bool, RuntimeError> {
        let Some(id) = position.chain.task() else {
            return Ok(false);
        };
        if !self.may_claim(position) {
            return Ok(false);
        }
        if let Some(damage) = locked(&self.tasks.damaged).get(&id) {
            return Err(damage.clone());
        }
        let start = if position.owner == Some(OwnerId::PARKED) {
            DriverStart::Parked
        } else {
            DriverStart::Orphan
        };
        Ok(driver::spawn(self, id, start))
    }

    /// Folds a task, and prepares the inputs that will claim it. `None` if it may not be claimed
    /// after all, or if the process has begun to drain.
    pub(crate) async fn load_to_claim(
        self: &Arc<Self>,
        id: TaskId,
    ) -> Result<Option<LoadedTask>, RuntimeError> {
        let load = Follower::load(self, id, WhenMemoryIsFull::Wait);
        let Some(loaded) = self.shutdown.draining.run_until_cancelled(load).await else {
            return Ok(None);
        };
        let follower = loaded?;
        if !self.may_claim(follower.position()) {
            return Ok(None);
        }
        let inbox = self.ledger.inbox_of_chain(follower.position()).await?;
        let inputs = self.claim_inputs(&follower, &inbox).await;
        let mut task = self.prepare_to_drive(follower, inputs).await?;
        task.consumed_entries = inbox.iter().map(|entry| entry.id).collect();
        Ok(Some(task))
    }

    /// The inputs of a new owner's first decision, in the order in which the machine needs them.
    async fn claim_inputs(&self, follower: &Follower, inbox: &[InboxEntry]) -> Vec<Input> {
        let mut commands: Vec<Input> = inbox
            .iter()
            .map(Command::from_entry)
            .filter_map(Command::into_input)
            .collect();
        let mut inputs = Vec::new();

        // The machine must know that the ledger is a restored copy before it decides anything. An
        // entry that cannot be read may have been the one that said so.
        let may_be_restored = commands
            .iter()
            .any(|command| matches!(command, Input::Restored | Input::UnreadableCommand(_)));
        commands.retain(|command| !matches!(command, Input::Restored));
        if may_be_restored {
            inputs.push(Input::Restored);
        }

        inputs.push(Input::Claim);

        // Nobody has followed a parked task's children, and a reply or a deadline must meet them as
        // they are now. A cancel need not wait for that.
        let was_parked = follower.position().owner == Some(OwnerId::PARKED);
        let has_cancel = commands
            .iter()
            .any(|command| matches!(command, Input::Cancel(_)));
        if was_parked && !has_cancel {
            inputs.extend(self.poll_children(&follower.state).await);
        }

        inputs.extend(commands);
        inputs
    }
}
