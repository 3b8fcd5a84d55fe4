//! Runs tasks, and then replays them under their own plan.

use crate::client::fan_out;
use crate::muster::{FANOUT_PLAN, Muster};
use crate::stub::StubBehavior;
use crate::table::{self, Summary};
use crate::{Harness, Result, load};
use serde_json::Value;

const TASK_COUNTS: [usize; 2] = [1_000, 10_000];
const COLUMNS: [&str; 7] = [
    "Tasks",
    "Running, CPU µs a task",
    "Replaying, CPU µs a task",
    "Ratio",
    "The server's peak MiB",
    "The command's peak MiB",
    "Peak MiB with no server",
];
/// Where the three peaks are among a round's figures, and whose each is.
const PEAKS: [(usize, &str); 3] = [(3, "the server"), (4, "the command"), (5, "no server")];

pub(super) async fn run(harness: &Harness) -> Result<()> {
    let labels = TASK_COUNTS.map(|tasks| tasks.to_string());
    let measure_size = async |size: usize| measure(harness, TASK_COUNTS[size]).await;
    let rounds_by_size = harness.take_turns(&labels, measure_size).await?;
    table::print_header(&COLUMNS);
    for (label, rounds) in labels.iter().zip(&rounds_by_size) {
        table::print_summary_row(label, rounds);
    }
    let [few, many] = TASK_COUNTS;
    println!();
    for (figure, whose) in PEAKS {
        let peak_at = |size: usize| Summary::of_figure(&rounds_by_size[size], figure).median;
        let ratio = peak_at(1) / peak_at(0);
        println!("The peak for {whose} at {many} tasks is {ratio:.2}x that at {few}.");
    }
    Ok(())
}

/// The figures are in the order of the columns.
async fn measure(harness: &Harness, tasks: usize) -> Result<[f64; 6]> {
    let muster = Muster::new(harness, StubBehavior::Instant, FANOUT_PLAN)?;
    let server = muster.serve()?;
    let at_start = server.cpu_ms()?;
    let run_task = async || fan_out(&server.endpoint).await;
    load::for_calls(harness.callers, tasks, run_task).await?;
    let running_ms = server.cpu_ms()? - at_start;
    server.stop()?;
    harness.stub.reset_sends();

    let junit = muster.folder.path().join("replay.xml");
    let junit = junit.to_string_lossy();
    let args = ["replay", "fanout", "--strict", "--json", "--junit", &junit];
    // A new server, so that its peak is the replay's.
    let server = muster.serve()?;
    let at_start = server.cpu_ms()?;
    let command = muster.measure(&args).await?;
    let replaying_ms = server.cpu_ms()? - at_start + command.cpu_ms;
    let server_peak_mib = server.peak_mib()?;
    server.stop()?;
    let alone = muster.measure(&args).await?;

    let report: Value = muster.stdout_of(&args)?.parse()?;
    let sends = harness.stub.sends();
    if report["summary"]["same"] != tasks || sends != 0 {
        return Err(format!("{sends} sends, and {}", report["summary"]).into());
    }
    let us_per_task = |cpu_ms: f64| cpu_ms * 1000.0 / tasks as f64;
    Ok([
        us_per_task(running_ms),
        us_per_task(replaying_ms),
        replaying_ms / running_ms,
        server_peak_mib,
        command.peak_mib,
        alone.peak_mib,
    ])
}
