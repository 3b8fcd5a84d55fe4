//! `muster tasks resolve`.

use super::bulk::{Action, Bulk, Entry, Status};
use super::filters::{ONLY_WITHOUT_ID, TaskFilters, one_of};
use crate::cli::CommandResult;
use crate::cli::client::ApiClient;
use crate::cli::follow::{FollowMode, SettleArgs, follow};
use crate::cli::input::ids;
use crate::cli::input::signals::Signals;
use crate::cli::output::{self, Printer};
use clap::{ArgGroup, Args};
use muster_base::{ShortTaskId, TaskId};
use muster_core::machine::{Need, Outcome, Resolution};
use muster_core::plan::json;
use muster_server::service::{
    ChildAttempt, ErrorCode, MAX_ATTEMPTS_RESOLVED, NoneHappened, Resolve, Resolved, ServiceError,
    TaskQuery, UnresolvedAttempt,
};
use serde::de::IgnoredAny;
use serde_json::Value;

const ACTION: Action = Action {
    noun: "attempt",
    verb: "resolve",
    done: "resolved",
};

const AGENT_HELP: &str = "Only children at this agent, model or tool server";
/// The flags that choose among a task's children, as clap names them.
const CHILD_FILTERS: [&str; 5] = ["all", "step", "agent", "outcome", "again"];
/// The outcomes that a child with unresolved work can have.
const OUTCOMES: [&str; 7] = [
    "unknown",
    "lost",
    "timed_out",
    "canceled",
    "failed",
    "invalid",
    "accepted",
];

#[derive(Args)]
#[command(group = ArgGroup::new("resolution").required(true).args(["happened", "did_not_happen"]))]
#[command(mut_arg("agent", |agent| agent.help(AGENT_HELP)))]
pub(crate) struct ResolveArgs {
    /// The task's id, or its last 8 digits; without one, the filters choose the tasks
    #[arg(conflicts_with_all = ONLY_WITHOUT_ID, conflicts_with = "plan")]
    id: Option<ShortTaskId>,
    /// The child's id, if several wait
    #[arg(long, value_name = "ID", conflicts_with_all = CHILD_FILTERS)]
    child: Option<String>,
    /// The attempt that this is about; needed if the child has been resolved before
    #[arg(long, value_name = "N", conflicts_with_all = CHILD_FILTERS)]
    attempt: Option<usize>,
    /// It happened, and this is its result, as JSON; this takes one child
    #[arg(long, value_name = "JSON", allow_hyphen_values = true, value_parser = json::parse)]
    happened: Option<Value>,
    /// It did not happen; a child that waits, or an undo, is sent again
    #[arg(long)]
    did_not_happen: bool,
    /// Every child of the task that waits to be resolved
    #[arg(long)]
    all: bool,
    /// Only children of this step, or of the steps in it; names are joined by dots
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    /// Only children with this outcome
    #[arg(long, value_parser = one_of::<Outcome>(OUTCOMES))]
    outcome: Option<Outcome>,
    #[command(flatten)]
    filters: TaskFilters,
    /// Also resolve the attempts that began after an earlier resolution, in their task or in one that it redrives
    #[arg(long)]
    again: bool,
    /// Without an id: do not ask first
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    settle: SettleArgs,
}

impl ResolveArgs {
    fn has_child_filter(&self) -> bool {
        self.step.is_some() || self.outcome.is_some() || self.filters.agent.is_some()
    }

