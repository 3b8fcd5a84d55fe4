//! The console: its sessions, and its pages in a real browser.

use crate::support::harness::*;
use crate::support::mock::{Mock, done, reply, task};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};

const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

/// The cookies and the proof of a new session, or the status of the refusal.
fn sign_in(origin: &str, how: Value) -> Result<(String, String), u16> {
    let request = HTTP
        .post(format!("{origin}/console/session"))
        .body(how.to_string());
    let response = RUNTIME.block_on(async { request.send().await }).unwrap();
    let set: Vec<_> = response
        .headers()
        .get_all("set-cookie")
        .iter()
        .map(|line| line.to_str().unwrap().to_owned())
        .collect();
    if !response.status().is_success() {
        assert!(set.is_empty());
        return Err(response.status().as_u16());
    }
    assert!(
        set.iter()
            .all(|line| line.contains("; HttpOnly; SameSite=Strict")),
        "{set:?}"
    );
    let cookies: Vec<_> = set
        .iter()
        .map(|line| line.split(';').next().unwrap())
        .collect();
    let body: Value = RUNTIME.block_on(response.text()).unwrap().parse().unwrap();
    Ok((
        cookies.join("; "),
        body["proof"].as_str().unwrap().to_owned(),
    ))
}

/// Serves at a terminal, and gives the link that it prints.
fn invited(muster: &Muster, words: &str) -> (Process, String) {
    let (process, screen) = muster.start_at_terminal(&format!("{words} --listen 127.0.0.1:0"), "");
    let mut lines = BufReader::new(screen).lines().map_while(Result::ok);
    let link = lines
        .find(|line| line.contains("/console#/welcome/"))
        .unwrap()
        .trim()
        .to_owned();
    std::thread::spawn(move || lines.count());
    (process, link)
}

#[test]
fn a_session_has_its_tokens_rights_and_no_other_site_can_use_it() {
    let muster = Muster::new();
    let (server, ops, plain) = (
        muster.serve(""),
        muster.key("ops --role operator"),
        muster.key("plain"),
    );
    let open = |token: &str| sign_in(&server.url, json!({"token": token}));
    let ((cookie, proof), (other_cookie, other_proof)) =
        (open(&format!(" {ops}\n")).unwrap(), open(&plain).unwrap());
    assert!(open("wrong") == Err(401) && !cookie.contains(&ops));

    let check = |headers: &[(&str, &str)]| {
        server
            .request("POST", "/api/v1/agent-checks", headers, "{}".into())
            .0
    };
    let (cookie, proof) = (
        ("cookie", cookie.as_str()),
        ("x-muster-session", proof.as_str()),
    );
    assert_eq!(check(&[cookie, proof]), 200);
    assert_eq!(
        [
            check(&[cookie]),
            check(&[proof]),
            check(&[cookie, (proof.0, &other_proof)])
        ],
        [401; 3]
    );
    assert_eq!(
        check(&[(cookie.0, &other_cookie), (proof.0, &other_proof)]),
        403
    );
    assert_eq!(
        check(&[cookie, proof, ("origin", "https://elsewhere.test")]),
        403
    );
    muster.run("keys revoke ops").exits(0);
    assert_eq!(check(&[cookie, proof]), 401);

    let page = RUNTIME
        .block_on(async { HTTP.get(format!("{}/console", server.url)).send().await })
        .unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(
        policy.starts_with("default-src 'none'")
            && !policy.contains("unsafe")
            && !policy.contains("http")
    );
}

#[test]
fn a_link_is_printed_only_at_a_terminal_and_works_once() {
    let muster = Muster::new();
    for command in ["serve", "demo --serve"] {
        let (_process, link) = invited(&muster, command);
        let (origin, code) = link.split_once("/console#/welcome/").unwrap();
        let open = |code: &str| sign_in(origin, json!({"invitation": code})).err();
        assert_eq!(
            [open("guess"), open(code), open(code)],
            [Some(401), None, Some(401)]
        );
    }
    let server = muster.serve("");
    server.get("/healthz", &[]);
    server.process.signal("TERM");
    assert!(!server.process.finish().exits(0).stderr.contains("welcome"));
}

const FLOW: &str =
    "input: { type: object, required: [amount], properties: { amount: { type: integer } } }
steps:
  ask: { agent: chaos, send: { mode: ask, value: Which account? }, expect: any }
  pay:
    agent: chaos
    send: { value: '${{ input.amount }}' }
    expect: any
    approval: { role: boss, show: '${{ steps.ask.result }}' }";

const TROUBLE: &str = "steps:
  wrong: { agent: rude, send: wrong, expect: { type: object, properties: { rows: { items: { type: integer } } } }, on_failure: continue }
  broken: { agent: rude, send: broken, expect: any, on_failure: continue }
  cut: { agent: rude, send: cut, expect: any, on_unknown: escalate }";

#[test]
#[ignore = "needs Chromium: run coordinator/tests/tools/install, then add `-- --include-ignored`"]
fn an_operator_and_an_approver_do_their_work_in_chromium() {
    let rude = Mock::polled(|call| match call.subject() {
        "wrong" => reply(
            call,
            done(
                "t",
                json!({"rows": [1, MARKUP, 3], MARKUP: "\u{202e}reversed\u{fe01}\u{e0041}"}),
            ),
        ),
        "broken" => {
            let mut failed = task("t", "FAILED");
            failed["status"]["message"] =
                json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": MARKUP}]});
            reply(call, failed)
        }
        _ => axum::response::IntoResponse::into_response(axum::http::StatusCode::BAD_GATEWAY),
    });
    let ((muster, _), fickle) = (Muster::with_samples(), Mock::answering());
    fickle.change_card(json!({"description": MARKUP}));
    [("rude", &rude), ("fickle", &fickle)]
        .into_iter()
        .for_each(|(name, agent)| muster.add_agent(name, &agent.url));
    muster.add_plan("flow", FLOW);
    muster.add_plan("trouble", TROUBLE);
    let items =
        Value::from_iter((0..120).map(|at| json!({"mode": if at == 77 { "fail" } else { "ok" }})));
    muster.add_plan(
        "wide",
        &format!(
            "steps: {{ s: {{ agent: chaos, for_each: {items}, expect: any, require: any }} }}"
        ),
    );
    let (_process, link) = invited(&muster, "serve");
    let wide = muster.run("run wide --json --context talk").exits(4).json()["id"].take();
    muster.run("run trouble --json");
    let skill = json!({"id": MARKUP, "name": "Work", "description": "Works", "tags": ["test"]});
    fickle.change_card(json!({"description": MARKUP, "version": "2.0.0", "skills": [skill]}));
    muster.run("agents check fickle");

    let (operator, approver) = (
        muster.key("sam --role operator"),
        muster.key("olga --role boss"),
    );
    let setting = json!({"link": link, "operator": operator, "approver": approver, "wide": wide, "markup": MARKUP});
    let tools = repository().join("coordinator/tests/tools");
    tool(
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
