//! Folds the events about children and their attempts.

use crate::machine::Tokens;
use crate::machine::event::ChildNo;
use crate::machine::payload;
use crate::machine::state::Chore;
use crate::machine::state::child::{Attempt, Next, Phase};
use crate::machine::state::footprint;
use crate::machine::state::tree::{Slot, Verdict};
use crate::machine::{AttemptId, Child, EventKind, Fate, Ignored, Outcome, RunNo, State};
use muster_base::Kind;
use muster_base::{AgentName, Moment};

impl State {
    pub(super) fn apply_to_child(&mut self, at: Moment, fact: &EventKind) -> Option<()> {
        match *fact {
            EventKind::ChildStarted {
                child,
                run,
                slot,
                ref agent,
                hedge_at,
                undoable,
                earlier,
                ref payload,
            } => {
                let slots = &mut self.runs.get_mut(run.0)?.slots;
                if slot == slots.len() {
                    slots.push(Slot::Delegated(child));
                } else {
                    self.set_hedge(run, slot, hedge_at)?.children.push(child);
                }
                earlier.map_or(Some(()), |position| self.claim(position))?;
                self.edit_ancestry(self.run(run).frame, |frame| frame.children += 1);
                payload.digest.iter().for_each(|digest| {
                    self.proposed_calls.entry(digest.0).or_default().push(child)
                });
                let siblings = self.run(run).slots[slot]
                    .children()
                    .iter()
                    .filter_map(|other| self.children.get(other.0));
                let repeat = siblings.filter(|sibling| sibling.agent == *agent).count() as u32;
                let child = self.add_child(child, (run, slot), agent, at)?;
                (child.undoable, child.earlier, child.repeat) = (undoable, earlier, repeat);
            }
            EventKind::UndoStarted {
                child,
                of,
                ref agent,
            } => {
                let repeat = self.attempt(of)?.undos;
                self.edit(of, |attempt| {
                    (attempt.undo, attempt.undos) = (Some(child), repeat + 1)
                })?;
                let Child { run, slot, .. } = *self.child(of.child);
                self.runs[run.0].undoing += 1;
                let child = self.add_child(child, (run, slot), agent, at)?;
                (child.undoes, child.repeat) = (Some(of), repeat);
            }
            EventKind::ChildEnded {
                child,
                outcome,
                ref payload,
            } => self.end_child(child, outcome, at, payload)?,
            EventKind::ChildPassedOver { child } => {
                let Child {
                    run, slot, agent, ..
                } = self.children.get(child.0)?;
                let Slot::Panel(panel) = &mut self.runs[run.0].slots[*slot] else {
                    return None;
                };
                panel.agents.push(agent.clone());
                self.children[child.0].is_passed_over = true;
            }
            EventKind::Queued { attempt: id, until } if self.attempt(id).is_none() => {
                self.edit_child(id.child, |child| {
                    (child.next, child.gives_up_at) = (Some(Next::Permit), until)
                })?;
                self.set_clock(id, at)?;
            }
            EventKind::AttemptStarted {
                attempt: id,
                deadline,
                child_deadline,
                manner,
                ref approvals,
                ref payload,
            } => {
                for approval in approvals {
                    self.approvals.get_mut(approval.0)?.attempts.push(id.number);
                }
                self.set_next(id.child, None)?;
                let child = Some(&mut self.children[id.child.0])
                    .filter(|child| id == child.next_attempt())?;
                child
                    .deadline
                    .get_or_insert(child_deadline.unwrap_or(deadline));
                let outgoing_bytes = footprint::of_parts(
                    payload
                        .parts
                        .as_deref()
                        .unwrap_or(&self.request.message.parts),
                );
                let attempt =
                    Attempt::new(at, deadline, *self.pins.get(&child.agent)?, manner, payload);
                child.attempts.push(Attempt {
                    outgoing_bytes,
                    ..attempt
                });
                self.outgoing_bytes += outgoing_bytes;
                child
                    .vetting
                    .iter_mut()
                    .for_each(|vetting| (vetting.recheck, vetting.stale) = (None, 0));
                let frame = self.runs[child.run.0].frame;
                self.edit_ancestry(frame, |frame| {
                    frame.attempts += 1;
                    frame.model_calls += u32::from(manner.kind == Kind::Model);
                });
                self.pending.attempts.insert(id);
                self.pending.timers.insert((deadline, id));
            }
            EventKind::Cleared {
                child,
                happened,
                ref payload,
                ..
            } => {
                self.clear(child, happened, payload)?;
                self.vouch(child);
            }
            _ => self.apply_to_attempt(at, fact.attempt()?, fact)?,
        }
        if let EventKind::Resolved { .. } | EventKind::Cleared { .. } = fact {
            self.children[fact.child()?.0].was_resolved = true;
            self.first_resolved.get_or_insert(at);
        }
        Some(())
    }

