//! `muster ledger backup` and `restore`. They work on files, and so only on the coordinator's own machine.

use super::terminal::Out;
use super::{Exit, Outcome, files};
use crate::base::{Caller, counted, to_json};
use crate::ledger::{Ledger, Sqlite};
use crate::registry::{Change, Identity, Registry};
use crate::runtime::Order;
use crate::service::{Code, DataDir, Failure};
use serde_json::json;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

const IN_DOUBT: &str = "unsettled work that is not idempotent will wait for `tasks resolve`";

pub(super) async fn backup(data: &DataDir, file: &Path, out: Out) -> Outcome {
    let draft = files::Draft::of(file)?;
    let (tasks, open) = data.back_up(draft.path()).await?;
    draft.keep()?;
    out.either(&json!({"file": file, "tasks": tasks, "unsettled": open}), |_| {
        format!("copied {}, {open} of them unsettled, to {}", counted(tasks as usize, "task"), file.display())
    });
    Ok(Exit::Done)
}

pub(super) async fn restore(data: &DataDir, file: &Path, out: Out) -> Outcome {
    Sqlite::check_copy(file).map_err(|why| files::unusable(file, why))?;
    match data.database() {
        Some(database) => {
            let key = data.key_file().exists().then(|| Identity::for_a_cluster(&data.key_file())).transpose();
            database.load(file, key.map_err(|why| Code::Invalid.because(why))?.as_deref(), || Ok(())).await?;
        }
        None => restore_to_folder(data, file)?,
    }
    mark_restored(data.open_ledger().await?).await?;
    if !data.key_file().exists() {
        let next = if data.database().is_some() { "any other command" } else { "`serve`" };
        out.warn([format!(
            "a backup holds no secrets; put the old `signing.key` and `operator.token` in {} before {next}, or new ones are made",
            data.path().display()
        )]);
    }
    out.either(&json!({"data": data.store()}), |_| format!("restored to {}; {IN_DOUBT}", data.store()));
    Ok(Exit::Done)
}

pub(super) async fn restore_in_place(data: &DataDir, out: Out) -> Outcome {
    let no_database = || Code::Invalid.because("`--in-place` is for PostgreSQL; give `--database`");
    let ledger = Ledger::join(data.database().ok_or_else(no_database)?).await?;
    let open = ledger.cluster().ok_or_else(no_database)?.start_over(&to_json(&Order::Restored)).await?;
    // `start_over` has given this process up with the others.
    drop(ledger);
    mark_restored(data.open_ledger().await?).await?;
    out.either(&json!({"data": data.store(), "unsettled": open}), |_| {
        format!("marked {} as restored; {IN_DOUBT}", counted(open, "open task"))
    });
    Ok(Exit::Done)
}

async fn mark_restored(ledger: Ledger) -> Result<(), Failure> {
    let ledger = Arc::new(ledger);
    ledger.mark_open_tasks_as_restored().await?;
    Registry::new(Arc::clone(&ledger)).change(&Caller::Operator, |_| Ok::<_, Failure>([Change::Restored])).await?;
    ledger.leave().await;
    Ok(())
}

fn restore_to_folder(data: &DataDir, file: &Path) -> Result<(), Failure> {
    let (folder, ledger) = (data.path(), Sqlite::file(data.path()));
    // A log that is left over would be played into the copy.
    if data.has_ledger() || ledger.with_extension("db-wal").exists() {
        let why = format!("{} has a ledger already; move that folder away, or give another `--data`", folder.display());
        return Err(Code::Conflict.because(why));
    }
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .map_err(|error| files::unusable(folder, error))?;
    let mut draft = files::Draft::of(&ledger)?;
    std::fs::File::open(file)
        .and_then(|mut copy| std::io::copy(&mut copy, &mut draft.file))
        .map_err(|error| files::unusable(file, error))?;
    draft.keep()
}
