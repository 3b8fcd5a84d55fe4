//! `muster ledger`.

pub(crate) mod backup;
pub(crate) mod transfer;
pub(crate) mod verify;

use crate::cli::client::Api;
use crate::cli::input::files;
use crate::cli::input::values::past;
use crate::cli::output::terminal::{Out, one_line};
use crate::cli::{Exit, Outcome};
use clap::Subcommand;
use jiff::Timestamp;
use muster_base::{TaskId, clip, to_json};
use muster_server::service::{Code, Done, Erased, Failure, Noted, TaskView, Told};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use std::io::{IsTerminal, Write, stdin};
use std::path::PathBuf;
use verify::VerifyArgs;

#[derive(Subcommand)]
pub(crate) enum LedgerCommand {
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

/// The parts of a payload that `show` prints beneath their event, and what it calls them.
const SHOWN: [(&str, &str); 7] = [
    ("/reply/parts", "reply"),
    ("/evidence", "evidence"),
    ("/digest", "digest"),
    ("/request/message/parts", "asked"),
    ("/parts", "message"),
    ("/answer", "answer"),
    ("/result", "result"),
];

pub(crate) async fn run(api: &Api, command: LedgerCommand, out: Out) -> Outcome {
    match command {
        LedgerCommand::Show { chain } if chain == "registry" => {
            let tell = |Noted {
                            seq, at, by, words, ..
                        }: &Noted| {
                format!("{seq:>4}  {at:.3}  {}", one_line(&format!("{by} {words}")))
            };
            show(api, "/ledger/registry", tell, out).await?;
        }
        LedgerCommand::Show { chain } => {
            let id: TaskId = chain.parse().map_err(|why| Code::Invalid.because(why))?;
            show(api, &format!("/ledger/tasks/{id}"), tell, out).await?;
        }
        LedgerCommand::Export { id, since, until } => {
            if since
                .zip(until)
                .is_some_and(|(since, until)| since >= until)
            {
                return Err(Code::Invalid.because("`--since` must come before `--until`"));
            }
            let period = [("since", since), ("until", until)]
                .into_iter()
                .filter_map(|(name, time)| Some(format!("{name}={}", time?)));
            let path = id.map_or(
                format!("/ledger/export?{}", period.collect::<Vec<_>>().join("&")),
                |id| format!("/ledger/export/{id}"),
            );
            let mut reply = api.open(&path).await?;
            while let Some(line) = reply.line::<Box<RawValue>>().await? {
                out.line(line);
            }
        }
        LedgerCommand::Seal { file } => {
            let (mut draft, mut reply) = (
                file.as_deref().map(files::Draft::of).transpose()?,
                api.open("/ledger/seal").await?,
            );
            while let Some(line) = reply.line::<Box<RawValue>>().await? {
                match &mut draft {
                    Some(draft) => draft
                        .file
                        .write_all(format!("{line}\n").as_bytes())
                        .map_err(|error| files::unusable(&draft.target, error))?,
                    None => out.line(line),
                }
            }
            draft.map(files::Draft::keep).transpose()?;
            if let Some(file) = file {
                out.either(&serde_json::json!({"file": file}), |_| {
                    format!("sealed to {}", file.display())
                });
            }
        }
        LedgerCommand::Verify(args) => return verify::of_ledger(api, args, out).await,
        LedgerCommand::Erase { id, yes } => {
            if !yes {
                let task = api.get::<TaskView>(&format!("/tasks/{id}")).await.ok();
                let what = task.map(|task| {
                    format!(
                        " ({}, of plan `{}`, for {})",
                        task.state, task.report.plan.name, task.caller
                    )
                });
                confirm_erasing(&format!("task {id}{}", what.unwrap_or_default()), out)?;
            }
            let done: Done<Erased> = api.post(&format!("/ledger/tasks/{id}/erase"), &()).await?;
            out.warn(&done.warnings);
            out.either(&done, |_| format!("erased the content of task {id}"));
        }
        LedgerCommand::Backup { .. } | LedgerCommand::Restore { .. } | LedgerCommand::Move => {
            unreachable!("they need no coordinator")
        }
    }
    Ok(Exit::Done)
}

pub(crate) fn confirm_erasing(what: &str, out: Out) -> Result<(), Failure> {
    if !stdin().is_terminal() {
        return Err(Code::Invalid
            .because("erasing cannot be undone, and there is no terminal to ask at; add `--yes`"));
    }
    out.note(one_line(&format!(
        "This removes all that was asked, sent and told in {what}, for good."
    )));
    let is_yes = crate::cli::output::terminal::confirm("Erase it?");
    is_yes
        .then_some(())
        .ok_or_else(|| Code::Conflict.because("nothing was erased"))
}

async fn show<T: Serialize + DeserializeOwned>(
    api: &Api,
    path: &str,
    tell: impl Fn(&T) -> String,
    out: Out,
) -> Result<(), Failure> {
    let (mut reply, mut entries) = (api.open(path).await?, Vec::new());
    while let Some(entry) = reply.line::<T>().await? {
        if out.json {
            entries.push(entry)
        } else {
            out.line(tell(&entry))
        }
    }
    if out.json {
        out.pretty(&entries);
    }
    Ok(())
}

fn tell(entry: &Told) -> String {
    let mut told = format!(
        "{:>4}  {:.3}  {}",
        entry.seq,
        entry.at,
        one_line(&entry.words)
    );
    for (value, name) in SHOWN
        .iter()
        .filter_map(|(pointer, name)| Some((entry.payload.pointer(pointer)?, name)))
    {
        told += &format!("\n{:34}{name}: {}", "", clip(&to_json(value), 160));
    }
    told.extend(
        entry
            .details
            .iter()
            .map(|detail| format!("\n{:34}{}", "", one_line(detail))),
    );
    told
}
