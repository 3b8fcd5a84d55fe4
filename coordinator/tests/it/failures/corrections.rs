//! A redrive with a corrected input, and what becomes of the task that it redrives.

use crate::support::harness::*;
use crate::support::mock::*;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const BATCH: &str = "\
input:
  type: array
  items: { type: object, required: [name], properties: { size: { type: integer } } }
labels: { first: '${{ input[0].name }}' }
steps:
  s: { agent: a, for_each: '${{ input }}', require: any, expect: any, idempotent: true }";

/// The agent `a` fails a row whose name is `bad`. Until the flag is set, it also fails the row
/// `later`, and loses the task of the row `doubt`.
fn batch_muster() -> (Muster, Mock, Arc<AtomicBool>) {
    let muster = Muster::new();
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = Arc::clone(&is_mended);
    let agent = Mock::polled(move |call| {
        if !call.is_send() {
            return refuse(error_code::TASK_NOT_FOUND, "no such task");
        }
        let row = sent_data(call);
        match (row["name"].as_str(), mended.load(SeqCst)) {
            (Some("bad"), _) | (Some("later"), false) => reply(call, task("t", "FAILED")),
            (Some("doubt"), false) => reply(call, task("t", "WORKING")),
            _ => reply(call, completed_task("t", json!([row]))),
        }
    });
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", BATCH);
    (muster, agent, is_mended)
}

fn sent_data(call: &Call) -> &Value {
    &call.params["message"]["parts"][0]["data"]
}

/// The name of the row and the idempotency key in each send after the first `skipped`, sorted.
fn sends(agent: &Mock, skipped: usize) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let describe = |call: &Call| {
        let coordination = &call.params["message"]["metadata"][REPORT_URI];
        let name = text(&sent_data(call)["name"]);
        (name, text(&coordination["idempotencyKey"]))
    };
    let mut sends: Vec<_> = agent.calls("Send")[skipped..]
        .iter()
        .map(describe)
        .collect();
    sends.sort();
    sends
}

fn run_batch(muster: &Muster, csv: &str) -> Value {
    muster.write("rows.csv", csv);
    muster
        .run("run p --input rows.csv --json --settle 2m")
        .json()
}

fn redrive(muster: &Muster, task: &Value, csv: &str, flags: &str) -> Output {
    muster.write("rows.csv", csv);
    let id = task_id(task);
    muster.run(&format!(
        "tasks redrive {id} --input rows.csv --json --settle 2m {flags}"
    ))
}

fn listed(muster: &Muster, filters: &str) -> Value {
    let tasks = muster.run(&format!("tasks list --json {filters}"));
    column(&tasks.exits(0).json(), "id")
}

#[test]
fn a_redrive_sends_only_the_rows_that_changed_or_have_no_result() {
    let (muster, agent, is_mended) = batch_muster();
    let first = run_batch(&muster, "name,size\nann,1\nbad,2\nlater,3\nbob,4\ncy,5\n");
    let before = sends(&agent, 0);
    is_mended.store(true, SeqCst);

    // The columns and the rows have moved. `bad` and `bob` are corrected, and `cy` is there twice.
    let corrected = "size,name\n5,cy\n3,later\n2,good\n1,ann\n44,bob\n5,cy\n";
    let second = redrive(&muster, &first, corrected, "").exits(0).json();
    let after = sends(&agent, before.len());
    let names: Vec<_> = after.iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(names, ["bob", "cy", "good", "later"]);
    for (name, key) in &after {
        let old_owner = before.iter().find(|(_, old_key)| old_key == key);
        let expected = (name == "later").then_some(name);
        assert_eq!(old_owner.map(|(name, _)| name), expected);
    }
    assert_eq!(column(&second["leftBehind"], "path"), json!(["s[3]"]));
    assert_eq!(second["labels"], json!({"first": "cy"}));

    let again = redrive(&muster, &first, corrected, "").exits(0).json();
    assert_eq!(again["id"], second["id"]);
    redrive(&muster, &first, &corrected.replace("44", "45"), "")
        .exits(1)
        .stderr_has(&format!(
            "redriven as {}, with another input",
            task_id(&second)
        ));
}

