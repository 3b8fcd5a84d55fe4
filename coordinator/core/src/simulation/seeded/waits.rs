//! The seeds again, with plans that sleep, delay their rounds and wait for signals.
//!
//! These tasks meet the same faults as the others, and are held to the same rules, among which are
//! those in `rules/waits.rs`. This file has the senders of signals, and counts what the seeds reach.

use super::chaos::ChaosWorld;
use super::plans::waits::{SIGNAL_KEYS, SIGNAL_NAMES};
use super::plans::{GeneratedPlan, PlanFeatures};
use super::random::Draw;
use super::scenario::{FAULT_WINDOW, SEEDS_PER_PLAN};
use super::{QUICK_SET, assert_no_rule_is_broken, chosen_seeds, simulate_with_redrive};
use crate::machine::waiting::StepWait;
use crate::machine::{EventKind, Outcome, SignalWait, WaitKind};
use crate::plan::test_file::SentSignal;
use crate::simulation::signals::SignalState;
use fastrand::Rng;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A signal that races a time-out comes within this of it, on either side.
const RACE_MARGIN_MS: u64 = 20;
const MIN_OCCURRENCES: usize = 10;
const MUST_OCCUR: [&str; 16] = [
    "sleeps slept",
    "delays slept",
    "sleeps stopped",
    "sleeps kept by a redrive",
    "signals used",
    "signals kept by a redrive",
    "signals rejected",
    "signals that came before their wait",
    "signals used at or after their deadline",
    "signals rejected at or after their deadline",
    "signals that came too late for an open wait",
    "signals dropped by a redrive",
    "signals left pending",
    "waits timed out",
    "waits for signals stopped",
    "takeovers during a wait",
];

pub(super) fn waiting_plan_for_seed(seed: u64) -> GeneratedPlan {
    GeneratedPlan::generate(seed / SEEDS_PER_PLAN, PlanFeatures::AllWithWaits)
}

/// Some fail a generated step's `expect`, and some its `check`.
fn draw_body(rng: &mut Rng) -> Value {
    let n = rng.pick([json!(1), json!(1), json!(1), json!(2), json!(3.0)]);
    match rng.u8(..10) {
        0 => json!({"n": "poison"}),
        1 => json!({"n": 666}),
        _ => json!({"n": n}),
    }
}

/// Signals that are sent with no regard to any wait, so that many come before theirs.
pub(super) fn schedule_stray_signals(world: &mut ChaosWorld<'_>, rng: &mut Rng) {
    for _ in 0..rng.pick([0, 1, 3, 6]) {
        world.schedule_signal(SentSignal {
            plan: None,
            name: rng.pick(SIGNAL_NAMES).into(),
            key: rng.pick(SIGNAL_KEYS).into(),
            body: draw_body(rng),
            after: rng.time_up_to(FAULT_WINDOW),
        });
    }
}

/// The signals that are sent for a wait: during it, just as it times out, after it, or never.
pub(super) fn signals_for(
    wait: &SignalWait,
    time_left: Option<Duration>,
    rng: &mut Rng,
) -> Vec<SentSignal> {
    let mut signals = Vec::new();
    for _ in 0..rng.pick([0, 1, 1, 1, 2, 3]) {
        let margin = Duration::from_millis(rng.log_uniform(RACE_MARGIN_MS));
        let after = match (time_left, rng.u8(..6)) {
            (Some(left), 0) => left.saturating_sub(margin),
            (Some(left), 1) => left + margin,
            _ => rng.time_up_to(FAULT_WINDOW),
        };
        signals.push(SentSignal {
            plan: Some(wait.plan.clone()),
            name: wait.name.clone(),
            key: wait.key.clone(),
            body: draw_body(rng),
            after,
        });
    }
    signals
}

