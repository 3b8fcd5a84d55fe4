//! A caller's quota: how fast it may start tasks, and how many it may have unfinished.
//!
//! The rate is a token bucket, kept in this process's memory. The number of unfinished tasks is
//! read from the ledger. A caller that has either limit starts one task at a time: its lock is held
//! from the checks until the commit, so two requests cannot both take the last free task.

use crate::service::{ErrorCode, Principal, ServiceError, TaskOps};
use muster_base::{Caller, TaskId, counted};
use muster_core::machine::Stage;
use muster_engine::registry::Rate;
use muster_engine::runtime::{RuntimeError, TaskSpec};
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The `Retry-After` for a caller that has too many unfinished tasks.
const RETRY_WHEN_AT_LIMIT: Duration = Duration::from_secs(1);

/// A caller's token bucket, stored as the time at which it will be full again.
type Bucket = Arc<tokio::sync::Mutex<Instant>>;

#[derive(Default)]
pub(crate) struct CallerLimits {
    buckets: Mutex<HashMap<Caller, Bucket>>,
}

impl CallerLimits {
    /// The caller's bucket, which is created full if there is none.
    fn bucket(&self, caller: &Caller) -> Bucket {
        let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        // Before the map would grow, drop the buckets that are no different from new ones.
        if buckets.len() == buckets.capacity() {
            buckets.retain(|_, bucket| {
                let is_in_use = Arc::strong_count(bucket) > 1;
                is_in_use || bucket.try_lock().is_ok_and(|full_at| *full_at > now)
            });
        }
        let bucket = buckets
            .entry(caller.clone())
            .or_insert_with(|| Arc::new(now.into()));
        Arc::clone(bucket)
    }
}

/// Why [`TaskOps::start_within_quota`] did not start a task.
pub(crate) enum StartError {
    /// The caller is over its quota, or that could not be checked. Nothing was started.
    Quota(ServiceError),
    Runtime(RuntimeError),
}

impl TaskOps<'_> {
    pub(crate) async fn start_within_quota(
        self,
        who: &Principal,
        task: TaskSpec,
    ) -> Result<TaskId, StartError> {
        if who.grant.rate.is_none() && who.grant.max_concurrent.is_none() {
            return self.runtime.start(task).await.map_err(StartError::Runtime);
        }
        let bucket = self.service.caller_limits.bucket(&who.caller);
        let mut full_at = bucket.lock_owned().await;
        if let Some(limit) = who.grant.max_concurrent {
            let checked = self.check_unfinished_tasks(&who.caller, limit).await;
            checked.map_err(StartError::Quota)?;
        }
        let next_full_at = check_rate(who, *full_at).map_err(StartError::Quota)?;

        // The start is spawned, so that the lock is held until the commit even if the caller
        // disconnects first.
        let runtime = Arc::clone(self.runtime);
        let starting = tokio::spawn(async move {
            let id = runtime.start(task).await?;
            *full_at = next_full_at;
            Ok(id)
        });
        let started = starting.await.unwrap_or(Err(RuntimeError::Draining));
        started.map_err(StartError::Runtime)
    }

    async fn check_unfinished_tasks(
        self,
        caller: &Caller,
        limit: NonZeroU32,
    ) -> Result<(), ServiceError> {
        let ledger = &self.runtime.ledger;
        let counts = ledger.count_by_state(Some(caller.to_string())).await?;
        let is_unfinished =
            |state: &str| state.parse::<Stage>().is_ok_and(|stage| !stage.has_ended());
        let unfinished: u32 = counts
            .iter()
            .filter(|(state, _)| is_unfinished(state))
            .map(|(_, count)| count)
            .sum();
        if unfinished < limit.get() {
            return Ok(());
        }
        let tasks = counted(unfinished as usize, "unfinished task");
        let why =
            format!("`{caller}` has {tasks}, and may have {limit}; wait for one, or cancel one");
        Err(over_quota(why, RETRY_WHEN_AT_LIMIT))
    }
}

/// Returns when the caller's bucket will be full again, if it starts one more task now.
fn check_rate(who: &Principal, full_at: Instant) -> Result<Instant, ServiceError> {
    let Some(rate) = &who.grant.rate else {
        return Ok(full_at);
    };
    after_taking_token(rate, full_at, Instant::now()).map_err(|wait| {
        let why = format!(
            "`{}` may start only {} tasks; send it again shortly",
            who.caller,
            String::from(rate.clone())
        );
        over_quota(why, wait)
    })
}

/// When the bucket will be full again after one more token is taken. If it has no token, the error
/// is how long to wait for one. A rate of `100/min` allows a burst of 100.
fn after_taking_token(rate: &Rate, full_at: Instant, now: Instant) -> Result<Instant, Duration> {
    let next_full_at = full_at.max(now) + rate.interval;
    let time_to_fill_from_empty = rate.interval * rate.count;
    match (next_full_at - now).saturating_sub(time_to_fill_from_empty) {
        Duration::ZERO => Ok(next_full_at),
        wait => Err(wait),
    }
}

fn over_quota(why: String, retry_after: Duration) -> ServiceError {
    let a2a_error = a2a_types::Error::too_many_requests(&why, retry_after);
    ServiceError {
        a2a_error: Some(Box::new(a2a_error)),
        ..ErrorCode::OverQuota.because(why)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_allows_its_count_at_once_and_then_one_for_each_interval() {
        let rate = "3/min".parse().unwrap();
        let start = Instant::now();
        let mut full_at = start;
        let mut waits = Vec::new();
        for second in [0, 0, 0, 0, 19, 20, 20, 600, 600, 600, 600] {
            match after_taking_token(&rate, full_at, start + Duration::from_secs(second)) {
                Ok(next_full_at) => {
                    full_at = next_full_at;
                    waits.push(0);
                }
                Err(wait) => waits.push(wait.as_secs()),
            }
        }
        assert_eq!(waits, [0, 0, 0, 20, 1, 0, 20, 0, 0, 0, 20]);
    }
}
