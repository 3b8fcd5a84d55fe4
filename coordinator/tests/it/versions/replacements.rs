//! Tasks that are running when their agent is replaced.

use crate::support::chat::MockModel;
use crate::support::harness::*;
use crate::support::mock::{Call, Mock, completed_task, gated, reply, task};
use serde_json::{Value, json};
use std::sync::atomic::Ordering::SeqCst;

/// Waits for the signal that [`Rollout::finish`] sends, and is parked until then.
const WAIT: &str = "wait: { needs: one, signal: { name: go, key: k }, expect: any }";

/// A server whose one task has done a step at version 1 of `a`, and waits to do the next.
struct Rollout {
    muster: Muster,
    server: Server,
    old: Mock,
    new: Mock,
    task: Value,
}

/// An agent that answers with its version, and fails at the message `break`.
fn agent_of(version: &'static str) -> Mock {
    Mock::with_card(json!({"version": version}), move |call| {
        match call.subject() {
            "break" => reply(call, task("t", "FAILED")),
            _ => reply(call, completed_task("t", json!(version))),
        }
    })
}

impl Rollout {
    /// `agent` is how the plan's steps name the agent.
    fn new(agent: &str) -> Self {
        Self::with(agent, "two", "")
    }

    fn with(agent: &str, second_message: &str, serve_flags: &str) -> Self {
        let muster = Muster::new();
        let old = agent_of("1.0.0");
        muster.add_agent("a", &old.url);
        let plan = format!(
            "steps:
  one: {{ agent: {agent}, send: one, expect: any, compensate: {{ send: undo, expect: any }} }}
  {WAIT}
  two: {{ needs: wait, agent: {agent}, send: {second_message}, expect: any }}
output: ${{{{ [steps.one.result, steps.two.result] }}}}"
        );
        muster.add_plan("p", &plan);
        let server = muster.serve(serve_flags);
        let task = start_and_park(&muster, &server);
        Self {
            muster,
            server,
            old,
            new: agent_of("2.0.0"),
            task,
        }
    }

    fn replace(&self, flags: &str) -> Output {
        let command = format!("agents add a {} --replace {flags}", self.new.url);
        self.muster.run(&command).exits(0)
    }

    /// Lets the task go on, and returns it once it has settled.
    fn finish(&self) -> Value {
        send_signal(&self.muster);
        self.muster.wait_for_task(&self.task, is_settled)
    }
}

fn start_and_park(muster: &Muster, server: &Server) -> Value {
    let id = server.start_task(json!({}));
    wait_until(|| {
        let parked = muster.sql("SELECT id FROM chains WHERE owner = 0");
        parked.lines().any(|line| id == line)
    });
    id
}

fn send_signal(muster: &Muster) {
    muster
        .write("go.json", "{}")
        .run("signals send p go --key k --input go.json")
        .exits(0);
}

fn bearer_of(call: &Call) -> Option<&str> {
    let header = call.headers.get("authorization")?;
    header.to_str().unwrap().strip_prefix("Bearer ")
}

#[test]
fn a_parked_task_stays_on_its_version_across_a_restart_and_a_new_task_gets_the_new_one() {
    let mut rollout = Rollout::new("a@^1");
    let replaced = rollout
        .replace("")
        .stderr_has("1 running task will stay on revision 1 of `a`")
        .stderr_has("would fail if moved");
    assert!(!replaced.stderr.contains("--move-running"));
    drop(rollout.server);
    rollout.server = rollout.muster.serve("");

    assert_eq!(rollout.finish()["result"], json!(["1.0.0", "1.0.0"]));
    assert!(rollout.new.all_calls().is_empty());
    let later = rollout.muster.run_step("agent: a, expect: any").exits(0);
    assert_eq!(later.json()["result"]["s"], "2.0.0");
}

#[test]
fn an_undo_goes_to_the_version_that_did_the_work() {
    let rollout = Rollout::with("a", "break", "");
    rollout.replace("");
    let report = rollout.finish()["report"].take();
    assert_eq!(report["compensations"][0]["outcome"], "accepted");
    assert_eq!(rollout.old.sent_texts(), ["one", "break", "undo"]);
    assert!(rollout.new.all_calls().is_empty());
}

