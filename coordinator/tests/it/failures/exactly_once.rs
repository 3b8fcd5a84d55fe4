//! The agents in `examples/exactly-once`, while Muster or they themselves are killed.

use crate::failures::soak::soak;
use crate::server::traffic::{PLAN, RunCounts, Traffic};
use crate::support::gateway::Gateway;
use crate::support::harness::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// An example agent's process. Dropping this kills it, as `kill -9` does.
struct Agent {
    url: String,
    process: Child,
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Agent {
    /// Starts the agent, with its data in Muster's folder so that a restart finds it again.
    ///
    /// The agent prints its URL, and then a line for each payment. Those are counted in `runs`.
    fn start(script: &str, muster: &Muster, runs: &RunCounts) -> Self {
        let interpreter = if script.ends_with(".py") {
            repository().join("conformance/peers/.venv/bin/python")
        } else {
            "node".into()
        };
        let mut command = Command::new(interpreter);
        command.arg(repository().join("examples/exactly-once").join(script));
        command
            .args(["--port", "0", "--data"])
            .arg(muster.path("agent"));
        let mut process = command
            .stdout(Stdio::piped())
            .spawn()
            .expect("`conformance/peers/install` has been run");
        let mut lines = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let first_line: Value = lines.next().unwrap().parse().unwrap();
        let url = first_line["url"].as_str().unwrap().to_owned();
        let runs = RunCounts::clone(runs);
        std::thread::spawn(move || {
            for paid in lines {
                let text = serde_json::from_str(paid.strip_prefix("paid ").unwrap()).unwrap();
                *runs.lock().unwrap().entry(text).or_default() += 1;
            }
        });
        Self { url, process }
    }
}

#[track_caller]
fn assert_nothing_ran_twice(runs: &RunCounts) {
    assert!(runs.lock().unwrap().values().all(|count| *count == 1));
}

fn survives_kills_of_muster(script: &str) {
    let muster = Muster::new();
    let runs = RunCounts::default();
    let agent = Agent::start(script, &muster, &runs);
    // No step is `idempotent`, so only the agent's deduplication allows a resend.
    let plan = PLAN.replace(", idempotent: true", "");
    let traffic = Traffic::with_agent_at(muster, &agent.url, runs, &plan);
    let outcomes: Vec<_> = soak(&traffic).into_keys().collect();
    assert_eq!(outcomes, ["accepted"]);
    assert_nothing_ran_twice(&traffic.runs);
}

fn survives_its_own_kills(script: &str) {
    let muster = Muster::new();
    let runs = RunCounts::default();
    let mut agent = Agent::start(script, &muster, &runs);
    // The agent gets a new port at each start, so Muster calls it through a gateway.
    let mut gateway = Gateway::to(&agent.url);
    let pin = muster
        .run(&format!("agents add a {} --json", agent.url))
        .exits(0)
        .json();
    let endpoint = pin["endpoint"]
        .as_str()
        .unwrap()
        .replace(&agent.url, &gateway.url);
    muster.add_agent(
        "a",
        &format!("{} --endpoint {endpoint} --replace", agent.url),
    );
    let step =
        "agent: a, expect: text, for_each: '${{ input }}', send: 'pay ${{ item }}', concurrency: 8";
    muster.add_plan("p", &format!("steps: {{ s: {{ {step} }} }}"));
    let server = muster.serve("");
    let id = server.start_task(json!(Vec::from_iter(0..200)));
    for paid in [20, 60, 100] {
        wait_until(|| runs.lock().unwrap().len() >= paid);
        gateway.go_down();
        drop(agent);
        agent = Agent::start(script, &muster, &runs);
        gateway.forward_to(&agent.url);
    }
    assert_eq!(
        muster.wait_for_task(&id, has_ended)["report"]["counts"],
        json!({"accepted": 200})
    );
    assert_nothing_ran_twice(&runs);
}

macro_rules! on_each_sdk {
    ($($sdk:ident: $script:literal,)*) => {$(
        mod $sdk {
            #[test]
            #[ignore = "needs the official SDKs: run `conformance/peers/install`, \
                        and add `-- --include-ignored`"]
            fn kills_of_muster_leave_nothing_unknown_and_nothing_runs_twice() {
                super::survives_kills_of_muster($script);
            }

            #[test]
            #[ignore = "needs the official SDKs: run `conformance/peers/install`, \
                        and add `-- --include-ignored`"]
            fn kills_of_the_agent_lose_no_work_and_nothing_runs_twice() {
                super::survives_its_own_kills($script);
            }
        }
    )*};
}

on_each_sdk! {
    python: "agent.py",
    javascript: "agent.mjs",
}
