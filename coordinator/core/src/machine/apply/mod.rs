//! Folds events into the state: the same function live and in recovery. It needs no plan, and decides nothing.

mod approvals;
mod attempt_fields;
mod children;
mod compensation;
mod holds;
mod illegal_transition;
mod indexes;
mod runs;

pub use illegal_transition::IllegalTransition;

use super::event::{FORMAT, FrameNo};
use super::payload;
use super::redrive::claims::Unclaimed;
use super::state::child::Phase;
use super::state::footprint;
use super::state::holds::{Hold, Pause};
use super::state::tree::{Frame, Verdict};
use super::state::{Chore, Clock, Ending, Look, Pending};
use super::{Event, EventKind, Outcome, State, TaskEnd};
use crate::plan::json;
use illegal_transition::StateSummary;
use muster_base::{Caller, Moment, TaskId};

impl State {
    /// The state after a task's first event.
    pub fn begin(id: TaskId, first: &Event) -> Result<Self, IllegalTransition> {
        let EventKind::TaskCreated {
            format: format @ 1..=FORMAT,
            plan,
            nested,
            pins,
            offers,
            caller,
            badge,
            deadline,
            payload: payload::TaskCreated {
                request: Some(request),
            },
            ..
        } = first.kind.clone()
        else {
            return Err(IllegalTransition::as_first_event(&first.kind));
        };
        Ok(Self {
            id,
            format,
            plan,
            nested,
            pins,
            offers,
            holds: Default::default(),
            pause: None,
            look: None,
            caller,
            badge,
            created: first.at,
            clock: Clock {
                own: deadline,
                inherited: request.parent.as_ref().and_then(|parent| parent.deadline),
                paused_at: None,
            },
            updated: first.at,
            epoch: 1,
            unclaimed: request
                .inheritance
                .as_ref()
                .map(|inheritance| Unclaimed::of(&inheritance.work))
                .unwrap_or_default(),
            restored: request
                .inheritance
                .as_ref()
                .filter(|inheritance| inheritance.was_restored)
                .map(|_| Default::default()),
            frames: vec![Frame {
                request: Some(request.clone()),
                ..Frame::default()
            }],
            held_bytes: footprint::of_request(&request),
            outgoing_bytes: 0,
            request,
            runs: Vec::with_capacity(1),
            children: Vec::with_capacity(1),
            counts: Default::default(),
            ending: None,
            settled: false,
            waits: Default::default(),
            approvals: Vec::new(),
            replies: Vec::new(),
            first_resolved: None,
            shortfalls: Default::default(),
            conflicts: Vec::new(),
            proposed_calls: Default::default(),
            kept_bytes: 0,
            accounts: Default::default(),
            pending: Pending {
                agenda: [Chore::Frame(FrameNo::ROOT)].into(),
                ..Pending::default()
            },
        })
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), IllegalTransition> {
        let Event { at, kind: fact } = event;
        let shown = self.shown();
        let before = StateSummary::of(self, fact);
        // An agent may give the words of its question a moment after it has begun to wait.
        let had_words = shown
            .and_then(|(id, _)| self.asked(id))
            .map(|(asked, _)| asked.id().is_some());
        match fact.child() {
            Some(child) => self.apply_to_child(*at, fact).map(|()| self.reckon(child)),
            None => self.apply_to_task(*at, fact),
        }
        .ok_or_else(|| IllegalTransition::new(fact, before))?;
        fact.child()
            .into_iter()
            .for_each(|child| self.account_for(child, *at, fact));
        self.count_held(fact);
        if matches!(fact, EventKind::QuestionClosed { payload, .. } if payload.reply.is_some()) {
            self.waits.was_withdrawn = false;
        } else if let Some(had_words) = had_words.filter(|_| shown != self.shown()) {
            self.waits.was_withdrawn |= had_words || shown.map(|(id, _)| id) != self.waits.first();
        }
        if shown.is_some() != self.is_waiting() {
            self.clock.inherited = self.clock.inherited_at(*at);
            self.clock.paused_at = self.is_waiting().then_some(*at);
        }
        Ok(())
    }

    fn count_held(&mut self, fact: &EventKind) {
        let kept_parts = match fact {
            EventKind::AttemptStarted { attempt, .. } if !self.child(attempt.child).undoable => {
                None
            }
            EventKind::QuestionClosed { payload, .. } => {
                payload.reply.as_ref().map(|reply| &reply.parts[..])
            }
            _ => fact.parts().map(|parts| &parts[..]),
        };
        self.held_bytes += kept_parts.map_or(0, footprint::of_parts);
        self.held_bytes += fact
            .request()
            .map_or(0, |request| footprint::of_request(request));
    }

