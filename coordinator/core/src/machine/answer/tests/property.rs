//! Any JSON value, however it is wrapped, cut and delivered, comes out equal or invalid, and never
//! as another value.

use super::*;
use crate::machine::answer::copies::repeats_the_end;
use crate::plan::json::normalised;
use a2a_types::Message;
use fastrand::Rng;
use std::sync::LazyLock;

const SEEDS: std::ops::Range<u64> = 0..20_000;
static ANY_JSON: LazyLock<Expect> = LazyLock::new(|| schema(json!({})));
/// Pieces of strings that look like the markup around an answer.
const SNIPPETS: [&str; 24] = [
    "a",
    "Braga",
    " ",
    "two words. And",
    "😀",
    "é",
    "\"",
    "\\",
    "\n",
    "{",
    "}",
    "[",
    "]",
    "{}",
    "[1]",
    "{\"n\": 3}",
    "```",
    "```json\n{}\n```",
    "`",
    "<think>",
    "</think>",
    "12",
    "Done.",
    "Working...",
];
const BEFORE: [&str; 7] = [
    "",
    "Here it is: ",
    "Sure! The answer is ",
    "As in [1], a 5\" {pipe} gives:\n",
    "Result:\n\n",
    "- [x] counted\n\n",
    "Ok.\n",
];
const AFTER: [&str; 5] = [
    "",
    "\n",
    "\n\nThat is all.",
    "\nSee [the list](x) too.",
    "\nAsk me about <think> tags.",
];

fn random_string(rng: &mut Rng) -> String {
    (0..rng.usize(..4))
        .map(|_| rng.choice(SNIPPETS).unwrap())
        .collect()
}

pub(super) fn random_value(rng: &mut Rng, depth: usize) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 11 }) {
        0 => rng
            .choice([json!(null), json!(true), json!(false)])
            .unwrap(),
        1 => rng
            .choice([0, 1, 11, 12, -5, 1212, i64::MAX])
            .unwrap()
            .into(),
        2 => normalised(json!(
            f64::from(rng.i32(-9999..9999)) * rng.choice([0.01, 0.5, 1e-9, 1e25]).unwrap()
        )),
        3 | 4 => random_string(rng).into(),
        5..8 => (0..rng.usize(..4))
            .map(|_| random_value(rng, depth - 1))
            .collect(),
        _ => (0..rng.usize(..4))
            .map(|_| (random_string(rng), random_value(rng, depth - 1)))
            .collect(),
    }
}

/// A value with reasoning, prose and fences around it.
pub(super) struct WrappedValue {
    /// The text up to the end of the value.
    pub(super) head: String,
    /// Where the value starts in `head`.
    value_start: usize,
    /// The text after the value.
    pub(super) tail: String,
}

pub(super) fn wrap(rng: &mut Rng, answer: &Value) -> WrappedValue {
    let draft = random_value(rng, 2);
    let reasoning = match rng.u8(..8) {
        0 => format!("<think>Perhaps {draft}. No.</think>"),
        1 => format!("<think>\nA draft:\n```json\n{draft:#}\n```\n</think>\n\n"),
        2 => format!("A draft:\n```json\n{draft}\n```\nNo, not that.\n</think>\n"),
        3 => format!("<thinking>{draft}</thinking>\n"),
        _ => String::new(),
    };
    let (open, close) = rng
        .choice([
            ("", ""),
            ("", ""),
            ("\n```json\n", "\n```"),
            ("\n```\n", "\n```"),
            ("\n~~~\n", "\n~~~"),
        ])
        .unwrap();
    let (before, after) = if rng.bool() {
        ("", "")
    } else {
        (rng.choice(BEFORE).unwrap(), rng.choice(AFTER).unwrap())
    };
    let head = format!("{reasoning}{before}{open}");
    let written = if rng.bool() {
        format!("{answer:#}")
    } else {
        answer.to_string()
    };
    WrappedValue {
        head: format!("{head}{written}"),
        value_start: head.len(),
        tail: format!("{close}{after}"),
    }
}

/// Cuts anywhere between UTF-16 units, as JavaScript does.
pub(super) fn cut_into_chunks(rng: &mut Rng, text: &str) -> Vec<String> {
    let longest = rng.choice([1, 3, 8, 40, 1000]).unwrap();
    let mut units = text.chars().flat_map(|c| {
        if c == '😀' {
            vec!["<D83D>".into(), "<DE00>".into()]
        } else {
            vec![c.to_string()]
        }
    });
    let chunks = std::iter::repeat_with(|| {
        units
            .by_ref()
            .take(rng.usize(1..=longest))
            .collect::<String>()
    });
    chunks.take_while(|chunk| !chunk.is_empty()).collect()
}

/// How an agent delivers the chunks of its text.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Chunks,
    ChunksThenCopy,
    ChunksThenCopyInAnotherArtifact,
    ArtifactsWithOneName,
    UnnamedArtifacts,
    Messages,
    NoteThenMessages,
    GrowingMessages,
    MessagesThenStatus,
    LangGraph,
    DirectMessages,
}

