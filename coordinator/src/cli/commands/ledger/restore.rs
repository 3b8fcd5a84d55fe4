//! `muster ledger restore`.
//!
//! A restored ledger has forgotten what happened after the backup: messages may have been sent, and
//! keys revoked. So before anything can run from it, each open task is marked as restored, which
//! puts its work in doubt, and callers' keys are suspended.

use crate::cli::input::files;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit, data_dir};
use clap::Args;
use muster_base::{Caller, KeyName, counted, to_json};
use muster_engine::registry::{Identity, Registry, RegistryChange};
use muster_engine::runtime::{Command, mark_open_tasks_as_restored};
use muster_ledger::{Database, Ledger, SqliteStore};
use muster_server::service::{DataDir, ErrorCode, ServiceError};
use serde_json::json;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempPath;

const IN_DOUBT_NOTICE: &str = "unsettled work that is not idempotent will wait for `tasks resolve`";

#[derive(Args)]
pub(crate) struct RestoreArgs {
    /// The backup
    #[arg(required_unless_present = "in_place")]
    file: Option<PathBuf>,
    /// The database has gone back in time by its own means, so put its open work in doubt
    #[arg(long, conflicts_with = "file")]
    pub in_place: bool,
    /// Let its callers' keys work, although some may have been revoked since the backup was made
    #[arg(long)]
    keep_keys: bool,
}

/// Whether callers' keys in the restored ledger can still authenticate.
#[derive(Clone, Copy, PartialEq)]
enum RestoredKeys {
    Kept,
    Suspended,
}

pub(super) async fn run(data: &DataDir, args: RestoreArgs, out: Printer) -> CommandResult {
    let keys = if args.keep_keys {
        RestoredKeys::Kept
    } else {
        RestoredKeys::Suspended
    };
    match &args.file {
        Some(backup) => restore_from_file(data, backup, keys, out).await,
        None => restore_in_place(data, keys, out).await,
    }
}

async fn restore_from_file(
    data: &DataDir,
    backup: &Path,
    keys: RestoredKeys,
    out: Printer,
) -> CommandResult {
    SqliteStore::check_backup(backup).map_err(|why| files::unusable(backup, why))?;
    refuse_existing_ledger(data)?;
    data_dir::create_if_missing(data)?;

    // The copy is marked in a staging folder and only then installed, so a restore that is cut
    // short leaves nothing that could run.
    let folder = data.path();
    let staging = tempfile::tempdir_in(folder).map_err(|error| files::unusable(folder, error))?;
    let staged = SqliteStore::file(staging.path());
    copy_privately(backup, &staged).map_err(|error| files::unusable(backup, error))?;
    let suspended = mark_restored_and_close(Ledger::open(staging.path())?, keys).await?;
    // Closing the copy removes its write-ahead log, unless that could not be merged into it.
    if has_write_ahead_log(&staged) {
        let why = "the copy could not be written whole; is the disk full?";
        return Err(files::unusable(folder, why));
    }
    match data.database() {
        Some(database) => install_in_postgres(&staged, database, &data.key_file()).await?,
        None => install_in_folder(&staged, folder)?,
    }

    warn_if_secrets_are_missing(data, out);
    warn_of_suspended_keys(&suspended, out);
    let summary = json!({"data": data.ledger_location(), "suspendedKeys": suspended});
    out.json_or(&summary, |_| {
        format!("restored to {}; {IN_DOUBT_NOTICE}", data.ledger_location())
    });
    Ok(Exit::Success)
}

/// For a PostgreSQL database that was restored with its own tools.
async fn restore_in_place(data: &DataDir, keys: RestoredKeys, out: Printer) -> CommandResult {
    let no_database =
        || ErrorCode::Invalid.because("`--in-place` is for PostgreSQL; give `--database`");
    let database = data.database().ok_or_else(no_database)?;
    let ledger = Ledger::join(database).await?;
    let cluster = ledger.cluster().ok_or_else(no_database)?;
    let unsettled = cluster
        .reset_after_restore(&to_json(&Command::Restored))
        .await?;
    // The reset has ended every node's lease, including ours, so the ledger is opened anew.
    drop(ledger);
    let suspended = mark_restored_and_close(data.open_ledger().await?, keys).await?;

    warn_of_suspended_keys(&suspended, out);
    let summary =
        json!({"data": data.ledger_location(), "unsettled": unsettled, "suspendedKeys": suspended});
    out.json_or(&summary, |_| {
        let tasks = counted(unsettled, "open task");
        format!("marked {tasks} as restored; {IN_DOUBT_NOTICE}")
    });
    Ok(Exit::Success)
}

