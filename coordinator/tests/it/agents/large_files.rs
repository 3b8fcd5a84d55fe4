//! A file of 25 MiB passes in both directions, on each binding.

use crate::support::harness::*;
use crate::support::mock::*;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

const FILE_BYTES: usize = 25 << 20;

/// Sends a file by `muster run` to a Muster that is its child, and from there to an agent that
/// sends it back. So the file passes Muster's client and its server in both directions.
fn assert_round_trip(binding: &str) {
    let echo = Mock::polled(|call| {
        let mut task = task("t", "COMPLETED");
        task["artifacts"] =
            json!([{"artifactId": "out", "parts": call.params["message"]["parts"]}]);
        reply(call, task)
    });
    let inner = Muster::new();
    inner.add_agent("echo", &echo.url);
    inner.add_plan(
        "p",
        "steps: { s: { agent: echo, expect: parts } }\n\
         output: null\n\
         attach: ${{ steps.s.result }}",
    );
    let server = inner.serve("");

    let outer = Muster::new();
    outer.add_agent("inner", &format!("{} --binding {binding}", server.url));
    outer.add_plan(
        "p",
        "steps: { s: { agent: inner, expect: parts, send: see, attach: '${{ message.parts }}' } }\n\
         output: ${{ steps.s.result }}",
    );
    // Read as protobuf, these bytes would be millions of fields.
    let file = b"\n\x02\xff\x00".repeat(FILE_BYTES / 4);
    outer.write("large.bin", &file);
    let mut task = outer.run("run p --file large.bin --json").exits(0).json();

    let encoded = task["result"][1]["raw"].take();
    let returned = STANDARD.decode(encoded.as_str().unwrap()).unwrap();
    assert!(returned == file, "{} bytes came back", returned.len());
    assert_eq!(task["result"][0], json!({"text": "see"}));
    assert_eq!(task["result"][1]["filename"], "large.bin");
}

#[test]
fn a_large_file_goes_there_and_back_over_json_rpc() {
    assert_round_trip("jsonrpc");
}

#[test]
fn a_large_file_goes_there_and_back_over_http_json() {
    assert_round_trip("http+json");
}

#[test]
fn a_large_file_goes_there_and_back_over_grpc() {
    assert_round_trip("grpc");
}
