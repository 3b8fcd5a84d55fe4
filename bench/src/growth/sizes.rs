//! Large tasks.

use super::{plan, plan_for_each};
use crate::load::{Load, complete, new_id};
use crate::muster::Muster;
use crate::stub::{Manner, SUMMARY_BYTES};
use crate::{Result, Rig, summarise};
use serde_json::json;
use std::sync::atomic::Ordering::Relaxed;

const SIZES: [usize; 3] = [1000, 10_000, 100_000];

pub(super) async fn children(rig: &Rig) -> Result<()> {
    let mut rounds = SIZES.map(|_| Vec::new());
    for (at, size) in (0..rig.rounds).flat_map(|_| SIZES.into_iter().enumerate()) {
        let muster = Muster::new(rig, Manner::Instant, &plan_for_each())?;
        let (server, total) = (muster.serve()?, SIZES[2]);
        let load = Load::counted(1, total / size, async || {
            let counted = complete(
                &server.endpoint,
                &new_id(),
                json!({"data": (0..size).collect::<Vec<_>>()}),
            )
            .await?;
            if counted == size {
                Ok(())
            } else {
                Err(format!("{counted} results for {size} children").into())
            }
        });
        let seconds = load.await?.latency_ms(0.5) / 1000.0;
        rounds[at].push([
            server.cpu_ms()? * 1000.0 / total as f64,
            seconds,
            server.memory_mib("VmHWM")?,
        ]);
    }
    println!("| Children | CPU µs a child | Seconds a task | Peak MiB |\n|---|---|---|---|");
    for (size, rounds) in SIZES.iter().zip(rounds) {
        println!(
            "| {size} | {} |",
            [0, 1, 2]
                .map(|at| summarise(rounds.iter().map(|round| round[at])).1)
                .join(" | ")
        );
    }
    Ok(())
}

pub(super) async fn results(rig: &Rig) -> Result<()> {
    println!("| Result | p50 ms | Peak MiB above idle | Disk MiB a task |\n|---|---|---|---|");
    for mib in [1, 10] {
        const TASKS: usize = 10;
        rig.stub
            .shared
            .padding
            .store((mib << 20) - SUMMARY_BYTES, Relaxed);
        let mut rounds = Vec::new();
        for _ in 0..rig.rounds {
            let muster = Muster::new(
                rig,
                Manner::Instant,
                &plan("", "output: ${{ steps.ask.result }}"),
            )?;
            let server = muster.serve()?;
            let idle = server.memory_mib("VmHWM")?;
            let load = Load::counted(1, TASKS, async || {
                let length =
                    complete(&server.endpoint, &new_id(), json!({"text": "go"})).await?["summary"]
                        .as_str()
                        .map(str::len);
                if length == Some(mib << 20) {
                    Ok(())
                } else {
                    Err(format!("a result of {length:?} bytes").into())
                }
            });
            let (latency, peak) = (load.await?.latency_ms(0.5), server.memory_mib("VmHWM")?);
            server.stop()?;
            let disk = crate::process::size_of(muster.folder.path())? as f64 / (TASKS << 20) as f64;
            rounds.push([latency, peak - idle, disk]);
        }
        println!(
            "| {mib} MiB | {} |",
            [0, 1, 2]
                .map(|at| summarise(rounds.iter().map(|round| round[at])).1)
                .join(" | ")
        );
    }
    rig.stub.shared.padding.store(0, Relaxed);
    Ok(())
}
