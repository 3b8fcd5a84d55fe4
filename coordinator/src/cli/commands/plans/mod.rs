//! `muster plans`.

pub(crate) mod plan_tests;

use crate::cli::client::Api;
use crate::cli::commands::run;
use crate::cli::input::files;
use crate::cli::output::terminal::{Out, row};
use crate::cli::{Exit, Outcome};
use clap::Subcommand;
use muster_base::PlanName;
use muster_server::service::{CheckedPlan, DataDir, Done, Graph, PlanChoice, PlanView, Removed};
use std::path::{Path, PathBuf};
use url::Url;

#[derive(Subcommand)]
pub(crate) enum PlansCommand {
    /// Check a plan, store it, and publish it as a skill
    Add {
        /// The plan's file
        file: PathBuf,
    },
    /// Check a plan against the registered agents
    Check {
        /// The plan's file
        file: PathBuf,
    },
    /// Run plans' tests, offline and in virtual time; NAME.yaml has its tests in NAME.test.yaml
    Test {
        /// A plan, its tests, or a folder to look through
        #[arg(default_value = ".", value_name = "PATH")]
        paths: Vec<PathBuf>,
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
        /// The plan's name
        name: PlanName,
    },
    /// Withdraw a plan; its running tasks finish
    Remove {
        /// The plan's name
        name: PlanName,
    },
    /// Print the JSON Schema of a plan file, for editors
    Schema,
}

pub(crate) fn schema(out: Out) -> Outcome {
    out.pretty(muster_core::plan::json_schema());
    Ok(Exit::Done)
}

/// A plan's file is drawn with no coordinator.
pub(crate) async fn graph(plan: &Path, data: &DataDir, server: Option<Url>, out: Out) -> Outcome {
    let chart = match run::choose(plan)? {
        PlanChoice::Source(source) => Graph::of(&source.compile()?.0),
        _ => {
            let path = format!("/plans/{}/graph", plan.display());
            Api::with(data, server, async |api| api.get::<Graph>(&path).await).await?
        }
    };
    out.either(&chart, |graph| graph.mermaid.trim_end().to_owned());
    Ok(Exit::Done)
}

pub(crate) async fn run(api: &Api, command: PlansCommand, out: Out) -> Outcome {
    let report = |plan: CheckedPlan, verdict: &str| {
        plan.diagnostics
            .iter()
            .for_each(|warning| out.note(&warning.rendered));
        out.either(&plan, |plan| {
            format!("plan `{}` {verdict} ({})", plan.name, plan.digest)
        });
    };
    match command {
        PlansCommand::Add { file } => {
            report(api.post("/plans", &files::plan(&file)?).await?, "is stored")
        }
        PlansCommand::Check { file } => report(
            api.post("/plan-checks", &files::plan(&file)?).await?,
            "is sound",
        ),
        PlansCommand::List => {
            let plans: Vec<PlanView> = api.get("/plans").await?;
            let heading = ["NAME", "DIGEST", "AGENTS", "DESCRIPTION"];
            out.list(
                &plans,
                &heading,
                "No plans yet. `muster plans add FILE` stores one.",
                |plan| {
                    let agents: Vec<_> = plan.agents.iter().map(|agent| agent.as_str()).collect();
                    row([
                        &plan.name,
                        &hex::encode(&plan.digest.0[..6]),
                        &agents.join(", "),
                        &plan.description.as_deref().unwrap_or(""),
                    ])
                },
            );
            out.warn(plans.iter().flat_map(|plan| {
                plan.problems
                    .iter()
                    .map(|problem| format!("plan `{}`: {problem}", plan.name))
            }));
        }
        PlansCommand::Show { name } => {
            let plan: PlanView = api.get(&format!("/plans/{name}")).await?;
            out.either(&plan, |plan| {
                plan.source
                    .as_deref()
                    .unwrap_or_default()
                    .trim_end()
                    .to_owned()
            });
            out.warn(&plan.problems);
        }
        PlansCommand::Remove { name } => {
            let done: Done<Removed> = api.delete(&format!("/plans/{name}")).await?;
            out.warn(&done.warnings);
            out.either(&done, |_| format!("removed plan `{name}`"));
        }
        PlansCommand::Schema | PlansCommand::Test { .. } | PlansCommand::Graph { .. } => {
            unreachable!("they need no coordinator")
        }
    }
    Ok(Exit::Done)
}
