//! The arguments of `muster replay`.

use super::candidate::{AgentChoice, CandidateArgs};
use crate::cli::client::ApiClient;
use crate::cli::commands::tasks::filters::{GeneralFilters, ONLY_WITHOUT_ID};
use crate::cli::input::ids;
use clap::Args;
use muster_base::{PlanName, ShortTaskId, parse_nonzero};
use muster_server::service::{ErrorCode, PastTasks, ServiceError, TaskQuery};
use std::num::NonZeroU32;
use std::path::PathBuf;

#[derive(Args)]
pub(crate) struct ReplayArgs {
    /// A plan's file, a stored plan's name, NAME@3 for a revision, or NAME@canary
    #[arg(value_name = "PLAN")]
    pub(super) target: PathBuf,
    /// Only these tasks, each by its id or its last 8 digits; without any, the filters choose
    #[arg(value_name = "ID", conflicts_with_all = ONLY_WITHOUT_ID, conflicts_with = "limit")]
    ids: Vec<ShortTaskId>,
    #[command(flatten)]
    filters: GeneralFilters,
    /// Only tasks that have a child at this agent, model or tool server; with NAME=URL, send
    /// that agent's recorded messages to the candidate at URL, and compare the answers
    #[arg(long, value_name = "NAME[=URL]")]
    pub(super) agent: Option<AgentChoice>,
    /// Take the tasks of this name, for a plan that has been renamed [default: PLAN's name]
    #[arg(long, value_name = "NAME")]
    plan: Option<PlanName>,
    /// Use this file, NAME@3 or NAME@canary in place of the nested plan of its name; may be given
    /// more than once
    #[arg(long = "with", value_name = "PLAN", conflicts_with = "steps")]
    pub(super) stand_ins: Vec<PathBuf>,
    /// Replay only the latest so many [default: all]
    #[arg(long, value_name = "N", value_parser = parse_nonzero::<NonZeroU32>)]
    limit: Option<NonZeroU32>,
    /// Exit with 4 if any task cannot be judged, and not only if none can
    #[arg(long)]
    pub(super) strict: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub(super) junit: Option<PathBuf>,
    #[command(flatten)]
    pub(super) candidate: CandidateArgs,
}

impl ReplayArgs {
    /// The tasks that the ids and the filters choose.
    pub(super) async fn past_tasks(&self, api: &ApiClient) -> Result<PastTasks, ServiceError> {
        let is_filter = |agent: &AgentChoice| agent.candidate.is_none();
        if !self.ids.is_empty() && self.agent.as_ref().is_some_and(is_filter) {
            return Err(ErrorCode::Invalid
                .because("`--agent NAME` chooses tasks, and so cannot be used with ids"));
        }
        let agent = self.agent.as_ref().filter(|_| self.ids.is_empty());
        let mut whole_ids = Vec::new();
        for id in &self.ids {
            whole_ids.push(ids::task(api, *id).await?);
        }
        Ok(PastTasks {
            ids: whole_ids,
            filters: TaskQuery {
                plan: self.plan.as_ref().map(ToString::to_string),
                agent: agent.map(|agent| agent.name.clone()),
                ..self.filters.query()
            },
            limit: self.limit,
        })
    }
}
