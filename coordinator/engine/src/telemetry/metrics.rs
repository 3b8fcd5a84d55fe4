//! Counters and histograms of what has happened in this process.

use super::GaugeReadings;
use super::labels::{self, Label};
use muster_base::{AgentName, Moment, PlanName, ScheduleName};
use muster_core::machine::{Cancel, Child, Event, EventKind, Fate, Ignored, Spent, State, TaskEnd};
use muster_core::schedule::{TickOutcome, TickRecord};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// The media type of what [`Metrics::encode`] gives.
pub const CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;
pub(super) const PREFIX: &str = "muster";
const WORK_BUCKET_SECONDS: [f64; 14] = [
    0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0, 7200.0,
];
const COMMIT_BUCKET_SECONDS: [f64; 11] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0,
];
const TASK_OUTCOMES: [&str; 4] = ["completed", "partial", "failed", "canceled"];
const TICK_OUTCOMES: [&str; 4] = ["started", "skipped", "missed", "failed"];

/// A family of counters with `N` labels.
type Counters<const N: usize> = Family<[Label; N], Counter>;
type Histograms = Family<[Label; 1], Histogram, fn() -> Histogram>;

/// [`Metrics::new`] has each one's published name and help text. Clones share their values.
#[derive(Clone)]
pub struct Metrics {
    registry: Arc<Registry>,
    pub tasks_refused: Counter,
    pub failed_authentications: Counter,
    pub signals_expired: Counter,

    // By plan. Those with two labels are also by outcome.
    tasks_started: Counters<1>,
    tasks_ended: Counters<2>,
    task_durations: Histograms,
    signals_sent: Counters<1>,

    // By schedule and outcome.
    ticks: Counters<2>,

    // By agent. Those with two labels are also by outcome, or for tokens by kind.
    children_ended: Counters<2>,
    undos_ended: Counters<2>,
    attempts_ended: Counters<2>,
    attempt_durations: Histograms,
    unknowns: Counters<1>,
    refused_cancels: Counters<1>,
    tokens: Counters<2>,

    commit_durations: Histogram,
    failed_commits: Counter,
    commits_waiting: Gauge,
}

/// A commit that a task is waiting for. It counts in `commits_waiting` until it is dropped.
pub(crate) struct PendingCommit<'a> {
    metrics: &'a Metrics,
}

impl PendingCommit<'_> {
    pub(crate) fn finish(self, duration: Duration, has_failed: bool) {
        let metrics = self.metrics;
        metrics.commit_durations.observe(duration.as_secs_f64());
        if has_failed {
            metrics.failed_commits.inc();
        }
    }
}

impl Drop for PendingCommit<'_> {
    fn drop(&mut self) {
        self.metrics.commits_waiting.dec();
    }
}

