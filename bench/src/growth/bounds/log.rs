//! SQLite's log, while another program reads for a long time and a task is erased.

use super::{MAX_MEMORY, SCALES, capped};
use crate::load::{Load, call, fan_out, message, new_id, write};
use crate::muster::Muster;
use crate::stub::Manner;
use crate::{Result, Rig};
use serde_json::json;
use std::time::Duration;

const READ: Duration = Duration::from_secs(10);
const CALLERS: usize = 8;

pub(in crate::growth) async fn log(rig: &Rig) -> Result<()> {
    println!(
        "| Read | Log at its end, MiB | 5 s later | Slowest task, ms: with no read | With the read and an erasure |"
    );
    println!("|---|---|---|---|---|");
    for read in SCALES.map(|scale| READ * scale as u32) {
        let muster = Muster::with_fanout(rig, Manner::Instant)?;
        let (server, folder) = (muster.serve_with(&MAX_MEMORY)?, muster.folder.path());
        let log_mib = || Result::Ok(std::fs::metadata(folder.join("ledger.db-wal"))?.len() >> 20);
        let load =
            async |time| Load::timed(CALLERS, time, async || fan_out(&server.endpoint).await).await;
        let measure = async {
            let usual = load(READ).await?.latency_ms(1.0);
            let task = call(
                &server.endpoint,
                "SendMessage",
                message(&new_id(), json!({"text": "go"})),
            )
            .await?;
            let path = format!(
                "/api/v1/ledger/tasks/{}/erase",
                task["task"]["id"].as_str().ok_or("no id")?
            );
            let reader = rusqlite::Connection::open(folder.join("ledger.db"))?;
            reader.execute_batch("BEGIN; SELECT count(*) FROM chains")?;
            // It says that the log still holds copies, if the read outlasts its patience.
            let (token, nothing) = (muster.token()?, json!({}));
            let (_, during) =
                tokio::join!(write(&server.endpoint, &path, &token, &nothing), load(read));
            let (slowest, longest) = (during?.latency_ms(1.0), log_mib()?);
            drop(reader);
            tokio::time::sleep(Duration::from_secs(5)).await;
            println!(
                "| {read:?} | {longest} | {} | {usual:.0} | {slowest:.0} |",
                log_mib()?
            );
            Ok(())
        };
        capped(&server, measure).await?;
    }
    Ok(())
}
