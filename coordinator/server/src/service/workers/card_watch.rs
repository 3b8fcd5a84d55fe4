//! The schedule on which a server checks agents' cards for drift.
//!
//! [`watch_cards`] keeps one Tokio task for each enabled agent that has a card URL, and starts and
//! stops those as the registry changes. Each such task checks its card, sleeps, and repeats.

use crate::service::agents::MAX_CONCURRENT_FETCHES;
use crate::service::agents::drift::CheckTrigger;
use crate::service::{DriftCheck, DriftState, Service};
use a2a_client::FoundCard;
use muster_base::{AgentName, Caller};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

/// A card's cache headers set the pause before its next check, within these bounds. The bounds are
/// widened to include the configured interval.
const MIN_PAUSE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_secs(3600);
/// An agent that has drifted gets no work, so its card is checked more often.
const MAX_PAUSE_WHILE_DRIFTED: Duration = Duration::from_secs(30);
/// How often a node that is not the leader looks whether it has become that.
const LEADER_POLL: Duration = Duration::from_secs(1);

/// Runs until it is dropped.
pub(super) async fn watch_cards(service: Arc<Service>, interval: Duration) {
    let fetch_limit = Arc::new(Semaphore::new(MAX_CONCURRENT_FETCHES));
    // The card's URL is part of the key, so an agent that moves gets a new watch.
    let mut watches = HashMap::new();
    loop {
        let catalogue = service.catalogue().current();
        let mut old_watches = std::mem::take(&mut watches);
        for (name, agent) in &catalogue.agents {
            let Some(card_url) = &agent.pin.card_url else {
                continue;
            };
            if agent.disabled {
                continue;
            }
            let key = (name.clone(), card_url.clone());
            let watch = old_watches.remove(&key).unwrap_or_else(|| {
                let service = Arc::clone(&service);
                let watching =
                    watch_card(service, name.clone(), interval, Arc::clone(&fetch_limit));
                AbortOnDropHandle::new(tokio::spawn(watching))
            });
            watches.insert(key, watch);
        }
        // This stops the watches of agents that were removed, disabled or moved.
        drop(old_watches);
        let registry = &service.runtime.registry;
        registry.wait_for_version_after(catalogue.version()).await;
    }
}

async fn watch_card(
    service: Arc<Service>,
    name: AgentName,
    interval: Duration,
    fetch_limit: Arc<Semaphore>,
) {
    let mut cached_card = None;
    let mut last_state = DriftState::Unchanged;
    loop {
        while !service.runtime.ledger.lease.is_leader() {
            sleep(interval.min(LEADER_POLL)).await;
        }
        let permit = fetch_limit.acquire().await;
        // An error is not logged here. A store that fails is reported by those who write to it.
        let check = service
            .drift()
            .check_one(
                &Caller::Muster,
                &name,
                CheckTrigger::Schedule,
                &mut cached_card,
            )
            .await
            .ok();
        drop(permit);

        if let Some(check) = &check
            && check.state != last_state
        {
            log_new_state(check);
            last_state = check.state;
        }
        let fresh_for = cached_card.as_ref().and_then(FoundCard::fresh_for);
        let state = check.map(|check| check.state);
        sleep(pause_before_next_check(interval, fresh_for, state)).await;
    }
}

/// `fresh_for` is the card's lifetime by its cache headers. `state` is `None` if the check failed.
fn pause_before_next_check(
    interval: Duration,
    fresh_for: Option<Duration>,
    state: Option<DriftState>,
) -> Duration {
    let pause = match fresh_for {
        Some(lifetime) => lifetime.clamp(MIN_PAUSE.min(interval), MAX_PAUSE.max(interval)),
        None => interval,
    };
    if state == Some(DriftState::Drifted) {
        pause.min(interval).min(MAX_PAUSE_WHILE_DRIFTED)
    } else {
        pause
    }
}

fn log_new_state(check: &DriftCheck) {
    let name = &check.name;
    match check.state {
        DriftState::Drifted => tracing::warn!(
            agent = %name,
            changes = ?check.comparison.summary(),
            "its card has drifted, so it gets no new work"
        ),
        DriftState::Approved => tracing::info!(
            agent = %name,
            changes = ?check.comparison.summary(),
            "its new card is compatible, and is approved"
        ),
        DriftState::Unreachable => tracing::warn!(
            agent = %name,
            cause = ?check.error,
            "its card cannot be fetched; the pin stands"
        ),
        DriftState::Unchanged | DriftState::Unchecked => {
            tracing::info!(agent = %name, "its card matches its pin again");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pause after a card with no lifetime, and after cards with ever longer ones.
    fn pauses_in_seconds(interval_seconds: u64, state: DriftState) -> [u64; 5] {
        let interval = Duration::from_secs(interval_seconds);
        [None, Some(1), Some(60), Some(900), Some(u64::MAX)].map(|lifetime_seconds| {
            let fresh_for = lifetime_seconds.map(Duration::from_secs);
            pause_before_next_check(interval, fresh_for, Some(state)).as_secs()
        })
    }

    #[test]
    fn a_cards_lifetime_sets_its_next_check_within_bounds() {
        assert_eq!(
            pauses_in_seconds(300, DriftState::Unchanged),
            [300, 5, 60, 900, 3600]
        );
        assert_eq!(
            pauses_in_seconds(300, DriftState::Drifted),
            [30, 5, 30, 30, 30]
        );
        assert_eq!(
            pauses_in_seconds(7200, DriftState::Unchanged),
            [7200, 5, 60, 900, 7200]
        );
    }
}
