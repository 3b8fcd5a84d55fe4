//! A task's events as they happen, for `muster run` and `muster tasks watch`.

use crate::service::audit::describe;
use crate::service::{ChildView, ServiceError, StepView, TaskViewOps, read_ahead};
use a2a_types::Part;
use futures::stream::{self, BoxStream, Stream, StreamExt};
use jiff::Timestamp;
use muster_base::{TaskId, json_schemas};
use muster_core::drafts::{DraftChange, TranscriptCursor};
use muster_core::machine::{Event, EventKind, RunNo, State};
use muster_engine::runtime::{DraftFeed, Follower};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// One event of a task that is being watched, with the step and the child that it changed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub seq: u32,
    #[schemars(with = "json_schemas::Time")]
    pub at: Timestamp,
    pub words: String,
    pub event: EventKind,
    /// The task waits for a person.
    pub waiting: bool,
    /// The task waits for a person, and has nothing else under way.
    pub parked: bool,
    /// The task has nothing to do until a person acts, a signal comes or a long sleep ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dormant: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StepView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<ChildView>,
}

/// One line of a watch.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum WatchItem {
    Event(Box<Progress>),
    /// Only for a watcher that asked for drafts.
    Draft {
        draft: DraftChange,
    },
}

impl TaskViewOps<'_> {
    /// Every event of the task, from its first until it settles, and its drafts if those are
    /// wanted. A task whose owner has died is resumed in this process.
    pub async fn watch(
        self,
        id: TaskId,
        wants_drafts: bool,
    ) -> Result<impl Stream<Item = Result<WatchItem, ServiceError>> + use<>, ServiceError> {
        let (follower, first_event) = Follower::open(self.runtime, id).await?;
        let drafts = (wants_drafts && follower.state.streams).then(|| {
            self.runtime
                .subscribe_to_drafts(id, TranscriptCursor::default())
        });
        let first = WatchItem::Event(Box::new(Progress::of(&follower, first_event)));
        let has_drafts = drafts.is_some();
        let events = stream::try_unfold(follower, move |mut follower| async move {
            let Some(event) = follower.next().await? else {
                return Ok(None);
            };
            let is_end = matches!(event.kind, EventKind::TaskEnded { .. });
            let result = if is_end && has_drafts {
                follower.state.output().parts()
            } else {
                None
            };
            let progress = Box::new(Progress::of(&follower, event));
            Ok(Some((WatchedEvent { progress, result }, follower)))
        });
        let watcher = Watcher {
            events: if has_drafts {
                read_ahead(events)
            } else {
                events.boxed()
            },
            drafts,
            was_waiting: false,
            ready: VecDeque::from([first]),
        };
        Ok(stream::try_unfold(watcher, async |mut watcher| {
            let item = watcher.next().await?;
            Ok(item.map(|item| (item, watcher)))
        }))
    }
}

struct WatchedEvent {
    progress: Box<Progress>,
    /// The task's result, if this event completes a task whose drafts are watched.
    result: Option<Vec<Part>>,
}

/// Merges a task's events with its drafts.
struct Watcher {
    events: BoxStream<'static, Result<WatchedEvent, ServiceError>>,
    /// `None` if no drafts are wanted, or the task has ended.
    drafts: Option<DraftFeed>,
    /// Whether the task waited for a person after the latest event.
    was_waiting: bool,
    ready: VecDeque<WatchItem>,
}

impl Watcher {
    async fn next(&mut self) -> Result<Option<WatchItem>, ServiceError> {
        if let Some(item) = self.ready.pop_front() {
            return Ok(Some(item));
        }
        let event = match &mut self.drafts {
            Some(drafts) => tokio::select! {
                biased;
                event = self.events.next() => event,
                draft = drafts.next() => return Ok(Some(WatchItem::Draft { draft })),
            },
            None => self.events.next().await,
        };
        let Some(WatchedEvent { progress, result }) = event.transpose()? else {
            return Ok(None);
        };
        let was_waiting = std::mem::replace(&mut self.was_waiting, progress.waiting);
        if progress.waiting
            && !was_waiting
            && let Some(drafts) = &self.drafts
        {
            drafts.catch_up().await;
        }
        let changes = match progress.event {
            EventKind::TaskEnded { .. } => Vec::from_iter(self.end_drafts(result)),
            // The watcher may stop at a question, so all that was said before it goes first.
            _ if progress.waiting => {
                std::iter::from_fn(|| self.drafts.as_mut()?.try_next()).collect()
            }
            _ => Vec::new(),
        };
        self.ready
            .extend(changes.into_iter().map(|draft| WatchItem::Draft { draft }));
        self.ready.push_back(WatchItem::Event(progress));
        Ok(self.ready.pop_front())
    }

    /// Completes the draft if the result goes on from it, and withdraws it if there is no result.
    /// Any other result is not sent here, since a watcher reads that from the task.
    fn end_drafts(&mut self, result: Option<Vec<Part>>) -> Option<DraftChange> {
        let cursor = self.drafts.take()?.cursor;
        let Some(result) = result else {
            return cursor
                .has_given_content()
                .then(|| DraftChange::Replace(Vec::new()));
        };
        let last = cursor.finish(result);
        last.is_appended.then_some(DraftChange::Append(last.parts))
    }
}

impl Progress {
    /// `event` is the one that the follower has just folded.
    fn of(follower: &Follower, event: Event) -> Self {
        let state = &follower.state;
        let child = event.kind.child().map(|number| state.child(number));
        // An undo is not one of its step's children.
        let child = child.filter(|child| child.undoes.is_none());
        let run = run_changed_by(state, &event.kind).or(child.map(|child| child.run));
        Self {
            seq: follower.seq(),
            at: event.at.timestamp(),
            words: describe::event(state, &event),
            event: event.kind,
            waiting: state.is_waiting(),
            parked: state.only_waits_for_a_person(),
            dormant: state.is_dormant(),
            step: run.map(|run| StepView::of(state, state.run(run))),
            child: child.map(|child| ChildView::of(state, child)),
        }
    }
}

/// The run that an event about a step, a slot or a frame changes.
fn run_changed_by(state: &State, event: &EventKind) -> Option<RunNo> {
    match *event {
        EventKind::StepStarted { run, .. }
        | EventKind::StepSkipped { run, .. }
        | EventKind::FrameOpened { run, .. }
        | EventKind::SlotEnded { run, .. }
        | EventKind::StepCompleted { run }
        | EventKind::StepFailed { run, .. } => Some(run),
        EventKind::WaitEnded { wait, .. } => Some(state.step_waits().get(wait).slot.run),
        EventKind::FrameEnded { frame, .. } => {
            state.tree().parent_slot(frame).map(|parent| parent.run)
        }
        _ => None,
    }
}
