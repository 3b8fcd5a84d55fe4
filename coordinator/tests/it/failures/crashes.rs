//! The coordinator is killed, stopped, or cannot write.

use crate::failures::redeploys::{has_ended, once, start};
use crate::support::harness::*;
use crate::support::mock::{Mock, done, event, hang, reply, task};
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// An agent that names each task after its text. `quick` completes at once, and `mute` gets no reply the first time;
/// any other works until the flag is set.
fn gated() -> (Mock, Arc<AtomicBool>) {
    let (open, was_mute) = (Arc::new(AtomicBool::new(false)), AtomicBool::new(false));
    let is_open = Arc::clone(&open);
    let agent = Mock::polled(move |call| match call.subject() {
        "mute" if !was_mute.swap(true, SeqCst) => hang(),
        name if call.method == "CancelTask" => reply(call, task(name, "CANCELED")),
        name if name == "quick" || is_open.load(SeqCst) => reply(call, done(name, json!(name))),
        name => reply(call, task(name, "WORKING")),
    });
    (agent, open)
}

fn set_up(keys: &str) -> (Muster, Mock, Arc<AtomicBool>) {
    let (muster, (agent, open)) = (Muster::new(), gated());
    muster.add_agent("a", &agent.url);
    muster.add_plan(
        "p",
        &format!(
            "steps: {{ s: {{ agent: a, expect: any, {keys} }} }}\noutput: ${{{{ steps.s.result }}}}"
        ),
    );
    (muster, agent, open)
}

fn sent(agent: &Mock) -> Vec<String> {
    let mut texts: Vec<_> = agent
        .calls("Send")
        .iter()
        .map(|call| call.subject().to_owned())
        .collect();
    texts.sort();
    texts
}

#[test]
fn after_a_kill_in_mid_fan_out_serve_finishes_the_task_and_repeats_only_idempotent_doubt() {
    for idempotent in [false, true] {
        let (muster, agent, open) = set_up(&format!(
            "for_each: [quick, b, mute, c, queued], concurrency: 3, require: any, idempotent: {idempotent}"
        ));
        let server = muster.serve("");
        let request = message("m", json!({}));
        let id = server.call("SendMessage", without_waiting(request.clone()))["task"]["id"].take();
        muster.task_once(acknowledged(3));
        until(|| agent.calls("Send").len() == 4);
        drop(server);

        // The task keeps the plan that it began with, and nobody has to ask for it again.
        muster.add_plan("p", "steps: { s: { value: replaced } }");
        open.store(true, SeqCst);
        let server = muster.serve("");
        let task = muster.task_once(|task| task["report"]["settled"] == true);
        if idempotent {
            assert_eq!(task["result"], json!(["quick", "b", "mute", "c", "queued"]));
            assert_eq!(sent(&agent), ["b", "c", "mute", "mute", "queued", "quick"]);
        } else {
            assert_eq!(
                (&task["result"], &task["children"][2]["outcome"]),
                (&json!(["quick", "b", "c", "queued"]), &json!("unknown"))
            );
            assert_eq!(sent(&agent), ["b", "c", "mute", "queued", "quick"]);
        }
        assert_eq!(server.call("SendMessage", request)["task"]["id"], id);
        muster.run("ledger verify").exits(0);
    }
}

#[test]
fn a_killed_run_is_picked_up_by_its_id_and_by_nothing_that_only_reads() {
    let (muster, agent, open) = set_up("for_each: [x, y]");
    let run = muster.start("run p --id nightly");
    let id = muster.task_once(acknowledged(2))["id"].take();
    drop(run);
    open.store(true, SeqCst);
    muster.run_step("value: 1").exits(0);
    assert_eq!(
        (
            muster.show(&id)["state"].take(),
            muster.events(&id, "claimed").len()
        ),
        (json!("working"), 0)
    );

    let task = muster.run("run p --id nightly --json").exits(0).json();
    assert_eq!(
        (&task["id"], &task["result"], sent(&agent).len()),
        (&id, &json!(["x", "y"]), 2)
    );
}

