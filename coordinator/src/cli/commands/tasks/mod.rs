//! `muster tasks`.

mod bulk;
mod cancel;
mod filters;
mod list;
mod redrive;
mod reply;
mod resolve;
mod results;
mod watch;

use crate::cli::client::ApiClient;
use crate::cli::follow::{FollowMode, SettleArgs, follow};
use crate::cli::input::ids;
use crate::cli::input::signals::Signals;
use crate::cli::output::Printer;
use crate::cli::output::files::{self, SaveArgs};
use crate::cli::output::task::{describe, describe_with_result};
use crate::cli::{CommandResult, Exit};
use clap::Subcommand;
use muster_base::{ShortTaskId, TaskId};
use muster_server::service::TaskView;

#[derive(Subcommand)]
pub(crate) enum TasksCommand {
    /// List tasks, most recently updated first
    List(list::ListTasksArgs),
    /// Show a task, its steps and its children
    Show {
        /// The task's id, or its last 8 digits
        id: ShortTaskId,
        #[command(flatten)]
        save: SaveArgs,
    },
    /// Print a row for each item of a step, with its result or why it has none
    Results(results::ResultsArgs),
    /// Print a task's events as they happen, until it settles
    Watch {
        /// The task's id, or its last 8 digits
        id: ShortTaskId,
    },
    /// Answer a task's question, and go on with the task
    Reply(reply::ReplyArgs),
    /// Run a settled task again, keeping the results that stand; or all the tasks that match
    Redrive(redrive::RedriveArgs),
    /// Say what became of work whose outcome is unknown, and go on with its task
    Resolve(resolve::ResolveArgs),
    /// Hold a task's new sends; children already running finish
    Pause {
        /// The task's id, or its last 8 digits
        id: ShortTaskId,
    },
    /// Undo `pause`
    Resume {
        /// The task's id, or its last 8 digits
        id: ShortTaskId,
        #[command(flatten)]
        settle: SettleArgs,
    },
    /// Cancel a task and its children, or all the tasks that match
    Cancel(cancel::CancelArgs),
}

pub(super) async fn run(api: &ApiClient, command: TasksCommand, out: Printer) -> CommandResult {
    match command {
        TasksCommand::List(args) => list::run(api, args, out).await,
        TasksCommand::Show { id, save } => show(api, ids::task(api, id).await?, save, out).await,
        TasksCommand::Watch { id } => watch::run(api, ids::task(api, id).await?, out).await,
        TasksCommand::Results(args) => results::run(api, args, out).await,
        TasksCommand::Reply(args) => reply::run(api, args, out).await,
        TasksCommand::Redrive(args) => redrive::run(api, args, out).await,
        TasksCommand::Resolve(args) => resolve::run(api, args, out).await,
        TasksCommand::Pause { id } => pause(api, ids::task(api, id).await?, out).await,
        TasksCommand::Resume { id, settle } => {
            resume(api, ids::task(api, id).await?, settle, out).await
        }
        TasksCommand::Cancel(args) => cancel::run(api, args, out).await,
    }
}

async fn show(api: &ApiClient, id: TaskId, save: SaveArgs, out: Printer) -> CommandResult {
    let task: TaskView = api.get(&format!("/tasks/{id}?input={}", out.json)).await?;
    let folder = save.prepare()?;
    out.json_or(&task, describe_with_result);
    match folder {
        Some(folder) => folder.save(&task, out)?,
        None => files::offer_to_save(&task, out),
    }
    Ok(Exit::Success)
}

async fn pause(api: &ApiClient, id: TaskId, out: Printer) -> CommandResult {
    let task: TaskView = api.post(&format!("/tasks/{id}/pause"), &()).await?;
    out.json_or(&task, describe);
    Ok(Exit::Success)
}

async fn resume(api: &ApiClient, id: TaskId, settle: SettleArgs, out: Printer) -> CommandResult {
    let mut signals = Signals::catch()?;
    let mut task: TaskView = api.post(&format!("/tasks/{id}/resume"), &()).await?;
    // With no server, this process may be the one that runs the task now, so it has to stay.
    if api.is_in_process() {
        task = follow(api, id, settle, &mut signals, FollowMode::Quiet, out)
            .await?
            .task;
    }
    out.json_or(&task, describe);
    Ok(Exit::Success)
}
