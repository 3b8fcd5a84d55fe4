//! `muster tasks redrive`.

use super::bulk::{Action, Bulk, Entry, Status};
use super::filters::{ONLY_WITHOUT_ID, TaskFilters};
use crate::cli::CommandResult;
use crate::cli::client::ApiClient;
use crate::cli::follow::{FollowMode, SettleArgs, follow};
use crate::cli::input::data::InputArgs;
use crate::cli::input::ids;
use crate::cli::input::plan;
use crate::cli::input::signals::Signals;
use crate::cli::output::{self, Printer, files};
use clap::Args;
use muster_base::{ShortTaskId, TaskId};
use muster_core::machine::ListedState::{Canceled, Completed, Failed, Partial};
use muster_server::service::{
    ErrorCode, PreviewRedrive, Redrive, RedrivePreview, ServiceError, Submitted, TaskSummary,
};
use std::path::Path;

const ACTION: Action = Action {
    noun: "task",
    verb: "redrive",
    done: "redriven",
};

const PLAN_HELP: &str = "With an id: a plan's file, or a stored plan's name, to run in place of \
                         the task's own. Without one: only tasks of this plan";

#[derive(Args)]
#[command(mut_arg("plan", |plan| plan.help(PLAN_HELP)))]
pub(crate) struct RedriveArgs {
    /// The task's id, or its last 8 digits; without one, the filters choose the tasks
    #[arg(conflicts_with_all = ONLY_WITHOUT_ID, conflicts_with_all = ["agent", "again"])]
    id: Option<ShortTaskId>,
    #[command(flatten)]
    data: InputArgs,
    /// Accept an --input that has fewer items than the task had
    #[arg(long, requires = "input")]
    allow_fewer: bool,
    #[command(flatten)]
    filters: TaskFilters,
    /// With filters: also redrive the tasks that are redrives themselves
    #[arg(long)]
    again: bool,
    /// With filters: do not ask first
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    settle: SettleArgs,
}

pub(super) async fn run(api: &ApiClient, args: RedriveArgs, out: Printer) -> CommandResult {
    match args.id {
        Some(id) => redrive_one(api, ids::task(api, id).await?, args, out).await,
        None => redrive_many(api, args, out).await,
    }
}

async fn redrive_one(
    api: &ApiClient,
    original: TaskId,
    args: RedriveArgs,
    out: Printer,
) -> CommandResult {
    let plan = args.filters.plan.as_deref().map(Path::new);
    let choice = PreviewRedrive {
        plan: plan.map(plan::file_or_stored).transpose()?,
    };
    let schema = if args.data.uses_schema() {
        preview(api, original, &choice).await?.input_schema
    } else {
        None
    };
    let request = Redrive {
        plan: choice.plan,
        input: args.data.read(schema.as_ref())?,
        allow_fewer: args.allow_fewer,
    };
    let mut signals = Signals::catch()?;
    let path = format!("/tasks/{original}/redrive");
    let submitted: Submitted = api.post(&path, &request).await.map_err(name_the_flag)?;
    drop(request);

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

async fn preview(
    api: &ApiClient,
    id: TaskId,
    choice: &PreviewRedrive,
) -> Result<RedrivePreview, ServiceError> {
    let path = format!("/tasks/{id}/redrive-preview");
    api.post(&path, choice).await
}

/// The API names the request's field, which the user knows as `--allow-fewer`.
fn name_the_flag(mut failure: ServiceError) -> ServiceError {
    if let Some(violation) = &failure.violation
        && violation.field == "allowFewer"
    {
        failure.message = format!("`--allow-fewer` {}", violation.description);
    }
    failure
}

async fn redrive_many(api: &ApiClient, args: RedriveArgs, out: Printer) -> CommandResult {
    if args.data.input.is_some() {
        return Err(ErrorCode::Invalid.because("`--input` corrects one task; give that task's id"));
    }
    args.filters.require_one()?;
    let bulk = Bulk::new(api, ACTION, out);
    let queries = args.filters.queries_in(&[Failed, Partial, Canceled])?;
    let tasks = bulk.find_tasks(queries).await?;
    let plan_entry = async |task| entry_for(&bulk, task, args.again).await;
    let mut entries = bulk.map(&tasks, plan_entry).await;
    bulk.confirm(&entries, args.yes)?;

    let mut signals = Signals::catch()?;
    let planned = entries.iter_mut().filter(|entry| entry.is_planned());
    let redriving = bulk.map(planned, async |entry| {
        let path = format!("/tasks/{}/redrive", entry.task);
        let redrive = async || api.post::<Submitted>(&path, &Redrive::default()).await;
        match bulk.request(redrive).await {
            Ok(submitted) => {
                entry.status = Status::Done;
                entry.redrive = Some(submitted.id);
            }
            Err(error) => entry.fail(&error),
        }
    });
    bulk.act(&mut signals, redriving).await;
    bulk.finish(&entries, &mut signals, args.settle).await
}

/// Works out whether the task is to be redriven. `again` admits one that is a redrive itself.
async fn entry_for(bulk: &Bulk<'_>, task: &TaskSummary, again: bool) -> Entry {
    let mut entry = Entry::of_task(task);
    entry.redrive = task.redriven_as;
    if let Some(redrive) = task.redriven_as {
        entry.pass_over(format!("it has been redriven as {redrive}"));
    } else if task.listed_state() == Completed {
        entry.pass_over("it has completed, with nothing missing");
    } else if !task.settled {
        entry.pass_over("it has not settled");
    } else {
        let own_plan = PreviewRedrive::default();
        let look = async || preview(bulk.api, task.id, &own_plan).await;
        match bulk.request(look).await {
            Ok(RedrivePreview {
                redrive_of: Some(original),
                ..
            }) if !again => entry.pass_over(format!(
                "it is the redrive of {original}; `--again` redrives it too"
            )),
            Ok(RedrivePreview {
                refusal: Some(error),
                ..
            })
            | Err(error) => entry.fail(&error),
            Ok(_) => {}
        }
    }
    entry
}
