//! The agents and plans that an operator has registered, as the fold of the ledger's registry chain.

mod catalogue;
mod pace;
mod pin;

pub(crate) use catalogue::{Agent, Catalogue, Change, StoredPlan};
pub(crate) use pace::{Pace, Rate};
pub(crate) use pin::{Pin, PinOptions, bearer_from};

use crate::base::PinId;
use crate::ledger::{Append, ChainId, Hold, Ledger, LedgerError, Position, Target};
use std::sync::{Arc, PoisonError, RwLock};
use tokio::sync::Mutex;

pub(crate) struct Registry {
    ledger: Arc<Ledger>,
    current: RwLock<Arc<Catalogue>>,
    /// One refresh at a time, so that an older catalogue never replaces a newer one.
    refreshing: Mutex<()>,
}

impl Registry {
    pub(crate) fn new(ledger: Arc<Ledger>) -> Self {
        Self { ledger, current: RwLock::default(), refreshing: Mutex::default() }
    }

    pub(crate) fn catalogue(&self) -> Arc<Catalogue> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Catches up with the ledger, which another process may have written to.
    pub(crate) async fn refresh(&self) -> Result<(Position, Arc<Catalogue>), LedgerError> {
        let damaged = |seq: u32, why: &str| {
            LedgerError::Store(format!(
                "the registry is damaged at record {seq}: {why}; restore the ledger from a backup"
            ))
        };
        let _turn = self.refreshing.lock().await;
        let position =
            self.ledger.position(ChainId::REGISTRY).await?.ok_or_else(|| damaged(1, "its chain is missing"))?;
        let mut catalogue = self.catalogue();
        while catalogue.head.length < position.head.length {
            let records = self.ledger.records(position, catalogue.head.length).await?;
            if records.is_empty() {
                return Err(damaged(catalogue.head.length + 1, "the record is missing"));
            }
            for record in records {
                Arc::make_mut(&mut catalogue).fold(&record).map_err(|why| damaged(record.seq, &why))?;
            }
        }
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::clone(&catalogue);
        Ok((position, catalogue))
    }

    /// Notes that the pin's agent takes no `contextId` from a client.
    pub(crate) async fn stop_sending_contexts(&self, pin: PinId) -> Result<(), LedgerError> {
        self.change(|catalogue| Ok((!catalogue.manner(pin).bare).then_some(Change::ContextRefused { pin })))
            .await
            .map(drop)
    }

    /// Records the change that `propose` makes to the latest catalogue, if it makes one, and gives the result.
    pub(crate) async fn change<E: From<LedgerError>>(
        &self,
        propose: impl Fn(&Catalogue) -> Result<Option<Change>, E>,
    ) -> Result<Arc<Catalogue>, E> {
        loop {
            let (position, catalogue) = self.refresh().await?;
            let Some(change) = propose(&catalogue)? else { return Ok(catalogue) };
            let drafts = vec![change.draft(jiff::Timestamp::now().into())];
            let append = Append {
                target: Target::After(position),
                drafts,
                epoch: 0,
                hold: Hold::Released,
                status: None,
                consumed: Vec::new(),
            };
            match self.ledger.append(append).await {
                Ok(_) => return Ok(self.refresh().await?.1),
                // Someone else's change got in first, so ours is proposed again on top of it.
                Err(LedgerError::Fenced) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}
