//! Consistent copies of the ledger.

use crate::service::{AuditOps, Code, DataDir, Failure};
use muster_base::to_json;
use muster_engine::runtime::Command;
use muster_ledger::{LedgerError, SqliteStore};
use std::path::Path;

impl DataDir {
    /// Fills an empty file. Gives the number of tasks, and of those that are unsettled. It blocks.
    pub async fn back_up(&self, file: &Path) -> Result<(u32, usize), Failure> {
        let letter = to_json(&Command::Restored);
        match self.database() {
            Some(database) => {
                let scratch =
                    tempfile::tempdir_in(file.with_file_name(".")).map_err(LedgerError::from)?;
                database.export_to_sqlite(scratch.path()).await?;
                Ok(SqliteStore::write_backup(scratch.path(), file, &letter)?)
            }
            None if !self.has_ledger() || SqliteStore::moved_to(self.path()).is_some() => {
                Err(Code::Invalid.because(format!(
                    "the ledger of {} is in PostgreSQL; give `--database`",
                    self.store()
                )))
            }
            None => Ok(SqliteStore::write_backup(self.path(), file, &letter)?),
        }
    }
}

impl AuditOps<'_> {
    /// A backup in a file that has no name, and is gone once it is closed.
    pub async fn backup(self) -> Result<std::fs::File, Failure> {
        let (data, runtime) = (self.service.data.clone(), tokio::runtime::Handle::current());
        let copy = tokio::task::spawn_blocking(move || {
            let draft = tempfile::NamedTempFile::new_in(data.path()).map_err(LedgerError::from)?;
            runtime
                .block_on(data.back_up(draft.path()))
                .map(|_| draft.into_file())
        });
        copy.await
            .map_err(|error| Code::Unavailable.because(error))?
    }
}
