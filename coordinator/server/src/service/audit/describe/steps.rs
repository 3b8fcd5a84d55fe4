//! Events about steps, their slots and frames, and the children that work on them.

use super::{child_name, resolver_name};
use muster_base::counted;
use muster_core::machine::{Event, EventKind, Outcome, RunNo, State, StepEnd};

pub(super) fn describe_step(state: &State, event: &Event) -> String {
    let step = |run: &RunNo| step_name(state, *run);
    match &event.kind {
        EventKind::StepStarted { run, items, .. } => match items {
            Some(count) => format!("{} started, for {}", step(run), counted(*count, "item")),
            None => format!("{} started", step(run)),
        },
        EventKind::StepSkipped { run, .. } => format!("{} {}", step(run), StepEnd::Skipped),
        EventKind::StepCompleted { run } => format!("{} {}", step(run), StepEnd::Completed),
        EventKind::StepFailed { run, .. } => format!("{} {}", step(run), StepEnd::Failed),
        EventKind::FrameOpened {
            run, slot, round, ..
        } => {
            let slot = slot_name(state, *run, *slot);
            match round {
                Some(round) => format!("{slot} began round {round}"),
                None => format!("{slot} began its steps"),
            }
        }
        EventKind::FrameEnded {
            frame,
            outcome,
            again,
            ..
        } => {
            let slot = match state.tree().parent_slot(*frame) {
                Some(parent) => slot_name(state, parent.run, parent.slot),
                None => String::new(),
            };
            if *again {
                format!("{slot} needs another round")
            } else {
                format!("{slot} {outcome}")
            }
        }
        EventKind::SlotOpened { run, agents } => {
            let names: Vec<_> = agents.iter().map(|agent| agent.as_str()).collect();
            format!("{} opened a slot for {}", step(run), names.join(", "))
        }
        EventKind::SlotEnded {
            run, slot, outcome, ..
        } => match outcome {
            Outcome::Accepted => format!("{} filled slot {slot}", step(run)),
            _ => format!("{} left slot {slot} unfilled ({outcome})", step(run)),
        },
        EventKind::SlotComputed { run, outcome, .. } => {
            format!("{} ended a slot with no call, {outcome}", step(run))
        }
        _ => unreachable!("the event is not about a step"),
    }
}

pub(super) fn describe_child(state: &State, event: &Event) -> String {
    let name = |child| child_name(state, child);
    match event.kind {
        EventKind::ChildStarted { child, .. } => format!("{} began", name(child)),
        EventKind::UndoStarted { child, of, .. } => {
            format!("{} began, for attempt {}", name(child), of.number)
        }
        EventKind::ChildPassedOver { child } => {
            format!("{} gives way to another agent", name(child))
        }
        EventKind::ChildEnded { child, outcome, .. } => {
            let child = name(child);
            match outcome {
                // A child is accepted with no attempt only if an earlier result is reused.
                Outcome::Accepted => {
                    format!("{child} keeps the result of the same call, from earlier")
                }
                _ => format!("{child} {outcome}"),
            }
        }
        EventKind::Cleared {
            child,
            happened,
            ref by,
            ..
        } => {
            let verdict = if happened {
                "happened"
            } else {
                "did not happen"
            };
            let resolver = resolver_name(by.as_ref());
            format!("{} {verdict}, says {resolver}", name(child))
        }
        _ => unreachable!("the event is not about a child"),
    }
}

fn step_name(state: &State, number: RunNo) -> String {
    let run = state.run(number);
    let path = state.paths().of_run(run, None);
    match run.recheck_for {
        Some(_) => format!("the recheck of `{path}`"),
        None => format!("step `{path}`"),
    }
}

fn slot_name(state: &State, run: RunNo, slot: usize) -> String {
    format!("`{}`", state.paths().of_run(state.run(run), Some(slot)))
}
