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
//!
//! An agent that cannot be reached may have been replaced at another endpoint. The outage is then
//! only that of its earlier pins, and unsent work moves off those once their breaker is open.

use super::agents::WorkNo;
use super::calls::{Awaiting, CallNo, ConnectorCall, MessageNo};
use super::director::{Director, WorkEnd};
use super::world::{Occurrence, World};
use crate::machine::{
    Admission, AdmissionPurpose, AdmissionRequest, AttemptId, Input, Observation, Obstacle,
    WaitCause,
};
use crate::plan::test_file::{Outage, OutageKind};
use muster_base::{AgentName, CalleeKind, Caller, Moment, PinId};
use std::collections::BTreeMap;
use std::time::Duration;

/// Every report of an outage has these words, by which the simulator's rules recognize it.
pub(super) const OUTAGE_MARKER: &str = "an outage";
pub(super) const EARLIER_VERSION_DOWN: &str = "its earlier version has an outage";

struct OngoingOutage {
    kind: OutageKind,
    until: Moment,
    is_breaker_open: bool,
    /// The first pin that is at another endpoint, if the agent has been replaced.
    replacement: Option<PinId>,
}

impl OngoingOutage {
    fn affects(&self, pin: PinId) -> bool {
        self.replacement.is_none_or(|replacement| pin < replacement)
    }

    /// What the runtime offers in place of a wait, if the agent has been replaced.
    fn way_out(&self, ask: AdmissionRequest<'_>) -> Option<Admission> {
        let replacement = self.replacement?;
        match ask.purpose {
            AdmissionPurpose::OtherVersion => Some(Admission::Repin(replacement)),
            _ if !self.is_breaker_open => None,
            AdmissionPurpose::TimedOut(_) => None,
            AdmissionPurpose::Preview | AdmissionPurpose::Attempt => {
                Some(Admission::Repin(replacement))
            }
            AdmissionPurpose::Resend | AdmissionPurpose::Reply => {
                Some(Admission::VersionDown(EARLIER_VERSION_DOWN.into()))
            }
        }
    }
}

fn cuts_contact(kind: OutageKind) -> bool {
    match kind {
        OutageKind::Down | OutageKind::Redeploy | OutageKind::Gateway | OutageKind::Hang => true,
        OutageKind::Busy | OutageKind::Paused | OutageKind::Drifted => false,
    }
}

/// The outages that are under way. An agent has at most one at a time.
#[derive(Default)]
pub(super) struct Outages {
    by_agent: BTreeMap<AgentName, OngoingOutage>,
}

impl Outages {
    fn at(&self, agent: &AgentName, pin: PinId) -> Option<&OngoingOutage> {
        self.by_agent
            .get(agent)
            .filter(|outage| outage.affects(pin))
    }

    /// Nothing fails at an agent that hangs, so its breaker opens only once the machine says that a
    /// send has timed out.
    pub(super) fn open_breaker_on_timeout(&mut self, ask: AdmissionRequest<'_>) {
        if let Some(outage) = self.by_agent.get_mut(ask.agent)
            && outage.affects(ask.pin)
            && outage.kind == OutageKind::Hang
            && matches!(ask.purpose, AdmissionPurpose::TimedOut(_))
        {
            outage.is_breaker_open = true;
        }
    }

    /// What the registry or the breaker says, if either keeps the message back.
    pub(super) fn hold_for(&self, ask: AdmissionRequest<'_>) -> Option<Admission> {
        let outage = self.at(ask.agent, ask.pin)?;
        if let Some(way_out) = outage.way_out(ask) {
            return Some(way_out);
        }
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

    /// When the call's agent can be reached again, if it cannot be now.
    pub(super) fn unreachable_until(&self, call: &ConnectorCall) -> Option<Moment> {
        let outage = self.at(&call.agent, call.pin)?;
        cuts_contact(outage.kind).then_some(outage.until)
    }

    /// Whether the call's message, which has left the coordinator, would be kept from its agent now.
    pub(super) fn blocks_sends_to(&self, call: &ConnectorCall) -> bool {
        self.at(&call.agent, call.pin)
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
        let pin = self
            .state
            .pins
            .get(&agent)
            .filter(|_| cuts_contact(outage.kind));
        let ongoing = OngoingOutage {
            replacement: pin.and_then(|pin| self.director.replacement_for(*pin)),
            kind: outage.kind,
            until: self.now + outage.length,
            is_breaker_open: false,
        };
        self.outages.by_agent.insert(agent.clone(), ongoing);
        self.notify_owner_of_change();

        if cuts_contact(outage.kind) {
            self.interrupt_calls(&agent, outage.kind);
        }
        if outage.kind == OutageKind::Redeploy {
            self.forget_running_work(&agent);
        }
    }

    fn interrupt_calls(&mut self, agent: &AgentName, kind: OutageKind) {
        for call in self.calls_in_outage_of(agent) {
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
            if work.is_running() && self.is_in_outage_of(agent, work.attempt) {
                self.end_work(WorkNo(index), WorkEnd::Forget);
            }
        }
    }

    pub(super) fn end_outage(&mut self, agent: &AgentName) {
        let calls = self.calls_in_outage_of(agent);
        let outage = self.outages.by_agent.remove(agent);
        self.notify_owner_of_change();
        if !outage.is_some_and(|outage| cuts_contact(outage.kind)) {
            return;
        }
        for call in calls {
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

    fn is_in_outage_of(&self, agent: &AgentName, attempt: AttemptId) -> bool {
        self.state.child(attempt.child).agent == *agent
            && self.outages.at(agent, self.state.pin_of(attempt)).is_some()
    }

    /// The calls of all open attempts that the agent's outage affects.
    fn calls_in_outage_of(&self, agent: &AgentName) -> Vec<CallNo> {
        self.state
            .open_attempts()
            .filter(|attempt| self.is_in_outage_of(agent, *attempt))
            .flat_map(|attempt| self.calls_of(attempt))
            .collect()
    }
}
