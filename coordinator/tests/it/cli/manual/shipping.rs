//! Follows `docs/shipping.md`, while the guide's own schedule keeps tasks in flight.

use super::sandbox::Sandbox;
use super::{blocks, read_page, run_commands};
use crate::support::harness::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub(super) const PAGE: &str = "docs/shipping.md";

/// The schedule's tasks, as `tasks list` gives them.
fn listed_tasks(muster: &Muster) -> Vec<Value> {
    let listed = muster.run("tasks list --label schedule=users --limit 1000 --json");
    serde_json::from_value(listed.exits(0).json()).unwrap()
}

/// The revisions of the plan and of the agent that a task has.
fn revisions_of(task: &Value) -> [u64; 2] {
    let revisions = &task["revisions"];
    [
        &revisions["plans"]["reviews"],
        &revisions["agents"]["sentiment"][0],
    ]
    .map(|revision| revision.as_u64().unwrap())
}

/// Waits until a task starts with these revisions, and has had the first of its two answers.
fn wait_for_task_halfway(muster: &Muster, revisions: [u64; 2]) {
    let earlier = listed_tasks(muster);
    let is_new = |task: &&Value| earlier.iter().all(|old| old["id"] != task["id"]);
    wait_until(|| {
        let listed = listed_tasks(muster);
        let new_tasks = listed.iter().filter(is_new);
        new_tasks
            .map(|task| muster.show_task(&task["id"]))
            .any(|task| {
                let is_halfway = !task["children"][0]["outcome"].is_null() && !has_ended(&task);
                is_halfway && revisions_of(&task) == revisions
            })
    });
}

/// The result of `mixed.json`. Its scores cancel out only if one version of the agent gave both.
fn expected_result([plan, agent]: [u64; 2]) -> Value {
    let title = if agent == 1 { -1 } else { 1 };
    let verdict = if plan == 1 { "bad" } else { "mixed" };
    json!({"title": title, "text": -title, "verdict": verdict})
}

#[test]
fn a_plan_and_an_agent_are_shipped_and_rolled_back_and_no_task_fails_or_mixes_versions() {
    let guide = read_page(&repository().join(PAGE));
    let plan = read_page(&repository().join("examples/shipping/reviews.yaml"));
    assert!(guide.contains(&format!("```yaml\n{plan}```")));

    let mut sandbox = Sandbox::new();
    let shell_blocks = blocks(&guide).filter(|(language, _)| *language == "sh");
    let mut awaited = 0;
    for line in shell_blocks.flat_map(|(_, block)| block.lines()) {
        // Each change of version comes while a task of the outgoing one is between its two calls.
        let words: Vec<_> = line.split(' ').skip(1).take(2).collect();
        let in_flight = match words[..] {
            ["plans", "show"] => Some([2, 1]),
            ["plans", "promote"] => Some([1, 1]),
            ["plans", "rollback"] => Some([2, 1]),
            ["agents", "canary"] => Some([1, 1]),
            ["usage", "--agent"] => Some([1, 2]),
            ["agents", "promote"] => Some([1, 1]),
            ["agents", "rollback"] => Some([1, 2]),
            ["schedules", "remove"] => Some([1, 1]),
            _ => None,
        };
        if let Some(revisions) = in_flight {
            wait_for_task_halfway(&sandbox.muster, revisions);
            awaited += 1;
        }
        run_commands(&mut sandbox, line);
    }
    assert_eq!(awaited, 8, "the guide no longer has the expected commands");

    let muster = &sandbox.muster;
    let mut seen = BTreeSet::new();
    for listed in listed_tasks(muster) {
        let task = muster.wait_for_task(&listed["id"], has_ended);
        assert_eq!(task["state"], "completed", "{task:#}");
        let revisions = revisions_of(&task);
        assert_eq!(task["result"], expected_result(revisions), "{task:#}");
        seen.insert(revisions);
    }
    assert_eq!(seen, BTreeSet::from([[1, 1], [2, 1], [1, 2]]));
}
