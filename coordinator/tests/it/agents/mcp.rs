//! MCP, in both directions, against the official SDKs.

use crate::support::chat::Chat;
use crate::support::harness::*;
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use peers::Sdk;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

const SDKS: [Sdk; 2] = [Sdk::Python, Sdk::JavaScript];

fn add_program(muster: &Muster, sdk: Sdk, flags: &str) -> Output {
    let mut command = sdk.tools_command().unwrap();
    command[0] = which::which(&command[0])
        .unwrap()
        .to_str()
        .unwrap()
        .to_owned();
    let words = ["tools", "add", "t"]
        .into_iter()
        .chain(flags.split_whitespace())
        .chain(["--"]);
    muster
        .start_with(
            &words
                .chain(command.iter().map(String::as_str))
                .collect::<Vec<_>>(),
        )
        .finish()
}

/// Runs `test` with each SDK's server, on each transport. It is registered as `t`.
fn for_each_server(test: impl Fn(&Muster)) {
    for (sdk, server) in SDKS
        .into_iter()
        .flat_map(|sdk| [(sdk, None), (sdk, Some(sdk.tools().unwrap()))])
    {
        println!("{sdk:?}, over HTTP: {}", server.is_some());
        let muster = Muster::new();
        server
            .as_ref()
            .map_or_else(
                || add_program(&muster, sdk, ""),
                |server| muster.run(&format!("tools add t --url {}", server.url)),
            )
            .exits(0);
        test(&muster);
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

        let file = muster.folder.path().join("trace");
        let (server, read) = (muster.serve(""), || {
            std::fs::read_to_string(&file).unwrap_or_default()
        });
        muster.add_plan(
            "wait",
            &format!("steps: {{ s: {{ tool: t/wait, send: {{ path: {file:?} }}, expect: any }} }}"),
        );
        let id = server.call("SendMessage", without_waiting(message("1", json!({}))))["task"]["id"]
            .take();
        until(|| read() == "started");
        server.call("CancelTask", json!({"id": id}));
        until(|| read() == "canceled" && muster.show(&id)["report"]["settled"] == true);
        assert_eq!(
            column(&muster.show(&id)["report"]["unresolved"], "agent"),
            json!(["t"])
        );

        let crashed = muster
            .run_step(&format!(
                "tool: t/crash, send: {{ path: {file:?} }}, expect: any, retry: 3"
            ))
            .exits(1)
            .json();
        assert_eq!(
            (&crashed["report"]["reason"], read().matches("ran").count()),
            (&json!("unknown_outcome"), 1)
        );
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
        let env = muster
            .run_step("tool: t/env, send: {}, expect: text")
            .exits(0)
            .json()["result"]["s"]
            .take();
        // Python sets that one for itself.
        assert_eq!(
            env.as_str().unwrap().replace("LC_CTYPE ", ""),
            "API_TOKEN MODE [redacted]"
        );
        muster
            .run_step("tool: t/fail, send: {}, expect: any")
            .exits(2)
            .stdout_has("not one of those that are allowed");

        let model = Chat::saying([
            json!({"next": "call", "name": "s", "call": {"tool": "t/env", "send": {}}}),
        ]);
        model.add_to(&muster, "m");
        muster
            .run("run --goal Add --model m --mode step --among t/add")
            .exits(1)
            .stderr_has("not one of those that are allowed");
        assert_eq!(
            column(
                &crate::support::chat::data_in(&model.requests()[0])["catalogue"],
                "tool"
            ),
            json!(["t/add"])
        );

        let add = || muster.run_step("tool: t/add, send: { a: 1, b: 2, c: 3 }");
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
    let (_server, command) = (muster.serve(""), "tools add t -- /bin/sh ran.sh");
    muster
        .run_as(&muster.key("ops --role operator"), command)
        .exits(2)
        .stderr_has("only the local operator");
    assert!(!muster.folder.path().join("ran").exists());
    muster.run(command).exits(1).stderr_has("no such module");
    assert_eq!(muster.run("tools list --json").json(), json!([]));
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn official_clients_call_plans_as_tools_under_their_keys() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "act",
        "description: Acts.\ninput: { type: object, required: [mode] }\nsteps: { s: { agent: chaos, expect: any } }",
    );
    muster.add_plan(
        "count",
        "steps: { s: { agent: text, expect: any } }\noutput: ${{ steps.s.result.words }}",
    );
    muster.add_plan("secret", "steps: { s: { value: 1 } }");
    let (server, key) = (muster.serve(""), muster.key("ann --plan act --plan count"));
    let calls = json!([["count", {"input": "a b c"}], ["act", {"mode": "fail"}], ["act", {"mode": "ask"}], ["act", {}], ["secret", {"input": 1}]]);
    for (sdk, version) in SDKS.into_iter().zip(["2026-07-28", "2025-11-25"]) {
        let call = |token: &str| {
            sdk.run(
                "tool_caller",
                &[&format!("{}/mcp", server.url), token, &calls.to_string()],
            )
        };
        assert!(call("wrong").is_err());
        let seen: Value = call(&key).unwrap();
        let (tools, results) = (&seen["tools"], &seen["results"]);
        assert_eq!(
            json!([
                seen["version"],
                column(tools, "name"),
                tools[0]["inputSchema"]["required"]
            ]),
            json!([version, ["act", "count"], ["mode"]])
        );
        assert_eq!(
            column(results, "isError"),
            json!([false, true, true, true, null]),
            "{seen}"
        );
        let said = column(results, "structuredContent");
        assert_eq!(
            json!([said[0]["result"], said[1]["state"], said[2]["state"]]),
            json!([3, "failed", "input_required"])
        );
        assert!(
            results[3].to_string().contains("mode")
                && results[4]["error"]
                    .as_str()
                    .unwrap()
                    .contains("may not run")
        );
        assert_eq!(muster.show(&said[0]["taskId"])["caller"], "ann");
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
    let call = |named: Option<&str>| {
        let mut meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
        named
            .iter()
            .for_each(|id| meta["muster/messageId"] = json!(id));
        let request = HTTP.post(format!("{}/mcp", server.url)).body(envelope(
            "tools/call",
            json!({"name": "slow", "arguments": {"input": 1}, "_meta": meta}),
        ));
        let headers = [
            ("accept", "application/json, text/event-stream"),
            ("content-type", "application/json"),
            ("mcp-protocol-version", "2026-07-28"),
            ("mcp-method", "tools/call"),
            ("mcp-name", "slow"),
        ];
        let request = headers.into_iter().fold(request, |request, (name, value)| {
            request.header(name, value)
        });
        tokio_util::task::AbortOnDropHandle::new(
            RUNTIME.spawn(async { request.send().await?.text().await }),
        )
    };
    let states = || column(&muster.run("tasks list --json --oldest").json(), "state");
    let (first, again) = (call(Some("kept")), call(Some("kept")));
    until(|| states() == json!(["working"]));
    drop((first, again));
    let unnamed = call(None);
    until(|| states() == json!(["working", "working"]));
    drop(unnamed);
    until(|| states() == json!(["working", "canceled"]));
}

/// A server from before 2026, which lists its tools on two pages, and answers a call as the tool's name says.
pub(crate) fn awkward(calls: Arc<Mutex<Vec<String>>>) -> String {
    let answer = move |Json(request): Json<Value>| async move {
        let with = |key: &str, value: Value| {
            Json(json!({"jsonrpc": "2.0", "id": request["id"], key: value})).into_response()
        };
        let tool = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}, "outputSchema": {"type": "object", "required": ["n"]}});
        let name = request["params"]["name"].as_str().unwrap_or_default();
        let mut calls = calls.lock().unwrap();
        let is_first = !calls.iter().any(|earlier| earlier == name);
        calls.extend((request["method"] == "tools/call").then(|| name.to_owned()));
        match (request["method"].as_str().unwrap(), name) {
            ("initialize", _) => with(
                "result",
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}}),
            ),
            ("tools/list", _) if request["params"]["cursor"] == "more" => with(
                "result",
                json!({"tools": (["locked", "gateway", "picky", "broken"].map(tool))}),
            ),
            ("tools/list", _) => with(
                "result",
                json!({"tools": (["busy", "wrong", "bare"].map(tool)), "nextCursor": "more"}),
            ),
            (_, "busy") if is_first => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response()
            }
            (_, "busy") => with(
                "result",
                json!({"content": [], "structuredContent": {"n": 1}}),
            ),
            (_, "wrong") => with(
                "result",
                json!({"content": [], "structuredContent": {"quoting": "a-key-in-the-query"}}),
            ),
            (_, "bare") => with(
                "result",
                json!({"content": [{"type": "text", "text": "{\"n\": 1}"}]}),
            ),
            (_, "locked") => {
                (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response()
            }
            (_, "gateway") => StatusCode::BAD_GATEWAY.into_response(),
            (_, "picky") => with(
                "error",
                json!({"code": -32602, "message": "not so, a-key-in-the-query"}),
            ),
            (_, "broken") => with("error", json!({"code": -32603, "message": "it broke"})),
            _ if request["id"].is_null() => StatusCode::ACCEPTED.into_response(),
            _ => with(
                "error",
                json!({"code": -32601, "message": "no such method"}),
            ),
        }
    };
    host(|_| axum::Router::new().route("/mcp", axum::routing::post(answer))) + "/mcp"
}

