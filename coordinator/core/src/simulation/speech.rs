//! What a simulated agent or model says while it works.
//!
//! Only drafts are made from this. The answer that the machine gets is the work's `WorkEnd`.

use a2a_types::{
    Artifact, Message, Metadata, Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent, TaskId,
    TaskState, TaskStatus, TaskStatusUpdateEvent,
};
use std::time::Duration;

/// All that is said in reply to one message.
#[derive(Default)]
pub(super) struct Speech {
    /// What a person should see, once all the chunks have come.
    #[cfg_attr(not(test), expect(dead_code, reason = "the simulator's rules read it"))]
    pub text: String,
    /// In order, each with how long after the message it is sent.
    pub chunks: Vec<(Duration, Chunk)>,
    /// How many of the chunks have been sent.
    pub sent_count: usize,
    /// The agent has no streams, so a connector sees only snapshots of its task.
    pub is_polled: bool,
}

#[cfg_attr(
    not(test),
    expect(dead_code, reason = "a scripted agent sends only an artifact")
)]
pub(super) enum Chunk {
    /// A model's next tokens.
    Tokens(String),
    /// The message of a `WORKING` status.
    Status {
        parts: Vec<Part>,
        metadata: Metadata,
    },
    Artifact {
        artifact: Artifact,
        append: bool,
    },
}

impl Speech {
    /// The whole text in one artifact, as soon as the work begins.
    pub(super) fn at_once(text: String) -> Self {
        let chunk = Chunk::Artifact {
            artifact: Artifact::named("result", vec![Part::text(&text)]),
            append: false,
        };
        Self {
            text,
            chunks: vec![(Duration::ZERO, chunk)],
            ..Self::default()
        }
    }

    /// The chunks that have been sent, without the first `skipped`.
    fn sent_after(&self, skipped: usize) -> impl Iterator<Item = (usize, &Chunk)> {
        let sent = self.chunks[..self.sent_count].iter();
        sent.map(|(_, chunk)| chunk).enumerate().skip(skipped)
    }

    /// The tokens of a model that a connector lacks, if it has read `read_count` chunks.
    pub(super) fn tokens_after(&self, read_count: usize) -> impl Iterator<Item = &str> {
        self.sent_after(read_count)
            .filter_map(|(_, chunk)| match chunk {
                Chunk::Tokens(tokens) => Some(tokens.as_str()),
                Chunk::Status { .. } | Chunk::Artifact { .. } => None,
            })
    }

    /// The events of an agent that a connector lacks, if it has read `read_count` chunks.
    pub(super) fn events_after(&self, read_count: usize, task: &TaskId) -> Vec<StreamResponse> {
        self.sent_after(read_count)
            .filter_map(|(index, chunk)| chunk.to_event(index, task))
            .collect()
    }

    /// The task as the Python SDK stores it: a new status moves the message of the one before it
    /// into the history.
    pub(super) fn snapshot(&self, id: TaskId) -> Task {
        let events = self.events_after(0, &id);
        let mut task = Task {
            id,
            status: working(None),
            ..Task::default()
        };
        for event in events {
            match event {
                StreamResponse::StatusUpdate(update) => {
                    let earlier = std::mem::replace(&mut task.status, update.status);
                    task.history.extend(earlier.message);
                }
                StreamResponse::ArtifactUpdate(update) => store_artifact(&mut task, update),
                StreamResponse::Task(_) | StreamResponse::Message(_) => {}
            }
        }
        task
    }
}

impl Chunk {
    /// `index` is its position in the speech. `None` for a model's chunk.
    fn to_event(&self, index: usize, task: &TaskId) -> Option<StreamResponse> {
        match self {
            Self::Tokens(_) => None,
            Self::Status { parts, metadata } => {
                let message = Message {
                    message_id: format!("chunk-{index}").into(),
                    role: Role::Agent,
                    parts: parts.clone(),
                    metadata: metadata.clone(),
                    ..Message::default()
                };
                Some(StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
                    task_id: task.clone(),
                    context_id: Default::default(),
                    status: working(Some(message)),
                    metadata: Metadata::new(),
                }))
            }
            Self::Artifact { artifact, append } => {
                Some(StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                    task_id: task.clone(),
                    context_id: Default::default(),
                    artifact: artifact.clone(),
                    append: *append,
                    last_chunk: false,
                    metadata: Metadata::new(),
                }))
            }
        }
    }
}

fn working(message: Option<Message>) -> TaskStatus {
    TaskStatus {
        state: TaskState::Working,
        message,
        timestamp: None,
    }
}

fn store_artifact(task: &mut Task, update: TaskArtifactUpdateEvent) {
    let artifact = update.artifact;
    let has_same_id = |stored: &&mut Artifact| stored.artifact_id == artifact.artifact_id;
    match task.artifacts.iter_mut().find(has_same_id) {
        Some(stored) if update.append => stored.parts.extend(artifact.parts),
        Some(stored) => *stored = artifact,
        None => task.artifacts.push(artifact),
    }
}
