//! Builds an [`Answer`] from what an A2A agent sent, and tells the connector when it must fetch
//! more first.

use super::pruning::drop_superseded_chunks;
use super::reasoning::has_tag;
use super::wording::{is_closing_phrase, is_progress_note, looks_complete, looks_like_question};
use super::{Answer, AnswerOrigin};
use crate::frameworks::{is_internal_part, is_placeholder, langgraph};
use a2a_types::{Message, Part, Role, Task, TaskId};

const NO_HISTORY: &str =
    "the agent gave only a stock phrase, and no history in which to find its answer";

/// The parts of the task's status message, unless that is the request echoed back.
fn final_parts(task: &Task) -> &[Part] {
    task.status
        .message
        .as_ref()
        .filter(|message| message.role != Role::User)
        .map_or(&[], |message| &message.parts)
}

/// The text parts joined, without reasoning and tool traffic.
fn visible_text(parts: &[Part]) -> String {
    parts
        .iter()
        .filter(|part| !is_internal_part(part))
        .filter_map(Part::as_text)
        .collect()
}

/// Whether the answer of this completed task may be in its history, or may have begun there.
pub fn needs_history(task: &Task) -> bool {
    let is_data = |part: &Part| !is_internal_part(part) && part.as_data().is_some();
    let is_plain_text = |part: &Part| {
        !is_internal_part(part)
            && part
                .as_text()
                .is_some_and(|text| !text.trim().is_empty() && !has_tag(text))
    };
    let mut artifact_parts = task
        .artifacts
        .iter()
        .filter(|artifact| !is_placeholder(artifact))
        .flat_map(|artifact| &artifact.parts);
    // Artifacts that end with a question may all be of an earlier turn.
    let ends_with_question = artifact_parts
        .clone()
        .next_back()
        .and_then(Part::as_text)
        .is_some_and(looks_like_question);
    let has_answer =
        !ends_with_question && artifact_parts.any(|part| is_data(part) || is_plain_text(part));
    !has_answer && !final_parts(task).iter().any(is_data)
}

/// Whether the task's final status can serve as its answer if its history cannot be had.
pub fn is_status_enough(task: &Task) -> bool {
    let text = visible_text(final_parts(task));
    !text.trim().is_empty() && !is_closing_phrase(&text)
}

/// The agent's messages in a task since the last message to it, oldest first. A history may also
/// hold the messages of other tasks in the context.
pub fn this_turn<'a>(task: &TaskId, history: &'a [Message]) -> Vec<&'a Message> {
    let of_this_task = history
        .iter()
        .rev()
        .filter(|message| message.task_id.as_ref().is_none_or(|id| id == task));
    let mut turn: Vec<_> = of_this_task
        .take_while(|message| message.role != Role::User)
        .collect();
    turn.reverse();
    turn
}

/// Whether a direct message is plainly a whole answer, and not the first token of one.
pub fn is_whole_reply(message: &Message) -> bool {
    let text = visible_text(&message.parts);
    let has_data_or_file = message
        .parts
        .iter()
        .any(|part| !is_internal_part(part) && part.as_text().is_none());
    has_data_or_file || (looks_complete(&text) && !is_progress_note(&text))
}

/// The message without its task and context ids. An invalid answer is stored, so it keeps only what
/// is needed to read it.
fn without_ids(message: &Message) -> Message {
    Message {
        context_id: None,
        task_id: None,
        ..message.clone()
    }
}

impl Answer {
    /// The answer of a completed task. An error says why it cannot be known.
    pub fn of_task(task: Task) -> Result<Self, String> {
        let message = final_parts(&task).to_vec();
        let mut history = Vec::new();
        if needs_history(&task) {
            if task.history.is_empty() && langgraph::is_stock_phrase(&message) {
                return Err(NO_HISTORY.into());
            }
            history = this_turn(&task.id, &task.history)
                .into_iter()
                .map(without_ids)
                .collect();
            // Some SDKs put the final status in the history too.
            if let Some(status) = &task.status.message {
                history.pop_if(|last| {
                    last.message_id == status.message_id && last.parts == status.parts
                });
            }
        }
        Ok(Self {
            artifacts: task.artifacts,
            message,
            history,
            ..Self::default()
        })
    }

    /// The answer in a stream of direct messages. Those with one id are chunks of one message.
    pub fn of_messages(mut messages: Vec<Message>) -> Self {
        drop_superseded_chunks(&mut messages);
        let mut merged: Vec<Message> = Vec::new();
        for message in messages {
            match merged.last_mut() {
                Some(last) if last.message_id == message.message_id => {
                    last.parts.extend(message.parts)
                }
                _ => merged.push(message),
            }
        }
        let reply = Self {
            origin: AnswerOrigin::Reply,
            ..Self::default()
        };
        match <[Message; 1]>::try_from(merged) {
            Ok([only]) => Self {
                message: only.parts,
                ..reply
            },
            Err(several) => Self {
                history: several.iter().map(without_ids).collect(),
                ..reply
            },
        }
    }
}
