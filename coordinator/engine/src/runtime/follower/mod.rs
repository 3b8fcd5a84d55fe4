//! Reads a task from the ledger, event by event. It keeps its own state and its own pace, so it holds up no one.

use super::limits::memory_pool::Room;
use super::{Runtime, RuntimeError, records};
use muster_base::TaskId;
use muster_core::machine::{Event, EventCodec, State, footprint_of_text};
use muster_ledger::{ChainPosition, Head, Record};
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::sync::watch;

/// Records of this many bytes, or a state of this footprint, are too much work for the runtime's own threads.
const LONG_PAGE: usize = 32 << 10;
pub(super) const LONG_WORK: usize = 1 << 20;

pub struct Follower {
    pub state: State,
    reader: Reader,
    room: Room,
}

struct Reader {
    runtime: Arc<Runtime>,
    id: TaskId,
    position: ChainPosition,
    head: Head,
    page: VecDeque<Record>,
    codec: EventCodec,
    /// What is left of the last record, and how many events have been given out.
    events: std::vec::IntoIter<Event>,
    given: u32,
}

/// What to do about a large task while there is no memory for it.
#[derive(Clone, Copy)]
pub(super) enum WithoutRoom {
    Wait,
    FailSoon,
}

/// While it is kept, no other task with several pages of records is folded.
pub(super) type LongFold = Option<tokio::sync::OwnedMutexGuard<()>>;

impl Reader {
    /// Has the next event at hand, as far as the chain reached when it was last looked at. False if there is none.
    async fn fetch(&mut self) -> Result<bool, RuntimeError> {
        if !self.events.as_slice().is_empty() {
            return Ok(true);
        } else if self.head.length >= self.position.head.length {
            return Ok(false);
        }
        if self.page.is_empty() {
            let page = self
                .runtime
                .ledger
                .records(self.position, self.head.length)
                .await?;
            self.accept(self.position, page).await?;
        }
        if self.page.is_empty() {
            Err(self.damaged(1, "the record is missing"))
        } else {
            Ok(true)
        }
    }

    /// Takes the records that follow `head`, unless the task has been erased meanwhile.
    async fn accept(
        &mut self,
        position: ChainPosition,
        page: Vec<Record>,
    ) -> Result<(), RuntimeError> {
        let is_bare = |record: &Record| {
            record.payload.is_none() && (record.digest.is_some() || position.erased)
        };
        if page.iter().any(is_bare) && self.runtime.position(self.id).await?.erased {
            return Err(RuntimeError::Erased(self.id));
        }
        (self.position, self.page) = (position, page.into());
        Ok(())
    }

    /// The next event of those that are at hand.
    fn next_at_hand(&mut self) -> Result<Option<Event>, RuntimeError> {
        while self.events.as_slice().is_empty() {
            let Some(record) = self.page.pop_front() else {
                return Ok(None);
            };
            self.events =
                records::decode(self.id, &mut self.head, &mut self.codec, &record)?.into_iter();
        }
        self.given += 1;
        Ok(self.events.next())
    }

    /// Whether the next event takes long to read.
    fn is_next_long(&self) -> bool {
        self.events.as_slice().is_empty()
            && self
                .page
                .front()
                .is_some_and(|record| record.size() >= LONG_PAGE)
    }

    async fn read(&mut self) -> Result<Option<Event>, RuntimeError> {
        while self.fetch().await? {
            let event = if self.is_next_long() {
                Arc::clone(&self.runtime)
                    .aside(|| self.next_at_hand())
                    .await?
            } else {
                self.next_at_hand()?
            };
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }

    /// Looks at the chain again. Everything that was known of it must have been read.
    async fn refresh(&mut self) -> Result<(), RuntimeError> {
        let news = self
            .runtime
            .ledger
            .position_and_records(self.id.into(), self.head.length)
            .await?;
        let (position, page) = news.ok_or(RuntimeError::NotFound(self.id))?;
        self.accept(position, page).await
    }

    fn damaged(&self, ahead: u32, why: impl ToString) -> RuntimeError {
        RuntimeError::Damaged(self.id, self.head.length + ahead, why.to_string())
    }
}

impl Runtime {
    pub async fn position(&self, id: TaskId) -> Result<ChainPosition, RuntimeError> {
        self.ledger
            .position(id.into())
            .await?
            .ok_or(RuntimeError::NotFound(id))
    }

    async fn wait_for_room<T>(
        &self,
        policy: WithoutRoom,
        wait: impl Future<Output = T>,
    ) -> Result<T, RuntimeError> {
        match policy {
            WithoutRoom::Wait => Ok(wait.await),
            WithoutRoom::FailSoon => self.memory.soon(wait).await,
        }
    }

