//! Reads a task's committed state, now or once it meets a condition.
//!
//! If the task has a driver in this process, the driver shows its own state, which costs no read.
//! Otherwise, or if that driver exits first, a [`Follower`] folds the task from the ledger.

use super::driver::mailbox::{self, Mail, StateReader};
use super::follower::WhenMemoryIsFull;
use super::{Follower, LARGE_BYTES, Runtime, RuntimeError};
use muster_base::TaskId;
use muster_core::machine::{self, AttemptId, State};
use std::pin::pin;
use std::sync::Arc;
use tokio::sync::oneshot;

/// Making a view of a state with this footprint, in bytes, takes too long for an async thread.
const BLOCKING_VIEW_BYTES: usize = 1 << 20;

/// A condition on a task's state that a reader can wait for.
#[derive(Clone, Copy, PartialEq)]
pub enum WaitUntil {
    /// No wait: any state meets this.
    Now,
    /// The task has ended, or waits for a person.
    EndedOrWaiting,
    Ended,
    /// This attempt no longer waits for an operator, or the task has settled all the same.
    Resolved(AttemptId),
    /// The attempt's question with this number is no longer open.
    Answered {
        attempt: AttemptId,
        question: usize,
    },
    /// The ledger records that a person has been told of a withdrawn question.
    WithdrawalReported,
    /// This approval is no longer pending.
    Decided(machine::ApprovalNo),
    /// The task is paused (`true`) or not paused (`false`), or it has settled.
    PauseIs(bool),
    /// The task has settled, or only waits for a person, a signal or the end of a long sleep.
    AtRest,
}

impl WaitUntil {
    pub fn is_met_by(self, state: &State) -> bool {
        match self {
            Self::Now => true,
            Self::EndedOrWaiting => state.ending.is_some() || state.is_waiting(),
            Self::Ended => state.ending.is_some(),
            Self::Resolved(attempt) => !state.resolutions().is_resolvable(attempt) || state.settled,
            Self::Answered { attempt, question } => state
                .questions()
                .open(attempt)
                .is_none_or(|open| open.number != question),
            Self::WithdrawalReported => !state.waits.was_withdrawn || state.ending.is_some(),
            Self::Decided(number) => state
                .approvals
                .get(number.0)
                .is_none_or(|approval| approval.state != machine::ApprovalState::Pending),
            Self::PauseIs(is_paused) => state.pause.is_some() == is_paused || state.settled,
            Self::AtRest => state.settled || state.is_dormant(),
        }
    }
}

impl Runtime {
    /// Waits until the task's committed state meets `until`, wherever the task runs, and returns
    /// what `view` makes of that state.
    ///
    /// The wait also ends if the task settles or this process shuts down. So `view` may be shown a
    /// state that does not meet `until`.
    pub async fn inspect<T: Send + 'static>(
        self: &Arc<Self>,
        id: TaskId,
        until: WaitUntil,
        view: impl Fn(&State) -> T + Clone + Send + 'static,
    ) -> Result<T, RuntimeError> {
        if let Some(sender) = self.tasks.driver(id).map(|driver| driver.mail) {
            let (reply, replied) = oneshot::channel();
            let reader = reply_when(until, view.clone(), reply);
            let request = mailbox::request(sender, Mail::Inspect(reader), replied);
            // While the database is lost, another node may have taken the task over, so a read of
            // the present state fails. A reader who is waiting anyway can wait the outage out.
            let viewed = if until == WaitUntil::Now {
                self.ledger.lease.unless_lost(request).await?
            } else {
                request.await
            };
            if let Some(viewed) = viewed {
                return Ok(viewed);
            }
        }

        let follower = self.follow_until(id, until).await?;
        if follower.state.memory().footprint() < BLOCKING_VIEW_BYTES {
            return Ok(view(&follower.state));
        }
        Ok(self.run_blocking(move || view(&follower.state)).await)
    }

    /// Folds the task from the ledger until it meets `until` or settles, or the process shuts down.
    async fn follow_until(
        self: &Arc<Self>,
        id: TaskId,
        until: WaitUntil,
    ) -> Result<Follower, RuntimeError> {
        let mut follower = Follower::load(self, id, WhenMemoryIsFull::FailSoon).await?;
        let must_wait = |state: &State| !until.is_met_by(state) && !state.settled;

        // A large state is dropped during a long wait, and folded again when there are new records.
        let mut is_process_running = true;
        while follower.state.memory().footprint() >= LARGE_BYTES && must_wait(&follower.state) {
            if !is_process_running {
                return Ok(follower);
            }
            let mut more_records =
                pin!(self.wait_for_more_records(id, follower.position().head.length));
            tokio::select! {
                result = &mut more_records => {
                    is_process_running = result?;
                    follower.fold_new_records().await?;
                }
                () = self.memory.wait_until_unload_due(&follower.state) => {
                    let footprint = follower.into_state().memory().footprint();
                    is_process_running = more_records.await?;
                    follower = Follower::reload(self, id, footprint).await?;
                }
            }
        }

        // A small state is kept, and follows event by event.
        loop {
            let is_met = follower.is_between_records() && until.is_met_by(&follower.state);
            if is_met || follower.next().await?.is_none() {
                break;
            }
        }
        // Nobody should see half of a commit. For example, a task may end and settle in one.
        follower.catch_up().await?;
        Ok(follower)
    }
}

/// A reader that sends the view of the first state that meets `until`.
fn reply_when<T: Send + 'static>(
    until: WaitUntil,
    view: impl Fn(&State) -> T + Send + 'static,
    reply: oneshot::Sender<T>,
) -> StateReader {
    let mut unsent_reply = Some(reply);
    Box::new(move |state| {
        if let Some(reply) = unsent_reply.take_if(|_| until.is_met_by(state)) {
            let _ = reply.send(view(state));
        }
        // The reader is done once it has replied, or once nobody waits for the reply.
        unsent_reply.as_ref().is_none_or(oneshot::Sender::is_closed)
    })
}
