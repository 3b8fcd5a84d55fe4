//! Reads a task from the ledger, event by event. It keeps its own state and its own pace, so it holds up no one.

use super::{Runtime, RuntimeError, codec};
use crate::base::TaskId;
use crate::ledger::{Head, Position, Record};
use crate::machine::{Event, Scribe, State};
use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) struct Follower {
    pub state: State,
    reader: Reader,
}

struct Reader {
    runtime: Arc<Runtime>,
    id: TaskId,
    position: Position,
    head: Head,
    page: VecDeque<Record>,
    scribe: Scribe,
    /// What is left of the last record, and how many events have been given out.
    events: std::vec::IntoIter<Event>,
    given: u32,
}

impl Reader {
    /// The next event, as far as the chain reached when it was last looked at.
    async fn read(&mut self) -> Result<Option<Event>, RuntimeError> {
        while self.events.as_slice().is_empty() {
            if self.head.length >= self.position.head.length {
                return Ok(None);
            }
            if self.page.is_empty() {
                self.page = self.runtime.ledger.records(self.position, self.head.length).await?.into();
            }
            let record = self.page.pop_front().ok_or_else(|| self.damaged(1, "the record is missing"))?;
            let is_bare = record.payload.is_none() && (record.digest.is_some() || self.position.erased);
            if is_bare && Box::pin(self.runtime.position(self.id)).await?.erased {
                return Err(RuntimeError::Erased(self.id));
            }
            self.events = codec::decode(self.id, &mut self.head, &mut self.scribe, &record)?.into_iter();
        }
        self.given += 1;
        Ok(self.events.next())
    }

    /// Looks at the chain again. Everything that was known of it must have been read.
    async fn refresh(&mut self) -> Result<(), RuntimeError> {
        let news = self.runtime.ledger.news(self.id.into(), self.head.length).await?;
        let (position, page) = news.ok_or(RuntimeError::NotFound(self.id))?;
        (self.position, self.page) = (position, page.into());
        Ok(())
    }

    fn damaged(&self, ahead: u32, why: impl ToString) -> RuntimeError {
        RuntimeError::Damaged(self.id, self.head.length + ahead, why.to_string())
    }
}

impl Runtime {
    pub(crate) async fn position(&self, id: TaskId) -> Result<Position, RuntimeError> {
        self.ledger.position(id.into()).await?.ok_or(RuntimeError::NotFound(id))
    }
}

impl Follower {
    /// A follower that has folded the task's first event, and that event.
    pub(crate) async fn open(runtime: &Arc<Runtime>, id: TaskId) -> Result<(Self, Event), RuntimeError> {
        let (position, page) = runtime.ledger.news(id.into(), 0).await?.ok_or(RuntimeError::NotFound(id))?;
        if position.erased {
            return Err(RuntimeError::Erased(id));
        }
        let (runtime, (head, scribe, events, given)) = (Arc::clone(runtime), Default::default());
        let mut reader = Reader { runtime, id, position, head, page: page.into(), scribe, events, given };
        let first = reader.read().await?.ok_or_else(|| reader.damaged(1, "the record is missing"))?;
        Ok((Self { state: State::begin(id, &first).map_err(|misfit| reader.damaged(0, misfit))?, reader }, first))
    }

    /// The number of the last event that was folded.
    pub(crate) fn seq(&self) -> u32 {
        self.reader.given
    }

    /// What a writer needs to go on from here. The follower must have caught up.
    pub(super) fn into_parts(self) -> (State, Scribe, Position) {
        (self.state, self.reader.scribe, self.reader.position)
    }

    pub(crate) fn position(&self) -> Position {
        self.reader.position
    }

    /// Folds the next event that is known to be there.
    pub(crate) async fn step(&mut self) -> Result<Option<Event>, RuntimeError> {
        let Some(event) = self.reader.read().await? else { return Ok(None) };
        self.state.apply(&event).map_err(|misfit| self.reader.damaged(0, misfit))?;
        Ok(Some(event))
    }

    /// Whether the last event that was folded is the last of its record.
    pub(crate) fn is_between_records(&self) -> bool {
        self.reader.events.as_slice().is_empty()
    }

    /// Whether every event that is known to be there has been folded.
    pub(crate) fn is_at_the_end(&self) -> bool {
        self.is_between_records() && self.reader.head.length >= self.reader.position.head.length
    }

    /// Folds the next event, if it is in the ledger by now.
    pub(crate) async fn next_known(&mut self) -> Result<Option<Event>, RuntimeError> {
        if let Some(event) = self.step().await? {
            return Ok(Some(event));
        }
        self.reader.refresh().await?;
        self.step().await
    }

    pub(crate) async fn catch_up(&mut self) -> Result<(), RuntimeError> {
        while self.step().await?.is_some() {}
        Ok(())
    }

    /// Folds the next event, waiting for it, and resuming the task if its owner has died.
    /// `None` once the task has settled, or this process has stopped running tasks.
    pub(crate) async fn next(&mut self) -> Result<Option<Event>, RuntimeError> {
        loop {
            let event = self.step().await?;
            if event.is_some() || self.state.settled {
                return Ok(event);
            }
            let (runtime, id) = (Arc::clone(&self.reader.runtime), self.reader.id);
            // Before the read, so that a commit in between still wakes us.
            let commits = runtime.handle(id).map(|handle| handle.commits.subscribe());
            self.reader.refresh().await?;
            if !self.reader.page.is_empty() {
                continue;
            }
            match commits {
                Some(mut commits) => drop(commits.changed().await),
                None if runtime.is_draining() => return Ok(None),
                None if runtime.resume(self.reader.position)? => {}
                None => {
                    drop(runtime.draining.run_until_cancelled(runtime.ledger.wait_past(self.reader.position)).await)
                }
            }
        }
    }
}
