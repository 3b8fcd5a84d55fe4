//! `muster replay --agent NAME=URL`.

mod args;
mod wording;

pub(super) use args::{AgentChoice, CandidateArgs};

use super::{ReplayArgs, plan_choice};
use crate::cli::client::ApiClient;
use crate::cli::input::prompt::{can_ask, confirm};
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
use std::time::Duration;

/// How long a command that made the calls itself waits for its cancels to be answered.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

/// The output of `--json`.
#[derive(Serialize)]
struct Report {
    estimate: CallEstimate,
    calls: Vec<Comparison>,
    /// Null if no call was made, or if the replay broke off.
    summary: Option<AgentReplaySummary>,
    /// Why it broke off. The calls until then were real, and so are still reported.
    #[serde(skip)]
    failure: Option<ServiceError>,
}

impl Report {
    /// Why the calls are too few to pass, however they went.
    fn shortfall(&self, is_strict: bool) -> Option<String> {
        let unsent: usize = self.estimate.not_sent.values().sum();
        if let Some(failure) = &self.failure {
            Some(failure.message.clone())
        } else if self.calls.is_empty() {
            Some("no recorded call can be sent, so nothing was compared".into())
        } else if is_strict && unsent > 0 {
            let calls = counted(unsent, "recorded call");
            Some(format!(
                "{calls} could not be sent, and `--strict` allows none"
            ))
        } else {
            None
        }
    }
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
    let (calls, shortfall) = match &report {
        Ok(report) => (&report.calls[..], report.shortfall(args.strict)),
        Err(failure) => (&[][..], Some(failure.message.clone())),
    };
    if let Some(junit) = junit {
        write_junit(junit, calls, shortfall.as_deref())?;
    }
    let report = report?;
    if out.json {
        out.pretty_json(&report);
    } else if let Some(summary) = &report.summary {
        out.line(wording::summary(summary));
    }

    if let Some(failure) = report.failure {
        return Err(failure);
    }
    if report.calls.iter().any(|call| !call.verdict.is_good()) {
        return Ok(Exit::Failed);
    }
    let Some(shortfall) = shortfall else {
        return Ok(Exit::Success);
    };
    out.note(format_args!("error: {shortfall}"));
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
        failure: None,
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
            match summary {
                Ok(summary) => report.summary = summary,
                Err(failure) if report.calls.is_empty() => return Err(failure),
                Err(failure) => report.failure = Some(failure),
            }
        }
        _ = signals.next() => {}
    }
    if report.summary.is_some() || report.failure.is_some() {
        return Ok(report);
    }
    // The response has been dropped, at which the coordinator cancels the calls that are open.
    if let Some(service) = api.in_process_service() {
        signals
            .drain_until_next(service, Some(CANCEL_TIMEOUT))
            .await;
    }
    report.failure = Some(ErrorCode::Conflict.because(format!(
        "stopped after {} of {} calls; the candidate is asked to cancel those that were open",
        report.calls.len(),
        report.estimate.agreed.calls
    )));
    Ok(report)
}

fn get_consent() -> Result<(), ServiceError> {
    if !can_ask() {
        return Err(ErrorCode::Invalid.because(
            "nothing was sent, because there is no terminal to ask at; add `--yes` to make the calls",
        ));
    }
    if !confirm("They are real calls, and will do again whatever they did then. Make them?") {
        return Err(ErrorCode::Conflict.because("nothing was sent"));
    }
    Ok(())
}

/// Adds each call to `calls` as it ends, and prints those that went badly. Returns `None` if it
/// stopped because they could not be printed, as when a pipe's reader has gone.
async fn make_calls(
    api: &ApiClient,
    request: &AgentReplayRequest,
    calls: &mut Vec<Comparison>,
    out: Printer,
) -> Result<Option<AgentReplaySummary>, ServiceError> {
    let mut lines = api.post_stream("/agent-replays", request).await?;
    while let Some(line) = lines.next_line().await? {
        let call = match line {
            AgentReplayLine::Call(call) => call,
            AgentReplayLine::Summary(summary) => return Ok(Some(summary)),
        };
        let is_shown = !out.json && !call.verdict.is_good();
        let is_output_lost = is_shown && out.try_line(wording::call(&call)).is_err();
        calls.push(call);
        if is_output_lost {
            return Ok(None);
        }
    }
    Err(ErrorCode::Unavailable.because("the report ended before its summary"))
}

/// A test case for each call, and one for the `shortfall`.
fn write_junit(
    mut file: SuiteFile,
    calls: &[Comparison],
    shortfall: Option<&str>,
) -> Result<(), ServiceError> {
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
    if let Some(shortfall) = shortfall {
        let status = non_success(NonSuccessKind::Error, shortfall, &[]);
        file.add("the replay makes its calls", status)?;
    }
    file.finish()
}
