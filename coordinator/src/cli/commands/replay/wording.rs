//! A replay's findings in words. Text from a task never leaves its line.

use crate::cli::output::table::{render_with_heading, row};
use crate::cli::output::{comma_separated, one_line};
use muster_base::{PlanName, counted};
use muster_core::replay::diff::{Diff, FieldChange};
use muster_core::replay::{EffectChange, EffectChangeKind, UnknownCause};
use muster_server::service::{PassedOver, ReplaySummary, ReplayedPlan, TaskChanges, UnjudgedGroup};
use serde_json::Value;

pub(super) fn plan(plan: &ReplayedPlan) -> String {
    let root = version(&plan.name, plan.revision);
    if plan.with.is_empty() {
        return format!("Replaying through {root}.");
    }
    let stand_ins = plan.with.iter().map(|it| version(&it.name, it.revision));
    format!(
        "Replaying through {root}, with {}.",
        comma_separated(stand_ins)
    )
}

fn version(name: &PlanName, revision: Option<usize>) -> String {
    match revision {
        Some(revision) => format!("`{name}@{revision}`"),
        None => format!("a new version of `{name}`"),
    }
}

/// Each line is indented, and ended.
pub(super) fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("  {line}\n")).collect()
}

/// A line for each difference, such as `result.total: 4 -> 5`.
pub(super) fn diff(diff: &Diff) -> Vec<String> {
    let side = |value: &Option<Value>| value.as_ref().map_or("(none)".into(), Value::to_string);
    let describe = |change: &FieldChange| {
        let before = side(&change.before);
        let after = side(&change.after);
        one_line(&format!("{}: {before} -> {after}", change.path))
    };
    let mut lines: Vec<_> = diff.changes.iter().map(describe).collect();
    if diff.more > 0 {
        lines.push(format!("and {}", counted(diff.more, "more field")));
    }
    lines
}

pub(super) fn changes(changes: &TaskChanges) -> Vec<String> {
    let mut lines = diff(&changes.diff);
    if let Some(error) = &changes.error {
        lines.push(format!("it would end with: {}", one_line(error)));
    }
    lines.extend(changes.effects.iter().map(effect));
    if changes.more_effects > 0 {
        let more = counted(changes.more_effects, "more such change");
        lines.push(format!("and {more}"));
    }
    lines
}

fn effect(effect: &EffectChange) -> String {
    let what = match effect.change {
        EffectChangeKind::CallDropped => "would not be sent",
        EffectChangeKind::RetryDropped => "would be sent, but not retried as often as it was",
        EffectChangeKind::CallCutShort => "would be canceled before it completed",
        EffectChangeKind::UndoDropped => "would not be undone",
        EffectChangeKind::UndoAdded => "would be undone",
        EffectChangeKind::ApprovalDropped => "would be sent without the approval that it needed",
    };
    format!("`{}` at `{}` {what}", effect.step, effect.agent)
}

pub(super) fn cause(cause: UnknownCause, step: Option<&str>) -> String {
    let what = match cause {
        UnknownCause::NewMessage => "would send a new message",
        UnknownCause::FurtherRetry => "would make an attempt that was never made",
        UnknownCause::AnswerNotKept => {
            "has another `expect` or `artifact`, and what that would read was not kept"
        }
        UnknownCause::AwaitedLonger => "would wait for longer than it did",
        UnknownCause::AgentUnavailable => "has other rules for an agent that was unavailable",
        UnknownCause::NewApproval => "would need an approval that nobody decided on",
        UnknownCause::NewQuestion => "would wait for a reply that nobody gave",
        UnknownCause::NewSignal => "would wait for a signal that did not come",
        UnknownCause::SignalNotKept => "would judge a rejected signal anew, which was not kept",
        UnknownCause::NewResolution => "would need an operator to say whether its work happened",
        UnknownCause::NotSettled => "has not settled",
        UnknownCause::HistoryNotKept => "would read `history`, which was not kept",
        UnknownCause::TooMuchWork => "would do far more work than it did",
    };
    match step {
        Some(step) => format!("step `{step}` {what}"),
        None => format!("the task {what}"),
    }
}

/// How a new message differs from the recorded one. Other causes have no diff, and so no lines.
pub(super) fn message_changes(message: Option<&Diff>) -> Vec<String> {
    match message {
        Some(message) if message.is_empty() => {
            vec!["the content is the same, so look at the step's prompt and `session`".into()]
        }
        Some(message) => diff(message),
        None => Vec::new(),
    }
}

pub(super) fn passed_over(why: PassedOver) -> &'static str {
    match why {
        PassedOver::Erased => "erased",
        PassedOver::Unfinished => "unfinished",
        PassedOver::Damaged => "damaged",
    }
}

pub(super) fn summary(summary: &ReplaySummary) -> String {
    let mut paragraphs: Vec<_> = summary.causes.iter().map(unjudged_group).collect();
    if !summary.fields.is_empty() {
        let fields = summary.fields.iter();
        let rows = fields.map(|field| row([&field.count, &field.field]));
        paragraphs.push(render_with_heading(&["TASKS", "DIFFER IN"], rows));
    }
    paragraphs.push(counts(summary));
    paragraphs.join("\n\n")
}

fn unjudged_group(group: &UnjudgedGroup) -> String {
    let mut lines = vec![format!("such as task {}", group.example)];
    lines.extend(message_changes(group.diff.as_ref()));
    format!(
        "{} cannot be judged: {}\n{}",
        counted(group.count, "task"),
        cause(group.cause, group.step.as_deref()),
        indented(&lines).trim_end()
    )
}

fn counts(summary: &ReplaySummary) -> String {
    let ReplaySummary {
        same,
        different,
        unjudged,
        passed_over: over,
        ..
    } = summary;
    let tasks = counted(same + different + unjudged, "task");
    let replayed =
        format!("{tasks}: {same} the same, {different} different, {unjudged} cannot be judged.");
    let others = [
        (over.erased, PassedOver::Erased),
        (over.unfinished, PassedOver::Unfinished),
        (over.damaged, PassedOver::Damaged),
    ];
    let others = others.into_iter().filter(|(count, _)| *count > 0);
    let others =
        comma_separated(others.map(|(count, why)| format!("{count} {}", passed_over(why))));
    if others.is_empty() {
        replayed
    } else {
        format!("{replayed} Passed over: {others}.")
    }
}

pub(super) fn none_judged(summary: &ReplaySummary) -> &'static str {
    if summary.unjudged > 0 {
        "no task was judged, because each needs something that was not recorded"
    } else {
        "no task was judged, because no settled task matches; check the plan's name and the \
         filters. For a plan that ran only inside another, replay that one, `--with` this"
    }
}
