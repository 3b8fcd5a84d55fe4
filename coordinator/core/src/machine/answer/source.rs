//! Chooses where the answer is: in the artifacts, or else in the final status, or else in the
//! turn's earlier messages.

use super::documents::AnswerDocument;
use super::kept::{Ending, Place};
use super::pieces::{documents_in_artifacts, documents_in_messages};
use super::wording::{
    announces_work, ends_with_ellipsis, is_closing_phrase, is_ellipsis_note, is_progress_data,
    is_progress_note,
};
use super::{Answer, AnswerOrigin, EarlierTurns, FoundIn, JsonInText, reasoning};
use crate::frameworks::langgraph;
use crate::plan::Expect;
use a2a_types::Artifact;
use muster_base::did_you_mean;

const NOTHING_AFTER_QUESTION: &str = "the agent made nothing after the artifact that was shown as \
    its question; if that is its answer too, name it with `artifact`";
/// Data with one of these keys is taken for a report on the work, and not for its result.
const WORK_REPORT_KEYS: [&str; 4] = ["status", "stage", "step", "tool"];

/// The documents that hold the answer.
#[derive(Default)]
pub(super) struct AnswerSource<'a> {
    pub documents: Vec<AnswerDocument<'a>>,
    /// What the agent said before those. It cannot be the result. But if it holds a different valid
    /// value, the result may be only a part of the answer.
    pub earlier: Vec<AnswerDocument<'a>>,
    /// `None` if the agent said and made nothing.
    pub found_in: Option<FoundIn>,
}

impl<'a> AnswerSource<'a> {
    fn new(documents: Vec<AnswerDocument<'a>>, found_in: FoundIn) -> Self {
        Self {
            documents,
            earlier: Vec::new(),
            found_in: Some(found_in),
        }
    }

    fn has_content(&self) -> bool {
        self.documents.iter().any(AnswerDocument::has_content)
    }

    /// Whether it has no data, and no JSON in its text, not even malformed JSON.
    fn is_plain_prose(&self) -> bool {
        self.documents.iter().all(|document| {
            let found = document.text.as_deref().map(JsonInText::find);
            !document.has_data()
                && found.is_ok_and(|found| found.values.is_empty() && found.error.is_none())
        })
    }

    fn has_data(&self) -> bool {
        self.documents.iter().any(AnswerDocument::has_data)
    }

    /// Whether it has content, and no mere closing phrase such as "Done".
    fn is_substantial(&self) -> bool {
        self.has_content() && !self.documents.iter().any(is_closing_document)
    }

    /// Whether these artifacts of an earlier turn are overruled by the `messages` since.
    fn is_overruled_by(&self, messages: &Self, expect: &Expect) -> bool {
        match expect {
            Expect::Schema(_) => !messages.is_plain_prose(),
            Expect::Parts => false,
            _ => messages.has_data() || (messages.is_substantial() && !self.has_data()),
        }
    }
}

/// Whether `name` is the artifact's name or its id.
pub(super) fn is_named(artifact: &Artifact, name: &str) -> bool {
    artifact.name.as_deref() == Some(name) || artifact.artifact_id == name
}

