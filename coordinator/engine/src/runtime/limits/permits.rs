//! A task's dealings with the agents' gates: the places that its attempts hold, and the lines that it stands in.

use super::limiter::{AgentLimiter, Entry, Load};
use crate::registry::Catalogue;
use crate::runtime::{Runtime, locked};
use muster_base::{AgentName, TaskId};
use muster_core::machine::{Admission, AgentWait, Ask, AttemptId, Purpose, State, WaitCause};
use muster_core::plan::Program;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::{Notify, watch};

impl Runtime {
    /// Changes an agent's gate, and then lets in whoever that has made room for.
    pub(crate) fn at_gate<T>(
        self: &Arc<Self>,
        agent: &AgentName,
        change: impl FnOnce(&mut AgentLimiter, Instant) -> T,
    ) -> T {
        let (mut gates, now) = (locked(&self.gates), Instant::now());
        let gate = gates.entry(agent.clone()).or_insert_with(|| {
            // Work that is taken over counts at once, before anything has asked to enter.
            let pace = self
                .registry
                .catalogue()
                .agents
                .get(agent)
                .map(|agent| agent.pace.clone());
            AgentLimiter::new(pace.unwrap_or_default(), self.ledger.cluster().is_some())
        });
        let outcome = change(gate, now);
        if let Some(time) = gate.call_next(now)
            && gate.timer.is_none_or(|set| time < set)
        {
            gate.timer = Some(time);
            self.return_to_gate(agent.clone(), time);
        }
        if gate.wants_to_bid(now) {
            self.wants_to_bid.notify_one();
        }
        outcome
    }

    pub(crate) fn swamped<'a>(
        &self,
        mut agents: impl Iterator<Item = &'a AgentName>,
    ) -> Option<&'a AgentName> {
        let gates = locked(&self.gates);
        agents.find(|agent| gates.get(*agent).is_some_and(AgentLimiter::is_swamped))
    }

    fn return_to_gate(self: &Arc<Self>, agent: AgentName, time: Instant) {
        let runtime = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep_until(time.into()).await;
            runtime.upgrade().map(|runtime| {
                runtime.at_gate(&agent, |gate, _| gate.timer.take_if(|set| *set == time))
            })
        });
    }
}

/// Stands for work that may be under way at an agent, and that no gate has counted yet, as just after a restart.
/// While there is any, nothing is sent to an agent with a limit on its places.
pub(crate) struct Uncounted(watch::Sender<usize>);

impl Uncounted {
    pub(crate) fn new(runtime: &Runtime) -> Self {
        runtime.uncounted.send_modify(|count| *count += 1);
        Self(runtime.uncounted.clone())
    }
}

impl Drop for Uncounted {
    fn drop(&mut self) {
        self.0.send_if_modified(|count| {
            *count -= 1;
            *count == 0
        });
    }
}

fn down(agent: &AgentName, cause: &str) -> Admission {
    Admission::Held(
        WaitCause::Down,
        format!("the agent `{agent}` is down: {cause}"),
    )
}

pub(crate) struct TaskPermits {
    runtime: Arc<Runtime>,
    task: TaskId,
    /// Rings when a gate may have room.
    bell: Arc<Notify>,
    /// It was told to wait because of [`Uncounted`] work.
    awaits_count: bool,
    /// The version of the catalogue, and the count of outages, by which it was told to wait. Later ones may change that.
    waits_since: Option<(u32, u64)>,
    /// It has told the runtime of agents that it waits for.
    has_waits: bool,
    holders: HashMap<AttemptId, Load>,
    /// For each agent: what its gate counts for this task, and what attempts really hold.
    counts: BTreeMap<AgentName, (Load, Load)>,
    lines: BTreeSet<AgentName>,
}

impl TaskPermits {
    pub(crate) fn new(runtime: &Arc<Runtime>, task: TaskId) -> Self {
        let (holders, counts, lines) = Default::default();
        Self {
            runtime: Arc::clone(runtime),
            task,
            bell: Arc::default(),
            awaits_count: false,
            waits_since: None,
            has_waits: false,
            holders,
            counts,
            lines,
        }
    }

