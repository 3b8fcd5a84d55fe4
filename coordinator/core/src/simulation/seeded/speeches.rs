//! Writes what the simulator's agents and models say while they work, in the shapes that real ones
//! use.
//!
//! Each text starts with a label of its own, such as `Answer7:`, so a rule can tell whose text a
//! subscriber has. No text has a blank line, which is what Muster puts between two drafts.

use super::plans::N_LIMIT;
use super::random::Draw;
use crate::simulation::director::{Behavior, WorkEnd};
use crate::simulation::speech::{Chunk, Speech};
use a2a_types::{Artifact, Metadata, Part};
use fastrand::Rng;
use muster_base::CalleeKind;
use serde_json::{Value, json};

/// Starts the label of a text that is also the work's answer, or its question.
const ANSWER_LABEL: &str = "Answer";
/// Starts the label of a text that is only streamed.
pub(super) const ASIDE_LABEL: &str = "Aside";
/// All reasoning and tool traffic has this word.
pub(super) const REASONING_WORD: &str = "secret";
pub(super) const PROGRESS_NOTE: &str = "Looking up the rates...";
/// A chat plan's `check` refuses a text that ends with this.
pub(super) const INVALID_ENDING: &str = "poison.";
/// A valid text ends with this, or else with `no.`.
pub(super) const USUAL_ENDING: &str = "yes.";

/// How the tokens of a text are sent.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    ModelTokens,
    /// They are appended to one artifact, as A2A intends.
    ArtifactChunks,
    /// Each replaces one artifact with the whole text so far.
    WholeArtifactAgain,
    ArtifactForEach,
    StatusForEach,
    /// Each is a status message with the whole text so far.
    WholeStatusAgain,
    /// Each is a status message that is marked as partial. An artifact then repeats them all.
    PartialStatuses,
}

/// How reasoning comes before a text.
#[derive(Clone, Copy, PartialEq)]
enum Reasoning {
    None,
    /// In the text, between `<think>` and `</think>`.
    Tags,
    /// In a part that is marked as a thought.
    MarkedPart,
    OwnArtifact,
    /// In the text beside a tool call.
    ToolCall,
}

pub(super) struct SpeechWriter {
    rng: Rng,
    speech_count: usize,
    /// Agents answer with the text that they stream, as a chat plan expects. Otherwise they answer
    /// with data.
    answers_in_text: bool,
}

impl SpeechWriter {
    pub(super) fn new(rng: Rng, answers_in_text: bool) -> Self {
        Self {
            rng,
            speech_count: 0,
            answers_in_text,
        }
    }

    /// Gives the behavior a speech. In a chat plan, that speech's text becomes its answer too.
    pub(super) fn add_speech(&mut self, kind: CalleeKind, behavior: &mut Behavior) {
        if kind == CalleeKind::Tools {
            return;
        }
        let end = behavior.end.as_mut().filter(|_| self.answers_in_text);
        let (tokens, is_aside) = match end {
            Some(WorkEnd::Answer(part)) => {
                let tokens = self.tokens(ANSWER_LABEL, ending_for(part));
                *part = Part::text(tokens.concat());
                (tokens, false)
            }
            Some(WorkEnd::Ask(text) | WorkEnd::CutShort(text)) => {
                let tokens = self.tokens(ANSWER_LABEL, "which?");
                *text = tokens.concat();
                (tokens, false)
            }
            _ => (self.tokens(ASIDE_LABEL, USUAL_ENDING), true),
        };

        let text = tokens.concat();
        let chunks = match kind {
            CalleeKind::Model => self.model_chunks(tokens),
            _ => self.agent_chunks(tokens, is_aside),
        };
        let duration = behavior.duration;
        let mut delays: Vec<_> = (0..chunks.len())
            .map(|_| duration * self.rng.u32(0..=100) / 100)
            .collect();
        delays.sort();
        behavior.speech = Speech {
            text,
            chunks: delays.into_iter().zip(chunks).collect(),
            sent_count: 0,
            is_polled: self.rng.one_in(4),
        };
    }

    /// The tokens of a new text. Some of its words are split in two.
    fn tokens(&mut self, label: &str, ending: &str) -> Vec<String> {
        self.speech_count += 1;
        let mut tokens = vec![format!("{label}{}:", self.speech_count)];
        for _ in 0..self.rng.usize(1..=3) {
            let pieces: &[&str] = match self.rng.u8(..5) {
                0 => &[" caf", "é"],
                1 => &[" 世", "界"],
                2 => &[" two words"],
                3 => &[" a <", " b", ","],
                _ => &[" word"],
            };
            tokens.extend(pieces.iter().map(|piece| piece.to_string()));
        }
        tokens.push(format!(" {ending}"));
        tokens
    }

