//! Group commit: one task puts whatever is waiting into one statement, and repeats that until it knows what came of it.

use super::Postgres;
use super::change::Change;
use super::connect::Pool;
use super::statements::{Failed, ask, params};
use crate::batch;
use crate::batch::{Linked, Pacer};
use crate::lease::Source;
use crate::{Lease, LedgerError, OwnerId, Position, Record, RowRef, Target};
use muster_base::{Digest, to_json};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(20);
/// An idle node commits an empty batch this often, so that it offers to take tasks only while it can commit.
const IDLE_COMMIT: Duration = Duration::from_secs(4);
const RETRY: Duration = Duration::from_millis(200);
/// In a batch of this size, the fixed cost of a commit is a small part of the whole.
const WORTHWHILE: usize = 32;
const MOST_PAUSES: u64 = 4;

pub(super) struct Job {
    write: Linked,
    /// The chain's key, unless the append was refused.
    done: oneshot::Sender<Result<Option<i64>, LedgerError>>,
}

/// All nodes lock rows in this order, and so do not deadlock.
fn lock_order(write: &Linked) -> (i64, Option<[u8; 16]>) {
    match &write.append.target {
        Target::After(from) => (from.row.key, None),
        Target::New(_, listing, _) => (i64::MAX, listing.dedupe.map(|dedupe| dedupe.key)),
    }
}

fn given_up() -> LedgerError {
    LedgerError::Store("this node has lost its lease on the database, or is leaving".into())
}

impl Postgres {
    pub(crate) async fn write(&self, write: Linked) -> Result<RowRef, LedgerError> {
        let ((done, written), (_, dedupe)) = (oneshot::channel(), lock_order(&write));
        self.queue
            .send(Job { write, done })
            .await
            .map_err(|_| given_up())?;
        match (written.await.map_err(|_| given_up())??, dedupe) {
            (Some(key), _) => Ok(RowRef { key, kind: None }),
            (None, None) => Err(LedgerError::Fenced),
            (None, Some(key)) => {
                let first = self.deduped(key).await?;
                Err(first.map_or(LedgerError::Fenced, |(first, content)| {
                    LedgerError::Duplicate(first, content)
                }))
            }
        }
    }

    pub(crate) async fn post(&self, to: Position, body: String) -> Result<(), LedgerError> {
        // The lock keeps a letter from slipping in behind the commit that settles its task.
        let sql = "INSERT INTO muster.inbox (chain, body) \
                   SELECT key, $2 FROM muster.chains WHERE key = $1 AND owner IS NOT NULL FOR SHARE";
        self.ask(sql, params![to.row.key, body.as_bytes()])
            .await
            .map(drop)
    }
}

struct Writer {
    pool: Pool,
    lease: Arc<Lease>,
    batches: i64,
}

/// Runs until it is dropped. A job that is dropped unanswered was one of a tenure that has ended.
pub(super) async fn run(pool: Pool, lease: Arc<Lease>, mut jobs: mpsc::Receiver<Job>) {
    let (mut writer, mut pacer) = (
        Writer {
            pool,
            lease,
            batches: 0,
        },
        Pacer::default(),
    );
    loop {
        let (mut batch, is_full) = match timeout(IDLE_COMMIT, jobs.recv()).await {
            Ok(Some(first)) => batch::fill(first, &mut jobs, |job| job.write.bytes()),
            Ok(None) => return,
            Err(_) if writer.lease.is_serving() => (Vec::new(), false),
            Err(_) => continue,
        };
        let pause = pacer.pause_after(batch.iter().map(|job| &job.write.append), is_full);
        let tenure = writer.lease.tenure();
        batch.retain(|job| job.write.by == tenure.owner);
        batch.sort_by_key(|job| lock_order(&job.write));
        tenure
            .ended
            .run_until_cancelled(writer.commit(tenure.owner, batch))
            .await;
        writer.lease.report(Source::Commit, None);
        // A pause for each node, so that together they commit about as often as one would.
        for _ in 0..if pause.is_zero() {
            0
        } else {
            MOST_PAUSES.min(writer.lease.peers())
        } {
            sleep(pause).await;
            if jobs.len() >= WORTHWHILE {
                break;
            }
        }
    }
}

impl Writer {
    async fn commit(&mut self, me: OwnerId, batch: Vec<Job>) {
        let mut parts = vec![batch];
        while let Some(mut batch) = parts.pop() {
            self.lease.note_commit(true);
            let outcome = self.insist(me, &batch).await;
            self.lease.note_commit(false);
            match outcome {
                Ok(keys) => batch
                    .into_iter()
                    .zip(keys)
                    .for_each(|(job, key)| drop(job.done.send(Ok(key)))),
                // Nothing was committed. Trying each job alone lets the others through.
                Err(_) if batch.len() > 1 => {
                    parts.extend(batch.into_iter().rev().map(|job| vec![job]))
                }
                Err(failed) => drop(batch.pop().map(|job| job.done.send(Err(failed.into())))),
            }
        }
    }

    /// An outage only delays a commit, so that what its tasks have heard in the meantime is not lost.
    async fn insist(&mut self, me: OwnerId, batch: &[Job]) -> Result<Vec<Option<i64>>, Failed> {
        self.batches += 1;
        let changes = to_json(
            &batch
                .iter()
                .map(|job| Change::of(&job.write))
                .collect::<Vec<_>>(),
        );
        let records = || {
            (1i64..)
                .zip(batch)
                .flat_map(|(place, job)| job.write.records.iter().map(move |one| (place, one)))
        };
        let numbers =
            |of: fn(&Record) -> i64| records().map(|(_, one)| of(one)).collect::<Vec<_>>();
        let bytes = |of: fn(&Record) -> Option<&[u8]>| {
            records().map(|(_, one)| of(one)).collect::<Vec<_>>()
        };
        let (changes, places) = (
            changes.as_str(),
            records().map(|(place, _)| place).collect::<Vec<_>>(),
        );
        let (seqs, ats) = (numbers(|one| one.seq.into()), numbers(|one| one.at.0));
        let [hashes, digests, salts, bodies, payloads] = [
            bytes(|one| Some(&one.hash.0)),
            bytes(|one| one.digest.as_ref().map(|Digest(bytes)| &bytes[..])),
            bytes(|one| one.payload.as_ref().map(|payload| &payload.salt[..])),
            bytes(|one| Some(one.body.as_bytes())),
            bytes(|one| {
                one.payload
                    .as_ref()
                    .map(|payload| payload.content.as_bytes())
            }),
        ];
        let params = params![
            me.0,
            self.batches,
            changes,
            places,
            seqs,
            ats,
            hashes,
            digests,
            salts,
            bodies,
            payloads
        ];
        loop {
            self.lease.renewal().await;
            let sql = "SELECT muster.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
            // If the lease lapses meanwhile, this connection may be to a server that has been replaced.
            let answer = tokio::select! {
                answer = timeout(PATIENCE, ask(&self.pool, sql, params)) => answer.ok(),
                () = self.lease.lapse() => None,
            };
            match answer.unwrap_or_else(|| Err(Failed::because("it does not answer a commit"))) {
                Ok(rows) => return Ok(rows[0].get::<_, Option<_>>(0).unwrap_or_default()),
                Err(failed) if failed.is_final => return Err(failed),
                Err(failed) => self.lease.report(Source::Commit, Some(failed.into())),
            }
            sleep(RETRY).await;
        }
    }
}
