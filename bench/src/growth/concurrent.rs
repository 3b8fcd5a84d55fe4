//! Many tasks at once: working, waiting for input, or more than the server can take.

use super::{count_tasks, for_each_plan, one_step_plan, one_step_plan_with};
use crate::client::{
    any_part, asks_to_retry, call, expect_task_in, jsonrpc_body, jsonrpc_result, new_id,
    nonblocking_send_params, output_of, post, run_task, send_params,
};
use crate::load::{self, LoadStats};
use crate::muster::{FANOUT_PLAN, Muster};
use crate::process::{Server, wait_for};
use crate::stub::{CHILDREN, StubBehavior};
use crate::{Harness, Result};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const OBSERVED_SECONDS: usize = 20;

const WORKING_TASKS: usize = 10_000;
const WORKING_CALLERS: usize = 16;

const WAITING_TASKS: usize = 100_000;
const WAITING_CALLERS: usize = 64;
const WAITING_DEADLINE: Duration = Duration::from_secs(100);

/// How many children an overload's task has. The tasks are wide, so that the load generator can
/// outrun Muster tenfold on the same cores.
const OVERLOAD_WIDTH: usize = 128;
/// The offered load, as a multiple of what the server can take.
const OVERLOAD_FACTOR: f64 = 10.0;
/// How many callers find out what the server can take.
const CAPACITY_CALLERS: usize = 8;
/// How often the overload starts the requests that have come due.
const OFFER_INTERVAL: Duration = Duration::from_millis(2);

/// Watches the server for [`OBSERVED_SECONDS`], and describes its use of CPU, polls, open files
/// and memory.
async fn observe(harness: &Harness, server: &Server) -> Result<String> {
    let cpu_ms_before = server.cpu_ms()?;
    let mut polls_by_second = Vec::new();
    let mut max_files = 0;
    for _ in 0..OBSERVED_SECONDS {
        let polls_before = harness.stub.polls();
        sleep(Duration::from_secs(1)).await;
        polls_by_second.push(harness.stub.polls() - polls_before);
        max_files = max_files.max(server.open_files()?);
    }
    let cpu_seconds = (server.cpu_ms()? - cpu_ms_before) / 1000.0;
    let cpu_percent = 100.0 * cpu_seconds / OBSERVED_SECONDS as f64;
    let mean_polls = polls_by_second.iter().sum::<usize>() / OBSERVED_SECONDS;
    let max_polls = polls_by_second.iter().max().unwrap_or(&0);
    let peak_mib = server.peak_mib()?;
    Ok(format!(
        "{cpu_percent:.1}% of a core, {mean_polls} polls a second ({max_polls} at most), \
         {max_files} files at most, {peak_mib:.0} MiB at the peak"
    ))
}

pub(super) async fn working(harness: &Harness) -> Result<()> {
    measure_working(harness, &one_step_plan(), 1).await?;
    measure_working(harness, FANOUT_PLAN, CHILDREN).await
}

/// Starts many tasks whose children keep working, kills and restarts the server, and then lets the
/// children finish.
async fn measure_working(harness: &Harness, plan: &str, children_per_task: usize) -> Result<()> {
    let stub = &harness.stub;
    let children = WORKING_TASKS * children_per_task;
    let muster = Muster::new(harness, StubBehavior::Held, plan)?;
    let server = muster.serve()?;
    stub.hold_tasks();
    stub.reset_sends();

    let start_task = async || {
        let params = nonblocking_send_params(any_part());
        let result = call(&server.endpoint, "SendMessage", params).await?;
        expect_task_in("WORKING", result)?;
        Ok(())
    };
    load::for_calls(WORKING_CALLERS, WORKING_TASKS, start_task).await?;
    wait_for("every send", async || Ok(stub.sends() >= children)).await?;
    let usage = observe(harness, &server).await?;
    println!("{WORKING_TASKS} tasks, with {children} children");
    println!("  the first {OBSERVED_SECONDS} s: {usage}");
    let usage = observe(harness, &server).await?;
    println!("  the next {OBSERVED_SECONDS} s: {usage}");

    drop(server);
    let restarted_at = Instant::now();
    let server = muster.serve()?;
    let time_to_resume = async {
        let all_resumed = async || Ok(muster.count_resumed_tasks()? == WORKING_TASKS);
        wait_for("every claim", all_resumed).await?;
        Ok(restarted_at.elapsed().as_secs_f64())
    };
    let (seconds, usage) = tokio::try_join!(time_to_resume, observe(harness, &server))?;
    println!(
        "  after kill -9, all resumed in {seconds:.1} s; the first {OBSERVED_SECONDS} s: {usage}"
    );

    stub.release_tasks();
    let all_ended = async || Ok(count_tasks(&server, "WORKING").await? == 0);
    let seconds = wait_for("every end", all_ended).await?.as_secs_f64();
    let completed = count_tasks(&server, "COMPLETED").await?;
    let sends = stub.sends();
    if completed != WORKING_TASKS || sends != children {
        return Err(format!("{completed} tasks completed, after {sends} sends").into());
    }
    println!("  released, all completed within {seconds:.0} s, and nothing was sent twice");
    Ok(())
}

