//! Group commit on SQLite: one thread puts all waiting writes into one transaction.
//!
//! `batch.rs` describes the part that both stores share. Here every write of the process goes
//! through the one writer, not only appends, so its connections never compete for the write lock.
//!
//! # Who calls what
//!
//! [`SqliteStore::write`], [`SqliteStore::execute`] and [`SqliteStore::truncate_log`] each queue a
//! job and wait for the reply. The writer's thread repeats these steps:
//!
//! 1. Take a batch from the queue.
//! 2. Run its jobs in order in one transaction, and commit. `append.rs` has an append's statements.
//! 3. Reply to each job.
//! 4. Truncate the log if a job asked for that, which cannot be done within a transaction.
//! 5. Pause for as long as the pacer says.
//!
//! # What must hold
//!
//! - A *refusal*, such as a fenced append, is found before the job has changed any chain. So the
//!   transaction goes on with the other jobs.
//! - An SQL *error* in a job rolls the whole transaction back, and then each job is tried in a
//!   transaction of its own. That way the usual case pays for no savepoints.
//! - If the transaction cannot begin or commit, all its jobs fail. The writer does not try again.
//! - Once a job is queued it runs, even if its caller has stopped waiting.

use super::kinds::KindDeltas;
use super::{JoinOnDrop, SqliteStore, append, log};
use crate::batch::{self, CommitBatch, CommitPacer, HashedAppend, QUEUE_CAPACITY};
use crate::{Append, LedgerError, LedgerResult, Written};
use rusqlite::types::Value;
use rusqlite::{Connection, Transaction, TransactionBehavior, params_from_iter};
use tokio::sync::{mpsc, oneshot};

/// The reply to a job: for an append, what was written. Other jobs use the same type, through
/// [`reply_from_bool`].
pub(super) type WriteReply = LedgerResult<Written>;

pub(super) struct WriteJob {
    operation: WriteOperation,
    reply: oneshot::Sender<WriteReply>,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum WriteOperation {
    Append(HashedAppend),
    Statement {
        sql: &'static str,
        values: Vec<Value>,
    },
    /// Statements that depend on each other's results.
    Function {
        work: WriterFunction,
        bytes: usize,
    },
    TruncateLog,
}

type WriterFunction = Box<dyn Fn(&Connection) -> rusqlite::Result<()> + Send>;

impl SqliteStore {
    pub(crate) fn write(&self, hashed: HashedAppend) -> impl Future<Output = WriteReply> {
        self.submit(WriteOperation::Append(hashed))
    }

    /// Commits one statement. Returns whether it changed any row.
    pub(super) async fn execute(
        &self,
        sql: &'static str,
        values: Vec<Value>,
    ) -> LedgerResult<bool> {
        bool_from_reply(self.submit(WriteOperation::Statement { sql, values }).await)
    }

    /// Runs `work` in the writer's transaction, and returns its result after the commit. It runs
    /// again if that transaction is rolled back. `bytes` is about how much it writes.
    pub(super) async fn run_in_writer<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> LedgerResult<T> {
        let (sender, results) = std::sync::mpsc::channel();
        let work: WriterFunction = Box::new(move |db| {
            let _ = sender.send(work(db)?);
            Ok(())
        });
        self.submit(WriteOperation::Function { work, bytes })
            .await?;
        let committed = results.try_iter().last();
        Ok(committed.expect("a job that is committed has run"))
    }

    /// Empties the write-ahead log. Returns false if the log was in use.
    pub(super) async fn truncate_log(&self) -> LedgerResult<bool> {
        bool_from_reply(self.submit(WriteOperation::TruncateLog).await)
    }

