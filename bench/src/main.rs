//! Muster's benchmarks. `docs/performance.md` gives the method and the figures.

mod cluster;
mod compare;
mod growth;
mod load;
mod muster;
mod process;
mod proxy;
mod restate;
mod stub;

use clap::{Parser, Subcommand};
use std::path::PathBuf;
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Runs Muster, Restate and a stateless proxy in alternating rounds, and prints medians, spread and ratios.
#[derive(Parser)]
struct Args {
    /// Rounds for each server
    #[arg(long, global = true, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=50))]
    rounds: u32,
    /// Seconds for each measurement
    #[arg(long, global = true, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// Where the stores go. It must be on a real disk, or fsync costs nothing [default: beside this program]
    #[arg(long, global = true)]
    data: Option<PathBuf>,
    /// How many callers make the load of the comparison
    #[arg(long, default_value_t = 64)]
    callers: usize,
    /// Measure these alone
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
    Growth { cases: Vec<growth::Case> },
    /// Measure Muster on PostgreSQL, in the cases named or in all
    Cluster {
        cases: Vec<cluster::Case>,
        /// Give PostgreSQL the last core to itself. It needs `taskset`, and all cores from 0
        #[arg(long)]
        own_core: bool,
    },
    /// Be the proxy, for the children at these URLs
    #[command(hide = true)]
    Proxy { children: Vec<String> },
}

/// What every measurement needs.
struct Rig {
    callers: usize,
    rounds: u32,
    time: Duration,
    data: PathBuf,
    stub: stub::Stub,
}

impl Rig {
    /// Measures each column in turn, round after round, and prints the table.
    async fn take_turns<const N: usize>(
        &self,
        names: &[String],
        figures: [&str; N],
        measure: impl AsyncFn(usize) -> Result<[f64; N]>,
    ) -> Result<()> {
        let mut rounds = vec![Vec::new(); names.len()];
        for round in 1..=self.rounds {
            for (column, name) in names.iter().enumerate() {
                eprintln!("round {round} of {}: {name}", self.rounds);
                rounds[column].push(measure(column).await?);
            }
        }
        println!(
            "| | {} |\n|---|{}",
            names.join(" | "),
            "---|".repeat(names.len())
        );
        for (figure, name) in figures.iter().enumerate() {
            let cells: Vec<_> = rounds
                .iter()
                .map(|rounds| summarise(rounds.iter().map(|round| round[figure])))
                .collect();
            let others = cells[1..]
                .iter()
                .map(|(median, words)| format!(" {words}, **{:.2}x** |", median / cells[0].0));
            println!("| {name} | {} |{}", cells[0].1, others.collect::<String>());
        }
        println!(
            "\nMedians, with the least and the most. Each ratio is to {}.\n",
            names[0]
        );
        Ok(())
    }

    fn folder(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::tempdir_in(&self.data)?)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Args {
        rounds,
        seconds,
        data,
        callers,
        only,
        other,
        command,
    } = Args::parse();
    let data = data.unwrap_or(std::env::current_exe()?.with_file_name(""));
    let rig = async || {
        Result::Ok(Rig {
            callers,
            rounds,
            time: Duration::from_secs(seconds),
            data,
            stub: stub::Stub::start().await?,
        })
    };
    match command {
        Some(Command::Proxy { children }) => {
            tokio::task::spawn_blocking(|| {
                tokio::runtime::Runtime::new()?.block_on(proxy::run(children))
            })
            .await?
        }
        Some(Command::Growth { cases }) => growth::run(&rig().await?, chosen(cases)).await,
        Some(Command::Cluster { cases, own_core }) => {
            cluster::run(&rig().await?, chosen(cases), own_core).await
        }
        None => compare::run(&rig().await?, chosen(only), other).await,
    }
}

fn chosen<T: clap::ValueEnum>(named: Vec<T>) -> Vec<T> {
    if named.is_empty() {
        T::value_variants().to_vec()
    } else {
        named
    }
}

/// The median, and that with the range in words.
fn summarise(values: impl Iterator<Item = f64>) -> (f64, String) {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let (median, least, most) = (
        values[values.len() / 2],
        values[0],
        values[values.len() - 1],
    );
    let digits = [10.0, 100.0]
        .iter()
        .filter(|bound| median < **bound)
        .count();
    (
        median,
        format!("{median:.digits$} ({least:.digits$} to {most:.digits$})"),
    )
}
