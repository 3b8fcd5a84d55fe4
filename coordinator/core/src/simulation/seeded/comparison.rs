//! Measures when it pays to give one slot to several agents. `docs/coordination.md` has the table.

use super::plans::GeneratedPlan;
use super::scenario::new_world;
use crate::plan::test_file::InjectedFault;
use crate::simulation::director::{Behavior, Director, WorkEnd};
use crate::simulation::world::START_TIME;
use a2a_types::{Message, Part};
use fastrand::Rng;
use muster_base::{AgentName, Digest};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;

/// How many tasks each row of the table stands for.
const TASK_COUNT: usize = 2000;
const RIGHT_ANSWER: u8 = 1;

/// How unreliable the agents are.
#[derive(Clone, Copy)]
struct Reliability {
    /// What the table calls it.
    name: &'static str,
    /// Of a thousand calls, how many have each of the five kinds of trouble.
    trouble_per_thousand: u32,
    /// All agents have the same trouble at the same time, as they may if one model is behind them.
    is_correlated: bool,
}

const RELIABILITIES: [Reliability; 3] = [
    Reliability {
        name: "Sound",
        trouble_per_thousand: 1,
        is_correlated: false,
    },
    Reliability {
        name: "Flaky",
        trouble_per_thousand: 40,
        is_correlated: false,
    },
    Reliability {
        name: "Flaky together",
        trouble_per_thousand: 40,
        is_correlated: true,
    },
];

/// Under one seed, an agent's first call goes the same way in every plan, and so does its second.
/// That makes the comparison of plans fair.
struct UnreliableAgents {
    seed: u64,
    reliability: Reliability,
    call_counts: BTreeMap<AgentName, u8>,
}

impl UnreliableAgents {
    /// Counts a call, and gives the generator that decides how it goes.
    fn begin_call(&mut self, agent: &AgentName) -> Rng {
        let call_count = self.call_counts.entry(agent.clone()).or_default();
        *call_count += 1;
        let behaves_like = if self.reliability.is_correlated {
            "a"
        } else {
            agent.as_str()
        };
        let Digest(hash) = Digest::of_fields(&[
            &self.seed.to_be_bytes(),
            behaves_like.as_bytes(),
            &[*call_count],
        ]);
        Rng::with_seed(u64::from_be_bytes(*hash.first_chunk().unwrap()))
    }
}

impl Director for UnreliableAgents {
    fn behavior(&mut self, agent: &AgentName, _: &str, _: &Message) -> Result<Behavior, String> {
        let mut rng = self.begin_call(agent);
        let answer = |value| Some(WorkEnd::Answer(Part::data(value)));
        let mut behavior = Behavior {
            duration: Duration::from_millis(rng.u64(500..1500)),
            end: answer(json!(RIGHT_ANSWER)),
            ..Behavior::default()
        };
        // The call fails, is invalid, is valid but wrong, is slow, or hangs.
        match rng.u32(..1000) / self.reliability.trouble_per_thousand {
            0 => behavior.end = Some(WorkEnd::Fail("no".into())),
            1 => behavior.end = answer(json!({})),
            2 => behavior.end = answer(json!(rng.u8(2..5))),
            3 => behavior.duration *= 10,
            4 => {
                behavior.fault = Some(InjectedFault::Hang);
                behavior.end = None;
            }
            _ => {}
        }
        Ok(behavior)
    }
}

/// One row of the table.
struct Measurements {
    p50_seconds: f64,
    p99_seconds: f64,
    /// How many tasks had a result, and how many had a wrong one.
    accepted_percent: f64,
    wrong_percent: f64,
    calls_per_task: f64,
}

/// A plan of this one step, whose output is a single answer.
fn plan_around(mut step: Value) -> GeneratedPlan {
    step["expect"] = json!({"type": "integer"});
    step["idempotent"] = true.into();
    step["timeout"] = "20s".into();
    let output = if step["combine"] == "collect" {
        "${{ steps.s.result[0] }}"
    } else {
        "${{ steps.s.result }}"
    };
    let document = json!({"name": "p", "steps": {"s": step}, "output": output});
    GeneratedPlan::from_documents(vec![document])
}

fn measure(plan: &GeneratedPlan, reliability: Reliability) -> Measurements {
    let mut times = Vec::new();
    let mut accepted = 0;
    let mut wrong = 0;
    let mut calls = 0;
    for seed in 0..TASK_COUNT as u64 {
        let agents = UnreliableAgents {
            seed,
            reliability,
            call_counts: BTreeMap::new(),
        };
        let mut world = new_world(plan, seed, agents);
        world.run(|_| false).unwrap();

        times.push(world.state.updated.since(START_TIME));
        calls += world.sent.len();
        if let Some(result) = world.state.ending.and_then(|ending| ending.result) {
            accepted += 1;
            wrong += usize::from(*result != RIGHT_ANSWER);
        }
    }

    times.sort();
    let per_task = |count: usize| count as f64 / TASK_COUNT as f64;
    Measurements {
        p50_seconds: times[TASK_COUNT / 2].as_secs_f64(),
        p99_seconds: times[TASK_COUNT * 99 / 100].as_secs_f64(),
        accepted_percent: 100.0 * per_task(accepted),
        wrong_percent: 100.0 * per_task(wrong),
        calls_per_task: per_task(calls),
    }
}

#[test]
fn the_manual_has_the_figures_of_the_comparison() {
    let three = ["a", "b", "c"];
    let strategies = [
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
    for reliability in RELIABILITIES {
        for (strategy, step) in &strategies {
            let row = measure(&plan_around(step.clone()), reliability);
            table += &format!(
                "| {} | {strategy} | {:.1} s | {:.1} s | {:.1}% | {:.1}% | {:.2} |\n",
                reliability.name,
                row.p50_seconds,
                row.p99_seconds,
                row.accepted_percent,
                row.wrong_percent,
                row.calls_per_task,
            );
        }
    }
    let manual = include_str!("../../../../../docs/coordination.md");
    assert!(
        manual.contains(&table),
        "docs/coordination.md should have these rows:\n{table}"
    );
}
