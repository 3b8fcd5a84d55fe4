//! Starts, skips and ends steps, and begins their slots.

use crate::machine::decide::Decision;
use crate::machine::event::FrameNo;
use crate::machine::payload;
use crate::machine::scope::View;
use crate::machine::state::Chore;
use crate::machine::{EventKind, Outcome, Reason, RunNo, Standing};
use crate::plan::{
    Budget, Combine, Expect, OnFailure, Scope, Step, Template, Variable, Work, json,
};
use muster_base::{clip, counted};
use serde_json::Value;

impl Decision<'_> {
    pub(in crate::machine::decide) fn start_step(&mut self, frame: FrameNo, step: &Step) {
        let run = RunNo(self.state.runs.len());
        let skipped = |blocked, why: &str| EventKind::StepSkipped {
            run,
            frame,
            step: step.name.clone(),
            blocked,
            payload: payload::Detail::new(why),
        };
        let blocks = |name| {
            self.state
                .frame(frame)
                .runs
                .get(name)
                .is_some_and(|run| self.state.run(*run).blocks)
        };
        if let Some(blocker) = step
            .after
            .iter()
            .find(|dependency| !dependency.in_condition && blocks(&dependency.step))
        {
            let why = format!("it needs `{}`, which did not complete", blocker.step);
            return self.emit(skipped(true, &why));
        }
        let (view, budget) = (View::of_frame(self.state, frame), Budget::default());
        let items = match step
            .condition
            .as_ref()
            .map_or(Ok(true), |condition| condition.holds(&view, &budget))
        {
            Ok(false) if matches!(step.work, Work::Proposed) => {
                return self.emit(skipped(false, "there is no plan to run"));
            }
            Ok(false) => return self.emit(skipped(false, "its `if` is false")),
            Ok(true) => step
                .for_each
                .as_ref()
                .map(|list| items_of(list, &view, &budget))
                .transpose(),
            Err(why) => Err(why),
        };
        self.effort += budget.spent();
        let (items, failure) = items.map_or_else(|why| (None, Some(why)), |items| (items, None));
        let size = items.as_ref().map_or(1, Vec::len);
        // Work that is sure to pass a limit is not begun.
        let most = self
            .program
            .root
            .limits
            .children
            .unwrap_or(0)
            .max(crate::plan::Limits::CHILDREN);
        if step.call().is_some()
            && self.passes_limits(
                frame,
                size,
                size,
                step.call()
                    .is_some_and(|call| call.kind == muster_base::Kind::Model),
            )
        {
            return;
        } else if size > most {
            let why = format!(
                "step `{}` has {size} items, past the limit of {most}; split the input",
                step.name
            );
            return self.fail_frame(FrameNo::ROOT, Reason::Budget, &why);
        }
        let started = EventKind::StepStarted {
            run,
            frame,
            step: step.name.clone(),
            items: items.as_ref().map(Vec::len),
            recheck_for: None,
            payload: payload::StepStarted {
                items: items.map(Into::into),
            },
        };
        self.emit(started);
        if let Some(why) = failure {
            self.fail_step(run, Reason::Expression, &why);
        }
    }

    /// Ends a running step if its slots allow it, and otherwise begins more of them.
    pub(in crate::machine::decide) fn tend_run(&mut self, number: RunNo) {
        let step = self.state.step_of(self.program, number);
        while self.state.is_open(number) {
            let run = self.state.run(number);
            let (slot, ended) = (run.slots.len(), run.filled + run.unfilled);
            if run.size - run.unfilled < step.require.of(run.size) {
                let (reason, why) = self.shortfall(step, number);
                return self.fail_step(number, reason, &why);
            } else if ended == run.size {
                return self.emit(EventKind::StepCompleted { run: number });
            } else if slot == run.size || slot - ended >= step.concurrency {
                return;
            } else if self.is_spent() {
                return self.state.pending.agenda.extend([Chore::Run(number)]);
            }
            match &step.work {
                Work::Value(value) => self.compute(step, value, number),
                Work::Call(call) => match call.only_agent() {
                    Some(agent) => self.start_child(call, (number, slot), agent.clone(), None),
                    None => self.open_slot(call, number, slot),
                },
                Work::Proposed => self.open_proposal(number),
                Work::Group(..) | Work::Plan(..) | Work::Repeat(..) | Work::Goal(..) => {
                    self.open_frame(step, number, slot)
                }
            }
        }
    }

    /// Moves on a slot that has several agents, or several rounds.
    pub(in crate::machine::decide) fn tend_slot(&mut self, run: RunNo, slot: usize) {
        let step = self.state.step_of(self.program, run);
        let last_round = self.state.run(run).slots[slot].frames().last();
        match step.call() {
            Some(call) => self.tend_panel(call, run, slot),
            None if self.state.is_open(run)
                && last_round.is_some_and(|round| self.state.frame(*round).again) =>
            {
                self.open_frame(step, run, slot);
            }
            None => {}
        }
    }

    /// Why a step's need cannot be met.
    fn shortfall(&self, step: &Step, run: RunNo) -> (Reason, String) {
        let run = self.state.run(run);
        // In a slot that too few agents filled, the causes are its children's.
        let causes = |slot: usize| {
            let verdicts = (run.slots[slot].children().iter())
                .map(|child| self.state.child(*child))
                .filter_map(|child| Some((&child.agent, child.verdict.as_ref()?)));
            verdicts.filter(|(_, verdict)| {
                !matches!(verdict.outcome, Outcome::Accepted | Outcome::Canceled)
            })
        };
        let is_due_to = |outcome| {
            self.state.gaps(run).any(|(slot, gap)| {
                gap.outcome == outcome || causes(slot).any(|(_, cause)| cause.outcome == outcome)
            })
        };
        let reason = [
            (Outcome::Unknown, Reason::UnknownOutcome),
            (Outcome::Conflict, Reason::Conflict),
        ]
        .into_iter()
        .find_map(|(outcome, reason)| is_due_to(outcome).then_some(reason));
        let from_within = self
            .state
            .gaps(run)
            .filter_map(|(slot, _)| self.state.frame(*run.slots[slot].frames().last()?).reason);
        let children = self
            .state
            .gaps(run)
            .flat_map(|(slot, _)| run.slots[slot].children());
        let mut refusals =
            children.filter_map(|child| self.state.child(*child).vetting.as_ref()?.refusal);
        let refused = refusals.next().map(|refusal| {
            if refusal == Standing::Denied {
                Reason::Denied
            } else {
                Reason::ApprovalExpired
            }
        });
        let carries = |reason: &Reason| {
            matches!(
                reason,
                Reason::Expression
                    | Reason::Budget
                    | Reason::Denied
                    | Reason::ApprovalExpired
                    | Reason::Declined
            )
        };
        let reason = reason.or(refused).or(from_within.into_iter().find(carries));
        let needed = step.require.of(run.size);
        let why = match self.state.gaps(run).next() {
            None => format!(
                "it requires {needed} results, but has only {}",
                counted(run.size, "item")
            ),
            Some((index, gap)) => {
                let detail = gap.detail.as_deref().unwrap_or_default();
                let cause = if gap.outcome == Outcome::Failed
                    || detail.ends_with(&format!("({})", gap.outcome))
                {
                    detail.to_owned()
                } else {
                    format!("{detail} ({})", gap.outcome)
                };
                let first = causes(index).next().filter(|_| {
                    step.call()
                        .is_some_and(|call| !matches!(call.combine, Combine::First { .. }))
                });
                let cause = first.map_or(cause.clone(), |(agent, first)| {
                    format!(
                        "{cause}; {agent}: {}",
                        first.detail.as_deref().unwrap_or_default()
                    )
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
        (reason.unwrap_or(Reason::StepFailed), why)
    }

    pub(in crate::machine::decide) fn fail_step(&mut self, run: RunNo, reason: Reason, why: &str) {
        let (step, frame) = (
            self.state.step_of(self.program, run),
            self.state.run(run).frame,
        );
        self.stop_run(run, Outcome::Canceled, "its step had failed");
        self.emit(EventKind::StepFailed {
            run,
            payload: payload::Detail::new(why),
        });
        if step.on_failure == OnFailure::Fail && self.state.run(run).recheck_for.is_none() {
            let which = self.state.frame(frame).round.map_or_else(
                || format!("step `{}`", step.name),
                |round| format!("round {round}"),
            );
            self.fail_frame(frame, reason, &format!("{which} failed: {why}"));
        }
    }

    /// Fails a step for an error in an expression of one of its slots.
    pub(in crate::machine::decide) fn fail_slot(&mut self, run: RunNo, slot: usize, why: String) {
        let why = if self.state.run(run).items.is_some() {
            format!("item {slot}: {why}")
        } else {
            why
        };
        self.fail_step(run, Reason::Expression, &why);
    }

    /// Fills all the slots of a `value` step, on one budget.
    fn compute(&mut self, step: &Step, value: &Template, run: RunNo) {
        let budget = Budget::default();
        for slot in self.state.run(run).slots.len()..self.state.run(run).size {
            let view = View::of_slot(self.state, self.state.run(run), slot);
            let result = match value.evaluate(&view, &budget) {
                Ok(result) => result,
                Err(why) => {
                    self.fail_slot(run, slot, why);
                    break;
                }
            };
            let (outcome, payload) = match check_value(step, &step.expect, view, &result, &budget) {
                Ok(()) => (Outcome::Accepted, payload::Verdict::accepted(result)),
                Err(why) => (Outcome::Invalid, payload::Verdict::failed(why)),
            };
            self.emit(EventKind::SlotComputed {
                run,
                outcome,
                payload,
            });
        }
        self.effort += budget.spent();
    }
}

fn items_of(list: &Template, view: &View<'_>, budget: &Budget) -> Result<Vec<Value>, String> {
    match list.evaluate(view, budget)? {
        Value::Array(items) => Ok(items),
        other => Err(format!(
            "`for_each` gives {}, not a list",
            json::kind(&other)
        )),
    }
}

/// Holds a value that came in no answer to the step's `expect` and `check`.
pub(in crate::machine::decide) fn check_value(
    step: &Step,
    expect: &Expect,
    view: View<'_>,
    value: &Value,
    budget: &Budget,
) -> Result<(), String> {
    match expect {
        Expect::Schema(schema) => schema
            .check(value)
            .map_err(|fault| format!("the value fails its schema {fault}"))?,
        Expect::Text if !value.is_string() => {
            return Err(format!("the value is {}, not text", json::kind(value)));
        }
        _ => {}
    }
    run_checks(step, view.with_result(value), budget)
}

/// A check that cannot be evaluated fails too: the result is not what the plan took it for.
pub(in crate::machine::decide) fn run_checks(
    step: &Step,
    view: View<'_>,
    budget: &Budget,
) -> Result<(), String> {
    for check in &step.checks {
        if !check
            .holds(&view, budget)
            .map_err(|why| format!("check: {why}"))?
        {
            return Err(format!(
                "the check `{}` does not hold",
                clip(check.source().unwrap_or("false"), 200)
            ));
        }
    }
    match step.call().map(|call| &call.combine) {
        Some(Combine::Vote { by: Some(by) }) => by
            .evaluate(&view, budget)
            .map(drop)
            .map_err(|why| format!("by: {why}")),
        Some(Combine::Merge) if !view.variable(Variable::Result).is_object() => {
            Err("only an object can be merged".into())
        }
        _ => Ok(()),
    }
}
