//! A task's events as its A2A callers are told them. They follow from the ledger alone, so every stream and webhook has
//! the same ones, under the same ids, before and after a restart.

use super::task;
use super::task::Parts;
use crate::service::TaskStateOps;
use a2a_server::Event;
use a2a_types::StreamResponse;
use muster_base::TaskId;
use muster_core::machine::{AttemptId, Event as Recorded, State};
use muster_engine::runtime::{Follower, RuntimeError};
use std::collections::VecDeque;

/// An id is the number of an event in the ledger times this, plus the place of the update among those that it gives.
/// The last place stands for a snapshot, which covers them all.
const PLACES: u64 = 4;

/// The wait that is shown, and whether the task has ended.
type Standing = (Option<(AttemptId, Option<usize>)>, bool);

pub(super) struct Updates {
    follower: Follower,
    /// As of the last whole record. What is over within one commit is never told.
    told: Standing,
    ready: VecDeque<Event>,
}

impl Updates {
    /// The id of the snapshot of a task that has just been made.
    pub(super) const FIRST: u64 = 2 * PLACES - 1;

    /// From the task's beginning.
    pub(super) async fn open(states: TaskStateOps<'_>, id: TaskId) -> Result<Self, RuntimeError> {
        Ok(Self::of(states.follow(id).await?))
    }

    fn of(follower: Follower) -> Self {
        Self {
            follower,
            told: (None, false),
            ready: VecDeque::new(),
        }
    }

    /// From now.
    pub(super) async fn current(
        states: TaskStateOps<'_>,
        id: TaskId,
    ) -> Result<Self, RuntimeError> {
        let (follower, _turn) = states.follow_to_fold(id).await?;
        let mut updates = Self::of(follower);
        updates.follower.catch_up().await?;
        updates.told = standing(updates.state());
        Ok(updates)
    }

    /// From just after the event with the id `last`. `None` if the task has not come so far.
    pub(super) async fn after(
        states: TaskStateOps<'_>,
        id: TaskId,
        last: u64,
    ) -> Result<Option<Self>, RuntimeError> {
        let (follower, _turn) = states.follow_to_fold(id).await?;
        let mut updates = Self::of(follower);
        while u64::from(updates.follower.seq()) < last / PLACES {
            let Some(event) = updates.follower.step().await? else {
                return Ok(None);
            };
            updates.take(&event, u64::from(updates.follower.seq()) == last / PLACES);
        }
        updates.ready.retain(|event| event.id > last);
        Ok((last >= Self::FIRST).then_some(updates))
    }

    pub(super) fn state(&self) -> &State {
        &self.follower.state
    }

    pub(super) fn snapshot_id(&self) -> u64 {
        u64::from(self.follower.seq()) * PLACES + PLACES - 1
    }

    pub(super) fn snapshot(&self, parts: Parts) -> Event {
        Event {
            id: self.snapshot_id(),
            body: StreamResponse::Task(task::snapshot(self.state(), parts)),
        }
    }

    /// Whether all that was in the ledger, when that was last read, has been told.
    pub(super) fn has_caught_up(&self) -> bool {
        self.ready.is_empty() && self.follower.is_caught_up()
    }

    /// Whether the task's end has been told.
    pub(super) fn is_over(&self) -> bool {
        self.told.1 && self.ready.is_empty()
    }

    /// The next update, however long it takes. `None` after the last, or if this process stops running tasks.
    pub(super) async fn next(&mut self) -> Result<Option<Event>, RuntimeError> {
        while self.ready.is_empty() && !self.told.1 {
            let Some(event) = self.follower.next().await? else {
                break;
            };
            self.take(&event, true);
        }
        Ok(self.ready.pop_front())
    }

    /// The next update, if it is in the ledger already. Unlike [`next`](Self::next), this wakes no parked task.
    pub(super) async fn next_known(&mut self) -> Result<Option<Event>, RuntimeError> {
        while self.ready.is_empty() && !self.told.1 {
            let Some(event) = self.follower.try_next().await? else {
                break;
            };
            self.take(&event, true);
        }
        Ok(self.ready.pop_front())
    }

    /// How many of the task's records there were when the ledger was last read.
    pub(super) fn records(&self) -> u32 {
        self.follower.position().head.length
    }

    fn take(&mut self, event: &Recorded, is_wanted: bool) {
        let state = &self.follower.state;
        let now = if self.follower.is_between_records() {
            standing(state)
        } else {
            self.told
        };
        let has_changed = std::mem::replace(&mut self.told, now) != now;
        if is_wanted {
            let updates = task::progress(state, event).into_iter().chain(
                has_changed
                    .then(|| task::standing(state))
                    .into_iter()
                    .flatten(),
            );
            let ids = u64::from(self.follower.seq()) * PLACES..;
            self.ready
                .extend(ids.zip(updates).map(|(id, body)| Event { id, body }));
        }
    }
}

fn standing(state: &State) -> Standing {
    (
        state.questions().shown().filter(|_| state.ending.is_none()),
        state.ending.is_some(),
    )
}
