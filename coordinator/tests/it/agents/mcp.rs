//! MCP, in both directions, against the official SDKs.

use crate::support::chat::{MockModel, prompt_data};
use crate::support::harness::*;
use crate::support::mock::error_code;
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use peers::Sdk;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

const SDKS: [Sdk; 2] = [Sdk::Python, Sdk::JavaScript];

/// Registers the SDK's MCP server as `t`, as a program that Muster starts and talks to over stdio.
fn add_program(muster: &Muster, sdk: Sdk, flags: &str) -> Output {
    let command = sdk.mcp_stdio_command().unwrap();
    // Muster runs with no `PATH`, so it needs the program's full path.
    let program = which::which(&command[0]).unwrap();
    let mut args = vec!["tools", "add", "t"];
    args.extend(flags.split_whitespace());
    args.extend(["--", program.to_str().unwrap()]);
    args.extend(command[1..].iter().map(String::as_str));
    muster.run_args(&args)
}

/// Runs `test` with each SDK's server, over stdio and then over HTTP. It is registered as `t`.
fn for_each_server(test: impl Fn(&Muster)) {
    for sdk in SDKS {
        for http_server in [None, Some(sdk.start_mcp_server().unwrap())] {
            println!("{sdk:?}, over HTTP: {}", http_server.is_some());
            let muster = Muster::new();
            let added = match &http_server {
                Some(server) => muster.run(&format!("tools add t --url {}", server.url)),
                None => add_program(&muster, sdk, ""),
            };
            added.exits(0);
            test(&muster);
        }
    }
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn tools_are_called_checked_canceled_and_never_repeated_on_their_own_word() {
    for_each_server(|muster| {
        muster
            .run("agents check t")
            .exits(0)
            .stdout_has("unchanged");
        let all = muster
            .run_step("tool: t/add, for_each: [1, 2, 3], send: { a: '${{ item }}', b: 10 }")
            .exits(0)
            .json();
        assert_eq!(column(&all["result"]["s"], "sum"), json!([11, 12, 13]));
        let wrong = muster
            .run_step("tool: t/add, send: { a: one, b: 2 }")
            .exits(1)
            .stdout_has("was not sent")
            .json();
        assert_eq!(wrong["children"][0]["attempts"], 0);
        muster
            .run_step("tool: t/add, send: { a: 1, b: 2 }, check: '${{ result.sum == 4 }}'")
            .exits(1)
            .stdout_has("invalid");
        muster
            .run_step("tool: t/fail, send: {}, expect: any")
            .exits(1)
            .stdout_has("the shelf is empty");
        muster
            .run_step("tool: t/ad, send: {}")
            .exits(2)
            .stdout_has("did you mean `add`");

        // The tools `wait` and `crash` write what they do to this file.
        let file = muster.path("trace");
        let server = muster.serve("");
        let read = || std::fs::read_to_string(&file).unwrap_or_default();
        muster.add_plan(
            "wait",
            &format!("steps: {{ s: {{ tool: t/wait, send: {{ path: {file:?} }}, expect: any }} }}"),
        );
        let id = server.start_task(json!({}));
        wait_until(|| read() == "started");
        server.call("CancelTask", json!({"id": id}));
        wait_until(|| read() == "canceled" && is_settled(&muster.show_task(&id)));
        assert_eq!(
            column(&muster.show_task(&id)["report"]["unresolved"], "agent"),
            json!(["t"])
        );

        // A crash leaves the call in doubt, so it is not repeated, in spite of `retry`.
        let crashed = muster
            .run_step(&format!(
                "tool: t/crash, send: {{ path: {file:?} }}, expect: any, retry: 3"
            ))
            .exits(1)
            .json();
        assert_eq!(crashed["report"]["reason"], "unknown_outcome");
        assert_eq!(read().matches("ran").count(), 1);
    });
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn a_program_has_only_the_variables_and_the_tools_that_were_named_and_its_drift_is_caught() {
    for sdk in SDKS {
        let mut muster = Muster::new();
        muster.env.extend([
            ("API_TOKEN", "a-secret-of-its-own".into()),
            ("UNRELATED", "1".into()),
        ]);
        add_program(&muster, sdk, "--allow absent")
            .exits(2)
            .stderr_has("no tool `absent`");
        add_program(&muster, sdk, "--env API_TOKEN=hush")
            .exits(2)
            .stderr_has("would be stored");
        add_program(
            &muster,
            sdk,
            "--allow add --allow env --env API_TOKEN --env MODE=test",
        )
        .exits(0);
        let task = muster
            .run_step("tool: t/env, send: {}, expect: text")
            .exits(0)
            .json();
        let variables = task["result"]["s"].as_str().unwrap();
        // Python sets `LC_CTYPE` for itself.
        assert_eq!(
            variables.replace("LC_CTYPE ", ""),
            "API_TOKEN MODE [redacted]"
        );
        muster
            .run_step("tool: t/fail, send: {}, expect: any")
            .exits(2)
            .stdout_has("not one of those that are allowed");

        let model = MockModel::with_replies([
            json!({"next": "call", "name": "s", "call": {"tool": "t/env", "send": {}}}),
        ]);
        model.add_to(&muster, "m");
        muster
            .run("run --goal Add --model m --mode step --among t/add")
            .exits(1)
            .stderr_has("not one of those that are allowed");
        let briefing = prompt_data(&model.requests()[0]);
        assert_eq!(column(&briefing["catalogue"], "tool"), json!(["t/add"]));

        let add = || muster.run_step("tool: t/add, send: { a: 1, b: 2, c: 3 }");
        // When the file `changed` exists, the server's `add` has a third parameter.
        muster
            .write("changed", "")
            .run_step("tool: t/add, send: { a: 1, b: 2 }")
            .exits(1)
            .stdout_has("no longer as it was pinned");
        muster
            .run("agents diff t")
            .stdout_has("properties.c is new");
        muster
            .run_step("tool: t/env, send: {}, expect: text, on_unavailable: fail")
            .exits(1)
            .stdout_has("has drifted");
        muster.run("agents approve t").exits(0);
        assert_eq!(add().exits(0).json()["result"]["s"]["sum"], 6);

        add_program(&muster, sdk, "--replace --approval-role boss").exits(0);
        assert_eq!(add().exits(3).json()["children"][0]["attempts"], 0);
    }
}

#[test]
fn only_the_local_operator_adds_a_program_and_one_that_fails_says_why() {
    let muster = Muster::new();
    muster.write("ran.sh", "echo no such module >&2; : > ran");
    let _server = muster.serve("");
    let command = "tools add t -- /bin/sh ran.sh";
    muster
        .run_as(&muster.create_key("ops --role operator"), command)
        .exits(2)
        .stderr_has("only the local operator");
    assert!(!muster.path("ran").exists());
    muster.run(command).exits(1).stderr_has("no such module");
    assert_eq!(muster.run("tools list --json").json(), json!([]));
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn official_clients_call_plans_as_tools_under_their_keys() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "act",
        "description: Acts.\ninput: { type: object, required: [mode] }\n\
         steps: { s: { agent: chaos, expect: any } }",
    );
    muster.add_plan(
        "count",
        "steps: { s: { agent: text, expect: any } }\noutput: ${{ steps.s.result.words }}",
    );
    muster.add_plan("secret", "steps: { s: { value: 1 } }");
    let server = muster.serve("");
    let key = muster.create_key("ann --plan act --plan count");
    let calls = json!([
        ["count", {"input": "a b c"}],
        ["act", {"mode": "fail"}],
        ["act", {"mode": "ask"}],
        ["act", {}],
        ["secret", {"input": 1}],
    ]);
    for (sdk, version) in SDKS.into_iter().zip(["2026-07-28", "2025-11-25"]) {
        let call = |token: &str| {
            sdk.run(
                "tool_caller",
                &[&format!("{}/mcp", server.url), token, &calls.to_string()],
            )
        };
        assert!(call("wrong").is_err());
        let seen: Value = call(&key).unwrap();
        let tools = &seen["tools"];
        let results = &seen["results"];
        assert_eq!(seen["version"], version);
        assert_eq!(
            column(tools, "name"),
            json!(["act", "count", "_task_result"])
        );
        assert_eq!(tools[0]["inputSchema"]["required"], json!(["mode"]));
        assert_eq!(
            column(results, "isError"),
            json!([false, true, true, true, null]),
            "{seen}"
        );
        let content = column(results, "structuredContent");
        assert_eq!(content[0]["result"], 3);
        assert_eq!(content[1]["state"], "failed");
        assert_eq!(content[2]["state"], "input_required");
        assert!(results[3].to_string().contains("mode"));
        assert_contains(&results[4]["error"], "may not run");
        assert_eq!(muster.show_task(&content[0]["taskId"])["caller"], "ann");
    }
}

#[test]
fn a_caller_that_hangs_up_cancels_its_task_unless_it_named_its_message() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "slow",
        "steps: { s: { agent: chaos, send: { mode: slow, ms: 600000 }, expect: any } }",
    );
    let server = muster.serve("");
    // Starts a call in the background. Dropping the handle hangs up.
    let start_call = |message_id: Option<&str>| {
        let mut meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        if let Some(id) = message_id {
            meta["muster/messageId"] = json!(id);
        }
        let params = json!({"name": "slow", "arguments": {"input": 1}, "_meta": meta});
        let mut request = HTTP
            .post(format!("{}/mcp", server.url))
            .body(rpc_request("tools/call", params));
        let headers = [
            ("accept", "application/json, text/event-stream"),
            ("content-type", "application/json"),
            ("mcp-protocol-version", "2026-07-28"),
            ("mcp-method", "tools/call"),
            ("mcp-name", "slow"),
        ];
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let response = RUNTIME.spawn(async { request.send().await?.text().await });
        tokio_util::task::AbortOnDropHandle::new(response)
    };
    let states = || column(&muster.run("tasks list --json --oldest").json(), "state");

    // Two calls with one message id share a task, which outlives them both.
    let first = start_call(Some("kept"));
    let repeated = start_call(Some("kept"));
    wait_until(|| states() == json!(["working"]));
    drop(first);
    drop(repeated);

    let unnamed = start_call(None);
    wait_until(|| states() == json!(["working", "working"]));
    drop(unnamed);
    wait_until(|| states() == json!(["working", "canceled"]));
}

