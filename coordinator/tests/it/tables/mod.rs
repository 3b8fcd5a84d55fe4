//! Tables as inputs, tables of results, and the guide to batches.

mod guide;
mod inputs;
mod results;

use crate::support::harness::*;
use serde_json::Value;

/// The rows that `tasks results` prints for a step. Flags may follow the step's name.
#[track_caller]
fn results_of(muster: &Muster, task: &Value, step_and_flags: &str) -> Vec<Value> {
    let id = task_id(task);
    let command = format!("tasks results {id} {step_and_flags} --format jsonl");
    let output = muster.run(&command).exits(0);
    let lines = output.stdout.lines();
    lines.map(|line| line.parse().unwrap()).collect()
}

/// One field of each row, as a JSON list.
fn each(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| row[field].clone()).collect()
}
