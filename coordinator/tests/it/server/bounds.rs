//! Large requests, greedy callers and long reads. `bench/run growth` has the figures.

use crate::server::pushes::Receiver;
use crate::server::streams::{Stream, gated};
use crate::support::harness::*;
use a2a_types::{Dialect, Method};
use serde_json::{Value, json};
use std::sync::atomic::Ordering::SeqCst;

const LOADED: &str = "muster_memory_reserved_bytes";

/// Its 40 kB take a few MB once they are parsed.
fn large(id: &str) -> Value {
    let mut params = without_waiting(message(id, json!(vec![7; 20_000])));
    params["configuration"]["historyLength"] = json!(0);
    params
}

fn until_unloaded(muster: &Muster, server: &Server) {
    until(|| server.metric(&muster.token(), LOADED) == 0.0);
}

#[test]
fn a_large_task_that_waits_is_unloaded_and_still_hears_of_answers_cancels_and_deadlines() {
    let muster = Muster::new();
    let (agent, released) = gated(&muster);
    let plan = |deadline| {
        let step = "{ agent: a, expect: any, for_each: ['0', '1'] }";
        muster.add_plan(
            "p",
            &format!(
                "deadline: {deadline}\nsteps: {{ s: {step} }}\noutput: ${{{{ size(input) }}}}"
            ),
        );
    };
    plan("1h");
    let server = muster.serve("--max-memory 64MB");
    let start = |id| server.call("SendMessage", large(id))["task"]["id"].take();
    let [answered, canceled] = ["answered", "canceled"].map(start);
    until(|| agent.calls("Send").len() == 4);
    until_unloaded(&muster, &server);
    assert_eq!(
        server.call("CancelTask", json!({"id": canceled}))["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    plan("3s");
    let late = start("late");
    let ended = |count| until(|| server.metric(&muster.token(), "muster_tasks_total") == count);
    ended(2.0);
    assert_eq!(muster.show(&late)["report"]["reason"], "deadline");
    released.store(2, SeqCst);
    ended(3.0);
    assert_eq!(muster.show(&answered)["result"], 20_000);
    assert_eq!(muster.events(&answered, "claimed"), [] as [Value; 0]);
}

#[test]
fn more_large_tasks_than_fit_in_memory_all_finish_across_a_restart() {
    const TASKS: usize = 40;
    let muster = Muster::new();
    let (agent, released) = gated(&muster);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, send: '0' } }\noutput: ${{ size(input) }}",
    );
    let (server, mut most) = (muster.serve("--max-memory 64MB"), 0.0);
    let mut watch = |server: &Server| most = server.metric(&muster.token(), LOADED).max(most);
    std::thread::scope(|scope| {
        for number in 0..TASKS {
            let server = &server;
            scope.spawn(move || {
                until(|| server.call("SendMessage", large(&number.to_string()))["task"].is_object())
            });
        }
        until(|| {
            watch(&server);
            agent.calls("Send").len() == TASKS
        });
    });
    drop(server);
    let server = muster.serve("--max-memory 64MB");
    released.store(1, SeqCst);
    until(|| {
        watch(&server);
        server.read(&muster.token(), "/tasks?state=completed")["total"] == TASKS
    });
    // All of them at once would take 115 MB.
    assert!(most > 0.0 && most < 48e6, "{most}");

    let refusal = server.call("SendMessage", message("too large", json!(vec![7; 900_000])));
    assert!(
        refusal["code"] == -32602
            && refusal["message"]
                .as_str()
                .unwrap()
                .contains("--max-memory"),
        "{refusal}"
    );
    muster
        .run("serve --max-memory 512")
        .exits(2)
        .stderr_has("with its unit");
}

#[test]
fn subscribers_of_a_large_task_share_it_and_each_gets_every_update() {
    let muster = Muster::new();
    let ((agent, released), server) = (gated(&muster), muster.serve(""));
    let task = json!({"id": server.call("SendMessage", large("m"))["task"]["id"]});
    until(|| agent.calls("Send").len() == 5);
    let subscribe = |after: &str| {
        Stream::open(
            &server,
            Dialect::JsonRpc,
            (Method::SubscribeToTask, &task),
            after,
        )
    };
    let mut streams: Vec<_> = (0..4).map(|_| subscribe("").unwrap()).collect();
    let starts: Vec<_> = streams
        .iter_mut()
        .map(|stream| stream.take(1).remove(0).0)
        .collect();
    until_unloaded(&muster, &server);
    released.store(2, SeqCst);
    let first: Vec<_> = streams.iter_mut().map(|stream| stream.take(2)).collect();
    until_unloaded(&muster, &server);
    released.store(5, SeqCst);
    for ((mut stream, mut told), start) in streams.into_iter().zip(first).zip(starts) {
        told.extend(stream.take(usize::MAX));
        assert_eq!(
            told.last().unwrap().1["statusUpdate"]["status"]["state"],
            "TASK_STATE_COMPLETED"
        );
        assert_eq!(told, subscribe(&start).unwrap().take(usize::MAX));
    }
}

