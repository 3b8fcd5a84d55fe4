//! A task as its A2A caller sees it.

use crate::service::audit::describe;
use a2a_types::{
    Artifact, COORDINATION_URI, Message, Metadata, Part, StreamResponse, Task,
    TaskArtifactUpdateEvent, TaskStatus, TaskStatusUpdateEvent,
};
use muster_core::machine::{Event, EventKind, ResultFormat, State, TaskEnd};
use muster_core::plan::PlanSide;
use serde_json::Value;

/// Which of a task's larger parts to include.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Parts {
    /// How many of the caller's messages, counted from the latest.
    pub history: usize,
    pub artifacts: bool,
}

impl Parts {
    pub(super) fn with_history_length(length: Option<u32>) -> Self {
        Self {
            history: length.map_or(usize::MAX, |length| length as usize),
            artifacts: true,
        }
    }
}

pub(super) fn snapshot(state: &State, parts: Parts) -> Task {
    let said: Vec<_> = [&state.request.message]
        .into_iter()
        .chain(state.replies.iter().map(|reply| &**reply))
        .collect();
    Task {
        id: state.id.into(),
        context_id: state.context_id(),
        status: status(state, describe::status(state)),
        artifacts: parts
            .artifacts
            .then(|| result(state))
            .flatten()
            .into_iter()
            .collect(),
        history: said[said.len().saturating_sub(parts.history)..]
            .iter()
            .map(|message| addressed(state, Message::clone(message)))
            .collect(),
        metadata: report(state),
    }
}

/// The end of a child in words, given the state just after it. While a question is shown, the status is that question.
pub(super) fn progress(state: &State, event: &Event) -> Option<StreamResponse> {
    let is_news = event.kind.ends_child()
        || matches!(
            event.kind,
            EventKind::AgentHeld { .. } | EventKind::TaskPaused { .. }
        );
    (is_news && !state.is_waiting() && state.ending.is_none())
        .then(|| update(state, describe::event(state, event), Metadata::new()))
}

/// The task's status and report, after its result if it has one.
pub(super) fn standing(state: &State) -> Vec<StreamResponse> {
    let artifact = result(state).map(|artifact| TaskArtifactUpdateEvent {
        task_id: state.id.into(),
        context_id: state.context_id(),
        artifact,
        append: false,
        last_chunk: true,
        metadata: Metadata::new(),
    });
    artifact
        .map(StreamResponse::ArtifactUpdate)
        .into_iter()
        .chain([update(state, describe::status(state), report(state))])
        .collect()
}

fn update(state: &State, words: String, metadata: Metadata) -> StreamResponse {
    let (task_id, context_id, status) = (state.id.into(), state.context_id(), status(state, words));
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id,
        context_id,
        status,
        metadata,
    })
}

fn addressed(state: &State, message: Message) -> Message {
    Message {
        task_id: Some(state.id.into()),
        context_id: Some(state.context_id()),
        ..message
    }
}

fn status(state: &State, words: String) -> TaskStatus {
    let ended: usize = state.counts.values().sum();
    let mut message = Message::agent(vec![Part::text(words)]);
    message.message_id = format!("{}.{}.{ended}", state.id, state.stage()).into();
    if let Some(id) = state.waits.first()
        && let Some(((asked, _), question)) =
            state.questions().open(id).zip(state.ids().question_id(id))
    {
        // The child's question, whole, under an id that stays the same for as long as it is shown.
        message.message_id = question;
        if let Some(own) = asked
            .status
            .message
            .clone()
            .filter(|own| !own.parts.is_empty())
        {
            (message.parts, message.metadata, message.extensions) =
                (own.parts, own.metadata, own.extensions);
            message
                .parts
                .extend(state.questions().repeat_reason(id).map(Part::text));
        }
    }
    TaskStatus {
        state: state.task_state(),
        message: Some(addressed(state, message)),
        timestamp: Some(state.updated.timestamp()),
    }
}

fn result(state: &State) -> Option<Artifact> {
    let ending = state
        .ending
        .as_ref()
        .filter(|ending| ending.state == TaskEnd::Completed)?;
    let (result, text) = (
        ending.result.as_deref().cloned().unwrap_or_default(),
        ending.text.clone().map(Part::text),
    );
    let attached = ending.attached.as_deref().unwrap_or_default();
    let mut parts = match (state.request.result_format, result, text) {
        (None | Some(ResultFormat::Text), Value::Null, text) if !attached.is_empty() => {
            Vec::from_iter(text)
        }
        (None | Some(ResultFormat::Text), Value::String(result), None) => vec![Part::text(result)],
        (Some(ResultFormat::Text), result, text) => {
            vec![text.unwrap_or_else(|| Part::text(result.to_string()))]
        }
        (form, result, text) => {
            let media_type = form.map(|_| PlanSide::Output.media_type(&state.plan.name));
            [Part {
                media_type,
                ..Part::data(result)
            }]
            .into_iter()
            .chain(text)
            .collect()
        }
    };
    parts.extend_from_slice(attached);
    Some(Artifact::named("result", parts))
}

fn report(state: &State) -> Metadata {
    let mut report = state.reports().full();
    let omitted = [
        ("compensations", cut(&mut report.compensations)),
        ("unresolved", cut(&mut report.unresolved)),
    ];
    let mut report = serde_json::to_value(report).unwrap_or_default();
    omitted
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .for_each(|(list, count)| report["omitted"][list] = count.into());
    Metadata::from_iter([(COORDINATION_URI.to_owned(), report)])
}

/// Keeps a report within what a client will read, and gives the number of entries that it left out.
fn cut<T>(list: &mut Vec<T>) -> usize {
    const MAX_LISTED: usize = 1000;
    list.drain(MAX_LISTED.min(list.len())..).count()
}
