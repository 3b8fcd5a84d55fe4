//! LangGraph's Agent Server.
//!
//! Its stream ends with the answer in an artifact. `GetTask` has no artifacts: its status holds a
//! stock phrase, and the answer is the last agent message in its history. Its stream updates have
//! the shape of A2A 0.3, which the client translates.

use a2a_types::{Artifact, Message, Part};
use agent_card::AgentCard;

const STOCK_PHRASE: &str = "Task completed successfully";
/// Every card of the Agent Server declares this extension, so it identifies the server.
const HISTORY_SCOPE_EXTENSION: &str = "https://langchain.com/a2a/extensions/history-scope/v1";

/// Whether the parts of a final status are the fixed phrase that the server sends in place of every
/// answer.
pub(crate) fn is_stock_phrase(parts: &[Part]) -> bool {
    matches!(parts, [only] if only.as_text() == Some(STOCK_PHRASE))
}

/// Whether the agent sees only the last text part of a message. The Agent Server gives every text
/// part the message's id, so in a graph on `MessagesState` each replaces the one before.
pub fn keeps_only_last_text(card: &AgentCard) -> bool {
    card.extension(HISTORY_SCOPE_EXTENSION).is_some()
}

/// A tool's result is an agent message with `{"tool_results": [{"toolCallId": …}]}`.
pub(super) fn is_internal_part(part: &Part) -> bool {
    part.as_data()
        .is_some_and(|data| data["tool_results"][0].get("toolCallId").is_some())
}

/// Whether the server made the artifact because the graph called `interrupt`.
pub(super) fn is_interrupt(artifact: &Artifact) -> bool {
    let has_value = |part: &Part| {
        part.as_data()
            .is_some_and(|data| data.get("value").is_some())
    };
    artifact.name.as_deref() == Some("Interrupt") && artifact.parts.iter().all(has_value)
}

/// A graph that said nothing still gets an artifact in the stream, though `GetTask` has nothing for
/// it.
pub(super) fn is_empty_response(artifact: &Artifact) -> bool {
    artifact.name.as_deref() == Some("Assistant Response")
        && artifact.parts.iter().all(|part| part.as_text() == Some(""))
}

/// The question of a graph that has called `interrupt`. It is in the last artifact, and the status
/// holds at most what the graph said before.
pub fn question(artifacts: &[Artifact]) -> Option<Message> {
    let artifact = artifacts.last().filter(|last| is_interrupt(last))?;
    let text_parts = artifact
        .parts
        .iter()
        .filter_map(|part| part.as_data()?["value"].as_str())
        .map(Part::text);
    let parts = text_parts.chain(artifact.parts.iter().cloned()).collect();
    Some(Message {
        message_id: artifact.artifact_id.as_str().into(),
        role: a2a_types::Role::Agent,
        parts,
        ..Message::default()
    })
}
