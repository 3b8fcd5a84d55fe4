//! What a task has spent at each agent, and what it needs of people. Both are kept up to date as
//! its events are folded, and are stored in its row of the ledger, where reports read them.

use crate::machine::event::ChildNo;
use crate::machine::{Need, Outcome};
use muster_base::AgentName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Numbers of tokens, as an agent reports them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Tokens")]
pub struct TokenCounts {
    pub input: u64,
    pub output: u64,
}

/// Totals over the attempts at one agent that have ended. It is stored as a list of numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent {
    /// The time that all the attempts took.
    pub total_ms: u64,
    /// The time that the longest attempt took.
    pub longest_ms: u64,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    /// Answers that passed their schema, and then failed one of their step's checks.
    pub(crate) valid_but_rejected: u64,
    unresolved: u64,

    // The number of attempts with each outcome.
    accepted: u64,
    invalid: u64,
    failed: u64,
    timed_out: u64,
    canceled: u64,
    unknown: u64,
    lost: u64,
}

const COLUMN_COUNT: usize = 13;

impl Spent {
    /// Every field, in the stored order, which must not change. Trailing zeros are not stored, so
    /// the fields that are seldom zero come first.
    fn columns_mut(&mut self) -> [&mut u64; COLUMN_COUNT] {
        [
            &mut self.accepted,
            &mut self.total_ms,
            &mut self.longest_ms,
            &mut self.input_tokens,
            &mut self.output_tokens,
            &mut self.valid_but_rejected,
            &mut self.unresolved,
            &mut self.invalid,
            &mut self.failed,
            &mut self.timed_out,
            &mut self.canceled,
            &mut self.unknown,
            &mut self.lost,
        ]
    }

    fn columns(mut self) -> [u64; COLUMN_COUNT] {
        self.columns_mut().map(|column| *column)
    }

    fn from_columns(stored: &[u64]) -> Self {
        let mut spent = Self::default();
        for (column, value) in spent.columns_mut().into_iter().zip(stored) {
            *column = *value;
        }
        spent
    }

    /// Reads the spending at each agent from the JSON in a task's row, such as
    /// `{"writer": [1, 250, 250]}`. Text that cannot be read counts as no spending.
    pub fn read(json: &str) -> impl Iterator<Item = (&str, Self)> {
        let rows: BTreeMap<&str, Vec<u64>> = serde_json::from_str(json).unwrap_or_default();
        rows.into_iter()
            .map(|(agent, row)| (agent, Self::from_columns(&row)))
    }

    /// The number of attempts with each outcome that an attempt can have.
    pub fn outcomes(&self) -> impl Iterator<Item = (Outcome, u64)> {
        [
            (Outcome::Accepted, self.accepted),
            (Outcome::Invalid, self.invalid),
            (Outcome::Failed, self.failed),
            (Outcome::TimedOut, self.timed_out),
            (Outcome::Canceled, self.canceled),
            (Outcome::Unknown, self.unknown),
            (Outcome::Lost, self.lost),
        ]
        .into_iter()
    }

    pub(crate) fn count_outcome(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Accepted => self.accepted += 1,
            Outcome::Invalid => self.invalid += 1,
            Outcome::Failed => self.failed += 1,
            Outcome::TimedOut => self.timed_out += 1,
            Outcome::Canceled => self.canceled += 1,
            Outcome::Unknown => self.unknown += 1,
            Outcome::Lost => self.lost += 1,
            // Only a slot ends in conflict.
            Outcome::Conflict => {}
        }
    }

    /// The number of attempts, whatever their outcome.
    pub fn calls(&self) -> u64 {
        self.outcomes().map(|(_, calls)| calls).sum()
    }

    pub fn accepted(&self) -> u64 {
        self.accepted
    }

    /// Answers that passed their schema, whether or not they then passed their step's checks.
    pub fn valid(&self) -> u64 {
        self.accepted + self.valid_but_rejected
    }

    /// Children whose work waits for an operator to resolve it.
    pub fn unresolved(&self) -> u64 {
        self.unresolved
    }

    pub fn tokens(&self) -> TokenCounts {
        TokenCounts {
            input: self.input_tokens,
            output: self.output_tokens,
        }
    }

    /// Sums every field, except that `longest_ms` becomes the greater of the two.
    pub fn add(&mut self, other: &Self) {
        let longest_ms = self.longest_ms.max(other.longest_ms);
        for (sum, addend) in self.columns_mut().into_iter().zip(other.columns()) {
            *sum = sum.saturating_add(addend);
        }
        self.longest_ms = longest_ms;
    }
}

