//! Callers' keys: what they allow, their quotas, and their revocation.

use crate::support::harness::*;
use crate::support::mock::Mock;
use crate::support::mock::gated;
use a2a_client::{Bearer, CallError, Client, Http};
use a2a_types::Dialect;
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;

/// The parameters of a `SendMessage` that asks for `plan`.
fn message_for_plan(plan: &str, message_id: &str) -> Value {
    let mut params = message(message_id, json!({}));
    params["message"]["metadata"] = json!({"skillId": plan});
    params
}

/// Runs a task, and returns the result of its step `s`.
fn step_result(server: &Server, token: &str, params: Value) -> Value {
    let (_, mut response) = server.call_as(token, "SendMessage", params);
    response["task"]["artifacts"][0]["parts"][0]["data"]["s"].take()
}

#[test]
fn the_first_key_ends_anonymous_access_for_good_and_the_card_says_so() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: '${{ task.caller }}' } }");
    muster
        .run("serve --listen 0.0.0.0:0")
        .exits(2)
        .stderr_has("muster keys create");
    let server = muster.serve("");
    let security_requirements = || {
        let (_, card) = server.get(agent_card::WELL_KNOWN_PATH, &[]);
        card.parse::<Value>().unwrap()["securityRequirements"].take()
    };
    let caller_name = |token: &str| step_result(&server, token, message_for_plan("p", "m"));
    // While there is no key, a token is ignored.
    assert_eq!(caller_name("for-a-gateway"), "anonymous");
    assert_eq!(security_requirements(), Value::Null);

    let token = muster.create_key("alice");
    assert!(!token.contains(char::is_whitespace));
    assert!(!muster.stored_text().contains(&token));
    assert!(!muster.run("keys list --json").stdout.contains(&token));
    assert!(!muster.run("ledger export").stdout.contains(&token));
    assert_eq!(caller_name(&token), "alice");
    assert_eq!(caller_name(&muster.create_key("bob")), "bob");
    assert!(security_requirements()[0]["schemes"]["bearer"].is_object());
    for name in ["alice", "bob"] {
        muster.run(&format!("keys revoke {name}")).exits(0);
    }
    assert_eq!(server.call("ListTasks", json!({}))["code"], 401);
}

#[test]
fn wrong_keys_are_refused_with_the_fix() {
    let mut muster = Muster::new();
    let token = muster.create_key("alice --expires 2999-01-01");
    muster
        .run("keys create alice")
        .exits(1)
        .stderr_has("--replace");
    muster
        .run("keys create operator")
        .exits(2)
        .stderr_has("another name");
    muster
        .run("keys create b --role operator --plan p")
        .exits(2)
        .stderr_has("make two keys");
    muster
        .run("keys create b --expires 2001-01-01")
        .exits(2)
        .stderr_has("expired already");
    muster
        .run("keys create b --expires soon")
        .exits(2)
        .stderr_has("not a duration");
    muster
        .run("keys revoke alise")
        .exits(2)
        .stderr_has("did you mean `alice`");
    muster.env.push(("MUSTER_TOKEN", token));
    muster
        .run("keys create b --role operator")
        .exits(2)
        .stderr_has("does not hold the role `operator`");
}

#[test]
fn a_key_runs_only_its_plans_and_sees_only_its_own_contexts() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: '${{ size(history) }}' } }");
    muster.add_plan("q", "steps: { s: { value: 1 } }");
    let alice = muster.create_key("alice --plan p");
    let bob = muster.create_key("bob --no-dedupe");
    let server = muster.serve("");
    let (status, refusal) = server.call_as(&alice, "SendMessage", message_for_plan("q", "m"));
    assert_eq!(status, 403);
    assert_eq!(refusal["message"], "`alice` may not run plan `q`, only `p`");
    let (_, card) = server.call_as(&alice, "GetExtendedAgentCard", json!({}));
    assert_eq!(column(&card["skills"], "id"), json!(["p"]));

    let earlier_turns = |token: &str, message_id: &str| {
        let mut params = message_for_plan("p", message_id);
        params["message"]["contextId"] = "shared".into();
        step_result(&server, token, params)
    };
    assert_eq!(earlier_turns(&alice, "1"), 0);
    assert_eq!(earlier_turns(&alice, "2"), 1);
    // A repeated message id gets the same task.
    assert_eq!(earlier_turns(&alice, "2"), 1);
    // Bob sees none of Alice's turns. His key does not dedupe, so his repeat is a new turn.
    assert_eq!(earlier_turns(&bob, "2"), 0);
    assert_eq!(earlier_turns(&bob, "2"), 1);
}

