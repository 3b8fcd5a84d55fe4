//! `muster usage`.

use crate::cli::client::{Api, with_query};
use crate::cli::input::values::past;
use crate::cli::output::terminal::{Out, columns, milliseconds, row};
use crate::cli::{Exit, Outcome};
use clap::Args;
use jiff::Timestamp;
use muster_server::service::{Grouping, Usage, UsageQuery, UsageRow};

#[derive(Args)]
pub(crate) struct UsageArgs {
    /// What each row is for
    #[arg(long, default_value = "agent")]
    pub by: Grouping,
    /// Tasks last updated at or after this: a date in UTC, a time with its offset, or so long ago [default: a day before --until]
    #[arg(long, value_name = "WHEN", value_parser = past)]
    pub since: Option<Timestamp>,
    /// Tasks last updated before this [default: now]
    #[arg(long, value_name = "WHEN", value_parser = past)]
    pub until: Option<Timestamp>,
    /// Only calls to this agent
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Only tasks of this plan
    #[arg(long, value_name = "NAME")]
    pub plan: Option<String>,
    /// Only this caller's tasks
    #[arg(long, value_name = "NAME")]
    pub caller: Option<String>,
}

pub(crate) async fn run(
    api: &Api,
    UsageArgs {
        by,
        since,
        until,
        agent,
        plan,
        caller,
    }: UsageArgs,
    out: Out,
) -> Outcome {
    let usage: Usage = api
        .get(&with_query(
            "/usage",
            &UsageQuery {
                by,
                since,
                until,
                agent,
                plan,
                caller,
                limit: None,
            },
        ))
        .await?;
    if !out.json {
        let any = if usage.rows.is_empty() {
            "Nothing was spent by tasks"
        } else {
            "Tasks"
        };
        out.note(format_args!(
            "{any} last updated from {:.0} to {:.0}.",
            usage.since, usage.until
        ));
    }
    let heading = [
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
    let cells = |one: &UsageRow| {
        let [input, output] = one.tokens.map_or(["-".into(), "-".into()], |all| {
            [all.input, all.output].map(|count| count.to_string())
        });
        let time = milliseconds(one.total_ms);
        row([
            &one.name,
            &one.tasks,
            &one.contexts,
            &one.calls,
            &one.valid,
            &one.accepted,
            &one.unresolved,
            &time,
            &input,
            &output,
        ])
    };
    if out.json || !usage.rows.is_empty() {
        out.either(&usage, |usage| {
            columns(
                &[heading.map(String::from).to_vec()]
                    .into_iter()
                    .chain(usage.rows.iter().map(cells))
                    .collect::<Vec<_>>(),
            )
        });
    }
    Ok(Exit::Done)
}
