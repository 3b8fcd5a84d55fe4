//! Drops the pieces of a growing text that make no difference to the result.
//!
//! Some agents send all of the text so far with each token, as a new artifact or message. To keep
//! them all would take memory that grows with the square of the text's length. So a connector calls
//! [`prune_artifacts`] and [`prune_messages`] from time to time, while it reads a stream.
//!
//! The result must be the same as if nothing had been dropped, whatever pieces come later. So these
//! pieces of a growing text stay:
//!
//! - The first few, by which [`superseded`] can still tell that it is a growing text.
//! - The last two. The last may yet turn out to be a question or a note, or be added to.

use super::copies::{superseded, texts_that_show_growth};
use super::pieces::{Piece, artifact_pieces, message_pieces};
use super::source::is_named;
use a2a_types::{Artifact, Message};
use std::collections::{BTreeMap, BTreeSet};

/// Drops the artifacts that later ones have made needless. Returns how many it dropped.
///
/// `wanted` is the step's `artifact` key. An artifact that it names gives way only to another such.
pub fn prune_artifacts(artifacts: &mut Vec<Artifact>, wanted: Option<&str>) -> usize {
    let is_wanted = |artifact: &Artifact| wanted.is_some_and(|name| is_named(artifact, name));
    let mut needless = needless_positions(&artifact_pieces(artifacts, is_wanted));
    let others = artifact_pieces(artifacts, |artifact| !is_wanted(artifact));
    needless.extend(needless_positions(&others));
    // Neighbours with one id are one piece, which cannot be dropped by its first position alone.
    needless.retain(|&at| artifacts[at].artifact_id != artifacts[at + 1].artifact_id);
    remove_positions(artifacts, &needless);
    needless.len()
}

/// Drops the messages that later ones have made needless. Returns how many it dropped.
pub fn prune_messages(messages: &mut Vec<Message>) -> usize {
    // Role and task decide whether a message counts at all, and a repeated id may make it a chunk
    // of the one before. So a text is followed only through messages that are alike in all three.
    let kind_of = |at: usize| {
        let message = &messages[at];
        let repeats_id = at > 0 && messages[at - 1].message_id == message.message_id;
        (message.role, &message.task_id, repeats_id)
    };
    let mut needless = BTreeSet::new();
    let mut start = 0;
    for end in 1..=messages.len() {
        if end == messages.len() || kind_of(end) != kind_of(start) {
            let in_run = needless_positions(&message_pieces(&messages[start..end], &[]));
            needless.extend(in_run.into_iter().map(|position| start + position));
            start = end;
        }
    }
    remove_positions(messages, &needless);
    needless.len()
}

/// For direct messages, of which those with one id are chunks of one message. This drops every
/// chunk that a later one repeats and extends, so that the chunks can be joined.
pub(super) fn drop_superseded_chunks(messages: &mut Vec<Message>) {
    let mut dropped = BTreeSet::new();
    let mut start = 0;
    for chunks in messages.chunk_by(|one, next| one.message_id == next.message_id) {
        for series in SeriesTexts::of(&message_pieces(chunks, &[])) {
            for range in superseded(&series.texts()) {
                dropped.extend(series.positions[range].iter().map(|at| start + at));
            }
        }
        start += chunks.len();
    }
    remove_positions(messages, &dropped);
}

/// The pieces of one series that have text.
#[derive(Default)]
struct SeriesTexts {
    positions: Vec<usize>,
    texts: Vec<String>,
}

impl SeriesTexts {
    fn of<'a>(pieces: impl IntoIterator<Item = &'a Piece<'a>>) -> Vec<Self> {
        let mut by_series: BTreeMap<&str, Self> = BTreeMap::new();
        for piece in pieces {
            let Some(name) = piece.series else { continue };
            let text: String = piece.texts().collect();
            if !text.is_empty() {
                let series = by_series.entry(name).or_default();
                series.positions.push(piece.position);
                series.texts.push(text);
            }
        }
        by_series.into_values().collect()
    }

    fn texts(&self) -> Vec<&str> {
        self.texts.iter().map(String::as_str).collect()
    }
}

fn needless_positions(pieces: &[Piece<'_>]) -> BTreeSet<usize> {
    let with_text: Vec<_> = pieces
        .iter()
        .filter(|piece| piece.texts().next().is_some())
        .collect();
    let mut needless = BTreeSet::new();
    // A complete piece discards the partial ones before it, so no text is followed across one.
    for alike in with_text.chunk_by(|one, next| one.is_partial == next.is_partial) {
        for series in SeriesTexts::of(alike.iter().copied()) {
            let texts = series.texts();
            for range in superseded(&texts) {
                let Some(first_few) = texts_that_show_growth(&texts[range.clone()]) else {
                    continue;
                };
                // The range leaves out the last piece already.
                let all_but_last_two = &series.positions[range.start..range.end - 1];
                needless.extend(all_but_last_two.iter().skip(first_few));
            }
        }
    }
    needless
}

fn remove_positions<T>(items: &mut Vec<T>, positions: &BTreeSet<usize>) {
    let mut next_position = 0;
    items.retain(|_| {
        let is_kept = !positions.contains(&next_position);
        next_position += 1;
        is_kept
    });
}