#[test]
fn a_bad_file_or_one_with_only_the_corrected_rows_does_not_use_up_the_redrive() {
    let (muster, agent, _) = batch_muster();
    let first = run_batch(&muster, "name,size\nann,1\nbad,2\n");
    muster.write("wrong.json", r#"[{"size": 1}, {"size": 2}]"#);
    muster
        .run(&format!(
            "tasks redrive {} --input wrong.json",
            task_id(&first)
        ))
        .exits(2)
        .stderr_has("name");
    redrive(&muster, &first, "name,size\ngood,2\n", "")
        .exits(2)
        .stderr_has("`--allow-fewer` is needed")
        .stderr_has("had 2 items, and now has 1");
    assert_eq!(listed(&muster, ""), json!([first["id"]]));

    redrive(&muster, &first, "name,size\nann,1\n", "--allow-fewer").exits(0);
    assert_eq!(agent.calls("Send").len(), 2);
}

#[test]
fn a_step_that_passes_on_the_callers_parts_is_sent_again_only_if_they_have_changed() {
    let (muster, agent, _) = batch_muster();
    muster.add_plan("whole", "steps: { s: { agent: a, expect: any } }");
    muster.write("one.json", r#"{"name": "one"}"#);
    muster.write("two.json", r#"{"name": "two"}"#);
    let first = muster.run("run whole --input one.json --text hello --json");
    let mut task = first.exits(0).json();
    for (flags, name, send_count) in [
        ("--input two.json", "two", 2),
        ("", "two", 2),
        ("--input two.json", "two", 2),
        ("--input one.json", "one", 2),
    ] {
        let command = format!("tasks redrive {} --json {flags}", task_id(&task));
        task = muster.run(&command).exits(0).json();
        assert!(task["result"].to_string().contains(name), "{task}");
        assert_eq!(agent.calls("Send").len(), send_count);
    }
    let parts = &agent.calls("Send")[1].params["message"]["parts"];
    assert_eq!(parts[1]["text"], "hello");
}

#[test]
fn a_task_asks_for_attention_until_a_later_one_has_dealt_with_it() {
    let (muster, _agent, is_mended) = batch_muster();
    let server = muster.serve("");
    let first = run_batch(&muster, "name,size\nann,1\ndoubt,2\nbad,3\n");
    assert_eq!(listed(&muster, "--needs unknown"), json!([first["id"]]));

    // The second task settles the doubt, but still lacks a row.
    is_mended.store(true, SeqCst);
    let second = redrive(&muster, &first, "name,size\nann,1\ndoubt,2\nbad,4\n", "");
    let second = second.exits(4).json();
    let shown = muster.show_task(&first["id"]);
    assert_eq!(shown["redrivenAs"], second["id"]);
    assert_eq!(shown["report"]["unresolved"], json!([]));
    assert_eq!(listed(&muster, "--needs unknown"), json!([]));
    let both = json!([second["id"], first["id"]]);
    assert_eq!(listed(&muster, "--outstanding"), both);

    let third = redrive(&muster, &second, "name,size\nann,1\ndoubt,2\ngood,4\n", "");
    let third = third.exits(0).json();
    assert_eq!(listed(&muster, "--outstanding"), json!([]));
    assert_eq!(listed(&muster, "--state partial"), both);
    assert_eq!(muster.show_task(&first["id"])["supersededBy"], third["id"]);
    muster
        .run("tasks list --state partial")
        .stdout_has("partial, superseded")
        .stdout_has(task_id(&third));
    muster
        .run(&format!("tasks watch {}", task_id(&first)))
        .exits(4);
    let overview = server.read_api(&muster.operator_token(), "/overview");
    assert_eq!(overview["needs"]["unknown"]["total"], 0);
    assert_eq!(overview["states"]["completed"], 3);
    muster.run("ledger verify").exits(0);
}

#[test]
fn a_task_is_superseded_even_if_it_does_not_fit_in_memory_beside_its_redrive() {
    let (muster, _agent, is_mended) = batch_muster();
    let _server = muster.serve("--max-memory 64MB");
    let mut rows = vec![json!({"name": "ann", "note": "x".repeat(500_000)}); 8];
    rows.push(json!({"name": "later"}));
    muster.write("rows.json", json!(rows).to_string());
    let first = muster.run("run p --input rows.json --json --settle 2m");
    let first = first.exits(4).json();

    is_mended.store(true, SeqCst);
    let command = format!("tasks redrive {} --json --settle 2m", task_id(&first));
    let second = muster.run(&command).exits(0).json();
    assert_eq!(muster.show_task(&first["id"])["supersededBy"], second["id"]);
}

#[test]
fn work_in_doubt_whose_row_was_changed_still_asks_and_erasure_removes_the_new_input() {
    let (muster, _agent, _) = batch_muster();
    let first = run_batch(&muster, "name,size\nann,1\ndoubt,2\n");
    let second = redrive(&muster, &first, "name,size\nann,1\nsecret-name,2\n", "");
    let second = second.exits(0).json();
    assert_eq!(muster.show_task(&first["id"])["supersededBy"], second["id"]);
    assert_eq!(listed(&muster, "--needs unknown"), json!([first["id"]]));

    let has_new_input = || {
        let export = muster.run("ledger export").exits(0);
        export.stdout.contains("secret-name")
    };
    assert!(has_new_input());
    let erase = format!("ledger erase {} --yes", task_id(&second));
    muster.run(&erase).exits(0);
    assert!(!has_new_input());
}
