//! How many tasks a caller may start, and have unfinished.

use crate::service::{Code, Failure, Principal, TaskOps};
use a2a_types::Error;
use muster_base::{Caller, TaskId, counted};
use muster_core::machine::Stage;
use muster_engine::registry::Rate;
use muster_engine::runtime::{NewTask, RuntimeError};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// When a caller's bucket will be full again. Its lock is held while one of its tasks is being started.
type Account = Arc<tokio::sync::Mutex<Instant>>;

#[derive(Default)]
pub(crate) struct Quotas(Mutex<HashMap<Caller, Account>>);

impl Quotas {
    fn account(&self, caller: &Caller) -> Account {
        let (mut accounts, now) = (
            self.0.lock().unwrap_or_else(PoisonError::into_inner),
            Instant::now(),
        );
        if accounts.len() == accounts.capacity() {
            accounts.retain(|_, account| {
                Arc::strong_count(account) > 1 || account.try_lock().is_ok_and(|full| *full > now)
            });
        }
        Arc::clone(
            accounts
                .entry(caller.clone())
                .or_insert_with(|| Arc::new(now.into())),
        )
    }
}

/// When the bucket will be full once one more is taken, or else how long to wait. `100/min` allows 100 at once.
fn take(rate: &Rate, full_at: Instant, now: Instant) -> Result<Instant, Duration> {
    let full_at = full_at.max(now) + rate.interval;
    match (full_at - now).saturating_sub(rate.interval * rate.count) {
        Duration::ZERO => Ok(full_at),
        wait => Err(wait),
    }
}

fn over(why: String, wait: Duration) -> Failure {
    Failure {
        as_a2a: Some(Box::new(Error::too_many_requests(&why, wait))),
        ..Code::OverQuota.because(why)
    }
}

impl TaskOps<'_> {
    /// The outer error is a quota's.
    pub(crate) async fn start_within_quota(
        self,
        who: &Principal,
        task: NewTask,
    ) -> Result<Result<TaskId, RuntimeError>, Failure> {
        let (caller, rate, most) = (&who.caller, &who.grant.rate, who.grant.max_concurrent);
        if rate.is_none() && most.is_none() {
            return Ok(self.runtime.start(task).await);
        }
        let mut full_at = self.service.quotas.account(caller).lock_owned().await;
        if let Some(most) = most {
            let tally = self
                .runtime
                .ledger
                .count_by_state(Some(caller.to_string()))
                .await?;
            let open: u32 = tally
                .iter()
                .filter(|(state, _)| state.parse::<Stage>().is_ok_and(|stage| !stage.has_ended()))
                .map(|(_, tasks)| tasks)
                .sum();
            if open >= most.get() {
                let tasks = counted(open as usize, "unfinished task");
                return Err(over(
                    format!(
                        "`{caller}` has {tasks}, and may have {most}; wait for one, or cancel one"
                    ),
                    Duration::from_secs(1),
                ));
            }
        }
        let next = rate.as_ref().map_or(Ok(*full_at), |rate| {
            let why = || {
                format!(
                    "`{caller}` may start only {} tasks; send it again shortly",
                    String::from(rate.clone())
                )
            };
            take(rate, *full_at, Instant::now()).map_err(|wait| over(why(), wait))
        })?;
        // It is a task of its own, so that the lock outlasts a caller who leaves before the commit.
        let runtime = Arc::clone(self.runtime);
        let start =
            tokio::spawn(async move { runtime.start(task).await.inspect(|_| *full_at = next) });
        Ok(start.await.unwrap_or(Err(RuntimeError::Draining)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_allows_its_count_at_once_and_then_one_for_each_interval() {
        let (rate, start) = ("3/min".parse().unwrap(), Instant::now());
        let mut full_at = start;
        let waits = [0, 0, 0, 0, 19, 20, 20, 600, 600, 600, 600].map(|second| {
            let taken = take(&rate, full_at, start + Duration::from_secs(second));
            taken
                .map(|next| full_at = next)
                .err()
                .map_or(0, |wait| wait.as_secs())
        });
        assert_eq!(waits, [0, 0, 0, 20, 1, 0, 20, 0, 0, 0, 20]);
    }
}
