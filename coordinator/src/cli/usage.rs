//! `muster usage`.

use super::api::{Api, with_query};
use super::args::UsageArgs;
use super::terminal::{Out, columns, milliseconds, row};
use super::{Exit, Outcome};
use muster_server::service::{Usage, UsageQuery, UsageRow};

pub(super) async fn run(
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
