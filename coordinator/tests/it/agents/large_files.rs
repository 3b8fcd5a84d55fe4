//! A large file passes in both directions, on each binding.
//!
//! A debug build takes minutes to pass 25 MiB through two coordinators. So those tests use 5 MiB,
//! which is past gRPC's usual limit, unless `MUSTER_TEST_FILE_MIB` says otherwise.

use crate::support::harness::*;
use crate::support::mock::*;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

/// A Muster whose only plan has an agent send the caller's parts back.
fn serve_echo() -> (Muster, Server) {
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
    (inner, server)
}

/// Sends a file by `muster run` to a Muster that is its child, and from there to an agent that
/// sends it back. So the file passes Muster's client and its server in both directions.
fn assert_round_trip(binding: &str) {
    let file_mib: usize =
        std::env::var("MUSTER_TEST_FILE_MIB").map_or(5, |mib| mib.parse().unwrap());
    let (_inner, server) = serve_echo();
    let outer = Muster::new();
    outer.add_agent("inner", &format!("{} --binding {binding}", server.url));
    outer.add_plan(
        "p",
        "steps: { s: { agent: inner, expect: parts, send: see, attach: '${{ message.parts }}' } }\n\
         output: ${{ steps.s.result }}",
    );
    // Read as protobuf, these bytes would be millions of fields.
    let file = b"\n\x02\xff\x00".repeat((file_mib << 20) / 4);
    outer.write("large.bin", &file);
    let mut task = outer.run("run p --file large.bin --json").exits(0).json();

    let encoded = task["result"][1]["raw"].take();
    let returned = STANDARD.decode(encoded.as_str().unwrap()).unwrap();
    assert!(returned == file, "{} bytes came back", returned.len());
    assert_eq!(task["result"][0], json!({"text": "see"}));
    assert_eq!(task["result"][1]["filename"], "large.bin");
}

#[test]
fn a_file_of_25_mib_goes_to_an_agent_and_comes_back() {
    let (_muster, server) = serve_echo();
    // Four characters of base64 are three bytes.
    let encoded = "AAEC".repeat((25_usize << 20).div_ceil(3));
    let mut params = message("m", json!({}));
    params["message"]["parts"] = json!([{"raw": encoded}]);
    params["configuration"] = json!({"historyLength": 0});
    let reply = server.call("SendMessage", params);
    let task = &reply["task"];
    assert!(
        task["artifacts"][0]["parts"][0]["raw"] == encoded,
        "{}",
        task["status"]
    );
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
