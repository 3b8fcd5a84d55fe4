//! The rules on sleeps, delays and signals.

use super::RuleResult;
use super::undone_signals::is_under_undone_work;
use crate::machine::{EventKind, Outcome, RunNo, WaitNo};
use crate::plan::json;
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::waits::WaitSpec;
use crate::simulation::seeded::plans::{GeneratedPlan, N_LIMIT, data_of};
use crate::simulation::signals::{SignalState, StoredSignal};
use muster_base::Moment;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

fn is_valid(signal: &StoredSignal) -> bool {
    let n = signal.sent.body["n"].as_f64();
    n.is_some_and(|n| n < N_LIMIT as f64)
}

/// The event that ended the wait.
fn end_of<'a>(world: &'a ChaosWorld<'_>, number: WaitNo) -> Option<&'a EventKind> {
    let mut events = world.events();
    events.find(|event| matches!(event, EventKind::WaitEnded { wait, .. } if *wait == number))
}

/// The earliest of the wait's own deadline, those of the frames around it, and the task's.
fn time_out_of(world: &ChaosWorld<'_>, number: WaitNo) -> Moment {
    let state = &world.state;
    let wait = state.step_waits().get(number);
    let frames = state.tree().ancestry(state.run(wait.slot.run).frame);
    let deadlines = frames.filter_map(|frame| state.frame(frame).deadline);
    deadlines
        .chain(wait.until)
        .fold(state.deadline(), Moment::min)
}

/// No wait times out while a signal that was stored in time is next in line for it, even behind one
/// that was rejected. No wait answers a signal that was stored too late.
pub(super) fn check_races(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    for (wait, stored_at) in &world.signal_store.passed_over {
        let has_timed_out = world.state.step_waits().has_timed_out(*wait);
        ensure!(
            !has_timed_out || *stored_at >= time_out_of(world, *wait),
            "{wait:?} timed out ahead of a signal from {stored_at:?}"
        );
    }
    for signal in &world.signal_store.signals {
        if let SignalState::Used(wait) | SignalState::Rejected(wait) = signal.state {
            let is_in_time = signal.stored_at < time_out_of(world, wait);
            ensure!(is_in_time, "{} came too late for {wait:?}", signal.id);
        }
    }
    Ok(())
}

/// Every wait is closed in the end. A signal that a decision took in was used if it is valid, and
/// else rejected, unless it came too late or the wait had been stopped.
pub(super) fn check_none_is_lost(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let store = &world.signal_store;
    ensure!(
        store.open_waits.is_empty(),
        "the store still has {:?}",
        store.open_waits
    );
    for offer in &store.unanswered {
        let was_canceled = matches!(
            end_of(world, offer.wait),
            Some(EventKind::WaitEnded {
                outcome: Outcome::Canceled,
                ..
            })
        );
        let is_late = offer.sent_at >= time_out_of(world, offer.wait);
        ensure!(was_canceled || is_late, "{offer:?} got no answer");
    }
    for signal in &store.signals {
        match signal.state {
            SignalState::Pending => {}
            SignalState::Offered(wait) => {
                return Err(format!("{} is still offered to {wait:?}", signal.id));
            }
            SignalState::Rejected(_) => ensure!(!is_valid(signal), "{} is valid", signal.id),
            SignalState::Used(wait) => {
                let result = end_of(world, wait).and_then(EventKind::result);
                let body = json::normalised(signal.sent.body.clone());
                ensure!(
                    is_valid(signal) && result.is_some_and(|result| **result == body),
                    "{} has {body}, and {wait:?} ended with {result:?}",
                    signal.id
                );
            }
        }
    }
    Ok(())
}

/// No signal is answered twice, and the store knows of each use but those that a redrive keeps.
pub(super) fn check_none_is_used_twice(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let mut answered = BTreeSet::new();
    let mut kept = BTreeSet::new();
    for event in world.events() {
        let (id, expected) = match event {
            EventKind::SignalAwaited {
                wait,
                earlier: Some(_),
                ..
            } => {
                kept.insert(*wait);
                continue;
            }
            EventKind::SignalRejected { wait, signal, .. } => {
                (signal, SignalState::Rejected(*wait))
            }
            EventKind::WaitEnded {
                wait,
                signal: Some(signal),
                ..
            } => (signal, SignalState::Used(*wait)),
            _ => continue,
        };
        ensure!(answered.insert(id), "{id} was answered twice");
        let mut stored = world.signal_store.signals.iter();
        let state = stored.find(|signal| signal.id == *id).map(|it| it.state);
        ensure!(
            state == Some(expected) || event.wait().is_some_and(|wait| kept.contains(&wait)),
            "{id} is {expected:?} in the ledger, and {state:?} in the store"
        );
    }
    Ok(())
}

