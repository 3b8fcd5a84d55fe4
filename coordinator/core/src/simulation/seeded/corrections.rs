//! Redrives with a corrected input.
//!
//! A generated plan's calls with `for_each` go over the rows of the input instead, and send their
//! row. The redrive's rows are those of the first task, corrected, removed, added, doubled or
//! reordered at random.

use super::chaos::{Chaos, FoldCheck};
use super::plans::GeneratedPlan;
use super::random::Draw;
use super::replays::{record, replay_under};
use super::rules::check_corrected_redrive;
use super::scenario::{
    SEEDS_PER_PLAN, new_world_with, plan_for_seed, run_redrive, run_under_faults,
};
use super::{QUICK_SET, assert_no_rule_is_broken, chosen_seeds};
use crate::replay::Verdict;
use a2a_types::Part;
use fastrand::Rng;
use serde_json::{Value, json};

const MIN_REUSED_AFTER_MOVING: usize = 10;

/// `None` if the seed's plan has no call with `for_each`.
fn batch_plan_for_seed(seed: u64) -> Option<GeneratedPlan> {
    let mut plan = plan_for_seed(seed);
    // A stored plan has an input of its own, so only the root is changed.
    let has_rows = go_over_rows(plan.documents.last_mut().unwrap());
    has_rows.then(|| GeneratedPlan {
        calls: plan.calls,
        goals: plan.goals,
        waits: plan.waits,
        max_children: plan.max_children,
        ..GeneratedPlan::from_documents(plan.documents)
    })
}

/// `body` is a plan or a step. Returns whether anything in it was changed.
fn go_over_rows(body: &mut Value) -> bool {
    let mut is_changed = body.get("for_each").is_some() && body["send"].get("step").is_some();
    if is_changed {
        body["for_each"] = "${{ input.rows }}".into();
        body["send"]["row"] = "${{ item }}".into();
    }
    if let Some(Value::Object(steps)) = body.get_mut("steps") {
        for step in steps.values_mut() {
            is_changed |= go_over_rows(step);
        }
    }
    is_changed
}

fn corrected(rows: &[&'static str], rng: &mut Rng) -> Vec<&'static str> {
    let mut rows = rows.to_vec();
    for new_row in ["x", "y"] {
        let position = rng.usize(..rows.len());
        match rng.u8(..5) {
            0 => rows[position] = new_row,
            1 => rows.insert(position, new_row),
            2 => rows.insert(0, rows[position]),
            3 => drop(rows.remove(position)),
            _ => rng.shuffle(&mut rows),
        }
    }
    rows
}

#[test]
fn no_seed_gives_a_row_the_work_of_another() {
    let seeds = chosen_seeds();
    let mut plan = batch_plan_for_seed(seeds.start);
    let mut reused_after_moving = 0;
    for seed in seeds.clone() {
        if seed.is_multiple_of(SEEDS_PER_PLAN) {
            plan = batch_plan_for_seed(seed);
        }
        let Some(plan) = &plan else { continue };
        let mut rng = Rng::with_seed(seed);
        let rows = rng.pick([["a", "b", "c"], ["a", "b", "a"]]);
        let new_rows = corrected(&rows, &mut rng);

        let chaos = Chaos::new(plan, rng.fork(), FoldCheck::WhenSettled);
        let data = Part::data(json!({"rows": rows}));
        let world = new_world_with(plan, seed, Some(data), chaos);
        let mut tasks = vec![run_under_faults(plan, world, rng)];
        assert_no_rule_is_broken(plan, seed, &tasks);

        let first = &tasks[0].world;
        let input = json!({"rows": new_rows});
        let Some(mut redrive) = run_redrive(plan, seed, first, Some(input)) else {
            continue;
        };
        if redrive.result.is_ok() {
            redrive.result = check_corrected_redrive(plan, first, &redrive.world, &new_rows);
        }
        let state = &redrive.world.state;
        for child in state.workers().filter(|child| child.is_reused()) {
            let row = state.tree().small_item_of(child).and_then(Value::as_str);
            let has_moved = row.is_some_and(|row| rows.get(child.slot) != Some(&row));
            reused_after_moving += usize::from(has_moved);
        }
        let recording = record(plan, state.id, &redrive.world.ledger);
        assert_eq!(replay_under(&recording, plan), Verdict::Same, "seed {seed}");
        tasks.push(redrive);
        assert_no_rule_is_broken(plan, seed, &tasks);
    }
    println!("{reused_after_moving} results were reused for rows that had moved");
    assert!(seeds != QUICK_SET || reused_after_moving >= MIN_REUSED_AFTER_MOVING);
}
