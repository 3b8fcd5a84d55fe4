//! Callers' keys: what they allow, their quotas, and their end.

use crate::agents::drift::gated;
use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;

fn asking(plan: &str, id: &str) -> Value {
    let mut params = message(id, json!({}));
    params["message"]["metadata"] = json!({"skillId": plan});
    params
}

#[test]
fn the_first_key_closes_the_door_for_good_and_the_card_says_so() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: '${{ task.caller }}' } }");
    muster
        .run("serve --listen 0.0.0.0:0")
        .exits(2)
        .stderr_has("muster keys create");
    let server = muster.serve("");
    let requirements = || {
        server
            .get(agent_card::WELL_KNOWN_PATH, &[])
            .1
            .parse::<Value>()
            .unwrap()["securityRequirements"]
            .take()
    };
    let caller = |token: &str| {
        server.call_as(token, "SendMessage", asking("p", "m")).1["task"]["artifacts"][0]["parts"][0]
            ["data"]["s"]
            .take()
    };
    assert_eq!(
        (caller("for-a-gateway"), requirements()),
        (json!("anonymous"), Value::Null)
    );

    let token = muster.key("alice");
    assert!(!token.contains(char::is_whitespace) && !muster.stored().contains(&token));
    assert!(
        !muster.run("keys list --json").stdout.contains(&token)
            && !muster.run("ledger export").stdout.contains(&token)
    );
    assert_eq!(
        (caller(&token), caller(&muster.key("bob"))),
        (json!("alice"), json!("bob"))
    );
    assert!(requirements()[0]["schemes"]["bearer"].is_object());
    for name in ["alice", "bob"] {
        muster.run(&format!("keys revoke {name}")).exits(0);
    }
    assert_eq!(server.call("ListTasks", json!({}))["code"], 401);
}

#[test]
fn wrong_keys_are_refused_with_the_mend() {
    let mut muster = Muster::new();
    let token = muster.key("alice --expires 2999-01-01");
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
    let (alice, bob, server) = (
        muster.key("alice --plan p"),
        muster.key("bob --no-dedupe"),
        muster.serve(""),
    );
    let (status, refusal) = server.call_as(&alice, "SendMessage", asking("q", "m"));
    assert_eq!(
        (status, &refusal["message"]),
        (403, &json!("`alice` may not run plan `q`, only `p`"))
    );
    assert_eq!(
        column(
            &server.call_as(&alice, "GetExtendedAgentCard", json!({})).1["skills"],
            "id"
        ),
        json!(["p"])
    );

    let turns = |token, id| {
        let mut params = asking("p", id);
        params["message"]["contextId"] = "shared".into();
        server.call_as(token, "SendMessage", params).1["task"]["artifacts"][0]["parts"][0]["data"]["s"].take()
    };
    assert_eq!(
        [
            turns(&alice, "1"),
            turns(&alice, "2"),
            turns(&alice, "2"),
            turns(&bob, "2"),
            turns(&bob, "2")
        ],
        [0, 1, 1, 0, 1]
    );
}

#[test]
fn quotas_refuse_new_tasks_but_no_repeat_and_hold_under_a_race_and_a_restart() {
    let (muster, (agent, gate)) = (Muster::new(), gated());
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let (rated, bounded) = (
        muster.key("rated --rate 2/hour"),
        muster.key("bounded --max-concurrent 3"),
    );
    let send = |server: &Server, token: &str, id: usize| {
        server
            .call_as(
                token,
                "SendMessage",
                without_waiting(asking("p", &id.to_string())),
            )
            .0
    };
    let server = muster.serve("");
    assert_eq!(
        [1, 1, 1, 2, 3, 2].map(|id| send(&server, &rated, id)),
        [200, 200, 200, 200, 429, 200]
    );
    for (dialect, path) in [
        (a2a_types::Dialect::JsonRpc, "/a2a"),
        (a2a_types::Dialect::HttpJson, "/a2a"),
        (a2a_types::Dialect::Grpc, ""),
    ] {
        let client = a2a_client::Client::speaking(
            dialect,
            &Default::default(),
            format!("{}{path}", server.url).parse().unwrap(),
        );
        let client = client
            .unwrap()
            .with_bearer(a2a_client::Bearer::new(&rated).unwrap());
        let refusal = RUNTIME
            .block_on(client.send_message(&serde_json::from_value(asking("p", "more")).unwrap()))
            .unwrap_err();
        assert!(
            matches!(refusal, a2a_client::CallError::Busy { status: 429, retry_after: Some(wait) } if wait.as_secs() > 600),
            "{refusal}"
        );
    }

    let statuses: Vec<_> = std::thread::scope(|scope| {
        let (server, bounded) = (&server, &bounded);
        let racers: Vec<_> = (0..16)
            .map(|id| scope.spawn(move || send(server, bounded, id)))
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
    assert_eq!(send(&server, &bounded, 16), 429);
    gate.store(true, Relaxed);
    until(|| send(&server, &bounded, 16) == 200);
}

#[test]
fn revoking_a_key_or_disabling_an_agent_stops_further_attempts_but_no_undo() {
    for (words, why) in [
        ("keys revoke alice", Some("has been revoked")),
        (
            "keys create alice --replace --plan other",
            Some("may no longer run"),
        ),
        ("agents disable next", Some("is disabled")),
        ("keys create alice --replace", None),
    ] {
        let (muster, (first, gate), next, undo) =
            (Muster::new(), gated(), Mock::answering(), Mock::answering());
        [("first", &first), ("next", &next), ("undo", &undo)]
            .iter()
            .for_each(|(name, mock)| muster.add_agent(name, &mock.url));
        let steps = "s: { agent: first, expect: any, compensate: { agent: undo, expect: any } }, t: { agent: next, expect: any, needs: s }";
        muster.add_plan("p", &format!("steps: {{ {steps} }}"));
        let (token, server) = (muster.key("alice"), muster.serve(""));
        std::thread::scope(|scope| {
            let stream = scope.spawn(|| {
                let bearer = format!("Bearer {token}");
                post(
                    &format!("{}/a2a", server.url),
                    &[("authorization", &bearer)],
                    envelope("SendStreamingMessage", asking("p", "m")),
                )
                .1
            });
            muster.task_once(acknowledged(1));
            muster.run(words).exits(0);
            gate.store(true, Relaxed);
            assert_eq!(
                stream.join().unwrap().contains("revoked or replaced"),
                words.starts_with("keys"),
                "{words}"
            );
        });
        let task = muster.task_once(|task| task["report"]["settled"] == true);
        assert_eq!(
            (next.calls("").len(), undo.calls("").len()),
            if why.is_some() { (0, 1) } else { (1, 0) },
            "{words}"
        );
        assert!(
            task["status"]
                .as_str()
                .unwrap()
                .contains(why.unwrap_or("Complete")),
            "{task}"
        );
    }
}
