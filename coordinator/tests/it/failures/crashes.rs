//! The coordinator is killed, stopped, or cannot write.

use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, hang, reply, rpc_result, task};
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// An agent and its gate. The agent uses each message's text as the id of its task.
///
/// - `quick` completes at once.
/// - `mute` gets no reply the first time, so that send stays open.
/// - Any other keeps working until the gate is set.
fn agent_with_gate() -> (Mock, Arc<AtomicBool>) {
    let gate = Arc::new(AtomicBool::new(false));
    let is_open = Arc::clone(&gate);
    let was_mute = AtomicBool::new(false);
    let agent = Mock::polled(move |call| match call.subject() {
        "mute" if !was_mute.swap(true, SeqCst) => hang(),
        name if call.method == "CancelTask" => reply(call, task(name, "CANCELED")),
        name if name == "quick" || is_open.load(SeqCst) => {
            reply(call, completed_task(name, json!(name)))
        }
        name => reply(call, task(name, "WORKING")),
    });
    (agent, gate)
}

/// Registers [`agent_with_gate`] as `a`, and a plan `p` whose one step calls it with these keys.
fn set_up(keys: &str) -> (Muster, Mock, Arc<AtomicBool>) {
    let muster = Muster::new();
    let (agent, gate) = agent_with_gate();
    muster.add_agent("a", &agent.url);
    let plan = format!(
        "steps: {{ s: {{ agent: a, expect: any, {keys} }} }}\noutput: ${{{{ steps.s.result }}}}"
    );
    muster.add_plan("p", &plan);
    (muster, agent, gate)
}

/// The texts that the agent was sent, sorted because concurrent sends arrive in any order.
fn sorted_sends(agent: &Mock) -> Vec<String> {
    let mut texts = agent.sent_texts();
    texts.sort();
    texts
}

#[test]
fn after_a_kill_in_mid_fan_out_serve_finishes_the_task_and_repeats_only_idempotent_doubt() {
    for idempotent in [false, true] {
        let (muster, agent, gate) = set_up(&format!(
            "for_each: [quick, b, mute, c, queued], concurrency: 3, require: any, \
             idempotent: {idempotent}"
        ));
        let server = muster.serve("");
        let request = message("m", json!({}));
        let id = server.call("SendMessage", without_waiting(request.clone()))["task"]["id"].take();
        // At the kill, `quick` is done, `b` and `c` are working, and the send of `mute` is open.
        muster.wait_for_newest_task(has_remote_tasks(3));
        wait_until(|| agent.calls("Send").len() == 4);
        drop(server);

        // The task keeps the plan that it began with, and nobody has to ask for it again.
        muster.add_plan("p", "steps: { s: { value: replaced } }");
        gate.store(true, SeqCst);
        let server = muster.serve("");
        let task = muster.wait_for_newest_task(is_settled);
        if idempotent {
            assert_eq!(task["result"], json!(["quick", "b", "mute", "c", "queued"]));
            assert_eq!(
                sorted_sends(&agent),
                ["b", "c", "mute", "mute", "queued", "quick"]
            );
        } else {
            assert_eq!(task["result"], json!(["quick", "b", "c", "queued"]));
            assert_eq!(task["children"][2]["outcome"], "unknown");
            assert_eq!(sorted_sends(&agent), ["b", "c", "mute", "queued", "quick"]);
        }
        assert_eq!(server.call("SendMessage", request)["task"]["id"], id);
        muster.run("ledger verify").exits(0);
    }
}

#[test]
fn a_killed_run_is_picked_up_by_its_id_and_by_nothing_that_only_reads() {
    let (muster, agent, gate) = set_up("for_each: [x, y]");
    let run = muster.start("run p --id nightly");
    let id = muster.wait_for_newest_task(has_remote_tasks(2))["id"].take();
    drop(run);
    gate.store(true, SeqCst);
    // Neither running another task nor showing this one may claim it.
    muster.run_step("value: 1").exits(0);
    assert_eq!(muster.show_task(&id)["state"], "working");
    assert_eq!(muster.events(&id, "claimed").len(), 0);

    let task = muster.run("run p --id nightly --json").exits(0).json();
    assert_eq!(task["id"], id);
    assert_eq!(task["result"], json!(["x", "y"]));
    assert_eq!(sorted_sends(&agent).len(), 2);
}

