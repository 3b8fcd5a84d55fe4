//! Chooses which of a task's steps and children its view lists.

use crate::service::{ErrorCode, ServiceError};
use muster_base::did_you_mean;
use muster_core::machine::{Child, Outcome, Run, State, StepEnd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The default lists every step and child.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TaskSelection {
    /// If the task is large, list no steps or children. Its `summary` stands for them.
    pub brief: bool,
    /// List only this step, the steps in it and those around it. Names are joined by dots.
    pub step: Option<String>,
    /// List only what has failed, and the steps around that.
    pub failed: bool,
    /// Whether to give the task's input, which may be large. By default it is given unless `brief`.
    pub input: Option<bool>,
}

/// The runs and children that a view lists, in the order of their runs.
#[derive(Default)]
pub(crate) struct Selected<'a> {
    pub runs: Vec<&'a Run>,
    pub children: Vec<&'a Child>,
}

impl TaskSelection {
    /// For a reply that gives a task's state, which has no use for the input.
    pub fn brief(brief: bool) -> Self {
        Self {
            brief,
            input: Some(false),
            ..Self::default()
        }
    }

    pub(crate) fn has_input(&self) -> bool {
        self.input.unwrap_or(!self.brief)
    }

    /// Fails if `step` names none that the task has begun.
    pub(crate) fn check(&self, state: &State) -> Result<(), ServiceError> {
        let Some(wanted) = &self.step else {
            return Ok(());
        };
        if state.runs.iter().any(|run| self.is_in_step(state, run)) {
            return Ok(());
        }
        let steps = state.batch().step_counts();
        let choices = did_you_mean(wanted, steps.iter().map(|counts| counts.step.as_str()));
        Err(ErrorCode::NotFound.because(format!(
            "task {} has begun no step `{wanted:.200}`; {choices}",
            state.id
        )))
    }

    pub(crate) fn select<'a>(&self, state: &'a State) -> Selected<'a> {
        if self.brief && state.batch().is_large() {
            return Selected::default();
        }
        let runs = state.runs.iter();
        let is_in_step: Vec<_> = runs.map(|run| self.is_in_step(state, run)).collect();
        let mut children: Vec<_> = state
            .workers()
            .filter(|child| is_in_step[child.run.0] && (!self.failed || has_failed(child)))
            .collect();
        children.sort_by_key(|child| child.run);

        let mut is_listed = vec![false; state.runs.len()];
        for child in &children {
            is_listed[child.run.0] = true;
        }
        // A run comes after the one around it, so going backwards passes each choice outwards.
        for run in state.runs.iter().rev() {
            let number = run.number.0;
            let has_failures = run.failed_slots() > 0 || run.ended_as() == Some(StepEnd::Failed);
            is_listed[number] |= is_in_step[number] && (!self.failed || has_failures);
            if let Some(parent) = state.tree().parent_run(run) {
                is_listed[parent.0] |= is_listed[number];
            }
        }
        let runs = state.runs.iter().filter(|run| is_listed[run.number.0]);
        Selected {
            runs: runs.collect(),
            children,
        }
    }

    fn is_in_step(&self, state: &State, run: &Run) -> bool {
        let step = self.step.as_deref();
        step.is_none_or(|step| state.paths().is_in_step(run, step))
    }
}

fn has_failed(child: &Child) -> bool {
    child
        .ending()
        .is_some_and(|ending| !matches!(ending.outcome, Outcome::Accepted | Outcome::Canceled))
}
