//! The driver: the one Tokio task that runs a Muster task.
//!
//! The machine is pure: it takes inputs and gives events. The driver does everything around that.
//! It collects the inputs, commits the events, and keeps the calls to agents in line with the
//! committed state. Nobody else touches that state, so it needs no lock. Others reach the driver
//! through its [`mailbox`].
//!
//! # The loop
//!
//! [`Driver::drive`], in `main_loop.rs`, repeats five steps:
//!
//! 1. **Decide.** The machine gets the inputs that have come in, applies its decisions to the
//!    state, and returns them as events. Before it decides to send a message, it asks the task's
//!    [`TaskPermits`] for a permit. The state is now ahead of the ledger.
//! 2. **Commit.** The events go to the ledger in one append, which also says who owns the task from
//!    now on. If there is nothing to record, this step and the next are skipped.
//! 3. **Act.** Permits that are no longer needed go back. Connectors are started and stopped to
//!    match each attempt's duty (`calls.rs`). Drafts, followers and telemetry are updated.
//! 4. **Answer.** Readers are shown the state, and the senders of commands get their receipts.
//! 5. **Wait for mail**, or for a timer, a permit or a shutdown (`waiting.rs`). The mail becomes
//!    the inputs of the next decision.
//!
//! For example, a task with one child goes round like this. The first pass takes a permit, commits
//! `attempt_started`, and starts a connector, which sends the message. The connector mails the
//! agent's result. The second pass commits `attempt_ended` and the task's end, returns the permit,
//! and answers the caller. The task has settled, so the driver exits.
//!
//! # Starting and exiting
//!
//! [`spawn`] starts a driver for a task that is new, reopened, orphaned or parked. For the last
//! two, the driver first folds the task from the ledger, and its first commit claims it.
//!
//! The driver exits after step 4 if the task has settled or been [parked](parking), or if the
//! process is draining and no send is open. It exits at any point if the node's tenure ends, or if
//! a commit finds that another process owns the task. The driver of a large task may also stay,
//! but [drop the state](unloading) while it waits.
//!
//! The ledger releases no task that has a command in its inbox. If one came just before the task
//! settled, the driver goes from step 3 back to step 1 with it. So it does after it has told a
//! [redrive's news](redrives), which lets that task settle.
//!
//! # When the store fails
//!
//! A commit that fails may have gone through all the same, so the state can no longer be trusted.
//!
//! - If calls are open, dropping them would put their sends in doubt. So the driver keeps them, and
//!   tries the same commit each second (`commit.rs`). If that goes through, the loop carries on.
//! - With no calls, or if the first try turns out to have gone through, [`Driver::run`] drops the
//!   state and the calls. It waits a second, and then claims the task again as if it were an
//!   orphan.
//!
//! That is why there are two structs. [`Driver`] holds what outlasts such a restart, and
//! `DriverLoop` and [`LoadedTask`] hold what does not.
//!
//! # What must hold
//!
//! - From a decision until its commit, nothing is sent for it and no reader sees the state.
//! - After each commit, the running connectors are exactly those that the state calls for. So
//!   recovery needs no code of its own: it is the first pass of the same loop.
//! - An answer that has already arrived is decided on before a timer that is due. Otherwise a stall
//!   in this process would time out children that answered in time.
//! - Mail may be dropped unanswered. Whoever waits for an answer then goes to the ledger instead.

mod calls;
mod commit;
pub(super) mod loaded_task;
pub(super) mod mailbox;
mod main_loop;
mod offers;
pub(super) mod parking;
mod redrives;
mod reporter;
mod unloading;
mod waiting;

use super::limits::agent_limiters::UncountedWork;
use super::limits::permits::TaskPermits;
use super::{Runtime, RuntimeError, locked};
use loaded_task::LoadedTask;
use mailbox::{DriverHandle, MAILBOX_CAPACITY, Mail};
use muster_base::TaskId;
use muster_ledger::{InboxEntryId, LedgerError, OwnerId, Tenure};
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

/// How long a driver waits before it tries a failing store again.
const STORE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Gets the result of a driver's first commit. It is dropped unused if the driver makes none.
pub(crate) type FirstCommitSender = oneshot::Sender<Result<(), LedgerError>>;

/// Where a new driver gets its task from.
pub(crate) enum DriverStart {
    /// The task is in memory already, because it is new or is being reopened.
    Loaded(Box<LoadedTask>, FirstCommitSender),
    /// The task's owner has gone, and the driver folds it from the ledger. Its attempts may still
    /// be running at agents, although no limiter here has counted them.
    ///
    /// A driver also uses this to start over after a failure of the store. Its permits are still
    /// counted then.
    Orphan,
    /// The task is parked, and the driver folds it from the ledger.
    Parked,
}

