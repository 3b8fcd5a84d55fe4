//! `muster tasks list`.

use crate::cli::client::{ApiClient, with_query};
use crate::cli::output::Printer;
use crate::cli::output::table::row;
use crate::cli::{CommandResult, Exit};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use muster_base::PlanName;
use muster_core::machine::{Need, Stage};
use muster_server::service::{TaskPage, TaskQuery};
use serde::de::DeserializeOwned;

const MAX_PAGE_SIZE: u32 = 1000;

#[derive(Args)]
pub(crate) struct ListTasksArgs {
    /// Only tasks in this state
    #[arg(long, value_parser = one_of::<Stage>(Stage::ALL.map(<&str>::from)))]
    state: Option<Stage>,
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
        oldest: args.oldest,
        ..TaskQuery::default()
    };
    let mut tasks = Vec::new();
    let total = loop {
        let remaining = args.limit - tasks.len() as u32;
        query.limit = Some(remaining.min(MAX_PAGE_SIZE));
        let page: TaskPage = api.get(&with_query("/tasks", &query)).await?;
        tasks.extend(page.tasks);
        query.after = page.next;
        if query.after.is_none() || tasks.len() >= args.limit as usize {
            break page.total;
        }
    };

    let heading = ["ID", "STATE", "PLAN", "CALLER", "UPDATED"];
    out.list(&tasks, &heading, "No tasks.", |task| {
        let is_settling = task.state.has_ended() && !task.settled;
        let settling = if is_settling { ", settling" } else { "" };
        row([
            &task.id,
            &format!("{}{settling}", task.state),
            &task.plan,
            &task.caller,
            &format!("{:.0}", task.updated_at),
        ])
    });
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
