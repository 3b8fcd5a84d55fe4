//! An answer as its documents: all that choosing a source and finding a value can see of it.

use crate::machine::answer::documents::AnswerDocument;
use crate::machine::answer::pieces::{
    Piece, artifact_pieces, assemble, documents_in_pieces, drop_streamed_originals,
};
use crate::machine::answer::reasoning::has_tag;
use crate::machine::answer::{Answer, AnswerOrigin};
use crate::machine::event::is_default;
use a2a_types::{Artifact, Part};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// With more artifacts than this, one that is only a piece of a text is taken for a token. Its own
/// name and id are then not kept.
const MAX_NAMED_PIECES: usize = 16;

/// The documents of an answer that has been read back from the ledger.
#[derive(Clone, Debug, PartialEq)]
pub struct AssembledAnswer {
    pub(super) documents: Vec<AssembledDocument<Part>>,
    pub(in crate::machine::answer) ending: Ending,
    pub(super) lacks_names: bool,
}

/// What the task's final status held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::machine::answer) enum Ending {
    /// No message, or none that makes a difference.
    #[default]
    Silent,
    Message,
    /// A framework's phrase, which stands for the last message of the history.
    StockPhrase,
}

/// Where in its answer a document is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::machine::answer) enum Place {
    #[default]
    Artifacts,
    /// It is seen only by a step that names it, as a streamed artifact is once it has been copied.
    Named,
    History,
    /// The final status, or the one message of a reply.
    Final,
}

/// An [`AnswerDocument`] without the pieces that it was made of. `P` is the form of its parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct AssembledDocument<P> {
    #[serde(rename = "in", default, skip_serializing_if = "is_default")]
    place: Place,
    /// The values of `artifact` that pick it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    names: Vec<String>,
    /// As `expect: parts` gives them.
    pub parts: Vec<P>,
    #[serde(default, skip_serializing_if = "is_default")]
    traits: Traits,
}

/// What a document's parts do not show. The fields are those of [`AnswerDocument`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Traits {
    /// Why it has no text.
    #[serde(skip_serializing_if = "Option::is_none")]
    unreadable: Option<String>,
    /// Its text has a line break between each part and the next.
    #[serde(skip_serializing_if = "is_default")]
    has_files_as_lines: bool,
    #[serde(skip_serializing_if = "is_default")]
    is_only_reasoning: bool,
    #[serde(skip_serializing_if = "is_default")]
    may_continue_previous: bool,
    #[serde(skip_serializing_if = "is_default")]
    may_continue_number: bool,
    #[serde(skip_serializing_if = "is_default")]
    shares_previous_name: bool,
}

/// A document on its way to the ledger. Data and files are still the answer's own.
type BorrowedDocument<'a> = AssembledDocument<Cow<'a, Part>>;

impl<P> AssembledDocument<P> {
    pub(super) fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|own| own == name)
    }

    pub(super) fn with_parts<Q>(&self, parts: Vec<Q>) -> AssembledDocument<Q> {
        AssembledDocument {
            place: self.place,
            names: self.names.clone(),
            parts,
            traits: self.traits.clone(),
        }
    }
}

impl<'a> BorrowedDocument<'a> {
    fn of(document: &AnswerDocument<'a>, place: Place) -> Self {
        let originals = document.parts.iter().copied();
        let has_text = originals.clone().any(|part| part.as_text().is_some());
        let parts: Vec<_> = match has_text.then(|| document.cleaned_parts()) {
            Some(Ok(cleaned)) => cleaned.into_iter().map(Cow::Owned).collect(),
            _ => originals
                .filter(|part| part.as_text().is_none())
                .map(Cow::Borrowed)
                .collect(),
        };
        let texts = parts.iter().filter_map(|part| part.as_text());
        let text_bytes: usize = texts.map(str::len).sum();
        let traits = Traits {
            unreadable: document.text.as_ref().err().cloned(),
            has_files_as_lines: document
                .text
                .as_ref()
                .is_ok_and(|text| text.len() > text_bytes),
            is_only_reasoning: document.is_only_reasoning(),
            may_continue_previous: document.may_continue_previous,
            may_continue_number: document.may_continue_number,
            shares_previous_name: document.shares_previous_name,
        };
        Self {
            place,
            names: Vec::new(),
            parts,
            traits,
        }
    }
}

