//! Folds events into the state: the same function live and in recovery. It needs no plan, and decides nothing.

use super::event::{ChildNo, FORMAT, Note, RunNo};
use super::panel::{Filling, Panel};
use super::state::{Attempt, Ending, Phase, Slot, Verdict};
use super::{AttemptId, Cancel, Child, Event, Fact, Fate, Ignored, Outcome, Run, State, StepEnd};
use crate::base::{Moment, StepName, TaskId};
use crate::plan::json;
use serde_json::Value;
use std::sync::Arc;

/// An event does not follow from those before it. Only a damaged ledger holds one.
#[derive(Debug, thiserror::Error)]
#[error("it does not follow from the events before it")]
pub(crate) struct Misfit;

impl State {
    /// The state after a task's first event.
    pub(crate) fn begin(id: TaskId, first: &Event) -> Result<Self, Misfit> {
        let (Fact::TaskCreated { format: FORMAT, plan, pins, offers, caller, deadline }, Some(request)) =
            (first.fact.clone(), first.note.request.clone())
        else {
            return Err(Misfit);
        };
        Ok(Self {
            id,
            plan,
            pins,
            offers,
            caller,
            request,
            created: first.at,
            deadline,
            updated: first.at,
            epoch: 1,
            runs: Vec::new(),
            children: Vec::new(),
            counts: Default::default(),
            ending: None,
            settled: false,
            run_of: Default::default(),
            timers: Default::default(),
            hedges: Default::default(),
            conflicts: Vec::new(),
            escalations: Vec::new(),
            kept_bytes: 0,
            input: Default::default(),
            message: Default::default(),
        })
    }

    pub(crate) fn apply(&mut self, event: &Event) -> Result<(), Misfit> {
        self.apply_fact(event.at, &event.fact, &event.note).ok_or(Misfit)
    }

