//! Whether a task may still send to an agent. It is asked before every message, and never before a cancel or a poll.

use super::{Behalf, Catalogue, IssuedKey};
use muster_base::{AgentName, Badge, Caller, PinId, Role};
use muster_core::machine::{Admission, Ask, Purpose, State, WaitCause};
use muster_core::plan::Program;

impl Catalogue {
    /// The key that a task was started with, as it is now. `None` if its caller has no key, or it has been revoked.
    pub fn key_behind(&self, caller: &Caller, badge: &Badge) -> Option<&IssuedKey> {
        let key = self.keys.get(caller.as_str())?;
        (Some(key.id) == badge.key && key.revoked_at.is_none()).then_some(key)
    }

    fn key_of(&self, state: &State) -> Option<&IssuedKey> {
        self.key_behind(&state.caller, &state.badge)
    }

    fn is_revoked(&self, state: &State) -> bool {
        state.badge.key.is_some() && self.key_of(state).is_none()
    }

    pub(crate) fn behalf_of(&self, state: &State) -> Behalf {
        let mut roles = self.key_of(state).map_or_else(
            || state.badge.roles.clone(),
            |issued| issued.key.grant.role_set(),
        );
        roles.extend(
            Role::OPERATOR
                .parse()
                .ok()
                .filter(|_| state.caller == Caller::Operator),
        );
        Behalf {
            caller: state.caller.clone(),
            roles,
            task: Some(state.id),
        }
    }

    /// Why the message may not go as it is now, if it may not.
    pub fn objection(
        &self,
        program: &Program,
        Ask {
            state,
            agent: name,
            pin,
            purpose,
        }: Ask<'_>,
    ) -> Option<Admission> {
        let barred = |why: String| Some(Admission::Barred(why));
        let Some(agent) = self.agents.get(name) else {
            return barred(format!("the agent `{name}` has been removed"));
        };
        if agent.disabled {
            return barred(format!(
                "the agent `{name}` is disabled; `muster agents enable {name}` undoes that"
            ));
        } else if purpose == Purpose::Reply {
            return None;
        }
        // Undos are all that is sent once a task has ended.
        let (caller, plan, is_undo) = (&state.caller, &state.plan.name, state.ending.is_some());
        let may_run = |grant: &super::Grant| {
            if state.request.is_own {
                grant.own_plans || grant.is_operator()
            } else {
                grant.may_run(plan.as_str())
            }
        };
        if !is_undo && self.is_revoked(state) {
            return barred(format!(
                "the key of its caller, `{caller}`, has been revoked"
            ));
        } else if !is_undo
            && self
                .key_of(state)
                .is_some_and(|issued| !may_run(&issued.key.grant))
        {
            return barred(format!(
                "its caller, `{caller}`, may no longer run plan `{plan}`"
            ));
        }
        if agent.paused_at.is_some() {
            let why = format!(
                "the agent `{name}` is paused; `muster agents resume {name}` lets its work go on"
            );
            return Some(Admission::Held(WaitCause::Paused, why));
        }
        // To hold an undo back leaves work standing, which is worse than a harmless change of card.
        if agent
            .drift
            .as_ref()
            .is_some_and(|drift| !(is_undo && drift.is_compatible))
        {
            let why = format!(
                "the agent `{name}` has drifted: its card no longer matches its pin. `muster agents diff {name}` shows how, \
                 and `muster agents approve {name}` accepts it"
            );
            return Some(Admission::Held(WaitCause::Drifted, why));
        }
        match purpose {
            _ if agent.id == pin => None,
            Purpose::Resend
                if self
                    .pin(pin)
                    .is_some_and(|old| old.leads_to_the_same(&agent.pin)) =>
            {
                None
            }
            Purpose::Resend => Some(Admission::Moved(format!(
                "the agent `{name}` has moved since this attempt began"
            ))),
            _ => Some(match self.misfit(program, name, pin, agent.id) {
                None => Admission::Repin(agent.id),
                Some(why) => Admission::Barred(format!(
                    "the agent `{name}` has a new card, which this task's plan does not fit: {why}"
                )),
            }),
        }
    }

    fn misfit(
        &self,
        program: &Program,
        name: &AgentName,
        old: PinId,
        new: PinId,
    ) -> Option<String> {
        program.misfit(
            name,
            self.snapshots_by_pin.get(&old)?,
            self.snapshots_by_pin.get(&new)?,
        )
    }
}