pub(super) const SHAPES: [Shape; 11] = [
    Shape::Chunks,
    Shape::ChunksThenCopy,
    Shape::ChunksThenCopyInAnotherArtifact,
    Shape::ArtifactsWithOneName,
    Shape::UnnamedArtifacts,
    Shape::Messages,
    Shape::NoteThenMessages,
    Shape::GrowingMessages,
    Shape::MessagesThenStatus,
    Shape::LangGraph,
    Shape::DirectMessages,
];

pub(super) fn deliver(shape: Shape, chunks: &[&str], whole: &str) -> Result<Answer, String> {
    let with_copy = [chunks, &[whole]].concat();
    let growing: Vec<_> = (1..=chunks.len())
        .map(|end| chunks[..end].concat())
        .collect();
    let (last, earlier) = chunks.split_last().unwrap();
    let fields = match shape {
        Shape::Chunks => in_chunks(chunks),
        // One character and its copy cannot be told from two equal tokens, which is what the
        // specification says they are.
        Shape::ChunksThenCopy => in_chunks(if whole.len() > 1 { &with_copy } else { chunks }),
        Shape::ChunksThenCopyInAnotherArtifact => {
            let copy = json!({"artifactId": "copy", "name": "final", "parts": [{"text": whole}]});
            json!({"artifacts": [in_chunks(chunks)["artifacts"][0], copy]})
        }
        Shape::ArtifactsWithOneName => in_artifacts(Some("current"), chunks),
        Shape::UnnamedArtifacts => in_artifacts(None, chunks),
        Shape::Messages => in_history(chunks),
        Shape::NoteThenMessages => in_history(&[&["Looking it up..."], chunks].concat()),
        Shape::GrowingMessages => {
            in_history(&growing.iter().map(String::as_str).collect::<Vec<_>>())
        }
        // Likewise, a final status that repeats the number before it is whole, and is not the rest
        // of that number.
        Shape::MessagesThenStatus
            if repeats_the_end(&earlier.concat(), last) && last.trim().parse::<u64>().is_ok() =>
        {
            in_history(chunks)
        }
        Shape::MessagesThenStatus => with_status(in_history(earlier), last),
        Shape::LangGraph => with_status(in_history(&[whole]), "Task completed successfully"),
        Shape::DirectMessages => {
            let messages = completed(in_history(chunks)).history.into_iter().skip(1);
            let numbered = messages.zip(0..).map(|(message, id)| Message {
                message_id: format!("m{id}").into(),
                ..message
            });
            return Ok(Answer::of_messages(numbered.collect()));
        }
    };
    Answer::of_task(completed(fields))
}

/// The result of a text that is cut at random and delivered in this shape, and the chunks.
fn deliver_and_read(
    rng: &mut Rng,
    shape: Shape,
    text: &str,
) -> (Result<Value, String>, Vec<String>) {
    let chunks = cut_into_chunks(rng, text);
    let answer = deliver(
        shape,
        &chunks.iter().map(String::as_str).collect::<Vec<_>>(),
        text,
    );
    (
        answer
            .and_then(|answer| answer.result(&ANY_JSON, None))
            .map(|found| found.value),
        chunks,
    )
}

#[test]
fn a_value_comes_out_equal_or_invalid() {
    let mut collections = [0; SHAPES.len()];
    let mut found = [0; SHAPES.len()];
    for seed in SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let answer = random_value(rng, 3);
        let WrappedValue { head, tail, .. } = wrap(rng, &answer);
        let shape = SHAPES[rng.usize(..SHAPES.len())];
        let (outcome, chunks) = deliver_and_read(rng, shape, &(head + &tail));
        assert!(
            outcome.as_ref().map_or(true, |value| *value == answer),
            "seed {seed}, shape {shape:?}: {chunks:?} gave {outcome:?}"
        );
        if answer.is_object() || answer.is_array() {
            collections[shape as usize] += 1;
            found[shape as usize] += usize::from(outcome.is_ok());
        }
    }
    // A reader that found nothing would never be wrong, so it must find 80% in every shape.
    println!("objects and lists found, by shape: {found:?} of {collections:?}");
    assert!(
        (0..SHAPES.len()).all(|shape| found[shape] * 10 >= collections[shape] * 8),
        "{found:?} of {collections:?}"
    );
}

#[test]
fn an_object_or_a_list_that_is_cut_short_is_invalid() {
    for seed in SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let answer = std::iter::repeat_with(|| random_value(rng, 3))
            .find(|value| value.is_object() || value.is_array())
            .unwrap();
        let WrappedValue {
            head, value_start, ..
        } = wrap(rng, &answer);
        let end = head.floor_char_boundary(rng.usize(value_start + 1..head.len()));
        let shape = SHAPES[rng.usize(..SHAPES.len())];
        let (outcome, chunks) = deliver_and_read(rng, shape, &head[..end]);
        assert!(
            outcome.is_err(),
            "seed {seed}, shape {shape:?}: {chunks:?} gave {outcome:?}"
        );
    }
}
