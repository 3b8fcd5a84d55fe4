//! Metrics, their alert rules, and the log.

use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};

/// Has one task meet each kind of trouble, and leaves another at a question.
fn troubled(flags: &str) -> (Muster, Server, Value) {
    let ((muster, _), fickle) = (Muster::with_samples(), Mock::answering());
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
    let server = muster.serve(flags);
    let modes = json!([{}, {}, {"mode": "invalid"}, {"mode": "fail", "value": "hush"}, {"mode": "refuse_cancel", "ms": 600_000}]);
    let id = server.call("SendMessage", message("one", json!({"all": modes})))["task"]["id"].take();
    until(|| muster.show(&id)["children"][4]["cancel"] == "refused");
    server.call(
        "SendMessage",
        message("two", json!({"all": [{"mode": "ask"}]})),
    );
    fickle.change_card(json!({"version": "2.0.0"}));
    muster.run("agents check fickle");
    (muster, server, id)
}

fn scrape(server: &Server, token: &str) -> (u16, String) {
    server.get("/metrics", &[("authorization", &format!("Bearer {token}"))])
}

#[test]
fn metrics_count_what_happened_under_bounded_labels() {
    let (muster, server, id) = troubled("");
    muster
        .run_step("agent: chaos, send: {}, expect: any")
        .exits(0);
    let watcher = muster.key("prometheus --role metrics");
    let (_, text) = scrape(&server, &watcher);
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
    assert!(
        !text.contains(id.as_str().unwrap()) && !text.contains("commit_duration_seconds_count 0")
    );
    assert_eq!(
        server
            .get(
                "/api/v1/tasks",
                &[("authorization", &format!("Bearer {watcher}"))]
            )
            .0,
        403
    );

    let rules = std::fs::read_to_string(repository().join("deploy/alerts.yaml")).unwrap();
    for name in rules
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("muster_"))
    {
        assert!(
            text.lines()
                .any(|line| line.split([' ', '{']).next() == Some(name)),
            "an alert reads {name}"
        );
    }
}

#[test]
#[ignore = "needs promtool on the PATH; then add `-- --include-ignored`"]
fn promtool_accepts_the_metrics_and_the_rules() {
    let (muster, server, _) = troubled("");
    muster.write("metrics", scrape(&server, &muster.token()).1);
    tool(
        muster.folder.path(),
        "sh",
        &["-c", "promtool check metrics < metrics"],
        &[],
    )
    .exits(0);
    let deploy = repository().join("deploy");
    tool(&deploy, "promtool", &["check", "rules", "alerts.yaml"], &[]).exits(0);
    tool(
        &deploy,
        "promtool",
        &["test", "rules", "alerts.test.yaml"],
        &[],
    )
    .exits(0);
}

#[test]
fn the_log_can_be_json_with_ids_and_without_what_agents_said() {
    let (_muster, server, id) = troubled("--log-format json");
    let log = {
        server.process.signal("KILL");
        server.process.finish().stderr
    };
    let lines: Vec<Value> = log
        .lines()
        .map(|line| line.parse().unwrap_or_else(|_| panic!("{log}")))
        .collect();
    let failed = lines
        .iter()
        .find(|line| line["outcome"] == "failed")
        .unwrap();
    let child = format!("{}.3", id.as_str().unwrap());
    assert_eq!(
        [&failed["task"], &failed["child"], &failed["agent"]],
        [&id, &json!(child), &json!("chaos")]
    );
    assert!(
        failed["timestamp"].is_string() && !log.contains("hush"),
        "{log}"
    );
}
