//! Folds the events about computed slots, and about slots that several agents work on.

use super::Fold;
use crate::machine::event::ChildNo;
use crate::machine::state::panel::{Filling, Panel};
use crate::machine::state::tree::{Slot, WorkVerdict};
use crate::machine::state::{AgendaItem, SlotConflict};
use crate::machine::{Child, EventKind, Outcome, RunNo, SlotId, payload};
use muster_base::{AgentName, Moment};
use serde_json::{Map, Value};
use std::sync::Arc;

impl Fold<'_> {
    pub(super) fn apply_to_slot(&mut self, event: &EventKind) -> Option<()> {
        match *event {
            EventKind::SlotComputed {
                run,
                outcome,
                ref payload,
            } => {
                let verdict = self.new_counted_verdict(outcome, payload);
                let slots = &mut self.state.runs.get_mut(run.0)?.slots;
                slots.push(Slot::Computed(verdict));
                self.count_ended_slot(run, outcome)
            }
            EventKind::SlotOpened { run, ref agents } => self.open_panel(run, agents),
            EventKind::SlotEnded {
                run,
                slot,
                outcome,
                ref filling,
                ref payload,
            } => self.end_panel(run, slot, outcome, filling.as_ref(), payload),
            _ => None,
        }
    }

    fn open_panel(&mut self, run: RunNo, agents: &[AgentName]) -> Option<()> {
        let slots = &mut self.state.runs.get_mut(run.0)?.slots;
        let slot = slots.len();
        slots.push(Slot::Panel(Box::new(Panel {
            agents: agents.to_vec(),
            children: Vec::new(),
            hedge_at: None,
            verdict: None,
            filling: None,
            votes: None,
        })));
        self.state
            .pending
            .agenda
            .insert(AgendaItem::Slot(SlotId { run, slot }));
        Some(())
    }

    fn end_panel(
        &mut self,
        run: RunNo,
        slot: usize,
        outcome: Outcome,
        filling: Option<&Filling>,
        payload: &payload::SlotEnded,
    ) -> Option<()> {
        let result = match filling {
            Some(filling) => Some(Arc::new(self.combine_results(filling)?)),
            None => None,
        };
        let verdict = WorkVerdict {
            outcome,
            at: self.at,
            result,
            detail: payload.detail.clone(),
        };
        let panel = self.set_hedge_time(run, slot, None)?;
        panel.verdict = Some(verdict);
        panel.filling = filling.cloned();
        panel.votes = payload.votes.clone();
        for disagreement in &payload.conflicts {
            self.state.conflicts.push(SlotConflict {
                run,
                slot,
                disagreement: disagreement.clone(),
            });
        }
        self.count_ended_slot(run, outcome)
    }

    /// Builds a panel's result from those of its children, since the event does not repeat them.
    fn combine_results(&self, filling: &Filling) -> Option<Value> {
        let result_of = |child: &ChildNo| self.state.children.get(child.0).map(Child::result);
        match filling {
            Filling::One(child) => result_of(child).cloned(),
            Filling::Agreed(children) => result_of(children.first()?).cloned(),
            Filling::List(children) => children
                .iter()
                .map(|child| result_of(child).cloned())
                .collect(),
            Filling::Merged(children) => {
                let mut merged = Map::new();
                for child in children {
                    merged.extend(result_of(child)?.as_object()?.clone());
                }
                Some(Value::Object(merged))
            }
        }
    }

    /// Counts one more of the run's slots as ended, and puts the run on the agenda.
    pub(super) fn count_ended_slot(&mut self, number: RunNo, outcome: Outcome) -> Option<()> {
        let run = self.state.runs.get_mut(number.0)?;
        if outcome == Outcome::Accepted {
            run.filled += 1;
        } else {
            run.unfilled += 1;
            run.stopped += usize::from(outcome == Outcome::Canceled);
        }
        run.last_progress = self.at;
        self.state.pending.agenda.insert(AgendaItem::Run(number));
        Some(())
    }

    /// Sets when the panel starts its next agent, and moves its alarm to match. Returns the panel.
    pub(super) fn set_hedge_time(
        &mut self,
        run: RunNo,
        slot: usize,
        hedge_at: Option<Moment>,
    ) -> Option<&mut Panel> {
        let slots = &mut self.state.runs.get_mut(run.0)?.slots;
        let Slot::Panel(panel) = slots.get_mut(slot)? else {
            return None;
        };
        let alarms = &mut self.state.pending.alarms;
        if let Some(old_time) = panel.hedge_at {
            alarms.remove(&(old_time, AgendaItem::Slot(SlotId { run, slot })));
        }
        if let Some(new_time) = hedge_at {
            alarms.insert((new_time, AgendaItem::Slot(SlotId { run, slot })));
        }
        panel.hedge_at = hedge_at;
        Some(panel)
    }
}
