//! Whether an operator's signal may come early although no stored plan takes it.
//!
//! Its task may run a plan from a file, or may be about to. So the signal is kept, unless the plans
//! that are known suggest that its plan or its name is misspelt.

use super::SignalOps;
use super::send::signal_names;
use crate::service::ServiceError;
use muster_base::{Caller, SignalTopic, did_you_mean, nearest};
use muster_core::plan::Plan;
use muster_engine::registry::Catalogue;
use muster_engine::runtime::program_of;
use muster_ledger::{ListFilter, ListedTask};
use std::sync::Arc;

/// How many of a plan's latest tasks are looked at, to learn which signals it has.
const MAX_TASKS_CONSULTED: u32 = 8;

const HOW_TO_INSIST: &str = "(for a plan that runs from a file, start its task first)";

pub(super) enum EarlySignal {
    Keep { warning: Option<String> },
    Refuse { why: String },
}

impl SignalOps<'_> {
    /// `caller` is whose tasks the signal is for.
    pub(super) async fn judge_early_signal(
        self,
        catalogue: &Catalogue,
        topic: &SignalTopic,
        caller: Option<&Caller>,
    ) -> Result<EarlySignal, ServiceError> {
        let SignalTopic { plan, name } = topic;
        let mut latest_version = None;
        for task in self.latest_tasks(topic, caller).await? {
            let Some(version) = self.plan_of_task(catalogue, task).await else {
                continue;
            };
            if signal_names(&version).contains(name.as_str()) {
                return Ok(EarlySignal::Keep { warning: None });
            }
            latest_version.get_or_insert(version);
        }

        let stored = catalogue.plans.get(plan);
        let stored = stored.and_then(|stored| stored.plan().ok());
        if let Some(known) = stored.or(latest_version) {
            let hint = did_you_mean(name.as_str(), signal_names(&known));
            let why = format!("the plan `{plan}` has no signal `{name}`; {hint} {HOW_TO_INSIST}");
            return Ok(EarlySignal::Refuse { why });
        }
        if let Some(meant) = similar_stored_plan(catalogue, topic) {
            let why = format!(
                "no plan is stored as `{plan}`, and no task waits for `{topic}` with this key; did \
                 you mean `{meant}`? {HOW_TO_INSIST}"
            );
            return Ok(EarlySignal::Refuse { why });
        }
        let warning = Some(format!(
            "no plan is stored as `{plan}`, so the signal's names and body could not be checked; \
             only a plan of that name with a signal `{name}` will take it"
        ));
        Ok(EarlySignal::Keep { warning })
    }

    async fn latest_tasks(
        self,
        topic: &SignalTopic,
        caller: Option<&Caller>,
    ) -> Result<Vec<ListedTask>, ServiceError> {
        let filter = ListFilter {
            plan: Some(topic.plan.to_string()),
            // Only an operator runs a plan with a signal from a file.
            caller: Some(caller.unwrap_or(&Caller::Operator).to_string()),
            skip_total: true,
            ..ListFilter::default()
        };
        let page = self.runtime.ledger.list(filter, None, MAX_TASKS_CONSULTED);
        Ok(page.await?.tasks)
    }

    /// `None` if the task cannot be read, or is a settled task of a stored plan. Such a plan has
    /// been changed or removed since, so it says nothing about tasks to come.
    async fn plan_of_task(self, catalogue: &Catalogue, task: ListedTask) -> Option<Arc<Plan>> {
        let states = self.service.task_states();
        let follower = states.follow(task.chain.task()?).await.ok()?;
        if task.settled && follower.state.request.plan.is_none() {
            return None;
        }
        Some(program_of(&follower.state, catalogue).ok()?.root)
    }
}

/// A stored plan with nearly the topic's name, and with its signal or nearly that.
fn similar_stored_plan<'a>(catalogue: &'a Catalogue, topic: &SignalTopic) -> Option<&'a str> {
    let has_signal = |plan: Arc<Plan>| nearest(topic.name.as_str(), signal_names(&plan)).is_some();
    let candidates = catalogue.plans.iter().filter(|(name, stored)| {
        let is_similar = nearest(topic.plan.as_str(), [name.as_str()]).is_some();
        is_similar && stored.plan().is_ok_and(has_signal)
    });
    nearest(
        topic.plan.as_str(),
        candidates.map(|(name, _)| name.as_str()),
    )
}
