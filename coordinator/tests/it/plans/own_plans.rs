//! Plans that callers send with their messages.

use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};

#[test]
fn a_key_that_allows_it_runs_its_own_plan_within_a_models_bounds() {
    let (muster, allowed, vault) = (Muster::new(), Mock::answering(), Mock::answering());
    muster.add_agent("a", &allowed.url);
    muster.add_agent("vault", &vault.url);
    muster.add_plan("stored", "steps: { s: { agent: vault, expect: any } }");
    muster.write("schema.json", "true");
    let server = muster.serve("");
    let send = |token: &str, id: &str, plan: &Value| {
        let mut params = message(id, json!({}));
        params["message"]["metadata"] = json!({REPORT: {"plan": plan}});
        server.call_as(token, "SendMessage", params)
    };
    let with = |step: Value| json!({"name": "mine", "steps": {"s": step}});
    let sound = with(json!({"agent": "a", "expect": "any"}));
    assert_eq!(send("anonymous", "0", &sound).0, 403);
    let (peer, plain) = (
        muster.key("peer --own-plans --may-call a --plan stored"),
        muster.key("plain"),
    );
    assert_eq!(send(&plain, "0", &sound).0, 403);

    let task = send(&peer, "1", &sound).1["task"].take();
    assert_eq!(
        task["artifacts"][0]["parts"][0]["data"],
        json!({"s": 1}),
        "{task}"
    );
    assert_eq!(send(&peer, "1", &sound).1["task"]["id"], task["id"]);
    let as_yaml = json!("name: mine\nsteps: { s: { agent: a, expect: any } }");
    assert_eq!(
        send(&peer, "2", &as_yaml).1["task"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );

    for (plan, fault) in [
        (
            with(json!({"agent": "vault", "expect": "any"})),
            "not in the catalogue",
        ),
        (
            with(json!({"goal": {"model": "m", "text": "x", "among": "vault"}})),
            "not in the catalogue",
        ),
        (with(json!({"plan": "stored"})), "may not use `plan`"),
        (
            with(json!({"agent": "a", "expect": "any", "idempotent": true})),
            "may not use `idempotent`",
        ),
        (
            with(json!({"agent": "a", "expect": "schema.json"})),
            "it was not sent with the plan",
        ),
        (with(json!({"agnet": "a"})), "did you mean `agent`"),
        (
            json!({"name": "mine", "deadline": "48h", "steps": sound["steps"]}),
            "over 24h",
        ),
        (
            json!({"name": "stored", "steps": sound["steps"]}),
            "name of a stored plan",
        ),
    ] {
        let refusal = send(&peer, "3", &plan).1;
        assert!(
            refusal["code"] == -32602 && refusal["message"].as_str().unwrap().contains(fault),
            "{refusal}"
        );
    }
    assert_eq!([allowed.calls("Send").len(), vault.calls("").len()], [2, 0]);
}
