//! The ledger in PostgreSQL, which the nodes of a cluster share.

#[path = "connection/address.rs"]
mod address;
mod change;
#[path = "connection/pool.rs"]
mod connect;
mod list;
mod marks;
mod nodes;
mod outbox;
mod prepare;
mod read;
#[path = "connection/query.rs"]
mod statements;
#[cfg(test)]
mod tests;
mod wakeups;
mod write;

pub use address::Database;

use crate::{Lease, LedgerError};
use connect::{Pool, Pooled};
use nodes::LeaseThread;
use statements::{Failed, Params, in_words, params};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio_postgres::Row;
use tokio_util::task::AbortOnDropHandle;
use wakeups::Signs;

/// For all but the writer and the lease, which have a connection each.
const CONNECTIONS: usize = 6;
const OPEN_PATIENCE: Duration = Duration::from_secs(30);

pub struct Postgres {
    shared: Arc<Shared>,
    queue: mpsc::Sender<write::Job>,
    renewals: AbortOnDropHandle<()>,
    _thread: LeaseThread,
    _chores: [AbortOnDropHandle<()>; 3],
}

struct Shared {
    pool: Pool,
    lease: Arc<Lease>,
    watchers: read::Watchers,
    signs: watch::Sender<Signs>,
}

impl Database {
    /// It creates nothing.
    pub async fn has_ledger(&self) -> Result<bool, LedgerError> {
        let rows = statements::ask(
            &self.pool(1)?,
            "SELECT to_regclass('muster.chains') IS NOT NULL",
            &[],
        )
        .await;
        Ok(rows.map_err(|failed| self.cannot_open(&failed))?[0].get(0))
    }

    fn cannot_open(&self, failed: &Failed) -> LedgerError {
        LedgerError::Store(format!("cannot open {self}: {failed}"))
    }

    /// A connection to a database that has the schema, which is created or migrated if need be.
    pub(super) async fn prepared(&self) -> Result<Pooled, LedgerError> {
        self.prepared_in(&self.pool(1)?).await
    }

    async fn prepared_in(&self, pool: &Pool) -> Result<Pooled, LedgerError> {
        let open = async {
            let mut connection = pool.get().await?;
            prepare::prepare(&mut connection).await.map(|()| connection)
        };
        let opened = tokio::time::timeout(OPEN_PATIENCE, open).await;
        let opened = opened.unwrap_or_else(|_| Err(Failed::because("it does not answer")));
        opened.map_err(|failed| self.cannot_open(&failed))
    }
}

impl Postgres {
    pub(super) async fn open(database: &Database) -> Result<(Self, Arc<Lease>), LedgerError> {
        let (pool, for_the_lease, thread) = (
            database.pool(CONNECTIONS)?,
            database.pool(1)?,
            LeaseThread::start()?,
        );
        // A connection is served by the thread that made it.
        let (place, own) = (database.clone(), for_the_lease.clone());
        let entering = thread.runtime.spawn(async move {
            drop(place.prepared_in(&own).await?);
            Ok::<_, LedgerError>(nodes::enter(&own).await?)
        });
        let (owner, until) = entering
            .await
            .map_err(|error| Failed::because(error.to_string()))??;
        let lease = Arc::new(Lease::new(owner, Some(until)));
        let signs = watch::Sender::new(Signs::ALL);
        let shared = Arc::new(Shared {
            pool,
            lease: Arc::clone(&lease),
            watchers: Default::default(),
            signs,
        });
        let (queue, jobs) = mpsc::channel(crate::batch::QUEUE);
        let renewing = nodes::keep_lease(Arc::clone(&shared), for_the_lease, Handle::current());
        let renewals = AbortOnDropHandle::new(thread.runtime.spawn(renewing));
        let chores = [
            tokio::spawn(write::run(database.pool(1)?, Arc::clone(&lease), jobs)),
            tokio::spawn(Arc::clone(&shared).watch_chains()),
            tokio::spawn(Arc::clone(&shared).watch_for_signs()),
        ];
        Ok((
            Self {
                shared,
                queue,
                renewals,
                _thread: thread,
                _chores: chores.map(AbortOnDropHandle::new),
            },
            lease,
        ))
    }

    async fn ask(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>, LedgerError> {
        self.shared.ask(sql, params).await
    }

    /// The cluster's signing key as it is stored, after any change that `replace` gives for it.
    pub async fn signing_key<E: From<LedgerError>>(
        &self,
        replace: impl FnOnce(Option<&str>) -> Result<Option<String>, E>,
    ) -> Result<Option<String>, E> {
        let key = |rows: Vec<Row>| rows.first().and_then(|row| row.get::<_, Option<String>>(0));
        let old = key(self
            .ask("SELECT signing_key FROM muster.settings", &[])
            .await?);
        let Some(new) = replace(old.as_deref())? else {
            return Ok(old);
        };
        // If another node gets there first, its key stands.
        let sql = "UPDATE muster.settings \
                   SET signing_key = CASE WHEN signing_key IS NOT DISTINCT FROM $1 THEN $2 ELSE signing_key END \
                   RETURNING signing_key";
        let stored = key(self.ask(sql, params![old.as_deref(), new.as_str()]).await?);
        if old.is_some() {
            // This takes the old row out of the table's file. It is skipped while a dump has the table open.
            self.ask("VACUUM (FULL, SKIP_LOCKED) muster.settings", &[])
                .await?;
            tracing::warn!(
                "the signing key is encrypted now; the database's earlier backups still hold it in the clear"
            );
        }
        Ok(stored)
    }
}

impl Shared {
    /// It fails at once while the database is lost, and when it comes to be.
    async fn ask(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>, LedgerError> {
        Ok(self
            .lease
            .unless_lost(statements::ask(&self.pool, sql, params))
            .await??)
    }
}
