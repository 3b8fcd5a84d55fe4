//! The agents in `examples/exactly-once`, while Muster or they themselves are killed.

use crate::failures::redeploys::{has_ended, once, start};
use crate::failures::soak::soak;
use crate::server::traffic::{PLAN, Runs, Traffic};
use crate::support::harness::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// It is killed, as by `kill -9`, when this is dropped.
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
    /// Its payments are counted in `runs`.
    fn start(script: &str, muster: &Muster, runs: &Runs) -> Self {
        let python = repository().join("conformance/peers/.venv/bin/python");
        let mut command = Command::new(if script.ends_with(".py") {
            python
        } else {
            "node".into()
        });
        command.arg(repository().join("examples/exactly-once").join(script));
        command
            .args(["--port", "0", "--data"])
            .arg(muster.folder.path().join("agent"));
        let mut process = command
            .stdout(Stdio::piped())
            .spawn()
            .expect("`conformance/peers/install` has been run");
        let mut lines = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let url = lines.next().unwrap().parse::<Value>().unwrap()["url"]
            .as_str()
            .unwrap()
            .to_owned();
        let runs = Runs::clone(runs);
        std::thread::spawn(move || {
            for paid in lines {
                let text = serde_json::from_str(paid.strip_prefix("paid ").unwrap()).unwrap();
                *runs.lock().unwrap().entry(text).or_default() += 1;
            }
        });
        Self { url, process }
    }
}

fn survives_kills_of_muster(script: &str) {
    let (muster, runs) = (Muster::new(), Runs::default());
    let agent = Agent::start(script, &muster, &runs);
    let traffic = Traffic::at_agent(
        muster,
        &agent.url,
        runs,
        &PLAN.replace(", idempotent: true", ""),
    );
    assert_eq!(soak(&traffic).into_keys().collect::<Vec<_>>(), ["accepted"]);
    assert!(
        traffic
            .runs
            .lock()
            .unwrap()
            .values()
            .all(|count| *count == 1)
    );
}

fn survives_its_own_kills(script: &str) {
    let (muster, runs) = (Muster::new(), Runs::default());
    let mut agent = Agent::start(script, &muster, &runs);
    let mut gateway = crate::support::gateway::Gateway::to(&agent.url);
    let endpoint = muster
        .run(&format!("agents add a {} --json", agent.url))
        .exits(0)
        .json()["endpoint"]
        .take();
    let endpoint = endpoint.as_str().unwrap().replace(&agent.url, &gateway.url);
    muster.add_agent(
        "a",
        &format!("{} --endpoint {endpoint} --replace", agent.url),
    );
    let step =
        "agent: a, expect: text, for_each: '${{ input }}', send: 'pay ${{ item }}', concurrency: 8";
    muster.add_plan("p", &format!("steps: {{ s: {{ {step} }} }}"));
    let server = muster.serve("");
    let id = start(&server, json!(Vec::from_iter(0..200)));
    for paid in [20, 60, 100] {
        until(|| runs.lock().unwrap().len() >= paid);
        gateway.go_down();
        drop(agent);
        agent = Agent::start(script, &muster, &runs);
        gateway.lead_to(&agent.url);
    }
    assert_eq!(
        once(&muster, &id, has_ended)["report"]["counts"],
        json!({"accepted": 200})
    );
    assert!(runs.lock().unwrap().values().all(|count| *count == 1));
}

macro_rules! on_each_sdk {
    ($($sdk:ident: $script:literal,)*) => {$(
        mod $sdk {
            #[test]
            #[ignore = "needs the official SDKs: run `conformance/peers/install`, and add `-- --include-ignored`"]
            fn kills_of_muster_leave_nothing_unknown_and_nothing_runs_twice() {
                super::survives_kills_of_muster($script);
            }

            #[test]
            #[ignore = "needs the official SDKs: run `conformance/peers/install`, and add `-- --include-ignored`"]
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
