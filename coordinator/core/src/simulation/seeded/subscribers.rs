//! Simulated clients of a task's stream. Each reads through a real [`TranscriptCursor`], as the
//! server does for it, and knows only A2A's rule: append, or else replace.
//!
//! They join late, read slowly, and lose their connections. Some are connected to the owner's node,
//! and so are cut off when the task moves. The others are on a node that only mirrors the owner's
//! transcript, and stay connected. Each keeps a record for `rules::drafts`.

use super::random::Draw;
use crate::drafts::{DraftChange, Transcript, TranscriptCursor};
use crate::simulation::drafts::{DraftsView, NodeNo};
use a2a_types::Part;
use fastrand::Rng;
use std::collections::BTreeSet;

const SUBSCRIBER_COUNT: usize = 3;

pub(super) struct Subscribers {
    rng: Rng,
    pub all: Vec<Subscriber>,
    /// The node that had the task when it was last seen.
    owner_node: NodeNo,
    /// The transcript on the node that never owns the task.
    mirror: Transcript,
    /// Carries the changes from the owner's transcript to that one.
    relay: TranscriptCursor,
}

#[derive(Default)]
pub(super) struct Subscriber {
    is_on_mirror: bool,
    /// It reads after one in so many of the things that happen.
    read_odds: u8,
    loses_connections: bool,
    /// `None` while it is not connected.
    connection: Option<Connection>,
    /// The artifact that it has assembled.
    pub parts: Vec<Part>,
    pub record: SubscriberRecord,
}

struct Connection {
    cursor: TranscriptCursor,
    /// All that the subscriber has came on this connection.
    has_given_all: bool,
}

/// What a subscriber has been through. Each point in time is a count of the events on disk.
#[derive(Default)]
pub(super) struct SubscriberRecord {
    /// Every text that it has had before the result.
    pub texts: BTreeSet<String>,
    /// The times at which it had read all that there was, with its text then.
    pub caught_up: BTreeSet<(usize, String)>,
    pub notes: Vec<String>,
    pub retractions: Vec<Retraction>,
    /// How many connections it has made while it had text from an earlier one.
    pub resumptions: usize,
    /// How often its connection has outlasted a move of the task, while it had text.
    pub moves_outlasted: usize,
    pub file_count: usize,
    pub closing: Option<Closing>,
}

/// A replacement of parts that had come on the same connection.
pub(super) struct Retraction {
    /// The parts that it replaced.
    pub parts: Vec<Part>,
    pub at: usize,
}

/// What the task's end did to the parts that a subscriber had.
pub(super) enum Closing {
    Appended,
    /// Has the replaced parts, if they had come on the same connection.
    Replaced(Option<Vec<Part>>),
    Emptied,
}

/// The text of the parts, without that of files.
pub(super) fn text_of(parts: &[Part]) -> String {
    let texts = parts.iter().filter(|part| part.filename.is_none());
    texts.filter_map(Part::as_text).collect()
}

impl Subscribers {
    pub(super) fn new(mut rng: Rng) -> Self {
        let draw_subscriber = |_| Subscriber {
            is_on_mirror: rng.bool(),
            read_odds: rng.pick([1, 1, 3, 12]),
            loses_connections: rng.one_in(3),
            ..Subscriber::default()
        };
        Self {
            all: (0..SUBSCRIBER_COUNT).map(draw_subscriber).collect(),
            rng,
            owner_node: NodeNo::default(),
            mirror: Transcript::default(),
            relay: TranscriptCursor::after_reconnect(),
        }
    }

    pub(super) fn restarts_on_same_node(&mut self) -> bool {
        self.rng.one_in(3)
    }