    /// Waits until it is worth asking for a place again.
    pub(crate) async fn room(&mut self) {
        let counted = async {
            self.runtime
                .uncounted
                .subscribe()
                .wait_for(|count| *count == 0)
                .await
                .map(drop)
        };
        let (version, outages) = self.waits_since.unwrap_or_default();
        let outage = async {
            self.runtime
                .outages
                .subscribe()
                .wait_for(|count| *count > outages)
                .await
                .map(drop)
        };
        tokio::select! {
            () = self.bell.notified() => {}
            () = self.runtime.registry.moves_past(version), if self.waits_since.is_some() => {}
            _ = outage, if self.waits_since.is_some() => {}
            _ = counted, if self.awaits_count => self.awaits_count = false,
        }
    }

    /// Says whether any agent has changed since the task was told to wait, and starts to watch for that anew.
    pub(crate) fn take_changes(&mut self, catalogue: &Catalogue) -> bool {
        let now = || (catalogue.version(), *self.runtime.outages.borrow());
        self.waits_since.take_if(|since| *since != now()).is_some()
    }

    pub(crate) fn admit(
        &mut self,
        catalogue: &Catalogue,
        program: &Program,
        ask: Ask<'_>,
    ) -> Admission {
        let (agent, outages) = (ask.agent, *self.runtime.outages.borrow());
        let admission = match ask.purpose {
            Purpose::TimedOut(child) => {
                // A time-out at an endpoint that has been replaced says nothing of the new one.
                if catalogue
                    .agents
                    .get(agent)
                    .is_some_and(|agent| agent.id == ask.pin)
                {
                    self.runtime.tell_breaker(agent, |breaker, now| {
                        breaker.timed_out((self.task, child), now)
                    });
                }
                self.preview(catalogue, ask)
            }
            purpose => match catalogue.objection(program, ask) {
                None if purpose == Purpose::Preview => self.preview(catalogue, ask),
                None if purpose == Purpose::Attempt && self.has_too_much_outgoing(ask.state) => {
                    self.leave_line(agent);
                    Admission::Wait
                }
                None => self.enter(catalogue, ask),
                Some(objection) => {
                    if matches!(objection, Admission::Held(..)) {
                        self.runtime
                            .at_gate(agent, |gate, _| gate.has_backlog = true);
                    }
                    if matches!(objection, Admission::Held(..))
                        && ask.state.queued_reply(agent).is_none()
                    {
                        self.leave_line(agent);
                    }
                    objection
                }
            },
        };
        if matches!(admission, Admission::Wait | Admission::Held(..)) {
            self.waits_since
                .get_or_insert((catalogue.version(), outages));
        }
        admission
    }

    /// For a task that cannot send now. A turn that came for it would be kept, and never taken.
    fn leave_line(&mut self, agent: &AgentName) {
        if self.lines.remove(agent) {
            self.runtime.at_gate(agent, |gate, _| gate.leave(self.task));
        }
    }

    /// Each message is a copy, so a large one goes to many children a few at a time. An answered send makes room.
    fn has_too_much_outgoing(&self, state: &State) -> bool {
        state.outgoing_bytes() > self.runtime.memory.for_outgoing()
            && state.open_sends().next().is_some()
    }

    fn preview(&self, catalogue: &Catalogue, Ask { agent, pin, .. }: Ask<'_>) -> Admission {
        self.runtime
            .outage_of(agent)
            .map_or(Admission::Go(catalogue.manner(pin)), |cause| {
                down(agent, &cause)
            })
    }

