//! What a task has spent, which versions it is on, and what it needs of people.

use crate::machine::event::ChildNo;
use crate::machine::row::StoredAccounts;
use crate::machine::{Need, State, TaskVersions};
use crate::plan::Program;
use muster_base::{AgentName, PinId, to_json};
use std::collections::BTreeSet;

/// Reads a task's running totals.
#[derive(Clone, Copy)]
pub struct Accounts<'a> {
    pub(super) state: &'a State,
}

impl Accounts<'_> {
    /// The set of the task's needs, with one [bit](Need::bit) for each. It has
    /// [`Need::CHILD_QUESTION_BIT`] and [`Need::PAUSED_BIT`] too, where they apply.
    pub fn need_bits(self) -> u8 {
        let has_need = |need: &Need| match need {
            Need::Approval => !self.state.pending.approvals.is_empty(),
            Need::Question if self.state.waits.has_step() => true,
            other => self.state.totals.any_child_has(*other),
        };
        let mut bits: u8 = Need::ALL.into_iter().filter(has_need).map(Need::bit).sum();
        if self.state.totals.any_child_has(Need::Question) {
            bits |= Need::CHILD_QUESTION_BIT;
        }
        if self.state.pause.is_some() && !self.state.settled {
            bits |= Need::PAUSED_BIT;
        }
        bits
    }

    /// The children that need a person, and what for. Approvals come first.
    pub fn children_with_needs(self) -> impl Iterator<Item = (ChildNo, Need)> {
        let state = self.state;
        let approvals = state.pending.approvals.iter();
        let approvals = approvals.map(|number| (state.approval(*number).child, Need::Approval));
        let others = state.totals.needs.iter();
        approvals.chain(others.map(|(child, need)| (*child, *need)))
    }

    /// What the child needs of a person, other than an approval.
    pub fn need_of(self, child: ChildNo) -> Option<Need> {
        self.state.totals.needs.get(&child).copied()
    }

    /// The versions that the task is on and what it has spent, as its row in the ledger stores
    /// them. [`TaskVersions`] and [`PinSpending`](crate::machine::PinSpending) read that back.
    pub fn for_row(self, program: &Program) -> String {
        to_json(&StoredAccounts {
            versions: self.versions(program),
            spending: self.state.totals.stored_spending(),
        })
    }

    /// The pin of each attempt at the agent, in the order of the children, without repeats in a row.
    pub fn pins_used(self, agent: &AgentName) -> Vec<PinId> {
        let children = self.state.children.iter();
        let at_agent = children.filter(|child| child.agent == *agent);
        let attempts = at_agent.flat_map(|child| child.attempts.iter());
        let mut pins: Vec<_> = attempts.map(|attempt| attempt.pin).collect();
        pins.dedup();
        pins
    }

    /// The plans and the pins that the task is on.
    pub fn versions(self, program: &Program) -> TaskVersions {
        let state = self.state;
        let digests = std::iter::once(&state.plan.digest).chain(state.nested.values());
        let accounts = state.totals.accounts.iter();
        let busy = accounts.filter(|account| account.open_attempts > 0);
        TaskVersions {
            plans: digests.map(|digest| (*digest).into()).collect(),
            pins: state.pins.values().copied().collect(),
            busy_pins: busy.map(|account| account.pin).collect(),
            undo_pins: self.undo_pins(program),
        }
    }

    /// An undo goes to the version that did the work if it can, and otherwise to the task's own.
    /// Once the task has settled, only a resolution can start one.
    fn undo_pins(self, program: &Program) -> Vec<PinId> {
        let state = self.state;
        if !state.settled {
            let accounts = state.totals.accounts.iter();
            let with_work = accounts.filter(|account| account.has_undoable_work);
            return with_work.map(|account| account.pin).collect();
        }
        let mut pins = BTreeSet::new();
        for number in state.totals.unresolved.keys() {
            let worker = state.child(state.child(*number).work().worker);
            if !worker.undoable {
                continue;
            }
            let (_, call) = state.steps().work_of(program, worker.number);
            let agent = call.agent_that_undoes(&worker.agent);
            pins.extend(state.pins.get(agent).copied());
            if *agent == worker.agent {
                pins.extend(worker.attempts.iter().map(|attempt| attempt.pin));
            }
        }
        pins.into_iter().collect()
    }
}