    fn matches(&self, attempt: &UnresolvedAttempt) -> bool {
        let is_in_step = |step: &str| {
            let rest = attempt.step_path.step.strip_prefix(step);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let has_need = match self.filters.general.needs {
            Some(Need::Unknown) => !attempt.is_undo,
            Some(Need::FailedUndo) => attempt.is_undo,
            _ => true,
        };
        let agent = self.filters.agent.as_ref();
        has_need
            && self.step.as_deref().is_none_or(is_in_step)
            && agent.is_none_or(|agent| *agent == attempt.agent)
            && self.outcome.is_none_or(|only| only == attempt.outcome)
    }
}

pub(super) async fn run(api: &ApiClient, args: ResolveArgs, out: Printer) -> CommandResult {
    let Some(id) = args.id else {
        return resolve_many(api, None, args, out).await;
    };
    let id = ids::task(api, id).await?;
    if args.all || args.again || args.has_child_filter() {
        resolve_many(api, Some(id), args, out).await
    } else {
        resolve_one(api, id, args, out).await
    }
}

async fn resolve_one(
    api: &ApiClient,
    id: TaskId,
    args: ResolveArgs,
    out: Printer,
) -> CommandResult {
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
    let path = format!("/tasks/{id}/resolve?brief=true");
    let answer = api.post::<IgnoredAny>(&path, &request).await;
    answer.map_err(|failure| suggest_all(failure, &request))?;
    out.note("The resolution is recorded.");

    let task = follow(api, id, args.settle, &mut signals, FollowMode::Quiet, out)
        .await?
        .task;
    out.json_or(&task, output::task::describe_with_result);
    Ok(output::task::exit_status(&task))
}

/// Adds a hint to the refusal of a request that names no child, when several wait.
fn suggest_all(mut failure: ServiceError, request: &Resolve) -> ServiceError {
    let violation = failure.violation.as_ref();
    if violation.is_some_and(|violation| violation.field == "child")
        && request.child.is_none()
        && matches!(request.resolution, Resolution::DidNotHappen)
    {
        failure.message += "; name one with `--child`, or take them all with `--all`";
    }
    failure
}

/// Resolves the matching children of the task `id`, or else of the tasks that match.
async fn resolve_many(
    api: &ApiClient,
    id: Option<TaskId>,
    args: ResolveArgs,
    out: Printer,
) -> CommandResult {
    let bulk = Bulk::new(api, ACTION, out);
    let tasks = match id {
        Some(id) => vec![id],
        None => find_tasks(&bulk, &args).await?,
    };
    let entries_of = async |task| entries_for(&bulk, task, &args).await;
    let by_task = bulk.map(tasks, entries_of).await;
    let mut entries: Vec<_> = by_task.into_iter().flatten().collect();
    // Those that are passed over count too, or a repeat could give the result to another child.
    if args.happened.is_some() && entries.len() > 1 {
        return Err(ErrorCode::Invalid.because(format!(
            "`--happened` gives the result of one child, and {} match; name one with its task's \
             id and `--child`",
            entries.len()
        )));
    }
    bulk.confirm(&entries, args.yes || id.is_some())?;

    let mut signals = Signals::catch()?;
    let mut planned: Vec<_> = entries.iter_mut().filter(|one| one.is_planned()).collect();
    let of_each_task = planned.chunk_by_mut(|one, next| one.task == next.task);
    let resolving = bulk.map(of_each_task, async |of_task| {
        for chunk in of_task.chunks_mut(MAX_ATTEMPTS_RESOLVED) {
            match &args.happened {
                Some(result) => record_happened(&bulk, chunk[0], result).await,
                None => record_none_happened(&bulk, chunk).await,
            }
        }
    });
    bulk.act(&mut signals, resolving).await;
    bulk.finish(&entries, &mut signals, args.settle).await
}

async fn find_tasks(bulk: &Bulk<'_>, args: &ResolveArgs) -> Result<Vec<TaskId>, ServiceError> {
    if args.child.is_some() || args.attempt.is_some() {
        return Err(ErrorCode::Invalid.because("`--child` and `--attempt` need a task's id"));
    }
    if !args.has_child_filter() {
        args.filters.require_one()?;
    }
    let query = args.filters.query()?;
    let needs = match query.needs {
        Some(need) => vec![need],
        None => vec![Need::Unknown, Need::FailedUndo],
    };
    let with_need = |need| TaskQuery {
        needs: Some(need),
        ..query.clone()
    };
    let queries = needs.into_iter().map(with_need).collect();
    let tasks = bulk.find_tasks(queries).await?;
    Ok(tasks.iter().map(|task| task.id).collect())
}

/// An entry for each attempt of the task that matches, or one that says why none can be read.
async fn entries_for(bulk: &Bulk<'_>, task: TaskId, args: &ResolveArgs) -> Vec<Entry> {
    let path = format!("/tasks/{task}/unresolved");
    let list = async || bulk.api.get::<Vec<UnresolvedAttempt>>(&path).await;
    let attempts = match bulk.request(list).await {
        Ok(attempts) => attempts,
        Err(error) => {
            let mut entry = Entry::new(task, "its children".to_owned());
            entry.fail(&error);
            return vec![entry];
        }
    };

    let mut entries = Vec::new();
    for waiting in attempts.iter().filter(|attempt| args.matches(attempt)) {
        let ChildAttempt { child, attempt } = waiting.id;
        let description = format!(
            "{} at {}, {} (child {child}, attempt {attempt})",
            waiting.label, waiting.agent, waiting.outcome
        );
        let mut entry = Entry::new(task, description);
        entry.child = Some(child);
        entry.attempt = Some(attempt);
        if waiting.is_newly_waiting && args.happened.is_some() {
            entry.pass_over(
                "it came to wait after an earlier resolution, so the result may be another \
                 child's; name it with its task's id, `--child` and `--attempt`",
            );
        } else if waiting.follows_resolution && !args.again {
            entry.pass_over("it began after an earlier resolution; `--again` resolves it too");
        } else if waiting.redrive_follows_resolution && args.id.is_none() && !args.again {
            entry.pass_over(
                "its task is a redrive that follows a resolution; `--again` resolves it too",
            );
        } else if waiting.is_withheld && args.happened.is_none() {
            entry.pass_over("it was withheld; undo the work by hand, and say `--happened null`");
        }
        entries.push(entry);
    }
    entries
}

async fn record_happened(bulk: &Bulk<'_>, entry: &mut Entry, result: &Value) {
    let request = Resolve {
        child: entry.child.map(|child| child.to_string()),
        attempt: entry.attempt,
        resolution: Resolution::Happened(result.clone()),
    };
    let path = format!("/tasks/{}/resolve?brief=true", entry.task);
    let resolve = async || bulk.api.post::<IgnoredAny>(&path, &request).await;
    match bulk.request(resolve).await {
        Ok(_) => entry.status = Status::Done,
        Err(error) => entry.fail(&error),
    }
}

/// The entries are attempts of one task.
async fn record_none_happened(bulk: &Bulk<'_>, entries: &mut [&mut Entry]) {
    let attempts = entries.iter().map(|entry| ChildAttempt {
        child: entry.child.expect("a planned entry names its child"),
        attempt: entry.attempt.expect("a planned entry names its attempt"),
    });
    let request = NoneHappened {
        did_not_happen: attempts.collect(),
    };
    let path = format!("/tasks/{}/resolve-many", entries[0].task);
    let resolve = async || bulk.api.post::<Resolved>(&path, &request).await;
    let answer = bulk.request(resolve).await;

    let overtaken = ErrorCode::Conflict.because("something else settled it first");
    for (position, entry) in entries.iter_mut().enumerate() {
        match &answer {
            Ok(answer) if answer.recorded.get(position) == Some(&true) => {
                entry.status = Status::Done;
            }
            Ok(_) => entry.fail(&overtaken),
            Err(error) => entry.fail(error),
        }
    }
}
