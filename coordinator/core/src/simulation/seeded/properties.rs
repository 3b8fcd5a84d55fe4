//! Properties that no rule can check from the end of one task.

use super::chaos::FoldCheck;
use super::plans::{GeneratedPlan, PlanFeatures, step_name_of};
use super::random::Draw;
use super::scenario::{SEEDS_PER_PLAN, new_world, plan_for_seed, simulate};
use super::transcript;
use crate::simulation::director::{Behavior, Director, WorkEnd};
use crate::simulation::world::World;
use a2a_types::{Coordination, Message, Part};
use fastrand::Rng;
use muster_base::{AgentName, Digest};
use serde_json::json;
use std::collections::BTreeSet;
use std::time::Duration;

/// Agents whose answers depend only on what they are asked, and whose speed depends only on the
/// seed. So two seeds differ in nothing but the order in which the answers arrive.
struct ShuffledArrivals {
    rng: Rng,
}

impl Director for ShuffledArrivals {
    fn behavior(
        &mut self,
        agent: &AgentName,
        step_path: &str,
        message: &Message,
    ) -> Result<Behavior, String> {
        let attempt = Coordination::of(message).unwrap().unwrap().attempt;
        // An undo's message has ids in it, which differ from seed to seed.
        let is_undo = step_name_of(message).is_none();
        let data = if is_undo { None } else { message.data() };
        let request = format!("{agent} {step_path} {attempt} {data:?}");

        // About one request in twenty fails, and as many get an invalid answer.
        let Digest([byte, ..]) = Digest::of(request.as_bytes());
        let end = match byte {
            0..12 => WorkEnd::Fail("no".into()),
            12..24 => WorkEnd::Answer(Part::data(json!({"n": "poison"}))),
            _ => WorkEnd::Answer(Part::data(json!({"n": byte % 3, agent.as_str(): byte}))),
        };
        Ok(Behavior {
            duration: self.rng.time_up_to(Duration::from_secs(5)),
            end: Some(end),
            ..Behavior::default()
        })
    }
}

/// The step paths of the children, in the order in which they ended.
fn order_of_endings(world: &World<'_, ShuffledArrivals>) -> Vec<String> {
    let state = &world.state;
    world
        .ledger
        .iter()
        .filter(|event| event.kind.ends_child())
        .filter_map(|event| event.kind.child())
        .map(|child| state.paths().of_child(state.child(child)).to_string())
        .collect()
}

#[test]
fn the_output_does_not_depend_on_arrival_order() {
    let mut reordered_plans = 0;
    let mut completed_tasks = 0;
    for plan_seed in 0..150 {
        let plan = GeneratedPlan::generate(plan_seed, PlanFeatures::TimeIndependent);
        let mut outputs = BTreeSet::new();
        let mut orders = BTreeSet::new();
        for seed in 0..6 {
            let rng = Rng::with_seed(seed);
            let mut world = new_world(&plan, seed, ShuffledArrivals { rng });
            world.run(|_| false).unwrap();

            let ending = world.state.ending.as_ref().unwrap();
            completed_tasks += usize::from(ending.result.is_some());
            outputs.insert(format!("{} {}", ending.state, json!(ending.result)));
            orders.insert(order_of_endings(&world));
        }
        assert_eq!(outputs.len(), 1, "{}{outputs:#?}", plan.describe());
        reordered_plans += usize::from(orders.len() > 1);
    }
    // The test would prove nothing if the order seldom changed, or if most tasks failed.
    assert!(
        reordered_plans > 50 && completed_tasks > 300,
        "{reordered_plans} plans were reordered, and {completed_tasks} tasks completed"
    );
}

#[test]
fn folding_any_prefix_of_the_events_gives_the_live_state() {
    for seed in (0..1500).step_by(SEEDS_PER_PLAN as usize) {
        let plan = plan_for_seed(seed);
        let task = simulate(&plan, seed, FoldCheck::AfterEveryCommit);
        assert_eq!(
            task.result,
            Ok(()),
            "seed {seed}\n{}",
            transcript(&task.world.ledger)
        );
    }
}
