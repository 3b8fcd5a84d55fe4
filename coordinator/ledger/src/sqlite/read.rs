//! Queries. A value of the wrong type or length is read as a wrong value, so that verifying can name its place.

use super::Sqlite;
use crate::{
    ChainId, Cursor, FOLLOWER_POLL, Head, LedgerError, Letter, LetterId, OwnerId, PAGE_BYTES,
    PAGE_ROWS, Parked, Payload, Position, Record, RowRef,
};
use muster_base::{Digest, Moment};
use rusqlite::{Connection, OptionalExtension, Row, params};
use uuid::Uuid;

pub(super) const POSITION: &str =
    "SELECT key, id, length, head, epoch, owner, kind, erased FROM chains";

type Read<T> = Result<T, LedgerError>;

fn bytes<'a>(row: &'a Row<'_>, column: usize) -> Option<&'a [u8]> {
    row.get_ref_unwrap(column)
        .as_bytes_or_null()
        .unwrap_or(Some(&[]))
}

fn text(row: &Row<'_>, column: usize) -> Option<String> {
    bytes(row, column).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

pub(super) fn digest(row: &Row<'_>, column: usize) -> Option<Digest> {
    bytes(row, column).map(|bytes| Digest(bytes.try_into().unwrap_or_default()))
}

pub(super) fn chain(row: &Row<'_>, column: usize) -> ChainId {
    ChainId(Uuid::from_slice(bytes(row, column).unwrap_or_default()).unwrap_or(Uuid::max()))
}

pub(super) fn position(row: &Row<'_>) -> rusqlite::Result<Position> {
    Ok(Position {
        row: RowRef {
            key: row.get(0)?,
            kind: row.get(6)?,
        },
        chain: chain(row, 1),
        head: Head {
            length: row.get(2).unwrap_or(0),
            hash: digest(row, 3).unwrap_or_default(),
        },
        epoch: row.get(4).unwrap_or(0),
        owner: row.get::<_, Option<i64>>(5)?.map(OwnerId),
        erased: row.get(7).unwrap_or(false),
    })
}

pub(super) fn by_dedupe_key(
    connection: &Connection,
    key: [u8; 16],
) -> rusqlite::Result<(ChainId, Digest)> {
    let mut query = connection.prepare_cached("SELECT id, content FROM chains WHERE dedupe = ?")?;
    query.query_row([key], |row| {
        Ok((chain(row, 0), digest(row, 1).unwrap_or_default()))
    })
}

fn position_of(db: &Connection, chain: ChainId) -> rusqlite::Result<Option<Position>> {
    db.prepare_cached(&format!("{POSITION} WHERE id = ?"))?
        .query_row([chain.0.as_bytes()], position)
        .optional()
}

fn records(db: &Connection, of: Position, after: u32) -> rusqlite::Result<Vec<Record>> {
    let mut query = db.prepare_cached(
        "SELECT seq, at, body, digest, hash, salt, payload FROM records WHERE chain = ? AND seq > ? AND seq <= ? ORDER BY seq",
    )?;
    let mut rows = query.query(params![of.row.key, after, of.head.length])?;
    let (mut records, mut size) = (Vec::new(), 0);
    while records.len() < PAGE_ROWS
        && size < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        let record = Record {
            seq: row.get(0).unwrap_or(u32::MAX),
            at: Moment(row.get(1).unwrap_or(0)),
            body: text(row, 2).unwrap_or_default(),
            digest: digest(row, 3),
            hash: digest(row, 4).unwrap_or_default(),
            payload: bytes(row, 6)
                .filter(|bytes| bytes.iter().any(|byte| *byte != 0))
                .and_then(|_| text(row, 6))
                .map(|content| Payload {
                    salt: bytes(row, 5).unwrap_or_default().into(),
                    content,
                }),
        };
        size += record.size();
        records.push(record);
    }
    Ok(records)
}

impl Sqlite {
    pub(crate) async fn wait_past(&self, _: Position) -> Read<()> {
        tokio::time::sleep(FOLLOWER_POLL).await;
        Ok(())
    }

    pub(crate) async fn position(&self, chain: ChainId) -> Read<Option<Position>> {
        self.read(move |db| position_of(db, chain)).await
    }

    pub(crate) async fn chains_after(&self, last: Option<Position>) -> Read<Vec<Position>> {
        let sql = format!("{POSITION} WHERE key > ? ORDER BY key LIMIT {PAGE_ROWS}");
        self.read(move |db| {
            db.prepare_cached(&sql)?
                .query_map([last.map_or(-1, |last| last.row.key)], position)?
                .collect()
        })
        .await
    }

    pub(crate) async fn records(&self, of: Position, after: u32) -> Read<Vec<Record>> {
        self.read(move |db| records(db, of, after)).await
    }

