//! A person's reply to the question of a child or of an `ask` step.

use super::COMMAND_TIMEOUT;
use crate::service::{ErrorCode, ServiceError, TaskOps};
use a2a_types::{Error, ErrorKind, Message, MessageId};
use muster_base::{Caller, TaskId, clip, json_schemas};
use muster_core::machine::{AttemptId, QuestionReply, State, Waiter};
use muster_engine::runtime::{Command, WaitUntil};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::time::timeout;

/// How many of the waiting children an error message lists.
const MAX_CHOICES_LISTED: usize = 20;
const MAX_QUOTED_QUESTION_CHARS: usize = 300;

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Answering")]
pub struct ReplyRequest {
    /// With neither this nor `question`, the reply is for the question that the status shows.
    pub child: Option<String>,
    /// The id of the question. If that is no longer open, the reply is refused.
    #[schemars(with = "Option<String>")]
    pub question: Option<MessageId>,
    #[schemars(with = "json_schemas::Message")]
    pub message: Message,
}

/// What a reply is for.
enum ReplyTarget {
    /// An open question. `number` tells it from the waiter's other questions.
    Question { waiter: Waiter, number: usize },
    /// This same message has answered a question before, so there is nothing to do.
    AlreadyAnswered,
    /// The reply names no question, and may be meant for one that was withdrawn. It is refused with
    /// this error.
    Ambiguous(ServiceError),
}

impl TaskOps<'_> {
    /// Returns once the reply is on disk. With `dedupe`, a reply that is sent a second time does
    /// not answer the next question.
    pub async fn reply(
        self,
        by: &Caller,
        id: TaskId,
        request: ReplyRequest,
        dedupe: bool,
    ) -> Result<(), ServiceError> {
        request.message.validate()?;
        let message = Arc::new(request.message.clone());
        let request = Arc::new(request);
        let find_target = move |state: &State| request.target(state, dedupe);
        match self
            .runtime
            .inspect(id, WaitUntil::Now, find_target)
            .await??
        {
            ReplyTarget::Question { waiter, number } => {
                let reply = QuestionReply {
                    to: waiter,
                    question: number,
                    message,
                    by: Some(by.clone()),
                };
                self.send_reply(id, reply).await
            }
            ReplyTarget::AlreadyAnswered => Ok(()),
            ReplyTarget::Ambiguous(refusal) => {
                self.record_refused_reply(by, id).await?;
                Err(refusal)
            }
        }
    }

    async fn send_reply(self, id: TaskId, reply: QuestionReply) -> Result<(), ServiceError> {
        let waiter = reply.to;
        let until = WaitUntil::Answered {
            waiter,
            question: reply.question,
        };
        let message = Arc::clone(&reply.message);
        self.runtime.send_command(id, Command::Reply(reply)).await?;

        // `None` while the question is open. After that, whether this reply was the one taken.
        let was_taken = move |state: &State| {
            until
                .is_met_by(state)
                .then(|| check_reply_was_taken(state, waiter, &message))
        };
        let closed = self.runtime.inspect(id, until, was_taken);
        match timeout(COMMAND_TIMEOUT, closed).await.unwrap_or(Ok(None))? {
            Some(Ok(())) => Ok(()),
            Some(Err(why)) => Err(Error::new(ErrorKind::UnsupportedOperation, why).into()),
            None => {
                let why =
                    format!("the owner of task {id} has not recorded the reply yet; send it again");
                Err(ServiceError {
                    is_in_doubt: true,
                    ..ErrorCode::Unavailable.because(why)
                })
            }
        }
    }

    /// Records that a person has been warned of the withdrawn question, so that the next reply is
    /// no longer ambiguous.
    async fn record_refused_reply(self, by: &Caller, id: TaskId) -> Result<(), ServiceError> {
        let by = Some(by.clone());
        self.runtime
            .send_command(id, Command::TurnedAway { by })
            .await?;
        // If this wait fails, then at worst the next reply is refused too.
        let recorded = self
            .runtime
            .inspect(id, WaitUntil::WithdrawalReported, |_| ());
        let _ = timeout(COMMAND_TIMEOUT, recorded).await;
        Ok(())
    }
}

impl ReplyRequest {
    fn target(&self, state: &State, dedupe: bool) -> Result<ReplyTarget, ServiceError> {
        if dedupe && self.is_repeat(state)? {
            return Ok(ReplyTarget::AlreadyAnswered);
        }
        let Some(oldest) = state.waits.first() else {
            return Err(no_open_question(state));
        };
        let waiter = if let Some(question) = &self.question {
            find_asker(state, question)?
        } else if let Some(child) = &self.child {
            find_asking_child(state, child)?.into()
        } else if state.waits.was_withdrawn && state.questions().open_number(oldest).is_some() {
            return Ok(ReplyTarget::Ambiguous(withdrawn_question(state, oldest)));
        } else {
            oldest
        };
        match (state.questions().open_number(waiter), waiter) {
            (Some(number), _) => Ok(ReplyTarget::Question { waiter, number }),
            (None, Waiter::Attempt(attempt)) => {
                let label = state.paths().label(state.child(attempt.child));
                let why = format!(
                    "waits for an operator to settle {label} with `muster tasks resolve`, which no \
                     reply can"
                );
                Err(refusal(state, &why))
            }
            (None, Waiter::Step(_)) => Err(no_open_question(state)),
        }
    }

