//! Once a task has ended: undoes the work that is owed, each piece after all that was built on it.

use crate::machine::decide::Decision;
use crate::machine::event::ChildNo;
use crate::machine::state::Chore;
use crate::machine::{AttemptId, EventKind, Outcome, RunNo};
use crate::plan::Call;

impl Decision<'_> {
    /// A frame passes the word on to its runs, and a run to its slots and their frames, wherever there are debtors.
    pub(in crate::machine::decide) fn unwind(&mut self, chore: Chore) {
        let state = &*self.state;
        let next: Vec<_> = match chore {
            Chore::Frame(frame) => state
                .frame(frame)
                .runs
                .values()
                .filter(|run| state.run(**run).debtors > 0)
                .map(|run| Chore::Run(*run))
                .collect(),
            Chore::Slot(run, slot) => self.last_in_debt(run, slot).into_iter().collect(),
            Chore::Approval(_) => return,
            Chore::Run(run) if state.run(run).debtors == 0 || !self.is_released(run) => return,
            Chore::Run(run) => match state.step_of(self.program, run).call() {
                Some(call) => return self.start_undos(run, call),
                None => (0..state.run(run).slots.len())
                    .filter_map(|slot| self.last_in_debt(run, slot))
                    .collect(),
            },
        };
        self.state.pending.agenda.extend(next);
    }

    fn last_in_debt(&self, run: RunNo, slot: usize) -> Option<Chore> {
        let frames = self.state.run(run).slots[slot].frames().iter();
        frames
            .rev()
            .find(|frame| self.state.frame(**frame).debtors > 0)
            .map(|frame| Chore::Frame(*frame))
    }

    /// Whether nothing that came after the run, or after anything around it, still has debtors.
    fn is_released(&self, number: RunNo) -> bool {
        let (state, run) = (&*self.state, self.state.run(number));
        let frame = state.frame(run.frame);
        // A run begins after all that it depends on, so one pass in that order finds its dependants' dependants too.
        let mut later: Vec<_> = frame
            .runs
            .values()
            .copied()
            .filter(|other| *other > number)
            .collect();
        later.sort();
        let mut built_on = vec![&run.step];
        for other in later {
            if state
                .step_of(self.program, other)
                .after
                .iter()
                .any(|dependency| built_on.contains(&&dependency.step))
            {
                if state.run(other).debtors > 0 {
                    return false;
                }
                built_on.push(&state.run(other).step);
            }
        }
        frame.parent.is_none_or(|(parent, slot)| {
            self.last_in_debt(parent, slot) == Some(Chore::Frame(run.frame))
                && self.is_released(parent)
        })
    }

    fn start_undos(&mut self, run: RunNo, call: &Call) {
        let concurrency = self.state.step_of(self.program, run).concurrency;
        let named = call
            .undo
            .as_ref()
            .and_then(|undo| undo.call()?.only_agent());
        while let Some(of) = self.state.run(run).owed.last().copied()
            && self.state.run(run).undoing < concurrency
            && !self.is_spent()
        {
            let (child, agent) = (
                ChildNo(self.state.children.len()),
                named.unwrap_or(&self.state.child(of.child).agent).clone(),
            );
            self.emit(EventKind::UndoStarted { child, of, agent });
            match self.reason_to_withhold(child, of) {
                Some(why) => self.end_child(child, Outcome::Canceled, &why),
                None => self.send_or_queue(AttemptId { child, number: 1 }, None),
            }
        }
    }
}
