//! `muster ledger move`.

use crate::cli::output::terminal::Out;
use crate::cli::{Exit, Outcome};
use muster_base::counted;
use muster_engine::registry::Identity;
use muster_ledger::{Ledger, Sqlite, Verification};
use muster_server::service::{Code, DataDir, Failure};
use serde_json::json;

fn whole(found: Verification, what: &str, mend: &str) -> Result<Verification, Failure> {
    let Some(fault) = found.faults.first() else {
        return Ok(found);
    };
    Err(Code::Damaged.because(format!(
        "{what} is damaged at record {} of {}: {}; {mend}",
        fault.seq, fault.task, fault.problem
    )))
}

pub(crate) async fn run(data: &DataDir, out: Out) -> Outcome {
    let (folder, place) = (data.path(), data.store());
    let database = data
        .database()
        .ok_or_else(|| Code::Invalid.because("say where to with `--database postgres://…`"))?;
    if !data.has_ledger() {
        return Err(Code::Invalid.because(format!(
            "there is no ledger in {}; give the right `--data`",
            folder.display()
        )));
    }
    let (original, _alone) = Sqlite::seize(folder)?;
    // A move that was cut short can be made again.
    if let Some(other) = Sqlite::moved_to(folder).filter(|other| *other != place) {
        return Err(Code::Conflict.because(format!(
            "the ledger in {} has been moved to {other} already",
            folder.display()
        )));
    }
    whole(
        original.verify().await?,
        "the ledger",
        "nothing was copied; `muster ledger verify` lists every fault",
    )?;
    let key =
        Identity::for_a_cluster(&data.key_file()).map_err(|why| Code::Invalid.because(why))?;
    database
        .load(&Sqlite::file(folder), Some(&key), || {
            Sqlite::retire(folder, &place)
        })
        .await?;

    let copy = Ledger::join(database).await?;
    let found = copy.verify_as_copy_of(&original).await;
    copy.leave().await;
    let Verification { tasks, records, .. } = whole(
        found?,
        "the copy",
        "drop its schema `muster`, and move again",
    )?;
    out.either(
        &json!({"database": place, "tasks": tasks, "records": records, "ok": true}),
        |_| {
            format!(
                "copied {} to {place}, and verified the copy; start the nodes with `--database`",
                counted(tasks, "task")
            )
        },
    );
    Ok(Exit::Done)
}
