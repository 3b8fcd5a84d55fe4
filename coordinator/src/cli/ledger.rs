//! `muster ledger`.

use super::api::Api;
use super::args::LedgerCommand;
use super::terminal::{Out, one_line};
use super::{Exit, Outcome};
use crate::base::{TaskId, clip, counted, to_json};
use crate::ledger::Verification;
use crate::service::{Code, Failure, Noted, Told};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// The parts of a payload that `show` prints beneath their event, and what it calls them.
const SHOWN: [(&str, &str); 4] =
    [("/request/message/parts", "asked"), ("/parts", "sent"), ("/answer", "answer"), ("/result", "result")];

pub(super) async fn run(api: &Api, command: LedgerCommand, out: Out) -> Outcome {
    match command {
        LedgerCommand::Show { chain } if chain == "registry" => {
            let tell = |Noted { seq, at, by, words, .. }: &Noted| {
                format!("{seq:>4}  {at:.3}  {}", one_line(&format!("{by} {words}")))
            };
            show(api, "/ledger/registry", tell, out).await?;
        }
        LedgerCommand::Show { chain } => {
            let id: TaskId = chain.parse().map_err(|why| Code::Invalid.because(why))?;
            show(api, &format!("/ledger/tasks/{id}"), tell, out).await?;
        }
        LedgerCommand::Export { id } => {
            let mut reply = api.open(&id.map_or("/ledger/export".into(), |id| format!("/ledger/export/{id}"))).await?;
            while let Some(line) = reply.line::<Box<RawValue>>().await? {
                out.line(line);
            }
        }
        LedgerCommand::Verify => {
            let found: Verification = api.get("/ledger/verify").await?;
            out.either(&found, verdict);
            return Ok(if found.ok { Exit::Done } else { Exit::Fault });
        }
    }
    Ok(Exit::Done)
}

async fn show<T: Serialize + DeserializeOwned>(
    api: &Api,
    path: &str,
    tell: impl Fn(&T) -> String,
    out: Out,
) -> Result<(), Failure> {
    let (mut reply, mut entries) = (api.open(path).await?, Vec::new());
    while let Some(entry) = reply.line::<T>().await? {
        if out.json { entries.push(entry) } else { out.line(tell(&entry)) }
    }
    if out.json {
        out.pretty(&entries);
    }
    Ok(())
}

fn tell(entry: &Told) -> String {
    let mut told = format!("{:>4}  {:.3}  {}", entry.seq, entry.at, one_line(&entry.words));
    for (value, name) in SHOWN.iter().filter_map(|(pointer, name)| Some((entry.payload.pointer(pointer)?, name))) {
        told += &format!("\n{:34}{name}: {}", "", clip(&to_json(value), 160));
    }
    told
}

fn verdict(found: &Verification) -> String {
    let faults = found.faults.iter().map(|fault| {
        let chain = if fault.task == "registry" { "the registry".into() } else { format!("task {}", fault.task) };
        format!("{chain}, record {}: {}\n", fault.seq, fault.problem)
    });
    let summary = if found.ok {
        "The ledger is intact".into()
    } else {
        format!("The ledger has {}", counted(found.faults.len(), "fault"))
    };
    let checked = format!(
        "{} hold, in {} and the registry",
        counted(found.records as usize, "record"),
        counted(found.tasks, "task")
    );
    format!("{}{summary}: {checked}.\nNot checked: {}", faults.collect::<String>(), found.not_checked)
}
