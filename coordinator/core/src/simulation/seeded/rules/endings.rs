//! The rules on how children and their work end, and on what the record says of that.

use super::{RuleResult, recorded_fate};
use crate::machine::{AttemptId, EventKind, Fate};
use crate::simulation::agents::WorkNo;
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::GeneratedPlan;
use crate::simulation::seeded::plans::callees::kind_of;
use muster_base::CalleeKind;
use std::collections::BTreeMap;

/// Each child gets exactly one outcome. The task ends once, after its children and before its
/// undos, and then settles. The report counts every child, and they are within the plan's limit.
pub(super) fn check_all_ends_once(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let mut outcome_counts = BTreeMap::new();
    let mut has_task_ended = false;
    // Undos are not counted.
    let mut child_count = 0;
    for event in world.events() {
        match *event {
            EventKind::ChildStarted { child, .. } => {
                ensure!(!has_task_ended, "{child:?} began after the task's end");
                child_count += 1;
                outcome_counts.insert(child, 0);
            }
            EventKind::UndoStarted { child, .. } => {
                ensure!(has_task_ended, "{child:?} is an undo before the task's end");
                outcome_counts.insert(child, 0);
            }
            EventKind::TaskEnded { .. } => {
                ensure!(!has_task_ended, "the task ended twice");
                ensure!(
                    outcome_counts.values().all(|count| *count == 1),
                    "the task ended before a child"
                );
                has_task_ended = true;
            }
            _ if event.ends_child() => {
                *outcome_counts.entry(event.child().unwrap()).or_default() += 1;
            }
            _ => {}
        }
    }

    ensure!(
        outcome_counts.values().all(|count| *count == 1),
        "the children's counts of outcomes are {outcome_counts:?}"
    );
    ensure!(
        has_task_ended && world.events().last() == Some(&EventKind::TaskSettled),
        "the task did not end and settle"
    );
    ensure!(
        plan.max_children.is_none_or(|max| child_count <= max),
        "{child_count} children are past the limit"
    );
    let reported_count: usize = world.state.reports().full().counts.values().sum();
    ensure!(
        reported_count == child_count,
        "the counts leave a child out"
    );
    Ok(())
}

/// A redrive that is complete tells the tasks before it. News is told only while the redrive's end
/// is on disk, and its settling is not.
pub(super) fn check_news_is_told(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let is_redrive = world.state.redrive().earlier_task().is_some();
    ensure!(
        !(is_redrive && world.state.is_complete() && world.told_news.is_empty()),
        "the tasks before it were never told"
    );
    for (stored_events, _) in &world.told_news {
        let on_disk = || world.events().take(*stored_events);
        ensure!(
            on_disk().any(|event| matches!(event, EventKind::TaskEnded { .. })),
            "its news was told before its end"
        );
        ensure!(
            on_disk().last() != Some(&EventKind::TaskSettled),
            "its news was told after it had settled"
        );
    }
    Ok(())
}

/// Each remote task that is still running has been sent a cancel, if Muster ever learned its id.
/// The call of a model or a tool has no id. Its connector stops it, with no word from the machine.
pub(super) fn check_running_work_is_canceled(
    _: &GeneratedPlan,
    world: &ChaosWorld<'_>,
) -> RuleResult {
    for (index, work) in world.remote_work.iter().enumerate() {
        if !work.is_running() {
            continue;
        }
        let number = WorkNo(index);
        let task_id = number.task_id();
        let is_id_known = world.events().any(|event| event.remote() == Some(&task_id));
        let was_canceled = world.cancels.values().any(|cancel| cancel.work == number);
        ensure!(
            !is_id_known || was_canceled,
            "{:?} was never asked",
            work.attempt
        );
    }
    Ok(())
}

/// Each fate that is recorded is true, and no work that ran is missing from the record.
pub(super) fn check_record_is_true(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    for (attempt, fate) in world.events().filter_map(recorded_fate) {
        let Some(work) = world.remote_work_of(attempt) else {
            continue;
        };
        ensure!(
            fate != Fate::NeverStarted,
            "{attempt:?} ran, and is said never to have started"
        );
        // A model's work changes nothing, so it counts as ended once Muster has hung up.
        let is_at_model = kind_of(&world.send_behind(work).agent) == CalleeKind::Model;
        ensure!(
            fate != Fate::Ended || !work.is_running() || is_at_model,
            "{attempt:?} runs, and is said to have ended"
        );
    }

    for work in &world.remote_work {
        let attempt = work.attempt;
        let was_seen_to_end = world.events().any(|event| shows_end_of(attempt, event));
        // Idempotent work has one effect, for which its accepted attempt stands.
        let spec = plan.spec_of(work.first_message());
        let is_covered = spec.is_some_and(|spec| spec.is_idempotent)
            && world.state.child(attempt.child).is_accepted();
        ensure!(
            was_seen_to_end || is_covered || world.is_reported_unresolved(attempt),
            "nothing tells of {attempt:?}, which ran"
        );
    }
    Ok(())
}

/// Whether the event records that Muster or an operator has seen the attempt's work end.
fn shows_end_of(wanted: AttemptId, event: &EventKind) -> bool {
    match *event {
        EventKind::Resolved { attempt, .. } | EventKind::AnswerIgnored { attempt, .. } => {
            attempt == wanted
        }
        EventKind::Cleared { child, .. } => child == wanted.child,
        _ => recorded_fate(event) == Some((wanted, Fate::Ended)),
    }
}