impl AssembledDocument<Part> {
    fn document(&self) -> AnswerDocument<'_> {
        let traits = &self.traits;
        let texts: Vec<_> = self.parts.iter().filter_map(Part::as_text).collect();
        let text = match &traits.unreadable {
            Some(why) => Err(why.clone()),
            None if traits.has_files_as_lines => Ok(texts.join("\n")),
            None => Ok(texts.concat()),
        };
        // A restored answer has no history, so its final message is at position 0.
        let positions = Vec::from_iter((self.place == Place::Final).then_some(0));
        AnswerDocument {
            parts: self.parts.iter().collect(),
            text,
            positions,
            may_continue_previous: traits.may_continue_previous,
            may_continue_number: traits.may_continue_number,
            shares_previous_name: traits.shares_previous_name,
            has_lost_reasoning: traits.is_only_reasoning,
            name: None,
        }
    }
}

impl AssembledAnswer {
    pub(in crate::machine::answer) fn documents_in(
        &self,
        places: &[Place],
    ) -> Vec<AnswerDocument<'_>> {
        let documents = self.documents.iter();
        documents
            .filter(|document| places.contains(&document.place))
            .map(AssembledDocument::document)
            .collect()
    }

    pub(in crate::machine::answer) fn documents_named(
        &self,
        name: &str,
    ) -> Vec<AnswerDocument<'_>> {
        let documents = self.documents.iter();
        documents
            .filter(|document| document.is_named(name))
            .map(AssembledDocument::document)
            .collect()
    }

    pub(in crate::machine::answer) fn names(&self) -> impl Iterator<Item = &str> {
        let names = self.documents.iter().flat_map(|document| &document.names);
        names.map(String::as_str)
    }

    /// The parts of the earlier messages, of the artifacts, and then of the final message.
    pub(in crate::machine::answer) fn into_parts(mut self) -> Vec<Part> {
        self.documents
            .retain(|document| document.place != Place::Named);
        self.documents
            .sort_by_key(|document| document.place != Place::History);
        let documents = self.documents.into_iter();
        documents.flat_map(|document| document.parts).collect()
    }
}

impl Answer {
    /// The same answer as an agent could send it. One that was read back from the ledger gets an
    /// artifact or a message for each of its documents. `own_artifact` is the step's key.
    pub(crate) fn in_pieces(mut self, own_artifact: Option<&str>) -> Self {
        let documents = self.assembled.take().into_iter();
        for document in documents.flat_map(|assembled| assembled.documents) {
            let AssembledDocument { names, parts, .. } = document;
            let own_name = names
                .iter()
                .find(|name| Some(name.as_str()) == own_artifact);
            match document.place {
                Place::Named if own_name.is_none() => {}
                Place::Artifacts | Place::Named => self.artifacts.push(Artifact {
                    name: own_name.or(names.first()).cloned(),
                    parts,
                    ..Artifact::default()
                }),
                Place::History => self.history.push(a2a_types::Message {
                    parts,
                    ..a2a_types::Message::default()
                }),
                Place::Final => self.message.extend(parts),
            }
        }
        self
    }
}

/// The documents that some `expect` and `artifact` could read, how the answer ended, and whether
/// any name was dropped. `own_artifact` is the step's key.
pub(super) fn assemble_answer<'a>(
    answer: &'a Answer,
    own_artifact: Option<&str>,
) -> (Vec<BorrowedDocument<'a>>, Ending, bool) {
    if let Some(assembled) = &answer.assembled {
        let borrowed = |document: &'a AssembledDocument<Part>| {
            document.with_parts(document.parts.iter().map(Cow::Borrowed).collect())
        };
        let documents = assembled.documents.iter().map(borrowed).collect();
        return (documents, assembled.ending, assembled.lacks_names);
    }

    let pieces = artifact_pieces(&answer.artifacts, |_| true);
    let with_copies = assemble(pieces.clone(), None);
    let whole_texts = with_copies
        .iter()
        .map(|document| (document.positions[0], document.positions.clone()))
        .collect();
    let in_artifacts = drop_streamed_originals(with_copies);
    let mut artifacts = NamedArtifacts::new(&in_artifacts, whole_texts);
    artifacts.add_names(&answer.artifacts, &pieces, own_artifact);
    let lacks_names = artifacts.lacks_names;
    let mut documents = artifacts.documents;

    if answer.origin != AnswerOrigin::Tool && !answer.may_need_messages(in_artifacts) {
        return (documents, Ending::Silent, lacks_names);
    }
    let ending = match answer.ending() {
        Ending::Message if documents.is_empty() => Ending::Silent,
        ending => ending,
    };
    documents.extend(answer.message_documents().iter().map(|document| {
        let place = if answer.is_final(document) {
            Place::Final
        } else {
            Place::History
        };
        BorrowedDocument::of(document, place)
    }));
    (documents, ending, lacks_names)
}

