//! The outcomes and states of a task and its parts. Each is stored and shown as a word in snake
//! case.
//!
//! Variants are explained in plain comments, because a doc comment on one would change the shape of
//! its JSON schema.

use a2a_types::TaskState;
use muster_base::Moment;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

/// How an attempt, a child or a slot ended. Only a slot ends in conflict.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Outcome {
    Accepted,
    // An answer came, and failed its schema or a check.
    Invalid,
    Failed,
    TimedOut,
    Canceled,
    // Nothing shows whether the work ran.
    Unknown,
    // The agent named its task, and later no longer knew it.
    Lost,
    Conflict,
}

/// What came of asking an agent to stop.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Cancel {
    Confirmed,
    Refused,
    // The work was neither seen to stop, nor did the agent refuse.
    Unconfirmed,
}

/// Why an answer changed nothing.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Ignored {
    Late,
    Duplicate,
}

/// What an attempt waits for from a person.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Wait {
    Input,
    Authorization,
    // An operator must say whether the work happened.
    Resolution,
}

/// What a task needs of a person. The order is stored.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Need {
    Approval,
    Question,
    // An operator must say whether some work happened.
    Unknown,
    FailedUndo,
    // The task's records cannot be read.
    Damaged,
}

/// Why work waits for an agent.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    Default,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum WaitCause {
    // This is the default because a hold in format 1 names no cause.
    #[default]
    Drifted,
    Paused,
    Down,
    Busy,
}

/// What a child is doing.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Activity {
    AwaitingApproval,
    // A step runs again, to see whether what an approver was shown still holds.
    Rechecking,
    // Its agent takes no work now, or the task is paused.
    Held,
    // It waits for a permit at its agent.
    Queued,
    Sending,
    Running,
    Asking,
    // Its send may have started, and its remote task is being searched for.
    InDoubt,
    // It waits for an operator to say whether its work happened.
    Escalated,
    Retrying,
    Stopping,
}

/// The state of an approval.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
#[schemars(rename = "ApprovalState")]
pub enum ApprovalState {
    Pending,
    Approved,
    Denied,
    Expired,
    Canceled,
    // What it was about has changed since it was requested.
    Superseded,
}

/// How a step's run ended.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum StepEnd {
    Completed,
    Failed,
    Skipped,
}

/// A task's state, as the command line and the operator API write it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
#[schemars(rename = "TaskState")]
pub enum Stage {
    Working,
    InputRequired,
    AuthRequired,
    Completed,
    Failed,
    Canceled,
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

/// How a task ended.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum TaskEnd {
    Completed,
    Failed,
    Canceled,
}

/// Why a task did not complete.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Reason {
    StepFailed,
    Deadline,
    Canceled,
    UnknownOutcome,
    Conflict,
    // A limit was reached.
    Budget,
    // An expression could not be evaluated.
    Expression,
    Denied,
    ApprovalExpired,
    // A goal's model declined the work.
    Declined,
    // A `fail` step ran.
    FailedByPlan,
}

/// What is known of an attempt's work at its agent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    NeverStarted,
    Ended,
    /// The work is to be asked to stop, and watched until this time.
    Stopping(Moment),
    /// The work had not been seen to end when Muster stopped watching it.
    StillRunning,
    /// Nothing shows whether the work started, or how it went.
    InDoubt,
}
