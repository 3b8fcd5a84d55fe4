//! `muster ledger backup` and `restore`. They work on files, and so only on the coordinator's own machine.

use super::terminal::Out;
use super::{Exit, Outcome, files};
use crate::base::{counted, to_json};
use crate::ledger::Ledger;
use crate::runtime::Order;
use crate::service::{Code, DataDir};
use serde_json::json;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

pub(super) fn backup(data: &DataDir, file: &Path, out: Out) -> Outcome {
    let draft = files::Draft::of(file)?;
    let (tasks, open) = Ledger::copy(data.path(), draft.path(), &to_json(&Order::Restored))?;
    draft.keep()?;
    out.either(&json!({"file": file, "tasks": tasks, "unsettled": open}), |_| {
        format!("copied {}, {open} of them unsettled, to {}", counted(tasks as usize, "task"), file.display())
    });
    Ok(Exit::Done)
}

pub(super) fn restore(data: &DataDir, file: &Path, out: Out) -> Outcome {
    let (folder, ledger) = (data.path(), Ledger::file(data.path()));
    // A log that is left over would be played into the copy.
    if data.has_ledger() || ledger.with_extension("db-wal").exists() {
        let why = format!("{} has a ledger already; move that folder away, or give another `--data`", folder.display());
        return Err(Code::Conflict.because(why));
    }
    Ledger::check_copy(file).map_err(|why| files::unusable(file, why))?;
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .map_err(|error| files::unusable(folder, error))?;
    let mut draft = files::Draft::of(&ledger)?;
    std::fs::File::open(file)
        .and_then(|mut copy| std::io::copy(&mut copy, &mut draft.file))
        .map_err(|error| files::unusable(file, error))?;
    draft.keep()?;
    if !folder.join("signing.key").exists() {
        out.warn(["a backup holds no secrets; put the old `signing.key` and `operator.token` there before `serve`, or new ones are made"]);
    }
    out.either(&json!({"data": folder}), |_| {
        format!("restored to {}; unsettled work that is not idempotent will wait for `tasks resolve`", folder.display())
    });
    Ok(Exit::Done)
}
