//! Ledgers that the release of format 1 wrote, one in each store. Every build must open them, and finish their tasks.
//!
//! They are frozen. For a new format, `MUSTER_RECORD=DIR cargo test recorded` writes another, and needs `faketime`.

use crate::support::chat::{Chat, data_in, said};
use crate::support::harness::*;
use crate::support::mock::{self, Mock, done, reply, task};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};

/// No machine has this name, so the recording holds no port. It is reached through a proxy.
const ORIGIN: &str = "http://agents.test";
const PLAN: &str = "steps:
  first:
    agent: a
    send: ${{ input.first }}
    expect: any
    compensate: { send: '${{ input.undo }}', expect: any }
  second:
    needs: first
    agent: a
    send: ${{ input.second }}
    expect: any
    approval: { if: \"${{ input.second == 'guarded' }}\", role: boss, show: first }";

pub(crate) fn recorded(file: &str) -> PathBuf {
    repository().join("coordinator/tests/recorded").join(file)
}

/// Its tasks are named after what they were sent. Those sent `slow` end only `later`.
fn beside_the_agent(later: bool) -> (Muster, Mock) {
    let agent = Mock::polled(move |call| match call.subject() {
        "fail" => reply(call, task("fail", "FAILED")),
        "ask" => reply(call, task("ask", "INPUT_REQUIRED")),
        "slow" if !later => reply(call, task("slow", "WORKING")),
        _ if call.params["message"]["taskId"] == "ask" => {
            reply(call, done("ask", json!("answered")))
        }
        other => reply(call, done(other, json!(other))),
    });
    let model = Chat::new(|request, _| {
        let steps = json!({"s": {"agent": "a", "send": "slow"}});
        said(
            match request
                .to_string()
                .contains("catalogue")
                .then(|| data_in(request))
            {
                None => json!("Hello."),
                Some(told) if told["progress"] == json!([]) => {
                    json!({"next": "plan", "plan": {"steps": steps}})
                }
                Some(_) => json!({"next": "answer", "text": "It is done."}),
            },
        )
    });
    let ways = [
        ("/rpc", format!("{}/rpc", agent.url)),
        (
            "/v1/chat/completions",
            format!("{}/chat/completions", model.url),
        ),
        ("/mcp", crate::agents::mcp::awkward(Default::default())),
    ];
    let pass_on = |router: axum::Router, (path, url): (&str, String)| {
        let pass = async move |headers, body: String| {
            axum::http::Response::from(
                HTTP.post(url)
                    .headers(headers)
                    .body(body)
                    .send()
                    .await
                    .unwrap(),
            )
        };
        router.route(path, axum::routing::post(pass))
    };
    let mut muster = Muster::new();
    muster.env.push((
        "HTTP_PROXY",
        host(|_| ways.into_iter().fold(axum::Router::new(), pass_on)),
    ));
    (muster, agent)
}

fn record(folder: &Path) {
    std::fs::create_dir(folder).unwrap();
    let (mut muster, _) = beside_the_agent(false);
    // It is written far in the future, so that its deadlines never pass.
    let clock = muster
        .start_program(
            "faketime",
            &["-m", "-f", "+0", "/usr/bin/printenv", "LD_PRELOAD"],
        )
        .finish();
    let clock = [
        ("LD_PRELOAD", clock.stdout.trim()),
        ("FAKETIME", "+150y"),
        ("DONT_FAKE_MONOTONIC", "1"),
    ];
    muster
        .env
        .extend(clock.map(|(name, value)| (name, value.to_owned())));
    muster
        .write(
            "card.json",
            mock::card(ORIGIN, &json!({"capabilities": {}})).to_string(),
        )
        .add_agent("a", "card.json");
    muster.add_plan("p", PLAN);
    muster
        .run(&format!(
            "models add m --base-url {ORIGIN}/v1 --model small"
        ))
        .exits(0);
    muster
        .run(&format!("tools add t --url {ORIGIN}/mcp"))
        .exits(0);
    muster.add_plan(
        "provided",
        "steps: { m: { model: m }, t: { tool: t/busy, send: {}, expect: any } }",
    );
    muster.add_plan(
        "pursuing",
        "steps: { g: { goal: { model: m, text: Work., among: [a] } } }",
    );
    let server = muster.serve("--allow-webhook 127.0.0.1");
    let caller = muster.key("caller");
    let start_of = |plan: &str, name: &str, input, (pointer, value): (&str, Value)| {
        let mut request = without_waiting(message(name, input));
        request["message"]["metadata"] = json!({"skillId": plan});
        let id = server.call_as(&caller, "SendMessage", request).1["task"]["id"].take();
        until(|| muster.show(&id).pointer(pointer) == Some(&value));
        (name.to_owned(), id)
    };
    let start = |name: &str, [first, second, undo]: [&str; 3], sign| {
        start_of(
            "p",
            name,
            json!({"first": first, "second": second, "undo": undo}),
            sign,
        )
    };
    let settled = || ("/report/settled", json!(true));
    let ids = [
        start("finished", ["one", "two", ""], settled()),
        start("undone", ["one", "fail", "back"], settled()),
        start("erased", ["one", "two", ""], settled()),
        start(
            "running",
            ["slow", "two", ""],
            ("/children/0/remoteTaskId", json!("slow")),
        ),
        start(
            "asking",
            ["ask", "two", ""],
            ("/state", json!("input_required")),
        ),
        start(
            "parked",
            ["one", "guarded", ""],
            ("/state", json!("auth_required")),
        ),
        start(
            "compensating",
            ["one", "fail", "slow"],
            ("/report/compensations/0/agent", json!("a")),
        ),
        start_of(
            "provided",
            "provided",
            json!({}),
            ("/report/counts/accepted", json!(2)),
        ),
        start_of(
            "pursuing",
            "pursuing",
            json!({}),
            ("/children/1/remoteTaskId", json!("slow")),
        ),
    ];
    let redrive = muster
        .run(&format!(
            "tasks redrive {} --json",
            ids[1].1.as_str().unwrap()
        ))
        .exits(1)
        .json();
    until(|| {
        muster
            .events(&ids[6].1, "acknowledged")
            .iter()
            .any(|event| event["payload"].to_string().contains("slow"))
    });
    let url = host(|_| axum::Router::new().fallback(async || ""));
    let webhook = json!({"taskId": ids[0].1, "id": "told", "url": url});
    assert_eq!(
        server
            .call_as(&caller, "CreateTaskPushNotificationConfig", webhook)
            .1["id"],
        "told"
    );
    let tokens = json!({"caller": caller, "boss": muster.key("boss --role boss"), "revoked": muster.key("revoked")});
    std::fs::write(folder.join("tokens.json"), format!("{tokens:#}\n")).unwrap();
    muster.add_plan("removed", "steps: { s: { value: 1 } }");
    muster.add_agent("removed", "card.json");
    for words in [
        "keys revoke revoked",
        "plans remove removed",
        "agents disable removed",
        "agents remove removed",
    ] {
        muster.run(words).exits(0);
    }
    drop(server);
    muster
        .run(&format!(
            "ledger erase {} --yes",
            ids[2].1.as_str().unwrap()
        ))
        .exits(0);
    let shown = |(name, id): (String, Value)| {
        let task = if name == "erased" {
            json!({"id": id})
        } else {
            muster.show(&id)
        };
        (name, task)
    };
    let tasks: Map<_, _> = ids
        .into_iter()
        .chain([("redriven".into(), redrive["id"].clone())])
        .map(shown)
        .collect();
    let printed = [
        ("export.jsonl", "ledger export"),
        ("seal.jsonl", "ledger seal"),
        ("public-key.json", "keys public"),
    ];
    printed.iter().for_each(|(file, words)| {
        std::fs::write(folder.join(file), muster.run(words).exits(0).stdout).unwrap()
    });
    std::fs::write(
        folder.join("tasks.json"),
        format!("{:#}\n", Value::from(tasks)),
    )
    .unwrap();
    match &muster.database {
        None => drop(
            std::fs::copy(
                muster.folder.path().join(".muster/ledger.db"),
                folder.join("ledger.db"),
            )
            .unwrap(),
        ),
        Some(url) => {
            muster.sql("UPDATE settings SET signing_key = NULL");
            std::fs::write(folder.join("ledger.sql"), scratch_postgres::dump(url)).unwrap();
        }
    }
}

/// Whether `now` says all that `then` did. It may say more.
fn covers(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (_, Value::Object(then)) => then
            .iter()
            .all(|(key, then)| now.get(key).is_some_and(|now| covers(now, then))),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| covers(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn the_recorded_ledger_opens_verifies_shows_the_same_and_finishes_its_tasks() {
    if let Some(folder) = std::env::var_os("MUSTER_RECORD") {
        return record(folder.as_ref());
    }
    let (muster, agent) = beside_the_agent(true);
    muster.write(
        ".muster/ledger.db",
        std::fs::read(recorded("ledger.db")).unwrap(),
    );
    if muster.database.is_some() {
        muster.run("ledger move").exits(0);
    }
    check_and_finish(&muster, &agent, &recorded(""));
}

/// A new database with the recorded ledger in it. Its one node has died.
pub(crate) fn recorded_database() -> String {
    let url = scratch_postgres::SHARED.database();
    scratch_postgres::sql(
        &url,
        &std::fs::read_to_string(recorded("postgres/ledger.sql")).unwrap(),
    )
    .unwrap();
    scratch_postgres::sql(&url, "UPDATE muster.nodes SET expires = now()").unwrap();
    url
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn the_recorded_database_opens_verifies_shows_the_same_and_finishes_its_tasks() {
    let (mut muster, agent) = beside_the_agent(true);
    muster.database = Some(recorded_database());
    check_and_finish(&muster, &agent, &recorded("postgres"));
}

/// `folder` has what the build that wrote the ledger printed of it.
fn check_and_finish(muster: &Muster, agent: &Mock, folder: &Path) {
    let read = |file| std::fs::read(folder.join(file)).unwrap();
    for file in ["export.jsonl", "seal.jsonl", "public-key.json"] {
        muster.write(file, read(file));
    }
    let tasks: Value = serde_json::from_slice(&read("tasks.json")).unwrap();
    let id = |name: &str| tasks[name]["id"].as_str().unwrap();
    let verify = |what: &str| {
        let found = muster.run(&format!(
            "ledger verify {what} --seal seal.jsonl --trust-key public-key.json"
        ));
        found.exits(0).stdout_has("10 tasks, of which 1 erased")
    };
    verify("");
    verify("export.jsonl");
    for (name, then) in tasks
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| *name != "erased")
    {
        let now = muster.show(&then["id"]);
        assert!(covers(&now, then), "{name}: {now:#}");
    }
    muster
        .run(&format!("ledger show {}", id("erased")))
        .exits(0)
        .stdout_has("erased by operator");

    let server = muster.serve("");
    let tokens: Value = serde_json::from_slice(&read("tokens.json")).unwrap();
    let token = |name: &str| tokens[name].as_str().unwrap();
    let mut again = message(
        "finished",
        json!({"first": "one", "second": "two", "undo": ""}),
    );
    again["message"]["metadata"] = json!({"skillId": "p"});
    assert_eq!(
        server.call_as(token("caller"), "SendMessage", again).1["task"]["id"],
        id("finished")
    );
    let webhooks = |name| {
        server.call_as(
            token(name),
            "ListTaskPushNotificationConfigs",
            json!({"taskId": id("finished")}),
        )
    };
    assert_eq!(
        (
            webhooks("caller").1["configs"][0]["id"].take(),
            webhooks("revoked").0
        ),
        (json!("told"), 401)
    );
    muster
        .run(&format!("tasks reply {} yes", id("asking")))
        .exits(0);
    muster
        .run_as(
            token("boss"),
            &format!("approvals approve {}.a0", id("parked")),
        )
        .exits(0);
    let end = |name: &str| {
        eventually(|| {
            Some(muster.show(&tasks[name]["id"])).filter(|task| task["report"]["settled"] == true)
        })
    };
    assert_eq!(
        end("running")["result"],
        json!({"first": "slow", "second": "two"})
    );
    assert_eq!(
        end("asking")["result"],
        json!({"first": "answered", "second": "two"})
    );
    assert_eq!(
        end("parked")["result"],
        json!({"first": "one", "second": "guarded"})
    );
    assert_eq!(end("pursuing")["result"]["g"]["answer"], "It is done.");
    assert_eq!(
        end("compensating")["report"]["compensations"][0]["outcome"],
        "accepted"
    );
    let mut sent: Vec<_> = agent
        .calls("Send")
        .iter()
        .map(|call| call.subject().to_owned())
        .collect();
    sent.sort();
    assert_eq!(sent, ["guarded", "two", "two", "yes"]);
    verify("");
}
