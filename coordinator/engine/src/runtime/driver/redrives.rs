//! Passes a redrive's news to the tasks before it, when its committed state has news to tell.
//!
//! The machine's `redrive/superseding.rs` has the protocol.

use super::STORE_RETRY_INTERVAL;
use super::loaded_task::LoadedTask;
use super::main_loop::DriverLoop;
use crate::runtime::{Command, RuntimeError};
use muster_base::TaskId;
use muster_core::machine::{Input, RedriveNews};
use muster_ledger::LedgerError;
use tokio::time::sleep;

impl DriverLoop<'_> {
    /// Tells each earlier task, and adds to the task's inputs that this has been done.
    pub(super) async fn tell_news(
        &mut self,
        task: &mut LoadedTask,
        news: RedriveNews,
    ) -> Result<(), RuntimeError> {
        // Loading an earlier task waits for memory, which this one must not hold meanwhile.
        task.reservation.resize(0);
        let earlier_tasks = task.state.redrive().earlier_tasks();
        for earlier in earlier_tasks {
            self.tell(earlier, &news).await?;
        }
        task.reservation.resize(task.state.memory().footprint());
        task.inputs.push(Input::NewsTold(news));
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
