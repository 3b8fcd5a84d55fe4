//! The console: its sessions, and its pages in a real browser.

use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, reply, task};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};

/// Text from an agent that the console must show as it is, and never run.
const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

/// A console session. A request needs both parts.
struct ConsoleSession {
    /// The value of the `cookie` header.
    cookies: String,
    /// The value of the `x-muster-session` header, which another site cannot know.
    proof: String,
}

/// Opens a session with a token or an invitation. An error is the status of the refusal.
fn sign_in(origin: &str, credentials: Value) -> Result<ConsoleSession, u16> {
    let request = HTTP
        .post(format!("{origin}/console/session"))
        .body(credentials.to_string());
    let response = RUNTIME.block_on(async { request.send().await }).unwrap();
    let set_cookies: Vec<_> = response
        .headers()
        .get_all("set-cookie")
        .iter()
        .map(|header| header.to_str().unwrap().to_owned())
        .collect();
    if !response.status().is_success() {
        assert!(set_cookies.is_empty());
        return Err(response.status().as_u16());
    }
    let mut cookies = Vec::new();
    for header in &set_cookies {
        assert!(header.contains("; HttpOnly; SameSite=Strict"), "{header}");
        cookies.push(header.split(';').next().unwrap());
    }
    let body: Value = RUNTIME.block_on(response.text()).unwrap().parse().unwrap();
    Ok(ConsoleSession {
        cookies: cookies.join("; "),
        proof: body["proof"].as_str().unwrap().to_owned(),
    })
}

/// Runs a command that serves at a terminal. Returns it with the invitation link that it prints.
fn serve_at_terminal(muster: &Muster, command: &str) -> (Process, String) {
    let (process, screen) =
        muster.start_at_terminal(&format!("{command} --listen 127.0.0.1:0"), "");
    let mut lines = BufReader::new(screen).lines().map_while(Result::ok);
    let link_line = lines.find(|line| line.contains("/console#/welcome/"));
    let link = link_line.unwrap().trim().to_owned();
    // The rest is read too, since a full terminal would block the process.
    std::thread::spawn(move || lines.count());
    (process, link)
}

#[test]
fn a_session_has_its_tokens_rights_and_no_other_site_can_use_it() {
    let muster = Muster::new();
    let server = muster.serve("");
    let ops = muster.create_key("ops --role operator");
    let plain = muster.create_key("plain");
    let open = |token: &str| sign_in(&server.url, json!({"token": token}));
    // A pasted token may have white space around it.
    let ops_session = open(&format!(" {ops}\n")).unwrap();
    let plain_session = open(&plain).unwrap();
    assert_eq!(open("wrong").err(), Some(401));
    assert!(!ops_session.cookies.contains(&ops));

    // The status of a request that only an operator may make.
    let status_with = |headers: &[(&str, &str)]| {
        let (status, _) = server.request("POST", "/api/v1/agent-checks", headers, "{}".into());
        status
    };
    let cookie = ("cookie", ops_session.cookies.as_str());
    let proof = ("x-muster-session", ops_session.proof.as_str());
    let plain_cookie = ("cookie", plain_session.cookies.as_str());
    let plain_proof = ("x-muster-session", plain_session.proof.as_str());
    assert_eq!(status_with(&[cookie, proof]), 200);
    assert_eq!(status_with(&[cookie]), 401);
    assert_eq!(status_with(&[proof]), 401);
    assert_eq!(status_with(&[cookie, plain_proof]), 401);
    assert_eq!(status_with(&[plain_cookie, plain_proof]), 403);
    assert_eq!(
        status_with(&[cookie, proof, ("origin", "https://elsewhere.test")]),
        403
    );
    muster.run("keys revoke ops").exits(0);
    assert_eq!(status_with(&[cookie, proof]), 401);

    let page = RUNTIME
        .block_on(async { HTTP.get(format!("{}/console", server.url)).send().await })
        .unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'"), "{policy}");
    assert!(!policy.contains("unsafe"), "{policy}");
    assert!(!policy.contains("http"), "{policy}");
}

