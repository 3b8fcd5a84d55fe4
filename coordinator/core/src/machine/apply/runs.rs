//! Folds the events about frames, runs and slots.

use crate::machine::event::{ChildNo, FrameNo};
use crate::machine::state::Chore;
use crate::machine::state::panel::{Filling, Panel};
use crate::machine::state::tree::{Frame, Slot, Verdict};
use crate::machine::{EventKind, Outcome, Run, RunNo, State, StepEnd};
use crate::plan::json;
use muster_base::{Moment, StepName};
use serde_json::Value;
use std::sync::Arc;

impl State {
    pub(super) fn apply_to_tree(&mut self, at: Moment, fact: &EventKind) -> Option<()> {
        match *fact {
            EventKind::FrameOpened {
                frame,
                run,
                slot,
                round,
                deadline,
                ref payload,
            } => {
                let slots = &mut self
                    .runs
                    .get_mut(run.0)
                    .filter(|_| frame.0 == self.frames.len())?
                    .slots;
                if slot == slots.len() {
                    slots.push(Slot::Nested(Vec::with_capacity(1)));
                }
                let Slot::Nested(frames) = slots.get_mut(slot)? else {
                    return None;
                };
                frames.push(frame);
                (round.unwrap_or(1) == frames.len()).then_some(())?;
                let request = payload.request.clone();
                self.frames.push(Frame {
                    parent: Some((run, slot)),
                    round,
                    request,
                    deadline,
                    ..Frame::default()
                });
                self.pending
                    .alarms
                    .extend(deadline.map(|time| (time, Chore::Frame(frame))));
                self.pending.agenda.insert(Chore::Frame(frame));
            }
            EventKind::FrameEnded {
                frame: number,
                outcome,
                reason,
                again,
                ref payload,
            } => {
                let verdict = Some(self.keep(outcome, at, payload));
                let frame = self
                    .frames
                    .get_mut(number.0)
                    .filter(|frame| frame.verdict.is_none())?;
                (frame.verdict, frame.reason, frame.again, frame.values) =
                    (verdict, reason, again, Default::default());
                frame
                    .deadline
                    .map(|time| self.pending.alarms.remove(&(time, Chore::Frame(number))));
                let (run, slot) = frame.parent?;
                if again {
                    self.pending.agenda.insert(Chore::Slot(run, slot));
                } else {
                    self.count_slot(run, outcome)?;
                }
            }
            EventKind::StepStarted {
                run,
                frame,
                ref step,
                items,
                recheck_for,
                ref payload,
            } => {
                (items == payload.items.as_ref().map(|items| items.len())).then_some(())?;
                self.kept_bytes += payload
                    .items
                    .iter()
                    .flat_map(|items| items.iter())
                    .map(json::weight)
                    .sum::<usize>();
                self.pending.agenda.insert(Chore::Run(run));
                if let Some(child) = recheck_for {
                    let vetting = self.vetting(child)?;
                    vetting.stale += u32::from(vetting.recheck.replace(run).is_some());
                    self.set_next(child, None)?;
                }
                let run = self.add_run(run, frame, step, recheck_for, at)?;
                (run.size, run.items) = (items.unwrap_or(1), payload.items.clone());
            }
            EventKind::StepSkipped {
                run,
                frame,
                ref step,
                blocked,
                ref payload,
            } => {
                self.add_run(run, frame, step, None, at)?;
                self.end_run(run, StepEnd::Skipped, blocked, at, payload.detail.clone())?;
            }
            EventKind::StepCompleted { run } => {
                self.end_run(run, StepEnd::Completed, false, at, None)?
            }
            EventKind::StepFailed { run, ref payload } => {
                self.end_run(run, StepEnd::Failed, true, at, payload.detail.clone())?
            }
            EventKind::SlotComputed {
                run,
                outcome,
                ref payload,
            } => {
                let verdict = self.keep(outcome, at, payload);
                self.count_slot(run, outcome)?
                    .slots
                    .push(Slot::Computed(verdict));
            }
            EventKind::SlotOpened { run, ref agents } => {
                let (agents, children) = (agents.clone(), Vec::new());
                let panel = Panel {
                    agents,
                    children,
                    hedge_at: None,
                    verdict: None,
                    filling: None,
                    votes: None,
                };
                let slots = &mut self.runs.get_mut(run.0)?.slots;
                self.pending.agenda.insert(Chore::Slot(run, slots.len()));
                slots.push(Slot::Panel(Box::new(panel)));
            }
            EventKind::SlotEnded {
                run,
                slot,
                outcome,
                ref filling,
                ref payload,
            } => {
                let result = match filling {
                    Some(filling) => Some(self.combined(filling)?),
                    None => None,
                };
                let panel = self.set_hedge(run, slot, None)?;
                panel.verdict = Some(Verdict {
                    outcome,
                    at,
                    result,
                    detail: payload.detail.clone(),
                });
                (panel.filling, panel.votes) = (filling.clone(), payload.votes.clone());
                self.conflicts.extend(
                    payload
                        .conflicts
                        .iter()
                        .map(|conflict| (run, slot, conflict.clone())),
                );
                self.count_slot(run, outcome)?;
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
        at: Moment,
    ) -> Option<&mut Run> {
        let runs = &mut self
            .frames
            .get_mut(frame.0)
            .filter(|_| number.0 == self.runs.len())?
            .runs;
        runs.extend(recheck_for.is_none().then(|| (step.clone(), number)));
        self.kept_bytes += size_of::<Run>();
        self.runs.push(Run {
            number,
            frame,
            step: step.clone(),
            started: at,
            end: None,
            detail: None,
            size: 0,
            filled: 0,
            unfilled: 0,
            items: None,
            blocks: false,
            recheck_for,
            slots: Vec::new(),
            debtors: 0,
            owed: Default::default(),
            undoing: 0,
            digests: Default::default(),
            values: Default::default(),
        });
        self.runs.last_mut()
    }

    fn end_run(
        &mut self,
        run: RunNo,
        end: StepEnd,
        blocks: bool,
        at: Moment,
        detail: Option<String>,
    ) -> Option<()> {
        let run = self.runs.get_mut(run.0)?;
        (run.end, run.blocks, run.detail) = (Some((end, at)), blocks, detail);
        self.pending.agenda.insert(Chore::Frame(run.frame));
        let (number, Some(child)) = (run.number, run.recheck_for) else {
            return Some(());
        };
        // With no approval to supersede, the new result simply takes the place of the old.
        let vetting = self.vetting(child)?;
        if end == StepEnd::Completed
            && vetting.approvals.is_empty()
            && vetting.recheck == Some(number)
        {
            vetting.basis = vetting.recheck.take();
        }
        self.set_next(child, Some(crate::machine::state::child::Next::At(at)))
    }

    /// Counts one of the run's slots as ended.
    pub(super) fn count_slot(&mut self, number: RunNo, outcome: Outcome) -> Option<&mut Run> {
        let run = self.runs.get_mut(number.0)?;
        *if outcome == Outcome::Accepted {
            &mut run.filled
        } else {
            &mut run.unfilled
        } += 1;
        self.pending.agenda.insert(Chore::Run(number));
        Some(run)
    }

    pub(super) fn set_hedge(
        &mut self,
        run: RunNo,
        slot: usize,
        hedge_at: Option<Moment>,
    ) -> Option<&mut Panel> {
        let Slot::Panel(panel) = self.runs.get_mut(run.0)?.slots.get_mut(slot)? else {
            return None;
        };
        let chore = Chore::Slot(run, slot);
        std::mem::replace(&mut panel.hedge_at, hedge_at)
            .map(|time| self.pending.alarms.remove(&(time, chore)));
        self.pending
            .alarms
            .extend(hedge_at.map(|time| (time, chore)));
        Some(panel)
    }

    fn combined(&self, filling: &Filling) -> Option<Arc<Value>> {
        let result = |child: &ChildNo| {
            self.children
                .get(child.0)
                .map(|child| child.result().clone())
        };
        Some(Arc::new(match filling {
            Filling::One(_) | Filling::Agreed(_) => result(filling.children().first()?)?,
            Filling::List(children) => children.iter().map(result).collect::<Option<_>>()?,
            Filling::Merged(children) => {
                let fields = |child| {
                    if let Value::Object(fields) = result(child)? {
                        Some(fields)
                    } else {
                        None
                    }
                };
                children
                    .iter()
                    .map(fields)
                    .collect::<Option<Vec<_>>>()?
                    .into_iter()
                    .flatten()
                    .collect()
            }
        }))
    }
}
