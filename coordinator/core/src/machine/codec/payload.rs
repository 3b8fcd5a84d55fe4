//! An event's payload.

use crate::machine::event::is_default;
use crate::machine::state::panel::{Disagreement, Side};
use crate::machine::{Answer, Asked, Request};
use a2a_types::{Message, Part};
use muster_base::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

/// An event's payload: everything that a caller or an agent wrote. It is kept beside the chain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Arc<Request>>,
    /// A step's `for_each` list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<Arc<[Value]>>,
    /// What an attempt sends; absent, it sends the caller's parts. At the task's end, the plan's `attach`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<Arc<[Part]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<Arc<Asked>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Arc<Message>>,
    /// The agent's id for the work, in the first event that knows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<a2a_types::TaskId>,
    /// An accepted result. A null one is read back as absent, which means the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Arc<Value>>,
    /// That result is another coordinator's partial one, and `detail` says what it lacks.
    #[serde(skip_serializing_if = "is_default")]
    pub partial: bool,
    /// Where in the answer that result was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found_in: Option<crate::machine::FoundIn>,
    /// An answer that was not accepted, as it came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Box<Answer>>,
    /// That answer passed its schema, and then failed a check.
    #[serde(skip_serializing_if = "is_default")]
    pub valid: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<crate::machine::Tokens>,
    /// The model that answered, as its server names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub votes: Option<Vec<Side>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Disagreement>,
    /// What an approver is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Arc<Value>>,
    /// Of an approval's message, pin and plan, or of a call that a model proposed. It has no salt, so it is erased with the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// The plan's `text`, or that of a command which could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Note {
    const MAX_DETAIL_CHARS: usize = 2000;

    pub fn detail(words: impl AsRef<str>) -> Self {
        Self {
            detail: Some(muster_base::clip(
                &a2a_types::unreadable::unmark(words.as_ref()),
                Self::MAX_DETAIL_CHARS,
            )),
            ..Self::default()
        }
    }

    pub fn result(result: Value) -> Self {
        Self {
            result: (!result.is_null()).then(|| result.into()),
            ..Self::default()
        }
    }

    pub(crate) fn with_shortfall(self, shortfall: Option<&str>) -> Self {
        Self {
            partial: shortfall.is_some(),
            detail: shortfall.and_then(|why| Self::detail(why).detail),
            ..self
        }
    }

    pub(crate) fn with_answer(self, mut answer: Box<Answer>) -> Self {
        Self {
            tokens: answer.tokens.take(),
            model: answer.model.take(),
            answer: Some(answer),
            ..self
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
