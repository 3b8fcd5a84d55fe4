//! `muster ledger move`, which moves a ledger from SQLite to PostgreSQL.
//!
//! It locks the original, verifies it, copies it, and verifies the copy against it. The original is
//! retired as the last step of the copy, so that tasks can never run from both.

use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use muster_base::counted;
use muster_engine::registry::Identity;
use muster_ledger::{Ledger, SqliteStore, Verification};
use muster_server::service::{DataDir, ErrorCode, ServiceError};
use serde_json::json;

pub(super) async fn run(data: &DataDir, out: Printer) -> CommandResult {
    let folder = data.path();
    let destination = data.ledger_location();
    let Some(database) = data.database() else {
        return Err(ErrorCode::Invalid.because("say where to with `--database postgres://…`"));
    };
    if !data.has_ledger() {
        return Err(ErrorCode::Invalid.because(format!(
            "there is no ledger in {}; give the right `--data`",
            folder.display()
        )));
    }
    let (original, _exclusive_lock) = SqliteStore::open_exclusively(folder)?;
    // The same destination is allowed, so that a move which was cut short can be repeated.
    if let Some(earlier_destination) = SqliteStore::moved_to(folder)
        && earlier_destination != destination
    {
        return Err(ErrorCode::Conflict.because(format!(
            "the ledger in {} has been moved to {earlier_destination} already",
            folder.display()
        )));
    }
    let fix = "nothing was copied; `muster ledger verify` lists every fault";
    require_intact(&original.verify().await?, "the ledger", fix)?;

    let signing_key = Identity::encrypted_key_for_cluster(&data.key_file())
        .map_err(|why| ErrorCode::Invalid.because(why))?;
    let retire_original = || SqliteStore::record_move(folder, &destination);
    database
        .import_from_sqlite(
            &SqliteStore::file(folder),
            Some(&signing_key),
            retire_original,
        )
        .await?;

    let copy = Ledger::join(database).await?;
    let verification = copy.verify_as_copy_of(&original).await;
    copy.leave().await;
    let verification = verification?;
    let fix = "drop its schema `muster`, and move again";
    require_intact(&verification, "the copy", fix)?;

    let Verification { tasks, records, .. } = verification;
    let summary = json!({"database": destination, "tasks": tasks, "records": records, "ok": true});
    out.json_or(&summary, |_| {
        format!(
            "copied {} to {destination}, and verified the copy; start the nodes with `--database`",
            counted(tasks, "task")
        )
    });
    Ok(Exit::Success)
}

fn require_intact(
    verification: &Verification,
    subject: &str,
    fix: &str,
) -> Result<(), ServiceError> {
    let Some(fault) = verification.faults.first() else {
        return Ok(());
    };
    Err(ErrorCode::Damaged.because(format!(
        "{subject} is damaged at record {} of {}: {}; {fix}",
        fault.seq, fault.task, fault.problem
    )))
}
