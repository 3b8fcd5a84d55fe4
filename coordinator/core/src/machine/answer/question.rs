//! What a task held when its agent asked a question. That stays on the task, but belongs to an earlier turn.

use super::pieces::documents_in_artifacts;
use super::source::is_named;
use super::wording::looks_like_question;
use super::{Answer, EarlierTurns};
use a2a_types::{Artifact, Message, MessageId, Part, Role, unreadable};
use muster_base::{Digest, to_json};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

/// An artifact as it stood at a question. The agent may append to it later, or replace it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub artifact_id: String,
    parts: usize,
    digest: Digest,
    /// Its words were a question's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_question: bool,
}

fn digest_of(parts: &[Part]) -> Digest {
    Digest::of(to_json(&parts).as_bytes())
}

/// Some agents store each chunk as an artifact of its own, under one id.
fn merged(mut artifacts: Vec<Artifact>) -> Vec<Artifact> {
    artifacts.dedup_by(|chunk, whole| {
        let is_chunk = chunk.artifact_id == whole.artifact_id;
        if is_chunk {
            whole.parts.append(&mut chunk.parts);
        }
        is_chunk
    });
    artifacts
}

/// What the artifacts have gained since they were stamped so.
fn added_since<'a>(
    artifacts: &[Artifact],
    stamps: impl IntoIterator<Item = &'a Stamp>,
) -> Vec<Artifact> {
    let by_id: HashMap<_, _> = stamps
        .into_iter()
        .map(|stamp| (&stamp.artifact_id, stamp))
        .collect();
    let added = |artifact: &Artifact| {
        let still_holds = |stamp: &&&Stamp| {
            artifact
                .parts
                .get(..stamp.parts)
                .is_some_and(|parts| digest_of(parts) == stamp.digest)
        };
        let known = by_id
            .get(&artifact.artifact_id)
            .filter(still_holds)
            .map_or(0, |stamp| stamp.parts);
        Artifact {
            parts: artifact.parts[known..].to_vec(),
            ..artifact.clone()
        }
    };
    artifacts
        .iter()
        .map(added)
        .filter(|artifact| !artifact.parts.is_empty())
        .collect()
}

/// Stamps a task's artifacts at a question, and finds the question in them.
///
/// `earlier` are the stamps of the last question. `status_words` are the words of this one's status. If it has none, the
/// question is the last text that the artifacts have gained, and is given as a message.
pub(in crate::machine) fn stamp_question(
    artifacts: Vec<Artifact>,
    earlier: &[Stamp],
    status_words: Option<&str>,
) -> (Option<Message>, Vec<Stamp>) {
    let artifacts = merged(artifacts);
    let added = added_since(&artifacts, earlier);
    let documents = documents_in_artifacts(&added, |_| true);
    let spoken: Vec<_> = documents
        .iter()
        .filter(|document| document.nonblank_text().is_some())
        .collect();
    // Tokens that could not be told from documents are shown together.
    let first = spoken
        .iter()
        .rposition(|document| !document.may_continue_previous)
        .unwrap_or(0);
    let words = spoken[first..]
        .iter()
        .filter_map(|document| document.nonblank_text())
        .collect::<Vec<_>>()
        .join("\n");
    let is_the_question =
        status_words.is_none_or(|said| said.trim() == words.trim() || looks_like_question(&words));
    let last = if is_the_question {
        &spoken[first..]
    } else {
        &[]
    };

    let ids: HashSet<_> = last
        .iter()
        .flat_map(|one| &one.positions)
        .map(|at| &added[*at].artifact_id)
        .collect();
    let stamp = |artifact: &Artifact| Stamp {
        artifact_id: artifact.artifact_id.clone(),
        parts: artifact.parts.len(),
        digest: digest_of(&artifact.parts),
        is_question: ids.contains(&artifact.artifact_id),
    };
    let stamps = earlier
        .iter()
        .filter(|stamp| stamp.is_question)
        .cloned()
        .chain(artifacts.iter().map(stamp))
        .collect();
    let message = last
        .last()
        .filter(|_| status_words.is_none())
        .map(|document| {
            let others = document
                .parts
                .iter()
                .filter(|part| part.as_text().is_none())
                .map(|&part| part.clone());
            Message {
                message_id: added[document.positions[0]].artifact_id.as_str().into(),
                role: Role::Agent,
                parts: [Part::text(unreadable::unmark(&words))]
                    .into_iter()
                    .chain(others)
                    .collect(),
                ..Message::default()
            }
        });
    (message, stamps)
}

impl Answer {
    /// Leaves out the messages up to the `last_question`, and the artifacts that were questions. The artifact that the
    /// step names is `wanted`, and stays even so unless the agent has added to it.
    pub(in crate::machine) fn leave_out_questions(
        &mut self,
        last_question: Option<&MessageId>,
        stamps: &[Stamp],
        wanted: Option<&str>,
    ) {
        if let Some(position) = self
            .history
            .iter()
            .position(|message| Some(&message.message_id) == last_question)
        {
            self.history.drain(..=position);
        }
        if stamps.is_empty() {
            return;
        }
        let all = merged(std::mem::take(&mut self.artifacts));
        let rest = added_since(&all, stamps.iter().filter(|stamp| stamp.is_question));
        if !documents_in_artifacts(&added_since(&all, stamps), |_| true)
            .iter()
            .any(|document| document.has_content())
        {
            let documents = documents_in_artifacts(&all, |_| true);
            let last_words = documents
                .iter()
                .rev()
                .find_map(|document| document.nonblank_text());
            let was_shown = stamps.iter().any(|stamp| stamp.is_question);
            self.earlier_turns = match last_words {
                Some(words) if was_shown && !looks_like_question(words) => {
                    EarlierTurns::MayHaveShownTheAnswer
                }
                _ => EarlierTurns::MadeAllArtifacts,
            };
        }
        let keeps_wanted =
            wanted.is_none_or(|name| rest.iter().any(|artifact| is_named(artifact, name)));
        self.artifacts = if keeps_wanted { rest } else { all };
    }
}
