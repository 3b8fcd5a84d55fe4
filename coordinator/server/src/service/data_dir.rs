//! The data directory: the operator's token, and the note that a running server leaves in it.

use super::{Code, Failure};
use muster_base::to_json;

use muster_ledger::{Database, Ledger, LedgerError, SqliteStore};
use serde::{Deserialize, Serialize};
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use url::Url;

/// With a database, the ledger is there and not in the directory.
#[derive(Clone)]
pub struct DataDir(PathBuf, Option<Database>);

/// It counts for as long as its file is locked.
#[derive(Serialize, Deserialize)]
struct ServerNote {
    url: Url,
    database: Option<String>,
}

impl DataDir {
    pub fn new(path: PathBuf, database: Option<Database>) -> Self {
        Self(path, database)
    }

    pub fn database(&self) -> Option<&Database> {
        self.1.as_ref()
    }

    pub fn key_file(&self) -> PathBuf {
        self.0.join("signing.key")
    }

    /// Where the ledger is, in words.
    pub fn store(&self) -> String {
        self.1
            .as_ref()
            .map_or_else(|| self.0.display().to_string(), Database::to_string)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Refuses a place that has no ledger, where opening it would make an empty one.
    pub async fn check_ledger(&self) -> Result<(), Failure> {
        let (is_there, flag) = match &self.1 {
            _ if self.server().is_some() => return Ok(()),
            Some(database) => (database.has_ledger().await?, "--database"),
            None => (self.has_ledger(), "--data"),
        };
        let missing = || {
            Code::Invalid.because(format!(
                "there is no ledger in {}; give the right `{flag}`",
                self.store()
            ))
        };
        is_there.then_some(()).ok_or_else(missing)
    }

    /// Whether the directory itself has one.
    pub fn has_ledger(&self) -> bool {
        SqliteStore::file(&self.0).exists()
    }

    pub async fn open_ledger(&self) -> Result<Ledger, LedgerError> {
        match self.database() {
            Some(database) => Ledger::join(database).await,
            None => Ledger::open(self.path()),
        }
    }

    fn token_file(&self) -> PathBuf {
        self.0.join("operator.token")
    }

    fn unusable(&self, error: &io::Error) -> Failure {
        Code::Invalid.because(format!(
            "cannot use the data directory {}: {error}; choose another with `--data`",
            self.0.display()
        ))
    }

    pub fn operator_token(&self) -> Result<String, Failure> {
        let file = self.token_file();
        match std::fs::read_to_string(&file).map(|token| token.trim().to_owned()) {
            Ok(token) if !token.is_empty() => Ok(token),
            Ok(_) => {
                Err(Code::Invalid.because(format!("{} is empty; delete it, and a new token is made", file.display())))
            }
            Err(error) => Err(Code::Invalid.because(format!(
                "cannot read the operator token in {}: {error}; set MUSTER_TOKEN, or give the server's `--data`",
                file.display()
            ))),
        }
    }

    /// Makes the directory, for its owner alone. False if it was there.
    pub fn make(&self) -> Result<bool, Failure> {
        let is_missing = !self.0.exists();
        let made = std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0);
        made.map(|()| is_missing)
            .map_err(|error| self.unusable(&error))
    }

    /// Makes the token if it is not there, for its owner alone. Gives the token.
    pub(super) fn prepare(&self) -> Result<String, Failure> {
        let create = || {
            if !self.token_file().exists() {
                // If another process gets there first, its token stands.
                let _ = self
                    .draft(&format!("{}\n", muster_engine::registry::new_token()?))?
                    .persist_noclobber(self.token_file());
            }
            Ok(())
        };
        create().map_err(|error| self.unusable(&error))?;
        self.operator_token()
    }

    /// A private file to be renamed into place, so that nobody sees half of it.
    fn draft(&self, text: &str) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(&self.0)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file)
    }

    fn note(&self) -> Option<ServerNote> {
        let file = File::open(self.0.join("server.json")).ok()?;
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
            .then(|| serde_json::from_reader(io::BufReader::new(file)).ok())?
    }

    /// The address of the server that is running on this directory, unless another database than its was asked for.
    pub fn server(&self) -> Option<Url> {
        self.note()
            .filter(|note| self.1.is_none() || note.database == Some(self.store()))
            .map(|note| note.url)
    }

    /// Keeps other servers out until the file is dropped. Only the nodes of one cluster may share a directory.
    pub fn claim(&self) -> Result<File, Failure> {
        self.check_free()?;
        let file =
            File::create(self.0.join("server.lock")).map_err(|error| self.unusable(&error))?;
        match if self.1.is_some() {
            file.try_lock_shared()
        } else {
            file.try_lock()
        } {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(Code::Conflict.because(format!(
                "a server is running on {} already",
                self.0.display()
            ))),
            Err(TryLockError::Error(error)) => Err(self.unusable(&error)),
        }
    }

    fn check_free(&self) -> Result<(), Failure> {
        match self
            .note()
            .filter(|note| self.1.is_none() || note.database != Some(self.store()))
        {
            Some(ServerNote { url, .. }) => Err(Code::Conflict.because(format!(
                "a server is running on {} already, at {url}",
                self.0.display()
            ))),
            None => Ok(()),
        }
    }

    /// The note holds until the file is dropped.
    pub fn announce_server(&self, url: Url) -> Result<File, Failure> {
        let write = || {
            let draft = self.draft(&to_json(&ServerNote {
                url,
                database: self.1.as_ref().map(Database::to_string),
            }))?;
            draft.as_file().lock()?;
            Ok(draft.persist(self.0.join("server.json"))?)
        };
        write().map_err(|error| self.unusable(&error))
    }
}
