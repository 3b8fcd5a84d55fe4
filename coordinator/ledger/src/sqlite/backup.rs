//! Writes a backup, and checks one before it is restored.
//!
//! A backup is a SQLite file, but not a plain copy. Its open tasks may have gone on since it was
//! made, so each has an inbox entry that warns its next owner not to send blindly.

use super::prepare::{APPLICATION_ID, MIGRATIONS};
use super::{SqliteStore, connect};
use crate::LedgerResult;
use crate::format::pending_migrations;
use rusqlite::{Connection, OpenFlags};
use std::path::Path;

/// How many tasks a backup holds.
pub struct BackupCounts {
    pub tasks: u32,
    /// How many of those have not settled.
    pub unsettled: usize,
}

impl SqliteStore {
    /// Writes a consistent snapshot of the ledger in `directory` to the empty file `target`, and
    /// there puts `command` in the inbox of each unsettled task.
    pub fn write_backup(
        directory: &Path,
        target: &Path,
        command: &str,
    ) -> LedgerResult<BackupCounts> {
        connect(&Self::file(directory))?.execute("VACUUM INTO ?", [target.to_string_lossy()])?;
        let backup = connect(target)?;
        // Each running task becomes an orphan, so it can be claimed even while the process that
        // owned it is alive. Each erased payload, a blob of zeros, becomes an empty blob.
        backup.execute_batch(
            "PRAGMA secure_delete = ON;
             UPDATE chains SET owner = 1 WHERE owner > 0;
             DELETE FROM labels WHERE typeof(body) = 'blob';
             UPDATE records SET payload = x''
             WHERE typeof(payload) = 'blob' AND chain IN (SELECT key FROM chains WHERE erased);",
        )?;
        let unsettled = backup.execute(
            "INSERT INTO inbox (chain, body) SELECT key, ? FROM chains WHERE owner IS NOT NULL",
            [command],
        )?;

        let sql = "SELECT EXISTS (SELECT 1 FROM chains WHERE erased)";
        let has_erased_tasks: bool = backup.query_row(sql, [], |row| row.get(0))?;
        if has_erased_tasks {
            // This frees the space of the erased payloads, and leaves no stale copy of any other.
            backup.execute_batch("VACUUM")?;
        }

        // One of the chains is the registry's.
        let tasks = backup.query_row("SELECT count(*) - 1 FROM chains", [], |row| row.get(0))?;
        Ok(BackupCounts { tasks, unsettled })
    }

    /// Fails, with the reason, unless `file` is an intact backup in a format that this build reads.
    pub fn check_backup(file: &Path) -> Result<(), String> {
        let found = BackupPragmas::read(file)
            .map_err(|error| format!("it is not a backup that can be read ({error})"))?;
        if found.application_id != APPLICATION_ID {
            return Err("it is not a file that `muster ledger backup` wrote".into());
        }
        // A live ledger is in WAL mode, and the file that `VACUUM INTO` writes is not.
        if found.journal_mode == "wal" {
            return Err(
                "it is a plain copy of a ledger, whose open work would be sent blindly; \
                 put it in a folder as ledger.db, and back that up first"
                    .into(),
            );
        }
        if found.quick_check != "ok" {
            return Err(format!("it is damaged: {}", found.quick_check));
        }
        pending_migrations(&MIGRATIONS, found.format)?;
        Ok(())
    }
}

struct BackupPragmas {
    application_id: i64,
    journal_mode: String,
    /// `ok`, or the first damage that SQLite finds.
    quick_check: String,
    format: i64,
}

impl BackupPragmas {
    fn read(file: &Path) -> rusqlite::Result<Self> {
        let backup = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let sql = "SELECT * FROM pragma_application_id, pragma_journal_mode, \
                   pragma_quick_check(1), pragma_user_version";
        backup.query_row(sql, [], |row| {
            Ok(Self {
                application_id: row.get(0)?,
                journal_mode: row.get(1)?,
                quick_check: row.get(2)?,
                format: row.get(3)?,
            })
        })
    }
}
