//! What helps a plan's author: checks that need no agent, JUnit reports, and the plan's own
//! failures.

use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};

const INNER: &str = "name: inner
input: { type: object, properties: { order: { type: string } }, additionalProperties: false }
steps: { s: { agent: a, skill: work, expect: any, send: '${{ input.order }}' } }";
const OUTER: &str = "name: outer\nsteps: { s: { plan: inner, send: { order: x } } }";

/// An `apply` folder, `conf`, whose agent needs a secret that is not set.
fn with_conf_folder(agent_url: &str) -> Muster {
    let muster = Muster::with_database(None);
    let agent = format!("card: {agent_url}\nbearer_env: MUSTER_TEST_UNSET_SECRET");
    muster
        .write("conf/agents/a.yaml", agent)
        .write("conf/plans/inner.yaml", INNER)
        .write("conf/plans/outer.yaml", OUTER)
        .write("conf/schedules/daily.yaml", "plan: outer\nevery: 1d");
    muster
}

fn read(muster: &Muster, name: &str) -> String {
    std::fs::read_to_string(muster.path(name)).unwrap()
}

fn file_count(muster: &Muster) -> usize {
    let entries = walkdir::WalkDir::new(muster.folder.path());
    entries.into_iter().count()
}

#[test]
fn a_folder_is_checked_against_its_lock_file_with_no_agent_and_no_data_directory() {
    let agent = Mock::answering();
    let url = agent.url.clone();
    let developer = with_conf_folder(&url);
    developer.write("conf/agents/a.yaml", format!("card: {url}"));
    developer.run("apply conf").exits(0);
    drop(agent);

    let ci = with_conf_folder(&url);
    ci.run("plans check conf")
        .exits(0)
        .stderr_has("are not checked for a, since muster.lock");
    ci.write("conf/muster.lock", read(&developer, "conf/muster.lock"));
    let files_before = file_count(&ci);
    let checked = ci.run("plans check conf --json").exits(0).json();
    assert_eq!(column(&checked["plans"], "name"), json!(["inner", "outer"]));
    assert_eq!(checked["schedules"], json!(["daily"]));
    assert_eq!(checked["notLocked"], json!([]));
    ci.run("plans check conf/plans/outer.yaml")
        .exits(0)
        .stdout_has("plan `outer` is sound");
    assert_eq!(file_count(&ci), files_before);

    ci.write("conf/schedules/daily.yaml", "plan: outr\nevery: 1d");
    ci.run("plans check conf")
        .exits(1)
        .stderr_has("did you mean `outer`?");
    let misspelt = INNER.replace("work", "wrok");
    ci.write("conf/plans/inner.yaml", misspelt.replace(".order", ".ordr"));
    ci.run("plans check conf")
        .exits(1)
        .stderr_has("did you mean `work`?")
        .stderr_has("did you mean `order`?");
}

#[test]
fn a_lock_file_without_offers_still_locks_and_the_next_apply_completes_it() {
    let agent = Mock::answering();
    let muster = with_conf_folder("");
    muster.write("conf/agents/a.yaml", format!("card: {}", agent.url));
    muster.run("apply conf").exits(0);
    let complete = read(&muster, "conf/muster.lock");
    let mut old: Value = complete.parse().unwrap();
    let entry = old["environments"]["default"]["a"].as_object_mut().unwrap();
    entry.remove("offer").unwrap();
    muster.write("conf/muster.lock", old.to_string());

    muster.run("apply conf --locked").exits(0);
    assert_eq!(read(&muster, "conf/muster.lock"), old.to_string());
    let checked = muster.run("plans check conf --json").exits(0).json();
    assert_eq!(checked["notLocked"], json!(["a"]));
    muster.run("apply conf").exits(0);
    assert_eq!(read(&muster, "conf/muster.lock"), complete);
}

#[test]
fn tests_in_a_folder_find_its_plans_and_are_reported_as_junit() {
    let muster = with_conf_folder("http://127.0.0.1:1");
    let tests = r#"
agents: { a: { answer: "</failure>" } }
tests:
  passes: { expect: { state: completed } }
  "a <b> & \e[31m": { expect: { error: none } }
"#;
    muster.write("conf/plans/outer.test.yaml", tests);
    muster.run("plans test conf --junit out.xml").exits(1);
    let xml = read(&muster, "out.xml");
    assert!(xml.contains(r#"tests="2" failures="1""#), "{xml}");
    assert!(xml.contains(r"a &lt;b&gt; &amp; \u001b[31m"), "{xml}");
    assert_eq!(xml.matches("</failure>").count(), 1, "{xml}");

    muster.write("conf/plans/outer.yaml", "name: outer\nsteps: {}");
    muster.run("plans test conf --junit out.xml").exits(1);
    assert!(read(&muster, "out.xml").contains(r#"errors="1""#));
}

#[test]
fn the_message_of_a_fail_step_reaches_everyone_and_is_erased_with_the_task() {
    let muster = Muster::new();
    muster.add_plan("guard", "steps: { no: { fail: 'No ${{ input.fruit }}.' } }");
    muster.add_plan("shop", "steps: { inner: { plan: guard } }");
    muster.write("in.json", r#"{"fruit": "quince"}"#);
    muster
        .run("run guard --input in.json")
        .exits(1)
        .stderr_has("Failed: No quince.");

    let task = muster
        .run("run shop --input in.json --json")
        .exits(1)
        .json();
    assert_eq!(task["status"], "Failed: No quince.");
    assert_eq!(task["report"]["reason"], "failed_by_plan");
    assert_eq!(task.get("input"), None);
    let id = task_id(&task);
    assert_eq!(
        muster.run(&format!("tasks show {id} --json")).json()["input"],
        json!({"fruit": "quince"})
    );
    for command in ["tasks show", "ledger show"] {
        muster
            .run(&format!("{command} {id}"))
            .stdout_has("No quince.");
    }

    muster.run(&format!("ledger erase {id} --yes")).exits(0);
    let trail = muster.run(&format!("ledger show {id} --json")).json();
    assert!(!trail.to_string().contains("quince"), "{trail}");
}

#[test]
fn an_a2a_caller_gets_the_message_of_a_fail_step() {
    let muster = Muster::new();
    muster.add_plan("guard", "steps: { no: { fail: 'No ${{ input.fruit }}.' } }");
    let server = muster.serve("");
    let answer = server.call("SendMessage", message("m", json!({"fruit": "quince"})));
    let status = &answer["task"]["status"];
    assert_eq!(status["state"], "TASK_STATE_FAILED");
    assert_eq!(status["message"]["parts"][0]["text"], "Failed: No quince.");
}

#[test]
fn a_misspelt_field_stops_a_plan_before_it_is_stored_or_run() {
    let agent = Mock::answering();
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.write("p.yaml", INNER.replace(".order", ".ordr"));
    muster.write("in.json", r#"{"order": "1"}"#);
    for command in [
        "plans check p.yaml",
        "plans add p.yaml",
        "run p.yaml --input in.json",
    ] {
        muster
            .run(command)
            .stderr_has("p.yaml:3")
            .stderr_has("did you mean `order`?");
    }
    assert_eq!(muster.run("plans list --json").json(), json!([]));
    assert_eq!(muster.run("tasks list --json").json(), json!([]));
}