/// Starts an MCP server on a protocol version from before 2026, and returns its URL.
///
/// It lists its tools on two pages, and each tool misbehaves as its name says. The name of each
/// tool that is called is added to `calls`.
pub(crate) fn spawn_faulty_mcp_server(calls: Arc<Mutex<Vec<String>>>) -> String {
    let handle_request = move |Json(request): Json<Value>| async move {
        let respond = |key: &str, value: Value| {
            Json(json!({"jsonrpc": "2.0", "id": request["id"], key: value})).into_response()
        };
        let result = |value: Value| respond("result", value);
        let error =
            |code: i32, message: &str| respond("error", json!({"code": code, "message": message}));
        let tool = |name: &str| {
            json!({
                "name": name,
                "inputSchema": {"type": "object"},
                "outputSchema": {"type": "object", "required": ["n"]},
            })
        };

        let method = request["method"].as_str().unwrap();
        let name = request["params"]["name"].as_str().unwrap_or_default();
        let mut calls = calls.lock().unwrap();
        let is_first_call = !calls.iter().any(|earlier| earlier == name);
        if method == "tools/call" {
            calls.push(name.to_owned());
        }
        match (method, name) {
            ("initialize", _) => result(json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "a", "version": "1"},
            })),
            ("tools/list", _) if request["params"]["cursor"] == "more" => {
                let second_page = ["locked", "gateway", "picky", "broken"].map(tool);
                result(json!({"tools": second_page}))
            }
            ("tools/list", _) => {
                let first_page = ["busy", "wrong", "bare"].map(tool);
                result(json!({"tools": first_page, "nextCursor": "more"}))
            }
            (_, "busy") if is_first_call => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response()
            }
            (_, "busy") => result(json!({"content": [], "structuredContent": {"n": 1}})),
            (_, "wrong") => result(json!({
                "content": [],
                "structuredContent": {"quoting": "a-key-in-the-query"},
            })),
            (_, "bare") => result(json!({"content": [{"type": "text", "text": "{\"n\": 1}"}]})),
            (_, "locked") => {
                (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response()
            }
            (_, "gateway") => StatusCode::BAD_GATEWAY.into_response(),
            (_, "picky") => error(error_code::INVALID_PARAMS, "not so, a-key-in-the-query"),
            (_, "broken") => error(error_code::INTERNAL_ERROR, "it broke"),
            // A notification has no id, and gets no reply.
            _ if request["id"].is_null() => StatusCode::ACCEPTED.into_response(),
            _ => error(error_code::METHOD_NOT_FOUND, "no such method"),
        }
    };
    spawn_http_server(|_| axum::Router::new().route("/mcp", axum::routing::post(handle_request)))
        + "/mcp"
}

