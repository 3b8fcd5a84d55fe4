//! Reads chains and their records.
//!
//! Decoding is lenient on purpose. A stored value of the wrong type or length is read as some wrong
//! value and not as an error, so that verifying can go on and name the damaged record.

use super::readers::query_all;
use super::{SqliteStore, erasable};
use crate::erasure::{ERASED_PAGE_ROWS, ErasedTask};
use crate::store::{PAGE_BYTES, PAGE_ROWS};
use crate::verify::StrayRecord;
use crate::wakeup::CHAIN_POLL_INTERVAL;
use crate::{
    ChainFault, ChainId, ChainPosition, ChainRow, Head, LedgerResult, OwnerId, Record,
    SaltedPayload, SealedHead,
};
use muster_base::{Digest, Moment};
use rusqlite::{Connection, OptionalExtension, Row, params};
use uuid::Uuid;

/// Selects what [`decode_position`] reads.
pub(super) const SELECT_POSITION: &str =
    "SELECT key, id, length, head, epoch, owner, kind, erased FROM chains";

/// `None` for null. A number is read as no bytes.
fn bytes_at<'a>(row: &'a Row<'_>, column: usize) -> Option<&'a [u8]> {
    row.get_ref_unwrap(column)
        .as_bytes_or_null()
        .unwrap_or(Some(&[]))
}

