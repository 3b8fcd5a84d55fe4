//! The latency of one caller, the bystander, while others make costly reads as fast as they can.

use super::{MAX_MEMORY_FLAG, SCALES, within_limits};
use crate::client::{any_part, jsonrpc_body, new_id, post_path, post_request, run_task};
use crate::growth::{for_each_plan, one_step_plan};
use crate::load::{self, LoadStats};
use crate::muster::Muster;
use crate::process::Server;
use crate::stub::StubBehavior;
use crate::{Harness, Result, table};
use serde_json::json;
use std::time::{Duration, Instant};

const USUAL_WIDE_TASKS: usize = 20;
const CHILDREN_PER_WIDE_TASK: usize = 5000;
const WIDE_TASK_CALLERS: usize = 2;
const PAGE_SIZE: usize = 100;
const LIST_READERS: usize = 4;

const USUAL_PLANS: usize = 1000;
const CARD_READERS: usize = 8;

/// The name of the plan that the bystander runs.
const BYSTANDER_PLAN: &str = "small";

pub(in crate::growth) async fn run(harness: &Harness) -> Result<()> {
    table::print_header(&[
        "Readers",
        "The first read, ms",
        "Reads a second",
        "Another's p50 ms, alone",
        "Beside them",
        "Ratio",
    ]);
    for scale in SCALES {
        let bystander_plan = one_step_plan_named(BYSTANDER_PLAN);
        let muster = Muster::new(harness, StubBehavior::Instant, &bystander_plan)?;
        muster.add_plan(&for_each_plan())?;
        let server = muster.serve_with(&MAX_MEMORY_FLAG)?;

        let list_reads = measure_list_reads(harness, &server, USUAL_WIDE_TASKS * scale);
        within_limits(&server, list_reads).await?;
        let token = muster.operator_token()?;
        let card_reads = measure_card_reads(harness, &server, &token, USUAL_PLANS * scale);
        within_limits(&server, card_reads).await?;
    }
    Ok(())
}

fn one_step_plan_named(name: &str) -> String {
    one_step_plan().replace("fanout", name)
}

fn plan_endpoint(server: &Server, plan: &str) -> String {
    server
        .endpoint
        .replace("/a2a", &format!("/plans/{plan}/a2a"))
}

/// The readers list a page of wide tasks.
async fn measure_list_reads(harness: &Harness, server: &Server, tasks: usize) -> Result<()> {
    let url = plan_endpoint(server, "fanout");
    let run_wide_task = async || {
        let input = json!({"data": vec![0; CHILDREN_PER_WIDE_TASK]});
        run_task(&url, &new_id(), input).await?;
        Ok(())
    };
    load::for_calls(WIDE_TASK_CALLERS, tasks, run_wide_task).await?;

    let listed = tasks.min(PAGE_SIZE);
    let subject = format!("a page of {listed} tasks with {CHILDREN_PER_WIDE_TASK} children each");
    let body = jsonrpc_body("ListTasks", &json!({"pageSize": PAGE_SIZE}));
    let request = move |http: &reqwest::Client| post_request(http, &url, body.clone());
    measure_and_print(harness, server, &subject, LIST_READERS, request).await
}

/// The readers fetch the server's card, which has a skill for each of many plans.
async fn measure_card_reads(
    harness: &Harness,
    server: &Server,
    token: &str,
    plans: usize,
) -> Result<()> {
    for number in 0..plans {
        let plan = one_step_plan_named(&format!("plan{number}"));
        let body = json!({"file": "plan.yaml", "text": plan});
        post_path(&server.endpoint, "/api/v1/plans", token, &body).await?;
    }
    let subject = format!("a card with {plans} plans");
    let url = server.endpoint.replace("/a2a", agent_card::WELL_KNOWN_PATH);
    let request = move |http: &reqwest::Client| http.get(&url);
    measure_and_print(harness, server, &subject, CARD_READERS, request).await
}

/// Measures the bystander alone, and then beside `readers` who each repeat `request`.
async fn measure_and_print(
    harness: &Harness,
    server: &Server,
    subject: &str,
    readers: usize,
    request: impl Fn(&reqwest::Client) -> reqwest::RequestBuilder + Send + 'static,
) -> Result<()> {
    let duration = harness.duration;
    let alone_ms = bystander_p50_ms(server, duration).await?;

    // The readers have their own thread, so that taking in their replies does not slow the
    // bystander's side of the measurement.
    let reader_thread = tokio::task::spawn_blocking(move || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(run_readers(readers, duration, request))
    });
    let beside_ms = bystander_p50_ms(server, duration).await?;
    let reads = reader_thread.await??;

    println!(
        "| {readers}, of {subject} | {} | {:.0} | {alone_ms:.2} | {beside_ms:.2} | {:.1}x |",
        reads.first_read.as_millis(),
        reads.all.per_second(),
        beside_ms / alone_ms
    );
    Ok(())
}

/// The median latency of one caller who runs a plan of one child again and again.
async fn bystander_p50_ms(server: &Server, duration: Duration) -> Result<f64> {
    let url = plan_endpoint(server, BYSTANDER_PLAN);
    let run_small_task = async || {
        run_task(&url, &new_id(), any_part()).await?;
        Ok(())
    };
    let stats = load::for_duration(1, duration, run_small_task).await?;
    Ok(stats.p50_ms())
}

struct ReadStats {
    /// The latency of one extra read, which is made as the readers begin.
    first_read: Duration,
    all: LoadStats,
}

async fn run_readers(
    readers: usize,
    duration: Duration,
    request: impl Fn(&reqwest::Client) -> reqwest::RequestBuilder,
) -> Result<ReadStats> {
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()?;
    let read = async || {
        let mut response = request(&http).send().await?.error_for_status()?;
        while response.chunk().await?.is_some() {}
        Ok(())
    };
    let start = Instant::now();
    let time_first_read = async {
        read().await?;
        Ok(start.elapsed())
    };
    let repeat_reads = load::for_duration(readers, duration, read);
    let (first_read, all) = tokio::try_join!(time_first_read, repeat_reads)?;
    Ok(ReadStats { first_read, all })
}