#[test]
fn canceling_an_orphan_starts_no_further_child() {
    let (muster, agent, _) = set_up("for_each: [x, mute, never], concurrency: 2, require: any");
    let run = muster.start("run p");
    let id = muster.wait_for_newest_task(has_remote_tasks(1))["id"].take();
    wait_until(|| agent.calls("Send").len() == 2);
    drop(run);
    let task = muster
        .run(&format!(
            "tasks cancel {} --json --settle 2m",
            id.as_str().unwrap()
        ))
        .exits(0)
        .json();
    assert_eq!(
        column(&task["children"], "outcome"),
        json!(["canceled", "unknown"])
    );
    assert_eq!(task["children"][0]["cancel"], "confirmed");
    assert_eq!(sorted_sends(&agent), ["mute", "x"]);
}

#[test]
fn a_server_leaves_a_live_run_its_task_and_takes_over_when_it_dies() {
    let (muster, agent, gate) = set_up("for_each: [x]");
    let run = muster.start("run p");
    let id = muster.wait_for_newest_task(has_remote_tasks(1))["id"].take();
    let _server = muster.serve("");
    let watch = muster.start(&format!("tasks watch {}", id.as_str().unwrap()));
    // Let two more polls pass, so that the server has had time in which to claim the task wrongly.
    let polls = agent.calls("GetTask").len();
    wait_until(|| agent.calls("GetTask").len() > polls + 1);
    assert!(muster.events(&id, "claimed").is_empty());
    drop(run);
    gate.store(true, SeqCst);
    watch.finish().exits(0).stdout_has("resumed by a new owner");
}

#[test]
fn sigterm_cancels_nothing_and_names_a_send_that_is_still_open() {
    let (muster, agent, _) = set_up("for_each: [x, mute], deadline: 50s");
    let server = muster.serve("--drain 100ms");
    let url = server.a2a_url();
    let caller = std::thread::spawn(move || {
        post(
            &url,
            &[],
            rpc_request("SendMessage", message("m", json!({}))),
        )
    });
    muster.wait_for_newest_task(has_remote_tasks(1));
    server.process.signal("TERM");
    server
        .process
        .finish()
        .exits(0)
        .stderr_has("the send of s[1] to `a` is still open");
    let (status, reply) = caller.join().unwrap();
    assert_eq!(status, 503, "{status} {reply}");
    assert!(reply.contains("is kept"), "{status} {reply}");
    assert_eq!(muster.wait_for_newest_task(|_| true)["state"], "working");
    assert_eq!(agent.calls("Cancel").len(), 0);
}

#[test]
fn nothing_is_sent_while_commits_fail_and_work_resumes_when_they_succeed() {
    let (muster, agent, gate) = set_up("for_each: [x, y], concurrency: 1");
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_newest_task(has_remote_tasks(1));
    let (break_commits, restore_commits) = match muster.database {
        None => (
            "CREATE TRIGGER outage BEFORE INSERT ON records BEGIN SELECT RAISE(FAIL, \
             'outage'); END; SELECT 1",
            "DROP TRIGGER outage",
        ),
        Some(_) => (
            "ALTER TABLE records ADD CONSTRAINT outage CHECK (false) NOT VALID",
            "ALTER TABLE records DROP CONSTRAINT outage",
        ),
    };
    muster.sql(break_commits);
    // Muster now learns that `x` is done. It cannot record that, so it must not send `y`.
    let polls = agent.calls("GetTask").len();
    gate.store(true, SeqCst);
    wait_until(|| agent.calls("GetTask").len() > polls);

    let request = rpc_request("SendMessage", message("second", json!({})));
    let (status, body) = post(&server.a2a_url(), &[], request);
    assert_eq!(status, 503, "{status} {body}");
    assert!(body.contains("outage"), "{status} {body}");
    assert_eq!(muster.show_task(&id)["report"]["counts"], json!({}));
    assert_eq!(sorted_sends(&agent), ["x"]);

    muster.sql(restore_commits);
    assert_eq!(
        muster.wait_for_newest_task(|task| task["state"] == "completed")["result"],
        json!(["x", "y"])
    );
    assert_eq!(sorted_sends(&agent), ["x", "y"]);
}

