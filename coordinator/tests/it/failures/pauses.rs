//! Pausing agents and tasks, and disabling agents.

use crate::storage::backups::restore_backup;
use crate::support::gateway::Gateway;
use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, reply, task};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// A Muster, its agent `a` and that agent's gate. The plan `p` sends `x` and then `y` to the agent,
/// which keeps working on each until the gate is set.
fn one_after_another() -> (Muster, Mock, Arc<AtomicBool>) {
    let gate = Arc::new(AtomicBool::new(false));
    let is_released = Arc::clone(&gate);
    let agent = Mock::polled(move |call| match call.subject() {
        name if call.method == "CancelTask" => reply(call, task(name, "CANCELED")),
        name if is_released.load(SeqCst) => reply(call, completed_task(name, json!(name))),
        name => reply(call, task(name, "WORKING")),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [x, y], concurrency: 1 } }",
    );
    (muster, agent, gate)
}

/// Whether `x` has been accepted, and `y` is waiting to be sent.
fn is_second_held(task: &Value) -> bool {
    task["children"][0]["outcome"] == "accepted" && task["children"][1]["queued"] == true
}

#[test]
fn a_pause_of_an_agent_or_a_task_lets_running_children_finish_and_outlasts_a_restart() {
    for pauses_the_task in [false, true] {
        let (muster, agent, gate) = one_after_another();
        let server = muster.serve("");
        let id = server.start_task(json!({}));
        muster.wait_for_task(&id, has_remote_tasks(1));
        let (noun, name) = if pauses_the_task {
            ("tasks", id.as_str().unwrap())
        } else {
            ("agents", "a")
        };
        // Pausing twice is no error.
        for _ in 0..2 {
            muster.run(&format!("{noun} pause {name}")).exits(0);
        }
        gate.store(true, SeqCst);
        let held = muster.wait_for_task(&id, is_second_held);
        assert_contains(&held["status"], &format!("`muster {noun} resume {name}`"));
        let is_listed_as_paused = || muster.run("tasks list").stdout.contains("working, paused");
        assert_eq!(is_listed_as_paused(), pauses_the_task);

        drop(server);
        let _server = muster.serve("");
        wait_until(|| !muster.events(&id, "claimed").is_empty());
        assert!(is_second_held(&muster.show_task(&id)));
        assert_eq!(agent.calls("Send").len(), 1);
        muster.run(&format!("{noun} resume {name}")).exits(0);
        assert!(!is_listed_as_paused());
        assert_eq!(
            muster.wait_for_task(&id, has_ended)["result"]["s"],
            json!(["x", "y"])
        );
    }
}

#[test]
fn a_cancel_goes_out_in_a_pause_and_a_settled_task_cannot_be_paused() {
    let (muster, _agent, _) = one_after_another();
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_task(&id, has_remote_tasks(1));
    let id = id.as_str().unwrap();
    muster.run("agents pause a").exits(0);
    muster.run("agents list").exits(0).stdout_has("paused");
    muster.run(&format!("tasks pause {id}")).exits(0);
    let canceled = muster
        .run(&format!("tasks cancel {id} --json --settle 2m"))
        .exits(0)
        .json();
    assert_eq!(canceled["children"][0]["cancel"], "confirmed");
    muster
        .run(&format!("tasks pause {id}"))
        .exits(1)
        .stderr_has("has settled");
}

#[test]
fn with_no_server_a_resume_runs_the_task_on() {
    let (muster, agent, gate) = one_after_another();
    let run = muster.start("run p");
    let id = muster.wait_for_newest_task(has_remote_tasks(1))["id"].take();
    drop(run);
    muster
        .run(&format!("tasks pause {}", id.as_str().unwrap()))
        .exits(0)
        .stdout_has("Paused since");
    gate.store(true, SeqCst);
    let task = muster
        .run(&format!("tasks resume {} --json", id.as_str().unwrap()))
        .exits(0)
        .json();
    assert_eq!(task["result"]["s"], json!(["x", "y"]));
    assert_eq!(agent.calls("Send").len(), 2);
}

