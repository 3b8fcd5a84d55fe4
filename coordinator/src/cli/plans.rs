//! `muster plans`.

use super::api::Api;
use super::args::PlansCommand;
use super::terminal::{Out, row};
use super::{Exit, Outcome, files, run};
use muster_server::service::{CheckedPlan, DataDir, Done, Graph, PlanChoice, PlanView, Removed};
use std::path::Path;
use url::Url;

pub(super) fn schema(out: Out) -> Outcome {
    out.pretty(muster_core::plan::json_schema());
    Ok(Exit::Done)
}

/// A plan's file is drawn with no coordinator.
pub(super) async fn graph(plan: &Path, data: &DataDir, server: Option<Url>, out: Out) -> Outcome {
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

pub(super) async fn run(api: &Api, command: PlansCommand, out: Out) -> Outcome {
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
