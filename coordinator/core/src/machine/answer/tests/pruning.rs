//! Dropping the pieces of a growing text while it streams.

use super::*;
use crate::machine::answer::{FoundResult, prune_artifacts, prune_messages};
use a2a_types::{Artifact, Message, Part, TaskState};
use fastrand::Rng;

const TOKENS: [&str; 12] = [
    "Bra", "ga", " has", " nine", ".", "\n", "1", "", "{\"n\": ", "9}", "<think>", "</think>",
];

/// Each text that an agent sends if it repeats the whole text with each of `tokens` words.
fn growing_texts(tokens: usize) -> impl Iterator<Item = String> {
    (1..=tokens).map(|count| "word ".repeat(count))
}

fn text_artifact(id: usize, text: &str) -> Artifact {
    Artifact {
        artifact_id: id.to_string(),
        parts: vec![Part::text(text)],
        ..Artifact::default()
    }
}

fn text_message(id: usize, text: &str) -> Message {
    Message {
        message_id: id.to_string().into(),
        role: a2a_types::Role::Agent,
        parts: vec![Part::text(text)],
        ..Message::default()
    }
}

#[test]
fn a_growing_text_keeps_five_pieces_however_long_it_gets() {
    let numbered = || growing_texts(100).enumerate();
    let mut artifacts: Vec<_> = numbered()
        .map(|(id, text)| text_artifact(id, &text))
        .collect();
    assert_eq!(prune_artifacts(&mut artifacts, None), 95);
    let ids = artifacts.iter().map(|artifact| &artifact.artifact_id);
    assert_eq!(Vec::from_iter(ids), ["0", "1", "2", "98", "99"]);

    let mut messages: Vec<_> = numbered()
        .map(|(id, text)| text_message(id, &text))
        .collect();
    assert_eq!(prune_messages(&mut messages), 95);
}

#[test]
fn two_growing_texts_that_take_turns_are_both_pruned() {
    let mut artifacts = Vec::new();
    for text in growing_texts(100) {
        for name in ["notes", "answer"] {
            artifacts.push(Artifact {
                name: Some(name.into()),
                ..text_artifact(artifacts.len(), &format!("{name} {text}"))
            });
        }
    }
    assert_eq!(prune_artifacts(&mut artifacts, None), 190);
}

#[test]
fn direct_messages_with_one_id_may_each_hold_the_text_so_far() {
    let texts = ["Bra", "Braga has", "Braga has nine."];
    let answer = Answer::of_messages(texts.map(|text| text_message(0, text)).into());
    let found = answer.result(&Expect::Text, None).unwrap();
    assert_eq!(found.value, "Braga has nine.");
}

/// Messages that mostly hold a growing text, with other things in between.
fn random_messages(rng: &mut Rng) -> Vec<Message> {
    let mut messages = Vec::new();
    let mut text = String::new();
    let mut id = 0;
    let mut repeats_id = rng.u8(..4) == 0;
    let mut is_partial = rng.u8(..4) == 0;
    for _ in 0..rng.usize(1..50) {
        text += TOKENS[rng.usize(..TOKENS.len())];
        id += usize::from(!repeats_id);
        let mut message = text_message(id, &text);
        match rng.u8(..60) {
            0 => text.clear(),
            1 => repeats_id = !repeats_id,
            2 => is_partial = !is_partial,
            3 => message.parts = vec![Part::text("Looking up the rates...")],
            4 => message.parts = vec![Part::data(json!({"progress": 50}))],
            5 => message.parts.push(Part::data(json!({"n": 1}))),
            6 => message.parts = vec![Part::text("")],
            7 => message.role = a2a_types::Role::User,
            8 => message.task_id = Some("another".into()),
            9 => {
                let metadata = &mut message.parts[0].metadata;
                metadata.insert("adk_thought".into(), true.into());
            }
            _ => {}
        }
        let metadata = &mut message.metadata;
        metadata.insert("adk_partial".into(), is_partial.into());
        messages.push(message);
    }
    messages
}

/// What is kept of `pieces` if they come one by one, and are pruned at random times.
fn pruned_on_the_way<T: Clone>(
    pieces: &[T],
    prune: fn(&mut Vec<T>) -> usize,
    rng: &mut Rng,
) -> Vec<T> {
    let mut kept = Vec::new();
    for piece in pieces {
        kept.push(piece.clone());
        if rng.bool() {
            prune(&mut kept);
        }
    }
    kept
}

fn answer_of(artifacts: Vec<Artifact>, history: Vec<Message>) -> Answer {
    let mut task = Task {
        id: "t".into(),
        artifacts,
        history,
        ..Task::default()
    };
    task.status.state = TaskState::Completed;
    Answer::of_task(task).unwrap()
}

#[test]
fn pruning_at_any_time_changes_no_result() {
    const SEEDS: u64 = 1000;
    let expectations = [Expect::Text, Expect::Any, Expect::Parts, count_schema()];
    let results = |answer: Answer| -> Vec<Result<FoundResult, String>> {
        let result = |expect| answer.result(expect, None);
        expectations.iter().map(result).collect()
    };
    let mut seeds_that_pruned = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let messages = random_messages(rng);
        let kept = pruned_on_the_way(&messages, prune_messages, rng);
        seeds_that_pruned += u64::from(kept.len() < messages.len());
        assert_eq!(
            results(answer_of(Vec::new(), kept.clone())),
            results(answer_of(Vec::new(), messages.clone())),
            "status messages, seed {seed}"
        );
        assert_eq!(
            results(Answer::of_messages(kept)),
            results(Answer::of_messages(messages.clone())),
            "direct messages, seed {seed}"
        );

        let to_artifact = |(id, message): (usize, Message)| Artifact {
            name: (rng.u8(..20) == 0).then(|| "other".into()),
            parts: message.parts,
            metadata: message.metadata,
            ..text_artifact(id, "")
        };
        let artifacts: Vec<_> = messages.into_iter().enumerate().map(to_artifact).collect();
        let kept = pruned_on_the_way(&artifacts, |all| prune_artifacts(all, None), rng);
        assert_eq!(
            results(answer_of(kept, Vec::new())),
            results(answer_of(artifacts, Vec::new())),
            "artifacts, seed {seed}"
        );
    }
    assert!(seeds_that_pruned > SEEDS / 2, "{seeds_that_pruned}");
}

#[test]
fn the_artifact_that_the_step_names_is_not_pruned_for_a_later_version() {
    let version = |number: usize| {
        let text = Part::text("More text. ".repeat(number));
        Artifact::named(&format!("version{number}"), vec![text])
    };
    let mut artifacts: Vec<_> = (1..=9).map(version).collect();
    assert_eq!(prune_artifacts(&mut artifacts, Some("version5")), 3);
    assert!(artifacts.contains(&version(5)));
}
