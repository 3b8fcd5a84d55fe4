//! Times in which a modelled agent takes no work, and what its breaker and the connectors make of them.

use super::agents::{LineNo, RemoteNo, Wants};
use super::director::{Director, End};
use super::world::{Happening, World};
use crate::machine::{Admission, Ask, Input, Observation, Obstacle, Purpose, WaitCause};
use crate::plan::test_file::{Outage, OutageKind};
use muster_base::{AgentName, Caller, Moment};
use std::collections::BTreeMap;
use std::time::Duration;

/// Every report of an outage has these words, by which a checker knows it.
pub(super) const OUTAGE: &str = "an outage";

struct Ongoing {
    kind: OutageKind,
    until: Moment,
    is_breaker_open: bool,
}

#[derive(Default)]
pub(super) struct Outages(BTreeMap<AgentName, Ongoing>);

impl Outages {
    /// What the registry or the breaker says, if either holds the message.
    pub(super) fn hold(&mut self, ask: Ask<'_>) -> Option<Admission> {
        let outage = self.0.get_mut(ask.agent)?;
        outage.is_breaker_open |=
            outage.kind == OutageKind::Hang && matches!(ask.purpose, Purpose::TimedOut(_));
        let cause = match outage.kind {
            _ if outage.is_breaker_open => WaitCause::Down,
            _ if ask.purpose == Purpose::Reply => return None,
            OutageKind::Paused => WaitCause::Paused,
            OutageKind::Drifted => WaitCause::Drifted,
            _ => return None,
        };
        Some(Admission::Held(
            cause,
            format!("the agent `{}` has {OUTAGE} ({cause})", ask.agent),
        ))
    }

    /// When the agent can be reached again, if it cannot be now.
    pub(super) fn unreachable_until(&self, agent: &AgentName) -> Option<Moment> {
        let is_reachable = |kind| {
            matches!(
                kind,
                OutageKind::Busy | OutageKind::Paused | OutageKind::Drifted
            )
        };
        self.0
            .get(agent)
            .filter(|outage| !is_reachable(outage.kind))
            .map(|outage| outage.until)
    }
}

impl<D: Director> World<'_, D> {
    pub(super) fn plan_outage(&mut self, outage: &Outage) {
        if outage.agent.is_some() {
            return self.schedule(outage.from, Happening::OutageBegins(outage.clone()));
        }
        self.schedule(
            outage.from,
            Happening::Command(Input::Pause(Caller::Operator)),
        );
        self.schedule(
            outage.from + outage.length,
            Happening::Command(Input::Resume(Caller::Operator)),
        );
    }

    /// One that would overlap another of the same agent follows it instead.
    pub(super) fn begin_outage(&mut self, outage: Outage) {
        let Some(agent) = outage.agent.clone() else {
            return;
        };
        if let Some(ongoing) = self.outages.0.get(&agent) {
            return self.schedule(
                ongoing.until.since(self.now),
                Happening::OutageBegins(outage),
            );
        }
        let Outage { kind, length, .. } = outage;
        self.schedule(length, Happening::OutageEnds(agent.clone()));
        self.outages.0.insert(
            agent.clone(),
            Ongoing {
                kind,
                until: self.now + length,
                is_breaker_open: false,
            },
        );
        self.announce_change();
        if self.outages.unreachable_until(&agent).is_none() {
            return;
        }
        for line in self.lines_to(&agent) {
            match self.lines[line.0].wants {
                Wants::Nothing => {}
                Wants::Name(_) if kind == OutageKind::Hang => {}
                Wants::Name(_) => {
                    self.lines[line.0].wants = Wants::Nothing;
                    self.tell_now(
                        line,
                        Observation::Outage(format!("the connection was cut, in {OUTAGE}")),
                    );
                }
                Wants::AnyTask | Wants::News(_) => self.fall_silent(line),
            }
        }
        for number in 0..self.remotes.len() {
            let remote = &self.remotes[number];
            if kind == OutageKind::Redeploy
                && remote.is_running()
                && self.state.child(remote.attempt.child).agent == agent
            {
                self.end(RemoteNo(number), End::Forget);
            }
        }
    }

    pub(super) fn end_outage(&mut self, agent: &AgentName) {
        let was_unreachable = self.outages.unreachable_until(agent).is_some();
        self.outages.0.remove(agent);
        self.announce_change();
        for line in self.lines_to(agent).into_iter().filter(|_| was_unreachable) {
            if matches!(self.lines[line.0].wants, Wants::AnyTask | Wants::News(_)) {
                self.tell(line, Observation::Silent(None));
            }
        }
    }

    /// Says whether an outage has kept the message at this position from its agent.
    pub(super) fn meets_outage(&mut self, line: LineNo, sent: usize) -> bool {
        let Some(outage) = self.outages.0.get_mut(&self.sent[sent].agent) else {
            return false;
        };
        let not_started = |what, obstacle| Observation::NotStarted {
            detail: format!("{what}, in {OUTAGE}"),
            obstacle,
        };
        let seen = match outage.kind {
            OutageKind::Paused | OutageKind::Drifted => return false,
            OutageKind::Hang => {
                self.sent[sent].hangs_until = Some(outage.until);
                return true;
            }
            OutageKind::Busy => not_started("HTTP 429", Obstacle::Busy(Duration::ZERO)),
            OutageKind::Down | OutageKind::Redeploy => {
                not_started("cannot connect", Obstacle::Unreachable)
            }
            OutageKind::Gateway => Observation::Outage(format!("HTTP 502, in {OUTAGE}")),
        };
        outage.is_breaker_open = outage.kind != OutageKind::Busy;
        self.tell_now(line, seen);
        true
    }

    pub(super) fn fall_silent(&mut self, line: LineNo) {
        self.tell_now(
            line,
            Observation::Silent(Some(format!("there is no answer, in {OUTAGE}"))),
        );
    }

    fn announce_change(&mut self) {
        self.owner
            .iter_mut()
            .for_each(|owner| owner.mailbox.push(Input::AgentsChanged));
    }

    fn lines_to(&self, agent: &AgentName) -> Vec<LineNo> {
        let attempts = self
            .state
            .open_attempts()
            .filter(|id| self.state.child(id.child).agent == *agent);
        attempts.flat_map(|id| self.lines_of(id)).collect()
    }
}
