//! A replay sends nothing, stores nothing, and needs no agent.

use super::*;

/// Changes with any new record, claim or owner.
const LEDGER_SUM: &str = "SELECT sum(length) + sum(epoch) + (SELECT count(*) FROM records) \
                          + count(owner) FROM chains";

#[test]
fn it_sends_and_stores_nothing_with_or_without_a_server() {
    let (muster, agent, _) = with_tasks(["ink", "lamp"]);
    write_changed_plan(&muster, "message.text", r#"message.text + "s""#);
    let check = |expected_unfinished: u32| {
        let sum = muster.sql(LEDGER_SUM);
        let calls = agent.all_calls().len();
        let summary = report(&muster, "p", 0)["summary"].take();
        assert_eq!(summary["same"], 2);
        assert_eq!(summary["passedOver"]["unfinished"], expected_unfinished);
        assert_eq!(counts(&report(&muster, "new.yaml", 4)), [0, 0, 2]);
        assert_eq!(muster.sql(LEDGER_SUM), sum);
        assert_eq!(agent.all_calls().len(), calls);
    };
    let server = muster.serve("");
    check(0);

    // The server dies with a task under way, which any process could now take over.
    let mut params = without_waiting(message("m", json!(null)));
    params["message"]["parts"] = json!([{"text": "slow"}]);
    server.call("SendMessage", params);
    muster.wait_for_newest_task(has_remote_tasks(1));
    drop(server);
    // A command gives a poll that was on its way the time to arrive.
    muster.run("plans list").exits(0);
    let card_requests = agent.card_requests().len();
    check(1);
    assert_eq!(agent.card_requests().len(), card_requests);
}

#[test]
fn it_works_when_the_agent_has_drifted_or_been_disabled_or_removed() {
    let (muster, agent, _) = with_tasks(["ink"]);
    agent.change_card(json!({"version": "2.0.0", "skills": []}));
    for command in ["agents check", "agents disable a", "agents remove a"] {
        muster.run(command);
        for plan in ["p", "p.yaml"] {
            assert_eq!(counts(&report(&muster, plan, 0)), [1, 0, 0], "{command}");
        }
    }
    muster.run("plans check p.yaml").exits(1);
    muster
        .run("replay p.yaml")
        .stderr_has("warning: the plan could not be added now");
}

#[test]
fn the_api_streams_lines_to_operators_only() {
    let (muster, _, [id]) = with_tasks(["ink"]);
    let server = muster.serve("");
    let post = |token: &str, body: Value| {
        let bearer = format!("Bearer {token}");
        let headers = [("authorization", bearer.as_str())];
        server.request("POST", "/api/v1/replays", &headers, body.to_string())
    };
    let request = json!({"plan": {"name": "p"}, "tasks": {"filters": {"label": ["item=ink"]}}});
    let (status, _) = post(&muster.create_key("caller"), request.clone());
    assert_eq!(status, 403);

    let operator = muster.operator_token();
    let (status, body) = post(&operator, request);
    assert_eq!(status, 200);
    let lines: Vec<Value> = body.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines.len(), 3);
    assert_eq!(lines[0]["plan"]["name"], "p");
    assert_eq!(lines[1], json!({"task": {"id": id, "verdict": "same"}}));
    assert_eq!(lines[2]["summary"]["same"], 1);

    for tasks in [
        json!({"filters": {"oldest": true}}),
        json!({"ids": [id], "filters": {"state": "failed"}}),
        json!({"ids": vec![&id; 1001]}),
        json!({"limit": 0}),
    ] {
        let (status, body) = post(&operator, json!({"plan": {"name": "p"}, "tasks": tasks}));
        assert_eq!(status, 400, "{body}");
    }
}