#[test]
fn pages_rate_limits_and_errors_each_mean_what_the_protocol_says() {
    let calls = Arc::<Mutex<Vec<String>>>::default();
    let mut muster = Muster::new();
    muster.env.push(("TOOL_KEY", "a-key-in-the-query".into()));
    let add = |url: &str| {
        muster.run(&format!(
            "tools add t --url {url} --api-key-env TOOL_KEY --api-key-in query"
        ))
    };
    // The listener is dropped at once, which leaves an address that refuses connections.
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let refused = add(&format!("http://{closed}/mcp"))
        .exits(1)
        .stderr_has("Connection refused");
    assert!(!refused.stderr.contains("a-key"));

    add(&spawn_faulty_mcp_server(Arc::clone(&calls))).exits(0);
    for (tool, outcome, sends, expected) in [
        ("busy", "accepted", 2, ""),
        ("wrong", "invalid", 1, "the tool's own schema at /n"),
        ("bare", "invalid", 1, "no structured content"),
        ("locked", "failed", 1, "check the credentials"),
        ("gateway", "unknown", 1, "502"),
        ("picky", "failed", 1, "not so, [redacted]"),
        ("broken", "failed", 1, "it broke"),
    ] {
        let task = muster
            .run_step(&format!("tool: t/{tool}, send: {{}}, expect: any"))
            .stdout_has(expected)
            .json();
        let called = calls.lock().unwrap().clone();
        let sent = called.iter().filter(|name| *name == tool).count();
        assert_eq!(
            task["children"][0]["outcome"],
            json!(outcome),
            "{tool}: {task}"
        );
        assert_eq!(sent, sends, "{tool}: {task}");
    }
    assert!(!muster.stored_text().contains("a-key-in-the-query"));
}

