//! What a plan's expressions see of a task.

use super::event::FrameNo;
use super::state::tree::{Frame, Slot};
use super::{AttemptId, Child, Request, Run, State, StepEnd};
use crate::plan::{Scope, StepField, Variable, json};
use a2a_types::{Content, Part};
use muster_base::StepName;
use serde_json::{Value, json};
use std::borrow::Cow;

static NULL: Value = Value::Null;

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    state: &'a State,
    frame: FrameNo,
    item: Option<(&'a Value, usize)>,
    attempt: usize,
    last_error: Option<&'a str>,
    result: &'a Value,
    /// How the attempt ended, for the `if` of a `retry`.
    error: &'a Value,
    undoes: Option<AttemptId>,
    /// A recheck that stands in for the first run of its step.
    basis: Option<&'a Run>,
}

impl<'a> View<'a> {
    pub(super) fn of_frame(state: &'a State, frame: FrameNo) -> Self {
        let around = Some(state.frame(frame))
            .filter(|frame| frame.request.is_none())
            .and_then(|frame| frame.parent);
        let item = around.and_then(|(run, slot)| state.item_at(state.run(run), slot));
        Self {
            state,
            frame,
            item,
            attempt: 1,
            last_error: None,
            result: &NULL,
            error: &NULL,
            undoes: None,
            basis: None,
        }
    }

    pub(super) fn of_slot(state: &'a State, run: &'a Run, slot: usize) -> Self {
        Self {
            item: state.item_at(run, slot),
            ..Self::of_frame(state, run.frame)
        }
    }

    pub(super) fn of_attempt(state: &'a State, child: &'a Child, attempt: usize) -> Self {
        let view = Self {
            attempt,
            last_error: child.last_error.as_deref(),
            basis: state
                .child(child.work().0)
                .vetting
                .as_ref()
                .and_then(|vetting| vetting.basis)
                .map(|run| state.run(run)),
            ..Self::of_slot(state, state.run(child.run), child.slot)
        };
        child.undoes.map_or(view, |of| view.undoing(of))
    }

    /// What the undo of this attempt sees. A child's result is that of its last attempt.
    pub(super) fn undoing(self, of: AttemptId) -> Self {
        let work = self.state.child(of.child);
        let result = work.known_result().filter(|_| of == work.last_attempt());
        Self {
            undoes: Some(of),
            result: result.unwrap_or(&NULL),
            ..self
        }
    }

    pub(super) fn with_result(self, result: &'a Value) -> Self {
        Self { result, ..self }
    }

    pub(super) fn with_error(self, error: &'a Value) -> Self {
        Self { error, ..self }
    }

    pub(super) fn item(&self) -> Option<&'a Value> {
        self.item.map(|(item, _)| item)
    }

    /// The frames that can be seen from here, from the inside out. The last is a plan's.
    fn frames(&self) -> impl Iterator<Item = &'a Frame> {
        let state = self.state;
        std::iter::successors(Some(state.frame(self.frame)), move |frame| {
            let (run, _) = frame.parent.filter(|_| frame.request.is_none())?;
            Some(state.frame(state.run(run).frame))
        })
    }

    pub(super) fn run_of(&self, name: &StepName) -> Option<&'a Run> {
        let first = || {
            self.frames()
                .find_map(|frame| frame.runs.get(name))
                .map(|run| self.state.run(*run))
        };
        let of_earlier_proposals = || {
            let round = self
                .state
                .ancestry(self.frame)
                .find_map(|frame| self.state.round_of_proposal(frame))?;
            self.state.done_before(round).find(|run| run.step == *name)
        };
        self.basis
            .filter(|run| run.step == *name)
            .or_else(first)
            .or_else(of_earlier_proposals)
    }

    /// What the innermost plan was asked.
    pub(super) fn request(&self) -> &'a Request {
        self.frames()
            .find_map(|frame| frame.request.as_deref())
            .unwrap_or(&self.state.request)
    }

    /// The innermost round, and the results of those before it.
    fn round(&self) -> Option<(&'a Frame, impl DoubleEndedIterator<Item = &'a Value>)> {
        let (frame, state) = (
            self.frames().find(|frame| frame.round.is_some())?,
            self.state,
        );
        let ((run, slot), round) = frame.parent.zip(frame.round)?;
        let earlier = state.run(run).slots[slot].frames()[..round - 1].iter();
        Some((
            frame,
            earlier.filter_map(move |earlier| state.frame(*earlier).verdict.as_ref()?.accepted()),
        ))
    }

    fn undone(&self) -> Option<Value> {
        let (of, state) = (self.undoes?, self.state);
        let attempt = state.attempt(of)?;
        let sent = gist(
            attempt
                .parts
                .as_deref()
                .unwrap_or(&state.request.message.parts),
        );
        let key = state.idempotency_key(state.child(of.child));
        Some(json!({"idempotency_key": key, "remote_task_id": attempt.remote, "sent": sent}))
    }
}

