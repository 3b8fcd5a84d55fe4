//! The coordinator as an agent, and its safe defaults.

use crate::support::harness::*;
use serde_json::{Value, json};
use std::os::unix::fs::PermissionsExt;

const ECHO: &str = "steps: { s: { value: '${{ input }}' } }";

#[test]
fn thirty_callers_racing_with_one_message_id_get_one_task() {
    let (muster, samples) = Muster::with_samples();
    muster.add_plan("p", "steps: { s: { agent: chaos, expect: any } }");
    let (server, start) = (muster.serve(""), std::sync::Barrier::new(30));
    let tasks: Vec<Value> = std::thread::scope(|scope| {
        let race = || {
            start.wait();
            server.call("SendMessage", message("one", json!({"ms": 50, "value": 1})))["task"].take()
        };
        let callers: Vec<_> = (0..30).map(|_| scope.spawn(race)).collect();
        callers
            .into_iter()
            .map(|caller| caller.join().unwrap())
            .collect()
    });
    assert!(
        tasks
            .iter()
            .all(|task| *task == tasks[0] && task["status"]["state"] == "TASK_STATE_COMPLETED"),
        "{tasks:?}"
    );
    assert_eq!(
        call(&format!("{samples}/chaos/a2a"), "ListTasks", json!({}))["totalSize"],
        1
    );
    assert_eq!(
        server.call(
            "SendMessage",
            message("one", json!({"value": 1.0, "ms": 50}))
        )["task"]["id"],
        tasks[0]["id"]
    );
    let refusal = server.call("SendMessage", message("one", json!({"value": 2})));
    assert!(
        refusal["code"] == -32602
            && refusal["message"]
                .as_str()
                .unwrap()
                .contains("other content"),
        "{refusal}"
    );
    assert_eq!(server.call("ListTasks", json!({}))["totalSize"], 1);
}

