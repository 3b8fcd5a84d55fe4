//! `muster usage`.

use crate::cli::client::{ApiClient, with_query};
use crate::cli::input::values::past_time;
use crate::cli::output::table::{self, row};
use crate::cli::output::versions::describe_comparison;
use crate::cli::output::{Printer, duration_ms};
use crate::cli::{CommandResult, Exit};
use clap::Args;
use jiff::Timestamp;
use muster_server::service::{Grouping, Usage, UsageQuery, UsageRow};

const HEADING: [&str; 10] = [
    "NAME",
    "TASKS",
    "CONTEXTS",
    "CALLS",
    "VALID",
    "ACCEPTED",
    "UNRESOLVED",
    "TIME",
    "TOKENS IN",
    "TOKENS OUT",
];

#[derive(Args)]
pub(crate) struct UsageArgs {
    /// What each row is for; `version` sets versions side by side, over the tasks that began in
    /// the period
    #[arg(long, default_value = "agent")]
    by: Grouping,
    /// Tasks last updated at or after this: a date in UTC, a time with its offset, or so long ago
    /// [default: a day before --until]
    #[arg(long, value_name = "WHEN", value_parser = past_time)]
    since: Option<Timestamp>,
    /// Tasks last updated before this [default: now]
    #[arg(long, value_name = "WHEN", value_parser = past_time)]
    until: Option<Timestamp>,
    /// Only calls to this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only tasks of this plan
    #[arg(long, value_name = "NAME")]
    plan: Option<String>,
    /// Only this caller's tasks
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
}

pub(super) async fn run(api: &ApiClient, args: UsageArgs, out: Printer) -> CommandResult {
    let query = UsageQuery {
        by: args.by,
        since: args.since,
        until: args.until,
        agent: args.agent,
        plan: args.plan,
        caller: args.caller,
        limit: None,
    };
    let usage: Usage = api.get(&with_query("/usage", &query)).await?;

    let period = format!("from {:.0} to {:.0}", usage.since, usage.until);
    if out.json {
        out.pretty_json(&usage);
        return Ok(Exit::Success);
    }
    let mut tables = Vec::new();
    if query.by == Grouping::Version {
        if usage.comparisons.is_empty() {
            out.note(format_args!(
                "Nothing was used by tasks that began {period}."
            ));
        }
    } else if usage.rows.is_empty() {
        out.note(format_args!(
            "Nothing was spent by tasks last updated {period}."
        ));
    } else {
        out.note(format_args!("Tasks last updated {period}."));
        let rows = usage.rows.iter().map(to_row);
        tables.push(table::render_with_heading(&HEADING, rows));
    }
    tables.extend(usage.comparisons.iter().map(describe_comparison));
    if !tables.is_empty() {
        out.line(tables.join("\n\n"));
    }
    Ok(Exit::Success)
}

fn to_row(usage: &UsageRow) -> Vec<String> {
    let mut cells = row([
        &usage.name,
        &usage.tasks,
        &usage.contexts,
        &usage.calls,
        &usage.valid,
        &usage.accepted,
        &usage.unresolved,
        &duration_ms(usage.total_ms),
    ]);
    cells.extend(match usage.tokens {
        Some(tokens) => row([&tokens.input, &tokens.output]),
        None => row([&"-", &"-"]),
    });
    cells
}
