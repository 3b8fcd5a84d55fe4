//! Opens and ends frames: groups, stored plans, rounds, and the task's own plan.

use crate::machine::decide::checks::{check_depth, check_value};
use crate::machine::decide::compose::evaluate_attach;
use crate::machine::decide::{Decider, MIN_START_EFFORT};
use crate::machine::event::FrameNo;
use crate::machine::scope::ExpressionScope;
use crate::machine::single_read_scope::SingleReadScope;
use crate::machine::{EventKind, Outcome, Reason, Request, RunNo, SlotId, TaskEnd, payload};
use crate::plan::{
    Body, Budget, MessageTemplate, OnMax, Plan, Repeat, Scope, Step, StepField, Work,
};
use a2a_types::Message;
use muster_base::{Caller, StepName, counted};
use serde_json::Value;
use std::time::Duration;

const MAX_FRAMES: usize = 200_000;

impl Decider<'_> {
    /// Opens the slot's group, its stored plan or its next round.
    pub(super) fn open_frame(&mut self, step: &Step, run: RunNo, slot: usize) {
        self.effort += MIN_START_EFFORT;
        if self.state.frames.len() > MAX_FRAMES {
            let why = format!(
                "the task has reached the limit of {MAX_FRAMES} groups and rounds; split the input"
            );
            return self.fail_frame(FrameNo::ROOT, Reason::Budget, &why);
        }
        match &step.work {
            Work::Plan(name, templates, time_limit) => {
                let plan = self.program.plan(name);
                let time_limit = time_limit.map_or(plan.deadline, |own| own.min(plan.deadline));
                self.open_stored_plan(plan, templates, time_limit, run, slot);
            }
            Work::Group(_, time_limit) => self.emit(EventKind::FrameOpened {
                frame: self.next_frame_number(),
                run,
                slot,
                round: None,
                deadline: time_limit.map(|time_limit| self.now + time_limit),
                payload: payload::FrameOpened::default(),
            }),
            // A repeat or a goal.
            _ => {
                let slots = &self.state.run(run).slots;
                let earlier_rounds = slots.get(slot).map_or(0, |slot| slot.frames().len());
                self.emit(EventKind::FrameOpened {
                    frame: self.next_frame_number(),
                    run,
                    slot,
                    round: Some(earlier_rounds + 1),
                    deadline: None,
                    payload: payload::FrameOpened::default(),
                });
            }
        }
    }

    fn next_frame_number(&self) -> FrameNo {
        FrameNo(self.state.frames.len())
    }

    /// If the plan refuses the step's message as its input, only this slot fails.
    fn open_stored_plan(
        &mut self,
        plan: &Plan,
        templates: &MessageTemplate,
        time_limit: Duration,
        run: RunNo,
        slot: usize,
    ) {
        let parts = self.evaluate_message(templates, |state| {
            ExpressionScope::of_slot(state, state.run(run), slot)
        });
        let parts = match parts {
            Ok(parts) => parts.into_vec(self.state),
            Err(why) => return self.fail_step_at_slot(run, slot, why),
        };
        let callers_message = &self.state.request.message;
        let message = Message {
            message_id: callers_message.message_id.clone(),
            metadata: callers_message.metadata.clone(),
            parts,
            ..Message::default()
        };
        match Request::admit(message, plan) {
            Ok(request) => self.open_plan_frame(run, slot, request, time_limit),
            Err(refusal) => self.fail_next_slot(run, &refusal.message),
        }
    }

    /// Opens the frame of a stored or proposed plan.
    pub(super) fn open_plan_frame(
        &mut self,
        run: RunNo,
        slot: usize,
        request: Request,
        time_limit: Duration,
    ) {
        self.emit(EventKind::FrameOpened {
            frame: self.next_frame_number(),
            run,
            slot,
            round: None,
            deadline: Some(self.now + time_limit),
            payload: payload::FrameOpened {
                request: Some(request.into()),
            },
        });
    }

    /// Starts the frame's steps that are ready, and ends the frame if all of them have ended.
    pub(crate) fn advance_frame(&mut self, frame: FrameNo) {
        let (body, plan) = self.state.steps().body_of(self.program, frame);
        let is_start_of_plan = plan.is_some() && self.state.frame(frame).runs.is_empty();
        if is_start_of_plan && let Err(why) = self.check_constant_times(frame, body) {
            return self.fail_frame(frame, Reason::Deadline, &why);
        }
        for step in &body.steps {
            // Starting a step can fail the frame.
            if self.has_frame_ended(frame) {
                return;
            }
            if self.is_step_ready(frame, step) {
                self.start_step(frame, step);
            }
        }
        let mut steps = body.steps.iter();
        if self.has_frame_ended(frame) || !steps.all(|step| self.has_step_ended(frame, &step.name))
        {
            return;
        }
        let budget = Budget::default();
        if let Err(why) = self.finish_frame(frame, body, plan, &budget) {
            self.fail_frame(frame, Reason::Expression, &why);
        }
        self.effort += budget.spent();
    }

    fn has_frame_ended(&self, frame: FrameNo) -> bool {
        self.state.frame(frame).verdict.is_some()
    }

    fn has_step_ended(&self, frame: FrameNo, step: &StepName) -> bool {
        let run = self.state.frame(frame).runs.get(step);
        run.is_some_and(|run| self.state.run(*run).end.is_some())
    }

    /// Whether the step has not started yet, and all the steps that it depends on have ended.
    fn is_step_ready(&self, frame: FrameNo, step: &Step) -> bool {
        let has_started = self.state.frame(frame).runs.contains_key(&step.name);
        let mut dependencies = step.dependencies.iter();
        !has_started && dependencies.all(|dependency| self.has_step_ended(frame, &dependency.step))
    }

    /// Ends a frame whose steps have all ended. An error says why an expression failed.
    fn finish_frame(
        &mut self,
        frame: FrameNo,
        body: &Body,
        plan: Option<&Plan>,
        budget: &Budget,
    ) -> Result<(), String> {
        let Some(SlotId { run, slot }) = self.state.frame(frame).parent else {
            let result = self.frame_result(frame, body, budget)?;
            return self.complete_task(plan, result, budget);
        };
        match &self.state.steps().step_of(self.program, run).work {
            Work::Goal(..) => self.finish_goal_round(frame, run, slot, budget),
            Work::Repeat(_, repeat) => {
                let result = self.frame_result(frame, body, budget)?;
                self.finish_repeat_round(frame, SlotId { run, slot }, repeat, result, budget)
            }
            _ => {
                let result = self.frame_result(frame, body, budget)?;
                self.end_frame_with_result(frame, run, slot, result, budget);
                Ok(())
            }
        }
    }

    /// The frame's `output`. Without one, it is the result of a round's only step, or else an
    /// object with the result of each step.
    fn frame_result(&self, frame: FrameNo, body: &Body, budget: &Budget) -> Result<Value, String> {
        let view = SingleReadScope::of_frame(self.state, frame);
        if let Some(output) = &body.output {
            return output
                .evaluate(&view, budget)
                .map_err(|why| format!("`output`: {why}"));
        }
        let result_of = |step: &Step| view.step(&step.name, StepField::Result).into_owned();
        let result = if self.state.frame(frame).round.is_some() {
            result_of(&body.steps[0])
        } else {
            body.steps
                .iter()
                .map(|step| (step.name.to_string(), result_of(step)))
                .collect()
        };
        if frame != FrameNo::ROOT {
            check_depth(&result)?;
        }
        Ok(result)
    }

    fn complete_task(
        &mut self,
        plan: Option<&Plan>,
        result: Value,
        budget: &Budget,
    ) -> Result<(), String> {
        let view = ExpressionScope::of_frame(self.state, FrameNo::ROOT);
        let mut payload = payload::TaskEnded {
            result: payload::result(result),
            ..payload::TaskEnded::default()
        };
        if let Some(text) = plan.and_then(|plan| plan.text.as_ref()) {
            let text = text.evaluate_text(&view, budget);
            payload.text = Some(text.map_err(|why| format!("`text`: {why}"))?);
        }
        if let Some(attach) = plan.and_then(|plan| plan.attach.as_ref()) {
            payload.parts = Some(evaluate_attach(attach, &view, budget)?.into());
        }
        self.emit(EventKind::TaskEnded {
            state: TaskEnd::Completed,
            reason: None,
            by: None,
            payload,
        });
        Ok(())
    }

    /// Ends the frame and its slot. They are invalid unless the result passes the step's checks.
    pub(super) fn end_frame_with_result(
        &mut self,
        frame: FrameNo,
        run: RunNo,
        slot: usize,
        result: Value,
        budget: &Budget,
    ) {
        let step = self.state.steps().step_of(self.program, run);
        let view = ExpressionScope::of_slot(self.state, self.state.run(run), slot);
        let (outcome, payload) = match check_value(step, &step.expect, view, &result, budget) {
            Ok(()) => (Outcome::Accepted, payload::WorkEnded::accepted(result)),
            Err(why) => (Outcome::Invalid, payload::WorkEnded::failed(why)),
        };
        self.emit(EventKind::FrameEnded {
            frame,
            outcome,
            reason: None,
            again: false,
            payload,
        });
    }

    /// Ends a round of a repeat, records whether another follows, and starts the delay before it.
    fn finish_repeat_round(
        &mut self,
        frame: FrameNo,
        slot: SlotId,
        repeat: &Repeat,
        result: Value,
        budget: &Budget,
    ) -> Result<(), String> {
        let view = ExpressionScope::of_frame(self.state, frame).with_result(&result);
        let is_done = match &repeat.until {
            Some(until) => until
                .evaluate_bool(&view, budget)
                .map_err(|why| format!("`until`: {why}"))?,
            None => false,
        };
        let round = self.state.frame(frame).round;
        let is_last_round = round == Some(repeat.max);
        let again = !is_done && !is_last_round;
        let delay = match &repeat.delay {
            Some(delay) if again => {
                let delay = self.evaluate_sleep(delay, slot, round, view, budget);
                Some(delay.map_err(|why| format!("`delay`: {why}"))?)
            }
            _ => None,
        };
        if let Some(Err(why)) = delay.map(|delay| self.check_sleep(delay)) {
            self.fail_frame(frame, Reason::StepFailed, &why);
            return Ok(());
        }
        let (outcome, payload) = if is_last_round && !is_done && repeat.on_max == OnMax::Fail {
            let why = format!("`until` did not hold in {}", counted(repeat.max, "round"));
            (Outcome::Failed, payload::WorkEnded::failed(why))
        } else {
            (Outcome::Accepted, payload::WorkEnded::accepted(result))
        };
        self.emit(EventKind::FrameEnded {
            frame,
            outcome,
            reason: None,
            again,
            payload,
        });
        if let Some(delay) = delay {
            self.start_delay(delay);
        }
        Ok(())
    }

    /// Stops everything in the frame and ends it without a result, unless it has ended already.
    /// Failing the root frame ends the task.
    pub(crate) fn fail_frame(&mut self, frame: FrameNo, reason: Reason, detail: &str) {
        self.fail_frame_by(frame, reason, detail, None);
    }

    /// Like [`Self::fail_frame`]. `by` is the person who canceled the task, if one did.
    pub(crate) fn fail_frame_by(
        &mut self,
        frame: FrameNo,
        reason: Reason,
        detail: &str,
        by: Option<Caller>,
    ) {
        if self.has_frame_ended(frame) {
            return;
        }
        let is_task = frame == FrameNo::ROOT;
        let (outcome_within, why) = match reason {
            Reason::Canceled => (Outcome::Canceled, detail),
            Reason::Deadline if is_task => (Outcome::TimedOut, detail),
            Reason::Deadline => (
                Outcome::TimedOut,
                "the deadline of the step around it passed",
            ),
            _ if is_task => (Outcome::Canceled, "the task had failed"),
            _ => (Outcome::Canceled, "the step around it had failed"),
        };
        self.stop_frame(frame, outcome_within, why);

        if is_task {
            let state = match reason {
                Reason::Canceled => TaskEnd::Canceled,
                _ => TaskEnd::Failed,
            };
            self.emit(EventKind::TaskEnded {
                state,
                reason: Some(reason),
                by,
                payload: payload::TaskEnded {
                    detail: payload::detail(detail),
                    ..payload::TaskEnded::default()
                },
            });
        } else {
            let outcome = match reason {
                Reason::Deadline => Outcome::TimedOut,
                Reason::UnknownOutcome => Outcome::Unknown,
                Reason::Conflict => Outcome::Conflict,
                _ => Outcome::Failed,
            };
            self.emit(EventKind::FrameEnded {
                frame,
                outcome,
                reason: Some(reason),
                again: false,
                payload: payload::WorkEnded::failed(detail),
            });
        }
    }
}
