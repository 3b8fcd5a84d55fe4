//! Starts, skips and ends steps, and at last the task.

use super::Decision;
use crate::base::{clip, counted};
use crate::machine::event::{Note, RunNo};
use crate::machine::scope::View;
use crate::machine::state::Slot;
use crate::machine::{Fact, Outcome, Reason, TaskEnd};
use crate::plan::{Budget, Combine, Expect, OnFailure, Scope, Step, StepField, Template, Variable, Work, json};
use serde_json::Value;

pub(super) const MAX_CHILDREN: usize = 100_000;
const MAX_KEPT_BYTES: usize = 1 << 30;

impl Decision<'_> {
    pub(super) fn advance(&mut self) {
        if self.state.kept_bytes > MAX_KEPT_BYTES {
            self.abandon(
                Reason::Budget,
                "the accepted results take more than the limit of 1 GiB; pass large data by URL",
            );
        }
        let plan = self.plan;
        while self.state.ending.is_none() {
            let before = self.events.len();
            plan.steps.iter().for_each(|step| self.advance_step(step));
            let all_ended =
                self.state.runs.len() == plan.steps.len() && self.state.runs.iter().all(|run| run.end.is_some());
            if all_ended && self.state.ending.is_none() {
                self.finish();
            } else if self.events.len() == before {
                return;
            }
        }
    }

    fn advance_step(&mut self, step: &Step) {
        let has_ended = |name| self.state.run_named(name).is_some_and(|run| run.end.is_some());
        match self.state.run_of.get(&step.name).copied() {
            _ if self.state.ending.is_some() => {}
            None if step.after.iter().all(|dependency| has_ended(&dependency.step)) => self.start_step(step),
            Some(run) if !has_ended(&step.name) => self.tend(step, run),
            _ => {}
        }
    }

    fn start_step(&mut self, step: &Step) {
        let run = RunNo(self.state.runs.len());
        let skipped = |blocked| Fact::StepSkipped { run, step: step.name.clone(), blocked };
        let blocks = |name| self.state.run_named(name).is_some_and(|run| run.blocks);
        if let Some(blocker) = step.after.iter().find(|dependency| !dependency.in_condition && blocks(&dependency.step))
        {
            return self
                .emit(skipped(true), Note::detail(format!("it needs `{}`, which did not complete", blocker.step)));
        }
        let (view, budget) = (View::of_task(self.state), Budget::default());
        let items = match step.condition.as_ref().map_or(Ok(true), |condition| condition.holds(&view, &budget)) {
            Ok(false) => return self.emit(skipped(false), Note::detail("its `if` is false")),
            Ok(true) => step.for_each.as_ref().map(|list| items_of(list, &view, &budget)).transpose(),
            Err(why) => Err(why),
        };
        let items = items.map_err(|why| (Reason::Expression, why)).and_then(|items| self.within_limit(step, items));
        let (items, failure) = items.map_or_else(|failure| (None, Some(failure)), |items| (items, None));
        let started = Fact::StepStarted { run, step: step.name.clone(), items: items.as_ref().map(Vec::len) };
        self.emit(started, Note { items: items.map(Into::into), ..Note::default() });
        if let Some((reason, why)) = failure {
            self.fail_step(step, run, reason, &why);
        }
    }

    fn within_limit(&self, step: &Step, items: Option<Vec<Value>>) -> Result<Option<Vec<Value>>, (Reason, String)> {
        let delegates = |name| self.plan.step(name).is_some_and(|step| step.call().is_some());
        let others = self.state.runs.iter().filter(|run| step.call().is_some() && delegates(&run.step));
        let wanted = others.map(|run| run.size).sum::<usize>() + items.as_ref().map_or(1, Vec::len);
        if wanted > MAX_CHILDREN {
            let why = format!(
                "it would bring the task to {wanted} children, past the limit of {MAX_CHILDREN}; split the input"
            );
            return Err((Reason::Budget, why));
        }
        Ok(items)
    }

    /// Ends a running step if its slots allow it, and otherwise begins more of them.
    fn tend(&mut self, step: &Step, number: RunNo) {
        while let Some((call, (_, slot))) =
            step.call().zip(self.stirred.range((number, 0)..=(number, usize::MAX)).next().copied())
        {
            self.stirred.remove(&(number, slot));
            self.tend_panel(step, call, number, slot);
        }
        let run = self.state.run(number);
        if run.end.is_some() {
            return;
        }
        if run.size - run.unfilled < step.require.of(run.size) {
            let (reason, why) = self.shortfall(step, number);
            self.fail_step(step, number, reason, &why);
        } else if run.filled + run.unfilled == run.size {
            self.emit(Fact::StepCompleted { run: number }, Note::default());
        } else {
            match &step.work {
                Work::Call(call) => self.launch(step, call, number),
                Work::Value(value) => self.compute(step, value, number),
            }
        }
    }

    /// Why a step's need cannot be met.
    fn shortfall(&self, step: &Step, run: RunNo) -> (Reason, String) {
        let run = self.state.run(run);
        // In a slot that too few agents filled, the causes are its children's.
        let causes = |slot: usize| {
            let children = if let Slot::Panel(panel) = &run.slots[slot] { &panel.children[..] } else { &[] };
            let verdicts = children
                .iter()
                .map(|child| self.state.child(*child))
                .filter_map(|child| Some((&child.agent, child.verdict.as_ref()?)));
            verdicts.filter(|(_, verdict)| !matches!(verdict.outcome, Outcome::Accepted | Outcome::Canceled))
        };
        let is_due_to = |outcome| {
            self.state
                .gaps(run)
                .any(|(slot, gap)| gap.outcome == outcome || causes(slot).any(|(_, cause)| cause.outcome == outcome))
        };
        let reason = [(Outcome::Unknown, Reason::UnknownOutcome), (Outcome::Conflict, Reason::Conflict)]
            .into_iter()
            .find(|(outcome, _)| is_due_to(*outcome));
        let needed = step.require.of(run.size);
        let why = match self.state.gaps(run).next() {
            None => format!("it requires {needed} results, but has only {}", counted(run.size, "item")),
            Some((index, gap)) => {
                let detail = gap.detail.as_deref().unwrap_or_default();
                let cause = if gap.outcome == Outcome::Failed {
                    detail.to_owned()
                } else {
                    format!("{detail} ({})", gap.outcome)
                };
                let first = causes(index)
                    .next()
                    .filter(|_| step.call().is_some_and(|call| !matches!(call.combine, Combine::First { .. })));
                let cause = first.map_or(cause.clone(), |(agent, first)| {
                    format!("{cause}; {agent}: {}", first.detail.as_deref().unwrap_or_default())
                });
                match run.items {
                    None => cause,
                    Some(_) if needed == run.size => format!("item {index}: {cause}"),
                    Some(_) => format!(
                        "it requires {needed} of {} results, and {} went unfilled; item {index}: {cause}",
                        run.size, run.unfilled
                    ),
                }
            }
        };
        (reason.map_or(Reason::StepFailed, |(_, reason)| reason), why)
    }

    pub(super) fn fail_step(&mut self, step: &Step, run: RunNo, reason: Reason, why: &str) {
        self.stop_children(Some(run), Outcome::Canceled, "its step had failed");
        self.emit(Fact::StepFailed { run }, Note::detail(why));
        if step.on_failure == OnFailure::Fail || reason == Reason::Budget {
            self.abandon(reason, &format!("step `{}` failed: {why}", step.name));
        }
    }

    /// Fills all the slots of a `value` step, on one budget.
    fn compute(&mut self, step: &Step, value: &Template, run: RunNo) {
        let budget = Budget::default();
        for slot in self.state.run(run).slots.len()..self.state.run(run).size {
            let view = View::of_slot(self.state, self.state.run(run), slot);
            let result = match value.evaluate(&view, &budget) {
                Ok(result) => result,
                Err(why) => return self.fail_step(step, run, Reason::Expression, &in_slot(&view, slot, why)),
            };
            let (outcome, note) = match check_value(step, view, &result, &budget) {
                Ok(()) => (Outcome::Accepted, Note::result(result)),
                Err(why) => (Outcome::Invalid, Note::detail(why)),
            };
            self.emit(Fact::SlotComputed { run, outcome }, note);
        }
    }

    fn finish(&mut self) {
        let (view, budget) = (View::of_task(self.state), Budget::default());
        let result = match &self.plan.output {
            Some(output) => output.evaluate(&view, &budget).map_err(|why| format!("`output`: {why}")),
            None => {
                let named =
                    |step: &Step| (step.name.to_string(), view.step(&step.name, StepField::Result).into_owned());
                Ok(self.plan.steps.iter().map(named).collect())
            }
        };
        let text = self.plan.text.as_ref().map(|text| text.evaluate_text(&view, &budget)).transpose();
        match (result, text.map_err(|why| format!("`text`: {why}"))) {
            (Ok(result), Ok(text)) => {
                self.emit(
                    Fact::TaskEnded { state: TaskEnd::Completed, reason: None },
                    Note { text, ..Note::result(result) },
                );
            }
            (Err(why), _) | (_, Err(why)) => self.abandon(Reason::Expression, &why),
        }
    }
}

