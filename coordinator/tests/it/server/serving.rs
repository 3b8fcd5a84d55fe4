//! The coordinator as an agent, and its safe defaults.

use crate::support::harness::*;
use futures::StreamExt;
use serde_json::{Value, json};
use std::os::unix::fs::PermissionsExt;

/// A plan that returns its input, and calls no agent.
const ECHO: &str = "steps: { s: { value: '${{ input }}' } }";

#[test]
fn thirty_callers_racing_with_one_message_id_get_one_task() {
    let (muster, samples) = Muster::with_samples();
    muster.add_plan("p", "steps: { s: { agent: chaos, expect: any } }");
    let server = muster.serve("");
    let start = std::sync::Barrier::new(30);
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
    for task in &tasks {
        assert_eq!(*task, tasks[0]);
        assert_eq!(task["status"]["state"], "TASK_STATE_COMPLETED");
    }
    let at_agent = call(&format!("{samples}/chaos/a2a"), "ListTasks", json!({}));
    assert_eq!(at_agent["totalSize"], 1);

    // The order of keys and the spelling of a number do not make the content different.
    let respelt = message("one", json!({"value": 1.0, "ms": 50}));
    assert_eq!(
        server.call("SendMessage", respelt)["task"]["id"],
        tasks[0]["id"]
    );
    let refusal = server.call("SendMessage", message("one", json!({"value": 2})));
    assert_eq!(refusal["code"], -32602, "{refusal}");
    let reason = refusal["message"].as_str().unwrap();
    assert!(reason.contains("other content"), "{refusal}");
    assert_eq!(server.call("ListTasks", json!({}))["totalSize"], 1);
}

#[test]
fn what_is_added_while_it_serves_is_usable_at_once() {
    let muster = Muster::new();
    let samples = spawn_http_server(sample_agents::router);
    let server = muster.serve("");
    assert_eq!(
        server.call("SendMessage", message("early", json!({})))["code"],
        -32602
    );
    muster.add_agent("chaos", &format!("{samples}/chaos"));
    muster.add_plan(
        "first",
        "description: Asks.\ninput: { properties: { value: { type: integer } } }\n\
         steps: { s: { agent: chaos, expect: any } }",
    );
    assert_eq!(
        server.call("SendMessage", message("a", json!({})))["task"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );
    let refusal = server.call("SendMessage", message("b", json!({"value": "x"})));
    assert_eq!(refusal["code"], -32602);
    assert_eq!(
        refusal["data"][0]["fieldViolations"][0]["field"],
        "input/value"
    );

    // With two plans, a message must name one.
    muster.add_plan("second", ECHO);
    let mut request = message("c", json!(7));
    let refusal = server.call("SendMessage", request.clone());
    let reason = refusal["message"].as_str().unwrap();
    assert!(reason.contains("`first`, `second`"));
    request["message"]["metadata"] = json!({"skillId": "second"});
    assert_eq!(
        server.call("SendMessage", request)["task"]["artifacts"][0]["parts"],
        json!([{"data": {"s": 7}}])
    );
    assert_eq!(server.call("ListTasks", json!({}))["totalSize"], 2);

    let card_at = |path: &str| {
        let (_, text) = server.get(&format!("{path}/.well-known/agent-card.json"), &[]);
        agent_card::read(&text).unwrap().card
    };
    let server_card = card_at("");
    let skills: Vec<_> = server_card.skills.iter().map(|skill| &skill.id).collect();
    assert_eq!(skills, ["first", "second"]);

    // Each plan is an agent of its own too, which lists only that plan's tasks.
    let plan_card = card_at("/plans/first");
    assert_eq!(plan_card.description, "Asks.");
    assert_eq!(
        plan_card.extension(REPORT_URI).unwrap().params["dedupes"],
        true
    );
    let plan_url = &plan_card.supported_interfaces[0].url;
    assert_eq!(call(plan_url, "ListTasks", json!({}))["totalSize"], 1);
}

#[test]
fn a_stream_reports_each_child_and_then_gives_the_result_and_the_report() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "p",
        "steps: { s: { agent: chaos, expect: any, for_each: [ok, fail], concurrency: 1, \
         require: any } }\ntext: one of two",
    );
    let server = muster.serve("");
    let (_, body) = post(
        &format!("{}/a2a", server.url),
        &[],
        rpc_request("SendStreamingMessage", message("m", json!({}))),
    );
    let events: Vec<Value> = body
        .lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .map(|data| data.parse::<Value>().unwrap()["result"].take())
        .collect();
    let [opening, first, second, result, last] = &events[..] else {
        panic!("{body}")
    };
    let status_text = |event: &Value| {
        let message = &event["statusUpdate"]["status"]["message"];
        message["parts"][0]["text"].as_str().unwrap().to_owned()
    };
    assert_eq!(opening["task"]["status"]["state"], "TASK_STATE_WORKING");
    assert_eq!(status_text(first), "s[0] (chaos) accepted");
    assert_eq!(
        status_text(second),
        "s[1] (chaos) failed: failed on request"
    );
    let artifact = &result["artifactUpdate"]["artifact"];
    assert_eq!(artifact["name"], "result");
    assert_eq!(artifact["parts"][1], json!({"text": "one of two"}));
    assert!(
        status_text(last).contains("Missing: s[1] \"fail\" failed"),
        "{last}"
    );

    let task = server.call("GetTask", json!({"id": opening["task"]["id"]}));
    assert_eq!(task["metadata"], last["statusUpdate"]["metadata"]);
    assert_eq!(task["status"], last["statusUpdate"]["status"]);
    assert_eq!(task["metadata"][REPORT_URI]["complete"], false);
    assert_eq!(task["history"][0]["messageId"], "m");
}

