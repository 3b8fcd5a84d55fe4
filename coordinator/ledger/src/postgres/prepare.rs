//! Makes a database ready for use: its schema, and its migration to the current format.
//!
//! Muster's advisory locks have the first key 1297306706, which is "MSTR". The second key is 0 for
//! preparing the database, and 1 for evicting nodes. Any other is the hash of an agent, for its
//! quota, or of a node, for its posts to the relay.

use super::Database;
use super::connection::{PgError, PgPool, PooledConnection, query};
use crate::format::{FORMAT, Migrations, is_older_format, pending_migrations};
use crate::{LedgerError, LedgerResult};
use muster_base::counted;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::time::sleep;
use tokio_postgres::Transaction;

/// The tables and functions of format 1.
pub(super) const SCHEMA: &str = concat!(
    include_str!("schema.sql"),
    include_str!("append.sql"),
    include_str!("nodes.sql")
);
const MIGRATIONS: Migrations = [concat!(
    include_str!("format2.sql"),
    include_str!("signals/format2.sql")
)];
const SELECT_FORMAT: &str = "SELECT coalesce(max(format), 0) FROM muster.settings";
/// The oldest major version of PostgreSQL that works.
const MIN_SERVER_VERSION: i32 = 14;
/// The time for connecting and preparing together, not counting a migration.
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
/// A migration may have to read every record.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(6 * 3600);

impl Database {
    /// Whether Muster's tables exist. This creates nothing.
    pub async fn has_ledger(&self) -> LedgerResult<bool> {
        let sql = "SELECT to_regclass('muster.chains') IS NOT NULL";
        let result = query(&self.pool(1)?, sql, &[]).await;
        let rows = result.map_err(|error| self.cannot_open(&error))?;
        Ok(rows[0].get(0))
    }

    /// Whether opening the ledger, which must exist, would migrate it. This changes nothing.
    pub async fn needs_migration(&self) -> LedgerResult<bool> {
        let result = query(&self.pool(1)?, SELECT_FORMAT, &[]).await;
        let rows = result.map_err(|error| self.cannot_open(&error))?;
        Ok(is_older_format(rows[0].get(0)))
    }

    /// Opens a connection, and creates or migrates the schema if need be.
    pub(crate) async fn connect_and_prepare(&self) -> LedgerResult<PooledConnection> {
        self.prepare_through(&self.pool(1)?).await
    }

    /// Like [`Self::connect_and_prepare`], with a connection from `pool`.
    pub(super) async fn prepare_through(&self, pool: &PgPool) -> LedgerResult<PooledConnection> {
        let is_migrating = AtomicBool::new(false);
        let open = async {
            let mut connection = pool.get().await?;
            prepare(&mut connection, &is_migrating).await?;
            Ok(connection)
        };
        let time_limit = async {
            sleep(OPEN_TIMEOUT).await;
            if is_migrating.load(Ordering::Relaxed) {
                sleep(MIGRATION_TIMEOUT).await;
            }
        };
        let opened = tokio::select! {
            opened = open => opened,
            () = time_limit => Err(PgError::timed_out()),
        };
        opened.map_err(|error| self.cannot_open(&error))
    }

    fn cannot_open(&self, error: &PgError) -> LedgerError {
        LedgerError::Store(format!("cannot open {self}: {error}"))
    }
}

/// It sets `is_migrating` when a migration begins.
async fn prepare(
    connection: &mut PooledConnection,
    is_migrating: &AtomicBool,
) -> Result<(), PgError> {
    let db = connection.transaction().await?;
    // The lock makes nodes that start together take turns. The timeout keeps a node that freezes
    // here from blocking the others for long.
    db.batch_execute(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; \
         SET LOCAL idle_in_transaction_session_timeout = '10s'; \
         SELECT pg_advisory_xact_lock(1297306706, 0)",
    )
    .await?;
    let is_new = create_if_missing(&db).await?;
    let format: i64 = db.query_typed_one(SELECT_FORMAT, &[]).await?.get(0);
    let migrations = pending_migrations(&MIGRATIONS, format).map_err(PgError::new)?;
    if migrations.is_empty() {
        return Ok(db.commit().await?);
    }

    lock_out_older_nodes(&db, format).await?;
    is_migrating.store(true, Ordering::Relaxed);
    for migration in migrations {
        db.batch_execute(migration).await?;
    }
    db.batch_execute(&format!("UPDATE muster.settings SET format = {FORMAT}"))
        .await?;
    db.commit().await?;
    if !is_new {
        tracing::info!("migrated the ledger from format {format} to {FORMAT}");
    }
    Ok(())
}

/// Creates the tables of format 1 unless they exist. Returns whether it created them.
async fn create_if_missing(db: &Transaction<'_>) -> Result<bool, PgError> {
    let sql = "SELECT current_setting('server_version_num')::int / 10000, \
               EXISTS (SELECT FROM pg_namespace WHERE nspname = 'muster'), \
               ARRAY(SELECT tablename::text FROM pg_tables WHERE schemaname = 'muster')";
    let row = db.query_typed_one(sql, &[]).await?;
    let version: i32 = row.get(0);
    let has_schema: bool = row.get(1);
    let tables: Vec<&str> = row.get(2);

    if version < MIN_SERVER_VERSION {
        return Err(PgError::new(format!(
            "it is PostgreSQL {version}, and Muster needs {MIN_SERVER_VERSION} or later"
        )));
    }
    if tables.contains(&"settings") && tables.contains(&"chains") {
        return Ok(false);
    }
    if !tables.is_empty() {
        return Err(PgError::new(
            "its schema `muster` is another program's; choose another database",
        ));
    }
    // An administrator may have made an empty schema for a user who may not create one.
    let create_schema = if has_schema {
        ""
    } else {
        "CREATE SCHEMA muster;"
    };
    let sql = format!("{create_schema}{SCHEMA} INSERT INTO muster.settings VALUES (1)");
    db.batch_execute(&sql).await?;
    Ok(true)
}

/// Evicts the nodes whose leases have lapsed, and fails if any other holds a lease. No node can
/// join until the transaction ends.
async fn lock_out_older_nodes(db: &Transaction<'_>, format: i64) -> Result<(), PgError> {
    // `muster.give_up` locks in this order too, so the two cannot deadlock.
    db.batch_execute(
        "SELECT pg_advisory_xact_lock(1297306706, 1); LOCK muster.nodes; \
         SELECT muster.give_up(NULL)",
    )
    .await?;
    let sql = "SELECT count(*) FROM muster.nodes";
    let live_nodes: i64 = db.query_typed_one(sql, &[]).await?.get(0);
    if live_nodes == 0 {
        return Ok(());
    }
    Err(PgError::new(format!(
        "the ledger must be migrated from format {format} to {FORMAT}, and an older Muster holds \
         {} on it; stop every older node, and start this one again. \
         The lease of a node that was killed lapses in 5s",
        counted(live_nodes as usize, "lease")
    )))
}
