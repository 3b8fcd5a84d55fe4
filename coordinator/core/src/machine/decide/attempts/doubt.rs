//! A send that may have started. It is sent again only to an agent that dedupes; otherwise its task is looked for.

use crate::machine::decide::Decision;
use crate::machine::decide::attempts::retries::{FREE_DOUBTS, Failure, NextTry};
use crate::machine::decide::attempts::stopping::WATCH;
use crate::machine::decide::tree::steps::check_value;
use crate::machine::event::ChildNo;
use crate::machine::payload;
use crate::machine::scope::View;
use crate::machine::state::child::{Attempt, Phase};
use crate::machine::{AttemptId, EventKind, Fate, Outcome, Resolution, State};
use crate::plan::{Budget, OnUnknown, Program};
use muster_base::{Caller, Kind, Moment};
use serde_json::Value;

/// Why a send is in doubt.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// It may be in the message itself, so the message goes again only a few times.
    Unknown,
    Outage,
    /// A resend has been turned away or called off, which proves nothing about the send before it.
    EarlierSend,
}

impl Decision<'_> {
    pub(in crate::machine::decide) fn doubt(&mut self, id: AttemptId, detail: &str) {
        self.put_in_doubt(id, detail, Cause::Unknown);
    }

    pub(in crate::machine::decide) fn doubt_after_outage(&mut self, id: AttemptId, detail: &str) {
        self.put_in_doubt(
            id,
            detail,
            if self.waits_for_agents(id) {
                Cause::Outage
            } else {
                Cause::Unknown
            },
        );
    }

    pub(in crate::machine::decide) fn doubt_after_crash(&mut self, id: AttemptId, detail: &str) {
        self.put_in_doubt(id, detail, Cause::Outage);
    }

    pub(in crate::machine::decide) fn doubt_without_resend(&mut self, id: AttemptId, detail: &str) {
        self.put_in_doubt(id, detail, Cause::EarlierSend);
    }

    fn put_in_doubt(&mut self, id: AttemptId, detail: &str, cause: Cause) {
        let (attempt, (_, call)) = (self.attempt(id), self.work_of(id.child));
        let is_excused = cause == Cause::Outage;
        let may_resend = cause != Cause::EarlierSend && attempt.manner.dedupes;
        let failure = Failure {
            outcome: Outcome::Unknown,
            detail,
            is_excused,
            not_before: self.now,
        };
        let doubted = |seek_until| EventKind::SendDoubted {
            attempt: id,
            seek_until,
            payload: payload::Detail::new(detail),
        };

        let work = if attempt.manner.kind == Kind::Model {
            Fate::Ended
        } else if let Some(until) = self
            .time_to_resend(id, is_excused, self.now)
            .filter(|_| may_resend)
        {
            let (excused, limit) = (is_excused, self.grace_for(id));
            self.emit(doubted(None));
            let deferred = EventKind::SendDeferred {
                attempt: id,
                until,
                bare: false,
                without_schema: false,
                excused,
                cause: None,
                limit,
                payload: payload::Detail::default(),
            };
            return self.emit(deferred);
        } else if call.idempotent
            && attempt.talk.is_none()
            && matches!(self.next_try(id, &failure), NextTry::At(_))
        {
            // The next attempt need not wait for this one to be found.
            self.emit(doubted(None));
            Fate::Stopping(self.now + WATCH)
        } else {
            return self.emit(doubted(Some(self.seek_until(id))));
        };
        if is_excused {
            self.end_excused(
                id,
                Outcome::Unknown,
                work,
                payload::AttemptEnded::failed(detail),
            );
            self.give_way_after_doubts(id.child, detail);
        } else {
            self.end_attempt(
                id,
                Outcome::Unknown,
                work,
                payload::AttemptEnded::failed(detail),
                self.now,
            );
        }
    }

    /// One child's sends do not open the breaker of an agent that answers reads. A substitute takes over all the same.
    fn give_way_after_doubts(&mut self, number: ChildNo, why: &str) {
        let child = self.state.child(number);
        let (next, doubts) = (
            child.next_attempt(),
            child
                .attempts
                .iter()
                .filter(|attempt| attempt.is_excused)
                .count(),
        );
        if child.verdict.is_none() && doubts > FREE_DOUBTS && self.has_substitute(next, false) {
            self.end_unless_it_waits(next, why, true, self.now);
        }
    }

    /// The longest that a search lasts. Its connector ends it sooner at an agent that lists a task from its start.
    fn seek_until(&self, id: AttemptId) -> Moment {
        let (attempt, least) = (self.attempt(id), self.now + WATCH);
        // A reply's task is known, and is only watched for a sign that the reply arrived.
        let until = if attempt.talk.is_some() {
            least.min(attempt.deadline)
        } else {
            attempt.deadline
        };
        // A person is not called in before there has been a search, even if the attempt's time is over.
        if self.work_of(id.child).1.on_unknown == OnUnknown::Escalate {
            until.max(least)
        } else {
            until
        }
    }

    /// Ends the search with nothing found. `why` is `None` if its time has run out.
    pub(in crate::machine::decide) fn give_up_seeking(&mut self, id: AttemptId, why: Option<&str>) {
        let is_watched = why.is_none() && self.work_of(id.child).1.on_unknown == OnUnknown::Fail;
        let work = if is_watched {
            Fate::Stopping(self.now + WATCH)
        } else {
            Fate::InDoubt
        };
        let why = why
            .unwrap_or("no task of it was found before its time ran out, though it may have run");
        let detail = format!(
            "{}; {why}",
            self.attempt(id).doubt.as_deref().unwrap_or_default()
        );
        self.end_attempt(
            id,
            Outcome::Unknown,
            work,
            payload::AttemptEnded::failed(self.with_silence(id, &detail)),
            self.now,
        );
    }

    /// Takes an operator's word on a child's latest attempt. One that comes late, or twice, changes nothing.
    pub(in crate::machine::decide) fn resolve(
        &mut self,
        id: AttemptId,
        resolution: Resolution,
        by: Option<Caller>,
    ) {
        if !self.state.is_resolvable(id) {
            return;
        }
        let (happened, result) = match resolution {
            Resolution::Happened(result)
                if self
                    .state
                    .check_result(self.program, id.child, &result)
                    .is_err() =>
            {
                return;
            }
            Resolution::Happened(result) => (true, payload::result(result)),
            Resolution::DidNotHappen => (false, None),
        };
        let payload = payload::Resolution { result };
        if !self.state.is_escalated(id) {
            return self.emit(EventKind::Cleared {
                child: id.child,
                happened,
                by,
                payload,
            });
        }
        // The child's clock stood still from the send, of which nothing came, until now.
        let attempt = self.attempt(id);
        let left = self
            .state
            .child(id.child)
            .deadline
            .unwrap_or(attempt.deadline)
            .since(attempt.began);
        let again_until = (!happened).then(|| self.within_ceiling(id.child, self.now + left));
        self.emit(EventKind::Resolved {
            attempt: id,
            again_until,
            by,
            payload,
        });
    }
}