    async fn submit(&self, operation: WriteOperation) -> WriteReply {
        let stopped = || LedgerError::Store("the ledger's writer has stopped".into());
        let (reply, replied) = oneshot::channel();
        self.write_queue
            .send(WriteJob { operation, reply })
            .await
            .map_err(|_| stopped())?;
        replied.await.map_err(|_| stopped())?
    }
}

/// The reply to a job that is not an append. `Fenced` stands for "it had no effect".
fn reply_from_bool(had_effect: bool) -> WriteReply {
    if had_effect {
        Ok(Written::default())
    } else {
        Err(LedgerError::Fenced)
    }
}

fn bool_from_reply(reply: WriteReply) -> LedgerResult<bool> {
    match reply {
        Ok(_) => Ok(true),
        Err(LedgerError::Fenced) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Starts the writer. It stops when the queue's sender is dropped and the queue is empty.
pub(super) fn spawn(connection: Connection) -> (mpsc::Sender<WriteJob>, JoinOnDrop) {
    let (sender, receiver) = mpsc::channel(QUEUE_CAPACITY);
    let thread = JoinOnDrop::spawn("writer", move || run(connection, receiver));
    (sender, thread)
}

fn run(mut connection: Connection, mut queue: mpsc::Receiver<WriteJob>) {
    let mut pacer = CommitPacer::default();
    while let Some(first) = queue.blocking_recv() {
        let CommitBatch { jobs, end } =
            batch::fill(first, &mut queue, |job| job.operation.size_in_bytes());
        let (truncations, writes): (Vec<_>, Vec<_>) = jobs
            .into_iter()
            .partition(|job| matches!(job.operation, WriteOperation::TruncateLog));

        let replies = commit(&mut connection, &writes);
        let appends = writes.iter().filter_map(|job| job.operation.as_append());
        let pause = pacer.record_batch(appends, end);
        for (job, reply) in writes.into_iter().zip(replies) {
            let _ = job.reply.send(reply);
        }

        if !truncations.is_empty() {
            let reply = match log::truncate(&connection) {
                Ok(is_truncated) => reply_from_bool(is_truncated),
                Err(error) => Err(error.into()),
            };
            for job in truncations {
                let _ = job.reply.send(reply.clone());
            }
        }
        std::thread::sleep(pause);
    }
}

/// Returns a reply for each job, in order.
fn commit(connection: &mut Connection, jobs: &[WriteJob]) -> Vec<WriteReply> {
    let fail_all = |error: rusqlite::Error| vec![Err(error.into()); jobs.len()];
    let transaction = match connection.transaction_with_behavior(TransactionBehavior::Immediate) {
        Ok(transaction) => transaction,
        Err(error) => return fail_all(error),
    };
    match run_jobs(&transaction, jobs) {
        Ok(replies) => match transaction.commit() {
            Ok(()) => replies,
            Err(error) => fail_all(error),
        },
        Err(error) if jobs.len() == 1 => fail_all(error),
        Err(_) => {
            // Roll back, and try each job alone, so that only the one at fault fails.
            drop(transaction);
            let mut replies = Vec::with_capacity(jobs.len());
            for alone in jobs.chunks(1) {
                replies.extend(commit(connection, alone));
            }
            replies
        }
    }
}

fn run_jobs(db: &Transaction<'_>, jobs: &[WriteJob]) -> rusqlite::Result<Vec<WriteReply>> {
    let mut deltas = KindDeltas::default();
    let mut replies = Vec::with_capacity(jobs.len());
    for job in jobs {
        replies.push(job.operation.run(db, &mut deltas)?);
    }
    deltas.save(db)?;
    Ok(replies)
}

impl WriteOperation {
    fn as_append(&self) -> Option<&Append> {
        match self {
            Self::Append(hashed) => Some(&hashed.append),
            Self::Statement { .. } | Self::Function { .. } | Self::TruncateLog => None,
        }
    }

    fn size_in_bytes(&self) -> usize {
        let text_bytes = |value: &Value| match value {
            Value::Text(text) => text.len(),
            _ => 0,
        };
        match self {
            Self::Append(hashed) => hashed.size_in_bytes(),
            Self::Statement { values, .. } => values.iter().map(text_bytes).sum(),
            Self::Function { bytes, .. } => *bytes,
            Self::TruncateLog => 0,
        }
    }

    /// After the outer error the transaction must be rolled back. The inner error is a refusal.
    fn run(&self, db: &Transaction<'_>, deltas: &mut KindDeltas) -> rusqlite::Result<WriteReply> {
        match self {
            Self::Append(hashed) => append::write(db, hashed, deltas),
            Self::Statement { sql, values } => {
                let changed_rows = db.prepare_cached(sql)?.execute(params_from_iter(values))?;
                Ok(reply_from_bool(changed_rows > 0))
            }
            Self::Function { work, .. } => work(db).map(|()| reply_from_bool(true)),
            // The writer takes these out of the batch before it begins the transaction.
            Self::TruncateLog => Ok(reply_from_bool(false)),
        }
    }
}
