//! A rule's `response`: a whole answer, where `answer` is a single part.

use crate::machine::Answer;
use crate::machine::answer::AnswerOrigin;
use a2a_types::{Artifact, Part};
use muster_base::json_schemas;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Nothing in it is an expression.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Response {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<ResponseArtifact>,
    /// The message of the final status, or the reply if there is no task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<json_schemas::Part>")]
    pub message: Vec<Part>,
    /// The parts of each message before that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Vec<json_schemas::Part>>")]
    pub history: Vec<Vec<Part>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub from: Option<AnswerOrigin>,
    /// What an agent that is a coordinator says is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResponseArtifact {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[schemars(with = "Vec<json_schemas::Part>")]
    pub parts: Vec<Part>,
}

/// A string becomes a text part, and anything else a data part, as with a step's `send`.
pub(crate) fn to_part(value: Value) -> Part {
    match value {
        Value::String(text) => Part::text(text),
        data => Part::data(data),
    }
}

impl Response {
    /// What a rule's `answer` stands for.
    pub(crate) fn of_part(part: Part) -> Self {
        let artifact = ResponseArtifact {
            name: Some("result".into()),
            parts: vec![part],
        };
        Self {
            artifacts: vec![artifact],
            ..Self::default()
        }
    }

    pub(crate) fn into_answer(self) -> Answer {
        let artifact = |(index, artifact): (usize, ResponseArtifact)| Artifact {
            artifact_id: format!("artifact-{index}"),
            name: artifact.name,
            parts: artifact.parts,
            ..Artifact::default()
        };
        let message = |(index, parts): (usize, Vec<Part>)| a2a_types::Message {
            message_id: format!("message-{index}").into(),
            parts,
            ..a2a_types::Message::default()
        };
        let artifacts = self.artifacts.into_iter().enumerate();
        Answer {
            artifacts: artifacts.map(artifact).collect(),
            message: self.message,
            history: self.history.into_iter().enumerate().map(message).collect(),
            origin: self.from.unwrap_or_default(),
            shortfall: self.partial,
            ..Answer::default()
        }
    }
}
