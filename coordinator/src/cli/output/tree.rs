//! Draws a task, its steps and its children.

use crate::cli::output::terminal::{between, columns, one_line};
use jiff::Timestamp;
use muster_base::{clip, counted};
use muster_core::machine::{Outcome, RunNo, Stage, Wait};
use muster_server::service::{ChildView, StepView, TaskView};
use serde_json::Value;
use std::collections::HashMap;

/// A step with more children or nested steps than this shows the troubled ones first, and counts the rest.
const MAX_DRAWN: usize = 40;

/// `[3] TSMC`: the child's place in its step, and whatever in its item tells it apart.
pub(crate) fn name(child: &ChildView) -> String {
    let first_text = |item: &Value| {
        item.as_object()?
            .values()
            .find_map(Value::as_str)
            .map(str::to_owned)
    };
    let brief = child.item.as_ref().map(|item| {
        item.as_str()
            .map(str::to_owned)
            .or_else(|| first_text(item))
            .unwrap_or(item.to_string())
    });
    match child.place.index {
        Some(index) => format!("[{index}] {}", clip(&brief.unwrap_or_default(), 32))
            .trim_end()
            .to_owned(),
        None => "child".to_owned(),
    }
}

/// A string as it is, and anything else as JSON.
pub(crate) fn result(task: &TaskView) -> String {
    match task.result.as_deref() {
        Some(Value::String(text)) => text.clone(),
        other => serde_json::to_string_pretty(&other).unwrap_or_default(),
    }
}

/// What the report says that a person should look into: conflicts, and unresolved work.
pub(crate) fn concerns(task: &TaskView) -> impl Iterator<Item = String> {
    let conflicts = task.report.conflicts.iter().map(|conflict| {
        let key = conflict
            .over
            .key
            .as_ref()
            .map(|key| format!(" over `{key:.64}`"))
            .unwrap_or_default();
        let sides = conflict.over.sides.iter().map(|side| {
            let agents: Vec<_> = side.agents.iter().map(|agent| agent.as_str()).collect();
            format!(
                "{} from {}",
                clip(&side.value.to_string(), 80),
                agents.join(", ")
            )
        });
        format!(
            "conflict: {}{key}: {}",
            conflict.place,
            sides.collect::<Vec<_>>().join("; ")
        )
    });
    let left_behind = task.left_behind.iter().map(|work| {
        format!(
            "left behind: the earlier task's {} at {} was done, and is not used here",
            work.path, work.agent
        )
    });
    conflicts.chain(unresolved(task)).chain(left_behind)
}

fn unresolved(task: &TaskView) -> impl Iterator<Item = String> {
    task.report.unresolved.iter().map(|work| {
        let remote = work
            .remote_task_id
            .as_ref()
            .map(|id| format!(" (its task {:.100})", id.as_str()))
            .unwrap_or_default();
        format!(
            "unresolved: {} at {}{remote}: {}",
            work.place,
            work.agent,
            work.detail.as_deref().unwrap_or_default()
        )
    })
}

/// What waits for a person, each with the command that answers it.
pub(crate) fn questions(task: &TaskView) -> impl Iterator<Item = String> {
    let approvals = task.report.approvals.iter().flat_map(|one| {
        [
            one.to_string(),
            format!("  muster approvals show {}", one.id),
        ]
    });
    let questions = task.report.questions.iter().flat_map(|question| {
        let number = question.child.rsplit('.').next().unwrap_or_default();
        let (verb, answer) = match question.awaits {
            Wait::Resolution => ("resolve", "--happened JSON | --did-not-happen"),
            Wait::Input | Wait::Authorization => ("reply", "TEXT"),
        };
        [
            format!(
                "{} ({}) needs {}: {}",
                question.place, question.agent, question.awaits, question.text
            ),
            format!(
                "  muster tasks {verb} {} --child {number} {answer}",
                task.id
            ),
        ]
    });
    questions.chain(approvals)
}

pub(crate) fn undos(task: &TaskView) -> impl Iterator<Item = String> {
    // An undo that an operator had sent again is told by its latest try.
    let all = task.report.compensations.iter().enumerate();
    let latest: HashMap<_, _> = all
        .clone()
        .map(|(position, undo)| ((&undo.child, undo.attempt), position))
        .collect();
    all.filter(move |(position, undo)| latest[&(&undo.child, undo.attempt)] == *position)
        .map(|(_, undo)| {
            let how = match undo.outcome {
                Some(Outcome::Accepted) => "undone",
                Some(_) => "not undone",
                None => "being undone",
            };
            format!("{how}: {} by {}", undo.place, undo.agent)
        })
}

