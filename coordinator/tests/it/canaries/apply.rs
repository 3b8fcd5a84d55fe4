//! Canaries in the files of `muster apply`.

use super::{agent_of_version, result_of};
use crate::support::harness::*;
use crate::support::mock::Mock;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

/// Writes the agent `a`, and the plan `p`, which gives its `version` and the agent's answer.
/// `extra` is a further line for both files.
fn write_folder(muster: &Muster, agent: &Mock, version: u32, extra: &str) {
    let plan = format!(
        "name: p\n{extra}\nsteps: {{ s: {{ agent: a, send: x, expect: any }} }}
output: [{version}, '${{{{ steps.s.result }}}}']"
    );
    muster
        .write(
            "conf/agents/a.yaml",
            format!("card: {}\n{extra}", agent.url),
        )
        .write("conf/plans/p.yaml", plan);
}

/// Applies the folder, checks that a second time changes nothing, and returns the first output.
#[track_caller]
fn apply(muster: &Muster, flags: &str) -> Output {
    let output = muster.run(&format!("apply conf {flags}")).exits(0);
    muster
        .run("apply conf --locked --prune")
        .exits(0)
        .stdout_has("as the files say");
    output
}

/// The shares of the agent's canary and the plan's.
fn shares(muster: &Muster) -> Value {
    let share_of = |kind| {
        let listed = muster.run(&format!("{kind} list --json")).exits(0).json();
        listed[0]["canary"]["share"].clone()
    };
    json!([share_of("agents"), share_of("plans")])
}

#[test]
fn a_key_starts_a_canary_the_old_text_rolls_it_back_and_dropping_the_key_promotes_it() {
    let muster = Muster::new();
    let old = agent_of_version(1);
    let new = agent_of_version(2);
    write_folder(&muster, &old, 1, "");
    apply(&muster, "");

    write_folder(&muster, &new, 2, "canary: 100%");
    muster.run("apply conf --locked").exits(1);
    muster
        .run("apply conf --dry-run")
        .stdout_has("a canary gets 100%");
    assert_eq!(shares(&muster), json!([null, null]));
    apply(&muster, "");
    assert_eq!(result_of(&muster, "p"), json!([2, 2]));

    // Neither the lock file nor the plan's digest depends on the share.
    write_folder(&muster, &new, 2, "canary: 0%");
    apply(&muster, "--locked").stdout_has("its canary gets 0%");
    assert_eq!(shares(&muster), json!(["0%", "0%"]));
    assert_eq!(result_of(&muster, "p"), json!([1, 1]));

    write_folder(&muster, &old, 1, "");
    apply(&muster, "").stdout_has("its canary is rolled back");
    assert_eq!(shares(&muster), json!([null, null]));

    write_folder(&muster, &agent_of_version(3), 3, "canary: 5%");
    apply(&muster, "");
    write_folder(&muster, &new, 2, "canary: 5%");
    apply(&muster, "").stdout_has("its canary is rolled back");
    write_folder(&muster, &new, 2, "");
    apply(&muster, "--locked")
        .stdout_has("its canary is promoted")
        .stdout_has("2 changes made");
    assert_eq!(shares(&muster), json!([null, null]));
    assert_eq!(result_of(&muster, "p"), json!([2, 2]));
}

#[test]
fn on_a_fresh_data_directory_the_canary_is_the_only_version() {
    let muster = Muster::new();
    let agent = agent_of_version(2);
    write_folder(&muster, &agent, 2, "canary: 10");
    muster.run("apply conf").exits(2).stderr_has("such as 10%");
    write_folder(&muster, &agent, 2, "canary: 10%");
    apply(&muster, "")
        .stderr_has("`a` has no other version")
        .stderr_has("plan `p` has no other version");
    muster.run("plans check conf").exits(0);
    assert_eq!(result_of(&muster, "p"), json!([2, 2]));
}

#[test]
fn a_canary_that_is_down_blocks_only_its_promotion_and_is_pruned_with_its_agent() {
    let muster = Muster::new();
    let new = agent_of_version(2);
    write_folder(&muster, &agent_of_version(1), 1, "");
    apply(&muster, "");
    write_folder(&muster, &new, 2, "canary: 10%");
    apply(&muster, "");

    new.on_card_request(|_| StatusCode::SERVICE_UNAVAILABLE.into_response());
    write_folder(&muster, &new, 2, "canary: 0%");
    apply(&muster, "").stderr_has("its pin stands");
    write_folder(&muster, &new, 2, "");
    muster.run("apply conf").stderr_has("cannot be promoted");
    assert_eq!(shares(&muster), json!(["0%", "0%"]));

    std::fs::remove_dir_all(muster.path("conf")).unwrap();
    muster.write("conf/plans/q.yaml", "name: q\nsteps: { s: { value: 1 } }");
    apply(&muster, "--prune");
    write_folder(&muster, &agent_of_version(1), 1, "");
    apply(&muster, "");
    assert_eq!(shares(&muster), json!([null, null]));
}
