//! Step 5 of the driver's loop: waiting for something to decide, and collecting mail into a batch.

use super::Driver;
use super::loaded_task::LoadedTask;
use super::mailbox::{MAILBOX_CAPACITY, Mail};
use super::main_loop::Pass;
use crate::runtime::{LARGE_BYTES, RuntimeError, now};
use muster_base::Moment;
use muster_core::machine::State;
use std::mem::take;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

/// A driver never sleeps for longer than this. Deadlines are by the wall clock, which may be set,
/// or run on through a suspend, while a timer sleeps.
pub(super) const MAX_SLEEP: Duration = Duration::from_secs(60);
/// How often a task that would be parked but for its followers checks whether they have gone.
pub(super) const FOLLOWER_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long one child's observation waits for those of the others.
const LINGER: Duration = Duration::from_millis(2);
/// A backlog counts as cleared once no mail has come for this long.
const BACKLOG_QUIET_TIME: Duration = Duration::from_millis(50);
/// A backlog is read only up to this much more mail for each call, so that it cannot put off a
/// timer for ever.
const BACKLOG_MAIL_PER_CALL: usize = 2;

/// How a wait with the task's state in memory has ended.
enum WaitOutcome {
    /// It is time to decide. The batch is empty if the reason is not mail but, say, a timer.
    Decide(Vec<Mail>),
    /// The task is large, and should go on waiting without its state.
    Unload,
}

/// The time until `timer`, but no more than `max`.
pub(super) fn sleep_time(timer: Option<Moment>, max: Duration) -> Duration {
    timer.map_or(max, |time| time.since(now()).min(max))
}

impl Driver {
    /// Waits until there is something to decide, and returns the task and the mail that has come.
    /// `None` if the process shut down while the task was unloaded.
    pub(super) async fn wait_for_work(
        &mut self,
        task: LoadedTask,
        pass: &Pass,
    ) -> Result<Option<(LoadedTask, Vec<Mail>)>, RuntimeError> {
        match self.wait_loaded(&task.state, pass).await {
            WaitOutcome::Decide(batch) => Ok(Some((task, batch))),
            WaitOutcome::Unload => {
                let reloaded = self.wait_unloaded(task, pass.is_draining).await?;
                self.loaded_at = Instant::now();
                Ok(reloaded)
            }
        }
    }

    async fn wait_loaded(&mut self, state: &State, pass: &Pass) -> WaitOutcome {
        let is_kept_for_followers = state.is_dormant() && self.has_followers();
        let is_unloadable =
            state.memory().footprint() >= LARGE_BYTES && state.memory().can_be_unloaded();
        // Each check would restart the wait for unloading. So a task that can be unloaded leaves
        // the checking to `wait_unloaded`.
        let max_sleep = if is_kept_for_followers && !is_unloadable {
            FOLLOWER_CHECK_INTERVAL
        } else {
            MAX_SLEEP
        };
        let until_timer = sleep_time(state.next_timer(), max_sleep);

        let mut batch = take(&mut self.deferred_mail);
        let has_work_now = pass.has_more_to_decide || !batch.is_empty();
        let may_unload = is_unloadable && !has_work_now;
        let memory = &self.runtime.memory;
        if may_unload && memory.must_unload_now(state, self.loaded_at.elapsed()) {
            return WaitOutcome::Unload;
        }

        let shutdown_signal = self.runtime.shutdown.next_signal(pass.is_draining);
        tokio::select! {
            // Mail comes first, so that no timer fires ahead of an answer that has arrived.
            biased;
            _ = self.mailbox.recv_many(&mut batch, MAILBOX_CAPACITY) => {}
            () = tokio::task::yield_now(), if has_work_now => {}
            () = self.permits.wait_for_change() => {}
            () = sleep(until_timer) => {}
            () = shutdown_signal.cancelled() => {}
            () = memory.wait_until_unload_due(state), if may_unload => return WaitOutcome::Unload,
        }
        WaitOutcome::Decide(batch)
    }

    /// If the batch has an observation, waits up to [`LINGER`] for the other calls to finish.
    /// Children that were sent together often answer together, and one commit then does for all.
    pub(super) async fn linger(&mut self, batch: &mut Vec<Mail>, call_count: usize) {
        if !batch.iter().any(|mail| matches!(mail, Mail::Observed(..))) {
            return;
        }
        let count_finished = |batch: &[Mail]| batch.iter().filter(|mail| mail.ends_call()).count();
        let receive_the_rest = async {
            while batch.len() < MAILBOX_CAPACITY && count_finished(batch) < call_count {
                self.mailbox.recv_many(batch, MAILBOX_CAPACITY).await;
            }
        };
        let _ = timeout(LINGER, receive_the_rest).await;
    }

    /// If the batch is full, reads on. After a stall, more answers may be waiting than the mailbox
    /// holds, and a timer that is due must not fire ahead of them.
    pub(super) async fn receive_backlog(&mut self, batch: &mut Vec<Mail>, call_count: usize) {
        if batch.len() < MAILBOX_CAPACITY {
            return;
        }
        let max_len = batch.len() + BACKLOG_MAIL_PER_CALL * call_count;
        while batch.len() < max_len {
            let receive = self.mailbox.recv_many(batch, MAILBOX_CAPACITY);
            if timeout(BACKLOG_QUIET_TIME, receive).await.is_err() {
                return;
            }
        }
    }
}
