//! What has been released, in `tests/snapshots`. `docs/commands.md` does the same for the commands.

use crate::support::harness::*;
use serde_json::Value;

fn hold(file: &str, now: &Value) {
    let (path, now) = (
        repository().join("coordinator/tests/snapshots").join(file),
        format!("{now:#}\n"),
    );
    if std::env::var_os("MUSTER_UPDATE").is_some() {
        std::fs::write(&path, &now).unwrap();
    }
    let kept = std::fs::read_to_string(path).unwrap();
    let first = (1..)
        .zip(now.lines().zip(kept.lines()))
        .find(|(_, (now, then))| now != then);
    assert!(
        now == kept,
        "{file} has changed, first at {first:?}; CONTRIBUTING.md says what may change"
    );
}

#[test]
fn the_plan_schema_matches_its_snapshot() {
    hold(
        "plan-schema.json",
        &Muster::on(None).run("plans schema").exits(0).json(),
    );
}

#[test]
fn the_operator_api_matches_its_snapshot() {
    let muster = Muster::on(None);
    let mut document = muster.serve("").read(&muster.token(), "/openapi.json");
    document["info"]["version"].take();
    hold("openapi.json", &document);
}