/// Registers an agent `a`, and a plan `p` that sends it `x` and `y`. The agent keeps each send open
/// until the test sets the gate, and then answers with a message.
fn add_blocking_agent(muster: &Muster) -> (Mock, tokio::sync::watch::Sender<bool>) {
    let (gate, gate_watcher) = tokio::sync::watch::channel(false);
    let agent = Mock::polled(move |call| {
        let mut gate_watcher = gate_watcher.clone();
        let parts = json!([{"text": call.subject()}]);
        let answer = futures::stream::once(async move {
            let _ = gate_watcher.wait_for(|is_open| *is_open).await;
            let message = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": parts});
            Ok::<_, std::convert::Infallible>(rpc_result(json!({"message": message})).to_string())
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

fn sleep_seconds(seconds: u64) {
    std::thread::sleep(std::time::Duration::from_secs(seconds));
}

#[test]
fn sigterm_waits_for_a_slow_agents_message_and_says_so() {
    for command in ["serve", "run"] {
        let muster = Muster::new();
        let (agent, gate) = add_blocking_agent(&muster);
        let process = if command == "run" {
            muster.start("run p")
        } else {
            let server = muster.serve("");
            server.start_task(json!({}));
            server.process
        };
        wait_until(|| agent.calls("Send").len() == 2);
        process.signal("TERM");
        // The time itself is under test: the drain must outlast an agent that is this slow.
        sleep_seconds(if command == "run" { 4 } else { 27 });
        gate.send_replace(true);
        process
            .finish()
            .stderr_has("waiting for 2 open sends to `a`");
        assert_eq!(
            muster.wait_for_newest_task(|_| true)["result"]["s"],
            json!(["x", "y"])
        );
    }
}

#[test]
fn a_second_signal_ends_the_drain() {
    let muster = Muster::new();
    let (agent, _gate) = add_blocking_agent(&muster);
    let server = muster.serve("");
    server.start_task(json!({}));
    wait_until(|| agent.calls("Send").len() == 2);
    server.process.signal("TERM");
    // The server is unready once the drain has begun.
    wait_until(|| server.get_status("/readyz") == 503);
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
    let (agent, gate) = add_blocking_agent(&muster);
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    wait_until(|| agent.calls("Send").len() == 2);
    // Lock the store for 15 s, and let the agent answer meanwhile.
    match muster.database {
        None => {
            let db = rusqlite::Connection::open(muster.path(".muster/ledger.db")).unwrap();
            db.execute_batch("BEGIN IMMEDIATE").unwrap();
            gate.send_replace(true);
            sleep_seconds(15);
        }
        Some(_) => std::thread::scope(|scope| {
            scope.spawn(|| muster.sql("LOCK nodes, records; SELECT pg_sleep(15)"));
            let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE datname = \
                            current_database() AND wait_event = 'PgSleep'";
            wait_until(|| muster.sql(sleepers) == "1");
            gate.send_replace(true);
        }),
    }
    // The server refuses requests until its next try at the commit has gone through.
    let task = eventually(|| {
        let shown = muster.run(&format!("tasks show {} --json", id.as_str().unwrap()));
        (shown.code == 0).then(|| shown.json()).filter(has_ended)
    });
    assert_eq!(task["result"]["s"], json!(["x", "y"]));
    assert!(muster.events(&id, "send_doubted").is_empty());
}

#[test]
fn work_that_finished_while_no_coordinator_ran_is_taken_and_not_undone() {
    let (muster, agent, gate) = set_up("for_each: [x, y]");
    let step = "agent: a, expect: any, for_each: [x, y], compensate: { send: undo, expect: any }";
    muster.add_plan("p", &format!("deadline: 6s\nsteps: {{ s: {{ {step} }} }}"));
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    let deadline = muster.wait_for_task(&id, has_remote_tasks(2))["deadline"].take();
    drop(server);
    gate.store(true, SeqCst);
    // The deadline passes while no server is running.
    wait_until(|| jiff::Timestamp::now() > deadline.as_str().unwrap().parse().unwrap());

    let _server = muster.serve("");
    assert_eq!(
        muster.wait_for_task(&id, has_ended)["result"]["s"],
        json!(["x", "y"])
    );
    assert_eq!(sorted_sends(&agent), ["x", "y"]);
}
