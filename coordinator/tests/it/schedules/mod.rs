//! Schedules, on the real binary. `muster_core::schedule` tests their times and policies in virtual
//! time.

mod apply;
mod commands;
mod storage;
mod ticks;

use crate::support::harness::*;
use jiff::Timestamp;
use serde_json::Value;

/// A plan whose result shows what its task was told.
const ECHO: &str = "input: { type: object, properties: { word: { type: string } } }
steps: { s: { value: 1 } }
output: { input: '${{ input }}', schedule: '${{ message.metadata.schedule }}' }";

/// Stores [`ECHO`] as the plan `echo`.
fn with_echo_plan(muster: Muster) -> Muster {
    muster.add_plan("echo", ECHO);
    muster
}

fn show(muster: &Muster, name: &str) -> Value {
    let output = muster.run(&format!("schedules show {name} --json"));
    output.exits(0).json()
}

/// How many ticks have had this outcome.
fn total(schedule: &Value, outcome: &str) -> u64 {
    schedule["totals"][outcome].as_u64().unwrap()
}

/// Waits until at least `count` ticks have had this outcome, and returns the schedule.
#[track_caller]
fn wait_for_total(muster: &Muster, name: &str, outcome: &str, count: u64) -> Value {
    eventually(|| Some(show(muster, name)).filter(|shown| total(shown, outcome) >= count))
}

/// The entries of the history that have this outcome, oldest first.
fn entries(schedule: &Value, outcome: &str) -> Vec<Value> {
    let history = schedule["history"].as_array().unwrap().iter().rev();
    let matching = history.filter(|entry| entry["outcome"] == outcome);
    matching.cloned().collect()
}

/// In seconds since the Unix epoch.
fn seconds(time: &Value) -> i64 {
    let time: Timestamp = time.as_str().unwrap().parse().unwrap();
    time.as_second()
}

/// Waits until the clock has passed the start of this second.
fn wait_for_second(second: i64) {
    wait_until(|| Timestamp::now().as_second() >= second);
}

/// Pauses the schedule, waits until each of its ticks has an outcome, and returns it.
fn pause_and_settle(muster: &Muster, name: &str) -> Value {
    muster.run(&format!("schedules pause {name}")).exits(0);
    eventually(|| Some(show(muster, name)).filter(|shown| shown["due"].is_null()))
}

/// The time of the tick that started each task of the plan `echo`, in order.
fn ticks_of_tasks(muster: &Muster) -> Vec<i64> {
    let tasks = muster.run("tasks list --limit 1000 --json").exits(0).json();
    let tick_of = |task: &Value| {
        let ended = muster.wait_for_task(&task["id"], has_ended);
        seconds(&ended["result"]["schedule"]["time"])
    };
    let mut ticks: Vec<_> = tasks.as_array().unwrap().iter().map(tick_of).collect();
    ticks.sort();
    ticks
}