/// Starts many tasks that wait for input, and lets their deadlines pass.
pub(super) async fn waiting(harness: &Harness) -> Result<()> {
    let plan = one_step_plan_with("", &format!("deadline: {}s", WAITING_DEADLINE.as_secs()));
    let muster = Muster::new(harness, StubBehavior::Asking, &plan)?;
    let server = muster.serve()?;
    let start_task = async || {
        let params = send_params(&new_id(), any_part());
        let result = call(&server.endpoint, "SendMessage", params).await?;
        expect_task_in("INPUT_REQUIRED", result)?;
        Ok(())
    };
    load::for_calls(WAITING_CALLERS, WAITING_TASKS, start_task).await?;
    let last_deadline = Instant::now() + WAITING_DEADLINE;

    let usage = observe(harness, &server).await?;
    if count_tasks(&server, "INPUT_REQUIRED").await? != WAITING_TASKS {
        return Err("some tasks no longer wait".into());
    }
    println!("{WAITING_TASKS} tasks wait: {usage}");

    let all_failed = async || Ok(count_tasks(&server, "FAILED").await? == WAITING_TASKS);
    wait_for("every deadline", all_failed).await?;
    let seconds_late = last_deadline.elapsed().as_secs_f64();
    let peak_mib = server.peak_mib()?;
    println!(
        "  all had failed {seconds_late:.1} s after the last deadline, \
         with {peak_mib:.0} MiB at the peak"
    );
    Ok(())
}

/// Offers far more tasks than the server can take. It must complete those that it accepts, and
/// store nothing of those that it refuses.
pub(super) async fn overload(harness: &Harness) -> Result<()> {
    let muster = Muster::new(harness, StubBehavior::Instant, &for_each_plan())?;
    let server = muster.serve()?;
    let run_wide_task = async || {
        run_task(&server.endpoint, &new_id(), wide_input()).await?;
        Ok(())
    };
    let baseline = load::for_duration(CAPACITY_CALLERS, harness.duration, run_wide_task).await?;
    let capacity = baseline.per_second();

    let duration = harness.duration * 4;
    let OfferStats { accepted, refused } =
        offer_at_rate(&server, capacity * OVERLOAD_FACTOR, duration).await?;
    let stored = count_tasks(&server, "COMPLETED").await? + count_tasks(&server, "WORKING").await?;
    if refused.count() == 0.0 || stored as f64 != baseline.count() + accepted.count() {
        let refusals = refused.count();
        return Err(format!("{refusals} were refused, and {stored} tasks are stored").into());
    }

    let offered = accepted.count() + refused.count();
    println!(
        "It can take {capacity:.0} tasks of {OVERLOAD_WIDTH} children a second, \
         and was offered {offered} in {duration:?}"
    );
    for (outcome, stats) in [
        ("accepted and completed", accepted),
        ("refused with Retry-After", refused),
    ] {
        println!(
            "  {} {outcome}: {:.0} a second, p50 {:.0} ms, p99 {:.0} ms",
            stats.count(),
            stats.per_second(),
            stats.p50_ms(),
            stats.p99_ms()
        );
    }
    println!("  {:.0} MiB at the peak", server.peak_mib()?);
    Ok(())
}

fn wide_input() -> Value {
    json!({"data": vec![0; OVERLOAD_WIDTH]})
}

/// What the server did with one request, and the request's latency.
enum Offer {
    Accepted(Duration),
    Refused(Duration),
}

struct OfferStats {
    accepted: LoadStats,
    refused: LoadStats,
}

/// Starts requests at a steady rate for `duration`, and then waits for all their replies.
async fn offer_at_rate(server: &Server, per_second: f64, duration: Duration) -> Result<OfferStats> {
    let start = Instant::now();
    let mut offers = Vec::new();
    while start.elapsed() < duration {
        let due_by_now = (start.elapsed().as_secs_f64() * per_second) as usize;
        while offers.len() < due_by_now {
            offers.push(tokio::spawn(offer_task(server.endpoint.clone())));
        }
        sleep(OFFER_INTERVAL).await;
    }

    let mut accepted = Vec::new();
    let mut refused = Vec::new();
    for offer in futures::future::try_join_all(offers).await? {
        match offer? {
            Offer::Accepted(latency) => accepted.push(latency),
            Offer::Refused(latency) => refused.push(latency),
        }
    }
    let elapsed = start.elapsed();
    Ok(OfferStats {
        accepted: LoadStats::new(accepted, elapsed),
        refused: LoadStats::new(refused, elapsed),
    })
}

async fn offer_task(url: String) -> Result<Offer> {
    let sent_at = Instant::now();
    let body = jsonrpc_body("SendMessage", &send_params(&new_id(), wide_input()));
    let response = post(&url, body).await?;
    if asks_to_retry(&response) {
        response.bytes().await?;
        return Ok(Offer::Refused(sent_at.elapsed()));
    }
    let task = expect_task_in("COMPLETED", jsonrpc_result(response).await?)?;
    if output_of(task) != OVERLOAD_WIDTH {
        return Err("a wrong result".into());
    }
    Ok(Offer::Accepted(sent_at.elapsed()))
}