#[test]
fn pages_rate_limits_and_errors_each_mean_what_the_protocol_says() {
    let (calls, mut muster) = (Arc::<Mutex<Vec<String>>>::default(), Muster::new());
    muster.env.push(("TOOL_KEY", "a-key-in-the-query".into()));
    let add = |url: &str| {
        muster.run(&format!(
            "tools add t --url {url} --api-key-env TOOL_KEY --api-key-in query"
        ))
    };
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    assert!(
        !add(&format!("http://{closed}/mcp"))
            .exits(1)
            .stderr_has("Connection refused")
            .stderr
            .contains("a-key")
    );
    add(&awkward(Arc::clone(&calls))).exits(0);
    for (tool, outcome, sends, words) in [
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
            .stdout_has(words)
            .json();
        let sent = calls
            .lock()
            .unwrap()
            .iter()
            .filter(|name| *name == tool)
            .count();
        assert_eq!(
            (&task["children"][0]["outcome"], sent),
            (&json!(outcome), sends),
            "{tool}: {task}"
        );
    }
    assert!(!muster.stored().contains("a-key-in-the-query"));
}

#[test]
fn a_call_has_the_limits_of_any_request_and_its_message_id_is_never_passed_over() {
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
            envelope("tools/call", params),
        )
    };
    assert_eq!(call(json!(vec![0; 1_000_001]), json!("k")).0, 413);
    assert!(call(json!(1), json!(5)).1.contains("must be a string"));
    assert_eq!(muster.run("tasks list --json").json(), json!([]));
    assert!(call(json!(1), json!("k")).1.contains("completed"));
}