#[test]
fn subscribers_see_a_cancel_and_an_ended_task_takes_nothing_more() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", "steps: { s: { agent: chaos, expect: any } }");
    let server = muster.serve("");
    let slow = without_waiting(message("m", json!({"ms": 600_000})));
    let id = server.call("SendMessage", slow)["task"]["id"].take();
    let endpoint = format!("{}/a2a", server.url).parse().unwrap();
    let client = a2a_client::Client::new(&a2a_client::Http::default(), endpoint).unwrap();
    let request = a2a_types::SubscribeToTaskRequest {
        id: id.as_str().unwrap().into(),
    };
    let subscription = RUNTIME
        .block_on(client.subscribe_to_task(&request))
        .unwrap();
    // A second cancel is not an error.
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

    // A2A's codes: -32004 is an unsupported operation, -32002 a task that cannot be canceled, and
    // -32001 a task that is not found.
    let mut follow_up = message("n", json!({}));
    follow_up["message"]["taskId"] = id.clone();
    assert_eq!(server.call("SendMessage", follow_up)["code"], -32004);
    assert_eq!(
        server.call("SubscribeToTask", json!({"id": id}))["code"],
        -32004
    );
    let completed = server.call("SendMessage", message("o", json!({})))["task"]["id"].take();
    assert_eq!(
        server.call("CancelTask", json!({"id": completed}))["code"],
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
    // The first caller's task fails, since its input is 0.
    muster.add_plan("p", "steps: { s: { value: '${{ 1 / input }}' } }");
    let server = muster.serve("");
    let operators_task = muster.run("run p --json").json()["id"].take();
    let mut tasks = Vec::new();
    // The third task names no context, and so gets one of its own.
    for (n, context) in ["ours", "ours", "", "ours", "ours"].into_iter().enumerate() {
        let mut request = message(&format!("m{n}"), json!(n));
        request["message"]["contextId"] = context.into();
        tasks.push(server.call("SendMessage", request)["task"].take());
    }
    let ids_of = |indexes: &[usize]| -> Value {
        indexes
            .iter()
            .map(|index| tasks[*index]["id"].clone())
            .collect()
    };
    let list = |filter| server.call("ListTasks", filter);

    let first_page = list(json!({"contextId": "ours", "pageSize": 3}));
    let second_page =
        list(json!({"contextId": "ours", "pageSize": 3, "pageToken": first_page["nextPageToken"]}));
    assert_eq!(column(&first_page["tasks"], "id"), ids_of(&[4, 3, 1]));
    assert_eq!(column(&second_page["tasks"], "id"), ids_of(&[0]));
    assert_eq!(first_page["totalSize"], 4);
    assert_eq!(second_page["nextPageToken"], "");
    assert_eq!(first_page["tasks"][0].get("artifacts"), None);
    assert_eq!(
        column(&list(json!({"status": "TASK_STATE_FAILED"}))["tasks"], "id"),
        ids_of(&[0])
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

    // The caller cannot see the operator's task, but the operator sees all six.
    assert_eq!(
        server.call("GetTask", json!({"id": operators_task}))["code"],
        -32001
    );
    let all = muster.run("tasks list --json").json();
    assert_eq!(all.as_array().unwrap().len(), 6);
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
    let token_file = muster.folder.path().join(".muster/operator.token");
    let mode = std::fs::metadata(token_file).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    let card = "/.well-known/agent-card.json";
    let bearer = format!("Bearer {}", muster.operator_token());
    // A foreign `Host` or `Origin` is refused everywhere but at the health checks.
    for (path, (header, value), expected_status) in [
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
        let (status, _) = server.get(path, &[(header, value)]);
        assert_eq!(status, expected_status, "{path} with {header}");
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
    // The file has a byte order mark and CRLF. Its `listen` is invalid, but `--listen` overrides
    // it.
    let config = "\u{feff}listen = 'nowhere'\r\npublic-url = 'https://muster.example/v1/'\r\n\
                  no_dedupe = true\r\nallow_host = ['inside']";
    let server = muster
        .write("muster.toml", config)
        .serve("--config muster.toml");
    for host in ["muster.example", "inside:7420"] {
        let (_, card) = server.get("/.well-known/agent-card.json", &[("host", host)]);
        assert!(card.contains("https://muster.example/v1/a2a"), "{card}");
        assert!(!card.contains("dedupes"), "{card}");
    }
    // With `no_dedupe`, one message id makes two tasks.
    let first = server.call("SendMessage", message("reused", json!(1)))["task"]["id"].take();
    let second = server.call("SendMessage", message("reused", json!(2)))["task"]["id"].take();
    assert!(first.is_string() && second.is_string());
    assert_ne!(first, second);
}
