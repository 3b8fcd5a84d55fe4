//! `muster tasks show`.

use crate::cli::client::{ApiClient, with_query};
use crate::cli::input::ids;
use crate::cli::output::Printer;
use crate::cli::output::files::{self, SaveArgs};
use crate::cli::output::task::{describe_in_full, describe_selection, describe_with_result};
use crate::cli::{CommandResult, Exit};
use clap::Args;
use muster_base::ShortTaskId;
use muster_server::service::{TaskSelection, TaskView};

#[derive(Args)]
pub(crate) struct ShowArgs {
    /// The task's id, or its last 8 digits
    id: ShortTaskId,
    /// Show every step and child and the whole result, even of a large task
    #[arg(long, conflicts_with_all = ["step", "failed"])]
    all: bool,
    /// List only this step and its children; name a step in a group as GROUP.STEP
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    /// List only the steps and children that have failed
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    save: SaveArgs,
}

pub(super) async fn run(api: &ApiClient, args: ShowArgs, out: Printer) -> CommandResult {
    let id = ids::task(api, args.id).await?;
    let is_filtered = args.failed || args.step.is_some();
    let selection = TaskSelection {
        brief: !(out.json || args.all || is_filtered),
        step: args.step,
        failed: args.failed,
        input: Some(out.json),
    };
    let path = with_query(&format!("/tasks/{id}"), &selection);
    let task: TaskView = api.get(&path).await?;
    let folder = args.save.prepare()?;
    if is_filtered {
        out.json_or(&task, describe_selection);
    } else if args.all {
        out.json_or(&task, describe_in_full);
    } else {
        out.json_or(&task, describe_with_result);
    }
    match folder {
        Some(folder) => folder.save(&task, out)?,
        None => files::offer_to_save(&task, out),
    }
    Ok(Exit::Success)
}
