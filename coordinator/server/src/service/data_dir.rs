//! The data directory, and how a command finds the server that runs on it.
//!
//! | File | Holds |
//! |---|---|
//! | `operator.token` | The local operator's token |
//! | `signing.key` | The coordinator's key, unless it is in a cluster |
//! | `server.lock` | Nothing. A server locks it before it opens the ledger, to keep others out |
//! | `server.json` | The server's URL. It is written once the server listens |
//!
//! A server holds a lock on each of the last two. The kernel releases those however the process
//! ends, so a `server.json` that is not locked is stale, and is ignored.

use super::{ErrorCode, ServiceError};
use muster_base::to_json;
use muster_engine::registry::new_token;
use muster_ledger::{Database, Ledger, LedgerError, SqliteStore};
use serde::{Deserialize, Serialize};
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use url::Url;

const SERVER_INFO_FILE: &str = "server.json";
const SERVER_LOCK_FILE: &str = "server.lock";
const OWNER_ONLY_MODE: u32 = 0o700;

/// Where a coordinator keeps its data: `--data`, and perhaps `--database`.
#[derive(Clone)]
pub struct DataDir {
    path: PathBuf,
    /// If this is set, the ledger is in PostgreSQL, and not in the directory.
    database: Option<Database>,
}

/// The content of `server.json`.
#[derive(Serialize, Deserialize)]
struct ServerInfo {
    url: Url,
    database: Option<String>,
}

/// The directory and the ledger.
impl DataDir {
    pub fn new(path: PathBuf, database: Option<Database>) -> Self {
        Self { path, database }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn database(&self) -> Option<&Database> {
        self.database.as_ref()
    }

    pub fn key_file(&self) -> PathBuf {
        self.path.join("signing.key")
    }

    /// Where the ledger is, for messages: the database, or else the directory.
    pub fn ledger_location(&self) -> String {
        match &self.database {
            Some(database) => database.to_string(),
            None => self.path.display().to_string(),
        }
    }

    /// Creates the directory, readable by its owner alone. Returns false if it already existed.
    pub fn create_if_missing(&self) -> Result<bool, ServiceError> {
        let was_missing = !self.path.exists();
        DirBuilder::new()
            .recursive(true)
            .mode(OWNER_ONLY_MODE)
            .create(&self.path)
            .map_err(|error| self.unusable(&error))?;
        Ok(was_missing)
    }

    /// Fails if there is no ledger yet. Opening would create an empty one, and hide a mistyped
    /// path.
    pub async fn check_ledger(&self) -> Result<(), ServiceError> {
        if self.running_server_url().is_some() {
            return Ok(());
        }
        let (exists, flag) = match &self.database {
            Some(database) => (database.has_ledger().await?, "--database"),
            None => (self.has_ledger(), "--data"),
        };
        if !exists {
            return Err(ErrorCode::Invalid.because(format!(
                "there is no ledger in {}; give the right `{flag}`",
                self.ledger_location()
            )));
        }
        Ok(())
    }

    /// Whether a command would migrate the ledger, which must exist. It opens none if a server runs.
    pub async fn needs_migration(&self) -> Result<bool, LedgerError> {
        if self.running_server_url().is_some() {
            return Ok(false);
        }
        match &self.database {
            Some(database) => database.needs_migration().await,
            None => SqliteStore::needs_migration(&self.path),
        }
    }

    /// Whether the directory holds a SQLite ledger. It does not look at the database.
    pub fn has_ledger(&self) -> bool {
        SqliteStore::file(&self.path).exists()
    }

    pub async fn open_ledger(&self) -> Result<Ledger, LedgerError> {
        match &self.database {
            Some(database) => Ledger::join(database).await,
            None => Ledger::open(&self.path),
        }
    }

    /// Writes a private temporary file. It is then renamed, so that nobody reads half of it.
    fn write_temp_file(&self, text: &str) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(&self.path)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file)
    }

    fn unusable(&self, error: &io::Error) -> ServiceError {
        ErrorCode::Invalid.because(format!(
            "cannot use the data directory {}: {error}; choose another with `--data`",
            self.path.display()
        ))
    }
}

