//! The queue of attempts that wait for a person, for a reply or for a resolution.

use crate::machine::AttemptId;
use std::collections::BTreeMap;

/// The attempts that wait for a person, oldest first. Callers are shown the question of the first.
#[derive(Debug, Default)]
pub struct PersonWaits {
    /// Each attempt gets a ticket when it joins, so that it can leave from anywhere in the queue.
    by_ticket: BTreeMap<usize, AttemptId>,
    tickets: BTreeMap<AttemptId, usize>,
    last_ticket: usize,
    /// A question that callers were shown has gone away unanswered. So the next reply that names no
    /// question may have been meant for that one.
    pub was_withdrawn: bool,
}

impl PersonWaits {
    pub fn first(&self) -> Option<AttemptId> {
        self.iter().next()
    }

    pub fn iter(&self) -> impl Iterator<Item = AttemptId> {
        self.by_ticket.values().copied()
    }

    pub fn contains(&self, id: AttemptId) -> bool {
        self.tickets.contains_key(&id)
    }

    /// Adds the attempt at the back. One that is waiting already keeps its position.
    pub(crate) fn push(&mut self, id: AttemptId) {
        self.last_ticket += 1;
        let ticket = *self.tickets.entry(id).or_insert(self.last_ticket);
        self.by_ticket.insert(ticket, id);
    }

    /// Returns whether the attempt was waiting.
    pub(crate) fn remove(&mut self, id: AttemptId) -> bool {
        let Some(ticket) = self.tickets.remove(&id) else {
            return false;
        };
        self.by_ticket.remove(&ticket);
        true
    }
}
