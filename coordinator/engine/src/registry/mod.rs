//! The agents, plans and keys that an operator has registered, as the fold of the ledger's registry chain.

mod admission;
mod auth;
mod catalogue;
mod change;
mod credentials;
mod differences;
mod identity;
mod keys;
mod oauth;
mod pace;
mod pin;
mod pinning;
mod provider;

pub(crate) use auth::Behalf;
pub use auth::{Access, trusting};
pub use catalogue::{Agent, Catalogue, StoredPlan};
pub use change::{Change, Entry, Sighting};
pub(crate) use credentials::read_file;
pub use credentials::{Credentials, bearer_from, is_confidential, secret_from};
pub use differences::{between_cards, between_pins};
pub use identity::Identity;
pub use keys::{Grant, IssuedKey, Key, TOKEN_PREFIX, new_token};
pub use pace::{Pace, Rate};
pub use pin::{Pin, PinOptions};
pub use pinning::{Card, Opened};
pub use provider::{Model, Program, Provider, Tool, Tools};

use muster_base::{Caller, PinId};
use muster_ledger::{Append, AppendTarget, ChainId, ChainPosition, Ledger, LedgerError, Ownership};
use std::sync::Arc;
use tokio::sync::{Mutex, watch};

pub struct Registry {
    ledger: Arc<Ledger>,
    current: watch::Sender<Arc<Catalogue>>,
    /// One refresh at a time, so that an older catalogue never replaces a newer one.
    refreshing: Mutex<()>,
}

impl Registry {
    pub fn new(ledger: Arc<Ledger>) -> Self {
        Self {
            ledger,
            current: watch::Sender::default(),
            refreshing: Mutex::default(),
        }
    }

    pub fn catalogue(&self) -> Arc<Catalogue> {
        Arc::clone(&self.current.borrow())
    }

    /// Waits until the catalogue is later than this [version](Catalogue::version).
    pub async fn moves_past(&self, version: u32) {
        let _ = self
            .current
            .subscribe()
            .wait_for(|catalogue| catalogue.version() > version)
            .await;
    }

    /// Catches up with the ledger, which another process may have written to.
    pub async fn refresh(&self) -> Result<(ChainPosition, Arc<Catalogue>), LedgerError> {
        let damaged = |seq: u32, why: &str| {
            LedgerError::Store(format!(
                "the registry is damaged at record {seq}: {why}; restore the ledger from a backup"
            ))
        };
        let _turn = self.refreshing.lock().await;
        let position = self
            .ledger
            .position(ChainId::REGISTRY)
            .await?
            .ok_or_else(|| damaged(1, "its chain is missing"))?;
        let mut catalogue = self.catalogue();
        while catalogue.head.length < position.head.length {
            let records = self.ledger.records(position, catalogue.head.length).await?;
            if records.is_empty() {
                return Err(damaged(catalogue.head.length + 1, "the record is missing"));
            }
            for record in records {
                Arc::make_mut(&mut catalogue)
                    .fold(&record)
                    .map_err(|why| damaged(record.seq, &why))?;
            }
        }
        self.current.send_if_modified(|current| {
            std::mem::replace(current, Arc::clone(&catalogue)).version() != catalogue.version()
        });
        Ok((position, catalogue))
    }

    /// Notes that the pin's agent takes no `contextId` from a client.
    pub(crate) async fn stop_sending_contexts(&self, pin: PinId) -> Result<(), LedgerError> {
        self.change(&Caller::Muster, |catalogue| {
            Ok((!catalogue.manner(pin).bare).then_some(Change::ContextRefused { pin }))
        })
        .await
        .map(drop)
    }

    /// Notes that the pin's agent has named a task before it had ended.
    pub(crate) async fn note_early_naming(&self, pin: PinId) -> Result<(), LedgerError> {
        let propose = |catalogue: &Catalogue| {
            Ok((!catalogue.names_tasks_early(pin)).then_some(Change::NamesTasksEarly { pin }))
        };
        self.change(&Caller::Muster, propose).await.map(drop)
    }

    /// Records the changes that `propose` makes to the latest catalogue, all or none. Gives it before and after them.
    pub async fn change<Changes: IntoIterator<Item = Change>, E: From<LedgerError>>(
        &self,
        by: &Caller,
        mut propose: impl FnMut(&Catalogue) -> Result<Changes, E>,
    ) -> Result<(Arc<Catalogue>, Arc<Catalogue>), E> {
        loop {
            let ((position, catalogue), now) =
                (self.refresh().await?, jiff::Timestamp::now().into());
            let drafts: Vec<_> = propose(&catalogue)?
                .into_iter()
                .map(|change| {
                    Entry {
                        change,
                        by: by.clone(),
                    }
                    .draft(now)
                })
                .collect();
            if drafts.is_empty() {
                return Ok((Arc::clone(&catalogue), catalogue));
            }
            let append = Append {
                drafts,
                ..Append::empty(AppendTarget::After(position), 0, Ownership::Released)
            };
            match self.ledger.append(append).await {
                Ok(_) => return Ok((catalogue, self.refresh().await?.1)),
                // Someone else's change got in first, so ours is proposed again on top of it.
                Err(LedgerError::Fenced) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}
