//! Loads that must not take the server down, nor starve another caller. Each runs at a usual size and at ten times it.

mod log;
mod memory;
mod patterns;
mod reads;
mod shares;

pub(super) use {log::log, memory::memory, patterns::patterns, reads::reads, shares::shares};

use crate::Result;
use crate::load::{Load, complete, message, new_id};
use crate::process::Server;
use serde_json::{Value, json};
use std::time::Duration;

const SCALES: [usize; 2] = [1, 10];
/// Each server is started with this, and a case fails if the server passes it.
const MAX_MEMORY: [&str; 2] = ["--max-memory", "1GiB"];
const MEMORY_CAP_MIB: f64 = 1024.0;
const TIME_CAP: Duration = Duration::from_secs(600);

/// Runs `work`, and fails as soon as the server has passed the cap on memory, or the work that on time.
async fn capped<T>(server: &Server, work: impl Future<Output = Result<T>>) -> Result<T> {
    let watch = async {
        while server.memory_mib("VmHWM")? <= MEMORY_CAP_MIB {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err(format!("the server has passed {MEMORY_CAP_MIB} MiB").into())
    };
    tokio::select! {
        outcome = tokio::time::timeout(TIME_CAP, work) => outcome?,
        failure = watch => failure,
    }
}

/// The parameters of a `SendMessage` that does not wait for its task.
fn without_waiting(part: Value) -> Value {
    let mut params = message(&new_id(), part);
    params["configuration"] = json!({"returnImmediately": true});
    params
}

/// One caller, who runs a plan of one child again and again.
async fn bystander(endpoint: &str, time: Duration) -> Result<Load> {
    Load::timed(1, time, async || {
        complete(endpoint, &new_id(), json!({"text": "go"}))
            .await
            .map(drop)
    })
    .await
}
