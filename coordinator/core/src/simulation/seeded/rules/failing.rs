//! The rule on `steps.NAME.error` and `fail` steps.

use super::RuleResult;
use crate::machine::{EventKind, Reason};
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::GeneratedPlan;
use crate::simulation::seeded::plans::failing::{GUARD, MESSAGE, READER};
use std::collections::{BTreeMap, BTreeSet};

/// A step that reads another's `error` is never skipped, and sees one only if that step failed. A
/// `fail` step runs only if its `if` holds, and then ends its frame with its own message.
pub(super) fn check(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    // A step is identified by its frame and its name.
    let mut steps_by_run = BTreeMap::new();
    let mut failed_steps = BTreeSet::new();
    for event in world.events() {
        match event {
            EventKind::StepStarted {
                run,
                frame,
                step,
                recheck_for: None,
                ..
            } => {
                steps_by_run.insert(run.0, (frame.0, step.as_str()));
                if let Some(watched) = step.as_str().strip_suffix(GUARD) {
                    ensure!(
                        failed_steps.contains(&(frame.0, watched)),
                        "`{step}` ran, and `{watched}` had not failed"
                    );
                    check_ends_with_message(world, frame.0)?;
                }
            }
            EventKind::StepFailed { run, .. } => {
                failed_steps.extend(steps_by_run.get(&run.0).copied())
            }
            EventKind::StepSkipped { frame, step, .. } => {
                let watched = step.as_str().strip_suffix(GUARD);
                let missed_a_failure =
                    watched.is_some_and(|watched| failed_steps.contains(&(frame.0, watched)));
                ensure!(
                    !missed_a_failure && !step.as_str().ends_with(READER),
                    "`{step}` was skipped"
                );
            }
            EventKind::SlotComputed { run, .. } => {
                let Some(&(frame, step)) = steps_by_run.get(&run.0) else {
                    continue;
                };
                if let Some(watched) = step.strip_suffix(READER) {
                    let outcome = event.result();
                    ensure!(
                        outcome.is_some() == failed_steps.contains(&(frame, watched))
                            && outcome.is_none_or(|outcome| **outcome != "accepted"),
                        "`{step}` read the outcome {outcome:?}"
                    );
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Frame 0 is the task's own.
fn check_ends_with_message(world: &ChaosWorld<'_>, number: usize) -> RuleResult {
    let ending = world.events().find_map(|event| match event {
        EventKind::FrameEnded { frame, reason, .. } if frame.0 == number => {
            Some((*reason, event.detail()))
        }
        EventKind::TaskEnded { reason, .. } if number == 0 => Some((*reason, event.detail())),
        _ => None,
    });
    ensure!(
        ending == Some((Some(Reason::FailedByPlan), Some(MESSAGE))),
        "frame {number} had a `fail` step, and ended with {ending:?}"
    );
    Ok(())
}
