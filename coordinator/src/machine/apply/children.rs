//! Folds the events about children and their attempts.

use crate::base::Kind;
use crate::base::{AgentName, Moment, PinId};
use crate::machine::Tokens;
use crate::machine::child::Receipt;
use crate::machine::child::{Attempt, Next, Phase, Talk};
use crate::machine::event::ChildNo;
use crate::machine::note::Note;
use crate::machine::state::Chore;
use crate::machine::tree::{Slot, Verdict};
use crate::machine::{AttemptId, Cancel, Child, Fact, Fate, Ignored, Manner, Outcome, RunNo, State};

impl State {
    pub(super) fn apply_to_child(&mut self, at: Moment, fact: &Fact, note: &Note) -> Option<()> {
        match *fact {
            Fact::ChildStarted { child, run, slot, ref agent, hedge_at, undoable, earlier } => {
                let slots = &mut self.runs.get_mut(run.0)?.slots;
                if slot == slots.len() {
                    slots.push(Slot::Delegated(child));
                } else {
                    self.set_hedge(run, slot, hedge_at)?.children.push(child);
                }
                earlier.map_or(Some(()), |position| self.claim(position))?;
                self.edit_ancestry(self.run(run).frame, |frame| frame.children += 1);
                note.digest.iter().for_each(|digest| self.proposed_calls.entry(digest.0).or_default().push(child));
                let child = self.add_child(child, (run, slot), agent, at)?;
                (child.undoable, child.earlier) = (undoable, earlier);
            }
            Fact::UndoStarted { child, of, ref agent } => {
                self.edit(of, |attempt| attempt.undo = Some(child))?;
                let Child { run, slot, .. } = *self.child(of.0);
                self.runs[run.0].undoing += 1;
                self.add_child(child, (run, slot), agent, at)?.undoes = Some(of);
            }
            Fact::ChildEnded { child, outcome } => self.end_child(child, outcome, at, note)?,
            Fact::Queued { attempt: id } if self.attempt(id).is_none() => self.set_next(id.0, Some(Next::Place))?,
            Fact::AttemptStarted { attempt: id, deadline, child_deadline, manner, ref approvals } => {
                for approval in approvals {
                    self.approvals.get_mut(approval.0)?.attempts.push(id.1);
                }
                self.set_next(id.0, None)?;
                let child = Some(&mut self.children[id.0.0]).filter(|child| id == child.next_attempt())?;
                child.deadline.get_or_insert(child_deadline.unwrap_or(deadline));
                child.attempts.push(Attempt::new(at, deadline, *self.pins.get(&child.agent)?, manner, note));
                child.vetting.iter_mut().for_each(|vetting| (vetting.recheck, vetting.stale) = (None, 0));
                let frame = self.runs[child.run.0].frame;
                self.edit_ancestry(frame, |frame| {
                    frame.attempts += 1;
                    frame.model_calls += u32::from(manner.kind == Kind::Model);
                });
                self.pending.attempts.insert(id);
                self.pending.timers.insert((deadline, id));
            }
            Fact::Cleared { child, happened } => {
                self.clear(child, happened, note)?;
                self.vouch(child);
            }
            _ => self.apply_to_attempt(at, fact.attempt()?, fact, note)?,
        }
        Some(())
    }

