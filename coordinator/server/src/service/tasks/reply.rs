//! A person's reply to a child's question.

use super::COMMAND_TIMEOUT;
use crate::service::{Code, Failure, TaskOps};
use a2a_types::{Error, ErrorKind, Message, MessageId};
use muster_base::{Caller, TaskId, clip, json_schemas};
use muster_core::machine::{AttemptId, Question, Reply, State};
use muster_engine::runtime::{Command, Until};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const MAX_CHOICES: usize = 20;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Answering {
    /// The default is the child whose question is shown.
    pub child: Option<String>,
    /// The id of the question. If that is no longer open, the reply is refused.
    #[schemars(with = "Option<String>")]
    pub question: Option<MessageId>,
    #[schemars(with = "json_schemas::Message")]
    pub message: Message,
}

/// Which of these attempts is the named child's. Its whole id will do, and so will the number after the dot.
pub(crate) fn named(
    state: &State,
    attempts: &[AttemptId],
    child: &str,
) -> Result<AttemptId, Failure> {
    let ids: Vec<_> = attempts
        .iter()
        .map(|attempt| state.child_id(attempt.child))
        .collect();
    let position = ids
        .iter()
        .position(|id| id == child || id.rsplit('.').next() == Some(child));
    position.map(|position| attempts[position]).ok_or_else(|| {
        let choice = |id: &AttemptId| {
            format!(
                "`{}` for {}",
                id.child.0,
                state.label(state.child(id.child))
            )
        };
        let choices: Vec<_> = attempts.iter().take(MAX_CHOICES).map(choice).collect();
        let more = if attempts.len() > MAX_CHOICES {
            ", and more"
        } else {
            ""
        };
        Error::invalid_field(
            "child",
            format!(
                "must be the id or the number of a child that waits: {}{more}",
                choices.join(", ")
            ),
        )
        .into()
    })
}

enum Aim {
    Question(AttemptId, usize),
    /// This very message has answered one before.
    Spent,
    /// It may be meant for a question that was withdrawn. This is the refusal.
    Unclear(Failure),
}

fn aim(state: &State, answering: &Answering, dedupe: bool) -> Result<Aim, Failure> {
    let Answering {
        child,
        question,
        message,
    } = answering;
    let refuse = |why: String| {
        Failure::from(Error::new(
            ErrorKind::UnsupportedOperation,
            format!("task {} {why}", state.id),
        ))
    };
    match state
        .replies
        .iter()
        .find(|reply| dedupe && reply.message_id == message.message_id)
    {
        Some(same) if same.parts == message.parts => return Ok(Aim::Spent),
        Some(_) => {
            let problem = "was used for another reply to this task; give this one a new id";
            return Err(Error::invalid_field("message.messageId", problem).into());
        }
        None => {}
    }
    let attempt = match (state.waits.first(), question, child) {
        (None, ..) if state.awaited().next().is_some() => {
            return Err(refuse(
                "waits for an approval, which no message can give; an approver uses `muster approvals`".into(),
            ));
        }
        (None, ..) => {
            return Err(refuse(format!(
                "is {}, and has no open question to reply to",
                state.stage()
            )));
        }
        (_, Some(question), _) => {
            let asker = state
                .waits
                .iter()
                .find(|id| state.question_id(*id).as_ref() == Some(question));
            asker.ok_or_else(|| {
                refuse("no longer asks that question, so this reply was not passed on".into())
            })?
        }
        (_, _, Some(child)) => named(state, &state.waits.iter().collect::<Vec<_>>(), child)?,
        (Some(shown), ..) if state.waits.was_withdrawn && !state.is_escalated(shown) => {
            let Question { place, text, .. } = state.question(shown);
            return Ok(Aim::Unclear(refuse(format!(
                "has withdrawn a question, so this reply was not passed on. Send it again if it is for {place}, \
                 which asks: {}",
                clip(&text, 300)
            ))));
        }
        (Some(shown), ..) => shown,
    };
    let label = state.label(state.child(attempt.child));
    let (_, question) = state.asked(attempt).ok_or_else(|| {
        refuse(format!("waits for an operator to settle {label} with `muster tasks resolve`, which no reply can"))
    })?;
    Ok(Aim::Question(attempt, question))
}

impl TaskOps<'_> {
    /// Returns once the reply is on disk. With `dedupe`, one that is sent again does not answer the next question.
    pub async fn reply(
        self,
        by: &Caller,
        id: TaskId,
        answering: Answering,
        dedupe: bool,
    ) -> Result<(), Failure> {
        answering.message.validate()?;
        let (message, answering) = (Arc::new(answering.message.clone()), Arc::new(answering));
        let (attempt, question) = match self
            .runtime
            .look(id, Until::Now, move |state| aim(state, &answering, dedupe))
            .await??
        {
            Aim::Question(attempt, question) => (attempt, question),
            Aim::Spent => return Ok(()),
            Aim::Unclear(refusal) => {
                self.runtime
                    .order(
                        id,
                        Command::TurnedAway {
                            by: Some(by.clone()),
                        },
                    )
                    .await?;
                // At worst, the next reply is refused too.
                let _ = tokio::time::timeout(
                    COMMAND_TIMEOUT,
                    self.runtime.look(id, Until::Warned, |_| ()),
                )
                .await;
                return Err(refusal);
            }
        };
        let reply = Reply {
            attempt,
            question,
            message: Arc::clone(&message),
            by: Some(by.clone()),
        };
        self.runtime.order(id, Command::Reply(reply)).await?;

        let until = Until::Answered(attempt, question);
        let outcome =
            move |state: &State| until.holds(state).then(|| state.replies.contains(&message));
        match tokio::time::timeout(COMMAND_TIMEOUT, self.runtime.look(id, until, outcome))
            .await
            .unwrap_or(Ok(None))?
        {
            Some(true) => Ok(()),
            Some(false) => {
                let why = "that question was answered or withdrawn just before, so this reply was not passed on";
                Err(Error::new(ErrorKind::UnsupportedOperation, why).into())
            }
            None => {
                let why =
                    format!("the owner of task {id} has not recorded the reply yet; send it again");
                Err(Failure {
                    is_in_doubt: true,
                    ..Code::Unavailable.because(why)
                })
            }
        }
    }
}
