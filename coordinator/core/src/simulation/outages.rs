//! Times in which a simulated agent takes no work, and what its breaker and the connectors make of
//! them.
//!
//! | Kind | A send | Calls that are open |
//! |---|---|---|
//! | `Down` | Cannot connect | Are cut, or fall silent |
//! | `Redeploy` | Cannot connect | The same, and the agent forgets its running tasks |
//! | `Gateway` | Gets a 502, and is in doubt unless it is a model's | Are cut, or fall silent |
//! | `Hang` | Is never answered | Wait, or fall silent |
//! | `Busy` | Gets a 429 | Go on |
//! | `Paused`, `Drifted` | Is held before it leaves, unless it is a reply | Go on |
//!
//! The breaker is simpler than the real one. It opens at the first send that fails or times out,
//! though not for a 429, and closes when the outage ends.

use super::agents::WorkNo;
use super::calls::{Awaiting, CallNo, MessageNo};
use super::director::{Director, WorkEnd};
use super::world::{Occurrence, World};
use crate::machine::{
    Admission, AdmissionPurpose, AdmissionRequest, Input, Observation, Obstacle, WaitCause,
};
use crate::plan::test_file::{Outage, OutageKind};
use muster_base::{AgentName, CalleeKind, Caller, Moment};
use std::collections::BTreeMap;
use std::time::Duration;

/// Every report of an outage has these words, by which the simulator's rules recognize it.
pub(super) const OUTAGE_MARKER: &str = "an outage";

struct OngoingOutage {
    kind: OutageKind,
    until: Moment,
    is_breaker_open: bool,
}

/// The outages that are under way. An agent has at most one at a time.
#[derive(Default)]
pub(super) struct Outages {
    by_agent: BTreeMap<AgentName, OngoingOutage>,
}

impl Outages {
    /// Nothing fails at an agent that hangs, so its breaker opens only once the machine says that a
    /// send has timed out.
    pub(super) fn open_breaker_on_timeout(&mut self, ask: AdmissionRequest<'_>) {
        if let Some(outage) = self.by_agent.get_mut(ask.agent)
            && outage.kind == OutageKind::Hang
            && matches!(ask.purpose, AdmissionPurpose::TimedOut(_))
        {
            outage.is_breaker_open = true;
        }
    }

    /// What the registry or the breaker says, if either holds the message.
    pub(super) fn hold_for(&self, ask: AdmissionRequest<'_>) -> Option<Admission> {
        let outage = self.by_agent.get(ask.agent)?;
        let cause = match outage.kind {
            _ if outage.is_breaker_open => WaitCause::Down,
            _ if ask.purpose == AdmissionPurpose::Reply => return None,
            OutageKind::Paused => WaitCause::Paused,
            OutageKind::Drifted => WaitCause::Drifted,
            _ => return None,
        };
        let why = format!("the agent `{}` has {OUTAGE_MARKER} ({cause})", ask.agent);
        Some(Admission::held(cause, why))
    }

    /// When the agent can be reached again, if it cannot be now.
    pub(super) fn unreachable_until(&self, agent: &AgentName) -> Option<Moment> {
        let outage = self.by_agent.get(agent)?;
        match outage.kind {
            OutageKind::Down | OutageKind::Redeploy | OutageKind::Gateway | OutageKind::Hang => {
                Some(outage.until)
            }
            OutageKind::Busy | OutageKind::Paused | OutageKind::Drifted => None,
        }
    }

    /// Whether a message that has left the coordinator would be kept from the agent now.
    pub(super) fn blocks_sends_to(&self, agent: &AgentName) -> bool {
        self.by_agent
            .get(agent)
            .is_some_and(|outage| !matches!(outage.kind, OutageKind::Paused | OutageKind::Drifted))
    }
}

