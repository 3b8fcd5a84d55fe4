//! MCP servers whose results are odd or unreadable: in a JSON body, in a stream, and over stdio.

use crate::support::harness::*;
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

/// The result of `initialize`. It is one line, as the stdio transport needs.
const GREETING: &str = concat!(
    r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"#,
    r#""serverInfo":{"name":"odd","version":"1"}}"#,
);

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

/// The result of `tools/list`. Only `dated` has an output schema, which holds an integer past 64
/// bits.
fn listing() -> String {
    let mut tools =
        RESULTS.map(|(name, _)| json!({"name": name, "inputSchema": {"type": "object"}}));
    let dated = tools
        .iter_mut()
        .find(|tool| tool["name"] == "dated")
        .unwrap();
    dated["outputSchema"] = json!({
        "type": "object",
        "properties": {"at": {"type": "string", "format": "date-time"}},
        "maximum": "2^64",
    });
    // `json!` cannot hold the number, so it goes into the text afterwards.
    let text = json!({"tools": tools}).to_string();
    text.replace("\"2^64\"", "18446744073709551616")
}

/// How a server over HTTP wraps a response.
#[derive(Clone, Copy)]
enum Framing {
    JsonBody,
    EventStream,
}

/// A Muster with the tools registered as `t`, at a server over HTTP.
fn over_http(framing: Framing) -> Muster {
    let handle_request = move |Json(request): Json<Value>| async move {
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
        let ending = format!(r#","jsonrpc":"2.0","id":{}}}"#, request["id"]);
        let message = [b"{", &outcome[..], ending.as_bytes()].concat();
        let (content_type, body) = match framing {
            Framing::JsonBody => ("application/json", message),
            Framing::EventStream => {
                let event = [b"data: ", &message[..], b"\n\n"].concat();
                ("text/event-stream", event)
            }
        };
        ([("content-type", content_type)], body).into_response()
    };
    let muster = Muster::new();
    let origin =
        spawn_http_server(|_| axum::Router::new().route("/", axum::routing::post(handle_request)));
    muster.run(&format!("tools add t --url {origin}")).exits(0);
    muster
}

/// An MCP server over stdio, as a shell script. It answers from the files `greeting` and `listing`,
/// and from one file named for each tool. It also prints lines that are not JSON.
const PROGRAM: &str = r#"
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\),.*/\1/p')
    [ -n "$id" ] || continue
    echo 'A line of the log.'
    case $line in
        *'"method":"initialize"'*) file=greeting ;;
        *'"method":"tools/list"'*) file=listing ;;
        *'"method":"tools/call"'*)
            file=$(printf %s "$line" | sed 's/.*"name":"\([a-z]*\)".*/\1/') ;;
        *)
            error='{"code":-32601,"message":"no such method"}'
            echo '{"jsonrpc":"2.0","id":'"$id"',"error":'"$error"'}'
            continue ;;
    esac
    printf '{"result":'; cat "$file"; echo ',"jsonrpc":"2.0","id":'"$id"'}'
done
"#;

/// A Muster with the tools registered as `t`, at a program over stdio.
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
    let transports = [
        over_http(Framing::JsonBody),
        over_http(Framing::EventStream),
        over_stdio(),
    ];
    for muster in transports {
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
        // With no `expect`, the tool's own schema applies. Its huge number must not break it.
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
            assert_eq!(task["children"][0]["outcome"], "invalid");
            assert_eq!(task["report"]["unresolved"], json!([]));
        }
    }
}

#[test]
fn the_password_in_a_url_that_a_program_is_given_stays_out_of_the_record() {
    let mut muster = over_stdio();
    let url = "postgres://app:a-canary-password@db.example/app";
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
    assert!(!muster.stored_text().contains("a-canary-password"));
}

#[test]
fn a_result_that_has_a_secret_as_a_number_is_invalid_and_not_empty() {
    let mut muster = over_stdio();
    muster.env.push(("SECRET_PIN", "4815162342".into()));
    let result = json!({"content": [], "structuredContent": {"pin": 4_815_162_342_u64}});
    muster.write("tagged", result.to_string());
    muster
        .run("tools add t --replace --env PATH --env SECRET_PIN -- /bin/sh server.sh")
        .exits(0);
    muster
        .run_step("tool: t/tagged, send: {}, expect: any")
        .exits(1)
        .stdout_has("holds a secret outside a string");
    assert!(!muster.stored_text().contains("4815162342"));
}
