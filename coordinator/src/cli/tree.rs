//! Draws a task, its steps and its children.

use super::terminal::{between, columns, one_line};
use crate::base::{clip, counted};
use crate::machine::Outcome;
use crate::service::{ChildView, StepView, TaskView};
use jiff::Timestamp;
use serde_json::Value;

/// A step with more children than this shows the troubled ones first, and counts the rest.
const MAX_CHILDREN_DRAWN: usize = 40;

/// `[3] TSMC`: the child's place in its step, and whatever in its item tells it apart.
pub(super) fn name(child: &ChildView) -> String {
    let first_text = |item: &Value| item.as_object()?.values().find_map(Value::as_str).map(str::to_owned);
    let brief = child
        .item
        .as_ref()
        .map(|item| item.as_str().map(str::to_owned).or_else(|| first_text(item)).unwrap_or(item.to_string()));
    match child.index {
        Some(index) => format!("[{index}] {}", clip(&brief.unwrap_or_default(), 32)).trim_end().to_owned(),
        None => "child".to_owned(),
    }
}

/// A string as it is, and anything else as JSON.
pub(super) fn result(task: &TaskView) -> String {
    match task.result.as_deref() {
        Some(Value::String(text)) => text.clone(),
        other => serde_json::to_string_pretty(&other).unwrap_or_default(),
    }
}

/// What the report says that a person should look into: conflicts, and unresolved work.
pub(super) fn concerns(task: &TaskView) -> impl Iterator<Item = String> {
    let conflicts = task.report.conflicts.iter().map(|conflict| {
        let index = conflict.index.map(|index| format!("[{index}]")).unwrap_or_default();
        let key = conflict.over.key.as_ref().map(|key| format!(" over `{key:.64}`")).unwrap_or_default();
        let sides = conflict.over.sides.iter().map(|side| {
            let agents: Vec<_> = side.agents.iter().map(|agent| agent.as_str()).collect();
            format!("{} from {}", clip(&side.value.to_string(), 80), agents.join(", "))
        });
        format!("conflict: {}{index}{key}: {}", conflict.step, sides.collect::<Vec<_>>().join("; "))
    });
    conflicts.chain(unresolved(task))
}

fn unresolved(task: &TaskView) -> impl Iterator<Item = String> {
    task.report.unresolved.iter().map(|work| {
        let index = work.index.map(|index| format!("[{index}]")).unwrap_or_default();
        let remote =
            work.remote_task_id.as_ref().map(|id| format!(" (its task {:.100})", id.as_str())).unwrap_or_default();
        format!(
            "unresolved: {}{index} at {}{remote}: {}",
            work.step,
            work.agent,
            work.detail.as_deref().unwrap_or_default()
        )
    })
}

pub(super) fn with_result(task: &TaskView) -> String {
    let tree = draw(task);
    if task.state == "completed" { format!("{tree}\n\n{}", result(task)) } else { tree }
}

pub(super) fn draw(task: &TaskView) -> String {
    let now = Timestamp::now();
    let mut rows = Vec::new();
    for (step, is_last) in with_last(&task.steps) {
        let (branch, stem) = if is_last { ("└─", "  ") } else { ("├─", "│ ") };
        let took = between(step.started_at, step.ended_at.unwrap_or(now));
        rows.push(vec![format!("{branch} {}", step.name), String::new(), step.state.clone(), took, step_remarks(step)]);

        let mut children: Vec<_> = task.children.iter().filter(|child| child.step == step.name).collect();
        let hidden = children.len().saturating_sub(MAX_CHILDREN_DRAWN);
        children.sort_by_key(|child| hidden > 0 && child.outcome == Some(Outcome::Accepted));
        for (child, is_last) in with_last(&children).take(MAX_CHILDREN_DRAWN) {
            rows.push(vec![
                format!("{stem} {} {}", if is_last { "└─" } else { "├─" }, name(child)),
                child.agent.to_string(),
                child
                    .outcome
                    .map_or(
                        if task.report.questions.iter().any(|asked| asked.child == child.id) {
                            "waiting"
                        } else {
                            "working"
                        },
                        Outcome::word,
                    )
                    .to_owned(),
                between(child.started_at, child.ended_at.unwrap_or(now)),
                child_remarks(child),
            ]);
        }
        if hidden > 0 {
            rows.push(vec![format!("{stem} └─ {hidden} more; see --json")]);
        }
    }
    let took = between(task.created_at, task.ended_at.unwrap_or(now));
    let settling = if task.report.settled || task.ended_at.is_none() { "" } else { ", settling" };
    let heading = format!("task {}  {}  {}{settling}  {took}", task.id, task.report.plan.name, task.state);
    let closing = [task.status.clone()].into_iter().chain(concerns(task)).map(|line| one_line(&line));
    [heading, columns(&rows)].into_iter().chain(closing).collect::<Vec<_>>().join("\n")
}

fn with_last<T>(items: &[T]) -> impl Iterator<Item = (&T, bool)> {
    items.iter().enumerate().map(|(index, item)| (item, index + 1 == items.len()))
}

fn step_remarks(step: &StepView) -> String {
    let filled = (step.slots > 1).then(|| format!("{} of {} filled", step.filled, step.slots));
    filled.into_iter().chain(step.detail.as_deref().map(|detail| clip(detail, 100))).collect::<Vec<_>>().join("; ")
}

fn child_remarks(child: &ChildView) -> String {
    let remarks = [
        child.detail.as_deref().map(|detail| clip(detail, 160)),
        (child.attempts > 1).then(|| counted(child.attempts, "attempt")),
        child.cancel.map(|cancel| format!("cancel {cancel}")),
        (child.late > 0).then(|| counted(child.late, "late answer")),
        (child.duplicates > 0).then(|| counted(child.duplicates, "duplicate answer")),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
