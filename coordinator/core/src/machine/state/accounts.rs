//! What a task has spent at each agent, and what it needs of people. Both are kept up as its events are folded.

use crate::machine::event::ChildNo;
use crate::machine::{Child, EventKind, Ignored, Need, Outcome, State, Wait};
use muster_base::{AgentName, Moment, to_json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// As an agent reports them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

/// The attempts at one agent that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent([u64; COLUMNS]);

/// Positions in [`Spent`], which are stored. Those that are seldom 0 come first.
const ACCEPTED: usize = 0;
const MS: usize = 1;
const LONGEST_MS: usize = 2;
const INPUT_TOKENS: usize = 3;
const OUTPUT_TOKENS: usize = 4;
const ONLY_VALID: usize = 5;
const UNRESOLVED: usize = 6;
const OUTCOMES: [(Outcome, usize); 7] = [
    (Outcome::Accepted, ACCEPTED),
    (Outcome::Invalid, 7),
    (Outcome::Failed, 8),
    (Outcome::TimedOut, 9),
    (Outcome::Canceled, 10),
    (Outcome::Unknown, 11),
    (Outcome::Lost, 12),
];
const COLUMNS: usize = 13;

impl Spent {
    pub fn outcomes(&self) -> impl Iterator<Item = (Outcome, u64)> {
        OUTCOMES
            .into_iter()
            .map(|(outcome, column)| (outcome, self.0[column]))
    }

    pub fn calls(&self) -> u64 {
        self.outcomes().map(|(_, calls)| calls).sum()
    }

    pub fn accepted(&self) -> u64 {
        self.0[ACCEPTED]
    }

    /// Answers that passed their schema, whether or not they then passed their step's checks.
    pub fn valid(&self) -> u64 {
        self.0[ACCEPTED] + self.0[ONLY_VALID]
    }

    /// Children whose work waits for an operator's word.
    pub fn unresolved(&self) -> u64 {
        self.0[UNRESOLVED]
    }

    /// In all, and of the longest attempt.
    pub fn milliseconds(&self) -> (u64, u64) {
        (self.0[MS], self.0[LONGEST_MS])
    }

    pub fn tokens(&self) -> Tokens {
        Tokens {
            input: self.0[INPUT_TOKENS],
            output: self.0[OUTPUT_TOKENS],
        }
    }

    pub fn add(&mut self, more: &Self) {
        for (column, (sum, more)) in self.0.iter_mut().zip(more.0).enumerate() {
            *sum = if column == LONGEST_MS {
                more.max(*sum)
            } else {
                sum.saturating_add(more)
            };
        }
    }

    /// Reads what [`State::spending`] wrote.
    pub fn read(text: &str) -> impl Iterator<Item = (&str, Self)> {
        let rows: BTreeMap<&str, Vec<u64>> = serde_json::from_str(text).unwrap_or_default();
        rows.into_iter().map(|(agent, row)| {
            (
                agent,
                Self(std::array::from_fn(|at| *row.get(at).unwrap_or(&0))),
            )
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Accounts {
    spent: Vec<(AgentName, Spent)>,
    /// Approvals are not among these.
    needy: BTreeMap<ChildNo, Need>,
    counts: [u32; Need::ALL.len()],
}

impl Accounts {
    fn at(&mut self, agent: &AgentName) -> &mut Spent {
        let position = self
            .spent
            .iter()
            .position(|(known, _)| known == agent)
            .unwrap_or_else(|| {
                self.spent.push((agent.clone(), Spent::default()));
                self.spent.len() - 1
            });
        &mut self.spent[position].1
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

    /// Its place in [`State::needs`], which is stored.
    pub fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl State {
    /// Follows the folding of a fact about the child.
    pub(crate) fn account_for(&mut self, child: ChildNo, at: Moment, fact: &EventKind) {
        let mut more = Spent::default();
        if let EventKind::AttemptEnded {
            attempt,
            outcome,
            ref payload,
            ..
        } = *fact
        {
            let took = self
                .attempt(attempt)
                .map_or(0, |attempt| at.since(attempt.began).as_millis() as u64);
            OUTCOMES
                .iter()
                .filter(|(known, _)| *known == outcome)
                .for_each(|(_, column)| more.0[*column] = 1);
            (more.0[MS], more.0[LONGEST_MS], more.0[ONLY_VALID]) =
                (took, took, payload.valid.into());
        }
        if let Some(tokens) = fact.tokens().filter(|_| {
            !matches!(
                fact,
                EventKind::AnswerIgnored {
                    why: Ignored::Duplicate,
                    ..
                }
            )
        }) {
            (more.0[INPUT_TOKENS], more.0[OUTPUT_TOKENS]) = (tokens.input, tokens.output);
        }
        if more != Spent::default() {
            self.accounts.at(&self.children[child.0].agent).add(&more);
        }
        self.note_need(child);
        if let Some(work) = self.child(child).undoes {
            self.note_need(work.child);
        }
    }

    fn note_need(&mut self, child: ChildNo) {
        let new = self.need_of(self.child(child));
        let (accounts, agent) = (&mut self.accounts, &self.children[child.0].agent);
        let old = if let Some(need) = new {
            accounts.needy.insert(child, need)
        } else {
            accounts.needy.remove(&child)
        };
        for (need, change) in old.zip(Some(-1)).into_iter().chain(new.zip(Some(1))) {
            accounts.counts[need as usize] =
                accounts.counts[need as usize].saturating_add_signed(change);
            if need != Need::Question {
                let unresolved = &mut accounts.at(agent).0[UNRESOLVED];
                *unresolved = unresolved.saturating_add_signed(change.into());
            }
        }
    }

    fn need_of(&self, child: &Child) -> Option<Need> {
        let last = child.last_attempt();
        if self.is_resolvable(last) {
            return Some(if child.undoes.is_some() {
                Need::FailedUndo
            } else {
                Need::Unknown
            });
        }
        (self.waits.contains(last) && self.wait_of(last) != Wait::Resolution)
            .then_some(Need::Question)
    }

    /// The bit of each [`Need`] that it has.
    pub fn needs(&self) -> u8 {
        let has = |need: &Need| match need {
            Need::Approval => !self.pending.approvals.is_empty(),
            other => self.accounts.counts[*other as usize] > 0,
        };
        Need::ALL.into_iter().filter(has).map(Need::bit).sum()
    }

    /// The children that need a person, and what for.
    pub fn needy(&self) -> impl Iterator<Item = (ChildNo, Need)> {
        let approvals = self
            .pending
            .approvals
            .iter()
            .map(|number| (self.approval(*number).child, Need::Approval));
        approvals.chain(
            self.accounts
                .needy
                .iter()
                .map(|(child, need)| (*child, *need)),
        )
    }

    pub fn need_for(&self, child: ChildNo) -> Option<Need> {
        self.accounts.needy.get(&child).copied()
    }

    /// What it has spent, as its row in the ledger keeps that. Trailing zeros are left out.
    pub fn spending(&self) -> Option<String> {
        fn row((agent, Spent(all)): &(AgentName, Spent)) -> (&AgentName, &[u64]) {
            (
                agent,
                &all[..all
                    .iter()
                    .rposition(|number| *number > 0)
                    .map_or(0, |last| last + 1)],
            )
        }
        let rows: BTreeMap<_, _> = self.accounts.spent.iter().map(row).collect();
        (!rows.is_empty()).then(|| to_json(&rows))
    }
}
