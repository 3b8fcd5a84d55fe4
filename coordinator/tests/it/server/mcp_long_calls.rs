//! Calls to `/mcp` that outlast a client's time-out: progress, and fetching a result later.

use crate::support::harness::*;
use crate::support::mock::{self, Mock};
use peers::Sdk;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// A Muster whose plan `p` has a child that ends at once, and a child that waits for the gate.
fn with_gated_plan() -> (Muster, Arc<AtomicBool>) {
    let muster = Muster::new();
    let (slow, gate) = mock::gated();
    muster.add_agent("quick", &Mock::answering().url);
    muster.add_agent("slow", &slow.url);
    muster.add_plan(
        "p",
        "steps: { first: { agent: quick, expect: any }, second: { agent: slow, expect: any } }",
    );
    (muster, gate)
}

/// A call whose response is being read. Dropping it hangs up.
struct ToolCall {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl ToolCall {
    fn start(server: &Server, key: &str, params: Value) -> Self {
        let request = HTTP
            .post(format!("{}/mcp", server.url))
            .bearer_auth(key)
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json")
            .body(rpc_request("tools/call", params));
        let response = RUNTIME.block_on(async { request.send().await }).unwrap();
        assert_eq!(response.status(), 200);
        Self {
            response,
            unread: Vec::new(),
        }
    }

    /// The next JSON-RPC message.
    fn next_message(&mut self) -> Value {
        loop {
            let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') else {
                let chunk = RUNTIME.block_on(self.response.chunk()).unwrap();
                self.unread.extend(chunk.expect("the stream has ended"));
                continue;
            };
            let line: Vec<_> = self.unread.drain(..=end).collect();
            if let Some(data) = line.strip_prefix(b"data:")
                && let Ok(message) = serde_json::from_slice(data)
            {
                return message;
            }
        }
    }

    /// The call's result, past any notifications.
    fn result(mut self) -> Value {
        loop {
            let mut message = self.next_message();
            if message.get("id").is_some() {
                return message["result"].take();
            }
        }
    }
}

fn run_plan() -> Value {
    json!({"name": "p", "arguments": {"input": 1}})
}

fn fetch_result(id: &Value) -> Value {
    json!({"name": "_task_result", "arguments": {"taskId": id}})
}

fn with_progress(mut params: Value) -> Value {
    params["_meta"] = json!({"progressToken": 7});
    params
}

#[test]
fn a_call_with_no_progress_token_returns_its_task_and_only_its_caller_fetches_the_result() {
    let (muster, gate) = with_gated_plan();
    let ann = muster.create_key("ann");
    let bob = muster.create_key("bob");
    let server = muster.serve("--mcp-wait 100ms");
    let call = |key: &str, params: Value| ToolCall::start(&server, key, params).result();

    let first = call(&ann, run_plan());
    let id = &first["structuredContent"]["taskId"];
    for result in [&first, &call(&ann, fetch_result(id))] {
        assert_eq!(result["isError"], true);
        assert_eq!(result["structuredContent"]["state"], "working");
        assert_contains(&result["content"][0]["text"], "still running");
        assert_contains(&result["content"][0]["text"], "_task_result");
    }

    let absent = json!(uuid::Uuid::now_v7().to_string());
    for (key, id, hint) in [
        (&bob, id, "you have no task"),
        (&ann, &absent, "you have no task"),
        (&ann, &json!("latest"), "need `taskId`"),
    ] {
        let refusal = call(key, fetch_result(id));
        assert_eq!(refusal["isError"], true);
        assert_contains(&refusal["content"][0]["text"], hint);
    }

    gate.store(true, SeqCst);
    let last = eventually(|| {
        Some(call(&ann, fetch_result(id))).filter(|result| result["isError"] == false)
    });
    let expected = json!({"first": 1, "second": 1});
    assert_eq!(last["structuredContent"]["result"], expected);
    let tasks = muster.run("tasks list --json").json();
    assert_eq!(column(&tasks, "id"), json!([id]));
}

