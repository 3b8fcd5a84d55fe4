//! Follows a remote task by reading it again and again.

use super::calls::RemoteTask;
use super::fetch::read;
use super::observations::{finished, is_over, news};
use super::silence::Contact;
use crate::connectors::CallContext;
use crate::connectors::clients::{FIRST_POLL, PollBackoff, SLOWEST_POLL};
use a2a_client::{Client, Delivery};
use a2a_types::{ErrorKind, TaskId};
use muster_core::machine::Observation;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

const SLOWEST_POLL_FOR_A_PERSON: Duration = Duration::from_secs(60);
/// For so long, JSON that is not A2A may be a proxy's, which is no reason to give up on the work.
const PATIENCE_WITH_BAD_JSON: Duration = Duration::from_secs(30);

pub(crate) struct Poller<'a, W> {
    client: &'a Client,
    turns: &'a Semaphore,
    witness: &'a W,
    id: TaskId,
    rhythm: PollBackoff<'a>,
    is_asking: bool,
    last_at_work: Instant,
    bad_since: Option<Instant>,
    contact: Contact,
}

impl<'a, W: CallContext> Poller<'a, W> {
    pub(crate) fn new(
        line: &RemoteTask<'a, W>,
        id: TaskId,
        rhythm: PollBackoff<'a>,
        is_asking: bool,
    ) -> Self {
        let (
            &RemoteTask {
                client,
                turns,
                witness,
                ..
            },
            last_at_work,
        ) = (line, Instant::now());
        Self {
            client,
            turns,
            witness,
            id,
            rhythm,
            is_asking,
            last_at_work,
            bad_since: None,
            contact: Contact::default(),
        }
    }

    pub(crate) async fn pause(&mut self) {
        if !self.is_asking {
            self.last_at_work = Instant::now();
        }
        let pause = self.rhythm.next(
            SLOWEST_POLL.max(pause_for_a_person(self.last_at_work)),
            self.witness.due(),
        );
        if self.rhythm.lane.may_push() {
            self.pause_until_pushed(pause).await
        } else {
            sleep(pause).await
        }
    }

    async fn pause_until_pushed(&self, longest: Duration) {
        if timeout(longest, self.witness.pushed()).await.is_ok() {
            self.rhythm.lane.has_pushed.store(true, Relaxed);
            // Pushes come in bursts, and one read does for all.
            sleep(FIRST_POLL).await;
        }
    }

    /// Reads the task once, and reports its news. If that is the last there will be, it is given instead.
    pub(crate) async fn look(&mut self) -> Option<Observation> {
        let Some(outcome) = read(self.client, self.turns, &self.id).await else {
            return self.fall_silent("the agent does not answer".into()).await;
        };
        let bad_since = self.bad_since.take().unwrap_or_else(Instant::now);
        let seen = match outcome {
            Ok(task) if is_over(&task) => return Some(finished(task)),
            Ok(task) => news(&task, &mut self.is_asking),
            Err(error) if error.kind() == Some(ErrorKind::TaskNotFound) => {
                vec![Observation::Missing]
            }
            Err(error) if error.delivery() != Delivery::Unreadable || error.is_page() => {
                return self.fall_silent(error.to_string()).await;
            }
            Err(error) if error.is_malformed() && bad_since.elapsed() < PATIENCE_WITH_BAD_JSON => {
                self.bad_since = Some(bad_since);
                return self.fall_silent(error.to_string()).await;
            }
            Err(error) => return Some(Observation::Unreadable(error.to_string())),
        };
        self.witness
            .report(seen.into_iter().chain(self.contact.regain()).collect())
            .await;
        None
    }

    /// The work may be going on all the same, so this is never the last news.
    async fn fall_silent(&mut self, cause: String) -> Option<Observation> {
        self.contact.lose(self.witness, cause).await;
        None
    }
}

/// The longer a person has been awaited, the less often the agent is asked whether it has gone on without one.
pub(crate) fn pause_for_a_person(since: Instant) -> Duration {
    SLOWEST_POLL_FOR_A_PERSON.min(since.elapsed() / 10)
}
