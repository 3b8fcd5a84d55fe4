//! Muster's benchmarks. `docs/performance.md` gives the method and the figures.

mod client;
mod cluster;
mod compare;
mod growth;
mod load;
mod muster;
mod process;
mod proxy;
mod restate;
mod streams;
mod stub;
mod table;

use clap::{Parser, Subcommand};
use std::path::PathBuf;
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DEFAULT_ROUNDS: u32 = 5;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Runs Muster, Restate and a stateless proxy in alternating rounds, and prints medians, spread and
/// ratios.
#[derive(Parser)]
struct Args {
    /// Rounds for each server [default: 5, or 3 for `streams`]
    #[arg(long, global = true)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=50))]
    rounds: Option<u32>,
    /// Seconds for each measurement
    #[arg(long, global = true, default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// Where the stores go. It must be on a real disk, or fsync costs nothing
    /// [default: beside this program]
    #[arg(long, global = true)]
    data: Option<PathBuf>,
    /// How many callers make the load in the comparison
    #[arg(long, default_value_t = 64)]
    callers: usize,
    /// Measure only these
    #[arg(long, value_delimiter = ',')]
    only: Vec<compare::Contender>,
    /// Another build of `muster`, to be measured as `other`
    #[arg(long, value_name = "PROGRAM")]
    other: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Measure Muster as its work grows, in the cases named or in all
    Growth {
        cases: Vec<growth::GrowthCase>,
        /// How many tasks the case `waiting` starts
        #[arg(long, default_value = "100000")]
        waiting_tasks: std::num::NonZeroUsize,
    },
    /// Measure Muster on PostgreSQL, in the cases named or in all
    Cluster {
        cases: Vec<cluster::ClusterCase>,
        /// Give PostgreSQL the last core to itself. It needs `taskset`, and all cores from 0
        #[arg(long)]
        own_core: bool,
    },
    /// Measure live answers through Muster, a stateless proxy and a relay on the Python SDK
    Streams(streams::Options),
    /// Run the stateless proxy of `streams`, for the agent at this URL
    #[command(hide = true)]
    StreamProxy { agent: String },
    /// Run the stateless proxy, for the children at these URLs
    #[command(hide = true)]
    Proxy { children: Vec<String> },
}

/// The settings and the stub agents that every measurement uses.
struct Harness {
    callers: usize,
    rounds: u32,
    /// How long one measurement lasts.
    duration: Duration,
    /// The folder that the stores go in.
    data_dir: PathBuf,
    stub: stub::Stub,
}

impl Harness {
    async fn start(args: &Args) -> Result<Self> {
        let data_dir = match &args.data {
            Some(data_dir) => data_dir.clone(),
            None => std::env::current_exe()?.with_file_name(""),
        };
        Ok(Self {
            callers: args.callers,
            rounds: args.rounds.unwrap_or(DEFAULT_ROUNDS),
            duration: Duration::from_secs(args.seconds),
            data_dir,
            stub: stub::Stub::start().await?,
        })
    }

    /// Has the contenders [take turns](Self::take_turns), and prints the table. `measure` gives a
    /// value for each of `figures`.
    async fn compare<const N: usize>(
        &self,
        contenders: &[String],
        figures: [&str; N],
        measure: impl AsyncFn(usize) -> Result<[f64; N]>,
    ) -> Result<()> {
        let rounds_by_contender = self.take_turns(contenders, measure).await?;
        table::print_comparison(contenders, figures, &rounds_by_contender);
        Ok(())
    }

    /// Measures each contender in turn, round after round, and gives each one's rounds. Taking
    /// turns spreads any change in the machine's speed over all of them.
    ///
    /// `measure` gets an index into `contenders`.
    async fn take_turns<T: Clone>(
        &self,
        contenders: &[String],
        measure: impl AsyncFn(usize) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut rounds_by_contender = vec![Vec::new(); contenders.len()];
        for round in 1..=self.rounds {
            for (index, name) in contenders.iter().enumerate() {
                eprintln!("round {round} of {}: {name}", self.rounds);
                rounds_by_contender[index].push(measure(index).await?);
            }
        }
        Ok(rounds_by_contender)
    }

    fn temp_folder(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::tempdir_in(&self.data_dir)?)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut args = Args::parse();
    match args.command.take() {
        Some(Command::Proxy { children }) => proxy::serve(proxy::router(children)).await,
        Some(Command::StreamProxy { agent }) => proxy::serve(streams::proxy::router(agent)).await,
        Some(Command::Streams(options)) => {
            args.rounds.get_or_insert(streams::DEFAULT_ROUNDS);
            let harness = Harness::start(&args).await?;
            streams::run(&harness, options).await
        }
        Some(Command::Growth {
            cases,
            waiting_tasks,
        }) => {
            let harness = Harness::start(&args).await?;
            growth::run(&harness, all_if_empty(cases), waiting_tasks.get()).await
        }
        Some(Command::Cluster { cases, own_core }) => {
            let harness = Harness::start(&args).await?;
            let postgres = if own_core {
                cluster::start_postgres_on_own_core(&harness)?
            } else {
                cluster::start_postgres(&harness)
            };
            cluster::run(&harness, &postgres, all_if_empty(cases)).await
        }
        None => {
            let harness = Harness::start(&args).await?;
            compare::run(&harness, all_if_empty(args.only), args.other).await
        }
    }
}

/// The values that were named on the command line, or all of them if none was.
fn all_if_empty<T: clap::ValueEnum>(named: Vec<T>) -> Vec<T> {
    if named.is_empty() {
        T::value_variants().to_vec()
    } else {
        named
    }
}
