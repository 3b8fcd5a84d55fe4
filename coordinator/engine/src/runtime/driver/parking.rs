//! A task that only waits for a person is *parked*: a row with no owner, until its deadline or a letter wakes it.

use super::Origin;
use crate::connectors;
use crate::runtime::follower::WithoutRoom;
use crate::runtime::{Follower, Runtime, RuntimeError, locked, now, program_of};
use muster_base::{Moment, TaskId};
use muster_core::machine;
use muster_core::machine::{Admission, AttemptId, Duty, Input, State};
use muster_ledger::OwnerId;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout};

/// So many waiting tasks stay in memory, for so long, where a child that goes on by itself is soon noticed.
pub(crate) const SEATS: usize = 256;
const LONGEST_SITTING: Duration = Duration::from_secs(600);
const WAKING_PAGE: u32 = 500;
const WAKING_PAUSE: Duration = Duration::from_millis(10);
const WAKING_PATIENCE: Duration = Duration::from_secs(1);
const GLANCE_PAUSE: Duration = Duration::from_millis(500);
const GLANCE_PATIENCE: Duration = Duration::from_secs(5);
pub(crate) const ROUND_PAUSE: Duration = Duration::from_secs(10);

/// A waiting task's leave to stay in memory.
#[derive(Default)]
pub(crate) struct Seat(Option<(OwnedSemaphorePermit, Instant)>);

impl Seat {
    /// Takes one or keeps it, and says whether the task has one.
    pub(crate) fn keep(&mut self, runtime: &Runtime) -> bool {
        let take = || {
            Some((
                Arc::clone(&runtime.seats).try_acquire_owned().ok()?,
                Instant::now(),
            ))
        };
        self.0 = self.0.take().or_else(take);
        self.0
            .as_ref()
            .is_some_and(|(_, since)| since.elapsed() < LONGEST_SITTING)
    }
}

impl Runtime {
    /// Wakes the parked tasks that have a letter, or whose time has come.
    pub(crate) async fn wake_parked(self: &Arc<Self>) -> Result<(), RuntimeError> {
        let letters = self.ledger.inbox_of_owner(OwnerId::PARKED).await?;
        letters
            .iter()
            .filter_map(|letter| self.in_my_share(letter.to.chain))
            .for_each(|id| self.wake(id));
        let mut page = self.ledger.parked(now(), None, WAKING_PAGE).await?;
        while let Some(&last) = page.last().filter(|_| !self.is_draining()) {
            let (ids, began) = (
                || {
                    page.iter()
                        .filter_map(|parked| self.in_my_share(parked.chain))
                },
                Instant::now(),
            );
            ids().for_each(|id| self.wake(id));
            // The next page waits a while for this one to settle, so that a crowd does not come into memory at once.
            while began.elapsed() < WAKING_PATIENCE
                && ids().any(|id| locked(&self.live).contains_key(&id))
            {
                sleep(WAKING_PAUSE).await;
            }
            page = self.ledger.parked(now(), Some(last), WAKING_PAGE).await?;
        }
        Ok(())
    }

    fn wake(self: &Arc<Self>, id: TaskId) {
        self.take_up(id, Origin::Parked);
    }

    /// Goes round the parked tasks once, slowly, and wakes those whose children have news.
    pub(crate) async fn make_round(self: &Arc<Self>) -> Result<(), RuntimeError> {
        let mut last = None;
        while self.ledger.lease.is_leader()
            && let Some(parked) = self.ledger.parked(Moment(i64::MAX), last, 1).await?.pop()
        {
            last = Some(parked);
            if let Some(id) = parked.chain.task() {
                self.wake_if_there_is_news(id).await;
            }
            sleep(GLANCE_PAUSE).await;
        }
        Ok(())
    }

    pub(crate) async fn wake_if_there_is_news(self: &Arc<Self>, id: TaskId) {
        let is_parked = self
            .position(id)
            .await
            .is_ok_and(|position| position.owner == Some(OwnerId::PARKED));
        if is_parked && self.has_news(id).await.unwrap_or(true) {
            self.wake(id);
        }
    }

    /// It asks the machine and throws the answer away, so that a look which finds nothing writes nothing.
    async fn has_news(self: &Arc<Self>, id: TaskId) -> Result<bool, RuntimeError> {
        let follower = Follower::load(self, id, WithoutRoom::Wait).await?;
        let (inputs, mut state) = (self.glance(&follower.state).await, follower.state);
        let program = program_of(&state, &self.registry.catalogue())?;
        Ok(
            !machine::decide(&mut state, &program, inputs, now(), &mut |_| {
                Admission::Draining
            })
            .events
            .is_empty(),
        )
    }

    /// What the tasks of its waiting children show now, as far as their agents answer soon.
    pub(crate) async fn glance(&self, state: &State) -> Vec<Input> {
        let catalogue = self.registry.catalogue();
        let look = async |attempt: AttemptId| {
            let (Duty::Follow(remote), way) = (
                state.duty(attempt)?,
                self.lanes.way(&catalogue, state, attempt)?,
            ) else {
                return None;
            };
            let seen = timeout(GLANCE_PATIENCE, connectors::glance(&way, &remote))
                .await
                .ok()?;
            Some(seen.into_iter().map(move |seen| Input::Seen(attempt, seen)))
        };
        let mut looks = Vec::new();
        for attempt in state.open_attempts() {
            looks.push(look(attempt));
        }
        futures::future::join_all(looks)
            .await
            .into_iter()
            .flatten()
            .flatten()
            .collect()
    }
}