#[test]
fn what_is_added_while_it_serves_is_usable_at_once() {
    let (muster, samples) = (Muster::new(), host(sample_agents::router));
    let server = muster.serve("");
    assert_eq!(
        server.call("SendMessage", message("early", json!({})))["code"],
        -32602
    );
    muster.add_agent("chaos", &format!("{samples}/chaos"));
    muster.add_plan("first", "description: Asks.\ninput: { properties: { value: { type: integer } } }\nsteps: { s: { agent: chaos, expect: any } }");
    assert_eq!(
        server.call("SendMessage", message("a", json!({})))["task"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );
    let refusal = server.call("SendMessage", message("b", json!({"value": "x"})));
    assert_eq!(
        (
            &refusal["code"],
            &refusal["data"][0]["fieldViolations"][0]["field"]
        ),
        (&json!(-32602), &json!("input/value"))
    );

    muster.add_plan("second", ECHO);
    let mut request = message("c", json!(7));
    assert!(
        server.call("SendMessage", request.clone())["message"]
            .as_str()
            .unwrap()
            .contains("`first`, `second`")
    );
    request["message"]["metadata"] = json!({"skillId": "second"});
    assert_eq!(
        server.call("SendMessage", request)["task"]["artifacts"][0]["parts"],
        json!([{"data": {"s": 7}}])
    );
    assert_eq!(server.call("ListTasks", json!({}))["totalSize"], 2);

    let card = |path: &str| {
        agent_card::read(
            &server
                .get(&format!("{path}/.well-known/agent-card.json"), &[])
                .1,
        )
        .unwrap()
        .card
    };
    assert_eq!(
        card("")
            .skills
            .iter()
            .map(|skill| &skill.id)
            .collect::<Vec<_>>(),
        ["first", "second"]
    );
    let own = card("/plans/first");
    assert_eq!(
        (
            own.description.as_str(),
            &own.extension(REPORT).unwrap().params["dedupes"]
        ),
        ("Asks.", &json!(true))
    );
    assert_eq!(
        call(&own.supported_interfaces[0].url, "ListTasks", json!({}))["totalSize"],
        1
    );
}

#[test]
fn a_stream_tells_of_each_child_and_then_gives_the_result_and_the_report() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", "steps: { s: { agent: chaos, expect: any, for_each: [ok, fail], concurrency: 1, require: any } }\ntext: one of two");
    let server = muster.serve("");
    let (_, body) = post(
        &format!("{}/a2a", server.url),
        &[],
        envelope("SendStreamingMessage", message("m", json!({}))),
    );
    let events: Vec<Value> = body
        .lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .map(|data| data.parse::<Value>().unwrap()["result"].take())
        .collect();
    let [opening, first, second, result, last] = &events[..] else {
        panic!("{body}")
    };
    let words = |event: &Value| {
        event["statusUpdate"]["status"]["message"]["parts"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(opening["task"]["status"]["state"], "TASK_STATE_WORKING");
    assert_eq!(
        [words(first), words(second)],
        [
            "s[0] (chaos) accepted",
            "s[1] (chaos) failed: failed on request"
        ]
    );
    let artifact = &result["artifactUpdate"]["artifact"];
    assert_eq!(
        (&artifact["name"], &artifact["parts"][1]),
        (&json!("result"), &json!({"text": "one of two"}))
    );
    assert!(
        words(last).contains("Missing: s[1] \"fail\" failed"),
        "{last}"
    );

    let task = server.call("GetTask", json!({"id": opening["task"]["id"]}));
    assert_eq!(
        (&task["metadata"], &task["status"]),
        (
            &last["statusUpdate"]["metadata"],
            &last["statusUpdate"]["status"]
        )
    );
    assert_eq!(
        (
            &task["metadata"][REPORT]["complete"],
            &task["history"][0]["messageId"]
        ),
        (&json!(false), &json!("m"))
    );
}

#[test]
fn subscribers_see_a_cancel_and_an_ended_task_takes_nothing_more() {
    use futures::StreamExt;
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", "steps: { s: { agent: chaos, expect: any } }");
    let server = muster.serve("");
    let id = server.call(
        "SendMessage",
        without_waiting(message("m", json!({"ms": 600_000}))),
    )["task"]["id"]
        .take();
    let client = a2a_client::Client::new(
        &a2a_client::Http::default(),
        format!("{}/a2a", server.url).parse().unwrap(),
    )
    .unwrap();
    let request = a2a_types::SubscribeToTaskRequest {
        id: id.as_str().unwrap().into(),
    };
    let subscription = RUNTIME
        .block_on(client.subscribe_to_task(&request))
        .unwrap();
    for _ in 0..2 {
        assert_eq!(
            server.call("CancelTask", json!({"id": id}))["status"]["state"],
            "TASK_STATE_CANCELED"
        );
    }
    let states: Vec<_> = RUNTIME.block_on(
        subscription
            .map(|event| event.unwrap().status().unwrap().state.to_string())
            .collect(),
    );
    assert_eq!(
        states,
        [
            "TASK_STATE_WORKING",
            "TASK_STATE_WORKING",
            "TASK_STATE_CANCELED"
        ]
    );

    let mut follow_up = message("n", json!({}));
    follow_up["message"]["taskId"] = id.clone();
    assert_eq!(server.call("SendMessage", follow_up)["code"], -32004);
    assert_eq!(
        server.call("SubscribeToTask", json!({"id": id}))["code"],
        -32004
    );
    let done = server.call("SendMessage", message("o", json!({})))["task"]["id"].take();
    assert_eq!(
        server.call("CancelTask", json!({"id": done}))["code"],
        -32002
    );
    assert_eq!(
        server.call("GetTask", json!({"id": "nothing"}))["code"],
        -32001
    );
}

#[test]
fn tasks_are_listed_by_filter_and_page_and_only_to_their_caller() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: '${{ 1 / input }}' } }");
    let server = muster.serve("");
    let operators = muster.run("run p --json").json()["id"].take();
    let send = |(n, context): (usize, &str)| {
        let mut request = message(&format!("m{n}"), json!(n));
        request["message"]["contextId"] = context.into();
        server.call("SendMessage", request)["task"].take()
    };
    let tasks: Vec<_> = ["ours", "ours", "", "ours", "ours"]
        .into_iter()
        .enumerate()
        .map(send)
        .collect();
    let ids = |which: &[usize]| json!(which.iter().map(|at| &tasks[*at]["id"]).collect::<Vec<_>>());
    let list = |filter| server.call("ListTasks", filter);

    let first = list(json!({"contextId": "ours", "pageSize": 3}));
    let second =
        list(json!({"contextId": "ours", "pageSize": 3, "pageToken": first["nextPageToken"]}));
    assert_eq!(
        (
            column(&first["tasks"], "id"),
            column(&second["tasks"], "id")
        ),
        (ids(&[4, 3, 1]), ids(&[0]))
    );
    assert_eq!(
        (
            &first["totalSize"],
            &second["nextPageToken"],
            first["tasks"][0].get("artifacts")
        ),
        (&json!(4), &json!(""), None)
    );
    assert_eq!(
        column(&list(json!({"status": "TASK_STATE_FAILED"}))["tasks"], "id"),
        ids(&[0])
    );
    let own_context = list(json!({"contextId": tasks[2]["contextId"], "includeArtifacts": true}));
    assert_eq!(
        column(&own_context["tasks"], "artifacts"),
        json!([tasks[2]["artifacts"]])
    );
    assert_eq!(
        list(json!({"statusTimestampAfter": tasks[0]["status"]["timestamp"]}))["totalSize"],
        5
    );
    assert_eq!(
        list(json!({"statusTimestampAfter": "2999-01-01T00:00:00Z"}))["totalSize"],
        0
    );
    assert_eq!(list(json!({"pageToken": "nonsense"}))["code"], -32602);

    assert_eq!(
        server.call("GetTask", json!({"id": operators}))["code"],
        -32001
    );
    assert_eq!(
        muster
            .run("tasks list --json")
            .json()
            .as_array()
            .unwrap()
            .len(),
        6
    );
}

