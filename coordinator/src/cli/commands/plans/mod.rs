//! `muster plans`.

mod history;
mod junit;
mod plan_tests;

use super::apply::offline;
use crate::cli::client::{ApiClient, Coordinator};
use crate::cli::input::{files, plan};
use crate::cli::output::table::row;
use crate::cli::output::versions::{WithVersions, describe_versions};
use crate::cli::output::{Printer, comma_separated};
use crate::cli::{CommandResult, Exit};
use clap::Subcommand;
use muster_base::PlanName;
use muster_server::service::{
    CheckedPlan, Graph, PlanChoice, PlanRef, PlanView, Removed, WithWarnings,
};
use std::path::{Path, PathBuf};

/// How much of a digest `list` shows. Each byte is two digits.
const SHORT_DIGEST_BYTES: usize = 6;

#[derive(Subcommand)]
pub(crate) enum PlansCommand {
    /// Check a plan, store it, and publish it as a skill
    Add {
        /// The plan's file
        file: PathBuf,
    },
    /// Check a plan against the registered agents, or a folder for `apply` against its lock file
    Check {
        /// The plan's file, or a folder for `apply`, which needs no agent and no data directory
        #[arg(default_value = ".")]
        file: PathBuf,
        /// Check against the folder's cards for this environment, as `apply --env` pinned them
        #[arg(long, value_name = "NAME")]
        env: Option<String>,
    },
    /// Run plans' tests, offline and in virtual time; NAME.yaml has its tests in NAME.test.yaml
    Test {
        /// A plan, its tests, or a folder to look through
        #[arg(default_value = ".", value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Also write the results to this file, as JUnit XML
        #[arg(long, value_name = "FILE")]
        junit: Option<PathBuf>,
    },
    /// Print a plan as a Mermaid flowchart
    Graph {
        /// A plan's file, or a stored plan's name
        plan: PathBuf,
    },
    /// List the stored plans
    List,
    /// Print a stored plan
    Show {
        /// The plan's name, or NAME@VERSION with a revision from `history` or the start of a digest
        name: PlanRef,
    },
    #[command(flatten)]
    History(history::HistoryCommand),
    /// Withdraw a plan; its running tasks finish
    Remove {
        /// The plan's name
        name: PlanName,
    },
    /// Print the JSON Schema of a plan file, for editors
    Schema,
}

pub(super) async fn run(
    coordinator: &Coordinator,
    command: PlansCommand,
    out: Printer,
) -> CommandResult {
    match command {
        PlansCommand::Add { file } => {
            coordinator
                .connect(async |api| add(api, &file, out).await)
                .await
        }
        PlansCommand::Check { file, env } => check(coordinator, &file, env.as_deref(), out).await,
        PlansCommand::Test { paths, junit } => plan_tests::run(&paths, junit.as_deref(), out),
        PlansCommand::Graph { plan } => graph(coordinator, &plan, out).await,
        PlansCommand::List => coordinator.connect(async |api| list(api, out).await).await,
        PlansCommand::Show { name } => {
            coordinator
                .connect(async |api| show(api, &name, out).await)
                .await
        }
        PlansCommand::History(command) => {
            coordinator
                .connect(async |api| history::run(api, command, out).await)
                .await
        }
        PlansCommand::Remove { name } => {
            coordinator
                .connect(async |api| remove(api, &name, out).await)
                .await
        }
        PlansCommand::Schema => {
            out.pretty_json(muster_core::plan::json_schema());
            Ok(Exit::Success)
        }
    }
}

async fn add(api: &ApiClient, file: &Path, out: Printer) -> CommandResult {
    let done: WithWarnings<CheckedPlan> = api.post("/plans", &plan::read(file)?).await?;
    out.warn_all(&done.warnings);
    print_checked(&done.value, "is stored", out);
    Ok(Exit::Success)
}

