//! What a task has spent, which versions it is on, and what it needs of people.

use crate::machine::event::ChildNo;
use crate::machine::row::StoredAccounts;
use crate::machine::{Need, State, TaskVersions};
use crate::plan::Program;
use muster_base::{PinId, to_json};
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

    fn versions(self, program: &Program) -> TaskVersions {
        let state = self.state;
        let digests = std::iter::once(&state.plan.digest).chain(state.nested.values());
        let accounts = state.totals.accounts.iter();
        let busy = accounts.filter(|account| account.open_attempts > 0);
        TaskVersions {
            plans: digests.map(|digest| (*digest).into()).collect(),
            pins: state.pins.values().copied().collect(),
            busy_pins: busy.map(|account| account.pin).collect(),
            undo_pins: self.pins_for_late_undos(program),
        }
    }

    /// Where a settled task would send an undo, if an operator said that unresolved work happened,
    /// or that an undo did not.
    fn pins_for_late_undos(self, program: &Program) -> Vec<PinId> {
        let state = self.state;
        if !state.settled {
            return Vec::new();
        }
        let mut pins: BTreeSet<&PinId> = BTreeSet::new();
        for number in state.totals.unresolved.keys() {
            let child = state.child(*number);
            if child.undoes.is_some() {
                pins.extend(state.pins.get(&child.agent));
            } else if child.undoable {
                let (_, call) = state.steps().work_of(program, *number);
                pins.extend(state.pins.get(call.agent_that_undoes(&child.agent)));
            }
        }
        pins.into_iter().copied().collect()
    }
}
