//! Bad input gets a clear error, while other tasks go on and nothing stored is lost.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::json;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::Ordering::SeqCst;

/// One byte more than the 40 MiB that a request, a file or an answer may have.
const OVER_THE_LIMIT: usize = (40 << 20) + 1;

/// Puts an overlong string in place of `"X"`. In a debug build, that is far quicker than
/// serialising one.
fn with_overlong_string(json: String) -> String {
    json.replace("\"X\"", &format!("\"{}\"", "x".repeat(OVER_THE_LIMIT)))
}

/// Runs `abuse` while a server has another task under way. That task must then finish as if nothing
/// had happened.
fn survives(abuse: impl FnOnce(&Muster, &Server)) {
    let muster = Muster::new();
    let (agent, gate) = gated();
    muster.add_agent("bystander", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: bystander, expect: any } }");
    let server = muster.serve("");
    let request = message("bystander", json!({}));
    server.call("SendMessage", without_waiting(request.clone()));
    abuse(&muster, &server);
    gate.store(true, SeqCst);
    // Sending the same message again waits for the same task.
    let task = server.call("SendMessage", request)["task"].take();
    assert_eq!(task["artifacts"][0]["parts"][0]["data"], json!({"s": 1}));
    assert_eq!(agent.calls("Send").len(), 1);
    muster.run("ledger verify").exits(0);
}

#[test]
fn malformed_and_oversized_requests_are_refused() {
    survives(|muster, server| {
        let nested = |depth: usize| {
            let lists = format!("{}{}", "[".repeat(depth), "]".repeat(depth));
            rpc_request("SendMessage", message("m", json!("X"))).replace("\"X\"", &lists)
        };
        let huge = || with_overlong_string(rpc_request("SendMessage", message("m", json!("X"))));
        for (body, status, expected) in [
            ("{\"jsonrpc\"".to_owned(), 200, "not valid JSON"),
            (
                rpc_request("SendMessage", json!({"message": {"parts": "text"}})),
                200,
                "message.parts: invalid type",
            ),
            (
                rpc_request("Launch", json!({})),
                200,
                "there is no method `Launch`",
            ),
            (nested(65), 200, "more than 64 levels"),
            (nested(100_000), 200, "nests too deeply"),
            (huge(), 413, "limit of 40 MiB"),
            (
                rpc_request("SendMessage", message("m", json!(vec![0; 1_000_001]))),
                413,
                "1000000 JSON values",
            ),
        ] {
            let (found, reply) = post(&server.a2a_url(), &[], body);
            assert_eq!(found, status, "{found} {reply}");
            assert!(reply.contains(expected), "{found} {reply}");
        }
        let bearer = format!("Bearer {}", muster.operator_token());
        let url = format!("{}/api/v1/tasks", server.url);
        for (body, status) in [("{".to_owned(), 400), (huge(), 413)] {
            let (found, _) = post(&url, &[("authorization", &bearer)], body);
            assert_eq!(found, status);
        }
        // The only task is the bystander's.
        assert_eq!(server.call("ListTasks", json!({}))["totalSize"], 1);
    });
}

#[test]
fn malformed_and_oversized_files_are_refused() {
    survives(|muster, _| {
        // A "billion laughs" file: each level is three aliases of the one before.
        let levels: String = (1..30)
            .map(|n| format!("l{n}: &l{n} [*l{0}, *l{0}, *l{0}]\n", n - 1))
            .collect();
        muster
            .write("bomb.yaml", format!("l0: &l0 [x]\n{levels}"))
            .run("plans add bomb.yaml")
            .exits(1)
            .stderr_has("aliases");
        muster
            .write("huge.json", vec![b' '; OVER_THE_LIMIT])
            .run("run p --input huge.json")
            .exits(2)
            .stderr_has("limit of 40 MiB");
        muster
            .write("broken.json", "{\n'a': 1}")
            .run("run p --input broken.json")
            .exits(2)
            .stderr_has("line 2");
        muster
            .write("latin.yaml", b"name: caf\xe9")
            .run("plans check latin.yaml")
            .exits(2)
            .stderr_has("line 1 is not UTF-8; save the file as that");
        // An expression that would take 100^5 steps.
        let list = format!("{:?}", [0; 100]);
        let runaway = format!(
            "value: '${{{{ {list}.all(a, {list}.all(b, {list}.all(c, {list}.all(d, {list}.all(e, \
             true))))) }}}}'"
        );
        let output = muster
            .run_step(&runaway)
            .exits(1)
            .stdout_has("passed the limit");
        assert_eq!(output.json()["report"]["reason"], "expression");
    });
}

