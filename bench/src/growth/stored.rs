//! A store of a million finished tasks, beside a small one.

use super::one_step_plan_with;
use crate::client::{call, expect_task_in, fan_out, get_path, new_id, send_params};
use crate::muster::{FANOUT_PLAN, Muster};
use crate::stub::StubBehavior;
use crate::table::Summary;
use crate::{Harness, Result, load};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

const SMALL_STORE_TASKS: usize = 10_000;
const LARGE_STORE_TASKS: usize = 1_000_000;
const FILLING_CALLERS: usize = 256;
const BUSY_CALLERS: usize = 64;
/// How many tasks `ListTasks` gives if no size is asked for.
const DEFAULT_PAGE_SIZE: usize = 50;
/// How long one A2A call is repeated, to find its median.
const A2A_SAMPLE_TIME: Duration = Duration::from_secs(1);
/// The same, for one of the console's requests.
const CONSOLE_SAMPLE_TIME: Duration = Duration::from_millis(500);
/// Each stored task has an order number of its own, and all have the same shop.
const PLAN_LABELS: &str = "labels: { order: '${{ input.order }}', shop: main }";
const FIGURES: [&str; 13] = [
    "Start-up ms",
    "`GetTask` p50 ms",
    "`ListTasks` p50 ms",
    "`ListTasks` of a rare state, p50 ms",
    "Tasks a second, 64 at once",
    "The console's overview, p50 ms",
    "Its list of one plan's tasks in one state, p50 ms",
    "Its search for a context, p50 ms",
    "Its list of contexts, p50 ms",
    "Its agents' latest 10,000 tasks, p50 ms",
    "A search for a label that one task has, p50 ms",
    "The first page for a label that all have, p50 ms",
    "A search for both labels, p50 ms",
];

/// A data directory full of completed tasks, which have one child each.
struct FilledStore {
    muster: Muster,
    task_ids: Vec<Value>,
}

impl FilledStore {
    async fn new(harness: &Harness, tasks: usize) -> Result<Self> {
        let plan = one_step_plan_with("send: go", PLAN_LABELS);
        let muster = Muster::new(harness, StubBehavior::Instant, &plan)?;
        let server = muster.serve()?;
        let task_ids = RefCell::new(Vec::new());
        let next_order = Cell::new(0);
        let add_task = async || {
            let order: usize = next_order.replace(next_order.get() + 1);
            let params = send_params(&new_id(), json!({"data": {"order": order}}));
            let result = call(&server.endpoint, "SendMessage", params).await?;
            let mut task = expect_task_in("COMPLETED", result)?;
            task_ids.borrow_mut().push(task["id"].take());
            Ok(())
        };
        load::for_calls(FILLING_CALLERS, tasks, add_task).await?;
        server.stop()?;
        Ok(Self {
            muster,
            task_ids: task_ids.take(),
        })
    }

    fn random_task_id(&self) -> &Value {
        let (_, random_bits) = uuid::Uuid::new_v4().as_u64_pair();
        &self.task_ids[random_bits as usize % self.task_ids.len()]
    }

    /// Starts a server, runs `muster ledger {command}` on it, and gives the server's peak memory.
    fn peak_mib_of_ledger_command(&self, command: &str) -> Result<f64> {
        let server = self.muster.serve()?;
        self.muster.run(&["ledger", command])?;
        server.peak_mib()
    }