    /// A task's first page of records, with room to fold it. The page is not kept while it waits for that.
    async fn first_page(
        &self,
        id: TaskId,
        policy: WithoutRoom,
    ) -> Result<(ChainPosition, Vec<Record>, Room, LongFold), RuntimeError> {
        let mut granted = None;
        loop {
            let turn = self.memory.first_reads.acquire().await;
            let (position, page) = self
                .ledger
                .position_and_records(id.into(), 0)
                .await?
                .ok_or(RuntimeError::NotFound(id))?;
            let payloads = page.iter().filter_map(|record| record.payload.as_ref());
            let bytes: usize = payloads
                .map(|payload| 2 * footprint_of_text(payload.content.as_bytes()))
                .sum();
            let is_long = page.len() < position.head.length as usize;
            let at_once = || Some((self.memory.states.room_now(bytes)?, None));
            if let Some((room, long_fold)) =
                granted.or_else(|| if is_long { None } else { at_once() })
            {
                return Ok((position, page, room, long_fold));
            }
            drop((page, turn));
            let wait = async {
                let long_fold = if is_long {
                    Some(Arc::clone(&self.memory.long_fold).lock_owned().await)
                } else {
                    None
                };
                (self.memory.states.room_for(bytes).await, long_fold)
            };
            granted = Some(self.wait_for_room(policy, wait).await?);
        }
    }

    /// Waits until a task has more than `length` records, and resumes it if its owner has died.
    /// False if this process has stopped running tasks.
    pub async fn wait_past(
        self: &Arc<Self>,
        id: TaskId,
        length: u32,
    ) -> Result<bool, RuntimeError> {
        loop {
            let commits = self.commits_of(id);
            let position = self.position(id).await?;
            if position.head.length > length {
                return Ok(true);
            } else if !self.wait_for_change(commits, position).await? {
                return Ok(false);
            }
        }
    }

    /// It must be asked for before the chain is read, so that a commit in between is not missed.
    fn commits_of(&self, id: TaskId) -> Option<watch::Receiver<()>> {
        self.handle(id).map(|handle| handle.commits.subscribe())
    }

    /// Waits until it is worth reading the chain again. False if this process has stopped running tasks.
    async fn wait_for_change(
        self: &Arc<Self>,
        commits: Option<watch::Receiver<()>>,
        position: ChainPosition,
    ) -> Result<bool, RuntimeError> {
        match commits {
            Some(mut commits) => drop(commits.changed().await),
            None if self.is_draining() => return Ok(false),
            None if self.resume(position)? => {}
            None => drop(
                self.draining
                    .run_until_cancelled(self.ledger.wait_for_change(position))
                    .await,
            ),
        }
        Ok(true)
    }
}

impl Follower {
    /// A follower that has folded the task's first event, and that event.
    pub async fn open(runtime: &Arc<Runtime>, id: TaskId) -> Result<(Self, Event), RuntimeError> {
        Self::open_with(runtime, id, WithoutRoom::FailSoon)
            .await
            .map(|(follower, first, _)| (follower, first))
    }

    /// As [`Self::open`], for one who goes on to fold much of the task without a pause.
    pub async fn open_to_fold(
        runtime: &Arc<Runtime>,
        id: TaskId,
    ) -> Result<(Self, LongFold), RuntimeError> {
        Self::open_with(runtime, id, WithoutRoom::FailSoon)
            .await
            .map(|(follower, _, turn)| (follower, turn))
    }

    /// A follower that has folded all that there is.
    pub(super) async fn load(
        runtime: &Arc<Runtime>,
        id: TaskId,
        policy: WithoutRoom,
    ) -> Result<Self, RuntimeError> {
        let (mut follower, _, _turn) = Self::open_with(runtime, id, policy).await?;
        follower.catch_up().await.map(|()| follower)
    }

    /// As [`Self::load`], for a task whose size is known from the last time.
    pub(super) async fn reload(
        runtime: &Arc<Runtime>,
        id: TaskId,
        footprint: usize,
    ) -> Result<Self, RuntimeError> {
        let room = runtime.memory.states.room_for(footprint).await;
        let (position, page) = runtime
            .ledger
            .position_and_records(id.into(), 0)
            .await?
            .ok_or(RuntimeError::NotFound(id))?;
        let (mut follower, _) = Self::begin(runtime, id, (position, page), room).await?;
        follower.catch_up().await.map(|()| follower)
    }