fn items_of(list: &Template, view: &View<'_>, budget: &Budget) -> Result<Vec<Value>, String> {
    match list.evaluate(view, budget)? {
        Value::Array(items) => Ok(items),
        other => Err(format!("`for_each` gives {}, not a list", json::kind(&other))),
    }
}

pub(super) fn in_slot(view: &View<'_>, slot: usize, why: String) -> String {
    if view.item().is_some() { format!("item {slot}: {why}") } else { why }
}

/// Holds a value that came in no answer to the step's `expect` and `check`.
pub(super) fn check_value(step: &Step, view: View<'_>, value: &Value, budget: &Budget) -> Result<(), String> {
    match &step.expect {
        Expect::Schema(schema) => schema.check(value).map_err(|fault| format!("the value fails its schema {fault}"))?,
        Expect::Text if !value.is_string() => return Err(format!("the value is {}, not text", json::kind(value))),
        _ => {}
    }
    run_checks(step, view.with_result(value), budget)
}

/// A check that cannot be evaluated fails too: the result is not what the plan took it for.
pub(super) fn run_checks(step: &Step, view: View<'_>, budget: &Budget) -> Result<(), String> {
    for check in &step.checks {
        if !check.holds(&view, budget).map_err(|why| format!("check: {why}"))? {
            return Err(format!("the check `{}` does not hold", clip(check.source().unwrap_or("false"), 200)));
        }
    }
    match step.call().map(|call| &call.combine) {
        Some(Combine::Vote { by: Some(by) }) => {
            by.evaluate(&view, budget).map(drop).map_err(|why| format!("by: {why}"))
        }
        Some(Combine::Merge) if !view.variable(Variable::Result).is_object() => {
            Err("only an object can be merged".into())
        }
        _ => Ok(()),
    }
}
