//! Seeded tasks whose plans read `steps.NAME.error` and have `fail` steps, held to every rule.

use super::scenario::{SEEDS_PER_PLAN, plan_for_seed};
use super::{assert_no_rule_is_broken, simulate_with_redrive};
use crate::machine::Reason;

const PLANS: u64 = 100;
const MIN_OCCURRENCES: usize = 10;

#[test]
fn no_seed_hides_a_failure_from_its_plan() {
    let mut failed_by_plan = 0;
    let mut then_undone = 0;
    for first_seed in (0..PLANS).map(|number| number * SEEDS_PER_PLAN) {
        let plan = plan_for_seed(first_seed).with_failure_steps(first_seed);
        for seed in first_seed..first_seed + SEEDS_PER_PLAN {
            let tasks = simulate_with_redrive(&plan, seed);
            assert_no_rule_is_broken(&plan, seed, &tasks);
            for task in &tasks {
                let report = task.world.state.reports().full();
                if report.reason == Some(Reason::FailedByPlan) {
                    failed_by_plan += 1;
                    then_undone += usize::from(!report.compensations.is_empty());
                }
            }
        }
    }
    assert!(
        then_undone >= MIN_OCCURRENCES,
        "{failed_by_plan} tasks met a `fail` step, and only {then_undone} had work to undo"
    );
}
