//! `history` and `rollback`, for agents, models and tool servers. Plans share the output.

use super::running_tasks;
use crate::cli::client::ApiClient;
use crate::cli::output::table::{self, row};
use crate::cli::output::{Printer, one_line};
use crate::cli::{CommandResult, Exit};
use clap::{Args, Subcommand};
use muster_base::AgentName;
use muster_engine::registry::HistoryAction;
use muster_server::service::{HistoryView, RollBackAgent, RolledBack, VersionRef, WithWarnings};

/// How much of a digest is shown, as in `plans list`.
const SHORT_DIGEST_DIGITS: usize = 12;

#[derive(Subcommand)]
pub(crate) enum HistoryCommand {
    /// List the changes to its versions: when, by whom, and which version is present
    History {
        /// Its name, which may have been removed
        name: AgentName,
    },
    /// End its canary, or with none go back to the version that was present before
    Rollback(RollbackArgs),
}

#[derive(Args)]
pub(crate) struct RollbackArgs {
    /// Its name
    name: AgentName,
    /// Go to this version: a revision from `history`, or the start of a digest
    #[arg(long, value_name = "VERSION")]
    to: Option<VersionRef>,
    /// Move running tasks too, so that the version which is rolled back gets no more work
    #[arg(long)]
    move_running: bool,
}

/// `collection` is the route of the name's kind, such as `/models`.
pub(in crate::cli::commands) async fn run(
    api: &ApiClient,
    collection: &str,
    command: HistoryCommand,
    out: Printer,
) -> CommandResult {
    match command {
        HistoryCommand::History { name } => {
            let history = api.get(&format!("{collection}/{name}/history")).await?;
            print_history(&history, out);
        }
        HistoryCommand::Rollback(args) => {
            let path = format!("{collection}/{}/rollback", args.name);
            let request = RollBackAgent {
                to: args.to,
                move_running: args.move_running,
            };
            let done: WithWarnings<RolledBack> = api.post(&path, &request).await?;
            print_rollback(&done, out);
            let flags = format!("`--to {} --move-running`", done.value.present.revision);
            running_tasks::report_with_hint(api, &args.name, &flags, out).await;
        }
    }
    Ok(Exit::Success)
}

pub(in crate::cli::commands) fn print_history(history: &HistoryView, out: Printer) {
    out.json_or(history, |history| {
        let changes = &history.changes;
        // Only the newest line about a revision says what that is now.
        let newest_about = |revision: Option<usize>| {
            let mut versions = changes.iter().map(|change| &change.version);
            versions.rposition(|version| Some(version.revision) == revision)
        };
        let present = newest_about(history.present);
        let canary = newest_about(history.canary);
        let rows = changes.iter().enumerate().map(|(index, change)| {
            let now = match Some(index) {
                line if line == present => "present",
                line if line == canary => "canary",
                _ => "",
            };
            let version = &change.version;
            row([
                &format!("{:.0}", change.at),
                &change.by,
                &describe_action(change.action),
                &version.revision,
                &short_digest(&version.digest),
                &now,
                &version.summary.as_deref().unwrap_or_default(),
            ])
        });
        let mut heading = vec!["WHEN", "BY", "CHANGE", "REVISION", "DIGEST", "NOW"];
        let has_pins = changes.iter().any(|it| it.version.summary.is_some());
        heading.extend(has_pins.then_some("PIN"));
        table::render_with_heading(&heading, rows)
    });
}

pub(in crate::cli::commands) fn print_rollback(done: &WithWarnings<RolledBack>, out: Printer) {
    out.warn_all(&done.warnings);
    out.json_or(done, |WithWarnings { value: done, .. }| {
        let RolledBack { name, present, .. } = done;
        let verb = if done.from == Some(present.revision) {
            "stays at"
        } else {
            "is back at"
        };
        let digest = short_digest(&present.digest);
        let mut text = format!("`{name}` {verb} revision {} ({digest})", present.revision);
        if let Some(summary) = &present.summary {
            text += &format!(": {summary}");
        }
        if let Some(canary) = done.ended_canary {
            text = format!("ended the canary, revision {canary}; {text}");
        }
        one_line(&text)
    });
}

fn describe_action(action: HistoryAction) -> String {
    match action {
        HistoryAction::Added => "added".into(),
        HistoryAction::Updated => "updated".into(),
        HistoryAction::Canary { share } => format!("canary at {share}"),
        HistoryAction::Promoted => "promoted".into(),
        HistoryAction::CanaryRolledBack => "canary rolled back".into(),
        HistoryAction::RolledBack { from: Some(from) } => format!("rolled back from {from}"),
        HistoryAction::RolledBack { from: None } => "rolled back from removal".into(),
        HistoryAction::Removed => "removed".into(),
    }
}

fn short_digest(digest: &str) -> String {
    let digits = digest.trim_start_matches("sha256:");
    format!("{digits:.SHORT_DIGEST_DIGITS$}")
}