#[test]
fn quotas_refuse_new_tasks_but_no_repeat_and_hold_under_a_race_and_a_restart() {
    let muster = Muster::new();
    let (agent, may_finish) = gated();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let rate_limited = muster.create_key("rated --rate 2/hour");
    let three_at_once = muster.create_key("bounded --max-concurrent 3");
    let send = |server: &Server, token: &str, id: usize| {
        let params = without_waiting(message_for_plan("p", &id.to_string()));
        let (status, _) = server.call_as(token, "SendMessage", params);
        status
    };
    let server = muster.serve("");
    // Only the third distinct message is over the rate.
    assert_eq!(
        [1, 1, 1, 2, 3, 2].map(|id| send(&server, &rate_limited, id)),
        [200, 200, 200, 200, 429, 200]
    );
    for (dialect, path) in [
        (Dialect::JsonRpc, "/a2a"),
        (Dialect::HttpJson, "/a2a"),
        (Dialect::Grpc, ""),
    ] {
        let endpoint = format!("{}{path}", server.url).parse().unwrap();
        let client = Client::speaking(dialect, &Http::default(), endpoint)
            .unwrap()
            .with_bearer(Bearer::new(&rate_limited).unwrap());
        let request = serde_json::from_value(message_for_plan("p", "more")).unwrap();
        let refusal = RUNTIME.block_on(client.send_message(&request)).unwrap_err();
        let CallError::Busy {
            status: 429,
            retry_after: Some(wait),
        } = &refusal
        else {
            panic!("{refusal}")
        };
        assert!(wait.as_secs() > 600, "{refusal}");
    }

    let statuses: Vec<_> = std::thread::scope(|scope| {
        let server = &server;
        let three_at_once = &three_at_once;
        let racers: Vec<_> = (0..16)
            .map(|id| scope.spawn(move || send(server, three_at_once, id)))
            .collect();
        racers
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect()
    });
    assert_eq!(
        statuses.iter().filter(|status| **status == 200).count(),
        3,
        "{statuses:?}"
    );
    drop(server);
    let server = muster.serve("");
    assert_eq!(send(&server, &three_at_once, 16), 429);
    may_finish.store(true, Relaxed);
    wait_until(|| send(&server, &three_at_once, 16) == 200);
}

#[test]
fn revoking_a_key_or_disabling_an_agent_stops_further_attempts_but_no_undo() {
    // Each command runs while the first step works. A reason of `None` means the task goes on.
    for (command, stop_reason) in [
        ("keys revoke alice", Some("has been revoked")),
        (
            "keys create alice --replace --plan other",
            Some("may no longer run"),
        ),
        ("agents disable next", Some("is disabled")),
        ("keys create alice --replace", None),
    ] {
        let muster = Muster::new();
        let (first, may_finish) = gated();
        let next = Mock::answering();
        let undo = Mock::answering();
        muster.add_agent("first", &first.url);
        muster.add_agent("next", &next.url);
        muster.add_agent("undo", &undo.url);
        let steps = "s: { agent: first, expect: any, compensate: { agent: undo, expect: any } }, \
                     t: { agent: next, expect: any, needs: s }";
        muster.add_plan("p", &format!("steps: {{ {steps} }}"));
        let token = muster.create_key("alice");
        let server = muster.serve("");
        std::thread::scope(|scope| {
            let stream = scope.spawn(|| {
                let bearer = format!("Bearer {token}");
                let url = format!("{}/a2a", server.url);
                let request = rpc_request("SendStreamingMessage", message_for_plan("p", "m"));
                let (_, events) = post(&url, &[("authorization", &bearer)], request);
                events
            });
            muster.wait_for_newest_task(has_remote_tasks(1));
            muster.run(command).exits(0);
            may_finish.store(true, Relaxed);
            // A stream does not outlive the token that opened it.
            let was_cut_off = stream.join().unwrap().contains("revoked or replaced");
            assert_eq!(was_cut_off, command.starts_with("keys"), "{command}");
        });
        let task = muster.wait_for_newest_task(|task| task["report"]["settled"] == true);
        let is_stopped = stop_reason.is_some();
        assert_eq!(next.calls("").len(), usize::from(!is_stopped), "{command}");
        assert_eq!(undo.calls("").len(), usize::from(is_stopped), "{command}");
        let status = task["status"].as_str().unwrap();
        assert!(status.contains(stop_reason.unwrap_or("Complete")), "{task}");
    }
}
