//! Erasing tasks, on request and after a retention period.

use crate::agents::drift::gated;
use crate::support::harness::*;
use crate::support::mock::{Mock, done, reply};
use serde_json::{Value, json};

/// The plan `outer`, which takes its input through a stored plan to an agent that gives it back.
fn echoing() -> Muster {
    let echo = Mock::streaming(|call| {
        let parts = &call.params["message"]["parts"];
        reply(
            call,
            done(
                &format!(
                    "t-{:.20}",
                    parts[0]["data"]["word"].as_str().unwrap_or_default()
                ),
                json!({"echo": parts.to_string()}),
            ),
        )
    });
    let muster = Muster::new();
    muster.add_agent("a", &echo.url);
    muster.add_plan(
        "inner",
        "steps: { s: { agent: a, send: '${{ input }}', expect: any } }",
    );
    muster.add_plan(
        "outer",
        "steps: { n: { plan: inner, send: { word: '${{ input.word }}!' } } }",
    );
    muster
}

fn send(server: &Server, id: &str, word: &str) -> Value {
    let mut params = message(id, json!({"word": word}));
    params["message"]["metadata"] = json!({"note": word});
    call(
        &format!("{}/plans/outer/a2a", server.url),
        "SendMessage",
        params,
    )
}

#[test]
fn after_an_erasure_a_canary_is_in_no_file_and_the_chain_and_its_seal_still_verify() {
    let muster = echoing();
    let server = muster.serve("");
    // Records of all sizes, with others' on the same pages before and after them.
    let tasks: Vec<_> = (0..40)
        .map(|n| {
            let word = ["canary", "linnet"][n % 2].repeat(1 + n * n * n % 7001);
            send(&server, &format!("{}-{n}", &word[..6]), &word)["task"]["id"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect();
    muster.run("ledger seal before.seal").exits(0);
    assert!(muster.stored().contains("canary"));
    tasks
        .iter()
        .step_by(2)
        .for_each(|id| drop(muster.run(&format!("ledger erase {id} --yes")).exits(0)));
    let stored = muster.stored();
    assert!(!stored.contains("canary") && stored.contains("linnet"));

    muster
        .run("ledger verify --seal before.seal")
        .exits(0)
        .stdout_has("40 tasks, of which 20 erased");
    muster
        .write("all.jsonl", muster.run("ledger export").stdout)
        .run("ledger verify all.jsonl --seal before.seal")
        .exits(0);
    muster
        .run(&format!("ledger show {}", tasks[0]))
        .exits(0)
        .stdout_has("task_settled")
        .stdout_has("erased by operator");
    muster
        .run(&format!("tasks show {}", tasks[0]))
        .stderr_has("has been erased");
    assert_eq!(server.call("ListTasks", json!({}))["totalSize"], 20);
    assert_eq!(
        server.call("GetTask", json!({"id": tasks[0]}))["code"],
        -32001
    );
    assert!(
        send(&server, "canary-0", "canary")["message"]
            .as_str()
            .unwrap()
            .contains("erased")
    );
    assert_eq!(muster.show(&json!(tasks[1]))["state"], "completed");
}

#[test]
fn erase_asks_first_and_takes_only_a_settled_task() {
    let (muster, (agent, _)) = (echoing(), gated());
    let task = muster
        .write("in.json", r#"{"word": "canary"}"#)
        .run("run outer --input in.json --json")
        .json();
    let erase = format!("ledger erase {}", task["id"].as_str().unwrap());
    muster.run(&erase).exits(2).stderr_has("--yes");
    muster
        .run_at_terminal(&erase, "\n")
        .exits(1)
        .stdout_has("nothing was erased");
    assert!(muster.stored().contains("canary"));
    muster.run_at_terminal(&erase, "y\n").exits(0);
    assert!(!muster.stored().contains("canary"));
    muster.run(&format!("{erase} --yes")).exits(0);
    assert_eq!(muster.events(&task["id"], "erased").len(), 1);

    muster.add_agent("slow", &agent.url);
    let _running = muster.start("run --agent slow --text x");
    let id = muster.task_once(acknowledged(1))["id"].take();
    muster
        .run(&format!("ledger erase {} --yes", id.as_str().unwrap()))
        .exits(1)
        .stderr_has("has not settled");
}

#[test]
fn a_retention_period_erases_what_has_settled_and_nothing_else() {
    let (muster, (agent, _)) = (echoing(), gated());
    muster.add_agent("slow", &agent.url);
    muster.add_plan("long", "steps: { s: { agent: slow, expect: any } }");
    let server = muster
        .write("muster.toml", "retention = '1s'")
        .serve("--config muster.toml");
    let open = call(
        &format!("{}/plans/long/a2a", server.url),
        "SendMessage",
        without_waiting(message("1", json!("linnet"))),
    );
    let old = send(&server, "2", "canary")["task"]["id"].take();
    until(|| !muster.events(&old, "erased").is_empty() && !muster.stored().contains("canary"));
    muster
        .run(&format!("ledger show {}", old.as_str().unwrap()))
        .stdout_has("retention period");
    assert_eq!(muster.show(&open["task"]["id"])["state"], "working");
    muster.run("ledger verify").exits(0);
}
