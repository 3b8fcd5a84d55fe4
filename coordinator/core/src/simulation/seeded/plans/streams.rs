//! Adds `stream` to generated plans, and works out from their documents which calls then stream.

use crate::simulation::seeded::random::Draw;
use fastrand::Rng;
use serde_json::Value;
use std::collections::BTreeSet;

/// Gives the key to some of the steps of a plan or a group that take it, at any depth.
pub(super) fn add_stream_keys(body: &mut Value, rng: &mut Rng) {
    for step in body["steps"].as_object_mut().unwrap().values_mut() {
        if step.get("steps").is_some() {
            add_stream_keys(step, rng);
        }
        let takes_the_key = step.get("tool").is_none() && step.get("goal").is_none();
        let waits = step.get("sleep").is_some() || step.get("signal").is_some();
        if takes_the_key && !waits && !rng.one_in(4) {
            step["stream"] = (!rng.one_in(6)).into();
        }
    }
}

/// The names of the calls whose drafts a caller may be shown, by the table in `docs/streaming.md`.
/// The last document is the root.
pub(super) fn streaming_calls(documents: &[Value]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    collect(documents.last().unwrap(), false, documents, &mut names);
    names
}

fn collect(body: &Value, group_streams: bool, documents: &[Value], names: &mut BTreeSet<String>) {
    for (name, step) in body["steps"].as_object().unwrap() {
        let has_schema = step["expect"].is_object();
        let streams = step["stream"]
            .as_bool()
            .unwrap_or(group_streams && !has_schema);
        if step.get("steps").is_some() {
            collect(step, streams, documents, names);
        } else if streams && let Some(plan) = step.get("plan") {
            let stored = documents.iter().find(|stored| stored["name"] == *plan);
            collect(stored.unwrap(), false, documents, names);
        } else if streams && (step.get("agent").is_some() || step.get("model").is_some()) {
            names.insert(name.clone());
        }
    }
}
