//! Starts the tasks of schedules as their ticks come.
//!
//! In a cluster only the leader does this. That only saves work: two nodes that both think so
//! cannot double a tick; see `muster_core::schedule`. What this loop remembers only spares it from
//! reading schedules that are not due.

use crate::service::schedules::now;
use crate::service::schedules::starting::Ticker;
use crate::service::{Service, ServiceError};
use futures::{StreamExt, stream};
use muster_base::Moment;
use muster_core::schedule::{self, NextStep, ScheduleId};
use muster_engine::registry::Catalogue;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// The loop wakes at least this often, to notice that it has become the leader or that the clock
/// has been set.
const MAX_SLEEP: Duration = Duration::from_secs(1);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(1);
const MAX_SCHEDULES_AT_ONCE: usize = 32;
/// A schedule that has many ticks to make up lets the others go first after this many steps.
const MAX_STEPS_IN_A_ROW: usize = 8;
const PAUSE_BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Scheduler {
    /// The version of the catalogue for which `next_steps` hold.
    catalogue_version: u32,
    /// A schedule that is not here needs a step now.
    next_steps: HashMap<ScheduleId, NextStep>,
    /// The schedules whose last step failed. Of several failures in a row, only the first is logged.
    failing: HashSet<ScheduleId>,
}

/// Runs until it is dropped.
pub(super) async fn run_schedules(service: Arc<Service>) {
    let runtime = &service.runtime;
    let mut scheduler = Scheduler::default();
    loop {
        let catalogue = service.catalogue().current();
        let mut pause = MAX_SLEEP;
        if runtime.ledger.lease.is_leader() && !runtime.is_draining() {
            scheduler.step_due_schedules(&service, &catalogue).await;
            pause = pause.min(scheduler.time_to_next_step());
        }
        let registry_change = runtime.registry.wait_for_version_after(catalogue.version());
        let _ = timeout(pause, registry_change).await;
    }
}

/// Deletes the inputs and histories that a crash has left behind. Runs until it is dropped.
pub(super) async fn sweep_schedules(service: Arc<Service>) {
    loop {
        if let Err(error) = service.schedules().sweep().await {
            tracing::warn!("the old inputs of schedules could not be deleted: {error}");
        }
        sleep(PAUSE_BETWEEN_SWEEPS).await;
    }
}

impl Scheduler {
    async fn step_due_schedules(&mut self, service: &Arc<Service>, catalogue: &Catalogue) {
        if self.catalogue_version != catalogue.version() {
            self.catalogue_version = catalogue.version();
            self.next_steps.clear();
        }
        let round_began = now();
        let mut turns = Vec::new();
        for (name, schedule) in &catalogue.schedules {
            if self.is_due(schedule.id, round_began) {
                turns.push(take_turn(Ticker {
                    service: Arc::clone(service),
                    name: name.clone(),
                    id: schedule.id,
                }));
            }
        }

        let mut results = stream::iter(turns).buffer_unordered(MAX_SCHEDULES_AT_ONCE);
        while let Some((Ticker { name, id, .. }, result)) = results.next().await {
            let next = match result {
                Ok(next) => {
                    self.failing.remove(&id);
                    next
                }
                Err(error) => {
                    // The lease logs a lost database itself.
                    if service.runtime.ledger.lease.check().is_ok() && self.failing.insert(id) {
                        tracing::warn!("schedule `{name}` will be tried again: {error}");
                    }
                    NextStep::At(now() + RETRY_AFTER_ERROR)
                }
            };
            self.next_steps.insert(id, next);
        }
    }

    fn is_due(&self, id: ScheduleId, now: Moment) -> bool {
        match self.next_steps.get(&id) {
            None | Some(NextStep::Now) => true,
            Some(NextStep::At(time)) => *time <= now,
            Some(NextStep::Never) => false,
        }
    }

    fn time_to_next_step(&self) -> Duration {
        let now = now();
        let waits = self.next_steps.values().map(|next| match next {
            NextStep::Now => Duration::ZERO,
            NextStep::At(time) => time.since(now),
            NextStep::Never => Duration::MAX,
        });
        waits.min().unwrap_or(Duration::MAX)
    }
}

/// Takes steps for one schedule until it has to wait, or has had its share.
async fn take_turn(ticker: Ticker) -> (Ticker, Result<NextStep, ServiceError>) {
    for _ in 0..MAX_STEPS_IN_A_ROW {
        match schedule::step(&ticker).await {
            Ok(NextStep::Now) => {}
            result => return (ticker, result),
        }
    }
    (ticker, Ok(NextStep::Now))
}
