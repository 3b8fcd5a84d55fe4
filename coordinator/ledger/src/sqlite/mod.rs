//! The ledger in one SQLite file, which several processes may have open.

mod kinds;
mod list;
mod log;
mod marks;
mod outbox;
#[path = "lock.rs"]
mod owners;
mod prepare;
mod read;
#[path = "backup.rs"]
mod upkeep;
mod write;

use crate::batch::QUEUE;
use crate::{Ledger, LedgerError, OwnerId};
use owners::Owner;
use rusqlite::{Connection, ErrorCode};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

const READERS: usize = 2;
/// The file that says where a ledger has been moved to.
const MOVED: &str = "moved-to";
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Sqlite {
    /// Dropped in this order: the writer's connection closes last and empties the log, and then the lock is let go.
    queries: mpsc::Sender<Query>,
    _readers: Vec<Thread>,
    queue: mpsc::Sender<write::Job>,
    _writer: Thread,
    owner: Owner,
    /// An erasure could not empty the log.
    holds_erased_pages: AtomicBool,
}

type Query = Box<dyn FnOnce(&Connection) + Send>;

/// Waits, when dropped, for its connection to close.
struct Thread(Option<std::thread::JoinHandle<()>>);

impl From<rusqlite::Error> for LedgerError {
    fn from(error: rusqlite::Error) -> Self {
        let mend = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => "; free some space, and work resumes by itself",
            Some(ErrorCode::DatabaseBusy) => "; another program is holding a write lock on it",
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                "; restore it from a backup"
            }
            _ => "",
        };
        Self::Store(format!("the ledger's database failed: {error}{mend}"))
    }
}

impl From<std::io::Error> for LedgerError {
    fn from(error: std::io::Error) -> Self {
        Self::Store(format!("the data directory cannot be used: {error}"))
    }
}

impl Sqlite {
    pub fn file(directory: &Path) -> PathBuf {
        directory.join("ledger.db")
    }

    pub(super) fn open(directory: &Path) -> Result<Self, LedgerError> {
        let (owner, _opening) = Owner::enter(directory)?;
        match Self::moved_to(directory) {
            None => Self::open_as(owner),
            Some(place) => Err(LedgerError::Store(format!(
                "the ledger in {0} has been moved to {place}; give that as `--database`. If nothing has run there, \
                 deleting {0}/{MOVED} brings this one back",
                directory.display()
            ))),
        }
    }

    /// Opens it for this process alone. No other gets in until the file is dropped.
    pub fn seize(directory: &Path) -> Result<(Ledger, std::fs::File), LedgerError> {
        let (owner, opening) = Owner::enter(directory)?;
        if !owner.is_alone()? {
            return Err(LedgerError::Store(format!(
                "a server or a command is using {}; stop it first",
                directory.display()
            )));
        }
        Ok((Ledger::of(Self::open_as(owner)?), opening))
    }

    pub fn moved_to(directory: &Path) -> Option<String> {
        std::fs::read_to_string(directory.join(MOVED))
            .ok()
            .map(|place| place.trim().to_owned())
    }

    /// Keeps it from being opened again, since its open tasks would then run in two places.
    pub fn retire(directory: &Path, place: &str) -> Result<(), LedgerError> {
        std::fs::write(directory.join(MOVED), format!("{place}\n"))?;
        Ok([&directory.join(MOVED), directory]
            .iter()
            .try_for_each(|path| std::fs::File::open(path)?.sync_all())?)
    }

    fn open_as(owner: Owner) -> Result<Self, LedgerError> {
        let file = Self::file(&owner.directory);
        // SQLite would let everyone read it, and gives its log the same mode. If it is there, this does not open it.
        let _ = std::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&file);
        let mut connection = connect(&file)?;
        prepare::prepare(&mut connection, &owner)?;
        let (queries, readers) = spawn_readers(&file)?;
        let (queue, writer) = write::spawn(connection);
        Ok(Self {
            queries,
            _readers: readers,
            queue,
            _writer: writer,
            owner,
            holds_erased_pages: false.into(),
        })
    }

    pub(super) fn me(&self) -> OwnerId {
        self.owner.id
    }

    pub(super) fn is_alive(&self, owner: OwnerId) -> bool {
        owners::is_alive(&self.owner.directory, owner)
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, LedgerError> {
        let (stopped, (done, outcome)) = (
            || LedgerError::Store("a read was cut short".into()),
            oneshot::channel(),
        );
        self.queries
            .send(Box::new(move |db| drop(done.send(query(db)))))
            .await
            .map_err(|_| stopped())?;
        Ok(outcome.await.map_err(|_| stopped())??)
    }
}

/// Readers have threads of their own, so that a queue of reads moves on while the runtime is busy.
fn spawn_readers(file: &Path) -> Result<(mpsc::Sender<Query>, Vec<Thread>), LedgerError> {
    let (queue, queries) = mpsc::channel::<Query>(QUEUE);
    let (queries, connections) = (
        Arc::new(Mutex::new(queries)),
        [(); READERS].map(|()| connect(file)),
    );
    let mut threads = Vec::new();
    for connection in connections.into_iter().collect::<Result<Vec<_>, _>>()? {
        // A connection opens its log at its first read, and by then sockets may have used up the process's files.
        connection.pragma_query_value(None, "schema_version", |_| Ok(()))?;
        let queries = Arc::clone(&queries);
        let next = move || {
            queries
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .blocking_recv()
        };
        threads.push(Thread::spawn("reader", move || {
            std::iter::from_fn(next).for_each(|query| query(&connection))
        }));
    }
    Ok((queue, threads))
}

impl Thread {
    fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(
            std::thread::Builder::new()
                .name(name.into())
                .spawn(work)
                .expect("a thread can be started"),
        ))
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.0.take().map(std::thread::JoinHandle::join);
    }
}

fn connect(file: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(file)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // On macOS a plain `fsync` leaves the data in the drive's cache. Elsewhere this changes nothing.
    connection.pragma_update(None, "fullfsync", true)?;
    connection.set_prepared_statement_cache_capacity(48);
    Ok(connection)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_connection_asks_for_a_full_flush() {
        let folder = tempfile::tempdir().unwrap();
        let connection = super::connect(&folder.path().join("ledger.db")).unwrap();
        assert!(
            connection
                .pragma_query_value(None, "fullfsync", |row| row.get::<_, bool>(0))
                .unwrap()
        );
    }
}
