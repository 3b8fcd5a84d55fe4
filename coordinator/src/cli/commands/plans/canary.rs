//! `muster plans canary` and `muster plans promote`.

use super::SHORT_DIGEST_BYTES;
use crate::cli::client::ApiClient;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use clap::Subcommand;
use muster_base::PlanName;
use muster_engine::registry::Share;
use muster_server::service::{PlanView, SetShare, WithWarnings};

#[derive(Subcommand)]
pub(crate) enum CanaryCommand {
    /// Change the share of new tasks that a plan's canary gets; `add --canary` starts one
    Canary {
        /// The plan's name
        name: PlanName,
        /// A percentage, such as 25%
        share: Share,
    },
    /// Make a plan's canary the present version; running tasks stay on theirs
    Promote {
        /// The plan's name
        name: PlanName,
    },
}

pub(super) async fn run(api: &ApiClient, command: CanaryCommand, out: Printer) -> CommandResult {
    let done: WithWarnings<PlanView> = match command {
        CanaryCommand::Canary { name, share } => {
            let path = format!("/plans/{name}/canary");
            api.post(&path, &SetShare { share }).await?
        }
        CanaryCommand::Promote { name } => api.post(&format!("/plans/{name}/promote"), &()).await?,
    };
    out.warn_all(&done.warnings);
    out.json_or(&done, |WithWarnings { value: plan, .. }| {
        match summary(plan) {
            Some(canary) => format!("the canary of plan `{}`: {canary}", plan.name),
            None => format!("promoted plan `{}` ({})", plan.name, plan.digest),
        }
    });
    Ok(Exit::Success)
}

/// Such as "10% to 6f1c2d0a9b7e". `None` if the plan has no canary.
pub(super) fn summary(plan: &PlanView) -> Option<String> {
    let canary = plan.canary.as_ref()?;
    let digest = hex::encode(&canary.digest.0[..SHORT_DIGEST_BYTES]);
    Some(format!("{} to {digest}", canary.share))
}
