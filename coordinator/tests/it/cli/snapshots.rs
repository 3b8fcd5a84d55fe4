//! Compares the plan schema and the operator API with what has been released, in `tests/snapshots`.
//! `docs/commands.md` is the same kind of snapshot for the commands.

use crate::support::harness::*;
use serde_json::Value;

/// Asserts that `value` matches its snapshot. With `MUSTER_UPDATE` set, it rewrites the snapshot.
fn assert_snapshot(file: &str, value: &Value) {
    let path = repository().join("coordinator/tests/snapshots").join(file);
    let current = format!("{value:#}\n");
    if std::env::var_os("MUSTER_UPDATE").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    let saved = std::fs::read_to_string(path).unwrap();
    let mut numbered_lines = (1..).zip(current.lines().zip(saved.lines()));
    let difference = numbered_lines.find(|(_, (current, saved))| current != saved);
    assert!(
        current == saved,
        "{file} has changed, first at {difference:?}; CONTRIBUTING.md says what may change"
    );
}

#[test]
fn the_plan_schema_matches_its_snapshot() {
    assert_snapshot(
        "plan-schema.json",
        &Muster::with_database(None)
            .run("plans schema")
            .exits(0)
            .json(),
    );
}

#[test]
fn the_operator_api_matches_its_snapshot() {
    let muster = Muster::with_database(None);
    let mut document = muster
        .serve("")
        .read_api(&muster.operator_token(), "/openapi.json");
    // The version changes with each release, so the snapshot has `null`.
    document["info"]["version"].take();
    assert_snapshot("openapi.json", &document);
}
