//! The history of plans, their differences, and rollbacks.

use crate::storage::recorded::recorded_file;
use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};

/// Stores the plan `p`, whose result is `value`.
fn add_version(muster: &Muster, value: u32) {
    muster.add_plan("p", &format!("steps:\n  s: {{ value: {value} }}\n"));
}

fn result(muster: &Muster) -> Value {
    muster.run("run p --json").exits(0).json()["result"]["s"].take()
}

/// Each change as its action and its revision, such as `added 1`.
pub(super) fn changes(history: &Value) -> Vec<String> {
    let changes = history["changes"].as_array().unwrap().iter();
    changes
        .map(|it| format!("{} {}", it["action"].as_str().unwrap(), it["revision"]))
        .collect()
}

#[test]
fn a_plan_goes_back_once_unless_a_version_is_named() {
    let muster = Muster::new();
    add_version(&muster, 1);
    let rollback = |flags: &str| muster.run(&format!("plans rollback p {flags}"));
    rollback("").exits(1).stderr_has("no earlier version");
    add_version(&muster, 2);
    add_version(&muster, 3);

    rollback("").exits(0).stdout_has("is back at revision 2");
    assert_eq!(result(&muster), 2);
    rollback("").exits(1).stderr_has("`--to 1` goes further");
    rollback("--to 2").exits(0).stdout_has("stays at");
    rollback("--to 4").exits(2).stderr_has("revision is 3");
    rollback("--to two").exits(2).stderr_has("not a version");
    assert_eq!(result(&muster), 2);

    // The version that was rolled back is passed over from now on.
    add_version(&muster, 4);
    rollback("").exits(0);
    assert_eq!(result(&muster), 2);

    muster.run("plans remove p").exits(0);
    let history = muster.run("plans history p --json").exits(0).json();
    let expected = [
        "added 1",
        "added 2",
        "added 3",
        "rolled_back 2",
        "added 4",
        "rolled_back 2",
        "removed 2",
    ];
    assert_eq!(changes(&history), expected);
    assert_eq!(history["present"], json!(null));
    let digest = history["changes"][2]["digest"].as_str().unwrap();
    for version in ["3", digest, &digest[7..19]] {
        let shown = muster.run(&format!("plans show p@{version}"));
        shown.exits(0).stdout_has("value: 3");
    }
    rollback("").exits(0);
    assert_eq!(result(&muster), 2);
    muster
        .run("plans history p")
        .stdout_has("rolled back from 4")
        .stdout_has("present");
    muster.run("plans history q").exits(2).stderr_has("`p`");
}

#[test]
fn operators_who_race_roll_a_plan_back_once() {
    let muster = Muster::new();
    for value in 1..=5 {
        add_version(&muster, value);
    }
    let racers: Vec<_> = (0..4).map(|_| muster.start("plans rollback p")).collect();
    let mut codes: Vec<_> = racers.into_iter().map(|it| it.finish().code).collect();
    codes.sort();
    assert_eq!(codes, [0, 1, 1, 1]);
    assert_eq!(result(&muster), 4);
}

#[test]
fn a_diff_shows_a_change_that_is_only_in_a_schema_file() {
    let muster = Muster::new();
    let plan = "input: order.yaml\nsteps:\n  s: { value: 1 }\n";
    muster.write("order.yaml", "{ type: string, maxLength: 5 }");
    muster.add_plan("p", plan);
    muster.run("plans diff p").exits(1).stderr_has("only one");
    muster.write("order.yaml", "{ type: string, maxLength: 7 }");
    muster.add_plan("p", plan);

    let diff = muster.run("plans diff p").exits(0).stdout;
    assert!(diff.starts_with("--- p@1:order.yaml\n+++ p@2:order.yaml\n"));
    assert!(diff.contains("\n-  \"maxLength\": 5\n+  \"maxLength\": 7\n"));
    assert_eq!(muster.run("plans diff p 1").stdout, diff);

    let same = muster.run("plans diff p p.yaml").exits(0);
    assert_eq!(same.stderr_has("are the same").stdout, "");
    let edited = format!("name: p\n{}", plan.replace("value: 1", "value: 2"));
    muster.write("p.yaml", edited);
    muster
        .run("plans diff p 1 p.yaml")
        .stdout_has("+++ p.yaml\n")
        .stdout_has("+  s: { value: 2 }")
        .stdout_has("-  \"maxLength\": 5");
    muster.run("plans diff p p.yaml 1").exits(2);

    // The schema comes back from the ledger, and not from the file.
    muster.run("plans rollback p").exits(0);
    muster.run("run p --text 123456").exits(2);
}

#[test]
fn a_rollback_is_checked_as_an_add_is() {
    let muster = Muster::new();
    muster.add_agent("a", &Mock::answering().url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    muster.add_plan("p", "input: { type: string }\nsteps: { s: { value: 2 } }");
    add_version(&muster, 3);
    muster.write("input.json", "{}");
    muster
        .run("schedules add daily --plan p --every 1d --input input.json")
        .exits(0);
    muster.run("agents remove a").exits(0);

    let refused = muster.run("plans rollback p --to 1").exits(1);
    refused.stderr_has("p@1").stderr_has("`a`");
    assert_eq!(result(&muster), 3);
    let done = muster.run("plans rollback p").exits(0);
    done.stderr_has("schedule `daily`: its ticks will fail");
}

#[test]
fn what_format_1_stored_has_a_history_and_its_tasks_become_tests() {
    let muster = Muster::with_database(None);
    let read = |file| std::fs::read(recorded_file(file)).unwrap();
    muster.write(".muster/ledger.db", read("ledger.db"));
    for group in ["plans", "agents", "models", "tools"] {
        let listed = muster.run(&format!("{group} list --json")).json();
        let name = listed[0]["name"].as_str().unwrap();
        let history = muster.run(&format!("{group} history {name} --json")).json();
        assert_eq!(changes(&history)[0], "added 1");
        assert!(history["present"].is_u64());
    }

    let tasks: Value = serde_json::from_slice(&read("tasks.json")).unwrap();
    let tasks = tasks.as_object().unwrap().values();
    let settled: Vec<_> = tasks.filter(|task| is_settled(task)).collect();
    assert!(!settled.is_empty());
    for task in settled {
        let written = muster.run(&format!("tasks to-test {}", task_id(task)));
        assert!(
            written.code == 0 || written.stderr.contains("erased"),
            "{written:?}"
        );
    }
}

#[test]
fn a_version_of_a_removed_plan_is_shown() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { nap: { sleep: 1s } }");
    muster.run("plans remove p").exits(0);
    muster.run("plans show p@1").exits(0).stdout_has("nap");
}

#[test]
fn a_diff_takes_a_version_after_the_name_and_ignores_line_ends() {
    let muster = Muster::new();
    add_version(&muster, 1);
    add_version(&muster, 2);
    muster.write(
        "crlf.yaml",
        "\u{feff}name: p\r\nsteps:\r\n  s: { value: 1 }\r\n",
    );
    let diff = |arguments: &str| muster.run(&format!("plans diff {arguments}"));
    diff("p@1 crlf.yaml").exits(0).stderr_has("are the same");
    diff("p@1 p@2").exits(0).stdout_has("+  s: { value: 2 }");
    diff("p@1 2 crlf.yaml").exits(2).stderr_has("only one more");
}
