//! Tells each agent's [breaker](super::breaker) what its sends have shown, and probes the agent while that is not closed.

use super::breaker::Breaker;
use crate::connectors;
use crate::runtime::{Runtime, locked};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use muster_base::{AgentName, TaskId, spell_duration};
use muster_core::machine::{ChildNo, Observation, Obstacle};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, sleep_until};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// An agent that has answered no read in this time counts as down, until it answers one.
const LONGEST_CHECK: Duration = Duration::from_secs(3);
const VERDICT_POLL: Duration = Duration::from_millis(20);

impl Runtime {
    pub(crate) fn tell_breaker(
        self: &Arc<Self>,
        agent: &AgentName,
        news: impl FnOnce(&mut Breaker, Instant),
    ) {
        let (has_changed, needs_probes) = self.at_gate(agent, |gate, now| {
            let began = gate.breaker().outage().map(|(since, _)| since);
            let has_changed = gate.tell_breaker(|breaker| news(breaker, now), now);
            match (began, gate.breaker().outage()) {
                (None, Some((_, cause))) => {
                    tracing::warn!(%agent, ?cause, "it is down, so its work waits")
                }
                (Some(began), None) => {
                    tracing::info!(%agent, "it is back, after {}", spell_duration(now - began))
                }
                _ => {}
            }
            let needs_probes = !gate.breaker().is_closed() && !gate.is_probed;
            gate.is_probed |= needs_probes;
            (has_changed, needs_probes)
        });
        if has_changed {
            self.outages.send_modify(|changes| *changes += 1);
        }
        if needs_probes {
            let (runtime, agent) = (Arc::clone(self), agent.clone());
            self.helpers.spawn(async move {
                runtime
                    .closed
                    .run_until_cancelled(runtime.probe(&agent))
                    .await
            });
        }
    }

    /// Takes in the first thing that came of a send.
    pub(crate) fn note_send(
        self: &Arc<Self>,
        agent: &AgentName,
        child: (TaskId, ChildNo),
        seen: &Observation,
    ) {
        match seen {
            Observation::NotStarted {
                detail,
                obstacle: Obstacle::Unreachable,
            }
            | Observation::Outage(detail) => {
                self.tell_breaker(agent, |breaker, now| breaker.failed(child, detail, now))
            }
            Observation::NotStarted {
                obstacle: Obstacle::Busy(time),
                ..
            } => {
                self.at_gate(agent, |gate, now| gate.slow_down(*time, now));
                self.tell_breaker(agent, |breaker, _| breaker.answered());
            }
            Observation::Acknowledged(_) | Observation::Finished(..) => {
                self.tell_breaker(agent, |breaker, _| breaker.took_work());
            }
            _ => self.tell_breaker(agent, |breaker, _| breaker.answered()),
        }
    }

    pub(crate) fn has_worked(&self, agent: &AgentName) -> bool {
        locked(&self.gates)
            .get(agent)
            .is_some_and(|gate| gate.breaker().has_worked())
    }

    /// Why the agent is down, if it is.
    pub(crate) fn outage_of(&self, agent: &AgentName) -> Option<String> {
        locked(&self.gates)
            .get(agent)?
            .breaker()
            .outage()
            .map(|(_, cause)| cause.to_owned())
    }

    /// Has the agent checked, and says whether it is down.
    pub async fn check_agent(self: &Arc<Self>, agent: &AgentName, cause: &str) -> bool {
        self.tell_breaker(agent, |breaker, now| breaker.suspect(cause, now));
        while self.is_checking(agent) {
            sleep(VERDICT_POLL).await;
        }
        self.outage_of(agent).is_some()
    }

    fn is_checking(&self, agent: &AgentName) -> bool {
        locked(&self.gates)
            .get(agent)
            .is_some_and(|gate| gate.breaker().is_checking())
    }

    /// Runs until the breaker has closed. A probe that hangs does not hold up the next.
    async fn probe(self: &Arc<Self>, name: &AgentName) {
        let (began, mut probes) = (Instant::now(), FuturesUnordered::new());
        let (mut due, mut pause) = (began, FIRST_PAUSE);
        loop {
            tokio::select! {
                Some(outcome) = probes.next() => self.tell_breaker(name, |breaker, now| breaker.probed(outcome, now)),
                () = sleep_until(due.into()) => {
                    let catalogue = self.registry.catalogue();
                    match catalogue.agents.get(name).filter(|agent| !agent.disabled) {
                        Some(agent) => {
                            let lane = self.lanes.to(name, agent.id, &agent.pin);
                            probes.push(async move { connectors::probe(&lane).await });
                        }
                        None => self.tell_breaker(name, |breaker, _| breaker.close()),
                    }
                    due = Instant::now() + pause;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
            if began.elapsed() > LONGEST_CHECK && self.is_checking(name) {
                self.tell_breaker(name, |breaker, now| {
                    breaker.probed(Err("it does not answer".into()), now)
                });
            }
            let is_over = self.at_gate(name, |gate, _| {
                gate.is_probed = !gate.breaker().is_closed();
                !gate.is_probed
            });
            if is_over {
                return;
            }
        }
    }
}
