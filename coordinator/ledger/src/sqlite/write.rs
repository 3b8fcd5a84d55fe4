//! Group commit: one thread puts whatever is waiting, from all tasks, into one transaction.

use super::kinds;
use super::kinds::Tally;
use super::{Sqlite, Thread, log, marks, outbox, read, upkeep};
use crate::batch;
use crate::batch::{Linked, Pacer, QUEUE};
use crate::{
    Append, ChainId, Head, Hold, LedgerError, Listing, OwnerId, Position, Record, RowRef, Target,
};
use rusqlite::types::Value;
use rusqlite::{Connection, Transaction, TransactionBehavior, params, params_from_iter};
use tokio::sync::{mpsc, oneshot};

/// The chain's row, or why the append was refused.
type Written = Result<RowRef, LedgerError>;

pub(super) struct Job {
    write: Write,
    done: oneshot::Sender<Written>,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Write {
    Records(Linked),
    /// It is refused as fenced if it changes no row.
    Statement(&'static str, Vec<Value>),
    /// It runs after the commit that it comes with, and is refused as fenced if the log is in use.
    TruncateLog,
}

impl Sqlite {
    pub(crate) fn write(&self, write: Linked) -> impl Future<Output = Written> {
        self.submit(Write::Records(write))
    }

    pub(crate) async fn post(&self, to: Position, body: String) -> Result<(), LedgerError> {
        let sql = "INSERT INTO inbox (chain, body) SELECT key, ? FROM chains WHERE key = ? AND owner IS NOT NULL";
        self.execute(sql, vec![body.into(), to.row.key.into()])
            .await
            .map(drop)
    }

    /// Commits one statement, and says whether it changed anything.
    pub(super) async fn execute(
        &self,
        sql: &'static str,
        values: Vec<Value>,
    ) -> Result<bool, LedgerError> {
        self.attempt(Write::Statement(sql, values)).await
    }

    /// Says whether the log is empty now.
    pub(super) async fn truncate_log(&self) -> Result<bool, LedgerError> {
        self.attempt(Write::TruncateLog).await
    }

    async fn attempt(&self, write: Write) -> Result<bool, LedgerError> {
        match self.submit(write).await {
            Err(LedgerError::Fenced) => Ok(false),
            written => written.map(|_| true),
        }
    }

    async fn submit(&self, write: Write) -> Written {
        let stopped = || LedgerError::Store("the ledger's writer has stopped".into());
        let (done, written) = oneshot::channel();
        self.queue
            .send(Job { write, done })
            .await
            .map_err(|_| stopped())?;
        written.await.map_err(|_| stopped())?
    }
}

pub(super) fn spawn(mut connection: Connection) -> (mpsc::Sender<Job>, Thread) {
    let (queue, mut jobs) = mpsc::channel::<Job>(QUEUE);
    let thread = Thread::spawn("writer", move || {
        let mut pacer = Pacer::default();
        while let Some(first) = jobs.blocking_recv() {
            let (batch, is_full) = batch::fill(first, &mut jobs, |job| job.write.bytes());
            let (truncations, batch): (Vec<_>, Vec<_>) = batch
                .into_iter()
                .partition(|job| matches!(job.write, Write::TruncateLog));
            let outcomes = commit(&mut connection, &batch);
            let pause =
                pacer.pause_after(batch.iter().filter_map(|job| job.write.append()), is_full);
            for (job, outcome) in batch.into_iter().zip(outcomes) {
                let _ = job.done.send(outcome);
            }
            if !truncations.is_empty() {
                let outcome = log::truncate(&connection)
                    .map_err(LedgerError::from)
                    .and_then(done_or_fenced);
                truncations
                    .into_iter()
                    .for_each(|job| _ = job.done.send(outcome.clone()));
            }
            std::thread::sleep(pause);
        }
    });
    (queue, thread)
}

fn done_or_fenced(is_done: bool) -> Written {
    is_done.then(RowRef::default).ok_or(LedgerError::Fenced)
}

fn commit(connection: &mut Connection, batch: &[Job]) -> Vec<Written> {
    let all_failed = |error: rusqlite::Error| vec![Err(error.into()); batch.len()];
    let write = |transaction: &Transaction<'_>| {
        let mut tally = Tally::default();
        let outcomes = batch
            .iter()
            .map(|job| job.write.run(transaction, &mut tally))
            .collect::<Result<_, _>>()?;
        tally.save(transaction).map(|()| outcomes)
    };
    let written = match connection.transaction_with_behavior(TransactionBehavior::Immediate) {
        Err(error) => return all_failed(error),
        Ok(transaction) => match write(&transaction) {
            Ok(outcomes) => return transaction.commit().map_or_else(all_failed, |()| outcomes),
            Err(error) => error,
        },
    };
    // Nothing was committed. Trying each job alone lets the others through, and costs the usual case no savepoints.
    match batch {
        [_] => all_failed(written),
        _ => batch
            .chunks(1)
            .flat_map(|alone| commit(connection, alone))
            .collect(),
    }
}

impl Write {
    fn append(&self) -> Option<&Append> {
        if let Self::Records(write) = self {
            Some(&write.append)
        } else {
            None
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Records(write) => write.bytes(),
            Self::TruncateLog => 0,
            Self::Statement(_, values) => values
                .iter()
                .map(|value| {
                    if let Value::Text(text) = value {
                        text.len()
                    } else {
                        0
                    }
                })
                .sum(),
        }
    }

