//! The seeds again, with plans that ask their caller.
//!
//! Each is a plan of [`waits`](super::waits) in which an `ask` takes the place of every `signal`.
//! Its tasks meet the same faults as the others, and are held to the same rules, among which is the
//! one in `rules/asks.rs`. This file has the caller who replies, and counts what the seeds reach.

use super::chaos::ChaosWorld;
use super::plans::GeneratedPlan;
use super::random::Draw;
use super::scenario::{FAULT_WINDOW, SEEDS_PER_PLAN};
use super::waits::waiting_plan_for_seed;
use super::{QUICK_SET, assert_no_rule_is_broken, chosen_seeds, simulate_with_redrive};
use crate::machine::{EventKind, Input, Outcome, QuestionReply, State, WaitNo};
use crate::simulation::director::DelayedCommand;
use a2a_types::{Message, Part};
use fastrand::Rng;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MIN_OCCURRENCES: usize = 10;
const MUST_OCCUR: [&str; 7] = [
    "answered",
    "answered after a rejection",
    "kept by a redrive",
    "timed out",
    "stopped",
    "taken over while open",
    "open when a child asked",
];

pub(super) fn asking_plan_for_seed(seed: u64) -> GeneratedPlan {
    let mut plan = waiting_plan_for_seed(seed);
    plan.documents.iter_mut().for_each(ask_in_place_of_signals);
    GeneratedPlan {
        calls: plan.calls,
        goals: plan.goals,
        waits: plan.waits,
        max_children: plan.max_children,
        ..GeneratedPlan::from_documents(plan.documents)
    }
}

/// `body` is a plan or a step.
fn ask_in_place_of_signals(body: &mut Value) {
    let keys = body.as_object_mut().unwrap();
    if keys.shift_remove("signal").is_some() {
        keys.insert("ask".into(), "Which n?".into());
    }
    if let Some(Value::Object(steps)) = keys.get_mut("steps") {
        steps.values_mut().for_each(ask_in_place_of_signals);
    }
}

/// Replies come late, twice, against each other, or never. Some fail the step's `expect`, and some
/// its `check`. Each one's id begins with the numbers of the wait and the question that it is for.
pub(super) fn replies_for(
    state: &State,
    wait: WaitNo,
    question: usize,
    rng: &mut Rng,
) -> Vec<DelayedCommand> {
    let mut commands = Vec::new();
    for index in 0..rng.pick([0, 1, 1, 1, 1, 1, 2]) {
        let n = rng.pick([json!(1), json!(1), json!(2), json!("poison"), json!(666)]);
        let message = Message {
            message_id: format!("{}.{question}.{index}", wait.0).into(),
            parts: vec![Part::data(json!({"n": n}))],
            ..Message::default()
        };
        let input = Input::Reply(QuestionReply {
            to: wait.into(),
            question,
            message: message.into(),
            by: Some(state.caller.clone()),
        });
        for _ in 0..rng.pick([1, 1, 2]) {
            commands.push(DelayedCommand {
                delay: rng.time_up_to(FAULT_WINDOW),
                input: input.clone(),
            });
        }
    }
    commands
}

/// A label for each thing of interest that happened to the task's questions.
fn occurrences(world: &ChaosWorld<'_>) -> Vec<&'static str> {
    let mut labels = Vec::new();
    for wait in world.state.step_waits().all() {
        let Some(question) = &wait.question else {
            continue;
        };
        let verdict = wait.verdict.as_ref().unwrap();
        labels.push(match verdict.outcome {
            _ if wait.is_reused => "kept by a redrive",
            Outcome::Accepted if question.rejected_replies > 0 => "answered after a rejection",
            Outcome::Accepted => "answered",
            Outcome::TimedOut => "timed out",
            _ => "stopped",
        });
        let events = world.ledger.iter();
        for event in events.filter(|event| (wait.since..verdict.at).contains(&event.at)) {
            match event.kind {
                EventKind::Claimed { .. } => labels.push("taken over while open"),
                EventKind::QuestionAsked { .. } => labels.push("open when a child asked"),
                _ => {}
            }
        }
    }
    labels
}

#[test]
fn no_seed_misplaces_a_reply() {
    let seeds = chosen_seeds();
    let mut plan = asking_plan_for_seed(seeds.start);
    let mut counts = BTreeMap::<_, usize>::new();
    for seed in seeds.clone() {
        if seed.is_multiple_of(SEEDS_PER_PLAN) {
            plan = asking_plan_for_seed(seed);
        }
        let tasks = simulate_with_redrive(&plan, seed);
        assert_no_rule_is_broken(&plan, seed, &tasks);
        for label in tasks.iter().flat_map(|task| occurrences(&task.world)) {
            *counts.entry(label).or_default() += 1;
        }
    }

    println!("{} seeds with asks: {counts:#?}", seeds.end - seeds.start);
    if seeds == QUICK_SET {
        for label in MUST_OCCUR {
            let count = counts.get(label).copied().unwrap_or(0);
            assert!(count >= MIN_OCCURRENCES, "too few questions were {label}");
        }
    }
}