/// What a message says: the data or the text of its first part.
pub fn gist(parts: &[Part]) -> Value {
    match parts.first().map(|part| &part.content) {
        Some(Content::Data(data)) => json::normalised(data.clone()),
        Some(Content::Text(text)) => text.as_str().into(),
        _ => Value::Null,
    }
}

impl Scope for View<'_> {
    fn variable(&self, variable: Variable) -> Cow<'_, Value> {
        let state = self.state;
        let plans_values = || {
            self.frames()
                .last()
                .unwrap_or(state.frame(self.frame))
                .values
                .get_or_init(Box::default)
        };
        Cow::Borrowed(match variable {
            Variable::Input => plans_values().input.get_or_init(|| self.request().input()),
            Variable::Message => plans_values().message.get_or_init(|| {
                let message = &self.request().message;
                let (id, text) = (&message.message_id, message.text());
                json::normalised(json!({"id": id, "text": text, "parts": message.parts, "metadata": message.metadata}))
            }),
            Variable::History => match &state.request.history {
                Some(turns) => turns,
                None => return Cow::Owned(json!([])),
            },
            Variable::Item => self.item().unwrap_or(&NULL),
            Variable::Result => self.result,
            Variable::Error => self.error,
            Variable::Previous => self.round().and_then(|(_, mut earlier)| earlier.next_back()).unwrap_or(&NULL),
            Variable::Rounds => self.round().map_or(&NULL, |(frame, earlier)| {
                frame.values.get_or_init(Box::default).rounds.get_or_init(|| earlier.cloned().collect())
            }),
            Variable::Sent => &NULL,
            Variable::Round => return Cow::Owned(self.frames().find_map(|frame| frame.round).into()),
            Variable::Index => return Cow::Owned(self.item.map(|(_, index)| index).into()),
            Variable::Attempt => return Cow::Owned(json!({"number": self.attempt, "last_error": self.last_error})),
            Variable::Child => return Cow::Owned(self.undone().unwrap_or_default()),
            Variable::Task => {
                return Cow::Owned(json!({"id": state.id, "context_id": state.context_id(), "caller": state.caller}));
            }
        })
    }

    fn step(&self, name: &StepName, field: StepField) -> Cow<'_, Value> {
        match (
            field,
            self.run_of(name).and_then(|run| Some((run, run.end?.0))),
        ) {
            (StepField::State, Some((_, end))) => Cow::Owned(end.to_string().into()),
            (StepField::Result, Some((run, StepEnd::Completed))) => {
                Cow::Borrowed(self.state.result_of(run))
            }
            (StepField::Items, Some((run, StepEnd::Completed))) => {
                Cow::Borrowed(self.state.items_of(run))
            }
            (StepField::Votes, Some((run, _))) => Cow::Borrowed(self.state.votes_of(run)),
            _ => Cow::Borrowed(&NULL),
        }
    }
}

impl State {
    /// The slot's result, if it was filled.
    fn filling<'a>(&'a self, slot: &'a Slot) -> Option<&'a Value> {
        self.verdict(slot)?.accepted()
    }

    /// Slots are read in their own order, so arrival order leaves no trace.
    pub(super) fn result_of<'a>(&'a self, run: &'a Run) -> &'a Value {
        let mut results = run.slots.iter().filter_map(|slot| self.filling(slot));
        match run.items {
            Some(_) => run
                .values
                .get_or_init(Box::default)
                .results
                .get_or_init(|| results.cloned().collect()),
            None => results.next().unwrap_or(&NULL),
        }
    }

    fn items_of<'a>(&'a self, run: &'a Run) -> &'a Value {
        let entry = |(index, slot)| {
            let (verdict, result) = (self.verdict(slot), self.filling(slot));
            json!({
                "index": index,
                "item": run.items.as_ref().and_then(|items| items.get::<usize>(index)),
                "ok": result.is_some(),
                "result": result,
                "outcome": verdict.map(|verdict| verdict.outcome),
                "detail": verdict.and_then(|verdict| verdict.detail.as_ref()),
            })
        };
        run.values
            .get_or_init(Box::default)
            .items
            .get_or_init(|| run.slots.iter().enumerate().map(entry).collect())
    }

    /// For a repeat, the votes are those of its last round.
    fn votes_of<'a>(&'a self, run: &'a Run) -> &'a Value {
        let tally = |slot: &Slot| {
            let round = slot
                .frames()
                .last()
                .map(|frame| self.frame(*frame))
                .filter(|frame| frame.round.is_some());
            match (slot, round.and_then(|round| round.runs.values().next())) {
                (Slot::Panel(panel), _) => json!(panel.votes),
                (_, Some(inner)) => self.votes_of(self.run(*inner)).clone(),
                _ => Value::Null,
            }
        };
        let mut tallies = run.slots.iter().map(tally);
        let votes = &run.values.get_or_init(Box::default).votes;
        votes.get_or_init(|| {
            if run.items.is_some() {
                tallies.collect()
            } else {
                tallies.next().unwrap_or_default()
            }
        })
    }
}
