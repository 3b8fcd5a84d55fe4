//! Follows a remote task by reading it again and again.

use super::Witness;
use super::fetch::read;
use super::lanes::{FIRST_POLL, Rhythm, SLOWEST_POLL};
use super::line::Line;
use super::reading::{finished, is_over, news};
use crate::machine::Observation;
use a2a_client::{CallError, Client};
use a2a_types::{ErrorKind, TaskId};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

const SLOWEST_POLL_FOR_A_PERSON: Duration = Duration::from_secs(60);
/// One bad reply may be a proxy's error page, which is no reason to give up on the work.
const MAX_BAD_POLLS: u8 = 3;
/// Each is an event, so an agent that comes and goes must not add them without end.
const MAX_SILENCES: u8 = 10;

pub(super) struct Poller<'a, W> {
    client: &'a Client,
    turns: &'a Semaphore,
    witness: &'a W,
    id: TaskId,
    rhythm: Rhythm<'a>,
    is_asking: bool,
    last_at_work: Instant,
    bad: u8,
    is_silent: bool,
    silences: u8,
}

impl<'a, W: Witness> Poller<'a, W> {
    pub(super) fn new(line: &Line<'a, W>, id: TaskId, rhythm: Rhythm<'a>, is_asking: bool) -> Self {
        let (&Line { client, turns, witness, .. }, last_at_work) = (line, Instant::now());
        Self { client, turns, witness, id, rhythm, is_asking, last_at_work, bad: 0, is_silent: false, silences: 0 }
    }

    pub(super) async fn pause(&mut self) {
        if !self.is_asking {
            self.last_at_work = Instant::now();
        }
        let pause = self.rhythm.next(SLOWEST_POLL.max(pause_for_a_person(self.last_at_work)), self.witness.due());
        if self.rhythm.lane.may_push() { Box::pin(self.pause_until_pushed(pause)).await } else { sleep(pause).await }
    }

    async fn pause_until_pushed(&self, longest: Duration) {
        if timeout(longest, self.witness.pushed()).await.is_ok() {
            self.rhythm.lane.has_pushed.store(true, Relaxed);
            // Pushes come in bursts, and one read does for all.
            sleep(FIRST_POLL).await;
        }
    }

    /// Reads the task once, and reports its news. If that is the last there will be, it is given instead.
    pub(super) async fn look(&mut self) -> Option<Observation> {
        let Some(outcome) = read(self.client, self.turns, &self.id).await else {
            return Box::pin(self.fall_silent("the agent does not answer".into())).await;
        };
        let mut seen = Vec::new();
        match outcome {
            Ok(task) if is_over(&task) => return Some(finished(task)),
            Ok(task) => (self.bad, seen) = (0, news(&task, &mut self.is_asking)),
            Err(error) if error.kind() == Some(ErrorKind::TaskNotFound) => seen.push(Observation::Missing),
            Err(CallError::Malformed(_)) if self.bad + 1 < MAX_BAD_POLLS => self.bad += 1,
            Err(error @ (CallError::Malformed(_) | CallError::TooLarge { .. } | CallError::TooManyValues)) => {
                return Some(Observation::Unreadable(error.to_string()));
            }
            Err(error) => return Box::pin(self.fall_silent(error.to_string())).await,
        }
        if std::mem::take(&mut self.is_silent) {
            seen.insert(0, Observation::Silent(None));
        }
        self.witness.report(seen).await;
        None
    }

    /// The work may be going on all the same, so this is never the last news.
    async fn fall_silent(&mut self, cause: String) -> Option<Observation> {
        if !self.is_silent && self.silences < MAX_SILENCES {
            (self.is_silent, self.silences) = (true, self.silences + 1);
            let (task, child) = self.witness.ids();
            tracing::warn!(%task, %child, remote = ?self.id.as_str(), ?cause, "cannot read a child's task; trying on");
            self.witness.report(vec![Observation::Silent(Some(cause))]).await;
        }
        None
    }
}

/// The longer a person has been awaited, the less often the agent is asked whether it has gone on without one.
pub(super) fn pause_for_a_person(since: Instant) -> Duration {
    SLOWEST_POLL_FOR_A_PERSON.min(since.elapsed() / 10)
}
