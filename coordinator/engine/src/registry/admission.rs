//! Whether a task may still send to an agent.
//!
//! The runtime asks before every message, and never before a cancel or a poll. If the registry has
//! no objection, the agent's limiter decides when the message goes.

use super::auth::CallerClaims;
use super::{Catalogue, IssuedKey, Placement, RegisteredAgent};
use muster_base::{AgentName, Caller, CallerAuth, PinId, Role};
use muster_core::machine::{Admission, AdmissionPurpose, AdmissionRequest, State, WaitCause};
use muster_core::plan::Program;

impl Catalogue {
    /// The key that a task was started with, as it is now. `None` if its caller has no key, or that
    /// has been revoked.
    pub fn current_key(&self, caller: &Caller, caller_auth: &CallerAuth) -> Option<&IssuedKey> {
        let issued = self.keys.get(caller.as_str())?;
        let is_same_key = Some(issued.id) == caller_auth.key;
        (is_same_key && issued.revoked_at.is_none()).then_some(issued)
    }

    fn key_of_task(&self, state: &State) -> Option<&IssuedKey> {
        self.current_key(&state.caller, &state.caller_auth)
    }

    /// What an agent is told of the task's caller. A key's roles are those that it has now.
    pub(crate) fn caller_claims(&self, state: &State) -> CallerClaims {
        let mut roles = match self.key_of_task(state) {
            Some(issued) => issued.key.grant.role_set(),
            None => state.caller_auth.roles.clone(),
        };
        if state.caller == Caller::Operator
            && let Ok(operator) = Role::OPERATOR.parse()
        {
            roles.insert(operator);
        }
        CallerClaims {
            caller: state.caller.clone(),
            roles,
            task: Some(state.id),
        }
    }

    /// Why the message may not go as it is now. `None` if it may.
    pub fn check_send(
        &self,
        program: &Program,
        request: AdmissionRequest<'_>,
    ) -> Option<Admission> {
        let name = request.agent;
        let Some(agent) = self.agents.get(name) else {
            let why = format!("the agent `{name}` has been removed");
            return Some(Admission::Barred(why));
        };
        if agent.disabled {
            return Some(Admission::Barred(format!(
                "the agent `{name}` is disabled; `muster agents enable {name}` undoes that"
            )));
        }
        // A person's reply continues work that has been admitted already.
        if request.purpose == AdmissionPurpose::Reply {
            return None;
        }
        // Once a task has ended, it sends only undos.
        let is_undo = request.state.ending.is_some();
        if !is_undo && let Some(why) = self.why_caller_is_barred(request.state) {
            return Some(Admission::Barred(why));
        }
        let placement = self.placement(agent, request.pin);
        let objection = check_hold(name, agent, placement.pin(), is_undo)
            .or_else(|| self.check_move(program, request, placement.pin()));
        // An undo that cannot move is better sent to a version that has hardly changed than lost.
        let is_undo_stranded = is_undo
            && matches!(placement, Placement::Moves(_))
            && matches!(objection, Some(Admission::Barred(_)));
        if is_undo_stranded && self.has_compatible_drift(agent, request.pin) {
            return None;
        }
        objection
    }

    fn has_compatible_drift(&self, agent: &RegisteredAgent, pin: PinId) -> bool {
        self.latest_pin_of_version(agent, pin)
            .and_then(|latest| agent.drift_of(latest))
            .is_some_and(|drift| drift.is_compatible)
    }

    /// Set if the task's key has been revoked, or no longer allows its plan.
    fn why_caller_is_barred(&self, state: &State) -> Option<String> {
        let caller = &state.caller;
        let Some(issued) = self.key_of_task(state) else {
            let had_key = state.caller_auth.key.is_some();
            return had_key.then(|| format!("the key of its caller, `{caller}`, has been revoked"));
        };
        let grant = &issued.key.grant;
        let plan = &state.plan.name;
        let may_run = if state.request.is_callers_plan {
            grant.own_plans || grant.is_operator()
        } else {
            grant.may_run(plan.as_str())
        };
        (!may_run).then(|| format!("its caller, `{caller}`, may no longer run plan `{plan}`"))
    }

    /// What follows if the message is to go under the pin `to`. `None` if it can go as it is.
    ///
    /// A resend gets [`Admission::Moved`]. Any other message gets [`Admission::Repin`] if the task's
    /// plan fits that pin, and [`Admission::Barred`] if it does not.
    pub fn check_move(
        &self,
        program: &Program,
        request: AdmissionRequest<'_>,
        to: PinId,
    ) -> Option<Admission> {
        if to == request.pin {
            return None;
        }
        let name = request.agent;
        // An attempt keeps its pin, so its message may go again only to where it first went.
        if request.purpose == AdmissionPurpose::Resend {
            let pins = self.pin(request.pin).zip(self.pin(to));
            if pins.is_some_and(|(old, new)| old.has_same_destination(new)) {
                return None;
            }
            let why = format!("the agent `{name}` has moved since this attempt began");
            return Some(Admission::Moved(why));
        }
        match self.why_plan_does_not_fit(program, name, request.pin, to) {
            None => Some(Admission::Repin(to)),
            Some(why) => Some(Admission::Barred(format!(
                "the agent `{name}` has a new card, which this task's plan does not fit: {why}"
            ))),
        }
    }

    /// Set if a task with this program cannot move from the agent's pin `old` to `new`.
    pub fn why_plan_does_not_fit(
        &self,
        program: &Program,
        name: &AgentName,
        old: PinId,
        new: PinId,
    ) -> Option<String> {
        let old = self.snapshots_by_pin.get(&old)?;
        let new = self.snapshots_by_pin.get(&new)?;
        program.pin_incompatibility(name, old, new)
    }
}

/// Set if the message must wait for an operator, because the agent is paused or the version with
/// this pin has drifted.
fn check_hold(
    name: &AgentName,
    agent: &RegisteredAgent,
    pin: PinId,
    is_undo: bool,
) -> Option<Admission> {
    if agent.paused_at.is_some() {
        let why = format!(
            "the agent `{name}` is paused; `muster agents resume {name}` lets its work go on"
        );
        return Some(Admission::held(WaitCause::Paused, why));
    }
    let drift = agent.drift_of(pin)?;
    // Holding an undo back leaves its work in place, which is worse than a harmless change of card.
    if is_undo && drift.is_compatible {
        return None;
    }
    let why = if agent.is_canary(pin) {
        format!(
            "the canary of the agent `{name}` has drifted: its card no longer matches its pin. \
             `muster agents rollback {name}` moves its tasks to the present version"
        )
    } else {
        format!(
            "the agent `{name}` has drifted: its card no longer matches its pin. \
             `muster agents diff {name}` shows how, and `muster agents approve {name}` accepts it"
        )
    };
    Some(Admission::held(WaitCause::Drifted, why))
}