impl State {
    /// Whether the attempt waits for an operator, or is the last of a child that has left work unresolved.
    pub fn is_resolvable(&self, id: AttemptId) -> bool {
        let child = self
            .children
            .get(id.child.0)
            .filter(|child| child.last_attempt() == id);
        child.is_some_and(|child| match child.verdict {
            None => self.is_escalated(id),
            Some(_) => {
                child.attempts.iter().all(|attempt| !attempt.is_open()) && self.is_unresolved(child)
            }
        })
    }

    /// Whether a resolution that names only the child could be an earlier one, sent again.
    pub fn needs_attempt_named(&self, child: ChildNo) -> bool {
        self.child(child).was_resolved
    }

    /// Whether a resolution that names nothing could be an earlier one, sent again.
    ///
    /// It cannot if this attempt was waiting already at the first resolution. Each one has then had to name its child.
    pub fn needs_child_named(&self, id: AttemptId) -> bool {
        let waits_since = self
            .attempt(id)
            .and_then(Attempt::ended)
            .filter(|_| self.is_escalated(id));
        self.first_resolved
            .is_some_and(|first| waits_since.is_none_or(|since| since >= first))
    }

    /// Whether an operator has said so of an attempt that was resolvable.
    pub fn did_not_happen(&self, id: AttemptId) -> bool {
        let is_waved_on = |attempt: &Attempt| {
            !attempt.completed && attempt.phase == Phase::Closed(Fate::NeverStarted)
        };
        let child = self.child(id.child);
        child.cleared.as_ref().map_or(
            child.attempts.len() > id.number
                || child.next.is_some()
                || self.attempt(id).is_some_and(is_waved_on),
            |(happened, _)| !happened,
        )
    }

    /// Holds a result that a person gives to the same `expect` and `check` as an agent's.
    pub fn check_result(
        &self,
        program: &Program,
        child: ChildNo,
        result: &Value,
    ) -> Result<(), String> {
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