#[test]
fn running_tasks_can_be_moved_with_the_replacement_or_after_it() {
    let ways: [fn(&Rollout); 4] = [
        |rollout| drop(rollout.replace("--move-running")),
        |rollout| {
            rollout.replace("");
            let same_pin = format!("{} --move-running", rollout.new.url);
            rollout.muster.add_agent("a", &same_pin);
        },
        |rollout| {
            rollout.replace("");
            let approved = rollout.muster.run("agents approve a --move-running");
            approved.exits(0).stdout_has("moved the running tasks");
        },
        |rollout| {
            let file = format!("card: {}", rollout.new.url);
            let muster = rollout.muster.write("conf/agents/a.yaml", file);
            muster.run("apply conf").exits(0).stderr_has("will stay");
            let applied = muster.run("apply conf --move-running").exits(0);
            applied.stdout_has("running tasks move");
        },
    ];
    for move_running in ways {
        let rollout = Rollout::new("a");
        move_running(&rollout);
        assert_eq!(rollout.finish()["result"], json!(["1.0.0", "2.0.0"]));
        assert_eq!(rollout.old.sent_texts(), ["one"]);
        let shown = rollout.muster.show_task(&rollout.task);
        assert_eq!(shown["revisions"]["agents"]["a"], json!([1, 2]));
    }
}

#[test]
fn a_move_says_how_many_tasks_move_and_how_many_will_fail() {
    let fitting = Rollout::new("a");
    fitting
        .replace("")
        .stderr_has("again with `--move-running`");
    let moved = fitting.replace("--move-running");
    moved.stderr_has("1 running task will move off revision 1 of `a`");

    let moved = Rollout::new("a@^1").replace("--move-running");
    let moved = moved.stderr_has("1 running task on revision 1 will fail");
    assert!(!moved.stderr.contains("will move"));
}

#[test]
fn a_child_that_is_at_work_finishes_where_it_is_after_a_move() {
    let muster = Muster::new();
    let (old, gate) = gated();
    let new = agent_of("2.0.0");
    muster.add_agent("a", &old.url);
    muster.add_plan(
        "p",
        "steps: { one: { agent: a, expect: any }, two: { agent: a, expect: any, needs: one } }",
    );
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_task(&id, has_remote_tasks(1));
    muster
        .run(&format!(
            "agents add a {} --replace --move-running",
            new.url
        ))
        .exits(0)
        .stderr_has("children already there finish");
    gate.store(true, SeqCst);
    assert_eq!(muster.wait_for_task(&id, has_ended)["state"], "completed");
    assert_eq!(old.calls("Send").len(), 1);
    assert_eq!(new.calls("Send").len(), 1);
}

#[test]
fn the_server_notices_that_an_earlier_version_has_drifted_and_its_task_moves_if_the_plan_fits() {
    for (agent, state) in [("a", "completed"), ("a@^1", "failed")] {
        let rollout = Rollout::with(agent, "two", "--card-check 100ms");
        rollout.replace("");
        rollout.old.change_card(json!({"version": "1.0.1"}));
        wait_until(|| {
            let history = rollout.muster.run("ledger show registry").stdout;
            history.contains("from record 1 has drifted")
        });
        let task = rollout.finish();
        assert_eq!(task["state"], state);
        if state == "completed" {
            assert_eq!(task["result"], json!(["1.0.0", "2.0.0"]));
        } else {
            assert_contains(&task["status"], "does not fit");
            // The undo cannot move either, and the change of card is harmless.
            assert_eq!(rollout.old.sent_texts(), ["one", "undo"]);
        }
    }
}

#[test]
fn a_check_covers_the_versions_in_use_and_one_whose_card_comes_back_stands_again() {
    let rollout = Rollout::new("a");
    let muster = &rollout.muster;
    rollout.replace("");
    rollout.old.change_card(json!({"version": "9.0.0"}));
    muster
        .run("agents check")
        .exits(1)
        .stdout_has("a (revision 1)")
        .stdout_has("its tasks move");

    // The present version's drift holds no task on another.
    rollout.old.change_card(json!({"version": "1.0.0"}));
    rollout.new.change_card(json!({"version": "9.0.0"}));
    let checks = muster.run("agents check --json").json();
    assert_eq!(column(&checks, "state"), json!(["drifted", "unchanged"]));
    assert_eq!(rollout.finish()["result"], json!(["1.0.0", "1.0.0"]));

    let checks = muster.run("agents check --json").json();
    assert_eq!(column(&checks, "state"), json!(["drifted"]));
}

