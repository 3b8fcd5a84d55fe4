//! Makes a file ready for use: its settings, its tables, and its migration to the present format.

use super::owners::Owner;
use crate::LedgerError;
use crate::format::{FORMAT, Migrations, still_to_run};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use std::path::Path;

/// "MSTR", which marks the file as ours.
const APPLICATION_ID: i64 = 0x4D53_5452;
const PAGE_BYTES: i32 = 16_384;
const CHECKPOINT_PAGES: i32 = 2000;
const MIGRATIONS: Migrations = [include_str!("format2.sql")];

fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}

/// The caller must keep other processes from opening the store meanwhile.
pub(super) fn prepare(connection: &mut Connection, owner: &Owner) -> Result<(), LedgerError> {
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
    let migrations = still_to_run(&MIGRATIONS, format).map_err(LedgerError::Store)?;
    if !migrations.is_empty() && !owner.is_alone()? {
        return Err(LedgerError::Store(format!(
            "the ledger must be migrated from format {format} to {FORMAT}, and an older Muster is using {}; \
             stop that first",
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
    migrations
        .iter()
        .try_for_each(|migration| transaction.execute_batch(migration))?;
    transaction.pragma_update(None, "user_version", FORMAT as i64)?;
    transaction.commit()?;
    if !is_new {
        tracing::info!("migrated the ledger from format {format} to {FORMAT}");
    }
    Ok(())
}

fn configure(connection: &Connection) -> Result<(), LedgerError> {
    // Smaller pages are left a quarter empty by records of a few kilobytes. Only a new file takes this.
    connection.pragma_update(None, "page_size", PAGE_BYTES)?;
    // Both are read back, because SQLite passes over a setting that the file system cannot honour.
    connection.pragma_update(None, "synchronous", "FULL")?;
    let journal: String =
        connection.pragma_update_and_check(None, "journal_mode", "WAL", |row| row.get(0))?;
    if journal != "wal" || pragma(connection, "synchronous")? != 2 {
        return Err(LedgerError::Store(
            "this file system cannot keep a durable log; put `--data` on a local disk".into(),
        ));
    }
    // A webhook's secrets must not stay in the file's free space.
    connection.pragma_update(None, "secure_delete", true)?;
    connection.pragma_update(None, "journal_size_limit", super::log::LONGEST_LOG)?;
    // Under load the same few pages are rewritten by every commit, so a longer log saves copying them again and again.
    Ok(connection.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_PAGES)?)
}

impl super::Sqlite {
    /// Refuses a file that is no whole ledger, or is one of a newer format.
    pub fn check_copy(file: &Path) -> Result<(), String> {
        let read = || {
            let copy = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            let sql = "SELECT * FROM pragma_application_id, pragma_journal_mode, pragma_quick_check(1), pragma_user_version";
            copy.query_row(sql, [], |row| <(i64, String, String, i64)>::try_from(row))
        };
        let (id, journal, check, format) =
            read().map_err(|error| format!("it is not a backup that can be read ({error})"))?;
        if id != APPLICATION_ID {
            Err("it is not a file that `muster ledger backup` wrote".into())
        } else if journal == "wal" {
            Err(
                "it is a plain copy of a ledger, whose open work would be sent blindly; \
                 put it in a folder as ledger.db, and back that up first"
                    .into(),
            )
        } else if check != "ok" {
            Err(format!("it is damaged: {check}"))
        } else {
            still_to_run(&MIGRATIONS, format).map(drop)
        }
    }
}
