//! Large tasks: those with many children, and those with a large result.

use super::{MIB, for_each_plan, one_step_plan_with};
use crate::client::{any_part, new_id, run_task};
use crate::muster::Muster;
use crate::process::folder_bytes;
use crate::stub::{SUMMARY_BYTES, StubBehavior};
use crate::{Harness, Result, load, table};
use serde_json::json;

/// How many children each measurement runs in all, so that narrow tasks are repeated.
const TOTAL_CHILDREN: usize = 100_000;
const CHILDREN_PER_TASK: [usize; 3] = [1000, 10_000, TOTAL_CHILDREN];
const RESULT_SIZES_MIB: [usize; 2] = [1, 10];
const TASKS_PER_RESULT_SIZE: usize = 10;

pub(super) async fn children(harness: &Harness) -> Result<()> {
    let mut rounds_by_width = CHILDREN_PER_TASK.map(|_| Vec::new());
    for _ in 0..harness.rounds {
        for (width, rounds) in CHILDREN_PER_TASK.into_iter().zip(&mut rounds_by_width) {
            rounds.push(measure_wide_tasks(harness, width).await?);
        }
    }
    table::print_header(&["Children", "CPU µs a child", "Seconds a task", "Peak MiB"]);
    for (width, rounds) in CHILDREN_PER_TASK.iter().zip(rounds_by_width) {
        table::print_summary_row(&width.to_string(), &rounds);
    }
    Ok(())
}

/// One round of tasks with `width` children each. The figures are in the order of the columns.
async fn measure_wide_tasks(harness: &Harness, width: usize) -> Result<[f64; 3]> {
    let muster = Muster::new(harness, StubBehavior::Instant, &for_each_plan())?;
    let server = muster.serve()?;
    let run_wide_task = async || {
        let items: Vec<_> = (0..width).collect();
        let results = run_task(&server.endpoint, &new_id(), json!({"data": items})).await?;
        if results != width {
            return Err(format!("{results} results for {width} children").into());
        }
        Ok(())
    };
    let stats = load::for_calls(1, TOTAL_CHILDREN / width, run_wide_task).await?;
    let cpu_us_per_child = server.cpu_ms()? * 1000.0 / TOTAL_CHILDREN as f64;
    let seconds_per_task = stats.p50_ms() / 1000.0;
    Ok([cpu_us_per_child, seconds_per_task, server.peak_mib()?])
}

pub(super) async fn results(harness: &Harness) -> Result<()> {
    table::print_header(&["Result", "p50 ms", "Peak MiB above idle", "Disk MiB a task"]);
    for mib in RESULT_SIZES_MIB {
        let bytes = mib * MIB;
        harness.stub.set_padding(bytes - SUMMARY_BYTES);
        let mut rounds = Vec::new();
        for _ in 0..harness.rounds {
            rounds.push(measure_large_results(harness, bytes).await?);
        }
        table::print_summary_row(&format!("{mib} MiB"), &rounds);
    }
    harness.stub.set_padding(0);
    Ok(())
}

/// One round of tasks whose result is `bytes` long. The figures are in the order of the columns.
async fn measure_large_results(harness: &Harness, bytes: usize) -> Result<[f64; 3]> {
    let plan = one_step_plan_with("", "output: ${{ steps.ask.result }}");
    let muster = Muster::new(harness, StubBehavior::Instant, &plan)?;
    let server = muster.serve()?;
    let idle_mib = server.peak_mib()?;
    let run_large_task = async || {
        let output = run_task(&server.endpoint, &new_id(), any_part()).await?;
        let length = output["summary"].as_str().map(str::len);
        if length != Some(bytes) {
            return Err(format!("a result of {length:?} bytes").into());
        }
        Ok(())
    };
    let stats = load::for_calls(1, TASKS_PER_RESULT_SIZE, run_large_task).await?;
    let peak_mib = server.peak_mib()?;
    server.stop()?;
    let disk_mib = folder_bytes(muster.folder.path())? as f64 / MIB as f64;
    let disk_mib_per_task = disk_mib / TASKS_PER_RESULT_SIZE as f64;
    Ok([stats.p50_ms(), peak_mib - idle_mib, disk_mib_per_task])
}