    /// The figures, in the order of [`FIGURES`].
    async fn measure(&self, harness: &Harness) -> Result<[f64; FIGURES.len()]> {
        let start = Instant::now();
        let server = self.muster.serve()?;
        let start_up_ms = start.elapsed().as_secs_f64() * 1000.0;
        let url = &server.endpoint;

        let get_random_task = async || {
            let task = call(url, "GetTask", json!({"id": self.random_task_id()})).await?;
            expect_task_in("COMPLETED", json!({"task": task}))?;
            Ok(())
        };
        let gets = load::for_duration(1, A2A_SAMPLE_TIME, get_random_task).await?;
        let run_fan_out = async || fan_out(url).await;
        let busy = load::for_duration(BUSY_CALLERS, harness.duration, run_fan_out).await?;

        let token = self.muster.operator_token()?;
        // A task that is given no context gets one with its own id.
        let middle_task_id = &self.task_ids[self.task_ids.len() / 2];
        let context = middle_task_id.as_str().unwrap_or_default();
        let rare_label = format!("label=order={}", self.task_ids.len() / 2);
        let both_labels = format!("label=shop=main&{rare_label}");
        let figures = [
            start_up_ms,
            gets.p50_ms(),
            list_p50_ms(url, json!({}), DEFAULT_PAGE_SIZE).await?,
            list_p50_ms(url, json!({"status": "TASK_STATE_FAILED"}), 0).await?,
            busy.per_second(),
            api_p50_ms(url, &token, "overview").await?,
            api_p50_ms(url, &token, "tasks?plan=fanout&state=completed").await?,
            api_p50_ms(url, &token, &format!("tasks?context={context}")).await?,
            api_p50_ms(url, &token, "contexts").await?,
            api_p50_ms(url, &token, "usage?limit=10000").await?,
            search_p50_ms(url, &token, &rare_label, 1).await?,
            search_p50_ms(url, &token, "label=shop=main", DEFAULT_PAGE_SIZE).await?,
            search_p50_ms(url, &token, &both_labels, 1).await?,
        ];
        server.stop()?;
        Ok(figures)
    }
}

/// The median latency of a `ListTasks`, which must give `expected_tasks` tasks.
async fn list_p50_ms(url: &str, params: Value, expected_tasks: usize) -> Result<f64> {
    let list = async || {
        let page = call(url, "ListTasks", params.clone()).await?;
        let listed = page["tasks"].as_array().map_or(0, Vec::len);
        if listed != expected_tasks {
            return Err(format!("{listed} tasks on a page").into());
        }
        Ok(())
    };
    Ok(load::for_duration(1, A2A_SAMPLE_TIME, list).await?.p50_ms())
}

/// The median latency of a search in the operator API, which must give `expected_tasks` tasks.
async fn search_p50_ms(url: &str, token: &str, query: &str, expected_tasks: usize) -> Result<f64> {
    let path = format!("tasks?{query}");
    let page: Value = get_path(url, &format!("/api/v1/{path}"), token)
        .await?
        .parse()?;
    let found = page["tasks"].as_array().map_or(0, Vec::len);
    if found != expected_tasks {
        return Err(format!("{found} tasks for {query}").into());
    }
    api_p50_ms(url, token, &path).await
}

/// The median latency of a GET in the operator API.
async fn api_p50_ms(url: &str, token: &str, path: &str) -> Result<f64> {
    let get = async || {
        get_path(url, &format!("/api/v1/{path}"), token).await?;
        Ok(())
    };
    let stats = load::for_duration(1, CONSOLE_SAMPLE_TIME, get).await?;
    Ok(stats.p50_ms())
}

pub(super) async fn run(harness: &Harness) -> Result<()> {
    let small_store = FilledStore::new(harness, SMALL_STORE_TASKS).await?;
    let large_store = FilledStore::new(harness, LARGE_STORE_TASKS).await?;
    println!("| | {SMALL_STORE_TASKS} tasks | {LARGE_STORE_TASKS} tasks | Ratio |");
    println!("|---|---|---|---|");
    for command in ["verify", "export"] {
        let small = small_store.peak_mib_of_ledger_command(command)?;
        let large = large_store.peak_mib_of_ledger_command(command)?;
        let ratio = large / small;
        println!("| `{command}`, peak MiB | {small:.0} | {large:.0} | {ratio:.2} |");
    }

    small_store.muster.add_plan(FANOUT_PLAN)?;
    large_store.muster.add_plan(FANOUT_PLAN)?;
    let mut small_rounds = Vec::new();
    let mut large_rounds = Vec::new();
    for _ in 0..harness.rounds {
        small_rounds.push(small_store.measure(harness).await?);
        large_rounds.push(large_store.measure(harness).await?);
    }
    for (index, figure) in FIGURES.iter().enumerate() {
        let small = Summary::of_figure(&small_rounds, index);
        let large = Summary::of_figure(&large_rounds, index);
        let ratio = large.median / small.median;
        println!("| {figure} | {small} | {large} | {ratio:.2} |");
    }
    Ok(())
}
