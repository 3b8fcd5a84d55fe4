//! What an agent's function is given for each task.

use super::task::HostedTask;
use a2a_types::{Artifact, ContextId, Message, TaskState};
use std::sync::Arc;

/// One message to work on, with methods that update its task.
pub struct Job {
    pub(super) message: Message,
    pub(super) task: Arc<HostedTask>,
}

impl Job {
    /// The caller's message.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The task's conversation: the one that the message names, or else a new one.
    pub fn context_id(&self) -> ContextId {
        self.task.read(|task| task.context_id.clone())
    }

    /// Reports progress: the task is `WORKING`, with `text` as its status message.
    pub fn progress(&self, text: &str) {
        self.task.set_status(TaskState::Working, Some(text));
    }

    /// Makes the task `INPUT_REQUIRED`, and waits for the caller's next message to it.
    pub async fn ask(&self, question: &str) -> Message {
        self.task.ask(TaskState::InputRequired, question).await
    }

    /// Like [`ask`](Self::ask), but makes the task `AUTH_REQUIRED`.
    pub async fn ask_for_authorization(&self, instructions: &str) -> Message {
        self.task.ask(TaskState::AuthRequired, instructions).await
    }

    /// Completes the task, with `text` as its status message. Later updates from the job, and its
    /// return value, are ignored.
    pub fn complete(&self, text: &str) {
        self.task.set_status(TaskState::Completed, Some(text));
    }

    /// Like [`complete`](Self::complete), but makes the task `REJECTED`: the agent will not do this
    /// work.
    pub fn reject(&self, why: &str) {
        self.task.set_status(TaskState::Rejected, Some(why));
    }

    /// Sends part of an artifact. Its parts are appended to any that were sent under the same id.
    /// `last` says that the artifact is now complete.
    pub fn chunk(&self, artifact: Artifact, last: bool) {
        self.task.add_chunk(artifact, last);
    }
}
