//! Large requests, greedy callers and long reads. `bench/run growth` has the figures.

use crate::server::push_notifications::WebhookReceiver;
use crate::server::streams::{EventStream, StreamRequest, add_five_held_children};
use crate::support::harness::*;
use a2a_types::Dialect;
use serde_json::{Value, json};
use std::sync::atomic::Ordering::SeqCst;

/// The gauge of the memory that is reserved for large tasks.
const RESERVED_BYTES: &str = "muster_memory_reserved_bytes";

/// The parameters of a `SendMessage` whose 40 kB take a few MB once they are parsed.
fn large_message(id: &str) -> Value {
    let mut params = without_waiting(message(id, json!(vec![7; 20_000])));
    params["configuration"]["historyLength"] = json!(0);
    params
}

/// Waits until no large task is in memory.
fn wait_until_unloaded(muster: &Muster, server: &Server) {
    wait_until(|| server.metric(&muster.operator_token(), RESERVED_BYTES) == 0.0);
}

#[test]
fn a_large_task_that_waits_is_unloaded_and_still_hears_of_answers_cancels_and_deadlines() {
    let muster = Muster::new();
    let (agent, released) = add_five_held_children(&muster);
    let add_plan_with_deadline = |deadline| {
        let step = "{ agent: a, expect: any, for_each: ['0', '1'] }";
        muster.add_plan(
            "p",
            &format!(
                "deadline: {deadline}\nsteps: {{ s: {step} }}\noutput: ${{{{ size(input) }}}}"
            ),
        );
    };
    add_plan_with_deadline("1h");
    let server = muster.serve("--max-memory 64MB");
    let start = |id| server.call("SendMessage", large_message(id))["task"]["id"].take();
    let answered = start("answered");
    let canceled = start("canceled");
    wait_until(|| agent.calls("Send").len() == 4);
    wait_until_unloaded(&muster, &server);
    assert_eq!(
        server.call("CancelTask", json!({"id": canceled}))["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    add_plan_with_deadline("3s");
    let late = start("late");
    let wait_until_ended = |count| {
        wait_until(|| server.metric(&muster.operator_token(), "muster_tasks_total") == count)
    };
    wait_until_ended(2.0);
    assert_eq!(muster.show_task(&late)["report"]["reason"], "deadline");
    released.store(2, SeqCst);
    wait_until_ended(3.0);
    assert_eq!(muster.show_task(&answered)["result"], 20_000);
    // Unloading a task does not give up its ownership.
    assert_eq!(muster.events(&answered, "claimed"), [] as [Value; 0]);
}

#[test]
fn more_large_tasks_than_fit_in_memory_all_finish_across_a_restart() {
    const TASKS: usize = 40;
    let muster = Muster::new();
    let (agent, released) = add_five_held_children(&muster);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, send: '0' } }\noutput: ${{ size(input) }}",
    );
    let server = muster.serve("--max-memory 64MB");
    let mut peak_bytes = 0.0;
    let mut sample_memory = |server: &Server| {
        peak_bytes = server
            .metric(&muster.operator_token(), RESERVED_BYTES)
            .max(peak_bytes);
    };
    std::thread::scope(|scope| {
        for number in 0..TASKS {
            let server = &server;
            // A request may be refused for lack of memory, so each caller tries until it is taken.
            scope.spawn(move || {
                wait_until(|| {
                    server.call("SendMessage", large_message(&number.to_string()))["task"]
                        .is_object()
                })
            });
        }
        wait_until(|| {
            sample_memory(&server);
            agent.calls("Send").len() == TASKS
        });
    });
    drop(server);
    let server = muster.serve("--max-memory 64MB");
    released.store(1, SeqCst);
    wait_until(|| {
        sample_memory(&server);
        server.read_api(&muster.operator_token(), "/tasks?state=completed")["total"] == TASKS
    });
    // All of them at once would take 115 MB.
    assert!(peak_bytes > 0.0 && peak_bytes < 48e6, "{peak_bytes}");

    let refusal = server.call("SendMessage", message("too large", json!(vec![7; 900_000])));
    assert_eq!(refusal["code"], -32602, "{refusal}");
    let reason = refusal["message"].as_str().unwrap();
    assert!(reason.contains("--max-memory"), "{refusal}");
    muster
        .run("serve --max-memory 512")
        .exits(2)
        .stderr_has("with its unit");
}

#[test]
fn subscribers_of_a_large_task_share_it_and_each_gets_every_update() {
    let muster = Muster::new();
    let (agent, released) = add_five_held_children(&muster);
    let server = muster.serve("");
    let task = json!({"id": server.call("SendMessage", large_message("m"))["task"]["id"]});
    wait_until(|| agent.calls("Send").len() == 5);
    let subscribe = |last_event_id: &str| {
        let request = StreamRequest::subscribe(&task);
        EventStream::open(&server, Dialect::JsonRpc, request, last_event_id)
    };
    let mut streams: Vec<_> = (0..4).map(|_| subscribe("").unwrap()).collect();
    let first_ids: Vec<_> = streams
        .iter_mut()
        .map(|stream| stream.take(1).remove(0).id)
        .collect();
    wait_until_unloaded(&muster, &server);
    released.store(2, SeqCst);
    let early_events: Vec<_> = streams.iter_mut().map(|stream| stream.take(2)).collect();
    wait_until_unloaded(&muster, &server);
    released.store(5, SeqCst);
    for (index, mut stream) in streams.into_iter().enumerate() {
        let mut events = early_events[index].clone();
        events.extend(stream.take_rest());
        let last = &events.last().unwrap().data;
        assert_eq!(
            last["statusUpdate"]["status"]["state"],
            "TASK_STATE_COMPLETED"
        );
        let replay = subscribe(&first_ids[index]).unwrap().take_rest();
        assert_eq!(events, replay);
    }
}