    fn apply_fact(&mut self, at: Moment, fact: &Fact, note: &Note) -> Option<()> {
        if let (Some(id), Some(remote)) = (fact.attempt(), &note.remote) {
            self.edit(id, |attempt| (attempt.remote, attempt.acknowledged) = (Some(remote.clone()), at))?;
        }
        match *fact {
            Fact::TaskCreated { .. } => return None,
            Fact::Claimed { epoch, watch_until } => {
                self.epoch = epoch;
                for id in self.open_attempts().collect::<Vec<_>>() {
                    self.edit(id, |attempt| attempt.extend_watch(watch_until))?;
                }
            }
            Fact::StepStarted { run, ref step, items } => {
                (items == note.items.as_ref().map(|items| items.len())).then_some(())?;
                let run = self.add_run(run, step, at)?;
                (run.size, run.items) = (items.unwrap_or(1), note.items.clone());
            }
            Fact::StepSkipped { run, ref step, blocked } => {
                self.add_run(run, step, at)?;
                self.end_run(run, StepEnd::Skipped, blocked, at, note)?;
            }
            Fact::StepCompleted { run } => self.end_run(run, StepEnd::Completed, false, at, note)?,
            Fact::StepFailed { run } => self.end_run(run, StepEnd::Failed, true, at, note)?,
            Fact::SlotComputed { run, outcome } => {
                let verdict = self.keep(outcome, at, note);
                self.count_slot(run, outcome)?.slots.push(Slot::Computed(verdict));
            }
            Fact::SlotOpened { run, ref agents } => {
                let panel =
                    Panel { agents: agents.clone(), children: Vec::new(), hedge_at: None, verdict: None, votes: None };
                self.runs.get_mut(run.0)?.slots.push(Slot::Panel(Box::new(panel)));
            }
            Fact::SlotEnded { run, slot, outcome, ref filling } => {
                let result = match filling {
                    Some(filling) => Some(self.combined(filling)?),
                    None => None,
                };
                let panel = self.set_hedge(run, slot, None)?;
                panel.verdict = Some(Verdict { outcome, at, result, detail: note.detail.clone() });
                panel.votes.clone_from(&note.votes);
                self.conflicts.extend(note.conflicts.iter().map(|conflict| (run, slot, conflict.clone())));
                self.count_slot(run, outcome)?;
            }
            Fact::ChildStarted { child, run, slot, ref agent, deadline, hedge_at } => {
                (child.0 == self.children.len()).then_some(())?;
                let slots = &mut self.runs.get_mut(run.0)?.slots;
                let rank = if slot == slots.len() {
                    slots.push(Slot::Delegated(child));
                    0
                } else {
                    let panel = self.set_hedge(run, slot, hedge_at)?;
                    panel.children.push(child);
                    panel.children.len() - 1
                };
                self.children.push(Child {
                    number: child,
                    run,
                    slot,
                    agent: agent.clone(),
                    rank,
                    started: at,
                    deadline,
                    attempts: Vec::with_capacity(1),
                    verdict: None,
                    vanished: None,
                    late: 0,
                    duplicates: 0,
                    retry_at: None,
                    last_error: None,
                });
            }
            Fact::ChildEnded { child, outcome } => self.end_child(child, outcome, at, note)?,
            Fact::AttemptStarted { attempt: id, deadline, manner } => {
                self.set_retry(id.0, None)?;
                let child = &mut self.children[id.0.0];
                (id == child.next_attempt()).then_some(())?;
                child.attempts.push(Attempt {
                    deadline,
                    outcome: None,
                    remote: None,
                    cancel: None,
                    phase: Phase::Sending,
                    began: at,
                    manner,
                    is_send_open: true,
                    doubt: None,
                    acknowledged: at,
                    deferrals: 0,
                    parts: note.parts.clone(),
                });
                self.timers.insert((deadline, id));
            }
            Fact::SendDoubted { attempt, seek_until } => self.edit(attempt, |attempt| {
                attempt.is_send_open = false;
                attempt.doubt.get_or_insert_with(|| note.detail.clone().unwrap_or_default());
                attempt.phase = seek_until.map_or(attempt.phase, |until| Phase::Seeking { until });
            })?,
            Fact::SendDeferred { attempt, until, bare } => self.edit(attempt, |attempt| {
                (attempt.phase, attempt.is_send_open) = (Phase::Deferred { until }, false);
                attempt.manner.bare |= bare;
                attempt.deferrals += 1;
            })?,
            Fact::SendResumed { attempt } => {
                self.edit(attempt, |attempt| (attempt.phase, attempt.is_send_open) = (Phase::Sending, true))?
            }
            Fact::Acknowledged { attempt, watch_until } => self.edit(attempt, |attempt| match watch_until {
                Some(until) => attempt.extend_watch(until),
                None => (attempt.phase, attempt.parts) = (Phase::Running, None),
            })?,
            Fact::AttemptEnded { attempt: id, outcome, work, retry_at, escalated } => {
                self.edit(id, |attempt| {
                    (attempt.outcome, attempt.parts, attempt.phase) = (Some(outcome), None, Phase::Closed(work));
                    if let Fate::Stopping(until) = work {
                        attempt.phase = Phase::Stopping { until, answered: false };
                        attempt.cancel = Some(Cancel::Unconfirmed);
                    }
                })?;
                if escalated {
                    self.escalations.push(id);
                    self.updated = at;
                }
                if escalated || retry_at.is_some() {
                    self.set_retry(id.0, retry_at)?;
                    self.children[id.0.0].last_error.clone_from(&note.detail);
                } else {
                    self.end_child(id.0, outcome, at, note)?;
                }
            }
            Fact::Resolved { attempt: id, again_until } => {
                let work = if again_until.is_some() { Fate::NeverStarted } else { Fate::Ended };
                self.edit(id, |attempt| attempt.phase = Phase::Closed(work))?;
                self.escalations.retain(|waiting| *waiting != id);
                self.updated = at;
                match again_until {
                    None => self.end_child(id.0, Outcome::Accepted, at, note)?,
                    Some(deadline) => {
                        self.children[id.0.0].deadline = deadline;
                        self.set_retry(id.0, Some(at))?;
                    }
                }
            }
            Fact::CancelAnswered { attempt, cancel } => self.edit(attempt, |attempt| {
                attempt.cancel = Some(cancel);
                if let Phase::Stopping { answered, .. } = &mut attempt.phase {
                    *answered = true;
                }
            })?,
            Fact::AnswerIgnored { attempt, why } => {
                let child = self.children.get_mut(attempt.0.0)?;
                *if why == Ignored::Late { &mut child.late } else { &mut child.duplicates } += 1;
            }
            Fact::WatchEnded { attempt: id, work, cancel } => {
                self.edit(id, |attempt| (attempt.phase, attempt.cancel) = (Phase::Closed(work), cancel))?;
                if work == Fate::InDoubt && self.attempt(id)?.remote.is_none() {
                    self.mark_unknown(id, note);
                }
            }
            Fact::TaskEnded { state, reason } => {
                let Note { result, text, detail, .. } = note.clone();
                self.hedges.clear();
                self.ending = Some(Ending { state, reason, result, text, detail });
                self.updated = at;
            }
            Fact::TaskSettled => self.settled = true,
        }
        Some(())
    }

    /// Changes an attempt, keeping its timer in step.
    fn edit(&mut self, id: AttemptId, change: impl FnOnce(&mut Attempt)) -> Option<()> {
        let attempt = self.children.get_mut(id.0.0)?.attempts.get_mut(id.1.checked_sub(1)?)?;
        let before = attempt.timer();
        change(attempt);
        let after = attempt.timer();
        self.move_timer(id, before, after);
        Some(())
    }

