//! A task as the operator sees it: the document of `run --json` and `tasks show --json`.

use a2a_types::ContextId;
use jiff::Timestamp;
use muster_base::{AgentName, Caller, TaskId, json_schemas};
use muster_core::machine::{Cancel, Child, Outcome, Report, Run, RunNo, Stage, State, StepPath};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskView {
    #[serde(flatten)]
    pub standing: Standing,
    pub steps: Vec<StepView>,
    pub children: Vec<ChildView>,
}

impl std::ops::Deref for TaskView {
    type Target = Standing;

    fn deref(&self) -> &Standing {
        &self.standing
    }
}

/// A task as a whole.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub struct Standing {
    pub id: TaskId,
    #[schemars(with = "String")]
    pub context_id: ContextId,
    pub state: Stage,
    pub result: Option<Arc<Value>>,
    /// The plan's `text`.
    pub text: Option<String>,
    /// The status in words, as an A2A caller gets it.
    pub status: String,
    pub caller: Caller,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redrive_of: Option<TaskId>,
    /// Work of the earlier task that stands, and that this redrive had no use for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_behind: Vec<LeftBehind>,
    /// Nothing is under way but the wait for a person.
    pub parked: bool,
    #[schemars(with = "json_schemas::Time")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub ended_at: Option<Timestamp>,
    #[schemars(with = "json_schemas::Time")]
    pub deadline: Timestamp,
    pub report: Report,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LeftBehind {
    pub path: String,
    pub agent: AgentName,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepView {
    /// Its position in `steps`, and that of the step which it is nested in.
    pub run: RunNo,
    pub parent: Option<RunNo>,
    /// With the positions and rounds of the steps around it, as in `doc[2].edit#3`.
    pub name: String,
    /// `working`, `completed`, `failed`, `skipped`, or `stopped` if what is around it ended first.
    pub state: String,
    pub slots: usize,
    pub filled: usize,
    pub unfilled: usize,
    pub detail: Option<String>,
    #[schemars(with = "json_schemas::Time")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub ended_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChildView {
    pub id: String,
    pub run: RunNo,
    #[serde(flatten)]
    pub place: StepPath,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<Value>,
    pub agent: AgentName,
    pub attempts: usize,
    pub outcome: Option<Outcome>,
    pub detail: Option<String>,
    pub cancel: Option<Cancel>,
    #[schemars(with = "Option<String>")]
    pub remote_task_id: Option<a2a_types::TaskId>,
    /// It waits for a place at its agent.
    pub queued: bool,
    /// Its result is that of the task which this one redrives.
    pub reused: bool,
    /// How many answers came after the outcome, and how many came again.
    pub late: usize,
    pub duplicates: usize,
    #[schemars(with = "json_schemas::Time")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub ended_at: Option<Timestamp>,
}

impl TaskView {
    pub fn of(state: &State) -> Self {
        let mut children: Vec<_> = state.workers().collect();
        children.sort_by_key(|child| child.run.0);
        Self {
            standing: Standing::of(state),
            steps: state
                .runs
                .iter()
                .map(|run| StepView::of(state, run))
                .collect(),
            children: children
                .into_iter()
                .map(|child| ChildView::of(state, child))
                .collect(),
        }
    }
}

impl Standing {
    pub fn of(state: &State) -> Self {
        let ending = state.ending.as_ref();
        Self {
            id: state.id,
            context_id: state.context_id(),
            state: state.stage(),
            result: ending.and_then(|ending| ending.result.clone()),
            text: ending.and_then(|ending| ending.text.clone()),
            status: crate::service::audit::describe::status(state),
            caller: state.caller.clone(),
            redrive_of: state.redrive_of(),
            left_behind: state
                .left_behind()
                .map(|(path, agent)| LeftBehind {
                    path: path.into(),
                    agent: agent.clone(),
                })
                .collect(),
            parked: state.is_parked(),
            created_at: state.created.timestamp(),
            ended_at: ending.map(|_| state.updated.timestamp()),
            deadline: state.deadline().timestamp(),
            report: state.report(),
        }
    }
}

impl StepView {
    pub fn of(state: &State, run: &Run) -> Self {
        let (word, ended) = state.step_state(run);
        Self {
            run: run.number,
            parent: state.parent_of(run),
            name: format!(
                "{}{}",
                state.place(run, None),
                if run.recheck_for.is_some() {
                    " (recheck)"
                } else {
                    ""
                }
            ),
            state: word.to_owned(),
            slots: run.size,
            filled: run.filled,
            unfilled: run.unfilled,
            detail: run.detail.clone(),
            started_at: run.started.timestamp(),
            ended_at: ended.map(|at| at.timestamp()),
        }
    }
}

impl ChildView {
    pub fn of(state: &State, child: &Child) -> Self {
        let (verdict, last) = (child.ending(), child.attempts.last());
        Self {
            id: state.child_id(child.number),
            run: child.run,
            place: state.place_of(child),
            item: state.small_item_of(child).cloned(),
            agent: child.agent.clone(),
            attempts: child.attempts.len(),
            outcome: verdict.map(|verdict| verdict.outcome),
            detail: verdict.map_or_else(|| child.silence(), |verdict| verdict.detail.clone()),
            cancel: last.and_then(|attempt| attempt.cancel),
            remote_task_id: last.and_then(|attempt| attempt.remote.clone()),
            queued: child.is_queued(),
            reused: child.is_reused(),
            late: child.late,
            duplicates: child.duplicates,
            started_at: child.started.timestamp(),
            ended_at: verdict.map(|verdict| verdict.at.timestamp()),
        }
    }
}
