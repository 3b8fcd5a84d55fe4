//! Questions that an agent asks in an artifact. Such an artifact stays on the task, but belongs to an earlier turn.

use super::Answer;
use super::documents::in_artifacts;
use super::source::is_named;
use a2a_types::{Artifact, Message, MessageId, Part, Role};
use std::collections::HashSet;

/// Takes out of the artifacts what was `shown` as earlier questions. An agent may have appended more to one since.
fn remove_shown(artifacts: &mut Vec<Artifact>, shown: &[Artifact]) {
    for question in shown {
        let is_same = |artifact: &&mut Artifact| artifact.artifact_id == question.artifact_id;
        let mut same = artifacts.iter_mut().filter(is_same);
        if let Some(artifact) = same.find(|artifact| artifact.parts.starts_with(&question.parts)) {
            artifact.parts.drain(..question.parts.len());
        }
    }
    artifacts.retain(|artifact| !artifact.parts.is_empty());
}

/// The last words in the artifacts that have not been `shown` yet, as a question, and the artifacts that hold them.
pub(in crate::machine) fn question_in(
    mut artifacts: Vec<Artifact>,
    shown: &[Artifact],
) -> Option<(Message, Vec<Artifact>)> {
    remove_shown(&mut artifacts, shown);
    let documents = in_artifacts(&artifacts, |_| true);
    let last = documents.iter().rfind(|document| document.words().is_some())?;
    let ids: HashSet<_> = last.positions.iter().map(|position| &artifacts[*position].artifact_id).collect();
    let holders: Vec<_> = artifacts.iter().filter(|artifact| ids.contains(&artifact.artifact_id)).cloned().collect();
    let others = last.parts.iter().filter(|part| part.as_text().is_none()).map(|&part| part.clone());
    let message = Message {
        message_id: holders.last()?.artifact_id.as_str().into(),
        role: Role::Agent,
        parts: [Part::text(last.words()?)].into_iter().chain(others).collect(),
        ..Message::default()
    };
    Some((message, holders))
}

impl Answer {
    /// Leaves out the turns that ended with a question: the messages up to the `last_question`, and the artifacts that
    /// were `shown` as questions. The artifact that the step names stays if the agent has not changed it since.
    pub(in crate::machine) fn leave_out_questions(
        &mut self,
        last_question: Option<&MessageId>,
        shown: &[Artifact],
        wanted: Option<&str>,
    ) {
        if let Some(position) = self.history.iter().position(|message| Some(&message.message_id) == last_question) {
            self.history.drain(..=position);
        }
        if shown.is_empty() {
            return;
        }
        let mut rest = self.artifacts.clone();
        remove_shown(&mut rest, shown);
        if wanted.is_none_or(|name| rest.iter().any(|artifact| is_named(artifact, name))) {
            self.artifacts = rest;
        }
    }
}
