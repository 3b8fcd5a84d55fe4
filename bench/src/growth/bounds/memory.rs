//! Requests whose JSON takes many times its length in memory once it is parsed.

use super::{MAX_MEMORY_FLAG, SCALES, within_limits};
use crate::client::{
    asks_to_retry, get_path, jsonrpc_body, jsonrpc_result, nonblocking_send_params, post,
};
use crate::growth::{MIB, count_tasks, one_step_plan_with};
use crate::muster::Muster;
use crate::process::{Server, wait_for};
use crate::stub::StubBehavior;
use crate::{Harness, Result, load, table};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const USUAL_TASKS: usize = 60;
const USUAL_SUBSCRIBERS: usize = 20;
const CALLERS: usize = 60;
/// Long enough for the server to have unloaded every waiting task.
const UNLOAD_TIME: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// About 2 MB of JSON, as the input of a task.
struct DenseInput {
    /// What the JSON is a list of.
    name: &'static str,
    json: String,
}

/// What was measured before the server was killed.
struct MemoryUse {
    /// How many times the server asked for a send to be tried again later.
    refusals: usize,
    idle_mib: f64,
    /// With all the tasks waiting for their children.
    waiting_mib: f64,
    /// With the subscribers as well.
    subscribed_mib: f64,
    peak_mib: f64,
}

fn dense_inputs() -> [DenseInput; 2] {
    let numbers = json!(vec![7; 950_000]);
    let records: Value = (0..32_000)
        .map(
            |id| json!({"id": id, "name": format!("Supplier {id}"), "country": "DE", "open": true}),
        )
        .collect();
    [
        DenseInput {
            name: "numbers",
            json: numbers.to_string(),
        },
        DenseInput {
            name: "records",
            json: records.to_string(),
        },
    ]
}

pub(in crate::growth) async fn run(harness: &Harness) -> Result<()> {
    let inputs = dense_inputs();
    table::print_header(&[
        "Tasks",
        "Input",
        "Refused for now",
        "Peak MiB",
        "A waiting task, to its input",
        "MiB a subscriber",
        "Peak MiB after `kill -9`",
        "Seconds in all",
    ]);
    for scale in SCALES {
        for input in &inputs {
            measure_and_print(harness, scale, input).await?;
        }
    }
    Ok(())
}

async fn measure_and_print(harness: &Harness, scale: usize, input: &DenseInput) -> Result<()> {
    let start = Instant::now();
    let tasks = USUAL_TASKS * scale;
    let subscribers = USUAL_SUBSCRIBERS * scale;
    let plan = one_step_plan_with("send: '${{ input }}'", "");
    let muster = Muster::new(harness, StubBehavior::Held, &plan)?;
    harness.stub.hold_tasks();
    harness.stub.reset_sends();

    let server = muster.serve_with(&MAX_MEMORY_FLAG)?;
    let measuring = measure_memory(harness, &server, input, tasks, subscribers);
    let memory = within_limits(&server, measuring).await?;

    drop(server);
    let server = muster.serve_with(&MAX_MEMORY_FLAG)?;
    within_limits(&server, resume_and_finish(harness, &muster, &server, tasks)).await?;
    if count_tasks(&server, "COMPLETED").await? != tasks || harness.stub.sends() != tasks {
        return Err("a task has failed, or was sent twice".into());
    }

    let input_mib = input.json.len() as f64 / MIB as f64;
    let mib_per_task = (memory.waiting_mib - memory.idle_mib) / tasks as f64;
    let mib_per_subscriber = (memory.subscribed_mib - memory.waiting_mib) / subscribers as f64;
    println!(
        "| {tasks} | {input_mib:.1} MiB of {} | {} | {:.0} | {:.2}x | {:.2} | {:.0} | {} |",
        input.name,
        memory.refusals,
        memory.peak_mib,
        mib_per_task / input_mib,
        mib_per_subscriber,
        server.peak_mib()?,
        start.elapsed().as_secs()
    );
    Ok(())
}

