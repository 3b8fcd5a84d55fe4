//! Turns a task's state into what its A2A caller sees: a `Task`, or an update to one.

use crate::service::audit::describe;
use a2a_types::{
    Artifact, COORDINATION_URI, Message, Metadata, Part, StreamResponse, Task,
    TaskArtifactUpdateEvent, TaskStatus, TaskStatusUpdateEvent,
};
use muster_core::machine::{Event, EventKind, State};
use serde_json::json;

/// The name and the id of a task's only artifact.
pub(super) const RESULT_ARTIFACT: &str = "result";
/// The longest that a list in a report may be, so that clients will still read the report.
const MAX_REPORT_ENTRIES: usize = 1000;

/// Which of a task's larger parts a snapshot includes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SnapshotOptions {
    /// How many of the caller's messages to include, counted from the latest.
    pub history_length: usize,
    pub include_artifacts: bool,
}

impl SnapshotOptions {
    /// The artifacts, and as much history as a request's `historyLength` asks for. `None` is all.
    pub(super) fn with_history_length(length: Option<u32>) -> Self {
        Self {
            history_length: length.map_or(usize::MAX, |length| length as usize),
            include_artifacts: true,
        }
    }
}

/// The whole task as it is now.
pub(super) fn snapshot(state: &State, options: SnapshotOptions) -> Task {
    let artifacts = if options.include_artifacts {
        Vec::from_iter(result_artifact(state))
    } else {
        Vec::new()
    };
    let mut metadata = report_metadata(state);
    Task {
        id: state.id.into(),
        context_id: state.context_id(),
        status: status(state, describe::status(state), &mut metadata),
        artifacts,
        history: history(state, options.history_length),
        metadata,
    }
}

/// The update that tells the caller that a child has ended, a step has begun to wait, an agent is
/// held or the task is paused. `state` is the state just after `event`.
///
/// There is none for other events, or once the task has ended. Nor is there one while the task
/// waits for a person, because its status must then go on showing the question.
pub(super) fn progress_update(state: &State, event: &Event) -> Option<StreamResponse> {
    let is_progress = event.kind.ends_child()
        || matches!(
            event.kind,
            EventKind::AgentHeld { .. }
                | EventKind::TaskPaused { .. }
                | EventKind::SleepStarted { earlier: None, .. }
                | EventKind::SignalAwaited { earlier: None, .. }
        );
    if !is_progress || state.is_waiting() || state.ending.is_some() {
        return None;
    }
    let text = describe::event(state, event);
    Some(status_update(state, text, Metadata::new()))
}

/// The updates for a task that has begun or ceased to wait for a person, or has ended: its result
/// if it has one, and then its status with its report.
pub(super) fn transition_updates(state: &State) -> Vec<StreamResponse> {
    let mut updates = Vec::new();
    if let Some(artifact) = result_artifact(state) {
        updates.push(StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id: state.id.into(),
            context_id: state.context_id(),
            artifact,
            append: false,
            last_chunk: true,
            metadata: Metadata::new(),
        }));
    }
    let text = describe::status(state);
    updates.push(status_update(state, text, report_metadata(state)));
    updates
}

fn status_update(state: &State, text: String, mut metadata: Metadata) -> StreamResponse {
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id: state.id.into(),
        context_id: state.context_id(),
        status: status(state, text, &mut metadata),
        metadata,
    })
}

/// The last `length` of the caller's messages, which are its request and then its replies.
fn history(state: &State, length: usize) -> Vec<Message> {
    let replies = state.replies.iter().map(|reply| &**reply);
    let messages = std::iter::once(&state.request.message).chain(replies);
    let total = 1 + state.replies.len();
    messages
        .skip(total.saturating_sub(length))
        .map(|message| with_task_ids(state, message.clone()))
        .collect()
}

fn with_task_ids(state: &State, message: Message) -> Message {
    Message {
        task_id: Some(state.id.into()),
        context_id: Some(state.context_id()),
        ..message
    }
}

/// The task's status. Its message is `text`, unless there is a child's question to show.
///
/// The status of a plan that streams is shown to end users. So there, a text that asks nothing of
/// them and reports nothing wrong goes into `metadata` instead.
fn status(state: &State, text: String, metadata: &mut Metadata) -> TaskStatus {
    let has_gone_wrong = state.ending.is_some() && !state.is_complete();
    let is_routine = !has_gone_wrong && !state.is_waiting();
    let message = if state.streams && is_routine {
        let fields = metadata.entry(COORDINATION_URI).or_insert(json!({}));
        fields["progress"] = text.into();
        None
    } else {
        Some(status_message(state, text))
    };
    TaskStatus {
        state: state.task_state(),
        message,
        timestamp: Some(state.updated.timestamp()),
    }
}

fn status_message(state: &State, text: String) -> Message {
    let ended_children: usize = state.counts.values().sum();
    let mut message = Message::agent(vec![Part::text(text)]);
    // The id follows from the state, so it is the same on every node and after a restart.
    message.message_id = format!("{}.{}.{ended_children}", state.id, state.stage()).into();
    show_open_question(state, &mut message);
    with_task_ids(state, message)
}

/// If the task's first wait is a child's question, puts that whole question in `message`, under an
/// id that stays the same for as long as it is shown.
fn show_open_question(state: &State, message: &mut Message) {
    let Some(attempt) = state.waits.first() else {
        return;
    };
    let Some(question) = state.questions().open(attempt).map(|open| open.asked) else {
        return;
    };
    let Some(question_id) = state.ids().question_id(attempt) else {
        return;
    };
    message.message_id = question_id;
    if let Some(from_agent) = question.status.message.clone()
        && !from_agent.parts.is_empty()
    {
        message.parts = question.parts_for_caller();
        message.metadata = from_agent.metadata;
        message.extensions = from_agent.extensions;
        if let Some(repeat_reason) = state.questions().repeat_reason(attempt) {
            message.parts.push(Part::text(repeat_reason));
        }
    }
}

/// The result of a task that has completed.
fn result_artifact(state: &State) -> Option<Artifact> {
    Some(Artifact::named(RESULT_ARTIFACT, state.output().parts()?))
}

/// The task's report, under the coordination extension's URI. If a list in it is cut short,
/// `omitted` says by how many entries.
fn report_metadata(state: &State) -> Metadata {
    let mut report = state.reports().full();
    let omitted_compensations = truncate_list(&mut report.compensations);
    let omitted_unresolved = truncate_list(&mut report.unresolved);
    let mut report = serde_json::to_value(report).unwrap_or_default();
    if omitted_compensations > 0 {
        report["omitted"]["compensations"] = omitted_compensations.into();
    }
    if omitted_unresolved > 0 {
        report["omitted"]["unresolved"] = omitted_unresolved.into();
    }
    Metadata::from_iter([(COORDINATION_URI.to_owned(), report)])
}

/// Returns how many entries it removed.
fn truncate_list<T>(list: &mut Vec<T>) -> usize {
    let omitted = list.len().saturating_sub(MAX_REPORT_ENTRIES);
    list.truncate(MAX_REPORT_ENTRIES);
    omitted
}