#[test]
fn it_is_safe_by_default() {
    let muster = Muster::new();
    muster
        .run("serve --listen 0.0.0.0:0")
        .exits(2)
        .stderr_has("--allow-anonymous");
    let server = muster.serve("");
    muster
        .run("serve --listen 127.0.0.1:0 --database=")
        .exits(1)
        .stderr_has("running on .muster already");
    let token = muster.folder.path().join(".muster/operator.token");
    assert_eq!(
        std::fs::metadata(token).unwrap().permissions().mode() & 0o777,
        0o600
    );

    let (card, bearer) = (
        "/.well-known/agent-card.json",
        format!("Bearer {}", muster.token()),
    );
    for (path, header, status) in [
        (card, ("host", "localhost:1"), 200),
        (card, ("origin", server.url.as_str()), 200),
        (card, ("host", "rebound.example"), 403),
        (card, ("origin", "http://page.example"), 403),
        ("/a2a", ("origin", "null"), 403),
        ("/healthz", ("host", "rebound.example"), 200),
        ("/readyz", ("origin", "http://page.example"), 200),
        ("/api/v1/tasks", ("accept", "*/*"), 401),
        ("/api/v1/nothing", ("accept", "*/*"), 401),
        ("/api/v1/tasks", ("authorization", "Bearer wrong"), 401),
        ("/api/v1/tasks", ("authorization", bearer.as_str()), 200),
    ] {
        assert_eq!(
            server.get(path, &[header]).0,
            status,
            "{path} with {}",
            header.0
        );
    }
}

#[test]
fn the_configuration_file_is_read_and_flags_win() {
    let muster = Muster::new();
    muster.add_plan("p", ECHO);
    muster
        .write("typo.toml", "lisen = 'x'")
        .run("serve --config typo.toml")
        .exits(2)
        .stderr_has("line 1")
        .stderr_has("unknown field `lisen`");
    let config = "\u{feff}listen = 'nowhere'\r\npublic-url = 'https://muster.example/v1/'\r\nno_dedupe = true\r\nallow_host = ['inside']";
    let server = muster
        .write("muster.toml", config)
        .serve("--config muster.toml");
    for host in ["muster.example", "inside:7420"] {
        let (_, card) = server.get("/.well-known/agent-card.json", &[("host", host)]);
        assert!(
            card.contains("https://muster.example/v1/a2a") && !card.contains("dedupes"),
            "{card}"
        );
    }
    let [first, second] = [1, 2]
        .map(|n| server.call("SendMessage", message("reused", json!(n)))["task"]["id"].take());
    assert!(first.is_string() && second.is_string() && first != second);
}
