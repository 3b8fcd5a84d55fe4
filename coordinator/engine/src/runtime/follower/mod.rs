//! A [`Follower`] reads a task from the ledger, and folds its events into a state of its own.
//!
//! It goes at its own pace, so a slow reader holds up nobody, and it works wherever the task runs.
//! Subscriptions, webhooks and audits use one to see each event. A driver uses one to load a task.
//!
//! A follower knows how long the chain was when it last looked. Its ways to advance differ in what
//! they do when they reach that end:
//!
//! | Method                 | Folds      | At the known end                       |
//! |------------------------|------------|----------------------------------------|
//! | [`Follower::step`]     | One event  | Stops                                  |
//! | [`Follower::catch_up`] | All events | Stops                                  |
//! | [`Follower::try_next`] | One event  | Looks at the ledger once more          |
//! | [`Follower::next`]     | One event  | Waits, and resumes the task if need be |

mod changes;
mod first_page;
mod reader;
mod sampler;

pub use sampler::Sampler;

use super::{MemoryReservation, Runtime, RuntimeError};
use muster_base::TaskId;
use muster_core::machine::{Event, EventCodec, State};
use muster_ledger::ChainPosition;
use reader::{EventReader, RecordPage};
use std::sync::Arc;
use tokio::sync::OwnedMutexGuard;

pub struct Follower {
    pub state: State,
    reader: EventReader,
    /// The memory that `state` takes.
    reservation: MemoryReservation,
}

/// What to do about a large task while there is no memory for it.
#[derive(Clone, Copy)]
pub(super) enum WhenMemoryIsFull {
    /// For background work.
    Wait,
    /// For a caller, who waits a few seconds and is then told to try again.
    FailSoon,
}

/// While this is kept, no other task with several pages of records is folded. It is `None` for a
/// task that has only one page.
pub(super) type LongFoldGuard = Option<OwnedMutexGuard<()>>;

/// What a driver needs from a follower in order to go on writing the task.
pub(super) struct FoldedTask {
    pub state: State,
    pub codec: EventCodec,
    pub position: ChainPosition,
    pub reservation: MemoryReservation,
}

/// Making a follower.
impl Follower {
    /// A follower that has folded the task's first event, and that event.
    pub async fn open(runtime: &Arc<Runtime>, id: TaskId) -> Result<(Self, Event), RuntimeError> {
        let first = first_page::read(runtime, id, WhenMemoryIsFull::FailSoon).await?;
        Self::begin(runtime, id, first.page, first.reservation).await
    }

    /// As [`Self::open`], for a caller that goes on to fold much of the task without a pause. It
    /// should keep the guard until it has done so.
    pub async fn open_to_fold(
        runtime: &Arc<Runtime>,
        id: TaskId,
    ) -> Result<(Self, LongFoldGuard), RuntimeError> {
        let (follower, _first_event, guard) = Self::open_to_read(runtime, id).await?;
        Ok((follower, guard))
    }

    /// As [`Self::open_to_fold`], for a caller that needs the first event too.
    pub async fn open_to_read(
        runtime: &Arc<Runtime>,
        id: TaskId,
    ) -> Result<(Self, Event, LongFoldGuard), RuntimeError> {
        let first = first_page::read(runtime, id, WhenMemoryIsFull::FailSoon).await?;
        let (follower, event) = Self::begin(runtime, id, first.page, first.reservation).await?;
        Ok((follower, event, first.long_fold))
    }

    /// A follower that has folded all that there is.
    pub(super) async fn load(
        runtime: &Arc<Runtime>,
        id: TaskId,
        when_full: WhenMemoryIsFull,
    ) -> Result<Self, RuntimeError> {
        let first = first_page::read(runtime, id, when_full).await?;
        let (mut follower, _) = Self::begin(runtime, id, first.page, first.reservation).await?;
        let _long_fold = first.long_fold;
        follower.catch_up().await?;
        Ok(follower)
    }

    /// As [`Self::load`], for a task that was unloaded, and whose footprint is therefore known. It
    /// waits for memory for as long as that takes.
    pub(super) async fn reload(
        runtime: &Arc<Runtime>,
        id: TaskId,
        footprint: usize,
    ) -> Result<Self, RuntimeError> {
        let reservation = runtime.memory.states.reserve(footprint).await;
        let page = RecordPage::read(runtime, id, 0).await?;
        let (mut follower, _) = Self::begin(runtime, id, page, reservation).await?;
        follower.catch_up().await?;
        Ok(follower)
    }