    fn after_tagged_reasoning(&mut self, tokens: Vec<String>) -> Vec<String> {
        let thought = format!(" {REASONING_WORD}");
        let reasoning = self.rng.pick([
            vec!["<think>", "A", &thought, " plan.", "</think>", "\n\n"],
            vec!["<thi", "nk>", REASONING_WORD, &thought, "</th", "ink>"],
        ]);
        let reasoning = reasoning.into_iter().map(str::to_owned);
        reasoning.chain(tokens).collect()
    }

    fn model_chunks(&mut self, mut tokens: Vec<String>) -> Vec<Chunk> {
        if self.rng.one_in(3) {
            tokens = self.after_tagged_reasoning(tokens);
        }
        in_shape(Shape::ModelTokens, &tokens)
    }

    fn agent_chunks(&mut self, mut tokens: Vec<String>, may_have_file: bool) -> Vec<Chunk> {
        let shape = self.rng.pick([
            Shape::ArtifactChunks,
            Shape::ArtifactChunks,
            Shape::WholeArtifactAgain,
            Shape::ArtifactForEach,
            Shape::StatusForEach,
            Shape::WholeStatusAgain,
            Shape::PartialStatuses,
        ]);
        let reasoning = self.rng.pick([
            Reasoning::None,
            Reasoning::None,
            Reasoning::Tags,
            Reasoning::Tags,
            Reasoning::MarkedPart,
            Reasoning::OwnArtifact,
            Reasoning::ToolCall,
        ]);
        if reasoning == Reasoning::Tags {
            tokens = self.after_tagged_reasoning(tokens);
        }

        let mut chunks = Vec::new();
        if self.rng.one_in(3) {
            chunks.push(status(vec![Part::text(PROGRESS_NOTE)]));
        }
        chunks.extend(reasoning_chunk(reasoning));
        chunks.extend(in_shape(shape, &tokens));
        if may_have_file && shape == Shape::ArtifactChunks && self.rng.bool() {
            let file = Part {
                filename: Some("table.csv".into()),
                ..Part::text("a,b")
            };
            chunks.push(artifact("answer", file, true));
        }
        chunks
    }
}

/// The last word of the text that stands for this `{"n": ...}`.
fn ending_for(answer: &Part) -> &'static str {
    match answer.as_data().and_then(|data| data["n"].as_u64()) {
        Some(1) => USUAL_ENDING,
        Some(n) if n < N_LIMIT => "no.",
        _ => INVALID_ENDING,
    }
}

fn in_shape(shape: Shape, tokens: &[String]) -> Vec<Chunk> {
    let mut chunks = Vec::new();
    let mut so_far = String::new();
    for (index, token) in tokens.iter().enumerate() {
        so_far += token;
        let part = Part::text(token);
        chunks.push(match shape {
            Shape::ModelTokens => Chunk::Tokens(token.clone()),
            Shape::ArtifactChunks => artifact("answer", part, index > 0),
            Shape::WholeArtifactAgain => artifact("answer", Part::text(&so_far), false),
            Shape::ArtifactForEach => artifact(&format!("token-{index}"), part, false),
            Shape::StatusForEach => status(vec![part]),
            Shape::WholeStatusAgain => status(vec![Part::text(&so_far)]),
            Shape::PartialStatuses => Chunk::Status {
                parts: vec![part],
                metadata: metadata("adk_partial", true.into()),
            },
        });
    }
    if shape == Shape::PartialStatuses {
        chunks.push(artifact("answer", Part::text(so_far), false));
    }
    chunks
}

/// `None` unless the reasoning is sent apart from the text.
fn reasoning_chunk(reasoning: Reasoning) -> Option<Chunk> {
    let thought = Part::text(format!("A {REASONING_WORD} plan."));
    match reasoning {
        Reasoning::None | Reasoning::Tags => None,
        Reasoning::MarkedPart => Some(status(vec![Part {
            metadata: metadata("adk_thought", true.into()),
            ..thought
        }])),
        Reasoning::OwnArtifact => Some(artifact("reasoning", thought, false)),
        Reasoning::ToolCall => {
            let call = Part {
                metadata: metadata("adk_type", "function_call".into()),
                ..Part::data(json!({"name": REASONING_WORD}))
            };
            Some(status(vec![thought, call]))
        }
    }
}

fn artifact(name: &str, part: Part, append: bool) -> Chunk {
    Chunk::Artifact {
        artifact: Artifact::named(name, vec![part]),
        append,
    }
}

fn status(parts: Vec<Part>) -> Chunk {
    Chunk::Status {
        parts,
        metadata: Metadata::new(),
    }
}

fn metadata(key: &str, value: Value) -> Metadata {
    Metadata::from_iter([(key.to_owned(), value)])
}
