//! Nodes that share nothing but a database act as one coordinator.

use crate::server::streams::{Stream, gated};
use crate::support::harness::*;
use crate::support::mock::*;
use a2a_server::{Host, Job};
use a2a_types::{Dialect, Method, Part};
use scratch_postgres::{Postgres, SHARED};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

fn on_postgres() -> Muster {
    Muster::on(Some(SHARED.database()))
}

/// They start together, each with a data directory of its own.
fn three_nodes(muster: &Muster, flags: &str) -> [Server; 3] {
    let nodes = [0, 1, 2].map(|node| {
        muster.start(&format!(
            "serve --json --listen 127.0.0.1:0 --data node{node} {flags}"
        ))
    });
    let nodes = nodes.map(Server::of);
    until(|| muster.sql("SELECT count(*) FROM nodes WHERE serving") == "3");
    nodes
}

fn begin(node: &Server, id: &str) -> Value {
    node.call("SendMessage", without_waiting(message(id, json!({}))))["task"]["id"].take()
}

fn await_state(node: &Server, id: &Value, state: &str) {
    until(|| {
        node.call("GetTask", json!({"id": id}))["status"]["state"] == format!("TASK_STATE_{state}")
    });
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_task_is_followed_resumed_listed_and_canceled_at_nodes_that_do_not_own_it() {
    let muster = on_postgres();
    let ([owner, second, third], (agent, released)) = (three_nodes(&muster, ""), gated(&muster));
    let name = json!({"id": begin(&owner, "m\0")});
    let subscribe = |node, after| {
        Stream::open(
            node,
            Dialect::JsonRpc,
            (Method::SubscribeToTask, &name),
            after,
        )
        .unwrap()
    };
    let (mut own, mut other) = (subscribe(&owner, ""), subscribe(&second, ""));
    released.store(3, SeqCst);
    let all = own.take(4);
    assert_eq!(other.take(4)[1..], all[1..]);
    assert_eq!(subscribe(&third, &all[1].0).take(2), all[2..]);

    assert_eq!(begin(&third, "m\0"), name["id"]);
    assert_eq!(
        column(&second.call("ListTasks", json!({}))["tasks"], "id"),
        json!([name["id"]])
    );
    assert_eq!(
        third.call("CancelTask", name.clone())["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    until(|| agent.calls("Cancel").len() >= 2);
    assert!(muster.events(&name["id"], "claimed").is_empty());
    let keys = [&owner, &second, &third].map(|node| node.get("/.well-known/jwks.json", &[]));
    assert!(keys.iter().all(|one| *one == keys[0] && one.0 == 200));
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_reply_an_approval_and_a_change_of_keys_are_taken_at_any_node() {
    let muster = on_postgres();
    let [first, second, third] = three_nodes(&muster, "");
    let agent = Mock::polled(|call| match call.subject() {
        "ask" => reply(call, task("ask", "INPUT_REQUIRED")),
        "yes" => reply(call, done("ask", json!("answered"))),
        other => reply(call, done(other, json!(other))),
    });
    muster.add_agent("a", &agent.url);
    let plan = "steps:
  s: { agent: a, send: ask, expect: any }
  t: { needs: s, agent: a, send: pay, expect: any, approval: { role: boss } }";
    muster.add_plan("p", plan);
    let (clerk, boss) = (muster.key("clerk"), muster.key("boss --role boss"));
    let asked = first
        .call_as(&clerk, "SendMessage", message("m", json!({})))
        .1["task"]
        .take();
    let answer = json!({"message": {"messageId": "r", "role": "ROLE_USER", "taskId": asked["id"], "parts": [{"text": "yes"}]}});
    assert_eq!(
        second
            .call_as(&clerk, "SendMessage", without_waiting(answer))
            .0,
        200
    );

    let (path, bearer) = (
        format!(
            "/api/v1/approvals/{}.a0/approve",
            asked["id"].as_str().unwrap()
        ),
        format!("Bearer {boss}"),
    );
    until(|| !muster.events(&asked["id"], "approval_requested").is_empty());
    assert_eq!(
        third
            .request("POST", &path, &[("authorization", &bearer)], "{}".into())
            .0,
        200
    );
    assert_eq!(
        muster.task_once(|task| task["state"] == "completed")["result"],
        json!({"s": "answered", "t": "pay"})
    );
    muster.run("keys revoke clerk").exits(0);
    until(|| {
        [&first, &second, &third]
            .iter()
            .all(|node| node.call_as(&clerk, "ListTasks", json!({})).0 == 401)
    });
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_childs_push_to_another_node_prompts_its_owner() {
    let (muster, card) = (
        on_postgres(),
        json!({"capabilities": {"pushNotifications": true}}),
    );
    let agent = Mock::with_card(card, |call| reply(call, task("t", "WORKING")));
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let [owner, other, _] = three_nodes(&muster, "--public-url https://muster.example/");
    begin(&owner, "m");
    let webhook = eventually(|| agent.calls("Send").pop()).params["configuration"]["taskPushNotificationConfig"].take();
    let url = webhook["url"]
        .as_str()
        .unwrap()
        .replace("https://muster.example", &other.url);
    // Once an agent has pushed, polls alone would take many minutes for so many reads.
    for _ in 0..80 {
        let reads = agent.calls("GetTask").len();
        assert_eq!(
            post(
                &url,
                &[(
                    "x-a2a-notification-token",
                    webhook["token"].as_str().unwrap()
                )],
                "{}".into()
            )
            .0,
            204
        );
        until(|| agent.calls("GetTask").len() > reads);
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn an_agents_concurrency_and_rate_hold_for_all_nodes_together() {
    let (muster, counts) = (on_postgres(), Arc::<[AtomicUsize; 2]>::default());
    let own = Arc::clone(&counts);
    let work = move |_: Job| {
        let counts = Arc::clone(&own);
        async move {
            counts[1].fetch_max(counts[0].fetch_add(1, SeqCst) + 1, SeqCst);
            tokio::time::sleep(Duration::from_millis(100)).await;
            counts[0].fetch_sub(1, SeqCst);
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
    let url = host(|origin| a2a_server::router(&card(origin), Host::new(work)));
    let nodes = three_nodes(&muster, "");
    let run = |name: &str, flags: &str| {
        muster.add_agent(name, &format!("{url} {flags}"));
        muster.add_plan(
            name,
            &format!("steps: {{ s: {{ agent: {name}, expect: any, for_each: [1, 2, 3, 4, 5, 6, 7, 8] }} }}"),
        );
        let send = |node: usize| {
            let mut params = without_waiting(message(&format!("{name}{node}"), json!({})));
            params["message"]["metadata"] = json!({"skillId": name});
            nodes[node].call("SendMessage", params)["task"]["id"].take()
        };
        let began = Instant::now();
        [0, 1, 2]
            .map(send)
            .iter()
            .for_each(|id| await_state(&nodes[0], id, "COMPLETED"));
        began.elapsed()
    };
    run("narrow", "--max-concurrent 2");
    assert!(counts[1].load(SeqCst) <= 2, "{counts:?}");
    run("both", "--max-concurrent 1 --rate 4/s");
    // A slow machine can only make this longer.
    assert!(run("slow", "--rate 8/s") >= Duration::from_millis(23 * 125));
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_dead_nodes_tasks_are_shared_out_among_the_living() {
    let muster = on_postgres();
    let ([dying, living, _other], (agent, released)) = (three_nodes(&muster, ""), gated(&muster));
    let ids: Vec<_> = (0..40)
        .map(|number| begin(&dying, &number.to_string()))
        .collect();
    until(|| agent.calls("Send").len() == 200);
    drop(dying);
    until(|| {
        muster.sql("SELECT count(*), count(DISTINCT owner) FROM chains WHERE epoch = 2") == "40|2"
    });
    released.store(5, SeqCst);
    ids.iter()
        .for_each(|id| await_state(&living, id, "COMPLETED"));
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_draining_node_hands_a_task_over_while_another_still_holds_it_up() {
    let (muster, hanging) = (on_postgres(), Mock::streaming(|_| hang()));
    let (leaving, (_agent, released)) = (muster.serve("--drain 1h"), gated(&muster));
    let id = begin(&leaving, "m");
    muster.task_once(acknowledged(5));
    muster.add_agent("hanging", &hanging.url);
    muster.write(
        "h.yaml",
        "name: h\nsteps: { s: { agent: hanging, expect: any } }",
    );
    let _caller = muster.start("run h.yaml");
    until(|| hanging.calls("Send").len() == 1);

    let staying = muster.serve("");
    leaving.process.signal("TERM");
    until(|| leaving.get("/readyz", &[]).0 == 503);
    released.store(5, SeqCst);
    await_state(&staying, &id, "COMPLETED");
    assert_eq!(
        (
            leaving.get("/healthz", &[]).0,
            muster.events(&id, "claimed").len()
        ),
        (200, 1)
    );
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn without_the_database_nothing_is_sent_and_what_was_heard_is_kept() {
    let postgres = Postgres::start(&std::env::temp_dir(), "fsync = off");
    let (muster, (agent, is_open)) = (
        Muster::on(Some(postgres.database())),
        crate::agents::drift::gated(),
    );
    muster.add_agent("a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any }, t: { needs: s, agent: a, expect: any } }",
    );
    let logged = [
        "-c",
        "exec \"$0\" serve --json --listen 127.0.0.1:0 2>log",
        env!("CARGO_BIN_EXE_muster"),
    ];
    let (node, stopping) = (
        muster.serve(""),
        Server::of(muster.start_program("sh", &logged)),
    );
    let id = begin(&node, "m");
    muster.task_once(acknowledged(1));

    postgres.control("stop", "immediate").unwrap();
    until(|| node.get("/readyz", &[]).0 == 503);
    let polls = agent.calls("GetTask").len();
    is_open.store(true, SeqCst);
    until(|| agent.calls("GetTask").len() > polls);
    let calls = [
        ("SendMessage", message("new", json!({}))),
        ("GetTask", json!({"id": id})),
        ("CancelTask", json!({"id": id})),
    ];
    for (method, params) in calls {
        assert_eq!(
            post(&format!("{}/a2a", node.url), &[], envelope(method, params)).0,
            503,
            "{method}"
        );
    }
    let log = || std::fs::read_to_string(muster.folder.path().join("log")).unwrap();
    until(|| log().contains("nothing is taken or sent for now"));
    stopping.process.signal("TERM");
    stopping.process.finish().exits(0);
    assert_eq!(agent.calls("Send").len(), 1);

    postgres.control("start", "fast").unwrap();
    await_state(&node, &id, "COMPLETED");
    assert_eq!(
        (
            agent.calls("Send").len(),
            muster.events(&id, "claimed").len()
        ),
        (2, 0)
    );
}
