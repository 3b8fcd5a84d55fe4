//! Relays an agent's question to a person, and the reply to the remote task that asked.
//!
//! The attempt's and the child's deadlines are suspended while the question is open.

use super::{AttemptEnd, WATCH};
use crate::machine::answer::stamp_question;
use crate::machine::decide::Decider;
use crate::machine::decide::wording::{NOBODY_IS_ASKED, REPLY_REFUSED};
use crate::machine::state::child::{Attempt, Phase};
use crate::machine::{
    AgentQuestion, Answer, AttemptId, EventKind, Outcome, QuestionReply, Waiter, payload,
};
use crate::plan::OnQuestion;
use a2a_types::{Message, Part, TaskStatus};
use muster_base::{Caller, format_duration};
use std::sync::Arc;
use std::time::Duration;

/// For each attempt. An agent that never stops asking must not fill the ledger.
const MAX_QUESTIONS: usize = 1000;

/// The question in the form that the ledger keeps. Its artifacts are replaced by their stamps, and
/// if its status says nothing, the question is taken from those artifacts.
///
/// `previous` is the attempt's last question, in this same form.
fn to_stored_question(asked: &AgentQuestion, previous: Option<&AgentQuestion>) -> AgentQuestion {
    let previous_stamps = previous.map_or(&[][..], |previous| &previous.stamps);
    let has_non_text_parts = asked.parts().iter().any(|part| part.as_text().is_none());
    // A status with only data or files does hold the question, though its text is empty.
    let status_text = asked.text().or(has_non_text_parts.then(String::new));
    let (in_artifacts, stamps) = stamp_question(
        asked.artifacts.clone(),
        previous_stamps,
        status_text.as_deref(),
    );
    let message = if status_text.is_some() {
        asked.status.message.clone()
    } else {
        message_for_empty_status(asked, previous, in_artifacts)
    };
    AgentQuestion {
        status: TaskStatus {
            message,
            ..asked.status
        },
        context: asked.context.clone(),
        artifacts: Vec::new(),
        stamps,
    }
}

/// The message to show for a status that says nothing. `in_artifacts` is the question that was
/// found in the artifacts which are new since the `previous` question.
fn message_for_empty_status(
    asked: &AgentQuestion,
    previous: Option<&AgentQuestion>,
    in_artifacts: Option<Message>,
) -> Option<Message> {
    if let Some(previous) = previous
        && let Some(previous_message) = &previous.status.message
    {
        let was_in_artifact = previous.stamps.iter().any(|stamp| {
            stamp.is_question && stamp.artifact_id == previous_message.message_id.as_str()
        });
        // After a reply, the status may stay as it was while the artifacts of the answer arrive.
        // Those are not a new question.
        let timestamp = previous.status.timestamp;
        let is_same_status =
            timestamp == asked.status.timestamp && (timestamp.is_some() || !was_in_artifact);
        if is_same_status {
            return None;
        }
        if was_in_artifact && in_artifacts.is_none() {
            return Some(previous_message.clone());
        }
    }
    in_artifacts.or_else(|| asked.status.message.clone())
}

fn message_parts(asked: &AgentQuestion) -> Option<&[Part]> {
    Some(&asked.status.message.as_ref()?.parts)
}

/// Whether `asked` is a new question, and not the attempt's last one seen again by a later poll.
fn is_new_question(attempt: &Attempt, asked: &AgentQuestion) -> bool {
    let Some(last) = &attempt.question else {
        // A reply needs a remote task to go to.
        return attempt.remote.is_some();
    };
    if attempt.phase != Phase::Asking {
        // The last question has been closed.
        return last.reply.is_none() || !asked.is_leftover_of(&last.asked);
    }
    // A reply names its question. If one was refused, the agent may by then have been asking
    // another question in the same words, so a new id counts too.
    let was_reply_refused = last.repeat_reason.is_some();
    let has_new_id = asked.id().is_some() && asked.id() != last.asked.id();
    let has_new_state = asked.status.state != last.asked.status.state;
    let parts = message_parts(asked);
    let has_new_parts = parts.is_some() && parts != message_parts(&last.asked);
    (was_reply_refused && has_new_id) || has_new_state || has_new_parts
}

