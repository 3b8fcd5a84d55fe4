//! Starts, skips and ends steps, and starts their slots.

use super::{LimitCheck, PlannedWork};
use crate::machine::decide::Decider;
use crate::machine::decide::checks::check_value;
use crate::machine::event::FrameNo;
use crate::machine::scope::ExpressionScope;
use crate::machine::single_read_scope::SingleReadScope;
use crate::machine::state::AgendaItem;
use crate::machine::{EventKind, ItemList, Outcome, Reason, RunNo, payload};
use crate::plan::{Budget, OnFailure, PlanLimits, Step, Template, Work, json};
use muster_base::StepName;
use serde_json::Value;

/// Evaluates the step's `for_each`, if it has one.
fn evaluate_items(
    step: &Step,
    view: &SingleReadScope<'_>,
    budget: &Budget,
) -> Result<Option<Vec<Value>>, String> {
    let Some(for_each) = &step.for_each else {
        return Ok(None);
    };
    match for_each.evaluate(view, budget)? {
        Value::Array(items) => Ok(Some(items)),
        other => Err(format!(
            "`for_each` gives {}, not a list",
            json::kind(&other)
        )),
    }
}

impl Decider<'_> {
    /// Starts or skips a step whose dependencies have all ended.
    pub(super) fn start_step(&mut self, frame: FrameNo, step: &Step) {
        let run = RunNo(self.state.runs.len());
        if let Some(dependency) = self.failed_dependency(frame, step) {
            let why = format!("it needs `{dependency}`, which did not complete");
            return self.emit(EventKind::StepSkipped {
                run,
                frame,
                step: step.name.clone(),
                blocked: true,
                payload: payload::Detail::new(why),
            });
        }

        let view = ExpressionScope::of_frame(self.state, frame);
        let budget = Budget::default();
        let should_run = match &step.condition {
            Some(condition) => condition.evaluate_bool(&view, &budget),
            None => Ok(true),
        };
        if should_run == Ok(false) {
            let why = match step.work {
                Work::Proposed => "there is no plan to run",
                _ => "its `if` is false",
            };
            return self.emit(EventKind::StepSkipped {
                run,
                frame,
                step: step.name.clone(),
                blocked: false,
                payload: payload::Detail::new(why),
            });
        }
        let view = SingleReadScope::of_frame(self.state, frame);
        // A step whose `if` or `for_each` has an error still starts, so that it can fail.
        let (items, error) = match should_run.and_then(|_| evaluate_items(step, &view, &budget)) {
            Ok(items) => (items, None),
            Err(why) => (None, Some(why)),
        };
        self.effort += budget.spent();

        let slots = items.as_ref().map_or(1, Vec::len);
        if self.fail_if_step_too_large(frame, step, slots) == LimitCheck::Exceeded {
            return;
        }
        let items = items.map(|items| self.keep_items(frame, items));
        self.emit(EventKind::StepStarted {
            run,
            frame,
            step: step.name.clone(),
            items: items.as_ref().map(|items| items.len()),
            recheck_for: None,
            payload: payload::StepStarted { items },
        });
        if let Some(why) = error {
            self.fail_step(run, Reason::Expression, &why);
        } else if let Work::Fail(message) = &step.work {
            // This is not left to the agenda, so that the steps which start with it send nothing.
            self.fail_with_message(message, run);
        }
    }

    /// Carries out a `fail` step.
    fn fail_with_message(&mut self, message: &Template, run: RunNo) {
        let view = ExpressionScope::of_frame(self.state, self.state.run(run).frame);
        let budget = Budget::default();
        let message = message.evaluate_text(&view, &budget);
        self.effort += budget.spent();
        match message.as_deref().map(str::trim) {
            Ok("") => self.fail_step(run, Reason::FailedByPlan, "the plan gave no reason"),
            Ok(message) => self.fail_step(run, Reason::FailedByPlan, message),
            Err(why) => self.fail_step(run, Reason::Expression, why),
        }
    }

    /// Makes a step's list, with as few copies of a long one in memory as can be.
    fn keep_items(&mut self, frame: FrameNo, items: Vec<Value>) -> ItemList {
        if items.len() >= json::LONG_LIST {
            // The frame may have cached a copy of the input that the items came from.
            self.state.frames[frame.0].values.take();
        }
        let mut items = ItemList::from(items);
        items.shrink(&self.state.request);
        items
    }

    /// The first dependency that failed, or was skipped because of a failure. One that the step's
    /// `if` names does not count, because the `if` then decides what its failure means.
    fn failed_dependency<'s>(&self, frame: FrameNo, step: &'s Step) -> Option<&'s StepName> {
        let scope = ExpressionScope::of_frame(self.state, frame);
        step.dependencies
            .iter()
            .filter(|dependency| !dependency.in_condition)
            .map(|dependency| &dependency.step)
            .chain(&step.outer_needs)
            .find(|name| scope.run_of(name).is_some_and(|run| run.blocks_dependants))
    }

    /// Fails the plan now if the step is sure to pass a limit, so that none of its work is wasted.
    fn fail_if_step_too_large(&mut self, frame: FrameNo, step: &Step, slots: usize) -> LimitCheck {
        if let Some(call) = step.call() {
            let work = PlannedWork::whole_step(call, slots);
            if self.fail_if_over_limit(frame, work) == LimitCheck::Exceeded {
                return LimitCheck::Exceeded;
            }
        }
        // This limit also covers steps that make no calls.
        let plans_limit = self.program.root.limits.children.unwrap_or(0);
        let max_slots = plans_limit.max(PlanLimits::DEFAULT_ITEMS);
        if slots > max_slots {
            let highest = PlanLimits::MAX_CHILDREN;
            let other_way = if slots <= highest && self.may_raise_defaults(FrameNo::ROOT) {
                format!(", or put `limits: {{ children: {highest} }}` in the plan")
            } else {
                String::new()
            };
            let why = format!(
                "step `{}` has {slots} items, past the limit of {max_slots}; split the input{other_way}",
                step.name
            );
            self.fail_frame(FrameNo::ROOT, Reason::Budget, &why);
            return LimitCheck::Exceeded;
        }
        LimitCheck::Within
    }

    /// Ends a running step if its slots allow that, and otherwise starts more of them.
    pub(crate) fn advance_run(&mut self, number: RunNo) {
        let step = self.state.steps().step_of(self.program, number);
        while self.state.tree().is_open(number) {
            let run = self.state.run(number);
            let started = run.slots.len();
            let ended = run.filled + run.unfilled;
            let may_yet_be_filled = run.slot_count - run.unfilled;

            if may_yet_be_filled < step.require.of(run.slot_count) {
                return self.fail_for_shortfall(step, number);
            }
            if ended == run.slot_count {
                return self.emit(EventKind::StepCompleted { run: number });
            }
            if started == run.slot_count || started - ended >= step.concurrency {
                return;
            }
            if self.is_out_of_effort() {
                // The next decision goes on from here.
                self.state.pending.agenda.insert(AgendaItem::Run(number));
                return;
            }
            self.start_slot(step, number, started);
        }
    }

    /// Whether the run has slots yet to start, other than values to compute.
    pub(crate) fn has_work_to_start(&self, number: RunNo) -> bool {
        let step = self.state.steps().step_of(self.program, number);
        let run = self.state.run(number);
        run.slots.len() < run.slot_count && !matches!(step.work, Work::Value(_))
    }

    fn start_slot(&mut self, step: &Step, run: RunNo, slot: usize) {
        match &step.work {
            Work::Value(value) => self.compute_slots(step, value, run),
            Work::Sleep(time) => self.start_sleep(time, run, slot),
            Work::Signal(signal) => self.await_signal(signal, run, slot),
            Work::Ask(ask) => self.ask_caller(ask, run, slot),
            Work::Fail(message) => self.fail_with_message(message, run),
            Work::Call(call) => match call.only_agent() {
                Some(agent) => self.start_child(call, run, slot, agent.clone(), None),
                None => self.open_panel(call, run, slot),
            },
            Work::Proposed => self.open_proposed_plan(run),
            Work::Group(..) | Work::Plan(..) | Work::Repeat(..) | Work::Goal(..) => {
                self.open_frame(step, run, slot);
            }
        }
    }

    /// Advances a slot that has several agents, or several rounds.
    pub(crate) fn advance_slot(&mut self, run: RunNo, slot: usize) {
        let step = self.state.steps().step_of(self.program, run);
        if let Some(call) = step.call() {
            return self.advance_panel(call, run, slot);
        }
        let rounds = &self.state.run(run).slots[slot];
        if self.state.step_waits().open_in(rounds).is_some() {
            return;
        }
        let last_round = rounds.frames().last();
        let needs_another_round =
            last_round.is_some_and(|round| self.state.frame(*round).has_next_round);
        if needs_another_round && self.state.tree().is_open(run) {
            self.open_frame(step, run, slot);
        }
    }

    /// Fills all the slots of a `value` step. They share one budget.
    fn compute_slots(&mut self, step: &Step, value: &Template, run: RunNo) {
        let budget = Budget::default();
        let remaining_slots = self.state.run(run).slots.len()..self.state.run(run).slot_count;
        for slot in remaining_slots {
            let view = ExpressionScope::of_slot(self.state, self.state.run(run), slot);
            let result = match value.evaluate(&view.for_work(), &budget) {
                Ok(result) => result,
                Err(why) => {
                    self.fail_step_at_slot(run, slot, why);
                    break;
                }
            };
            let (outcome, payload) = match check_value(step, &step.expect, view, &result, &budget) {
                Ok(()) => (Outcome::Accepted, payload::WorkEnded::accepted(result)),
                Err(why) => (Outcome::Invalid, payload::WorkEnded::failed(why)),
            };
            self.emit(EventKind::SlotComputed {
                run,
                outcome,
                payload,
            });
        }
        self.effort += budget.spent();
    }

    /// Fails the run's next slot before any work on it has started. The step goes on.
    pub(super) fn fail_next_slot(&mut self, run: RunNo, why: &str) {
        self.emit(EventKind::SlotComputed {
            run,
            outcome: Outcome::Failed,
            payload: payload::WorkEnded::failed(why),
        });
    }

    /// Stops the run's work and fails it. That fails its frame too, unless the step has
    /// `on_failure: continue` or the run is a recheck.
    pub(super) fn fail_step(&mut self, run: RunNo, reason: Reason, why: &str) {
        self.fail_step_as(run, Outcome::Failed, reason, why);
    }

    /// Like [`Self::fail_step`]. `outcome` is what `steps.NAME.error` will say.
    pub(super) fn fail_step_as(&mut self, run: RunNo, outcome: Outcome, reason: Reason, why: &str) {
        let step = self.state.steps().step_of(self.program, run);
        let frame = self.state.run(run).frame;
        self.stop_run(run, Outcome::Canceled, "its step had failed");
        self.emit(EventKind::StepFailed {
            run,
            outcome: (outcome != Outcome::Failed).then_some(outcome),
            payload: payload::Detail::new(why),
        });
        if step.on_failure == OnFailure::Fail && self.state.run(run).recheck_for.is_none() {
            let detail = match self.state.frame(frame).round {
                // The plan's own message goes outwards as it was written.
                _ if reason == Reason::FailedByPlan => why.to_owned(),
                Some(round) => format!("round {round} failed: {why}"),
                None => format!("step `{}` failed: {why}", step.name),
            };
            self.fail_frame(frame, reason, &detail);
        }
    }

    /// Fails the whole step, because an expression has failed in one of its slots.
    pub(crate) fn fail_step_at_slot(&mut self, run: RunNo, slot: usize, why: String) {
        let why = if self.state.run(run).items.is_some() {
            format!("item {slot}: {why}")
        } else {
            why
        };
        self.fail_step(run, Reason::Expression, &why);
    }
}
