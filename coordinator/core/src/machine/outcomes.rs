//! The ways in which things end, and the word for each.

use a2a_types::TaskState;
use muster_base::Moment;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! worded {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        $(#[$doc])*
        pub enum $name { $(#[serde(rename = $word)] $variant,)* }

        impl $name {
            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.word())
            }
        }
    };
}

worded! {
    /// How an attempt, a child or a slot ended. Only a slot ends in conflict.
    Outcome {
        Accepted = "accepted",
        Invalid = "invalid",
        Failed = "failed",
        TimedOut = "timed_out",
        Canceled = "canceled",
        Unknown = "unknown",
        Lost = "lost",
        Conflict = "conflict",
    }
}
worded! {
    /// What came of asking an agent to stop.
    Cancel { Confirmed = "confirmed", Refused = "refused", Unconfirmed = "unconfirmed", }
}
worded! {
    /// Why an answer changed nothing.
    Ignored { Late = "late", Duplicate = "duplicate", }
}
worded! {
    /// What a person is awaited for.
    Wait { Input = "input", Authorization = "authorization", Resolution = "resolution", }
}
worded! {
    /// What a task needs of a person. The order is stored.
    Need {
        Approval = "approval",
        Question = "question",
        Unknown = "unknown",
        FailedUndo = "failed_undo",
        Damaged = "damaged",
    }
}

worded! {
    /// Why work waits for an agent.
    WaitCause { Drifted = "drifted", Paused = "paused", Down = "down", Busy = "busy", }
}

/// A hold of format 1 names no cause.
impl Default for WaitCause {
    fn default() -> Self {
        Self::Drifted
    }
}

worded! {
    /// What a child is doing.
    Activity {
        AwaitingApproval = "awaiting_approval",
        Rechecking = "rechecking",
        Held = "held",
        Queued = "queued",
        Sending = "sending",
        Running = "running",
        Asking = "asking",
        InDoubt = "in_doubt",
        Escalated = "escalated",
        Retrying = "retrying",
        Stopping = "stopping",
    }
}

worded! {
    /// How an approval stands.
    #[schemars(rename = "ApprovalState")]
    Standing {
        Pending = "pending",
        Approved = "approved",
        Denied = "denied",
        Expired = "expired",
        Canceled = "canceled",
        Superseded = "superseded",
    }
}
worded! {
    StepEnd { Completed = "completed", Failed = "failed", Skipped = "skipped", }
}
worded! {
    /// A task's state, as the command line and the operator API write it.
    #[schemars(rename = "TaskState")]
    Stage {
        Working = "working",
        InputRequired = "input_required",
        AuthRequired = "auth_required",
        Completed = "completed",
        Failed = "failed",
        Canceled = "canceled",
    }
}

impl Stage {
    pub const ALL: [Self; 6] = [
        Self::Working,
        Self::InputRequired,
        Self::AuthRequired,
        Self::Completed,
        Self::Failed,
        Self::Canceled,
    ];

    pub fn named(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|stage| stage.word() == word)
    }

    /// `None` for a state that no task of Muster's is ever in.
    pub fn of(state: TaskState) -> Option<Self> {
        Some(match state {
            TaskState::Working => Self::Working,
            TaskState::InputRequired => Self::InputRequired,
            TaskState::AuthRequired => Self::AuthRequired,
            TaskState::Completed => Self::Completed,
            TaskState::Failed => Self::Failed,
            TaskState::Canceled => Self::Canceled,
            _ => return None,
        })
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled)
    }
}

worded! {
    TaskEnd { Completed = "completed", Failed = "failed", Canceled = "canceled", }
}
worded! {
    /// Why a task did not complete.
    Reason {
        StepFailed = "step_failed",
        Deadline = "deadline",
        Canceled = "canceled",
        UnknownOutcome = "unknown_outcome",
        Conflict = "conflict",
        Budget = "budget",
        Expression = "expression",
        Denied = "denied",
        ApprovalExpired = "approval_expired",
        Declined = "declined",
    }
}

/// What is known of an attempt's work at its agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    NeverStarted,
    Ended,
    /// It is to be asked to stop, and watched until this time.
    Stopping(Moment),
    /// It was not seen to end before the watch did.
    StillRunning,
    /// Nothing shows whether it started, or how it went.
    InDoubt,
}