    /// Whether the task has this reply already. It fails if the `messageId` was used for another.
    fn is_repeat(&self, state: &State) -> Result<bool, ServiceError> {
        let mut replies = state.replies.iter();
        let Some(earlier) = replies.find(|reply| reply.message_id == self.message.message_id)
        else {
            return Ok(false);
        };
        if earlier.parts != self.message.parts {
            let problem = "was used for another reply to this task; give this one a new id";
            return Err(Error::invalid_field("message.messageId", problem).into());
        }
        Ok(true)
    }
}

/// For a question that has closed: fails with the reason if `message` was not its reply.
fn check_reply_was_taken(
    state: &State,
    waiter: Waiter,
    message: &Arc<Message>,
) -> Result<(), &'static str> {
    if state.replies.contains(message) {
        return Ok(());
    }
    Err(match waiter {
        Waiter::Step(wait) if state.step_waits().has_timed_out(wait) => {
            "the deadline for that question has passed, so this reply was not accepted"
        }
        _ => "that question was answered or withdrawn just before, so this reply was not passed on",
    })
}

/// The attempt or the step whose open question has this id.
fn find_asker(state: &State, question: &MessageId) -> Result<Waiter, ServiceError> {
    let step = state.ids().step_of_question(question.as_str());
    let asks_it = |waiter: &Waiter| match *waiter {
        Waiter::Attempt(attempt) => state.ids().question_id(attempt).as_ref() == Some(question),
        Waiter::Step(wait) => step == Some(wait),
    };
    let why = "no longer asks that question, so this reply was not passed on";
    state
        .waits
        .iter()
        .find(asks_it)
        .ok_or_else(|| refusal(state, why))
}

fn find_asking_child(state: &State, name: &str) -> Result<AttemptId, ServiceError> {
    let waiting: Vec<_> = state.waits.iter().filter_map(Waiter::attempt).collect();
    if waiting.is_empty() {
        let problem = "names a child, but the plan itself asks; leave it out, or name a `question`";
        return Err(Error::invalid_field("child", problem).into());
    }
    find_named_child(state, &waiting, name)
}

/// The one of the `waiting` attempts whose child has this name. The name is the child's id, in
/// which the task's id may be short, or just the number after its last dot.
pub(super) fn find_named_child(
    state: &State,
    waiting: &[AttemptId],
    name: &str,
) -> Result<AttemptId, ServiceError> {
    let is_this_task = |text: &str| {
        let short = text.parse::<muster_base::ShortTaskId>();
        short.is_ok_and(|short| short.matches(state.id))
    };
    let number = match name.split_once('.') {
        Some((task, number)) if is_this_task(task) => number,
        _ => name,
    };
    for attempt in waiting {
        if attempt.child.0.to_string() == number {
            return Ok(*attempt);
        }
    }
    let describe = |attempt: &AttemptId| {
        let label = state.paths().label(state.child(attempt.child));
        format!("`{}` for {label}", attempt.child.0)
    };
    let choices: Vec<_> = waiting
        .iter()
        .take(MAX_CHOICES_LISTED)
        .map(describe)
        .collect();
    let mut problem = format!(
        "must be the id or the number of a child that waits: {}",
        choices.join(", ")
    );
    if waiting.len() > MAX_CHOICES_LISTED {
        problem += &format!(
            ". These are the first {MAX_CHOICES_LISTED} of {}; `muster tasks show {} --json` \
             lists them all",
            waiting.len(),
            state.id
        );
    }
    Err(Error::invalid_field("child", problem).into())
}

fn no_open_question(state: &State) -> ServiceError {
    let waits_for_approval = state.reports().pending_approvals().next().is_some();
    if waits_for_approval {
        let why = "waits for an approval, which no message can give; an approver uses \
                   `muster approvals`";
        return refusal(state, why);
    }
    let why = format!("is {}, and has no open question to reply to", state.stage());
    refusal(state, &why)
}

/// `now_asking` has the question that the task shows in place of the withdrawn one.
fn withdrawn_question(state: &State, now_asking: Waiter) -> ServiceError {
    let question = state.reports().question(now_asking);
    let why = format!(
        "has withdrawn a question, so this reply was not passed on. Send it again if it is for {}, \
         which asks: {}",
        question.step_path,
        clip(&question.text, MAX_QUOTED_QUESTION_CHARS)
    );
    refusal(state, &why)
}

/// `why` continues a sentence that begins with the task, as in `task 01a2… is completed`.
fn refusal(state: &State, why: &str) -> ServiceError {
    let message = format!("task {} {why}", state.id);
    Error::new(ErrorKind::UnsupportedOperation, message).into()
}
