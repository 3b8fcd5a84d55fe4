//! `muster conformance`.

use super::args::ConformanceArgs;
use super::terminal::{Out, columns, one_line, row};
use super::{Exit, Outcome, files};
use conformance::{Finding, Level, Report, Verdict};
use muster_base::counted;
use muster_server::service::CheckConformance;

pub(super) async fn run(args: ConformanceArgs, out: Out) -> Outcome {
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
