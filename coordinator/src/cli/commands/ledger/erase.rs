//! `muster ledger erase`.

use crate::cli::client::ApiClient;
use crate::cli::input::ids;
use crate::cli::input::prompt::confirm_erasing;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use clap::Args;
use muster_base::{ShortTaskId, TaskId};
use muster_server::service::{Erased, TaskView, WithWarnings};

#[derive(Args)]
pub(crate) struct EraseTaskArgs {
    /// The task's id, or its last 8 digits
    id: ShortTaskId,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
}

pub(super) async fn run(api: &ApiClient, args: EraseTaskArgs, out: Printer) -> CommandResult {
    let id = ids::task(api, args.id).await?;
    if !args.yes {
        confirm_erasing(&describe_task(api, id).await, out)?;
    }
    let done: WithWarnings<Erased> = api.post(&format!("/ledger/tasks/{id}/erase"), &()).await?;
    out.warn_all(&done.warnings);
    out.json_or(&done, |_| format!("erased the content of task {id}"));
    Ok(Exit::Success)
}

/// Names the task, with enough detail to notice a wrong id if the task can be read.
async fn describe_task(api: &ApiClient, id: TaskId) -> String {
    match api
        .get::<TaskView>(&format!("/tasks/{id}?brief=true"))
        .await
    {
        Ok(task) => format!(
            "task {id} ({}, of plan `{}`, for {})",
            task.state, task.report.plan.name, task.caller
        ),
        Err(_) => format!("task {id}"),
    }
}
