//! `muster tasks cancel`.

use super::bulk::{Action, Bulk, Entry, Status};
use super::filters::{ONLY_WITHOUT_ID, TaskFilters};
use crate::cli::client::ApiClient;
use crate::cli::follow::{FollowMode, SettleArgs, follow};
use crate::cli::input::ids;
use crate::cli::input::signals::Signals;
use crate::cli::output::Printer;
use crate::cli::output::task::describe;
use crate::cli::{CommandResult, Exit};
use clap::Args;
use muster_base::{ShortTaskId, TaskId};
use muster_core::machine::ListedState::{AuthRequired, InputRequired, Working};
use serde::de::IgnoredAny;

const ACTION: Action = Action {
    noun: "task",
    verb: "cancel",
    done: "canceled",
};

#[derive(Args)]
pub(crate) struct CancelArgs {
    /// The task's id, or its last 8 digits; without one, the filters choose the tasks
    #[arg(conflicts_with_all = ONLY_WITHOUT_ID, conflicts_with_all = ["plan", "agent"])]
    id: Option<ShortTaskId>,
    #[command(flatten)]
    filters: TaskFilters,
    /// With filters: do not ask first
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    settle: SettleArgs,
}

pub(super) async fn run(api: &ApiClient, args: CancelArgs, out: Printer) -> CommandResult {
    match args.id {
        Some(id) => cancel_one(api, ids::task(api, id).await?, args.settle, out).await,
        None => cancel_many(api, args, out).await,
    }
}

async fn cancel_one(
    api: &ApiClient,
    id: TaskId,
    settle: SettleArgs,
    out: Printer,
) -> CommandResult {
    let mut signals = Signals::catch()?;
    let path = format!("/tasks/{id}/cancel?brief=true");
    api.post::<IgnoredAny>(&path, &()).await?;
    let task = follow(api, id, settle, &mut signals, FollowMode::Quiet, out)
        .await?
        .task;
    out.json_or(&task, describe);
    Ok(Exit::Success)
}

async fn cancel_many(api: &ApiClient, args: CancelArgs, out: Printer) -> CommandResult {
    args.filters.require_one()?;
    let bulk = Bulk::new(api, ACTION, out);
    let open_states = [Working, InputRequired, AuthRequired];
    let mut entries = Vec::new();
    let queries = args.filters.queries_in(&open_states)?;
    for task in bulk.find_tasks(queries).await? {
        let mut entry = Entry::of_task(&task);
        if task.state.has_ended() {
            entry.pass_over("it has ended");
        }
        entries.push(entry);
    }
    bulk.confirm(&entries, args.yes)?;

    let mut signals = Signals::catch()?;
    let planned = entries.iter_mut().filter(|entry| entry.is_planned());
    let canceling = bulk.map(planned, async |entry| {
        let path = format!("/tasks/{}/cancel?brief=true", entry.task);
        let cancel = async || api.post::<IgnoredAny>(&path, &()).await;
        match bulk.request(cancel).await {
            Ok(_) => entry.status = Status::Done,
            Err(error) => entry.fail(&error),
        }
    });
    bulk.act(&mut signals, canceling).await;
    bulk.finish(&entries, &mut signals, args.settle).await
}
