//! `muster plans history`, `diff` and `rollback`.

use crate::cli::client::ApiClient;
use crate::cli::commands::agents::history::{print_history, print_rollback};
use crate::cli::input::plan;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use clap::Subcommand;
use muster_base::PlanName;
use muster_server::service::{
    DiffPlan, DiffTarget, ErrorCode, PlanDiff, PlanRef, RollBackPlan, ServiceError, VersionRef,
};
use std::path::{Path, PathBuf};

#[derive(Subcommand)]
pub(crate) enum HistoryCommand {
    /// List the changes to a plan's versions: when, by whom, and which version is present
    History {
        /// The plan's name, which may have been removed
        name: PlanName,
    },
    /// Compare two versions of a plan, with their schema files; by default the present one with its
    /// canary, or else the previous one with the present
    Diff {
        /// The plan's name. NAME@3 is short for NAME 3
        name: PlanRef,
        /// A revision from `history`, or the start of a digest. A file alone is compared with the
        /// present version
        from: Option<PathBuf>,
        /// Another version, or a plan's file [default: the present version]
        to: Option<PathBuf>,
    },
    /// End a plan's canary, or with none go back to the version that was present before
    Rollback {
        /// The plan's name
        name: PlanName,
        /// Go to this version: a revision from `history`, or the start of a digest
        #[arg(long, value_name = "VERSION")]
        to: Option<VersionRef>,
    },
}

pub(super) async fn run(api: &ApiClient, command: HistoryCommand, out: Printer) -> CommandResult {
    match command {
        HistoryCommand::History { name } => {
            print_history(&api.get(&format!("/plans/{name}/history")).await?, out);
        }
        HistoryCommand::Diff { name, from, to } => {
            let request = diff_request(&name, from.as_deref(), to.as_deref())?;
            let name = name.name;
            print_diff(
                &api.post(&format!("/plans/{name}/diff"), &request).await?,
                out,
            );
        }
        HistoryCommand::Rollback { name, to } => {
            let path = format!("/plans/{name}/rollback");
            print_rollback(&api.post(&path, &RollBackPlan { to }).await?, out);
        }
    }
    Ok(Exit::Success)
}

fn diff_request(
    plan: &PlanRef,
    from: Option<&Path>,
    to: Option<&Path>,
) -> Result<DiffPlan, ServiceError> {
    let mut sides = Vec::from_iter(plan.version.clone().map(DiffTarget::Version));
    for argument in from.into_iter().chain(to) {
        sides.push(version_or_file(&plan.name, argument)?);
    }
    if sides.len() > 2 {
        let why = format!("`{plan}` is one side of the diff, so give only one more");
        return Err(ErrorCode::Invalid.because(why));
    }
    let mut sides = sides.into_iter();
    match (sides.next(), sides.next()) {
        (Some(DiffTarget::Version(from)), to) => Ok(DiffPlan {
            from: Some(from),
            to,
        }),
        (file, None) => Ok(DiffPlan {
            from: None,
            to: file,
        }),
        (_, Some(_)) => Err(ErrorCode::Invalid
            .because("FROM must be a stored version; give the version first, and the file last")),
    }
}

/// A version may have `NAME@` before it.
fn version_or_file(name: &PlanName, argument: &Path) -> Result<DiffTarget, ServiceError> {
    let text = argument.to_string_lossy();
    let version = text.strip_prefix(&format!("{name}@")).unwrap_or(&text);
    match version.parse::<VersionRef>() {
        Ok(version) => Ok(DiffTarget::Version(version)),
        Err(_) if argument.exists() || argument.extension().is_some() => {
            plan::read(argument).map(DiffTarget::Source)
        }
        Err(why) => Err(ErrorCode::Invalid.because(why)),
    }
}

fn print_diff(diff: &PlanDiff, out: Printer) {
    if diff.diff.is_empty() && !out.json {
        out.note(format_args!("{} and {} are the same", diff.from, diff.to));
    } else {
        out.json_or(diff, |diff| diff.diff.trim_end_matches('\n').to_owned());
    }
}
