//! `muster ledger export`.

use crate::cli::client::ApiClient;
use crate::cli::input::ids;
use crate::cli::input::values::past_time;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use clap::Args;
use jiff::Timestamp;
use muster_base::ShortTaskId;
use muster_server::service::ErrorCode;
use serde_json::value::RawValue;

#[derive(Args)]
pub(crate) struct ExportArgs {
    /// Only this task
    #[arg(conflicts_with_all = ["since", "until"])]
    id: Option<ShortTaskId>,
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
    let route = match args.id {
        Some(id) => format!("/ledger/export/{}", ids::task(api, id).await?),
        None => route_for_period(&args),
    };
    let mut response = api.get_stream(&route).await?;
    // Each line is passed on as it came, since its bytes are those that were hashed.
    while let Some(line) = response.next_line::<Box<RawValue>>().await? {
        out.line(line);
    }
    Ok(Exit::Success)
}

fn route_for_period(args: &ExportArgs) -> String {
    let mut parameters = Vec::new();
    if let Some(since) = args.since {
        parameters.push(format!("since={since}"));
    }
    if let Some(until) = args.until {
        parameters.push(format!("until={until}"));
    }
    format!("/ledger/export?{}", parameters.join("&"))
}
