//! `muster eval`.

use crate::cli::client::{ApiClient, Coordinator};
use crate::cli::input::{ids, message};
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use clap::Args;
use jiff::Timestamp;
use muster_base::ShortTaskId;
use muster_core::plan::evaluate_on_input;
use muster_server::service::{ErrorCode, Evaluate, Evaluated, ServiceError};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

#[derive(Args)]
pub(crate) struct EvalArgs {
    /// The expression, with or without ${{ }}
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,
    /// A file for the expression to read as `input`, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with = "task")]
    input: Option<PathBuf>,
    /// A task whose `input`, `message`, `task` and `steps` the expression reads
    #[arg(long, value_name = "ID")]
    pub task: Option<ShortTaskId>,
}

pub(super) async fn run(coordinator: &Coordinator, args: EvalArgs, out: Printer) -> CommandResult {
    let value = match args.task {
        Some(task) => {
            coordinator
                .connect(async |api| in_task(api, args.expression, task).await)
                .await?
        }
        None => on_input(args.expression, args.input.as_deref()).await?,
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
async fn on_input(expression: String, file: Option<&Path>) -> Result<Value, ServiceError> {
    let input = match file {
        Some(file) => message::read_input(file, "")?,
        None => json!({}),
    };
    // The runtime's threads have the large stack that the parser needs. The main thread does not.
    let evaluate = move || evaluate_on_input(&expression, input, Timestamp::now().into());
    let evaluated = tokio::task::spawn_blocking(evaluate).await;
    evaluated
        .expect("evaluating an expression does not panic")
        .map_err(|why| ErrorCode::Invalid.because(why))
}