impl<D: Director> World<'_, D> {
    /// An outage with no agent is an operator's pause of the task.
    pub(super) fn schedule_outage(&mut self, outage: &Outage) {
        if outage.agent.is_some() {
            self.schedule(outage.from, Occurrence::OutageBegins(outage.clone()));
        } else {
            self.schedule_command(outage.from, Input::Pause(Caller::Operator));
            self.schedule_command(outage.from + outage.length, Input::Resume(Caller::Operator));
        }
    }

    /// An outage that would overlap another of the same agent follows that one instead.
    pub(super) fn begin_outage(&mut self, outage: Outage) {
        let Some(agent) = outage.agent.clone() else {
            return;
        };
        if let Some(ongoing) = self.outages.by_agent.get(&agent) {
            let delay = ongoing.until.since(self.now);
            self.schedule(delay, Occurrence::OutageBegins(outage));
            return;
        }

        self.schedule(outage.length, Occurrence::OutageEnds(agent.clone()));
        let ongoing = OngoingOutage {
            kind: outage.kind,
            until: self.now + outage.length,
            is_breaker_open: false,
        };
        self.outages.by_agent.insert(agent.clone(), ongoing);
        self.notify_owner_of_change();

        if self.outages.unreachable_until(&agent).is_some() {
            self.interrupt_calls(&agent, outage.kind);
        }
        if outage.kind == OutageKind::Redeploy {
            self.forget_running_work(&agent);
        }
    }

    fn interrupt_calls(&mut self, agent: &AgentName, kind: OutageKind) {
        for call in self.calls_to(agent) {
            match self.calls[call.0].awaiting {
                Awaiting::Nothing => {}
                Awaiting::FirstReply(_) if kind == OutageKind::Hang => {}
                Awaiting::FirstReply(_) => {
                    self.calls[call.0].awaiting = Awaiting::Nothing;
                    let detail = format!("the connection was cut, in {OUTAGE_MARKER}");
                    self.report_locally(call, Observation::Outage(detail));
                }
                Awaiting::SearchResult | Awaiting::StatusChange(_) => self.report_silence(call),
            }
        }
    }

    fn forget_running_work(&mut self, agent: &AgentName) {
        for index in 0..self.remote_work.len() {
            let work = &self.remote_work[index];
            if work.is_running() && self.state.child(work.attempt.child).agent == *agent {
                self.end_work(WorkNo(index), WorkEnd::Forget);
            }
        }
    }

    pub(super) fn end_outage(&mut self, agent: &AgentName) {
        let was_unreachable = self.outages.unreachable_until(agent).is_some();
        self.outages.by_agent.remove(agent);
        self.notify_owner_of_change();
        if !was_unreachable {
            return;
        }
        for call in self.calls_to(agent) {
            let awaiting = self.calls[call.0].awaiting;
            if matches!(awaiting, Awaiting::SearchResult | Awaiting::StatusChange(_)) {
                // The agent answers again.
                self.report(call, Observation::ContactError(None));
            }
        }
    }

    /// Keeps a message from an agent for which [`Outages::blocks_sends_to`] holds.
    pub(super) fn turn_away_in_outage(&mut self, call: CallNo, message: MessageNo) {
        let sent = &mut self.sent[message.0];
        let Some(outage) = self.outages.by_agent.get_mut(&sent.agent) else {
            return;
        };
        sent.met_outage = true;

        let not_started = |what, obstacle| Observation::NotStarted {
            detail: format!("{what}, in {OUTAGE_MARKER}"),
            obstacle,
        };
        let observation = match outage.kind {
            OutageKind::Paused | OutageKind::Drifted => unreachable!("these block no sends"),
            OutageKind::Hang => {
                sent.hangs_until = Some(outage.until);
                return;
            }
            OutageKind::Busy => not_started("HTTP 429", Obstacle::Busy(Duration::ZERO)),
            OutageKind::Down | OutageKind::Redeploy => {
                not_started("cannot connect", Obstacle::Unreachable)
            }
            OutageKind::Gateway if self.calls[call.0].kind == CalleeKind::Model => {
                not_started("HTTP 502", Obstacle::Unreachable)
            }
            OutageKind::Gateway => Observation::Outage(format!("HTTP 502, in {OUTAGE_MARKER}")),
        };
        outage.is_breaker_open = outage.kind != OutageKind::Busy;
        self.report_locally(call, observation);
    }

    /// Reports that the call's polls, or its search, get no answer.
    pub(super) fn report_silence(&mut self, call: CallNo) {
        let why = format!("there is no answer, in {OUTAGE_MARKER}");
        self.report_locally(call, Observation::ContactError(Some(why)));
    }

    fn notify_owner_of_change(&mut self) {
        if let Some(owner) = &mut self.owner {
            owner.mailbox.push(Input::AgentsChanged);
        }
    }

    /// The calls of all open attempts at the agent.
    fn calls_to(&self, agent: &AgentName) -> Vec<CallNo> {
        self.state
            .open_attempts()
            .filter(|attempt| self.state.child(attempt.child).agent == *agent)
            .flat_map(|attempt| self.calls_of(attempt))
            .collect()
    }
}
