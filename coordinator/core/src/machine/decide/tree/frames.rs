//! Opens and ends frames: groups, stored plans, rounds, and at last the task.

use crate::machine::decide::tree::steps::check_value;
use crate::machine::decide::{Decision, LEAST_EFFORT};
use crate::machine::event::FrameNo;
use crate::machine::payload;
use crate::machine::scope::View;
use crate::machine::{EventKind, Outcome, Reason, Request, RunNo, TaskEnd};
use crate::plan::{Body, Budget, Limits, OnMax, Plan, Repeat, Scope, Step, StepField, Work};
use a2a_types::Message;
use muster_base::counted;
use serde_json::Value;

const MAX_FRAMES: usize = 200_000;

impl Decision<'_> {
    /// Begins the slot's group, its stored plan or its next round.
    pub(in crate::machine::decide) fn open_frame(&mut self, step: &Step, run: RunNo, slot: usize) {
        self.effort += LEAST_EFFORT;
        let frame = FrameNo(self.state.frames.len());
        if frame.0 > MAX_FRAMES {
            let why = format!(
                "the task has reached the limit of {MAX_FRAMES} groups and rounds; split the input"
            );
            return self.fail_frame(FrameNo::ROOT, Reason::Budget, &why);
        }
        let mut round = None;
        let mut payload = payload::FrameOpened::default();
        let allowed = match &step.work {
            Work::Plan(name, wording, allowed) => {
                let plan = self.program.plan(name);
                let parts = match self
                    .word(wording, |state| View::of_slot(state, state.run(run), slot))
                {
                    Ok(parts) => parts.unwrap_or_else(|| self.state.request.message.parts.clone()),
                    Err(why) => return self.fail_slot(run, slot, why),
                };
                let mut message = Message {
                    parts,
                    ..Message::default()
                };
                let outer = &self.state.request.message;
                (message.message_id, message.metadata) =
                    (outer.message_id.clone(), outer.metadata.clone());
                match Request::admit(message, plan) {
                    Ok(request) => payload.request = Some(request.into()),
                    Err(refusal) => {
                        return self.emit(EventKind::SlotComputed {
                            run,
                            outcome: Outcome::Failed,
                            payload: payload::Verdict::failed(refusal.message),
                        });
                    }
                }
                Some(allowed.map_or(plan.deadline, |allowed| allowed.min(plan.deadline)))
            }
            Work::Group(_, allowed) => *allowed,
            _ => {
                round = Some(
                    self.state
                        .run(run)
                        .slots
                        .get(slot)
                        .map_or(0, |slot| slot.frames().len())
                        + 1,
                );
                None
            }
        };
        self.emit(EventKind::FrameOpened {
            frame,
            run,
            slot,
            round,
            deadline: allowed.map(|allowed| self.now + allowed),
            payload,
        });
    }

    /// Starts the frame's steps that are ready, and ends it if all have ended.
    pub(in crate::machine::decide) fn tend_frame(&mut self, frame: FrameNo) {
        let (body, plan) = self.state.body_of(self.program, frame);
        let has_ended = |state: &crate::machine::State, name| {
            state
                .frame(frame)
                .runs
                .get(name)
                .is_some_and(|run| state.run(*run).end.is_some())
        };
        for step in &body.steps {
            if self.state.frame(frame).verdict.is_some() {
                return;
            } else if !self.state.frame(frame).runs.contains_key(&step.name)
                && step
                    .after
                    .iter()
                    .all(|dependency| has_ended(self.state, &dependency.step))
            {
                self.start_step(frame, step);
            }
        }
        if self.state.frame(frame).verdict.is_none()
            && body
                .steps
                .iter()
                .all(|step| has_ended(self.state, &step.name))
        {
            let budget = Budget::default();
            if let Err(why) = self.finish(frame, body, plan, &budget) {
                self.fail_frame(frame, Reason::Expression, &why);
            }
            self.effort += budget.spent();
        }
    }

    /// An error is that of an expression.
    fn finish(
        &mut self,
        frame: FrameNo,
        body: &Body,
        plan: Option<&Plan>,
        budget: &Budget,
    ) -> Result<(), String> {
        if let Some(slot) = self.state.frame(frame).parent.filter(|(run, _)| {
            matches!(self.state.step_of(self.program, *run).work, Work::Goal(..))
        }) {
            return self.end_round_of_goal(frame, slot, budget);
        }
        let view = View::of_frame(self.state, frame);
        let result_of = |step: &Step| view.step(&step.name, StepField::Result).into_owned();
        let result = match &body.output {
            Some(output) => output
                .evaluate(&view, budget)
                .map_err(|why| format!("`output`: {why}"))?,
            None if self.state.frame(frame).round.is_some() => result_of(&body.steps[0]),
            None => body
                .steps
                .iter()
                .map(|step| (step.name.to_string(), result_of(step)))
                .collect(),
        };
        if a2a_types::is_too_deep(&result) && body.output.is_none() && frame != FrameNo::ROOT {
            return Err(format!(
                "the result nests more than {} levels deep",
                a2a_types::MAX_JSON_DEPTH
            ));
        }
        let Some((run, slot)) = self.state.frame(frame).parent else {
            let text = plan
                .and_then(|plan| plan.text.as_ref())
                .map(|text| text.evaluate_text(&view, budget));
            let text = text.transpose().map_err(|why| format!("`text`: {why}"))?;
            let attach = plan.and_then(|plan| plan.attach.as_ref());
            let parts = attach
                .map(|attach| {
                    crate::machine::decide::compose::attached(attach, &view, budget).map(Into::into)
                })
                .transpose()?;
            self.emit(EventKind::TaskEnded {
                state: TaskEnd::Completed,
                reason: None,
                by: None,
                payload: payload::TaskEnded {
                    text,
                    parts,
                    result: payload::result(result),
                    detail: None,
                },
            });
            return Ok(());
        };
        let step = self.state.step_of(self.program, run);
        let (outcome, again, payload) = match &step.work {
            Work::Repeat(_, repeat) => self.judge_round(frame, repeat, result, budget)?,
            _ => match check_value(
                step,
                &step.expect,
                View::of_slot(self.state, self.state.run(run), slot),
                &result,
                budget,
            ) {
                Ok(()) => (Outcome::Accepted, false, payload::Verdict::accepted(result)),
                Err(why) => (Outcome::Invalid, false, payload::Verdict::failed(why)),
            },
        };
        self.emit(EventKind::FrameEnded {
            frame,
            outcome,
            reason: None,
            again,
            payload,
        });
        Ok(())
    }

    /// The round's outcome, and whether another follows.
    fn judge_round(
        &self,
        frame: FrameNo,
        repeat: &Repeat,
        result: Value,
        budget: &Budget,
    ) -> Result<(Outcome, bool, payload::Verdict), String> {
        let view = View::of_frame(self.state, frame).with_result(&result);
        let is_done = repeat
            .until
            .as_ref()
            .map_or(Ok(false), |until| until.holds(&view, budget));
        let is_done = is_done.map_err(|why| format!("`until`: {why}"))?;
        let is_last = self.state.frame(frame).round == Some(repeat.max);
        Ok(if is_last && !is_done && repeat.on_max == OnMax::Fail {
            (
                Outcome::Failed,
                false,
                payload::Verdict::failed(format!(
                    "`until` did not hold in {}",
                    counted(repeat.max, "round")
                )),
            )
        } else {
            (
                Outcome::Accepted,
                !is_done && !is_last,
                payload::Verdict::accepted(result),
            )
        })
    }

    /// Ends the frame without a result, unless it has ended, and stops everything in it.
    pub(in crate::machine::decide) fn fail_frame(
        &mut self,
        frame: FrameNo,
        reason: Reason,
        detail: &str,
    ) {
        self.fail_frame_by(frame, reason, detail, None);
    }

    /// `by` is the person who has asked for it, if one has.
    pub(in crate::machine::decide) fn fail_frame_by(
        &mut self,
        frame: FrameNo,
        reason: Reason,
        detail: &str,
        by: Option<muster_base::Caller>,
    ) {
        if self.state.frame(frame).verdict.is_some() {
            return;
        }
        let is_task = frame == FrameNo::ROOT;
        let (outcome, why) = match reason {
            Reason::Canceled => (Outcome::Canceled, detail),
            Reason::Deadline if is_task => (Outcome::TimedOut, detail),
            Reason::Deadline => (
                Outcome::TimedOut,
                "the deadline of the step around it passed",
            ),
            _ if is_task => (Outcome::Canceled, "the task had failed"),
            _ => (Outcome::Canceled, "the step around it had failed"),
        };
        self.stop_frame(frame, outcome, why);
        let outcome = match reason {
            Reason::Deadline => Outcome::TimedOut,
            Reason::UnknownOutcome => Outcome::Unknown,
            Reason::Conflict => Outcome::Conflict,
            _ => Outcome::Failed,
        };
        let state = if reason == Reason::Canceled {
            TaskEnd::Canceled
        } else {
            TaskEnd::Failed
        };
        let reason = Some(reason);
        let fact = if is_task {
            let payload = payload::TaskEnded {
                detail: payload::detail(detail),
                ..payload::TaskEnded::default()
            };
            EventKind::TaskEnded {
                state,
                reason,
                by,
                payload,
            }
        } else {
            EventKind::FrameEnded {
                frame,
                outcome,
                reason,
                again: false,
                payload: payload::Verdict::failed(detail),
            }
        };
        self.emit(fact);
    }

    /// Fails the outermost plan around `frame` whose limits leave no room for this much more, and says whether it did.
    pub(in crate::machine::decide) fn passes_limits(
        &mut self,
        frame: FrameNo,
        children: usize,
        attempts: usize,
        at_models: bool,
    ) -> bool {
        let breach = |number: FrameNo| {
            let frame = Some(self.state.frame(number)).filter(|frame| frame.request.is_some())?;
            let plan = self.state.body_of(self.program, number).1?;
            let (limits, usual) = (plan.limits, |most| {
                (number == FrameNo::ROOT).then_some(most)
            });
            if let Some(most) = limits
                .tokens
                .filter(|most| at_models && frame.tokens as usize >= *most)
            {
                let why = format!(
                    "plan `{}` has spent {} tokens, and its limit is {most}",
                    plan.name, frame.tokens
                );
                return Some((number, format!("{why}; raise `limits.tokens`")));
            }
            let most_calls = limits
                .model_calls
                .or(usual(Limits::MODEL_CALLS))
                .filter(|_| at_models);
            let spending = [
                (
                    "children",
                    frame.children + children,
                    limits.children.or(usual(Limits::CHILDREN)),
                ),
                ("attempts", frame.attempts + attempts, limits.attempts),
                (
                    "model_calls",
                    frame.model_calls as usize + attempts,
                    most_calls,
                ),
            ];
            spending.into_iter().find_map(|(what, wanted, most)| {
                let most = most.filter(|most| wanted > *most)?;
                let why = format!(
                    "plan `{}` would come to {wanted} {what}, past its limit of {most}",
                    plan.name
                );
                Some((
                    number,
                    format!("{why}; split the input, or raise `limits.{what}`"),
                ))
            })
        };
        let outermost = self.state.ancestry(frame).filter_map(breach).last();
        outermost
            .map(|(frame, why)| self.fail_frame(frame, Reason::Budget, &why))
            .is_some()
    }
}