fn refuse_existing_ledger(data: &DataDir) -> Result<(), ServiceError> {
    if data.database().is_some() {
        return Ok(());
    }
    // A write-ahead log that is left over counts too, since SQLite would replay it into the copy.
    if data.has_ledger() || has_write_ahead_log(&SqliteStore::file(data.path())) {
        return Err(ErrorCode::Conflict.because(format!(
            "{} has a ledger already; move that folder away, or give another `--data`",
            data.path().display()
        )));
    }
    Ok(())
}

fn has_write_ahead_log(sqlite_file: &Path) -> bool {
    sqlite_file.with_extension("db-wal").exists()
}

/// Copies to a new file that only its owner can read.
fn copy_privately(from: &Path, to: &Path) -> std::io::Result<()> {
    let mut copy = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(to)?;
    std::io::copy(&mut File::open(from)?, &mut copy)?;
    copy.sync_all()
}

/// Returns the names of the keys that are suspended.
async fn mark_restored_and_close(
    ledger: Ledger,
    keys: RestoredKeys,
) -> Result<Vec<KeyName>, ServiceError> {
    let ledger = Arc::new(ledger);
    mark_open_tasks_as_restored(&ledger).await?;
    let record_restore = |_: &_| {
        let suspends_keys = keys == RestoredKeys::Suspended;
        Ok::<_, ServiceError>([RegistryChange::Restored { suspends_keys }])
    };
    let (_, catalogue) = Registry::new(Arc::clone(&ledger))
        .change(&Caller::Operator, record_restore)
        .await?;
    ledger.leave().await;

    let suspended = catalogue
        .keys
        .iter()
        .filter(|(_, key)| key.is_suspended && key.revoked_at.is_none());
    Ok(suspended.map(|(name, _)| name.clone()).collect())
}

/// If there is a signing key in `key_file`, it becomes the cluster's.
async fn install_in_postgres(
    staged: &Path,
    database: &Database,
    key_file: &Path,
) -> Result<(), ServiceError> {
    let signing_key = if key_file.exists() {
        Some(
            Identity::encrypted_key_for_cluster(key_file)
                .map_err(|why| ErrorCode::Invalid.because(why))?,
        )
    } else {
        None
    };
    let no_further_step = || Ok(());
    database
        .import_from_sqlite(staged, signing_key.as_deref(), no_further_step)
        .await?;
    Ok(())
}

fn install_in_folder(staged: &Path, folder: &Path) -> Result<(), ServiceError> {
    let ledger_file = SqliteStore::file(folder);
    let rename_and_sync = || {
        TempPath::try_from_path(staged)?.persist_noclobber(&ledger_file)?;
        File::open(folder)?.sync_all()
    };
    rename_and_sync().map_err(|error| files::unusable(&ledger_file, error))
}

fn warn_if_secrets_are_missing(data: &DataDir, out: Printer) {
    if data.key_file().exists() {
        return;
    }
    let next_command = if data.database().is_some() {
        "any other command"
    } else {
        "`serve`"
    };
    out.warn(format_args!(
        "a backup holds no secrets; put the old `signing.key` and `operator.token` in {} before \
         {next_command}, or new ones are made",
        data.path().display()
    ));
}

fn warn_of_suspended_keys(suspended: &[KeyName], out: Printer) {
    if suspended.is_empty() {
        return;
    }
    out.warn(format_args!(
        "{} cannot authenticate, as any key may have been revoked since the backup. \
         `muster keys list` names them, and `muster keys create NAME --replace` gives a caller a \
         new token. Their tasks go on",
        counted(suspended.len(), "key")
    ));
}
