//! What a caller's key allows after a restore, a replacement or a redrive, and what follows a wrong token.

use crate::agents::drift::gated;
use crate::support::chat::{Chat, data_in};
use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;

#[test]
fn restored_keys_cannot_authenticate_unless_they_are_kept_and_their_tasks_go_on() {
    let (muster, (slow, is_open), next) = (Muster::new(), gated(), Mock::answering());
    muster.add_agent("slow", &slow.url);
    muster.add_agent("next", &next.url);
    let plan = "steps: { a: { agent: slow, expect: any }, b: { needs: a, agent: next, expect: any, idempotent: true } }";
    muster.add_plan("p", plan);
    let (ann, server) = (muster.key("ann"), muster.serve(""));
    let id = server
        .call_as(
            &ann,
            "SendMessage",
            without_waiting(message("m", json!({}))),
        )
        .1["task"]["id"]
        .take();
    muster.task_once(acknowledged(1));
    muster.run("ledger backup copy.db").exits(0);
    muster.run("keys revoke ann").exits(0);
    is_open.store(true, Relaxed);

    let (backup, get) = (muster.folder.path().join("copy.db"), json!({"id": id}));
    let copy = Muster::new();
    copy.run(&format!("ledger restore {}", backup.display()))
        .exits(0)
        .stderr_has("1 key cannot authenticate");
    let server = copy.serve("");
    let (status, refusal) = server.call_as(&ann, "GetTask", get.clone());
    assert!(
        status == 401
            && refusal["message"]
                .as_str()
                .unwrap()
                .contains("restored backup"),
        "{refusal}"
    );
    assert_eq!(copy.run("keys list --json").json()[0]["state"], "suspended");
    copy.task_once(|task| task["state"] == "completed");
    assert_eq!(
        server
            .call_as(&copy.key("ann --replace"), "GetTask", get.clone())
            .0,
        200
    );

    let trusting = Muster::new();
    trusting
        .run(&format!("ledger restore {} --keep-keys", backup.display()))
        .exits(0);
    assert_eq!(trusting.serve("").call_as(&ann, "GetTask", get).0, 200);
}

#[test]
fn a_replacement_keeps_the_limits_that_it_does_not_name() {
    let muster = Muster::new();
    muster.key("ann --role boss --plan p --rate 5/s --may-call a --max-concurrent 2");
    let terms = || {
        let key = muster.run("keys list --json").json()[0].take();
        json!([
            key["roles"],
            key["plans"],
            key["rate"],
            key["mayCall"],
            key["maxConcurrent"]
        ])
    };
    muster
        .run("keys create ann --replace --plan q")
        .exits(0)
        .stderr_has("keeps the old key's `--may-call`, `--rate`");
    assert_eq!(terms(), json!([[], ["q"], "5/s", ["a"], 2]));
    muster.key("ann --replace --lift-limits");
    assert_eq!(terms(), json!([[], [], null, [], null]));
}

fn redrive(muster: &Muster, id: &Value) -> Output {
    muster.run(&format!("tasks redrive {} --json", id.as_str().unwrap()))
}

#[test]
fn a_redrive_goes_by_its_callers_present_grant() {
    let (muster, agent) = (Muster::new(), Mock::answering());
    let model = Chat::saying([json!({"next": "answer", "text": "Nothing to do."})]);
    model.add_to(&muster, "m");
    ["a", "vault"]
        .iter()
        .for_each(|name| muster.add_agent(name, &agent.url));
    muster.add_plan("p", "steps: { s: { value: '${{ input.none }}' } }");
    let (ann, server) = (muster.key("ann --own-plans --may-call a"), muster.serve(""));
    let stored = server
        .call_as(&ann, "SendMessage", message("1", json!({})))
        .1["task"]["id"]
        .take();
    muster.add_plan(
        "p",
        "steps: { s: { goal: { model: m, text: Work, among: [a, vault] } } }",
    );
    redrive(&muster, &stored).exits(0);
    assert_eq!(
        column(&data_in(&model.requests()[0])["catalogue"], "agent"),
        json!(["a"])
    );

    let mut own = message("2", json!({}));
    own["message"]["metadata"] = json!({REPORT: {"plan": {"name": "mine", "steps": {"s": {"agent": "a", "expect": "any"}}}}});
    let own = server.call_as(&ann, "SendMessage", own).1["task"]["id"].take();
    muster.key("ann --replace --own-plans --may-call vault");
    redrive(&muster, &own)
        .exits(2)
        .stderr_has("not in the catalogue");
    muster.key("ann --replace --own-plans --may-call a");
    redrive(&muster, &own).exits(0);
}

#[test]
fn a_redrive_whose_plan_has_come_to_read_history_gets_the_turns_before_its_task() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: '${{ input.word }}' } }");
    let server = muster.serve("");
    let ids = [
        json!({"word": "before"}),
        json!({}),
        json!({"word": "after"}),
    ]
    .map(|input| {
        let mut params = message(&uuid::Uuid::new_v4().to_string(), input);
        params["message"]["contextId"] = json!("talk");
        let id = server.call("SendMessage", params)["task"]["id"].take();
        // The next turn must begin in a later millisecond.
        let ended = jiff::Timestamp::now().as_millisecond();
        until(|| jiff::Timestamp::now().as_millisecond() > ended);
        id
    });
    muster.add_plan(
        "p",
        "steps: { s: { value: '${{ history.map(turn, turn.input) }}' } }",
    );
    assert_eq!(
        redrive(&muster, &ids[1]).exits(0).json()["result"],
        json!({"s": [{"word": "before"}]})
    );
}

#[test]
fn a_wrong_token_is_counted_and_logged_without_the_token() {
    let muster = Muster::new();
    let (ann, server, wrong) = (muster.key("ann"), muster.serve(""), "mst_canary");
    let bearer = format!("Bearer {wrong}");
    assert_eq!(server.call_as(wrong, "ListTasks", json!({})).0, 401);
    assert_eq!(
        server.get("/api/v1/tasks", &[("authorization", &bearer)]).0,
        401
    );
    assert_eq!(server.call_as(&ann, "ListTasks", json!({})).0, 200);
    assert_eq!(
        server.metric(&muster.token(), "muster_auth_failures_total"),
        2.0
    );
    server.process.signal("TERM");
    let log = server
        .process
        .finish()
        .stderr_has("failed to authenticate")
        .stderr_has("peer=127.0.0.1:")
        .stderr;
    assert!(!log.contains(wrong), "{log}");
}
