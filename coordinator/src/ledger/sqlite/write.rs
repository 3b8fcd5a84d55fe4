//! Group commit: one thread puts whatever is waiting, from all tasks, into one transaction.

use super::{Ledger, read};
use crate::ledger::{Append, ChainId, Head, LedgerError, OwnerId, Position, Record, Target};
use rusqlite::{Connection, Transaction, TransactionBehavior, params};
use tokio::sync::{mpsc, oneshot};

const QUEUE: usize = 4096;
const MAX_BATCH_JOBS: usize = 512;
const MAX_BATCH_BYTES: usize = 8 << 20;

/// The chain's key, or why the append was refused.
type Written = Result<i64, LedgerError>;

pub(super) struct Job {
    write: Write,
    done: oneshot::Sender<Written>,
}

enum Write {
    Events(Append, Vec<Record>, Head),
    Letter(Position, String),
}

/// Waits, when dropped, for the writer to close its connection.
pub(super) struct Thread(Option<std::thread::JoinHandle<()>>);

impl Drop for Thread {
    fn drop(&mut self) {
        self.0.take().map(std::thread::JoinHandle::join);
    }
}

impl Ledger {
    pub(crate) async fn append(&self, mut append: Append) -> Result<Position, LedgerError> {
        let (chain, mut head) = match &append.target {
            Target::New(chain, _) => (*chain, Head::default()),
            Target::After(position) => (position.chain, position.head),
        };
        // Hashing is done here, so that the one writer does nothing but write.
        let records = append.drafts.drain(..).map(|draft| head.link(chain, draft)).collect();
        let (epoch, owner) = (append.epoch, append.owned.then_some(self.me()));
        let key = self.submit(Write::Events(append, records, head)).await?;
        Ok(Position { chain, head, epoch, owner, key })
    }

    /// Leaves a letter for the chain's owner. One for a settled task is dropped.
    pub(crate) async fn post(&self, to: Position, body: String) -> Result<(), LedgerError> {
        self.submit(Write::Letter(to, body)).await.map(drop)
    }

    async fn submit(&self, write: Write) -> Written {
        let stopped = || LedgerError::Store("the ledger's writer has stopped".into());
        let (done, written) = oneshot::channel();
        self.queue.send(Job { write, done }).await.map_err(|_| stopped())?;
        written.await.map_err(|_| stopped())?
    }
}

pub(super) fn spawn(mut connection: Connection, me: OwnerId) -> std::io::Result<(mpsc::Sender<Job>, Thread)> {
    let (queue, mut jobs) = mpsc::channel::<Job>(QUEUE);
    let thread = std::thread::Builder::new().name("ledger".into()).spawn(move || {
        while let Some(first) = jobs.blocking_recv() {
            let mut bytes = first.write.bytes();
            let mut batch = vec![first];
            while batch.len() < MAX_BATCH_JOBS
                && bytes < MAX_BATCH_BYTES
                && let Ok(next) = jobs.try_recv()
            {
                bytes += next.write.bytes();
                batch.push(next);
            }
            let outcomes = commit(&mut connection, &batch, me);
            for (job, outcome) in batch.into_iter().zip(outcomes) {
                let _ = job.done.send(outcome);
            }
        }
    })?;
    Ok((queue, Thread(Some(thread))))
}

fn commit(connection: &mut Connection, batch: &[Job], me: OwnerId) -> Vec<Written> {
    let all_failed = |error: rusqlite::Error| vec![Err(error.into()); batch.len()];
    let written = match connection.transaction_with_behavior(TransactionBehavior::Immediate) {
        Err(error) => return all_failed(error),
        Ok(transaction) => match batch.iter().map(|job| job.write.run(&transaction, me)).collect() {
            Ok(outcomes) => return transaction.commit().map_or_else(all_failed, |()| outcomes),
            Err(error) => error,
        },
    };
    // Nothing was committed. Trying each job alone lets the others through, and costs the usual case no savepoints.
    match batch {
        [_] => all_failed(written),
        _ => batch.chunks(1).flat_map(|alone| commit(connection, alone, me)).collect(),
    }
}