#[test]
fn cached_lists_and_cards_show_each_change() {
    let muster = Muster::new();
    let (_agent, released) = add_five_held_children(&muster);
    let server = muster.serve("");
    let id = server.call("SendMessage", large_message("m"))["task"]["id"].take();
    let listed = |params: Value| server.call("ListTasks", params)["tasks"][0].take();
    assert_eq!(listed(json!({}))["status"]["state"], "TASK_STATE_WORKING");
    released.store(5, SeqCst);
    muster.wait_for_newest_task(|task| task["report"]["settled"] == true);
    let whole = server.call("GetTask", json!({"id": id, "historyLength": 0}));
    // The second round reads what the first has cached.
    for _ in 0..2 {
        assert_eq!(listed(json!({}))["metadata"], whole["metadata"]);
        assert_eq!(listed(json!({"includeArtifacts": true})), whole);
    }

    let card = || server.get(agent_card::WELL_KNOWN_PATH, &[]).1;
    // Each signing gives different bytes, so equal cards show that the card is cached.
    assert_eq!(card(), card());
    muster.add_plan("another", "steps: { s: { value: 1 } }");
    assert_eq!(
        column(&card().parse::<Value>().unwrap()["skills"], "id"),
        json!(["another", "p"])
    );
}

#[test]
fn one_key_cannot_use_all_of_max_tasks() {
    let muster = Muster::new();
    let (_agent, _released) = add_five_held_children(&muster);
    let greedy = muster.create_key("greedy");
    let other = muster.create_key("other");
    let server = muster.serve("--max-tasks 10");
    // Sends ten messages, and returns how many were accepted.
    let send_ten = |token: &str| {
        let mut accepted = 0;
        for number in 0..10 {
            let params = without_waiting(message(&number.to_string(), json!({})));
            let (status, _) = server.call_as(token, "SendMessage", params);
            if status == 200 {
                accepted += 1;
            }
        }
        accepted
    };
    assert_eq!(send_ten(&greedy), 8);
    assert_eq!(send_ten(&other), 1);
}

#[test]
fn one_callers_silent_webhooks_do_not_keep_anothers_waiting() {
    const SILENT_WEBHOOKS: usize = 600;
    /// How many of one caller's webhooks the server tries at once.
    const TRIES_PER_ROUND: usize = 128;
    let muster = Muster::new();
    let (receiver, url) = WebhookReceiver::start();
    let greedy = muster.create_key("greedy");
    let other = muster.create_key("other");
    muster.add_plan("p", "steps: { s: { value: 1 } }");
    let silent_url =
        spawn_http_server(|_| axum::Router::new().fallback(std::future::pending::<()>));
    let server = muster.serve("--allow-webhook 127.0.0.1");
    let send = |token: &str, id: usize, url: &str| {
        let mut params = message(&id.to_string(), json!({}));
        params["configuration"] = json!({"taskPushNotificationConfig": {"url": url}});
        assert_eq!(server.call_as(token, "SendMessage", params).0, 200);
    };
    for id in 0..SILENT_WEBHOOKS {
        send(&greedy, id, &silent_url);
    }
    let untried = || {
        muster
            .sql("SELECT count(*) FROM webhooks WHERE failures = 0")
            .parse::<usize>()
            .unwrap()
    };
    let before = untried();
    send(&other, 0, &url);
    wait_until(|| receiver.has_seen_completion());
    // If deliveries went in order of arrival, this one would have waited for all the silent ones.
    assert!(
        untried() + 2 * TRIES_PER_ROUND > before,
        "{} of {before} are left",
        untried()
    );
}

#[test]
fn sqlites_log_is_cut_back_after_a_long_read_and_an_erasure_does_not_hold_up_commits() {
    let muster = Muster::with_database(None);
    muster.add_plan("p", "steps: { s: { value: 1 } }");
    let server = muster.serve("");
    let ledger = muster.folder.path().join(".muster/ledger.db");
    let send = |text: &str| {
        server.call(
            "SendMessage",
            message(&uuid::Uuid::new_v4().to_string(), json!(text)),
        )
    };
    let id = send("a canary")["task"]["id"].take();
    // An open read keeps SQLite from truncating its write-ahead log, which then grows.
    let reader = rusqlite::Connection::open(&ledger).unwrap();
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM chains")
        .unwrap();
    let wal_size = || {
        std::fs::metadata(ledger.with_extension("db-wal"))
            .unwrap()
            .len()
    };
    while wal_size() <= 64 << 20 {
        send(&"x".repeat(8 << 20));
    }

    let mut erasing = muster.start(&format!("ledger erase {} --yes", id.as_str().unwrap()));
    wait_until(|| server.call("GetTask", json!({"id": id}))["code"] == -32001);
    // The erasure waits 10 s for the log to be truncated. If it held the write lock meanwhile, no
    // commit would get through.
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
    wait_until(|| wal_size() == 0);
    assert!(!muster.stored_text().contains("a canary"));
}
