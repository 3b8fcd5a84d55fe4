//! Writes the sleeps, delays and `signal` steps of generated plans.

use super::result_check;
use crate::simulation::seeded::random::Draw;
use fastrand::Rng;
use serde_json::{Value, json};
use std::time::Duration;

/// There are few of each, so that steps compete for the same signals.
pub(in crate::simulation::seeded) const SIGNAL_NAMES: [&str; 2] = ["go", "paid"];
pub(in crate::simulation::seeded) const SIGNAL_KEYS: [&str; 2] = ["1", "2"];

/// What the plan says of the waits of one step.
#[derive(Default)]
pub(in crate::simulation::seeded) struct WaitSpec {
    pub sleep: Option<Duration>,
    /// The `delay` of its `repeat`.
    pub delay: Option<Duration>,
    /// The `deadline` of a `signal` step.
    pub signal_deadline: Option<Duration>,
    /// The earlier step of the same body that it waits for.
    pub dependency: Option<String>,
}

/// Draws a length, and writes it in one of the ways that a plan may. Only a top-level step gets a
/// constant, and a short one, so that `plans check` finds nothing too long for the plan's deadline.
fn draw_time(rng: &mut Rng, is_top_level: bool) -> (Duration, Value) {
    let millis = rng.pick([1, 300, 1000, 1000, 7000, 45_000]);
    let text = match rng.u8(..3) {
        0 if is_top_level && millis <= 1000 => format!("{millis}ms"),
        1 => format!("${{{{ now() + duration('{millis}ms') }}}}"),
        _ => format!("${{{{ duration('{millis}ms') }}}}"),
    };
    (Duration::from_millis(millis), text.into())
}

/// A step that sleeps, or waits for a signal whose body is valid as a call's answer would be.
pub(super) fn wait_step(rng: &mut Rng, is_top_level: bool, spec: &mut WaitSpec) -> Value {
    let (length, time) = draw_time(rng, is_top_level);
    if rng.one_in(3) {
        spec.sleep = Some(length);
        return json!({"sleep": time});
    }
    let key = rng.pick([json!(1), json!("1"), json!("${{ 1 + 1 }}")]);
    let mut step = json!({
        "signal": {"name": rng.pick(SIGNAL_NAMES), "key": key},
        "expect": {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}},
        "check": result_check(),
    });
    if !rng.one_in(4) {
        spec.signal_deadline = Some(length);
        step["deadline"] = time;
    }
    step
}

/// Gives most steps that repeat a `delay`, and puts the time in the message of most calls.
pub(super) fn add_times(step: &mut Value, rng: &mut Rng, is_top_level: bool, spec: &mut WaitSpec) {
    if step.get("repeat").is_some() && !rng.one_in(4) {
        let (length, time) = draw_time(rng, is_top_level);
        spec.delay = Some(length);
        step["repeat"]["delay"] = time;
    }
    if step["send"].get("step").is_some() && !rng.one_in(4) {
        step["send"]["at"] = "${{ now() }}".into();
    }
}
