//! An agent's question goes to a person, and the reply goes back to that very task. The child's clocks stand still between.

use crate::machine::answer::stamp_question;
use crate::machine::decide::Decision;
use crate::machine::decide::attempts::stopping::WATCH;
use crate::machine::payload;
use crate::machine::state::child::Phase;
use crate::machine::{Answer, Asked, AttemptId, EventKind, Outcome, Reply};
use crate::plan::OnQuestion;
use a2a_types::{Message, TaskStatus};
use muster_base::Caller;
use std::sync::Arc;

/// An agent that asks without end must not fill the ledger.
const MAX_QUESTIONS: usize = 1000;

/// The question as the ledger keeps it: with stamps for its artifacts, and with their words if its status has none.
fn stamped(asked: &Asked, last: Option<&Asked>) -> Asked {
    let earlier = last.map_or(&[][..], |last| &last.stamps);
    let has_other_parts = asked.parts().iter().any(|part| part.as_text().is_none());
    let status_words = asked.text().or(has_other_parts.then(String::new));
    let (found, stamps) = stamp_question(asked.artifacts.clone(), earlier, status_words.as_deref());

    let last = last
        .map(|last| &last.status)
        .filter(|status| status.message.is_some());
    let last_from_artifact = last
        .and_then(|status| status.message.as_ref())
        .filter(|message| {
            earlier
                .iter()
                .any(|stamp| stamp.is_question && stamp.artifact_id == message.message_id.as_str())
        });
    // After a reply, the status may stay as it was while the artifacts of the answer arrive.
    let is_same_status = last.is_some_and(|status| {
        status.timestamp == asked.status.timestamp
            && (status.timestamp.is_some() || last_from_artifact.is_none())
    });
    let message = match status_words {
        Some(_) => asked.status.message.clone(),
        None if is_same_status => None,
        None => found.or_else(|| {
            last_from_artifact
                .or(asked.status.message.as_ref())
                .cloned()
        }),
    };
    let status = TaskStatus {
        message,
        ..asked.status
    };
    Asked {
        status,
        context: asked.context.clone(),
        artifacts: Vec::new(),
        stamps,
    }
}

impl Decision<'_> {
    /// The agent's questions are still on its task, but belong to earlier turns.
    pub(in crate::machine::decide) fn leave_out_questions(
        &self,
        id: AttemptId,
        answer: &mut Answer,
    ) {
        if let Some(talk) = &self.attempt(id).talk {
            answer.leave_out_questions(
                talk.asked.id(),
                &talk.asked.stamps,
                self.work_of(id.child).1.artifact.as_deref(),
            );
        }
    }

    pub(in crate::machine::decide) fn hear(&mut self, id: AttemptId, asked: Arc<Asked>) {
        let attempt = self.attempt(id);
        let last = attempt.talk.as_ref().map(|talk| &*talk.asked);
        let asked = if asked.artifacts.is_empty() {
            asked
        } else {
            stamped(&asked, last).into()
        };
        let is_news = match &attempt.talk {
            None => attempt.remote.is_some(),
            Some(talk) if attempt.phase == Phase::Asking => {
                let parts = |asked: &Asked| {
                    asked
                        .status
                        .message
                        .as_ref()
                        .map(|message| message.parts.clone())
                };
                // A reply names its question, so one that was refused may have met another in the same words.
                talk.remark.is_some() && asked.id().is_some_and(|new| Some(new) != talk.asked.id())
                    || asked.status.state != talk.asked.status.state
                    || parts(&asked).is_some_and(|new| Some(new) != parts(&talk.asked))
            }
            Some(talk) => talk.reply.is_none() || !asked.echoes(&talk.asked),
        };
        let refusal = match self.work_of(id.child).1.on_question {
            _ if !is_news => return,
            OnQuestion::Fail => {
                format!(
                    "the agent waits for a person, and nobody is asked for this call: {}",
                    asked.words()
                )
            }
            _ if attempt
                .talk
                .as_ref()
                .is_some_and(|talk| talk.number >= MAX_QUESTIONS) =>
            {
                format!("the agent has passed the limit of {MAX_QUESTIONS} questions")
            }
            OnQuestion::Relay => {
                return self.emit(EventKind::QuestionAsked {
                    attempt: id,
                    payload: payload::QuestionAsked {
                        question: Some(asked),
                        detail: None,
                    },
                });
            }
        };
        self.end_attempt(
            id,
            Outcome::Failed,
            self.fate_if_stopped(id),
            payload::AttemptEnded::failed(refusal),
            self.now,
        );
    }

    pub(in crate::machine::decide) fn reply(
        &mut self,
        Reply {
            attempt,
            question,
            message,
            by,
        }: Reply,
    ) {
        if self
            .state
            .asked(attempt)
            .is_some_and(|(_, open)| open == question)
        {
            self.record_close(attempt, Some(message), by);
        }
    }

    /// For a question that has had no reply.
    pub(in crate::machine::decide) fn close_question(&mut self, id: AttemptId) {
        self.record_close(id, None, None);
    }

    fn record_close(&mut self, id: AttemptId, reply: Option<Arc<Message>>, by: Option<Caller>) {
        let attempt = self.attempt(id);
        let paused = self
            .now
            .since(attempt.talk.as_ref().map_or(self.now, |talk| talk.since));
        let [deadline, child_deadline] = [
            attempt.deadline,
            self.state
                .child(id.child)
                .deadline
                .unwrap_or(attempt.deadline),
        ]
        .map(|time| self.within_ceiling(id.child, time + paused));
        self.emit(EventKind::QuestionClosed {
            attempt: id,
            deadline,
            child_deadline,
            by,
            payload: payload::QuestionClosed { reply },
        });
    }

    /// The reply certainly had no effect, so the question stands, and nothing is lost by asking it again.
    pub(in crate::machine::decide) fn ask_again(&mut self, id: AttemptId, why: &str) {
        let question = self
            .attempt(id)
            .talk
            .as_ref()
            .map(|talk| Arc::clone(&talk.asked));
        let payload = payload::QuestionAsked {
            question,
            detail: payload::detail(format!("the last reply did not get through: {why}")),
        };
        self.emit(EventKind::QuestionAsked {
            attempt: id,
            payload,
        });
    }

    /// The reply may have arrived, and the agent has shown no sign of it.
    pub(in crate::machine::decide) fn give_up_on_reply(&mut self, id: AttemptId) {
        let why = self.attempt(id).doubt.as_deref().unwrap_or_default();
        let detail = format!(
            "nothing shows, after {}, whether the reply to its question arrived: {why}",
            muster_base::spell_duration(WATCH)
        );
        self.end_attempt(
            id,
            Outcome::Unknown,
            self.fate_if_stopped(id),
            payload::AttemptEnded::failed(detail),
            self.now,
        );
    }
}
