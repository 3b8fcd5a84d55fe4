//! The part of an `apply` that concerns schedules.

use super::Apply;
use crate::service::schedules::check_count;
use crate::service::schedules::request::WantedSchedule;
use crate::service::{PlanOps, ServiceError};
use muster_base::ScheduleName;
use muster_core::schedule::ScheduleDefinition;
use muster_engine::registry::{Catalogue, RegistryChange};

impl PlanOps<'_> {
    /// Checks each of the request's schedules by itself. Unless this is a dry run, it also stores
    /// their inputs.
    pub(super) async fn prepare_schedules(
        self,
        request: &Apply,
    ) -> Result<Vec<WantedSchedule<'_>>, ServiceError> {
        let schedules = self.service.schedules();
        let mut wanted = Vec::new();
        for schedule in &request.schedules {
            let prepared = schedules.prepare(schedule).await;
            wanted.push(prepared.map_err(|failure| refusal(&schedule.name, &failure))?);
        }
        if !request.dry_run {
            schedules.store_inputs(&mut wanted).await?;
        }
        Ok(wanted)
    }
}

impl Apply {
    /// The changes that give `catalogue` the `wanted` schedules. It must have the new plans already.
    pub(super) fn schedule_changes(
        &self,
        catalogue: &Catalogue,
        wanted: &[WantedSchedule<'_>],
    ) -> Result<Vec<RegistryChange>, ServiceError> {
        let mut changes = Vec::new();
        for schedule in wanted {
            let checked = schedule.check_plan(catalogue);
            checked.map_err(|failure| refusal(schedule.name, &failure))?;
            changes.extend(schedule.change(catalogue)?);
        }
        let mut count = wanted.len();
        for name in catalogue.schedules.keys() {
            if wanted.iter().any(|schedule| schedule.name == name) {
                continue;
            }
            if self.prune {
                changes.push(RegistryChange::ScheduleRemoved { name: name.clone() });
            } else {
                count += 1;
            }
        }
        check_count(count)?;
        Ok(changes)
    }
}

/// A line about the new definition, and one for each other way in which it differs from the old.
pub(super) fn details(old: Option<&ScheduleDefinition>, new: &ScheduleDefinition) -> Vec<String> {
    let mut details = vec![format!("plan {}, {}", new.plan, new.timing)];
    let Some(old) = old else { return details };
    if old.plan != new.plan || old.timing != new.timing {
        details.push(format!("it was plan {}, {}", old.plan, old.timing));
    }
    if old.overlap != new.overlap {
        details.push(format!("overlap: {} becomes {}", old.overlap, new.overlap));
    }
    if old.missed != new.missed {
        details.push(format!("missed: {} becomes {}", old.missed, new.missed));
    }
    if old.input != new.input {
        details.push("its input changes".into());
    }
    details
}

fn refusal(name: &ScheduleName, failure: &ServiceError) -> ServiceError {
    let why = format!("nothing was applied: schedule `{name}`: {failure}");
    failure.code.because(why)
}
