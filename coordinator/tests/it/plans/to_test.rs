//! Past tasks, written as tests of their plans.

use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, reply, task};
use serde_json::{Value, json};

/// Text that a template, YAML or a terminal could each take for something else.
const AWKWARD: &str = "${{ 1 + }} no: [#] \u{1b}[2J\n---\n";

fn run(muster: &Muster, arguments: &str, exit_code: i32) -> String {
    let output = muster.run(&format!("run {arguments} --json --settle 2m"));
    task_id(&output.exits(exit_code).json()).to_owned()
}

/// Writes the task to `p.test.yaml`, sees that the test passes, and returns the test.
fn passing_test(muster: &Muster, id: &str) -> Value {
    let written = muster.run(&format!("tasks to-test {id} --output p.test.yaml --json"));
    let written = written.exits(0).stderr_has("ends as the task did");
    muster.run("plans test p.yaml").exits(0);
    written.stderr_has("holds the task's input").json()["test"].take()
}

/// A completed task with an artifact of each name and text.
fn with_artifacts(artifacts: &[(&str, &str)]) -> Value {
    let artifact = |(name, text): &(&str, &str)| {
        let id = format!("id-{name}");
        json!({"artifactId": id, "name": name, "parts": [{"text": text}]})
    };
    let mut completed = task("t", "COMPLETED");
    completed["artifacts"] = artifacts.iter().map(artifact).collect();
    completed
}

#[test]
fn an_incident_becomes_a_test_that_notices_a_change_to_the_plan() {
    let muster = Muster::new();
    let agent = Mock::polled(|call| match call.subject() {
        "prose" => {
            let text = "Here it is:\n```json\n{\"n\": 1}\n```";
            reply(call, with_artifacts(&[("notes", "Notes."), ("sum", text)]))
        }
        "awkward" => reply(call, completed_task("t", json!({"n": 2, AWKWARD: AWKWARD}))),
        "invalid" => reply(call, completed_task("t", json!({"n": "two"}))),
        "slow" => reply(call, task("slow", "WORKING")),
        _ => reply(call, task("t", "FAILED")),
    });
    muster.add_agent("a", &agent.url);
    let plan = "steps:
  began: { value: '${{ string(now()) }}' }
  each:
    agent: a
    for_each: ${{ input.items }}
    send: ${{ item }}
    expect: { type: object, properties: { n: { type: integer } }, required: [n] }
    deadline: 3s
    retry: 1
    require: any
output: { all: '${{ steps.each.result }}', id: '${{ task.id }}', at: '${{ steps.began.result }}' }
";
    muster.add_plan("p", plan);
    let items = ["slow", "prose", "awkward", "invalid", "broken"];
    muster.write("input.json", json!({"items": items}).to_string());
    let id = run(&muster, "p --input input.json --label order=007", 4);

    let test = passing_test(&muster, &id);
    assert_eq!(test["labels"], json!({"order": "007"}));
    let rules = test["agents"]["a"].as_array().unwrap();
    let first_for = |step: &str| rules.iter().find(|rule| rule["step"] == step).unwrap();
    assert_eq!(first_for("each[0]")["fault"], "hang");
    let artifacts = &first_for("each[1]")["response"]["artifacts"];
    assert_eq!(artifacts[0]["parts"][0]["text"], "Notes.");
    assert_eq!(first_for("each[2]")["answer"][AWKWARD], AWKWARD);
    assert_eq!(first_for("each[3]")["answer"], json!({"n": "two"}));

    let printed = muster.run(&format!("tasks to-test {id}")).exits(0).stdout;
    let in_file = std::fs::read_to_string(muster.path("p.test.yaml")).unwrap();
    assert_eq!(printed, in_file);
    muster.write("p.yaml", format!("name: p\n{}", plan.replace("any", "all")));
    let changed = muster.run("plans test p.yaml").exits(1);
    changed.stdout_has("expected \"completed\", got \"failed\"");
}

