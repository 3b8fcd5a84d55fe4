//! The rule on undos: completed work is undone at most once, never while its result is in use, and
//! only after all that was built on it.

use super::RuleResult;
use crate::machine::{AttemptId, ChildNo, Event, EventKind, Ignored, Outcome, TaskEnd};
use crate::simulation::agents::RemoteWork;
use crate::simulation::director::WorkEnd;
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::{CallSpec, GeneratedPlan, data_of, step_name_of};
use muster_base::Moment;

/// An `undo_started` event.
struct StartedUndo {
    child: ChildNo,
    /// The attempt whose work it takes back.
    of: AttemptId,
    began: Moment,
}

impl StartedUndo {
    fn from_event(event: &Event) -> Option<Self> {
        let EventKind::UndoStarted { child, of, .. } = event.kind else {
            return None;
        };
        let began = event.at;
        Some(Self { child, of, began })
    }
}

pub(super) fn check(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let events = world.ledger.iter();
    let undos: Vec<_> = events.filter_map(StartedUndo::from_event).collect();
    for undo in &undos {
        ensure!(
            world.remote_work_of(undo.of).is_some_and(has_completed),
            "{:?} is undone, and had not completed",
            undo.of
        );
    }

    for work in &world.remote_work {
        let Some(spec) = plan.spec_of(work.first_message()) else {
            continue;
        };
        let own_undos: Vec<_> = undos
            .iter()
            .filter(|undo| undo.of == work.attempt)
            .collect();
        check_undo_count(world, work, spec, own_undos.len())?;

        // Under `for_each` or `repeat`, a step's name stands for several pieces of work, and so
        // does not show which of them this one was built on.
        let is_one_of_several = world.send_behind(work).step_path.contains(['[', '#']);
        if let Some(undo) = own_undos.first()
            && !is_one_of_several
        {
            check_order(world, undo, spec, &undos)?;
        }
    }
    Ok(())
}

/// Whether the agent did the work, whatever its answer was worth.
fn has_completed(work: &RemoteWork) -> bool {
    matches!(work.end, Some(WorkEnd::Answer(_)))
}

/// Work has no undo if its result was used, and has one if it completed in vain.
fn check_undo_count(
    world: &ChaosWorld<'_>,
    work: &RemoteWork,
    spec: &CallSpec,
    undo_count: usize,
) -> RuleResult {
    let attempt = work.attempt;
    let max_undos = usize::from(spec.has_undo);
    ensure!(
        undo_count <= max_undos,
        "{attempt:?} has {undo_count} undos"
    );

    let own_events = || {
        world
            .events()
            .filter(|event| event.attempt() == Some(attempt))
    };
    let is_accepted = own_events().any(accepts_result);
    // Among several agents, an accepted result may still have lost to another.
    let is_used = is_accepted && spec.has_single_agent && world.state.reports().full().complete;
    if is_used {
        ensure!(
            undo_count == 0,
            "{attempt:?} is undone, though its result was used"
        );
        // Nor may the undo of another attempt reach this work by the key that they share.
        let key = work.idempotency_key();
        let mut messages = world.sent.iter().map(|sent| data_of(&sent.message));
        ensure!(
            !messages.any(|data| data["idempotency_key"] == key),
            "an undo has the key of {attempt:?}, whose result was used"
        );
    }

    let is_result_refused = own_events().any(|event| match event {
        EventKind::AttemptEnded { outcome, .. } => *outcome == Outcome::Invalid,
        EventKind::AnswerIgnored { why, .. } => *why == Ignored::Late && !is_accepted,
        _ => false,
    });
    let ending = world.state.ending.as_ref();
    let has_task_failed = ending.is_some_and(|ending| ending.state != TaskEnd::Completed);
    if spec.has_undo && has_completed(work) && (has_task_failed || is_result_refused) {
        ensure!(
            undo_count == 1 || world.is_reported_unresolved(attempt),
            "{attempt:?} is neither undone nor reported"
        );
    }
    Ok(())
}

/// Whether the event accepts its attempt's result, from the agent or on an operator's word.
fn accepts_result(event: &EventKind) -> bool {
    match event {
        EventKind::AttemptEnded { outcome, .. } => *outcome == Outcome::Accepted,
        EventKind::Resolved { again_until, .. } => again_until.is_none(),
        _ => false,
    }
}

/// The undos of the calls that `spec` builds on begin only once its own `undo` has ended.
fn check_order(
    world: &ChaosWorld<'_>,
    undo: &StartedUndo,
    spec: &CallSpec,
    all_undos: &[StartedUndo],
) -> RuleResult {
    let ends_it =
        |event: &&Event| event.kind.ends_child() && event.kind.child() == Some(undo.child);
    // An undo with no end breaks another rule.
    let Some(end) = world.ledger.iter().find(ends_it) else {
        return Ok(());
    };
    for other in all_undos {
        let other_work = world.remote_work_of(other.of);
        let other_step = other_work.and_then(|work| step_name_of(work.first_message()));
        let builds_on_other = spec
            .builds_on
            .iter()
            .any(|name| Some(&**name) == other_step);
        ensure!(
            !builds_on_other || other.began >= end.at,
            "{:?} was undone before {:?}",
            other.of,
            undo.of
        );
    }
    Ok(())
}
