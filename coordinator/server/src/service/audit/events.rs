//! Reading the ledger: a task as it happens, and the registry's changes.

use super::describe;
use crate::service::{AuditOps, ChildView, Code, Failure, MonitoringOps, StepView, TaskViewOps};
use futures::stream::{self, Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use muster_base::{Caller, TaskId, json_schemas};
use muster_core::machine::{Event, EventKind};
use muster_engine::runtime::{Follower, RuntimeError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One event for someone who is watching, with what it changed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub seq: u32,
    #[schemars(with = "json_schemas::Time")]
    pub at: Timestamp,
    pub words: String,
    pub event: EventKind,
    /// A person is awaited; and nothing else is under way.
    pub waiting: bool,
    pub parked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StepView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<ChildView>,
}

/// One change to the registry.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RegistryEvent")]
pub struct Noted {
    pub seq: u32,
    #[schemars(with = "json_schemas::Time")]
    pub at: Timestamp,
    pub by: Caller,
    pub words: String,
    pub event: muster_engine::registry::Change,
}

impl Progress {
    fn of(follower: &Follower, event: Event) -> Self {
        let state = &follower.state;
        let child = event
            .kind
            .child()
            .map(|child| state.child(child))
            .filter(|child| child.undoes.is_none());
        let run = match event.kind {
            EventKind::StepStarted { run, .. }
            | EventKind::StepSkipped { run, .. }
            | EventKind::FrameOpened { run, .. }
            | EventKind::SlotEnded { run, .. }
            | EventKind::StepCompleted { run }
            | EventKind::StepFailed { run, .. } => Some(run),
            EventKind::FrameEnded { frame, .. } => state.slot_of(frame).map(|(run, _)| run),
            _ => child.map(|child| child.run),
        };
        Self {
            seq: follower.seq(),
            at: event.at.timestamp(),
            words: describe::event(state, &event),
            event: event.kind,
            waiting: state.is_waiting(),
            parked: state.is_parked(),
            step: run.map(|run| StepView::of(state, state.run(run))),
            child: child.map(|child| ChildView::of(state, child)),
        }
    }
}

impl TaskViewOps<'_> {
    /// Every event of the task, from its first until it settles. A task whose owner has died is resumed.
    pub async fn watch(
        self,
        id: TaskId,
    ) -> Result<impl Stream<Item = Result<Progress, Failure>> + use<>, Failure> {
        let (follower, first) = Follower::open(self.runtime, id).await?;
        let first = Progress::of(&follower, first);
        let rest = stream::try_unfold(follower, async |mut follower| {
            Ok(follower
                .next()
                .await?
                .map(|event| (Progress::of(&follower, event), follower)))
        });
        Ok(stream::iter([Ok(first)]).chain(rest))
    }
}

impl AuditOps<'_> {
    /// Every change to the registry, with who made it.
    pub(crate) async fn registry_events(
        self,
    ) -> Result<impl Stream<Item = Result<Noted, Failure>> + use<>, Failure> {
        let (position, _) = self.runtime.registry.refresh().await?;
        Ok(
            Self::records(std::sync::Arc::clone(&self.runtime.ledger), position).map(|record| {
                let record = record?;
                let muster_engine::registry::Entry { change, by } =
                    muster_engine::registry::Entry::read(&record)
                        .map_err(|error| Code::Damaged.because(error))?;
                Ok(Noted {
                    seq: record.seq,
                    at: record.at.timestamp(),
                    by,
                    words: change.in_words(),
                    event: change,
                })
            }),
        )
    }
}

impl MonitoringOps<'_> {
    pub async fn check_ready(self) -> Result<(), Failure> {
        if self.runtime.is_draining() {
            return Err(Code::Unavailable.because(RuntimeError::Draining));
        }
        Ok(self.runtime.registry.refresh().await.map(drop)?)
    }
}

/// Reads page after page, each from the cursor of the last item before it, until one is empty.
pub(crate) fn paged<Cursor, Item, Page: Future<Output = Result<Vec<Item>, Failure>>>(
    start: Cursor,
    read: impl Fn(Cursor) -> Page,
    cursor_of: fn(&Item) -> Cursor,
) -> impl Stream<Item = Result<Item, Failure>> {
    let pages = stream::try_unfold(start, move |cursor| {
        let page = read(cursor);
        async move {
            let items = page.await?;
            Ok::<_, Failure>(
                items
                    .last()
                    .map(cursor_of)
                    .map(|next| (stream::iter(items).map(Ok), next)),
            )
        }
    });
    pages.try_flatten()
}

impl AuditOps<'_> {
    /// Compares chains with a seal, and returns a fault for each that no longer matches.
    pub async fn check_seal(
        self,
        seal: Vec<muster_ledger::SealedHead>,
    ) -> Result<Vec<muster_ledger::ChainFault>, Failure> {
        Ok(self.runtime.ledger.check_seal(seal).await?)
    }

    /// Checks every chain, and the inbox.
    pub async fn verify(self) -> Result<muster_ledger::Verification, Failure> {
        let mut found = self.runtime.ledger.verify().await?;
        found.add(muster_engine::runtime::inbox_faults(&self.runtime.ledger).await?);
        Ok(found)
    }
}
