//! Makes a file ready for use: its settings, its tables, and its migration to the current format.

use super::erasable::upgrade::adopt_format1_values;
use super::lock::OwnerLock;
use super::log::MAX_LOG_BYTES;
use crate::format::{FORMAT, Migrations, is_older_format, pending_migrations};
use crate::{LedgerError, LedgerResult};
use rusqlite::{Connection, TransactionBehavior};

/// "MSTR", which marks the file as Muster's.
pub(super) const APPLICATION_ID: i64 = 0x4D53_5452;
pub(super) const MIGRATIONS: Migrations = [include_str!("format2.sql")];
/// Records of a few kilobytes would leave smaller pages a quarter empty.
const FILE_PAGE_BYTES: i32 = 16_384;
/// The length of the log at which its pages are copied into the file. Under load every commit
/// rewrites the same few pages, so a long log saves copying them again and again.
const CHECKPOINT_PAGES: i32 = 2000;
/// How `PRAGMA synchronous` reports `FULL`.
const SYNCHRONOUS_FULL: i64 = 2;

fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}

pub(super) fn needs_migration(connection: &Connection) -> LedgerResult<bool> {
    Ok(pragma(connection, "application_id")? == APPLICATION_ID
        && is_older_format(pragma(connection, "user_version")?))
}

/// The caller must keep other processes from opening the store meanwhile.
pub(super) fn prepare(connection: &mut Connection, owner: &OwnerLock) -> LedgerResult<()> {
    let is_new = pragma(connection, "schema_version")? == 0;
    if !is_new && pragma(connection, "application_id")? != APPLICATION_ID {
        return Err(LedgerError::Store(
            "ledger.db is another program's database; choose another `--data`".into(),
        ));
    }
    let format = if is_new {
        1
    } else {
        pragma(connection, "user_version")?
    };
    let migrations = pending_migrations(&MIGRATIONS, format).map_err(LedgerError::Store)?;
    if !migrations.is_empty() && !owner.is_alone()? {
        return Err(LedgerError::Store(format!(
            "the ledger must be migrated from format {format} to {FORMAT}, and an older Muster is \
             using {}; stop that first",
            owner.directory.display()
        )));
    }
    configure(connection)?;
    if migrations.is_empty() {
        return Ok(());
    }

    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if is_new {
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    }
    for migration in migrations {
        transaction.execute_batch(migration)?;
    }
    if format == 1 {
        adopt_format1_values(&transaction)?;
    }
    transaction.pragma_update(None, "user_version", FORMAT as i64)?;
    transaction.commit()?;
    if !is_new {
        tracing::info!("migrated the ledger from format {format} to {FORMAT}");
    }
    Ok(())
}

fn configure(connection: &Connection) -> LedgerResult<()> {
    // This has an effect only on a new file.
    connection.pragma_update(None, "page_size", FILE_PAGE_BYTES)?;
    // The next two are read back, because SQLite ignores a setting that the file system cannot
    // honour.
    connection.pragma_update(None, "synchronous", "FULL")?;
    let journal_mode: String =
        connection.pragma_update_and_check(None, "journal_mode", "WAL", |row| row.get(0))?;
    if journal_mode != "wal" || pragma(connection, "synchronous")? != SYNCHRONOUS_FULL {
        return Err(LedgerError::Store(
            "this file system cannot keep a durable log; put `--data` on a local disk".into(),
        ));
    }
    // A deleted webhook's secrets must not stay in the file's free space.
    connection.pragma_update(None, "secure_delete", true)?;
    connection.pragma_update(None, "journal_size_limit", MAX_LOG_BYTES)?;
    connection.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_PAGES)?;
    Ok(())
}