#[test]
fn canceling_an_orphan_starts_no_further_child() {
    let (muster, agent, _) = set_up("for_each: [x, mute, never], concurrency: 2, require: any");
    let run = muster.start("run p");
    let id = muster.task_once(acknowledged(1))["id"].take();
    until(|| agent.calls("Send").len() == 2);
    drop(run);
    let task = muster
        .run(&format!(
            "tasks cancel {} --json --settle 2m",
            id.as_str().unwrap()
        ))
        .exits(0)
        .json();
    assert_eq!(
        (
            column(&task["children"], "outcome"),
            &task["children"][0]["cancel"]
        ),
        (json!(["canceled", "unknown"]), &json!("confirmed"))
    );
    assert_eq!(sent(&agent), ["mute", "x"]);
}

#[test]
fn a_server_leaves_a_live_run_its_task_and_takes_over_when_it_dies() {
    let (muster, agent, open) = set_up("for_each: [x]");
    let run = muster.start("run p");
    let id = muster.task_once(acknowledged(1))["id"].take();
    let _server = muster.serve("");
    let watch = muster.start(&format!("tasks watch {}", id.as_str().unwrap()));
    let polls = agent.calls("GetTask").len();
    until(|| agent.calls("GetTask").len() > polls + 1);
    assert!(muster.events(&id, "claimed").is_empty());
    drop(run);
    open.store(true, SeqCst);
    watch.finish().exits(0).stdout_has("resumed by a new owner");
}

#[test]
fn sigterm_cancels_nothing_and_names_a_send_that_is_still_open() {
    let (muster, agent, _) = set_up("for_each: [x, mute], deadline: 50s");
    let server = muster.serve("--drain 100ms");
    let url = format!("{}/a2a", server.url);
    let caller = std::thread::spawn(move || {
        post(&url, &[], envelope("SendMessage", message("m", json!({}))))
    });
    muster.task_once(acknowledged(1));
    server.process.signal("TERM");
    server
        .process
        .finish()
        .exits(0)
        .stderr_has("the send of s[1] to `a` is still open");
    let (status, reply) = caller.join().unwrap();
    assert!(
        status == 503 && reply.contains("is kept"),
        "{status} {reply}"
    );
    assert_eq!(
        (
            muster.task_once(|_| true)["state"].take(),
            agent.calls("Cancel").len()
        ),
        (json!("working"), 0)
    );
}

#[test]
fn nothing_is_sent_while_commits_fail_and_work_resumes_when_they_succeed() {
    let (muster, agent, open) = set_up("for_each: [x, y], concurrency: 1");
    let server = muster.serve("");
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    muster.task_once(acknowledged(1));
    let (outage, mend) = match muster.database {
        None => (
            "CREATE TRIGGER outage BEFORE INSERT ON records BEGIN SELECT RAISE(FAIL, 'outage'); END; SELECT 1",
            "DROP TRIGGER outage",
        ),
        Some(_) => (
            "ALTER TABLE records ADD CONSTRAINT outage CHECK (false) NOT VALID",
            "ALTER TABLE records DROP CONSTRAINT outage",
        ),
    };
    muster.sql(outage);
    let polls = agent.calls("GetTask").len();
    open.store(true, SeqCst);
    until(|| agent.calls("GetTask").len() > polls);

    let (status, body) = post(
        &format!("{}/a2a", server.url),
        &[],
        envelope("SendMessage", message("second", json!({}))),
    );
    assert!(status == 503 && body.contains("outage"), "{status} {body}");
    assert_eq!(
        (muster.show(&id)["report"]["counts"].take(), sent(&agent)),
        (json!({}), vec!["x".to_owned()])
    );
    muster.sql(mend);
    assert_eq!(
        muster.task_once(|task| task["state"] == "completed")["result"],
        json!(["x", "y"])
    );
    assert_eq!(sent(&agent), ["x", "y"]);
}

