//! What a plan's expressions see of a task.

use super::state::Slot;
use super::{Child, Outcome, Run, State, StepEnd};
use crate::base::StepName;
use crate::plan::{Scope, StepField, Variable, json};
use serde_json::{Value, json};
use std::borrow::Cow;

static NULL: Value = Value::Null;

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    state: &'a State,
    item: Option<&'a Value>,
    index: usize,
    attempt: usize,
    last_error: Option<&'a str>,
    result: &'a Value,
}

impl<'a> View<'a> {
    pub(super) fn of_task(state: &'a State) -> Self {
        Self { state, item: None, index: 0, attempt: 1, last_error: None, result: &NULL }
    }

    pub(super) fn of_slot(state: &'a State, run: &'a Run, index: usize) -> Self {
        Self { item: run.items.as_ref().and_then(|items| items.get(index)), index, ..Self::of_task(state) }
    }

    pub(super) fn of_attempt(state: &'a State, child: &'a Child, attempt: usize) -> Self {
        Self {
            attempt,
            last_error: child.last_error.as_deref(),
            ..Self::of_slot(state, state.run(child.run), child.slot)
        }
    }

    pub(super) fn with_result(self, result: &'a Value) -> Self {
        Self { result, ..self }
    }

    pub(super) fn item(&self) -> Option<&'a Value> {
        self.item
    }
}

impl Scope for View<'_> {
    fn variable(&self, variable: Variable) -> Cow<'_, Value> {
        let state = self.state;
        match variable {
            Variable::Input => Cow::Borrowed(state.input.get_or_init(|| state.request.input())),
            Variable::Message => Cow::Borrowed(state.message.get_or_init(|| {
                let message = &state.request.message;
                let (id, text) = (&message.message_id, message.text());
                json::normalised(json!({"id": id, "text": text, "parts": message.parts, "metadata": message.metadata}))
            })),
            Variable::Task => {
                Cow::Owned(json!({"id": state.id, "context_id": state.context_id(), "caller": state.caller}))
            }
            Variable::Item => Cow::Borrowed(self.item.unwrap_or(&NULL)),
            Variable::Index => Cow::Owned(self.index.into()),
            Variable::Attempt => Cow::Owned(json!({"number": self.attempt, "last_error": self.last_error})),
            Variable::Result => Cow::Borrowed(self.result),
        }
    }

    fn step(&self, name: &StepName, field: StepField) -> Cow<'_, Value> {
        let run = self.state.run_named(name);
        match (field, run.and_then(|run| Some((run, run.end?.0)))) {
            (StepField::State, Some((_, end))) => Cow::Owned(end.to_string().into()),
            (StepField::Result, Some((run, StepEnd::Completed))) => Cow::Borrowed(self.state.result_of(run)),
            (StepField::Items, Some((run, StepEnd::Completed))) => Cow::Borrowed(self.state.items_of(run)),
            (StepField::Votes, Some((run, _))) => Cow::Borrowed(votes_of(run)),
            _ => Cow::Borrowed(&NULL),
        }
    }
}

fn votes_of(run: &Run) -> &Value {
    let mut tallies =
        run.slots.iter().map(|slot| if let Slot::Panel(panel) = slot { json!(panel.votes) } else { Value::Null });
    run.vote_list
        .get_or_init(|| if run.items.is_some() { tallies.collect() } else { tallies.next().unwrap_or_default() })
}

impl State {
    /// The slot's result, if it was filled.
    fn filling<'a>(&'a self, slot: &'a Slot) -> Option<&'a Value> {
        let accepted = self.verdict(slot).filter(|verdict| verdict.outcome == Outcome::Accepted)?;
        Some(accepted.result.as_deref().unwrap_or(&NULL))
    }

    /// Slots are read in their own order, so arrival order leaves no trace.
    fn result_of<'a>(&'a self, run: &'a Run) -> &'a Value {
        let mut results = run.slots.iter().filter_map(|slot| self.filling(slot));
        match run.items {
            Some(_) => run.result_list.get_or_init(|| results.cloned().collect()),
            None => results.next().unwrap_or(&NULL),
        }
    }

    fn items_of<'a>(&'a self, run: &'a Run) -> &'a Value {
        let entry = |(index, slot)| {
            let (verdict, result) = (self.verdict(slot), self.filling(slot));
            json!({
                "index": index,
                "item": View::of_slot(self, run, index).item,
                "ok": result.is_some(),
                "result": result,
                "outcome": verdict.map(|verdict| verdict.outcome),
                "detail": verdict.and_then(|verdict| verdict.detail.as_ref()),
            })
        };
        run.item_list.get_or_init(|| run.slots.iter().enumerate().map(entry).collect())
    }
}
