//! The lines of a replay's report, and the tally that becomes its last line.
//!
//! Each line is of a bounded size, and so is the tally, however many tasks there are.

use super::walk::{PassedOver, PassedOverCounts};
use muster_base::{Digest, PlanName, TaskId, clip};
use muster_core::plan::Diagnostic;
use muster_core::replay::diff::{Diff, FieldCount, FieldTally, MAX_LISTED_CHANGES};
use muster_core::replay::{EffectChange, Gap, Recording, UnknownCause, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

const MAX_ERROR_CHARS: usize = 500;
/// How many pairs of a cause and a step a summary has.
const MAX_CAUSES: usize = 100;

/// The plan comes first, then each task, and then the summary. A report without that is cut short.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ReplayLine {
    Plan(ReplayedPlan),
    Task(ReplayedTask),
    Summary(ReplaySummary),
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReplayedPlan {
    pub name: PlanName,
    pub digest: Digest,
    /// Null if this version has never been stored.
    pub revision: Option<usize>,
    /// The plans that take the place of nested ones.
    pub with: Vec<StandInPlan>,
    /// Only warnings.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StandInPlan {
    pub name: PlanName,
    pub digest: Digest,
    /// Null if this version has never been stored.
    pub revision: Option<usize>,
}

/// An erased task is only counted, and has no line.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReplayedTask {
    pub id: TaskId,
    #[serde(flatten)]
    pub finding: ReplayFinding,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum ReplayFinding {
    Same,
    Different(TaskChanges),
    Unjudged(Gap),
    PassedOver { why: PassedOver },
}

/// How a task would go differently.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskChanges {
    /// Its paths begin with `state`, `reason`, `error`, `result`, `text` or `attach`.
    pub diff: Diff,
    /// Why the task would be refused, or would not complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The first 20 changes to the work that agents and tools would do.
    pub effects: Vec<EffectChange>,
    /// How many more of those there are.
    pub more_effects: usize,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplaySummary {
    pub same: usize,
    pub different: usize,
    pub unjudged: usize,
    pub passed_over: PassedOverCounts,
    /// The 20 fields that differ in the most tasks.
    pub fields: Vec<FieldCount>,
    /// Why tasks cannot be judged, with the most frequent cause first.
    pub causes: Vec<UnjudgedGroup>,
}

/// The tasks that cannot be judged for one cause, at one step.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UnjudgedGroup {
    pub cause: UnknownCause,
    /// It has no numbers of items or rounds, as in `book[]`.
    pub step: Option<String>,
    pub count: usize,
    /// The first of them in the report.
    pub example: TaskId,
    /// For a new message: how it differs in that task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<Diff>,
}

impl ReplayFinding {
    pub(super) fn of(verdict: Verdict, recording: &Recording) -> Self {
        match verdict {
            Verdict::Same => Self::Same,
            Verdict::CannotBeJudged(unknown) => Self::Unjudged(Gap::of(&unknown, recording)),
            Verdict::Different(mut difference) => {
                difference.effects.truncate(MAX_LISTED_CHANGES);
                let error = difference.replayed_error();
                Self::Different(TaskChanges {
                    diff: difference.diff(),
                    error: error.map(|error| clip(error, MAX_ERROR_CHARS)),
                    more_effects: difference.effect_count - difference.effects.len(),
                    effects: difference.effects,
                })
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    summary: ReplaySummary,
    fields: FieldTally,
}

impl Tally {
    pub(super) fn add(&mut self, task: &ReplayedTask) {
        match &task.finding {
            ReplayFinding::Same => self.summary.same += 1,
            ReplayFinding::Different(changes) => {
                self.summary.different += 1;
                self.fields.add(&changes.diff);
            }
            ReplayFinding::Unjudged(gap) => {
                self.summary.unjudged += 1;
                self.add_gap(task.id, gap);
            }
            ReplayFinding::PassedOver { why } => self.summary.passed_over.add(*why),
        }
    }

    fn add_gap(&mut self, task: TaskId, gap: &Gap) {
        let step = gap.step_in_general();
        let groups = &mut self.summary.causes;
        let is_its_group = |group: &UnjudgedGroup| group.cause == gap.cause && group.step == step;
        if let Some(index) = groups.iter().position(is_its_group) {
            groups[index].count += 1;
        } else if groups.len() < MAX_CAUSES {
            groups.push(UnjudgedGroup {
                cause: gap.cause,
                step,
                count: 1,
                example: task,
                diff: gap.diff.clone(),
            });
        }
    }

    pub(super) fn into_summary(self) -> ReplaySummary {
        let mut summary = self.summary;
        summary.fields = self.fields.most_frequent();
        summary.causes.sort_by_key(|group| Reverse(group.count));
        summary
    }
}