#[test]
fn a_remote_ref_is_not_fetched() {
    let muster = Muster::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    for key in ["$ref", "$schema"] {
        let keys = format!(
            "value: 1, expect: {{ {key}: 'http://{}/schema.json' }}",
            listener.local_addr().unwrap()
        );
        muster
            .run_step(&keys)
            .exits(2)
            .stdout_has("nothing is fetched");
    }
    // Nobody has connected.
    assert_eq!(
        listener.accept().unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
}

/// A script whose answer breaks the limit that the message's text chooses.
fn oversized_answer(call: &Call) -> Response {
    let opening = stream::iter([rpc_result(json!({"task": task("t", "WORKING")}))]);
    let text_parts = |bytes: usize| json!([{"text": "x".repeat(bytes)}]);
    match call.subject() {
        "large" => {
            let result = rpc_result(json!({"task": completed_task("t", json!("X"))}));
            with_overlong_string(result.to_string()).into_response()
        }
        "deep" => {
            let nested = (0..100).fold(json!(1), |inner, _| json!([inner]));
            reply(call, completed_task("t", nested))
        }
        "many" => reply(call, completed_task("t", json!(vec![0; 1_000_001]))),
        // Two artifacts that grow for ever, by turns.
        "chunks" => {
            let updates = ["a", "b"].map(|id| {
                let artifact = json!({"artifactId": id, "parts": text_parts(1 << 18)});
                let update = json!({"taskId": "t", "append": true, "artifact": artifact});
                rpc_result(json!({"artifactUpdate": update}))
            });
            sse(opening.chain(stream::iter(updates).cycle()))
        }
        _ if call.method == "CancelTask" => reply(call, task("t", "CANCELED")),
        _ => reply(call, task("t", "WORKING")),
    }
}

#[test]
fn answers_that_are_too_large_too_deep_or_endless_are_invalid() {
    survives(|muster, _| {
        let agent = Mock::streaming(oversized_answer);
        muster.add_agent("a", &agent.url);
        for (text, expected, cancel) in [
            ("large", "40 MiB", None),
            ("deep", "64 levels", None),
            ("many", "JSON values", None),
            ("chunks", "40 MiB", Some("confirmed")),
        ] {
            let task = muster
                .run_step(&format!("agent: a, expect: any, send: {text}"))
                .exits(1)
                .stdout_has(expected)
                .json();
            assert_eq!(task["children"][0]["outcome"], "invalid", "{text}");
            assert_eq!(task["children"][0]["cancel"].as_str(), cancel, "{text}");
        }
    });
}

#[test]
fn stalled_clients_are_timed_out() {
    survives(|_, server| {
        // Sends the beginning of a request, and nothing more.
        let stall = |path: &str, rest: &str| {
            let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
            let beginning = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{rest}");
            socket.write_all(beginning.as_bytes()).unwrap();
            socket
        };
        let body = "Content-Length: 100\r\n\r\n{";
        let stalled = [
            stall("/a2a", body),
            stall("/mcp", body),
            stall("/a2a", "Content-Le"),
        ];
        assert_eq!(server.get_status("/readyz"), 200);
        let [of_a2a, of_mcp, in_the_headers] = stalled.map(|mut socket| {
            let mut reply = String::new();
            socket.read_to_string(&mut reply).unwrap();
            reply
        });
        for reply in [of_a2a, of_mcp] {
            assert!(reply.starts_with("HTTP/1.1 408"), "{reply}");
            assert!(reply.contains("stalled"), "{reply}");
        }
        assert_eq!(in_the_headers, "", "the connection is closed");
    });
}

#[test]
fn an_agents_text_puts_no_control_sequence_on_the_terminal() {
    // It would set the window's title, clear the screen, and reverse the direction of the text.
    const NASTY: &str = "a\u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}z";
    let card = json!({"name": NASTY, "version": NASTY, NASTY: 1, "capabilities": {}});
    let agent = Mock::with_card(card, |call| {
        if call.subject() == "good" {
            return reply(call, completed_task(NASTY, json!(NASTY)));
        }
        let mut failed = task(NASTY, "FAILED");
        failed["status"]["message"] = json!({"parts": [{"text": NASTY}]});
        reply(call, failed)
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [good, bad], \
                          require: any } }\noutput: ${{ steps.s.result[0] }}",
    );
    let task = muster.run("run p --json").exits(4).json();
    assert_eq!(task["result"], NASTY, "JSON output keeps the text exactly");
    let id = task_id(&task);
    let is_unsafe = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
    for command in [
        "run p",
        "run p --json",
        &format!("tasks show {id}"),
        &format!("tasks watch {id}"),
        &format!("ledger show {id}"),
        "ledger export",
        "agents list",
        "agents show a",
        &format!("card check {}", agent.url),
    ] {
        let output = muster.run(command).stdout_has("\\u001b]0;title");
        let printed = output.stdout + &output.stderr;
        assert!(!printed.contains(is_unsafe), "{command}: {printed:?}");
    }
}