    fn set_retry(&mut self, child: ChildNo, retry_at: Option<Moment>) -> Option<()> {
        let child = self.children.get_mut(child.0)?;
        let (id, before) = (child.next_attempt(), std::mem::replace(&mut child.retry_at, retry_at));
        self.move_timer(id, before, retry_at);
        Some(())
    }

    fn move_timer(&mut self, id: AttemptId, from: Option<Moment>, to: Option<Moment>) {
        if from != to {
            from.map(|time| self.timers.remove(&(time, id)));
            self.timers.extend(to.map(|time| (time, id)));
        }
    }

    fn add_run(&mut self, run: RunNo, step: &StepName, at: Moment) -> Option<&mut Run> {
        (run.0 == self.runs.len()).then_some(())?;
        self.run_of.insert(step.clone(), run);
        self.runs.push(Run {
            step: step.clone(),
            started: at,
            end: None,
            detail: None,
            size: 0,
            filled: 0,
            unfilled: 0,
            items: None,
            blocks: false,
            slots: Vec::new(),
            result_list: Default::default(),
            item_list: Default::default(),
            vote_list: Default::default(),
        });
        self.runs.last_mut()
    }

    fn end_run(&mut self, run: RunNo, end: StepEnd, blocks: bool, at: Moment, note: &Note) -> Option<()> {
        self.hedges.retain(|hedge| hedge.1 != run);
        let run = self.runs.get_mut(run.0)?;
        (run.end, run.blocks, run.detail) = (Some((end, at)), blocks, note.detail.clone());
        Some(())
    }

    /// Counts one of the run's slots as ended.
    fn count_slot(&mut self, run: RunNo, outcome: Outcome) -> Option<&mut Run> {
        let run = self.runs.get_mut(run.0)?;
        *if outcome == Outcome::Accepted { &mut run.filled } else { &mut run.unfilled } += 1;
        Some(run)
    }

    fn keep(&mut self, outcome: Outcome, at: Moment, note: &Note) -> Verdict {
        self.kept_bytes += note.result.as_deref().map_or(0, json::weight);
        Verdict { outcome, at, result: note.result.clone(), detail: note.detail.clone() }
    }

    fn set_hedge(&mut self, run: RunNo, slot: usize, hedge_at: Option<Moment>) -> Option<&mut Panel> {
        let Slot::Panel(panel) = self.runs.get_mut(run.0)?.slots.get_mut(slot)? else { return None };
        std::mem::replace(&mut panel.hedge_at, hedge_at).map(|time| self.hedges.remove(&(time, run, slot)));
        self.hedges.extend(hedge_at.map(|time| (time, run, slot)));
        Some(panel)
    }

    fn combined(&self, filling: &Filling) -> Option<Arc<Value>> {
        let result = |child: &ChildNo| self.children.get(child.0).map(|child| child.result().clone());
        Some(Arc::new(match filling {
            Filling::One(child) => result(child)?,
            Filling::List(children) => children.iter().map(result).collect::<Option<_>>()?,
            Filling::Merged(children) => {
                let fields = |child| if let Value::Object(fields) = result(child)? { Some(fields) } else { None };
                children.iter().map(fields).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect()
            }
        }))
    }

    fn end_child(&mut self, child: ChildNo, outcome: Outcome, at: Moment, note: &Note) -> Option<()> {
        self.set_retry(child, None)?;
        self.escalations.retain(|waiting| waiting.0 != child);
        self.child(child).verdict.is_none().then_some(())?;
        self.children[child.0].verdict = Some(self.keep(outcome, at, note));
        let Child { run, slot, .. } = *self.child(child);
        if matches!(self.run(run).slots[slot], Slot::Delegated(_)) {
            self.count_slot(run, outcome)?;
        }
        *self.counts.entry(outcome).or_default() += 1;
        self.updated = at;
        Some(())
    }

    fn mark_unknown(&mut self, id: AttemptId, note: &Note) {
        let child = &mut self.children[id.0.0];
        let is_last = id == child.last_attempt();
        let Some(verdict) = child.verdict.as_ref().filter(|_| is_last) else { return };
        self.counts.entry(verdict.outcome).and_modify(|count| *count -= 1);
        self.counts.retain(|_, count| *count > 0);
        *self.counts.entry(Outcome::Unknown).or_default() += 1;

        let causes: Vec<_> = verdict.detail.iter().chain(&note.detail).map(String::as_str).collect();
        child.vanished = Some(Box::new(Verdict {
            outcome: Outcome::Unknown,
            at: verdict.at,
            result: None,
            detail: Some(causes.join("; ")),
        }));
    }
}

impl Attempt {
    fn extend_watch(&mut self, at_least: Moment) {
        if let Phase::Stopping { until, .. } | Phase::Seeking { until } = &mut self.phase {
            *until = at_least.max(*until);
        }
    }
}
