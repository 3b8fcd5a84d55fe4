//! The canary of an agent or a model.

use super::{TWO_CALLS, agent_of_version, answer, result_of, send};
use crate::support::chat::{MockModel, model_reply};
use crate::support::gateway::Gateway;
use crate::support::harness::*;
use crate::support::mock::{Mock, gated};
use serde_json::{Value, json};
use std::sync::atomic::Ordering::SeqCst;

/// Has the plan `p`, and the agent `a` at version 1. Version 2 is not registered yet.
fn with_two_versions() -> (Muster, Mock, Mock) {
    let muster = Muster::new();
    let old = agent_of_version(1);
    muster.add_agent("a", &old.url);
    muster.add_plan("p", TWO_CALLS);
    (muster, old, agent_of_version(2))
}

fn add(muster: &Muster, agent: &Mock, flags: &str) -> Output {
    muster.run(&format!("agents add a {} {flags}", agent.url))
}

fn canary_of_a(muster: &Muster) -> Value {
    muster.run("agents list --json").exits(0).json()[0]["canary"].take()
}

#[test]
fn tasks_are_shared_and_never_split_and_a_repeat_gets_its_task() {
    let (muster, _old, new) = with_two_versions();
    add(&muster, &new, "--canary 50%")
        .exits(0)
        .stdout_has("50%");
    muster.run("agents list").stdout_has("50% to 2.0.0");
    let server = muster.serve("");
    let mut results = Vec::new();
    for number in 0..40 {
        let task = send(&server, &number.to_string(), None);
        assert_eq!(send(&server, &number.to_string(), None)["id"], task["id"]);
        results.push(answer(&task).to_string());
    }
    results.sort();
    results.dedup();
    assert_eq!(results, ["[1,1]", "[2,2]"]);

    muster.run("agents promote a").exits(0).stdout_has("2.0.0");
    assert_eq!(canary_of_a(&muster), Value::Null);
    let task = send(&server, "last", None);
    assert_eq!(answer(&task), json!([2, 2]));
    muster
        .run(&format!("tasks show {}", task_id(&task)))
        .stdout_has("Revisions: plan `p` 1, `a` 2");
}

#[test]
fn a_context_stays_on_its_side_whatever_the_share_becomes() {
    let (muster, _old, new) = with_two_versions();
    let server = muster.serve("");
    let before = send(&server, "1", None);
    add(&muster, &new, "--canary 100%").exits(0);
    let during = send(&server, "2", None);
    send(&server, "3", Some("named"));
    let turn = |id, context| answer(&send(&server, id, Some(context)));
    assert_eq!(turn("4", task_id(&before)), json!([1, 1]));

    muster.run("agents canary a 0%").exits(0);
    assert_eq!(turn("5", task_id(&during)), json!([2, 2]));
    assert_eq!(turn("6", "named"), json!([2, 2]));
    assert_eq!(turn("7", "new"), json!([1, 1]));
}

#[test]
fn the_first_tasks_of_a_context_are_on_one_side_although_they_start_at_once() {
    let (muster, _old, new) = with_two_versions();
    add(&muster, &new, "--canary 50%").exits(0);
    let server = &muster.serve("");
    for number in 0..12 {
        let context = &format!("context-{number}");
        let [one, other] = std::thread::scope(|scope| {
            let start = |turn| {
                scope.spawn(move || send(server, &format!("{context}-{turn}"), Some(context)))
            };
            [1, 2].map(start).map(|turn| answer(&turn.join().unwrap()))
        });
        assert_eq!(one, other);
    }
}

#[test]
fn an_agent_that_is_found_by_skill_has_its_canary_and_a_plan_that_does_not_fit_has_not() {
    let (muster, _old, new) = with_two_versions();
    muster.add_plan("by-skill", "steps: { s: { skill: work, expect: any } }");
    muster.add_plan("strict", "steps: { s: { agent: a@^1, expect: any } }");
    let added = add(&muster, &new, "--canary 100%")
        .exits(0)
        .stderr_has("plan `strict` will never reach the canary");
    assert!(!added.stderr.contains("by-skill"), "{added:?}");
    assert_eq!(result_of(&muster, "by-skill --text x"), json!({"s": 2}));
    assert_eq!(result_of(&muster, "strict --text x"), json!({"s": 1}));
    muster
        .run("agents promote a")
        .exits(0)
        .stderr_has("plan `strict`");
}

#[test]
fn a_drifted_canary_gets_no_task_and_is_promoted_only_once_its_card_is_back() {
    let (muster, _old, new) = with_two_versions();
    add(&muster, &new, "--canary 100%").exits(0);
    new.change_card(json!({"version": "3.0.0"}));
    muster
        .run("agents promote a")
        .exits(1)
        .stderr_has("no longer serves the card");
    muster.run("agents check");
    assert!(canary_of_a(&muster)["driftedAt"].is_string());
    assert_eq!(result_of(&muster, "p"), json!([1, 1]));

    new.change_card(json!({"version": "2.0.0"}));
    muster.run("agents promote a").exits(0);
    assert_eq!(result_of(&muster, "p"), json!([2, 2]));
}

