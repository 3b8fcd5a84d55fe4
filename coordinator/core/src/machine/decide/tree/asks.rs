//! Puts the question of an `ask` step to the caller, and judges the replies.
//! `waiting/asks.rs` says what must hold.

use super::LimitCheck;
use crate::machine::answer::read_reply;
use crate::machine::decide::Decider;
use crate::machine::decide::checks::{check_depth, check_value};
use crate::machine::scope::ExpressionScope;
use crate::machine::{EventKind, Outcome, QuestionReply, RunNo, SlotId, WaitNo, payload};
use crate::plan::{Ask, Budget, Expect, WaitTime};
use muster_base::{Moment, format_duration, to_json};
use serde_json::Value;
use std::sync::Arc;

/// For each question. A caller that never stops sending bad replies must not fill the ledger.
const MAX_REJECTED_REPLIES: usize = 20;
/// A question is in every status of its task, and a report lists up to 100.
const MAX_QUESTION_BYTES: usize = 64 << 10;

impl Decider<'_> {
    /// Asks the question of the run's next slot. A redrive ends it at once with the reply it had.
    pub(super) fn ask_caller(&mut self, ask: &Ask, run: RunNo, slot: usize) {
        if self.make_room_for_wait() == LimitCheck::Exceeded {
            return;
        }
        let (question, until) = match self.evaluate_ask(ask, run, slot) {
            Ok(evaluated) => evaluated,
            Err(why) => return self.fail_step_at_slot(run, slot, why),
        };
        let slot = SlotId { run, slot };
        let earlier = self
            .state
            .redrive()
            .find_earlier_reply(slot, &question)
            .filter(|(_, result)| self.check_reply_value(slot, result).is_ok());

        // As for a signal, `plans check` has seen to a constant deadline.
        if earlier.is_none()
            && let (Some(WaitTime::Computed(_)), Some(until)) = (&ask.deadline, until)
            && let Err(why) = self.check_end_of_wait(run, "it would wait until", until)
        {
            return self.fail_next_slot(run, &why);
        }

        let schema = match &self.state.steps().step_of(self.program, run).expect {
            Expect::Schema(schema) => Some(schema.to_json().into()),
            _ => None,
        };
        let wait = self.next_wait_number();
        self.emit(EventKind::CallerAsked {
            wait,
            run,
            slot: slot.slot,
            until,
            earlier: earlier.as_ref().map(|(position, _)| *position),
            payload: payload::CallerAsked {
                question: Some(question.into()),
                schema,
            },
        });
        if let Some((_, result)) = earlier {
            self.end_ask_with(wait, result);
        } else if until.is_some_and(|until| until <= self.now) {
            self.time_out_ask(wait);
        }
    }

    /// The question, and when the wait for its reply times out.
    fn evaluate_ask(
        &mut self,
        ask: &Ask,
        run: RunNo,
        slot: usize,
    ) -> Result<(Value, Option<Moment>), String> {
        let budget = Budget::default();
        let view = ExpressionScope::of_slot(self.state, self.state.run(run), slot);
        let question = ask.question.evaluate(&view.for_work(), &budget);
        let deadline = ask.deadline.as_ref();
        let until = deadline.map(|time| time.end(self.now, &view, &budget));
        self.effort += budget.spent();

        let question = question.map_err(|why| format!("`ask`: {why}"))?;
        if Ask::is_blank(&question) {
            return Err("`ask` gives an empty question".into());
        }
        if to_json(&question).len() > MAX_QUESTION_BYTES {
            return Err(format!(
                "the question is larger than the limit of {} KiB; give large data by URL",
                MAX_QUESTION_BYTES >> 10
            ));
        }
        check_depth(&question).map_err(|why| format!("`ask`: {why}"))?;
        let until = until
            .transpose()
            .map_err(|why| format!("`deadline`: {why}"))?;
        Ok((question, until))
    }

    /// Accepts or rejects a reply to the wait's question, which must be open. A late reply is
    /// ignored, even if no owner was there to fire the deadline's timer, which then fires next.
    pub(crate) fn judge_reply(&mut self, wait: WaitNo, reply: QuestionReply) {
        let waits = self.state.step_waits();
        if waits.latest_end(waits.get(wait)) <= self.now {
            return;
        }
        let slot = waits.get(wait).slot;
        let step = self.state.steps().step_of(self.program, slot.run);
        let result = read_reply(&reply.message.parts, &step.expect)
            .and_then(|value| self.check_reply_value(slot, &value).map(|()| value));
        let payload = payload::ReplyToStep {
            reply: Some(Arc::clone(&reply.message)),
            detail: result.as_ref().err().and_then(payload::detail),
        };
        let by = reply.by;
        match result {
            Ok(value) => {
                self.emit(EventKind::ReplyAccepted { wait, by, payload });
                self.end_ask_with(wait, value);
            }
            Err(why) => {
                self.emit(EventKind::ReplyRejected { wait, by, payload });
                // Every earlier time that the question was asked, the reply was rejected too.
                if reply.question >= MAX_REJECTED_REPLIES {
                    let why = format!(
                        "the limit of {MAX_REJECTED_REPLIES} rejected replies was reached; the \
                         last: {why}"
                    );
                    self.stop_wait(wait, Outcome::Invalid, &why);
                }
            }
        }
    }

    fn check_reply_value(&self, slot: SlotId, value: &Value) -> Result<(), String> {
        check_depth(value)?;
        let step = self.state.steps().step_of(self.program, slot.run);
        let view = ExpressionScope::of_slot(self.state, self.state.run(slot.run), slot.slot);
        check_value(step, &step.expect, view, value, &Budget::default())
    }

    fn end_ask_with(&mut self, wait: WaitNo, result: Value) {
        self.emit(EventKind::WaitEnded {
            wait,
            outcome: Outcome::Accepted,
            signal: None,
            by: None,
            payload: payload::WorkEnded::accepted(result),
        });
    }

    pub(super) fn time_out_ask(&mut self, number: WaitNo) {
        let wait = self.state.step_waits().get(number);
        let allowed = format_duration(wait.until.unwrap_or(self.now).since(wait.since));
        let question = wait.question.as_ref();
        let why = match question.and_then(|question| question.last_rejection.as_ref()) {
            Some(rejection) => {
                format!("no reply was accepted within {allowed}; the last: {rejection}")
            }
            None => format!("no reply came within {allowed}"),
        };
        self.stop_wait(number, Outcome::TimedOut, &why);
    }
}