    fn apply_to_attempt(&mut self, at: Moment, id: AttemptId, fact: &Fact, note: &Note) -> Option<()> {
        let keeps_parts = self.children.get(id.0.0)?.undoable;
        self.edit(id, |attempt| {
            if let Some(remote) = &note.remote {
                (attempt.remote, attempt.acknowledged) = (Some(remote.clone()), at);
            }
            attempt.silence =
                note.detail.as_deref().filter(|_| matches!(fact, Fact::ContactLost { .. })).map(Into::into);
            attempt.apply(at, fact, note);
            attempt.parts.take_if(|_| !keeps_parts && (attempt.remote.is_some() || attempt.outcome.is_some()));
        })?;
        if let Some(Tokens { input, output }) =
            note.tokens.filter(|_| self.attempt(id).is_some_and(|one| one.manner.kind == Kind::Model))
        {
            let (frame, more) =
                (self.run(self.child(id.0).run).frame, u32::try_from(input + output).unwrap_or(u32::MAX));
            self.edit_ancestry(frame, |frame| frame.tokens = frame.tokens.saturating_add(more));
        }
        match *fact {
            Fact::QuestionAsked { .. } => self.set_waiting(id, true, at),
            Fact::QuestionClosed { child_deadline, .. } => {
                self.set_waiting(id, false, at);
                self.children[id.0.0].deadline = Some(child_deadline);
                self.replies.extend(note.reply.clone());
            }
            Fact::AttemptEnded { outcome, retry_at: None, escalated: false, .. } => {
                self.end_child(id.0, outcome, at, note)?
            }
            Fact::AttemptEnded { retry_at, escalated, .. } => {
                self.set_waiting(id, escalated, at);
                self.set_next(id.0, retry_at.map(Next::At))?;
                self.children[id.0.0].last_error.clone_from(&note.detail);
            }
            Fact::Resolved { again_until: None, .. } => self.end_child(id.0, Outcome::Accepted, at, note)?,
            Fact::Resolved { again_until, .. } => {
                self.set_waiting(id, false, at);
                self.children[id.0.0].deadline = again_until;
                self.vouch(id.0);
                self.set_next(id.0, Some(Next::At(at)))?;
            }
            Fact::AnswerIgnored { why: Ignored::Late, .. } => self.children[id.0.0].late += 1,
            Fact::AnswerIgnored { .. } => self.children[id.0.0].duplicates += 1,
            Fact::WatchEnded { work: Fate::InDoubt, .. } if self.attempt(id)?.remote.is_none() => {
                self.mark_unknown(id, note)
            }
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
            is_debtor: false,
            next: None,
            vetting: None,
            verdict: None,
            vanished: None,
            cleared: None,
        });
        self.children.last_mut()
    }

    /// Changes an attempt, keeping the indexes in step.
    pub(super) fn edit(&mut self, id: AttemptId, change: impl FnOnce(&mut Attempt)) -> Option<()> {
        let attempt = self.children.get_mut(id.0.0)?.attempts.get_mut(id.1.checked_sub(1)?)?;
        let before = (attempt.timer(), attempt.phase == Phase::Queued);
        change(attempt);
        let after = (attempt.timer(), attempt.phase == Phase::Queued);
        if !attempt.is_open() {
            self.pending.attempts.remove(&id);
        }
        self.reindex(id, before, after);
        Some(())
    }

    pub(super) fn set_next(&mut self, child: ChildNo, next: Option<Next>) -> Option<()> {
        let child = self.children.get_mut(child.0)?;
        let before = (child.timer(), child.next == Some(Next::Place));
        child.next = next;
        let (id, after) = (child.next_attempt(), (child.timer(), next == Some(Next::Place)));
        self.reindex(id, before, after);
        Some(())
    }

    /// Each pair is a timer, and whether the attempt is queued.
    fn reindex(&mut self, id: AttemptId, before: (Option<Moment>, bool), after: (Option<Moment>, bool)) {
        if before.0 != after.0 {
            before.0.map(|time| self.pending.timers.remove(&(time, id)));
            self.pending.timers.extend(after.0.map(|time| (time, id)));
        }
        if before.1 != after.1 {
            let agent = &self.children[id.0.0].agent;
            let queue = self.pending.queues.entry(agent.clone()).or_default();
            if after.1 {
                queue.insert(id)
            } else {
                queue.remove(&id)
            };
            if queue.is_empty() {
                self.pending.queues.remove(agent);
            }
        }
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

    fn end_child(&mut self, number: ChildNo, outcome: Outcome, at: Moment, note: &Note) -> Option<()> {
        self.set_next(number, None)?;
        self.set_waiting(self.child(number).last_attempt(), false, at);
        self.child(number).verdict.is_none().then_some(())?;
        self.children[number.0].verdict = Some(self.keep(outcome, at, note));
        let Child { run, slot, undoes, .. } = *self.child(number);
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
        self.touch(at);
        Some(())
    }

    fn mark_unknown(&mut self, id: AttemptId, note: &Note) {
        let child = &mut self.children[id.0.0];
        let is_last = id == child.last_attempt() && !child.is_accepted();
        let Some(verdict) = child.verdict.as_ref().filter(|_| is_last) else { return };
        if child.undoes.is_none() {
            self.counts.entry(verdict.outcome).and_modify(|count| *count -= 1);
            self.counts.retain(|_, count| *count > 0);
            *self.counts.entry(Outcome::Unknown).or_default() += 1;
        }
        let causes: Vec<_> = verdict.detail.iter().chain(&note.detail).map(String::as_str).collect();
        let detail = Some(causes.join("; "));
        child.vanished = Some(Box::new(Verdict { outcome: Outcome::Unknown, at: verdict.at, result: None, detail }));
    }

    fn clear(&mut self, number: ChildNo, happened: bool, note: &Note) -> Option<()> {
        let child = self.children.get_mut(number.0)?;
        child.cleared = Some((happened, note.result.clone()));
        // Several loose attempts are an idempotent child's, and so had one effect between them.
        let loose = child.attempts.iter_mut().rev().filter(|attempt| attempt.is_loose());
        for (position, attempt) in loose.enumerate() {
            (attempt.phase, attempt.completed) = (Phase::Closed(Fate::Ended), happened && position == 0);
        }
        if let Some(of) = child.undoes.filter(|_| !happened) {
            self.edit(of, |attempt| attempt.undo = None)?;
        }
        self.settled = false;
        Some(())
    }
}

