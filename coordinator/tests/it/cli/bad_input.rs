//! Bad input gets a clear error, while other tasks go on and nothing stored is lost.

use crate::support::harness::*;
use crate::support::mock::*;
use futures::{StreamExt, stream};
use serde_json::json;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const OVER_THE_LIMIT: usize = (16 << 20) + 1;

/// Does `abuse` to a server that has a task under way, which must then finish as if nothing had happened.
fn survives(abuse: impl FnOnce(&Muster, &Server)) {
    let (muster, open) = (Muster::new(), Arc::new(AtomicBool::new(false)));
    let is_open = Arc::clone(&open);
    let agent = Mock::polled(move |call| {
        reply(
            call,
            if is_open.load(SeqCst) {
                done("t", json!(1))
            } else {
                task("t", "WORKING")
            },
        )
    });
    muster.add_agent("bystander", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: bystander, expect: any } }");
    let (server, request) = (muster.serve(""), message("bystander", json!({})));
    server.call("SendMessage", without_waiting(request.clone()));
    abuse(&muster, &server);
    open.store(true, SeqCst);
    assert_eq!(
        server.call("SendMessage", request)["task"]["artifacts"][0]["parts"][0]["data"],
        json!({"s": 1})
    );
    assert_eq!(agent.calls("Send").len(), 1);
    muster.run("ledger verify").exits(0);
}

#[test]
fn wrong_requests() {
    survives(|muster, server| {
        let nested = |depth: usize| {
            envelope("SendMessage", message("m", json!("X"))).replace(
                "\"X\"",
                &format!("{}{}", "[".repeat(depth), "]".repeat(depth)),
            )
        };
        let huge = || {
            envelope(
                "SendMessage",
                message("m", json!("x".repeat(OVER_THE_LIMIT))),
            )
        };
        for (body, status, words) in [
            ("{\"jsonrpc\"".to_owned(), 200, "not valid JSON"),
            (
                envelope("SendMessage", json!({"message": {"parts": "text"}})),
                200,
                "message.parts: invalid type",
            ),
            (
                envelope("Launch", json!({})),
                200,
                "there is no method `Launch`",
            ),
            (nested(65), 200, "more than 64 levels"),
            (nested(100_000), 200, "nests too deeply"),
            (huge(), 413, "limit of 16 MiB"),
            (
                envelope("SendMessage", message("m", json!(vec![0; 1_000_001]))),
                413,
                "1000000 JSON values",
            ),
        ] {
            let (found, reply) = post(&format!("{}/a2a", server.url), &[], body);
            assert!(found == status && reply.contains(words), "{found} {reply}");
        }
        let bearer = format!("Bearer {}", muster.token());
        for (body, status) in [("{".to_owned(), 400), (huge(), 413)] {
            assert_eq!(
                post(
                    &format!("{}/api/v1/tasks", server.url),
                    &[("authorization", &bearer)],
                    body
                )
                .0,
                status
            );
        }
        assert_eq!(server.call("ListTasks", json!({}))["totalSize"], 1);
    });
}

#[test]
fn wrong_files() {
    survives(|muster, _| {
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
            .stderr_has("limit of 16 MiB");
        muster
            .write("broken.json", "{\n'a': 1}")
            .run("run p --input broken.json")
            .exits(2)
            .stderr_has("line 2");
        muster
            .write("latin.yaml", b"name: caf\xe9")
            .run("plans check latin.yaml")
            .exits(2)
            .stderr_has("not UTF-8");
        let list = format!("{:?}", [0; 100]);
        let runaway = format!(
            "value: '${{{{ {list}.all(a, {list}.all(b, {list}.all(c, {list}.all(d, {list}.all(e, true))))) }}}}'"
        );
        assert_eq!(
            muster
                .run_step(&runaway)
                .exits(1)
                .stdout_has("passed the limit")
                .json()["report"]["reason"],
            "expression"
        );
    });
}

