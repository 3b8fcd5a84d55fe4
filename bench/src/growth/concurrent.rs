//! Many tasks at once.

use super::{count, plan, plan_for_each};
use crate::load::{
    Load, call, complete, data_of, envelope, message, new_id, post, result_of, task_in,
};
use crate::muster::Muster;
use crate::process::{Server, until};
use crate::stub::{CHILDREN, Manner};
use crate::{Result, Rig};
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// What goes on in so many seconds: cores in use, polls a second on average and at most, and the most open files.
async fn observe(rig: &Rig, server: &Server, seconds: usize) -> Result<String> {
    let (cpu, mut polls, mut files) = (server.cpu_ms()?, Vec::new(), 0);
    for _ in 0..seconds {
        let before = rig.stub.shared.polls.load(Relaxed);
        sleep(Duration::from_secs(1)).await;
        polls.push(rig.stub.shared.polls.load(Relaxed) - before);
        files = files.max(server.open_files()?);
    }
    let (busy, most) = (
        (server.cpu_ms()? - cpu) / 10.0 / seconds as f64,
        polls.iter().max().unwrap_or(&0),
    );
    let (mean, peak) = (
        polls.iter().sum::<usize>() / seconds,
        server.memory_mib("VmHWM")?,
    );
    Ok(format!(
        "{busy:.1}% of a core, {mean} polls a second ({most} at most), {files} files at most, {peak:.0} MiB at the peak"
    ))
}

pub(super) async fn working(rig: &Rig) -> Result<()> {
    const TASKS: usize = 10_000;
    for (children, plan) in [(1, plan("", "")), (CHILDREN, Muster::FANOUT.to_owned())] {
        let (muster, shared) = (Muster::new(rig, Manner::Held, &plan)?, &rig.stub.shared);
        let server = muster.serve()?;
        shared.is_released.send_replace(false);
        shared.sends.store(0, Relaxed);
        let start = async || {
            let mut params = message(&new_id(), json!({"text": "go"}));
            params["configuration"] = json!({"returnImmediately": true});
            task_in(
                "WORKING",
                call(&server.endpoint, "SendMessage", params).await?,
            )
            .map(drop)
        };
        Load::counted(16, TASKS, start).await?;
        until("every send", async || {
            Ok(shared.sends.load(Relaxed) >= TASKS * children)
        })
        .await?;
        println!(
            "{TASKS} tasks, with {} children\n  the first 20 s: {}",
            TASKS * children,
            observe(rig, &server, 20).await?
        );
        println!("  the next 20 s: {}", observe(rig, &server, 20).await?);

        drop(server);
        let restart = Instant::now();
        let server = muster.serve()?;
        let resumed = async {
            until("every claim", async || Ok(muster.resumed()? == TASKS))
                .await
                .map(|_| restart.elapsed().as_secs_f64())
        };
        let (seconds, seen) = tokio::try_join!(resumed, observe(rig, &server, 20))?;
        println!("  after kill -9, all resumed in {seconds:.1} s; the first 20 s: {seen}");
        shared.is_released.send_replace(true);
        let seconds = until("every end", async || {
            Ok(count(&server, "WORKING").await? == 0)
        })
        .await?;
        let (completed, sends) = (
            count(&server, "COMPLETED").await?,
            shared.sends.load(Relaxed),
        );
        if (completed, sends) != (TASKS, TASKS * children) {
            return Err(format!("{completed} tasks completed, after {sends} sends").into());
        }
        println!("  released, all completed within {seconds:.0} s, and nothing was sent twice");
    }
    Ok(())
}

pub(super) async fn waiting(rig: &Rig) -> Result<()> {
    const TASKS: usize = 100_000;
    const DEADLINE: Duration = Duration::from_secs(100);
    let muster = Muster::new(
        rig,
        Manner::Asking,
        &plan("", &format!("deadline: {}s", DEADLINE.as_secs())),
    )?;
    let server = muster.serve()?;
    let ask = async || {
        task_in(
            "INPUT_REQUIRED",
            call(
                &server.endpoint,
                "SendMessage",
                message(&new_id(), json!({"text": "go"})),
            )
            .await?,
        )
        .map(drop)
    };
    Load::counted(64, TASKS, ask).await?;
    let (last_due, seen) = (Instant::now() + DEADLINE, observe(rig, &server, 20).await?);
    if count(&server, "INPUT_REQUIRED").await? != TASKS {
        return Err("some tasks no longer wait".into());
    }
    println!("{TASKS} tasks wait: {seen}");
    until("every deadline", async || {
        Ok(count(&server, "FAILED").await? == TASKS)
    })
    .await?;
    let (late, peak) = (
        last_due.elapsed().as_secs_f64(),
        server.memory_mib("VmHWM")?,
    );
    println!(
        "  all had failed {late:.1} s after the last deadline, with {peak:.0} MiB at the peak"
    );
    Ok(())
}

/// The tasks are wide, so that the load's generator can outrun Muster tenfold on the same cores.
pub(super) async fn overload(rig: &Rig) -> Result<()> {
    const WIDTH: usize = 128;
    fn input() -> Value {
        json!({"data": vec![0; WIDTH]})
    }
    let muster = Muster::new(rig, Manner::Instant, &plan_for_each())?;
    let server = muster.serve()?;
    let one = async || {
        complete(&server.endpoint, &new_id(), input())
            .await
            .map(drop)
    };
    let before = Load::timed(8, rig.time, one).await?;
    let capacity = before.per_second();

    let offer = async |url: String| {
        let sent = Instant::now();
        let response = post(&url, envelope("SendMessage", &message(&new_id(), input()))).await?;
        let is_refused = response.status() == 503 && response.headers().contains_key("retry-after");
        if is_refused {
            response.bytes().await?;
        } else if data_of(task_in("COMPLETED", result_of(response).await?)?) != WIDTH {
            return Err("a wrong result".into());
        }
        Result::Ok((is_refused, sent.elapsed()))
    };
    let (start, time, mut offers) = (Instant::now(), rig.time * 4, Vec::new());
    while start.elapsed() < time {
        let due = (start.elapsed().as_secs_f64() * capacity * 10.0) as usize;
        offers.resize_with(due, || tokio::spawn(offer(server.endpoint.clone())));
        sleep(Duration::from_millis(2)).await;
    }
    let outcomes = futures::future::try_join_all(offers)
        .await?
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let [accepted, refused] = [false, true].map(|wanted| {
        Load::of(
            outcomes
                .iter()
                .filter(|(is_refused, _)| *is_refused == wanted)
                .map(|(_, took)| *took)
                .collect(),
            start.elapsed(),
        )
    });
    let stored = count(&server, "COMPLETED").await? + count(&server, "WORKING").await?;
    if refused.count() == 0.0 || stored as f64 != before.count() + accepted.count() {
        return Err(format!(
            "{} were refused, and {stored} tasks are stored",
            refused.count()
        )
        .into());
    }
    println!(
        "It can take {capacity:.0} tasks of {WIDTH} children a second, and was offered {} in {time:?}",
        outcomes.len()
    );
    for (what, load) in [
        ("accepted and completed", accepted),
        ("refused with Retry-After", refused),
    ] {
        let [p50, p99] = [0.5, 0.99].map(|quantile| load.latency_ms(quantile));
        println!(
            "  {} {what}: {:.0} a second, p50 {p50:.0} ms, p99 {p99:.0} ms",
            load.count(),
            load.per_second()
        );
    }
    println!("  {:.0} MiB at the peak", server.memory_mib("VmHWM")?);
    Ok(())
}