/// Starts the tasks, and then subscribes to the first of them. Memory is read after each step.
async fn measure_memory(
    harness: &Harness,
    server: &Server,
    input: &DenseInput,
    tasks: usize,
    subscribers: usize,
) -> Result<MemoryUse> {
    let idle_mib = server.resident_mib()?;

    let refusals = Cell::new(0);
    let task_ids = start_tasks(server, tasks, input, &refusals).await?;
    wait_for("every send", async || Ok(harness.stub.sends() >= tasks)).await?;
    sleep(UNLOAD_TIME).await;
    let waiting_mib = server.resident_mib()?;

    let _open_streams = subscribe(server, &task_ids[0], subscribers).await?;
    sleep(UNLOAD_TIME).await;
    Ok(MemoryUse {
        refusals: refusals.get(),
        idle_mib,
        waiting_mib,
        subscribed_mib: server.resident_mib()?,
        peak_mib: server.peak_mib()?,
    })
}

/// Waits for a restarted server to claim all the tasks, and then lets them complete.
async fn resume_and_finish(
    harness: &Harness,
    muster: &Muster,
    server: &Server,
    tasks: usize,
) -> Result<()> {
    let all_resumed = async || Ok(muster.count_resumed_tasks()? == tasks);
    wait_for("every claim", all_resumed).await?;
    harness.stub.release_tasks();
    let all_completed = async || Ok(count_completed_by_api(muster, server).await? == tasks);
    wait_for("every end", all_completed).await?;
    Ok(())
}

async fn count_completed_by_api(muster: &Muster, server: &Server) -> Result<usize> {
    let path = "/api/v1/tasks?state=completed&limit=1";
    let token = muster.operator_token()?;
    let page: Value = get_path(&server.endpoint, path, &token).await?.parse()?;
    Ok(page["total"].as_u64().ok_or("no total")? as usize)
}

/// Posts `body` until the server no longer asks for a retry. Each refusal is added to `refusals`.
async fn post_with_retries(
    server: &Server,
    body: &str,
    refusals: &Cell<usize>,
) -> Result<reqwest::Response> {
    loop {
        let response = post(&server.endpoint, body.to_owned()).await?;
        if !asks_to_retry(&response) {
            return Ok(response);
        }
        refusals.set(refusals.get() + 1);
        sleep(RETRY_DELAY).await;
    }
}

/// Starts so many tasks with this input, and gives their ids.
async fn start_tasks(
    server: &Server,
    tasks: usize,
    input: &DenseInput,
    refusals: &Cell<usize>,
) -> Result<Vec<Value>> {
    let task_ids = RefCell::new(Vec::new());
    let start_task = async || {
        // The input is put in as text, so that the benchmark does not serialize it each time.
        let mut params = nonblocking_send_params(json!({"data": "INPUT"}));
        params["configuration"]["historyLength"] = 0.into();
        let body = jsonrpc_body("SendMessage", &params).replace("\"INPUT\"", &input.json);
        let response = post_with_retries(server, &body, refusals).await?;
        let mut result = jsonrpc_result(response).await?;
        task_ids.borrow_mut().push(result["task"]["id"].take());
        Ok(())
    };
    load::for_calls(CALLERS, tasks, start_task).await?;
    Ok(task_ids.take())
}

/// Opens so many subscriptions to one task. Each has read its first event, which holds the input.
async fn subscribe(
    server: &Server,
    task_id: &Value,
    subscribers: usize,
) -> Result<Vec<reqwest::Response>> {
    let body = jsonrpc_body("SubscribeToTask", &json!({"id": task_id}));
    let unreported_refusals = Cell::new(0);
    let subscribe_once = async |_| {
        let mut stream = post_with_retries(server, &body, &unreported_refusals).await?;
        loop {
            let chunk = stream.chunk().await?.ok_or("the stream has ended")?;
            if chunk.ends_with(b"\n") {
                return Ok(stream);
            }
        }
    };
    futures::future::try_join_all((0..subscribers).map(subscribe_once)).await
}
