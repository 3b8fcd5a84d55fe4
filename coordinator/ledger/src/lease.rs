//! What this process knows of its standing with the store. On SQLite it is a lease that never ends, and is not shared.

use crate::{ChainId, LedgerError, OwnerId};
use std::future::pending;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

pub struct Lease {
    terms: watch::Sender<Terms>,
    pub(super) role_changed: Notify,
    /// Since when the writer has tried in vain to commit. It outlasts a tenure.
    committing_since: Mutex<Option<Instant>>,
}

/// The time for which a process has one id. A node that was given up for dead comes back under another.
#[derive(Clone)]
pub struct Tenure {
    pub owner: OwnerId,
    pub ended: CancellationToken,
}

/// This node's place among those that serve.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub rank: u64,
    pub among: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Source {
    Renewal,
    Commit,
}

struct Terms {
    tenure: Tenure,
    /// By this process's clock, from before the renewal was asked for.
    until: Option<Instant>,
    /// By [`Source`].
    troubles: [Option<LedgerError>; 2],
    is_serving: bool,
    share: Option<Share>,
}

impl Terms {
    fn is_renewed(&self) -> bool {
        self.until.is_none_or(|until| Instant::now() < until)
    }

    fn check(&self) -> Result<(), LedgerError> {
        match self.troubles.iter().flatten().next() {
            Some(trouble) => Err(trouble.clone()),
            None if self.is_renewed() => Ok(()),
            None => Err(LedgerError::Store(
                "the ledger's database has not renewed this node's lease in time".into(),
            )),
        }
    }
}

impl Lease {
    pub(super) fn new(owner: OwnerId, until: Option<Instant>) -> Self {
        let (tenure, share) = (
            Tenure {
                owner,
                ended: CancellationToken::new(),
            },
            until.is_none().then_some(Share { rank: 0, among: 1 }),
        );
        let terms = Terms {
            tenure,
            until,
            troubles: [None, None],
            is_serving: false,
            share,
        };
        Self {
            terms: watch::Sender::new(terms),
            role_changed: Notify::new(),
            committing_since: Mutex::default(),
        }
    }

    pub fn me(&self) -> OwnerId {
        self.terms.borrow().tenure.owner
    }

    pub fn tenure(&self) -> Tenure {
        self.terms.borrow().tenure.clone()
    }

    /// Why nothing can be committed now, if that is so.
    pub fn check(&self) -> Result<(), LedgerError> {
        self.terms.borrow().check()
    }

    /// Waits until this owner may send. That is never, once its tenure has ended.
    pub async fn in_force_for(&self, owner: OwnerId) {
        let holds = |terms: &Terms| {
            terms.tenure.owner == owner
                && !terms.tenure.ended.is_cancelled()
                && terms.check().is_ok()
        };
        if !holds(&self.terms.borrow()) {
            Box::pin(async { self.terms.subscribe().wait_for(holds).await.is_ok() }).await;
        }
    }

    /// Drops `work`, or does not begin it, if the database is lost.
    pub async fn unless_lost<T>(&self, work: impl Future<Output = T>) -> Result<T, LedgerError> {
        let lost = async {
            let mut terms = self.terms.subscribe();
            loop {
                let until = {
                    let terms = terms.borrow_and_update();
                    terms.check().map(|()| terms.until)?
                };
                let Some(until) = until else {
                    return pending().await;
                };
                let _ = timeout_at(until, terms.changed()).await;
            }
        };
        tokio::select! {
            biased;
            lost = lost => lost,
            done = work => Ok(done),
        }
    }

    /// A node that serves takes a share of the work that is nobody's.
    pub fn set_serving(&self, is_serving: bool) {
        self.terms
            .send_modify(|terms| terms.is_serving = is_serving);
        self.role_changed.notify_one();
    }

    /// Nodes may disagree on this for a moment, so it only spreads work, and guards nothing.
    pub fn is_my_share(&self, chain: ChainId) -> bool {
        self.terms
            .borrow()
            .share
            .is_some_and(|share| chain.0.as_u64_pair().1 % share.among == share.rank)
    }

    /// Whether this is the node that does the chores which one is enough for.
    pub fn leads(&self) -> bool {
        self.is_my_share(ChainId::REGISTRY)
    }

    /// How many nodes serve.
    pub fn peers(&self) -> u64 {
        self.terms.borrow().share.map_or(1, |share| share.among)
    }

    pub(super) fn is_serving(&self) -> bool {
        self.terms.borrow().is_serving
    }

    pub(super) fn note_commit(&self, is_under_way: bool) {
        let mut since = self
            .committing_since
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        *since = is_under_way.then(|| since.unwrap_or_else(Instant::now));
    }

    /// For how long no commit has got through.
    pub(super) fn stalled_for(&self) -> Duration {
        let since = self
            .committing_since
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        since.map(|since| since.elapsed()).unwrap_or_default()
    }

    pub(super) fn is_renewed(&self) -> bool {
        self.terms.borrow().is_renewed()
    }

    /// Waits until the lease has time left.
    pub(super) async fn renewal(&self) {
        let _ = self.terms.subscribe().wait_for(Terms::is_renewed).await;
    }

    /// Waits until it has none.
    pub(super) async fn lapse(&self) {
        while self.is_renewed() {
            let Some(until) = self.terms.borrow().until else {
                break;
            };
            tokio::time::sleep_until(until).await;
        }
    }

    pub(super) fn renewed(&self, until: Instant, share: Option<Share>) {
        self.terms
            .send_modify(|terms| (terms.until, terms.share) = (Some(until), share));
    }

    /// Says whether it had not ended before.
    pub(super) fn end_tenure(&self) -> bool {
        self.terms.send_if_modified(|terms| {
            let was_going = !terms.tenure.ended.is_cancelled();
            terms.tenure.ended.cancel();
            (terms.until, terms.share) = (Some(Instant::now()), None);
            was_going
        })
    }

    pub(super) fn begin_tenure(&self, owner: OwnerId, until: Instant) {
        let tenure = Tenure {
            owner,
            ended: CancellationToken::new(),
        };
        self.terms
            .send_modify(|terms| (terms.tenure, terms.until) = (tenure, Some(until)));
    }

    pub(super) fn report(&self, source: Source, trouble: Option<LedgerError>) {
        self.terms.send_if_modified(|terms| {
            let (was_well, is_news) = (
                terms.troubles.iter().all(Option::is_none),
                terms.troubles[source as usize].is_some() != trouble.is_some(),
            );
            terms.troubles[source as usize] = trouble;
            match (was_well, terms.troubles.iter().flatten().next()) {
                (true, Some(why)) => tracing::error!("nothing is taken or sent for now: {why}"),
                (false, None) => tracing::info!("the ledger's database is back"),
                _ => {}
            }
            is_news
        });
    }
}

/// What a node asks of an agent's limits, which all nodes share.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bid {
    /// Places: the agent's in all, those that this node has in use, those it asks to have, and those it could use.
    pub most: u64,
    pub holds: u64,
    pub asked: u64,
    pub wants: u64,
    /// How much of the agent's time to book, for sends so far apart.
    pub time: Duration,
    pub spacing: Duration,
}

#[derive(Clone, Copy, Default)]
pub struct Allotment {
    pub places: u64,
    /// What the other nodes could use, and how much of that comes before this node in their common order.
    pub others_want: u64,
    pub want_ahead: u64,
    /// Until the booked time begins.
    pub wait: Duration,
    /// Drawn anew each second, and the same for all nodes.
    pub lot: u64,
}
