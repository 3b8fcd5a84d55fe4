//! Describes a task: its result, its state, and what a person should do about it.

use super::{Printer, comma_separated, elapsed, files, one_line, question, summary, tree};
use crate::cli::Exit;
use crate::cli::follow::FollowedTask;
use a2a_types::Part;
use jiff::Timestamp;
use muster_base::clip;
use muster_core::machine::{Outcome, Stage};
use muster_server::service::{BatchSummary, TaskRevisions, TaskView};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::io::{IsTerminal, stdout};

const MAX_CONFLICTING_VALUE_CHARS: usize = 80;

/// The status that a command which waited for this task exits with.
pub(in crate::cli) fn exit_status(task: &TaskView) -> Exit {
    match task.state {
        Stage::Completed if task.report.complete => Exit::Success,
        Stage::Completed => Exit::Partial,
        Stage::InputRequired | Stage::AuthRequired => Exit::Waiting,
        Stage::Working if task.dormant => Exit::Waiting,
        _ => Exit::Failed,
    }
}

/// Prints the result on stdout, and on stderr whatever else the person who ran the task should
/// know. A text that they have just watched arrive is not shown to them again.
pub(crate) fn print_result(followed: &FollowedTask, out: Printer) {
    let task = &followed.task;
    if out.json {
        out.pretty_json(task);
        return;
    }
    let draft = followed.printed_draft.trim();
    let is_draft = |text: &str| !draft.is_empty() && text.trim() == draft;
    if task.state == Stage::Completed {
        let result = result_text(task);
        let is_on_screen = is_draft(&result) && stdout().is_terminal() && out.has_one_destination();
        let is_text = plain_text(task).is_some();
        if is_text && !draft.is_empty() && !is_draft(&result) {
            out.note("[The result differs from the draft above.]");
        }
        if !is_on_screen {
            out.line(result);
        }
    }
    if let Some(text) = &task.text
        && !is_draft(text)
    {
        out.note(text);
    }
    if task.summary.is_some() {
        return out.note(describe(task));
    }
    // While the task waits for a person, the lines below say more than its status does.
    let awaits_reply = !task.report.questions.is_empty();
    let awaits_approval = !task.report.approvals.is_empty() && task.ended_at.is_none();
    if !awaits_reply && !awaits_approval {
        out.note(one_line(&task.status));
    }
    for line in action_lines(task, None).iter().chain(&undo_lines(task)) {
        out.note(one_line(line));
    }
    out.warn_all(&warnings(task, None));
}

/// The result if it is a string. If it is null, the text in the plan's `attach` takes its place, as
/// it does for an A2A caller.
fn plain_text(task: &TaskView) -> Option<String> {
    match task.result.as_deref() {
        Some(Value::String(text)) => Some(text.clone()),
        None | Some(Value::Null) => {
            let attached = task.attached.as_deref()?.iter();
            let not_files = attached.filter(|part| part.filename.is_none());
            let texts: Vec<_> = not_files.filter_map(Part::as_text).collect();
            (!texts.is_empty()).then(|| texts.join("\n\n"))
        }
        Some(_) => None,
    }
}

/// A result that is text as it is, and any other as JSON. A terminal is spared the base64 of large
/// files.
pub(crate) fn result_text(task: &TaskView) -> String {
    if let Some(text) = plain_text(task) {
        return text;
    }
    match task.result.as_deref() {
        Some(result) if stdout().is_terminal() => {
            let mut shown = result.clone();
            files::hide_large_files(&mut shown);
            format!("{shown:#}")
        }
        other => serde_json::to_string_pretty(&other).unwrap_or_default(),
    }
}

/// A heading, the tree of steps and children or else the summary of a large task, and what a person
/// should know or do.
pub(crate) fn describe(task: &TaskView) -> String {
    let now = Timestamp::now();
    let footer = footer(task, task.summary.as_ref());
    let body = match &task.summary {
        Some(summary) => vec![
            summary::render(summary, now),
            footer,
            summary::next_commands(task, summary),
        ],
        None => vec![tree::render(task, now, tree::MAX_NODES_PER_PARENT), footer],
    };
    format!("{}\n{}", heading(task, now), body.join("\n"))
}

/// A heading, and all the steps and children that the view lists.
pub(crate) fn describe_selection(task: &TaskView) -> String {
    let now = Timestamp::now();
    let tree = if task.steps.is_empty() {
        "No step or child matches.".to_owned()
    } else {
        tree::render(task, now, usize::MAX)
    };
    format!("{}\n{tree}", heading(task, now))
}

/// Like [`describe_with_result`], with nothing left out or summed up.
pub(crate) fn describe_in_full(task: &TaskView) -> String {
    let description = format!("{}\n{}", describe_selection(task), footer(task, None));
    if task.state == Stage::Completed {
        format!("{description}\n\n{}", result_text(task))
    } else {
        description
    }
}

fn heading(task: &TaskView, now: Timestamp) -> String {
    let duration = elapsed(task.created_at, task.ended_at.unwrap_or(now));
    let is_settling = task.ended_at.is_some() && !task.report.settled;
    let settling = if is_settling { ", settling" } else { "" };
    let state = match task.state {
        Stage::Completed if !task.report.complete => "partial".to_owned(),
        state => state.to_string(),
    };
    format!(
        "task {}  {}  {state}{settling}  {duration}",
        task.id, task.report.plan.name
    )
}

/// `None` if the task has no stored plan and no agent.
fn revisions_line(revisions: &TaskRevisions) -> Option<String> {
    let mut listed = Vec::new();
    for (name, revision) in &revisions.plans {
        listed.push(format!("plan `{name}` {revision}"));
    }
    for (name, used) in &revisions.agents {
        let used: Vec<_> = used.iter().map(usize::to_string).collect();
        listed.push(format!("`{name}` {}", used.join(" then ")));
    }
    (!listed.is_empty()).then(|| format!("Revisions: {}", comma_separated(listed)))
}

