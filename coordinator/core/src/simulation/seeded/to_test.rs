//! Simulated tasks, written as tests of their plans.

use super::scenario::{SEEDS_PER_PLAN, plan_for_seed};
use super::waits::waiting_plan_for_seed;
use super::{simulate_with_redrive, transcript};
use crate::plan::test_file::new_test_file;
use crate::replay::{Recording, to_test};
use std::collections::BTreeMap;

const SEEDS: u64 = 600;
/// Of the tasks that ran under every kind of fault.
const MIN_PERCENT_REPRODUCED: usize = 80;

/// A task that a test cannot reproduce must have something in it that a test cannot hold.
#[test]
fn a_simulated_task_becomes_a_test_that_ends_the_same_or_says_why_not() {
    let mut written_count = 0;
    let mut reproduced_count = 0;
    let mut limitations = BTreeMap::<_, usize>::new();
    for plan_of in [plan_for_seed, waiting_plan_for_seed] {
        for first_seed in (0..SEEDS).step_by(SEEDS_PER_PLAN as usize) {
            let plan = plan_of(first_seed);
            for seed in first_seed..first_seed + SEEDS_PER_PLAN {
                for task in simulate_with_redrive(&plan, seed) {
                    let world = task.world;
                    let program = plan.program.for_another_task().into();
                    let recording = Recording::new(world.state.id, program, world.ledger).unwrap();
                    let written = to_test(&recording).unwrap();
                    written_count += 1;
                    reproduced_count += usize::from(written.faults.is_empty());
                    if std::env::var("DUMP").is_ok()
                        && !written.faults.is_empty()
                        && recording.events().len() < 45
                    {
                        println!(
                            "=== seed {seed} {:?}\n{}\n{}\n{}\n{:#?}",
                            written.limitations,
                            plan.describe(),
                            transcript(recording.events()),
                            new_test_file("task", &written.test, &[]),
                            written.faults
                        );
                    }
                    assert!(
                        written.faults.is_empty()
                            || !written.limitations.is_empty()
                            || std::env::var("DUMP").is_ok(),
                        "seed {seed}\n{}\n{}\n{}\n{:#?}",
                        plan.describe(),
                        transcript(recording.events()),
                        new_test_file("task", &written.test, &[]),
                        written.faults
                    );
                    for limitation in written.limitations {
                        *limitations.entry(limitation).or_default() += 1;
                    }
                }
            }
        }
    }
    println!("{reproduced_count} of {written_count} were reproduced; the rest: {limitations:?}");
    assert!(reproduced_count * 100 >= written_count * MIN_PERCENT_REPRODUCED);
}