pub(crate) fn with_result(task: &TaskView) -> String {
    let tree = draw(task);
    if task.state == Stage::Completed {
        format!("{tree}\n\n{}", result(task))
    } else {
        tree
    }
}

/// A line of the tree, and the step whose own lines go beneath it.
struct Branch {
    cells: Vec<String>,
    is_fine: bool,
    run: Option<RunNo>,
}

fn branches(task: &TaskView, now: Timestamp) -> HashMap<Option<RunNo>, Vec<Branch>> {
    let mut beneath = HashMap::<_, Vec<_>>::new();
    for step in &task.steps {
        let took = between(step.started_at, step.ended_at.unwrap_or(now));
        let cells = vec![
            step.name.clone(),
            String::new(),
            step.state.clone(),
            took,
            step_remarks(step),
        ];
        let is_fine = step.state == "completed" && step.unfilled == 0;
        beneath.entry(step.parent).or_default().push(Branch {
            cells,
            is_fine,
            run: Some(step.run),
        });
    }
    for child in &task.children {
        let word = match child.outcome {
            Some(outcome) => outcome.word(),
            None if child.queued => "queued",
            None if task
                .report
                .questions
                .iter()
                .any(|asked| asked.child == child.id) =>
            {
                "waiting"
            }
            None => "working",
        };
        let took = between(child.started_at, child.ended_at.unwrap_or(now));
        let cells = vec![
            name(child),
            child.agent.to_string(),
            word.to_owned(),
            took,
            child_remarks(child),
        ];
        let is_fine = child.outcome == Some(Outcome::Accepted);
        beneath.entry(Some(child.run)).or_default().push(Branch {
            cells,
            is_fine,
            run: None,
        });
    }
    beneath
}

fn grow(
    rows: &mut Vec<Vec<String>>,
    beneath: &mut HashMap<Option<RunNo>, Vec<Branch>>,
    run: Option<RunNo>,
    stem: &str,
) {
    let mut branches = beneath.remove(&run).unwrap_or_default();
    let (count, hidden) = (branches.len(), branches.len().saturating_sub(MAX_DRAWN));
    branches.sort_by_key(|branch| hidden > 0 && branch.is_fine);
    for (Branch { mut cells, run, .. }, number) in branches.into_iter().zip(1..=MAX_DRAWN) {
        let (fork, onward) = if number == count {
            ("└─", "   ")
        } else {
            ("├─", "│  ")
        };
        cells[0] = format!("{stem}{fork} {}", cells[0]);
        rows.push(cells);
        if run.is_some() {
            grow(rows, beneath, run, &format!("{stem}{onward}"));
        }
    }
    if hidden > 0 {
        rows.push(vec![format!("{stem}└─ {hidden} more; see --json")]);
    }
}

pub(crate) fn draw(task: &TaskView) -> String {
    let (now, mut rows) = (Timestamp::now(), Vec::new());
    grow(&mut rows, &mut branches(task, now), None, "");
    let took = between(task.created_at, task.ended_at.unwrap_or(now));
    let settling = if task.report.settled || task.ended_at.is_none() {
        ""
    } else {
        ", settling"
    };
    let heading = format!(
        "task {}  {}  {}{settling}  {took}",
        task.id, task.report.plan.name, task.state
    );
    let status = task
        .report
        .questions
        .is_empty()
        .then(|| task.status.clone());
    let origin = task
        .redrive_of
        .map(|old| format!("It redrives task {old}."));
    let closing = status
        .into_iter()
        .chain(origin)
        .chain(questions(task))
        .chain(undos(task))
        .chain(concerns(task));
    let closing = closing.map(|line| one_line(&line));
    [heading, columns(&rows)]
        .into_iter()
        .chain(closing)
        .collect::<Vec<_>>()
        .join("\n")
}

fn step_remarks(step: &StepView) -> String {
    let filled = (step.slots > 1).then(|| format!("{} of {} filled", step.filled, step.slots));
    filled
        .into_iter()
        .chain(step.detail.as_deref().map(|detail| clip(detail, 100)))
        .collect::<Vec<_>>()
        .join("; ")
}

fn child_remarks(child: &ChildView) -> String {
    let remarks = [
        child.detail.as_deref().map(|detail| clip(detail, 240)),
        child.reused.then(|| "kept from earlier".to_owned()),
        (child.attempts > 1).then(|| counted(child.attempts, "attempt")),
        child.cancel.map(|cancel| format!("cancel {cancel}")),
        (child.late > 0).then(|| counted(child.late, "late answer")),
        (child.duplicates > 0).then(|| counted(child.duplicates, "duplicate answer")),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
