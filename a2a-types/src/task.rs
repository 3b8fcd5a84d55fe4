//! Tasks, their states and their artifacts.

use crate::message::read_metadata;
use crate::{ContextId, Message, Metadata, Part, TaskId, lenient};
use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use std::fmt;

/// The state of a task. The variants are in the order of their protobuf numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TaskState {
    /// The state is absent or unknown, such as one from a later version of the protocol.
    #[default]
    Unspecified,
    /// Received, and not yet started.
    Submitted,
    /// In progress.
    Working,
    /// Finished successfully.
    Completed,
    /// Ended by an error.
    Failed,
    /// Stopped on request.
    Canceled,
    /// Waiting for an answer from the client.
    InputRequired,
    /// The agent declined the task.
    Rejected,
    /// Waiting for authorization.
    AuthRequired,
}

/// Every state, indexed by its protobuf number.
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

/// Each state's wire name without the `TASK_STATE_` prefix, indexed by its protobuf number.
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
    /// Whether the task has ended, so that its state can no longer change.
    pub fn is_terminal(self) -> bool {
        matches!(
            self,
            Self::Completed | Self::Failed | Self::Canceled | Self::Rejected
        )
    }

    /// Whether the task is waiting for input or authorization from its client.
    pub fn is_interrupted(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    /// Reads a state by name or by number. Returns `None` for an unknown one.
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
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for TaskState {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_json(&Value::deserialize(deserializer)?).unwrap_or_default())
    }
}

/// Reads the `status` filter of `ListTasks`. `None` means that there is no filter.
///
/// An unknown state is an error here. If it were read as `Unspecified`, as it is elsewhere, the
/// filter would match every task.
pub(crate) fn read_state_filter<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<TaskState>, D::Error> {
    let Some(value) = Option::<Value>::deserialize(deserializer)? else {
        return Ok(None);
    };
    let state = TaskState::from_json(&value)
        .ok_or_else(|| D::Error::custom("expected a task state, such as TASK_STATE_WORKING"))?;
    Ok((state != TaskState::Unspecified).then_some(state))
}

/// A task's state, with the agent's message about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, expecting = "a status object")]
pub struct TaskStatus {
    /// The task's state.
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
    /// The artifact's id, which is unique within the task.
    #[serde(alias = "artifact_id", deserialize_with = "lenient::or_default")]
    pub artifact_id: String,
    /// A readable name, by which people and plans refer to the artifact.
    #[serde(
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub name: Option<String>,
    /// A description for people.
    #[serde(
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub description: Option<String>,
    /// The artifact's content.
    #[serde(deserialize_with = "lenient::or_default")]
    pub parts: Vec<Part>,
    /// Free-form data, such as that of extensions.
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
    /// The task's id, which the agent chooses.
    pub id: TaskId,
    /// The conversation that the task belongs to.
    #[serde(
        default,
        alias = "context_id",
        deserialize_with = "lenient::or_default"
    )]
    pub context_id: ContextId,
    /// Its current status.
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
    /// Free-form data, such as that of extensions.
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
            let excess = self.history.len().saturating_sub(length as usize);
            self.history.drain(..excess);
        }
        self
    }
}
