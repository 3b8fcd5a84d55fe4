//! Folds the events about the questions of `ask` steps. `waits.rs` folds their ends.

use super::{Fold, require};
use crate::machine::state::footprint;
use crate::machine::waiting::{StepQuestion, StepWait};
use crate::machine::{EventKind, SlotId, WaitKind, WaitNo, payload};
use crate::plan::json;
use std::sync::Arc;

impl Fold<'_> {
    pub(super) fn apply_to_ask(&mut self, number: WaitNo, event: &EventKind) -> Option<()> {
        match *event {
            EventKind::CallerAsked {
                run,
                slot,
                until,
                earlier,
                ref payload,
                ..
            } => {
                let wait = StepWait {
                    question: Some(Box::new(self.new_counted_question(payload)?)),
                    ..self.new_wait(number, WaitKind::Question, SlotId { run, slot }, until)
                };
                // A redrive has the reply already, so nobody is asked.
                if earlier.is_none() {
                    self.state.waits.push(number);
                }
                self.add_wait(wait, earlier)
            }
            EventKind::ReplyRejected { ref payload, .. } => {
                self.keep_reply(number, payload)?;
                let question = self.open_wait(number)?.question.as_mut()?;
                question.rejected_replies += 1;
                question.last_rejection.clone_from(&payload.detail);
                Some(())
            }
            EventKind::ReplyAccepted { ref payload, .. } => {
                self.keep_reply(number, payload)?;
                require(self.state.waits.remove(number))
            }
            _ => None,
        }
    }

    /// Makes a question, and adds it to the task's memory footprint.
    fn new_counted_question(&mut self, payload: &payload::CallerAsked) -> Option<StepQuestion> {
        let question = StepQuestion {
            content: payload.question.clone()?,
            schema: payload.schema.clone(),
            rejected_replies: 0,
            last_rejection: None,
        };
        self.state.result_bytes += size_of::<StepQuestion>()
            + json::estimated_bytes(&question.content)
            + question.schema.as_deref().map_or(0, json::estimated_bytes);
        Some(question)
    }

    fn keep_reply(&mut self, number: WaitNo, payload: &payload::ReplyToStep) -> Option<()> {
        require(self.state.waits.contains(number))?;
        let reply = payload.reply.as_ref()?;
        self.state.message_bytes += footprint::of_parts(&reply.parts);
        self.state.replies.push(Arc::clone(reply));
        Some(())
    }
}
