//! Unloading: the driver of a large task drops the task's state while it only waits.
//!
//! Parsed JSON is many times the size of its text, and a task may wait for its agents for hours.
//! The state is only a cache of the task's records, so its memory can go to other tasks meanwhile.
//! Unlike [parking](super::parking), this is invisible outside the driver: the task keeps its
//! owner, its mailbox, its permits and its connectors, and nothing is written.
//!
//! # The steps
//!
//! 1. The driver's wait (`waiting.rs`) chooses to unload when the
//!    [memory budget](crate::runtime::limits::memory) says so, and calls [`Driver::wait_unloaded`].
//! 2. That keeps an [`UnloadedSummary`], and drops the state and its memory reservation.
//! 3. It waits for whatever a loaded driver would: mail, a permit, a timer or a shutdown.
//! 4. It waits for memory, folds the task again, and goes back to the loop.
//!
//! # What must hold
//!
//! - Only a fully committed state is dropped, and only if `state.memory().can_be_unloaded()` says
//!   that folding gives the same one back.
//! - The old reservation is dropped before the new one is waited for, or drivers could deadlock.
//! - The chain must be where the driver left it. If it is not, another process has claimed the
//!   task, and the driver exits.

use super::loaded_task::LoadedTask;
use super::mailbox::{MAILBOX_CAPACITY, Mail};
use super::waiting::{FOLLOWER_CHECK_INTERVAL, MAX_SLEEP, sleep_time};
use super::{Driver, STORE_RETRY_INTERVAL};
use crate::runtime::follower::FoldedTask;
use crate::runtime::{Follower, Runtime, RuntimeError, now};
use muster_base::{Moment, TaskId};
use muster_core::machine::State;
use muster_ledger::{AppendTarget, LedgerError};
use std::sync::Arc;
use tokio::time::{Instant, sleep};

/// What a driver must still know of a task whose state it has dropped.
struct UnloadedSummary {
    next_timer: Option<Moment>,
    /// The task would be parked, were it not resident or followed.
    is_dormant: bool,
    has_open_sends: bool,
    /// How many bytes to reserve before folding it again.
    footprint: usize,
}

impl UnloadedSummary {
    fn of(state: &State) -> Self {
        Self {
            next_timer: state.next_timer(),
            is_dormant: state.is_dormant(),
            has_open_sends: state.duties().open_sends().next().is_some(),
            footprint: state.memory().footprint(),
        }
    }
}

impl Driver {
    /// Drops the task's state, waits until there is something to decide, and returns the task
    /// folded again, with its mail. `None` if the driver should exit because of a shutdown.
    pub(super) async fn wait_unloaded(
        &mut self,
        task: LoadedTask,
        has_seen_draining: bool,
    ) -> Result<Option<(LoadedTask, Vec<Mail>)>, RuntimeError> {
        let summary = UnloadedSummary::of(&task.state);
        drop((task.state, task.codec, task.reservation));

        let mut batch = self.wait_without_state(&summary, has_seen_draining).await;
        // In a cluster, an exit takes a commit to hand the task over. On SQLite it takes none.
        let needs_state_to_exit =
            !batch.is_empty() || summary.has_open_sends || self.runtime.ledger.cluster().is_some();
        if self.runtime.is_draining() && !needs_state_to_exit {
            return Ok(None);
        }

        let reload = reload_with_retries(&self.runtime, self.id, summary.footprint);
        let closed = &self.runtime.shutdown.closed;
        let Some(reloaded) = closed.run_until_cancelled(reload).await else {
            if summary.has_open_sends {
                tracing::warn!(
                    task = %self.id,
                    "it has a send that is still open, and is in doubt"
                );
            }
            return Ok(None);
        };
        let FoldedTask {
            state,
            codec,
            position,
            reservation,
        } = reloaded?.into_folded();
        let is_chain_unchanged =
            matches!(&task.target, AppendTarget::After(last) if last.head == position.head);
        if !is_chain_unchanged {
            return Err(LedgerError::Fenced.into());
        }

        // No timer may fire ahead of the answers that came during the fold.
        let new_mail = std::iter::from_fn(|| self.mailbox.try_recv().ok());
        batch.extend(new_mail.take(MAILBOX_CAPACITY));
        let task = LoadedTask {
            state,
            codec,
            reservation,
            ..task
        };
        Ok(Some((task, batch)))
    }

    /// Waits until it is worth folding the task again, and returns the mail that has come, if any.
    async fn wait_without_state(
        &mut self,
        summary: &UnloadedSummary,
        has_seen_draining: bool,
    ) -> Vec<Mail> {
        let unloaded_at = Instant::now();
        let had_followers = self.has_followers();
        let max_sleep = if summary.is_dormant && had_followers {
            FOLLOWER_CHECK_INTERVAL
        } else {
            MAX_SLEEP
        };
        let shutdown_signal = self.runtime.shutdown.next_signal(has_seen_draining);
        let mut batch = Vec::new();
        loop {
            tokio::select! {
                biased;
                _ = self.mailbox.recv_many(&mut batch, MAILBOX_CAPACITY) => return batch,
                () = self.permits.wait_for_change() => return batch,
                () = shutdown_signal.cancelled() => return batch,
                () = sleep(sleep_time(summary.next_timer, max_sleep)) => {}
            }
            // A fold is costly, so the end of a sleep is not reason enough. A timer must be due, or
            // it may be time to park: the followers have gone, or the residency may have run out.
            let is_timer_due = summary.next_timer.is_some_and(|time| time <= now());
            let may_park = summary.is_dormant
                && !self.has_followers()
                && (had_followers || unloaded_at.elapsed() >= MAX_SLEEP);
            if is_timer_due || may_park {
                return batch;
            }
        }
    }
}

/// Waits out a store that fails, since giving up would put the task's open sends in doubt.
async fn reload_with_retries(
    runtime: &Arc<Runtime>,
    id: TaskId,
    footprint: usize,
) -> Result<Follower, RuntimeError> {
    loop {
        match Follower::reload(runtime, id, footprint).await {
            Err(RuntimeError::Ledger(LedgerError::Store(_))) => {}
            result => return result,
        }
        sleep(STORE_RETRY_INTERVAL).await;
    }
}