    fn apply_to_attempt(&mut self, at: Moment, id: AttemptId, fact: &EventKind) -> Option<()> {
        let keeps_parts = self.children.get(id.child.0)?.undoable;
        let mut sent_bytes = 0;
        self.edit(id, |attempt| {
            if let Some(remote) = fact.remote() {
                (attempt.remote, attempt.acknowledged) = (Some(remote.clone()), at);
            }
            attempt.silence = fact
                .detail()
                .filter(|_| matches!(fact, EventKind::ContactLost { .. }))
                .map(Into::into);
            attempt.apply(at, fact);
            if attempt.remote.is_some() || attempt.outcome.is_some() {
                attempt.parts.take_if(|_| !keeps_parts);
                sent_bytes = std::mem::take(&mut attempt.outgoing_bytes);
            }
        })?;
        self.outgoing_bytes -= sent_bytes;
        if let Some(Tokens { input, output }) = fact.tokens().filter(|_| {
            self.attempt(id)
                .is_some_and(|one| one.manner.kind == Kind::Model)
        }) {
            let (frame, more) = (
                self.run(self.child(id.child).run).frame,
                u32::try_from(input + output).unwrap_or(u32::MAX),
            );
            self.edit_ancestry(frame, |frame| {
                frame.tokens = frame.tokens.saturating_add(more)
            });
        }
        match *fact {
            EventKind::Queued { .. } => self.set_clock(id, at)?,
            EventKind::QuestionAsked { .. } => self.set_waiting(id, true, at),
            EventKind::QuestionClosed {
                child_deadline,
                ref payload,
                ..
            } => {
                self.set_waiting(id, false, at);
                self.children[id.child.0].deadline = Some(child_deadline);
                self.replies.extend(payload.reply.clone());
            }
            EventKind::AttemptEnded {
                outcome,
                retry_at: None,
                escalated: false,
                ref payload,
                ..
            } => self.end_child(id.child, outcome, at, &payload.verdict())?,
            EventKind::AttemptEnded {
                retry_at,
                escalated,
                ref payload,
                ..
            } => {
                self.set_waiting(id, escalated, at);
                self.set_next(id.child, retry_at.map(Next::At))?;
                self.children[id.child.0]
                    .last_error
                    .clone_from(&payload.detail);
            }
            EventKind::Resolved {
                again_until: None,
                ref payload,
                ..
            } => {
                let verdict = payload::Verdict {
                    result: payload.result.clone(),
                    ..payload::Verdict::default()
                };
                self.end_child(id.child, Outcome::Accepted, at, &verdict)?;
            }
            EventKind::Resolved { again_until, .. } => {
                self.set_waiting(id, false, at);
                self.children[id.child.0].deadline = again_until;
                self.vouch(id.child);
                self.set_next(id.child, Some(Next::At(at)))?;
            }
            EventKind::AnswerIgnored {
                why: Ignored::Late, ..
            } => self.children[id.child.0].late += 1,
            EventKind::AnswerIgnored { .. } => self.children[id.child.0].duplicates += 1,
            EventKind::WatchEnded {
                work: Fate::InDoubt,
                ref payload,
                ..
            } if self.attempt(id)?.remote.is_none() => self.mark_unknown(id, payload),
            _ => {}
        }
        Some(())
    }

    fn vouch(&mut self, child: ChildNo) {
        if let Some(vouched) = &mut self.restored {
            vouched.insert(self.children[child.0].work());
        }
    }

