//! The line of attempts that wait for a person. The first one's question is the one that callers are shown.

use crate::machine::AttemptId;
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub struct Waits {
    line: BTreeMap<usize, AttemptId>,
    tickets: BTreeMap<AttemptId, usize>,
    issued: usize,
    /// A question that was shown has gone unanswered, so the next reply that names no question may be meant for it.
    pub was_withdrawn: bool,
}

impl Waits {
    pub fn first(&self) -> Option<AttemptId> {
        self.iter().next()
    }

    pub fn iter(&self) -> impl Iterator<Item = AttemptId> {
        self.line.values().copied()
    }

    pub fn contains(&self, id: AttemptId) -> bool {
        self.tickets.contains_key(&id)
    }

    /// One that waits already keeps its place.
    pub fn join(&mut self, id: AttemptId) {
        self.issued += 1;
        self.line
            .insert(*self.tickets.entry(id).or_insert(self.issued), id);
    }

    /// Says whether it was waiting.
    pub fn leave(&mut self, id: AttemptId) -> bool {
        self.tickets
            .remove(&id)
            .and_then(|ticket| self.line.remove(&ticket))
            .is_some()
    }
}
