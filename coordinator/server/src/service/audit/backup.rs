//! Consistent copies of the ledger. A backup is a SQLite file, whichever store it was made from.

use crate::service::{AuditOps, DataDir, ErrorCode, ServiceError};
use muster_base::to_json;
use muster_engine::runtime::Command;
use muster_ledger::{BackupCounts, LedgerError, SqliteStore};
use std::fs::File;
use std::path::Path;
use tempfile::NamedTempFile;

impl AuditOps<'_> {
    /// Makes a backup in a file that has no name, and so is deleted when it is closed.
    pub async fn backup(self) -> Result<File, ServiceError> {
        let data = self.service.data.clone();
        let executor = tokio::runtime::Handle::current();
        let copying = tokio::task::spawn_blocking(move || {
            let temp_file = NamedTempFile::new_in(data.path()).map_err(LedgerError::from)?;
            executor.block_on(data.back_up(temp_file.path()))?;
            Ok(temp_file.into_file())
        });
        copying
            .await
            .map_err(|error| ErrorCode::Unavailable.because(error))?
    }
}

impl DataDir {
    /// Writes a backup into an empty file. Although it is `async`, it blocks the thread.
    pub async fn back_up(&self, file: &Path) -> Result<BackupCounts, ServiceError> {
        // The copy gets this command in the inbox of each unsettled task. So a task that is resumed
        // from the copy knows that more may have happened than it has on record.
        let restored = to_json(&Command::Restored);
        if let Some(database) = self.database() {
            let scratch =
                tempfile::tempdir_in(file.with_file_name(".")).map_err(LedgerError::from)?;
            database.export_to_sqlite(scratch.path()).await?;
            return Ok(SqliteStore::write_backup(scratch.path(), file, &restored)?);
        }
        if !self.has_ledger() || SqliteStore::moved_to(self.path()).is_some() {
            return Err(ErrorCode::Invalid.because(format!(
                "the ledger of {} is in PostgreSQL; give `--database`",
                self.ledger_location()
            )));
        }
        Ok(SqliteStore::write_backup(self.path(), file, &restored)?)
    }
}