#[test]
fn lists_and_cards_that_are_kept_show_each_change() {
    let muster = Muster::new();
    let ((_agent, released), server) = (gated(&muster), muster.serve(""));
    let id = server.call("SendMessage", large("m"))["task"]["id"].take();
    let listed = |params: Value| server.call("ListTasks", params)["tasks"][0].take();
    assert_eq!(listed(json!({}))["status"]["state"], "TASK_STATE_WORKING");
    released.store(5, SeqCst);
    muster.task_once(|task| task["report"]["settled"] == true);
    let whole = server.call("GetTask", json!({"id": id, "historyLength": 0}));
    for _ in 0..2 {
        assert_eq!(listed(json!({}))["metadata"], whole["metadata"]);
        assert_eq!(listed(json!({"includeArtifacts": true})), whole);
    }

    let card = || server.get(agent_card::WELL_KNOWN_PATH, &[]).1;
    // Each signing gives other bytes.
    assert_eq!(card(), card());
    muster.add_plan("another", "steps: { s: { value: 1 } }");
    assert_eq!(
        column(&card().parse::<Value>().unwrap()["skills"], "id"),
        json!(["another", "p"])
    );
}

#[test]
fn one_key_cannot_take_every_place() {
    let muster = Muster::new();
    let (_agent, tokens) = (
        gated(&muster),
        ["greedy", "other"].map(|name| muster.key(name)),
    );
    let server = muster.serve("--max-tasks 10");
    let taken = tokens.map(|token| {
        let send = |number: &usize| {
            server.call_as(
                &token,
                "SendMessage",
                without_waiting(message(&number.to_string(), json!({}))),
            )
        };
        (0..10).filter(|number| send(number).0 == 200).count()
    });
    assert_eq!(taken, [8, 1]);
}

#[test]
fn one_callers_silent_webhooks_do_not_keep_anothers_waiting() {
    const SILENT: usize = 600;
    let (muster, (receiver, url)) = (Muster::new(), Receiver::start());
    let (greedy, other) = (muster.key("greedy"), muster.key("other"));
    muster.add_plan("p", "steps: { s: { value: 1 } }");
    let silent = host(|_| axum::Router::new().fallback(std::future::pending::<()>));
    let server = muster.serve("--allow-webhook 127.0.0.1");
    let send = |token: &str, id: usize, url: &str| {
        let mut params = message(&id.to_string(), json!({}));
        params["configuration"] = json!({"taskPushNotificationConfig": {"url": url}});
        assert_eq!(server.call_as(token, "SendMessage", params).0, 200);
    };
    (0..SILENT).for_each(|id| send(&greedy, id, &silent));
    let untried = || {
        muster
            .sql("SELECT count(*) FROM webhooks WHERE failures = 0")
            .parse::<usize>()
            .unwrap()
    };
    let before = untried();
    send(&other, 0, &url);
    until(|| receiver.has_the_end());
    // In the order of their arrival, it would have come with the last of them. A round of tries is 128.
    assert!(
        untried() + 2 * 128 > before,
        "{} of {before} are left",
        untried()
    );
}

#[test]
fn sqlites_log_is_cut_back_after_a_long_read_and_an_erasure_does_not_hold_up_commits() {
    let muster = Muster::on(None);
    muster.add_plan("p", "steps: { s: { value: 1 } }");
    let (server, ledger) = (
        muster.serve(""),
        muster.folder.path().join(".muster/ledger.db"),
    );
    let send = |text: &str| {
        server.call(
            "SendMessage",
            message(&uuid::Uuid::new_v4().to_string(), json!(text)),
        )
    };
    let id = send("a canary")["task"]["id"].take();
    let reader = rusqlite::Connection::open(&ledger).unwrap();
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM chains")
        .unwrap();
    let log = || {
        std::fs::metadata(ledger.with_extension("db-wal"))
            .unwrap()
            .len()
    };
    while log() <= 64 << 20 {
        send(&"x".repeat(8 << 20));
    }

    let mut erasing = muster.start(&format!("ledger erase {} --yes", id.as_str().unwrap()));
    until(|| server.call("GetTask", json!({"id": id}))["code"] == -32001);
    // It waits for the log for 10 s. A wait with the write lock in hand would let no commit through.
    let mut commits = 0;
    while !erasing.has_ended() {
        assert_eq!(
            send("meanwhile")["task"]["status"]["state"],
            "TASK_STATE_COMPLETED"
        );
        commits += 1;
    }
    assert!(commits > 2, "{commits}");
    erasing.finish().exits(1).stderr_has("still holds copies");
    drop(reader);
    until(|| log() == 0);
    assert!(!muster.stored().contains("a canary"));
}
