//! Finds the result in an agent's answer. `docs/answers.md` gives the same rules for users.
//!
//! A result is what the agent meant, or else the answer is invalid, with the reason. It is never a
//! fragment, a draft or a placeholder. Nothing is repaired or coerced, except that `3.0` is `3`.
//!
//! A connector builds an [`Answer`] from what it received, and the machine calls
//! [`Answer::result`]. The stages are:
//!
//! | Stage | Module |
//! |---|---|
//! | While a stream lasts, drop pieces that later ones repeat | `pruning` |
//! | Keep what a completed task holds of this turn | `task` and `question` |
//! | Group artifacts and messages into documents | `pieces`, with `boundaries` and `wording` |
//! | Join each document's chunks into one text | `documents`, with `copies` |
//! | Take the reasoning out of their text | `reasoning` |
//! | Choose the documents that hold the answer | `source` |
//! | Find the JSON in their text | `json_in_text`, with `markdown` and `spans` |
//! | Give the value that the step expects | `value` |
//!
//! `live` reads an answer that is still being made, for [drafts](crate::drafts). `reply` reads a
//! person's reply to an `ask` step. `kept` stores an accepted answer for replays.
//!
//! These words are used throughout:
//!
//! - A *turn* is all that the agent did since the last message to it.
//! - A *piece* is one artifact or one message. A *chunk* is one of the text parts in it.
//! - A *document* is one thing that the agent said or made. It is several pieces if the agent sent
//!   each token as an artifact or a message of its own.
//!
//! The result is a function of the [`Answer`] alone. So a task gives the same result whether it was
//! streamed, polled, or read again after a restart.

mod boundaries;
mod copies;
mod documents;
mod json_in_text;
mod kept;
mod live;
mod markdown;
mod pieces;
mod pruning;
mod question;
mod reasoning;
mod reply;
mod source;
mod spans;
mod task;
#[cfg(test)]
mod tests;
mod value;
mod wording;

pub(crate) use json_in_text::JsonInText;
pub use kept::{AssembledAnswer, KeptAnswer};
pub use live::DraftReader;
pub use pruning::{prune_artifacts, prune_messages};
pub(crate) use question::ArtifactStamp;
pub(super) use question::stamp_question;
pub use reasoning::without_reasoning;
pub(super) use reply::read_reply;
pub use task::{is_status_enough, is_whole_reply, needs_history, this_turn};

use super::event::is_default;
use crate::plan::Expect;
use a2a_types::{Artifact, Message, Part};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What came back from a completed task, a direct message, a model or a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    /// The parts of the reply, or of the final status message.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub message: Vec<Part>,
    /// The agent's earlier messages of this turn, oldest first. They are kept only if the answer
    /// may be among them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
    #[serde(skip_serializing_if = "is_default")]
    pub origin: AnswerOrigin,
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_turns: EarlierTurns,
    /// The tokens that were used. The event stores this and `model` beside the answer, not in it.
    #[serde(skip)]
    pub tokens: Option<super::TokenCounts>,
    #[serde(skip)]
    pub model: Option<String>,
    /// What the agent says is missing from its answer. Only another coordinator reports this.
    #[serde(skip)]
    pub shortfall: Option<String>,
    /// For an accepted answer that is read back from the ledger: its documents. They stand for
    /// `artifacts`, `message` and `history`, which are empty.
    #[serde(skip)]
    pub assembled: Option<Box<AssembledAnswer>>,
}

/// What kind of response an answer came in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerOrigin {
    #[default]
    Task,
    /// An agent's direct message, or a model's.
    Reply,
    Tool,
}

/// Whether the task's artifacts date from before the agent's last question.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EarlierTurns {
    /// The agent asked nothing, or it has made an artifact since.
    #[default]
    None,
    /// It has made no artifact since, so a message that it has sent since may overrule them.
    MadeAllArtifacts,
    /// As above, and the artifact that was shown as its question does not read like a question. It
    /// may be a draft that the caller approved, and so be the answer.
    MayHaveShownTheAnswer,
}

/// Where in an answer its result was found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FoundIn {
    /// The task's artifacts.
    Artifacts,
    /// The message of the task's final status.
    Status,
    /// What the agent said while it worked, in its stream or in the task's history.
    History,
    /// A reply with no task: an agent's direct message, a model's or a tool's.
    Reply,
}

/// An answer's result, and where it was found.
#[derive(Debug, PartialEq)]
pub struct FoundResult {
    pub value: Value,
    /// `None` if the agent completed with nothing to say.
    pub found_in: Option<FoundIn>,
}

/// Where an answer fails its schema.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Flaw")]
pub struct AnswerViolation {
    /// What was taken for the result.
    pub value: Value,
    /// A JSON Pointer into that. For a field that is missing, it is where the field would be.
    pub pointer: String,
    pub message: String,
}

impl Answer {
    /// The result, or else why the answer is invalid. `artifact` is the step's `artifact` key: the
    /// name of the only artifact to read.
    pub fn result(&self, expect: &Expect, artifact: Option<&str>) -> Result<FoundResult, String> {
        let source = self.source(expect, artifact)?;
        let value = source.value(expect)?;
        match a2a_types::unreadable::describe_first_mark(&value) {
            Some(unreadable) => Err(format!("the answer holds {unreadable}")),
            None => Ok(FoundResult {
                value,
                found_in: source.found_in,
            }),
        }
    }

    /// Where the answer fails its schema, if every candidate for the result does.
    pub fn schema_violation(
        &self,
        expect: &Expect,
        artifact: Option<&str>,
    ) -> Option<AnswerViolation> {
        let Expect::Schema(schema) = expect else {
            return None;
        };
        self.source(expect, artifact).ok()?.first_violation(schema)
    }

    /// Every part, in the order in which the agent gave them.
    pub fn into_parts(self) -> Vec<Part> {
        if let Some(assembled) = self.assembled {
            return assembled.into_parts();
        }
        let from_history = self.history.into_iter().flat_map(|message| message.parts);
        let from_artifacts = self
            .artifacts
            .into_iter()
            .flat_map(|artifact| artifact.parts);
        from_history
            .chain(from_artifacts)
            .chain(self.message)
            .collect()
    }
}