    fn enter(
        &mut self,
        catalogue: &Catalogue,
        Ask {
            agent,
            pin,
            purpose,
            ..
        }: Ask<'_>,
    ) -> Admission {
        let pace = &catalogue.agents[agent].pace;
        if pace.max_concurrent.is_some() && *self.runtime.uncounted.borrow() > 0 {
            self.awaits_count = true;
            return self
                .runtime
                .outage_of(agent)
                .map_or(Admission::Wait, |cause| down(agent, &cause));
        }
        let entry = self.runtime.at_gate(agent, |gate, now| {
            gate.set_pace(pace);
            gate.most_sends = self.runtime.capacity.calls;
            // A reply goes during a pause too.
            if purpose != Purpose::Reply {
                gate.release_backlog(now);
            }
            gate.enter(self.task, &self.bell, now)
        });
        match entry {
            Entry::Go => {
                self.counts
                    .entry(agent.clone())
                    .or_default()
                    .0
                    .replace(Load::default(), Load::ONE);
                Admission::Go(catalogue.manner(pin))
            }
            Entry::Wait | Entry::Down(_) => {
                self.lines.insert(agent.clone());
                self.counts.entry(agent.clone()).or_default();
                if let Entry::Down(cause) = entry {
                    down(agent, &cause)
                } else {
                    Admission::Wait
                }
            }
        }
    }

    /// Brings the gates in line with a state that has been folded afresh.
    pub(crate) fn recount(&mut self, state: &State) {
        let all: Vec<_> = self
            .holders
            .keys()
            .copied()
            .chain(state.open_attempts())
            .collect();
        self.reconcile(state, &all);
        for (agent, hold) in state
            .holds
            .iter()
            .filter(|(agent, _)| state.queued_at(agent) > 0)
        {
            if hold.cause == WaitCause::Down {
                let cause = hold
                    .why
                    .split_once(": ")
                    .map_or(&*hold.why, |(_, cause)| cause);
                self.runtime
                    .tell_breaker(agent, |breaker, now| breaker.inherit_outage(cause, now));
            }
        }
    }

    /// Brings the gates in line with `state`, in which only the `touched` attempts have changed.
    pub(crate) fn reconcile(&mut self, state: &State, touched: &[AttemptId]) {
        for id in touched {
            let holder = state.attempt(*id).filter(|attempt| attempt.takes_a_place());
            let new = holder.map(|attempt| Load {
                places: 1,
                sends: attempt.is_sending().into(),
                queued: 0,
            });
            let old = if let Some(load) = new {
                self.holders.insert(*id, load)
            } else {
                self.holders.remove(id)
            };
            if old != new {
                let (_, held) = self
                    .counts
                    .entry(state.child(id.child).agent.clone())
                    .or_default();
                held.replace(old.unwrap_or_default(), new.unwrap_or_default());
            }
        }
        self.counts
            .iter_mut()
            .for_each(|(agent, (_, held))| held.queued = state.queued_at(agent) as i32);
        self.settle(|agent| state.wants_place_at(agent));
        self.publish_waits(state.agent_waits());
    }

    fn publish_waits(&mut self, waits: Vec<AgentWait>) {
        let had_waits = std::mem::replace(&mut self.has_waits, !waits.is_empty());
        if self.has_waits {
            locked(&self.runtime.waits).insert(self.task, waits);
        } else if had_waits {
            locked(&self.runtime.waits).remove(&self.task);
        }
    }

    fn settle(&mut self, wants_place_at: impl Fn(&AgentName) -> bool) {
        for agent in self.lines.extract_if(.., |agent| !wants_place_at(agent)) {
            self.runtime
                .at_gate(&agent, |gate, _| gate.leave(self.task));
        }
        for (agent, (counted, held)) in self
            .counts
            .iter_mut()
            .filter(|(_, (counted, held))| counted != held)
        {
            self.runtime
                .at_gate(agent, |gate, _| gate.adjust(*counted, *held));
            *counted = *held;
        }
    }
}

impl Drop for TaskPermits {
    fn drop(&mut self) {
        for (agent, (_, held)) in &mut self.counts {
            let held = std::mem::take(held);
            if held.places > 0 && self.runtime.is_draining() {
                self.runtime
                    .at_gate(agent, |gate, now| gate.hand_over(held, now));
            }
        }
        self.settle(|_| false);
        self.publish_waits(Vec::new());
    }
}
