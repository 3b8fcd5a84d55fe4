//! `muster tasks list`.

use crate::cli::client::{ApiClient, with_query};
use crate::cli::input::values::past_time;
use crate::cli::output::Printer;
use crate::cli::output::table::row;
use crate::cli::{CommandResult, Exit};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use muster_base::{AgentName, Label, PlanName};
use muster_core::machine::{ListedState, Need};
use muster_server::service::{TaskPage, TaskQuery, TaskSummary};
use serde::de::DeserializeOwned;

const MAX_PAGE_SIZE: u32 = 1000;

#[derive(Args)]
pub(crate) struct ListTasksArgs {
    /// Only tasks in this state; completed includes partial
    #[arg(long, value_parser = one_of::<ListedState>(ListedState::ALL.map(<&str>::from)))]
    state: Option<ListedState>,
    /// Only tasks with this label; given more than once, a task must have them all
    #[arg(long = "label", value_name = "KEY=VALUE")]
    labels: Vec<Label>,
    /// Only tasks last updated at or after this: a date in UTC, a time with its offset, or so long
    /// ago, such as 7d
    #[arg(long, value_name = "WHEN", value_parser = past_time)]
    since: Option<Timestamp>,
    /// Only tasks last updated before this
    #[arg(long, value_name = "WHEN", value_parser = past_time)]
    until: Option<Timestamp>,
    /// Only tasks that have a child at this agent, model or tool server
    #[arg(long, value_name = "NAME")]
    agent: Option<AgentName>,
    /// Only tasks of this plan
    #[arg(long)]
    plan: Option<PlanName>,
    /// Only this caller's tasks
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only tasks in this context
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Only tasks that need a person for this
    #[arg(long, value_name = "WHAT", value_parser = one_of::<Need>(Need::ALL.map(<&str>::from)))]
    needs: Option<Need>,
    /// Begin with the one that has gone the longest without an update
    #[arg(long)]
    oldest: bool,
    /// How many to list
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

/// A parser for an enum that does not implement `clap::ValueEnum`, given its serialized names.
fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: impl IntoIterator<Item = &'static str>,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

pub(super) async fn run(api: &ApiClient, args: ListTasksArgs, out: Printer) -> CommandResult {
    let mut query = TaskQuery {
        state: args.state,
        plan: args.plan.map(|plan| plan.to_string()),
        caller: args.caller,
        context: args.context,
        needs: args.needs,
        since: args.since,
        until: args.until,
        agent: args.agent,
        oldest: args.oldest,
        ..TaskQuery::default()
    };
    let mut tasks = Vec::new();
    let total = loop {
        let remaining = args.limit - tasks.len() as u32;
        query.limit = Some(remaining.min(MAX_PAGE_SIZE));
        let page: TaskPage = api.get(&route(&query, &args.labels)).await?;
        tasks.extend(page.tasks);
        query.after = page.next;
        if query.after.is_none() || tasks.len() >= args.limit as usize {
            let over = if page.total_is_capped { "over " } else { "" };
            break format!("{over}{}", page.total);
        }
    };

    let mut heading = vec!["ID", "STATE", "PLAN", "CALLER", "UPDATED"];
    if tasks.iter().any(|task| !task.labels.is_empty()) {
        heading.push("LABELS");
    }
    out.list(&tasks, &heading, "No tasks.", table_row);
    let has_more = query.after.is_some();
    if has_more {
        let which = if args.oldest { "oldest" } else { "latest" };
        out.note(format_args!(
            "These are the {which} {} of {total}; `--limit` lists more.",
            tasks.len()
        ));
    }
    Ok(Exit::Success)
}

/// A query string has `label` once for each label, which `with_query` cannot write.
fn route(query: &TaskQuery, labels: &[Label]) -> String {
    let mut route = with_query("/tasks", query);
    for label in labels {
        route.push_str("&label=");
        route.extend(url::form_urlencoded::byte_serialize(
            label.to_string().as_bytes(),
        ));
    }
    route
}

fn table_row(task: &TaskSummary) -> Vec<String> {
    let is_settling = task.state.has_ended() && !task.settled;
    let settling = if is_settling { ", settling" } else { "" };
    let paused = if task.paused { ", paused" } else { "" };
    row([
        &task.id,
        &format!("{}{settling}{paused}", task.listed_state()),
        &task.plan,
        &task.caller,
        &format!("{:.0}", task.updated_at),
        &task.labels,
    ])
}
