//! Muster alone, as each kind of work grows.

mod batch;
mod bounds;
mod concurrent;
mod replay;
mod sizes;
mod stored;
mod waiting;

use crate::client::call;
use crate::process::Server;
use crate::{Harness, Result};
use serde_json::json;

const MIB: usize = 1 << 20;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum GrowthCase {
    /// One task with 1,000, 10,000 and 100,000 children
    Children,
    /// A CSV file of 10,000 and of 100,000 rows, through three steps
    Batch,
    /// Results of 1 MiB and 10 MiB
    Results,
    /// 10,000 tasks whose children are still working, and a restart with them
    Working,
    /// 100,000 tasks that wait for a person
    Asking,
    /// 100,000 tasks that sleep or wait for a signal, and the time from a signal to its task's end
    Waiting,
    /// Ten times the load that it can take
    Overload,
    /// 1,000,000 finished tasks, which take some minutes to make and about 2 GB
    Stored,
    /// 1,000 and 10,000 tasks are run, and then replayed
    Replay,
    /// 60 and 600 requests of 2 MB of dense JSON, their subscribers, and a restart with them
    Memory,
    /// A caller beside readers of wide tasks, and of a card with many plans
    Reads,
    /// A costly regular expression, on each item of a list
    Patterns,
    /// A caller beside one who starts all the tasks that it may, and has silent webhooks
    Shares,
    /// SQLite's log, during and after a long read
    Log,
}

pub(crate) async fn run(
    harness: &Harness,
    cases: Vec<GrowthCase>,
    waiting_tasks: usize,
) -> Result<()> {
    for case in cases {
        println!("\n## {case:?}");
        match case {
            GrowthCase::Children => sizes::children(harness).await?,
            GrowthCase::Batch => batch::run(harness).await?,
            GrowthCase::Results => sizes::results(harness).await?,
            GrowthCase::Working => concurrent::working(harness).await?,
            GrowthCase::Asking => concurrent::waiting(harness).await?,
            GrowthCase::Waiting => waiting::run(harness, waiting_tasks).await?,
            GrowthCase::Overload => concurrent::overload(harness).await?,
            GrowthCase::Stored => stored::run(harness).await?,
            GrowthCase::Replay => replay::run(harness).await?,
            GrowthCase::Memory => bounds::memory::run(harness).await?,
            GrowthCase::Reads => bounds::reads::run(harness).await?,
            GrowthCase::Patterns => bounds::patterns::run(harness).await?,
            GrowthCase::Shares => bounds::shares::run(harness).await?,
            GrowthCase::Log => bounds::log::run(harness).await?,
        }
    }
    Ok(())
}

/// A plan of one step, `ask`, that calls `child0`. It has the fan-out plan's name, so that either
/// can replace the other. `step_keys` is YAML to add to the step, and `plan_keys` to the plan.
fn one_step_plan_with(step_keys: &str, plan_keys: &str) -> String {
    let expect = "{ type: object, required: [child, score, summary] }";
    let step = format!("{{ agent: child0, expect: {expect}, {step_keys} }}");
    format!("name: fanout\nsteps: {{ ask: {step} }}\n{plan_keys}")
}

fn one_step_plan() -> String {
    one_step_plan_with("", "")
}

/// A plan with one child for each item of its input. Its output is the number of children.
fn for_each_plan() -> String {
    one_step_plan_with(
        "for_each: '${{ input }}'",
        "output: ${{ size(steps.ask.result) }}",
    )
}

/// How many of the server's tasks are in `state`, such as `WORKING`.
async fn count_tasks(server: &Server, state: &str) -> Result<usize> {
    let params = json!({"status": format!("TASK_STATE_{state}"), "pageSize": 1});
    let page = call(&server.endpoint, "ListTasks", params).await?;
    Ok(page["totalSize"].as_u64().ok_or("no total")? as usize)
}