impl Decider<'_> {
    /// The agent's questions are still on its task when it completes, but are not its answer.
    pub(super) fn remove_questions_from(&self, id: AttemptId, answer: &mut Answer) {
        if let Some(last) = &self.attempt(id).question {
            let artifact = self.call_of(id.child).artifact.as_deref();
            answer.leave_out_questions(last.asked.id(), &last.asked.stamps, artifact);
        }
    }

    /// The remote task has been seen to wait for a person.
    pub(super) fn on_question(&mut self, id: AttemptId, asked: Arc<AgentQuestion>) {
        let attempt = self.attempt(id);
        let last = attempt.question.as_ref();
        let asked = if asked.artifacts.is_empty() {
            asked
        } else {
            to_stored_question(&asked, last.map(|last| &*last.asked)).into()
        };
        if !is_new_question(attempt, &asked) {
            return;
        }
        let is_at_limit = last.is_some_and(|last| last.number >= MAX_QUESTIONS);
        match self.call_of(id.child).on_question {
            OnQuestion::Fail => {
                let why = format!("{NOBODY_IS_ASKED}{}", asked.display_text());
                self.end_and_stop(id, Outcome::Failed, &why);
            }
            OnQuestion::Relay if is_at_limit => {
                let why = format!("the agent has passed the limit of {MAX_QUESTIONS} questions");
                self.end_and_stop(id, Outcome::Failed, &why);
            }
            OnQuestion::Relay => self.emit(EventKind::QuestionAsked {
                attempt: id,
                payload: payload::QuestionAsked {
                    question: Some(asked),
                    detail: None,
                },
            }),
        }
    }

    /// Records a person's reply, unless the question that it names is no longer open.
    pub(crate) fn accept_reply(&mut self, reply: QuestionReply) {
        if self.state.questions().open_number(reply.to) != Some(reply.question) {
            return;
        }
        match reply.to {
            Waiter::Attempt(id) => self.close_question(id, Some(reply.message), reply.by),
            Waiter::Step(wait) => self.judge_reply(wait, reply),
        }
    }

    /// For when the agent has gone on without a reply, or the attempt is ending.
    pub(super) fn close_unanswered_question(&mut self, id: AttemptId) {
        self.close_question(id, None, None);
    }

    /// Closes the open question, and moves the deadlines back by the time for which it was open.
    fn close_question(&mut self, id: AttemptId, reply: Option<Arc<Message>>, by: Option<Caller>) {
        let attempt = self.attempt(id);
        let time_open = match &attempt.question {
            Some(question) => self.now.since(question.since),
            None => Duration::ZERO,
        };
        let child = self.state.child(id.child);
        let child_deadline = child.deadline.unwrap_or(attempt.deadline);
        self.emit(EventKind::QuestionClosed {
            attempt: id,
            deadline: self.cap_by_outer_deadlines(id.child, attempt.deadline + time_open),
            child_deadline: self.cap_by_outer_deadlines(id.child, child_deadline + time_open),
            by,
            payload: payload::QuestionClosed { reply },
        });
    }

    /// Opens the last question again, after a reply that certainly had no effect. The agent is
    /// still waiting, so nothing is lost.
    pub(super) fn ask_again(&mut self, id: AttemptId, why: &str) {
        let last = self.attempt(id).question.as_ref();
        let payload = payload::QuestionAsked {
            question: last.map(|last| Arc::clone(&last.asked)),
            detail: payload::detail(format!("{REPLY_REFUSED}{why}")),
        };
        self.emit(EventKind::QuestionAsked {
            attempt: id,
            payload,
        });
    }

    /// Ends an attempt whose reply may have arrived, though the agent has shown no sign of it.
    pub(super) fn give_up_on_reply(&mut self, id: AttemptId) {
        let doubt = self.attempt(id).doubt.as_deref().unwrap_or_default();
        let why = format!(
            "nothing shows, after {}, whether the reply to its question arrived: {doubt}",
            format_duration(WATCH)
        );
        self.end_and_stop(id, Outcome::Unknown, &why);
    }

    /// Ends the attempt, and has its remote task canceled.
    fn end_and_stop(&mut self, id: AttemptId, outcome: Outcome, why: &str) {
        let fate = self.fate_if_stopped(id);
        self.end_attempt(id, AttemptEnd::new(outcome, fate, why));
    }
}
