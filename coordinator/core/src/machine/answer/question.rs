//! Keeps the artifacts and messages of earlier turns out of an answer.
//!
//! What a task held when its agent asked a question stays on the task. So at each question the
//! machine calls [`stamp_question`], and records a stamp of each artifact. When the task completes,
//! [`Answer::leave_out_questions`] uses the stamps to tell what is new.

use super::documents::AnswerDocument;
use super::pieces::documents_in_artifacts;
use super::source::is_named;
use super::wording::looks_like_question;
use super::{Answer, EarlierTurns};
use a2a_types::{Artifact, Message, MessageId, Part, Role, unreadable};
use muster_base::{Digest, to_json};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

/// A fingerprint of an artifact as it was at a question. The agent may later append to the
/// artifact, or replace it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArtifactStamp {
    pub artifact_id: String,
    /// How many parts it had.
    parts: usize,
    /// The digest of those parts.
    digest: Digest,
    /// Whether its text was the question itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_question: bool,
}

fn digest_of(parts: &[Part]) -> Digest {
    Digest::of(to_json(&parts).as_bytes())
}

impl ArtifactStamp {
    /// Whether the artifact still starts with the parts that were stamped.
    fn is_prefix_of(&self, artifact: &Artifact) -> bool {
        let prefix = artifact.parts.get(..self.parts);
        prefix.is_some_and(|parts| digest_of(parts) == self.digest)
    }
}

/// Joins neighbours that have one id. Some agents store each chunk as an artifact of its own.
fn merge_chunks(artifacts: Vec<Artifact>) -> Vec<Artifact> {
    let mut merged: Vec<Artifact> = Vec::with_capacity(artifacts.len());
    for artifact in artifacts {
        match merged.last_mut() {
            Some(last) if last.artifact_id == artifact.artifact_id => {
                last.parts.extend(artifact.parts)
            }
            _ => merged.push(artifact),
        }
    }
    merged
}

/// The artifacts without the parts that the stamps cover. An artifact that was replaced is all new,
/// and one with nothing new is left out.
fn added_since<'a>(
    artifacts: &[Artifact],
    stamps: impl IntoIterator<Item = &'a ArtifactStamp>,
) -> Vec<Artifact> {
    let stamps_by_id: HashMap<_, _> = stamps
        .into_iter()
        .map(|stamp| (&stamp.artifact_id, stamp))
        .collect();
    let mut added = Vec::new();
    for artifact in artifacts {
        let old_parts = match stamps_by_id.get(&artifact.artifact_id) {
            Some(stamp) if stamp.is_prefix_of(artifact) => stamp.parts,
            _ => 0,
        };
        let new_parts = &artifact.parts[old_parts..];
        if !new_parts.is_empty() {
            added.push(Artifact {
                parts: new_parts.to_vec(),
                ..artifact.clone()
            });
        }
    }
    added
}

/// Stamps a task's artifacts at a question, and finds the question in them.
///
/// `earlier` are the stamps of the previous question. `status_text` is the text of this question's
/// status. If there is none, the question is the last text that the artifacts have gained, and it
/// is returned as a message.
pub(in crate::machine) fn stamp_question(
    artifacts: Vec<Artifact>,
    earlier: &[ArtifactStamp],
    status_text: Option<&str>,
) -> (Option<Message>, Vec<ArtifactStamp>) {
    let artifacts = merge_chunks(artifacts);
    let added = added_since(&artifacts, earlier);
    let mut question = documents_of_last_text(&added);
    let texts: Vec<_> = question
        .iter()
        .filter_map(AnswerDocument::nonblank_text)
        .collect();
    let text = texts.join("\n");
    let is_the_question =
        status_text.is_none_or(|status| status.trim() == text.trim() || looks_like_question(&text));
    if !is_the_question {
        question.clear();
    }

    let question_ids: HashSet<_> = question
        .iter()
        .flat_map(|document| &document.positions)
        .map(|position| &added[*position].artifact_id)
        .collect();
    let mut stamps: Vec<_> = earlier
        .iter()
        .filter(|stamp| stamp.is_question)
        .cloned()
        .collect();
    stamps.extend(artifacts.iter().map(|artifact| ArtifactStamp {
        artifact_id: artifact.artifact_id.clone(),
        parts: artifact.parts.len(),
        digest: digest_of(&artifact.parts),
        is_question: question_ids.contains(&artifact.artifact_id),
    }));
    let message = match question.last() {
        Some(document) if status_text.is_none() => Some(question_message(&text, document, &added)),
        _ => None,
    };
    (message, stamps)
}

/// The last document that has text, together with those before it that it may continue. So tokens
/// that could not be told from documents are shown together.
fn documents_of_last_text(artifacts: &[Artifact]) -> Vec<AnswerDocument<'_>> {
    let mut documents = documents_in_artifacts(artifacts, |_| true);
    documents.retain(|document| document.nonblank_text().is_some());
    let start = documents
        .iter()
        .rposition(|document| !document.may_continue_previous)
        .unwrap_or(0);
    documents.split_off(start)
}

/// A message with the question's text, and the data and files of its last `document`.
fn question_message(text: &str, document: &AnswerDocument<'_>, artifacts: &[Artifact]) -> Message {
    let mut parts = vec![Part::text(unreadable::unmark(text))];
    let other_parts = document
        .parts
        .iter()
        .filter(|part| part.as_text().is_none());
    parts.extend(other_parts.map(|&part| part.clone()));
    let artifact = &artifacts[document.positions[0]];
    Message {
        message_id: artifact.artifact_id.as_str().into(),
        role: Role::Agent,
        parts,
        ..Message::default()
    }
}

impl Answer {
    /// Removes the messages up to the `last_question`, and the parts of artifacts that were
    /// questions. If that would remove the artifact that the step names, which is `wanted`, all the
    /// artifacts stay.
    pub(in crate::machine) fn leave_out_questions(
        &mut self,
        last_question: Option<&MessageId>,
        stamps: &[ArtifactStamp],
        wanted: Option<&str>,
    ) {
        let is_last_question = |message: &Message| Some(&message.message_id) == last_question;
        if let Some(position) = self.history.iter().position(is_last_question) {
            self.history.drain(..=position);
        }
        if stamps.is_empty() {
            return;
        }
        let all = merge_chunks(std::mem::take(&mut self.artifacts));
        let has_new_content = documents_in_artifacts(&added_since(&all, stamps), |_| true)
            .iter()
            .any(AnswerDocument::has_content);
        if !has_new_content {
            self.earlier_turns = classify_old_artifacts(&all, stamps);
        }
        let without_questions = added_since(&all, stamps.iter().filter(|stamp| stamp.is_question));
        let keeps_wanted = wanted.is_none_or(|name| {
            without_questions
                .iter()
                .any(|artifact| is_named(artifact, name))
        });
        self.artifacts = if keeps_wanted { without_questions } else { all };
    }
}

/// What the artifacts mean, given that the agent has added nothing to them since its last question.
fn classify_old_artifacts(artifacts: &[Artifact], stamps: &[ArtifactStamp]) -> EarlierTurns {
    let documents = documents_in_artifacts(artifacts, |_| true);
    let last_text = documents
        .iter()
        .rev()
        .find_map(AnswerDocument::nonblank_text);
    let was_shown_as_question = stamps.iter().any(|stamp| stamp.is_question);
    match last_text {
        Some(text) if was_shown_as_question && !looks_like_question(text) => {
            EarlierTurns::MayHaveShownTheAnswer
        }
        _ => EarlierTurns::MadeAllArtifacts,
    }
}
