//! What keeps a task's work from being sent: an agent that takes none for now, or a pause of the task.

use crate::machine::{AttemptId, State, WaitCause};
use jiff::Timestamp;
use muster_base::{AgentName, Caller, Moment, json_schemas};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Debug)]
pub struct Hold {
    pub cause: WaitCause,
    pub why: String,
    pub since: Moment,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    /// It is `muster` if a command for the task could not be read.
    pub by: Caller,
    #[schemars(with = "json_schemas::Time")]
    pub since: Timestamp,
}

/// An agent that children wait for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentWait {
    pub agent: AgentName,
    pub cause: WaitCause,
    pub why: String,
    #[schemars(with = "json_schemas::Time")]
    pub since: Timestamp,
    /// When the child that is first in line stops waiting.
    #[schemars(with = "Option<json_schemas::Time>")]
    pub until: Option<Timestamp>,
}

impl State {
    /// Whether the attempt, made or not, waits for a place at its agent.
    pub fn is_queued(&self, id: AttemptId) -> bool {
        self.pending
            .queues
            .get(&self.child(id.child).agent)
            .is_some_and(|queue| queue.contains(&id))
    }

    /// A reply that waits for a place at the agent.
    pub fn queued_reply(&self, agent: &AgentName) -> Option<AttemptId> {
        let is_reply =
            |id: &AttemptId| self.child(id.child).agent == *agent && self.is_talking(*id);
        self.open_attempts()
            .filter(is_reply)
            .find(|id| self.is_queued(*id))
    }

    /// Whether it has a message that would go to the agent now, if there were room.
    pub fn wants_place_at(&self, agent: &AgentName) -> bool {
        self.queued_at(agent) > 0
            && self.look.is_none()
            && (self.pause.is_none() || self.queued_reply(agent).is_some())
    }

    /// The hold on the attempt's agent, if that applies to it. A reply is held only by an agent that is down.
    pub(crate) fn hold_on(&self, id: AttemptId) -> Option<&Hold> {
        let hold = self.holds.get(&self.child(id.child).agent)?;
        (hold.cause == WaitCause::Down || !self.is_talking(id)).then_some(hold)
    }

    /// Why the attempt waits for its agent, if it does.
    pub fn wait_for_agent(&self, id: AttemptId) -> Option<&Hold> {
        let held = self.hold_on(id).filter(|_| self.is_queued(id));
        held.or_else(|| self.attempt(id)?.waits_after_setback())
    }

    /// When a waiting attempt's time runs out, unless its clock has not begun or stands still.
    pub fn wait_limit(&self, id: AttemptId) -> Option<Moment> {
        match self.attempt(id) {
            Some(attempt) => attempt.stopped_at.is_none().then(|| attempt.limit()),
            None => self.child(id.child).timer(),
        }
    }

    pub fn agent_waits(&self) -> Vec<AgentWait> {
        let agents: BTreeSet<_> = self
            .holds
            .keys()
            .chain(self.pending.set_back.keys())
            .collect();
        let wait_at = |agent: &AgentName| {
            let firsts = [&self.pending.queues, &self.pending.set_back]
                .map(|index| index.get(agent)?.first().copied());
            let (id, hold) = firsts
                .into_iter()
                .flatten()
                .find_map(|id| Some((id, self.wait_for_agent(id)?)))?;
            let task_deadline = self.ending.is_none().then(|| self.deadline());
            Some(AgentWait {
                agent: agent.clone(),
                cause: hold.cause,
                why: hold.why.clone(),
                since: hold.since.timestamp(),
                until: self
                    .wait_limit(id)
                    .into_iter()
                    .chain(task_deadline)
                    .min()
                    .map(Moment::timestamp),
            })
        };
        agents.into_iter().filter_map(wait_at).collect()
    }
}
