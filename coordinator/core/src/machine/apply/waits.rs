//! Folds the events about sleeps, delays and waits for signals.

use super::{Fold, require};
use crate::machine::state::AgendaItem;
use crate::machine::state::tree::Slot;
use crate::machine::waiting::{AwaitedSignal, StepWait};
use crate::machine::{EventKind, Outcome, SlotId, WaitKind, WaitNo, payload};
use muster_base::Moment;
use std::collections::BTreeSet;

impl Fold<'_> {
    pub(super) fn apply_to_wait(&mut self, number: WaitNo, event: &EventKind) -> Option<()> {
        self.mark_updated();
        match *event {
            EventKind::SleepStarted {
                run,
                slot,
                until,
                after_round,
                earlier,
                ..
            } => {
                let kind = match after_round {
                    Some(_) => WaitKind::Delay,
                    None => WaitKind::Sleep,
                };
                let wait = StepWait {
                    after_round,
                    ..self.new_wait(number, kind, SlotId { run, slot }, Some(until))
                };
                self.add_wait(wait, earlier)
            }
            EventKind::SignalAwaited {
                run,
                slot,
                ref plan,
                ref name,
                until,
                earlier,
                ref payload,
                ..
            } => {
                let signal = AwaitedSignal {
                    plan: plan.clone(),
                    name: name.clone(),
                    key: payload.key.clone()?,
                    rejected: BTreeSet::new(),
                    last_rejection: None,
                    used: None,
                };
                self.state.result_bytes += size_of::<AwaitedSignal>() + signal.key.len();
                let wait = StepWait {
                    signal: Some(Box::new(signal)),
                    ..self.new_wait(number, WaitKind::Signal, SlotId { run, slot }, until)
                };
                self.add_wait(wait, earlier)
            }
            EventKind::SignalRejected {
                ref signal,
                ref payload,
                ..
            } => {
                self.state.result_bytes += size_of_val(signal) + signal.0.len();
                let awaited = self.open_wait(number)?.signal.as_mut()?;
                awaited.last_rejection.clone_from(&payload.detail);
                require(awaited.rejected.insert(signal.clone()))
            }
            EventKind::WaitEnded {
                outcome,
                ref signal,
                ref by,
                ref payload,
                ..
            } => {
                if let Some(signal) = signal {
                    let awaited = self.open_wait(number)?.signal.as_mut()?;
                    awaited.used = Some((signal.clone(), by.clone()?));
                }
                self.end_wait(number, outcome, payload)
            }
            _ => None,
        }
    }

    fn new_wait(
        &self,
        number: WaitNo,
        kind: WaitKind,
        slot: SlotId,
        until: Option<Moment>,
    ) -> StepWait {
        StepWait {
            number,
            kind,
            slot,
            since: self.at,
            until,
            signal: None,
            after_round: None,
            is_reused: false,
            verdict: None,
        }
    }

    /// `earlier` is the position of the earlier task's wait that this one takes over.
    fn add_wait(&mut self, mut wait: StepWait, earlier: Option<usize>) -> Option<()> {
        let state = &mut *self.state;
        let number = wait.number;
        require(number.0 as usize == state.wait_table.all.len())?;
        if let Some(position) = earlier {
            state.redrive().earlier_wait(position)?;
            require(state.wait_table.taken_over.insert(position))?;
            wait.is_reused = true;
        }

        let slots = &mut state.runs.get_mut(wait.slot.run.0)?.slots;
        if wait.kind == WaitKind::Delay {
            let round = slots.get(wait.slot.slot)?.frames().last()?;
            let round = &mut state.frames[round.0];
            require(round.has_next_round && round.delay.is_none())?;
            round.delay = Some(number);
        } else {
            require(wait.slot.slot == slots.len())?;
            slots.push(Slot::Wait(number));
        }

        if let Some(until) = wait.until {
            let alarm = (until, AgendaItem::Wait(number));
            state.pending.alarms.insert(alarm);
        }
        state.result_bytes += size_of::<StepWait>();
        state.wait_table.open.insert(number);
        state.wait_table.all.push(wait);
        Some(())
    }

    fn open_wait(&mut self, number: WaitNo) -> Option<&mut StepWait> {
        let wait = self.state.wait_table.all.get_mut(number.0 as usize)?;
        wait.verdict.is_none().then_some(wait)
    }

    fn end_wait(
        &mut self,
        number: WaitNo,
        outcome: Outcome,
        payload: &payload::WorkEnded,
    ) -> Option<()> {
        let verdict = self.new_counted_verdict(outcome, payload);
        let wait = self.open_wait(number)?;
        wait.verdict = Some(verdict);
        let StepWait {
            kind, slot, until, ..
        } = *wait;

        self.state.wait_table.open.remove(&number);
        if let Some(until) = until {
            let alarm = (until, AgendaItem::Wait(number));
            self.state.pending.alarms.remove(&alarm);
        }
        if kind == WaitKind::Delay {
            self.state.pending.agenda.insert(AgendaItem::Slot(slot));
            Some(())
        } else {
            self.count_ended_slot(slot.run, outcome)
        }
    }
}