/// A plan in an `apply` folder is checked against that folder if there is no registry, or if `env`
/// names a part of its lock file.
async fn check(
    coordinator: &Coordinator,
    path: &Path,
    env: Option<&str>,
    out: Printer,
) -> CommandResult {
    if path.is_dir() {
        let root = offline::root_around(path).filter(|_| !path.join("plans").is_dir());
        return offline::check(root.as_deref().unwrap_or(path), None, env, out);
    }
    let source = plan::read(path)?;
    if let Some(root) = folder_with_agents_around(path)
        && (env.is_some() || !coordinator.exists())
    {
        return offline::check(&root, Some(path), env, out);
    }
    if env.is_some() {
        let why = "`--env` is for a folder that has agents/ and plans/, or a plan in one";
        return Err(files::unusable(path, why));
    }
    let checked = coordinator
        .connect(async |api| api.post("/plan-checks", &source).await)
        .await?;
    print_checked(&checked, "is sound", out);
    Ok(Exit::Success)
}

fn folder_with_agents_around(file: &Path) -> Option<PathBuf> {
    let root = offline::root_around(file.parent()?)?;
    root.join("agents").is_dir().then_some(root)
}

/// Whether `plans check` can check this path without a data directory of any kind.
pub(in crate::cli) fn can_check_offline(path: &Path) -> bool {
    path.is_dir() || folder_with_agents_around(path).is_some()
}

fn print_checked(plan: &CheckedPlan, verdict: &str, out: Printer) {
    out.diagnostics(&plan.diagnostics);
    out.json_or(plan, |plan| {
        format!("plan `{}` {verdict} ({})", plan.name, plan.digest)
    });
}

/// Only a stored plan needs the coordinator. A file is compiled here.
async fn graph(coordinator: &Coordinator, argument: &Path, out: Printer) -> CommandResult {
    let graph = if let PlanChoice::Source(source) = plan::file_or_stored(argument)? {
        let (compiled, _) = source.compile()?;
        Graph::of(&compiled)
    } else {
        let path = format!("/plans/{}/graph", argument.display());
        coordinator
            .connect(async |api| api.get::<Graph>(&path).await)
            .await?
    };
    out.json_or(&graph, |graph| graph.mermaid.trim_end().to_owned());
    Ok(Exit::Success)
}

async fn list(api: &ApiClient, out: Printer) -> CommandResult {
    let plans: Vec<PlanView> = api.get("/plans").await?;
    let heading = ["NAME", "DIGEST", "AGENTS", "DESCRIPTION"];
    let hint = "No plans yet. `muster plans add FILE` stores one.";
    out.list(&plans, &heading, hint, |plan| {
        row([
            &plan.name,
            &hex::encode(&plan.digest.0[..SHORT_DIGEST_BYTES]),
            &comma_separated(&plan.agents),
            &plan.description.as_deref().unwrap_or_default(),
        ])
    });
    for plan in &plans {
        for problem in &plan.problems {
            out.warn(format_args!("plan `{}`: {problem}", plan.name));
        }
    }
    Ok(Exit::Success)
}

async fn show(api: &ApiClient, plan: &PlanRef, out: Printer) -> CommandResult {
    let PlanRef { name, version } = plan;
    let path = match version {
        Some(version) => format!("/plans/{name}/versions/{version}"),
        None => format!("/plans/{name}"),
    };
    let plan: PlanView = api.get(&path).await?;
    let plan = WithVersions {
        shown: plan,
        in_use: api.get(&format!("/plans/{name}/versions")).await?,
    };
    out.json_or(&plan, |plan| {
        let source = plan.shown.source.as_deref().unwrap_or_default();
        source.trim_end().to_owned()
    });
    if !out.json {
        // Standard output has only the plan, so that it can be saved as a file.
        out.note(format_args!("\n{}", describe_versions(&plan.in_use)));
    }
    out.warn_all(&plan.shown.problems);
    Ok(Exit::Success)
}

async fn remove(api: &ApiClient, name: &PlanName, out: Printer) -> CommandResult {
    let done: WithWarnings<Removed> = api.delete(&format!("/plans/{name}")).await?;
    out.warn_all(&done.warnings);
    out.json_or(&done, |_| format!("removed plan `{name}`"));
    Ok(Exit::Success)
}
