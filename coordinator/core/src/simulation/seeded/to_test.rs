//! Simulated tasks, written as tests of their plans.

use super::plans::GeneratedPlan;
use super::scenario::{SEEDS_PER_PLAN, plan_for_seed};
use super::simulate_with_redrive;
use super::waits::waiting_plan_for_seed;
use crate::replay::{Limitation, Recording, WrittenTest, to_test};
use std::collections::BTreeMap;

const SEEDS: u64 = 600;
/// Of tasks that ran under every kind of fault.
const MIN_PERCENT_REPRODUCED: usize = 94;

/// The seed's task and its redrive, if it has one.
fn written_tests(plan: &GeneratedPlan, seed: u64) -> Vec<WrittenTest> {
    let mut written = Vec::new();
    for task in simulate_with_redrive(plan, seed) {
        let program = plan.program.for_another_task().into();
        let recording = Recording::new(task.world.state.id, program, task.world.ledger).unwrap();
        written.push(to_test(&recording).unwrap_or_else(|why| panic!("seed {seed}: {why:?}")));
    }
    written
}

#[test]
fn nearly_every_simulated_task_becomes_a_test_that_ends_the_same() {
    let mut total = 0;
    let mut reproduced = 0;
    let mut seeds_by_limitation = BTreeMap::<Limitation, Vec<u64>>::new();
    for plan_of in [plan_for_seed, waiting_plan_for_seed] {
        for first_seed in (0..SEEDS).step_by(SEEDS_PER_PLAN as usize) {
            let plan = plan_of(first_seed);
            for seed in first_seed..first_seed + SEEDS_PER_PLAN {
                for written in written_tests(&plan, seed) {
                    total += 1;
                    reproduced += usize::from(written.faults.is_empty());
                    for cause in written.limitations {
                        seeds_by_limitation.entry(cause).or_default().push(seed);
                    }
                }
            }
        }
    }
    println!("{reproduced} of {total} were reproduced; the rest: {seeds_by_limitation:?}");
    assert!(reproduced * 100 >= total * MIN_PERCENT_REPRODUCED);
    // A mistake in writing a test would show here, since it has no other cause to be put down to.
    let unexplained = seeds_by_limitation.remove(&Limitation::Timing);
    assert!(unexplained.unwrap_or_default().len() * 200 <= total);
}
