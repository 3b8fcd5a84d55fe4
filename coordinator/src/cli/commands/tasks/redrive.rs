//! `muster tasks redrive`.

use crate::cli::CommandResult;
use crate::cli::client::ApiClient;
use crate::cli::follow::{FollowMode, SettleArgs, follow};
use crate::cli::input::ids;
use crate::cli::input::plan;
use crate::cli::input::signals::Signals;
use crate::cli::output::{self, Printer, files};
use clap::Args;
use muster_base::ShortTaskId;
use muster_server::service::{Redrive, Submitted};
use std::path::PathBuf;

#[derive(Args)]
pub(crate) struct RedriveArgs {
    /// The task's id, or its last 8 digits
    id: ShortTaskId,
    /// A plan's file, or a stored plan's name, to run in place of the task's own
    #[arg(long)]
    plan: Option<PathBuf>,
    #[command(flatten)]
    settle: SettleArgs,
}

pub(super) async fn run(api: &ApiClient, args: RedriveArgs, out: Printer) -> CommandResult {
    let original = ids::task(api, args.id).await?;
    let request = Redrive {
        plan: args.plan.as_deref().map(plan::file_or_stored).transpose()?,
    };
    let mut signals = Signals::catch()?;
    let path = format!("/tasks/{original}/redrive");
    let submitted: Submitted = api.post(&path, &request).await?;

    out.diagnostics(&submitted.diagnostics);
    let id = submitted.id;
    let remark = if submitted.is_new {
        ""
    } else {
        ", made before; to go again, redrive that"
    };
    out.note(format_args!("task {id}, the redrive of {original}{remark}"));

    let mode = FollowMode::Interactive;
    let followed = follow(api, id, args.settle, &mut signals, mode, out).await?;
    output::task::print_result(&followed, out);
    files::offer_to_save(&followed.task, out);
    Ok(output::task::exit_status(&followed.task))
}
