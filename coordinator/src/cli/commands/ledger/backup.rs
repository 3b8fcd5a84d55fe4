//! `muster ledger backup`.

use crate::cli::output::Printer;
use crate::cli::output::pending_file::PendingFile;
use crate::cli::{CommandResult, Exit};
use clap::Args;
use muster_base::counted;
use muster_ledger::BackupCounts;
use muster_server::service::DataDir;
use serde_json::json;
use std::path::PathBuf;

#[derive(Args)]
pub(crate) struct BackupArgs {
    /// The file to make
    file: PathBuf,
}

pub(super) async fn run(data: &DataDir, args: BackupArgs, out: Printer) -> CommandResult {
    let backup = PendingFile::create(&args.file)?;
    let BackupCounts { tasks, unsettled } = data.back_up(backup.temporary_path()).await?;
    backup.commit()?;

    let summary = json!({"file": args.file, "tasks": tasks, "unsettled": unsettled});
    out.json_or(&summary, |_| {
        let tasks = counted(tasks as usize, "task");
        let file = args.file.display();
        format!("copied {tasks}, {unsettled} of them unsettled, to {file}")
    });
    Ok(Exit::Success)
}
