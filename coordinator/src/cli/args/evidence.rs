//! The flags of `approvals` and `ledger`.

use clap::{Args, Subcommand};
use jiff::Timestamp;
use muster_base::{TaskId, parse_period};
use muster_core::machine::ApprovalId;
use std::path::PathBuf;

#[derive(Subcommand)]
pub(in crate::cli) enum ApprovalsCommand {
    /// List what waits for a role of yours; an operator sees all
    List,
    /// Show the exact message, its recipient, the evidence and the expiry
    Show {
        /// The approval's id
        id: ApprovalId,
    },
    /// Let exactly that message be sent
    Approve(DecideArgs),
    /// Refuse it; its child fails
    Deny(DecideArgs),
}

#[derive(Args)]
pub(in crate::cli) struct DecideArgs {
    /// The approval's id
    pub id: ApprovalId,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// Decide only if the approval has this digest, or one that starts with these 12 digits or more
    #[arg(long)]
    pub digest: Option<String>,
}

#[derive(Subcommand)]
pub(in crate::cli) enum LedgerCommand {
    /// Tell a task's story, event by event, or the registry's
    Show {
        /// A task's id, or the word registry
        #[arg(value_name = "ID|registry")]
        chain: String,
    },
    /// Write the ledger, or a part of it, as JSON Lines
    Export {
        /// Only this task
        #[arg(conflicts_with_all = ["since", "until"])]
        id: Option<TaskId>,
        /// Only tasks that began at or after this: a date in UTC, a time with its offset, or so long ago, such as 7d
        #[arg(long, value_name = "WHEN", value_parser = past)]
        since: Option<Timestamp>,
        /// Only tasks that began before this
        #[arg(long, value_name = "WHEN", value_parser = past)]
        until: Option<Timestamp>,
    },
    /// Check every hash chain, in the ledger or in an export
    Verify(VerifyArgs),
    /// Write a signed list of how far each chain has come, to keep elsewhere
    Seal {
        /// The file to make [default: standard output]
        file: Option<PathBuf>,
    },
    /// Remove a settled task's content for good; its chain still verifies
    Erase {
        /// The task's id
        id: TaskId,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Write a consistent copy of the ledger to a new file, even while a server runs
    Backup {
        /// The file to make
        file: PathBuf,
    },
    /// Make a new data directory from a backup, or fill an empty `--database` from it
    Restore {
        /// The backup
        #[arg(required_unless_present = "in_place")]
        file: Option<PathBuf>,
        /// The database has gone back in time by its own means, so put its open work in doubt
        #[arg(long, conflicts_with = "file")]
        in_place: bool,
        /// Let its callers' keys work, although some may have been revoked since the backup was made
        #[arg(long)]
        keep_keys: bool,
    },
    /// Copy the data directory's ledger into an empty `--database`, open tasks included, and verify the copy
    Move,
}

#[derive(Args)]
pub(in crate::cli) struct VerifyArgs {
    /// An export, or - for standard input, to check with no database
    pub file: Option<PathBuf>,
    /// Check against this seal too
    #[arg(long, value_name = "FILE")]
    pub seal: Option<PathBuf>,
    /// The public key that must have signed the seal [default: the coordinator's own, unless an export is checked]
    #[arg(long, value_name = "FILE", requires = "seal")]
    pub trust_key: Option<PathBuf>,
    /// The export is of one task or a time range, so the seal's other tasks need not be in it
    #[arg(long, requires_all = ["seal", "file"])]
    pub partial: bool,
}

pub(super) fn past(text: &str) -> Result<Timestamp, String> {
    super::registry::exact_time(text).or_else(|_| {
        parse_period(text)
            .map(|age| Timestamp::now() - age)
            .map_err(super::registry::or_a_date)
    })
}
