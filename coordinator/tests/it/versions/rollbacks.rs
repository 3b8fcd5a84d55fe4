//! The history of agents and models, and rollbacks.

use super::plan_history::changes;
use crate::support::chat::{MockModel, model_reply};
use crate::support::harness::*;
use crate::support::mock::{self, Mock, completed_task, reply};
use agent_card::SigningKey;
use serde_json::{Value, json};

/// An agent of this version, which answers with that.
fn version(version: &'static str) -> Mock {
    Mock::with_card(json!({"version": version}), move |call| {
        reply(call, completed_task("t", json!([version])))
    })
}

fn replace(muster: &Muster, agent: &Mock, flags: &str) {
    muster.add_agent("a", &format!("{} --replace {flags}", agent.url));
}

fn show(muster: &Muster) -> Value {
    muster.run("agents show a --json").json()
}

#[test]
fn an_agent_goes_back_only_to_a_card_that_is_still_served() {
    let muster = Muster::new();
    let old = version("1.0.0");
    replace(&muster, &old, "");
    replace(&muster, &version("2.0.0"), "");
    muster.add_plan("p", "steps: { s: { agent: a@^2, expect: any } }");

    old.change_card(json!({"version": "1.5.0"}));
    muster
        .run("agents rollback a")
        .exits(1)
        .stderr_has("another card is served there now, for version 1.5.0")
        .stderr_has("muster agents add a --replace");
    assert_eq!(show(&muster)["version"], "2.0.0");

    old.change_card(json!({"version": "1.0.0"}));
    let done = muster.run("agents rollback a").exits(0);
    done.stdout_has("back at revision 1").stderr_has("plan `p`");
    let task = muster.run_step("agent: a, expect: any").exits(0).json();
    assert_eq!(task["result"]["s"], json!(["1.0.0"]));
    let again = muster.run("agents rollback a").exits(1);
    again.stderr_has("has rolled `a` back already");

    muster.run("agents remove a").exits(0);
    let history = muster.run("agents history a --json").exits(0).json();
    let expected = ["added 1", "added 2", "rolled_back 1", "removed 1"];
    assert_eq!(changes(&history), expected);
    muster.run("models history a").exits(2);
}

#[test]
fn a_rollback_keeps_the_present_pace_approval_and_credentials() {
    let mut muster = Muster::new();
    for name in ["FIRST", "SECOND", "ELSEWHERE"] {
        muster.env.push((name, format!("the-token-named-{name}")));
    }
    let old = version("1.0.0");
    replace(&muster, &old, "--bearer-env FIRST --max-concurrent 9");
    old.change_card(json!({"version": "1.1.0"}));
    replace(&muster, &old, "--bearer-env SECOND");
    let flags = "--bearer-env ELSEWHERE --max-concurrent 2 --approval-role boss";
    replace(&muster, &version("2.0.0"), flags);

    old.change_card(json!({"version": "1.0.0"}));
    let done = muster.run("agents rollback a --to 1 --move-running");
    done.exits(0).stderr_has("keeps the credentials");
    let changes = muster.run("ledger show registry --json").exits(0).json();
    let last = &changes.as_array().unwrap().last().unwrap()["event"];
    assert_eq!(last["type"], "agent_rolled_back");
    assert_eq!(last["leaves_running"], false);
    let agent = show(&muster);
    assert_eq!(agent["version"], "1.0.0");
    assert_eq!(agent["bearerEnv"], "SECOND");
    assert_eq!(agent["maxConcurrent"], 2);
    assert_eq!(agent["approvalRole"], "boss");
}

#[test]
fn a_rollback_does_not_drop_a_required_signature() {
    let muster = Muster::new();
    replace(&muster, &version("1.0.0"), "");
    let key = SigningKey::from_pem(&SigningKey::generate().unwrap()).unwrap();
    let new = version("2.0.0");
    let unsigned = mock::card(&new.url, &json!({})).to_string();
    let mut card = agent_card::read(&unsigned).unwrap().card;
    card.sign(&key).unwrap();
    new.change_card(json!(card));
    muster.write("key.json", json!(key.public()).to_string());
    replace(&muster, &new, "--trust-key key.json --require-signature");

    let refused = muster.run("agents rollback a").exits(1);
    refused.stderr_has("a signature is required");
    assert_eq!(show(&muster)["requireSignature"], true);
}

#[test]
fn a_model_goes_back_to_its_earlier_id() {
    let muster = Muster::new();
    let server = MockModel::new(|request, _| model_reply(json!({"by": request["model"]})));
    for id in ["small", "large"] {
        let flags = format!("--base-url {} --model {id} --replace", server.url);
        muster.run(&format!("models add m {flags}")).exits(0);
    }
    muster.run("models rollback m").exits(0).stdout_has("small");
    let task = muster.run_step("model: m, send: hi, expect: { type: object }");
    assert_eq!(task.exits(0).json()["result"]["s"]["by"], "small");
    muster.run("models history m").stdout_has("large");
}

#[test]
fn a_promotion_and_its_rollback_keep_each_limit_that_the_canary_lacks() {
    let muster = Muster::new();
    let (old, new) = (version("1.0.0"), version("2.0.0"));
    replace(&muster, &old, "--rate 5/s --max-concurrent 9");
    replace(&muster, &new, "--canary 10% --max-concurrent 2");
    for command in ["agents promote a", "agents rollback a"] {
        muster.run(command).exits(0);
        let agent = show(&muster);
        assert_eq!(agent["rate"], "5/s", "{command}");
        assert_eq!(agent["maxConcurrent"], 2, "{command}");
    }
}

#[test]
fn ending_a_canary_with_move_running_moves_tasks_off_every_other_version() {
    let muster = Muster::new();
    let agents = ["1.0.0", "2.0.0", "3.0.0"].map(version);
    for (agent, flags) in agents.iter().zip(["", "", "--canary 10%"]) {
        replace(&muster, agent, flags);
    }
    muster.run("agents rollback a --move-running").exits(0);
    let agent = show(&muster);
    let stands = [0, 1, 2].map(|index| agent["versions"][index]["stands"] == true);
    assert_eq!(stands, [false, true, false]);
}

#[test]
fn moving_tasks_to_the_present_version_does_not_clear_its_drift() {
    let muster = Muster::new();
    let (old, new) = (version("1.0.0"), version("2.0.0"));
    replace(&muster, &old, "");
    replace(&muster, &new, "");
    new.change_card(json!({"version": "3.0.0"}));
    muster.run("agents check a").exits(1);

    muster
        .run("agents rollback a --to 2 --move-running")
        .exits(0);
    let agent = show(&muster);
    assert!(agent["driftedAt"].is_string());
    assert_eq!(agent["versions"][0]["stands"], false);
}

#[test]
fn a_digest_that_two_revisions_share_is_refused() {
    let muster = Muster::new();
    let server = MockModel::new(|_, _| model_reply(json!({})));
    for seed in [1, 2] {
        let flags = format!("--base-url {} --model x --option seed={seed}", server.url);
        muster
            .run(&format!("models add m {flags} --replace"))
            .exits(0);
    }
    let history = muster.run("models history m --json").json();
    let digest = history["changes"][0]["digest"].as_str().unwrap();
    let refused = muster.run(&format!("models rollback m --to {digest}"));
    refused.exits(1).stderr_has("revisions 1 and 2");
}
