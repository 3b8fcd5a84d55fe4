//! `muster agents check`, `diff` and `approve`, which find, show and end drift.

use super::NO_AGENTS_HINT;
use crate::cli::client::ApiClient;
use crate::cli::output::table::{self, row};
use crate::cli::output::{Printer, one_line};
use crate::cli::{CommandResult, Exit};
use clap::Args;
use muster_base::AgentName;
use muster_server::service::{
    ApproveCard, Approved, CheckAgents, Comparison, DriftCheck, DriftState, WithWarnings,
};

/// How much of a digest a suggested command shows: `sha256:` and 16 digits.
const SHORT_DIGEST_CHARS: usize = 23;

#[derive(Args)]
pub(crate) struct ApproveCardArgs {
    /// The agent's name
    name: AgentName,
    /// Approve only the card with this digest, or with its first 12 digits or more
    #[arg(long)]
    digest: Option<String>,
    /// Leave the card that was pinned until now approved too, for a rollout
    #[arg(long)]
    keep: bool,
    /// Move running tasks off earlier versions now; by default each stays on the one it began with
    #[arg(long)]
    move_running: bool,
}

pub(super) async fn check(api: &ApiClient, names: Vec<AgentName>, out: Printer) -> CommandResult {
    let checks: Vec<DriftCheck> = api.post("/agent-checks", &CheckAgents { names }).await?;
    for checked in &checks {
        warn_of_fetch_error(checked, out);
    }
    let heading = ["NAME", "STATE", "DETAIL"];
    out.list(&checks, &heading, NO_AGENTS_HINT, |checked| {
        row([
            &subject(checked),
            &state_name(checked),
            &explain_state(checked),
        ])
    });
    let has_drift = checks
        .iter()
        .any(|checked| checked.state == DriftState::Drifted);
    Ok(Exit::of_check(!has_drift))
}

pub(super) async fn diff(api: &ApiClient, name: &AgentName, out: Printer) -> CommandResult {
    let checked: DriftCheck = api.post(&format!("/agents/{name}/diff"), &()).await?;
    warn_of_fetch_error(&checked, out);
    out.json_or(&checked, describe_diff);
    Ok(Exit::of_check(checked.state != DriftState::Unreachable))
}

pub(super) async fn approve(api: &ApiClient, args: ApproveCardArgs, out: Printer) -> CommandResult {
    let path = format!("/agents/{}/approve", args.name);
    let request = ApproveCard {
        digest: args.digest,
        keep: args.keep,
        move_running: args.move_running,
    };
    let done: WithWarnings<Approved> = api.post(&path, &request).await?;
    out.warn_all(&done.warnings);
    out.json_or(&done, |done| one_line(&done.value.outcome));
    super::running_tasks::report(api, &args.name, out).await;
    Ok(Exit::Success)
}

fn warn_of_fetch_error(checked: &DriftCheck, out: Printer) {
    if let Some(why) = &checked.error {
        out.warn(format_args!("`{}`: {why}", subject(checked)));
    }
}

/// The agent's name, and which version was checked unless that is the present one.
fn subject(checked: &DriftCheck) -> String {
    let name = &checked.name;
    match checked.other_version {
        None => name.to_string(),
        Some(version) if version.is_canary => format!("{name} (canary)"),
        Some(version) => format!("{name} (revision {})", version.revision),
    }
}

fn state_name(checked: &DriftCheck) -> &'static str {
    match checked.state {
        DriftState::Unchanged => "unchanged",
        DriftState::Drifted => "drifted",
        DriftState::Approved => "approved",
        DriftState::Unreachable => "unreachable",
        DriftState::Unchecked => "unchecked",
    }
}

fn explain_state(checked: &DriftCheck) -> String {
    let changes = || checked.comparison.summary();
    match checked.state {
        DriftState::Unchanged => "its card is one that is approved".into(),
        DriftState::Drifted => match checked.other_version {
            None => format!("{}; see `muster agents diff {}`", changes(), checked.name),
            Some(version) if version.is_canary => {
                format!("{}; it gets no new tasks, and its own wait", changes())
            }
            Some(_) => format!("{}; its tasks move to the present version", changes()),
        },
        DriftState::Approved => format!("its policy has let these through: {}", changes()),
        DriftState::Unreachable => "its card cannot be fetched, which is no drift".into(),
        DriftState::Unchecked => {
            "its card came from a file; `agents add --replace` reads that again".into()
        }
    }
}

fn describe_diff(checked: &DriftCheck) -> String {
    let DriftCheck {
        name,
        digest,
        comparison,
        ..
    } = checked;
    if checked.state != DriftState::Drifted {
        return format!("`{name}`: {}", explain_state(checked));
    }

    let mut paragraphs = vec![format!("`{name}` has drifted, to {digest}")];
    if !comparison.changes.is_empty() {
        paragraphs.push(changes_table(comparison));
    }
    if let Some(why) = &comparison.obstacle {
        paragraphs.push(format!("It cannot be approved as it is: {}", one_line(why)));
    } else {
        paragraphs.push(describe_effect_on_plans(comparison));
        paragraphs.push(format!(
            "To pin exactly this card: \
             muster agents approve {name} --digest {digest:.SHORT_DIGEST_CHARS$}"
        ));
    }
    paragraphs.join("\n\n")
}

fn changes_table(comparison: &Comparison) -> String {
    let mut rows = Vec::new();
    for change in &comparison.changes {
        let verdict = if change.compatible {
            "compatible"
        } else {
            "needs a person"
        };
        rows.push(row([&change.aspect, &verdict, &change.what]));
    }
    table::render(&rows)
}

fn describe_effect_on_plans(comparison: &Comparison) -> String {
    let mut lines = Vec::new();
    for problem in &comparison.breaks {
        lines.push(format!("It would break {}", one_line(problem)));
    }
    for plan in &comparison.joins {
        lines.push(format!(
            "Plan `{plan}` would begin to send it work, for a new skill."
        ));
    }
    if lines.is_empty() {
        return "It would break no stored plan.".into();
    }
    lines.join("\n")
}
