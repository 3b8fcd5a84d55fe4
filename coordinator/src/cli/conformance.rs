//! `muster conformance`.

use super::args::ConformanceArgs;
use super::terminal::{Out, columns, one_line, row};
use super::{Exit, Outcome, files};
use crate::base::counted;
use crate::registry::bearer_from;
use crate::service::Code;
use conformance::{Finding, Level, Options, Report, Verdict};
use serde_json::{Value, json};

const NO_TOKEN: &str = "`--bearer-env` takes the name of an environment variable that holds a token; set that variable";

/// A JSON object or list goes as a data part, and anything else as text.
fn part(words: String) -> Value {
    let data = words.parse().ok().filter(|data: &Value| data.is_object() || data.is_array());
    data.map_or_else(|| json!({"text": words}), |data| json!({"data": data}))
}

pub(super) async fn run(args: ConformanceArgs, out: Out) -> Outcome {
    if !args.url.username().is_empty() || args.url.password().is_some() {
        return Err(
            Code::Invalid.because("the URL holds a user name or password, which would be printed; use `--bearer-env`")
        );
    }
    let mut options = Options::default();
    options.message = args.message.map_or(options.message, part);
    options.slow_message = args.slow_message.map(part);
    options.bearer =
        args.bearer_env.as_deref().map(bearer_from).transpose().map_err(|_| Code::Invalid.because(NO_TOKEN))?;
    (options.skill, options.patience) = (args.skill, args.timeout);
    // A file that cannot be written is better found before the agent has done any work.
    let save = |xml: &str| {
        args.junit.iter().try_for_each(|path| std::fs::write(path, xml).map_err(|error| files::unusable(path, error)))
    };
    save("")?;
    out.note(format!(
        "This sends real messages to {}, about twenty on each of its bindings, and the agent will act on them.\nEach is {}{}.",
        args.url,
        options.message,
        options.slow_message.as_ref().map(|slow| format!(" or {slow}")).unwrap_or_default()
    ));

    let report = conformance::check(&args.url, &options).await;
    let mut json = json!(report);
    json["conforms"] = report.conforms().into();
    out.either(&json, |_| in_words(&report));
    save(&report.to_junit())?;
    Ok(if report.conforms() { Exit::Done } else { Exit::Fault })
}

fn in_words(report: &Report) -> String {
    let mut text = String::new();
    for findings in report.findings.chunk_by(|one, next| one.interface == next.interface) {
        let with = |verdict| findings.iter().filter(move |finding| finding.verdict == verdict);
        text += &format!("{}: {}\n", one_line(&findings[0].interface), tally(findings));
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
        row([&habit.question, &habit.answer.map_or("not tested", |yes| if yes { "yes" } else { "no" }), &habit.detail])
    });
    if !report.habits.is_empty() {
        text += &format!("For a coordinator\n{}\n\n", columns(&habits.collect::<Vec<_>>()));
    }
    let verdict = match report.findings.iter().filter(|finding| finding.breaks_a_must()).count() {
        0 if !report.conforms() => "Nothing can be said, since no interface could be checked".to_owned(),
        0 => "No MUST was seen to be broken".to_owned(),
        broken => format!("Does not conform, by {} of a MUST", counted(broken, "check")),
    };
    format!("{text}{verdict}. In all: {}.", tally(&report.findings))
}

fn tally(findings: &[Finding]) -> String {
    let count = |verdict| findings.iter().filter(|finding| finding.verdict == verdict).count();
    format!(
        "{} passed, {} not met, {} not tested",
        count(Verdict::Passed),
        count(Verdict::Failed),
        count(Verdict::NotTested)
    )
}

fn failure(finding: &Finding) -> String {
    let Finding { id, level, section, rule, .. } = finding;
    let word = if finding.breaks_a_must() { "FAILED" } else { "not met" };
    let mut text = format!(
        "  {word:10}  {id} ({level}, section {section}). {rule}: {}\n",
        one_line(finding.detail.as_deref().unwrap_or_default())
    );
    // What an agent is free to leave out needs no proof.
    for exchange in finding.exchanges.iter().filter(|_| *level != Level::May) {
        for (mark, lines) in [('>', &exchange.request), ('<', &exchange.reply)] {
            text.extend(lines.lines().map(|line| format!("      {mark} {}\n", one_line(line))));
        }
    }
    text
}
