//! Folds events into the state. The same code runs for a live task and in recovery. It needs no
//! plan and decides nothing, because each event records a decision that has been made.
//!
//! Call [`State::begin`] with a task's first event, and then [`State::apply`] with each later one,
//! in order. Besides the event's own change, `apply` keeps everything derived from it up to date:
//! the indexes of pending work, the totals, and the attempts that are to be undone.
//!
//! A function here that returns `Option<()>` returns `None` if the event does not fit the state.
//! The state may be half changed by then, and must not be used again.

mod accounts;
mod approvals;
mod asks;
mod attempt_fields;
mod attempts;
mod children;
mod compensation;
mod frames;
mod holds;
mod illegal_transition;
mod indexes;
mod runs;
mod slots;
mod task;
mod waits;

pub use illegal_transition::IllegalTransition;

use super::event::{FORMAT, FrameNo};
use super::redrive::claims::Unclaimed;
use super::state::tree::{Frame, WorkVerdict};
use super::state::{AgendaItem, PendingWork, TaskClock, footprint};
use super::views::ShownWait;
use super::{Event, EventKind, Outcome, State, Waiter, payload};
use crate::plan::json;
use illegal_transition::StateSummary;
use muster_base::{Moment, TaskId};
use std::collections::{BTreeMap, BTreeSet};

impl State {
    /// The state after a task's first event.
    pub fn begin(id: TaskId, first: &Event) -> Result<Self, IllegalTransition> {
        let EventKind::TaskCreated {
            format: format @ 1..=FORMAT,
            plan,
            nested,
            pins,
            offers,
            caller,
            caller_auth,
            deadline,
            streams,
            payload: payload::TaskCreated {
                request: Some(request),
            },
            ..
        } = first.kind.clone()
        else {
            return Err(IllegalTransition::as_first_event(&first.kind));
        };
        let clock = TaskClock {
            own: deadline,
            inherited: request.parent.as_ref().and_then(|parent| parent.deadline),
            paused_at: None,
        };
        let inheritance = request.inheritance.as_ref();
        let unclaimed = inheritance.map(Unclaimed::of).unwrap_or_default();
        let is_restored = inheritance.is_some_and(|inheritance| inheritance.was_restored);
        let root = Frame {
            request: Some(request.clone()),
            ..Frame::default()
        };
        Ok(Self {
            id,
            format,
            plan,
            nested,
            pins,
            offers,
            streams,
            holds: BTreeMap::new(),
            pause: None,
            takeover_check: None,
            caller,
            caller_auth,
            created: first.at,
            clock,
            updated: first.at,
            decided_at: first.at,
            epoch: 1,
            unclaimed,
            superseded: Default::default(),
            has_told_news: false,
            restored: is_restored.then(BTreeSet::new),
            frames: vec![root],
            message_bytes: footprint::of_request(&request),
            outgoing_bytes: 0,
            request,
            runs: Vec::with_capacity(1),
            children: Vec::with_capacity(1),
            wait_table: Default::default(),
            counts: BTreeMap::new(),
            ending: None,
            settled: false,
            waits: Default::default(),
            approvals: Vec::new(),
            replies: Vec::new(),
            first_resolved: None,
            shortfalls: BTreeMap::new(),
            conflicts: Vec::new(),
            proposed_calls: BTreeMap::new(),
            result_bytes: 0,
            totals: Default::default(),
            pending: PendingWork {
                agenda: [AgendaItem::Frame(FrameNo::ROOT)].into(),
                ..PendingWork::default()
            },
        })
    }

    /// Folds the task's next event. After an error, the state must not be used again.
    pub fn apply(&mut self, event: &Event) -> Result<(), IllegalTransition> {
        let before = StateSummary::of(self, &event.kind);
        self.decided_at = event.at;
        let mut fold = Fold {
            state: self,
            at: event.at,
        };
        fold.apply(&event.kind)
            .ok_or_else(|| IllegalTransition::new(&event.kind, before))
    }
}

/// Applies one event to a state.
struct Fold<'a> {
    state: &'a mut State,
    /// The time of the event.
    at: Moment,
}

