//! `muster ledger show`, which prints the audit trail of a task or of the registry.

use crate::cli::client::ApiClient;
use crate::cli::input::ids;
use crate::cli::output::{Printer, one_line};
use crate::cli::{CommandResult, Exit};
use clap::Args;
use muster_base::{ShortTaskId, clip, to_json};
use muster_server::service::{ErrorCode, RegistryEvent, TrailEntry};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The parts of a payload that are printed beneath their event, as a JSON pointer and a label.
const SHOWN_PAYLOAD_PARTS: [(&str, &str); 8] = [
    ("/reply/parts", "reply"),
    ("/evidence", "evidence"),
    ("/digest", "digest"),
    ("/request/message/parts", "asked"),
    ("/request/labels", "labels"),
    ("/parts", "message"),
    ("/answer", "answer"),
    ("/result", "result"),
];
const MAX_PAYLOAD_PART_CHARS: usize = 160;

/// Lines beneath an event start a little to the right of its description.
const DETAIL_INDENT: usize = 34;

#[derive(Args)]
pub(crate) struct ShowChainArgs {
    /// A task's id, or the word registry
    #[arg(value_name = "ID|registry")]
    chain: String,
}

pub(super) async fn run(api: &ApiClient, args: ShowChainArgs, out: Printer) -> CommandResult {
    if args.chain == "registry" {
        return print_events(api, "/ledger/registry", describe_registry_event, out).await;
    }
    let id: ShortTaskId = args
        .chain
        .parse()
        .map_err(|why| ErrorCode::Invalid.because(why))?;
    let path = format!("/ledger/tasks/{}", ids::task(api, id).await?);
    print_events(api, &path, describe_task_event, out).await
}

/// Prints each event as it arrives, or with `--json` all of them as one array.
async fn print_events<T: Serialize + DeserializeOwned>(
    api: &ApiClient,
    path: &str,
    describe: impl Fn(&T) -> String,
    out: Printer,
) -> CommandResult {
    let mut response = api.get_stream(path).await?;
    let mut events = Vec::new();
    while let Some(event) = response.next_line::<T>().await? {
        if out.json {
            events.push(event);
        } else {
            out.line(describe(&event));
        }
    }
    if out.json {
        out.pretty_json(&events);
    }
    Ok(Exit::Success)
}

fn describe_registry_event(event: &RegistryEvent) -> String {
    let description = one_line(&format!("{} {}", event.by, event.words));
    format!("{:>4}  {:.3}  {description}", event.seq, event.at)
}

fn describe_task_event(event: &TrailEntry) -> String {
    let description = one_line(&event.words);
    let mut text = format!("{:>4}  {:.3}  {description}", event.seq, event.at);
    let indent = " ".repeat(DETAIL_INDENT);
    for (pointer, label) in SHOWN_PAYLOAD_PARTS {
        if let Some(value) = event.payload.pointer(pointer) {
            let value = clip(&to_json(value), MAX_PAYLOAD_PART_CHARS);
            text += &format!("\n{indent}{label}: {value}");
        }
    }
    for detail in &event.details {
        text += &format!("\n{indent}{}", one_line(detail));
    }
    text
}
