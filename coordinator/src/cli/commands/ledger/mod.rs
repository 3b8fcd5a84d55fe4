//! `muster ledger`.
//!
//! `backup`, `restore` and `move` work on the ledger's files, and so only on the coordinator's own
//! machine. `verify FILE` needs no ledger at all. The rest go through the operator API.

mod backup;
mod erase;
mod export;
mod restore;
mod seal;
mod show;
mod transfer;
mod verify;
mod verify_export;

use crate::cli::CommandResult;
use crate::cli::client::Coordinator;
use crate::cli::output::Printer;
use clap::Subcommand;
use muster_server::service::{DataDir, ErrorCode, ServiceError};

#[derive(Subcommand)]
pub(crate) enum LedgerCommand {
    /// Tell a task's story, event by event, or the registry's
    Show(show::ShowChainArgs),
    /// Write the ledger, or a part of it, as JSON Lines
    Export(export::ExportArgs),
    /// Check every hash chain, in the ledger or in an export
    Verify(verify::VerifyArgs),
    /// Write a signed list of how far each chain has come, to keep elsewhere
    Seal(seal::SealArgs),
    /// Remove a settled task's content for good; its chain still verifies
    Erase(erase::EraseTaskArgs),
    /// Write a consistent copy of the ledger to a new file, even while a server runs
    Backup(backup::BackupArgs),
    /// Make a new data directory from a backup, or fill an empty `--database` from it
    Restore(restore::RestoreArgs),
    /// Copy the data directory's ledger into an empty `--database`, open tasks included, and verify
    /// the copy
    Move,
}

pub(super) async fn run(
    coordinator: &Coordinator,
    command: LedgerCommand,
    out: Printer,
) -> CommandResult {
    match command {
        LedgerCommand::Show(args) => {
            coordinator
                .connect(async |api| show::run(api, args, out).await)
                .await
        }
        LedgerCommand::Export(args) => {
            coordinator
                .connect(async |api| export::run(api, args, out).await)
                .await
        }
        LedgerCommand::Seal(args) => {
            coordinator
                .connect(async |api| seal::run(api, args, out).await)
                .await
        }
        LedgerCommand::Erase(args) => {
            coordinator
                .connect(async |api| erase::run(api, args, out).await)
                .await
        }
        LedgerCommand::Verify(args) => verify::run(coordinator, args, out).await,
        LedgerCommand::Backup(args) => backup::run(local_data(coordinator)?, args, out).await,
        LedgerCommand::Restore(args) => restore::run(local_data(coordinator)?, args, out).await,
        LedgerCommand::Move => transfer::run(local_data(coordinator)?, out).await,
    }
}

/// The data directory, for a command that cannot work through a server.
fn local_data(coordinator: &Coordinator) -> Result<&DataDir, ServiceError> {
    if coordinator.server.is_some() {
        return Err(ErrorCode::Invalid.because(
            "this command works on files, so it takes no `--server`; run it on the coordinator's \
             machine",
        ));
    }
    Ok(&coordinator.data)
}
