//! Starts children, and sends their messages as their agents have room.

use crate::machine::decide::compose::Parts;
use crate::machine::decide::sending::approvals::Clearance;
use crate::machine::decide::tree::goals::Precedent;
use crate::machine::decide::tree::steps::check_value;
use crate::machine::decide::{Admission, Ask, Decision, Purpose};
use crate::machine::event::ChildNo;
use crate::machine::goal::ModelReply;
use crate::machine::payload;
use crate::machine::redrive::Done;
use crate::machine::scope::View;
use crate::machine::{AgentCapabilities, AttemptId, EventKind, Fate, Outcome, RunNo};
use crate::plan::{Budget, Call, Session};
use muster_base::Kind;
use muster_base::{AgentName, Moment};
use serde_json::Value;

pub(in crate::machine::decide) const NO_SESSION: &str =
    "the agent takes no `contextId` from a client, so it cannot keep a `session`";

impl Decision<'_> {
    /// Makes a child, unless that fails its step or a plan around it.
    pub(in crate::machine::decide) fn start_child(
        &mut self,
        call: &Call,
        (run, slot): (RunNo, usize),
        agent: AgentName,
        hedge_at: Option<Moment>,
    ) {
        if self.passes_limits(self.state.run(run).frame, 1, 0, false) {
            return;
        }
        let parts = match self.first_message(call, (run, slot), &agent) {
            Ok(parts) => parts,
            Err(why) => return self.fail_slot(run, slot, why),
        };
        let (earlier, reused) = self.inheritance(call, (run, slot), &agent, &parts).unzip();
        let (child, undoable) = (ChildNo(self.state.children.len()), call.undo.is_some());
        let precedent = self.precedent(call, (run, slot), &agent, &parts);
        let digest = if let Precedent::None(digest) = precedent {
            digest
        } else {
            None
        };
        self.emit(EventKind::ChildStarted {
            child,
            run,
            slot,
            agent,
            hedge_at,
            undoable,
            earlier,
            payload: payload::ChildStarted { digest },
        });
        match (reused.flatten(), precedent) {
            (Some(result), _) | (_, Precedent::Done(result)) => {
                let shortfall =
                    earlier.and_then(|position| self.state.earlier(position)?.shortfall.as_deref());
                let payload = payload::Verdict {
                    result: payload::result(result),
                    partial: shortfall.is_some(),
                    detail: shortfall.and_then(payload::detail),
                };
                self.emit(EventKind::ChildEnded {
                    child,
                    outcome: Outcome::Accepted,
                    payload,
                })
            }
            (_, Precedent::MayBeDone(why)) => self.fail_child(child, &why),
            (None, Precedent::None(_)) => {
                self.send_or_queue(AttemptId { child, number: 1 }, Some(parts))
            }
        }
    }

    pub(in crate::machine::decide) fn first_message(
        &mut self,
        call: &Call,
        (run, slot): (RunNo, usize),
        agent: &AgentName,
    ) -> Result<Parts, String> {
        let parts = if call.proposes {
            self.briefing(run)?
        } else {
            self.word(&call.wording, |state| {
                View::of_slot(state, state.run(run), slot)
            })?
        };
        Ok(self.instructed(
            parts,
            call,
            self.program.expect(
                self.state.step_of(self.program, run),
                self.state.pins[agent],
            ),
            None,
        ))
    }

    /// In a redrive: the earlier work that such a child would take over, and its result if that passes now.
    pub(in crate::machine::decide) fn inheritance(
        &self,
        call: &Call,
        (run, slot): (RunNo, usize),
        agent: &AgentName,
        parts: &Parts,
    ) -> Option<(usize, Option<Value>)> {
        let (state, step, run) = (
            &*self.state,
            self.state.step_of(self.program, run),
            self.state.run(run),
        );
        let position = state.find_earlier((run, slot), agent, call, parts.as_deref())?;
        let expect = self.program.expect(step, state.pins[agent]);
        let result = state
            .earlier(position)?
            .done
            .as_ref()
            .and_then(|done| match done {
                Done::Result(result) => Some(result.clone()),
                Done::Answer(answer) => answer
                    .result(expect, call.artifact.as_deref())
                    .ok()
                    .map(|found| found.value),
            });
        let passes = |result: &Value| {
            check_value(
                step,
                expect,
                View::of_slot(state, run, slot),
                result,
                &Budget::default(),
            )
            .is_ok()
        };
        // A model is asked again, unless it had proposed something that can still be taken.
        let stands = |reply: &Value| {
            !call.proposes
                || !ModelReply::is_decline(reply) && self.objection_to(run.number, reply).is_none()
        };
        Some((position, result.filter(passes).filter(stands)))
    }

    /// For an attempt that is yet to be made, or one that has a message to send again. Nobody jumps the queue.
    pub(in crate::machine::decide) fn send_or_queue(
        &mut self,
        id: AttemptId,
        composed: Option<Parts>,
    ) {
        let is_dealt_with = match self.state.queued_at(&self.state.child(id.child).agent) {
            _ if self.is_stopped(id) => false,
            0 => self.try_to_send(id, composed),
            // An approver need not wait for the queue.
            _ => matches!(self.clearance(id, composed), Clearance::Stopped) || self.give_way(id),
        };
        if !is_dealt_with {
            self.queue(id);
        }
    }

    /// Says whether anything came of it.
    pub(in crate::machine::decide) fn serve_queues(&mut self) -> bool {
        let mut heads = Vec::new();
        for (agent, queue) in &self.state.pending.queues {
            heads.extend(
                self.reply_past_hold(agent)
                    .filter(|reply| Some(reply) != queue.first()),
            );
            heads.extend(queue.first());
        }
        let before = self.events.len();
        for id in heads {
            // Serving one may have stopped another.
            if self.state.is_queued(id) && !self.is_stopped(id) {
                self.try_to_send(id, None);
            }
        }
        self.events.len() > before
    }

    fn clearance(&mut self, id: AttemptId, composed: Option<Parts>) -> Clearance {
        match self.state.attempt(id).is_some() {
            _ if self.doubt_if_restored(id) => Clearance::Stopped,
            true if self.has_stale_recheck(id) => {
                self.start_over(
                    id,
                    "it had waited too long to be sent without another recheck",
                );
                Clearance::Stopped
            }
            true => Clearance::Go(composed),
            false => self.clear(id, composed),
        }
    }

    pub(in crate::machine::decide) fn ask(&mut self, id: AttemptId, purpose: Purpose) -> Admission {
        let state = &*self.state;
        (self.admit)(Ask {
            state,
            agent: &state.child(id.child).agent,
            pin: state.pin_of(id),
            purpose,
        })
    }

    /// False if it must wait for its agent.
    fn try_to_send(&mut self, id: AttemptId, composed: Option<Parts>) -> bool {
        let composed = match self.clearance(id, composed) {
            Clearance::Go(composed) => composed,
            other => return matches!(other, Clearance::Stopped),
        };
        let purpose = match self.state.attempt(id) {
            Some(_) if self.state.is_talking(id) => Purpose::Reply,
            Some(_) => Purpose::Resend,
            None => Purpose::Attempt,
        };
        let admission = self.ask(id, purpose);
        if self.state.hold_on(id).is_some()
            && matches!(admission, Admission::Go(_) | Admission::Wait)
        {
            self.end_hold(id);
        }
        match admission {
            Admission::Wait | Admission::Draining => return false,
            Admission::Held(cause, why) => return self.hold(id, cause, why),
            Admission::Repin(pin) => {
                self.emit(EventKind::AgentRepinned {
                    agent: self.state.child(id.child).agent.clone(),
                    pin,
                });
                // What was composed may quote the old card's schema.
                return self.try_to_send(id, None);
            }
            Admission::Moved(why) if self.attempt(id).doubt.is_none() => self.start_over(id, &why),
            Admission::Moved(why) | Admission::Barred(why) => self.fail_unsent(id, &why, self.now),
            Admission::Go(_) if purpose != Purpose::Attempt => self.resume_send(id),
            Admission::Go(manner)
                if manner.bare && self.work_of(id.child).1.session != Session::Attempt =>
            {
                self.fail_child(id.child, NO_SESSION);
            }
            Admission::Go(manner) => drop(self.start_attempt(id, manner, composed)),
        }
        true
    }

    /// Puts a new attempt in the place of one that never started.
    fn start_over(&mut self, id: AttemptId, why: &str) {
        self.end_excused(
            id,
            Outcome::Failed,
            Fate::NeverStarted,
            payload::AttemptEnded::failed(why),
        );
    }

    fn resume_send(&mut self, id: AttemptId) {
        let limit = self
            .attempt(id)
            .grace
            .map(|limit| self.within_ceiling(id.child, limit));
        let deadline = limit.map(|limit| self.attempt_deadline(id.child, limit));
        self.emit(EventKind::SendResumed {
            attempt: id,
            deadline,
        });
        self.unsent.insert(id);
    }

    /// For a send that goes now, of a child that has until `limit`.
    fn attempt_deadline(&self, child: ChildNo, limit: Moment) -> Moment {
        self.work_of(child)
            .1
            .timeout
            .map_or(limit, |timeout| limit.min(self.now + timeout))
    }

    pub(in crate::machine::decide) fn fail_child(&mut self, child: ChildNo, why: &str) {
        self.end_child(child, Outcome::Failed, why);
    }

    /// An error in an expression fails the whole step, but an undo has none of its own.
    pub(in crate::machine::decide) fn fail_expression(&mut self, number: ChildNo, why: String) {
        let child = self.state.child(number);
        if child.undoes.is_some() {
            self.fail_child(number, &why)
        } else {
            self.fail_slot(child.run, child.slot, why)
        }
    }

    /// False if a limit, an expression or the agent's schema has stopped the child instead.
    pub(in crate::machine::decide) fn start_attempt(
        &mut self,
        id: AttemptId,
        manner: AgentCapabilities,
        composed: Option<Parts>,
    ) -> bool {
        let ((_, call), child) = (self.work_of(id.child), self.state.child(id.child));
        let (run, is_undo) = (child.run, child.undoes.is_some());
        let limit =
            self.within_ceiling(id.child, child.deadline.unwrap_or(self.now + call.deadline));
        if !is_undo && self.passes_limits(self.state.run(run).frame, 0, 1, call.kind == Kind::Model)
        {
            return false;
        }
        let parts: Option<std::sync::Arc<[_]>> = match composed.map_or_else(|| self.compose(id), Ok)
        {
            Ok(parts) => parts.map(Into::into),
            Err(why) => {
                self.fail_expression(id.child, why);
                return false;
            }
        };
        let (contracts, sent) = (
            self.program.contracts(self.state.pin_of(id)),
            parts.as_deref(),
        );
        let labels = contracts.map(|all| {
            all.labels(
                call.skill.as_deref(),
                sent.unwrap_or(&self.state.request.message.parts),
            )
        });
        if let Some(Err(why)) = labels {
            self.fail_child(id.child, &why);
            return false;
        }
        let manner = AgentCapabilities {
            kind: call.kind,
            ..manner
        };
        let deadline = self.attempt_deadline(id.child, limit);
        let child_deadline = Some(limit).filter(|limit| id.number == 1 && *limit != deadline);
        let approvals = self
            .state
            .child(id.child)
            .vetting
            .as_ref()
            .map(|vetting| vetting.approvals.clone())
            .unwrap_or_default();
        self.emit(EventKind::AttemptStarted {
            attempt: id,
            deadline,
            child_deadline,
            manner,
            approvals,
            payload: payload::AttemptStarted { parts },
        });
        self.unsent.insert(id);
        true
    }

    /// No child's time passes that of a frame around it, or the task's. An undo begins when those are over.
    pub(in crate::machine::decide) fn within_ceiling(
        &self,
        child: ChildNo,
        time: Moment,
    ) -> Moment {
        let (state, child) = (&*self.state, self.state.child(child));
        let frames = state
            .ancestry(state.run(child.run).frame)
            .filter_map(|frame| state.frame(frame).deadline);
        let ceilings = frames
            .chain([state.clock.own])
            .chain(state.clock.inherited_at(self.now));
        if child.undoes.is_some() {
            time
        } else {
            ceilings.fold(time, Moment::min)
        }
    }
}
