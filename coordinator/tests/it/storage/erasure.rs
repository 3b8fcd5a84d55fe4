//! Erasing tasks, on request and after a retention period.

use crate::support::harness::*;
use crate::support::mock::gated;
use crate::support::mock::{Mock, completed_task, reply};
use serde_json::{Value, json};

/// Stores the plan `outer`, which passes its input's `word` through a stored plan to an agent.
/// The agent puts the word into its answer and its task's id, so an erasure has many copies to
/// find.
fn with_echo_plans() -> Muster {
    let echo = Mock::streaming(|call| {
        let parts = &call.params["message"]["parts"];
        let word = parts[0]["data"]["word"].as_str().unwrap_or_default();
        let remote_id = format!("t-{word:.20}");
        reply(
            call,
            completed_task(&remote_id, json!({"echo": parts.to_string()})),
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

/// Runs `outer` with `word` in both the message's data and its metadata. Returns the response.
fn send_word(server: &Server, message_id: &str, word: &str) -> Value {
    let mut params = message(message_id, json!({"word": word}));
    params["message"]["metadata"] = json!({"note": word});
    call(
        &format!("{}/plans/outer/a2a", server.url),
        "SendMessage",
        params,
    )
}

#[test]
fn after_an_erasure_a_canary_is_in_no_file_and_the_chain_and_its_seal_still_verify() {
    let muster = with_echo_plans();
    let server = muster.serve("");
    // The tasks with `canary` are erased, and those with `linnet` are kept. They alternate and vary
    // in size, so that erased and kept records share database pages.
    let mut tasks = Vec::new();
    for n in 0..40 {
        let word = ["canary", "linnet"][n % 2];
        let long_word = word.repeat(1 + n * n * n % 7001);
        let response = send_word(&server, &format!("{word}-{n}"), &long_word);
        tasks.push(response["task"]["id"].as_str().unwrap().to_owned());
    }
    muster.run("ledger seal before.seal").exits(0);
    assert!(muster.stored_text().contains("canary"));
    for id in tasks.iter().step_by(2) {
        muster.run(&format!("ledger erase {id} --yes")).exits(0);
    }
    let stored = muster.stored_text();
    assert!(!stored.contains("canary"));
    assert!(stored.contains("linnet"));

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
    // The erased task's message does not start a new task if it is sent again.
    let refusal = send_word(&server, "canary-0", "canary");
    assert!(refusal["message"].as_str().unwrap().contains("erased"));
    assert_eq!(muster.show_task(&json!(tasks[1]))["state"], "completed");
}

#[test]
fn erase_asks_first_and_takes_only_a_settled_task() {
    let muster = with_echo_plans();
    let (agent, _) = gated();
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
    assert!(muster.stored_text().contains("canary"));
    muster.run_at_terminal(&erase, "y\n").exits(0);
    assert!(!muster.stored_text().contains("canary"));
    // Erasing it again succeeds, and records nothing more.
    muster.run(&format!("{erase} --yes")).exits(0);
    assert_eq!(muster.events(&task["id"], "erased").len(), 1);

    muster.add_agent("slow", &agent.url);
    let _running = muster.start("run --agent slow --text x");
    let id = muster.wait_for_newest_task(has_remote_tasks(1))["id"].take();
    muster
        .run(&format!("ledger erase {} --yes", id.as_str().unwrap()))
        .exits(1)
        .stderr_has("has not settled");
}

#[test]
fn a_retention_period_erases_what_has_settled_and_nothing_else() {
    let muster = with_echo_plans();
    let (agent, _) = gated();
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
    let settled = send_word(&server, "2", "canary")["task"]["id"].take();
    wait_until(|| {
        !muster.events(&settled, "erased").is_empty() && !muster.stored_text().contains("canary")
    });
    muster
        .run(&format!("ledger show {}", settled.as_str().unwrap()))
        .stdout_has("retention period");
    assert_eq!(muster.show_task(&open["task"]["id"])["state"], "working");
    muster.run("ledger verify").exits(0);
}