/// Registers a metric, and returns a handle by which to update it.
pub(super) fn register<M: Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn work_histograms() -> Histograms {
    Histograms::new_with_constructor(|| Histogram::new(WORK_BUCKET_SECONDS))
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix(PREFIX);
        let metrics = &mut registry;
        Self {
            tasks_started: register(
                metrics,
                "tasks_started",
                "Tasks that were taken on",
                Family::default(),
            ),
            tasks_refused: register(
                metrics,
                "tasks_refused",
                "Tasks that were turned away, for lack of room",
                Counter::default(),
            ),
            failed_authentications: register(
                metrics,
                "auth_failures",
                "Requests that failed to authenticate",
                Counter::default(),
            ),
            tasks_ended: register(metrics, "tasks", "Tasks that ended", Family::default()),
            task_durations: register(
                metrics,
                "task_duration_seconds",
                "From a task's start to its end",
                work_histograms(),
            ),
            children_ended: register(
                metrics,
                "children",
                "Children that ended",
                Family::default(),
            ),
            undos_ended: register(metrics, "undos", "Undos that ended", Family::default()),
            attempts_ended: register(
                metrics,
                "attempts",
                "Attempts that ended",
                Family::default(),
            ),
            attempt_durations: register(
                metrics,
                "attempt_duration_seconds",
                "From an attempt's send to its outcome",
                work_histograms(),
            ),
            unknowns: register(
                metrics,
                "unknowns",
                "Attempts whose work was not seen to end",
                Family::default(),
            ),
            refused_cancels: register(
                metrics,
                "cancels_refused",
                "Cancels that an agent refused",
                Family::default(),
            ),
            tokens: register(
                metrics,
                "tokens",
                "Tokens that agents reported",
                Family::default(),
            ),
            signals_sent: register(
                metrics,
                "signals_sent",
                "Signals that were stored",
                Family::default(),
            ),
            signals_expired: register(
                metrics,
                "signals_expired",
                "Signals that no task waited for in time",
                Counter::default(),
            ),
            ticks: register(
                metrics,
                "schedule_ticks",
                "Ticks that were decided",
                Family::default(),
            ),
            commit_durations: register(
                metrics,
                "commit_duration_seconds",
                "A task's wait for a commit",
                Histogram::new(COMMIT_BUCKET_SECONDS),
            ),
            failed_commits: register(
                metrics,
                "commit_failures",
                "Commits that the store failed",
                Counter::default(),
            ),
            commits_waiting: register(
                metrics,
                "commits_waiting",
                "Tasks that wait for a commit",
                Gauge::default(),
            ),
            registry: registry.into(),
        }
    }

    /// Call it just before a task's commit.
    pub(crate) fn start_commit(&self) -> PendingCommit<'_> {
        self.commits_waiting.inc();
        PendingCommit { metrics: self }
    }

    /// `stored_plan` is `None` if the signal's plan is not stored.
    pub fn count_sent_signal(&self, stored_plan: Option<&PlanName>) {
        let labels = [labels::plan_or_inline(stored_plan)];
        self.signals_sent.get_or_create(&labels).inc();
    }

    pub fn count_ticks(&self, schedule: &ScheduleName, record: &TickRecord) {
        let outcome = match record.outcome {
            TickOutcome::Started { .. } => "started",
            TickOutcome::Skipped { .. } => "skipped",
            TickOutcome::Missed { .. } => "missed",
            TickOutcome::Failed { .. } => "failed",
            TickOutcome::Manual { .. } => return,
        };
        let labels = [labels::schedule(schedule), labels::outcome(outcome)];
        self.ticks.get_or_create(&labels).inc_by(record.count);
    }

    pub(super) fn count_event(&self, state: &State, event: &Event) {
        match event.kind.child() {
            Some(child) => self.count_child_event(state, state.child(child), event),
            None => self.count_task_event(state, event),
        }
    }

    fn count_task_event(&self, state: &State, event: &Event) {
        let plan = || labels::plan_of_task(state);
        match event.kind {
            EventKind::TaskCreated { .. } => {
                self.tasks_started.get_or_create(&[plan()]).inc();
            }
            EventKind::TaskEnded { state: end, .. } => {
                let is_partial = end == TaskEnd::Completed && !state.is_complete();
                let outcome = if is_partial {
                    "partial"
                } else {
                    end.into_str()
                };
                let labels = [plan(), labels::outcome(outcome)];
                self.tasks_ended.get_or_create(&labels).inc();
                let seconds = event.at.since(state.created).as_secs_f64();
                self.task_durations
                    .get_or_create(&[plan()])
                    .observe(seconds);
            }
            _ => {}
        }
    }

    fn count_child_event(&self, state: &State, child: &Child, event: &Event) {
        let agent = || labels::agent(&child.agent);
        let kind = &event.kind;
        match *kind {
            EventKind::AttemptEnded {
                attempt, outcome, ..
            } => {
                let labels = [agent(), labels::outcome(outcome.into_str())];
                self.attempts_ended.get_or_create(&labels).inc();
                let began = state.attempt(attempt).map(|attempt| attempt.began);
                self.observe_attempt_duration(&child.agent, began, event.at);
            }
            EventKind::CancelAnswered {
                cancel: Cancel::Refused,
                ..
            } => {
                self.refused_cancels.get_or_create(&[agent()]).inc();
            }
            // Its tokens were counted with the first copy of the answer.
            EventKind::AnswerIgnored {
                why: Ignored::Duplicate,
                ..
            } => return,
            _ => {}
        }
        if let EventKind::AttemptEnded { work, .. } | EventKind::WatchEnded { work, .. } = kind
            && matches!(work, Fate::InDoubt | Fate::StillRunning)
        {
            self.unknowns.get_or_create(&[agent()]).inc();
        }
        if kind.ends_child()
            && let Some(ending) = child.ending()
        {
            let family = if child.undoes.is_some() {
                &self.undos_ended
            } else {
                &self.children_ended
            };
            let labels = [agent(), labels::outcome(ending.outcome.into_str())];
            family.get_or_create(&labels).inc();
        }
        if let Some(tokens) = kind.tokens() {
            for (direction, count) in [("input", tokens.input), ("output", tokens.output)] {
                let labels = [agent(), labels::fixed("kind", direction)];
                self.tokens.get_or_create(&labels).inc_by(count);
            }
        }
    }

    fn observe_attempt_duration(&self, agent: &AgentName, began: Option<Moment>, ended: Moment) {
        let duration = began.map_or(Duration::ZERO, |began| ended.since(began));
        self.attempt_durations
            .get_or_create(&[labels::agent(agent)])
            .observe(duration.as_secs_f64());
    }

    /// Creates the counters of every stored plan, schedule and registered agent, at zero. A counter
    /// that appeared only with its first event would hide that event from Prometheus's `increase()`.
    fn start_counters_at_zero(&self, readings: &GaugeReadings) {
        for plan in &readings.plans {
            for outcome in TASK_OUTCOMES {
                let labels = [labels::plan(plan), labels::outcome(outcome)];
                drop(self.tasks_ended.get_or_create(&labels));
            }
            drop(self.signals_sent.get_or_create(&[labels::plan(plan)]));
        }
        for schedule in &readings.schedules {
            for outcome in TICK_OUTCOMES {
                let labels = [labels::schedule(schedule), labels::outcome(outcome)];
                drop(self.ticks.get_or_create(&labels));
            }
        }
        for agent in readings.agents.iter().map(|agent| &agent.name) {
            drop(self.unknowns.get_or_create(&[labels::agent(agent)]));
            drop(self.refused_cancels.get_or_create(&[labels::agent(agent)]));
            for (outcome, _) in Spent::default().outcomes() {
                let labels = [labels::agent(agent), labels::outcome(outcome.into_str())];
                drop(self.attempts_ended.get_or_create(&labels));
                drop(self.children_ended.get_or_create(&labels));
            }
        }
    }

    /// These metrics, and gauges of the readings, in Prometheus's text format.
    pub fn encode(&self, readings: &GaugeReadings) -> Result<String, fmt::Error> {
        self.start_counters_at_zero(readings);
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry)?;
        prometheus_text::encode(&mut text, &readings.to_registry())?;
        Ok(text)
    }
}
