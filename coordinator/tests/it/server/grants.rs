//! What a caller's key allows after a restore, a replacement or a redrive, and what follows a wrong
//! token.

use crate::support::chat::{MockModel, prompt_data};
use crate::support::harness::*;
use crate::support::mock::Mock;
use crate::support::mock::gated;
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;

#[test]
fn restored_keys_cannot_authenticate_unless_they_are_kept_and_their_tasks_go_on() {
    let muster = Muster::new();
    let (slow, may_finish) = gated();
    let next = Mock::answering();
    muster.add_agent("slow", &slow.url);
    muster.add_agent("next", &next.url);
    let plan = "steps: { a: { agent: slow, expect: any }, \
                b: { needs: a, agent: next, expect: any, idempotent: true } }";
    muster.add_plan("p", plan);
    let ann = muster.create_key("ann");
    let server = muster.serve("");
    let params = without_waiting(message("m", json!({})));
    let (_, mut response) = server.call_as(&ann, "SendMessage", params);
    let id = response["task"]["id"].take();
    muster.wait_for_newest_task(has_remote_tasks(1));
    muster.run("ledger backup copy.db").exits(0);
    // The backup does not know of this revocation, which is why a restore suspends keys.
    muster.run("keys revoke ann").exits(0);
    may_finish.store(true, Relaxed);

    let backup = muster.folder.path().join("copy.db");
    let get_params = json!({"id": id});
    let copy = Muster::new();
    copy.run(&format!("ledger restore {}", backup.display()))
        .exits(0)
        .stderr_has("1 key cannot authenticate");
    let server = copy.serve("");
    let (status, refusal) = server.call_as(&ann, "GetTask", get_params.clone());
    assert_eq!(status, 401, "{refusal}");
    let reason = refusal["message"].as_str().unwrap();
    assert!(reason.contains("restored backup"), "{refusal}");
    assert_eq!(copy.run("keys list --json").json()[0]["state"], "suspended");
    copy.wait_for_newest_task(|task| task["state"] == "completed");
    let new_token = copy.create_key("ann --replace");
    let (status, _) = server.call_as(&new_token, "GetTask", get_params.clone());
    assert_eq!(status, 200);

    let copy_with_keys = Muster::new();
    copy_with_keys
        .run(&format!("ledger restore {} --keep-keys", backup.display()))
        .exits(0);
    let (status, _) = copy_with_keys
        .serve("")
        .call_as(&ann, "GetTask", get_params);
    assert_eq!(status, 200);
}

#[test]
fn a_replacement_keeps_the_limits_that_it_does_not_name() {
    let muster = Muster::new();
    muster.create_key("ann --role boss --plan p --rate 5/s --may-call a --max-concurrent 2");
    let assert_key_has = |expected: Value| {
        let key = muster.run("keys list --json").json()[0].take();
        for (field, value) in expected.as_object().unwrap() {
            assert_eq!(key[field], *value, "{field}");
        }
    };
    muster
        .run("keys create ann --replace --plan q")
        .exits(0)
        .stderr_has("keeps the old key's `--may-call`, `--rate`");
    assert_key_has(json!({
        "roles": [], "plans": ["q"], "rate": "5/s", "mayCall": ["a"], "maxConcurrent": 2,
    }));
    muster.create_key("ann --replace --lift-limits");
    assert_key_has(json!({
        "roles": [], "plans": [], "rate": null, "mayCall": [], "maxConcurrent": null,
    }));
}

/// Redrives a task as the operator.
fn redrive(muster: &Muster, id: &Value) -> Output {
    muster.run(&format!("tasks redrive {} --json", id.as_str().unwrap()))
}

#[test]
fn a_redrive_goes_by_its_callers_present_grant() {
    let muster = Muster::new();
    let agent = Mock::answering();
    let model = MockModel::with_replies([json!({"next": "answer", "text": "Nothing to do."})]);
    model.add_to(&muster, "m");
    muster.add_agent("a", &agent.url);
    muster.add_agent("vault", &agent.url);
    muster.add_plan("p", "steps: { s: { value: '${{ input.none }}' } }");
    let ann = muster.create_key("ann --own-plans --may-call a");
    let server = muster.serve("");
    let start_as_ann = |params| {
        let (_, mut response) = server.call_as(&ann, "SendMessage", params);
        response["task"]["id"].take()
    };

    // The task fails. Its redrive has a goal, whose model is offered only what Ann may call.
    let stored_plan_task = start_as_ann(message("1", json!({})));
    muster.add_plan(
        "p",
        "steps: { s: { goal: { model: m, text: Work, among: [a, vault] } } }",
    );
    redrive(&muster, &stored_plan_task).exits(0);
    assert_eq!(
        column(&prompt_data(&model.requests()[0])["catalogue"], "agent"),
        json!(["a"])
    );

    // A task of her own plan can be redriven only while she may call that plan's agent.
    let own_plan = json!({"name": "mine", "steps": {"s": {"agent": "a", "expect": "any"}}});
    let mut params = message("2", json!({}));
    params["message"]["metadata"] = json!({REPORT_URI: {"plan": own_plan}});
    let own_plan_task = start_as_ann(params);
    muster.create_key("ann --replace --own-plans --may-call vault");
    redrive(&muster, &own_plan_task)
        .exits(2)
        .stderr_has("not in the catalogue");
    muster.create_key("ann --replace --own-plans --may-call a");
    redrive(&muster, &own_plan_task).exits(0);
}

#[test]
fn a_redrive_whose_plan_has_come_to_read_history_gets_the_turns_before_its_task() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: '${{ input.word }}' } }");
    let server = muster.serve("");
    let run_turn = |input: Value| {
        let mut params = message(&uuid::Uuid::new_v4().to_string(), input);
        params["message"]["contextId"] = json!("talk");
        let id = server.call("SendMessage", params)["task"]["id"].take();
        // The next turn must begin in a later millisecond.
        let ended = jiff::Timestamp::now().as_millisecond();
        wait_until(|| jiff::Timestamp::now().as_millisecond() > ended);
        id
    };
    run_turn(json!({"word": "before"}));
    let failed = run_turn(json!({}));
    run_turn(json!({"word": "after"}));
    muster.add_plan(
        "p",
        "steps: { s: { value: '${{ history.map(turn, turn.input) }}' } }",
    );
    assert_eq!(
        redrive(&muster, &failed).exits(0).json()["result"],
        json!({"s": [{"word": "before"}]})
    );
}

#[test]
fn a_wrong_token_is_counted_and_logged_without_the_token() {
    let muster = Muster::new();
    let ann = muster.create_key("ann");
    let server = muster.serve("");
    let wrong_token = "mst_canary";
    let bearer = format!("Bearer {wrong_token}");
    assert_eq!(server.call_as(wrong_token, "ListTasks", json!({})).0, 401);
    assert_eq!(
        server.get("/api/v1/tasks", &[("authorization", &bearer)]).0,
        401
    );
    assert_eq!(server.call_as(&ann, "ListTasks", json!({})).0, 200);
    assert_eq!(
        server.metric(&muster.operator_token(), "muster_auth_failures_total"),
        2.0
    );
    server.process.signal("TERM");
    let log = server
        .process
        .finish()
        .stderr_has("failed to authenticate")
        .stderr_has("peer=127.0.0.1:")
        .stderr;
    assert!(!log.contains(wrong_token), "{log}");
}
