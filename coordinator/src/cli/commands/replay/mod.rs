//! `muster replay`.
//!
//! Each line of the report is printed as it arrives, and then forgotten.

mod args;
mod candidate;
mod junit;
mod printing;
mod wording;

pub(super) use args::ReplayArgs;

use crate::cli::client::ApiClient;
use crate::cli::input::plan;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use candidate::AgentChoice;
use junit::JunitReport;
use muster_base::counted;
use muster_server::service::{
    ErrorCode, PlanChoice, PlanRef, ReplayLine, ReplayRequest, ReplaySummary, ServiceError,
};
use printing::ReportPrinter;
use std::path::Path;

pub(super) async fn run(api: &ApiClient, args: ReplayArgs, out: Printer) -> CommandResult {
    if let Some(AgentChoice {
        name,
        candidate: Some(location),
    }) = args.agent.clone()
    {
        return candidate::run(api, &args, name, location, out).await;
    }
    args.candidate.refuse_any()?;
    let mut junit = JunitReport::create(&args)?;
    let summary = match print_report(api, &args, &mut junit, out).await {
        Ok(summary) => summary,
        Err(failure) => {
            junit.finish(Some(&failure.message))?;
            return Err(failure);
        }
    };
    let has_judged_none = summary.same + summary.different == 0;
    let error = has_judged_none.then(|| wording::none_judged(&summary));
    junit.finish(error)?;

    if summary.different > 0 {
        return Ok(Exit::Failed);
    }
    if let Some(error) = error {
        out.note(format_args!("error: {error}"));
    } else if args.strict && summary.unjudged > 0 {
        let tasks = counted(summary.unjudged, "task");
        out.note(format_args!(
            "error: {tasks} cannot be judged, and `--strict` allows none"
        ));
    } else {
        return Ok(Exit::Success);
    }
    Ok(Exit::Partial)
}

async fn print_report(
    api: &ApiClient,
    args: &ReplayArgs,
    junit: &mut JunitReport,
    out: Printer,
) -> Result<ReplaySummary, ServiceError> {
    let stand_ins = args.stand_ins.iter().map(|plan| plan_choice(plan));
    let request = ReplayRequest {
        plan: plan_choice(&args.target)?,
        with: stand_ins.collect::<Result<_, _>>()?,
        tasks: args.past_tasks(api).await?,
    };
    let mut lines = api.post_stream("/replays", &request).await?;
    let mut printer = ReportPrinter::new(out);
    while let Some(line) = lines.next_line().await? {
        match line {
            ReplayLine::Plan(plan) => printer.plan(&plan),
            ReplayLine::Task(task) => {
                printer.task(&task);
                junit.add(&task)?;
            }
            ReplayLine::Summary(summary) => {
                printer.summary(&summary);
                return Ok(summary);
            }
        }
    }
    Err(ErrorCode::Unavailable.because("the report ended before its summary; try again"))
}

/// A file, or a stored plan's name with or without a version.
fn plan_choice(argument: &Path) -> Result<PlanChoice, ServiceError> {
    let text = argument.to_string_lossy();
    if text.parse::<PlanRef>().is_ok() && text.contains('@') && !argument.is_file() {
        return Ok(PlanChoice::Name(text.into_owned()));
    }
    plan::file_or_stored(argument)
}
