//! A caller beside others who read as fast as they can.

use super::{MAX_MEMORY, SCALES, bystander, capped};
use crate::growth::{plan, plan_for_each};
use crate::load::{Load, complete, envelope, new_id, write};
use crate::muster::Muster;
use crate::process::Server;
use crate::stub::Manner;
use crate::{Result, Rig};
use serde_json::json;
use std::time::Instant;

const WIDE_TASKS: usize = 20;
const WIDTH: usize = 5000;
const PLANS: usize = 1000;

pub(in crate::growth) async fn reads(rig: &Rig) -> Result<()> {
    println!(
        "| Readers | The first read, ms | Reads a second | Another's p50 ms, alone | Beside them | Ratio |"
    );
    println!("|---|---|---|---|---|---|");
    for scale in SCALES {
        let muster = Muster::new(
            rig,
            Manner::Instant,
            &plan("", "").replace("fanout", "small"),
        )?;
        muster.set_plan(&plan_for_each())?;
        let server = muster.serve_with(&MAX_MEMORY)?;
        capped(&server, lists(rig, &server, WIDE_TASKS * scale)).await?;
        capped(
            &server,
            cards(rig, &server, &muster.token()?, PLANS * scale),
        )
        .await?;
    }
    Ok(())
}

fn endpoint_of(server: &Server, plan: &str) -> String {
    server
        .endpoint
        .replace("/a2a", &format!("/plans/{plan}/a2a"))
}

async fn lists(rig: &Rig, server: &Server, tasks: usize) -> Result<()> {
    let url = endpoint_of(server, "fanout");
    Load::counted(2, tasks, async || {
        complete(&url, &new_id(), json!({"data": vec![0; WIDTH]}))
            .await
            .map(drop)
    })
    .await?;
    let (body, shown) = (
        envelope("ListTasks", &json!({"pageSize": 100})),
        tasks.min(100),
    );
    let request = move |client: &reqwest::Client| {
        client
            .post(&url)
            .header("content-type", "application/json")
            .header("a2a-version", "1.0")
            .body(body.clone())
    };
    beside(
        rig,
        server,
        &format!("4, of a page of {shown} tasks with {WIDTH} children each"),
        4,
        request,
    )
    .await
}

async fn cards(rig: &Rig, server: &Server, token: &str, plans: usize) -> Result<()> {
    for number in 0..plans {
        let source = json!({"file": "plan.yaml", "text": plan("", "").replace("fanout", &format!("plan{number}"))});
        write(&server.endpoint, "/api/v1/plans", token, &source).await?;
    }
    let url = server.endpoint.replace("/a2a", agent_card::WELL_KNOWN_PATH);
    beside(
        rig,
        server,
        &format!("8, of a card with {plans} plans"),
        8,
        move |client| client.get(&url),
    )
    .await
}

/// The readers have a thread of their own, so that their replies do not hold up the one who is measured.
async fn beside(
    rig: &Rig,
    server: &Server,
    what: &str,
    readers: usize,
    request: impl Fn(&reqwest::Client) -> reqwest::RequestBuilder + Send + 'static,
) -> Result<()> {
    let (small, time) = (endpoint_of(server, "small"), rig.time);
    let alone = bystander(&small, time).await?.latency_ms(0.5);
    let read_on = async move || {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()?;
        let once = async || {
            let mut reply = request(&client).send().await?.error_for_status()?;
            while reply.chunk().await?.is_some() {}
            Ok(())
        };
        let (start, first) = (Instant::now(), once());
        let first = async { first.await.map(|()| start.elapsed()) };
        tokio::try_join!(first, Load::timed(readers, time, once))
    };
    let reading = tokio::task::spawn_blocking(move || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(read_on())
    });
    let crowded = bystander(&small, time).await?.latency_ms(0.5);
    let (first, reads) = reading.await??;
    let (first, rate) = (first.as_millis(), reads.per_second());
    println!(
        "| {what} | {first} | {rate:.0} | {alone:.2} | {crowded:.2} | {:.1}x |",
        crowded / alone
    );
    Ok(())
}
