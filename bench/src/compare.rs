//! One request, eight children, one merged reply: each contender in turn, round after round.

use crate::load::{Load, fan_out, read};
use crate::muster::Muster;
use crate::process::{Server, size_of};
use crate::stub::{CHILDREN, Manner};
use crate::{Result, Rig, restate};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Contender {
    Muster,
    Restate,
    Proxy,
    /// Muster, with children that stream
    Streamed,
    /// Muster, with children that must be polled
    Polled,
    /// Muster, with its metrics read every second
    Scraped,
    /// Muster, with every span sent to a collector that never answers
    Traced,
    /// The build that `--other` names
    Other,
}

const FIGURES: [&str; 8] = [
    "CPU ms a task, under load",
    "CPU ms a task, alone",
    "Tasks a second, under load",
    "p50 ms, alone",
    "p99 ms, under load",
    "Idle MiB",
    "Peak MiB",
    "Disk kB a task",
];
const WARM_UP: Duration = Duration::from_secs(2);

pub(crate) async fn run(
    rig: &Rig,
    mut contenders: Vec<Contender>,
    other: Option<PathBuf>,
) -> Result<()> {
    contenders.retain(|contender| *contender != Contender::Other || other.is_some());
    let names: Vec<_> = contenders
        .iter()
        .map(|contender| format!("{contender:?}"))
        .collect();
    rig.take_turns(&names, FIGURES, async |column| {
        measure(rig, contenders[column], other.clone()).await
    })
    .await
}

/// The figures, in the order of [`FIGURES`].
async fn measure(
    rig: &Rig,
    contender: Contender,
    build: Option<PathBuf>,
) -> Result<[f64; FIGURES.len()]> {
    let children = |manner| (0..CHILDREN).map(move |child| rig.stub.url(manner, child) + "/a2a");
    let mut muster = match contender {
        Contender::Other => Muster::of(
            build.unwrap_or_default(),
            rig,
            None,
            Manner::Instant,
            Muster::FANOUT,
        )?,
        Contender::Streamed => Muster::with_fanout(rig, Manner::Streamed)?,
        Contender::Polled => Muster::with_fanout(rig, Manner::Polled)?,
        _ => Muster::with_fanout(rig, Manner::Instant)?,
    };
    let (other, collector) = (rig.folder()?, std::net::TcpListener::bind("127.0.0.1:0")?);
    if contender == Contender::Traced {
        muster.env.push((
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            format!("http://{}", collector.local_addr()?),
        ));
    }
    let start = async || {
        let server = match contender {
            Contender::Restate => restate::start(other.path(), children(Manner::Instant)).await?,
            Contender::Proxy => Server::start(
                Command::new(std::env::current_exe()?)
                    .arg("proxy")
                    .args(children(Manner::Instant)),
            )?,
            _ => muster.serve()?,
        };
        fan_out(&server.endpoint).await.map(|()| server)
    };
    let stored = || Result::Ok(size_of(muster.folder.path())? + size_of(other.path())?);
    start().await?.stop()?;
    let (empty, server) = (stored()?, start().await?);
    let idle = server.memory_mib("VmRSS")?;

    let timed = async |callers, time| {
        let before = server.cpu_ms()?;
        let scraping = async {
            loop {
                read(&server.endpoint, "/metrics", &muster.token()?).await?;
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        let load = tokio::select! {
            load = Load::timed(callers, time, async || fan_out(&server.endpoint).await) => load,
            failure = scraping, if contender == Contender::Scraped => failure,
        }?;
        Result::Ok(((server.cpu_ms()? - before) / load.count(), load))
    };
    let (_, warm) = timed(rig.callers, WARM_UP).await?;
    let ((cpu_alone, alone), (cpu_busy, busy)) = (
        timed(1, rig.time).await?,
        timed(rig.callers, rig.time).await?,
    );
    let peak = server.memory_mib("VmHWM")?;
    server.stop()?;
    let disk = stored()?.saturating_sub(empty) as f64
        / 1000.0
        / (1.0 + warm.count() + alone.count() + busy.count());
    Ok([
        cpu_busy,
        cpu_alone,
        busy.per_second(),
        alone.latency_ms(0.5),
        busy.latency_ms(0.99),
        idle,
        peak,
        disk,
    ])
}
