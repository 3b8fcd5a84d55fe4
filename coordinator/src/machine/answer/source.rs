//! Chooses where the answer is: in the artifacts, or else in the final status, or else in the turn's earlier messages.

use super::documents::{Document, in_artifacts, in_messages};
use super::wording::{announces_work, is_closing_phrase, is_progress_note, is_whole};
use super::{Answer, FoundIn, JsonInText, Origin, reasoning};
use crate::base::did_you_mean;
use crate::frameworks::langgraph;
use crate::plan::Expect;
use a2a_types::Artifact;

/// The documents that hold the answer.
#[derive(Default)]
pub(super) struct Source<'a> {
    pub documents: Vec<Document<'a>>,
    /// What the agent said before those. It is no result, but a result that contradicts it may be only a part of one.
    pub earlier: Vec<Document<'a>>,
    pub found_in: Option<FoundIn>,
}

impl<'a> Source<'a> {
    fn new(documents: Vec<Document<'a>>, found_in: FoundIn) -> Self {
        Self { documents, earlier: Vec::new(), found_in: Some(found_in) }
    }

    fn says_something(&self) -> bool {
        self.documents.iter().any(Document::says_something)
    }

    /// Whether it has no data, and no JSON in its text, not even malformed JSON.
    fn is_plain_prose(&self) -> bool {
        self.documents.iter().all(|document| {
            let found = document.text.as_deref().map(JsonInText::find);
            !document.has_data() && found.is_ok_and(|found| found.values.is_empty() && found.fault.is_none())
        })
    }
}

pub(super) fn is_named(artifact: &Artifact, name: &str) -> bool {
    artifact.name.as_deref() == Some(name) || artifact.artifact_id == name
}

impl Answer {
    pub(super) fn source(&self, expect: &Expect, artifact: Option<&str>) -> Result<Source<'_>, String> {
        if let Some(name) = artifact {
            return self.named_artifact(name);
        } else if self.origin == Origin::Tool {
            return Ok(Source::new(vec![Document::verbatim(&self.message)], FoundIn::Reply));
        }
        let made = Source::new(in_artifacts(&self.artifacts, |_| true), FoundIn::Artifacts);
        let is_enough = match expect {
            Expect::Parts => made.documents.iter().any(|document| !document.is_only_reasoning()),
            // An artifact may be a report in prose, beside a final status that has the JSON.
            Expect::Schema(_) => made.says_something() && (self.message.is_empty() || !made.is_plain_prose()),
            _ => made.says_something(),
        };
        if is_enough {
            return Ok(made);
        }
        let said = self.said(expect)?;
        if said.says_something() || !said.documents.is_empty() && matches!(expect, Expect::Parts) {
            return Ok(said);
        }
        // All that is left is files and blank text.
        let source = if made.documents.is_empty() { said } else { made };
        if source.documents.iter().any(Document::is_only_reasoning) {
            return Err(reasoning::NOTHING_ELSE.into());
        }
        Ok(source)
    }

    fn named_artifact(&self, name: &str) -> Result<Source<'_>, String> {
        let documents = in_artifacts(&self.artifacts, |artifact| is_named(artifact, name));
        if documents.is_empty() {
            let labels =
                self.artifacts.iter().map(|artifact| artifact.name.as_deref().unwrap_or(&artifact.artifact_id));
            return Err(format!("the answer has no artifact `{name}`; {}", did_you_mean(name, labels)));
        } else if documents.iter().all(Document::is_only_reasoning) {
            return Err(reasoning::NOTHING_ELSE.into());
        }
        Ok(Source::new(documents, FoundIn::Artifacts))
    }

    /// The last thing that the agent said, other than a note on its progress or a closing phrase.
    fn said(&self, expect: &Expect) -> Result<Source<'_>, String> {
        let is_task = self.origin == Origin::Task;
        if is_task && langgraph::is_stock_phrase(&self.message) {
            // LangGraph's messages are whole, and its stream gives the last one as the answer.
            let last = self.history.iter().rev().find_map(|message| in_messages(&[], &message.parts).pop());
            return Ok(last.map(|last| Source::new(vec![last], FoundIn::History)).unwrap_or_default());
        }
        let is_closing = matches!(&self.message[..], [only] if only.as_text().is_some_and(is_closing_phrase));
        if is_task && is_closing {
            let before = self.last_of(in_messages(&self.history, &[]), expect)?;
            let closing = || Source::new(in_messages(&[], &self.message), FoundIn::Status);
            return Ok(if before.documents.iter().any(is_plainly_an_answer) { before } else { closing() });
        }
        self.last_of(in_messages(&self.history, &self.message), expect)
    }

    fn last_of<'a>(&self, mut documents: Vec<Document<'a>>, expect: &Expect) -> Result<Source<'a>, String> {
        let is_final = |document: &Document<'_>| document.positions == [self.history.len()];
        documents.retain(|document| is_final(document) || !document.words().is_some_and(is_progress_note));
        let counts = |document: &Document<'_>| match expect {
            Expect::Parts => document.says_something() || document.parts.iter().any(|part| part.as_text().is_none()),
            _ => document.says_something(),
        };
        let Some(position) = documents.iter().rposition(counts).or(documents.len().checked_sub(1)) else {
            return Ok(Source::default());
        };
        if documents[position + 1..].iter().any(Document::is_only_reasoning) {
            // The agent went on thinking after its last words, so those were not its answer.
            return Err(reasoning::NOTHING_ELSE.into());
        }
        documents.truncate(position + 1);
        let last = documents.split_off(position);
        let found_in = match self.origin {
            Origin::Task if is_final(&last[0]) => FoundIn::Status,
            Origin::Task => FoundIn::History,
            Origin::Reply | Origin::Tool => FoundIn::Reply,
        };
        let earlier = if is_final(&last[0]) { Vec::new() } else { documents };
        Ok(Source { documents: last, earlier, found_in: Some(found_in) })
    }
}

/// Whether a message before a closing phrase such as "Done" is the answer, and not an account of the work.
fn is_plainly_an_answer(document: &Document<'_>) -> bool {
    let was_streamed = document.positions.len() > 1;
    was_streamed || document.has_data() || document.words().is_some_and(|text| is_whole(text) && !announces_work(text))
}
