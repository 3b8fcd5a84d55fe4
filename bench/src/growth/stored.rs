//! A store of a million finished tasks, beside a small one.

use super::plan;
use crate::load::{Load, call, fan_out, message, new_id, read, task_in};
use crate::muster::Muster;
use crate::stub::Manner;
use crate::{Result, Rig, summarise};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::time::{Duration, Instant};

const SIZES: [usize; 2] = [10_000, 1_000_000];
const FIGURES: [&str; 10] = [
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
];

/// Its tasks have one child each. Gives the ids too.
async fn fill(rig: &Rig, tasks: usize) -> Result<(Muster, Vec<Value>)> {
    let (muster, ids) = (
        Muster::new(rig, Manner::Instant, &plan("", ""))?,
        RefCell::new(Vec::new()),
    );
    let server = muster.serve()?;
    let add = async || {
        let reply = call(
            &server.endpoint,
            "SendMessage",
            message(&new_id(), json!({"text": "go"})),
        )
        .await?;
        task_in("COMPLETED", reply).map(|mut task| ids.borrow_mut().push(task["id"].take()))
    };
    Load::counted(256, tasks, add).await?;
    server.stop().map(|()| (muster, ids.take()))
}

async fn measure(rig: &Rig, muster: &Muster, ids: &[Value]) -> Result<[f64; FIGURES.len()]> {
    let start = Instant::now();
    let server = muster.serve()?;
    let (start_up, url, second) = (
        start.elapsed().as_secs_f64() * 1000.0,
        &server.endpoint,
        Duration::from_secs(1),
    );
    let get = async || {
        let id = &ids[uuid::Uuid::new_v4().as_u64_pair().1 as usize % ids.len()];
        task_in(
            "COMPLETED",
            json!({"task": call(url, "GetTask", json!({"id": id})).await?}),
        )
        .map(drop)
    };
    let list = async |params: Value, expected: usize| {
        let page = async || {
            let listed = call(url, "ListTasks", params.clone()).await?["tasks"]
                .as_array()
                .map_or(0, Vec::len);
            if listed == expected {
                Ok(())
            } else {
                Err(format!("{listed} tasks on a page").into())
            }
        };
        Load::timed(1, second, page)
            .await
            .map(|load| load.latency_ms(0.5))
    };
    let get = Load::timed(1, second, get).await?.latency_ms(0.5);
    let busy = Load::timed(64, rig.time, async || fan_out(url).await).await?;
    let (page, rare) = (
        list(json!({}), 50).await?,
        list(json!({"status": "TASK_STATE_FAILED"}), 0).await?,
    );
    let (token, context) = (
        muster.token()?,
        ids[ids.len() / 2].as_str().unwrap_or_default(),
    );
    let look = async |path: &str| {
        let once = async || {
            read(url, &format!("/api/v1/{path}"), &token)
                .await
                .map(drop)
        };
        Load::timed(1, second / 2, once)
            .await
            .map(|load| load.latency_ms(0.5))
    };
    let figures = [
        start_up,
        get,
        page,
        rare,
        busy.per_second(),
        look("overview").await?,
        look("tasks?plan=fanout&state=completed").await?,
        look(&format!("tasks?context={context}")).await?,
        look("contexts").await?,
        look("usage?limit=10000").await?,
    ];
    server.stop().map(|()| figures)
}

pub(super) async fn stored(rig: &Rig) -> Result<()> {
    let stores = [fill(rig, SIZES[0]).await?, fill(rig, SIZES[1]).await?];
    println!(
        "| | {} tasks | {} tasks | Ratio |\n|---|---|---|---|",
        SIZES[0], SIZES[1]
    );
    for command in ["verify", "export"] {
        let peak = |muster: &Muster| {
            let server = muster.serve()?;
            muster
                .run(&["ledger", command])
                .and_then(|()| server.memory_mib("VmHWM"))
        };
        let (small, large) = (peak(&stores[0].0)?, peak(&stores[1].0)?);
        println!(
            "| `{command}`, peak MiB | {small:.0} | {large:.0} | {:.2} |",
            large / small
        );
    }
    stores
        .iter()
        .try_for_each(|(muster, _)| muster.set_plan(Muster::FANOUT))?;
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..rig.rounds {
        for ((muster, ids), figures) in stores.iter().zip(&mut rounds) {
            figures.push(measure(rig, muster, ids).await?);
        }
    }
    for (at, name) in FIGURES.iter().enumerate() {
        let [small, large] = rounds
            .each_ref()
            .map(|rounds| summarise(rounds.iter().map(|round| round[at])));
        println!(
            "| {name} | {} | {} | {:.2} |",
            small.1,
            large.1,
            large.0 / small.0
        );
    }
    Ok(())
}