#[test]
fn progress_names_the_task_at_once_tells_of_children_and_goes_on_past_the_wait() {
    let (muster, gate) = with_gated_plan();
    let key = muster.create_key("ann");
    let server = muster.serve("--mcp-wait 100ms");
    let mut call = ToolCall::start(&server, &key, with_progress(run_plan()));

    let first = call.next_message()["params"].take();
    let id = &first["_meta"]["muster/taskId"];
    assert_eq!(first["progressToken"], 7);
    assert_contains(&first["message"], id.as_str().unwrap());

    // One notification says that the quick child has ended, and the heartbeat then repeats it.
    let mut progress = first["progress"].as_f64().unwrap();
    let mut mentions = 0;
    wait_until(|| {
        let notification = call.next_message();
        assert_eq!(notification["method"], "notifications/progress");
        let params = &notification["params"];
        assert!(params["progress"].as_f64().unwrap() > progress);
        progress = params["progress"].as_f64().unwrap();
        mentions += usize::from(params["message"].as_str().unwrap().contains("accepted"));
        mentions == 3
    });

    // A client that gives up leaves the task running, and can wait for it again.
    drop(call);
    let mut again = ToolCall::start(&server, &key, with_progress(fetch_result(id)));
    assert_eq!(
        &again.next_message()["params"]["_meta"]["muster/taskId"],
        id
    );
    gate.store(true, SeqCst);
    assert_eq!(again.result()["structuredContent"]["state"], "completed");
}

#[test]
fn progress_stops_when_the_key_is_revoked() {
    let (muster, _gate) = with_gated_plan();
    let key = muster.create_key("ann");
    let server = muster.serve("--mcp-wait 100ms");
    let mut call = ToolCall::start(&server, &key, with_progress(run_plan()));
    call.next_message();
    muster.run("keys revoke ann").exits(0);
    assert_contains(&call.result()["content"][0]["text"], "revoked");
}

#[test]
fn another_muster_waits_for_a_long_plan_in_one_call() {
    let inner = Muster::new();
    let (slow, gate) = mock::gated();
    inner.add_agent("slow", &slow.url);
    inner.add_plan("p", "steps: { s: { agent: slow, expect: any } }");
    let server = inner.serve("--mcp-wait 100ms");
    let outer = Muster::new();
    outer
        .run(&format!("tools add t --url {}/mcp", server.url))
        .exits(0);
    let plan = "name: o\nsteps: { s: { tool: t/p, send: { input: 1 }, expect: any } }";
    let run = outer.write("o.yaml", plan).start("run o.yaml");

    // A call that began later, and asked for no progress, has run out of time.
    let task = inner.wait_for_newest_task(has_remote_tasks(1));
    let later = ToolCall::start(&server, &inner.operator_token(), fetch_result(&task["id"]));
    assert_eq!(later.result()["structuredContent"]["state"], "working");
    gate.store(true, SeqCst);
    assert_eq!(run.finish().exits(0).json()["s"]["result"], json!({"s": 1}));
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn official_clients_with_default_options_get_a_long_result() {
    for sdk in [Sdk::Python, Sdk::JavaScript] {
        let (muster, gate) = with_gated_plan();
        let key = muster.create_key("ann");
        let server = muster.serve("--mcp-wait 100ms");
        let call = |name: &str, arguments: Value| {
            let url = format!("{}/mcp", server.url);
            let calls = json!([[name, arguments]]).to_string();
            let mut seen = sdk.run("tool_caller", &[&url, &key, &calls]).unwrap();
            seen["results"][0]["structuredContent"].take()
        };
        let running = call("p", json!({"input": 1}));
        assert_eq!(running["state"], "working", "{sdk:?}");
        gate.store(true, SeqCst);
        muster.wait_for_task(&running["taskId"], has_ended);
        let ended = call("_task_result", json!({"taskId": running["taskId"]}));
        assert_eq!(ended["result"], json!({"first": 1, "second": 1}), "{sdk:?}");
    }
}

#[test]
fn the_question_of_an_ask_step_says_how_to_answer_it() {
    let muster = Muster::new();
    let plan = "steps: { s: { ask: 'How many?', expect: { type: integer } } }";
    muster.add_plan("p", plan);
    let ann = muster.create_key("ann");
    let server = muster.serve("");
    let asked = ToolCall::start(&server, &ann, run_plan()).result()["structuredContent"].take();
    let reply = format!("tasks reply {}", asked["taskId"].as_str().unwrap());
    for part in ["How many?", &reply, r#"{"type":"integer"}"#] {
        assert_contains(&asked["status"], part);
    }
    // The slow scan of parked tasks goes by this bit, and has no child to poll here.
    let scanned = "SELECT count(*) FROM chains WHERE needs & 32 <> 0";
    assert_eq!(muster.sql(scanned), "0");

    muster.run(&format!("{reply} 3")).exits(0);
    let ended = ToolCall::start(&server, &ann, fetch_result(&asked["taskId"])).result();
    assert_eq!(ended["structuredContent"]["result"], json!({"s": 3}));
}
