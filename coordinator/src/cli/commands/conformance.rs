//! `muster conformance`.

use crate::cli::input::values::http_url;
use crate::cli::output::report_file::ReportFile;
use crate::cli::output::table::{self, row};
use crate::cli::output::{Printer, comma_separated, one_line};
use crate::cli::{CommandResult, Exit};
use clap::Args;
use conformance::{Finding, Level, Report, Verdict};
use muster_base::{counted, parse_duration};
use muster_server::service::CheckConformance;
use std::path::PathBuf;
use std::time::Duration;
use url::Url;

#[derive(Args)]
pub(crate) struct ConformanceArgs {
    /// The agent's origin or base URL, or the card's own URL
    #[arg(value_parser = http_url)]
    url: Url,
    /// Something that the agent understands, and soon finishes; a JSON object goes as a data part
    /// [default: a greeting]
    #[arg(long, value_name = "TEXT|JSON", allow_hyphen_values = true)]
    message: Option<String>,
    /// Something that keeps it at work for ten seconds or more, to try cancels and subscriptions on
    #[arg(long, value_name = "TEXT|JSON", allow_hyphen_values = true)]
    slow_message: Option<String>,
    /// The skill to ask for, as metadata.skillId
    #[arg(long, value_name = "ID")]
    skill: Option<String>,
    /// The environment variable that holds the agent's bearer token
    #[arg(long, value_name = "VAR")]
    bearer_env: Option<String>,
    /// How long to wait for any one reply
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    /// Write the findings to this file too, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub(super) async fn run(args: ConformanceArgs, out: Printer) -> CommandResult {
    let check = CheckConformance {
        url: args.url,
        message: args.message,
        slow_message: args.slow_message,
        skill: args.skill,
        bearer_env: args.bearer_env,
        timeout_ms: Some(args.timeout.as_millis().try_into().unwrap_or(u32::MAX)),
    };
    let options = check.options()?;
    // Find out whether the file can be written before the agent has done any work.
    let junit = args.junit.as_deref().map(ReportFile::claim).transpose()?;
    let messages = match &options.slow_message {
        Some(slow) => format!("{} or {slow}", options.message),
        None => options.message.to_string(),
    };
    out.note(format_args!(
        "This sends real messages to {}, about twenty on each of its bindings, and the agent will \
         act on them.\nEach is {messages}.",
        check.url
    ));

    let result = check.run().await?;
    out.json_or(&result, |result| describe(&result.report));
    if let Some(file) = junit {
        file.write(&result.report.to_junit())?;
    }
    Ok(Exit::of_check(result.conforms))
}

fn describe(report: &Report) -> String {
    let mut text = String::new();
    for findings in report.findings.chunk_by(|a, b| a.interface == b.interface) {
        text += &describe_interface(findings);
        text.push('\n');
    }
    if !report.habits.is_empty() {
        text += &format!("For a coordinator\n{}\n\n", habits_table(report));
    }
    let totals = count_verdicts(&report.findings);
    format!("{text}{}. In all: {totals}.", conclusion(report))
}

/// `findings` is not empty, and all of them are about one interface.
fn describe_interface(findings: &[Finding]) -> String {
    let interface = one_line(&findings[0].interface);
    let mut text = format!("{interface}: {}\n", count_verdicts(findings));
    for finding in with_verdict(findings, Verdict::Failed) {
        text += &describe_failure(finding);
    }
    let untested: Vec<_> = with_verdict(findings, Verdict::NotTested).collect();
    for same_reason in untested.chunk_by(|a, b| a.detail == b.detail) {
        let ids = comma_separated(same_reason.iter().map(|finding| finding.id));
        text += &format!("  not tested  {ids}: {}\n", detail(same_reason[0]));
    }
    text
}

fn describe_failure(finding: &Finding) -> String {
    let Finding {
        id,
        level,
        section,
        rule,
        ..
    } = finding;
    let label = if finding.breaks_a_must() {
        "FAILED"
    } else {
        "not met"
    };
    let detail = detail(finding);
    let mut text = format!("  {label:10}  {id} ({level}, section {section}). {rule}: {detail}\n");
    // An agent is free to leave out a MAY, so there is no need to show the evidence.
    if *level == Level::May {
        return text;
    }
    for exchange in &finding.exchanges {
        for line in exchange.request.lines() {
            text += &format!("      > {}\n", one_line(line));
        }
        for line in exchange.reply.lines() {
            text += &format!("      < {}\n", one_line(line));
        }
    }
    text
}

/// The behaviour that the specification leaves open, but that matters to a coordinator.
fn habits_table(report: &Report) -> String {
    let mut rows = Vec::new();
    for habit in &report.habits {
        let answer = match habit.answer {
            Some(true) => "yes",
            Some(false) => "no",
            None => "not tested",
        };
        rows.push(row([&habit.question, &answer, &habit.detail]));
    }
    table::render(&rows)
}

fn conclusion(report: &Report) -> String {
    let findings = report.findings.iter();
    let broken_musts = findings.filter(|finding| finding.breaks_a_must()).count();
    if broken_musts > 0 {
        let checks = counted(broken_musts, "check");
        format!("Does not conform, by {checks} of a MUST")
    } else if report.conforms() {
        "No MUST was seen to be broken".to_owned()
    } else {
        "Nothing can be said, since no interface could be checked".to_owned()
    }
}

fn count_verdicts(findings: &[Finding]) -> String {
    let passed = with_verdict(findings, Verdict::Passed).count();
    let failed = with_verdict(findings, Verdict::Failed).count();
    let untested = with_verdict(findings, Verdict::NotTested).count();
    format!("{passed} passed, {failed} not met, {untested} not tested")
}

fn with_verdict(findings: &[Finding], verdict: Verdict) -> impl Iterator<Item = &Finding> {
    findings
        .iter()
        .filter(move |finding| finding.verdict == verdict)
}

fn detail(finding: &Finding) -> String {
    one_line(finding.detail.as_deref().unwrap_or_default())
}
