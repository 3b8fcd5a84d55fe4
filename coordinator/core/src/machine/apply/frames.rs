//! Folds the events about frames.

use super::{Fold, require};
use crate::machine::event::FrameNo;
use crate::machine::state::AgendaItem;
use crate::machine::state::tree::{Frame, Slot};
use crate::machine::{EventKind, RunNo, SlotId};
use std::sync::OnceLock;

impl Fold<'_> {
    pub(super) fn apply_to_frame(&mut self, event: &EventKind) -> Option<()> {
        match *event {
            EventKind::FrameOpened {
                frame: number,
                run,
                slot,
                round,
                deadline,
                ref payload,
            } => {
                let frame = Frame {
                    parent: Some(SlotId { run, slot }),
                    round,
                    request: payload.request.clone(),
                    deadline,
                    opened: self.at,
                    ..Frame::default()
                };
                self.add_frame(number, frame)
            }
            EventKind::FrameEnded {
                frame: number,
                outcome,
                reason,
                again,
                ref payload,
            } => {
                let verdict = self.new_counted_verdict(outcome, payload);
                let frame = self.state.frames.get_mut(number.0)?;
                require(frame.verdict.is_none())?;
                frame.verdict = Some(verdict);
                frame.reason = reason;
                frame.has_next_round = again;
                // Frees the cached values.
                frame.values = OnceLock::new();
                if let Some(deadline) = frame.deadline {
                    let alarm = (deadline, AgendaItem::Frame(number));
                    self.state.pending.alarms.remove(&alarm);
                }
                let parent = frame.parent?;
                if again {
                    self.state.pending.agenda.insert(AgendaItem::Slot(parent));
                } else {
                    self.count_ended_slot(parent.run, outcome)?;
                }
                Some(())
            }
            _ => None,
        }
    }

    fn add_frame(&mut self, number: FrameNo, frame: Frame) -> Option<()> {
        require(number.0 == self.state.frames.len())?;
        let SlotId { run, slot } = frame.parent?;
        let slots = &mut self.state.runs.get_mut(run.0)?.slots;
        if slot == slots.len() {
            slots.push(Slot::Nested(Vec::with_capacity(1)));
        }
        let Slot::Nested(frames_of_slot) = slots.get_mut(slot)? else {
            return None;
        };
        frames_of_slot.push(number);
        // Only rounds share a slot, and they come in order.
        require(frame.round.unwrap_or(1) == frames_of_slot.len())?;

        let pending = &mut self.state.pending;
        if let Some(deadline) = frame.deadline {
            pending.alarms.insert((deadline, AgendaItem::Frame(number)));
        }
        pending.agenda.insert(AgendaItem::Frame(number));
        self.state.frames.push(frame);
        Some(())
    }

    /// Changes the run's frame, and then each frame around that, out to the task's own.
    pub(super) fn edit_frames_around(&mut self, mut run: RunNo, change: impl Fn(&mut Frame)) {
        loop {
            let number = self.state.run(run).frame;
            let frame = &mut self.state.frames[number.0];
            change(frame);
            let Some(parent) = frame.parent else {
                return;
            };
            run = parent.run;
        }
    }
}
