//! A request for a schedule, and the change to the registry that it makes.
//!
//! `schedules add` and `apply` both go through these steps:
//!
//! 1. `prepare` checks what needs no catalogue, and gives a [`WantedSchedule`].
//! 2. `store_inputs` stores the inputs that are new. A dry run leaves this out.
//! 3. [`WantedSchedule::check_plan`] and [`WantedSchedule::change`] run within `Registry::change`.
//! 4. `clean_up` deletes whatever the registry no longer refers to.

use super::now;
use super::starting::scheduled_request;
use crate::service::plans::stored_plan;
use crate::service::{ErrorCode, ScheduleOps, ServiceError};
use muster_base::{Caller, Digest, PlanName, ScheduleName, TaskId, to_json};
use muster_core::plan::Plan;
use muster_core::schedule::{MissedPolicy, OverlapPolicy, ScheduleDefinition, Timing};
use muster_engine::registry::{Catalogue, RegistryChange};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_INPUT_MIB: usize = 1;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddSchedule {
    pub name: ScheduleName,
    /// A stored plan.
    pub plan: PlanName,
    /// A cron line of five fields, or a shorthand such as `@daily`. Give this or `every`.
    pub cron: Option<String>,
    /// The IANA time zone of `cron`. The default is UTC.
    pub zone: Option<String>,
    /// An interval of whole seconds, such as `15m`.
    pub every: Option<String>,
    /// The input of each task. The default is an empty object.
    pub input: Option<Value>,
    #[serde(default)]
    pub overlap: OverlapPolicy,
    #[serde(default)]
    pub missed: MissedPolicy,
    /// Take the place of a schedule of this name. `apply` always does.
    #[serde(default)]
    pub replace: bool,
}

pub(in crate::service) struct WantedSchedule<'a> {
    pub name: &'a ScheduleName,
    /// The digest of a new input is a placeholder until that has been stored.
    pub(super) definition: ScheduleDefinition,
    pub(super) input: Option<&'a Value>,
    /// The schedule has an equal input already, and keeps that.
    pub(super) keeps_input: bool,
}

impl AddSchedule {
    fn check_timing_and_size(&self) -> Result<Timing, ServiceError> {
        let timing = Timing::parse(
            self.cron.as_deref(),
            self.zone.as_deref(),
            self.every.as_deref(),
            now(),
        );
        let timing = timing.map_err(|why| ErrorCode::Invalid.because(why))?;
        if let Some(input) = &self.input
            && to_json(input).len() > MAX_INPUT_MIB << 20
        {
            return Err(ErrorCode::Invalid.because(format!(
                "the input is larger than a schedule's limit of {MAX_INPUT_MIB} MiB; pass large \
                 data by URL"
            )));
        }
        Ok(timing)
    }

    /// Makes every check that adding the schedule would, and stores nothing.
    pub(in crate::service) fn check(&self, catalogue: &Catalogue) -> Result<(), ServiceError> {
        self.check_timing_and_size()?;
        check_input(catalogue, &self.name, &self.plan, self.input.clone())
    }
}

impl ScheduleOps<'_> {
    pub(in crate::service) async fn prepare(
        self,
        request: &AddSchedule,
    ) -> Result<WantedSchedule<'_>, ServiceError> {
        let timing = request.check_timing_and_size()?;
        let input = request.input.as_ref();
        let mut kept_input = None;
        if let Some(input) = input {
            kept_input = self.equal_input(&request.name, input).await?;
        }
        Ok(WantedSchedule {
            name: &request.name,
            definition: ScheduleDefinition {
                plan: request.plan.clone(),
                timing,
                overlap: request.overlap,
                missed: request.missed,
                input: input.map(|_| kept_input.unwrap_or_default()),
            },
            input,
            keeps_input: kept_input.is_some(),
        })
    }

    /// The digest of the schedule's present input, if that equals `input`.
    async fn equal_input(
        self,
        name: &ScheduleName,
        input: &Value,
    ) -> Result<Option<Digest>, ServiceError> {
        let catalogue = self.service.catalogue().refreshed().await?;
        let schedule = catalogue.schedules.get(name);
        let Some(digest) = schedule.and_then(|schedule| schedule.definition.input) else {
            return Ok(None);
        };
        let stored = self.read_input(digest).await?;
        Ok((stored.as_ref() == Some(input)).then_some(digest))
    }
}

impl WantedSchedule<'_> {
    /// Fails unless the plan is stored, and takes the input.
    pub(in crate::service) fn check_plan(&self, catalogue: &Catalogue) -> Result<(), ServiceError> {
        check_input(
            catalogue,
            self.name,
            &self.definition.plan,
            self.input.cloned(),
        )
    }

    /// `None` if the schedule is there just as it is wanted.
    pub(in crate::service) fn change(
        &self,
        catalogue: &Catalogue,
    ) -> Result<Option<RegistryChange>, ServiceError> {
        let old = catalogue.schedules.get(self.name);
        let old = old.map(|schedule| &schedule.definition);
        // Whoever has changed the input since it was compared has deleted the old one.
        if self.keeps_input && old.and_then(|old| old.input) != self.definition.input {
            return Err(changed_meanwhile(self.name));
        }
        let is_unchanged = old == Some(&self.definition);
        Ok((!is_unchanged).then(|| RegistryChange::ScheduleSet {
            name: self.name.clone(),
            schedule: self.definition.clone(),
        }))
    }
}

/// Fails unless the plan is stored, takes this input, and can set its labels as for a tick now.
pub(super) fn check_input(
    catalogue: &Catalogue,
    name: &ScheduleName,
    plan: &PlanName,
    input: Option<Value>,
) -> Result<(), ServiceError> {
    let plan = stored_plan(catalogue, plan.as_str())?;
    check_input_against(name, &plan, input)
}

/// As [`check_input`], for one version of the plan.
pub(super) fn check_input_against(
    name: &ScheduleName,
    plan: &Plan,
    input: Option<Value>,
) -> Result<(), ServiceError> {
    let mut request = scheduled_request(name, plan, input, now())?;
    request.complete_labels(plan, TaskId(uuid::Uuid::now_v7()), &Caller::Muster)?;
    Ok(())
}

pub(super) fn changed_meanwhile(name: &ScheduleName) -> ServiceError {
    ErrorCode::Unavailable.because(format!(
        "schedule `{name}` has just been changed by someone else; try again"
    ))
}
