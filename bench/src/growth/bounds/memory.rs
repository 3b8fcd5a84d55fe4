//! Requests whose JSON takes many times its length once it is parsed.

use super::{MAX_MEMORY, SCALES, capped, without_waiting};
use crate::growth::{count, plan};
use crate::load::{Load, envelope, post, result_of};
use crate::muster::Muster;
use crate::process::{Server, until};
use crate::stub::Manner;
use crate::{Result, Rig};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio::time::sleep;

const TASKS: usize = 60;
const SUBSCRIBERS: usize = 20;
/// Long enough for every task to have been unloaded.
const REST: Duration = Duration::from_secs(5);

pub(in crate::growth) async fn memory(rig: &Rig) -> Result<()> {
    let record = |number| json!({"id": number, "name": format!("Supplier {number}"), "country": "DE", "open": true});
    let inputs = [
        ("numbers", json!(vec![7; 950_000])),
        ("records", (0..32_000).map(record).collect()),
    ];
    println!(
        "| Tasks | Input | Refused for now | Peak MiB | A waiting task, to its input | MiB a subscriber | Peak MiB after `kill -9` | Seconds in all |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (scale, (name, input)) in SCALES
        .into_iter()
        .flat_map(|scale| inputs.iter().map(move |input| (scale, input)))
    {
        let began = Instant::now();
        let (tasks, input, shared) = (TASKS * scale, input.to_string(), &rig.stub.shared);
        let input_mib = input.len() as f64 / f64::from(1 << 20);
        let muster = Muster::new(rig, Manner::Held, &plan("send: '${{ input }}'", ""))?;
        shared.is_released.send_replace(false);
        shared.sends.store(0, Relaxed);

        let server = muster.serve_with(&MAX_MEMORY)?;
        let idle = server.memory_mib("VmRSS")?;
        let measure = async {
            let (ids, refusals) = start_all(&server, tasks, &input).await?;
            until("every send", async || {
                Ok(shared.sends.load(Relaxed) >= tasks)
            })
            .await?;
            sleep(REST).await;
            let waiting = server.memory_mib("VmRSS")?;
            let _streams = subscribe(&server, &ids[0], SUBSCRIBERS * scale).await?;
            sleep(REST).await;
            Ok((
                refusals,
                waiting,
                server.memory_mib("VmRSS")?,
                server.memory_mib("VmHWM")?,
            ))
        };
        let (refusals, waiting, subscribed, peak) = capped(&server, measure).await?;

        drop(server);
        let server = muster.serve_with(&MAX_MEMORY)?;
        let finish = async {
            until("every claim", async || Ok(muster.resumed()? == tasks)).await?;
            shared.is_released.send_replace(true);
            until("every end", async || {
                Ok(ended(&muster, &server).await? == tasks)
            })
            .await
        };
        capped(&server, finish).await?;
        if (
            count(&server, "COMPLETED").await?,
            shared.sends.load(Relaxed),
        ) != (tasks, tasks)
        {
            return Err("a task has failed, or was sent twice".into());
        }
        println!(
            "| {tasks} | {input_mib:.1} MiB of {name} | {refusals} | {peak:.0} | {:.2}x | {:.2} | {:.0} | {} |",
            (waiting - idle) / tasks as f64 / input_mib,
            (subscribed - waiting) / (SUBSCRIBERS * scale) as f64,
            server.memory_mib("VmHWM")?,
            began.elapsed().as_secs()
        );
    }
    Ok(())
}

async fn ended(muster: &Muster, server: &Server) -> Result<usize> {
    let page = crate::load::read(
        &server.endpoint,
        "/api/v1/tasks?state=completed&limit=1",
        &muster.token()?,
    )
    .await?;
    Ok(page.parse::<Value>()?["total"].as_u64().ok_or("no total")? as usize)
}

/// Sends again when it is told to. Gives the response, and counts the refusals.
async fn insist(server: &Server, body: &str, refusals: &Cell<usize>) -> Result<reqwest::Response> {
    loop {
        let response = post(&server.endpoint, body.to_owned()).await?;
        if !(response.status() == 503 && response.headers().contains_key("retry-after")) {
            return Ok(response);
        }
        refusals.set(refusals.get() + 1);
        sleep(Duration::from_secs(1)).await;
    }
}

/// Gives the tasks' ids, and how many requests were refused on the way.
async fn start_all(server: &Server, tasks: usize, input: &str) -> Result<(Vec<Value>, usize)> {
    let (ids, refusals) = (RefCell::new(Vec::new()), Cell::new(0));
    let start = async || {
        let mut params = without_waiting(json!({"data": "INPUT"}));
        params["configuration"]["historyLength"] = 0.into();
        let body = envelope("SendMessage", &params).replace("\"INPUT\"", input);
        let mut reply = result_of(insist(server, &body, &refusals).await?).await?;
        ids.borrow_mut().push(reply["task"]["id"].take());
        Ok(())
    };
    Load::counted(TASKS, tasks, start).await?;
    Ok((ids.take(), refusals.get()))
}

/// Each has read its first event, which holds the task's input.
async fn subscribe(
    server: &Server,
    task: &Value,
    subscribers: usize,
) -> Result<Vec<reqwest::Response>> {
    let (body, refusals) = (
        envelope("SubscribeToTask", &json!({"id": task})),
        Cell::new(0),
    );
    let one = async |_| {
        let mut stream = insist(server, &body, &refusals).await?;
        while !stream
            .chunk()
            .await?
            .ok_or("the stream has ended")?
            .ends_with(b"\n")
        {}
        Ok(stream)
    };
    futures::future::try_join_all((0..subscribers).map(one)).await
}
