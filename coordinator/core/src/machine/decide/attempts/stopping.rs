//! Stops children, and watches their work until it ends.

use crate::machine::decide::Decision;
use crate::machine::event::{ChildNo, FrameNo};
use crate::machine::payload;
use crate::machine::state::child::Phase;
use crate::machine::{
    AttemptId, Cancel, EventKind, Fate, Finish, Ignored, Observation, Outcome, RunNo,
};
use muster_base::Moment;
use std::time::Duration;

/// How long work is watched after the decision to stop it.
pub(in crate::machine::decide) const WATCH: Duration = Duration::from_secs(30);
/// Agents may name a task before they have stored it, so an early "not found" is not believed.
pub(in crate::machine::decide) const NOT_FOUND_GRACE: Duration = Duration::from_secs(3);

impl Decision<'_> {
    /// Ends everything in the frame that has no outcome yet.
    pub(in crate::machine::decide) fn stop_frame(
        &mut self,
        frame: FrameNo,
        outcome: Outcome,
        why: &str,
    ) {
        let mut open: Vec<_> = self
            .state
            .frame(frame)
            .runs
            .values()
            .copied()
            .filter(|run| self.state.is_open(*run))
            .collect();
        open.sort();
        open.into_iter()
            .for_each(|run| self.stop_run(run, outcome, why));
    }

    /// A run is stopped once, so this look at each of its slots is no rescan.
    pub(in crate::machine::decide) fn stop_run(&mut self, run: RunNo, outcome: Outcome, why: &str) {
        let slots = self
            .state
            .run(run)
            .slots
            .iter()
            .filter(|slot| self.state.verdict(slot).is_none());
        let children: Vec<_> = slots
            .clone()
            .flat_map(|slot| slot.children())
            .copied()
            .collect();
        let frames = slots.filter_map(|slot| slot.frames().last().copied());
        for frame in frames
            .filter(|frame| self.state.frame(*frame).verdict.is_none())
            .collect::<Vec<_>>()
        {
            self.stop_frame(frame, outcome, why);
            self.emit(EventKind::FrameEnded {
                frame,
                outcome,
                reason: None,
                again: false,
                payload: payload::Verdict::failed(why),
            });
        }
        children
            .into_iter()
            .for_each(|child| self.stop_child(child, outcome, why));
    }

    pub(in crate::machine::decide) fn stop_child(
        &mut self,
        number: ChildNo,
        outcome: Outcome,
        why: &str,
    ) {
        let child = self.state.child(number);
        if child.verdict.is_some() {
            return;
        }
        // Without this, an agent that is down would pass for a slow one.
        let wait = self.state.wait_for_agent(child.current_attempt());
        let why = &wait.map_or_else(
            || why.to_owned(),
            |hold| format!("{why}; it was waiting for its agent: {}", hold.why),
        );
        let attempt = child.last_attempt();
        let fact = match child.attempts.last().filter(|last| last.outcome.is_none()) {
            Some(_) => EventKind::AttemptEnded {
                attempt,
                outcome,
                work: self.fate_if_stopped(attempt),
                retry_at: None,
                escalated: false,
                excused: false,
                payload: payload::AttemptEnded::failed(self.with_silence(attempt, why)),
            },
            None if self.state.is_escalated(attempt) => {
                return self.end_child(number, Outcome::Unknown, why);
            }
            None => {
                let last = child
                    .attempts
                    .last()
                    .and_then(|last| last.outcome)
                    .zip(child.last_error.as_ref());
                let before = last.map(|(outcome, detail)| {
                    format!("; its last attempt had ended {outcome}: {detail}")
                });
                return self.end_child(
                    number,
                    outcome,
                    &format!("{why}{}", before.unwrap_or_default()),
                );
            }
        };
        let is_held_back = self.unsent.contains(&attempt)
            && matches!(
                fact,
                EventKind::AttemptEnded {
                    work: Fate::Stopping(_),
                    ..
                }
            );
        self.emit(fact);
        if is_held_back {
            // This resend will not go out after all, so there is no send to listen to.
            self.emit(EventKind::SendDoubted {
                attempt,
                seek_until: None,
                payload: payload::Detail::default(),
            });
        }
    }

    /// Without this, an agent that is down would pass for a slow one.
    pub(in crate::machine::decide) fn with_silence(&self, id: AttemptId, why: &str) -> String {
        self.attempt(id)
            .silence
            .as_ref()
            .map_or_else(|| why.to_owned(), |silence| format!("{why}; {silence}"))
    }

    pub(in crate::machine::decide) fn fate_if_stopped(&self, id: AttemptId) -> Fate {
        let attempt = self.attempt(id);
        let is_unsent = self.unsent.contains(&id)
            || matches!(attempt.phase, Phase::Deferred { .. } | Phase::Queued);
        if is_unsent && attempt.doubt.is_none() && attempt.remote.is_none() {
            Fate::NeverStarted
        } else if attempt.manner.kind == muster_base::Kind::Model {
            // Closing the connection is all that there is to do.
            Fate::Ended
        } else {
            Fate::Stopping(self.watch_until(id))
        }
    }

    /// Work that could be undone is watched for as long as it was given, so that a late completion is not missed.
    pub(in crate::machine::decide) fn watch_until(&self, id: AttemptId) -> Moment {
        let child = self.state.child(id.child);
        child
            .deadline
            .filter(|_| child.undoable)
            .into_iter()
            .fold(self.now + WATCH, Moment::max)
    }

    pub(in crate::machine::decide) fn observe_stopping(
        &mut self,
        id: AttemptId,
        observation: Observation,
    ) {
        let attempt = self.attempt(id);
        let (is_named, cancel) = (attempt.remote.is_some(), attempt.cancel);
        let (is_doubted, is_send_open) = (attempt.doubt.is_some(), attempt.is_send_open);
        let answered = |cancel, payload| EventKind::CancelAnswered {
            attempt: id,
            cancel,
            payload,
        };
        let closed = |work, cancel, detail: &str| EventKind::WatchEnded {
            attempt: id,
            work,
            cancel,
            payload: payload::WatchEnded::new(detail),
        };
        let fact = match observation {
            Observation::Acknowledged(remote) if !is_named => EventKind::Acknowledged {
                attempt: id,
                watch_until: Some(self.watch_until(id)),
                payload: payload::Acknowledged {
                    remote: Some(remote),
                },
            },
            Observation::CancelTaken => answered(Cancel::Unconfirmed, payload::Detail::default()),
            Observation::CancelRefused(detail) => {
                answered(Cancel::Refused, payload::Detail::new(detail))
            }
            Observation::NotStarted { detail, .. }
            | Observation::Refused(detail)
            | Observation::ContextRefused(detail)
            | Observation::BadRequestWithSchema(detail)
                if !is_named && !is_doubted =>
            {
                closed(Fate::NeverStarted, None, &detail)
            }
            Observation::Threw(detail) if !is_named && !is_doubted => {
                closed(Fate::Ended, cancel, &detail)
            }
            Observation::NotStarted { detail, .. }
            | Observation::Refused(detail)
            | Observation::ContextRefused(detail)
            | Observation::Threw(detail)
            | Observation::InDoubt(detail)
            | Observation::Outage(detail)
            | Observation::Unreadable(detail)
                if !is_named =>
            {
                EventKind::SendDoubted {
                    attempt: id,
                    seek_until: None,
                    payload: payload::Detail::new(detail),
                }
            }
            Observation::CannotSeek(why) if !is_named && !is_send_open => {
                closed(Fate::InDoubt, cancel, &why)
            }
            Observation::Missing if self.now >= attempt.acknowledged + NOT_FOUND_GRACE => {
                closed(Fate::InDoubt, cancel, "the agent no longer knows the task")
            }
            Observation::Finished(remote, finish) => {
                return self.end_watch(id, remote.filter(|_| !is_named), finish);
            }
            _ => return,
        };
        self.emit(fact);
    }

    /// Records the end of work that was being stopped. `remote` is its id, if that is news.
    fn end_watch(&mut self, id: AttemptId, remote: Option<a2a_types::TaskId>, finish: Finish) {
        let work = finish.fate();
        let mut cancel = self.attempt(id).cancel;
        let late = |payload| EventKind::AnswerIgnored {
            attempt: id,
            why: Ignored::Late,
            payload,
        };
        let detail = match finish {
            Finish::InDoubt(detail) => payload::detail(detail),
            Finish::Canceled => {
                cancel = Some(Cancel::Confirmed);
                None
            }
            Finish::Unreadable(why) => {
                self.emit(late(payload::AnswerIgnored {
                    detail: payload::detail(why),
                    ..payload::AnswerIgnored::default()
                }));
                payload::detail("it completed")
            }
            Finish::Failed(why) | Finish::Incomplete(why, _) => {
                payload::detail(format!("it failed: {why}"))
            }
            Finish::Completed(answer) => {
                self.emit(late(payload::AnswerIgnored::new(answer)));
                payload::detail("it completed")
            }
        };
        self.emit(EventKind::WatchEnded {
            attempt: id,
            work,
            cancel,
            payload: payload::WatchEnded { remote, detail },
        });
    }

    pub(in crate::machine::decide) fn give_up_watching(&mut self, id: AttemptId) {
        let attempt = self.attempt(id);
        let (work, what) = match attempt.phase {
            _ if attempt.remote.is_none() => (Fate::InDoubt, "no task of it appeared"),
            Phase::Stopping {
                answered: false, ..
            } => (Fate::StillRunning, "the agent never answered the cancel"),
            _ => (Fate::StillRunning, "the work did not stop"),
        };
        let payload = payload::WatchEnded::new(format!("{what} while it was watched"));
        self.emit(EventKind::WatchEnded {
            attempt: id,
            work,
            cancel: attempt.cancel,
            payload,
        });
    }
}
