//! `muster eval`.

use crate::cli::client::{ApiClient, Coordinator};
use crate::cli::input::data::InputArgs;
use crate::cli::input::ids;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use clap::Args;
use jiff::Timestamp;
use muster_base::ShortTaskId;
use muster_core::plan::evaluate_on_input;
use muster_server::service::{ErrorCode, Evaluate, Evaluated, ServiceError};
use serde_json::{Value, json};

#[derive(Args)]
pub(crate) struct EvalArgs {
    /// The expression, with or without ${{ }}
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,
    #[command(flatten)]
    input: InputArgs,
    /// A task whose `input`, `message`, `task` and `steps` the expression reads
    #[arg(long, value_name = "ID", conflicts_with = "input")]
    pub task: Option<ShortTaskId>,
}

pub(super) async fn run(coordinator: &Coordinator, args: EvalArgs, out: Printer) -> CommandResult {
    let value = match args.task {
        Some(task) => {
            coordinator
                .connect(async |api| in_task(api, args.expression, task).await)
                .await?
        }
        None => on_input(args.expression, &args.input)?,
    };
    out.pretty_json(&value);
    Ok(Exit::Success)
}

async fn in_task(
    api: &ApiClient,
    expression: String,
    task: ShortTaskId,
) -> Result<Value, ServiceError> {
    let id = ids::task(api, task).await?;
    let request = Evaluate { expression };
    let Evaluated { value } = api.post(&format!("/tasks/{id}/eval"), &request).await?;
    Ok(value)
}

/// Without a file, `input` is an empty map, as it is for `muster run`.
fn on_input(expression: String, file: &InputArgs) -> Result<Value, ServiceError> {
    let input = file.read(None)?.unwrap_or_else(|| json!({}));
    evaluate_on_input(&expression, input, Timestamp::now().into())
        .map_err(|why| ErrorCode::Invalid.because(why))
}