pub(super) fn text_at(row: &Row<'_>, column: usize) -> Option<String> {
    bytes_at(row, column).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

fn digest_at(row: &Row<'_>, column: usize) -> Option<Digest> {
    bytes_at(row, column).map(|bytes| Digest(bytes.try_into().unwrap_or_default()))
}

pub(super) fn chain_id_at(row: &Row<'_>, column: usize) -> ChainId {
    let bytes = bytes_at(row, column).unwrap_or_default();
    // A damaged id must not be read as the nil UUID, which is the registry's.
    ChainId(Uuid::from_slice(bytes).unwrap_or(Uuid::max()))
}

pub(super) fn decode_position(row: &Row<'_>) -> rusqlite::Result<ChainPosition> {
    Ok(ChainPosition {
        row: ChainRow {
            key: row.get(0)?,
            kind: row.get(6)?,
        },
        chain: chain_id_at(row, 1),
        head: Head {
            length: row.get(2).unwrap_or(0),
            hash: digest_at(row, 3).unwrap_or_default(),
        },
        epoch: row.get(4).unwrap_or(0),
        owner: row.get::<_, Option<i64>>(5)?.map(OwnerId),
        erased: row.get(7).unwrap_or(false),
    })
}

/// Selects what [`decode_record`] reads.
const SELECT_RECORDS: &str = "SELECT seq, at, body, digest, hash, salt, payload FROM records \
                              WHERE chain = ? AND seq > ? AND seq <= ? ORDER BY seq";

fn decode_record(row: &Row<'_>) -> Record {
    // An erased payload is all zeros, or empty in a backup.
    let content = bytes_at(row, 6).filter(|bytes| bytes.iter().any(|byte| *byte != 0));
    let payload = content.map(|content| SaltedPayload {
        salt: bytes_at(row, 5).unwrap_or_default().into(),
        content: String::from_utf8_lossy(content).into_owned(),
    });
    Record {
        seq: row.get(0).unwrap_or(u32::MAX),
        at: Moment(row.get(1).unwrap_or(0)),
        body: text_at(row, 2).unwrap_or_default(),
        digest: digest_at(row, 3),
        hash: digest_at(row, 4).unwrap_or_default(),
        payload,
    }
}

/// The chain that has this dedupe key, and the digest of the request that created it.
pub(super) fn by_dedupe_key(db: &Connection, key: [u8; 16]) -> rusqlite::Result<(ChainId, Digest)> {
    let sql = "SELECT id, (SELECT bytes FROM erasable WHERE id = content) \
               FROM chains WHERE dedupe = ?";
    db.prepare_cached(sql)?.query_row([key], |row| {
        let bytes = erasable::value_at(row, 1);
        let digest = bytes.unwrap_or_default().try_into().unwrap_or_default();
        Ok((chain_id_at(row, 0), Digest(digest)))
    })
}

fn read_position(db: &Connection, chain: ChainId) -> rusqlite::Result<Option<ChainPosition>> {
    db.prepare_cached(&format!("{SELECT_POSITION} WHERE id = ?"))?
        .query_row([chain.0.as_bytes()], decode_position)
        .optional()
}

fn read_page(
    db: &Connection,
    position: ChainPosition,
    after: u32,
) -> rusqlite::Result<Vec<Record>> {
    let mut query = db.prepare_cached(SELECT_RECORDS)?;
    let mut rows = query.query(params![position.row.key, after, position.head.length])?;
    let mut records = Vec::new();
    let mut bytes = 0;
    while records.len() < PAGE_ROWS
        && bytes < PAGE_BYTES
        && let Some(row) = rows.next()?
    {
        let record = decode_record(row);
        bytes += record.size();
        records.push(record);
    }
    Ok(records)
}

fn check_sealed_head(db: &Connection, sealed: &SealedHead) -> rusqlite::Result<Option<ChainFault>> {
    let sql = "SELECT length, hash FROM chains LEFT JOIN records ON chain = key AND seq = ? \
               WHERE chains.id = ?";
    let mut query = db.prepare_cached(sql)?;
    let mut rows = query.query(params![sealed.length, sealed.task.0.as_bytes()])?;
    let row = rows.next()?;
    let length = row.map(|row| row.get(0).unwrap_or(0));
    let hash = row.and_then(|row| digest_at(row, 1));
    Ok(sealed.fault(length, hash))
}

impl SqliteStore {
    /// Reading is cheap here, so this only paces a caller that polls.
    pub(crate) async fn wait_for_change(&self, _: ChainPosition) -> LedgerResult<()> {
        tokio::time::sleep(CHAIN_POLL_INTERVAL).await;
        Ok(())
    }

    pub(crate) async fn position(&self, chain: ChainId) -> LedgerResult<Option<ChainPosition>> {
        self.read(move |db| read_position(db, chain)).await
    }

    pub(crate) async fn chains_after(
        &self,
        last: Option<ChainPosition>,
    ) -> LedgerResult<Vec<ChainPosition>> {
        let sql = format!("{SELECT_POSITION} WHERE key > ? ORDER BY key LIMIT {PAGE_ROWS}");
        let last_key = last.map_or(ChainRow::KEY_BEFORE_FIRST, |last| last.row.key);
        self.read(move |db| query_all(db, &sql, [last_key], decode_position))
            .await
    }

    pub(crate) async fn records(
        &self,
        position: ChainPosition,
        after: u32,
    ) -> LedgerResult<Vec<Record>> {
        self.read(move |db| read_page(db, position, after)).await
    }

    pub(crate) async fn position_and_records(
        &self,
        chain: ChainId,
        after: u32,
    ) -> LedgerResult<Option<(ChainPosition, Vec<Record>)>> {
        self.read(move |db| {
            let Some(position) = read_position(db, chain)? else {
                return Ok(None);
            };
            Ok(Some((position, read_page(db, position, after)?)))
        })
        .await
    }

    pub(crate) async fn find_by_dedupe_key(
        &self,
        key: [u8; 16],
    ) -> LedgerResult<Option<(ChainId, Digest)>> {
        self.read(move |db| by_dedupe_key(db, key).optional()).await
    }

    pub(crate) async fn find_by_dedupe_keys(
        &self,
        keys: Vec<[u8; 16]>,
    ) -> LedgerResult<Vec<Option<ChainId>>> {
        self.read(move |db| {
            let find = |key: &[u8; 16]| by_dedupe_key(db, *key).map(|(chain, _)| chain).optional();
            keys.iter().map(find).collect()
        })
        .await
    }

    pub(crate) async fn settled_before(
        &self,
        time: Moment,
        limit: u32,
    ) -> LedgerResult<Vec<ChainPosition>> {
        // The registry and erased tasks have no kind, so this leaves them out.
        let sql = format!(
            "{SELECT_POSITION} WHERE kind IN (SELECT kind FROM kinds) \
             AND updated < ? AND owner IS NULL LIMIT ?"
        );
        self.read(move |db| query_all(db, &sql, params![time.0, limit], decode_position))
            .await
    }

    pub(crate) async fn erased_between(
        &self,
        after: ChainId,
        before: ChainId,
    ) -> LedgerResult<Vec<ErasedTask>> {
        let sql = format!(
            "SELECT id, (SELECT body FROM records WHERE chain = key AND seq = 1) FROM chains \
             WHERE id > ? AND id < ? AND erased ORDER BY id LIMIT {ERASED_PAGE_ROWS}"
        );
        let decode = |row: &Row<'_>| {
            Ok(ErasedTask {
                chain: chain_id_at(row, 0),
                first_body: text_at(row, 1).unwrap_or_default(),
            })
        };
        let bounds = [after.0.into_bytes(), before.0.into_bytes()];
        self.read(move |db| query_all(db, &sql, bounds, decode))
            .await
    }

    pub(crate) async fn check_seal(&self, seal: Vec<SealedHead>) -> LedgerResult<Vec<ChainFault>> {
        self.read(move |db| {
            let mut faults = Vec::new();
            for sealed in &seal {
                if let Some(fault) = check_sealed_head(db, sealed)? {
                    faults.push(fault);
                }
            }
            Ok(faults)
        })
        .await
    }

    pub(crate) async fn stray_records(&self, limit: usize) -> LedgerResult<Vec<StrayRecord>> {
        let sql = "SELECT chain, chains.id, min(seq) FROM records LEFT JOIN chains ON key = chain \
                   WHERE key IS NULL OR seq NOT BETWEEN 1 AND length GROUP BY chain LIMIT ?";
        let decode = |row: &Row<'_>| {
            let has_chain_row = bytes_at(row, 1).is_some();
            Ok(StrayRecord {
                chain_key: row.get(0).unwrap_or(0),
                chain: has_chain_row.then(|| chain_id_at(row, 1)),
                seq: row.get(2).unwrap_or(0),
            })
        };
        self.read(move |db| {
            db.prepare(sql)?
                .query_map([limit as i64], decode)?
                .collect()
        })
        .await
    }
}
