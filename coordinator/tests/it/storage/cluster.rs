//! Nodes that share nothing but a database act as one coordinator.

use crate::server::streams::{EventStream, StreamRequest, add_five_held_children};
use crate::support::harness::*;
use crate::support::mock::gated;
use crate::support::mock::*;
use a2a_server::{Host, Job};
use a2a_types::{Dialect, Part};
use scratch_postgres::{Postgres, SHARED};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A `Muster` on a new database, whichever store the other tests use.
pub(crate) fn on_postgres() -> Muster {
    Muster::with_database(Some(SHARED.create_database()))
}

/// Starts three nodes at once, each with a data directory of its own, and waits until all serve.
pub(crate) fn start_three_nodes(muster: &Muster, flags: &str) -> [Server; 3] {
    let nodes = [0, 1, 2].map(|node| {
        muster.start(&format!(
            "serve --json --listen 127.0.0.1:0 --data node{node} {flags}"
        ))
    });
    let nodes = nodes.map(Server::from_process);
    wait_until(|| muster.sql("SELECT count(*) FROM nodes WHERE serving") == "3");
    nodes
}

/// Starts a task at `node`, which then owns it, and returns its id without waiting for it.
fn start_task(node: &Server, message_id: &str) -> Value {
    let params = without_waiting(message(message_id, json!({})));
    node.call("SendMessage", params)["task"]["id"].take()
}

