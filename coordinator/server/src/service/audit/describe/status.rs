//! A task's status in words: how it is going, and what is missing from its result.

use super::{UNREADABLE_COMMAND, child_name, with_detail};
use muster_base::{Caller, clip, counted};
use muster_core::machine::{Outcome, Pause, Run, State, TaskEnd};

const MAX_GAPS_NAMED: usize = 5;
/// The limit on each gap, and on each reason for a delay.
const MAX_CLAUSE_CHARS: usize = 400;
const MAX_ITEM_CHARS: usize = 80;

/// The status message that an A2A caller gets. While a question is open, it is that question.
pub fn status(state: &State) -> String {
    if let Some(oldest) = state.waits.first() {
        return state.reports().question(oldest).text;
    }
    let Some(ending) = &state.ending else {
        return working(state);
    };
    let outcome = match ending.state {
        TaskEnd::Completed => completed(state),
        TaskEnd::Failed => with_detail("Failed".into(), ending.detail.as_ref()),
        TaskEnd::Canceled => with_detail("Canceled".into(), ending.detail.as_ref()),
    };
    // A task that has ended may still have undos that wait.
    let delays = delays(state);
    if delays.is_empty() {
        return outcome;
    }
    format!("{}.{delays}", outcome.trim_end_matches('.'))
}

/// The [`status`], except that a partial result's ends before the list of what is missing.
pub fn short_status(state: &State) -> String {
    let ending = state.ending.as_ref();
    if ending.is_some_and(|ending| ending.state == TaskEnd::Completed) && !state.is_complete() {
        format!("Partial: {}.", accepted_children(state))
    } else {
        status(state)
    }
}

fn working(state: &State) -> String {
    if let Some(oldest_approval) = state.reports().pending_approvals().next() {
        return format!("Held: {oldest_approval}.");
    }
    let ended: usize = state.counts.values().sum();
    let children = counted(state.worker_count(), "child");
    let delays = delays(state);
    match super::waits::summary(state) {
        Some(waits) if state.is_idle() => format!("Waiting: {waits}.{delays}"),
        Some(waits) => {
            format!("Working: {ended} of {children} begun so far have ended; {waits}.{delays}")
        }
        None => format!("Working: {ended} of {children} begun so far have ended.{delays}"),
    }
}

fn accepted_children(state: &State) -> String {
    let accepted = state.counts.get(&Outcome::Accepted).copied().unwrap_or(0);
    let children = counted(state.worker_count(), "child");
    format!("{accepted} of {children} accepted")
}

fn completed(state: &State) -> String {
    let accepted = accepted_children(state);
    let only_waited = state.worker_count() == 0 && !state.step_waits().all().is_empty();
    if state.is_complete() && only_waited {
        return "Complete.".into();
    }
    if state.is_complete() {
        return format!("Complete: {accepted}.");
    }
    let mut gaps = gaps(state);
    let mut named: Vec<_> = gaps.by_ref().take(MAX_GAPS_NAMED).collect();
    if gaps.next().is_some() {
        named.push("the report lists the rest".into());
    }
    let missing = named.join("; ");
    format!("Partial: {accepted}. Missing: {missing}.")
}

/// A sentence for each thing that keeps the task's work from being sent, with a space before it.
fn delays(state: &State) -> String {
    let mut text = String::new();
    if let Some(Pause { by, since }) = &state.pause {
        let cause = match by {
            Caller::Muster => format!("because {UNREADABLE_COMMAND}"),
            person => format!("by {person}"),
        };
        text += &format!(
            " Paused since {since:.0}, {cause}; `muster tasks resume {}` lets it go on.",
            state.id
        );
    }
    for wait in state.queues().agent_waits() {
        text += &format!(" Some wait for `{}`, since {:.0}", wait.agent, wait.since);
        if let Some(until) = wait.until {
            text += &format!(" until {until:.0}");
        }
        text += &format!(", because {}.", clip(&wait.why, MAX_CLAUSE_CHARS));
    }
    text
}

/// Each thing that is missing from the result. There may be very many, so they are made lazily.
fn gaps(state: &State) -> impl Iterator<Item = String> {
    let in_runs = state
        .runs
        .iter()
        .filter(|run| run.recheck_for.is_none())
        .flat_map(|run| {
            failed_step(state, run)
                .into_iter()
                .chain(unfilled_slots(state, run))
        });
    // These children are other coordinators, whose own results were partial.
    let in_results = state
        .shortfalls
        .iter()
        .map(|(child, why)| format!("{}: {why}", child_name(state, *child)));
    in_runs
        .chain(in_results)
        .map(|gap| clip(&gap, MAX_CLAUSE_CHARS))
}

/// The step as a whole, if it failed or was skipped because of a failure.
fn failed_step(state: &State, run: &Run) -> Option<String> {
    if !run.blocks_dependants {
        return None;
    }
    let end = run.ended_as()?;
    let words = format!("step `{}` {end}", state.paths().of_run(run, None));
    Some(with_detail(words, run.detail.as_ref()))
}

/// The slots that have no result, unless [`failed_step`] already speaks for the whole step.
fn unfilled_slots<'a>(state: &'a State, run: &'a Run) -> impl Iterator<Item = String> {
    let slots = state
        .tree()
        .unfilled_slots(run)
        .filter(|_| !run.blocks_dependants);
    slots.map(|(index, verdict)| {
        let mut slot = state.paths().of_run(run, Some(index)).to_string();
        if let Some(items) = &run.items {
            slot += &format!(" {}", clip(&items[index].to_string(), MAX_ITEM_CHARS));
        }
        with_detail(
            format!("{slot} {}", verdict.outcome),
            verdict.detail.as_ref(),
        )
    })
}
