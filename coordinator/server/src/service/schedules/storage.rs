//! Schedules' inputs and progress, which the ledger keeps beside the registry's chain.
//!
//! An input is stored before the change that refers to it. An input or a progress is deleted after
//! the change that makes it unused. A crash in between leaves an unused row, which a server's
//! [sweep](ScheduleOps::sweep) deletes.

use super::now;
use super::request::{WantedSchedule, changed_meanwhile};
use crate::service::{ErrorCode, ScheduleOps, ServiceError};
use muster_base::{Digest, ScheduleName, to_json};
use muster_core::schedule::{Schedule, ScheduleId, StoredProgress};
use muster_engine::registry::{Catalogue, ChangedCatalogue};
use muster_ledger::{LedgerError, ScheduleRow};
use serde_json::Value;
use std::collections::HashSet;
use std::time::Duration;

/// The sweep spares a younger input, whose change to the registry may still be on its way.
const MIN_AGE_OF_UNUSED_INPUT: Duration = Duration::from_secs(3600);

/// Inputs.
impl ScheduleOps<'_> {
    pub(in crate::service) async fn store_inputs(
        self,
        schedules: &mut [WantedSchedule<'_>],
    ) -> Result<(), ServiceError> {
        for wanted in schedules {
            if let Some(input) = wanted.input
                && !wanted.keeps_input
            {
                let stored = self
                    .runtime
                    .ledger
                    .put_schedule_input(to_json(input), now());
                wanted.definition.input = Some(stored.await?);
            }
        }
        Ok(())
    }

    /// `None` if it has been deleted or altered.
    pub(super) async fn read_input(self, digest: Digest) -> Result<Option<Value>, ServiceError> {
        let content = self.runtime.ledger.schedule_input(digest).await?;
        Ok(content.and_then(|content| serde_json::from_str(&content).ok()))
    }

    /// `None` if the schedule was given no input.
    pub(super) async fn input_of(
        self,
        name: &ScheduleName,
        schedule: &Schedule,
    ) -> Result<Option<Value>, ServiceError> {
        let Some(digest) = schedule.definition.input else {
            return Ok(None);
        };
        if let Some(input) = self.read_input(digest).await? {
            return Ok(Some(input));
        }
        let catalogue = self.service.catalogue().refreshed().await?;
        if !inputs_in(&catalogue).contains(&digest) {
            return Err(changed_meanwhile(name));
        }
        Err(ErrorCode::Damaged.because(format!(
            "the stored input of schedule `{name}` is missing or altered; add the schedule again \
             with `--replace`"
        )))
    }
}

/// Progress.
impl ScheduleOps<'_> {
    pub(super) async fn load_progress(
        self,
        id: ScheduleId,
    ) -> Result<StoredProgress, ServiceError> {
        match self.runtime.ledger.schedule_row(id.0).await? {
            Some(row) => read_progress(&row),
            None => Ok(StoredProgress::default()),
        }
    }

    /// Returns false if someone else may have saved it since it was loaded.
    pub(super) async fn save_progress(
        self,
        id: ScheduleId,
        stored: &StoredProgress,
    ) -> Result<bool, ServiceError> {
        let row = ScheduleRow {
            id: id.0,
            version: stored.version,
            progress: to_json(&stored.progress),
        };
        Ok(self.runtime.ledger.save_schedule_row(row).await?)
    }
}

/// Deleting what is no longer used.
impl ScheduleOps<'_> {
    /// Deletes what a change to the registry has made unused, or has not come to use. `wanted` are
    /// the schedules that went into it.
    pub(in crate::service) async fn clean_up(
        self,
        wanted: &[WantedSchedule<'_>],
        result: &Result<ChangedCatalogue, ServiceError>,
    ) {
        let with_new_input = wanted.iter().filter(|wanted| !wanted.keeps_input);
        let mut inputs: HashSet<_> = with_new_input
            .filter_map(|wanted| wanted.definition.input)
            .collect();
        let mut ids = HashSet::new();
        match result {
            Ok(ChangedCatalogue { before, after }) => {
                inputs.extend(inputs_in(before));
                inputs = &inputs - &inputs_in(after);
                ids = &ids_in(before) - &ids_in(after);
            }
            Err(failure) if failure.is_in_doubt => return,
            Err(_) => {}
        }
        if let Err(error) = self.delete(ids, inputs).await {
            tracing::warn!("a server will delete a schedule's old input later: {error}");
        }
    }

    /// Deletes the rows that no schedule uses.
    pub(in crate::service) async fn sweep(self) -> Result<(), ServiceError> {
        let ledger = &self.runtime.ledger;
        let old_enough = now() - MIN_AGE_OF_UNUSED_INPUT;
        let inputs = HashSet::from_iter(ledger.schedule_inputs_before(old_enough).await?);
        let rows = ledger.schedule_rows().await?;
        let ids: HashSet<_> = rows.into_iter().map(|row| ScheduleId(row.id)).collect();
        // The catalogue is read last, so it has every schedule that those rows belong to.
        let catalogue = self.service.catalogue().refreshed().await?;
        let unused_inputs = &inputs - &inputs_in(&catalogue);
        let unused_ids = &ids - &ids_in(&catalogue);
        Ok(self.delete(unused_ids, unused_inputs).await?)
    }

    async fn delete(
        self,
        ids: HashSet<ScheduleId>,
        inputs: HashSet<Digest>,
    ) -> Result<(), LedgerError> {
        let ledger = &self.runtime.ledger;
        for id in ids {
            ledger.delete_schedule_row(id.0).await?;
        }
        for digest in &inputs {
            ledger.delete_schedule_input(*digest).await?;
        }
        if !inputs.is_empty() {
            ledger.purge_old_pages().await?;
        }
        Ok(())
    }
}

pub(super) fn read_progress(row: &ScheduleRow) -> Result<StoredProgress, ServiceError> {
    let progress = serde_json::from_str(&row.progress).map_err(|error| {
        ErrorCode::Damaged.because(format!(
            "the schedule's history cannot be read ({error}); remove the schedule, and add it again"
        ))
    })?;
    Ok(StoredProgress {
        version: row.version,
        progress,
    })
}

fn inputs_in(catalogue: &Catalogue) -> HashSet<Digest> {
    let schedules = catalogue.schedules.values();
    schedules
        .filter_map(|schedule| schedule.definition.input)
        .collect()
}

fn ids_in(catalogue: &Catalogue) -> HashSet<ScheduleId> {
    let schedules = catalogue.schedules.values();
    schedules.map(|schedule| schedule.id).collect()
}
