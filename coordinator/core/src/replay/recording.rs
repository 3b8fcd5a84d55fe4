//! A past task, as its events show it.

use super::Ending;
use crate::machine::{
    AttemptId, Child, ChildNo, Event, EventKind, IllegalTransition, Outcome, Request, State,
    StepPath, WaitNo, payload,
};
use crate::plan::{Call, Program, Step};
use a2a_types::Part;
use muster_base::{Moment, TaskId};
use std::sync::Arc;

/// One task's events, with the plans that it ran.
///
/// The plans are needed because no event names a call's skill, prompt or `expect`.
pub struct Recording {
    program: Arc<Program>,
    events: Vec<Event>,
    state: State,
    /// The positions of the events about each child, by [`ChildNo`].
    by_child: Vec<Vec<usize>>,
    /// The positions of the events about each step wait, by [`WaitNo`].
    by_wait: Vec<Vec<usize>>,
}

/// One agent's work on one slot, or one undo.
pub struct RecordedChild<'a> {
    pub child: &'a Child,
    pub path: StepPath,
    /// For an undo, this and `call` are those of its step's `compensate`.
    pub step: &'a Step,
    pub call: &'a Call,
    pub attempts: Vec<RecordedAttempt<'a>>,
}

/// One try at a child's work.
pub struct RecordedAttempt<'a> {
    pub id: AttemptId,
    /// The parts of its first message.
    pub message: &'a [Part],
    pub began: Moment,
    /// `None` while it has no outcome.
    pub end: Option<RecordedEnd<'a>>,
    /// All the events about it. They include its agent's questions, the replies to those, and an
    /// operator's resolution.
    pub events: Vec<&'a Event>,
}

/// How an attempt ended.
#[derive(Clone, Copy)]
pub struct RecordedEnd<'a> {
    pub at: Moment,
    pub outcome: Outcome,
    /// Its answer, its result or its error.
    pub payload: &'a payload::AttemptEnded,
}

impl Recording {
    /// `program` is the one that the task ran. `events` are all of the task's, with their payloads,
    /// and there must be at least one.
    pub fn new(
        id: TaskId,
        program: Arc<Program>,
        events: Vec<Event>,
    ) -> Result<Self, IllegalTransition> {
        let mut state = State::begin(id, &events[0])?;
        for event in &events[1..] {
            state.apply(event)?;
        }
        Ok(Self::of_folded(program, events, state))
    }

    /// As [`Self::new`], for a caller that has folded the events into `state` already.
    pub fn of_folded(program: Arc<Program>, events: Vec<Event>, state: State) -> Self {
        let mut by_child = vec![Vec::new(); state.children.len()];
        let mut by_wait = vec![Vec::new(); state.step_waits().all().len()];
        for (position, event) in events.iter().enumerate() {
            let of_approval = || Some(state.approval(event.kind.approval()?).child);
            if let Some(child) = event.kind.child().or_else(of_approval) {
                by_child[child.0].push(position);
            } else if let Some(wait) = event.kind.wait() {
                by_wait[wait.0 as usize].push(position);
            }
        }
        Self {
            program,
            events,
            state,
            by_child,
            by_wait,
        }
    }

    pub fn id(&self) -> TaskId {
        self.state.id
    }

    /// The plans that the task ran.
    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The state after the last event. It lists the task's approvals and step waits.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The state after the first event.
    pub(super) fn first_state(&self) -> State {
        State::begin(self.id(), &self.events[0]).expect("it has been folded before")
    }

    pub fn request(&self) -> &Request {
        &self.state.request
    }

    /// `None` if the task has not ended.
    pub fn ending(&self) -> Option<Ending> {
        Ending::of(&self.state)
    }

    /// The children, with the undos, in the order in which they began.
    pub fn children(&self) -> impl Iterator<Item = RecordedChild<'_>> {
        (0..self.by_child.len()).map(|number| self.child(ChildNo(number)))
    }

    /// Panics on a number that is not from this task.
    pub fn child(&self, number: ChildNo) -> RecordedChild<'_> {
        let child = self.state.child(number);
        let (step, call) = self.state.steps().work_of(&self.program, number);
        RecordedChild {
            child,
            path: self.state.paths().of_child(child),
            step,
            call,
            attempts: self.attempts_of(number),
        }
    }

    /// The events about the child, its attempts and its approvals.
    pub fn events_of_child(&self, child: ChildNo) -> impl Iterator<Item = &Event> {
        let positions = self.by_child[child.0].iter();
        positions.map(|position| &self.events[*position])
    }

    /// The events about a sleep, a wait for a signal, or an `ask` step. They have the replies, and
    /// the body of the signal that was used.
    pub fn events_of_wait(&self, wait: WaitNo) -> impl Iterator<Item = &Event> {
        let positions = self.by_wait[wait.0 as usize].iter();
        positions.map(|position| &self.events[*position])
    }

    fn attempts_of(&self, child: ChildNo) -> Vec<RecordedAttempt<'_>> {
        let callers_parts = &self.request().message.parts;
        let mut attempts = Vec::new();
        for event in self.events_of_child(child) {
            let Some(id) = event.kind.attempt() else {
                continue;
            };
            if let EventKind::AttemptStarted { payload, .. } = &event.kind {
                attempts.push(RecordedAttempt {
                    id,
                    message: payload.parts.as_deref().unwrap_or(callers_parts),
                    began: event.at,
                    end: None,
                    events: Vec::new(),
                });
            }
            // An attempt may be queued before it exists.
            let Some(attempt) = attempts.get_mut(id.number - 1) else {
                continue;
            };
            attempt.events.push(event);
            if let EventKind::AttemptEnded {
                outcome, payload, ..
            } = &event.kind
            {
                attempt.end = Some(RecordedEnd {
                    at: event.at,
                    outcome: *outcome,
                    payload,
                });
            }
        }
        attempts
    }
}