#[test]
fn a_remote_ref_is_not_fetched() {
    let (muster, listener) = (
        Muster::new(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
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
    assert_eq!(
        listener.accept().unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
}

#[test]
fn answers_that_are_too_large_too_deep_or_endless() {
    survives(|muster, _| {
        let agent = Mock::streaming(|call| {
            let opening = stream::iter([event(json!({"task": task("t", "WORKING")}))]);
            let text = [json!({"text": "x".repeat(1 << 18)})];
            let chunk = json!({"artifactUpdate": {"taskId": "t", "append": true, "artifact": {"artifactId": "a", "parts": text}}});
            let chatter = json!({"statusUpdate": {"taskId": "t", "status": {"state": "TASK_STATE_WORKING", "message": {"parts": text}}}});
            match call.subject() {
                "large" => reply(call, done("t", json!("x".repeat(OVER_THE_LIMIT)))),
                "deep" => reply(
                    call,
                    done("t", (0..100).fold(json!(1), |inner, _| json!([inner]))),
                ),
                "many" => reply(call, done("t", json!(vec![0; 1_000_001]))),
                "halves" => {
                    let half =
                        |id| json!({"artifactId": id, "parts": [{"text": "x".repeat(9 << 20)}]});
                    let halves = ["a", "b"].map(|id| {
                        event(json!({"artifactUpdate": {"taskId": "t", "artifact": half(id)}}))
                    });
                    sse(opening
                        .chain(stream::iter(halves))
                        .chain(stream::iter([event(
                            json!({"task": task("t", "COMPLETED")}),
                        )])))
                }
                "chunks" => sse(opening.chain(stream::repeat(event(chunk)))),
                "chatter" => sse(opening.chain(stream::repeat(event(chatter)))),
                _ => reply(
                    call,
                    task(
                        "t",
                        if call.method == "CancelTask" {
                            "CANCELED"
                        } else {
                            "WORKING"
                        },
                    ),
                ),
            }
        });
        muster.add_agent("a", &agent.url);
        for (text, words, cancel) in [
            ("large", "16 MiB", None),
            ("deep", "64 levels", None),
            ("many", "JSON values", None),
            ("halves", "16 MiB", None),
            ("chunks", "16 MiB", Some("confirmed")),
            ("chatter", "64 MiB", Some("confirmed")),
        ] {
            let task = muster
                .run_step(&format!("agent: a, expect: any, send: {text}"))
                .exits(1)
                .stdout_has(words)
                .json();
            assert_eq!(
                (
                    &task["children"][0]["outcome"],
                    task["children"][0]["cancel"].as_str()
                ),
                (&json!("invalid"), cancel),
                "{text}"
            );
        }
    });
}

#[test]
fn stalled_clients() {
    survives(|_, server| {
        let stall = |path: &str, after: &str| {
            let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
            socket
                .write_all(format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{after}").as_bytes())
                .unwrap();
            socket
        };
        let body = "Content-Length: 100\r\n\r\n{";
        let stalled = [
            stall("/a2a", body),
            stall("/mcp", body),
            stall("/a2a", "Content-Le"),
        ];
        assert_eq!(server.get("/readyz", &[]).0, 200);
        let [of_a2a, of_mcp, in_the_headers] = stalled.map(|mut socket| {
            let mut reply = String::new();
            socket.read_to_string(&mut reply).unwrap();
            reply
        });
        for reply in [of_a2a, of_mcp] {
            assert!(
                reply.starts_with("HTTP/1.1 408") && reply.contains("stalled"),
                "{reply}"
            );
        }
        assert_eq!(in_the_headers, "", "the connection is closed");
    });
}

#[test]
fn an_agents_text_puts_no_control_sequence_on_the_terminal() {
    const NASTY: &str = "a\u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}z";
    let agent = Mock::with_card(
        json!({"name": NASTY, "version": NASTY, NASTY: 1, "capabilities": {}}),
        |call| {
            let mut failed = task(NASTY, "FAILED");
            failed["status"]["message"] = json!({"parts": [{"text": NASTY}]});
            reply(
                call,
                if call.subject() == "good" {
                    done(NASTY, json!(NASTY))
                } else {
                    failed
                },
            )
        },
    );
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any, for_each: [good, bad], require: any } }\noutput: ${{ steps.s.result[0] }}");
    let task = muster.run("run p --json").exits(4).json();
    assert_eq!(task["result"], NASTY, "JSON output keeps the text exactly");
    let id = task["id"].as_str().unwrap();
    let commands = format!(
        "run p; run p --json; tasks show {id}; tasks watch {id}; ledger show {id}; ledger export; agents list; agents show a; card check {}",
        agent.url
    );
    for words in commands.split(';') {
        let output = muster.run(words).stdout_has("\\u001b]0;title");
        let printed = output.stdout + &output.stderr;
        assert!(
            !printed.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{words}: {printed:?}"
        );
    }
}
