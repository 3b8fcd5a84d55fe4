//! MCP servers whose results are odd or unreadable, on each way that a result can travel.

use crate::support::harness::*;
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

const GREETING: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"odd","version":"1"}}"#;

/// Each tool's name, and its result as the server writes it.
const RESULTS: [(&str, &[u8]); 10] = [
    (
        "null",
        br#"{"content":[{"type":"text","text":"nine"}],"structuredContent":null}"#,
    ),
    (
        "beside",
        br#"{"content":[{"type":"text","text":"\ud83d"}],"structuredContent":{"n":9}}"#,
    ),
    (
        "dated",
        br#"{"content":[],"structuredContent":{"at":"2027-01-31T09:00:00"}}"#,
    ),
    (
        "tagged",
        br#"{"content":[{"type":"text","text":"<think>a file"}]}"#,
    ),
    (
        "half",
        br#"{"content":[{"type":"text","text":"Bye \ud83d"}]}"#,
    ),
    ("nan", br#"{"content":[],"structuredContent":{"n":NaN}}"#),
    (
        "big",
        br#"{"content":[],"structuredContent":{"n":25000000000000000001}}"#,
    ),
    (
        "tab",
        b"{\"content\":[{\"type\":\"text\",\"text\":\"a\tb\"}]}",
    ),
    (
        "path",
        br#"{"content":[{"type":"text","text":"C:\users\x"}]}"#,
    ),
    (
        "latin",
        b"{\"content\":[{\"type\":\"text\",\"text\":\"caf\xe9\"}]}",
    ),
];

fn listing() -> String {
    let mut tools =
        RESULTS.map(|(name, _)| json!({"name": name, "inputSchema": {"type": "object"}}));
    tools[2]["outputSchema"] =
        json!({"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}});
    tools[2]["outputSchema"]["maximum"] = "2^64".into();
    json!({"tools": tools})
        .to_string()
        .replace("\"2^64\"", "18446744073709551616")
}

fn over_http(streams: bool) -> Muster {
    let answer = move |Json(request): Json<Value>| async move {
        let outcome = match request["method"].as_str().unwrap() {
            _ if request.get("id").is_none() => return StatusCode::ACCEPTED.into_response(),
            "initialize" => format!("\"result\":{GREETING}").into_bytes(),
            "tools/list" => format!("\"result\":{}", listing()).into_bytes(),
            "tools/call" => {
                let (_, result) = RESULTS
                    .iter()
                    .find(|(name, _)| request["params"]["name"] == *name)
                    .unwrap();
                [b"\"result\":", *result].concat()
            }
            _ => br#""error":{"code":-32601,"message":"no such method"}"#.to_vec(),
        };
        let message = [
            b"{",
            &outcome[..],
            format!(r#","jsonrpc":"2.0","id":{}}}"#, request["id"]).as_bytes(),
        ]
        .concat();
        match streams {
            true => (
                [("content-type", "text/event-stream")],
                [b"data: ", &message[..], b"\n\n"].concat(),
            )
                .into_response(),
            false => ([("content-type", "application/json")], message).into_response(),
        }
    };
    let muster = Muster::new();
    let origin = host(|_| axum::Router::new().route("/", axum::routing::post(answer)));
    muster.run(&format!("tools add t --url {origin}")).exits(0);
    muster
}

/// It answers from files that are named for the methods and the tools.
const PROGRAM: &str = r#"
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\),.*/\1/p')
    [ -n "$id" ] || continue
    echo 'A line of the log.'
    case $line in
        *'"method":"initialize"'*) file=greeting ;;
        *'"method":"tools/list"'*) file=listing ;;
        *'"method":"tools/call"'*) file=$(printf %s "$line" | sed 's/.*"name":"\([a-z]*\)".*/\1/') ;;
        *) echo '{"jsonrpc":"2.0","id":'"$id"',"error":{"code":-32601,"message":"no such method"}}'; continue ;;
    esac
    printf '{"result":'; cat "$file"; echo ',"jsonrpc":"2.0","id":'"$id"'}'
done
"#;

fn over_stdio() -> Muster {
    let mut muster = Muster::new();
    muster.env.push(("PATH", std::env::var("PATH").unwrap()));
    muster
        .write("server.sh", PROGRAM)
        .write("greeting", GREETING)
        .write("listing", listing());
    for (name, result) in RESULTS {
        muster.write(name, result);
    }
    muster
        .run("tools add t --env PATH -- /bin/sh server.sh")
        .exits(0);
    muster
}

#[test]
fn a_result_is_read_right_or_is_invalid_and_never_hangs_its_call() {
    for muster in [over_http(false), over_http(true), over_stdio()] {
        let call = |name: &str| {
            muster.run_step(&format!(
                "tool: t/{name}, send: {{}}, expect: any, timeout: 1m"
            ))
        };
        for (name, result) in [
            ("null", json!("nine")),
            ("beside", json!({"n": 9})),
            ("dated", json!({"at": "2027-01-31T09:00:00"})),
            ("tagged", json!("<think>a file")),
        ] {
            assert_eq!(call(name).exits(0).json()["result"]["s"], result);
        }
        // Its own schema is the default `expect`, so this fails if the number in that has spoilt it.
        muster.run_step("tool: t/dated, send: {}").exits(0);
        for (name, cause) in [
            ("half", "half of a character"),
            ("nan", "`NaN`"),
            ("big", "would be rounded"),
            ("tab", "control character"),
            ("path", "invalid escape"),
            ("latin", "cannot be read"),
        ] {
            let task = call(name).exits(1).stdout_has(cause).json();
            assert_eq!(
                (
                    &task["children"][0]["outcome"],
                    &task["report"]["unresolved"]
                ),
                (&json!("invalid"), &json!([]))
            );
        }
    }
}

#[test]
fn the_password_in_a_url_that_a_program_is_given_stays_out_of_the_record() {
    let (mut muster, url) = (
        over_stdio(),
        "postgres://app:a-canary-password@db.example/app",
    );
    muster.env.push(("DATABASE_URL", url.into()));
    muster.write(
        "tagged",
        json!({"content": [{"type": "text", "text": url}]}).to_string(),
    );
    muster
        .run("tools add t --replace --env PATH --env DATABASE_URL -- /bin/sh server.sh")
        .exits(0);
    muster
        .run_step("tool: t/tagged, send: {}, expect: any")
        .exits(0)
        .stdout_has("postgres://app:[redacted]@db.example");
    assert!(!muster.stored().contains("a-canary-password"));
}