#[test]
fn new_tasks_avoid_a_canary_for_as_long_as_it_is_down() {
    let (muster, _old, new) = with_two_versions();
    let mut gateway = Gateway::to(&new.url);
    let flags = format!("--canary 100% --endpoint {}/rpc", gateway.url);
    add(&muster, &new, &flags).exits(0);
    // It sends nothing, so it never moves off the version that it starts on.
    muster.add_plan(
        "idle",
        "steps: { s: { agent: a, send: x, expect: any, if: '${{ false }}' } }",
    );
    let _server = muster.serve("");
    let revision_of_new_task = || {
        let task = muster.run("run idle --json").exits(0).json();
        muster.show_task(&task["id"])["revisions"]["agents"]["a"][0].take()
    };
    assert_eq!(revision_of_new_task(), 2);

    gateway.go_down();
    assert_eq!(result_of(&muster, "p"), json!([1, 1]));
    assert_eq!(revision_of_new_task(), 1);

    gateway.come_back();
    wait_until(|| result_of(&muster, "p") == json!([2, 2]));
}

#[test]
fn the_tasks_of_a_replaced_canary_stay_on_it_unless_they_are_moved() {
    for (flag, expected) in [("", 2), ("--move-running", 1)] {
        let (muster, _old, new) = with_two_versions();
        let (first, gate) = gated();
        muster.add_agent("first", &first.url);
        muster.add_plan(
            "p",
            "steps:
  first: { agent: first, expect: any }
  s: { needs: first, agent: a, expect: any }",
        );
        add(&muster, &new, "--canary 100%").exits(0);
        let server = muster.serve("");
        let id = server.start_task(json!({}));
        muster.wait_for_task(&id, has_remote_tasks(1));

        let third = agent_of_version(3);
        add(&muster, &third, "--canary 100% --replace").exits(0);
        add(&muster, &third, &format!("--canary 100% {flag}")).exits(0);
        gate.store(true, SeqCst);
        let task = muster.wait_for_task(&id, has_ended);
        assert_eq!(task["result"]["s"], expected, "{flag}");
    }
}

#[test]
fn what_cannot_be_a_canary_is_refused_with_the_fix() {
    let (muster, old, new) = with_two_versions();
    for share in ["10", "0.1", "101%"] {
        add(&muster, &new, &format!("--canary {share}"))
            .exits(2)
            .stderr_has("such as 10%");
    }
    muster
        .run(&format!("agents add b {} --canary 10%", new.url))
        .stderr_has("without `--canary`");
    for command in ["agents promote a", "agents canary a 5%"] {
        muster.run(command).exits(1).stderr_has("has no canary");
    }
    add(&muster, &old, "--canary 10%")
        .exits(1)
        .stderr_has("the same version");
    add(
        &muster,
        &new,
        &format!("--canary 10% --endpoint {}/rpc", old.url),
    )
    .exits(1)
    .stderr_has("a URL of its own");

    add(&muster, &old, "--replace --approval-role boss").exits(0);
    add(&muster, &new, "--canary 10%")
        .exits(1)
        .stderr_has("`--approval-role boss`");
    assert_eq!(canary_of_a(&muster), Value::Null);
}

#[test]
fn during_a_canary_only_its_share_changes_unless_more_is_asked_for() {
    let (muster, old, new) = with_two_versions();
    add(&muster, &new, "--canary 10%").exits(0);
    let mut expected = canary_of_a(&muster);
    add(&muster, &new, "--canary 25%").exits(0);
    add(&muster, &old, "").exits(0);
    add(&muster, &old, "--replace --rate 100/s").exits(0);

    let third = agent_of_version(3);
    for (agent, flags, fix) in [
        (&third, "--canary 5%", "add `--replace`"),
        (&new, "--canary 5% --dedupes", "with other flags"),
        (&third, "--replace", "agents rollback a"),
        (&new, "", "agents promote a"),
        (&old, "--replace --approval-role boss", "a way around"),
    ] {
        add(&muster, agent, flags).exits(1).stderr_has(fix);
    }
    old.change_card(json!({"version": "1.1.0"}));
    muster.run("agents diff a");
    muster.run("agents approve a").exits(0);
    expected["share"] = "25%".into();
    assert_eq!(canary_of_a(&muster), expected);

    add(&muster, &third, "--canary 100% --replace").exits(0);
    assert_eq!(result_of(&muster, "p"), json!([3, 3]));
    muster.run("agents remove a").exits(0);
    add(&muster, &old, "").exits(0);
    assert_eq!(result_of(&muster, "p"), json!([1, 1]));
}

#[test]
fn a_models_canary_may_be_another_model_at_the_same_endpoint() {
    let model = MockModel::new(|request, _| model_reply(request["model"].clone()));
    let muster = Muster::new();
    let add = format!("models add m --base-url {} --model", model.url);
    muster.run(&format!("{add} small")).exits(0);
    muster.add_plan("p", "steps: { s: { model: m, send: x, expect: text } }");
    muster.run(&format!("{add} large --canary 100%")).exits(0);
    muster.run("models list").stdout_has("100% to large");
    assert_eq!(result_of(&muster, "p")["s"], "large");
    muster.run("models canary m 0%").exits(0);
    assert_eq!(result_of(&muster, "p")["s"], "small");
    muster.run("models promote m").exits(0);
    assert_eq!(result_of(&muster, "p")["s"], "large");
}