/// With a `summary`, long lists are cut short.
fn footer(task: &TaskView, summary: Option<&BatchSummary>) -> String {
    let mut footer = Vec::new();
    if !task.labels.is_empty() {
        footer.push(format!("Labels: {}", task.labels));
    }
    footer.extend(task.revisions.as_ref().and_then(revisions_line));
    if task.report.questions.is_empty() {
        let status = summary.map_or(&task.status, |summary| &summary.short_status);
        footer.push(status.clone());
    }
    if let Some(original) = task.redrive_of {
        footer.push(format!("It redrives task {original}."));
    }
    if let Some(redrive) = task.redriven_as {
        footer.push(format!("It was redriven as task {redrive}."));
    }
    if let Some(redrive) = task.superseded_by {
        footer.push(format!("Task {redrive} has completed in its place."));
    }
    footer.extend(action_lines(task, summary));
    footer.extend(match summary {
        Some(_) => undo_counts(task),
        None => undo_lines(task),
    });
    footer.extend(warnings(task, summary));

    let lines: Vec<_> = footer.iter().map(|line| one_line(line)).collect();
    lines.join("\n")
}

/// Like [`describe`], followed by the result if the task has completed. A large task's is cut.
pub(crate) fn describe_with_result(task: &TaskView) -> String {
    let description = describe(task);
    if task.state != Stage::Completed {
        return description;
    }
    let mut result = result_text(task);
    if task.summary.is_some() {
        result = summary::start_of_result(task, &result);
    }
    format!("{description}\n\n{result}")
}

/// For each thing that waits for a person: what it is, and the command to run.
fn action_lines(task: &TaskView, summary: Option<&BatchSummary>) -> Vec<String> {
    let mut entries = Vec::new();
    for question in &task.report.questions {
        entries.push(question::action_lines(task.id, question));
    }
    for approval in &task.report.approvals {
        let command = format!("  muster approvals show {}", approval.id);
        entries.push(vec![approval.to_string(), command]);
    }
    // The report lists only the oldest of them, and the summary counts them all.
    if let Some(summary) = summary
        && !entries.is_empty()
    {
        let count = summary.progress.waiting_for_people;
        entries.truncate(summary::MAX_ENTRIES);
        entries.insert(0, vec![format!("Waiting for a person: {count}")]);
    }
    entries.concat()
}

/// A line for each state that undos are in, with their number.
fn undo_counts(task: &TaskView) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for (state, _) in latest_undos(task) {
        *counts.entry(state).or_default() += 1;
    }
    let line = |(state, count)| format!("{state}: {count}");
    counts.into_iter().map(line).collect()
}

/// A line for each attempt that is being undone, or was to be.
fn undo_lines(task: &TaskView) -> Vec<String> {
    let line = |(state, undo)| format!("{state}: {undo}");
    latest_undos(task).into_iter().map(line).collect()
}

/// The state of each undo, and its step and agent in words. If an operator had an undo sent again,
/// only the latest counts.
fn latest_undos(task: &TaskView) -> Vec<(&'static str, String)> {
    let undos = &task.report.compensations;
    let mut latest_index = HashMap::new();
    for (index, undo) in undos.iter().enumerate() {
        latest_index.insert((&undo.child, undo.attempt), index);
    }

    let mut latest = Vec::new();
    for (index, undo) in undos.iter().enumerate() {
        if latest_index[&(&undo.child, undo.attempt)] != index {
            continue;
        }
        let state = match undo.outcome {
            Some(Outcome::Accepted) => "undone",
            Some(_) => "not undone",
            None => "being undone",
        };
        latest.push((state, format!("{} by {}", undo.step_path, undo.agent)));
    }
    latest
}

/// What a person should look into: conflicts, unresolved work, and work that a redrive did not use.
fn warnings(task: &TaskView, summary: Option<&BatchSummary>) -> Vec<String> {
    let mut conflicts = Vec::new();
    for conflict in &task.report.conflicts {
        let over_key = match &conflict.disagreement.key {
            Some(key) => format!(" over `{key:.64}`"),
            None => String::new(),
        };
        let mut sides = Vec::new();
        for side in &conflict.disagreement.sides {
            let value = clip(&side.value.to_string(), MAX_CONFLICTING_VALUE_CHARS);
            sides.push(format!("{value} from {}", comma_separated(&side.agents)));
        }
        let sides = sides.join("; ");
        conflicts.push(format!(
            "conflict: {}{over_key}: {sides}",
            conflict.step_path
        ));
    }
    let mut unresolved = Vec::new();
    for work in &task.report.unresolved {
        let remote_task = match &work.remote_task_id {
            Some(id) => format!(" (its task {:.100})", id.as_str()),
            None => String::new(),
        };
        let detail = work.detail.as_deref().unwrap_or_default();
        unresolved.push(format!(
            "unresolved: {} at {}{remote_task}: {detail}",
            work.step_path, work.agent
        ));
    }
    let mut left_behind = Vec::new();
    for work in &task.left_behind {
        left_behind.push(format!(
            "left behind: the earlier task's {} at {} was done, and is not used here",
            work.path, work.agent
        ));
    }
    if summary.is_some() {
        summary::keep_first(&mut conflicts, "in conflict");
        summary::keep_first(&mut unresolved, "unresolved");
        summary::keep_first(&mut left_behind, "left behind");
    }
    [conflicts, unresolved, left_behind].concat()
}
