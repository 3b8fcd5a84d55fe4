//! Holds a message until people have approved exactly that, and until what they were shown is known to hold still.

use crate::machine::decide::compose::Parts;
use crate::machine::decide::{Admission, Decision, Purpose};
use crate::machine::event::ChildNo;
use crate::machine::payload;
use crate::machine::scope::View;
use crate::machine::{
    ApprovalNo, AttemptId, EventKind, Outcome, Ruling, RunNo, Standing, StepEnd, WaitCause,
};
use crate::plan::{ApprovalRule, Budget};
use muster_base::{Digest, Role, spell_duration, to_json};
use std::time::Duration;

/// A recheck is made again if its message has had to wait longer than this. The time doubles, so that it does go.
const FRESH: Duration = Duration::from_secs(30);

/// Whether an attempt may go on to take a place at its agent.
pub(in crate::machine::decide) enum Clearance {
    /// With these parts, if they have been composed.
    Go(Option<Parts>),
    /// It waits for a person or a recheck, or its child has ended.
    Stopped,
    /// Its agent takes no work now, so there is nothing to approve yet.
    Held,
}

impl<'a> Decision<'a> {
    fn rule_of(&self, child: ChildNo) -> Option<&'a ApprovalRule> {
        self.work_of(child).1.approval.as_deref()
    }

    fn live_approvals(&self, child: ChildNo) -> Vec<ApprovalNo> {
        self.state
            .child(child)
            .vetting
            .as_ref()
            .map(|vetting| vetting.approvals.clone())
            .unwrap_or_default()
    }

    fn was_asked(&self, child: ChildNo, role: &Role) -> bool {
        self.state
            .child(child)
            .vetting
            .as_ref()
            .is_some_and(|vetting| vetting.asked.contains(role))
    }

    /// For an attempt that is yet to be made.
    pub(in crate::machine::decide) fn clear(
        &mut self,
        id: AttemptId,
        composed: Option<Parts>,
    ) -> Clearance {
        let is_guarded = self.program.guards.contains_key(&self.state.pin_of(id));
        if !is_guarded
            && self.rule_of(id.child).is_none()
            && self.state.child(id.child).vetting.is_none()
        {
            return Clearance::Go(composed);
        }
        let preview = self.preview(id);
        // A recheck takes the child out of its queue, so it must get back its paused time first.
        if matches!(
            preview,
            Admission::Go(_) | Admission::Repin(_) | Admission::Held(WaitCause::Down, _)
        ) {
            self.end_hold(id);
        }
        match preview {
            Admission::Barred(why) => self.fail_child(id.child, &why),
            // An approver need not wait for an agent that is only down.
            Admission::Held(cause, why) if cause != WaitCause::Down => {
                return if self.hold(id, cause, why) {
                    Clearance::Stopped
                } else {
                    Clearance::Held
                };
            }
            _ => match self.vet(id) {
                Ok(Some(parts)) => return Clearance::Go(Some(parts)),
                Ok(None) => {}
                Err(why) => self.fail_expression(id.child, why),
            },
        }
        Clearance::Stopped
    }

    /// Whether an attempt that never started has waited so long that its recheck must be made again.
    pub(in crate::machine::decide) fn has_stale_recheck(&self, id: AttemptId) -> bool {
        let attempt = self.attempt(id);
        let is_unsent = attempt.doubt.is_none() && attempt.talk.is_none();
        let is_rechecked =
            !self.live_approvals(id.child).is_empty() && self.rechecked_run(id).is_some();
        is_unsent && is_rechecked && self.now.since(attempt.began) > FRESH
    }

    /// What the registry says of the attempt, with no place taken. A new pin is taken up.
    fn preview(&mut self, id: AttemptId) -> Admission {
        let admission = self.ask(id, Purpose::Preview);
        if let Admission::Repin(pin) = admission {
            let agent = self.state.child(id.child).agent.clone();
            self.emit(EventKind::AgentRepinned { agent, pin });
        }
        admission
    }

    fn action_digest(&self, id: AttemptId, parts: &Parts) -> Digest {
        let (state, skill) = (&*self.state, &self.work_of(id.child).1.skill);
        let recipient = (&state.child(id.child).agent, state.pin_of(id), skill);
        let sent = parts.as_deref().unwrap_or(&state.request.message.parts);
        Digest::of(
            to_json(&(
                state.child_id(id.child),
                (&state.plan, &state.nested),
                recipient,
                sent,
            ))
            .as_bytes(),
        )
    }

    /// The parts, if they may go now. An error is that of an expression.
    fn vet(&mut self, id: AttemptId) -> Result<Option<Parts>, String> {
        let (parts, rule) = (self.compose(id)?, self.rule_of(id.child));
        let digest = self.action_digest(id, &parts);
        if let Some(old) = self
            .live_approvals(id.child)
            .into_iter()
            .find(|old| self.state.approval(*old).digest != digest)
        {
            let what = if self.state.approval(old).pin == self.state.pin_of(id) {
                "message"
            } else {
                "agent's pin"
            };
            self.supersede(id.child, None, &format!("the {what} has changed"));
        }
        let (child, live) = (self.state.child(id.child), self.live_approvals(id.child));
        let view = View::of_attempt(self.state, child, id.number);
        // Once a person has been asked, no later result takes the decision away from them.
        let applies = match rule.map(|rule| (&rule.condition, &rule.role)) {
            Some((Some(test), role)) if !self.was_asked(id.child, role) => test
                .holds(&view, &Budget::default())
                .map_err(|why| format!("`approval`: {why}"))?,
            other => other.is_some(),
        };
        let needed = rule
            .filter(|_| applies)
            .map(|rule| &rule.role)
            .into_iter()
            .chain(self.program.guards.get(&self.state.pin_of(id)));
        let Some(role) = needed
            .into_iter()
            .find(|role| {
                !live
                    .iter()
                    .any(|own| self.state.approval(*own).role == **role)
            })
            .cloned()
        else {
            let is_pending = live
                .iter()
                .any(|own| self.state.approval(*own).standing == Standing::Pending);
            return if is_pending {
                Ok(None)
            } else if live.is_empty()
                && !self
                    .rechecked_run(id)
                    .is_some_and(|run| self.has_reused(run))
            {
                Ok(Some(parts))
            } else {
                self.recheck(id, parts)
            };
        };
        let evidence = rule
            .and_then(|rule| rule.show.as_ref())
            .map(|show| show.evaluate(&view, &Budget::default()));
        let evidence = evidence
            .transpose()
            .map_err(|why| format!("`show`: {why}"))?
            .map(Into::into);
        let requested = EventKind::ApprovalRequested {
            approval: ApprovalNo(self.state.approvals.len()),
            child: id.child,
            role,
            pin: self.state.pin_of(id),
            skill: self.work_of(id.child).1.skill.clone(),
            expires: self.now + rule.map_or(ApprovalRule::DEFAULT_EXPIRES, |rule| rule.expires),
            payload: payload::ApprovalRequested {
                parts: parts.map(Into::into),
                evidence,
                digest: Some(digest),
            },
        };
        self.emit(requested);
        Ok(None)
    }

    fn supersede(&mut self, child: ChildNo, basis: Option<RunNo>, why: &str) {
        for approval in self.live_approvals(child) {
            self.emit(EventKind::ApprovalSuperseded {
                approval,
                basis,
                payload: payload::Detail::new(why),
            });
        }
    }

    /// The run whose result the attempt's rule has seen. One that was skipped has shown nothing that could change.
    fn rechecked_run(&self, id: AttemptId) -> Option<RunNo> {
        let name = self.rule_of(id.child)?.recheck.as_ref()?;
        let shown =
            View::of_attempt(self.state, self.state.child(id.child), id.number).run_of(name)?;
        shown
            .end
            .filter(|(end, _)| *end != StepEnd::Skipped)
            .map(|_| shown.number)
    }

    /// A result that a redrive took over may be of any age, so it cannot show that no approval is needed.
    fn has_reused(&self, run: RunNo) -> bool {
        self.state
            .run(run)
            .slots
            .iter()
            .flat_map(|slot| slot.children())
            .any(|child| self.state.child(*child).is_reused())
    }

    /// For an attempt that has all its approvals.
    fn recheck(&mut self, id: AttemptId, parts: Parts) -> Result<Option<Parts>, String> {
        let (state, vetting) = (&*self.state, self.state.child(id.child).vetting.as_ref());
        let Some(shown) = self.rechecked_run(id).map(|run| state.run(run)) else {
            return Ok(Some(parts));
        };
        let (again, stale) = vetting.map_or((None, 0), |vetting| {
            (vetting.recheck.map(|run| state.run(run)), vetting.stale)
        });
        match again.and_then(|again| Some((again, again.end?))) {
            Some((again, (StepEnd::Completed, _)))
                if shown.blocks || state.result_of(again) != state.result_of(shown) =>
            {
                self.supersede(
                    id.child,
                    Some(again.number),
                    &format!("the result of `{}` has changed", shown.step),
                );
                return self.vet(id);
            }
            Some((_, (StepEnd::Completed, at)))
                if self.now.since(at) <= FRESH * (1 << stale.min(20)) =>
            {
                return Ok(Some(parts));
            }
            Some((again, (StepEnd::Failed, _))) => {
                let why = format!(
                    "not sent, because the recheck of `{}` failed: {}",
                    again.step,
                    again.detail.as_deref().unwrap_or_default()
                );
                self.fail_child(id.child, &why);
            }
            _ => {
                let (run, items) = (RunNo(state.runs.len()), shown.items.clone());
                let (frame, step, count) = (
                    shown.frame,
                    shown.step.clone(),
                    items.as_ref().map(|items| items.len()),
                );
                self.emit(EventKind::StepStarted {
                    run,
                    frame,
                    step,
                    items: count,
                    recheck_for: Some(id.child),
                    payload: payload::StepStarted { items },
                });
            }
        }
        Ok(None)
    }

    /// Takes a person's decision. One that is late, repeated, or about a message that has changed, changes nothing.
    pub(in crate::machine::decide) fn rule_on(
        &mut self,
        Ruling {
            approval: number,
            by,
            is_granted,
            why,
        }: Ruling,
    ) {
        let is_open = |this: &Self| this.state.pending.approvals.contains(&number);
        let has_asked = by == self.state.caller || self.state.redrivers().contains(&by);
        if !is_open(self) || has_asked || self.now >= self.state.approval(number).expires {
            return;
        }
        let child = self.state.approval(number).child;
        let id = self.state.child(child).next_attempt();
        if is_granted {
            self.preview(id);
        }
        // If the new pin needs no approval, this decision lets the message go, and is recorded as the grant that it is.
        let is_still_guarded = self.program.guards.contains_key(&self.state.pin_of(id))
            || self
                .rule_of(child)
                .is_some_and(|rule| self.was_asked(child, &rule.role));
        if is_granted
            && is_still_guarded
            && self.state.approval(number).pin != self.state.pin_of(id)
        {
            self.supersede(child, None, "the agent's pin has changed");
            return self.send_or_queue(id, None);
        }
        let payload = payload::ApprovalDecided {
            digest: Some(self.state.approval(number).digest),
            detail: why.as_ref().and_then(payload::detail),
        };
        if is_granted {
            let waited = self.now.since(self.state.approval(number).requested);
            let child_deadline = self
                .state
                .child(child)
                .deadline
                .map(|time| self.within_ceiling(child, time + waited));
            self.emit(EventKind::ApprovalGranted {
                approval: number,
                by,
                child_deadline,
                payload,
            });
        } else {
            let detail = format!(
                "`{by}` denied its approval{}",
                why.map(|why| format!(": {why}")).unwrap_or_default()
            );
            self.emit(EventKind::ApprovalDenied {
                approval: number,
                by,
                payload,
            });
            self.fail_child(child, &detail);
        }
    }

    pub(in crate::machine::decide) fn expire(&mut self, number: ApprovalNo) {
        let approval = self.state.approval(number);
        let (child, allowed) = (
            approval.child,
            spell_duration(approval.expires.since(approval.requested)),
        );
        let why = format!(
            "nobody with the role `{}` approved it in {allowed}",
            approval.role
        );
        self.emit(EventKind::ApprovalExpired { approval: number });
        self.fail_child(child, &why);
    }

    /// Ends a child that has no attempt under way, and with it whatever was to clear its next one.
    pub(in crate::machine::decide) fn end_child(
        &mut self,
        child: ChildNo,
        outcome: Outcome,
        why: &str,
    ) {
        let recheck = self
            .state
            .child(child)
            .vetting
            .as_ref()
            .and_then(|vetting| vetting.recheck);
        if let Some(run) = recheck.filter(|run| self.state.run(*run).end.is_none()) {
            self.stop_run(run, Outcome::Canceled, why);
            self.emit(EventKind::StepFailed {
                run,
                payload: payload::Detail::new(why),
            });
        }
        for approval in self.live_approvals(child) {
            if self.state.approval(approval).attempts.is_empty() {
                self.emit(EventKind::ApprovalCanceled {
                    approval,
                    payload: payload::Detail::new(why),
                });
            }
        }
        self.emit(EventKind::ChildEnded {
            child,
            outcome,
            payload: payload::Verdict::failed(why),
        });
    }
}
