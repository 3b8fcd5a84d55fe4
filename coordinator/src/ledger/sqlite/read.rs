//! Queries. A value of the wrong type or length is read as a wrong value, so that verifying can name its place.

use super::Ledger;
use crate::base::{Digest, Moment};
use crate::ledger::chain::Payload;
use crate::ledger::{
    ChainId, Cursor, Filter, Head, LedgerError, Letter, LetterId, Listed, OwnerId, Page, Position, Record,
};
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Row, params, params_from_iter};
use uuid::Uuid;

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 8 << 20;
const POSITION: &str = "SELECT key, id, length, head, epoch, owner FROM chains";

type Read<T> = Result<T, LedgerError>;

fn bytes<'a>(row: &'a Row<'_>, column: usize) -> Option<&'a [u8]> {
    row.get_ref_unwrap(column).as_bytes_or_null().unwrap_or(Some(&[]))
}

fn text(row: &Row<'_>, column: usize) -> Option<String> {
    bytes(row, column).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

fn digest(row: &Row<'_>, column: usize) -> Option<Digest> {
    bytes(row, column).map(|bytes| Digest(bytes.try_into().unwrap_or_default()))
}

fn chain(row: &Row<'_>, column: usize) -> ChainId {
    ChainId(Uuid::from_slice(bytes(row, column).unwrap_or_default()).unwrap_or(Uuid::max()))
}

fn position(row: &Row<'_>) -> rusqlite::Result<Position> {
    Ok(Position {
        key: row.get(0)?,
        chain: chain(row, 1),
        head: Head { length: row.get(2).unwrap_or(0), hash: digest(row, 3).unwrap_or_default() },
        epoch: row.get(4).unwrap_or(0),
        owner: row.get::<_, Option<i64>>(5)?.map(OwnerId),
    })
}

pub(super) fn by_dedupe_key(connection: &Connection, key: [u8; 16]) -> rusqlite::Result<(ChainId, Digest)> {
    let mut query = connection.prepare_cached("SELECT id, content FROM chains WHERE dedupe = ?")?;
    query.query_row([key], |row| Ok((chain(row, 0), digest(row, 1).unwrap_or_default())))
}

impl Ledger {
    pub(crate) async fn position(&self, chain: ChainId) -> Read<Option<Position>> {
        let sql = format!("{POSITION} WHERE id = ?");
        self.read(move |db| db.prepare_cached(&sql)?.query_row([chain.0.as_bytes()], position).optional()).await
    }

    /// The next page of all chains, oldest first. The registry's is the very first.
    pub(crate) async fn chains_after(&self, last: Option<Position>) -> Read<Vec<Position>> {
        let sql = format!("{POSITION} WHERE key > ? ORDER BY key LIMIT {PAGE_ROWS}");
        self.read(move |db| db.prepare_cached(&sql)?.query_map([last.map_or(-1, |last| last.key)], position)?.collect())
            .await
    }

    /// The next page of a chain's events after number `after`, as far as `of`. It is empty when there are no more.
    pub(crate) async fn records(&self, of: Position, after: u32) -> Read<Vec<Record>> {
        self.read(move |db| {
            let mut query = db.prepare_cached(
                "SELECT seq, at, body, digest, hash, salt, content FROM events LEFT JOIN payloads ON payloads.id = payload \
                 WHERE chain = ? AND seq > ? AND seq <= ? ORDER BY seq",
            )?;
            let mut rows = query.query(params![of.key, after, of.head.length])?;
            let (mut records, mut size) = (Vec::new(), 0);
            while records.len() < PAGE_ROWS
                && size < PAGE_BYTES
                && let Some(row) = rows.next()?
            {
                let payload = text(row, 6).map(|content| Payload { salt: bytes(row, 5).unwrap_or_default().into(), content });
                size += payload.as_ref().map_or(0, |payload| payload.content.len());
                records.push(Record {
                    seq: row.get(0).unwrap_or(u32::MAX),
                    at: Moment(row.get(1).unwrap_or(0)),
                    body: text(row, 2).unwrap_or_default(),
                    digest: digest(row, 3),
                    hash: digest(row, 4).unwrap_or_default(),
                    payload,
                });
            }
            Ok(records)
        })
        .await
    }

    /// For each chain that has events beyond its length, or has lost its row: its name, and the first such event.
    pub(crate) async fn strays(&self, most: usize) -> Read<Vec<(String, u32)>> {
        self.read(move |db| {
            let sql = "SELECT chain, id, min(seq) FROM events LEFT JOIN chains ON key = chain \
                       WHERE key IS NULL OR seq NOT BETWEEN 1 AND length GROUP BY chain LIMIT ?";
            let stray = |row: &Row<'_>| {
                let name = match bytes(row, 1) {
                    Some(_) => chain(row, 1).to_string(),
                    None => format!("(chain {}, whose row is gone)", row.get(0).unwrap_or(0i64)),
                };
                Ok((name, row.get(2).unwrap_or(0)))
            };
            db.prepare(sql)?.query_map([most as i64], stray)?.collect()
        })
        .await
    }

    /// The task that a dedupe key made, and the digest of what it was asked.
    pub(crate) async fn deduped(&self, key: [u8; 16]) -> Read<Option<(ChainId, Digest)>> {
        self.read(move |db| by_dedupe_key(db, key).optional()).await
    }

    /// Everyone, alive or dead, who has an unsettled task.
    pub(crate) async fn owners(&self) -> Read<Vec<OwnerId>> {
        let sql = "SELECT DISTINCT owner FROM chains WHERE owner IS NOT NULL";
        self.read(|db| db.prepare_cached(sql)?.query_map([], |row| row.get(0).map(OwnerId))?.collect()).await
    }

    pub(crate) async fn owned_by(&self, owner: OwnerId) -> Read<Vec<ChainId>> {
        let sql = "SELECT id FROM chains WHERE owner = ?";
        self.read(move |db| db.prepare_cached(sql)?.query_map([owner.0], |row| Ok(chain(row, 0)))?.collect()).await
    }

    /// Every waiting letter, oldest first.
    pub(crate) async fn letters(&self) -> Read<Vec<Letter>> {
        let sql = "SELECT inbox.id, chains.id, body FROM inbox CROSS JOIN chains ON key = chain ORDER BY inbox.id";
        let letter = |row: &Row<'_>| Ok(Letter { id: LetterId(row.get(0)?), chain: chain(row, 1), body: row.get(2)? });
        self.read(move |db| db.prepare_cached(sql)?.query_map([], letter)?.collect()).await
    }

    pub(crate) async fn list(&self, filter: Filter, after: Option<Cursor>, size: u32) -> Read<Page> {
        let (mut clauses, mut values) = ("key > 0".to_owned(), Vec::<Value>::new());
        for (column, value) in [("caller", filter.caller), ("plan", filter.plan), ("state", filter.state)] {
            if let Some(value) = value {
                clauses += &format!(" AND {column} = ?");
                values.push(value.into());
            }
        }
        if let Some(context) = filter.context {
            clauses += " AND key IN (SELECT key FROM chains WHERE context = ? OR id = ? AND context IS NULL)";
            let as_id = context.parse::<Uuid>().ok().filter(|id| id.to_string() == context).map(Vec::from);
            values.extend([context.into(), as_id.into()]);
        }
        if let Some(since) = filter.updated_since {
            clauses += " AND updated >= ?";
            values.push(since.0.into());
        }
        self.read(move |db| {
            let count = format!("SELECT count(*) FROM chains WHERE {clauses}");
            let total = db.prepare_cached(&count)?.query_row(params_from_iter(&values), |row| row.get(0))?;
            let Cursor(updated, key) = after.unwrap_or(Cursor(i64::MAX, 0));
            values.extend([updated.into(), key.into(), (i64::from(size) + 1).into()]);
            let mut query = db.prepare_cached(&format!(
                "SELECT key, id, caller, plan, context, state, updated, owner IS NULL FROM chains \
                 WHERE {clauses} AND (updated, key) < (?, ?) ORDER BY updated DESC, key DESC LIMIT ?"
            ))?;
            let mut rows = query.query_map(params_from_iter(&values), listed)?.collect::<Result<Vec<_>, _>>()?;
            let more = rows.len() > size as usize;
            rows.truncate(size as usize);
            let next = rows.last().filter(|_| more).map(|(cursor, _)| *cursor);
            Ok(Page { tasks: rows.into_iter().map(|(_, task)| task).collect(), next, total })
        })
        .await
    }
}

fn listed(row: &Row<'_>) -> rusqlite::Result<(Cursor, Listed)> {
    let task = Listed {
        chain: chain(row, 1),
        caller: row.get(2)?,
        plan: row.get(3)?,
        context: row.get(4)?,
        state: row.get(5)?,
        updated: Moment(row.get(6)?),
        settled: row.get(7)?,
    };
    Ok((Cursor(task.updated.0, row.get(0)?), task))
}
