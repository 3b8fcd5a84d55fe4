//! `muster conformance`.

use crate::cli::input::files;
use crate::cli::input::values::http_url;
use crate::cli::output::terminal::{Out, columns, one_line, row};
use crate::cli::{Exit, Outcome};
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
    pub url: Url,
    /// Something that the agent understands, and soon finishes; a JSON object goes as a data part [default: a greeting]
    #[arg(long, value_name = "TEXT|JSON", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Something that keeps it at work for ten seconds or more, to try cancels and subscriptions on
    #[arg(long, value_name = "TEXT|JSON", allow_hyphen_values = true)]
    pub slow_message: Option<String>,
    /// The skill to ask for, as metadata.skillId
    #[arg(long, value_name = "ID")]
    pub skill: Option<String>,
    /// The environment variable that holds the agent's bearer token
    #[arg(long, value_name = "VAR")]
    pub bearer_env: Option<String>,
    /// How long to wait for any one reply
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    pub timeout: Duration,
    /// Write the findings to this file too, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

pub(crate) async fn run(args: ConformanceArgs, out: Out) -> Outcome {
    let ConformanceArgs {
        url,
        message,
        slow_message,
        skill,
        bearer_env,
        timeout,
        junit,
    } = args;
    let timeout_ms = Some(timeout.as_millis().try_into().unwrap_or(u32::MAX));
    let check = CheckConformance {
        url,
        message,
        slow_message,
        skill,
        bearer_env,
        timeout_ms,
    };
    let options = check.options()?;
    // A file that cannot be written is better found before the agent has done any work.
    let save = |xml: &str| {
        junit.iter().try_for_each(|path| {
            std::fs::write(path, xml).map_err(|error| files::unusable(path, error))
        })
    };
    save("")?;
    out.note(format!(
        "This sends real messages to {}, about twenty on each of its bindings, and the agent will act on them.\nEach is {}{}.",
        check.url,
        options.message,
        options.slow_message.as_ref().map(|slow| format!(" or {slow}")).unwrap_or_default()
    ));

    let found = check.run().await?;
    out.either(&found, |found| in_words(&found.report));
    save(&found.report.to_junit())?;
    Ok(if found.conforms {
        Exit::Done
    } else {
        Exit::Fault
    })
}

fn in_words(report: &Report) -> String {
    let mut text = String::new();
    for findings in report
        .findings
        .chunk_by(|one, next| one.interface == next.interface)
    {
        let with = |verdict| {
            findings
                .iter()
                .filter(move |finding| finding.verdict == verdict)
        };
        text += &format!(
            "{}: {}\n",
            one_line(&findings[0].interface),
            tally(findings)
        );
        text.extend(with(Verdict::Failed).map(failure));
        let untested: Vec<_> = with(Verdict::NotTested).collect();
        for alike in untested.chunk_by(|one, next| one.detail == next.detail) {
            let ids: Vec<_> = alike.iter().map(|finding| finding.id).collect();
            text += &format!(
                "  not tested  {}: {}\n",
                ids.join(", "),
                one_line(alike[0].detail.as_deref().unwrap_or_default())
            );
        }
        text.push('\n');
    }
    let habits = report.habits.iter().map(|habit| {
        row([
            &habit.question,
            &habit
                .answer
                .map_or("not tested", |yes| if yes { "yes" } else { "no" }),
            &habit.detail,
        ])
    });
    if !report.habits.is_empty() {
        text += &format!(
            "For a coordinator\n{}\n\n",
            columns(&habits.collect::<Vec<_>>())
        );
    }
    let verdict = match report
        .findings
        .iter()
        .filter(|finding| finding.breaks_a_must())
        .count()
    {
        0 if !report.conforms() => {
            "Nothing can be said, since no interface could be checked".to_owned()
        }
        0 => "No MUST was seen to be broken".to_owned(),
        broken => format!(
            "Does not conform, by {} of a MUST",
            counted(broken, "check")
        ),
    };
    format!("{text}{verdict}. In all: {}.", tally(&report.findings))
}

fn tally(findings: &[Finding]) -> String {
    let count = |verdict| {
        findings
            .iter()
            .filter(|finding| finding.verdict == verdict)
            .count()
    };
    format!(
        "{} passed, {} not met, {} not tested",
        count(Verdict::Passed),
        count(Verdict::Failed),
        count(Verdict::NotTested)
    )
}

fn failure(finding: &Finding) -> String {
    let Finding {
        id,
        level,
        section,
        rule,
        ..
    } = finding;
    let word = if finding.breaks_a_must() {
        "FAILED"
    } else {
        "not met"
    };
    let mut text = format!(
        "  {word:10}  {id} ({level}, section {section}). {rule}: {}\n",
        one_line(finding.detail.as_deref().unwrap_or_default())
    );
    // What an agent is free to leave out needs no proof.
    for exchange in finding.exchanges.iter().filter(|_| *level != Level::May) {
        for (mark, lines) in [('>', &exchange.request), ('<', &exchange.reply)] {
            text.extend(
                lines
                    .lines()
                    .map(|line| format!("      {mark} {}\n", one_line(line))),
            );
        }
    }
    text
}
