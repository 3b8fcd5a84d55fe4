//! Sums up a large task in about a screen: its steps, its failures by cause, and what to run next.

use super::item_progress::{average_rate, running_line};
use super::{one_line, table};
use jiff::Timestamp;
use muster_base::{clip, counted};
use muster_core::machine::batch::{FailureCause, StepCounts};
use muster_server::service::{BatchSummary, TaskView};

const MAX_STEPS: usize = 20;
const MAX_CAUSES: usize = 10;
/// The less common causes get one example each.
const MAX_CAUSES_WITH_ALL_EXAMPLES: usize = 3;
const MAX_DETAIL_CHARS: usize = 200;
const MAX_ITEM_CHARS: usize = 100;
/// Of each other list, such as that of unresolved work, only this many entries are shown.
pub(super) const MAX_ENTRIES: usize = 3;
const MAX_RESULT_LINES: usize = 8;
const MAX_RESULT_LINE_CHARS: usize = 200;

/// The counts of each step, and the failures.
pub(super) fn render(summary: &BatchSummary, now: Timestamp) -> String {
    let mut lines = vec![step_table(&summary.steps)];
    let progress = &summary.progress;
    for step in progress.steps.iter().filter(|step| step.ended_at.is_none()) {
        lines.push(running_line(step, average_rate(step, now), progress, now));
    }
    if summary.failures > 0 {
        lines.push(format!("\n{}:", counted(summary.failures, "failure")));
        lines.extend(cause_lines(summary).iter().map(|line| one_line(line)));
    }
    format!("\n{}\n", lines.join("\n"))
}

fn step_table(steps: &[StepCounts]) -> String {
    let has_reused = steps.iter().any(|step| step.reused > 0);
    let mut heading = vec!["STEP", "DONE", "FAILED", "SKIPPED", "LEFT"];
    heading.extend(has_reused.then_some("REUSED"));
    let rows = steps.iter().take(MAX_STEPS).map(|step| {
        let mut row = table::row([
            &step.step,
            &step.done,
            &step.failed,
            &step.skipped,
            &step.left,
        ]);
        row.extend(has_reused.then(|| step.reused.to_string()));
        row
    });
    let table = table::render_with_heading(&heading, rows);
    match steps.len().saturating_sub(MAX_STEPS) {
        0 => table,
        hidden => format!("{table}\nand {}", counted(hidden, "more step")),
    }
}

fn cause_lines(summary: &BatchSummary) -> Vec<String> {
    let mut lines = Vec::new();
    let mut not_shown = summary.failures;
    for (rank, cause) in summary.causes.iter().take(MAX_CAUSES).enumerate() {
        not_shown -= cause.count;
        let examples = if rank < MAX_CAUSES_WITH_ALL_EXAMPLES {
            cause.examples.len()
        } else {
            1
        };
        lines.extend(describe_cause(cause).take(1 + examples));
    }
    if not_shown > 0 {
        lines.push(format!("  {not_shown} with other causes"));
    }
    lines
}

/// A line for the cause, and then one for each example.
fn describe_cause(cause: &FailureCause) -> impl Iterator<Item = String> {
    let detail = clip(&cause.detail, MAX_DETAIL_CHARS);
    let heading = format!(
        "  {} {} at {}: {detail}",
        cause.count, cause.outcome, cause.step
    );
    let examples = cause.examples.iter().map(|example| {
        let item = example.item.as_ref().map(ToString::to_string);
        let item = clip(&item.unwrap_or_default(), MAX_ITEM_CHARS);
        format!("      {} {item}", example.step_path)
    });
    std::iter::once(heading).chain(examples)
}

/// Keeps the first few lines, and adds one that counts the others, which are all `what`.
pub(super) fn keep_first(lines: &mut Vec<String>, what: &str) {
    let hidden = lines.len().saturating_sub(MAX_ENTRIES);
    if hidden > 0 {
        lines.truncate(MAX_ENTRIES);
        lines.push(format!("and {hidden} more {what}"));
    }
}

/// The commands that a person is likely to want now, each with what it is for.
pub(super) fn next_commands(task: &TaskView, summary: &BatchSummary) -> String {
    let mut rows = Vec::new();
    let mut suggest = |command: &str, arguments: &str, purpose: &str| {
        let command = format!("  muster tasks {command} {} {arguments}", task.id);
        rows.push(vec![command.trim_end().to_owned(), format!("# {purpose}")]);
    };
    let steps = summary.progress.steps.iter();
    for step in steps.filter(|step| step.failed > 0).take(MAX_ENTRIES) {
        let arguments = format!("{} --failed", step.step);
        suggest("results", &arguments, "the failed items, as a table");
    }
    if summary.failures > 0 {
        suggest("show", "--failed", "every failure");
    }
    if !task.report.unresolved.is_empty() {
        let purpose = "once you know that none of that work happened";
        suggest("resolve", "--all --did-not-happen", purpose);
    }
    if !task.report.settled {
        suggest("watch", "", "follow it");
    } else if !task.report.complete && task.redriven_as.is_none() && task.superseded_by.is_none() {
        let purpose = "go on, with corrected rows if any";
        suggest("redrive", "[--input FILE]", purpose);
    }
    suggest("show", "--all", "every step and child");
    format!("\nNext:\n{}", table::render(&rows))
}

/// The start of the result, and how to get the rest.
pub(super) fn start_of_result(task: &TaskView, result: &str) -> String {
    let lines = result.lines().take(MAX_RESULT_LINES);
    let lines: Vec<_> = lines
        .map(|line| clip(line, MAX_RESULT_LINE_CHARS))
        .collect();
    let start = lines.join("\n");
    if start == result.trim_end_matches('\n') {
        return start;
    }
    format!(
        "{start}\n[The result has {}. `muster tasks show {} --json` has all of it.]",
        counted(result.lines().count(), "line"),
        task.id
    )
}
