//! Withholds an undo that could take back other work, which stands and whose result has been used.
//!
//! An agent cannot tell two attempts apart by the key that they share, or by a message that reads the same for both.

use crate::machine::AttemptId;
use crate::machine::decide::Decision;
use crate::machine::event::ChildNo;
use crate::machine::redrive::Done;
use crate::machine::scope::View;
use muster_base::to_json;
use serde_json::Value;

/// This much of a key names it, whatever an expression has done to the rest.
const TELLING_KEY_DIGITS: usize = 8;

impl Decision<'_> {
    /// Why the undo `of` an attempt must not be sent, if it must not.
    pub(in crate::machine::decide) fn reason_to_withhold(
        &mut self,
        undo: ChildNo,
        of: AttemptId,
    ) -> Option<String> {
        let harm = self
            .harm_to_earlier_task(of)
            .or_else(|| self.harm_within_slot(undo, of))?;
        Some(format!(
            "it could take back {harm}. See at the agent whether attempt {} left work of its own, undo that by hand, \
             and then run `muster tasks resolve ID --happened null`",
            of.number
        ))
    }

    /// A redrive sends work again under its old key if the old result no longer passes. That result still stands.
    fn harm_to_earlier_task(&self, of: AttemptId) -> Option<String> {
        let earlier = self.state.earlier(self.state.child(of.child).earlier?)?;
        let task = self.state.redrive_of()?;
        matches!(earlier.done, Some(Done::Result(_))).then(|| {
            format!("the work of task {task}, which stands, because both have one idempotency key")
        })
    }

    fn harm_within_slot(&mut self, undo: ChildNo, of: AttemptId) -> Option<String> {
        let call = self.work_of(undo).1;
        let mut standing = self.state.standing_in_slot_of(of.child);
        if call.only_agent().is_none() {
            // The undo goes to the agent that did the work, so work at any other is out of its reach.
            standing.retain(|other| {
                self.state.child(other.child).agent == self.state.child(of.child).agent
            });
        }
        if standing.is_empty() {
            return None;
        }
        // An error in the message is left for the undo's own attempt to report.
        let message = self.message_of(undo, |view| view)?;
        let key = self
            .state
            .idempotency_key(self.state.child(of.child))
            .to_string();
        let carries_key = message.to_lowercase().contains(&key[..TELLING_KEY_DIGITS]);
        standing.into_iter().find_map(|other| {
            let whose = match other.child == of.child {
                true => format!("attempt {}", other.number),
                false => format!("the work of `{}`", self.state.child(other.child).agent),
            };
            let shares_key = carries_key
                && self
                    .state
                    .idempotency_key(self.state.child(other.child))
                    .to_string()
                    == key;
            let cause = match shares_key {
                true => "it carries the idempotency key that both share",
                false => self
                    .reads_the_same(undo, other, &message)
                    .then_some("it would read the same for both")?,
            };
            Some(format!("{whose}, which stands, because {cause}"))
        })
    }

    /// Whether the undo's `message` is also what it would send for the `other` attempt.
    fn reads_the_same(&mut self, undo: ChildNo, other: AttemptId, message: &str) -> bool {
        let with_result = self.message_of(undo, |view| view.undoing(other));
        // An attempt that was not accepted has a null `result`. That difference alone tells an agent nothing.
        let without_result =
            self.message_of(undo, |view| view.undoing(other).with_result(&Value::Null));
        [with_result, without_result]
            .iter()
            .flatten()
            .any(|theirs| theirs == message)
    }

    /// The undo's message as JSON, with what its expressions see changed by `adjust`.
    fn message_of(
        &mut self,
        undo: ChildNo,
        adjust: impl FnOnce(View<'_>) -> View<'_>,
    ) -> Option<String> {
        let wording = &self.work_of(undo).1.wording;
        let parts = self.word(wording, |state| {
            adjust(View::of_attempt(state, state.child(undo), 1))
        });
        parts.ok().map(|parts| to_json(&parts))
    }
}
