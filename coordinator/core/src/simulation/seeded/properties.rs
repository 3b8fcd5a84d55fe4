//! What holds between one run and another.

use super::chaos::spread;
use super::plans::{Cast, Range};
use super::{cast_of, simulate, transcript, world};
use crate::simulation::director::{Conduct, Director, End};
use a2a_types::{Coordination, Message, Part};
use fastrand::Rng;
use muster_base::{AgentName, Digest};
use serde_json::json;
use std::collections::BTreeSet;
use std::time::Duration;

/// Agents whose answers depend on what they are asked alone, and whose speed depends on the seed alone.
struct Shuffler(Rng);

impl Director for Shuffler {
    fn conduct(
        &mut self,
        agent: &AgentName,
        place: &str,
        message: &Message,
    ) -> Result<Conduct, String> {
        let attempt = Coordination::of(message).unwrap().unwrap().attempt;
        let asked = format!(
            "{agent} {place} {attempt} {:?}",
            message.data().filter(|data| data.get("step").is_some())
        );
        let end = match Digest::of(asked.as_bytes()).0[0] {
            0..12 => End::Fail("no".into()),
            12..24 => End::Answer(Part::data(json!({"n": "poison"}))),
            byte => End::Answer(Part::data(json!({"n": byte % 3, agent.as_str(): byte}))),
        };
        Ok(Conduct {
            after: Duration::from_millis(spread(&mut self.0, 5000)),
            end: Some(end),
            ..Conduct::default()
        })
    }
}

#[test]
fn the_output_does_not_depend_on_arrival_order() {
    let (mut reordered, mut completed) = (0, 0);
    for plan in 0..150 {
        let cast = Cast::generate(plan, Range::Timeless);
        let (mut outputs, mut orders) = (BTreeSet::new(), BTreeSet::new());
        for seed in 0..6 {
            let mut world = world(&cast, seed, Shuffler(Rng::with_seed(seed)));
            world.run(|_| false).unwrap();
            let ending = world.state.ending.as_ref().unwrap();
            completed += usize::from(ending.result.is_some());
            outputs.insert(format!("{} {}", ending.state, json!(ending.result)));
            let ends = world
                .ledger
                .iter()
                .filter(|event| event.kind.ends_child())
                .filter_map(|event| event.kind.child());
            orders.insert(
                ends.map(|child| world.state.place_of(world.state.child(child)).to_string())
                    .collect::<Vec<_>>(),
            );
        }
        assert_eq!(outputs.len(), 1, "{}{outputs:#?}", cast.text);
        reordered += usize::from(orders.len() > 1);
    }
    assert!(
        reordered > 50 && completed > 300,
        "{reordered} plans were reordered, and {completed} runs completed"
    );
}

#[test]
fn folding_any_prefix_of_the_events_gives_the_live_state() {
    for seed in (0..1500).step_by(10) {
        let cast = cast_of(seed);
        let (world, checked) = simulate(&cast, seed, true);
        assert_eq!(
            checked,
            Ok(()),
            "seed {seed}\n{}",
            transcript(&world.ledger)
        );
    }
}
