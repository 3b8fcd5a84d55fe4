//! What can happen to a task.

use super::{Answer, AttemptId};
use crate::base::Caller;
use std::time::Duration;

#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// This process has become the owner. Whatever the last one had open is gone.
    Claim,
    Cancel(Caller),
    Seen(AttemptId, Observation),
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