/// The operator's token.
impl DataDir {
    pub fn operator_token(&self) -> Result<String, ServiceError> {
        let file = self.token_file();
        let text = std::fs::read_to_string(&file).map_err(|error| {
            ErrorCode::Invalid.because(format!(
                "cannot read the operator token in {}: {error}; set MUSTER_TOKEN, or give the \
                 server's `--data`",
                file.display()
            ))
        })?;
        let token = text.trim();
        if token.is_empty() {
            return Err(ErrorCode::Invalid.because(format!(
                "{} is empty; delete it, and a new token is made",
                file.display()
            )));
        }
        Ok(token.to_owned())
    }

    /// Returns the token, after creating it if there is none.
    pub(super) fn ensure_operator_token(&self) -> Result<String, ServiceError> {
        if !self.token_file().exists() {
            self.create_token().map_err(|error| self.unusable(&error))?;
        }
        self.operator_token()
    }

    fn create_token(&self) -> io::Result<()> {
        let temp_file = self.write_temp_file(&format!("{}\n", new_token()?))?;
        // If another process has created a token meanwhile, that one is kept.
        let _ = temp_file.persist_noclobber(self.token_file());
        Ok(())
    }

    fn token_file(&self) -> PathBuf {
        self.path.join("operator.token")
    }
}

/// The server that runs on the directory.
impl DataDir {
    /// The running server's URL. `None` if there is none, or if `--database` names a database that
    /// is not that server's.
    pub fn running_server_url(&self) -> Option<Url> {
        let server = self.running_server()?;
        let has_our_ledger = self.database.is_none() || self.is_in_cluster_with(&server);
        has_our_ledger.then_some(server.url)
    }

    /// Keeps other servers out until the file is dropped. Only the nodes of one cluster may share a
    /// directory.
    pub fn lock_for_server(&self) -> Result<File, ServiceError> {
        if let Some(server) = self.running_server()
            && !self.is_in_cluster_with(&server)
        {
            return Err(ErrorCode::Conflict.because(format!(
                "a server is running on {} already, at {}",
                self.path.display(),
                server.url
            )));
        }
        let lock_path = self.path.join(SERVER_LOCK_FILE);
        let file = File::create(lock_path).map_err(|error| self.unusable(&error))?;
        let locked = match self.database {
            Some(_) => file.try_lock_shared(),
            None => file.try_lock(),
        };
        match locked {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(ErrorCode::Conflict.because(format!(
                "a server is running on {} already",
                self.path.display()
            ))),
            Err(TryLockError::Error(error)) => Err(self.unusable(&error)),
        }
    }

    /// Lets commands find this server at `url`, until the file is dropped.
    pub fn announce_server(&self, url: Url) -> Result<File, ServiceError> {
        let info = ServerInfo {
            url,
            database: self.database().map(Database::to_string),
        };
        self.write_server_info(&info)
            .map_err(|error| self.unusable(&error))
    }

    fn write_server_info(&self, info: &ServerInfo) -> io::Result<File> {
        let temp_file = self.write_temp_file(&to_json(info))?;
        temp_file.as_file().lock()?;
        Ok(temp_file.persist(self.path.join(SERVER_INFO_FILE))?)
    }

    fn running_server(&self) -> Option<ServerInfo> {
        let file = File::open(self.path.join(SERVER_INFO_FILE)).ok()?;
        let is_locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        if !is_locked {
            return None;
        }
        serde_json::from_reader(io::BufReader::new(file)).ok()
    }

    /// Whether this process and `server` have the same PostgreSQL database.
    fn is_in_cluster_with(&self, server: &ServerInfo) -> bool {
        self.database()
            .is_some_and(|database| server.database == Some(database.to_string()))
    }
}
