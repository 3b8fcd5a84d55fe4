//! Folds the events that start and end the runs of steps.

use super::{Fold, require};
use crate::machine::event::{ChildNo, FrameNo};
use crate::machine::state::AgendaItem;
use crate::machine::state::child::NextAttempt;
use crate::machine::state::tree::RunEnd;
use crate::machine::{EventKind, Outcome, Run, RunNo, StepEnd};
use crate::plan::json;
use muster_base::StepName;
use std::collections::BTreeSet;
use std::sync::OnceLock;

impl Fold<'_> {
    pub(super) fn apply_to_run(&mut self, event: &EventKind) -> Option<()> {
        match *event {
            EventKind::StepStarted {
                run: number,
                frame,
                ref step,
                items: item_count,
                recheck_for,
                ref payload,
            } => {
                let items = payload.items.as_deref();
                require(item_count == items.map(<[_]>::len))?;
                let item_bytes: usize = items
                    .unwrap_or_default()
                    .iter()
                    .map(json::estimated_bytes)
                    .sum();
                self.state.result_bytes += item_bytes;
                self.state.pending.agenda.insert(AgendaItem::Run(number));
                if let Some(child) = recheck_for {
                    self.start_recheck(number, child)?;
                }
                let run = self.add_run(number, frame, step, recheck_for)?;
                run.slot_count = item_count.unwrap_or(1);
                run.items = payload.items.clone();
                // Most runs have one slot, and a `Vec` that grows by itself makes room for four.
                run.slots.reserve_exact(1);
            }
            EventKind::StepSkipped {
                run: number,
                frame,
                ref step,
                blocked,
                ref payload,
            } => {
                self.add_run(number, frame, step, None)?;
                let run = self.end_run(number, StepEnd::Skipped, payload.detail.clone())?;
                run.blocks_dependants = blocked;
            }
            EventKind::StepCompleted { run } => {
                self.end_run(run, StepEnd::Completed, None)?;
            }
            EventKind::StepFailed {
                run,
                outcome,
                ref payload,
            } => {
                let run = self.end_run(run, StepEnd::Failed, payload.detail.clone())?;
                run.failure = Some(outcome.unwrap_or(Outcome::Failed));
            }
            _ => return None,
        }
        Some(())
    }

    fn add_run(
        &mut self,
        number: RunNo,
        frame: FrameNo,
        step: &StepName,
        recheck_for: Option<ChildNo>,
    ) -> Option<&mut Run> {
        require(number.0 == self.state.runs.len())?;
        let runs_by_step = &mut self.state.frames.get_mut(frame.0)?.runs;
        // A recheck does not replace the first run of its step.
        if recheck_for.is_none() {
            runs_by_step.insert(step.clone(), number);
        }
        self.state.result_bytes += size_of::<Run>();
        self.state.runs.push(Run {
            number,
            frame,
            step: step.clone(),
            started: self.at,
            end: None,
            detail: None,
            failure: None,
            slot_count: 0,
            filled: 0,
            unfilled: 0,
            stopped: 0,
            last_progress: self.at,
            items: None,
            blocks_dependants: false,
            recheck_for,
            slots: Vec::new(),
            children_to_undo: 0,
            attempts_to_undo: BTreeSet::new(),
            running_undos: 0,
            digests: OnceLock::new(),
            values: OnceLock::new(),
        });
        self.state.runs.last_mut()
    }

    fn end_run(&mut self, number: RunNo, end: StepEnd, detail: Option<String>) -> Option<&mut Run> {
        let run = self.state.runs.get_mut(number.0)?;
        run.end = Some(RunEnd {
            how: end,
            at: self.at,
        });
        run.blocks_dependants = end == StepEnd::Failed;
        run.detail = detail;
        self.state
            .pending
            .agenda
            .insert(AgendaItem::Frame(run.frame));
        if let Some(child) = run.recheck_for {
            self.end_recheck(number, child, end)?;
        }
        self.state.runs.get_mut(number.0)
    }

    /// The child's next attempt waits until the recheck has ended.
    fn start_recheck(&mut self, recheck: RunNo, child: ChildNo) -> Option<()> {
        let progress = self.ensure_approval_progress(child)?;
        if progress.recheck.is_some() {
            progress.stale_rechecks += 1;
        }
        progress.recheck = Some(recheck);
        self.schedule_next_attempt(child, None)
    }

    fn end_recheck(&mut self, recheck: RunNo, child: ChildNo, end: StepEnd) -> Option<()> {
        let progress = self.ensure_approval_progress(child)?;
        let has_new_result = end == StepEnd::Completed && progress.recheck == Some(recheck);
        // With no approval to supersede, the new result simply replaces the old one.
        if has_new_result && progress.approvals.is_empty() {
            progress.basis = progress.recheck.take();
        }
        self.schedule_next_attempt(child, Some(NextAttempt::At(self.at)))
    }
}
