//! Gauges of what is true now. They are built anew for each scrape, so an agent that has been
//! removed leaves no series behind.

use super::labels::{self, Label};
use super::metrics::{PREFIX, register};
use jiff::Timestamp;
use muster_base::{AgentName, PlanName, ScheduleName};
use muster_core::machine::{AgentWait, Need};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// A family of gauges with `N` labels.
type Gauges<const N: usize> = Family<[Label; N], Gauge>;

/// The present values of the gauges, which the service gathers for a scrape.
#[derive(Default)]
pub struct GaugeReadings {
    pub is_ready: bool,
    /// How many tasks are in this process's memory.
    pub tasks_running: usize,
    /// The memory that large requests and tasks have reserved.
    pub reserved_bytes: usize,
    /// The stored plans, whose counters must start at zero.
    pub plans: Vec<PlanName>,
    /// Likewise.
    pub schedules: Vec<ScheduleName>,
    pub agents: Vec<AgentReadings>,
    /// One for each task and each agent that the task waits for.
    pub waits: Vec<AgentWait>,
    /// How many tasks in the ledger have each need. Empty if the ledger cannot be read.
    pub tasks_by_need: Vec<(Need, u32)>,
    /// How many signals in the ledger no task has taken yet, by their plan if that is stored. A
    /// plan may occur more than once. Empty if the ledger cannot be read.
    pub pending_signals: Vec<(Option<PlanName>, u32)>,
}

pub struct AgentReadings {
    pub name: AgentName,
    /// Children that wait to be sent.
    pub queued: i32,
    /// Attempts that it may be at work on.
    pub in_flight: i32,
    pub is_down: bool,
    /// How many of its other versions are down.
    pub other_versions_down: usize,
    pub is_drifted: bool,
    pub is_paused: bool,
}

impl GaugeReadings {
    pub(super) fn to_registry(&self) -> Registry {
        let mut registry = Registry::with_prefix(PREFIX);
        self.add_process_gauges(&mut registry);
        self.add_need_gauges(&mut registry);
        self.add_signal_gauges(&mut registry);
        self.add_agent_gauges(&mut registry);
        self.add_wait_gauges(&mut registry);
        registry
    }

    fn add_process_gauges(&self, registry: &mut Registry) {
        let mut add = |name, help, value: i64| {
            register(registry, name, help, Gauge::<i64>::default()).set(value);
        };
        add("ready", "Whether it takes work", self.is_ready.into());
        add(
            "tasks_running",
            "Tasks in memory",
            self.tasks_running as i64,
        );
        add(
            "memory_reserved_bytes",
            "What large requests and tasks take now",
            self.reserved_bytes as i64,
        );
    }

    fn add_need_gauges(&self, registry: &mut Registry) {
        let help = "Tasks in the ledger that need a person";
        let family = register(registry, "tasks_needing", help, Gauges::<1>::default());
        for (need, tasks) in &self.tasks_by_need {
            let labels = [labels::fixed("need", need.into_str())];
            family.get_or_create(&labels).set((*tasks).into());
        }
    }

    fn add_signal_gauges(&self, registry: &mut Registry) {
        let help = "Signals in the ledger that no task has taken yet";
        let family = register(registry, "signals_pending", help, Gauges::<1>::default());
        for (plan, signals) in &self.pending_signals {
            let labels = [labels::plan_or_inline(plan.as_ref())];
            family.get_or_create(&labels).inc_by((*signals).into());
        }
    }

    fn add_agent_gauges(&self, registry: &mut Registry) {
        let mut add = |name, help, value_of: fn(&AgentReadings) -> i64| {
            let family = register(registry, name, help, Gauges::<1>::default());
            for agent in &self.agents {
                let labels = [labels::agent(&agent.name)];
                family.get_or_create(&labels).set(value_of(agent));
            }
        };
        add("agent_queued", "Children that wait to be sent", |agent| {
            agent.queued.into()
        });
        add(
            "agent_in_flight",
            "Attempts that the agent may be at work on",
            |agent| agent.in_flight.into(),
        );
        add("agent_down", "Whether its breaker has tripped", |agent| {
            agent.is_down.into()
        });
        add(
            "agent_other_versions_down",
            "How many of its canary and its earlier versions in use are down",
            |agent| agent.other_versions_down as i64,
        );
        add(
            "agent_drifted",
            "Whether it serves a card that is not approved",
            |agent| agent.is_drifted.into(),
        );
        add(
            "agent_paused",
            "Whether an operator has paused it",
            |agent| agent.is_paused.into(),
        );
    }

    fn add_wait_gauges(&self, registry: &mut Registry) {
        let mut family = |name, help| register(registry, name, help, Gauges::<2>::default());
        let tasks = family(
            "agent_waiting_tasks",
            "Tasks with children that wait for the agent",
        );
        let earliest_start = family(
            "agent_wait_since_seconds",
            "When the longest of those waits began, in Unix time",
        );
        let earliest_end = family(
            "agent_wait_until_seconds",
            "When the first of those waits runs out, in Unix time",
        );
        for wait in &self.waits {
            let labels = [
                labels::agent(&wait.agent),
                labels::fixed("cause", wait.cause.into_str()),
            ];
            tasks.get_or_create(&labels).inc();
            keep_earliest(&earliest_start.get_or_create(&labels), wait.since);
            if let Some(until) = wait.until {
                keep_earliest(&earliest_end.get_or_create(&labels), until);
            }
        }
    }
}

/// Sets the gauge to this time, unless it holds an earlier one.
fn keep_earliest(gauge: &Gauge, time: Timestamp) {
    let seconds = time.as_second();
    let is_unset = gauge.get() == 0;
    if is_unset || seconds < gauge.get() {
        gauge.set(seconds);
    }
}
