//! The schedule on which `serve` checks cards.

use crate::service::agents::drift::{CHECKS_AT_ONCE, Occasion};
use crate::service::{Checked, Finding, Service};
use a2a_client::FoundCard;
use muster_base::{AgentName, Caller};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

/// A card's own headers can bring its next check no nearer and put it off no longer than this, or than the schedule.
const SOONEST: Duration = Duration::from_secs(5);
const LATEST: Duration = Duration::from_secs(3600);
/// An agent that has drifted gets no work, so its return is looked for sooner.
const WHILE_DRIFTED: Duration = Duration::from_secs(30);

fn pause(usual: Duration, fresh_for: Option<Duration>, state: Option<Finding>) -> Duration {
    let pause = fresh_for.map_or(usual, |time| {
        time.clamp(SOONEST.min(usual), LATEST.max(usual))
    });
    if state == Some(Finding::Drifted) {
        pause.min(usual).min(WHILE_DRIFTED)
    } else {
        pause
    }
}

fn log(checked: &Checked) {
    let Checked {
        name, comparison, ..
    } = checked;
    match checked.state {
        Finding::Drifted => {
            tracing::warn!(agent = %name, changes = ?comparison.gist(), "its card has drifted, so it gets no new work")
        }
        Finding::Approved => {
            tracing::info!(agent = %name, changes = ?comparison.gist(), "its new card is compatible, and is approved")
        }
        Finding::Unreachable => {
            tracing::warn!(agent = %name, cause = ?checked.error, "its card cannot be fetched; the pin stands")
        }
        Finding::Unchanged | Finding::Unchecked => {
            tracing::info!(agent = %name, "its card matches its pin again")
        }
    }
}

/// Runs until it is dropped.
pub(super) async fn watch_cards(service: Arc<Service>, usual: Duration) {
    let (mut watches, turns) = (
        HashMap::<_, AbortOnDropHandle<()>>::new(),
        Arc::new(Semaphore::new(CHECKS_AT_ONCE)),
    );
    loop {
        let catalogue = service.runtime.registry.catalogue();
        let watched = catalogue
            .agents
            .iter()
            .filter(|(_, agent)| agent.pin.card_url.is_some() && !agent.disabled);
        let watch = |name: &AgentName| {
            AbortOnDropHandle::new(tokio::spawn(watch_card(
                Arc::clone(&service),
                name.clone(),
                usual,
                Arc::clone(&turns),
            )))
        };
        let places = watched.map(|(name, agent)| (name.clone(), agent.pin.card_url.clone()));
        watches = places
            .map(|place| {
                (
                    place.clone(),
                    watches.remove(&place).unwrap_or_else(|| watch(&place.0)),
                )
            })
            .collect();
        service
            .runtime
            .registry
            .moves_past(catalogue.version())
            .await;
    }
}

async fn watch_card(
    service: Arc<Service>,
    name: AgentName,
    usual: Duration,
    turns: Arc<Semaphore>,
) {
    let (mut known, mut last) = (None, Finding::Unchanged);
    loop {
        while !service.runtime.ledger.lease.is_leader() {
            tokio::time::sleep(usual.min(Duration::from_secs(1))).await;
        }
        let turn = turns.acquire().await;
        // A store that fails is reported by those who write to it.
        let checked = service
            .drift()
            .check_one(&Caller::Muster, &name, Occasion::Schedule, &mut known)
            .await
            .ok();
        drop(turn);
        checked
            .iter()
            .filter(|checked| std::mem::replace(&mut last, checked.state) != checked.state)
            .for_each(log);
        tokio::time::sleep(pause(
            usual,
            known.as_ref().and_then(FoundCard::fresh_for),
            checked.map(|checked| checked.state),
        ))
        .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cards_lifetime_sets_its_next_check_within_bounds() {
        let seconds = |usual, fresh: Option<u64>, state| {
            pause(
                Duration::from_secs(usual),
                fresh.map(Duration::from_secs),
                Some(state),
            )
            .as_secs()
        };
        let lifetimes = [None, Some(1), Some(60), Some(900), Some(u64::MAX)];
        assert_eq!(
            lifetimes.map(|fresh| seconds(300, fresh, Finding::Unchanged)),
            [300, 5, 60, 900, 3600]
        );
        assert_eq!(
            lifetimes.map(|fresh| seconds(300, fresh, Finding::Drifted)),
            [30, 5, 30, 30, 30]
        );
        assert_eq!(
            lifetimes.map(|fresh| seconds(7200, fresh, Finding::Unchanged)),
            [7200, 5, 60, 900, 7200]
        );
    }
}
