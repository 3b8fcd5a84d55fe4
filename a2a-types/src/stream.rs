//! The events of a stream, and how a client applies them to its copy of the task.

use crate::message::read_metadata;
use crate::{Artifact, ContextId, Message, Metadata, Task, TaskId, TaskStatus, lenient};
use serde::{Deserialize, Serialize};

/// A task has a new status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskStatusUpdateEvent {
    /// The task's id.
    #[serde(alias = "task_id")]
    pub task_id: TaskId,
    /// The conversation that the task belongs to.
    #[serde(
        default,
        alias = "context_id",
        deserialize_with = "lenient::or_default"
    )]
    pub context_id: ContextId,
    /// The new status.
    pub status: TaskStatus,
    /// Entries to merge into the task's metadata.
    #[serde(
        default,
        deserialize_with = "read_metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub metadata: Metadata,
}

/// A task has a new artifact, or a further chunk of one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskArtifactUpdateEvent {
    /// The task's id.
    #[serde(alias = "task_id")]
    pub task_id: TaskId,
    /// The conversation that the task belongs to.
    #[serde(
        default,
        alias = "context_id",
        deserialize_with = "lenient::or_default"
    )]
    pub context_id: ContextId,
    /// The artifact, or the chunk.
    pub artifact: Artifact,
    /// If true, the parts extend the artifact with the same id. If false, they replace it.
    #[serde(
        default,
        deserialize_with = "lenient::or_default",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub append: bool,
    /// Whether this is the artifact's final chunk.
    #[serde(
        default,
        alias = "last_chunk",
        deserialize_with = "lenient::or_default"
    )]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub last_chunk: bool,
    /// Free-form data, such as that of extensions.
    #[serde(
        default,
        deserialize_with = "read_metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub metadata: Metadata,
}

/// One event of a stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", try_from = "WireStreamResponse")]
pub enum StreamResponse {
    /// A snapshot of the whole task. A stream about a task starts with one.
    Task(Task),
    /// A direct reply, with no task.
    Message(Message),
    /// A new status.
    StatusUpdate(TaskStatusUpdateEvent),
    /// An artifact or a chunk.
    ArtifactUpdate(TaskArtifactUpdateEvent),
}

/// A [`StreamResponse`] as it arrives. It is a protobuf `oneof`, which, unlike a serde enum, may
/// have unknown and null fields beside the one that is set.
#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "an object with a `task` or a `message`"
)]
struct WireStreamResponse {
    task: Option<Task>,
    message: Option<Message>,
    #[serde(alias = "status_update")]
    status_update: Option<TaskStatusUpdateEvent>,
    #[serde(alias = "artifact_update")]
    artifact_update: Option<TaskArtifactUpdateEvent>,
}

impl TryFrom<WireStreamResponse> for StreamResponse {
    type Error = &'static str;

    fn try_from(wire: WireStreamResponse) -> Result<Self, Self::Error> {
        match (
            wire.task,
            wire.message,
            wire.status_update,
            wire.artifact_update,
        ) {
            (Some(task), None, None, None) => Ok(Self::Task(task)),
            (None, Some(message), None, None) => Ok(Self::Message(message)),
            (None, None, Some(update), None) => Ok(Self::StatusUpdate(update)),
            (None, None, None, Some(update)) => Ok(Self::ArtifactUpdate(update)),
            _ => Err(
                "A2A 1.0 needs exactly one of `task`, `message`, `statusUpdate` and \
                 `artifactUpdate` here",
            ),
        }
    }
}

impl StreamResponse {
    /// The id of the task that the event is about, or `None` for a message.
    pub fn task_id(&self) -> Option<&TaskId> {
        match self {
            Self::Task(task) => Some(&task.id),
            Self::Message(_) => None,
            Self::StatusUpdate(update) => Some(&update.task_id),
            Self::ArtifactUpdate(update) => Some(&update.task_id),
        }
    }

    /// The task's status, if the event is a snapshot or a status update.
    pub fn status(&self) -> Option<&TaskStatus> {
        match self {
            Self::Task(task) => Some(&task.status),
            Self::StatusUpdate(update) => Some(&update.status),
            Self::Message(_) | Self::ArtifactUpdate(_) => None,
        }
    }
}

impl Task {
    /// Updates the task with one event of its stream, assembling artifacts from their chunks.
    pub fn apply(&mut self, event: StreamResponse) {
        match event {
            StreamResponse::Task(mut snapshot) => {
                // Some agents end a stream with a snapshot that omits the artifacts that they have
                // just sent.
                if snapshot.artifacts.is_empty() {
                    snapshot.artifacts = std::mem::take(&mut self.artifacts);
                }
                *self = snapshot;
            }
            StreamResponse::Message(message) => self.history.push(message),
            StreamResponse::StatusUpdate(update) => {
                self.status = update.status;
                self.metadata.extend(update.metadata);
            }
            StreamResponse::ArtifactUpdate(update) => self.apply_artifact_update(update),
        }
    }

    fn apply_artifact_update(&mut self, update: TaskArtifactUpdateEvent) {
        let incoming = update.artifact;
        let existing = self
            .artifacts
            .iter_mut()
            .rfind(|artifact| artifact.artifact_id == incoming.artifact_id);
        match existing {
            Some(existing) if update.append => {
                existing.parts.extend(incoming.parts);
                existing.metadata.extend(incoming.metadata);
                if existing.name.is_none() {
                    existing.name = incoming.name;
                }
            }
            Some(existing) => *existing = incoming,
            None => self.artifacts.push(incoming),
        }
    }
}
