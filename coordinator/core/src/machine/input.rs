//! What can happen to a task.

use super::answer::{Stamp, without_reasoning};
use super::{Answer, ApprovalNo, AttemptId, Fate};
use crate::frameworks::{adk, is_aside};
use a2a_types::{Artifact, ContextId, Message, MessageId, Part, TaskState, TaskStatus};
use muster_base::Resolution;
use muster_base::{Caller, to_json};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// How long an agent that names its tasks early must answer a search before [`Observation::NotFound`].
pub const SEARCH: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum Input {
    /// This process has become the owner. Whatever the last one had open is gone.
    Claim,
    Cancel(Caller),
    Seen(AttemptId, Observation),
    Resolve(AttemptId, Resolution, Option<Caller>),
    Reply(Reply),
    /// A person has been told that a question was withdrawn.
    TurnedAway(Option<Caller>),
    Rule(Ruling),
    /// The ledger is a copy, and the original may have gone further.
    Restored,
    Pause(Caller),
    Resume(Caller),
    /// The text of a command in the inbox that cannot be read.
    Unreadable(String),
    /// Some agent has gone down, come back, or been changed by an operator.
    AgentsChanged,
}

/// An approver's decision. Whoever passes it on has checked that they hold the role.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ruling {
    pub approval: ApprovalNo,
    pub by: Caller,
    pub is_granted: bool,
    pub why: Option<String>,
}

/// A person's reply. It names the very question, so that one which comes late or twice answers no other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    pub attempt: AttemptId,
    /// Which of the attempt's questions, from 1.
    pub question: usize,
    pub message: Arc<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Caller>,
}

/// A remote task's status while it waits for a person, and the context that a reply must name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub status: TaskStatus,
    pub context: Option<ContextId>,
    /// The task's artifacts, as a connector gives them. The machine turns them into `stamps`.
    #[serde(skip)]
    pub artifacts: Vec<Artifact>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stamps: Vec<Stamp>,
}

impl Asked {
    pub(crate) fn needs_authorization(&self) -> bool {
        self.status.state == TaskState::AuthRequired
    }

    pub(super) fn id(&self) -> Option<&MessageId> {
        self.status
            .message
            .as_ref()
            .map(|message| &message.message_id)
    }

    pub(super) fn parts(&self) -> &[Part] {
        self.status
            .message
            .as_ref()
            .map_or(&[], |message| &message.parts)
    }

    /// The text of its status without reasoning, if that has any.
    pub(super) fn text(&self) -> Option<String> {
        let said: Vec<_> = self
            .parts()
            .iter()
            .filter(|part| !is_aside(part))
            .filter_map(Part::as_text)
            .collect();
        let said = said.join("\n");
        let said = without_reasoning(&said)
            .map(String::from)
            .filter(|text| !text.trim().is_empty());
        said.into_iter()
            .chain(adk::describe_calls(self.parts()))
            .reduce(|all, next| all + "\n" + &next)
    }

    /// Its text, or else its data.
    pub fn words(&self) -> String {
        let message = self.status.message.as_ref();
        self.text()
            .or_else(|| message?.data().map(to_json))
            .unwrap_or_else(|| {
                format!(
                    "The agent needs {}, and does not say what for.",
                    if self.needs_authorization() {
                        "authorization"
                    } else {
                        "input"
                    }
                )
            })
    }

    /// Whether this is only what is left of a question that has had its reply.
    /// The Python SDK takes the message out of the status then, and the JavaScript SDK leaves it all as it was.
    pub(super) fn echoes(&self, answered: &Self) -> bool {
        (self.status.state, self.status.timestamp)
            == (answered.status.state, answered.status.timestamp)
            && (self.status.message.is_none() || self.status.message == answered.status.message)
    }
}

/// What a connector saw. It says nothing of what should follow.
#[derive(Clone, Debug)]
pub enum Observation {
    /// The request did not start, and may be sent again.
    NotStarted {
        detail: String,
        obstacle: Obstacle,
    },
    /// The request did not start, and would be refused again.
    Refused(String),
    /// The request did not start, because the agent takes no `contextId` from a client.
    ContextRefused(String),
    /// A model's server found fault with a request that had `response_format`. It did not start.
    BadRequestWithSchema(String),
    /// The tool of this name differs from its pin, and has not been called.
    ToolChanged(String),
    /// The agent threw this error, and its task is still `SUBMITTED` a while later.
    NotBegunAfterError(String),
    /// The attempt's task cannot be looked for, and why.
    CannotSeek(String),
    /// It has been looked for long enough, at an agent that would have listed it by now.
    NotFound,
    /// The agent answered the send with an error of its own.
    Threw(String),
    /// The request may have started, and the reply is gone.
    InDoubt(String),
    /// The same, and an outage is the cause: a gateway's error, or a connection that was cut as the agent went down.
    Outage(String),
    /// A reply came that cannot be read, or is too large.
    Unreadable(String),
    Acknowledged(a2a_types::TaskId),
    /// The agent has taken a person's reply.
    ReplyTaken,
    /// The remote task waits for a person.
    Asked(Arc<Asked>),
    /// The remote task is at work, which is news only if it was waiting.
    Working,
    /// The remote task cannot be read or looked for, and why. `None` says that the agent answers.
    Silent(Option<String>),
    /// The agent does not know the remote task.
    Missing,
    /// The work is over. A direct message has no remote task.
    Finished(Option<a2a_types::TaskId>, Finish),
    /// The agent took the cancel, but has not stopped yet.
    CancelTaken,
    CancelRefused(String),
}

/// Why a request did not start. A time is how long the agent asks to be left alone, which may be none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    Unreachable,
    Busy(Duration),
    /// The cause may be in the request itself, so it is sent again only a few times.
    Other(Duration),
}

#[derive(Clone, Debug)]
pub enum Finish {
    Completed(Box<Answer>),
    /// It completed, with an answer that is past a limit.
    Unreadable(String),
    Failed(String),
    /// A model has refused, or was cut short. What it did say is kept, with what that cost.
    Incomplete(String, Box<Answer>),
    Canceled,
    /// The agent is a coordinator, whose task ended with work of its own unresolved.
    InDoubt(String),
}

impl Finish {
    pub(super) fn fate(&self) -> Fate {
        if matches!(self, Self::InDoubt(_)) {
            Fate::InDoubt
        } else {
            Fate::Ended
        }
    }
}
