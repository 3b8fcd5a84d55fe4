//! Live answers: many streams of tokens, from a stub agent through each contender to their callers.
//!
//! A *chunk* is one token as the agent sent it, even if a server joins it with others in one event.

mod agent;
mod answer;
mod caller;
mod clock;
mod deployment;
pub(crate) mod proxy;
mod round;
mod transcript;

use crate::cluster::start_postgres;
use crate::{Harness, Result, all_if_empty, table};
use agent::Agent;
use deployment::Deployment;
use round::{Measurement, Round};

pub(crate) const DEFAULT_ROUNDS: u32 = 3;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many streams run at once
    #[arg(long, default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=20_000))]
    streams: u32,
    /// Chunks a second in each stream
    #[arg(long, default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// Measure only these, and `direct`
    #[arg(long, value_delimiter = ',')]
    only: Vec<Contender>,
}

/// In the order of the table's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Contender {
    /// A stateless proxy in Rust
    Proxy,
    /// A relay on the official Python SDK
    Python,
    /// Muster on SQLite
    Muster,
    /// Two nodes of Muster on PostgreSQL: one owns the tasks, and the other has their subscribers
    Cluster,
    /// No server between the callers and the agent, as the baseline for added latency
    Direct,
}

const FIGURES: [&str; 13] = [
    "CPU µs a chunk",
    "Added ms a chunk, p50",
    "Added ms a chunk, p99",
    "Whole ms a chunk, p50",
    "Whole ms a chunk, p99",
    "Chunks in time, %",
    "Streams cut off",
    "Chunks an event",
    "First chunk ms, idle",
    "One commit ms, idle",
    "First chunk ms, under load",
    "One commit ms, under load",
    "Peak MiB",
];

/// The figures, in the order of [`FIGURES`]. `direct` is from the same round.
fn figures(measured: &Measurement, direct: &Measurement) -> [f64; FIGURES.len()] {
    [
        measured.cpu_us_per_chunk,
        measured.p50_ms - direct.p50_ms,
        measured.p99_ms - direct.p99_ms,
        measured.p50_ms,
        measured.p99_ms,
        measured.percent_in_time,
        measured.streams_cut_off,
        measured.chunks_per_event,
        measured.idle.p50_ms,
        measured.idle.commit_ms,
        measured.busy.p50_ms,
        measured.busy.commit_ms,
        measured.peak_mib,
    ]
}

pub(crate) async fn run(harness: &Harness, options: Options) -> Result<()> {
    let mut contenders = all_if_empty(options.only.clone());
    contenders.push(Contender::Direct);
    contenders.sort();
    contenders.dedup();
    let names: Vec<_> = contenders
        .iter()
        .map(|contender| format!("{contender:?}"))
        .collect();

    let agent = Agent::start()?;
    let needs_postgres = contenders.contains(&Contender::Cluster);
    let postgres = needs_postgres.then(|| start_postgres(harness));
    let measure_one = async |index: usize| {
        let contender = contenders[index];
        let deployment = Deployment::start(contender, harness, &agent, postgres.as_ref())?;
        let round = Round {
            options: &options,
            steady_duration: harness.duration,
            agent: &agent,
            deployment: &deployment,
            caller: deployment.caller(contender, &agent),
        };
        let measurement = round.measure().await?;
        deployment.remove()?;
        Ok(measurement)
    };
    let measurements = harness.take_turns(&names, measure_one).await?;

    let direct_rounds = measurements.last().ok_or("no baseline")?;
    let figures_by_round = |rounds: &Vec<Measurement>| -> Vec<_> {
        let pairs = rounds.iter().zip(direct_rounds);
        pairs
            .map(|(measured, direct)| figures(measured, direct))
            .collect()
    };
    let columns: Vec<_> = measurements.iter().map(figures_by_round).collect();
    let Options { streams, rate, .. } = options;
    println!("{streams} streams, each of {rate} chunks a second\n");
    table::print_comparison(&names, FIGURES, &columns);
    Ok(())
}