    fn apply_to_task(&mut self, at: Moment, fact: &EventKind) -> Option<()> {
        match *fact {
            EventKind::TaskCreated { .. } => return None,
            EventKind::Claimed {
                epoch,
                watch_until,
                look_until,
            } => {
                self.epoch = epoch;
                self.look = look_until.map(|until| Look {
                    until,
                    unheard: self.pending.attempts.clone(),
                });
                for id in self.open_attempts().collect::<Vec<_>>() {
                    self.edit(id, |attempt| {
                        attempt.silence = None;
                        attempt.grace.take_if(|_| {
                            matches!(attempt.phase, Phase::Running | Phase::Seeking { .. })
                        });
                        attempt.extend_watch(watch_until);
                    })?;
                }
                // The new owner needs time to find out whether an agent that was down is back.
                for id in self
                    .pending
                    .queues
                    .values()
                    .flatten()
                    .copied()
                    .collect::<Vec<_>>()
                {
                    self.edit_child(id.child, |child| {
                        child.gives_up_at = child.gives_up_at.map(|time| time.max(watch_until))
                    })?;
                }
            }
            EventKind::TaskEnded {
                state,
                reason,
                ref payload,
                ..
            } => {
                let payload::TaskEnded {
                    result,
                    text,
                    parts: attached,
                    detail,
                } = payload.clone();
                let outcome = if state == TaskEnd::Completed {
                    Outcome::Accepted
                } else {
                    Outcome::Failed
                };
                self.frames[FrameNo::ROOT.0].verdict = Some(Verdict {
                    outcome,
                    at,
                    result: None,
                    detail: None,
                });
                self.ending = Some(Ending {
                    state,
                    reason,
                    result,
                    text,
                    attached,
                    detail,
                });
                self.updated = at;
                self.pending.alarms.clear();
                (0..self.children.len())
                    .for_each(|child| self.reckon(super::event::ChildNo(child)));
            }
            _ if let Some(approval) = fact.approval() => {
                self.apply_to_approval(at, approval, fact)?
            }
            EventKind::Restored => {
                self.restored = Some(Default::default());
                self.children
                    .iter_mut()
                    .flat_map(|child| &mut child.attempts)
                    .for_each(|attempt| attempt.is_after_restore = false);
            }
            EventKind::ReplyTurnedAway { .. } => self.waits.was_withdrawn = false,
            // The driver tells the registry, and the task itself keeps nothing of it.
            EventKind::AgentRefusesContexts { .. } => {}
            EventKind::LookEnded => self.look = None,
            EventKind::AgentHeld {
                ref agent,
                cause,
                ref payload,
                ..
            } => self.set_hold(
                agent,
                Some(Hold {
                    cause,
                    why: payload.detail.clone()?,
                    since: at,
                }),
                at,
            )?,
            EventKind::AgentReleased { ref agent } => self.set_hold(agent, None, at)?,
            EventKind::TaskPaused { ref by } => self.set_pause(
                Some(Pause {
                    by: by.clone(),
                    since: at.timestamp(),
                }),
                at,
            )?,
            EventKind::CommandUnreadable { .. } => self.set_pause(
                Some(Pause {
                    by: Caller::Muster,
                    since: at.timestamp(),
                }),
                at,
            )?,
            EventKind::TaskResumed { .. } => self.set_pause(None, at)?,
            EventKind::AgentRepinned { ref agent, pin } => {
                *self.pins.get_mut(agent)? = pin;
                self.set_hold(agent, None, at)?;
            }
            EventKind::TaskSettled => (self.settled, self.pause) = (true, None),
            _ => self.apply_to_tree(at, fact)?,
        }
        Some(())
    }

    fn keep(&mut self, outcome: Outcome, at: Moment, payload: &payload::Verdict) -> Verdict {
        self.kept_bytes += size_of::<Verdict>() + payload.result.as_deref().map_or(0, json::weight);
        Verdict {
            outcome,
            at,
            result: payload.result.clone(),
            detail: payload.detail.clone(),
        }
    }

    /// Changes the frame, and each one around it.
    fn edit_ancestry(&mut self, mut frame: FrameNo, change: impl Fn(&mut Frame)) {
        loop {
            change(&mut self.frames[frame.0]);
            let Some((run, _)) = self.frame(frame).parent else {
                return;
            };
            frame = self.run(run).frame;
        }
    }
}
