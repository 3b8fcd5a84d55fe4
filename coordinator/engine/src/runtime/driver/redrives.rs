//! Tells the tasks before a redrive what it has dealt with, just before it settles.
//!
//! The order is what makes this safe. The redrive's results are on disk before anyone is told of
//! them, and its `task_settled` only afterwards. So a crash in between leaves an unsettled task,
//! whose next owner tells them again.

use super::STORE_RETRY_INTERVAL;
use super::loaded_task::LoadedTask;
use super::main_loop::{DriverLoop, Pass};
use crate::runtime::{Command, RuntimeError};
use muster_base::TaskId;
use muster_core::machine::{EventKind, RedriveNews};
use muster_ledger::{LedgerError, Ownership};
use std::mem::{replace, take};
use tokio::time::sleep;

/// The task's news, if it is a redrive and its next commit would settle it.
pub(super) fn news_to_tell(task: &LoadedTask) -> Option<RedriveNews> {
    let (last_event, others) = task.events.split_last()?;
    // A task that was reopened only to be superseded has told its own news before.
    let is_only_superseded = matches!(
        others,
        [only] if matches!(only.kind, EventKind::Superseded { .. })
    );
    if !matches!(last_event.kind, EventKind::TaskSettled) || is_only_superseded {
        return None;
    }
    task.state.redrive().news()
}

impl DriverLoop<'_> {
    /// Commits `task.events` in two parts, and tells the earlier tasks in between.
    pub(super) async fn commit_and_tell(
        &mut self,
        task: &mut LoadedTask,
        pass: &mut Pass,
        news: RedriveNews,
    ) -> Result<(), RuntimeError> {
        let settling = task.events.split_off(task.events.len() - 1);
        if !task.events.is_empty() {
            let final_ownership = replace(&mut pass.ownership, Ownership::Mine);
            self.commit(task, pass).await?;
            pass.ownership = final_ownership;
            pass.wait_changes.clear();
        }

        // Loading an earlier task waits for memory, which this one must not hold meanwhile.
        task.reservation.resize(0);
        let earlier_tasks = task.state.redrive().earlier_tasks();
        for earlier in earlier_tasks {
            self.tell(earlier, &news).await?;
        }
        task.reservation.resize(task.state.memory().footprint());

        let mut all_events = replace(&mut task.events, settling);
        self.commit(task, pass).await?;
        all_events.extend(take(&mut task.events));
        task.events = all_events;
        Ok(())
    }

    /// Passes the news to one earlier task, however long that has to wait for memory.
    async fn tell(&mut self, earlier: TaskId, news: &RedriveNews) -> Result<(), RuntimeError> {
        let runtime = &self.driver.runtime;
        loop {
            let command = Command::RedriveSettled(news.clone());
            match runtime.send_command(earlier, command).await {
                Ok(()) | Err(RuntimeError::Erased(_) | RuntimeError::NotFound(_)) => return Ok(()),
                Err(RuntimeError::OutOfMemory(_)) if !runtime.is_draining() => {
                    sleep(STORE_RETRY_INTERVAL).await;
                }
                // The task stays unsettled, so whoever drives it next tells the news.
                Err(
                    error @ (RuntimeError::OutOfMemory(_)
                    | RuntimeError::Ledger(LedgerError::Store(_))),
                ) => return Err(error),
                // That task goes on asking for attention, which must not keep this one open.
                Err(error) => {
                    tracing::warn!(
                        task = %self.driver.id,
                        "task {earlier} cannot be told that this redrive has dealt with it: {error}"
                    );
                    return Ok(());
                }
            }
        }
    }
}
