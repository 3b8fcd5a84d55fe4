//! `muster apply`.
//!
//! It reads the whole folder, sends it to the coordinator in one request, and then writes the pins
//! that came back to the lock file.

mod agent_file;
mod folder;
mod lock_file;
pub(super) mod offline;
mod schedule_file;

use super::agents::running_tasks;
use super::schedules::warn_unless_served;
use crate::cli::client::{ApiClient, Coordinator};
use crate::cli::output::Printer;
use crate::cli::output::table::{self, row};
use crate::cli::{CommandResult, Exit};
use clap::Args;
use folder::FolderContents;
use lock_file::{LockFile, LockFileWriter};
use muster_base::{AgentName, counted};
use muster_server::service::{Applied, Apply, WithWarnings};
use std::path::PathBuf;

/// The lock file's name for the environment when there is no `--env`.
const DEFAULT_ENV: &str = "default";
const LOCK_FILE: &str = "muster.lock";

#[derive(Args)]
pub(crate) struct ApplyArgs {
    /// A folder with agents/NAME.yaml, plans/*.yaml and schedules/NAME.yaml in it
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Take endpoints and credentials from this entry of each agent's `env`
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
    /// Fail if any card differs from the lock file, and leave that file as it is
    #[arg(long)]
    locked: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Remove the agents, plans and schedules that have no file
    #[arg(long)]
    prune: bool,
    /// Move running tasks off earlier versions now; by default each stays on the one it began with
    #[arg(long)]
    move_running: bool,
    /// Accept a new endpoint or authentication in this agent's card, or only in the one with this
    /// digest; may be given more than once
    #[arg(
        long,
        value_name = "NAME[=DIGEST]",
        conflicts_with = "locked",
        value_parser = parse_agent_and_digest
    )]
    approve: Vec<(AgentName, Option<String>)>,
}

fn parse_agent_and_digest(text: &str) -> Result<(AgentName, Option<String>), String> {
    match text.split_once('=') {
        Some((name, digest)) => Ok((name.parse()?, Some(digest.into()))),
        None => Ok((text.parse()?, None)),
    }
}

pub(super) async fn run(coordinator: &Coordinator, args: ApplyArgs, out: Printer) -> CommandResult {
    let contents = FolderContents::read(&args.folder, args.env.as_deref())?;
    coordinator
        .connect(async |api| apply(api, contents, &args, out).await)
        .await
}

async fn apply(
    api: &ApiClient,
    contents: FolderContents,
    args: &ApplyArgs,
    out: Printer,
) -> CommandResult {
    out.warn_all(&contents.warnings);
    let env = args.env.as_deref().unwrap_or(DEFAULT_ENV);
    let lock_path = args.folder.join(LOCK_FILE);
    let mut lock_file = LockFile::read(&lock_path)?;
    // Opening the writer now finds a read-only folder before the registry has changed.
    let lock_writer = if args.locked || args.dry_run {
        None
    } else {
        Some(LockFileWriter::open(&args.folder, &lock_path)?)
    };

    let schedules = schedule_file::read_inputs(api, contents.schedules, &contents.plans).await?;
    let request = Apply {
        agents: contents.agents,
        plans: contents.plans,
        schedules,
        lock: lock_file.pins(env),
        locked: args.locked,
        dry_run: args.dry_run,
        prune: args.prune,
        move_running: args.move_running,
        approve: args.approve.iter().cloned().collect(),
    };
    let done: WithWarnings<Applied> = api.post("/apply", &request).await?;
    let applied = &done.value;
    out.diagnostics(&applied.diagnostics);
    out.warn_all(&done.warnings);

    let is_lock_missing = !args.locked && !lock_path.exists();
    let is_lock_stale = is_lock_missing || applied.lock != request.lock;
    if is_lock_stale && let Some(writer) = lock_writer {
        lock_file.set_pins(env, applied.lock.clone());
        writer.write(&lock_file)?;
    }

    out.json_or(&done, |_| {
        let changes = changes_table(applied);
        let summary = summarize(applied, args);
        let lock_remark = match is_lock_stale {
            false => "",
            true if args.dry_run => " The lock file would be written.",
            true => " The lock file is written.",
        };
        let text = format!("{changes}\nEnvironment `{env}`. {summary}{lock_remark}");
        text.trim_start().to_owned()
    });
    for agent in &request.agents {
        if !args.dry_run && has_changed(applied, &agent.name) {
            running_tasks::report(api, &agent.name, out).await;
        }
    }
    if !request.schedules.is_empty() && !args.dry_run {
        warn_unless_served(api, out).await;
    }
    Ok(Exit::Success)
}

/// Whether the agent was there before, and has been changed.
fn has_changed(applied: &Applied, agent: &AgentName) -> bool {
    applied.changes.iter().any(|change| {
        change.action == "change" && change.kind == "agent" && change.name == agent.as_str()
    })
}

/// A row for each change with its first detail, and a row beneath for each further detail.
fn changes_table(applied: &Applied) -> String {
    let mut rows = Vec::new();
    for change in &applied.changes {
        let mut details = change.details.iter().map(String::as_str);
        let first = details.next().unwrap_or_default();
        rows.push(row([&change.action, &change.kind, &change.name, &first]));
        for detail in details {
            rows.push(row([&"", &"", &"", &detail]));
        }
    }
    table::render(&rows)
}

fn summarize(applied: &Applied, args: &ApplyArgs) -> String {
    match applied.changes.len() {
        0 => "The registry is as the files say.".into(),
        count if args.dry_run => format!("{} would be made.", counted(count, "change")),
        count => format!("{} made.", counted(count, "change")),
    }
}
