//! Reading the ledger: a task as it happens, a task's story, and everything for export.

use super::{ChildView, Code, Failure, Service, StepView, story};
use crate::base::{Caller, Digest, TaskId};
use crate::ledger::{ChainId, Position, Record};
use crate::machine::{Event, Fact};
use crate::runtime::{Follower, RuntimeError};
use futures::stream::{self, Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::sync::Arc;

/// One event for someone who is watching, with what it changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Progress {
    pub seq: u32,
    pub at: Timestamp,
    pub words: String,
    pub event: Fact,
    /// A person is awaited; and nothing else is under way.
    pub waiting: bool,
    pub parked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StepView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<ChildView>,
}

/// One event of a task's story.
#[derive(Serialize, Deserialize)]
pub(crate) struct Told {
    pub task: TaskId,
    pub seq: u32,
    pub at: Timestamp,
    pub words: String,
    pub event: Fact,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub payload: Value,
}

impl Told {
    fn of(follower: &Follower, event: Event) -> Self {
        let (state, seq) = (&follower.state, follower.seq());
        let payload = if event.note.is_empty() { Value::Null } else { json!(event.note) };
        Self {
            task: state.id,
            seq,
            at: event.at.timestamp(),
            words: story::tell(state, &event),
            event: event.fact,
            payload,
        }
    }
}

/// One change to the registry.
#[derive(Serialize, Deserialize)]
pub(crate) struct Noted {
    pub seq: u32,
    pub at: Timestamp,
    pub by: Caller,
    pub words: String,
    pub event: crate::registry::Change,
}

/// One record as it is stored. `body` and `payload` are the very text that was hashed.
#[derive(Serialize)]
pub(crate) struct Entry {
    /// A task's id, or `registry`.
    pub task: String,
    pub seq: u32,
    pub at: Timestamp,
    pub body: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub salt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    pub hash: Digest,
}

impl Entry {
    fn of(chain: ChainId, record: Record) -> Self {
        // A damaged row is exported as a string, so that the rest can still be saved.
        let raw = |text: String| match serde_json::from_str::<&RawValue>(&text) {
            Ok(raw) if !text.contains('\n') => raw.to_owned(),
            _ => serde_json::value::to_raw_value(&text).unwrap_or_default(),
        };
        let (salt, payload) = record.payload.map(|payload| (hex::encode(payload.salt), raw(payload.content))).unzip();
        let Record { seq, at, body, digest, hash, .. } = record;
        Self { task: chain.to_string(), seq, at: at.timestamp(), body: raw(body), payload, salt, digest, hash }
    }
}

impl Progress {
    fn of(follower: &Follower, event: Event) -> Self {
        let state = &follower.state;
        let child = event.fact.child().map(|child| state.child(child)).filter(|child| child.undoes.is_none());
        let run = match event.fact {
            Fact::StepStarted { run, .. }
            | Fact::StepSkipped { run, .. }
            | Fact::FrameOpened { run, .. }
            | Fact::SlotEnded { run, .. }
            | Fact::StepCompleted { run }
            | Fact::StepFailed { run } => Some(run),
            Fact::FrameEnded { frame, .. } => state.slot_of(frame).map(|(run, _)| run),
            _ => child.map(|child| child.run),
        };
        Self {
            seq: follower.seq(),
            at: event.at.timestamp(),
            words: story::tell(state, &event),
            event: event.fact,
            waiting: state.is_waiting(),
            parked: state.is_parked(),
            step: run.map(|run| StepView::of(state, state.run(run))),
            child: child.map(|child| ChildView::of(state, child)),
        }
    }
}

impl Service {
    /// Every event of the task, from its first until it settles. A task whose owner has died is resumed.
    pub(crate) async fn watch(
        &self,
        id: TaskId,
    ) -> Result<impl Stream<Item = Result<Progress, Failure>> + use<>, Failure> {
        let (follower, first) = Follower::open(&self.runtime, id).await?;
        let first = Progress::of(&follower, first);
        let rest = stream::try_unfold(follower, async |mut follower| {
            Ok(follower.next().await?.map(|event| (Progress::of(&follower, event), follower)))
        });
        Ok(stream::iter([Ok(first)]).chain(rest))
    }

    /// The task's events so far, each with its meaning in words.
    pub(crate) async fn story(&self, id: TaskId) -> Result<impl Stream<Item = Result<Told, Failure>> + use<>, Failure> {
        let (follower, first) = Follower::open(&self.runtime, id).await?;
        let first = Told::of(&follower, first);
        let rest = stream::try_unfold(follower, async |mut follower| {
            Ok(follower.step().await?.map(|event| (Told::of(&follower, event), follower)))
        });
        Ok(stream::iter([Ok(first)]).chain(rest))
    }

    /// The records of one task, or else of the registry and then every task.
    pub(crate) async fn export(
        self: &Arc<Self>,
        task: Option<TaskId>,
    ) -> Result<impl Stream<Item = Result<Entry, Failure>> + use<>, Failure> {
        let (ledger, service) = (Arc::clone(&self.runtime.ledger), Arc::clone(self));
        let chains = match task {
            Some(id) => {
                stream::iter([Ok(ledger.position(id.into()).await?.ok_or(RuntimeError::NotFound(id))?)]).boxed()
            }
            None => paged(
                None,
                move |last| {
                    let ledger = Arc::clone(&ledger);
                    async move { Ok(ledger.chains_after(last).await?) }
                },
                |position| Some(*position),
            )
            .boxed(),
        };
        Ok(chains.map_ok(move |of| service.records(of).map_ok(move |record| Entry::of(of.chain, record))).try_flatten())
    }

    /// Every change to the registry, with who made it.
    pub(crate) async fn registry_story(&self) -> Result<impl Stream<Item = Result<Noted, Failure>> + use<>, Failure> {
        let (position, _) = self.runtime.registry.refresh().await?;
        Ok(self.records(position).map(|record| {
            let record = record?;
            let crate::registry::Entry { change, by } =
                crate::registry::Entry::read(&record).map_err(|error| Code::Damaged.because(error))?;
            Ok(Noted { seq: record.seq, at: record.at.timestamp(), by, words: change.in_words(), event: change })
        }))
    }

    fn records(&self, of: Position) -> impl Stream<Item = Result<Record, Failure>> + use<> {
        let ledger = Arc::clone(&self.runtime.ledger);
        let page = move |after| {
            let ledger = Arc::clone(&ledger);
            async move { if after < of.head.length { Ok(ledger.records(of, after).await?) } else { Ok(Vec::new()) } }
        };
        paged(0, page, |record: &Record| record.seq)
    }

    pub(crate) async fn is_ready(&self) -> Result<(), Failure> {
        if self.runtime.is_draining() {
            return Err(Code::Unavailable.because(RuntimeError::Draining));
        }
        Ok(self.runtime.registry.refresh().await.map(drop)?)
    }
}

/// Reads page after page, each from the cursor of the last item before it, until one is empty.
fn paged<Cursor, Item, Page: Future<Output = Result<Vec<Item>, Failure>>>(
    start: Cursor,
    read: impl Fn(Cursor) -> Page,
    cursor_of: fn(&Item) -> Cursor,
) -> impl Stream<Item = Result<Item, Failure>> {
    let pages = stream::try_unfold(start, move |cursor| {
        let page = read(cursor);
        async move {
            let items = page.await?;
            Ok::<_, Failure>(items.last().map(cursor_of).map(|next| (stream::iter(items).map(Ok), next)))
        }
    });
    pages.try_flatten()
}
