//! `muster demo`.

use super::serve::{self, ServeArgs};
use super::{run, samples};
use crate::cli::client::ApiClient;
use crate::cli::follow::SettleArgs;
use crate::cli::output::{self, Printer};
use crate::cli::{CommandResult, Exit};
use a2a_types::{Message, Part};
use clap::Args;
use muster_core::plan::Source;
use muster_server::front::CreateTaskRequest;
use muster_server::service::{CheckedPlan, DataDir, ErrorCode, PlanChoice, ServiceError, TaskView};
use std::collections::BTreeMap;

// These are the files of `examples/carbon-intensity`.
const PLAN: &str = include_str!("../../../demo/plan.yaml");
const INPUT: &str = include_str!("../../../demo/portfolio.json");
/// Each schema's path as the plan names it, and its content.
const SCHEMAS: [(&str, &str); 3] = [
    (
        "schemas/portfolio.json",
        include_str!("../../../demo/schemas/portfolio.json"),
    ),
    (
        "schemas/intensity.json",
        include_str!("../../../demo/schemas/intensity.json"),
    ),
    (
        "schemas/waci.json",
        include_str!("../../../demo/schemas/waci.json"),
    ),
];

#[derive(Args)]
pub(crate) struct DemoArgs {
    /// Then go on serving it, with the console, until Ctrl-C
    #[arg(long)]
    serve: bool,
    /// Where to listen [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDR", requires = "serve")]
    listen: Option<String>,
}

pub(super) async fn run(args: DemoArgs, out: Printer) -> CommandResult {
    let temporary_dir = tempfile::tempdir().map_err(|error| {
        ErrorCode::Unavailable.because(format!("cannot make a temporary folder: {error}"))
    })?;
    let data = DataDir::new(temporary_dir.path().to_owned(), None);
    let agents = samples::spawn_agents("127.0.0.1:0", None).await?;

    out.note(
        "Running the worked example of arXiv:2610.14818 on sample A2A agents, over HTTP on this \
         machine.",
    );
    let register_and_run = async |api: &ApiClient| {
        samples::register(api, &agents).await?;
        run_example(api, out).await
    };
    let task = ApiClient::in_process(&data, || data.operator_token(), register_and_run).await?;
    out.json_or(&task, describe);

    if args.serve {
        out.note(format_args!(
            "\nServing until Ctrl-C. Other commands reach it with `--data {}`.",
            data.ledger_location()
        ));
        let serve_args = ServeArgs::listening_on(args.listen);
        return serve::run(&data, serve_args, out).await;
    }
    // The example is about a holding that is missing, so a partial result is a success here.
    let has_failed = output::task::exit_status(&task) == Exit::Failed;
    Ok(Exit::of_check(!has_failed))
}

/// Stores the example's plan, and runs it on the example's input.
async fn run_example(api: &ApiClient, out: Printer) -> Result<TaskView, ServiceError> {
    let schemas = SCHEMAS.map(|(path, text)| (path.to_owned(), text.to_owned()));
    let source = Source {
        file: "plan.yaml".into(),
        text: PLAN.into(),
        schemas: schemas.into(),
        unreadable: BTreeMap::new(),
    };
    let stored: CheckedPlan = api.post("/plans", &source).await?;

    let input = serde_json::from_str(INPUT).map_err(|error| ErrorCode::Invalid.because(error))?;
    let task = CreateTaskRequest {
        plan: PlanChoice::Name(stored.name.to_string()),
        message: Message::user(vec![Part::data(input)]),
        labels: serde_json::Map::new(),
    };
    let followed = run::submit_and_follow(api, task, SettleArgs::default(), out).await?;
    Ok(followed.task)
}

fn describe(task: &TaskView) -> String {
    let result = output::task::result_text(task);
    let report = serde_json::to_string_pretty(&task.report).unwrap_or_default();
    let tree = output::task::describe(task);
    let text = task.text.as_deref().unwrap_or_default();
    format!("\nResult\n{result}\n\nReport\n{report}\n\n{tree}\n\n{text}")
}
