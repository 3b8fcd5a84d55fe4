//! A task that only waits for a person is *parked*: a row with no owner, until its deadline or a letter wakes it.

use super::driver::{self, Origin};
use super::{Follower, Mail, Runtime, RuntimeError, locked, now, program_of};
use crate::base::{Moment, TaskId};
use crate::connectors;
use crate::ledger::OwnerId;
use crate::machine::{self, Admission, AttemptId, Duty, Input, Observation};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};

/// So many waiting tasks stay in memory, for so long, where a child that goes on by itself is soon noticed.
pub(super) const SEATS: usize = 256;
const LONGEST_SITTING: Duration = Duration::from_secs(600);
const WAKING_PAGE: u32 = 500;
const WAKING_PAUSE: Duration = Duration::from_millis(100);
const GLANCE_PAUSE: Duration = Duration::from_millis(500);
pub(super) const ROUND_PAUSE: Duration = Duration::from_secs(10);

/// A waiting task's leave to stay in memory.
#[derive(Default)]
pub(super) struct Seat(Option<(OwnedSemaphorePermit, Instant)>);

impl Seat {
    /// Takes one or keeps it, and says whether the task has one.
    pub(super) fn keep(&mut self, runtime: &Runtime) -> bool {
        let take = || Some((Arc::clone(&runtime.seats).try_acquire_owned().ok()?, Instant::now()));
        self.0 = self.0.take().or_else(take);
        self.0.as_ref().is_some_and(|(_, since)| since.elapsed() < LONGEST_SITTING)
    }
}

impl Runtime {
    /// Wakes the parked tasks that have a letter, or whose time has come.
    pub(super) async fn wake_parked(self: &Arc<Self>) -> Result<(), RuntimeError> {
        let letters = self.ledger.letters().await?.into_iter();
        let addressed = letters.filter(|letter| letter.to.owner == Some(OwnerId::NOBODY));
        addressed.filter_map(|letter| letter.to.chain.task()).for_each(|id| self.wake(id));
        let mut page = self.ledger.parked(now(), None, WAKING_PAGE).await?;
        while let Some(&last) = page.last().filter(|_| !self.is_draining()) {
            page.iter().filter_map(|parked| parked.chain.task()).for_each(|id| self.wake(id));
            sleep(WAKING_PAUSE).await;
            while locked(&self.live).len() > self.capacity.tasks && !self.is_draining() {
                sleep(WAKING_PAUSE).await;
            }
            page = self.ledger.parked(now(), Some(last), WAKING_PAGE).await?;
        }
        Ok(())
    }

    fn wake(self: &Arc<Self>, id: TaskId) {
        if !locked(&self.damaged).contains_key(&id) {
            driver::spawn(self, id, Origin::Parked);
        }
    }

    /// Goes round the parked tasks once, slowly, and wakes those whose children have news.
    pub(super) async fn make_round(self: &Arc<Self>) -> Result<(), RuntimeError> {
        let mut last = None;
        while let Some(parked) = self.ledger.parked(Moment(i64::MAX), last, 1).await?.pop() {
            last = Some(parked);
            if let Some(id) = parked.chain.task()
                && let Ok(Some(news)) = self.news_for(id).await
            {
                self.wake(id);
                // Whatever does not get through is found again in the next round.
                for ((attempt, seen), handle) in news.into_iter().zip(self.handle(id).iter().cycle()) {
                    let _ = handle.mail.try_send(Mail::Seen(attempt, seen));
                }
            }
            sleep(GLANCE_PAUSE).await;
        }
        Ok(())
    }

    /// What its children's tasks show, if that would change anything. So a look that finds nothing writes nothing.
    async fn news_for(
        self: &Arc<Self>,
        id: TaskId,
    ) -> Result<Option<Vec<(AttemptId, Vec<Observation>)>>, RuntimeError> {
        let (mut follower, _) = Follower::open(self, id).await?;
        follower.catch_up().await?;
        let (mut state, catalogue, mut news) = (follower.state, self.registry.catalogue(), Vec::new());
        let program = program_of(&state, &catalogue)?;
        for attempt in state.open_attempts().collect::<Vec<_>>() {
            let pin = state.pins[&state.child(attempt.0).agent];
            if let Some((Duty::Follow(remote), pinned)) = state.duty(attempt).zip(catalogue.pin(pin)) {
                let seen = connectors::glance(&self.lanes.to(pin, pinned), &remote).await;
                let inputs = seen.iter().map(|seen| Input::Seen(attempt, seen.clone())).collect();
                let decided = machine::decide(&mut state, &program, inputs, now(), &mut |_, _| Admission::Wait);
                news.extend((!decided.events.is_empty()).then_some((attempt, seen)));
            }
        }
        Ok((!news.is_empty()).then_some(news))
    }
}
