//! A task's events as they happen, for `muster run` and `muster tasks watch`.

use crate::service::audit::describe;
use crate::service::{ChildView, ServiceError, StepView, TaskViewOps};
use futures::stream::{self, Stream, StreamExt};
use jiff::Timestamp;
use muster_base::{TaskId, json_schemas};
use muster_core::machine::{Event, EventKind, RunNo, State};
use muster_engine::runtime::Follower;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StepView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<ChildView>,
}

impl TaskViewOps<'_> {
    /// Every event of the task, from its first until it settles. A task whose owner has died is
    /// resumed in this process.
    pub async fn watch(
        self,
        id: TaskId,
    ) -> Result<impl Stream<Item = Result<Progress, ServiceError>> + use<>, ServiceError> {
        let (follower, first_event) = Follower::open(self.runtime, id).await?;
        let first = Progress::of(&follower, first_event);
        let rest = stream::try_unfold(follower, async |mut follower| {
            let event = follower.next().await?;
            let progress = event.map(|event| Progress::of(&follower, event));
            Ok(progress.map(|progress| (progress, follower)))
        });
        Ok(stream::iter([Ok(first)]).chain(rest))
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
        EventKind::FrameEnded { frame, .. } => {
            state.tree().parent_slot(frame).map(|parent| parent.run)
        }
        _ => None,
    }
}
