//! One request, eight children that answer at once, one merged reply: Muster with fsync on, beside a stateless proxy.

mod load;
mod peers;
mod process;

use clap::Parser;
use load::Load;
use process::Server;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Runs Muster and a stateless proxy in alternating rounds, on loopback, and prints medians, spread and ratios.
#[derive(Parser)]
struct Args {
    /// Rounds for each server
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=50))]
    rounds: u32,
    /// Seconds for each measurement
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// Where the ledger goes. It must be on a real disk, or fsync costs nothing [default: beside this program]
    #[arg(long)]
    data: Option<PathBuf>,
    /// Be the proxy, for the stub agent at this URL
    #[arg(long, hide = true)]
    proxy_for: Option<String>,
}

const FIGURES: [&str; 7] = [
    "CPU ms a task, 64 at once",
    "CPU ms a task, alone",
    "Tasks a second, 64 at once",
    "p50 ms, alone",
    "p99 ms, 64 at once",
    "Idle MiB",
    "Peak MiB",
];

#[tokio::main(flavor = "multi_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(stub) = args.proxy_for {
        return peers::run_proxy(stub).await;
    }
    let me = std::env::current_exe()?;
    let (muster, time) = (me.with_file_name("muster"), Duration::from_secs(args.seconds));
    let stub = peers::start_stub().await?;
    let (mut ours, mut floor) = (Vec::new(), Vec::new());
    for round in 1..=args.rounds {
        eprintln!("round {round} of {}", args.rounds);
        let data = tempfile::tempdir_in(args.data.clone().unwrap_or_else(|| me.with_file_name("")))?;
        ours.push(measure(start_muster(&muster, data.path(), &stub)?, time).await?);
        floor.push(measure(Server::start(Command::new(&me).args(["--proxy-for", &stub]))?, time).await?);
    }

    println!("| | Muster | Stateless proxy | Ratio |\n|---|---|---|---|");
    for (index, name) in FIGURES.iter().enumerate() {
        let ((median, ours), (base, floor)) = (summarise(&ours, index), summarise(&floor, index));
        println!("| {name} | {ours} | {floor} | {:.2} |", median / base);
    }
    Ok(())
}

fn start_muster(muster: &Path, data: &Path, stub: &str) -> Result<Server> {
    let command = |words: &[&str]| {
        let mut command = Command::new(muster);
        command.args(words).arg("--data").arg(data).env("MUSTER_LOG", "warn");
        command
    };
    let plan = data.join("fanout.yaml");
    std::fs::write(&plan, include_str!("../fanout.yaml"))?;
    for words in [["agents", "add", "stub", stub].as_slice(), &["plans", "add", &plan.to_string_lossy()]] {
        let output = command(words).output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
    }
    Server::start(&mut command(&["serve", "--json", "--listen", "127.0.0.1:0"]))
}

/// The figures, in the order of [`FIGURES`].
async fn measure(server: Server, time: Duration) -> Result<[f64; 7]> {
    let url = format!("{}/a2a", server.url);
    Load::run(&url, 1, Duration::ZERO).await?;
    let idle = server.memory_mib("VmRSS")?;
    Load::run(&url, 64, Duration::from_secs(1)).await?;

    let timed = async |concurrency| {
        let before = server.cpu_ms()?;
        let load = Load::run(&url, concurrency, time).await?;
        Result::Ok(((server.cpu_ms()? - before) / load.tasks(), load))
    };
    let ((cpu_alone, alone), (cpu_busy, busy)) = (timed(1).await?, timed(64).await?);
    Ok([
        cpu_busy,
        cpu_alone,
        busy.per_second(),
        alone.latency_ms(0.5),
        busy.latency_ms(0.99),
        idle,
        server.memory_mib("VmHWM")?,
    ])
}

/// One figure's median over the rounds, and that with its range in words.
fn summarise(rounds: &[[f64; 7]], figure: usize) -> (f64, String) {
    let mut values: Vec<_> = rounds.iter().map(|round| round[figure]).collect();
    values.sort_by(f64::total_cmp);
    let (median, least, most) = (values[values.len() / 2], values[0], values[values.len() - 1]);
    let digits = if median < 10.0 { 2 } else { 0 };
    (median, format!("{median:.digits$} ({least:.digits$} to {most:.digits$})"))
}
