//! Plans that callers send with their messages.

use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};

#[test]
fn a_key_that_allows_it_runs_its_own_plan_under_the_rules_for_a_models_plan() {
    let muster = Muster::new();
    let allowed = Mock::answering();
    let vault = Mock::answering();
    muster.add_agent("a", &allowed.url);
    muster.add_agent("vault", &vault.url);
    muster.add_plan("stored", "steps: { s: { agent: vault, expect: any } }");
    muster.write("schema.json", "true");
    let server = muster.serve("");
    let send = |token: &str, message_id: &str, plan: &Value| {
        let mut params = message(message_id, json!({}));
        params["message"]["metadata"] = json!({REPORT_URI: {"plan": plan}});
        server.call_as(token, "SendMessage", params)
    };
    let plan_with_step = |step: Value| json!({"name": "mine", "steps": {"s": step}});
    let valid_plan = plan_with_step(json!({"agent": "a", "expect": "any"}));
    // Only a key with `--own-plans` may send a plan.
    assert_eq!(send("anonymous", "0", &valid_plan).0, 403);
    let peer = muster.create_key("peer --own-plans --may-call a --plan stored");
    let plain = muster.create_key("plain");
    assert_eq!(send(&plain, "0", &valid_plan).0, 403);

    let task = send(&peer, "1", &valid_plan).1["task"].take();
    assert_eq!(
        task["artifacts"][0]["parts"][0]["data"],
        json!({"s": 1}),
        "{task}"
    );
    // The same message again gets the same task.
    assert_eq!(send(&peer, "1", &valid_plan).1["task"]["id"], task["id"]);
    let as_yaml = json!("name: mine\nsteps: { s: { agent: a, expect: any } }");
    assert_eq!(
        send(&peer, "2", &as_yaml).1["task"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );

    for (plan, expected_error) in [
        (
            plan_with_step(json!({"agent": "vault", "expect": "any"})),
            "not in the catalogue",
        ),
        (
            plan_with_step(json!({"goal": {"model": "m", "text": "x", "among": "vault"}})),
            "not in the catalogue",
        ),
        (
            plan_with_step(json!({"plan": "stored"})),
            "may not use `plan`",
        ),
        (
            plan_with_step(json!({"agent": "a", "expect": "any", "idempotent": true})),
            "may not use `idempotent`",
        ),
        (
            plan_with_step(json!({"agent": "a", "expect": "schema.json"})),
            "it was not sent with the plan",
        ),
        (
            plan_with_step(json!({"agnet": "a"})),
            "did you mean `agent`",
        ),
        (
            json!({"name": "mine", "deadline": "48h", "steps": valid_plan["steps"]}),
            "over 24h",
        ),
        (
            json!({"name": "stored", "steps": valid_plan["steps"]}),
            "name of a stored plan",
        ),
    ] {
        let refusal = send(&peer, "3", &plan).1;
        assert_eq!(refusal["code"], -32602, "{refusal}");
        assert!(
            refusal["message"]
                .as_str()
                .unwrap()
                .contains(expected_error),
            "{refusal}"
        );
    }
    assert_eq!(allowed.calls("Send").len(), 2);
    assert_eq!(vault.calls("").len(), 0);
}