/// Rejects the event, with `?`, unless the condition holds.
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// The question that callers were shown just before an event.
struct ShownQuestion {
    waiter: Waiter,
    number: usize,
    /// An agent may send the text of its question a moment after it has begun to wait.
    has_message: bool,
}

impl ShownQuestion {
    fn of(state: &State) -> Option<Self> {
        let waiter = state.waits.first()?;
        let has_message = match waiter {
            Waiter::Attempt(attempt) => state.questions().open(attempt)?.asked.id().is_some(),
            Waiter::Step(_) => true,
        };
        Some(Self {
            waiter,
            number: state.questions().open_number(waiter)?,
            has_message,
        })
    }
}

impl Fold<'_> {
    fn apply(&mut self, event: &EventKind) -> Option<()> {
        let shown_before = ShownQuestion::of(self.state);
        let was_waiting = self.state.is_waiting();
        match event.child() {
            Some(child) => {
                self.apply_to_child(event)?;
                self.update_compensation(child);
                self.update_totals(child, event);
            }
            None => self.apply_to_task(event)?,
        }
        self.count_message_bytes(event);
        self.track_withdrawn_question(event, shown_before);
        if self.state.is_waiting() != was_waiting {
            self.stop_or_restart_inherited_clock();
        }
        Some(())
    }

    /// Adds the messages of the event that the state keeps to the task's memory footprint.
    fn count_message_bytes(&mut self, event: &EventKind) {
        let kept_parts = match event {
            // Only an undo needs an attempt's message after it has been sent.
            EventKind::AttemptStarted { attempt, .. }
                if !self.state.child(attempt.child).undoable =>
            {
                None
            }
            EventKind::QuestionClosed { payload, .. } => {
                payload.reply.as_ref().map(|reply| &reply.parts[..])
            }
            _ => event.parts().map(|parts| &parts[..]),
        };
        if let Some(parts) = kept_parts {
            self.state.message_bytes += footprint::of_parts(parts);
        }
        if let Some(request) = event.request() {
            self.state.message_bytes += footprint::of_request(request);
        }
    }

    /// Records whether the question that callers were shown has gone away without a reply.
    fn track_withdrawn_question(&mut self, event: &EventKind, before: Option<ShownQuestion>) {
        let is_reply = match event {
            EventKind::QuestionClosed { payload, .. } => payload.reply.is_some(),
            EventKind::ReplyAccepted { .. } | EventKind::ReplyRejected { .. } => true,
            _ => false,
        };
        if is_reply {
            self.state.waits.was_withdrawn = false;
            return;
        }
        let Some(before) = before else { return };
        let shown_before = ShownWait {
            waiter: before.waiter,
            number: Some(before.number),
        };
        if self.state.questions().shown() == Some(shown_before) {
            return;
        }
        // A question that has only just got its text was not withdrawn.
        let is_same_waiter = self.state.waits.first() == Some(before.waiter);
        if before.has_message || !is_same_waiter {
            self.state.waits.was_withdrawn = true;
        }
    }

    /// The deadline from a calling coordinator stands still while the task waits for a person.
    fn stop_or_restart_inherited_clock(&mut self) {
        let is_waiting = self.state.is_waiting();
        let clock = &mut self.state.clock;
        clock.inherited = clock.inherited_at(self.at);
        clock.paused_at = is_waiting.then_some(self.at);
    }

    /// Records that the status which callers see has changed. It never does after the task's end.
    fn mark_updated(&mut self) {
        if self.state.ending.is_none() {
            self.state.updated = self.at;
        }
    }

    /// Makes a verdict, and adds it to the task's memory footprint.
    fn new_counted_verdict(
        &mut self,
        outcome: Outcome,
        payload: &payload::WorkEnded,
    ) -> WorkVerdict {
        let result_bytes = payload.result.as_deref().map_or(0, json::estimated_bytes);
        self.state.result_bytes += size_of::<WorkVerdict>() + result_bytes;
        WorkVerdict {
            outcome,
            at: self.at,
            result: payload.result.clone(),
            detail: payload.detail.clone(),
        }
    }
}