/// A label for each thing of interest that happened to the task's waits and signals.
fn occurrences(world: &ChaosWorld<'_>) -> Vec<&'static str> {
    let mut labels = Vec::new();
    for wait in world.state.step_waits().all() {
        let verdict = wait.verdict.as_ref().unwrap();
        labels.push(match (wait.kind, verdict.outcome) {
            (WaitKind::Question, _) => continue,
            (WaitKind::Signal, _) if wait.is_reused => "signals kept by a redrive",
            (_, _) if wait.is_reused => "sleeps kept by a redrive",
            (WaitKind::Sleep, Outcome::Accepted) => "sleeps slept",
            (WaitKind::Delay, Outcome::Accepted) => "delays slept",
            (WaitKind::Sleep | WaitKind::Delay, _) => "sleeps stopped",
            (WaitKind::Signal, Outcome::Accepted) => "signals used",
            (WaitKind::Signal, Outcome::TimedOut) => "waits timed out",
            (WaitKind::Signal, _) => "waits for signals stopped",
        });
        let is_taken_over = world.ledger.iter().any(|event| {
            matches!(event.kind, EventKind::Claimed { .. })
                && (wait.since..verdict.at).contains(&event.at)
        });
        if is_taken_over {
            labels.push("takeovers during a wait");
        }
    }
    for signal in &world.signal_store.signals {
        match signal.state {
            SignalState::Pending => labels.push("signals left pending"),
            SignalState::Rejected(_) => labels.push("signals rejected"),
            SignalState::Offered(_) => {}
            SignalState::Used(number) => {
                let wait = world.state.step_waits().get(number);
                let ended = wait.verdict.as_ref().unwrap().at;
                if signal.sent.plan.is_none()
                    && world.state.created + signal.sent.after < wait.since
                {
                    labels.push("signals that came before their wait");
                }
                if wait.until.is_some_and(|until| until <= ended) {
                    labels.push("signals used at or after their deadline");
                }
            }
        }
    }
    for event in &world.ledger {
        if let EventKind::SignalRejected { wait, .. } = event.kind
            && let Some(until) = world.state.step_waits().get(wait).until
            && until <= event.at
        {
            labels.push("signals rejected at or after their deadline");
        }
    }
    for wait in world.signal_store.passed_over.keys() {
        if world.state.step_waits().has_timed_out(*wait) {
            labels.push("signals that came too late for an open wait");
        }
    }
    labels
}

/// How many of the redrive's waits are for a signal that the first task had at the same path.
fn count_dropped_signals(first: &ChaosWorld<'_>, redrive: &ChaosWorld<'_>) -> usize {
    let paths = |world: &ChaosWorld<'_>, is_wanted: fn(&StepWait) -> bool| -> BTreeSet<String> {
        let waits = world.state.step_waits();
        let all = waits.all().iter();
        all.filter(|wait| wait.kind == WaitKind::Signal && is_wanted(wait))
            .map(|wait| waits.describe(wait).step_path.to_string())
            .collect()
    };
    let used = paths(first, |wait| wait.signal.as_ref().unwrap().used.is_some());
    let awaited_anew = paths(redrive, |wait| !wait.is_reused);
    used.intersection(&awaited_anew).count()
}

#[test]
fn no_seed_loses_a_signal_or_cuts_a_sleep_short() {
    let seeds = chosen_seeds();
    let mut plan = waiting_plan_for_seed(seeds.start);
    let mut counts = BTreeMap::<_, usize>::new();
    for seed in seeds.clone() {
        if seed.is_multiple_of(SEEDS_PER_PLAN) {
            plan = waiting_plan_for_seed(seed);
        }
        let tasks = simulate_with_redrive(&plan, seed);
        assert_no_rule_is_broken(&plan, seed, &tasks);
        for label in tasks.iter().flat_map(|task| occurrences(&task.world)) {
            *counts.entry(label).or_default() += 1;
        }
        if let [first, redrive] = &tasks[..] {
            let dropped = count_dropped_signals(&first.world, &redrive.world);
            *counts.entry("signals dropped by a redrive").or_default() += dropped;
        }
    }

    println!("{} seeds with waits: {counts:#?}", seeds.end - seeds.start);
    if seeds == QUICK_SET {
        for label in MUST_OCCUR {
            let count = counts.get(label).copied().unwrap_or(0);
            assert!(count >= MIN_OCCURRENCES, "too few of: {label}");
        }
    }
}
