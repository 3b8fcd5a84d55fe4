//! Steps that sleep or wait for a signal, in real processes and in a plan's tests.

use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};

const ORDER: &str = "
deadline: 7d
steps:
  paid:
    signal: { name: payment, key: '${{ input.order }}' }
    expect: { type: object, required: [amount] }
    deadline: 2d
    on_failure: continue
output: ${{ steps.paid.result }}
";

fn is_parked(muster: &Muster, id: &Value) -> bool {
    let parked = muster.sql("SELECT id FROM chains WHERE owner = 0");
    parked.lines().any(|line| id == line)
}

#[test]
fn run_waits_through_a_sleep_and_the_delays_between_rounds() {
    let muster = Muster::new();
    muster.add_agent("a", &Mock::answering().url);
    let plan = "
name: poll
steps:
  nap: { sleep: 6s }
  poll: { needs: nap, agent: a, expect: any, repeat: { max: 3, delay: 50ms } }
";
    muster.write("poll.yaml", plan);
    let output = muster.run("run poll.yaml").exits(0);
    let output = output
        .stderr_has("`nap` sleeps until")
        .stderr_has("`poll` waits for its next round until");
    assert!(!output.stderr.contains("new owner"), "{}", output.stderr);
    muster
        .run("plans graph poll.yaml")
        .stdout_has("sleep 6s")
        .stdout_has("delay 50ms");
}

#[test]
fn a_parked_sleep_ends_after_a_kill_and_a_blocking_call_waits_through_one() {
    let muster = Muster::new();
    muster.add_plan("nap", "steps: { nap: { sleep: 6s } }");
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    drop(server);

    let server = muster.serve("");
    let blocking = server.call("SendMessage", message("m", json!({})));
    assert_eq!(blocking["task"]["status"]["state"], "TASK_STATE_COMPLETED");
    assert_eq!(muster.wait_for_task(&id, is_settled)["state"], "completed");
    assert_eq!(muster.events(&id, "sleep_started").len(), 1);
}

#[test]
fn a_task_that_waits_for_a_signal_is_parked_says_so_and_can_be_canceled_and_erased() {
    let muster = Muster::new();
    muster.add_plan("order", ORDER);
    let server = muster.serve("");
    let id = server.start_task(json!({"order": "canary-1042"}));
    let id_text = id.as_str().unwrap();
    assert!(is_parked(&muster, &id));

    let words = "`paid` waits for the signal `payment` with the key `canary-1042` until";
    let task = server.call("GetTask", json!({"id": id}));
    assert_eq!(task["status"]["state"], "TASK_STATE_WORKING");
    assert_contains(&task["status"]["message"]["parts"][0]["text"], words);
    assert_eq!(task["metadata"][REPORT_URI]["waits"][0]["name"], "payment");
    muster
        .run(&format!("tasks show {id_text}"))
        .stdout_has(words);
    let needs = muster.sql("SELECT id FROM chains WHERE needs IS NOT NULL");
    assert_eq!(needs.trim(), "");

    muster.run(&format!("tasks pause {id_text}")).exits(0);
    drop(server);
    // With no server, this command runs the task itself, and must not stay for two days.
    muster.run(&format!("tasks resume {id_text}")).exits(0);
    muster.run(&format!("tasks cancel {id_text}")).exits(0);
    let ended = muster.events(&id, "wait_ended");
    assert_eq!(ended[0]["event"]["outcome"], "canceled");

    muster
        .run(&format!("ledger erase {id_text} --yes"))
        .exits(0);
    assert!(!muster.stored_text().contains("canary-1042"));
}

#[test]
fn run_with_no_server_stays_for_a_signal_and_reads_its_inbox_meanwhile() {
    let muster = Muster::new();
    muster.add_plan("order", ORDER);
    muster.write("input.json", r#"{"order": 1042}"#);
    let run = muster.start("run order --input input.json --json");
    let task = muster.wait_for_newest_task(|task| task["dormant"] == true);
    wait_until(|| !is_parked(&muster, &task["id"]));

    muster
        .run(&format!("tasks cancel {}", task_id(&task)))
        .exits(0);
    assert_eq!(run.finish().exits(1).json()["state"], "canceled");
}

#[test]
fn plan_tests_send_signals_early_late_and_invalid() {
    let muster = Muster::new();
    muster.write("order.yaml", format!("name: order{ORDER}"));
    let tests = "
tests:
  a bad one and then a good one, across a crash:
    input: { order: 1042 }
    signals:
      - { name: payment, key: '1042', body: {} }
      - { name: payment, key: 1042, body: { amount: 5 }, after: 1d }
    crash_after: 1h
    expect: { result: { amount: 5 }, within: 1d }
  too late:
    input: { order: 1042 }
    signals: [{ name: payment, key: 1042, body: { amount: 5 }, after: 3d }]
    expect: { result: null, report: { complete: false } }
  still waiting:
    input: { order: 1042 }
    expect: { state: working, report: { waits: [{ key: '1042' }] } }
";
    muster.write("order.test.yaml", tests);
    muster.run("plans test order.yaml").exits(0);

    let with_signal = |signal: &str| {
        let test = "input: { order: 1 }, expect: { state: completed }";
        let tests = format!("tests: {{ t: {{ {test}, signals: [{signal}] }} }}");
        muster.write("order.test.yaml", tests);
        muster.run("plans test order.yaml")
    };
    with_signal("{ name: payment, key: 2 }")
        .exits(1)
        .stdout_has("no step waited for `payment` with the key `2`");
    with_signal("{ name: paymnet, key: 1 }")
        .exits(1)
        .stderr_has("did you mean `payment`?");
}

#[test]
fn a_constant_time_past_the_deadline_is_refused_before_the_plan_is_stored_or_run() {
    let muster = Muster::new();
    let plan =
        |year: u32| format!("name: p\nsteps: {{ s: {{ sleep: '{year}-01-01T00:00:00Z' }} }}");
    muster.write("p.yaml", plan(2999));
    for (command, status) in [("plans check", 1), ("plans add", 1), ("run", 2)] {
        muster
            .run(&format!("{command} p.yaml"))
            .exits(status)
            .stderr_has("may wait until 2999-01-01T00:00:00Z");
    }
    muster.write("p.yaml", plan(2001));
    muster.run("plans check p.yaml").exits(0);
}
