//! Finishes the migration from format 1, whose rows do not say which completed tasks are partial.
//!
//! The migration leaves each task that may be partial in the state [`COMPLETED_OR_PARTIAL`]. Every
//! process that opens the ledger looks for such tasks, folds them, and stores their true state. Any
//! number of processes may do that at once, and one that is killed leaves the rest to the next.

use crate::service::error::is_unreadable_task;
use crate::service::{ServiceError, TaskViewOps};
use futures::future::try_join_all;
use muster_core::machine::ListedState;
use muster_engine::runtime::WaitUntil;
use muster_ledger::{
    Append, AppendTarget, COMPLETED_OR_PARTIAL, LedgerError, ListFilter, ListedStatus, ListedTask,
    Ownership,
};

/// How many tasks are read at a time, so that they can share a commit.
const BATCH_SIZE: u32 = 100;

impl TaskViewOps<'_> {
    pub(in crate::service) async fn identify_old_partial_tasks(self) -> Result<(), ServiceError> {
        let filter = ListFilter {
            states: vec![COMPLETED_OR_PARTIAL.to_owned()],
            skip_total: true,
            ..ListFilter::default()
        };
        let ledger = &self.runtime.ledger;
        let mut after = None;
        loop {
            let page = ledger.list(filter.clone(), after, BATCH_SIZE).await?;
            let tasks = page.tasks.into_iter();
            try_join_all(tasks.map(|task| self.store_true_state(task))).await?;
            after = page.next;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    async fn store_true_state(self, listed: ListedTask) -> Result<(), ServiceError> {
        let Some(id) = listed.chain.task() else {
            return Ok(());
        };
        let position = self.runtime.position(id).await?;
        if position.head.length != listed.length {
            // It has been reopened or erased since it was listed, which has replaced its state.
            return Ok(());
        }
        let folded = self.runtime.inspect(id, WaitUntil::Now, ListedState::of);
        let state = match folded.await {
            Ok(state) => state,
            Err(error) if is_unreadable_task(&error) => ListedState::Completed,
            Err(error) => return Err(error.into()),
        };
        let status = ListedStatus {
            state: state.into_str(),
            updated: listed.updated,
            needs: listed.needs,
            spent: listed.spent,
            has_labels: false,
        };
        // The append has no record, so it takes a new epoch to fence off another process that is
        // doing the same. Otherwise the task would be counted in its new state twice.
        let target = AppendTarget::After(position);
        let append = Append {
            status: Some(status),
            ..Append::empty(target, position.epoch + 1, Ownership::Released)
        };
        match self.runtime.ledger.append(append).await {
            Ok(_) | Err(LedgerError::Fenced) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
