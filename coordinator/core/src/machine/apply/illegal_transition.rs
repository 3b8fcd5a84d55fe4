//! The error for an event that cannot follow the events before it.

use crate::machine::state::child::Phase;
use crate::machine::{AttemptId, ChildNo, EventKind, Outcome, Stage, State};
use muster_base::to_json;
use std::fmt;

/// Says which event met which state. Only a damaged ledger, or a bug in `decide`, causes it.
///
/// It quotes the event without its payload, so it holds no text from a caller or an agent.
#[derive(Debug, thiserror::Error)]
#[error("the event {event} cannot be applied {}", describe(.state))]
pub struct IllegalTransition {
    event: String,
    /// `None` if the event is the task's first.
    state: Option<Box<StateSummary>>,
}

impl IllegalTransition {
    pub(super) fn new(event: &EventKind, state: StateSummary) -> Self {
        Self {
            event: to_json(event),
            state: Some(Box::new(state)),
        }
    }

    pub(super) fn as_first_event(event: &EventKind) -> Self {
        Self {
            event: to_json(event),
            state: None,
        }
    }
}

fn describe(state: &Option<Box<StateSummary>>) -> String {
    match state {
        Some(state) => format!("while {state}"),
        None => "as the first of a task, which must be `task_created` in a known format, \
                 with a request"
            .into(),
    }
}

/// The parts of a state that decide whether an event may follow. It is cheap to make, since it is
/// taken before every event.
#[derive(Debug)]
pub(super) struct StateSummary {
    stage: Stage,
    frames: usize,
    runs: usize,
    children: usize,
    approvals: usize,
    /// The child that the event is about, if that exists.
    child: Option<ChildSummary>,
}

#[derive(Debug)]
struct ChildSummary {
    last_attempt: AttemptId,
    /// The phase of its last attempt.
    phase: Option<Phase>,
    outcome: Option<Outcome>,
}

impl StateSummary {
    pub(super) fn of(state: &State, event: &EventKind) -> Self {
        let child = event
            .child()
            .and_then(|number| state.children.get(number.0));
        Self {
            stage: state.stage(),
            frames: state.frames.len(),
            runs: state.runs.len(),
            children: state.children.len(),
            approvals: state.approvals.len(),
            child: child.map(|child| ChildSummary {
                last_attempt: child.last_attempt(),
                phase: child.attempts.last().map(|attempt| attempt.phase),
                outcome: child.verdict.as_ref().map(|verdict| verdict.outcome),
            }),
        }
    }
}

impl fmt::Display for StateSummary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            stage,
            frames,
            runs,
            children,
            approvals,
            child,
        } = self;
        write!(
            out,
            "the task is {stage} (frames: {frames}, runs: {runs}, \
             children: {children}, approvals: {approvals})"
        )?;
        let Some(child) = child else { return Ok(()) };
        let ChildNo(number) = child.last_attempt.child;
        let attempt = child.last_attempt.number;
        match (child.outcome, child.phase) {
            (Some(outcome), _) => write!(out, ", and child {number} has ended {outcome}"),
            (None, Some(phase)) => write!(
                out,
                ", and attempt {attempt} of child {number} is {phase:?}"
            ),
            (None, None) => write!(out, ", and child {number} has made no attempt"),
        }
    }
}
