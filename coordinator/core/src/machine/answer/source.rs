//! Chooses where the answer is: in the artifacts, or else in the final status, or else in the turn's earlier messages.

use super::documents::AnswerDocument;
use super::pieces::{documents_in_artifacts, documents_in_messages};
use super::wording::{
    announces_work, ends_with_ellipsis, is_closing_phrase, is_ellipsis_note, is_progress_data,
    is_progress_note,
};
use super::{Answer, EarlierTurns, FoundIn, JsonInText, Origin, reasoning};
use crate::frameworks::langgraph;
use crate::plan::Expect;
use a2a_types::Artifact;
use muster_base::did_you_mean;

/// The documents that hold the answer.
#[derive(Default)]
pub(super) struct AnswerSource<'a> {
    pub documents: Vec<AnswerDocument<'a>>,
    /// What the agent said before those. It is no result, but a result that contradicts it may be only a part of one.
    pub earlier: Vec<AnswerDocument<'a>>,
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
                && found.is_ok_and(|found| found.values.is_empty() && found.fault.is_none())
        })
    }

    /// Whether these artifacts of an earlier turn give way to what the agent has `said` since.
    fn gives_way_to(&self, said: &Self, expect: &Expect) -> bool {
        match expect {
            Expect::Schema(_) => !said.is_plain_prose(),
            Expect::Parts => false,
            _ if said.documents.iter().any(AnswerDocument::has_data) => true,
            _ => {
                let is_answer =
                    said.has_content() && !said.documents.iter().any(is_closing_document);
                is_answer && !self.documents.iter().any(AnswerDocument::has_data)
            }
        }
    }
}

pub(super) fn is_named(artifact: &Artifact, name: &str) -> bool {
    artifact.name.as_deref() == Some(name) || artifact.artifact_id == name
}

impl Answer {
    pub(super) fn source(
        &self,
        expect: &Expect,
        artifact: Option<&str>,
    ) -> Result<AnswerSource<'_>, String> {
        if let Some(name) = artifact {
            return self.named_artifact(name);
        } else if self.origin == Origin::Tool {
            return Ok(AnswerSource::new(
                vec![AnswerDocument::verbatim(&self.message)],
                FoundIn::Reply,
            ));
        }
        let made = AnswerSource::new(
            documents_in_artifacts(&self.artifacts, |_| true),
            FoundIn::Artifacts,
        );
        if self.earlier_turns != EarlierTurns::None {
            let said = self.said(expect)?;
            let has_nothing_new =
                !said.has_content() || said.documents.iter().any(is_closing_document);
            if self.earlier_turns == EarlierTurns::MayHaveShownTheAnswer && has_nothing_new {
                return Err(
                    "the agent made nothing after the artifact that was shown as its question; \
                            if that is its answer too, name it with `artifact`"
                        .into(),
                );
            } else if made.gives_way_to(&said, expect) {
                return Ok(said);
            }
        }
        let is_enough = match expect {
            Expect::Parts => made
                .documents
                .iter()
                .any(|document| !document.is_only_reasoning()),
            // An artifact may be a report in prose, beside a final status that has the JSON.
            Expect::Schema(_) => {
                made.has_content() && (self.message.is_empty() || !made.is_plain_prose())
            }
            _ => made.has_content(),
        };
        if is_enough {
            return Ok(made);
        }
        let said = self.said(expect)?;
        if said.has_content() || !said.documents.is_empty() && matches!(expect, Expect::Parts) {
            return Ok(said);
        }
        // All that is left is files and blank text.
        let source = if made.documents.is_empty() {
            said
        } else {
            made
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

    fn named_artifact(&self, name: &str) -> Result<AnswerSource<'_>, String> {
        let documents =
            documents_in_artifacts(&self.artifacts, |artifact| is_named(artifact, name));
        if documents.is_empty() {
            let labels = self
                .artifacts
                .iter()
                .map(|artifact| artifact.name.as_deref().unwrap_or(&artifact.artifact_id));
            return Err(format!(
                "the answer has no artifact `{name}`; {}",
                did_you_mean(name, labels)
            ));
        } else if documents.iter().all(AnswerDocument::is_only_reasoning) {
            return Err(reasoning::ONLY_REASONING.into());
        }
        Ok(AnswerSource::new(documents, FoundIn::Artifacts))
    }

