//! Queries. A value that is out of range is read as a wrong value, so that verifying can name its place.

use super::statements::params;
use super::{Postgres, Shared};
use crate::{
    ChainId, Cursor, FOLLOWER_POLL, Fault, Head, LedgerError, Letter, LetterId, OwnerId,
    PAGE_BYTES, PAGE_ROWS, Parked, Payload, Position, Record, RowRef, Sealed,
};
use muster_base::{Digest, Moment};
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::{Mutex, oneshot};
use tokio_postgres::Row;

const POSITION: &str = "key, chains.id, length, head, epoch, owner, erased";

type Read<T> = Result<T, LedgerError>;

/// Those who wait for a chain to move. One query asks after all of them.
pub(super) type Watchers = Mutex<Vec<(Position, oneshot::Sender<()>)>>;

pub(super) fn text(row: &Row, column: usize) -> Option<String> {
    row.get::<_, Option<&[u8]>>(column)
        .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

pub(super) fn count(row: &Row, column: usize) -> u32 {
    row.get::<_, Option<i64>>(column)
        .and_then(|number| number.try_into().ok())
        .unwrap_or(0)
}

pub(super) fn chain(row: &Row, column: usize) -> ChainId {
    ChainId(row.get(column))
}

fn digest(row: &Row, column: usize) -> Option<Digest> {
    row.get::<_, Option<&[u8]>>(column)
        .map(|bytes| Digest(bytes.try_into().unwrap_or_default()))
}

fn position(row: &Row) -> Position {
    Position {
        row: RowRef {
            key: row.get(0),
            kind: None,
        },
        chain: chain(row, 1),
        head: Head {
            length: count(row, 2),
            hash: digest(row, 3).unwrap_or_default(),
        },
        epoch: count(row, 4),
        owner: row.get::<_, Option<i64>>(5).map(OwnerId),
        erased: row.get(6),
    }
}

fn letter(row: &Row) -> Letter {
    Letter {
        id: LetterId(row.get(7)),
        to: position(row),
        body: text(row, 8).unwrap_or_default(),
    }
}

/// The page of records after number `$2`. The sum needs only the sizes, so what is past the page is not fetched.
fn page(key: &str, length: &str) -> String {
    format!(
        "SELECT * FROM (SELECT seq, at, body, digest, hash, salt, payload, \
            sum(length(body) + coalesce(length(payload), 0)) OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before \
            FROM muster.records WHERE chain = {key} AND seq > $2 AND seq <= {length} ORDER BY seq LIMIT {PAGE_ROWS}) AS page \
         WHERE coalesce(before, 0) < {PAGE_BYTES}"
    )
}

/// `first` is the column at which the page's begin.
fn record(row: &Row, first: usize) -> Option<Record> {
    let salt = || row.get::<_, Option<Vec<u8>>>(first + 5).unwrap_or_default();
    Some(Record {
        seq: count(row, first),
        at: Moment(row.get::<_, Option<i64>>(first + 1)?),
        body: text(row, first + 2).unwrap_or_default(),
        digest: digest(row, first + 3),
        hash: digest(row, first + 4).unwrap_or_default(),
        payload: text(row, first + 6).map(|content| Payload {
            salt: salt(),
            content,
        }),
    })
}

impl Shared {
    /// Runs until it is dropped. A watcher is told by being dropped.
    pub(super) async fn watch_chains(self: Arc<Self>) {
        let mut waiting = Vec::new();
        loop {
            tokio::time::sleep(FOLLOWER_POLL).await;
            waiting.append(&mut *self.watchers.lock().await);
            waiting.retain(|(_, watcher)| !watcher.is_closed());
            if waiting.is_empty() {
                continue;
            }
            let keys: Vec<_> = waiting.iter().map(|(at, _)| at.row.key).collect();
            let sql = format!("SELECT {POSITION} FROM muster.chains WHERE key = ANY ($1)");
            let rows = self.ask(&sql, params![keys]).await.unwrap_or_default();
            let now: HashMap<_, _> = rows
                .iter()
                .map(position)
                .map(|at| (at.row.key, (at.head, at.owner)))
                .collect();
            waiting.retain(|(at, _)| now.get(&at.row.key) == Some(&(at.head, at.owner)));
        }
    }
}

impl Postgres {
    pub(crate) async fn wait_past(&self, position: Position) -> Read<()> {
        let (watcher, moved) = oneshot::channel();
        self.shared.watchers.lock().await.push((position, watcher));
        let _ = moved.await;
        Ok(())
    }

    pub(crate) async fn position(&self, chain: ChainId) -> Read<Option<Position>> {
        let sql = format!("SELECT {POSITION} FROM muster.chains WHERE id = $1");
        Ok(self
            .ask(&sql, params![chain.0])
            .await?
            .first()
            .map(position))
    }

    pub(crate) async fn chains_after(&self, last: Option<Position>) -> Read<Vec<Position>> {
        let sql = format!(
            "SELECT {POSITION} FROM muster.chains WHERE key > $1 ORDER BY key LIMIT {PAGE_ROWS}"
        );
        Ok(self
            .ask(&sql, params![last.map_or(-1, |last| last.row.key)])
            .await?
            .iter()
            .map(position)
            .collect())
    }

    pub(crate) async fn records(&self, of: Position, after: u32) -> Read<Vec<Record>> {
        let sql = page("$1", "$3") + " ORDER BY seq";
        let rows = self
            .ask(
                &sql,
                params![of.row.key, i64::from(after), i64::from(of.head.length)],
            )
            .await?;
        Ok(rows.iter().filter_map(|row| record(row, 0)).collect())
    }

    pub(crate) async fn news(
        &self,
        chain: ChainId,
        after: u32,
    ) -> Read<Option<(Position, Vec<Record>)>> {
        let page = page("chains.key", "chains.length");
        let sql = format!(
            "SELECT {POSITION}, page.* FROM muster.chains LEFT JOIN LATERAL ({page}) AS page ON true WHERE id = $1 ORDER BY seq"
        );
        let rows = self.ask(&sql, params![chain.0, i64::from(after)]).await?;
        Ok(rows.first().map(|first| {
            (
                position(first),
                rows.iter().filter_map(|row| record(row, 7)).collect(),
            )
        }))
    }

    pub(crate) async fn strays(&self, most: usize) -> Read<Vec<(Result<ChainId, i64>, u32)>> {
        let sql = "SELECT chain, id, min(seq) FROM muster.records LEFT JOIN muster.chains ON key = chain \
                   WHERE key IS NULL OR seq NOT BETWEEN 1 AND length GROUP BY chain, id LIMIT $1";
        let stray = |row: &Row| {
            (
                row.get::<_, Option<_>>(1).map(ChainId).ok_or(row.get(0)),
                count(row, 2),
            )
        };
        Ok(self
            .ask(sql, params![most as i64])
            .await?
            .iter()
            .map(stray)
            .collect())
    }

    pub(crate) async fn deduped(&self, key: [u8; 16]) -> Read<Option<(ChainId, Digest)>> {
        let rows = self
            .ask(
                "SELECT id, content FROM muster.chains WHERE dedupe = $1",
                params![&key[..]],
            )
            .await?;
        Ok(rows
            .first()
            .map(|row| (chain(row, 0), digest(row, 1).unwrap_or_default())))
    }

    pub(crate) async fn orphans(&self) -> Read<Vec<ChainId>> {
        let rows = self
            .ask(
                "SELECT id FROM muster.chains WHERE owner = 1 ORDER BY wake, key",
                &[],
            )
            .await?;
        Ok(rows.iter().map(|row| chain(row, 0)).collect())
    }

    pub(crate) async fn parked(
        &self,
        now: Moment,
        last: Option<Parked>,
        most: u32,
    ) -> Read<Vec<Parked>> {
        let sql = "SELECT id, wake, key FROM muster.chains WHERE owner = 0 AND wake <= $1 AND (wake, key) > ($2, $3) \
                   ORDER BY wake, key LIMIT $4";
        let Cursor(wake, key) = last.map_or(Cursor(i64::MIN, 0), |last| last.place);
        let rows = self
            .ask(sql, params![now.0, wake, key, i64::from(most)])
            .await?;
        Ok(rows
            .iter()
            .map(|row| Parked {
                chain: chain(row, 0),
                place: Cursor(row.get(1), row.get(2)),
            })
            .collect())
    }

    pub(crate) async fn letters_to(&self, to: Position) -> Read<Vec<Letter>> {
        let rows = self
            .ask(
                "SELECT id, body FROM muster.inbox WHERE chain = $1 ORDER BY id",
                params![to.row.key],
            )
            .await?;
        Ok(rows
            .iter()
            .map(|row| Letter {
                id: LetterId(row.get(0)),
                to,
                body: text(row, 1).unwrap_or_default(),
            })
            .collect())
    }

    pub(crate) async fn letters(&self, owner: OwnerId) -> Read<Vec<Letter>> {
        // The limit makes it go from the inbox, which is nearly empty, whatever the statistics say.
        let sql = format!(
            "SELECT {POSITION}, inbox.id, body FROM muster.inbox, \
             LATERAL (SELECT * FROM muster.chains WHERE key = chain LIMIT 1) AS chains WHERE owner = $1 ORDER BY inbox.id"
        );
        Ok(self
            .ask(&sql, params![owner.0])
            .await?
            .iter()
            .map(letter)
            .collect())
    }

    pub(crate) async fn inbox(&self) -> Read<Vec<Letter>> {
        let sql = format!(
            "SELECT {POSITION}, inbox.id, body FROM muster.inbox JOIN muster.chains ON key = chain"
        );
        Ok(self.ask(&sql, &[]).await?.iter().map(letter).collect())
    }

    pub(crate) async fn unsettled(&self) -> Read<Vec<Position>> {
        let sql = format!("SELECT {POSITION} FROM muster.chains WHERE owner IS NOT NULL");
        Ok(self.ask(&sql, &[]).await?.iter().map(position).collect())
    }

    pub(crate) async fn set_aside(&self, at: Position, needs: u8) -> Read<bool> {
        let sql = "UPDATE muster.chains SET owner = -1, wake = NULL, needs = $1 WHERE key = $2 AND owner = $3 RETURNING key";
        let owner = at.owner.map(|owner| owner.0);
        Ok(!self
            .ask(sql, params![i64::from(needs), at.row.key, owner])
            .await?
            .is_empty())
    }

    pub(crate) async fn take_back_set_aside(&self) -> Read<()> {
        self.ask("UPDATE muster.chains SET owner = 1 WHERE owner = -1", &[])
            .await
            .map(drop)
    }

    pub(crate) async fn older_than(&self, time: Moment, most: u32) -> Read<Vec<Position>> {
        let sql = format!(
            "SELECT {POSITION} FROM (SELECT DISTINCT caller, plan, state FROM muster.tallies) AS kind, \
             LATERAL (SELECT * FROM muster.chains WHERE (caller, plan, state) = (kind.caller, kind.plan, kind.state) \
                      AND updated < $1 AND owner IS NULL ORDER BY updated LIMIT $2) AS chains LIMIT $2"
        );
        Ok(self
            .ask(&sql, params![time.0, i64::from(most)])
            .await?
            .iter()
            .map(position)
            .collect())
    }

    pub(crate) async fn hold_against(&self, sealed: Vec<Sealed>) -> Read<Vec<Fault>> {
        let sql = "SELECT (SELECT length FROM muster.chains WHERE id = task), \
                          (SELECT hash FROM muster.chains JOIN muster.records ON chain = key WHERE id = task AND seq = number) \
                   FROM unnest($1, $2) WITH ORDINALITY AS sealed (task, number, place) ORDER BY place";
        let (tasks, lengths): (Vec<_>, Vec<_>) = sealed
            .iter()
            .map(|one| (one.task.0, i64::from(one.length)))
            .unzip();
        let rows = self.ask(sql, params![tasks, lengths]).await?;
        let fault = |(one, row): (&Sealed, &Row)| {
            one.fault(
                row.get::<_, Option<i64>>(0).map(|_| count(row, 0)),
                digest(row, 1),
            )
        };
        Ok(sealed.iter().zip(&rows).filter_map(fault).collect())
    }
}
