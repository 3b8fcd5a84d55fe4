//! A send that may have started. It is sent again only to an agent that dedupes; otherwise its task is looked for.

use super::Decision;
use super::steps::check_value;
use super::stopping::WATCH;
use crate::base::spell_duration;
use crate::machine::event::Note;
use crate::machine::scope::View;
use crate::machine::{AttemptId, Fact, Fate, Outcome, Resolution, State};
use crate::plan::{Budget, OnUnknown, Plan};
use serde_json::Value;

impl Decision<'_> {
    /// `may_resend` is false when a resend has been turned away, which proves nothing about the send before it.
    pub(super) fn doubt(&mut self, id: AttemptId, detail: &str, may_resend: bool) {
        let (_, call) = self.work_of(id.0);
        let attempt = self.attempt(id);
        let doubted = |seek_until| Fact::SendDoubted { attempt: id, seek_until };
        if let Some(until) = self.resend_time(id, self.now).filter(|_| may_resend && attempt.manner.dedupes) {
            self.emit(doubted(None), Note::detail(detail));
            self.emit(Fact::SendDeferred { attempt: id, until, bare: false }, Note::default());
        } else if call.idempotent && self.next_try(id, Outcome::Unknown, self.now).is_some() {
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
            None if self.now >= attempt.deadline && call.on_unknown == OnUnknown::Fail => {
                (Fate::Stopping(self.now + WATCH), "the agent listed no such task before its time ran out".to_owned())
            }
            None => (Fate::InDoubt, format!("the agent listed no such task in {}", spell_duration(WATCH))),
        };
        let note = Note::detail(format!("{}; {why}", attempt.doubt.as_deref().unwrap_or_default()));
        self.end_attempt(id, Outcome::Unknown, work, note, self.now);
    }

    /// Takes an operator's word on an escalated attempt. One that comes late, or twice, changes nothing.
    pub(super) fn resolve(&mut self, id: AttemptId, resolution: Resolution) {
        if !self.state.is_escalated(id) {
            return;
        }
        match resolution {
            Resolution::Happened(result) if self.state.check_result(self.plan, id, &result).is_ok() => {
                self.emit(Fact::Resolved { attempt: id, again_until: None }, Note::result(result));
            }
            Resolution::Happened(_) => {}
            Resolution::DidNotHappen => {
                // The child's clock stood still from the send, of which nothing came, until now.
                let left = self.state.child(id.0).deadline.since(self.attempt(id).began);
                let again_until = Some(self.state.deadline.min(self.now + left));
                self.emit(Fact::Resolved { attempt: id, again_until }, Note::default());
            }
        }
    }
}

impl State {
    /// Holds a result that a person gives to the same `expect` and `check` as an agent's.
    pub(crate) fn check_result(&self, plan: &Plan, id: AttemptId, result: &Value) -> Result<(), String> {
        let child = self.child(id.0);
        let step = plan.step(&self.run(child.run).step).ok_or("the plan has no such step")?;
        check_value(step, View::of_attempt(self, child, id.1), result, &Budget::default())
    }
}
