//! Starts undos in reverse order: work is undone only after everything that was built on it.
//!
//! Each run and frame counts the children in it whose compensation is *outstanding*, which means
//! that they have work to undo or may yet come to have some. The agenda goes down the tree only
//! where that count is not zero.

use crate::machine::decide::Decider;
use crate::machine::event::{ChildNo, FrameNo};
use crate::machine::state::AgendaItem;
use crate::machine::{AttemptId, EventKind, Outcome, RunNo, SlotId};
use crate::plan::Call;

impl Decider<'_> {
    /// Does an agenda item of a task that has ended. A frame puts its runs on the agenda. A run starts its
    /// undos if it is a call, and otherwise puts its slots' frames on the agenda.
    pub(crate) fn advance_undos(&mut self, item: AgendaItem) {
        match item {
            AgendaItem::Frame(frame) => {
                let runs = self.state.frame(frame).runs.values().copied();
                let outstanding: Vec<_> = runs
                    .filter(|run| self.has_outstanding_undos(*run))
                    .map(AgendaItem::Run)
                    .collect();
                self.state.pending.agenda.extend(outstanding);
            }
            AgendaItem::Slot(SlotId { run, slot }) => self.schedule_undos_in_slot(run, slot),
            AgendaItem::Run(run) => {
                if !self.has_outstanding_undos(run) || !self.is_ready_to_undo(run) {
                    return;
                }
                if let Some(call) = self.state.steps().step_of(self.program, run).call() {
                    return self.start_undos(run, call);
                }
                for slot in 0..self.state.run(run).slots.len() {
                    self.schedule_undos_in_slot(run, slot);
                }
            }
            AgendaItem::Approval(_) | AgendaItem::Wait(_) => {}
        }
    }

    fn has_outstanding_undos(&self, run: RunNo) -> bool {
        self.state.run(run).children_to_undo > 0
    }

    fn schedule_undos_in_slot(&mut self, run: RunNo, slot: usize) {
        if let Some(frame) = self.next_frame_to_undo(run, slot) {
            self.state.pending.agenda.insert(AgendaItem::Frame(frame));
        }
    }

    /// The slot's last frame with outstanding undos. So the rounds of a repeat are undone
    /// backwards.
    fn next_frame_to_undo(&self, run: RunNo, slot: usize) -> Option<FrameNo> {
        let mut frames = self.state.run(run).slots[slot].frames().iter().copied();
        frames.rfind(|frame| self.state.frame(*frame).children_to_undo > 0)
    }

    /// Whether everything that was built on the run, or on anything around it, has been undone.
    fn is_ready_to_undo(&self, run: RunNo) -> bool {
        if self.has_dependant_with_outstanding_undos(run) {
            return false;
        }
        let frame = self.state.run(run).frame;
        let Some(SlotId { run, slot }) = self.state.frame(frame).parent else {
            return true;
        };
        self.next_frame_to_undo(run, slot) == Some(frame) && self.is_ready_to_undo(run)
    }

    /// Looks at the steps of the same frame that depend on the run, directly or through others.
    fn has_dependant_with_outstanding_undos(&self, number: RunNo) -> bool {
        let run = self.state.run(number);
        let siblings = self.state.frame(run.frame).runs.values().copied();
        let mut later_runs: Vec<_> = siblings.filter(|other| *other > number).collect();
        // A run starts after all that it depends on, so one pass in that order finds the indirect
        // dependants too.
        later_runs.sort();

        let mut affected_steps = vec![&run.step];
        for later in later_runs {
            let dependencies = &self.state.steps().step_of(self.program, later).dependencies;
            let is_dependant = dependencies
                .iter()
                .any(|dependency| affected_steps.contains(&&dependency.step));
            if is_dependant {
                if self.has_outstanding_undos(later) {
                    return true;
                }
                affected_steps.push(&self.state.run(later).step);
            }
        }
        false
    }

    /// Starts as many of the run's undos as its `concurrency` allows, the latest work first.
    fn start_undos(&mut self, run: RunNo, call: &Call) {
        let concurrency = self.state.steps().step_of(self.program, run).concurrency;

        while let Some(&undone) = self.state.run(run).attempts_to_undo.last()
            && self.state.run(run).running_undos < concurrency
            && !self.is_out_of_effort()
        {
            let child = ChildNo(self.state.children.len());
            let agent = call.agent_that_undoes(&self.state.child(undone.child).agent);
            self.emit(EventKind::UndoStarted {
                child,
                of: undone,
                agent: agent.clone(),
            });
            match self.reason_to_withhold(child, undone) {
                Some(why) => self.end_child(child, Outcome::Canceled, &why),
                None => self.send_or_queue(AttemptId { child, number: 1 }, None),
            }
        }
    }
}
