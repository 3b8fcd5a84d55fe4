//! Metrics, their alert rules, and the log.

use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};

/// Starts a server, and gives it something to count. One task's children are accepted, invalid,
/// failed and timed out; a second task waits at a question; and an agent drifts.
///
/// Returns the first task's id too.
fn server_with_trouble(serve_flags: &str) -> (Muster, Server, Value) {
    let (muster, _) = Muster::with_samples();
    let fickle = Mock::answering();
    muster.add_agent("fickle", &fickle.url);
    muster.add_plan(
        "p",
        "steps:
  s:
    agent: chaos
    for_each: ${{ input.all }}
    expect: { type: object, properties: { ok: { type: boolean } } }
    timeout: 5s
    require: any",
    );
    let server = muster.serve(serve_flags);
    let modes = json!([
        {},
        {},
        {"mode": "invalid"},
        {"mode": "fail", "value": "hush"},
        {"mode": "refuse_cancel", "ms": 600_000},
    ]);
    let id = server.call("SendMessage", message("one", json!({"all": modes})))["task"]["id"].take();
    wait_until(|| muster.show_task(&id)["children"][4]["cancel"] == "refused");
    server.call(
        "SendMessage",
        message("two", json!({"all": [{"mode": "ask"}]})),
    );
    fickle.change_card(json!({"version": "2.0.0"}));
    muster.run("agents check fickle");
    (muster, server, id)
}

/// The text of `/metrics`.
fn scrape(server: &Server, token: &str) -> String {
    let (_, text) = server.get("/metrics", &[("authorization", &format!("Bearer {token}"))]);
    text
}

#[test]
fn metrics_count_what_happened_under_bounded_labels() {
    let (muster, server, id) = server_with_trouble("");
    muster
        .run_step("agent: chaos, send: {}, expect: any")
        .exits(0);
    let metrics_token = muster.create_key("prometheus --role metrics");
    let text = scrape(&server, &metrics_token);
    for line in [
        r#"tasks_started_total{plan="p"} 2"#,
        r#"tasks_total{plan="p",outcome="partial"} 1"#,
        r#"tasks_total{plan="p",outcome="failed"} 0"#,
        r#"tasks_total{plan="(inline)",outcome="completed"} 1"#,
        r#"task_duration_seconds_count{plan="p"} 1"#,
        r#"children_total{agent="chaos",outcome="accepted"} 3"#,
        r#"children_total{agent="chaos",outcome="invalid"} 1"#,
        r#"children_total{agent="chaos",outcome="failed"} 1"#,
        r#"children_total{agent="chaos",outcome="timed_out"} 1"#,
        r#"attempt_duration_seconds_count{agent="chaos"} 6"#,
        r#"cancels_refused_total{agent="chaos"} 1"#,
        r#"tasks_needing{need="question"} 1"#,
        r#"agent_queued{agent="chaos"} 0"#,
        r#"agent_drifted{agent="fickle"} 1"#,
        r#"agent_drifted{agent="chaos"} 0"#,
        "ready 1",
    ] {
        assert!(
            text.contains(&format!("\nmuster_{line}\n")),
            "no {line} in\n{text}"
        );
    }
    assert!(!text.contains(id.as_str().unwrap()));
    assert!(!text.contains("commit_duration_seconds_count 0"));

    // The role `metrics` does not open the operator API.
    let bearer = format!("Bearer {metrics_token}");
    let (status, _) = server.get("/api/v1/tasks", &[("authorization", &bearer)]);
    assert_eq!(status, 403);

    // Every metric that an alert rule reads exists.
    let rules = std::fs::read_to_string(repository().join("deploy/alerts.yaml")).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    for name in words.filter(|word| word.starts_with("muster_")) {
        let is_exported = text
            .lines()
            .any(|line| line.split([' ', '{']).next() == Some(name));
        assert!(is_exported, "an alert reads {name}");
    }
}

#[test]
#[ignore = "needs promtool on the PATH; then add `-- --include-ignored`"]
fn promtool_accepts_the_metrics_and_the_rules() {
    let (muster, server, _) = server_with_trouble("");
    muster.write("metrics", scrape(&server, &muster.operator_token()));
    run_external(
        muster.folder.path(),
        "sh",
        &["-c", "promtool check metrics < metrics"],
        &[],
    )
    .exits(0);
    let deploy = repository().join("deploy");
    run_external(&deploy, "promtool", &["check", "rules", "alerts.yaml"], &[]).exits(0);
    run_external(
        &deploy,
        "promtool",
        &["test", "rules", "alerts.test.yaml"],
        &[],
    )
    .exits(0);
}

#[test]
fn the_log_can_be_json_with_ids_and_without_what_agents_said() {
    let (_muster, server, id) = server_with_trouble("--log-format json");
    server.process.signal("KILL");
    let log = server.process.finish().stderr;
    let lines: Vec<Value> = log
        .lines()
        .map(|line| line.parse().unwrap_or_else(|_| panic!("{log}")))
        .collect();
    let failed = lines
        .iter()
        .find(|line| line["outcome"] == "failed")
        .unwrap();
    let child = format!("{}.3", id.as_str().unwrap());
    assert_eq!(failed["task"], id);
    assert_eq!(failed["child"], child);
    assert_eq!(failed["agent"], "chaos");
    assert!(failed["timestamp"].is_string(), "{log}");
    assert!(!log.contains("hush"), "{log}");
}

#[test]
fn metrics_count_signals_and_ticks() {
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { signal: { name: go, key: k } } }");
    let server = muster.serve("");
    let token = muster.operator_token();
    let wait_for_line = |server: &Server, line: &str| {
        wait_until(|| scrape(server, &token).contains(&format!("\nmuster_{line}\n")));
    };

    muster.run("schedules add s --plan p --every 1s").exits(0);
    for signal in ["p go --id once", "p go --id once", "from-file go"] {
        let send = format!("signals send {signal} --key other");
        muster.run(&send).exits(0);
    }
    for line in [
        r#"signals_sent_total{plan="p"} 1"#,
        r#"signals_sent_total{plan="(inline)"} 1"#,
        r#"signals_pending{plan="p"} 1"#,
        r#"signals_pending{plan="(inline)"} 1"#,
        "signals_expired_total 0",
        r#"schedule_ticks_total{schedule="s",outcome="started"} 1"#,
        r#"schedule_ticks_total{schedule="s",outcome="failed"} 0"#,
    ] {
        wait_for_line(&server, line);
    }
    let none_skipped = r#"schedule_ticks_total{schedule="s",outcome="skipped"} 0"#;
    wait_until(|| !scrape(&server, &token).contains(none_skipped));

    drop(server);
    muster.sql("UPDATE signals SET expires = 0");
    let server = muster.serve("--signal-retention 1s");
    wait_for_line(&server, "signals_expired_total 2");
    wait_for_line(&server, r#"signals_pending{plan="p"} 0"#);
}
