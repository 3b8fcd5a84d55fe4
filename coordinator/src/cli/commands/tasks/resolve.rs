//! `muster tasks resolve`.

use crate::cli::CommandResult;
use crate::cli::client::ApiClient;
use crate::cli::follow::{FollowMode, SettleArgs, follow};
use crate::cli::input::ids;
use crate::cli::input::signals::Signals;
use crate::cli::output::{self, Printer};
use clap::{ArgGroup, Args};
use muster_base::ShortTaskId;
use muster_core::machine::Resolution;
use muster_core::plan::json;
use muster_server::service::{Resolve, TaskView};
use serde_json::Value;

#[derive(Args)]
#[command(group = ArgGroup::new("resolution").required(true).args(["happened", "did_not_happen"]))]
pub(crate) struct ResolveArgs {
    /// The task's id, or its last 8 digits
    id: ShortTaskId,
    /// The child's id, if several wait
    #[arg(long, value_name = "ID")]
    child: Option<String>,
    /// The attempt that this is about; needed if the child has been resolved before
    #[arg(long, value_name = "N")]
    attempt: Option<usize>,
    /// It happened, and this is its result, as JSON
    #[arg(long, value_name = "JSON", allow_hyphen_values = true, value_parser = json::parse)]
    happened: Option<Value>,
    /// It did not happen; a child that waits, or an undo, is sent again
    #[arg(long)]
    did_not_happen: bool,
    #[command(flatten)]
    settle: SettleArgs,
}

pub(super) async fn run(api: &ApiClient, args: ResolveArgs, out: Printer) -> CommandResult {
    let id = ids::task(api, args.id).await?;
    // clap has checked that exactly one of `--happened` and `--did-not-happen` was given.
    let resolution = match args.happened {
        Some(result) => Resolution::Happened(result),
        None => Resolution::DidNotHappen,
    };
    let request = Resolve {
        child: args.child,
        attempt: args.attempt,
        resolution,
    };
    let mut signals = Signals::catch()?;
    let path = format!("/tasks/{id}/resolve");
    api.post::<TaskView>(&path, &request).await?;
    out.note("The resolution is recorded.");

    let task = follow(api, id, args.settle, &mut signals, FollowMode::Quiet, out)
        .await?
        .task;
    out.json_or(&task, output::task::describe_with_result);
    Ok(output::task::exit_status(&task))
}
