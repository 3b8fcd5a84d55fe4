//! Once a task has ended: which attempts are to be undone, and which parts of the tree are not yet clear of them.

use crate::machine::event::ChildNo;
use crate::machine::state::Chore;
use crate::machine::state::child::Attempt;
use crate::machine::state::tree::Slot;
use crate::machine::{AttemptId, Child, Outcome, RunNo, State, StepEnd};

impl State {
    /// Brings the books in line with a child, or with the one that it undoes.
    pub(super) fn reckon(&mut self, number: ChildNo) {
        let child = self.child(number);
        let child = child.undoes.map_or(child, |of| self.child(of.child));
        if !child.undoable || self.ending.is_none() {
            return;
        }
        // Until every attempt has closed, it is not known which of them are the same work.
        let is_open = child.attempts.iter().any(Attempt::is_open);
        let ids = (1..=child.attempts.len()).map(|attempt| AttemptId {
            child: child.number,
            number: attempt,
        });
        let owed: Vec<_> = ids
            .map(|id| (id, !is_open && self.is_owed(child, id)))
            .collect();
        let is_undoing = child
            .attempts
            .iter()
            .filter_map(|attempt| attempt.undo)
            .any(|undo| self.child(undo).verdict.is_none());
        let is_debtor = is_open || is_undoing || owed.iter().any(|(_, is_owed)| *is_owed);

        let (number, run) = (child.number, child.run);
        for (id, is_owed) in owed {
            if is_owed {
                self.runs[run.0].owed.insert(id)
            } else {
                self.runs[run.0].owed.remove(&id)
            };
        }
        self.pending.agenda.insert(Chore::Run(run));
        if std::mem::replace(&mut self.children[number.0].is_debtor, is_debtor) != is_debtor {
            self.count_debtor(run, if is_debtor { 1 } else { -1 });
        }
    }

    fn is_owed(&self, child: &Child, id: AttemptId) -> bool {
        let (attempt, later) = (&child.attempts[id.number - 1], &child.attempts[id.number..]);
        // An agent that honours the idempotency key answers a later attempt with the task of an earlier one.
        let is_same = |other: &Attempt| {
            other.completed && other.remote.is_some() && other.remote == attempt.remote
        };
        let is_repeated = later.iter().any(is_same);
        attempt.completed
            && attempt.undo.is_none()
            && !is_repeated
            && !(later.is_empty() && self.is_used(child))
    }

    /// The attempts whose work stands in this child's slot, because the task has used their results.
    pub(in crate::machine) fn standing_in_slot_of(&self, number: ChildNo) -> Vec<AttemptId> {
        let child = self.child(number);
        let children = self.run(child.run).slots[child.slot]
            .children()
            .iter()
            .map(|other| self.child(*other));
        children
            .filter(|other| self.is_used(other))
            .map(Child::last_attempt)
            .collect()
    }

    /// Whether the child's result filled its slot, and everything around that slot came to a good end.
    fn is_used(&self, child: &Child) -> bool {
        let fills = match &self.run(child.run).slots[child.slot] {
            Slot::Panel(panel) => panel
                .filling
                .as_ref()
                .is_some_and(|filling| filling.children().contains(&child.number)),
            _ => child.is_accepted(),
        };
        let around = std::iter::successors(Some((child.run, child.slot)), |(run, _)| {
            self.frame(self.run(*run).frame).parent
        });
        let mut ends = around.map(|(run, slot)| {
            let run = self.run(run);
            let verdicts = [
                self.verdict(&run.slots[slot]),
                self.frame(run.frame).verdict.as_ref(),
            ];
            run.end.is_some_and(|(end, _)| end == StepEnd::Completed)
                && verdicts.iter().all(|verdict| {
                    verdict.is_some_and(|verdict| verdict.outcome == Outcome::Accepted)
                })
        });
        fills && ends.all(|is_good| is_good)
    }

    /// Whatever becomes clear may let the work before it be undone.
    fn count_debtor(&mut self, mut number: RunNo, change: isize) {
        loop {
            let run = &mut self.runs[number.0];
            let frame = &mut self.frames[run.frame.0];
            run.debtors = run.debtors.saturating_add_signed(change);
            frame.debtors = frame.debtors.saturating_add_signed(change);
            self.pending
                .agenda
                .extend((run.debtors == 0).then_some(Chore::Frame(run.frame)));
            let Some((parent, slot)) = frame.parent else {
                return;
            };
            self.pending
                .agenda
                .extend((frame.debtors == 0).then_some(Chore::Slot(parent, slot)));
            number = parent;
        }
    }
}
