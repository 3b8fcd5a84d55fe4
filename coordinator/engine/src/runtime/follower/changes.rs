//! Waits for a task's chain to grow, wherever the task runs.
//!
//! A driver in this process signals its commits. For another process's task, the ledger is polled.
//! A task with no live owner would never change, so whoever waits for it resumes it here.

use crate::runtime::{Runtime, RuntimeError};
use muster_base::TaskId;
use muster_ledger::ChainPosition;
use std::sync::Arc;
use tokio::sync::watch;

impl Runtime {
    /// Where the task's chain ends now, and who owns it.
    pub async fn position(&self, id: TaskId) -> Result<ChainPosition, RuntimeError> {
        let position = self.ledger.position(id.into()).await?;
        position.ok_or(RuntimeError::NotFound(id))
    }

    /// Waits until a task has more than `length` records, and resumes it if its owner has died.
    /// Returns false if this process stops running tasks first.
    pub async fn wait_for_more_records(
        self: &Arc<Self>,
        id: TaskId,
        length: u32,
    ) -> Result<bool, RuntimeError> {
        loop {
            let commits = self.subscribe_to_commits(id);
            let position = self.position(id).await?;
            if position.head.length > length {
                return Ok(true);
            }
            let is_process_running = self.wait_for_change(commits, position).await?;
            if !is_process_running {
                return Ok(false);
            }
        }
    }

    /// `None` if the task has no driver here. Call this before reading the chain, so that a commit
    /// in between is not missed.
    pub(super) fn subscribe_to_commits(&self, id: TaskId) -> Option<watch::Receiver<()>> {
        let driver = self.tasks.driver(id)?;
        Some(driver.commits.subscribe())
    }

    /// Waits until it is worth reading the chain again. Returns false if this process has stopped
    /// running tasks.
    pub(super) async fn wait_for_change(
        self: &Arc<Self>,
        commits: Option<watch::Receiver<()>>,
        position: ChainPosition,
    ) -> Result<bool, RuntimeError> {
        if let Some(mut commits) = commits {
            // This also returns when the driver exits.
            let _ = commits.changed().await;
            return Ok(true);
        }
        if self.is_draining() {
            return Ok(false);
        }
        let has_new_driver = self.resume(position)?;
        if !has_new_driver {
            let change = self.wait_for_remote_change(position);
            self.shutdown.draining.run_until_cancelled(change).await;
        }
        Ok(true)
    }

    async fn wait_for_remote_change(&self, position: ChainPosition) {
        let Some(task) = position.chain.task() else {
            return;
        };
        tokio::select! {
            _ = self.ledger.wait_for_change(position) => {}
            // A subscriber's last tokens come with the result, so that must not wait for a poll.
            () = self.drafts.wait_for_remote_end(task) => {}
        }
    }
}