#[test]
fn a_call_has_the_limits_of_any_request_and_a_bad_message_id_is_not_ignored() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: 1 } }");
    let server = muster.serve("");
    let call = |input: Value, id: Value| {
        let params =
            json!({"name": "p", "arguments": {"input": input}, "_meta": {"muster/messageId": id}});
        let accept = [("accept", "application/json, text/event-stream")];
        post(
            &format!("{}/mcp", server.url),
            &accept,
            rpc_request("tools/call", params),
        )
    };
    let (status, _) = call(json!(vec![0; 1_000_001]), json!("k"));
    assert_eq!(status, 413);
    let (_, body) = call(json!(1), json!(5));
    assert!(body.contains("must be a string"));
    assert_eq!(muster.run("tasks list --json").json(), json!([]));
    let (_, body) = call(json!(1), json!("k"));
    assert!(body.contains("completed"));
}

#[test]
fn with_no_dedupe_an_anonymous_message_id_makes_a_new_task_each_time() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: 1 } }");
    let server = muster.serve("--no-dedupe");
    let params =
        json!({"name": "p", "arguments": {"input": 1}, "_meta": {"muster/messageId": "k"}});
    let accept = [("accept", "application/json, text/event-stream")];
    for _ in 0..2 {
        post(
            &format!("{}/mcp", server.url),
            &accept,
            rpc_request("tools/call", params.clone()),
        );
    }
    let states = column(&muster.run("tasks list --json").json(), "state");
    assert_eq!(states, json!(["completed", "completed"]));
}