impl Answer {
    /// The documents that hold the answer. If the step names an `artifact`, only that is read.
    pub(super) fn source(
        &self,
        expect: &Expect,
        artifact: Option<&str>,
    ) -> Result<AnswerSource<'_>, String> {
        if let Some(name) = artifact {
            return self.named_artifact(name);
        }
        if self.origin == AnswerOrigin::Tool {
            return Ok(AnswerSource::new(self.message_documents(), FoundIn::Reply));
        }
        let documents = match &self.assembled {
            Some(assembled) => assembled.documents_in(&[Place::Artifacts]),
            None => documents_in_artifacts(&self.artifacts, |_| true),
        };
        let artifacts = AnswerSource::new(documents, FoundIn::Artifacts);
        if self.earlier_turns != EarlierTurns::None {
            let messages = self.message_source(expect)?;
            if self.earlier_turns == EarlierTurns::MayHaveShownTheAnswer
                && !messages.is_substantial()
            {
                return Err(NOTHING_AFTER_QUESTION.into());
            }
            if artifacts.is_overruled_by(&messages, expect) {
                return Ok(messages);
            }
        }
        if self.is_answered_by(&artifacts, expect) {
            return Ok(artifacts);
        }
        let messages = self.message_source(expect)?;
        let has_wanted_parts = matches!(expect, Expect::Parts) && !messages.documents.is_empty();
        if messages.has_content() || has_wanted_parts {
            return Ok(messages);
        }
        // All that is left is files, blank text and reasoning.
        let source = if artifacts.documents.is_empty() {
            messages
        } else {
            artifacts
        };
        if source
            .documents
            .iter()
            .any(AnswerDocument::is_only_reasoning)
        {
            return Err(reasoning::ONLY_REASONING.into());
        }
        Ok(source)
    }

    /// Whether the artifacts hold the answer, so that the messages need not be read.
    fn is_answered_by(&self, artifacts: &AnswerSource<'_>, expect: &Expect) -> bool {
        match expect {
            Expect::Parts => !artifacts
                .documents
                .iter()
                .all(AnswerDocument::is_only_reasoning),
            Expect::Schema(_) => self.may_hold_json(artifacts),
            _ => artifacts.has_content(),
        }
    }

    /// An artifact may be a report in prose, beside a final status that has the JSON.
    fn may_hold_json(&self, artifacts: &AnswerSource<'_>) -> bool {
        artifacts.has_content() && (self.ending() == Ending::Silent || !artifacts.is_plain_prose())
    }

    /// Whether any `expect` would read the messages, beside these documents of the artifacts. A
    /// schema is the first to do so.
    pub(super) fn may_need_messages(&self, in_artifacts: Vec<AnswerDocument<'_>>) -> bool {
        let artifacts = AnswerSource::new(in_artifacts, FoundIn::Artifacts);
        self.earlier_turns != EarlierTurns::None || !self.may_hold_json(&artifacts)
    }

    pub(super) fn ending(&self) -> Ending {
        if let Some(assembled) = &self.assembled {
            assembled.ending
        } else if self.origin == AnswerOrigin::Task && langgraph::is_stock_phrase(&self.message) {
            Ending::StockPhrase
        } else if self.message.is_empty() {
            Ending::Silent
        } else {
            Ending::Message
        }
    }

    /// The documents in the messages that may hold the answer.
    pub(super) fn message_documents(&self) -> Vec<AnswerDocument<'_>> {
        if let Some(assembled) = &self.assembled {
            return assembled.documents_in(&[Place::History, Place::Final]);
        }
        if self.origin == AnswerOrigin::Tool {
            return vec![AnswerDocument::verbatim(&self.message)];
        }
        if self.ending() == Ending::StockPhrase {
            return Vec::from_iter(self.last_history_message());
        }
        let mut documents = documents_in_messages(&self.history, &self.message);
        documents.retain(|document| self.is_final(document) || !is_progress(document));
        documents
    }

    fn named_artifact(&self, name: &str) -> Result<AnswerSource<'_>, String> {
        let documents = match &self.assembled {
            Some(assembled) => assembled.documents_named(name),
            None => documents_in_artifacts(&self.artifacts, |artifact| is_named(artifact, name)),
        };
        if documents.is_empty() {
            let labels = self
                .artifacts
                .iter()
                .map(|artifact| artifact.name.as_deref().unwrap_or(&artifact.artifact_id))
                .chain(
                    self.assembled
                        .iter()
                        .flat_map(|assembled| assembled.names()),
                );
            return Err(format!(
                "the answer has no artifact `{name}`; {}",
                did_you_mean(name, labels)
            ));
        }
        if documents.iter().all(AnswerDocument::is_only_reasoning) {
            return Err(reasoning::ONLY_REASONING.into());
        }
        Ok(AnswerSource::new(documents, FoundIn::Artifacts))
    }

    /// The last thing that the agent said, other than a progress note or a closing phrase.
    fn message_source(&self, expect: &Expect) -> Result<AnswerSource<'_>, String> {
        let mut documents = self.message_documents();
        if self.ending() == Ending::StockPhrase && !documents.is_empty() {
            return Ok(AnswerSource::new(documents, FoundIn::History));
        }
        if let [.., before, last] = &documents[..]
            && is_closing_document(last)
            && may_be_the_answer(before, expect)
        {
            documents.pop();
        }
        if self.origin == AnswerOrigin::Reply && documents.len() > 1 {
            // A reply has no earlier messages: all of them are the answer.
            return Ok(AnswerSource::new(documents, FoundIn::Reply));
        }
        if let Some(text) = self.ambiguous_last_text(&documents, expect) {
            return Err(format!(
                "the agent's last message may be a note on its progress, and not its answer: {text}"
            ));
        }
        self.last_with_content(documents, expect)
    }

    /// For LangGraph, whose messages are each complete, and whose stream gives the last one as the
    /// answer.
    fn last_history_message(&self) -> Option<AnswerDocument<'_>> {
        self.history
            .iter()
            .rev()
            .filter_map(|message| documents_in_messages(&[], &message.parts).pop())
            .find(|document| !document.nonblank_text().is_some_and(is_ellipsis_note))
    }

    /// The text of the last document, if it could be either the answer or a progress note. A final
    /// status is never a note, and a note would not pass a schema.
    fn ambiguous_last_text<'d>(
        &self,
        documents: &'d [AnswerDocument<'_>],
        expect: &Expect,
    ) -> Option<&'d str> {
        let (last, earlier) = documents.split_last()?;
        if self.is_final(last) || matches!(expect, Expect::Schema(_)) {
            return None;
        }
        let text = last.nonblank_text()?;
        let follows_an_answer = || {
            earlier
                .iter()
                .any(|document| may_be_the_answer(document, expect))
        };
        let may_be_a_note =
            ends_with_ellipsis(text) || (announces_work(text) && follows_an_answer());
        may_be_a_note.then_some(text)
    }

    /// Whether the document is the final status, or the one message of a reply.
    pub(super) fn is_final(&self, document: &AnswerDocument<'_>) -> bool {
        document.positions == [self.history.len()]
    }

    /// The last document that has content, or else the very last.
    fn last_with_content<'a>(
        &self,
        mut documents: Vec<AnswerDocument<'a>>,
        expect: &Expect,
    ) -> Result<AnswerSource<'a>, String> {
        if documents.is_empty() {
            return Ok(AnswerSource::default());
        }
        // A file counts only for `expect: parts`.
        let counts = |document: &AnswerDocument<'_>| {
            let has_other_parts = || document.parts.iter().any(|part| part.as_text().is_none());
            document.has_content() || (matches!(expect, Expect::Parts) && has_other_parts())
        };
        let position = documents
            .iter()
            .rposition(counts)
            .unwrap_or(documents.len() - 1);
        if documents[position + 1..]
            .iter()
            .any(AnswerDocument::is_only_reasoning)
        {
            // The agent went on thinking after its last words, so those were not its answer.
            return Err(reasoning::ONLY_REASONING.into());
        }
        let last = documents.remove(position);
        let is_final = self.is_final(&last);
        let found_in = match self.origin {
            AnswerOrigin::Task if is_final => FoundIn::Status,
            AnswerOrigin::Task => FoundIn::History,
            AnswerOrigin::Reply | AnswerOrigin::Tool => FoundIn::Reply,
        };
        // A final status is the agent's last word, whatever it said before.
        documents.truncate(if is_final { 0 } else { position });
        Ok(AnswerSource {
            documents: vec![last],
            earlier: documents,
            found_in: Some(found_in),
        })
    }
}

/// Whether the document is only a closing phrase, such as "Done".
fn is_closing_document(document: &AnswerDocument<'_>) -> bool {
    !document.has_data() && document.nonblank_text().is_some_and(is_closing_phrase)
}

/// Whether the document only reports progress, in its text and in its data.
fn is_progress(document: &AnswerDocument<'_>) -> bool {
    let has_only_notes =
        document.text.is_ok() && document.nonblank_text().is_none_or(is_progress_note);
    document.has_content() && has_only_notes && document.data().all(is_progress_data)
}

/// Whether an earlier message may be the answer, and not just a report on the work.
fn may_be_the_answer(document: &AnswerDocument<'_>, expect: &Expect) -> bool {
    let wants_json = matches!(expect, Expect::Schema(_));
    let has_report_key =
        |data: &serde_json::Value| WORK_REPORT_KEYS.iter().any(|key| data.get(key).is_some());
    let reports_on_work =
        document.nonblank_text().is_some_and(announces_work) || document.data().any(has_report_key);
    document.has_content() && (wants_json || !reports_on_work)
}