    pub(crate) async fn news(
        &self,
        chain: ChainId,
        after: u32,
    ) -> Read<Option<(Position, Vec<Record>)>> {
        self.read(move |db| {
            position_of(db, chain)?
                .map(|at| Ok((at, records(db, at, after)?)))
                .transpose()
        })
        .await
    }

    pub(crate) async fn strays(&self, most: usize) -> Read<Vec<(Result<ChainId, i64>, u32)>> {
        self.read(move |db| {
            let sql = "SELECT chain, chains.id, min(seq) FROM records LEFT JOIN chains ON key = chain \
                       WHERE key IS NULL OR seq NOT BETWEEN 1 AND length GROUP BY chain LIMIT ?";
            let stray = |row: &Row<'_>| {
                let name = bytes(row, 1).map(|_| chain(row, 1)).ok_or(row.get(0).unwrap_or(0));
                Ok((name, row.get(2).unwrap_or(0)))
            };
            db.prepare(sql)?.query_map([most as i64], stray)?.collect()
        })
        .await
    }

    pub(crate) async fn deduped(&self, key: [u8; 16]) -> Read<Option<(ChainId, Digest)>> {
        self.read(move |db| by_dedupe_key(db, key).optional()).await
    }

    pub(crate) async fn orphans(&self) -> Read<Vec<ChainId>> {
        let directory = self.owner.directory.clone();
        self.read(move |db| {
            let mut orphans = Vec::new();
            let mut owned = db.prepare_cached("SELECT id FROM chains WHERE owner = ?")?;
            let mut all = db.prepare_cached("SELECT DISTINCT owner FROM chains WHERE owner > 0")?;
            for owner in all
                .query_map([], |row| row.get(0).map(OwnerId))?
                .collect::<Result<Vec<_>, _>>()?
            {
                if !super::owners::is_alive(&directory, owner) {
                    orphans.extend(
                        owned
                            .query_map([owner.0], |row| Ok(chain(row, 0)))?
                            .collect::<Result<Vec<_>, _>>()?,
                    );
                }
            }
            Ok(orphans)
        })
        .await
    }

    pub(crate) async fn parked(
        &self,
        now: Moment,
        last: Option<Parked>,
        most: u32,
    ) -> Read<Vec<Parked>> {
        let sql = "SELECT id, wake, key FROM chains WHERE owner = 0 AND wake <= ? AND (wake, key) > (?, ?) \
                   ORDER BY wake, key LIMIT ?";
        let Cursor(wake, key) = last.map_or(Cursor(i64::MIN, 0), |last| last.place);
        let parked = |row: &Row<'_>| {
            Ok(Parked {
                chain: chain(row, 0),
                place: Cursor(row.get(1)?, row.get(2)?),
            })
        };
        self.read(move |db| {
            db.prepare_cached(sql)?
                .query_map(params![now.0, wake, key, most], parked)?
                .collect()
        })
        .await
    }

    pub(crate) async fn letters_to(&self, to: Position) -> Read<Vec<Letter>> {
        let sql = "SELECT id, body FROM inbox WHERE chain = ? ORDER BY id";
        let letter = move |row: &Row<'_>| {
            Ok(Letter {
                id: LetterId(row.get(0)?),
                to,
                body: text(row, 1).unwrap_or_default(),
            })
        };
        self.read(move |db| {
            db.prepare_cached(sql)?
                .query_map([to.row.key], letter)?
                .collect()
        })
        .await
    }

    pub(crate) async fn letters(&self, owner: OwnerId) -> Read<Vec<Letter>> {
        let sql = format!("{LETTERS} WHERE owner = ? ORDER BY inbox.id");
        self.read(move |db| {
            db.prepare_cached(&sql)?
                .query_map([owner.0], letter)?
                .collect()
        })
        .await
    }

    pub(crate) async fn inbox(&self) -> Read<Vec<Letter>> {
        self.read(|db| db.prepare(LETTERS)?.query_map([], letter)?.collect())
            .await
    }

    pub(crate) async fn unsettled(&self) -> Read<Vec<Position>> {
        let sql = format!("{POSITION} WHERE owner IS NOT NULL");
        self.read(move |db| db.prepare(&sql)?.query_map([], position)?.collect())
            .await
    }
}

const LETTERS: &str = "SELECT key, chains.id, length, head, epoch, owner, kind, erased, inbox.id, body \
                       FROM inbox CROSS JOIN chains ON key = chain";

fn letter(row: &Row<'_>) -> rusqlite::Result<Letter> {
    Ok(Letter {
        id: LetterId(row.get(8)?),
        to: position(row)?,
        body: text(row, 9).unwrap_or_default(),
    })
}
