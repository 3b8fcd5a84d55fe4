//! The queue of what waits for a person, for a reply or for a resolution.

use crate::machine::{AttemptId, WaitNo};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Something that waits for a person. It is stored as the key `attempt` or `wait` of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Waiter {
    #[serde(rename = "attempt")]
    Attempt(AttemptId),
    /// An `ask` step.
    #[serde(rename = "wait")]
    Step(WaitNo),
}

impl Waiter {
    pub fn attempt(self) -> Option<AttemptId> {
        match self {
            Self::Attempt(id) => Some(id),
            Self::Step(_) => None,
        }
    }
}

impl From<AttemptId> for Waiter {
    fn from(id: AttemptId) -> Self {
        Self::Attempt(id)
    }
}

impl From<WaitNo> for Waiter {
    fn from(number: WaitNo) -> Self {
        Self::Step(number)
    }
}

/// The attempts and steps that wait for a person, oldest first. Callers are shown the question of
/// the first.
#[derive(Debug, Default)]
pub struct PersonWaits {
    /// Each gets a ticket when it joins, so that it can leave from anywhere in the queue.
    by_ticket: BTreeMap<usize, Waiter>,
    tickets: BTreeMap<Waiter, usize>,
    last_ticket: usize,
    /// A question that callers were shown has gone away unanswered. So the next reply that names no
    /// question may have been meant for that one.
    pub was_withdrawn: bool,
}

impl PersonWaits {
    pub fn first(&self) -> Option<Waiter> {
        self.iter().next()
    }

    pub fn iter(&self) -> impl Iterator<Item = Waiter> {
        self.by_ticket.values().copied()
    }

    pub fn count(&self) -> usize {
        self.tickets.len()
    }

    pub fn contains(&self, waiter: impl Into<Waiter>) -> bool {
        self.tickets.contains_key(&waiter.into())
    }

    /// Whether an `ask` step is among them.
    pub(crate) fn has_step(&self) -> bool {
        let first_step = Waiter::Step(WaitNo(0));
        self.tickets.range(first_step..).next().is_some()
    }

    /// Adds it at the back. One that is waiting already keeps its position.
    pub(crate) fn push(&mut self, waiter: impl Into<Waiter>) {
        let waiter = waiter.into();
        self.last_ticket += 1;
        let ticket = *self.tickets.entry(waiter).or_insert(self.last_ticket);
        self.by_ticket.insert(ticket, waiter);
    }

    /// Returns whether it was waiting.
    pub(crate) fn remove(&mut self, waiter: impl Into<Waiter>) -> bool {
        let Some(ticket) = self.tickets.remove(&waiter.into()) else {
            return false;
        };
        self.by_ticket.remove(&ticket);
        true
    }
}