#[test]
fn an_agent_that_is_down_can_be_paused_which_stops_its_childrens_deadlines() {
    let muster = Muster::new();
    let agent = Mock::answering();
    let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, deadline: 12s } }",
    );
    gateway.go_down();
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    let held = muster.wait_for_task(&id, is_held_because("down"));
    let deadline = &held["report"]["waitingFor"][0]["until"];
    muster.run("agents pause a").exits(0);
    // The child's deadline passes during the pause, and must not fail it.
    wait_until(|| jiff::Timestamp::now() > deadline.as_str().unwrap().parse().unwrap());
    assert!(is_held_because("paused")(&muster.show_task(&id)));

    gateway.come_back();
    muster.run("agents resume a").exits(0);
    assert_eq!(muster.wait_for_task(&id, has_ended)["state"], "completed");
}

#[test]
fn disable_says_what_it_will_fail_and_asks_at_a_terminal() {
    let (muster, _agent, gate) = one_after_another();
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster
        .run_at_terminal("agents disable a", "n\n")
        .exits(1)
        .stdout_has("1 open task, and of new tasks of `p`")
        .stdout_has("muster agents pause a")
        .stdout_has("nothing was disabled");
    muster.run("agents list").stdout_has("enabled");

    // With no terminal, it asks nothing.
    muster
        .run("agents disable a")
        .exits(0)
        .stderr_has("1 open task");
    gate.store(true, SeqCst);
    assert_contains(
        &muster.wait_for_task(&id, has_ended)["status"],
        "is disabled",
    );
}

#[test]
fn a_command_that_cannot_be_read_pauses_its_task_and_is_kept() {
    let (muster, agent, gate) = one_after_another();
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_task(&id, has_remote_tasks(1));
    // Give the task a cancel command whose type is damaged.
    muster.sql(
        r#"INSERT INTO inbox (chain, body)
           SELECT key, '{"type":"cancek"}' FROM chains WHERE key > 0"#,
    );
    let paused = muster.wait_for_task(&id, |task| task["report"]["paused"]["by"] == "muster");
    assert_contains(&paused["status"], "a command for it cannot be read");
    assert_eq!(
        muster.events(&id, "command_unreadable")[0]["payload"]["text"],
        r#"{"type":"cancek"}"#
    );
    gate.store(true, SeqCst);
    muster.wait_for_task(&id, is_second_held);
    assert_eq!(agent.calls("Send").len(), 1);

    muster
        .run(&format!("tasks resume {}", id.as_str().unwrap()))
        .exits(0);
    assert_eq!(muster.wait_for_task(&id, has_ended)["state"], "completed");
}

#[test]
fn a_backup_whose_mark_is_damaged_or_gone_sends_nothing_twice() {
    let (muster, agent, gate) = one_after_another();
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_task(&id, has_remote_tasks(1));
    muster.run("ledger backup copy.db").exits(0);
    gate.store(true, SeqCst);
    muster.wait_for_task(&id, has_ended);
    // The original has sent `y` since the backup. The backup marks each open task with this command
    // in its inbox, so that a restored task knows that it may be behind.
    let mark = br#"{"type":"restored"}"#;
    let backup = std::fs::read(muster.path("copy.db")).unwrap();
    let mark_offset = backup
        .windows(mark.len())
        .position(|bytes| bytes == mark)
        .unwrap();

    let assert_sends_nothing = |copy: &Muster| {
        copy.wait_for_task(&id, |task| task["state"] == "input_required");
        assert_eq!(agent.calls("Send").len(), 2);
    };
    // Damage one letter of `restored`. With 0xFF, the command is not even UTF-8.
    for byte in [b'x', 0xFF] {
        let mut damaged = backup.clone();
        damaged[mark_offset + 10] = byte;
        let copy = restore_backup(muster.write("damaged.db", damaged), "damaged.db");
        copy.run("ledger verify")
            .exits(1)
            .stdout_has("a command that cannot be read");
        let _server = copy.serve("");
        copy.wait_for_task(&id, is_second_held);
        copy.run(&format!("tasks resume {}", id.as_str().unwrap()))
            .exits(0);
        assert_sends_nothing(&copy);
    }

    // Now remove the mark altogether.
    rusqlite::Connection::open(muster.path("copy.db"))
        .unwrap()
        .execute("DELETE FROM inbox", [])
        .unwrap();
    let copy = restore_backup(&muster, "copy.db");
    let _server = copy.serve("");
    assert_sends_nothing(&copy);
}
