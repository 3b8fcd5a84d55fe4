//! The figures by which versions are compared. They are counts and times; shares are left to
//! whoever shows them.

use super::VersionRole;
use muster_core::machine::{Latencies, ListedState, Outcome, PinSpending, Spent, TokenCounts};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How one version has done.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VersionFigures {
    pub revision: usize,
    pub role: VersionRole,
    /// For an agent, the tasks with a call to this version that has ended. For a plan, the tasks
    /// that have this version as their own plan, or run it as a step.
    pub tasks: u64,
    /// How those tasks ended. Null for an agent.
    pub endings: Option<TaskEndings>,
    /// Attempts that have ended, including those of undos.
    pub calls: u64,
    pub outcomes: BTreeMap<Outcome, u64>,
    /// From each call's send to its outcome. Null if there was no call.
    pub latency: Option<TimeSpread>,
    /// Null if no agent reported any.
    pub tokens: Option<TokenCounts>,
}

/// The tasks that are not counted here have yet to end.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct TaskEndings {
    /// With nothing missing.
    pub completed: u64,
    pub partial: u64,
    pub failed: u64,
    pub canceled: u64,
    /// From each task's start to its end. Null if none has ended.
    pub duration: Option<TimeSpread>,
}

/// The mean and the longest are exact. The percentiles may be off by a sixteenth.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimeSpread {
    pub mean_ms: u64,
    pub p50_ms: u64,
    pub p95_ms: u64,
    pub longest_ms: u64,
}

impl TaskEndings {
    pub fn total(&self) -> u64 {
        self.completed + self.partial + self.failed + self.canceled
    }
}

impl TimeSpread {
    fn of(times: &Latencies, count: u64, total_ms: u64, longest_ms: u64) -> Option<Self> {
        let percentile = |percent| Some(times.percentile_ms(percent)?.min(longest_ms));
        Some(Self {
            mean_ms: total_ms.checked_div(count)?,
            p50_ms: percentile(50)?,
            p95_ms: percentile(95)?,
            longest_ms,
        })
    }
}

/// The running totals for one version.
#[derive(Default)]
pub(super) struct VersionTally {
    pub tasks: u64,
    spent: Spent,
    latencies: Latencies,
    endings: TaskEndings,
    durations: Latencies,
    total_duration_ms: u64,
    longest_duration_ms: u64,
}

impl VersionTally {
    pub(super) fn add_calls(&mut self, under_pin: &PinSpending) {
        self.spent.add(&under_pin.spent);
        self.latencies.add(&under_pin.latencies);
    }

    /// It adds nothing for a task that has not ended.
    pub(super) fn add_ending(&mut self, state: ListedState, duration_ms: u64) {
        match state {
            ListedState::Completed => self.endings.completed += 1,
            ListedState::Partial => self.endings.partial += 1,
            ListedState::Failed => self.endings.failed += 1,
            ListedState::Canceled => self.endings.canceled += 1,
            ListedState::Working | ListedState::InputRequired | ListedState::AuthRequired => return,
        }
        self.durations.record(duration_ms);
        self.total_duration_ms += duration_ms;
        self.longest_duration_ms = self.longest_duration_ms.max(duration_ms);
    }

    pub(super) fn into_figures(
        self,
        revision: usize,
        role: VersionRole,
        is_plan: bool,
    ) -> VersionFigures {
        let spent = self.spent;
        let calls = spent.calls();
        let tokens = spent.tokens();
        let endings = TaskEndings {
            duration: TimeSpread::of(
                &self.durations,
                self.endings.total(),
                self.total_duration_ms,
                self.longest_duration_ms,
            ),
            ..self.endings
        };
        VersionFigures {
            revision,
            role,
            tasks: self.tasks,
            endings: is_plan.then_some(endings),
            calls,
            outcomes: spent.outcomes().collect(),
            latency: TimeSpread::of(&self.latencies, calls, spent.total_ms, spent.longest_ms),
            tokens: (tokens != TokenCounts::default()).then_some(tokens),
        }
    }
}
