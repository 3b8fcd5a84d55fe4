//! Before step 1 of the driver's loop: reading the signals that the store offers to the task.
//!
//! The ledger's `signal.rs` explains offers. Mail only says that there may be one, and the driver
//! then reads them itself. So it never decides on an offer that its last commit has answered.
//!
//! # When the offers are read
//!
//! - In the driver's first pass, and after mail that says so.
//! - After a commit that opened a wait or rejected a signal, since the store may have made an offer
//!   in that very transaction. Until then the task is not parked, nor shown to readers as waiting.
//! - Whenever the decision may fire a timer.
//!
//! # What must hold
//!
//! The machine decides whether a signal beats a time-out. It must know of every signal that was
//! acknowledged before the time of its decision. So that time is taken before the offers are read,
//! and the machine is told if there may be more than one page of them.

use super::STORE_RETRY_INTERVAL;
use super::loaded_task::LoadedTask;
use crate::runtime::drain::STORE_OUTAGE_TIMEOUT;
use crate::runtime::{Runtime, now};
use muster_base::Moment;
use muster_core::machine::{Input, SignalChange, SignalDelivery, SignalId, State, WaitNo};
use muster_ledger::{AppendTarget, ChainPosition, LedgerError, Offer, SignalAddress, WaitChange};
use serde_json::Value;
use tokio::time::{sleep, timeout};

/// One decision takes about this many signals at most, which bounds the memory for their bodies.
const OFFERS_PER_PAGE: u32 = 64;

/// What a driver remembers of its task's offers from one pass to the next.
pub(super) struct OfferReader {
    /// There may be an offer that has not been read.
    may_have_news: bool,
}

impl OfferReader {
    pub(super) fn new() -> Self {
        Self {
            may_have_news: true,
        }
    }

    pub(super) fn expect_news(&mut self) {
        self.may_have_news = true;
    }

    /// Adds the task's offers to its inputs, if it may have any. Returns the time of the decision
    /// that is to take them in.
    pub(super) async fn read(
        &mut self,
        runtime: &Runtime,
        task: &mut LoadedTask,
    ) -> Result<Moment, LedgerError> {
        // The events of one record share a time, and a new task has its first event already.
        let now = task.events.first().map_or_else(now, |first| first.at);
        let should_read =
            std::mem::take(&mut self.may_have_news) || task.state.may_fire_timers(now);
        let offers = match task.target {
            AppendTarget::After(position) if should_read && awaits_signals(&task.state) => {
                Box::pin(read_with_retries(runtime, position, &task.state)).await?
            }
            _ => Vec::new(),
        };

        let is_page_full = offers.len() >= OFFERS_PER_PAGE as usize;
        self.may_have_news = is_page_full;
        task.inputs.extend(offers.into_iter().map(into_input));
        if is_page_full {
            task.inputs.push(Input::MoreSignals);
        }
        Ok(now)
    }

    /// Returns whether the offers must be read again once these changes are committed.
    pub(super) fn must_read_after(&mut self, changes: &[WaitChange]) -> bool {
        let frees_a_wait = |change: &WaitChange| {
            matches!(change, WaitChange::Open { .. } | WaitChange::Reject { .. })
        };
        self.may_have_news |= changes.iter().any(frees_a_wait);
        self.may_have_news
    }
}

fn awaits_signals(state: &State) -> bool {
    state.signals().open().next().is_some()
}

/// Waits out a store that fails, since giving up would put the task's open sends in doubt.
async fn read_with_retries(
    runtime: &Runtime,
    position: ChainPosition,
    state: &State,
) -> Result<Vec<Offer>, LedgerError> {
    let shutdown = async {
        runtime.shutdown.draining.cancelled().await;
        let _ = timeout(STORE_OUTAGE_TIMEOUT, runtime.shutdown.closed.cancelled()).await;
    };
    let mut shutdown = std::pin::pin!(shutdown);
    loop {
        let error = match read_timely_offers(runtime, position, state).await {
            Ok(offers) => return Ok(offers),
            Err(error) => error,
        };
        tokio::select! {
            () = sleep(STORE_RETRY_INTERVAL) => {}
            () = &mut shutdown => return Err(error),
        }
    }
}

/// Reads until it has a page of offers that were sent in time, or there are no more. The machine
/// answers no late offer, so a page of those would hide the ones behind it for ever.
async fn read_timely_offers(
    runtime: &Runtime,
    position: ChainPosition,
    state: &State,
) -> Result<Vec<Offer>, LedgerError> {
    let mut timely = Vec::new();
    let mut first_wait = 0;
    loop {
        let ledger = &runtime.ledger;
        let page = ledger.offers(position, first_wait, OFFERS_PER_PAGE).await?;
        let is_last_page = page.len() < OFFERS_PER_PAGE as usize;
        first_wait = page.last().map_or(0, |offer| offer.wait + 1);
        timely.extend(page.into_iter().filter(|offer| is_timely(offer, state)));
        if is_last_page || timely.len() >= OFFERS_PER_PAGE as usize {
            return Ok(timely);
        }
    }
}

fn is_timely(offer: &Offer, state: &State) -> bool {
    let waits = state.step_waits();
    waits.is_in_time(WaitNo(offer.wait), offer.sent_at)
}

fn into_input(offer: Offer) -> Input {
    // A body that was damaged in the store goes to the step's schema as text.
    let body = serde_json::from_str(&offer.body).unwrap_or(Value::String(offer.body));
    Input::Signal(SignalDelivery {
        wait: WaitNo(offer.wait),
        signal: SignalId(offer.signal.to_string()),
        by: offer.sender,
        body,
        sent_at: offer.sent_at,
    })
}

/// What the task's uncommitted events mean for the store's waits.
pub(super) fn wait_changes(task: &LoadedTask) -> Vec<WaitChange> {
    // The machine has these ids from `into_input`.
    let stored_id = |signal: SignalId| signal.0.parse().unwrap_or_default();
    let convert = |change| match change {
        SignalChange::Opened(wait) => WaitChange::Open {
            wait: wait.number.0,
            address: SignalAddress {
                topic: format!("{}/{}", wait.plan, wait.name),
                caller: Some(task.state.caller.clone()),
                key: wait.key,
            },
        },
        SignalChange::Used { wait, signal } => WaitChange::Use {
            wait: wait.0,
            signal: stored_id(signal),
        },
        SignalChange::Rejected { wait, signal } => WaitChange::Reject {
            wait: wait.0,
            signal: stored_id(signal),
        },
        SignalChange::Closed(wait) => WaitChange::Close { wait: wait.0 },
    };
    let changes = task.state.signals().changes(&task.events);
    changes.into_iter().map(convert).collect()
}