/// The documents of an answer's artifacts, while they are given the names that pick them.
struct NamedArtifacts<'a> {
    /// First those that a step without `artifact` reads, and then those that only a name picks.
    documents: Vec<BorrowedDocument<'a>>,
    /// The index of each of the former, by the position of its first piece.
    by_position: BTreeMap<usize, usize>,
    /// The positions of the pieces of each document, copies included, by the first of them.
    whole_texts: BTreeMap<usize, Vec<usize>>,
    lacks_names: bool,
}

impl<'a> NamedArtifacts<'a> {
    fn new(documents: &[AnswerDocument<'a>], whole_texts: BTreeMap<usize, Vec<usize>>) -> Self {
        let first_positions = documents.iter().map(|document| document.positions[0]);
        Self {
            documents: documents
                .iter()
                .map(|document| BorrowedDocument::of(document, Place::Artifacts))
                .collect(),
            by_position: first_positions.zip(0..).collect(),
            whole_texts,
            lacks_names: false,
        }
    }

    fn add_names(&mut self, artifacts: &[Artifact], pieces: &[Piece<'a>], own: Option<&str>) {
        let mut by_name: IndexMap<&str, Vec<Piece<'a>>> = IndexMap::new();
        for piece in pieces {
            let artifact = &artifacts[piece.position];
            let id = artifact.artifact_id.as_str();
            let name = artifact.name.as_deref().filter(|name| *name != id);
            for name in name.into_iter().chain([id]) {
                by_name.entry(name).or_default().push(piece.clone());
            }
        }
        // By itself, a piece of a text does not show whether it is from the text's reasoning.
        let keeps_pieces = pieces.len() == 1
            || pieces.len() <= MAX_NAMED_PIECES
                && !has_tag(&pieces.iter().flat_map(Piece::texts).collect::<String>());

        let unnamed_count = self.documents.len();
        for (name, picked) in by_name {
            if picked.len() == pieces.len() {
                for document in &mut self.documents[..unnamed_count] {
                    document.names.push(name.to_owned());
                }
                continue;
            }
            let documents = documents_in_pieces(picked);
            if keeps_pieces || own == Some(name) || documents.iter().all(|it| self.is_whole(it)) {
                self.add_name(name, &documents);
            } else {
                self.lacks_names = true;
            }
        }
    }

    /// Whether the document is also one when all the artifacts are read, and not a piece of one.
    fn is_whole(&self, document: &AnswerDocument<'_>) -> bool {
        let whole = self.whole_texts.get(&document.positions[0]);
        whole.is_some_and(|whole| document.positions.starts_with(whole))
    }

    /// Records that `name` picks these documents.
    fn add_name(&mut self, name: &str, picked: &[AnswerDocument<'a>]) {
        let own_copies: Vec<_> = picked
            .iter()
            .map(|document| BorrowedDocument::of(document, Place::Named))
            .collect();
        let index_of_equal = |(document, copy): (&AnswerDocument<'_>, &BorrowedDocument<'a>)| {
            let index = *self.by_position.get(&document.positions[0])?;
            let known = &self.documents[index];
            (known.traits == copy.traits && known.parts == copy.parts).then_some(index)
        };
        let known: Option<Vec<_>> = picked.iter().zip(&own_copies).map(index_of_equal).collect();
        let indexes = known.unwrap_or_else(|| {
            let first = self.documents.len();
            self.documents.extend(own_copies);
            (first..self.documents.len()).collect()
        });
        for index in indexes {
            self.documents[index].names.push(name.to_owned());
        }
    }
}
