//! What the ledger keeps of an accepted answer, so that a replay can read it under another `expect`
//! or `artifact`.
//!
//! The machine calls [`KeptAnswer::of`] when it accepts an answer, and stores that beside the
//! result. A replay calls [`KeptAnswer::restore`]. The task's state holds neither.
//!
//! - `assembled` keeps the answer's *documents*, and not the pieces that they came in. So chunks,
//!   copies, reasoning, tool traffic and the ids of messages are gone.
//! - `sharing` writes their parts as references to the result, and to one text that they share.
//!
//! If the result is a part of that text, as JSON in prose is, the codec stores only its byte range.
//! Reading it back searches for nothing, so every later release reads the same result.
//!
//! The names of the fields here are part of the stored format.

mod assembled;
mod sharing;

pub use assembled::AssembledAnswer;
pub(super) use assembled::{Ending, Place};

use super::{Answer, AnswerOrigin, EarlierTurns};
use crate::machine::event::is_default;
use assembled::AssembledDocument;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sharing::{KeptPart, ResultRange, SharedText};

/// An answer is not kept if it holds more than this beside its result, as one with a large file may.
const MAX_EXTRA_BYTES: usize = 1 << 20;

/// An accepted answer, without whatever its result already holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeptAnswer {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    documents: Vec<AssembledDocument<KeptPart>>,
    /// The text that the parts refer to, as far as the result does not hold it.
    #[serde(skip_serializing_if = "String::is_empty")]
    text: String,
    /// Where the result is in `text`, if it is there.
    #[serde(skip_serializing_if = "Option::is_none")]
    result_at: Option<ResultRange>,
    #[serde(skip_serializing_if = "is_default")]
    ending: Ending,
    /// The name or id of some piece of a text was not kept.
    #[serde(skip_serializing_if = "is_default")]
    lacks_names: bool,
    #[serde(skip_serializing_if = "is_default")]
    origin: AnswerOrigin,
    #[serde(skip_serializing_if = "is_default")]
    earlier_turns: EarlierTurns,
}

impl KeptAnswer {
    /// What to keep of an `answer` that gave this `result`, under the step's `artifact` key. `None`
    /// if that is too large.
    pub(crate) fn of(answer: &Answer, result: &Value, artifact: Option<&str>) -> Option<Self> {
        let (documents, ending, lacks_names) = assembled::assemble_answer(answer, artifact);
        let parts = documents.iter().flat_map(|document| &document.parts);
        let shared = SharedText::of(parts.filter_map(|part| part.as_text()), result);
        let mut writer = sharing::PartWriter::new(&shared, result);
        let documents: Vec<_> = documents
            .iter()
            .map(|document| {
                let parts = document.parts.iter().map(|part| writer.write(part));
                document.with_parts(parts.collect())
            })
            .collect();
        let (text, result_at) = shared.into_stored();

        let result_bytes = result_at.map_or(0, ResultRange::length);
        let extra_bytes = sharing::json_length(&documents) + text.len() - result_bytes;
        (extra_bytes <= MAX_EXTRA_BYTES).then_some(Self {
            documents,
            text,
            result_at,
            ending,
            lacks_names,
            origin: answer.origin,
            earlier_turns: answer.earlier_turns,
        })
    }

    /// An answer that gives what the original gave. `None` if a reference leads nowhere.
    pub(crate) fn restore(&self, result: &Value) -> Option<Answer> {
        let text = sharing::whole_text(&self.text, self.result_at, result);
        let mut documents = Vec::with_capacity(self.documents.len());
        for document in &self.documents {
            let parts = document.parts.iter().map(|part| part.read(&text, result));
            documents.push(document.with_parts(parts.collect::<Option<_>>()?));
        }
        Some(Answer {
            assembled: Some(Box::new(AssembledAnswer {
                documents,
                ending: self.ending,
                lacks_names: self.lacks_names,
            })),
            origin: self.origin,
            earlier_turns: self.earlier_turns,
            ..Answer::default()
        })
    }

    /// Whether the answer may have had an artifact of this name or id, which it no longer has.
    pub(crate) fn may_have_dropped(&self, artifact: &str) -> bool {
        self.lacks_names && !self.documents.iter().any(|it| it.is_named(artifact))
    }

    /// Whether the result is a range of the text, and so need not be stored too.
    pub(crate) fn holds_result(&self) -> bool {
        self.result_at.is_some()
    }

    /// The result that it holds. `None` if it holds none, or the range is not one.
    pub(crate) fn read_result(&self) -> Option<Value> {
        self.result_at?.read(&self.text)
    }
}
