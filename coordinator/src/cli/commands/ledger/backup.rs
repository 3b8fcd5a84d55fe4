//! `muster ledger backup` and `restore`. They work on files, and so only on the coordinator's own machine.

use crate::cli::input::files;
use crate::cli::output::terminal::Out;
use crate::cli::{Exit, Outcome, data_dir};
use muster_base::{Caller, KeyName, counted, to_json};
use muster_engine::registry::{Change, Identity, Registry};
use muster_engine::runtime::Order;
use muster_ledger::{Ledger, Sqlite};
use muster_server::service::{Code, DataDir, Failure};
use serde_json::json;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use tempfile::TempPath;

const IN_DOUBT: &str = "unsettled work that is not idempotent will wait for `tasks resolve`";

pub(crate) async fn backup(data: &DataDir, file: &Path, out: Out) -> Outcome {
    let draft = files::Draft::of(file)?;
    let (tasks, open) = data.back_up(draft.path()).await?;
    draft.keep()?;
    out.either(
        &json!({"file": file, "tasks": tasks, "unsettled": open}),
        |_| {
            format!(
                "copied {}, {open} of them unsettled, to {}",
                counted(tasks as usize, "task"),
                file.display()
            )
        },
    );
    Ok(Exit::Done)
}

/// Whether the keys in a restored ledger can authenticate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keys {
    Kept,
    Suspended,
}

pub(crate) async fn restore(data: &DataDir, file: &Path, keys: Keys, out: Out) -> Outcome {
    Sqlite::check_copy(file).map_err(|why| files::unusable(file, why))?;
    let (folder, ledger) = (data.path(), Sqlite::file(data.path()));
    // A log that is left over would be played into the copy.
    if data.database().is_none() && (data.has_ledger() || ledger.with_extension("db-wal").exists())
    {
        let why = format!(
            "{} has a ledger already; move that folder away, or give another `--data`",
            folder.display()
        );
        return Err(Code::Conflict.because(why));
    }
    data_dir::make(data)?;
    // The copy is marked before it is put in place, so a restore that is cut short leaves nothing that could run.
    let stage = tempfile::tempdir_in(folder).map_err(|error| files::unusable(folder, error))?;
    let staged = Sqlite::file(stage.path());
    copy_privately(file, &staged).map_err(|error| files::unusable(file, error))?;
    let suspended = mark_restored(Ledger::open(stage.path())?, keys).await?;
    if staged.with_extension("db-wal").exists() {
        return Err(files::unusable(
            folder,
            "the copy could not be written whole; is the disk full?",
        ));
    }
    match data.database() {
        Some(database) => {
            let key = data
                .key_file()
                .exists()
                .then(|| Identity::for_a_cluster(&data.key_file()))
                .transpose();
            database
                .load(
                    &staged,
                    key.map_err(|why| Code::Invalid.because(why))?.as_deref(),
                    || Ok(()),
                )
                .await?;
        }
        None => {
            let put_in_place = || {
                TempPath::try_from_path(&staged)?.persist_noclobber(&ledger)?;
                File::open(folder)?.sync_all()
            };
            put_in_place().map_err(|error| files::unusable(&ledger, error))?;
        }
    }
    if !data.key_file().exists() {
        let next = if data.database().is_some() {
            "any other command"
        } else {
            "`serve`"
        };
        out.warn([format!(
            "a backup holds no secrets; put the old `signing.key` and `operator.token` in {} before {next}, or new ones are made",
            folder.display()
        )]);
    }
    out.warn(about_keys(&suspended));
    out.either(
        &json!({"data": data.store(), "suspendedKeys": suspended}),
        |_| format!("restored to {}; {IN_DOUBT}", data.store()),
    );
    Ok(Exit::Done)
}

pub(crate) async fn restore_in_place(data: &DataDir, keys: Keys, out: Out) -> Outcome {
    let no_database = || Code::Invalid.because("`--in-place` is for PostgreSQL; give `--database`");
    let ledger = Ledger::join(data.database().ok_or_else(no_database)?).await?;
    let open = ledger
        .cluster()
        .ok_or_else(no_database)?
        .start_over(&to_json(&Order::Restored))
        .await?;
    // `start_over` has given this process up with the others.
    drop(ledger);
    let suspended = mark_restored(data.open_ledger().await?, keys).await?;
    out.warn(about_keys(&suspended));
    out.either(
        &json!({"data": data.store(), "unsettled": open, "suspendedKeys": suspended}),
        |_| {
            format!(
                "marked {} as restored; {IN_DOUBT}",
                counted(open, "open task")
            )
        },
    );
    Ok(Exit::Done)
}

fn copy_privately(from: &Path, to: &Path) -> std::io::Result<()> {
    let mut copy = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(to)?;
    std::io::copy(&mut File::open(from)?, &mut copy)?;
    copy.sync_all()
}

/// Closes the ledger. Gives the names of the keys that are suspended.
async fn mark_restored(ledger: Ledger, keys: Keys) -> Result<Vec<KeyName>, Failure> {
    let ledger = Arc::new(ledger);
    muster_engine::runtime::mark_open_tasks_as_restored(&ledger).await?;
    let restored = |_: &_| {
        Ok::<_, Failure>([Change::Restored {
            suspends_keys: keys == Keys::Suspended,
        }])
    };
    let (_, catalogue) = Registry::new(Arc::clone(&ledger))
        .change(&Caller::Operator, restored)
        .await?;
    ledger.leave().await;
    let suspended = catalogue
        .keys
        .iter()
        .filter(|(_, key)| key.is_suspended && key.revoked_at.is_none());
    Ok(suspended.map(|(name, _)| name.clone()).collect())
}

fn about_keys(suspended: &[KeyName]) -> Option<String> {
    (!suspended.is_empty()).then(|| {
        format!(
            "{} cannot authenticate, as any key may have been revoked since the backup. `muster keys list` names them, \
             and `muster keys create NAME --replace` gives a caller a new token. Their tasks go on",
            counted(suspended.len(), "key")
        )
    })
}
