//! `muster replay --agent NAME=URL`.

mod args;
mod wording;

pub(super) use args::{AgentChoice, CandidateArgs};

use super::{ReplayArgs, plan_choice};
use crate::cli::client::ApiClient;
use crate::cli::input::prompt::confirm;
use crate::cli::input::signals::Signals;
use crate::cli::output::Printer;
use crate::cli::output::junit::{SuiteFile, non_success};
use crate::cli::{CommandResult, Exit};
use muster_base::{AgentName, counted};
use muster_core::replay::candidate::Comparison;
use muster_server::service::{
    AgentReplayLine, AgentReplayRequest, AgentReplaySummary, CallEstimate, ErrorCode, ServiceError,
};
use quick_junit::{NonSuccessKind, TestCaseStatus};
use serde::Serialize;
use std::io::{IsTerminal, stdin};
use std::time::Duration;

/// How long a command that made the calls itself waits for its cancels to be answered.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
const NO_CALLS: &str = "no recorded call can be sent, so nothing was compared";

/// The output of `--json`.
#[derive(Serialize)]
struct Report {
    estimate: CallEstimate,
    calls: Vec<Comparison>,
    /// Null if no call was made.
    summary: Option<AgentReplaySummary>,
}

pub(super) async fn run(
    api: &ApiClient,
    args: &ReplayArgs,
    name: AgentName,
    location: String,
    out: Printer,
) -> CommandResult {
    let suite = format!("replay {} --agent {name}", args.target.display());
    let create = |path| SuiteFile::create(path, &suite);
    let junit = args.junit.as_deref().map(create).transpose()?;

    let report = ask(api, args, name, location, out).await;
    if let Some(junit) = junit {
        write_junit(junit, &report)?;
    }
    let report = report?;
    if out.json {
        out.pretty_json(&report);
    } else if let Some(summary) = &report.summary {
        out.line(wording::summary(summary));
    }

    let unsent: usize = report.estimate.not_sent.values().sum();
    if report.calls.iter().any(|call| !call.verdict.is_good()) {
        return Ok(Exit::Failed);
    } else if report.calls.is_empty() {
        out.note(format_args!("error: {NO_CALLS}"));
    } else if args.strict && unsent > 0 {
        let calls = counted(unsent, "recorded call");
        out.note(format_args!(
            "error: {calls} could not be sent, and `--strict` allows none"
        ));
    } else {
        return Ok(Exit::Success);
    }
    Ok(Exit::Partial)
}

/// Counts the calls, gets them agreed to, and makes them.
async fn ask(
    api: &ApiClient,
    args: &ReplayArgs,
    name: AgentName,
    location: String,
    out: Printer,
) -> Result<Report, ServiceError> {
    let flags = &args.candidate;
    let mut request = AgentReplayRequest {
        plan: plan_choice(&args.target)?,
        tasks: args.past_tasks(api).await?,
        candidate: flags.candidate(name, location)?,
        steps: flags.steps.clone(),
        by: flags.by.clone(),
        max_calls: flags.max_calls,
        agreed: None,
    };
    let estimate: CallEstimate = api.post("/agent-replay-estimates", &request).await?;
    out.diagnostics(&estimate.diagnostics);
    out.warn_all(&estimate.warnings);
    out.note(wording::estimate(&estimate));

    request.agreed = Some(estimate.agreed.clone());
    let mut report = Report {
        estimate,
        calls: Vec::new(),
        summary: None,
    };
    if report.estimate.agreed.calls == 0 {
        return Ok(report);
    }
    if !flags.yes {
        get_consent()?;
    }

    let mut signals = Signals::catch()?;
    tokio::select! {
        summary = make_calls(api, &request, &mut report.calls, out) => {
            report.summary = Some(summary?);
            return Ok(report);
        }
        _ = signals.next() => {}
    }
    // The response has been dropped, at which the coordinator cancels the calls that are open.
    if let Some(service) = api.in_process_service() {
        signals
            .drain_until_next(service, Some(CANCEL_TIMEOUT))
            .await;
    }
    Err(ErrorCode::Conflict.because(format!(
        "stopped after {} of {} calls; the candidate is asked to cancel those that were open",
        report.calls.len(),
        report.estimate.agreed.calls
    )))
}

fn get_consent() -> Result<(), ServiceError> {
    if !stdin().is_terminal() {
        return Err(ErrorCode::Invalid.because(
            "nothing was sent, because there is no terminal to ask at; add `--yes` to make the calls",
        ));
    }
    if !confirm("They are real calls, and will do again whatever they did then. Make them?") {
        return Err(ErrorCode::Conflict.because("nothing was sent"));
    }
    Ok(())
}

/// Adds each call to `calls` as it ends, and prints those that went badly.
async fn make_calls(
    api: &ApiClient,
    request: &AgentReplayRequest,
    calls: &mut Vec<Comparison>,
    out: Printer,
) -> Result<AgentReplaySummary, ServiceError> {
    let mut lines = api.post_stream("/agent-replays", request).await?;
    while let Some(line) = lines.next_line().await? {
        let call = match line {
            AgentReplayLine::Call(call) => call,
            AgentReplayLine::Summary(summary) => return Ok(summary),
        };
        if !out.json && !call.verdict.is_good() {
            out.line(wording::call(&call));
        }
        calls.push(call);
    }
    Err(ErrorCode::Unavailable.because("the report ended before its summary"))
}

/// A test case for each call, or else one that says why there are none.
fn write_junit(
    mut file: SuiteFile,
    report: &Result<Report, ServiceError>,
) -> Result<(), ServiceError> {
    let (calls, why_none) = match report {
        Ok(report) => (&report.calls[..], NO_CALLS),
        Err(failure) => (&[][..], failure.message.as_str()),
    };
    for call in calls {
        let status = if call.verdict.is_good() {
            TestCaseStatus::success()
        } else {
            let message = wording::verdict(call.verdict);
            non_success(NonSuccessKind::Failure, message, &wording::reasons(call))
        };
        let name = format!("{} {}", call.task.child_id(call.child), call.step);
        file.add(&name, status)?;
    }
    if calls.is_empty() {
        let status = non_success(NonSuccessKind::Error, why_none, &[]);
        file.add("the replay makes its calls", status)?;
    }
    file.finish()
}