    /// The last thing that the agent said, other than a note on its progress or a closing phrase.
    fn said(&self, expect: &Expect) -> Result<AnswerSource<'_>, String> {
        if self.origin == Origin::Task && langgraph::is_stock_phrase(&self.message) {
            // LangGraph's messages are whole, and its stream gives the last one as the answer.
            let mut each = self
                .history
                .iter()
                .rev()
                .filter_map(|message| documents_in_messages(&[], &message.parts).pop());
            let last =
                each.find(|document| !document.nonblank_text().is_some_and(is_ellipsis_note));
            return Ok(last
                .map(|last| AnswerSource::new(vec![last], FoundIn::History))
                .unwrap_or_default());
        }
        let mut documents = documents_in_messages(&self.history, &self.message);
        documents.retain(|document| self.is_final(document) || !is_progress(document));
        if let [.., before, last] = &documents[..]
            && is_closing_document(last)
            && is_an_answer(before, expect)
        {
            documents.pop();
        }
        if self.origin == Origin::Reply && documents.len() > 1 {
            // A reply has no earlier messages: all of them are the answer.
            return Ok(AnswerSource::new(documents, FoundIn::Reply));
        }
        if let [earlier @ .., last] = &documents[..]
            && let Some(words) = last
                .nonblank_text()
                .filter(|_| !self.is_final(last) && !matches!(expect, Expect::Schema(_)))
            && (ends_with_ellipsis(words)
                || announces_work(words) && earlier.iter().any(|one| is_an_answer(one, expect)))
        {
            return Err(format!(
                "the agent's last message may be a note on its progress, and not its answer: {words}"
            ));
        }
        self.last_of(documents, expect)
    }

    /// Whether the document is the final status, or the one message of a reply.
    fn is_final(&self, document: &AnswerDocument<'_>) -> bool {
        document.positions == [self.history.len()]
    }

    fn last_of<'a>(
        &self,
        mut documents: Vec<AnswerDocument<'a>>,
        expect: &Expect,
    ) -> Result<AnswerSource<'a>, String> {
        let counts = |document: &AnswerDocument<'_>| match expect {
            Expect::Parts => {
                document.has_content() || document.parts.iter().any(|part| part.as_text().is_none())
            }
            _ => document.has_content(),
        };
        let Some(position) = documents
            .iter()
            .rposition(counts)
            .or(documents.len().checked_sub(1))
        else {
            return Ok(AnswerSource::default());
        };
        if documents[position + 1..]
            .iter()
            .any(AnswerDocument::is_only_reasoning)
        {
            // The agent went on thinking after its last words, so those were not its answer.
            return Err(reasoning::ONLY_REASONING.into());
        }
        documents.truncate(position + 1);
        let last = documents.split_off(position);
        let found_in = match self.origin {
            Origin::Task if self.is_final(&last[0]) => FoundIn::Status,
            Origin::Task => FoundIn::History,
            Origin::Reply | Origin::Tool => FoundIn::Reply,
        };
        let earlier = if self.is_final(&last[0]) {
            Vec::new()
        } else {
            documents
        };
        Ok(AnswerSource {
            documents: last,
            earlier,
            found_in: Some(found_in),
        })
    }
}

fn is_closing_document(document: &AnswerDocument<'_>) -> bool {
    !document.has_data() && document.nonblank_text().is_some_and(is_closing_phrase)
}

fn is_progress(document: &AnswerDocument<'_>) -> bool {
    let mut data = document.parts.iter().filter_map(|part| part.as_data());
    let has_only_notes =
        document.text.is_ok() && document.nonblank_text().is_none_or(is_progress_note);
    document.has_content() && has_only_notes && data.all(is_progress_data)
}

/// Whether a message before a closing phrase such as "Done" is the answer, and not an account of the work.
fn is_an_answer(document: &AnswerDocument<'_>, expect: &Expect) -> bool {
    let wants_json = matches!(expect, Expect::Schema(_));
    let tells_of_work = |data: &serde_json::Value| {
        ["status", "stage", "step", "tool"]
            .iter()
            .any(|key| data.get(key).is_some())
    };
    let is_account = document.nonblank_text().is_some_and(announces_work)
        || document
            .parts
            .iter()
            .filter_map(|part| part.as_data())
            .any(tells_of_work);
    document.has_content() && (wants_json || !is_account)
}