    /// The inner error is a refusal, which has written nothing and leaves the transaction sound.
    fn run(&self, db: &Transaction<'_>, tally: &mut Tally) -> rusqlite::Result<Written> {
        let &Linked {
            ref append,
            ref records,
            head,
            by: me,
            erases,
        } = match self {
            Self::Records(write) => write,
            Self::Statement(sql, values) => {
                let has_changed = db.prepare_cached(sql)?.execute(params_from_iter(values))? > 0;
                return Ok(done_or_fenced(has_changed));
            }
            Self::TruncateLog => return Ok(done_or_fenced(false)),
        };
        let written = match &append.target {
            Target::New(chain, listing, _) => add_chain(db, *chain, listing, append, head, me)?,
            Target::After(from) => move_head(db, from, append, head, me)?,
        };
        let Ok(row) = written else { return Ok(written) };
        tally.shift(
            if let Target::After(from) = &append.target {
                from.row.kind
            } else {
                None
            },
            row.kind,
        );
        let sql = "INSERT INTO records (chain, seq, at, hash, digest, salt, body, payload) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        for Record {
            seq,
            at,
            body,
            digest,
            payload,
            hash,
        } in records
        {
            let (salt, payload) = payload
                .as_ref()
                .map(|payload| (&payload.salt, &payload.content))
                .unzip();
            let digest = digest.map(|digest| digest.0);
            db.prepare_cached(sql)?.execute(params![
                row.key, seq, at.0, hash.0, digest, salt, body, payload
            ])?;
        }
        match (&append.target, records.last()) {
            (Target::New(.., Some(webhook)), _) => outbox::add_first(db, row.key, webhook)?,
            (Target::After(_), Some(last)) => outbox::rouse(db, row.key, last.at)?,
            _ => {}
        }
        marks::change(db, row.key, &append.marks)?;
        for letter in &append.consumed {
            db.prepare_cached("DELETE FROM inbox WHERE id = ?")?
                .execute([letter.0])?;
        }
        if append.hold == Hold::Released {
            db.prepare_cached("DELETE FROM inbox WHERE chain = ?")?
                .execute([row.key])?;
        }
        if erases {
            upkeep::wipe(db, row.key)?;
        }
        Ok(written)
    }
}

fn add_chain(
    db: &Transaction<'_>,
    ChainId(id): ChainId,
    listing: &Listing,
    append: &Append,
    Head { length, hash }: Head,
    me: OwnerId,
) -> rusqlite::Result<Written> {
    let kind = append
        .status
        .as_ref()
        .map(|status| kinds::first(db, listing, status.state))
        .transpose()?;
    let ((owner, wake), (updated, needs, spent)) = (append.hold.columns(me), append.columns());
    let (dedupe, content) = listing
        .dedupe
        .map(|dedupe| (dedupe.key, dedupe.content.0))
        .unzip();
    let sql = "INSERT INTO chains (id, length, head, epoch, owner, wake, context, dedupe, content, kind, updated, needs, spent) \
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (dedupe) DO NOTHING";
    let (id, context) = (id.as_bytes(), &listing.context);
    let values = params![
        id,
        length,
        hash.0,
        append.epoch,
        owner,
        wake,
        context,
        dedupe,
        content,
        kind,
        updated,
        needs,
        spent
    ];
    if db.prepare_cached(sql)?.execute(values)? == 1 {
        return Ok(Ok(RowRef {
            key: db.last_insert_rowid(),
            kind,
        }));
    }
    let (first, content) = read::by_dedupe_key(db, dedupe.unwrap_or_default())?;
    Ok(Err(LedgerError::Duplicate(first, content)))
}

fn move_head(
    db: &Transaction<'_>,
    from: &Position,
    append: &Append,
    Head { length, hash }: Head,
    me: OwnerId,
) -> rusqlite::Result<Written> {
    let kind = from
        .row
        .kind
        .zip(append.status.as_ref())
        .map(|(kind, status)| kinds::next(db, kind, status.state))
        .transpose()?;
    let ((owner, wake), (updated, needs, spent)) = (append.hold.columns(me), append.columns());
    let sql = "UPDATE chains SET length = ?, head = ?, epoch = ?, owner = ?, wake = ?, kind = ?, updated = ?, \
               needs = ?, spent = ? WHERE key = ? AND epoch = ? AND length = ?";
    let key = from.row.key;
    let values = params![
        length,
        hash.0,
        append.epoch,
        owner,
        wake,
        kind,
        updated,
        needs,
        spent,
        key,
        from.epoch,
        from.head.length
    ];
    let moved = db.prepare_cached(sql)?.execute(values)? == 1;
    Ok(if moved {
        Ok(RowRef { key, kind })
    } else {
        Err(LedgerError::Fenced)
    })
}
