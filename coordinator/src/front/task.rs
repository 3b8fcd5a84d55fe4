//! A task as its A2A caller sees it.

use crate::machine::{Event, Fact, State, TaskEnd};
use crate::service::story;
use a2a_types::{
    Artifact, COORDINATION_URI, Message, Metadata, Part, StreamResponse, Task, TaskArtifactUpdateEvent, TaskStatus,
    TaskStatusUpdateEvent,
};
use serde_json::Value;

/// Which of a task's larger parts to include.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    pub history: bool,
    pub artifacts: bool,
}

impl Parts {
    pub(super) fn with_history_length(length: Option<u32>) -> Self {
        Self { history: length != Some(0), artifacts: true }
    }
}

pub(super) fn snapshot(state: &State, parts: Parts) -> Task {
    Task {
        id: state.id.into(),
        context_id: state.context_id(),
        status: status(state, story::status(state)),
        artifacts: parts.artifacts.then(|| result(state)).flatten().into_iter().collect(),
        history: parts.history.then(|| addressed(state, state.request.message.clone())).into_iter().collect(),
        metadata: report(state),
    }
}

/// What a subscriber is told of one event, given the state just after it.
pub(super) fn updates(state: &State, event: &Event) -> Vec<StreamResponse> {
    let (task_id, context_id) = (a2a_types::TaskId::from(state.id), state.context_id());
    let update = |words, metadata| {
        let (task_id, context_id) = (task_id.clone(), context_id.clone());
        StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id,
            context_id,
            status: status(state, words),
            metadata,
        })
    };
    match event.fact {
        Fact::TaskEnded { .. } => {
            let last = update(story::status(state), report(state));
            let artifact = result(state).map(|artifact| TaskArtifactUpdateEvent {
                task_id,
                context_id,
                artifact,
                append: false,
                last_chunk: true,
                metadata: Metadata::new(),
            });
            artifact.map(StreamResponse::ArtifactUpdate).into_iter().chain([last]).collect()
        }
        Fact::AttemptEnded { escalated: true, .. } | Fact::Resolved { .. } => {
            vec![update(story::status(state), report(state))]
        }
        ref fact if fact.ends_child() => vec![update(story::tell(state, event), Metadata::new())],
        _ => Vec::new(),
    }
}

fn addressed(state: &State, message: Message) -> Message {
    Message { task_id: Some(state.id.into()), context_id: Some(state.context_id()), ..message }
}

fn status(state: &State, words: String) -> TaskStatus {
    let ended: usize = state.counts.values().sum();
    let message_id = format!("{}.{}.{ended}", state.id, state.state_word()).into();
    let message =
        Message { message_id, role: a2a_types::Role::Agent, parts: vec![Part::text(words)], ..Message::default() };
    TaskStatus {
        state: state.task_state(),
        message: Some(addressed(state, message)),
        timestamp: Some(state.updated.timestamp()),
    }
}

fn result(state: &State) -> Option<Artifact> {
    let ending = state.ending.as_ref().filter(|ending| ending.state == TaskEnd::Completed)?;
    let parts = match (ending.result.as_deref().cloned().unwrap_or_default(), &ending.text) {
        (Value::String(result), None) => vec![Part::text(result)],
        (result, text) => [Part::data(result)].into_iter().chain(text.clone().map(Part::text)).collect(),
    };
    Some(Artifact::named("result", parts))
}

fn report(state: &State) -> Metadata {
    Metadata::from_iter([(COORDINATION_URI.to_owned(), serde_json::to_value(state.report()).unwrap_or_default())])
}
