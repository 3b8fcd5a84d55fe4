//! What can happen to a task.

use super::{Answer, AttemptId};
use crate::base::Caller;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;

#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// This process has become the owner. Whatever the last one had open is gone.
    Claim,
    Cancel(Caller),
    Seen(AttemptId, Observation),
    Resolve(AttemptId, Resolution),
}

/// What an operator has found out about an attempt whose outcome was unknown.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Resolution {
    Happened(Value),
    DidNotHappen,
}

/// What a connector saw. It says nothing of what should follow.
#[derive(Clone, Debug)]
pub(crate) enum Observation {
    /// The request did not start, and may be sent again.
    NotStarted {
        detail: String,
        retry_after: Option<Duration>,
    },
    /// The request did not start, and would be refused again.
    Refused(String),
    /// The request did not start, because the agent takes no `contextId` from a client.
    ContextRefused(String),
    /// The attempt's task cannot be looked for, and why.
    CannotSeek(String),
    /// The agent answered the send with an error of its own.
    Threw(String),
    /// The request may have started, and the reply is gone.
    InDoubt(String),
    /// A reply came that cannot be read, or is too large.
    Unreadable(String),
    Acknowledged(a2a_types::TaskId),
    /// The remote task waits for a person.
    Asked(String),
    /// The agent does not know the remote task.
    Missing,
    /// The work is over. A direct message has no remote task.
    Finished(Option<a2a_types::TaskId>, Finish),
    /// The agent took the cancel, but has not stopped yet.
    CancelTaken,
    CancelRefused(String),
}

#[derive(Clone, Debug)]
pub(crate) enum Finish {
    Completed(Box<Answer>),
    /// It ended, with an answer that is past a limit.
    Unreadable(String),
    Failed(String),
    Canceled,
}
