//! The agents, models and tools that generated plans call, and their pins.

use crate::plan::{PinSnapshot, PinSnapshots, Pins};
use muster_base::{AgentName, CalleeKind, PinId};
use std::collections::HashMap;
use std::sync::Arc;

pub(in crate::simulation::seeded) const AGENTS: [&str; 4] = ["a", "b", "c", "d"];
pub(super) const MODELS: [&str; 2] = ["m", "o"];
pub(super) const TOOL_SERVER: &str = "t";
/// As a step names them.
pub(in crate::simulation::seeded) const TOOLS: [&str; 3] = ["t/find", "t/save", "t/undo"];
/// The one skill that every agent offers.
const SKILL: &str = "k";
/// Each callee has a range of this many pin ids, and takes the next when it is pinned anew.
const PINS_PER_CALLEE: u32 = 20;

/// The names of the agents, the models and the tool server.
pub(in crate::simulation::seeded) fn names() -> impl Iterator<Item = AgentName> {
    let names = AGENTS.into_iter().chain(MODELS).chain([TOOL_SERVER]);
    names.map(|name| name.parse().unwrap())
}

pub(in crate::simulation::seeded) fn kind_of(callee: &AgentName) -> CalleeKind {
    match callee.as_str() {
        TOOL_SERVER => CalleeKind::Tools,
        name if MODELS.contains(&name) => CalleeKind::Model,
        _ => CalleeKind::Agent,
    }
}

pub(in crate::simulation::seeded) fn first_pin(callee: &AgentName) -> PinId {
    let index = names().position(|name| name == *callee).unwrap();
    PinId(index as u32 * PINS_PER_CALLEE)
}

/// The pin that the same callee gets next. `None` if it has used up its range.
pub(in crate::simulation::seeded) fn next_pin(pin: PinId) -> Option<PinId> {
    let next = pin.0 + 1;
    (!next.is_multiple_of(PINS_PER_CALLEE)).then_some(PinId(next))
}

/// All the pins of one callee say the same.
fn snapshot_of(callee: &AgentName) -> PinSnapshot {
    let kind = kind_of(callee);
    let skills = match kind {
        CalleeKind::Agent => vec![SKILL.to_owned()],
        CalleeKind::Model => Vec::new(),
        CalleeKind::Tools => TOOLS
            .iter()
            .map(|tool| tool.split_once('/').unwrap().1.to_owned())
            .collect(),
    };
    PinSnapshot {
        kind: Some(kind),
        skills,
        ..PinSnapshot::default()
    }
}

/// What a plan is checked against.
pub(super) fn pins() -> Pins {
    let mut pins = Pins::new();
    for callee in names() {
        pins.insert(callee.clone(), snapshot_of(&callee));
    }
    pins
}

/// Every pin that a task may come to have. A goal makes its catalogue from these.
pub(super) fn snapshots() -> PinSnapshots {
    let mut snapshots = HashMap::new();
    for callee in names() {
        for pin in std::iter::successors(Some(first_pin(&callee)), |pin| next_pin(*pin)) {
            snapshots.insert(pin, snapshot_of(&callee));
        }
    }
    Arc::new(snapshots)
}
