//! A send that may have started. It is sent again only to an agent that dedupes; otherwise its task is looked for.

use super::Decision;
use super::steps::check_value;
use super::stopping::WATCH;
use crate::base::spell_duration;
use crate::machine::child::{Attempt, Phase};
use crate::machine::event::ChildNo;
use crate::machine::note::Note;
use crate::machine::scope::View;
use crate::machine::{AttemptId, Fact, Fate, Outcome, Resolution, State};
use crate::plan::{Budget, OnUnknown, Program};
use serde_json::Value;

impl Decision<'_> {
    /// `may_resend` is false when a resend has been turned away, which proves nothing about the send before it.
    pub(super) fn doubt(&mut self, id: AttemptId, detail: &str, may_resend: bool) {
        let (_, call) = self.work_of(id.0);
        let attempt = self.attempt(id);
        let doubted = |seek_until| Fact::SendDoubted { attempt: id, seek_until };
        if attempt.manner.kind == crate::base::Kind::Model {
            self.end_attempt(id, Outcome::Unknown, Fate::Ended, Note::detail(detail), self.now);
        } else if let Some(until) = self.resend_time(id, self.now).filter(|_| may_resend && attempt.manner.dedupes) {
            self.emit(doubted(None), Note::detail(detail));
            self.emit(Fact::SendDeferred { attempt: id, until, bare: false }, Note::default());
        } else if call.idempotent && attempt.talk.is_none() && self.next_try(id, Outcome::Unknown, self.now).is_some() {
            // The next attempt need not wait for this one to be found.
            self.emit(doubted(None), Note::detail(detail));
            self.end_attempt(id, Outcome::Unknown, Fate::Stopping(self.now + WATCH), Note::detail(detail), self.now);
        } else {
            // A person is not called in before the search is over, even if the attempt's time is.
            let until = self.now + WATCH;
            let until = if call.on_unknown == OnUnknown::Escalate { until } else { until.min(attempt.deadline) };
            self.emit(doubted(Some(until)), Note::detail(detail));
        }
    }

    /// Ends the search with nothing found. `cannot` says why the agent could not be searched, if that is the cause.
    pub(super) fn give_up_seeking(&mut self, id: AttemptId, cannot: Option<&str>) {
        let (_, call) = self.work_of(id.0);
        let attempt = self.attempt(id);
        let (work, why) = match cannot {
            Some(why) => (Fate::InDoubt, why.to_owned()),
            None if self.now >= attempt.deadline && call.on_unknown == OnUnknown::Fail => (
                Fate::Stopping(self.now + WATCH),
                "no task of it was found before its time ran out, though it may have run".to_owned(),
            ),
            None => {
                (Fate::InDoubt, format!("no task of it was found in {}, though it may have run", spell_duration(WATCH)))
            }
        };
        let note = Note::detail(format!("{}; {why}", attempt.doubt.as_deref().unwrap_or_default()));
        self.end_attempt(id, Outcome::Unknown, work, note, self.now);
    }

    /// Takes an operator's word on a child's latest attempt. One that comes late, or twice, changes nothing.
    pub(super) fn resolve(&mut self, id: AttemptId, resolution: Resolution) {
        if !self.state.is_resolvable(id) {
            return;
        }
        let (happened, note) = match resolution {
            Resolution::Happened(result) if self.state.check_result(self.program, id.0, &result).is_err() => return,
            Resolution::Happened(result) => (true, Note::result(result)),
            Resolution::DidNotHappen => (false, Note::default()),
        };
        if !self.state.is_escalated(id) {
            return self.emit(Fact::Cleared { child: id.0, happened }, note);
        }
        // The child's clock stood still from the send, of which nothing came, until now.
        let attempt = self.attempt(id);
        let left = self.state.child(id.0).deadline.unwrap_or(attempt.deadline).since(attempt.began);
        let again_until = (!happened).then(|| self.within_ceiling(id.0, self.now + left));
        self.emit(Fact::Resolved { attempt: id, again_until }, note);
    }
}

impl State {
    /// Whether the attempt waits for an operator, or is the last of a child that has left work unresolved.
    pub(crate) fn is_resolvable(&self, id: AttemptId) -> bool {
        let child = self.children.get(id.0.0).filter(|child| child.last_attempt() == id);
        child.is_some_and(|child| match child.verdict {
            None => self.is_escalated(id),
            Some(_) => child.attempts.iter().all(|attempt| !attempt.is_open()) && self.is_unresolved(child),
        })
    }

    /// Whether an operator has said so of an attempt that was resolvable.
    pub(crate) fn did_not_happen(&self, id: AttemptId) -> bool {
        let is_waved_on = |attempt: &Attempt| !attempt.completed && attempt.phase == Phase::Closed(Fate::NeverStarted);
        let child = self.child(id.0);
        child.cleared.as_ref().map_or(
            child.attempts.len() > id.1 || child.next.is_some() || self.attempt(id).is_some_and(is_waved_on),
            |(happened, _)| !happened,
        )
    }

    /// Holds a result that a person gives to the same `expect` and `check` as an agent's.
    pub(crate) fn check_result(&self, program: &Program, child: ChildNo, result: &Value) -> Result<(), String> {
        let ((step, _), child) = (self.work_of(program, child), self.child(child));
        if child.is_withheld() {
            // No agent was asked, so there is no answer to stand in for.
            return Ok(());
        }
        check_value(
            step,
            program.expect(step, self.pin_of(child.last_attempt())),
            View::of_attempt(self, child, child.attempts.len()),
            result,
            &Budget::default(),
        )
    }
}