#[test]
fn a_link_is_printed_only_at_a_terminal_and_works_once() {
    let muster = Muster::new();
    for command in ["serve", "demo --serve"] {
        let (_process, link) = serve_at_terminal(&muster, command);
        let (origin, code) = link.split_once("/console#/welcome/").unwrap();
        let refusal_of = |code: &str| sign_in(origin, json!({"invitation": code})).err();
        assert_eq!(refusal_of("guess"), Some(401));
        assert_eq!(refusal_of(code), None);
        assert_eq!(refusal_of(code), Some(401));
    }
    let server = muster.serve("");
    server.get("/healthz", &[]);
    server.process.signal("TERM");
    assert!(!server.process.finish().exits(0).stderr.contains("welcome"));
}

/// A plan that asks a question, and then needs an approval.
const FLOW: &str =
    "input: { type: object, required: [amount], properties: { amount: { type: integer } } }
steps:
  ask: { agent: chaos, send: { mode: ask, value: Which account? }, expect: any }
  pay:
    agent: chaos
    send: { value: '${{ input.amount }}' }
    expect: any
    approval: { role: boss, show: '${{ steps.ask.result }}' }";

/// A plan with an invalid answer, a failure and work in doubt.
const TROUBLE: &str = "steps:
  wrong: { agent: rude, send: wrong, expect: { type: object, \
    properties: { rows: { items: { type: integer } } } }, on_failure: continue }
  broken: { agent: rude, send: broken, expect: any, on_failure: continue }
  cut: { agent: rude, send: cut, expect: any, on_unknown: escalate }";

/// The agent of [`TROUBLE`]. Its answers hold markup and invisible characters.
fn rude_agent() -> Mock {
    Mock::polled(|call| match call.subject() {
        "wrong" => {
            let invisible = "\u{202e}reversed\u{fe01}\u{e0041}";
            let answer = json!({"rows": [1, MARKUP, 3], MARKUP: invisible});
            reply(call, completed_task("t", answer))
        }
        "broken" => {
            let mut failed = task("t", "FAILED");
            failed["status"]["message"] =
                json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": MARKUP}]});
            reply(call, failed)
        }
        _ => StatusCode::BAD_GATEWAY.into_response(),
    })
}

/// This sets the server up. The checks of the pages are in `tests/tools/console.js`.
#[test]
#[ignore = "needs Chromium: run coordinator/tests/tools/install, then add `-- --include-ignored`"]
fn an_operator_and_an_approver_do_their_work_in_chromium() {
    let rude = rude_agent();
    let (muster, _) = Muster::with_samples();
    let fickle = Mock::answering();
    fickle.change_card(json!({"description": MARKUP}));
    muster.add_agent("rude", &rude.url);
    muster.add_agent("fickle", &fickle.url);
    muster.add_plan("flow", FLOW);
    muster.add_plan("trouble", TROUBLE);
    // A wide task, in which one child of 120 fails.
    let mut items = json!(vec![json!({"mode": "ok"}); 120]);
    items[77] = json!({"mode": "fail"});
    muster.add_plan(
        "wide",
        &format!(
            "steps: {{ s: {{ agent: chaos, for_each: {items}, expect: any, require: any }} }}"
        ),
    );
    let (_process, link) = serve_at_terminal(&muster, "serve");
    let wide = muster.run("run wide --json --context talk").exits(4).json()["id"].take();
    muster.run("run trouble --json");
    // The agent drifts, and the operator approves its new card in the browser.
    let skill = json!({"id": MARKUP, "name": "Work", "description": "Works", "tags": ["test"]});
    fickle.change_card(json!({"description": MARKUP, "version": "2.0.0", "skills": [skill]}));
    muster.run("agents check fickle");

    let operator = muster.create_key("sam --role operator");
    let approver = muster.create_key("olga --role boss");
    let setting = json!({
        "link": link,
        "operator": operator,
        "approver": approver,
        "wide": wide,
        "markup": MARKUP,
    });
    let tools = repository().join("coordinator/tests/tools");
    run_external(
        &tools,
        "node",
        &["--test-reporter=spec", "console.js"],
        &[("SETTING", &setting.to_string())],
    )
    .exits(0);
    assert_eq!(
        muster.run("agents show fickle --json").json()["version"],
        "2.0.0"
    );
    muster.run("ledger verify").exits(0);
}
