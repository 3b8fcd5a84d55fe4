//! The report of a replay against a candidate, in words.

use crate::cli::commands::replay::wording::{diff, indented, passed_over};
use crate::cli::output::table::PropertyTable;
use crate::cli::output::{comma_separated, duration_ms, one_line};
use muster_base::counted;
use muster_core::replay::candidate::{CallVerdict, Comparison, NotSent};
use muster_server::service::{AgentReplaySummary, CallEstimate, CallLatency, PassedOver};

pub(super) fn estimate(estimate: &CallEstimate) -> String {
    let mut lines = vec![format!(
        "{} from {} of plan `{}` would go to {} (version {:.64})",
        counted(estimate.agreed.calls as usize, "call"),
        counted(estimate.tasks, "task"),
        estimate.plan,
        estimate.endpoint,
        one_line(&estimate.version)
    )];
    for (&why, &count) in &estimate.not_sent {
        let calls = counted(count, "call");
        lines.push(format!("  {calls} not sent: {}", not_sent(why)));
    }
    let tasks = estimate.passed_over;
    for (why, count) in [
        (PassedOver::Erased, tasks.erased),
        (PassedOver::Unfinished, tasks.unfinished),
        (PassedOver::Damaged, tasks.damaged),
    ] {
        if count > 0 {
            let tasks = counted(count, "task");
            lines.push(format!("  {tasks} passed over: {}", passed_over(why)));
        }
    }
    lines.join("\n")
}

fn not_sent(why: NotSent) -> &'static str {
    match why {
        NotSent::Guarded => "the step needed an approval then, or had `compensate`",
        NotSent::MayBeGuarded => {
            "the step may have been renamed, and given `approval` or `compensate`"
        }
        NotSent::TakenOver => "a redrive took the call over from an earlier task",
        NotSent::NoAnswer => "no answer was recorded",
        NotSent::Dialogue => "the recorded answer followed a person's reply",
        NotSent::AnswerNotKept => "the step now reads answers differently, and this was not kept",
        NotSent::ByFails => "`--by` fails on the recorded result",
    }
}

pub(super) fn verdict(verdict: CallVerdict) -> &'static str {
    match verdict {
        CallVerdict::Same => "same",
        CallVerdict::Fixed => "fixed",
        CallVerdict::Different => "different",
        CallVerdict::Invalid => "invalid",
        CallVerdict::FailsCheck => "failed a check",
        CallVerdict::Asked => "asked a question",
        CallVerdict::Failed => "failed",
        CallVerdict::TimedOut => "timed out",
        CallVerdict::InDoubt => "in doubt",
    }
}

/// The fields that differ, or else why there is no result.
pub(super) fn reasons(call: &Comparison) -> Vec<String> {
    match &call.detail {
        Some(detail) => vec![one_line(detail)],
        None => diff(&call.diff),
    }
}

pub(super) fn call(call: &Comparison) -> String {
    format!(
        "task {}, {}: {}\n{}",
        call.task,
        call.step,
        verdict(call.verdict),
        indented(&reasons(call))
    )
}

pub(super) fn summary(summary: &AgentReplaySummary) -> String {
    let mut table = PropertyTable::default();
    table.add("calls", summary.calls);
    table.add("pass the schema", summary.passed_schema);
    table.add("pass the checks too", summary.passed_checks);
    for (&kind, count) in &summary.verdicts {
        table.add(verdict(kind), count);
    }
    let fields = summary.fields.iter();
    let fields = fields.map(|field| format!("{} ({})", field.field, field.count));
    let has_fields = !summary.fields.is_empty();
    table.add_optional("fields", has_fields.then(|| comma_separated(fields)));
    let latency = |latency: &CallLatency| {
        let median = duration_ms(latency.p50_ms);
        format!("p50 {median}, p95 {}", duration_ms(latency.p95_ms))
    };
    let recorded = summary.recorded_latency.as_ref();
    table.add_optional("recorded latency", recorded.map(latency));
    let candidate = summary.candidate_latency.as_ref();
    table.add_optional("candidate's latency", candidate.map(latency));
    table.render()
}
