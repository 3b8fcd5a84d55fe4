//! Each version of an agent has its own limits and breaker, and unsent work leaves one that is down.

use crate::storage::cluster::{on_postgres, start_three_nodes};
use crate::support::gateway::Gateway;
use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, gated, reply};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The agent `a`, whose first version is behind a gateway, with one task that began on that version.
struct TaskOnOldVersion {
    server: Server,
    muster: Muster,
    old: Mock,
    gateway: Gateway,
    id: Value,
    /// The task calls `a` once this is set.
    gate: Arc<AtomicBool>,
}

impl TaskOnOldVersion {
    /// `keys` are those of the step that calls `a`.
    fn start(keys: &str) -> Self {
        let muster = Muster::new();
        let old = answering_with("old");
        let gateway = Gateway::to_agent(&muster, "a", &old.url);
        let (first, gate) = gated();
        muster.add_agent("first", &first.url);
        let first = "first: { agent: first, expect: any }";
        let step = format!("s: {{ needs: first, expect: any, {keys} }}");
        muster.add_plan("p", &format!("steps: {{ {first}, {step} }}"));
        let server = muster.serve("");
        let id = server.start_task(json!({}));
        muster.wait_for_task(&id, has_remote_tasks(1));
        Self {
            server,
            muster,
            old,
            gateway,
            id,
            gate,
        }
    }

    /// Replaces `a` with version 2.0.0, whose calls go through the gateway that is returned.
    fn replace(&self) -> Gateway {
        let new = answering_with("new");
        new.change_card(json!({"version": "2.0.0"}));
        let gateway = Gateway::to(&new.url);
        let flags = format!("{} --endpoint {}/rpc --replace", new.url, gateway.url);
        self.muster.add_agent("a", &flags);
        gateway
    }

    fn let_it_call(&self) {
        self.gate.store(true, SeqCst);
    }

    fn wait_until_held(&self) -> Value {
        self.muster.wait_for_task(&self.id, |task| {
            is_held_because("down")(task) && task["children"][1]["queued"] == true
        })
    }

    fn result(&self) -> Value {
        self.muster.wait_for_task(&self.id, has_ended)["result"]["s"].take()
    }
}

fn answering_with(result: &'static str) -> Mock {
    Mock::streaming(move |call| reply(call, completed_task("t", json!(result))))
}

/// The health of the agent `a`.
fn health(muster: &Muster, server: &Server) -> Value {
    server.read_api(&muster.operator_token(), "/overview")["agents"][0].take()
}

