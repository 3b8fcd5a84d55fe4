//! Turns a task's events in the ledger into *updates*, the A2A events that its callers are sent.
//!
//! The updates and their ids follow from the ledger alone. So every stream and every webhook gets
//! the same ones, on any node and after a restart, and a caller can resume from the last id it saw.
//!
//! # Ids
//!
//! A ledger event may give updates of three kinds: progress, the result and the status. Each event
//! has a block of four ids, which starts at four times its number. Its updates take ids from the
//! start of the block. The last id stands for a snapshot after that event, which covers them all.
//!
//! For example, if event 5 completes a task, the result has the id 20, the status 21, and a
//! snapshot 23.

use super::task::{self, SnapshotOptions};
use crate::service::TaskStateOps;
use a2a_server::Event as Update;
use a2a_types::StreamResponse;
use muster_base::TaskId;
use muster_core::machine::views::ShownWait;
use muster_core::machine::{Event, State};
use muster_engine::runtime::{Follower, RuntimeError};
use std::collections::VecDeque;

const IDS_PER_EVENT: u64 = 4;

/// The id of the snapshot of a task that has just been created. No update has a lower one.
pub(super) const FIRST_SNAPSHOT_ID: u64 = snapshot_id_after(1);

const fn snapshot_id_after(event_number: u64) -> u64 {
    (event_number + 1) * IDS_PER_EVENT - 1
}

/// The part of a task's state that callers get a status update for whenever it changes.
#[derive(Clone, Copy, Default, PartialEq)]
struct VisibleStatus {
    /// The wait for a person that callers are shown.
    wait: Option<ShownWait>,
    has_ended: bool,
}

impl VisibleStatus {
    fn of(state: &State) -> Self {
        let has_ended = state.ending.is_some();
        let wait = if has_ended {
            None
        } else {
            state.questions().shown()
        };
        Self { wait, has_ended }
    }
}

/// Reads one task's updates in order. It keeps the task's state in memory until it is dropped.
pub(super) struct UpdateReader {
    follower: Follower,
    /// As of the last whole record. So callers never hear of a wait that began and ended within one
    /// commit.
    status: VisibleStatus,
    /// The updates of the last event that have not been returned yet.
    pending: VecDeque<Update>,
}

/// Making a reader.
impl UpdateReader {
    /// A reader of all the updates since the task was created.
    pub(super) async fn from_start(
        states: TaskStateOps<'_>,
        task: TaskId,
    ) -> Result<Self, RuntimeError> {
        Ok(Self::new(states.follow(task).await?))
    }

    /// A reader of the updates that are still to come.
    pub(super) async fn from_now(
        states: TaskStateOps<'_>,
        task: TaskId,
    ) -> Result<Self, RuntimeError> {
        let (follower, _fold_guard) = states.follow_to_fold(task).await?;
        let mut reader = Self::new(follower);
        reader.follower.catch_up().await?;
        reader.status = VisibleStatus::of(reader.state());
        Ok(reader)
    }

    /// A reader of the updates after the one with `last_id`. `None` if the task has not come so
    /// far, or if the id is lower than any update's.
    pub(super) async fn after(
        states: TaskStateOps<'_>,
        task: TaskId,
        last_id: u64,
    ) -> Result<Option<Self>, RuntimeError> {
        let (follower, _fold_guard) = states.follow_to_fold(task).await?;
        let mut reader = Self::new(follower);
        let last_event_number = last_id / IDS_PER_EVENT;
        while reader.event_number() < last_event_number {
            let Some(event) = reader.follower.step().await? else {
                return Ok(None);
            };
            if reader.event_number() == last_event_number {
                // The caller may have seen only some of this event's updates.
                reader.queue_updates(&event);
            } else {
                reader.refresh_status();
            }
        }
        reader.pending.retain(|update| update.id > last_id);
        Ok((last_id >= FIRST_SNAPSHOT_ID).then_some(reader))
    }

    fn new(follower: Follower) -> Self {
        Self {
            follower,
            status: VisibleStatus::default(),
            pending: VecDeque::new(),
        }
    }
}

/// Advancing it.
impl UpdateReader {
    /// Waits for the next update. `None` after the last, or if this process stops running tasks.
    pub(super) async fn next(&mut self) -> Result<Option<Update>, RuntimeError> {
        while self.needs_an_event()
            && let Some(event) = self.follower.next().await?
        {
            self.queue_updates(&event);
        }
        Ok(self.pending.pop_front())
    }

    /// The next update, if its event is in the ledger already. Unlike [`Self::next`], this does not
    /// wake a parked task.
    pub(super) async fn try_next(&mut self) -> Result<Option<Update>, RuntimeError> {
        while self.needs_an_event()
            && let Some(event) = self.follower.try_next().await?
        {
            self.queue_updates(&event);
        }
        Ok(self.pending.pop_front())
    }

    fn needs_an_event(&self) -> bool {
        self.pending.is_empty() && !self.status.has_ended
    }

    /// Queues the updates for the event that the follower has just folded.
    fn queue_updates(&mut self, event: &Event) {
        let status_before = self.status;
        self.refresh_status();
        let progress = task::progress_update(self.state(), event);
        let transition = if self.status == status_before {
            Vec::new()
        } else {
            task::transition_updates(self.state())
        };
        let first_id = self.event_number() * IDS_PER_EVENT;
        for (id, body) in (first_id..).zip(progress.into_iter().chain(transition)) {
            self.pending.push_back(Update { id, body });
        }
    }

    fn refresh_status(&mut self) {
        if self.follower.is_between_records() {
            self.status = VisibleStatus::of(self.state());
        }
    }
}

/// Where it has got to.
impl UpdateReader {
    /// The task's state after the last event that was folded.
    pub(super) fn state(&self) -> &State {
        &self.follower.state
    }

    /// That state as an update.
    pub(super) fn snapshot(&self, options: SnapshotOptions) -> Update {
        Update {
            id: self.snapshot_id(),
            body: StreamResponse::Task(task::snapshot(self.state(), options)),
        }
    }

    pub(super) fn snapshot_id(&self) -> u64 {
        snapshot_id_after(self.event_number())
    }

    /// How many records the task had when the ledger was last read.
    pub(super) fn known_records(&self) -> u32 {
        self.follower.position().head.length
    }

    /// Whether every update from the known records has been returned.
    pub(super) fn is_caught_up(&self) -> bool {
        self.pending.is_empty() && self.follower.is_caught_up()
    }

    /// Whether the task has ended, and its last update has been returned.
    pub(super) fn is_finished(&self) -> bool {
        self.status.has_ended && self.pending.is_empty()
    }

    /// The number of the last event that was folded.
    fn event_number(&self) -> u64 {
        u64::from(self.follower.seq())
    }
}
