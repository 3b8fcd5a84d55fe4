//! The threads that run queries. They are apart from the async runtime, so that a queue of reads
//! keeps moving while the runtime is busy.

use super::{JoinOnDrop, SqliteStore, connect};
use crate::batch::QUEUE_CAPACITY;
use crate::{LedgerError, LedgerResult};
use rusqlite::{Connection, Params, Row};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use tokio::sync::{mpsc, oneshot};

const READER_THREADS: usize = 2;

pub(super) type ReadJob = Box<dyn FnOnce(&Connection) + Send>;

/// Starts the readers, which share one queue. They stop when its sender is dropped.
pub(super) fn spawn(file: &Path) -> LedgerResult<(mpsc::Sender<ReadJob>, Vec<JoinOnDrop>)> {
    let (sender, receiver) = mpsc::channel::<ReadJob>(QUEUE_CAPACITY);
    let receiver = Arc::new(Mutex::new(receiver));
    let connections: Vec<_> = (0..READER_THREADS)
        .map(|_| connect(file))
        .collect::<Result<_, _>>()?;
    let mut threads = Vec::new();
    for connection in connections {
        // A connection opens the log at its first read. Do that now, because later on sockets may
        // have used up the process's file descriptors.
        connection.pragma_query_value(None, "schema_version", |_| Ok(()))?;
        let receiver = Arc::clone(&receiver);
        threads.push(JoinOnDrop::spawn("reader", move || {
            while let Some(job) = next_job(&receiver) {
                job(&connection);
            }
        }));
    }
    Ok((sender, threads))
}

/// The lock is released on return, so that another reader can wait while this one works.
fn next_job(receiver: &Mutex<mpsc::Receiver<ReadJob>>) -> Option<ReadJob> {
    let mut receiver = receiver.lock().unwrap_or_else(PoisonError::into_inner);
    receiver.blocking_recv()
}

impl SqliteStore {
    /// Runs `query` on a reader's thread.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> LedgerResult<T> {
        let stopped = || LedgerError::Store("a read was cut short".into());
        let (reply, replied) = oneshot::channel();
        let job: ReadJob = Box::new(move |db| {
            let _ = reply.send(query(db));
        });
        self.read_queue.send(job).await.map_err(|_| stopped())?;
        let result = replied.await.map_err(|_| stopped())?;
        Ok(result?)
    }

    /// As [`Self::read`], for several statements that must all see the same commit.
    pub(super) async fn read_consistently<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> LedgerResult<T> {
        self.read(move |db| {
            let _snapshot = db.unchecked_transaction()?;
            query(db)
        })
        .await
    }
}

/// Runs a cached statement, and decodes all its rows.
pub(super) fn query_all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    decode: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map(params, decode)?.collect()
}
