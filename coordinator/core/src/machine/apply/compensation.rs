//! Tracks, once a task has ended, which of its attempts are still to be undone.
//!
//! Each run lists its attempts whose undo is yet to start. Each run and frame also counts the
//! children inside it, at any depth, that may still need an undo. `decide` reads the counts to undo
//! work in reverse order: a step's undos start only when every step built on it is down to zero.

use super::Fold;
use crate::machine::event::ChildNo;
use crate::machine::state::AgendaItem;
use crate::machine::state::child::Attempt;
use crate::machine::{AttemptId, RunNo};

impl Fold<'_> {
    /// Updates the lists and counts after a change to the child. If the child is an undo, they are
    /// updated for the child whose work it undoes.
    pub(super) fn update_compensation(&mut self, changed: ChildNo) {
        let undone = self.state.child(changed).undoes;
        let number = undone.map_or(changed, |attempt| attempt.child);
        let child = self.state.child(number);
        if !child.undoable || self.state.ending.is_none() {
            return;
        }
        let run = child.run;
        let attempt_count = child.attempts.len();
        // Until every attempt has closed, it is not known which of them are the same work.
        let has_open_attempt = child.attempts.iter().any(Attempt::is_open);
        let mut undos = child.attempts.iter().filter_map(|attempt| attempt.undo);
        let is_being_undone = undos.any(|undo| self.state.child(undo).verdict.is_none());

        let mut may_need_undo = has_open_attempt || is_being_undone;
        for attempt in 1..=attempt_count {
            let id = AttemptId {
                child: number,
                number: attempt,
            };
            if !has_open_attempt && self.state.undos().is_needed_for(id) {
                self.state.runs[run.0].attempts_to_undo.insert(id);
                may_need_undo = true;
            } else {
                self.state.runs[run.0].attempts_to_undo.remove(&id);
            }
        }
        self.state.pending.agenda.insert(AgendaItem::Run(run));

        let child = &mut self.state.children[number.0];
        if child.may_need_undo != may_need_undo {
            child.may_need_undo = may_need_undo;
            self.adjust_undo_counts(run, if may_need_undo { 1 } else { -1 });
        }
    }

    /// Adds `change` to the counts of the run and of everything around it. A count that reaches
    /// zero may let earlier work be undone, so the enclosing frame or slot goes on the agenda.
    fn adjust_undo_counts(&mut self, mut number: RunNo, change: isize) {
        let agenda = &mut self.state.pending.agenda;
        loop {
            let run = &mut self.state.runs[number.0];
            run.children_to_undo = run.children_to_undo.saturating_add_signed(change);
            if run.children_to_undo == 0 {
                agenda.insert(AgendaItem::Frame(run.frame));
            }
            let frame = &mut self.state.frames[run.frame.0];
            frame.children_to_undo = frame.children_to_undo.saturating_add_signed(change);
            let Some(parent) = frame.parent else {
                return;
            };
            if frame.children_to_undo == 0 {
                agenda.insert(AgendaItem::Slot(parent));
            }
            number = parent.run;
        }
    }
}