    /// Folds the first event of the task's first page, and returns that event too.
    async fn begin(
        runtime: &Arc<Runtime>,
        id: TaskId,
        page: RecordPage,
        reservation: MemoryReservation,
    ) -> Result<(Self, Event), RuntimeError> {
        let mut reader = EventReader::open(runtime, id, page).await?;
        let Some(first_event) = reader.read().await? else {
            return Err(reader.next_record_missing());
        };
        let state = State::begin(id, &first_event).map_err(|why| reader.record_damaged(why))?;
        let follower = Self {
            state,
            reader,
            reservation,
        };
        Ok((follower, first_event))
    }
}

/// Advancing it.
impl Follower {
    /// Folds the next event that is known to be there. `None` at the known end of the chain.
    pub async fn step(&mut self) -> Result<Option<Event>, RuntimeError> {
        let Some(event) = self.reader.read().await? else {
            return Ok(None);
        };
        self.apply(&event)?;
        Ok(Some(event))
    }

    /// Folds the next event, if it is in the ledger by now.
    pub async fn try_next(&mut self) -> Result<Option<Event>, RuntimeError> {
        if let Some(event) = self.step().await? {
            return Ok(Some(event));
        }
        self.reader.refresh().await?;
        self.step().await
    }

    /// Folds the next event. It waits for one, and resumes the task if its owner has died. `None`
    /// once the task has settled, or this process has stopped running tasks.
    pub async fn next(&mut self) -> Result<Option<Event>, RuntimeError> {
        loop {
            let event = self.step().await?;
            if event.is_some() || self.state.settled {
                return Ok(event);
            }
            let runtime = Arc::clone(&self.reader.runtime);
            let commits = runtime.subscribe_to_commits(self.reader.id);
            self.reader.refresh().await?;
            if self.reader.has_buffered_records() {
                continue;
            }
            // The task's driver may need this memory in order to go on, so waiting for the driver
            // with the reservation in hand could deadlock.
            self.reservation.resize(0);
            let is_process_running = runtime.wait_for_change(commits, self.position()).await?;
            if !is_process_running {
                return Ok(None);
            }
        }
    }

    /// Folds every event that is known to be there.
    pub async fn catch_up(&mut self) -> Result<(), RuntimeError> {
        while self.reader.fill_buffer().await? {
            if self.reader.is_buffer_slow_to_decode() {
                let runtime = Arc::clone(&self.reader.runtime);
                runtime.run_blocking(|| self.fold_buffered()).await?;
            } else {
                self.fold_buffered()?;
            }
        }
        Ok(())
    }

    /// Folds what has been committed since the follower caught up.
    pub(super) async fn fold_new_records(&mut self) -> Result<(), RuntimeError> {
        self.reader.refresh().await?;
        self.catch_up().await
    }

    fn fold_buffered(&mut self) -> Result<(), RuntimeError> {
        while let Some(event) = self.reader.next_buffered()? {
            self.apply(&event)?;
        }
        Ok(())
    }

    fn apply(&mut self, event: &Event) -> Result<(), RuntimeError> {
        self.state
            .apply(event)
            .map_err(|why| self.reader.record_damaged(why))?;
        if self.is_between_records() {
            // The reservation only grows, since it may have been made for events still to come.
            let bytes = self
                .state
                .memory()
                .footprint()
                .max(self.reservation.bytes());
            self.reservation.resize(bytes);
        }
        Ok(())
    }
}

/// Where it has got to.
impl Follower {
    /// The number of the last event that was folded, counted from 1.
    pub fn seq(&self) -> u32 {
        self.reader.events_read
    }

    /// The chain as it was when the follower last looked. It may not have folded that far yet.
    pub fn position(&self) -> ChainPosition {
        self.reader.position
    }

    /// Whether the last event that was folded is the last of its record.
    pub fn is_between_records(&self) -> bool {
        self.reader.is_between_records()
    }

    /// Whether every event that is known to be there has been folded.
    pub fn is_caught_up(&self) -> bool {
        self.reader.is_at_known_end()
    }

    /// This gives the reservation back, so the caller may go on to load other tasks.
    pub fn into_state(self) -> State {
        self.state
    }

    /// For a caller that goes on to hold `copies` things of the state's size. It must drop the
    /// reservation before it loads another task, or waits for a client.
    pub fn into_reserved_state(mut self, copies: usize) -> (State, MemoryReservation) {
        let bytes = copies * self.state.memory().footprint();
        self.reservation.resize(bytes);
        (self.state, self.reservation)
    }

    /// The follower must have caught up.
    pub(super) fn into_folded(self) -> FoldedTask {
        FoldedTask {
            state: self.state,
            codec: self.reader.codec,
            position: self.reader.position,
            reservation: self.reservation,
        }
    }
}