/// The part of a driver that outlasts a failed commit. Starting over clears only `uncounted_work`,
/// `deferred_mail` and `applied_pause_entries`.
struct Driver {
    runtime: Arc<Runtime>,
    id: TaskId,
    mailbox: mpsc::Receiver<Mail>,
    /// The other end of `mailbox`, for the connectors.
    mail_sender: mpsc::Sender<Mail>,
    /// Signals each commit. Its receivers are the task's followers in this process.
    commits: watch::Sender<()>,
    /// The permits outlast a failed commit because the work at the agents does.
    permits: TaskPermits,
    /// Held for an orphan until `permits` has counted its running attempts.
    uncounted_work: Option<UncountedWork>,
    /// What the connectors reported while a commit was being retried.
    deferred_mail: Vec<Mail>,
    /// When the driver started, or last folded the task again after unloading it.
    loaded_at: Instant,
    /// The inbox entries that have paused or resumed the task, so that none is applied twice.
    applied_pause_entries: Vec<InboxEntryId>,
}

/// Starts a driver for a task. Returns false, and does nothing, if the task has one already.
pub(super) fn spawn(runtime: &Arc<Runtime>, id: TaskId, start: DriverStart) -> bool {
    let (mail_sender, mailbox) = mpsc::channel(MAILBOX_CAPACITY);
    let commits = watch::Sender::new(());
    match locked(&runtime.tasks.drivers).entry(id) {
        Entry::Occupied(_) => return false,
        Entry::Vacant(entry) => entry.insert(DriverHandle {
            mail: mail_sender.clone(),
            commits: commits.clone(),
        }),
    };
    let uncounted_work = match start {
        DriverStart::Orphan => Some(UncountedWork::new(&runtime.limiters)),
        DriverStart::Loaded(..) | DriverStart::Parked => None,
    };
    let driver = Driver {
        runtime: Arc::clone(runtime),
        id,
        mailbox,
        mail_sender,
        commits,
        permits: TaskPermits::new(runtime, id),
        uncounted_work,
        deferred_mail: Vec::new(),
        loaded_at: Instant::now(),
        applied_pause_entries: Vec::new(),
    };
    runtime.shutdown.drivers.spawn(driver.run(start));
    true
}

impl Driver {
    /// The driver's whole life: it drives the task, and starts over whenever the store fails.
    async fn run(mut self, mut start: DriverStart) {
        let Tenure { owner, ended } = self.runtime.ledger.lease.tenure();
        let mut has_logged_failure = false;
        loop {
            let result = tokio::select! {
                biased;
                // Once the node has been evicted, the task is an orphan like any other.
                () = ended.cancelled() => return,
                result = self.load_and_drive(owner, start) => result,
            };
            self.uncounted_work = None;
            self.deferred_mail.clear();
            self.applied_pause_entries.clear();

            match result {
                Err(RuntimeError::Ledger(LedgerError::Store(why))) => {
                    if !has_logged_failure {
                        tracing::error!(task = %self.id, "{why}");
                        has_logged_failure = true;
                    }
                    let may_start_over = self.back_off().await;
                    if !may_start_over {
                        return;
                    }
                    // The commit may or may not have gone through, so fold whatever is stored.
                    start = DriverStart::Orphan;
                }
                Err(damage @ RuntimeError::Damaged { .. }) => {
                    self.runtime.give_up_on(self.id, damage);
                    return;
                }
                // The driver is done, or the task is no longer this process's to run.
                Ok(()) | Err(_) => return,
            }
        }
    }

    async fn load_and_drive(
        &mut self,
        owner: OwnerId,
        start: DriverStart,
    ) -> Result<(), RuntimeError> {
        let (task, first_commit) = match start {
            DriverStart::Loaded(task, first_commit) => (*task, Some(first_commit)),
            DriverStart::Orphan | DriverStart::Parked => {
                let Some(task) = self.runtime.load_to_claim(self.id).await? else {
                    return Ok(());
                };
                (task, None)
            }
        };
        self.drive(owner, task, first_commit).await
    }

    /// Waits after a failure of the store. Mail is dropped meanwhile, so that its senders go to the
    /// ledger. Returns false if the process is draining.
    async fn back_off(&mut self) -> bool {
        let drop_mail = async { while self.mailbox.recv().await.is_some() {} };
        let wait = timeout(STORE_RETRY_INTERVAL, drop_mail);
        let draining = &self.runtime.shutdown.draining;
        draining.run_until_cancelled(wait).await.is_some()
    }

    /// Whether anyone in this process is waiting for the task's next commit.
    fn has_followers(&self) -> bool {
        self.commits.receiver_count() > 0
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // After a panic, resuming the task would only meet the same bug again.
        if std::thread::panicking() {
            let why = "a bug in Muster stopped its driver";
            let damage = RuntimeError::Damaged {
                task: self.id,
                seq: 0,
                why: why.into(),
            };
            self.runtime.give_up_on(self.id, damage);
        }
        locked(&self.runtime.tasks.drivers).remove(&self.id);
    }
}
