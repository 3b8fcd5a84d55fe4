//! Tasks, their states and their artifacts.

use crate::message::read_metadata;
use crate::{ContextId, Message, Metadata, Part, TaskId, lenient};
use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use std::fmt;

/// Where a task stands. The order is that of the protobuf numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TaskState {
    /// Not said, or a state from a later version of the protocol.
    #[default]
    Unspecified,
    /// Received, and not yet started.
    Submitted,
    /// Under way.
    Working,
    /// Done.
    Completed,
    /// Ended by an error.
    Failed,
    /// Stopped on request.
    Canceled,
    /// Waiting for an answer from the client.
    InputRequired,
    /// The agent will not do it.
    Rejected,
    /// Waiting for authorization.
    AuthRequired,
}

const STATES: [TaskState; 9] = {
    use TaskState::*;
    [
        Unspecified,
        Submitted,
        Working,
        Completed,
        Failed,
        Canceled,
        InputRequired,
        Rejected,
        AuthRequired,
    ]
};
const NAMES: [&str; 9] = [
    "UNSPECIFIED",
    "SUBMITTED",
    "WORKING",
    "COMPLETED",
    "FAILED",
    "CANCELED",
    "INPUT_REQUIRED",
    "REJECTED",
    "AUTH_REQUIRED",
];

impl TaskState {
    /// Whether the task has ended for good.
    pub fn is_terminal(self) -> bool {
        matches!(
            self,
            Self::Completed | Self::Failed | Self::Canceled | Self::Rejected
        )
    }

    /// Whether the task waits for its client.
    pub fn is_interrupted(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    fn from_json(value: &Value) -> Option<Self> {
        lenient::enum_number(value, "TASK_STATE_", &NAMES).map(|number| STATES[number])
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TASK_STATE_{}", NAMES[*self as usize])
    }
}

impl Serialize for TaskState {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for TaskState {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self::from_json(&Value::deserialize(from)?).unwrap_or_default())
    }
}

/// In a filter an unknown state is an error: read as "unspecified", it would match every task.
pub(crate) fn read_state_filter<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<TaskState>, D::Error> {
    let Some(value) = Option::<Value>::deserialize(from)? else {
        return Ok(None);
    };
    let state = TaskState::from_json(&value)
        .ok_or_else(|| D::Error::custom("expected a task state, such as TASK_STATE_WORKING"))?;
    Ok((state != TaskState::Unspecified).then_some(state))
}

/// A task's state, with the agent's words about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, expecting = "a status object")]
pub struct TaskStatus {
    /// Where the task stands.
    pub state: TaskState,
    /// Progress, a question, or the cause of a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    /// When the status was set.
    #[serde(
        deserialize_with = "lenient::time_if_readable",
        serialize_with = "lenient::write_time"
    )]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<Timestamp>,
}

/// An output of a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an artifact object")]
pub struct Artifact {
    /// Unique within the task.
    #[serde(alias = "artifact_id", deserialize_with = "lenient::or_default")]
    pub artifact_id: String,
    /// A name for people and plans.
    #[serde(
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub name: Option<String>,
    /// What it is.
    #[serde(
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub description: Option<String>,
    /// What it holds.
    #[serde(deserialize_with = "lenient::or_default")]
    pub parts: Vec<Part>,
    /// Anything else.
    #[serde(
        deserialize_with = "read_metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub metadata: Metadata,
    /// The URIs of the extensions that it uses.
    #[serde(
        deserialize_with = "lenient::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<String>,
}

impl Artifact {
    /// An artifact whose name is also its id.
    pub fn named(name: &str, parts: Vec<Part>) -> Self {
        Self {
            artifact_id: name.to_owned(),
            name: Some(name.to_owned()),
            parts,
            ..Self::default()
        }
    }
}

/// A piece of work that an agent has taken on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a task object")]
pub struct Task {
    /// Chosen by the agent.
    pub id: TaskId,
    /// The conversation that the task belongs to.
    #[serde(
        default,
        alias = "context_id",
        deserialize_with = "lenient::or_default"
    )]
    pub context_id: ContextId,
    /// Where it stands.
    pub status: TaskStatus,
    /// Its outputs so far.
    #[serde(
        default,
        deserialize_with = "lenient::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub artifacts: Vec<Artifact>,
    /// Its messages, oldest first.
    #[serde(
        default,
        deserialize_with = "lenient::or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub history: Vec<Message>,
    /// Anything else.
    #[serde(
        default,
        deserialize_with = "read_metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub metadata: Metadata,
}

impl Task {
    /// Keeps the last `length` messages of the history, or all of them for `None`.
    #[must_use]
    pub fn with_history_length(mut self, length: Option<u32>) -> Self {
        if let Some(length) = length {
            self.history
                .drain(..self.history.len().saturating_sub(length as usize));
        }
        self
    }
}
