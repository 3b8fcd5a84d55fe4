//! A person's reply to a child's question.

use super::tasks::ORDER_PATIENCE;
use super::{Code, Failure, Service};
use crate::base::{TaskId, did_you_mean};
use crate::machine::{AttemptId, Reply, State};
use crate::runtime::{Order, Until};
use a2a_types::{Error, ErrorKind, Message};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
pub(crate) struct Answering {
    /// The default is the child whose question is shown.
    pub child: Option<String>,
    pub message: Message,
}

/// Which of these attempts is the named child's. Its whole id will do, and so will the number after the dot.
pub(super) fn named(state: &State, attempts: &[AttemptId], child: &str) -> Result<AttemptId, Failure> {
    let ids: Vec<_> = attempts.iter().map(|attempt| state.child_id(attempt.0)).collect();
    let position = ids.iter().position(|id| id == child || id.rsplit('.').next() == Some(child));
    position.map(|position| attempts[position]).ok_or_else(|| {
        let choices = did_you_mean("", ids.iter().map(String::as_str));
        Error::invalid_field("child", format!("must name a child that waits; {choices}")).into()
    })
}

/// The question that the message answers, or `None` if this very message has answered one before.
fn find_question(
    state: &State,
    child: Option<&str>,
    message: &Message,
    dedupe: bool,
) -> Result<Option<(AttemptId, usize)>, Failure> {
    let refuse =
        |why: String| Failure::from(Error::new(ErrorKind::UnsupportedOperation, format!("task {} {why}", state.id)));
    let mut earlier = state.replies.iter().filter(|reply| dedupe && reply.message_id == message.message_id);
    let attempt = match (earlier.next(), child, state.waits.first()) {
        (Some(same), ..) if same.parts == message.parts => return Ok(None),
        (Some(_), ..) => {
            let problem = "was used for another reply to this task; give this one a new id";
            return Err(Error::invalid_field("message.messageId", problem).into());
        }
        (_, _, None) => {
            return Err(refuse(format!(
                "is {}, and has no open question; a message without `taskId` starts a new task",
                state.state_word()
            )));
        }
        (_, Some(child), _) => named(state, &state.waits, child)?,
        (_, None, Some(shown)) => *shown,
    };
    let label = state.label(state.child(attempt.0));
    let (_, question) = state.asked(attempt).ok_or_else(|| {
        refuse(format!("waits for an operator to settle {label} with `muster tasks resolve`, which no reply can"))
    })?;
    Ok(Some((attempt, question)))
}

impl Service {
    /// Returns once the reply is on disk. With `dedupe`, one that is sent again does not answer the next question.
    pub(crate) async fn reply(
        &self,
        id: TaskId,
        Answering { child, message }: Answering,
        dedupe: bool,
    ) -> Result<(), Failure> {
        message.validate()?;
        let message = Arc::new(message);
        let sent = Arc::clone(&message);
        let found =
            self.runtime.look(id, Until::Now, move |state| find_question(state, child.as_deref(), &sent, dedupe));
        let Some((attempt, question)) = found.await?? else { return Ok(()) };
        self.runtime.order(id, Order::Reply(Reply { attempt, question, message: Arc::clone(&message) })).await?;

        let until = Until::Answered(attempt, question);
        let outcome = move |state: &State| until.holds(state).then(|| state.replies.contains(&message));
        match tokio::time::timeout(ORDER_PATIENCE, self.runtime.look(id, until, outcome)).await.unwrap_or(Ok(None))? {
            Some(true) => Ok(()),
            Some(false) => {
                let why = "that question was answered or withdrawn just before, so this reply was not passed on";
                Err(Error::new(ErrorKind::UnsupportedOperation, why).into())
            }
            None => Err(Code::Unavailable
                .because(format!("the owner of task {id} has not recorded the reply yet; send it again"))),
        }
    }
}