/// An agent that answers each send with a message, once the gate is opened.
fn blocking(muster: &Muster) -> (Mock, tokio::sync::watch::Sender<bool>) {
    let (gate, opening) = tokio::sync::watch::channel(false);
    let agent = Mock::polled(move |call| {
        let (mut opening, parts) = (opening.clone(), json!([{"text": call.subject()}]));
        let answer = futures::stream::once(async move {
            let _ = opening.wait_for(|is_open| *is_open).await;
            let message = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": parts});
            Ok::<_, std::convert::Infallible>(event(json!({"message": message})).to_string())
        });
        axum::response::Response::new(axum::body::Body::from_stream(answer))
    });
    muster.add_agent("a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [x, y] } }",
    );
    (agent, gate)
}

fn let_pass(seconds: u64) {
    std::thread::sleep(std::time::Duration::from_secs(seconds));
}

#[test]
fn sigterm_waits_for_a_slow_agents_message_and_says_so() {
    for command in ["serve", "run"] {
        let muster = Muster::new();
        let (agent, gate) = blocking(&muster);
        let process = if command == "run" {
            muster.start("run p")
        } else {
            let server = muster.serve("");
            start(&server, json!({}));
            server.process
        };
        until(|| agent.calls("Send").len() == 2);
        process.signal("TERM");
        let_pass(if command == "run" { 4 } else { 27 });
        gate.send_replace(true);
        process
            .finish()
            .stderr_has("waiting for 2 open sends to `a`");
        assert_eq!(muster.task_once(|_| true)["result"]["s"], json!(["x", "y"]));
    }
}

#[test]
fn a_second_signal_ends_the_drain() {
    let muster = Muster::new();
    let (agent, _gate) = blocking(&muster);
    let server = muster.serve("");
    start(&server, json!({}));
    until(|| agent.calls("Send").len() == 2);
    server.process.signal("TERM");
    until(|| server.get("/readyz", &[]).0 == 503);
    server.process.signal("TERM");
    server
        .process
        .finish()
        .exits(0)
        .stderr_has("the send of s[1] to `a` is still open");
}

#[test]
fn a_store_that_stalls_puts_no_open_send_in_doubt() {
    let muster = Muster::new();
    let (agent, gate) = blocking(&muster);
    let server = muster.serve("");
    let id = start(&server, json!({}));
    until(|| agent.calls("Send").len() == 2);
    match muster.database {
        None => {
            let db =
                rusqlite::Connection::open(muster.folder.path().join(".muster/ledger.db")).unwrap();
            db.execute_batch("BEGIN IMMEDIATE").unwrap();
            gate.send_replace(true);
            let_pass(15);
        }
        Some(_) => std::thread::scope(|scope| {
            scope.spawn(|| muster.sql("LOCK nodes, records; SELECT pg_sleep(15)"));
            let locks = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
            until(|| muster.sql(locks) == "1");
            gate.send_replace(true);
        }),
    }
    assert_eq!(
        once(&muster, &id, has_ended)["result"]["s"],
        json!(["x", "y"])
    );
    assert!(muster.events(&id, "send_doubted").is_empty());
}

#[test]
fn work_that_finished_while_no_coordinator_ran_is_taken_and_not_undone() {
    let (muster, agent, open) = set_up("for_each: [x, y]");
    let step = "agent: a, expect: any, for_each: [x, y], compensate: { send: undo, expect: any }";
    muster.add_plan("p", &format!("deadline: 6s\nsteps: {{ s: {{ {step} }} }}"));
    let server = muster.serve("");
    let id = start(&server, json!({}));
    let deadline = once(&muster, &id, acknowledged(2))["deadline"].take();
    drop(server);
    open.store(true, SeqCst);
    until(|| jiff::Timestamp::now() > deadline.as_str().unwrap().parse().unwrap());

    let _server = muster.serve("");
    assert_eq!(
        once(&muster, &id, has_ended)["result"]["s"],
        json!(["x", "y"])
    );
    assert_eq!(sent(&agent), ["x", "y"]);
}
