//! A task as the operator sees it: the document of `run --json` and `tasks show --json`.

use crate::base::{AgentName, Caller, StepName, TaskId};
use crate::machine::{Cancel, Child, Outcome, Report, Run, State};
use a2a_types::ContextId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskView {
    pub id: TaskId,
    pub context_id: ContextId,
    pub state: String,
    pub result: Option<Arc<Value>>,
    /// The plan's `text`.
    pub text: Option<String>,
    /// The status in words, as an A2A caller gets it.
    pub status: String,
    pub caller: Caller,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub deadline: Timestamp,
    pub report: Report,
    pub steps: Vec<StepView>,
    pub children: Vec<ChildView>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StepView {
    pub name: StepName,
    /// `working`, `completed`, `failed`, `skipped`, or `stopped` if the task ended first.
    pub state: String,
    pub slots: usize,
    pub filled: usize,
    pub unfilled: usize,
    pub detail: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChildView {
    pub id: String,
    pub step: StepName,
    pub index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<Value>,
    pub agent: AgentName,
    pub attempts: usize,
    pub outcome: Option<Outcome>,
    pub detail: Option<String>,
    pub cancel: Option<Cancel>,
    pub remote_task_id: Option<a2a_types::TaskId>,
    /// How many answers came after the outcome, and how many came again.
    pub late: usize,
    pub duplicates: usize,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

impl TaskView {
    pub(crate) fn of(state: &State) -> Self {
        let ending = state.ending.as_ref();
        let mut children: Vec<_> = state.children.iter().collect();
        children.sort_by_key(|child| child.run.0);
        Self {
            id: state.id,
            context_id: state.context_id(),
            state: state.state_word().to_owned(),
            result: ending.and_then(|ending| ending.result.clone()),
            text: ending.and_then(|ending| ending.text.clone()),
            status: super::story::status(state),
            caller: state.caller,
            created_at: state.created.timestamp(),
            ended_at: ending.map(|_| state.updated.timestamp()),
            deadline: state.deadline.timestamp(),
            report: state.report(),
            steps: state.runs.iter().map(|run| StepView::of(state, run)).collect(),
            children: children.into_iter().map(|child| ChildView::of(state, child)).collect(),
        }
    }
}

impl StepView {
    pub(super) fn of(state: &State, run: &Run) -> Self {
        let (word, ended) = match run.end {
            Some((end, at)) => (end.word(), Some(at)),
            None if state.ending.is_some() => ("stopped", Some(state.updated)),
            None => ("working", None),
        };
        Self {
            name: run.step.clone(),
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
    pub(super) fn of(state: &State, child: &Child) -> Self {
        let (verdict, last) = (child.ending(), child.attempts.last());
        Self {
            id: state.child_id(child.number),
            step: state.run(child.run).step.clone(),
            index: state.index_of(child),
            item: state.small_item_of(child).cloned(),
            agent: child.agent.clone(),
            attempts: child.attempts.len(),
            outcome: verdict.map(|verdict| verdict.outcome),
            detail: verdict.and_then(|verdict| verdict.detail.clone()),
            cancel: last.and_then(|attempt| attempt.cancel),
            remote_task_id: last.and_then(|attempt| attempt.remote.clone()),
            late: child.late,
            duplicates: child.duplicates,
            started_at: child.started.timestamp(),
            ended_at: verdict.map(|verdict| verdict.at.timestamp()),
        }
    }
}