#[test]
fn a_task_counts_on_a_drifted_earlier_version_until_it_is_moved() {
    let rollout = Rollout::new("a");
    let muster = &rollout.muster;
    let counts = |key: &str| column(&muster.run("agents show a --json").json()["versions"], key);
    rollout.replace("");
    rollout.old.change_card(json!({"version": "9.0.0"}));
    muster.run("agents check").exits(1);
    assert_eq!(counts("open"), json!([1, 0]));
    assert_eq!(counts("moving"), json!([0, 0]));
    muster
        .run("agents show a")
        .stdout_has("Revision 1 has drifted");

    muster
        .run("agents rollback a --to 2 --move-running")
        .exits(0);
    assert_eq!(counts("open"), json!([0, 0]));
    assert_eq!(counts("moving"), json!([1, 0]));
}

#[test]
fn a_promotion_says_how_many_tasks_stay_and_how_to_move_them() {
    const MOVE: &str = "agents rollback a --to 2 --move-running";
    let rollout = Rollout::new("a");
    let muster = &rollout.muster;
    muster.add_agent("a", &format!("{} --canary 10%", rollout.new.url));
    muster
        .run("agents promote a")
        .exits(0)
        .stderr_has("1 running task will stay on revision 1 of `a`")
        .stderr_has(MOVE);
    muster.run(MOVE).exits(0);
    assert_eq!(rollout.finish()["result"], json!(["1.0.0", "2.0.0"]));
}

#[test]
fn a_replacements_approval_role_guards_a_task_that_stays() {
    let rollout = Rollout::new("a");
    let muster = &rollout.muster;
    rollout.replace("--approval-role boss");
    send_signal(muster);
    let boss = muster.create_key("boss --role boss");
    let pending = || muster.run_as(&boss, "approvals list --json").json();
    let approval = eventually(|| pending().get(0).cloned());
    assert_eq!(rollout.old.sent_texts(), ["one"]);

    let approve = format!("approvals approve {}", approval["id"].as_str().unwrap());
    muster.run_as(&boss, &approve).exits(0);
    let task = muster.wait_for_task(&rollout.task, is_settled);
    assert_eq!(task["result"], json!(["1.0.0", "1.0.0"]));
}

#[test]
fn new_credentials_reach_polls_and_cancels_at_their_own_origin_and_no_other() {
    let mut muster = Muster::new();
    for (variable, token) in [("SECOND", "second-token"), ("THIRD", "third-token")] {
        muster.env.push((variable, token.into()));
    }
    let (old, _) = gated();
    muster.add_agent("a", &old.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_task(&id, has_remote_tasks(1));

    // Another version, at another path of the same origin.
    let beside = format!("{0} --endpoint {0}/v2 --replace", old.url);
    muster.add_agent("a", &format!("{beside} --bearer-env SECOND"));
    wait_until(|| old.calls("GetTask").last().and_then(bearer_of) == Some("second-token"));

    let elsewhere = agent_of("3.0.0");
    muster.add_agent(
        "a",
        &format!("{} --replace --bearer-env THIRD", elsewhere.url),
    );
    server.call("CancelTask", json!({"id": id}));
    let cancel = eventually(|| old.calls("Cancel").pop());
    assert_eq!(bearer_of(&cancel), Some("second-token"));
    let has_third_token = |call: &Call| bearer_of(call) == Some("third-token");
    assert!(!old.all_calls().iter().any(has_third_token));
}

#[test]
fn a_task_stays_on_its_model_unless_it_is_moved() {
    for (flags, second_model) in [("", "small"), ("--move-running", "large")] {
        let muster = Muster::new();
        let model = MockModel::with_replies(["Hello."]);
        model.add_to(&muster, "m");
        let steps = format!("one: {{ model: m }}, {WAIT}, two: {{ needs: wait, model: m }}");
        muster.add_plan("p", &format!("steps: {{ {steps} }}"));
        let server = muster.serve("");
        let id = start_and_park(&muster, &server);
        let url = &model.url;
        let replace = format!("models add m --base-url {url} --model large --replace {flags}");
        muster.run(&replace).exits(0);
        send_signal(&muster);
        muster.wait_for_task(&id, has_ended);
        let models = column(&json!(model.requests()), "model");
        assert_eq!(models, json!(["small", second_model]));
    }
}
