//! Stream events, and how they add up to a task.

use crate::message::read_metadata;
use crate::{Artifact, ContextId, Message, Metadata, Task, TaskId, TaskStatus, lenient};
use serde::{Deserialize, Serialize};

/// A task has a new status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskStatusUpdateEvent {
    /// The task.
    #[serde(alias = "task_id")]
    pub task_id: TaskId,
    /// Its conversation.
    #[serde(
        default,
        alias = "context_id",
        deserialize_with = "lenient::or_default"
    )]
    pub context_id: ContextId,
    /// The new status.
    pub status: TaskStatus,
    /// Merged into the task's metadata.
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
    /// The task.
    #[serde(alias = "task_id")]
    pub task_id: TaskId,
    /// Its conversation.
    #[serde(
        default,
        alias = "context_id",
        deserialize_with = "lenient::or_default"
    )]
    pub context_id: ContextId,
    /// The artifact, or the chunk.
    pub artifact: Artifact,
    /// Whether the parts extend the artifact of the same id, or else replace it.
    #[serde(
        default,
        deserialize_with = "lenient::or_default",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub append: bool,
    /// Whether the artifact is now whole.
    #[serde(
        default,
        alias = "last_chunk",
        deserialize_with = "lenient::or_default"
    )]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub last_chunk: bool,
    /// Anything else.
    #[serde(
        default,
        deserialize_with = "read_metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub metadata: Metadata,
}

/// One event of a stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", try_from = "OneOf")]
pub enum StreamResponse {
    /// The task as it stands. A stream about a task opens with this.
    Task(Task),
    /// A direct reply, with no task.
    Message(Message),
    /// A new status.
    StatusUpdate(TaskStatusUpdateEvent),
    /// An artifact or a chunk.
    ArtifactUpdate(TaskArtifactUpdateEvent),
}

/// A protobuf `oneof`. Unlike a serde enum, it may have unknown and null fields beside the one that is set.
#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "an object with a `task` or a `message`"
)]
struct OneOf {
    task: Option<Task>,
    message: Option<Message>,
    #[serde(alias = "status_update")]
    status_update: Option<TaskStatusUpdateEvent>,
    #[serde(alias = "artifact_update")]
    artifact_update: Option<TaskArtifactUpdateEvent>,
}

impl TryFrom<OneOf> for StreamResponse {
    type Error = &'static str;

    fn try_from(one: OneOf) -> Result<Self, Self::Error> {
        match (
            one.task,
            one.message,
            one.status_update,
            one.artifact_update,
        ) {
            (Some(task), None, None, None) => Ok(Self::Task(task)),
            (None, Some(message), None, None) => Ok(Self::Message(message)),
            (None, None, Some(update), None) => Ok(Self::StatusUpdate(update)),
            (None, None, None, Some(update)) => Ok(Self::ArtifactUpdate(update)),
            _ => Err(
                "A2A 1.0 needs exactly one of `task`, `message`, `statusUpdate` and `artifactUpdate` here",
            ),
        }
    }
}

impl StreamResponse {
    /// The task that the event is about. A message is about none.
    pub fn task_id(&self) -> Option<&TaskId> {
        match self {
            Self::Task(task) => Some(&task.id),
            Self::Message(_) => None,
            Self::StatusUpdate(update) => Some(&update.task_id),
            Self::ArtifactUpdate(update) => Some(&update.task_id),
        }
    }

    /// The status that the event announces.
    pub fn status(&self) -> Option<&TaskStatus> {
        match self {
            Self::Task(task) => Some(&task.status),
            Self::StatusUpdate(update) => Some(&update.status),
            Self::Message(_) | Self::ArtifactUpdate(_) => None,
        }
    }
}

impl Task {
    /// Brings the task up to date with one event of its stream, assembling artifacts from their chunks.
    pub fn apply(&mut self, event: StreamResponse) {
        match event {
            StreamResponse::Task(mut snapshot) => {
                // Some agents close a stream with a snapshot that leaves out the artifacts they have just sent.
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
            StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                artifact, append, ..
            }) => {
                match self
                    .artifacts
                    .iter_mut()
                    .rfind(|known| known.artifact_id == artifact.artifact_id)
                {
                    Some(known) if append => {
                        known.parts.extend(artifact.parts);
                        known.metadata.extend(artifact.metadata);
                        known.name = known.name.take().or(artifact.name);
                    }
                    Some(known) => *known = artifact,
                    None => self.artifacts.push(artifact),
                }
            }
        }
    }
}
