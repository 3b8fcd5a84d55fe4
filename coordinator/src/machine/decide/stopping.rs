//! Stops children, and watches their work until it ends.

use super::Decision;
use crate::base::spell_duration;
use crate::machine::event::{ChildNo, Note, RunNo};
use crate::machine::state::Phase;
use crate::machine::{AttemptId, Cancel, Fact, Fate, Finish, Ignored, Observation, Outcome};
use std::collections::BTreeSet;
use std::time::Duration;

/// How long work is watched after the decision to stop it.
pub(super) const WATCH: Duration = Duration::from_secs(30);
/// Agents may name a task before they have stored it, so an early "not found" is not believed.
pub(super) const NOT_FOUND_GRACE: Duration = Duration::from_secs(3);

impl Decision<'_> {
    /// Ends every child of the run, or of the task, that has no outcome yet.
    pub(super) fn stop_children(&mut self, run: Option<RunNo>, outcome: Outcome, why: &str) {
        // Each such child has a timer or waits for a person, so the finished ones are never looked at.
        let open: BTreeSet<_> =
            self.state.timers.iter().map(|(_, id)| id).chain(&self.state.escalations).map(|id| id.0).collect();
        for number in open {
            if run.is_none_or(|run| run == self.state.child(number).run) {
                self.stop_child(number, outcome, why);
            }
        }
    }

    pub(super) fn stop_child(&mut self, number: ChildNo, outcome: Outcome, why: &str) {
        let child = self.state.child(number);
        if child.verdict.is_some() {
            return;
        }
        let attempt = child.last_attempt();
        let fact = match child.retry_at {
            None if self.state.is_escalated(attempt) => Fact::ChildEnded { child: number, outcome: Outcome::Unknown },
            None => Fact::AttemptEnded {
                attempt,
                outcome,
                work: self.fate_if_stopped(attempt),
                retry_at: None,
                escalated: false,
            },
            Some(_) => Fact::ChildEnded { child: number, outcome },
        };
        let is_held_back =
            self.unsent.contains(&attempt) && matches!(fact, Fact::AttemptEnded { work: Fate::Stopping(_), .. });
        self.emit(fact, Note::detail(why));
        if is_held_back {
            // This resend will not go out after all, so there is no send to listen to.
            self.emit(Fact::SendDoubted { attempt, seek_until: None }, Note::default());
        }
    }

    pub(super) fn fate_if_stopped(&self, id: AttemptId) -> Fate {
        let is_unsent = self.unsent.contains(&id) || matches!(self.attempt(id).phase, Phase::Deferred { .. });
        if is_unsent && self.attempt(id).doubt.is_none() {
            Fate::NeverStarted
        } else {
            Fate::Stopping(self.now + WATCH)
        }
    }

    pub(super) fn observe_stopping(&mut self, id: AttemptId, observation: Observation) {
        let attempt = self.attempt(id);
        let (is_named, cancel) = (attempt.remote.is_some(), attempt.cancel);
        let (is_doubted, is_send_open) = (attempt.doubt.is_some(), attempt.is_send_open);
        let answered = |cancel| Fact::CancelAnswered { attempt: id, cancel };
        let closed = |work, cancel| Fact::WatchEnded { attempt: id, work, cancel };
        let (fact, note) = match observation {
            Observation::Acknowledged(remote) if !is_named => {
                let fact = Fact::Acknowledged { attempt: id, watch_until: Some(self.now + WATCH) };
                (fact, Note { remote: Some(remote), ..Note::default() })
            }
            Observation::CancelTaken => (answered(Cancel::Unconfirmed), Note::default()),
            Observation::CancelRefused(detail) => (answered(Cancel::Refused), Note::detail(detail)),
            Observation::NotStarted { detail, .. }
            | Observation::Refused(detail)
            | Observation::ContextRefused(detail)
                if !is_named && !is_doubted =>
            {
                (closed(Fate::NeverStarted, None), Note::detail(detail))
            }
            Observation::Threw(detail) if !is_named && !is_doubted => {
                (closed(Fate::Ended, cancel), Note::detail(detail))
            }
            Observation::NotStarted { detail, .. }
            | Observation::Refused(detail)
            | Observation::ContextRefused(detail)
            | Observation::Threw(detail)
            | Observation::InDoubt(detail)
            | Observation::Unreadable(detail)
                if !is_named =>
            {
                (Fact::SendDoubted { attempt: id, seek_until: None }, Note::detail(detail))
            }
            Observation::CannotSeek(why) if !is_named && !is_send_open => {
                (closed(Fate::InDoubt, cancel), Note::detail(why))
            }
            Observation::Missing if self.now >= attempt.acknowledged + NOT_FOUND_GRACE => {
                (closed(Fate::InDoubt, cancel), Note::detail("the agent no longer knows the task"))
            }
            Observation::Finished(remote, finish) => {
                let (cancel, note) = match finish {
                    Finish::Canceled => (Some(Cancel::Confirmed), Note::default()),
                    Finish::Unreadable(detail) => (cancel, Note::detail(detail)),
                    Finish::Failed(detail) => (cancel, Note::detail(format!("it failed: {detail}"))),
                    Finish::Completed(answer) => {
                        let late = Fact::AnswerIgnored { attempt: id, why: Ignored::Late };
                        self.emit(late, Note { answer: Some(answer), ..Note::default() });
                        (cancel, Note::detail("it completed"))
                    }
                };
                (closed(Fate::Ended, cancel), Note { remote: remote.filter(|_| !is_named), ..note })
            }
            _ => return,
        };
        self.emit(fact, note);
    }

    pub(super) fn give_up_watching(&mut self, id: AttemptId) {
        let attempt = self.attempt(id);
        let (work, what) = match attempt.phase {
            _ if attempt.remote.is_none() => (Fate::InDoubt, "no task of it appeared"),
            Phase::Stopping { answered: false, .. } => (Fate::StillRunning, "the agent never answered the cancel"),
            _ => (Fate::StillRunning, "the work did not stop"),
        };
        let note = Note::detail(format!("{what} in {} more", spell_duration(WATCH)));
        self.emit(Fact::WatchEnded { attempt: id, work, cancel: attempt.cancel }, note);
    }
}
