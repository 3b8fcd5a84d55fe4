//! A large task that only waits lets go of its state. Its driver and its connectors stay, and it is folded again for news.

use super::mailbox::{MAILBOX, Mail};
use super::{Beginning, Driver, FOLLOWER_CHECK, LONGEST_SLEEP, RETRY_AFTER_FAILURE};
use crate::runtime::{Follower, Runtime, RuntimeError, now};
use muster_base::{Moment, TaskId};
use muster_core::machine::State;
use muster_ledger::{AppendTarget, LedgerError};
use std::sync::Arc;
use tokio::time::{Instant, sleep};

/// What a driver must still know of a task whose state it has let go of.
struct Outline {
    timer: Option<Moment>,
    /// It only waits for a person, and stays for as long as it has a seat or a follower.
    is_parked: bool,
    has_open_sends: bool,
    footprint: usize,
}

impl Outline {
    fn of(state: &State) -> Self {
        Self {
            timer: state.next_timer(),
            is_parked: state.is_parked(),
            has_open_sends: state.open_sends().next().is_some(),
            footprint: state.footprint(),
        }
    }
}

impl Driver {
    /// Gives the task again once there is something to decide, with its mail. `None` if the driver is to leave.
    pub(crate) async fn wait_unloaded(
        &mut self,
        task: Beginning,
        was_draining: bool,
    ) -> Result<Option<(Beginning, Vec<Mail>)>, RuntimeError> {
        let Beginning {
            state,
            codec,
            room,
            share,
            program,
            target,
            events,
            inputs,
            letters,
        } = task;
        let outline = Outline::of(&state);
        drop((state, codec, room));

        let mut mail = self.wait_for_news(&outline, was_draining).await;
        // On SQLite, leaving takes no commit.
        let has_nothing_to_say =
            mail.is_empty() && !outline.has_open_sends && self.runtime.ledger.cluster().is_none();
        if self.runtime.is_draining() && has_nothing_to_say {
            return Ok(None);
        }
        let Some(follower) = self
            .runtime
            .closed
            .run_until_cancelled(fold_again(&self.runtime, self.id, outline.footprint))
            .await
            .transpose()?
        else {
            if outline.has_open_sends {
                tracing::warn!(task = %self.id, "it has a send that is still open, and is in doubt");
            }
            return Ok(None);
        };
        let (state, codec, position, room) = follower.into_parts();
        if !matches!(&target, AppendTarget::After(last) if last.head == position.head) {
            return Err(LedgerError::Fenced.into());
        }
        // No timer may fire ahead of the answers that have come meanwhile.
        mail.extend(std::iter::from_fn(|| self.mailbox.try_recv().ok()).take(MAILBOX));
        Ok(Some((
            Beginning {
                state,
                codec,
                room,
                share,
                program,
                target,
                events,
                inputs,
                letters,
            },
            mail,
        )))
    }

    async fn wait_for_news(&mut self, outline: &Outline, was_draining: bool) -> Vec<Mail> {
        let (began, was_followed, mut mail) = (
            Instant::now(),
            self.commits.receiver_count() > 0,
            Vec::new(),
        );
        let longest = if outline.is_parked && was_followed {
            FOLLOWER_CHECK
        } else {
            LONGEST_SLEEP
        };
        let shutdown = if was_draining {
            &self.runtime.closed
        } else {
            &self.runtime.draining
        };
        loop {
            tokio::select! {
                biased;
                _ = self.mailbox.recv_many(&mut mail, MAILBOX) => return mail,
                () = self.places.room() => return mail,
                () = shutdown.cancelled() => return mail,
                () = sleep(outline.timer.map_or(longest, |time| time.since(now()).min(longest))) => {}
            }
            let may_park = self.commits.receiver_count() == 0
                && (was_followed || began.elapsed() >= LONGEST_SLEEP);
            if outline.timer.is_some_and(|time| time <= now()) || outline.is_parked && may_park {
                return mail;
            }
        }
    }
}

/// It waits out a store that fails, since giving up would put the open sends in doubt.
async fn fold_again(
    runtime: &Arc<Runtime>,
    id: TaskId,
    footprint: usize,
) -> Result<Follower, RuntimeError> {
    loop {
        match Follower::reload(runtime, id, footprint).await {
            Err(RuntimeError::Ledger(LedgerError::Store(_))) => {}
            outcome => return outcome,
        }
        sleep(RETRY_AFTER_FAILURE).await;
    }
}
