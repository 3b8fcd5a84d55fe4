//! Decides what it means that an attempt's timer is due: time to send, or time to give up.

use super::AttemptEnd;
use crate::machine::decide::{AdmissionPurpose, Decider};
use crate::machine::state::child::{NextAttempt, Phase};
use crate::machine::{AttemptId, Fate, Outcome, WaitCause};
use muster_base::format_duration;

impl Decider<'_> {
    /// `id` may name an attempt that is yet to be made.
    pub(crate) fn on_timer(&mut self, id: AttemptId) {
        // A drain or a restart may have kept the queue from being served after the agent came back.
        // So a child that was never sent checks on its agent before it gives up.
        let is_giving_up =
            self.state.child(id.child).deadline.is_none() && self.state.queues().contains(id);
        if is_giving_up && self.state.queues().hold_on(id).is_some() && !self.is_agent_held_now(id)
        {
            return self.release_hold(id);
        }

        let unavailability = self.describe_wait_for_agent(id);
        let Some(attempt) = self.state.attempt(id) else {
            return match unavailability {
                Some(why) => self.fail_child(id.child, &why),
                None => self.on_timer_of_next_attempt(id),
            };
        };
        match attempt.phase {
            Phase::Stopping { .. } => self.on_watch_expired(id),
            Phase::Seeking { .. } if attempt.question.is_some() => self.give_up_on_reply(id),
            Phase::Seeking { .. } => self.on_search_expired(id),
            Phase::Deferred { .. } if self.now < attempt.effective_deadline() => {
                self.send_or_queue(id, None)
            }
            _ => match unavailability {
                Some(why) if self.fate_if_stopped(id) == Fate::NeverStarted => {
                    self.fail_unsent(id, &why, self.now);
                }
                _ => self.time_out(id),
            },
        }
    }

    /// The error to report if the attempt gives up now, provided that its agent is to blame.
    fn describe_wait_for_agent(&self, id: AttemptId) -> Option<String> {
        let hold = self.state.queues().reason_for_wait(id)?;
        // A child that waits for an operator, as after a pause or drift, has not been failed by
        // its agent, unless it is an undo.
        let is_agent_to_blame = matches!(hold.cause, WaitCause::Down | WaitCause::Busy)
            || self.state.child(id.child).undoes.is_some();
        is_agent_to_blame.then(|| self.describe_unavailable_agent(id, &hold.why))
    }

    /// Either the pause before a retry is over, or the child has run out of time in a queue.
    fn on_timer_of_next_attempt(&mut self, id: AttemptId) {
        let child = self.state.child(id.child);
        let is_out_of_time = child.next == Some(NextAttempt::Permit)
            || child.deadline.is_some_and(|deadline| deadline <= self.now);
        if is_out_of_time {
            let why = "its deadline passed before it could be tried again";
            self.end_child(id.child, Outcome::TimedOut, why);
        } else {
            self.send_or_queue(id, None);
        }
    }

    fn time_out(&mut self, id: AttemptId) {
        let why = self.with_contact_error(id, &self.describe_time_out(id));
        let mut end = AttemptEnd::new(Outcome::TimedOut, self.fate_if_stopped(id), why);

        let attempt = self.attempt(id);
        let is_send_unanswered = attempt.phase == Phase::Sending && attempt.remote.is_none();
        if is_send_unanswered {
            // The breaker counts such sends. If it finds that the agent hangs, this is an outage.
            let admission = self.request_admission(id, AdmissionPurpose::TimedOut(id.child));
            let is_agent_down = admission.is_agent_down();
            end.is_excused = is_agent_down && self.waits_for_agents(id);
        }
        self.end_attempt(id, end);
    }

    /// Names the limit that was reached: the attempt's `timeout` or the child's `deadline`.
    fn describe_time_out(&self, id: AttemptId) -> String {
        let call = self.call_of(id.child);
        let child_deadline = self.state.child(id.child).deadline;
        let has_child_time_left =
            child_deadline.is_some_and(|deadline| self.attempt(id).effective_deadline() < deadline);
        match call.timeout {
            Some(timeout) if has_child_time_left => format!(
                "no answer within the attempt's timeout of {}",
                format_duration(timeout)
            ),
            _ => format!(
                "no answer within the child's deadline of {}",
                format_duration(call.deadline)
            ),
        }
    }
}