#[test]
fn unsent_work_leaves_a_dead_endpoint_which_opens_only_its_own_breaker() {
    for keys in ["", "on_unavailable: fail"] {
        let mut task = TaskOnOldVersion::start(&format!("agent: a, for_each: [1, 2, 3], {keys}"));
        let _new = task.replace();
        task.gateway.go_down();
        task.let_it_call();
        assert_eq!(task.result(), json!(["new", "new", "new"]), "{keys}");

        let health = health(&task.muster, &task.server);
        assert_eq!(health["down"], false);
        assert_eq!(column(&health["otherVersionsDown"], "revision"), json!([1]));
        let metrics = task.server.metrics_text(&task.muster.operator_token());
        assert!(metrics.contains(r#"muster_agent_other_versions_down{agent="a"} 1"#));

        task.muster.wait_for_task(&task.id, is_settled);
        task.muster.run("replay p --strict").exits(0);
    }
}

#[test]
fn a_dead_present_version_holds_up_no_task_on_an_earlier_one() {
    let task = TaskOnOldVersion::start("agent: a");
    task.replace().go_down();
    task.muster
        .run_step("agent: a, expect: any, on_unavailable: fail")
        .exits(1);
    wait_until(|| health(&task.muster, &task.server)["down"] == true);
    task.let_it_call();
    assert_eq!(task.result(), "old");
}

#[test]
fn while_both_versions_are_down_a_task_stays_and_it_goes_to_the_one_that_is_back_first() {
    for first_back in ["old", "new"] {
        let mut task = TaskOnOldVersion::start("agent: a");
        let mut new = task.replace();
        new.go_down();
        task.gateway.go_down();
        task.let_it_call();
        task.wait_until_held();
        assert_eq!(health(&task.muster, &task.server)["down"], false);
        match first_back {
            "old" => task.gateway.come_back(),
            _ => new.come_back(),
        }
        assert_eq!(task.result(), first_back);
    }
}

#[test]
fn a_task_whose_plan_does_not_fit_waits_and_its_next_owner_blames_only_its_version() {
    let mut task = TaskOnOldVersion::start("agent: a@^1");
    let _new = task.replace();
    task.gateway.go_down();
    task.let_it_call();
    let held = task.wait_until_held();
    assert_contains(&held["status"], "revision 1 of the agent `a` is down");

    drop(task.server);
    task.server = task.muster.serve("");
    wait_until(|| health(&task.muster, &task.server)["queued"] == 1);
    let health = health(&task.muster, &task.server);
    assert_eq!(health["down"], false);
    assert_eq!(column(&health["otherVersionsDown"], "revision"), json!([1]));

    task.gateway.come_back();
    assert_eq!(task.result(), "old");
    assert_eq!(task.old.calls("Send").len(), 1);
}

#[test]
fn a_send_in_doubt_is_repeated_only_at_its_own_endpoint_while_the_other_work_moves() {
    let muster = Muster::new();
    let old = answering_with("old");
    let new = answering_with("new");
    let mut gateway = Gateway::to(&old.url);
    let flags = format!("{} --endpoint {}/rpc --dedupes", old.url, gateway.url);
    muster.add_agent("a", &flags);
    let (first, gate) = gated();
    muster.add_agent("first", &first.url);
    muster.add_plan(
        "p",
        "steps: { doubted: { agent: a, expect: any }, first: { agent: first, expect: any }, \
         later: { needs: first, agent: a, expect: any } }",
    );
    gateway.serve_maintenance_page(502);
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_task(&id, is_held_because("down"));

    muster.add_agent("a", &format!("{} --dedupes --replace", new.url));
    gate.store(true, SeqCst);
    wait_until(|| !new.calls("Send").is_empty());
    gateway.come_back();
    let result = muster.wait_for_task(&id, has_ended)["result"].take();
    assert_eq!(result["doubted"], "old");
    assert_eq!(result["later"], "new");
    assert_eq!(new.calls("Send").len(), 1);
}

/// Starts a task of three children at each server, both before and after their agent is replaced
/// with a higher limit. Each version then works on two children, and no more.
fn assert_each_version_has_the_present_limit(muster: &Muster, servers: &[Server]) {
    let (old, old_gate) = gated();
    let (new, new_gate) = gated();
    muster.add_agent("a", &format!("{} --max-concurrent 1", old.url));
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [1, 2, 3] } }",
    );
    let start_tasks = || -> Vec<Value> {
        let start = |server: &Server| {
            // This has the server read the registry's latest changes.
            assert_eq!(server.get_status("/readyz"), 200);
            server.start_task(json!({}))
        };
        servers.iter().map(start).collect()
    };
    let mut ids = start_tasks();
    wait_until(|| old.calls("Send").len() == 1);

    muster.add_agent("a", &format!("{} --max-concurrent 2 --replace", new.url));
    ids.extend(start_tasks());
    let sends = || [&old, &new].map(|agent| agent.calls("Send").len());
    wait_until(|| sends() == [2, 2]);
    let polls = new.calls("GetTask").len();
    wait_until(|| new.calls("GetTask").len() > polls + 4);
    assert_eq!(sends(), [2, 2]);

    old_gate.store(true, SeqCst);
    new_gate.store(true, SeqCst);
    for id in &ids {
        assert_eq!(muster.wait_for_task(id, has_ended)["state"], "completed");
    }
    assert_eq!(sends(), [3 * servers.len(); 2]);
}

#[test]
fn each_version_has_its_own_permits_at_the_present_pace() {
    let muster = Muster::new();
    assert_each_version_has_the_present_limit(&muster, &[muster.serve("")]);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn each_version_has_its_own_quota_in_a_cluster() {
    let muster = on_postgres();
    assert_each_version_has_the_present_limit(&muster, &start_three_nodes(&muster, ""));
}
