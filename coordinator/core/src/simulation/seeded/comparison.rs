//! When more than one agent pays. `docs/coordination.md` has the table.

use super::plans::Cast;
use super::world;
use crate::plan::test_file::Fault;
use crate::simulation::director::{Conduct, Director, End};
use crate::simulation::world::DAWN;
use a2a_types::{Message, Part};
use fastrand::Rng;
use muster_base::{AgentName, Digest};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;

const SEEDS: usize = 2000;

/// An agent's first call meets the same fate in every plan, and so does its second.
struct Weather {
    seed: u64,
    /// In a thousand calls, how many have each of five troubles.
    each: u32,
    /// All agents share the first one's luck, as they may if one model is behind them.
    is_shared: bool,
    calls: BTreeMap<AgentName, u8>,
}

impl Director for Weather {
    fn conduct(&mut self, agent: &AgentName, _: &str, _: &Message) -> Result<Conduct, String> {
        let calls = self.calls.entry(agent.clone()).or_default();
        *calls += 1;
        let who = if self.is_shared { "a" } else { agent.as_str() };
        let luck = Digest::of_fields(&[&self.seed.to_be_bytes(), who.as_bytes(), &[*calls]]);
        let mut rng = Rng::with_seed(u64::from_be_bytes(*luck.0.first_chunk().unwrap()));
        let answer = |value| Some(End::Answer(Part::data(value)));
        let usual = Conduct {
            after: Duration::from_millis(rng.u64(500..1500)),
            end: answer(json!(1)),
            ..Conduct::default()
        };
        Ok(match rng.u32(..1000) / self.each {
            0 => Conduct {
                end: Some(End::Fail("no".into())),
                ..usual
            },
            1 => Conduct {
                end: answer(json!({})),
                ..usual
            },
            2 => Conduct {
                end: answer(json!(rng.u8(2..5))),
                ..usual
            },
            3 => Conduct {
                after: usual.after * 10,
                ..usual
            },
            4 => Conduct {
                fault: Some(Fault::Hang),
                end: None,
                ..usual
            },
            _ => usual,
        })
    }
}

#[derive(Debug)]
struct Figures {
    p50: f64,
    p99: f64,
    accepted: f64,
    wrong: f64,
    calls: f64,
}

fn measure(mut step: Value, each: u32, is_shared: bool) -> Figures {
    (step["expect"], step["idempotent"], step["timeout"]) =
        (json!({"type": "integer"}), true.into(), "20s".into());
    let output = if step["combine"] == "collect" {
        "${{ steps.s.result[0] }}"
    } else {
        "${{ steps.s.result }}"
    };
    let cast = Cast::of(&[json!({"name": "p", "steps": {"s": step}, "output": output})]);
    let (mut times, mut results, mut calls) = (Vec::new(), Vec::new(), 0);
    for seed in 0..SEEDS as u64 {
        let mut world = world(
            &cast,
            seed,
            Weather {
                seed,
                each,
                is_shared,
                calls: BTreeMap::new(),
            },
        );
        world.run(|_| false).unwrap();
        times.push(world.state.updated.since(DAWN));
        results.extend(world.state.ending.and_then(|ending| ending.result));
        calls += world.sent.len();
    }
    times.sort();
    let share = |count: usize| count as f64 / SEEDS as f64;
    Figures {
        p50: times[SEEDS / 2].as_secs_f64(),
        p99: times[SEEDS * 99 / 100].as_secs_f64(),
        accepted: 100.0 * share(results.len()),
        wrong: 100.0 * share(results.iter().filter(|result| ***result != 1).count()),
        calls: share(calls),
    }
}

#[test]
fn the_manual_has_the_figures_of_the_comparison() {
    let three = ["a", "b", "c"];
    let ways = [
        ("One agent", json!({"agent": "a"})),
        ("One agent, `retry: 2`", json!({"agent": "a", "retry": 2})),
        (
            "Fan-out to 3, `quorum: 1`",
            json!({"agent": three, "combine": "collect", "quorum": 1}),
        ),
        ("3 with `hedge: 2s`", json!({"agent": three, "hedge": "2s"})),
        ("Vote of 3", json!({"agent": three, "combine": "vote"})),
    ];
    let mut table = String::new();
    for (weather, each, is_shared) in [
        ("Sound", 1, false),
        ("Flaky", 40, false),
        ("Flaky together", 40, true),
    ] {
        for (way, step) in &ways {
            let Figures {
                p50,
                p99,
                accepted,
                wrong,
                calls,
            } = measure(step.clone(), each, is_shared);
            table += &format!(
                "| {weather} | {way} | {p50:.1} s | {p99:.1} s | {accepted:.1}% | {wrong:.1}% | {calls:.2} |\n"
            );
        }
    }
    let manual = include_str!("../../../../../docs/coordination.md");
    assert!(
        manual.contains(&table),
        "docs/coordination.md should have these rows:\n{table}"
    );
}
