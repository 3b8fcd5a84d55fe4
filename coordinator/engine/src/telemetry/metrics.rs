//! This process's metrics. A label is a registered agent, a stored plan or a fixed word, so their number is bounded.

use muster_base::{AgentName, PlanName};
use muster_core::machine::{
    AgentWait, Cancel, Event, EventKind, Fate, Ignored, Need, Outcome, Spent, State, TaskEnd,
};
use prometheus_client::encoding::{EncodeLabelValue, LabelValueEncoder, prometheus_text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub const CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;
const WORK_SECONDS: [f64; 14] = [
    0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0, 7200.0,
];
const COMMIT_SECONDS: [f64; 11] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0,
];
const TASK_OUTCOMES: [&str; 4] = ["completed", "partial", "failed", "canceled"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Label {
    Agent(AgentName),
    Plan(PlanName),
    Word(&'static str),
}

impl EncodeLabelValue for Label {
    fn encode(&self, encoder: &mut LabelValueEncoder<'_>) -> fmt::Result {
        match self {
            Self::Agent(name) => name.as_str().encode(encoder),
            Self::Plan(name) => name.as_str().encode(encoder),
            Self::Word(word) => word.encode(encoder),
        }
    }
}

type Labels<const N: usize> = [(&'static str, Label); N];
type Counters<const N: usize> = Family<Labels<N>, Counter>;
type Times = Family<Labels<1>, Histogram, fn() -> Histogram>;

fn agent(name: &AgentName) -> (&'static str, Label) {
    ("agent", Label::Agent(name.clone()))
}

fn outcome(word: &'static str) -> (&'static str, Label) {
    ("outcome", Label::Word(word))
}

/// A plan that came with its request may have any name.
fn plan(state: &State) -> (&'static str, Label) {
    (
        "plan",
        if state.request.plan.is_some() {
            Label::Word("(inline)")
        } else {
            Label::Plan(state.plan.name.clone())
        },
    )
}

#[derive(Clone)]
pub struct Metrics {
    registry: Arc<Registry>,
    started: Counters<1>,
    pub refused: Counter,
    pub failed_authentications: Counter,
    tasks: Counters<2>,
    task_times: Times,
    children: Counters<2>,
    undos: Counters<2>,
    attempts: Counters<2>,
    attempt_times: Times,
    unknowns: Counters<1>,
    refused_cancels: Counters<1>,
    tokens: Counters<2>,
    commit_times: Histogram,
    failed_commits: Counter,
    commits_waiting: Gauge,
}

/// What is true now, as against what has happened.
#[derive(Default)]
pub struct Readings {
    pub is_ready: bool,
    pub running: usize,
    pub reserved_bytes: usize,
    pub plans: Vec<PlanName>,
    /// For each agent: the children that wait for it, those at it, and whether it is down, drifted and paused.
    pub agents: Vec<(AgentName, [i64; 5])>,
    /// One for each task and each agent that it waits for.
    pub waits: Vec<AgentWait>,
    /// Empty if the ledger cannot be read.
    pub needing: Vec<(Need, u32)>,
}

/// A commit that a task waits for.
pub(crate) struct Waiting<'a>(&'a Metrics);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.commits_waiting.dec();
    }
}

impl Waiting<'_> {
    pub(crate) fn ended(self, took: Duration, has_failed: bool) {
        self.0.commit_times.observe(took.as_secs_f64());
        self.0.failed_commits.inc_by(has_failed.into());
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn add_waits(gauges: &mut Registry, waits: &[AgentWait]) {
    let mut family = |name, help| add(gauges, name, help, Family::<Labels<2>, Gauge>::default());
    let tasks = family(
        "agent_waiting_tasks",
        "Tasks with children that wait for the agent",
    );
    let since = family(
        "agent_wait_since_seconds",
        "When the longest of those waits began, in Unix time",
    );
    let until = family(
        "agent_wait_until_seconds",
        "When the first of those waits runs out, in Unix time",
    );
    for wait in waits {
        let labels = [
            agent(&wait.agent),
            ("cause", Label::Word(wait.cause.into_str())),
        ];
        tasks.get_or_create(&labels).inc();
        for (times, time) in [(&since, Some(wait.since)), (&until, wait.until)] {
            let Some(time) = time.map(|time| time.as_second()) else {
                continue;
            };
            let earliest = times.get_or_create(&labels);
            if earliest.get() == 0 || time < earliest.get() {
                earliest.set(time);
            }
        }
    }
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix("muster");
        let (all, times) = (&mut registry, || {
            Times::new_with_constructor(|| Histogram::new(WORK_SECONDS))
        });
        Self {
            started: add(
                all,
                "tasks_started",
                "Tasks that were taken on",
                Family::default(),
            ),
            refused: add(
                all,
                "tasks_refused",
                "Tasks that were turned away, for lack of room",
                Counter::default(),
            ),
            failed_authentications: add(
                all,
                "auth_failures",
                "Requests that failed to authenticate",
                Counter::default(),
            ),
            tasks: add(all, "tasks", "Tasks that ended", Family::default()),
            task_times: add(
                all,
                "task_duration_seconds",
                "From a task's start to its end",
                times(),
            ),
            children: add(all, "children", "Children that ended", Family::default()),
            undos: add(all, "undos", "Undos that ended", Family::default()),
            attempts: add(all, "attempts", "Attempts that ended", Family::default()),
            attempt_times: add(
                all,
                "attempt_duration_seconds",
                "From an attempt's send to its outcome",
                times(),
            ),
            unknowns: add(
                all,
                "unknowns",
                "Attempts whose work was not seen to end",
                Family::default(),
            ),
            refused_cancels: add(
                all,
                "cancels_refused",
                "Cancels that an agent refused",
                Family::default(),
            ),
            tokens: add(
                all,
                "tokens",
                "Tokens that agents reported",
                Family::default(),
            ),
            commit_times: add(
                all,
                "commit_duration_seconds",
                "A task's wait for a commit",
                Histogram::new(COMMIT_SECONDS),
            ),
            failed_commits: add(
                all,
                "commit_failures",
                "Commits that the store failed",
                Counter::default(),
            ),
            commits_waiting: add(
                all,
                "commits_waiting",
                "Tasks that wait for a commit",
                Gauge::default(),
            ),
            registry: registry.into(),
        }
    }

    pub(crate) fn commit(&self) -> Waiting<'_> {
        self.commits_waiting.inc();
        Waiting(self)
    }

    pub(super) fn count(&self, state: &State, Event { at, kind: fact }: &Event) {
        let Some(child) = fact.child().map(|child| state.child(child)) else {
            match fact {
                EventKind::TaskCreated { .. } => {
                    _ = self.started.get_or_create(&[plan(state)]).inc()
                }
                EventKind::TaskEnded { state: end, .. } => {
                    let word = if *end == TaskEnd::Completed && !state.is_complete() {
                        "partial"
                    } else {
                        end.into_str()
                    };
                    self.tasks
                        .get_or_create(&[plan(state), outcome(word)])
                        .inc();
                    self.task_times
                        .get_or_create(&[plan(state)])
                        .observe(at.since(state.created).as_secs_f64());
                }
                _ => {}
            }
            return;
        };
        let agent = || agent(&child.agent);
        match *fact {
            EventKind::AttemptEnded {
                attempt,
                outcome: ended,
                ..
            } => {
                self.attempts
                    .get_or_create(&[agent(), outcome(ended.into_str())])
                    .inc();
                let took = state
                    .attempt(attempt)
                    .map(|attempt| at.since(attempt.began))
                    .unwrap_or_default();
                self.attempt_times
                    .get_or_create(&[agent()])
                    .observe(took.as_secs_f64());
            }
            EventKind::CancelAnswered {
                cancel: Cancel::Refused,
                ..
            } => {
                self.refused_cancels.get_or_create(&[agent()]).inc();
            }
            EventKind::AnswerIgnored {
                why: Ignored::Duplicate,
                ..
            } => return,
            _ => {}
        }
        if let EventKind::AttemptEnded { work, .. } | EventKind::WatchEnded { work, .. } = fact
            && matches!(work, Fate::InDoubt | Fate::StillRunning)
        {
            self.unknowns.get_or_create(&[agent()]).inc();
        }
        if let Some(ending) = child.ending().filter(|_| fact.ends_child()) {
            let family = if child.undoes.is_some() {
                &self.undos
            } else {
                &self.children
            };
            family
                .get_or_create(&[agent(), outcome(ending.outcome.into_str())])
                .inc();
        }
        for (kind, count) in fact
            .tokens()
            .into_iter()
            .flat_map(|all| [("input", all.input), ("output", all.output)])
        {
            self.tokens
                .get_or_create(&[agent(), ("kind", Label::Word(kind))])
                .inc_by(count);
        }
    }

    /// A counter that appears only with its first event would hide that event from `increase()`.
    fn start_at_zero(&self, now: &Readings) {
        for (name, word) in now
            .plans
            .iter()
            .flat_map(|name| TASK_OUTCOMES.map(|word| (name, word)))
        {
            drop(
                self.tasks
                    .get_or_create(&[("plan", Label::Plan(name.clone())), outcome(word)]),
            );
        }
        let outcomes: Vec<Outcome> = Spent::default()
            .outcomes()
            .map(|(outcome, _)| outcome)
            .collect();
        for (name, _) in &now.agents {
            [&self.unknowns, &self.refused_cancels]
                .iter()
                .for_each(|family| drop(family.get_or_create(&[agent(name)])));
            for (family, ended) in outcomes
                .iter()
                .flat_map(|ended| [(&self.attempts, ended), (&self.children, ended)])
            {
                drop(family.get_or_create(&[agent(name), outcome(ended.into_str())]));
            }
        }
    }

    /// In Prometheus's text format.
    pub fn encode(&self, now: &Readings) -> Result<String, fmt::Error> {
        type Gauges = Family<Labels<1>, Gauge>;
        self.start_at_zero(now);
        let mut gauges = Registry::with_prefix("muster");
        add(
            &mut gauges,
            "ready",
            "Whether it takes work",
            Gauge::<i64>::default(),
        )
        .set(now.is_ready.into());
        add(
            &mut gauges,
            "tasks_running",
            "Tasks in memory",
            Gauge::<i64>::default(),
        )
        .set(now.running as i64);
        let reserved = add(
            &mut gauges,
            "memory_reserved_bytes",
            "What large requests and tasks take now",
            Gauge::<i64>::default(),
        );
        reserved.set(now.reserved_bytes as i64);
        let needing = add(
            &mut gauges,
            "tasks_needing",
            "Tasks in the ledger that need a person",
            Gauges::default(),
        );
        for (need, tasks) in &now.needing {
            needing
                .get_or_create(&[("need", Label::Word(need.into_str()))])
                .set((*tasks).into());
        }
        let of_agents = [
            ("agent_queued", "Children that wait to be sent"),
            (
                "agent_in_flight",
                "Attempts that the agent may be at work on",
            ),
            ("agent_down", "Whether its breaker has tripped"),
            (
                "agent_drifted",
                "Whether it serves a card that is not approved",
            ),
            ("agent_paused", "Whether an operator has paused it"),
        ];
        for (column, (name, help)) in of_agents.into_iter().enumerate() {
            let family = add(&mut gauges, name, help, Gauges::default());
            for (name, row) in &now.agents {
                family.get_or_create(&[agent(name)]).set(row[column]);
            }
        }
        add_waits(&mut gauges, &now.waits);
        let mut written = String::new();
        prometheus_text::encode(&mut written, &self.registry)?;
        prometheus_text::encode(&mut written, &gauges).map(|()| written)
    }
}
