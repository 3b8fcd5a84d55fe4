//! SQLite's write-ahead log, while another program reads for a long time and a task is erased.

use super::{MAX_MEMORY_FLAG, SCALES, within_limits};
use crate::client::{any_part, call, fan_out, new_id, post_path, send_params};
use crate::growth::MIB;
use crate::load::{self, LoadStats};
use crate::muster::{FANOUT_PLAN, Muster};
use crate::process::Server;
use crate::stub::StubBehavior;
use crate::{Harness, Result, table};
use serde_json::json;
use std::time::Duration;

const USUAL_READ_TIME: Duration = Duration::from_secs(10);
/// How long after the read the log is measured again, to see whether it has shrunk.
const RECOVERY_TIME: Duration = Duration::from_secs(5);
const CALLERS: usize = 8;

pub(in crate::growth) async fn run(harness: &Harness) -> Result<()> {
    table::print_header(&[
        "Read",
        "Log at its end, MiB",
        "5 s later",
        "Slowest task, ms: with no read",
        "With the read and an erasure",
    ]);
    for scale in SCALES {
        let muster = Muster::new(harness, StubBehavior::Instant, FANOUT_PLAN)?;
        let server = muster.serve_with(&MAX_MEMORY_FLAG)?;
        let read_time = USUAL_READ_TIME * scale as u32;
        within_limits(&server, measure_and_print(&muster, &server, read_time)).await?;
    }
    Ok(())
}

async fn measure_and_print(muster: &Muster, server: &Server, read_time: Duration) -> Result<()> {
    let slowest_without_read = run_fan_outs(server, USUAL_READ_TIME).await?.max_ms();

    let params = send_params(&new_id(), any_part());
    let result = call(&server.endpoint, "SendMessage", params).await?;
    let task_id = result["task"]["id"].as_str().ok_or("no id")?;
    let erase_path = format!("/api/v1/ledger/tasks/{task_id}/erase");

    // While this transaction is open, SQLite cannot truncate its log.
    let reader = rusqlite::Connection::open(muster.folder.path().join("ledger.db"))?;
    reader.execute_batch("BEGIN; SELECT count(*) FROM chains")?;
    let token = muster.operator_token()?;
    let empty_body = json!({});
    let erase = post_path(&server.endpoint, &erase_path, &token, &empty_body);
    // The erasure's outcome is ignored. If the read lasts longer than the erasure will wait, it
    // answers that the log still holds copies.
    let (_, during_read) = tokio::join!(erase, run_fan_outs(server, read_time));
    let slowest_with_read = during_read?.max_ms();
    let mib_at_end = log_mib(muster)?;

    drop(reader);
    tokio::time::sleep(RECOVERY_TIME).await;
    let mib_later = log_mib(muster)?;
    println!(
        "| {read_time:?} | {mib_at_end} | {mib_later} \
         | {slowest_without_read:.0} | {slowest_with_read:.0} |"
    );
    Ok(())
}

async fn run_fan_outs(server: &Server, duration: Duration) -> Result<LoadStats> {
    load::for_duration(CALLERS, duration, async || fan_out(&server.endpoint).await).await
}

fn log_mib(muster: &Muster) -> Result<u64> {
    let log = std::fs::metadata(muster.folder.path().join("ledger.db-wal"))?;
    Ok(log.len() / MIB as u64)
}