impl Attempt {
    fn new(at: Moment, deadline: Moment, pin: PinId, manner: Manner, note: &Note) -> Self {
        Self {
            deadline,
            outcome: None,
            remote: None,
            cancel: None,
            phase: Phase::Sending,
            began: at,
            ended: at,
            receipt: None,
            pin,
            manner,
            is_send_open: true,
            doubt: None,
            silence: None,
            acknowledged: at,
            deferrals: 0,
            resends: 0,
            parts: note.parts.clone(),
            talk: None,
            completed: false,
            is_after_restore: true,
            undo: None,
        }
    }

    fn apply(&mut self, at: Moment, fact: &Fact, note: &Note) {
        match *fact {
            Fact::Queued { .. } => self.phase = Phase::Queued,
            Fact::SendDoubted { seek_until, .. } => {
                self.is_send_open = false;
                self.doubt.get_or_insert_with(|| note.detail.clone().unwrap_or_default());
                self.phase = seek_until.map_or(self.phase, |until| Phase::Seeking { until });
            }
            Fact::SendDeferred { until, bare, .. } => {
                (self.phase, self.is_send_open) = (Phase::Deferred { until }, false);
                self.manner.bare |= bare;
                self.deferrals += 1;
            }
            Fact::SendResumed { .. } => {
                (self.phase, self.is_send_open, self.resends) = (Phase::Sending, true, self.resends + 1)
            }
            Fact::Acknowledged { watch_until: Some(until), .. } => self.extend_watch(until),
            Fact::Acknowledged { .. } => self.phase = Phase::Running,
            Fact::QuestionAsked { .. } => {
                let earlier = self.talk.take();
                // A question that takes the place of an open one does not start the pause anew.
                let since = earlier.as_ref().filter(|_| self.phase == Phase::Asking).map_or(at, |talk| talk.since);
                let number = earlier.as_ref().map_or(1, |talk| talk.number + 1);
                let remark = note.detail.clone();
                let talk = |asked| Box::new(Talk { number, asked, since, remark, reply: None });
                self.talk = note.question.clone().map(talk);
                self.phase = Phase::Asking;
            }
            Fact::QuestionClosed { deadline, .. } => {
                (self.deadline, self.doubt, self.deferrals, self.is_after_restore) = (deadline, None, 0, true);
                self.phase = if note.reply.is_some() { Phase::Deferred { until: at } } else { Phase::Running };
                self.talk.iter_mut().for_each(|talk| talk.reply.clone_from(&note.reply));
            }
            Fact::AttemptEnded { outcome, work, .. } => {
                (self.outcome, self.phase) = (Some(outcome), Phase::Closed(work));
                (self.ended, self.receipt) = (at, Receipt::of(note, self.manner));
                self.completed = work == Fate::Ended && matches!(outcome, Outcome::Accepted | Outcome::Invalid);
                if let Fate::Stopping(until) = work {
                    (self.phase, self.cancel) = (Phase::Stopping { until, answered: false }, Some(Cancel::Unconfirmed));
                }
            }
            Fact::Resolved { again_until, .. } => {
                self.completed |= again_until.is_none();
                if !self.is_open() {
                    self.phase = Phase::Closed(if self.completed { Fate::Ended } else { Fate::NeverStarted });
                }
            }
            Fact::CancelAnswered { cancel, .. } => {
                self.cancel = Some(cancel);
                if let Phase::Stopping { answered, .. } = &mut self.phase {
                    *answered = true;
                }
            }
            Fact::AnswerIgnored { why: Ignored::Late, .. } => {
                self.completed = true;
                if !self.is_open() {
                    self.phase = Phase::Closed(Fate::Ended);
                }
            }
            Fact::WatchEnded { work, cancel, .. } => {
                (self.phase, self.cancel) = (Phase::Closed(if self.completed { Fate::Ended } else { work }), cancel);
            }
            _ => {}
        }
    }

    pub(super) fn extend_watch(&mut self, at_least: Moment) {
        if let Phase::Stopping { until, .. } | Phase::Seeking { until } = &mut self.phase {
            *until = at_least.max(*until);
        }
    }
}
