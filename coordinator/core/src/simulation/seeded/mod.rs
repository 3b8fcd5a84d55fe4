//! The seeded simulator: generated plans, in a world where all that can go wrong sometimes does.
//!
//! For each seed, [`no_seed_breaks_a_rule`] takes these steps:
//!
//! 1. `plans` generates a plan.
//! 2. `scenario` schedules crashes, outages and perhaps a cancel, and runs the task. `chaos` is its
//!    director, and makes every other choice at random. `goal_model` replies for a goal's model.
//!    `speeches` writes what agents stream, and `subscribers` read the task's drafts.
//! 3. `rules` checks the stored events against what the agents really did.
//! 4. If the task fell short, its redrive goes through steps 2 and 3 too.
//! 5. A task of a chat plan, whose result is the text that was streamed, goes through steps 2
//!    and 3 as well, and is held to the rules on drafts.
//! 6. `tally` counts what happened, to show that the seeds still reach each kind of trouble.
//!
//! `MUSTER_SEEDS=FROM..TO` chooses the seeds. A seed decides everything, so one that fails does so
//! again. Any change in how random numbers are drawn gives each seed another meaning.
//!
//! `waits`, `asks`, `corrections`, `failing`, `properties`, `comparison`, `replays` and `histories`
//! are further tests that use the same parts.

#![allow(
    clippy::disallowed_methods,
    reason = "these tests read their seeds and their recorded histories"
)]

mod asks;
mod chaos;
mod comparison;
mod corrections;
mod failing;
mod goal_model;
mod histories;
mod plans;
mod properties;
mod random;
mod replays;
mod rules;
mod scenario;
mod speeches;
mod subscribers;
mod tally;
mod to_test;
mod waits;

use crate::machine::Event;
use chaos::FoldCheck;
use muster_base::to_json;
use plans::GeneratedPlan;
use scenario::{
    CheckedTask, SEEDS_PER_PLAN, chat_plan_for_seed, plan_for_seed, simulate, simulate_redrive,
};
use std::ops::Range;
use tally::Tally;

/// The seeds that run unless `MUSTER_SEEDS` names others.
const QUICK_SET: Range<u64> = 0..3000;

fn chosen_seeds() -> Range<u64> {
    let Ok(range) = std::env::var("MUSTER_SEEDS") else {
        return QUICK_SET;
    };
    let (from, to) = range.split_once("..").expect("MUSTER_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

/// One line for each event: its milliseconds since the first, its body and its payload.
fn transcript(events: &[Event]) -> String {
    let mut text = String::new();
    for event in events {
        let elapsed_ms = event.at.0 - events[0].at.0;
        let body = to_json(&event.kind);
        let payload = to_json(&event.kind.payload());
        text += &format!("{elapsed_ms:>8} {body} {payload}\n");
    }
    text
}

/// Simulates the seed's task. If that breaks no rule and can be redriven, its redrive follows it.
fn simulate_with_redrive(plan: &GeneratedPlan, seed: u64) -> Vec<CheckedTask<'_>> {
    let first = simulate(plan, seed, FoldCheck::WhenSettled);
    let redrive = match first.result {
        Ok(()) => simulate_redrive(plan, seed, &first.world),
        Err(_) => None,
    };
    [first].into_iter().chain(redrive).collect()
}

/// `scripts/plant-bugs` reads the last two lines of this.
fn describe_failure(
    plan: &GeneratedPlan,
    seed: u64,
    tasks: &[CheckedTask<'_>],
    why: &str,
) -> String {
    let transcripts: Vec<_> = tasks
        .iter()
        .map(|task| transcript(&task.world.ledger))
        .collect();
    let events = transcripts.join("\nIts redrive:\n");
    let documents = plan.describe();
    let next_seed = seed + 1;
    format!("{documents}\n{events}\nbroken: {why}\nreplay with MUSTER_SEEDS={seed}..{next_seed}")
}

fn assert_no_rule_is_broken(plan: &GeneratedPlan, seed: u64, tasks: &[CheckedTask<'_>]) {
    for task in tasks {
        if let Err(why) = &task.result {
            panic!("{}", describe_failure(plan, seed, tasks, why));
        }
    }
}

#[test]
fn no_seed_breaks_a_rule() {
    let seeds = chosen_seeds();
    let mut plan = plan_for_seed(seeds.start);
    let mut chat_plan = chat_plan_for_seed(seeds.start);
    let mut tally = Tally::default();
    for seed in seeds.clone() {
        if seed.is_multiple_of(SEEDS_PER_PLAN) {
            plan = plan_for_seed(seed);
            chat_plan = chat_plan_for_seed(seed);
        }
        let tasks = simulate_with_redrive(&plan, seed);
        assert_no_rule_is_broken(&plan, seed, &tasks);
        for task in &tasks {
            tally.add_task(&task.world);
            tally.add_drafts(&task.world);
        }

        let chat = [simulate(&chat_plan, seed, FoldCheck::WhenSettled)];
        assert_no_rule_is_broken(&chat_plan, seed, &chat);
        tally.add_drafts(&chat[0].world);
    }

    println!("{} seeds: {:#?}", seeds.end - seeds.start, tally.counts);
    if seeds == QUICK_SET {
        tally.assert_coverage();
    }
}

#[test]
fn a_seed_replays_exactly() {
    let events_of = |seed| {
        let plan = plan_for_seed(seed);
        let task = simulate(&plan, seed, FoldCheck::WhenSettled);
        transcript(&task.world.ledger)
    };
    for seed in (0..400).step_by(SEEDS_PER_PLAN as usize) {
        assert_eq!(events_of(seed), events_of(seed), "seed {seed}");
        assert_ne!(events_of(seed), events_of(seed + 1));
    }
}
