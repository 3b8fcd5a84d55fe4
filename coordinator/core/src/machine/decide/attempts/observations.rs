//! Gives an attempt its outcome, and decides whether another follows.

use crate::machine::decide::Decision;
use crate::machine::decide::attempts::fallbacks::Omission;
use crate::machine::decide::attempts::retries::{Failure, NextTry};
use crate::machine::decide::attempts::stopping::NOT_FOUND_GRACE;
use crate::machine::decide::sending::dispatch::NO_SESSION;
use crate::machine::decide::tree::steps::run_checks;
use crate::machine::goal::Objection;
use crate::machine::payload;
use crate::machine::scope::View;
use crate::machine::state::child::{Next, Phase};
use crate::machine::{
    Answer, AttemptId, EventKind, Fate, Finish, Ignored, Observation, Outcome, SEARCH, WaitCause,
};
use crate::plan::{Budget, OnUnknown, Session};
use muster_base::Kind;
use muster_base::{Moment, spell_duration};

impl Decision<'_> {
    pub(in crate::machine::decide) fn observe(
        &mut self,
        id: AttemptId,
        mut observation: Observation,
    ) {
        let Some(phase) = self.state.attempt(id).map(|attempt| attempt.phase) else {
            return;
        };
        match &mut observation {
            Observation::Finished(_, Finish::Completed(answer)) => {
                self.leave_out_questions(id, answer)
            }
            // A plan was checked against the pinned tool, so a changed one is not called.
            Observation::ToolChanged(name) => {
                observation = Observation::Refused(format!(
                    "the tool `{name}` is no longer as it was pinned; `muster agents diff` shows how"
                ))
            }
            _ => {}
        }
        self.learn_of_refused_contexts(id, &observation);
        match (phase, observation) {
            (Phase::Stopping { .. }, observation) => self.observe_stopping(id, observation),
            (Phase::Closed(fate), Observation::Finished(_, Finish::Completed(answer))) => {
                let why = if fate == Fate::Ended {
                    Ignored::Duplicate
                } else {
                    Ignored::Late
                };
                self.emit(EventKind::AnswerIgnored {
                    attempt: id,
                    why,
                    payload: payload::AnswerIgnored::new(answer),
                });
            }
            (Phase::Closed(_) | Phase::Deferred { .. } | Phase::Queued, _) => {}
            (_, observation) => self.observe_live(id, observation),
        }
    }

    pub(in crate::machine::decide) fn observe_live(
        &mut self,
        id: AttemptId,
        observation: Observation,
    ) {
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
        let (outcome, work, payload) = match observation {
            Observation::Acknowledged(remote) if attempt.remote.is_none() => {
                let payload = payload::Acknowledged {
                    remote: Some(remote),
                };
                return self.emit(EventKind::Acknowledged {
                    attempt: id,
                    watch_until: None,
                    payload,
                });
            }
            Observation::ReplyTaken | Observation::Working => {
                return match (attempt.phase, matches!(observation, Observation::Working)) {
                    (Phase::Asking, true) => self.close_question(id),
                    (Phase::Sending, false) | (Phase::Seeking { .. }, true) if is_reply => {
                        self.emit(EventKind::Acknowledged {
                            attempt: id,
                            watch_until: None,
                            payload: payload::Acknowledged::default(),
                        });
                    }
                    _ => {}
                };
            }
            Observation::Silent(why) => {
                return match (why, &attempt.silence) {
                    (Some(why), None) => self.lose_contact(id, &why),
                    (None, Some(_)) => self.emit(EventKind::ContactRegained { attempt: id }),
                    _ => {}
                };
            }
            Observation::Asked(asked) => return self.hear(id, asked),
            Observation::NotStarted { detail, obstacle } => {
                return self.on_not_started(id, &detail, obstacle);
            }
            Observation::Refused(detail)
            | Observation::ContextRefused(detail)
            | Observation::Threw(detail)
                if attempt.doubt.is_some() =>
            {
                return self.doubt_without_resend(id, &detail);
            }
            Observation::Refused(detail) | Observation::ContextRefused(detail) if is_reply => {
                return self.ask_again(id, &detail);
            }
            Observation::ContextRefused(detail)
                if self.work_of(id.child).1.session != Session::Attempt =>
            {
                (
                    Outcome::Failed,
                    Fate::NeverStarted,
                    payload::AttemptEnded::failed(format!("{NO_SESSION}: {detail}")),
                )
            }
            Observation::ContextRefused(detail) => {
                return self.resend_without(id, Omission::Context, &detail);
            }
            Observation::BadRequestWithSchema(detail) => {
                return self.resend_without(id, Omission::Schema, &detail);
            }
            Observation::NotBegunAfterError(error) => return self.cancel_abandoned(id, &error),
            Observation::CancelTaken => return self.note_cancel_of_abandoned(id, None),
            Observation::CancelRefused(why) => {
                return self.note_cancel_of_abandoned(id, Some(&why));
            }
            Observation::InDoubt(detail) => return self.doubt(id, &detail),
            Observation::Outage(detail) => return self.doubt_after_outage(id, &detail),
            Observation::CannotSeek(why) => return self.give_up_seeking(id, Some(&why)),
            Observation::NotFound => {
                let why = format!(
                    "no task of it was found in {}, though it may have run",
                    spell_duration(SEARCH)
                );
                return self.give_up_seeking(id, Some(&why));
            }
            Observation::Refused(detail) => (
                Outcome::Failed,
                Fate::NeverStarted,
                payload::AttemptEnded::failed(detail),
            ),
            Observation::Threw(detail) => (
                Outcome::Failed,
                if is_reply { unseen() } else { Fate::Ended },
                payload::AttemptEnded::failed(detail),
            ),
            Observation::Unreadable(detail) => (
                Outcome::Invalid,
                unseen(),
                payload::AttemptEnded::failed(detail),
            ),
            Observation::Missing if self.now >= attempt.acknowledged + NOT_FOUND_GRACE => {
                let payload = payload::AttemptEnded::failed(
                    "the agent no longer knows the task that it had taken on",
                );
                if attempt.fell_silent.is_some() && self.waits_for_agents(id) {
                    return self.end_excused(id, Outcome::Lost, Fate::InDoubt, payload);
                }
                (Outcome::Lost, Fate::InDoubt, payload)
            }
            Observation::Finished(remote, finish) => {
                let (remote, work) = (remote.filter(|_| attempt.remote.is_none()), finish.fate());
                let (outcome, payload) = match self.blame_first_error(id, finish) {
                    Finish::Completed(answer) => self.judge(id, answer),
                    Finish::Unreadable(detail) => {
                        (Outcome::Invalid, payload::AttemptEnded::failed(detail))
                    }
                    Finish::Failed(detail) => {
                        (Outcome::Failed, payload::AttemptEnded::failed(detail))
                    }
                    Finish::Incomplete(detail, answer) => (
                        Outcome::Failed,
                        payload::AttemptEnded::rejected(detail, answer),
                    ),
                    Finish::InDoubt(detail) => {
                        (Outcome::Unknown, payload::AttemptEnded::failed(detail))
                    }
                    Finish::Canceled => (
                        Outcome::Failed,
                        payload::AttemptEnded::failed(
                            "the task was canceled at the agent, not by Muster",
                        ),
                    ),
                };
                (outcome, work, payload::AttemptEnded { remote, ..payload })
            }
            // `observe` has turned a changed tool into a refusal.
            Observation::Acknowledged(_) | Observation::Missing | Observation::ToolChanged(_) => {
                return;
            }
        };
        self.end_attempt(id, outcome, work, payload, self.now);
    }

    fn judge(&self, id: AttemptId, answer: Box<Answer>) -> (Outcome, payload::AttemptEnded) {
        let (step, call) = self.work_of(id.child);
        let view = View::of_attempt(self.state, self.state.child(id.child), id.number);
        let found = answer.result(
            self.program.expect(step, self.state.pin_of(id)),
            call.artifact.as_deref(),
        );
        let found_in = found.as_ref().ok().and_then(|found| found.found_in);
        let found = found.map(|found| found.value);
        let objection = found
            .as_ref()
            .ok()
            .filter(|_| call.proposes)
            .and_then(|reply| self.objection_to(self.state.child(id.child).run, reply));
        let valid = found.is_ok() && !matches!(objection, Some(Objection::Unsound(_)));
        let found = objection.map_or(found, |objection| Err(objection.into_words()));
        let checked = found.and_then(|result| {
            run_checks(step, view.with_result(&result), &Budget::default())?;
            Ok(result)
        });
        match checked {
            Ok(result) => (
                Outcome::Accepted,
                payload::AttemptEnded {
                    result: payload::result(result),
                    partial: answer.shortfall.is_some(),
                    detail: answer.shortfall.and_then(payload::detail),
                    found_in,
                    tokens: answer.tokens,
                    model: answer.model,
                    ..payload::AttemptEnded::default()
                },
            ),
            Err(why) => (
                Outcome::Invalid,
                payload::AttemptEnded {
                    valid,
                    ..payload::AttemptEnded::rejected(why, answer)
                },
            ),
        }
    }

    pub(in crate::machine::decide) fn on_timer(&mut self, id: AttemptId) {
        // An agent that is back is not given up on, although a drain or a restart may have kept its queue from being served.
        let is_giving_up =
            self.state.child(id.child).deadline.is_none() && self.state.is_queued(id);
        if is_giving_up && self.state.hold_on(id).is_some() && !self.is_held_now(id) {
            return self.end_hold(id);
        }
        let child = self.state.child(id.child);
        // A child that waits for an operator has not been failed by its agent, unless it is an undo.
        let is_the_agents =
            |cause| matches!(cause, WaitCause::Down | WaitCause::Busy) || child.undoes.is_some();
        let wait = self
            .state
            .wait_for_agent(id)
            .filter(|hold| is_the_agents(hold.cause));
        let in_vain = wait.map(|hold| self.waited_in_vain(id, &hold.why));
        let Some(attempt) = self.state.attempt(id) else {
            let is_over = child.next == Some(Next::Permit)
                || child.deadline.is_some_and(|time| time <= self.now);
            return match in_vain {
                Some(why) => self.fail_child(id.child, &why),
                None if is_over => self.end_child(
                    id.child,
                    Outcome::TimedOut,
                    "its deadline passed before it could be tried again",
                ),
                None => self.send_or_queue(id, None),
            };
        };
        match (attempt.phase, in_vain) {
            (Phase::Stopping { .. }, _) => self.give_up_watching(id),
            (Phase::Seeking { .. }, _) if attempt.talk.is_some() => self.give_up_on_reply(id),
            (Phase::Seeking { .. }, _) => self.give_up_seeking(id, None),
            (Phase::Deferred { .. }, _) if self.now < attempt.limit() => {
                self.send_or_queue(id, None)
            }
            (_, Some(why)) if self.fate_if_stopped(id) == Fate::NeverStarted => {
                self.fail_unsent(id, &why, self.now)
            }
            _ => self.time_out(id),
        }
    }

    fn time_out(&mut self, id: AttemptId) {
        let (attempt, (_, call)) = (self.attempt(id), self.work_of(id.child));
        let detail = match call
            .timeout
            .filter(|_| Some(attempt.limit()) < self.state.child(id.child).deadline)
        {
            Some(timeout) => format!(
                "no answer within the attempt's timeout of {}",
                spell_duration(timeout)
            ),
            None => format!(
                "no answer within the child's deadline of {}",
                spell_duration(call.deadline)
            ),
        };
        let (payload, work) = (
            payload::AttemptEnded::failed(self.with_silence(id, &detail)),
            self.fate_if_stopped(id),
        );
        let is_unanswered = attempt.phase == Phase::Sending && attempt.remote.is_none();
        if is_unanswered && self.report_hang(id) && self.waits_for_agents(id) {
            self.end_excused(id, Outcome::TimedOut, work, payload);
        } else {
            self.end_attempt(id, Outcome::TimedOut, work, payload, self.now);
        }
    }

    pub(in crate::machine::decide) fn end_attempt(
        &mut self,
        id: AttemptId,
        outcome: Outcome,
        work: Fate,
        payload: payload::AttemptEnded,
        not_before: Moment,
    ) {
        let detail = payload.detail.as_deref().unwrap_or_default();
        let next_try = if self.work_of(id.child).1.proposes && payload.valid {
            self.next_try_after_invention(id)
        } else {
            self.next_try(
                id,
                &Failure {
                    outcome,
                    detail,
                    is_excused: false,
                    not_before,
                },
            )
        };
        self.record_end(id, (outcome, work), payload, next_try, false);
    }

    /// An outage has ended the attempt, so the next one uses no `retry`.
    pub(in crate::machine::decide) fn end_excused(
        &mut self,
        id: AttemptId,
        outcome: Outcome,
        work: Fate,
        payload: payload::AttemptEnded,
    ) {
        let next_try = self.next_try(
            id,
            &Failure {
                outcome,
                detail: "",
                is_excused: true,
                not_before: self.now,
            },
        );
        self.record_end(id, (outcome, work), payload, next_try, true);
    }

    /// Ends the child too, whatever tries it has left.
    pub(in crate::machine::decide) fn end_last_attempt(
        &mut self,
        id: AttemptId,
        outcome: Outcome,
        work: Fate,
        payload: payload::AttemptEnded,
    ) {
        self.record_end(id, (outcome, work), payload, NextTry::Never(None), false);
    }

    /// An answer with invented numbers goes back once, whatever came before it.
    fn next_try_after_invention(&self, id: AttemptId) -> NextTry {
        let child = self.state.child(id.child);
        let is_first = !child
            .attempts
            .iter()
            .any(|earlier| earlier.draft().is_some_and(|(_, was_valid)| *was_valid));
        if is_first && Some(self.now) < child.deadline {
            NextTry::At(self.now)
        } else {
            NextTry::Never(None)
        }
    }

    fn record_end(
        &mut self,
        id: AttemptId,
        (outcome, work): (Outcome, Fate),
        mut payload: payload::AttemptEnded,
        next_try: NextTry,
        is_excused: bool,
    ) {
        let (_, call) = self.work_of(id.child);
        if self.attempt(id).phase == Phase::Asking {
            self.close_question(id);
        }
        // `retry` is consent to repeat work that has definitely ended. Anything less needs `idempotent`.
        let has_ended =
            matches!(work, Fate::Ended | Fate::NeverStarted) && outcome != Outcome::TimedOut;
        let (retry_at, why_not) = match next_try {
            NextTry::At(time) if has_ended || call.idempotent => (Some(time), None),
            NextTry::At(_) => (
                None,
                (call.retry.max > 0).then(|| "the step is not `idempotent`".to_owned()),
            ),
            NextTry::Never(why) => (None, why),
        };
        if let Some((detail, why)) = payload.detail.as_mut().zip(why_not) {
            *detail += &format!("; not tried again, because {why}");
        }
        // To fail a restored task would begin undoing work that the original may have seen through.
        let is_restored = self.state.restored.is_some() && self.state.ending.is_none();
        let escalated = retry_at.is_none()
            && outcome == Outcome::Unknown
            && (call.on_unknown == OnUnknown::Escalate || is_restored);
        let excused = is_excused && retry_at.is_some();
        self.emit(EventKind::AttemptEnded {
            attempt: id,
            outcome,
            work,
            retry_at,
            escalated,
            excused,
            payload,
        });
    }
}