    fn add_child(
        &mut self,
        number: ChildNo,
        (run, slot): (RunNo, usize),
        agent: &AgentName,
        at: Moment,
    ) -> Option<&mut Child> {
        (number.0 == self.children.len()).then_some(())?;
        let siblings = self
            .open_panel(run, slot)
            .map_or(&[][..], |panel| &panel.children);
        let continues = siblings.iter().copied().find(|sibling| {
            self.children
                .get(sibling.0)
                .is_some_and(|sibling| sibling.is_passed_over && sibling.agent == *agent)
        });
        self.children.push(Child {
            number,
            run,
            slot,
            agent: agent.clone(),
            started: at,
            deadline: None,
            attempts: Vec::with_capacity(1),
            late: 0,
            duplicates: 0,
            last_error: None,
            undoes: None,
            earlier: None,
            undoable: false,
            is_passed_over: false,
            continues,
            repeat: 0,
            was_resolved: false,
            is_debtor: false,
            next: None,
            gives_up_at: None,
            stopped_at: None,
            vetting: None,
            verdict: None,
            vanished: None,
            cleared: None,
        });
        self.children.last_mut()
    }

    fn set_waiting(&mut self, id: AttemptId, is_waiting: bool, at: Moment) {
        if is_waiting {
            self.waits.join(id);
        } else if !self.waits.leave(id) {
            return;
        }
        self.touch(at);
    }

    /// What callers see of a task stays as it is once the task has ended.
    pub(super) fn touch(&mut self, at: Moment) {
        if self.ending.is_none() {
            self.updated = at;
        }
    }

    fn end_child(
        &mut self,
        number: ChildNo,
        outcome: Outcome,
        at: Moment,
        payload: &payload::Verdict,
    ) -> Option<()> {
        self.set_next(number, None)?;
        self.set_waiting(self.child(number).last_attempt(), false, at);
        self.child(number).verdict.is_none().then_some(())?;
        self.children[number.0].verdict = Some(self.keep(outcome, at, payload));
        let Child {
            run, slot, undoes, ..
        } = *self.child(number);
        if undoes.is_some() {
            self.runs[run.0].undoing -= 1;
            return Some(());
        }
        if matches!(self.run(run).slots[slot], Slot::Delegated(_)) {
            self.count_slot(run, outcome)?;
        } else {
            self.pending.agenda.insert(Chore::Slot(run, slot));
        }
        *self.counts.entry(outcome).or_default() += 1;
        self.shortfalls.extend(
            payload
                .detail
                .as_ref()
                .filter(|_| payload.partial)
                .map(|why| (number, why.clone())),
        );
        self.touch(at);
        Some(())
    }

    fn mark_unknown(&mut self, id: AttemptId, payload: &payload::WatchEnded) {
        let child = &mut self.children[id.child.0];
        let is_last = id == child.last_attempt() && !child.is_accepted();
        let Some(verdict) = child.verdict.as_ref().filter(|_| is_last) else {
            return;
        };
        if child.undoes.is_none() {
            self.counts
                .entry(verdict.outcome)
                .and_modify(|count| *count -= 1);
            self.counts.retain(|_, count| *count > 0);
            *self.counts.entry(Outcome::Unknown).or_default() += 1;
        }
        let causes: Vec<_> = verdict
            .detail
            .iter()
            .chain(&payload.detail)
            .map(String::as_str)
            .collect();
        let detail = Some(causes.join("; "));
        child.vanished = Some(Box::new(Verdict {
            outcome: Outcome::Unknown,
            at: verdict.at,
            result: None,
            detail,
        }));
    }

    fn clear(
        &mut self,
        number: ChildNo,
        happened: bool,
        payload: &payload::Resolution,
    ) -> Option<()> {
        let child = self.children.get_mut(number.0)?;
        child.cleared = Some((happened, payload.result.clone()));
        // Several loose attempts are an idempotent child's, and so had one effect between them.
        let loose = child
            .attempts
            .iter_mut()
            .rev()
            .filter(|attempt| attempt.is_loose());
        for (position, attempt) in loose.enumerate() {
            (attempt.phase, attempt.completed) =
                (Phase::Closed(Fate::Ended), happened && position == 0);
        }
        if let Some(of) = child.undoes.filter(|_| !happened) {
            self.edit(of, |attempt| attempt.undo = None)?;
        }
        self.settled = false;
        Some(())
    }
}
