//! Many tasks that sleep or wait for a signal, and how soon a signal ends one of them.

use super::count_tasks;
use crate::client::{call, expect_task_in, nonblocking_send_params, post_path};
use crate::load::{self, LoadStats};
use crate::muster::Muster;
use crate::process::Server;
use crate::{Harness, Result};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const CALLERS: usize = 64;
/// How many of the waiting tasks are sent their signal, one after another.
const SIGNALS: usize = 200;
const END_TIMEOUT: Duration = Duration::from_secs(10);
const END_POLL_INTERVAL: Duration = Duration::from_millis(1);

const SLEEPING_PLAN: &str = "name: waiting\nsteps: { rest: { sleep: 12h } }";
const SIGNAL_PLAN: &str = "name: waiting
steps:
  paid: { signal: { name: payment, key: '${{ input.order }}' }, expect: { type: object } }";

pub(super) async fn run(harness: &Harness, tasks: usize) -> Result<()> {
    let muster = Muster::empty(None, harness)?;
    muster.add_plan(SLEEPING_PLAN)?;
    let server = muster.serve()?;
    start_tasks(&server, tasks).await?;
    println!("{tasks} tasks sleep: {}", observe(harness, &server).await?);
    drop(server);

    let muster = Muster::empty(None, harness)?;
    muster.add_plan(SIGNAL_PLAN)?;
    let server = muster.serve()?;
    let sample = start_tasks(&server, tasks).await?;
    let usage = observe(harness, &server).await?;
    println!("{tasks} tasks wait for a signal: {usage}");

    let token = muster.operator_token()?;
    let start = Instant::now();
    let mut latencies = Vec::new();
    for (order, id) in &sample {
        latencies.push(time_signal(&server, &token, *order, id).await?);
    }
    if count_tasks(&server, "COMPLETED").await? != sample.len() {
        return Err("a signal has ended another's task".into());
    }
    let stats = LoadStats::new(latencies, start.elapsed());
    println!(
        "  from sending a signal to its task's end, {} times: \
         p50 {:.0} ms, p99 {:.0} ms, {:.0} ms at most",
        stats.count(),
        stats.p50_ms(),
        stats.p99_ms(),
        stats.max_ms()
    );
    Ok(())
}

/// Starts tasks for the orders from 0 on. Returns the orders and the ids of an even sample of them.
async fn start_tasks(server: &Server, tasks: usize) -> Result<Vec<(usize, Value)>> {
    let next_order = Cell::new(0);
    let sample = RefCell::new(Vec::new());
    let start_task = async || {
        let order: usize = next_order.replace(next_order.get() + 1);
        let params = nonblocking_send_params(json!({"data": {"order": order}}));
        let result = call(&server.endpoint, "SendMessage", params).await?;
        let mut task = expect_task_in("WORKING", result)?;
        if order.is_multiple_of(tasks.div_ceil(SIGNALS)) {
            sample.borrow_mut().push((order, task["id"].take()));
        }
        Ok(())
    };
    load::for_calls(CALLERS, tasks, start_task).await?;
    if count_tasks(server, "WORKING").await? != tasks {
        return Err("some tasks no longer wait".into());
    }
    Ok(sample.into_inner())
}

/// Lets the server come to rest, watches it, and describes its use of CPU and memory.
async fn observe(harness: &Harness, server: &Server) -> Result<String> {
    sleep(harness.duration).await;
    let period = harness.duration * 4;
    let cpu_ms_before = server.cpu_ms()?;
    sleep(period).await;
    let cpu_seconds = (server.cpu_ms()? - cpu_ms_before) / 1000.0;
    Ok(format!(
        "{:.2}% of a core, {:.0} MiB at rest, {:.0} MiB at the peak",
        100.0 * cpu_seconds / period.as_secs_f64(),
        server.resident_mib()?,
        server.peak_mib()?
    ))
}

/// The time from sending an order's signal until its task is seen to have completed.
async fn time_signal(server: &Server, token: &str, order: usize, id: &Value) -> Result<Duration> {
    let sent_at = Instant::now();
    let path = format!("/api/v1/signals/waiting/payment?key={order}");
    post_path(&server.endpoint, &path, token, &json!({"amount": 1})).await?;
    while sent_at.elapsed() < END_TIMEOUT {
        let task = call(&server.endpoint, "GetTask", json!({"id": id})).await?;
        if task["status"]["state"] == "TASK_STATE_COMPLETED" {
            return Ok(sent_at.elapsed());
        }
        sleep(END_POLL_INTERVAL).await;
    }
    Err(format!("the task of order {order} did not end after its signal").into())
}