    /// Gives each subscriber its chance to connect, to read, or to lose its connection.
    pub(super) fn watch(&mut self, view: &DraftsView<'_>) {
        if view.node != self.owner_node {
            self.follow_move(view.node);
        }
        // The changes go to the other node in batches.
        let is_mirror_current = self.rng.bool();
        while is_mirror_current && let Some(change) = self.relay.read(view.transcript) {
            self.mirror.mirror(change);
        }

        for subscriber in &mut self.all {
            if subscriber.loses_connections && self.rng.one_in(10) {
                subscriber.connection = None;
            }
            if subscriber.connection.is_none() && self.rng.one_in(4) {
                subscriber.connect(self.rng.bool());
            }
            if subscriber.connection.is_none() || !self.rng.one_in(subscriber.read_odds) {
                continue;
            }
            let (transcript, is_current) = if subscriber.is_on_mirror {
                (&self.mirror, is_mirror_current)
            } else {
                (view.transcript, true)
            };
            let max_changes = self.rng.pick([1, usize::MAX, usize::MAX]);
            let has_read_all = subscriber.read(transcript, max_changes, view.stored_events);
            if has_read_all && is_current && view.is_up_to_date {
                let text = text_of(&subscriber.parts);
                subscriber
                    .record
                    .caught_up
                    .insert((view.stored_events, text));
            }
        }
    }

    fn follow_move(&mut self, node: NodeNo) {
        self.owner_node = node;
        self.relay = TranscriptCursor::after_reconnect();
        for subscriber in &mut self.all {
            if !subscriber.is_on_mirror {
                subscriber.connection = None;
            } else if subscriber.connection.is_some() && !subscriber.parts.is_empty() {
                subscriber.record.moves_outlasted += 1;
            }
        }
    }

    /// Sends each subscriber the task's end. One that is not connected resumes its stream for that.
    pub(super) fn finish(&mut self, result: Option<&[Part]>) {
        for subscriber in &mut self.all {
            if subscriber.connection.is_none() {
                subscriber.connect(true);
            }
            subscriber.finish(result);
        }
    }
}

impl Subscriber {
    /// It either resumes its last stream, or starts over from a snapshot, which has no draft.
    fn connect(&mut self, is_resumed: bool) {
        let cursor = if is_resumed {
            self.record.resumptions += usize::from(!self.parts.is_empty());
            TranscriptCursor::after_reconnect()
        } else {
            self.parts.clear();
            TranscriptCursor::default()
        };
        self.connection = Some(Connection {
            cursor,
            has_given_all: !is_resumed,
        });
    }

    /// Returns whether it has found that there is nothing more to read.
    fn read(&mut self, transcript: &Transcript, max_changes: usize, stored_events: usize) -> bool {
        let connection = self.connection.as_mut().expect("it is connected");
        for _ in 0..max_changes {
            let added = match connection.cursor.read(transcript) {
                None => return true,
                Some(DraftChange::Note(note)) => {
                    self.record.notes.push(note);
                    continue;
                }
                Some(DraftChange::Append(parts)) => parts,
                Some(DraftChange::Replace(parts)) => {
                    let replaced = std::mem::take(&mut self.parts);
                    if connection.has_given_all && !replaced.is_empty() {
                        self.record.retractions.push(Retraction {
                            parts: replaced,
                            at: stored_events,
                        });
                    }
                    connection.has_given_all = true;
                    parts
                }
            };
            let files = added.iter().filter(|part| part.filename.is_some());
            self.record.file_count += files.count();
            self.parts.extend(added);
            self.record.texts.insert(text_of(&self.parts));
        }
        false
    }

    fn finish(&mut self, result: Option<&[Part]>) {
        let connection = self.connection.take().expect("it is connected");
        let had_parts = !self.parts.is_empty();
        let Some(result) = result else {
            if connection.cursor.may_hold_content() {
                self.parts.clear();
                self.record.closing = had_parts.then_some(Closing::Emptied);
            }
            return;
        };
        let last = connection.cursor.finish(result.to_vec());
        if last.is_appended {
            self.parts.extend(last.parts);
            self.record.closing = Some(Closing::Appended);
        } else {
            let replaced = std::mem::replace(&mut self.parts, last.parts);
            let on_this_connection = connection.has_given_all.then_some(replaced);
            self.record.closing = had_parts.then_some(Closing::Replaced(on_this_connection));
        }
    }
}