/// Serializes as the stored list of numbers, without its trailing zeros.
pub(crate) struct StoredSpent(Spent);

impl Serialize for StoredSpent {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let columns = self.0.columns();
        let last_nonzero = columns.iter().rposition(|value| *value > 0);
        let length = last_nonzero.map_or(0, |last| last + 1);
        columns[..length].serialize(serializer)
    }
}

/// A task's running totals.
#[derive(Debug, Default)]
pub(crate) struct Totals {
    /// A list, since a task calls few agents.
    spent: Vec<(AgentName, Spent)>,
    /// What each child needs of a person. Approvals are not among these.
    pub needs: BTreeMap<ChildNo, Need>,
    /// How many entries of `needs` have each value, indexed by that value.
    need_counts: [u32; Need::ALL.len()],
}

impl Totals {
    /// The spending at the agent, which is added to the list if it is new.
    pub(crate) fn spent_at(&mut self, agent: &AgentName) -> &mut Spent {
        let position = match self.spent.iter().position(|(known, _)| known == agent) {
            Some(position) => position,
            None => {
                self.spent.push((agent.clone(), Spent::default()));
                self.spent.len() - 1
            }
        };
        let (_, spent) = &mut self.spent[position];
        spent
    }

    /// The spending at each agent, ready to be serialized.
    pub(crate) fn stored_spending(&self) -> BTreeMap<&AgentName, StoredSpent> {
        self.spent
            .iter()
            .map(|(agent, spent)| (agent, StoredSpent(*spent)))
            .collect()
    }

    pub(crate) fn any_child_has(&self, need: Need) -> bool {
        self.need_counts[need as usize] > 0
    }

    /// Replaces what the child, which is at this agent, needs of a person.
    pub(crate) fn set_need(&mut self, child: ChildNo, agent: &AgentName, need: Option<Need>) {
        if let Some(old) = self.needs.remove(&child) {
            self.adjust_need_count(old, agent, -1);
        }
        if let Some(new) = need {
            self.needs.insert(child, new);
            self.adjust_need_count(new, agent, 1);
        }
    }

    fn adjust_need_count(&mut self, need: Need, agent: &AgentName, change: i32) {
        let count = &mut self.need_counts[need as usize];
        *count = count.saturating_add_signed(change);
        // Each of the other needs that a child can have is for a resolution.
        if need != Need::Question {
            let spent = self.spent_at(agent);
            spent.unresolved = spent.unresolved.saturating_add_signed(change.into());
        }
    }
}

impl Need {
    pub const ALL: [Self; 5] = [
        Self::Approval,
        Self::Question,
        Self::Unknown,
        Self::FailedUndo,
        Self::Damaged,
    ];

    /// A bit that a task's row stores beside those of its needs: the task has a child that asks a
    /// question, and not only an `ask` step.
    pub const CHILD_QUESTION_BIT: u8 = 1 << 5;
    /// Likewise: the task is paused.
    pub const PAUSED_BIT: u8 = 1 << 6;

    /// Its bit in the set of needs that a task's row stores.
    pub fn bit(self) -> u8 {
        1 << self as u8
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use muster_base::to_json;

    #[test]
    fn spending_keeps_its_stored_order() {
        let (_, spent) = Spent::read(r#"{"a": [1,2,3,4,5,6,7,8,9,10,11,12,13]}"#)
            .next()
            .unwrap();
        let expected = Spent {
            accepted: 1,
            total_ms: 2,
            longest_ms: 3,
            input_tokens: 4,
            output_tokens: 5,
            valid_but_rejected: 6,
            unresolved: 7,
            invalid: 8,
            failed: 9,
            timed_out: 10,
            canceled: 11,
            unknown: 12,
            lost: 13,
        };
        assert_eq!(spent, expected);
        let short = StoredSpent(Spent::from_columns(&[0, 2, 3, 0]));
        assert_eq!(to_json(&short), "[0,2,3]");
    }
}