/// Waits until `node` shows the task in an A2A state, such as `COMPLETED`.
pub(super) fn wait_for_state(node: &Server, id: &Value, state: &str) {
    let state = format!("TASK_STATE_{state}");
    wait_until(|| node.call("GetTask", json!({"id": id}))["status"]["state"] == state);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_task_is_followed_resumed_listed_and_canceled_at_nodes_that_do_not_own_it() {
    let muster = on_postgres();
    let [owner, second, third] = start_three_nodes(&muster, "");
    let (agent, released) = add_five_held_children(&muster);
    // The message id has a NUL, which PostgreSQL's `text` cannot hold.
    let task = json!({"id": start_task(&owner, "m\0")});
    let subscribe = |node: &Server, last_event_id: &str| {
        let request = StreamRequest::subscribe(&task);
        EventStream::open(node, Dialect::JsonRpc, request, last_event_id).unwrap()
    };
    let mut at_owner = subscribe(&owner, "");
    let mut at_second = subscribe(&second, "");
    released.store(3, SeqCst);
    let events = at_owner.take(4);
    assert_eq!(at_second.take(4)[1..], events[1..]);
    assert_eq!(subscribe(&third, &events[1].id).take(2), events[2..]);

    assert_eq!(start_task(&third, "m\0"), task["id"]);
    assert_eq!(
        column(&second.call("ListTasks", json!({}))["tasks"], "id"),
        json!([task["id"]])
    );
    assert_eq!(
        third.call("CancelTask", task.clone())["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    wait_until(|| agent.calls("Cancel").len() >= 2);
    assert!(muster.events(&task["id"], "claimed").is_empty());
    // Every node publishes the same signing key.
    let responses = [&owner, &second, &third].map(|node| node.get("/.well-known/jwks.json", &[]));
    let (_, owners_keys) = &responses[0];
    for (status, keys) in &responses {
        assert_eq!(*status, 200);
        assert_eq!(keys, owners_keys);
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_reply_an_approval_and_a_change_of_keys_are_taken_at_any_node() {
    let muster = on_postgres();
    let [first, second, third] = start_three_nodes(&muster, "");
    let agent = Mock::polled(|call| match call.subject() {
        "ask" => reply(call, task("ask", "INPUT_REQUIRED")),
        "yes" => reply(call, completed_task("ask", json!("answered"))),
        other => reply(call, completed_task(other, json!(other))),
    });
    muster.add_agent("a", &agent.url);
    let plan = "steps:
  s: { agent: a, send: ask, expect: any }
  t: { needs: s, agent: a, send: pay, expect: any, approval: { role: boss } }";
    muster.add_plan("p", plan);
    let clerk = muster.create_key("clerk");
    let boss = muster.create_key("boss --role boss");
    let (_, response) = first.call_as(&clerk, "SendMessage", message("m", json!({})));
    let asked = &response["task"];
    let answer = json!({"message": {
        "messageId": "r",
        "role": "ROLE_USER",
        "taskId": asked["id"],
        "parts": [{"text": "yes"}],
    }});
    let (status, _) = second.call_as(&clerk, "SendMessage", without_waiting(answer));
    assert_eq!(status, 200);

    let path = format!(
        "/api/v1/approvals/{}.a0/approve",
        asked["id"].as_str().unwrap()
    );
    let bearer = format!("Bearer {boss}");
    wait_until(|| !muster.events(&asked["id"], "approval_requested").is_empty());
    let (status, _) = third.request("POST", &path, &[("authorization", &bearer)], "{}".into());
    assert_eq!(status, 200);
    assert_eq!(
        muster.wait_for_newest_task(|task| task["state"] == "completed")["result"],
        json!({"s": "answered", "t": "pay"})
    );
    muster.run("keys revoke clerk").exits(0);
    wait_until(|| {
        [&first, &second, &third]
            .iter()
            .all(|node| node.call_as(&clerk, "ListTasks", json!({})).0 == 401)
    });
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_childs_push_to_another_node_prompts_its_owner() {
    let muster = on_postgres();
    let card = json!({"capabilities": {"pushNotifications": true}});
    let agent = Mock::with_card(card, |call| reply(call, task("t", "WORKING")));
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let [owner, other, _] = start_three_nodes(&muster, "--public-url https://muster.example/");
    start_task(&owner, "m");
    let send = eventually(|| agent.calls("Send").pop());
    let webhook = &send.params["configuration"]["taskPushNotificationConfig"];
    let token = webhook["token"].as_str().unwrap();
    let url = webhook["url"]
        .as_str()
        .unwrap()
        .replace("https://muster.example", &other.url);
    // Once an agent has pushed, polls alone would take many minutes for so many reads.
    for _ in 0..80 {
        let reads = agent.calls("GetTask").len();
        let (status, _) = post(&url, &[("x-a2a-notification-token", token)], "{}".into());
        assert_eq!(status, 204);
        wait_until(|| agent.calls("GetTask").len() > reads);
    }
}

/// How many jobs an agent is running, and the most that it has run at once.
#[derive(Debug, Default)]
struct Concurrency {
    running: AtomicUsize,
    peak: AtomicUsize,
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn an_agents_concurrency_and_rate_hold_for_all_nodes_together() {
    let muster = on_postgres();
    let concurrency = Arc::<Concurrency>::default();
    let seen_by_agent = Arc::clone(&concurrency);
    let work = move |_: Job| {
        let concurrency = Arc::clone(&seen_by_agent);
        async move {
            let running = concurrency.running.fetch_add(1, SeqCst) + 1;
            concurrency.peak.fetch_max(running, SeqCst);
            tokio::time::sleep(Duration::from_millis(100)).await;
            concurrency.running.fetch_sub(1, SeqCst);
            Ok(vec![Part::text("done")])
        }
    };
    let card = |origin: &str| {
        agent_card::AgentCard::new(
            "Busy",
            "Counts its guests",
            "1.0.0",
            &format!("{origin}/a2a"),
        )
    };
    let url = spawn_http_server(|origin| a2a_server::router(&card(origin), Host::new(work)));
    let nodes = start_three_nodes(&muster, "");
    // Registers the agent with these limits, and times a task of eight children at each node.
    let run = |name: &str, flags: &str| {
        muster.add_agent(name, &format!("{url} {flags}"));
        muster.add_plan(
            name,
            &format!(
                "steps: {{ s: {{ agent: {name}, expect: any, \
                      for_each: [1, 2, 3, 4, 5, 6, 7, 8] }} }}"
            ),
        );
        let send = |node: usize| {
            let mut params = without_waiting(message(&format!("{name}{node}"), json!({})));
            params["message"]["metadata"] = json!({"skillId": name});
            nodes[node].call("SendMessage", params)["task"]["id"].take()
        };
        let began = Instant::now();
        let ids = [0, 1, 2].map(send);
        for id in &ids {
            wait_for_state(&nodes[0], id, "COMPLETED");
        }
        began.elapsed()
    };
    run("narrow", "--max-concurrent 2");
    assert!(concurrency.peak.load(SeqCst) <= 2, "{concurrency:?}");
    run("both", "--max-concurrent 1 --rate 4/s");
    // 24 sends at 8 a second have 23 gaps of 125 ms. A slow machine can only make this longer.
    assert!(run("slow", "--rate 8/s") >= Duration::from_millis(23 * 125));
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_dead_nodes_tasks_are_shared_out_among_the_living() {
    let muster = on_postgres();
    let [dying, living, _other] = start_three_nodes(&muster, "");
    let (agent, released) = add_five_held_children(&muster);
    let ids: Vec<_> = (0..40)
        .map(|number| start_task(&dying, &number.to_string()))
        .collect();
    wait_until(|| agent.calls("Send").len() == 200);
    drop(dying);
    // All 40 tasks get a second owner, and both remaining nodes take some.
    let claimed = "SELECT count(*), count(DISTINCT owner) FROM chains WHERE epoch = 2";
    wait_until(|| muster.sql(claimed) == "40|2");
    released.store(5, SeqCst);
    for id in &ids {
        wait_for_state(&living, id, "COMPLETED");
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_draining_node_hands_a_task_over_while_another_still_holds_it_up() {
    let muster = on_postgres();
    let hanging = Mock::streaming(|_| hang());
    let leaving = muster.serve("--drain 1h");
    let (_agent, released) = add_five_held_children(&muster);
    let id = start_task(&leaving, "m");
    muster.wait_for_newest_task(has_remote_tasks(5));
    // A second task has a send that is never answered, which keeps the node draining.
    muster.add_agent("hanging", &hanging.url);
    muster.write(
        "h.yaml",
        "name: h\nsteps: { s: { agent: hanging, expect: any } }",
    );
    let _caller = muster.start("run h.yaml");
    wait_until(|| hanging.calls("Send").len() == 1);

    let staying = muster.serve("");
    leaving.process.signal("TERM");
    wait_until(|| leaving.get("/readyz", &[]).0 == 503);
    released.store(5, SeqCst);
    wait_for_state(&staying, &id, "COMPLETED");
    assert_eq!(leaving.get("/healthz", &[]).0, 200);
    assert_eq!(muster.events(&id, "claimed").len(), 1);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn without_the_database_nothing_is_sent_and_what_was_heard_is_kept() {
    let postgres = Postgres::start(&std::env::temp_dir(), "fsync = off");
    let muster = Muster::with_database(Some(postgres.create_database()));
    let (agent, may_finish) = gated();
    muster.add_agent("a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any }, t: { needs: s, agent: a, expect: any } }",
    );
    // The second node logs to a file, which the test can read while the node runs.
    let serve_with_log_file = [
        "-c",
        "exec \"$0\" serve --json --listen 127.0.0.1:0 2>log",
        env!("CARGO_BIN_EXE_muster"),
    ];
    let node = muster.serve("");
    let stopping = Server::from_process(muster.start_program("sh", &serve_with_log_file));
    let id = start_task(&node, "m");
    muster.wait_for_newest_task(has_remote_tasks(1));

    postgres.pg_ctl("stop", "immediate").unwrap();
    wait_until(|| node.get("/readyz", &[]).0 == 503);
    // The node learns that the first step has finished, but cannot record it.
    let polls = agent.calls("GetTask").len();
    may_finish.store(true, SeqCst);
    wait_until(|| agent.calls("GetTask").len() > polls);
    let calls = [
        ("SendMessage", message("new", json!({}))),
        ("GetTask", json!({"id": id})),
        ("CancelTask", json!({"id": id})),
    ];
    for (method, params) in calls {
        let (status, _) = post(
            &format!("{}/a2a", node.url),
            &[],
            rpc_request(method, params),
        );
        assert_eq!(status, 503, "{method}");
    }
    let log = || std::fs::read_to_string(muster.folder.path().join("log")).unwrap();
    wait_until(|| log().contains("nothing is taken or sent for now"));
    stopping.process.signal("TERM");
    stopping.process.finish().exits(0);
    assert_eq!(agent.calls("Send").len(), 1);

    postgres.pg_ctl("start", "fast").unwrap();
    wait_for_state(&node, &id, "COMPLETED");
    assert_eq!(agent.calls("Send").len(), 2);
    assert_eq!(muster.events(&id, "claimed").len(), 0);
}
