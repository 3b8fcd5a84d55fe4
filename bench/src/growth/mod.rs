//! Muster alone, as each kind of work grows.

mod bounds;
mod concurrent;
mod sizes;
mod stored;

use crate::load::call;
use crate::process::Server;
use crate::{Result, Rig};
use serde_json::json;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Case {
    /// One task with 1,000, 10,000 and 100,000 children
    Children,
    /// Results of 1 MiB and 10 MiB
    Results,
    /// 10,000 tasks whose children are still working, and a restart with them
    Working,
    /// 100,000 tasks that wait for a person
    Waiting,
    /// Ten times the load that it can take
    Overload,
    /// 1,000,000 finished tasks, which take some minutes to make and about 2 GB
    Stored,
    /// 60 and 600 requests of 2 MB of dense JSON, their subscribers, and a restart with them
    Memory,
    /// A caller beside readers of wide tasks, and of a card with many plans
    Reads,
    /// A costly regular expression, on each item of a list
    Patterns,
    /// A caller beside one who takes every place, and has silent webhooks
    Shares,
    /// SQLite's log, during and after a long read
    Log,
}

pub(crate) async fn run(rig: &Rig, cases: Vec<Case>) -> Result<()> {
    for case in cases {
        println!("\n## {case:?}");
        match case {
            Case::Children => sizes::children(rig).await?,
            Case::Results => sizes::results(rig).await?,
            Case::Working => concurrent::working(rig).await?,
            Case::Waiting => concurrent::waiting(rig).await?,
            Case::Overload => concurrent::overload(rig).await?,
            Case::Stored => stored::stored(rig).await?,
            Case::Memory => bounds::memory(rig).await?,
            Case::Reads => bounds::reads(rig).await?,
            Case::Patterns => bounds::patterns(rig).await?,
            Case::Shares => bounds::shares(rig).await?,
            Case::Log => bounds::log(rig).await?,
        }
    }
    Ok(())
}

/// A plan of one step, `ask`, that calls `child0`. Its name is that of the fan-out, which it can replace.
fn plan(step: &str, rest: &str) -> String {
    let expect = "{ type: object, required: [child, score, summary] }";
    format!("name: fanout\nsteps: {{ ask: {{ agent: child0, expect: {expect}, {step} }} }}\n{rest}")
}

/// A plan with one child for each item of its input, whose result is their number.
fn plan_for_each() -> String {
    plan(
        "for_each: '${{ input }}'",
        "output: ${{ size(steps.ask.result) }}",
    )
}

async fn count(server: &Server, state: &str) -> Result<usize> {
    let page = call(
        &server.endpoint,
        "ListTasks",
        json!({"status": format!("TASK_STATE_{state}"), "pageSize": 1}),
    )
    .await?;
    Ok(page["totalSize"].as_u64().ok_or("no total")? as usize)
}