/// No sleep, delay or time-out comes sooner than the plan says, unless a redrive has had it before.
pub(super) fn check_nothing_is_early(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let spec_of =
        |run: RunNo| -> Option<&WaitSpec> { plan.waits.get(world.state.run(run).step.as_str()) };
    let mut earliest_ends = BTreeMap::new();
    // These are by run and slot.
    let mut next_rounds = BTreeMap::new();
    let mut slots_of_frames = BTreeMap::new();
    for event in &world.ledger {
        match event.kind {
            EventKind::SleepStarted {
                run,
                slot,
                earlier: Some(_),
                ..
            } => {
                next_rounds.remove(&(run, slot));
            }
            EventKind::SleepStarted {
                wait,
                run,
                after_round: None,
                ..
            } => {
                let length = spec_of(run).and_then(|spec| spec.sleep);
                earliest_ends.insert(wait, length.map(|length| event.at + length));
            }
            EventKind::SignalAwaited { wait, run, .. } => {
                let length = spec_of(run).and_then(|spec| spec.signal_deadline);
                earliest_ends.insert(wait, length.map(|length| event.at + length));
            }
            EventKind::WaitEnded {
                wait,
                outcome,
                signal: None,
                ..
            } => {
                let detail = event.kind.detail().unwrap_or_default();
                let is_by_itself = outcome == Outcome::Accepted || detail.starts_with("no signal");
                if is_by_itself && let Some(earliest) = earliest_ends.get(&wait) {
                    let is_due = earliest.is_some_and(|time| time <= event.at);
                    ensure!(is_due, "{wait:?} ended before {earliest:?}");
                }
            }
            EventKind::FrameOpened {
                frame, run, slot, ..
            } => {
                slots_of_frames.insert(frame, (run, slot));
                let earliest = next_rounds.remove(&(run, slot));
                ensure!(
                    earliest.is_none_or(|time| time <= event.at),
                    "{frame:?} began before {earliest:?}"
                );
            }
            EventKind::FrameEnded {
                frame, again: true, ..
            } => {
                let (run, slot) = slots_of_frames[&frame];
                // A goal has rounds too, inside those of its step's `repeat`.
                let is_repeat = !world.state.tree().is_round(world.state.run(run));
                if is_repeat && let Some(delay) = spec_of(run).and_then(|spec| spec.delay) {
                    next_rounds.insert((run, slot), event.at + delay);
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The result of each wait that ran to its end, by its slot's path and the round that it follows.
fn finished_waits(world: &ChaosWorld<'_>) -> BTreeMap<(String, Option<usize>), Value> {
    let mut finished = BTreeMap::new();
    for wait in world.state.step_waits().all() {
        if let Some(result) = wait.verdict.as_ref().and_then(|verdict| verdict.accepted()) {
            let path = world.state.step_waits().describe(wait).step_path;
            finished.insert((path.to_string(), wait.after_round), result.clone());
        }
    }
    finished
}

/// A redrive keeps exactly the signals and the finished sleeps that the `first` task had at the
/// same paths, but no signal under work that was undone. A result that stands is not asked for
/// again because of the time in its message.
pub(in crate::simulation::seeded) fn check_redrive_of_waits(
    plan: &GeneratedPlan,
    first: &ChaosWorld<'_>,
    redrive: &ChaosWorld<'_>,
) -> RuleResult {
    const RULE: &str = "a redrive keeps its signals, its sleeps and its times";
    let before = finished_waits(first);
    for wait in redrive.state.step_waits().all() {
        let path = redrive.state.step_waits().describe(wait).step_path;
        let had = before.get(&(path.to_string(), wait.after_round));
        let had = had.filter(|_| {
            wait.signal.is_none() || !is_under_undone_work(plan, first, &path.to_string())
        });
        let result = wait.verdict.as_ref().and_then(|verdict| verdict.accepted());
        let kept = result.filter(|_| wait.is_reused);
        ensure!(had == kept, "{RULE}: {path} had {had:?}, and kept {kept:?}");
    }

    for original in &first.sent {
        let child = first.state.child(original.attempt.child);
        let data = data_of(&original.message);
        let was_undone = first.events().any(
            |event| matches!(event, EventKind::UndoStarted { of, .. } if of.child == child.number),
        );
        let is_recheck = first.state.run(child.run).recheck_for.is_some();
        let spec = plan.spec_of(&original.message);
        let may_go_again = spec.is_none_or(|spec| spec.is_idempotent);
        if !child.is_accepted() || was_undone || is_recheck || may_go_again {
            continue;
        }
        for sent in &redrive.sent {
            let again = data_of(&sent.message);
            let is_same_slot =
                sent.step_path == original.step_path && again["step"] == data["step"];
            ensure!(
                !is_same_slot || again["at"] == data["at"],
                "{RULE}: {} sent {data}, and then {again}",
                sent.step_path
            );
        }
    }
    Ok(())
}