    /// Folds what has been added since it caught up.
    pub(super) async fn refresh(&mut self) -> Result<(), RuntimeError> {
        self.reader.refresh().await?;
        self.catch_up().await
    }

    async fn open_with(
        runtime: &Arc<Runtime>,
        id: TaskId,
        policy: WithoutRoom,
    ) -> Result<(Self, Event, LongFold), RuntimeError> {
        let (position, page, room, turn) = runtime.first_page(id, policy).await?;
        Self::begin(runtime, id, (position, page), room)
            .await
            .map(|(follower, first)| (follower, first, turn))
    }

    async fn begin(
        runtime: &Arc<Runtime>,
        id: TaskId,
        (position, page): (ChainPosition, Vec<Record>),
        room: Room,
    ) -> Result<(Self, Event), RuntimeError> {
        if position.erased {
            return Err(RuntimeError::Erased(id));
        }
        let (runtime, (head, codec, events, given)) = (Arc::clone(runtime), Default::default());
        let mut reader = Reader {
            runtime,
            id,
            position,
            head,
            page: VecDeque::new(),
            codec,
            events,
            given,
        };
        reader.accept(position, page).await?;
        let first = reader
            .read()
            .await?
            .ok_or_else(|| reader.damaged(1, "the record is missing"))?;
        Ok((
            Self {
                state: State::begin(id, &first).map_err(|misfit| reader.damaged(0, misfit))?,
                reader,
                room,
            },
            first,
        ))
    }

    /// The number of the last event that was folded.
    pub fn seq(&self) -> u32 {
        self.reader.given
    }

    /// What a writer needs to go on from here. The follower must have caught up.
    pub(super) fn into_parts(self) -> (State, EventCodec, ChainPosition, Room) {
        (
            self.state,
            self.reader.codec,
            self.reader.position,
            self.room,
        )
    }

    /// It gives back its room, so its caller may wait for other tasks.
    pub fn into_state(self) -> State {
        self.state
    }

    pub fn position(&self) -> ChainPosition {
        self.reader.position
    }

    /// Folds the next event that is known to be there.
    pub async fn step(&mut self) -> Result<Option<Event>, RuntimeError> {
        let Some(event) = self.reader.read().await? else {
            return Ok(None);
        };
        self.apply(&event)?;
        Ok(Some(event))
    }

    fn apply(&mut self, event: &Event) -> Result<(), RuntimeError> {
        self.state
            .apply(event)
            .map_err(|misfit| self.reader.damaged(0, misfit))?;
        if self.is_between_records() {
            self.room
                .resize(self.state.footprint().max(self.room.bytes()));
        }
        Ok(())
    }

    fn fold_page(&mut self) -> Result<(), RuntimeError> {
        while let Some(event) = self.reader.next_at_hand()? {
            self.apply(&event)?;
        }
        Ok(())
    }

    /// Whether the last event that was folded is the last of its record.
    pub fn is_between_records(&self) -> bool {
        self.reader.events.as_slice().is_empty()
    }

    /// Whether every event that is known to be there has been folded.
    pub fn is_at_the_end(&self) -> bool {
        self.is_between_records() && self.reader.head.length >= self.reader.position.head.length
    }

    /// Folds the next event, if it is in the ledger by now.
    pub async fn next_known(&mut self) -> Result<Option<Event>, RuntimeError> {
        if let Some(event) = self.step().await? {
            return Ok(Some(event));
        }
        self.reader.refresh().await?;
        self.step().await
    }

    pub async fn catch_up(&mut self) -> Result<(), RuntimeError> {
        while self.reader.fetch().await? {
            if self.reader.page.iter().map(Record::size).sum::<usize>() < LONG_PAGE {
                self.fold_page()?;
            } else {
                Arc::clone(&self.reader.runtime)
                    .aside(|| self.fold_page())
                    .await?;
            }
        }
        Ok(())
    }

    /// Folds the next event, waiting for it, and resuming the task if its owner has died.
    /// `None` once the task has settled, or this process has stopped running tasks.
    pub async fn next(&mut self) -> Result<Option<Event>, RuntimeError> {
        loop {
            let event = self.step().await?;
            if event.is_some() || self.state.settled {
                return Ok(event);
            }
            let runtime = Arc::clone(&self.reader.runtime);
            let commits = runtime.commits_of(self.reader.id);
            self.reader.refresh().await?;
            if !self.reader.page.is_empty() {
                continue;
            }
            // The task's driver may need the room in order to go on, and this must not wait for it with that in hand.
            self.room.resize(0);
            if !runtime
                .wait_for_change(commits, self.reader.position)
                .await?
            {
                return Ok(None);
            }
        }
    }
}
