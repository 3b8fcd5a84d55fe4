//! Gives an attempt its outcome, and decides whether another follows.

use super::Decision;
use super::launch::NO_SESSION;
use super::steps::run_checks;
use super::stopping::NOT_FOUND_GRACE;
use crate::base::Kind;
use crate::base::{Moment, spell_duration};
use crate::machine::child::{Next, Phase};
use crate::machine::note::Note;
use crate::machine::pursuit::Objection;
use crate::machine::scope::View;
use crate::machine::{Answer, AttemptId, Fact, Fate, Finish, Ignored, Observation, Outcome};
use crate::plan::{Budget, OnUnknown, Session};
use std::time::Duration;

/// How often a request that did not start is sent again.
const MAX_RESENDS: usize = 4;
/// How many sends in doubt an idempotent child may follow up without using its `retry`.
const FREE_DOUBTS: usize = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

impl Decision<'_> {
    pub(super) fn observe(&mut self, id: AttemptId, mut observation: Observation) {
        let Some(attempt) = self.state.attempt(id) else { return };
        if let Observation::Finished(_, Finish::Completed(answer)) = &mut observation {
            self.leave_out_questions(id, answer);
        }
        match (attempt.phase, observation) {
            (Phase::Stopping { .. }, observation) => self.observe_stopping(id, observation),
            (Phase::Closed(fate), Observation::Finished(_, Finish::Completed(answer))) => {
                let why = if fate == Fate::Ended { Ignored::Duplicate } else { Ignored::Late };
                self.emit(Fact::AnswerIgnored { attempt: id, why }, Note::default().with_answer(answer));
            }
            (Phase::Closed(_) | Phase::Deferred { .. } | Phase::Queued, _) => {}
            (_, observation) => self.observe_live(id, observation),
        }
    }

    pub(super) fn observe_live(&mut self, id: AttemptId, observation: Observation) {
        let attempt = self.attempt(id);
        let is_reply = attempt.talk.is_some();
        // Work whose end was not seen is stopped if it has a name, and is otherwise out of reach.
        let unseen = || {
            if attempt.remote.is_some() || attempt.manner.kind == Kind::Model {
                self.fate_if_stopped(id)
            } else {
                Fate::InDoubt
            }
        };
        let mut not_before = self.now;
        let (outcome, work, note) = match observation {
            Observation::Acknowledged(remote) if attempt.remote.is_none() => {
                let note = Note { remote: Some(remote), ..Note::default() };
                return self.emit(Fact::Acknowledged { attempt: id, watch_until: None }, note);
            }
            Observation::ReplyTaken | Observation::Working => {
                return match (attempt.phase, matches!(observation, Observation::Working)) {
                    (Phase::Asking, true) => self.close_question(id, None),
                    (Phase::Sending, false) | (Phase::Seeking { .. }, true) if is_reply => {
                        self.emit(Fact::Acknowledged { attempt: id, watch_until: None }, Note::default());
                    }
                    _ => {}
                };
            }
            Observation::Silent(why) => {
                return match (why, &attempt.silence) {
                    (Some(why), None) => self.emit(
                        Fact::ContactLost { attempt: id },
                        Note::detail(format!("its task cannot be read: {why}")),
                    ),
                    (None, Some(_)) => self.emit(Fact::ContactRegained { attempt: id }, Note::default()),
                    _ => {}
                };
            }
            Observation::Asked(asked) => return self.hear(id, asked),
            Observation::NotStarted { detail, busy_for } => {
                not_before = self.now + busy_for.unwrap_or_default();
                match self.resend_time(id, not_before) {
                    Some(until) => {
                        return self.emit(Fact::SendDeferred { attempt: id, until, bare: false }, Note::detail(detail));
                    }
                    None if attempt.doubt.is_some() => return self.doubt(id, &detail, false),
                    None if is_reply => return self.ask_again(id, &detail),
                    None => (Outcome::Failed, Fate::NeverStarted, Note::detail(detail)),
                }
            }
            Observation::Refused(detail) | Observation::ContextRefused(detail) | Observation::Threw(detail)
                if attempt.doubt.is_some() =>
            {
                return self.doubt(id, &detail, false);
            }
            Observation::Refused(detail) | Observation::ContextRefused(detail) if is_reply => {
                return self.ask_again(id, &detail);
            }
            Observation::ContextRefused(detail) if self.work_of(id.0).1.session != Session::Attempt => {
                (Outcome::Failed, Fate::NeverStarted, Note::detail(format!("{NO_SESSION}: {detail}")))
            }
            Observation::ContextRefused(detail) => {
                return self
                    .emit(Fact::SendDeferred { attempt: id, until: self.now, bare: true }, Note::detail(detail));
            }
            Observation::InDoubt(detail) => return self.doubt(id, &detail, true),
            Observation::CannotSeek(why) => return self.give_up_seeking(id, Some(&why)),
            Observation::Refused(detail) => (Outcome::Failed, Fate::NeverStarted, Note::detail(detail)),
            Observation::Threw(detail) => {
                (Outcome::Failed, if is_reply { unseen() } else { Fate::Ended }, Note::detail(detail))
            }
            Observation::Unreadable(detail) => (Outcome::Invalid, unseen(), Note::detail(detail)),
            Observation::Missing if self.now >= attempt.acknowledged + NOT_FOUND_GRACE => {
                (Outcome::Lost, Fate::InDoubt, Note::detail("the agent no longer knows the task that it had taken on"))
            }
            Observation::Finished(remote, finish) => {
                let (remote, work) = (remote.filter(|_| attempt.remote.is_none()), finish.fate());
                let (outcome, note) = match finish {
                    Finish::Completed(answer) => self.judge(id, answer),
                    Finish::Unreadable(detail) => (Outcome::Invalid, Note::detail(detail)),
                    Finish::Failed(detail) => (Outcome::Failed, Note::detail(detail)),
                    Finish::Incomplete(detail, answer) => (Outcome::Failed, Note::detail(detail).with_answer(answer)),
                    Finish::InDoubt(detail) => (Outcome::Unknown, Note::detail(detail)),
                    Finish::Canceled => {
                        (Outcome::Failed, Note::detail("the task was canceled at the agent, not by Muster"))
                    }
                };
                (outcome, work, Note { remote, ..note })
            }
            Observation::Acknowledged(_)
            | Observation::Missing
            | Observation::CancelTaken
            | Observation::CancelRefused(_) => return,
        };
        self.end_attempt(id, outcome, work, note, not_before);
    }

    fn judge(&self, id: AttemptId, answer: Box<Answer>) -> (Outcome, Note) {
        let (step, call) = self.work_of(id.0);
        let view = View::of_attempt(self.state, self.state.child(id.0), id.1);
        let found = answer.result(self.program.expect(step, self.state.pin_of(id)), call.artifact.as_deref());
        let found_in = found.as_ref().ok().and_then(|found| found.found_in);
        let found = found.map(|found| found.value);
        let objection = found
            .as_ref()
            .ok()
            .filter(|_| call.proposes)
            .and_then(|reply| self.objection_to(self.state.child(id.0).run, reply));
        let valid = found.is_ok() && !matches!(objection, Some(Objection::Unsound(_)));
        let found = objection.map_or(found, |objection| Err(objection.into_words()));
        let checked = found.and_then(|result| {
            run_checks(step, view.with_result(&result), &Budget::default())?;
            Ok(result)
        });
        match checked {
            Ok(result) => (
                Outcome::Accepted,
                Note { tokens: answer.tokens, model: answer.model, found_in, ..Note::result(result) },
            ),
            Err(why) => (Outcome::Invalid, Note { valid, ..Note::detail(why) }.with_answer(answer)),
        }
    }

    pub(super) fn on_timer(&mut self, id: AttemptId) {
        let (child, (_, call)) = (self.state.child(id.0), self.work_of(id.0));
        let Some(attempt) = self.state.attempt(id) else {
            if child.next == Some(Next::Place) || child.deadline.is_some_and(|deadline| deadline <= self.now) {
                return self.end_child(id.0, Outcome::TimedOut, "its deadline passed before it could be tried again");
            }
            return self.send_or_queue(id, None);
        };
        match attempt.phase {
            Phase::Stopping { .. } => self.give_up_watching(id),
            Phase::Seeking { .. } if attempt.talk.is_some() => self.give_up_on_reply(id),
            Phase::Seeking { .. } => self.give_up_seeking(id, None),
            Phase::Deferred { .. } if self.now < attempt.deadline => self.send_or_queue(id, None),
            _ => {
                let detail = match call.timeout.filter(|_| Some(attempt.deadline) < child.deadline) {
                    Some(timeout) => format!("no answer within the attempt's timeout of {}", spell_duration(timeout)),
                    None => format!("no answer within the child's deadline of {}", spell_duration(call.deadline)),
                };
                let note = Note::detail(self.with_silence(id, &detail));
                self.end_attempt(id, Outcome::TimedOut, self.fate_if_stopped(id), note, self.now);
            }
        }
    }

    /// When the same message may go out again, if it may.
    pub(super) fn resend_time(&self, id: AttemptId, not_before: Moment) -> Option<Moment> {
        let attempt = self.attempt(id);
        Some(self.backoff(id, attempt.deferrals).max(not_before))
            .filter(|time| attempt.deferrals < MAX_RESENDS && *time < attempt.deadline)
    }

    /// When the next attempt would be made after this outcome, if the child has the tries and the time for one.
    pub(super) fn next_try(&self, id: AttemptId, outcome: Outcome, not_before: Moment) -> Option<Moment> {
        let (child, (_, call)) = (self.state.child(id.0), self.work_of(id.0));
        let outcomes = child.attempts.iter().filter_map(|attempt| attempt.outcome).chain([outcome]);
        let doubts = outcomes.filter(|outcome| *outcome == Outcome::Unknown).count();
        let has_tries = outcome != Outcome::Accepted && id.1 - doubts.min(FREE_DOUBTS) <= call.retry as usize;
        has_tries.then(|| self.backoff(id, id.1 - 1).max(not_before)).filter(|time| Some(*time) < child.deadline)
    }

    pub(super) fn end_attempt(
        &mut self,
        id: AttemptId,
        outcome: Outcome,
        work: Fate,
        mut note: Note,
        not_before: Moment,
    ) {
        let (_, call) = self.work_of(id.0);
        if self.attempt(id).phase == Phase::Asking {
            self.close_question(id, None);
        }
        // `retry` is consent to repeat work that has definitely ended. Anything less needs `idempotent`.
        let has_ended = matches!(work, Fate::Ended | Fate::NeverStarted) && outcome != Outcome::TimedOut;
        let next_try = if call.proposes && note.valid {
            // An answer with invented numbers goes back once, whatever came before it.
            let child = self.state.child(id.0);
            let is_first =
                !child.attempts.iter().any(|earlier| earlier.draft().is_some_and(|(_, was_valid)| *was_valid));
            Some(self.now).filter(|now| is_first && Some(*now) < child.deadline)
        } else {
            self.next_try(id, outcome, not_before)
        };
        let retry_at = next_try.filter(|_| has_ended || call.idempotent);
        // To fail a restored task would begin undoing work that the original may have seen through.
        let is_restored = self.state.restored.is_some() && self.state.ending.is_none();
        let escalated = retry_at.is_none()
            && outcome == Outcome::Unknown
            && (call.on_unknown == OnUnknown::Escalate || is_restored);
        if let Some(detail) = note.detail.as_mut().filter(|_| next_try != retry_at && call.retry > 0) {
            *detail += "; not tried again, because the step is not `idempotent`";
        }
        self.emit(Fact::AttemptEnded { attempt: id, outcome, work, retry_at, escalated }, note);
    }

    /// Doubles with each round, and is cut by up to half. The cut comes from the ids, which keeps the machine pure.
    fn backoff(&self, id: AttemptId, round: usize) -> Moment {
        let full = FIRST_BACKOFF.saturating_mul(1 << round.min(16)).min(MAX_BACKOFF);
        let jitter = self.state.derive("jitter", [id.0.0, id.1, round]).0[0];
        self.now + full * (256 + u32::from(jitter)) / 512
    }
}
