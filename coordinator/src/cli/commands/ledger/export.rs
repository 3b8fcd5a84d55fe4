//! `muster ledger export`.

use crate::cli::client::ApiClient;
use crate::cli::input::values::past_time;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use clap::Args;
use jiff::Timestamp;
use muster_base::TaskId;
use muster_server::service::ErrorCode;
use serde_json::value::RawValue;

#[derive(Args)]
pub(crate) struct ExportArgs {
    /// Only this task
    #[arg(conflicts_with_all = ["since", "until"])]
    id: Option<TaskId>,
    /// Only tasks that began at or after this: a date in UTC, a time with its offset, or so long
    /// ago, such as 7d
    #[arg(long, value_name = "WHEN", value_parser = past_time)]
    since: Option<Timestamp>,
    /// Only tasks that began before this
    #[arg(long, value_name = "WHEN", value_parser = past_time)]
    until: Option<Timestamp>,
}

pub(super) async fn run(api: &ApiClient, args: ExportArgs, out: Printer) -> CommandResult {
    if let Some(since) = args.since
        && let Some(until) = args.until
        && since >= until
    {
        return Err(ErrorCode::Invalid.because("`--since` must come before `--until`"));
    }
    let mut response = api.get_stream(&route(&args)).await?;
    // Each line is passed on as it came, since its bytes are those that were hashed.
    while let Some(line) = response.next_line::<Box<RawValue>>().await? {
        out.line(line);
    }
    Ok(Exit::Success)
}

fn route(args: &ExportArgs) -> String {
    if let Some(id) = args.id {
        return format!("/ledger/export/{id}");
    }
    let mut parameters = Vec::new();
    if let Some(since) = args.since {
        parameters.push(format!("since={since}"));
    }
    if let Some(until) = args.until {
        parameters.push(format!("until={until}"));
    }
    format!("/ledger/export?{}", parameters.join("&"))
}
