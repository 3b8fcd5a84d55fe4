//! What a task has spent, and what it needs of people.

use crate::machine::event::ChildNo;
use crate::machine::{Need, State};
use muster_base::to_json;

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

    /// What the task has spent at each agent, as its row in the ledger stores that. `None` if it
    /// has no child. [`Spent::read`](crate::machine::Spent::read) reads it back.
    pub fn spending_json(self) -> Option<String> {
        let by_agent = self.state.totals.stored_spending();
        (!by_agent.is_empty()).then(|| to_json(&by_agent))
    }
}