impl Write {
    fn bytes(&self) -> usize {
        let size =
            |record: &Record| record.body.len() + record.payload.as_ref().map_or(0, |payload| payload.content.len());
        match self {
            Self::Events(_, records, _) => records.iter().map(size).sum(),
            Self::Letter(_, body) => body.len(),
        }
    }

    /// The inner error is a refusal, which has written nothing and leaves the transaction sound.
    fn run(&self, transaction: &Transaction<'_>, me: OwnerId) -> rusqlite::Result<Written> {
        match self {
            Self::Letter(to, body) => {
                let sql =
                    "INSERT INTO inbox (chain, body) SELECT key, ? FROM chains WHERE key = ? AND owner IS NOT NULL";
                transaction.execute(sql, params![body, to.key]).map(|_| Ok(to.key))
            }
            Self::Events(append, records, head) => {
                let written = move_head(transaction, append, *head, me)?;
                if let Ok(key) = written {
                    insert(transaction, key, records)?;
                    for letter in &append.consumed {
                        transaction.prepare_cached("DELETE FROM inbox WHERE id = ?")?.execute([letter.0])?;
                    }
                    if !append.owned {
                        transaction.prepare_cached("DELETE FROM inbox WHERE chain = ?")?.execute([key])?;
                    }
                }
                Ok(written)
            }
        }
    }
}

fn move_head(transaction: &Transaction<'_>, append: &Append, head: Head, me: OwnerId) -> rusqlite::Result<Written> {
    let owner = append.owned.then_some(me.0);
    let (state, updated) = append.status.map(|(state, updated)| (state, updated.0)).unzip();
    match &append.target {
        Target::After(from) => {
            let sql = "UPDATE chains SET length = ?, head = ?, epoch = ?, owner = ?, state = ?, updated = ? \
                       WHERE key = ? AND epoch = ? AND length = ?";
            let values = params![
                head.length,
                head.hash.0,
                append.epoch,
                owner,
                state,
                updated,
                from.key,
                from.epoch,
                from.head.length
            ];
            let moved = transaction.prepare_cached(sql)?.execute(values)? == 1;
            Ok(if moved { Ok(from.key) } else { Err(LedgerError::Fenced) })
        }
        Target::New(ChainId(id), listing) => {
            let sql = "INSERT INTO chains (id, length, head, epoch, owner, caller, plan, context, dedupe, content, state, updated) \
                       VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (dedupe) DO NOTHING";
            let (dedupe, content) = listing.dedupe.map(|dedupe| (dedupe.key, dedupe.content.0)).unzip();
            let (caller, plan, context) = (&listing.caller, &listing.plan, &listing.context);
            let values = params![
                id.as_bytes(),
                head.length,
                head.hash.0,
                append.epoch,
                owner,
                caller,
                plan,
                context,
                dedupe,
                content,
                state,
                updated
            ];
            if transaction.prepare_cached(sql)?.execute(values)? == 1 {
                return Ok(Ok(transaction.last_insert_rowid()));
            }
            let (first, content) = read::by_dedupe_key(transaction, dedupe.unwrap_or_default())?;
            Ok(Err(LedgerError::Duplicate(first, content)))
        }
    }
}

fn insert(transaction: &Transaction<'_>, key: i64, records: &[Record]) -> rusqlite::Result<()> {
    let mut payloads = transaction.prepare_cached("INSERT INTO payloads (salt, content) VALUES (?, ?)")?;
    let mut events = transaction.prepare_cached(
        "INSERT INTO events (chain, seq, at, body, payload, digest, hash) VALUES (?, ?, ?, ?, ?, ?, ?)",
    )?;
    for record in records {
        let payload = record
            .payload
            .as_ref()
            .map(|payload| payloads.insert(params![payload.salt, payload.content]))
            .transpose()?;
        let digest = record.digest.map(|digest| digest.0);
        events.execute(params![key, record.seq, record.at.0, record.body, payload, digest, record.hash.0])?;
    }
    Ok(())
}