#[test]
fn a_test_has_what_people_and_signals_did_in_a_nested_plan() {
    let muster = Muster::new();
    let agent = Mock::polled(|call| match call.subject() {
        "order" | "asking" => reply(call, task("asking", "INPUT_REQUIRED")),
        other => reply(call, completed_task("asking", json!([other]))),
    });
    muster.add_agent("a", &agent.url);
    let inner = "steps:
  s: { skill: work, send: order, expect: any, approval: { role: boss } }
  paid: { needs: s, signal: { name: payment, key: '1042' }, expect: any }
output: ['${{ steps.s.result }}', '${{ steps.paid.result }}']
";
    muster.add_plan("inner", inner);
    std::fs::rename(muster.path("inner.yaml"), muster.path("other.yaml")).unwrap();
    muster.add_plan("p", "steps: { s: { plan: inner } }");
    muster.write("payment.json", r#"{"amount": 30}"#);
    muster
        .run("signals send inner payment --key 1042 --input payment.json")
        .exits(0);

    let id = run(&muster, "p --text go", 3);
    let unsettled = muster.run(&format!("tasks to-test {id}")).exits(1);
    unsettled.stderr_has("has not settled");
    let boss = muster.create_key("ann --role boss");
    let _server = muster.serve("");
    let approval = format!("approvals approve {id}.a0");
    muster.run_as(&boss, &approval).exits(0);
    muster.wait_for_task(&json!(id), |task| task["state"] == "input_required");
    muster.run(&format!("tasks reply {id} --text yes")).exits(0);
    muster.wait_for_task(&json!(id), is_settled);

    let test = passing_test(&muster, &id);
    assert_eq!(
        test["expect"]["result"]["s"],
        json!([["yes"], {"amount": 30}])
    );
    assert_eq!(test["people"][0]["by"], "ann");
    assert_eq!(test["people"][1]["reply"], "yes");
    assert_eq!(test["skills"], json!({"work": ["a"]}));

    let forbidden = muster.run_as(&boss, &format!("tasks to-test {id}"));
    assert_eq!(forbidden.exits(2).stdout, "");
    muster.run(&format!("ledger erase {id} --yes")).exits(0);
    let erased = muster.run(&format!("tasks to-test {id}")).exits(2);
    erased.stderr_has("has been erased");
}

#[test]
fn a_redrive_is_added_to_a_file_of_tests_with_the_work_that_it_reused() {
    let muster = Muster::new();
    let agent = Mock::polled(|call| match call.nth {
        1 => reply(call, task("t", "FAILED")),
        nth => reply(call, completed_task("t", json!(nth))),
    });
    muster.add_agent("a", &agent.url);
    let plan = "steps:
  first: { agent: a, expect: any }
  second: { needs: first, agent: a, expect: any }
output: ['${{ steps.first.result }}', '${{ steps.second.result }}']
";
    muster.add_plan("p", plan);
    let failed = run(&muster, "p --text go", 1);
    let redriven = muster.run(&format!("tasks redrive {failed} --json"));
    let redriven = redriven.exits(0).json();

    let before = "# By hand\ntests:\n    mine: # It passes\n        expect: { result: [5, 5] }\n";
    let after = "\n# For every test\nagents: { a: { answer: 5 } }\n";
    muster.write("p.test.yaml", format!("{before}{after}"));
    assert_eq!(passing_test(&muster, &failed)["expect"]["state"], "failed");
    let test = passing_test(&muster, task_id(&redriven));
    assert_eq!(test["expect"]["result"], json!([0, 2]));

    let text = std::fs::read_to_string(muster.path("p.test.yaml")).unwrap();
    assert!(text.starts_with(before) && text.ends_with(after), "{text}");
    muster.run("plans test").stdout_has("3 passed");
    let flags = "--output p.test.yaml --name mine";
    let taken = muster.run(&format!("tasks to-test {failed} {flags}"));
    taken.exits(1).stderr_has("has a test of this name already");
    let unchanged = std::fs::read_to_string(muster.path("p.test.yaml")).unwrap();
    assert_eq!(unchanged, text);
}

#[test]
fn a_test_that_does_not_end_as_its_task_did_says_so() {
    let muster = Muster::new();
    let agent = Mock::answering();
    muster.add_agent("a", &format!("{} --approval-role boss", agent.url));
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let id = run(&muster, "p --text go", 3);
    let boss = muster.create_key("ann --role boss");
    muster.run_as(&boss, &format!("approvals deny {id}.a0 --reason no"));
    muster.run(&format!("tasks watch {id}")).exits(1);

    muster
        .run(&format!("tasks to-test {id}"))
        .exits(1)
        .stdout_has("denied")
        .stderr_has("does not end as the task did")
        .stderr_has("--approval-role");
}

#[test]
fn a_test_may_go_into_an_empty_file_but_not_into_a_missing_folder() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: 1 } }");
    let id = run(&muster, "p", 0);
    for start in ["", "# Incidents\n"] {
        muster.write("p.test.yaml", start);
        passing_test(&muster, &id);
        let text = std::fs::read_to_string(muster.path("p.test.yaml")).unwrap();
        assert!(text.starts_with(&format!("{start}tests:")), "{text}");
    }
    let refused = muster.run(&format!("tasks to-test {id} --output no/p.test.yaml"));
    refused.exits(2).stderr_has("its folder does not exist");
}
