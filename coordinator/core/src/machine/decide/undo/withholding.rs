//! Withholds an undo that could take back the wrong work.
//!
//! Say that attempt 1 of a booking timed out but completed late, and that the task used the result
//! of attempt 2. Attempt 1 needs an undo, and the work of attempt 2 must be kept. The agent cannot
//! tell them apart if the undo names the work by the idempotency key that both share, or if its
//! message would be the same for both. Such an undo is left to an operator.

use crate::machine::AttemptId;
use crate::machine::decide::Decider;
use crate::machine::event::ChildNo;
use crate::machine::redrive::WorkOutput;
use crate::machine::scope::ExpressionScope;
use muster_base::to_json;
use serde_json::Value;

/// A message is taken to contain a key if it has this many of its first digits, whatever an
/// expression has done to the rest.
const KEY_PREFIX_LEN: usize = 8;

impl Decider<'_> {
    /// Why the child `undo` must not be sent to undo the attempt `undone`, if it must not.
    pub(super) fn reason_to_withhold(
        &mut self,
        undo: ChildNo,
        undone: AttemptId,
    ) -> Option<String> {
        let at_risk = self
            .work_at_risk_in_redriven_task(undone)
            .or_else(|| self.work_at_risk_in_slot(undo, undone))?;
        Some(format!(
            "it could take back {at_risk}. See at the agent whether attempt {} left work of its \
             own, undo that by hand, and then run `muster tasks resolve ID --happened null`",
            undone.number
        ))
    }

    /// A redrive sends work again under its old key if the old result no longer passes the checks.
    /// The redriven task's work must be kept all the same.
    fn work_at_risk_in_redriven_task(&self, undone: AttemptId) -> Option<String> {
        let position = self.state.child(undone.child).earlier?;
        let earlier = self.state.redrive().earlier_work(position)?;
        let task = self.state.redrive().earlier_task()?;
        matches!(earlier.output, Some(WorkOutput::Result(_))).then(|| {
            format!("the work of task {task}, which stands, because both have one idempotency key")
        })
    }

    /// Describes the used work in the same slot that the undo could take back, if there is any.
    fn work_at_risk_in_slot(&mut self, undo: ChildNo, undone: AttemptId) -> Option<String> {
        let mut used_attempts = self.state.undos().used_attempts_in_slot_of(undone.child);
        if self.call_of(undo).only_agent().is_none() {
            // The undo goes to the agent that did the work, so work at any other agent is safe.
            let agent = &self.state.child(undone.child).agent;
            used_attempts.retain(|used| self.state.child(used.child).agent == *agent);
        }
        if used_attempts.is_empty() {
            return None;
        }
        // If the message cannot be built, the undo's own attempt will report the error.
        let message = self.undo_message(undo, |view| view)?;
        let key = self
            .state
            .ids()
            .idempotency_key(self.state.child(undone.child));
        let key_prefix = &key.to_string()[..KEY_PREFIX_LEN];
        let contains_key = message.to_lowercase().contains(key_prefix);

        for used in used_attempts {
            let shares_key = self
                .state
                .ids()
                .idempotency_key(self.state.child(used.child))
                == key;
            let cause = if contains_key && shares_key {
                "it carries the idempotency key that both share"
            } else if self.is_same_undo_message(undo, used, &message) {
                "it would read the same for both"
            } else {
                continue;
            };
            let work = if used.child == undone.child {
                format!("attempt {}", used.number)
            } else {
                format!("the work of `{}`", self.state.child(used.child).agent)
            };
            return Some(format!("{work}, which stands, because {cause}"));
        }
        None
    }

    /// Whether the undo's `message` is also what it would send to undo the `other` attempt.
    fn is_same_undo_message(&mut self, undo: ChildNo, other: AttemptId, message: &str) -> bool {
        let with_result = self.undo_message(undo, |view| view.undoing(other));
        // An attempt that was not accepted has a null `result`. If that is the only difference, the
        // agent still cannot tell which work is meant.
        let without_result =
            self.undo_message(undo, |view| view.undoing(other).with_result(&Value::Null));
        with_result.as_deref() == Some(message) || without_result.as_deref() == Some(message)
    }

    /// The undo's message as JSON, or `None` if an expression fails. `adjust` changes what the
    /// expressions see.
    fn undo_message(
        &mut self,
        undo: ChildNo,
        adjust: impl FnOnce(ExpressionScope<'_>) -> ExpressionScope<'_>,
    ) -> Option<String> {
        let templates = &self.call_of(undo).message;
        let parts = self.evaluate_message(templates, |state| {
            adjust(ExpressionScope::of_attempt(state, state.child(undo), 1))
        });
        Some(to_json(&parts.ok()?.composed()))
    }
}
