//! Folds the events about one attempt into that attempt.

use crate::machine::payload;
use crate::machine::state::child::{Abandonment, Attempt, Phase, Receipt, Talk};
use crate::machine::state::holds::Hold;
use crate::machine::{AgentCapabilities, Cancel, EventKind, Fate, Ignored, Outcome};
use muster_base::{Moment, PinId};

impl Attempt {
    pub(super) fn new(
        at: Moment,
        deadline: Moment,
        pin: PinId,
        manner: AgentCapabilities,
        payload: &payload::AttemptStarted,
    ) -> Self {
        Self {
            deadline,
            announced_deadline: deadline,
            grace: None,
            stopped_at: None,
            setback: None,
            is_excused: false,
            outcome: None,
            remote: None,
            cancel: None,
            phase: Phase::Sending,
            began: at,
            ended: at,
            receipt: None,
            pin,
            manner,
            was_context_refused: false,
            was_schema_refused: false,
            abandonment: None,
            is_send_open: true,
            doubt: None,
            silence: None,
            fell_silent: None,
            acknowledged: at,
            deferrals: 0,
            counted_deferrals: 0,
            resends: 0,
            parts: payload.parts.clone(),
            outgoing_bytes: 0,
            talk: None,
            completed: false,
            is_after_restore: true,
            undo: None,
            undos: 0,
        }
    }

    pub(super) fn apply(&mut self, at: Moment, fact: &EventKind) {
        if let EventKind::ContactRegained { .. } = fact {
            self.give_back_silence(at);
        }
        self.grace = match *fact {
            EventKind::SendDeferred { limit, .. } | EventKind::ContactLost { limit, .. } => limit,
            EventKind::Queued { until, .. } => until.or(self.grace),
            _ => None,
        };
        if !matches!(
            fact,
            EventKind::Queued { .. }
                | EventKind::SendDeferred { .. }
                | EventKind::SendResumed { .. }
        ) {
            self.setback = None;
        }
        match *fact {
            EventKind::Queued { .. } => self.phase = Phase::Queued,
            EventKind::ContactLost { .. } => self.fell_silent = Some(at),
            EventKind::SendDoubted { seek_until, .. } => {
                self.is_send_open = false;
                self.doubt
                    .get_or_insert_with(|| fact.detail().unwrap_or_default().to_owned());
                self.phase = seek_until.map_or(self.phase, |until| Phase::Seeking { until });
            }
            EventKind::SendDeferred {
                until,
                bare,
                without_schema,
                excused,
                cause,
                ..
            } => {
                (self.phase, self.is_send_open) = (Phase::Deferred { until }, false);
                self.manner.bare |= bare;
                self.was_context_refused |= bare;
                self.was_schema_refused |= without_schema;
                self.deferrals += 1;
                self.counted_deferrals += usize::from(!excused);
                let since = self.setback.as_ref().map_or(at, |earlier| earlier.since);
                let why = fact.detail().unwrap_or_default().to_owned();
                self.setback = cause.map(|cause| Box::new(Hold { cause, why, since }));
            }
            EventKind::SendResumed { deadline, .. } => {
                (self.phase, self.is_send_open, self.resends) =
                    (Phase::Sending, true, self.resends + 1);
                self.deadline = deadline.unwrap_or(self.deadline);
                if self.doubt.is_none() {
                    self.announced_deadline = self.deadline;
                }
            }
            EventKind::Acknowledged {
                watch_until: Some(until),
                ..
            } => self.extend_watch(until),
            EventKind::Acknowledged { .. } => self.phase = Phase::Running,
            EventKind::QuestionAsked { ref payload, .. } => {
                self.abandonment = None;
                let earlier = self.talk.take();
                // A question that takes the place of an open one does not start the pause anew.
                let since = earlier
                    .as_ref()
                    .filter(|_| self.phase == Phase::Asking)
                    .map_or(at, |talk| talk.since);
                let number = earlier.as_ref().map_or(1, |talk| talk.number + 1);
                let remark = payload.detail.clone();
                let talk = |asked| {
                    Box::new(Talk {
                        number,
                        asked,
                        since,
                        remark,
                        reply: None,
                    })
                };
                self.talk = payload.question.clone().map(talk);
                self.phase = Phase::Asking;
            }
            EventKind::QuestionClosed {
                deadline,
                ref payload,
                ..
            } => {
                (self.deadline, self.announced_deadline) = (deadline, deadline);
                (self.deferrals, self.counted_deferrals) = (0, 0);
                (self.doubt, self.is_after_restore) = (None, true);
                self.phase = if payload.reply.is_some() {
                    Phase::Deferred { until: at }
                } else {
                    Phase::Running
                };
                self.talk
                    .iter_mut()
                    .for_each(|talk| talk.reply.clone_from(&payload.reply));
            }
            EventKind::AttemptEnded {
                outcome,
                work,
                excused,
                ref payload,
                ..
            } => {
                self.is_excused = excused;
                (self.outcome, self.phase) = (Some(outcome), Phase::Closed(work));
                (self.ended, self.receipt) = (at, Receipt::of(payload, self.manner));
                self.completed =
                    work == Fate::Ended && matches!(outcome, Outcome::Accepted | Outcome::Invalid);
                if let Fate::Stopping(until) = work {
                    (self.phase, self.cancel) = (
                        Phase::Stopping {
                            until,
                            answered: false,
                        },
                        Some(Cancel::Unconfirmed),
                    );
                }
            }
            EventKind::Resolved { again_until, .. } => {
                self.completed |= again_until.is_none();
                if !self.is_open() {
                    self.phase = Phase::Closed(if self.completed {
                        Fate::Ended
                    } else {
                        Fate::NeverStarted
                    });
                }
            }
            EventKind::CancelRequested { ref payload, .. } => {
                let error = payload.detail.clone().unwrap_or_default();
                self.abandonment = Some(Box::new(Abandonment {
                    error,
                    is_cancel_answered: false,
                }));
            }
            EventKind::CancelAnswered { .. } if self.phase == Phase::Running => {
                if let Some(abandonment) = &mut self.abandonment {
                    abandonment.is_cancel_answered = true;
                }
            }
            EventKind::CancelAnswered { cancel, .. } => {
                self.cancel = Some(cancel);
                if let Phase::Stopping { answered, .. } = &mut self.phase {
                    *answered = true;
                }
            }
            EventKind::AnswerIgnored {
                why: Ignored::Late, ..
            } => {
                self.completed = true;
                if !self.is_open() {
                    self.phase = Phase::Closed(Fate::Ended);
                }
            }
            EventKind::WatchEnded { work, cancel, .. } => {
                (self.phase, self.cancel) = (
                    Phase::Closed(if self.completed { Fate::Ended } else { work }),
                    cancel,
                );
            }
            _ => {}
        }
    }

    /// The time in which the agent was out of reach does not count against the attempt's `timeout`.
    fn give_back_silence(&mut self, at: Moment) {
        let (Some(limit), Some(since)) = (self.grace, self.fell_silent) else {
            return;
        };
        let later = |time: Moment| (time + at.since(since)).min(limit).max(time);
        self.deadline = later(self.deadline);
        if let Phase::Seeking { until } = &mut self.phase {
            *until = later(*until);
        }
    }

    pub(super) fn extend_watch(&mut self, at_least: Moment) {
        if let Phase::Stopping { until, .. } | Phase::Seeking { until } = &mut self.phase {
            *until = at_least.max(*until);
        }
    }
}
