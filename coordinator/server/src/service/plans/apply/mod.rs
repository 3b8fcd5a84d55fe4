//! `muster apply`: makes the registry match a folder of agents, plans and schedules, all at once or
//! not at all.
//!
//! 1. Compile the plans.
//! 2. Fetch every agent's card, and choose the pin that it should have ([`pins`]).
//! 3. Work out the changes to the registry ([`changes`], [`canaries`]). They are refused if a pin
//!    contradicts the lock file, or needs an approval that was not given ([`lock`]).
//! 4. Check the plans and the [`schedules`] against the registry as it would be, and record the
//!    changes in one commit.
//!
//! The reply has the new lock file, which the command line writes.

mod canaries;
mod changes;
mod lock;
mod offline;
mod pins;
mod schedules;

pub use lock::LockedPins;
pub use offline::CheckedFolder;

use super::new_problems;
use crate::service::{AddAgent, AddSchedule, ErrorCode, PlanOps, ServiceError, WithWarnings};
use changes::AppliedChange;
use jiff::Timestamp;
use lock::LockedPin;
use muster_base::{AgentName, Caller};
use muster_core::plan::{Diagnostic, Plan, Source};
use muster_engine::registry::{Catalogue, ChangedCatalogue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::task::block_in_place;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Apply {
    pub agents: Vec<AddAgent>,
    pub plans: Vec<Source>,
    pub schedules: Vec<AddSchedule>,
    /// The pins in the lock file, for this environment.
    pub lock: LockedPins,
    /// Refuse any pin that is not the one in `lock`.
    pub locked: bool,
    pub dry_run: bool,
    /// Remove the agents, plans and schedules that the request does not have.
    pub prune: bool,
    /// Move running tasks off the earlier versions of all these agents now.
    pub move_running: bool,
    /// The agents whose cards may bring a new endpoint or a change in authentication. If an agent
    /// has a digest here, only the card with that digest may.
    pub approve: BTreeMap<AgentName, Option<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub changes: Vec<AppliedChange>,
    /// The pins for the lock file.
    pub lock: LockedPins,
    /// Warnings about the plans.
    pub diagnostics: Vec<Diagnostic>,
}

impl PlanOps<'_> {
    pub async fn apply(
        self,
        by: &Caller,
        request: Apply,
    ) -> Result<WithWarnings<Applied>, ServiceError> {
        let plans = block_in_place(|| request.compile_plans())?;
        request.check_unique_names(&plans)?;
        let pins = self.choose_pins(&request).await?;
        let schedules = self.prepare_schedules(&request).await?;

        let mut changes = Vec::new();
        let mut diagnostics = Vec::new();
        let propose = |catalogue: &Catalogue| -> Result<_, ServiceError> {
            changes = request.changes(catalogue, &pins, &plans)?;
            let after = catalogue.with_changes(changes.clone());
            diagnostics = block_in_place(|| request.check_plans(&after))?;
            let schedule_changes = block_in_place(|| request.schedule_changes(&after, &schedules))?;
            changes.extend(schedule_changes);
            if request.dry_run {
                return Ok(Vec::new());
            }
            Ok(changes.clone())
        };
        let result = self.runtime.registry.change(by, propose).await;
        if !request.dry_run {
            self.service.schedules().clean_up(&schedules, &result).await;
        }
        let before = result?.before;

        let mut lock = LockedPins::new();
        let mut warnings = Vec::new();
        for (AddAgent { name, .. }, chosen) in request.agents.iter().zip(&pins) {
            let kept = request.lock.get(name).filter(|_| request.locked).cloned();
            let entry = kept.unwrap_or_else(|| LockedPin::of(&chosen.pin));
            lock.insert(name.clone(), entry);
            for warning in &chosen.warnings {
                warnings.push(format!("`{name}`: {warning}"));
            }
        }
        // After a dry run the registry is unchanged, so the catalogue to compare with is derived.
        let changed = ChangedCatalogue {
            before: Arc::clone(&before),
            after: Arc::new(before.with_changes(changes.clone())),
        };
        warnings.extend(new_problems(&before, &changed.after));
        warnings.extend(request.canary_warnings(&changed.after, &plans));
        warnings.extend(self.service.schedules().unfit_inputs(&changed).await);
        let applied = Applied {
            changes: AppliedChange::list(&before, &changes),
            lock,
            diagnostics,
        };
        Ok(WithWarnings {
            value: applied,
            warnings,
        })
    }
}

impl Apply {
    /// Compiles each plan by itself. The result is in the order of `self.plans`.
    fn compile_plans(&self) -> Result<Vec<Arc<Plan>>, ServiceError> {
        let mut plans = Vec::new();
        for source in &self.plans {
            let (plan, _warnings) = source.compile()?;
            plans.push(plan);
        }
        Ok(plans)
    }

    /// Checks each plan against the agents and plans in `catalogue`, and returns the warnings.
    fn check_plans(&self, catalogue: &Catalogue) -> Result<Vec<Diagnostic>, ServiceError> {
        let mut all_warnings = Vec::new();
        for source in &self.plans {
            let pins = Some(&catalogue.snapshots);
            let (_program, warnings) = source.check_at(catalogue, pins, Timestamp::now().into())?;
            all_warnings.extend(warnings);
        }
        Ok(all_warnings)
    }

    fn check_unique_names(&self, plans: &[Arc<Plan>]) -> Result<(), ServiceError> {
        // Each thing that is defined, in words, with the file or folder that defines it.
        let mut definitions = Vec::new();
        for agent in &self.agents {
            definitions.push((format!("the agent `{}`", agent.name), "agents/"));
        }
        for (plan, source) in plans.iter().zip(&self.plans) {
            definitions.push((format!("the plan `{}`", plan.name), source.file.as_str()));
        }
        for schedule in &self.schedules {
            definitions.push((format!("the schedule `{}`", schedule.name), "schedules/"));
        }

        let mut seen = BTreeMap::new();
        for (what, file) in &definitions {
            let Some(first_file) = seen.insert(what, file) else {
                continue;
            };
            let files = if first_file == file {
                file.to_string()
            } else {
                format!("{first_file} and {file}")
            };
            return Err(
                ErrorCode::Invalid.because(format!("{what} is given twice, in {files}; keep one"))
            );
        }
        Ok(())
    }
}
