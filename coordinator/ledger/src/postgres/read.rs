//! Reads chains and their records.
//!
//! Decoding is lenient on purpose. A stored value that is out of range is read as some wrong value
//! and not as an error, so that verifying can go on and name the damaged record.

use super::PostgresStore;
use super::connection::params;
use crate::erasure::{ERASED_PAGE_ROWS, ErasedTask};
use crate::store::{PAGE_BYTES, PAGE_ROWS};
use crate::verify::StrayRecord;
use crate::{
    ChainFault, ChainId, ChainPosition, ChainRow, Head, LedgerResult, OwnerId, Record,
    SaltedPayload, SealedHead,
};
use muster_base::{Digest, Moment};
use tokio_postgres::Row;

/// The columns that [`decode_position`] reads. They must come first in the row.
pub(super) const POSITION_COLUMNS: &str = "key, chains.id, length, head, epoch, owner, erased";
/// The index of the first column after those.
pub(super) const AFTER_POSITION: usize = 7;

/// Text that is stored as `bytea`.
pub(super) fn text_at(row: &Row, column: usize) -> Option<String> {
    row.get::<_, Option<&[u8]>>(column)
        .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// A `bigint`. It is read as 0 if it is null or out of range.
pub(super) fn u32_at(row: &Row, column: usize) -> u32 {
    row.get::<_, Option<i64>>(column)
        .and_then(|number| number.try_into().ok())
        .unwrap_or(0)
}

pub(super) fn chain_id_at(row: &Row, column: usize) -> ChainId {
    ChainId(row.get(column))
}

fn digest_at(row: &Row, column: usize) -> Option<Digest> {
    row.get::<_, Option<&[u8]>>(column)
        .map(|bytes| Digest(bytes.try_into().unwrap_or_default()))
}

pub(super) fn decode_position(row: &Row) -> ChainPosition {
    ChainPosition {
        row: ChainRow {
            key: row.get(0),
            kind: None,
        },
        chain: chain_id_at(row, 1),
        head: Head {
            length: u32_at(row, 2),
            hash: digest_at(row, 3).unwrap_or_default(),
        },
        epoch: u32_at(row, 4),
        owner: row.get::<_, Option<i64>>(5).map(OwnerId),
        erased: row.get(6),
    }
}

/// Selects a page of the records after number `$2`. The arguments are SQL expressions for the
/// chain's key and its length.
///
/// `before` is the size of the page's earlier records. Summing needs only the stored sizes, so the
/// content of the records beyond the page is not fetched.
fn page_sql(chain_key: &str, length: &str) -> String {
    format!(
        "SELECT * FROM (SELECT seq, at, body, digest, hash, salt, payload, \
            sum(length(body) + coalesce(length(payload), 0)) \
                OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before \
            FROM muster.records WHERE chain = {chain_key} AND seq > $2 AND seq <= {length} \
            ORDER BY seq LIMIT {PAGE_ROWS}) AS page \
         WHERE coalesce(before, 0) < {PAGE_BYTES}"
    )
}

/// Decodes the columns of [`page_sql`], which begin at `offset`. `None` if they are null, as when
/// an outer join has found no record.
fn decode_record(row: &Row, offset: usize) -> Option<Record> {
    let at = row.get::<_, Option<i64>>(offset + 1)?;
    let payload = text_at(row, offset + 6).map(|content| SaltedPayload {
        salt: row
            .get::<_, Option<Vec<u8>>>(offset + 5)
            .unwrap_or_default(),
        content,
    });
    Some(Record {
        seq: u32_at(row, offset),
        at: Moment(at),
        body: text_at(row, offset + 2).unwrap_or_default(),
        digest: digest_at(row, offset + 3),
        hash: digest_at(row, offset + 4).unwrap_or_default(),
        payload,
    })
}

impl PostgresStore {
    pub(crate) async fn position(&self, chain: ChainId) -> LedgerResult<Option<ChainPosition>> {
        let sql = format!("SELECT {POSITION_COLUMNS} FROM muster.chains WHERE id = $1");
        let rows = self.query(&sql, params![chain.0]).await?;
        Ok(rows.first().map(decode_position))
    }

    pub(crate) async fn chains_after(
        &self,
        last: Option<ChainPosition>,
    ) -> LedgerResult<Vec<ChainPosition>> {
        let sql = format!(
            "SELECT {POSITION_COLUMNS} FROM muster.chains WHERE key > $1 \
             ORDER BY key LIMIT {PAGE_ROWS}"
        );
        let last_key = last.map_or(ChainRow::KEY_BEFORE_FIRST, |last| last.row.key);
        let rows = self.query(&sql, params![last_key]).await?;
        Ok(rows.iter().map(decode_position).collect())
    }

    pub(crate) async fn records(
        &self,
        position: ChainPosition,
        after: u32,
    ) -> LedgerResult<Vec<Record>> {
        let sql = page_sql("$1", "$3") + " ORDER BY seq";
        let after = i64::from(after);
        let length = i64::from(position.head.length);
        let rows = self
            .query(&sql, params![position.row.key, after, length])
            .await?;
        Ok(rows
            .iter()
            .filter_map(|row| decode_record(row, 0))
            .collect())
    }

    pub(crate) async fn position_and_records(
        &self,
        chain: ChainId,
        after: u32,
    ) -> LedgerResult<Option<(ChainPosition, Vec<Record>)>> {
        let page = page_sql("chains.key", "chains.length");
        let sql = format!(
            "SELECT {POSITION_COLUMNS}, page.* FROM muster.chains \
             LEFT JOIN LATERAL ({page}) AS page ON true WHERE id = $1 ORDER BY seq"
        );
        let rows = self.query(&sql, params![chain.0, i64::from(after)]).await?;
        let Some(position) = rows.first().map(decode_position) else {
            return Ok(None);
        };
        let records = rows
            .iter()
            .filter_map(|row| decode_record(row, AFTER_POSITION))
            .collect();
        Ok(Some((position, records)))
    }

    pub(crate) async fn find_by_dedupe_key(
        &self,
        key: [u8; 16],
    ) -> LedgerResult<Option<(ChainId, Digest)>> {
        let sql = "SELECT id, content FROM muster.chains WHERE dedupe = $1";
        let rows = self.query(sql, params![&key[..]]).await?;
        let decode = |row: &Row| (chain_id_at(row, 0), digest_at(row, 1).unwrap_or_default());
        Ok(rows.first().map(decode))
    }

    pub(crate) async fn find_by_dedupe_keys(
        &self,
        keys: Vec<[u8; 16]>,
    ) -> LedgerResult<Vec<Option<ChainId>>> {
        let sql = "SELECT (SELECT id FROM muster.chains WHERE dedupe = wanted) \
                   FROM unnest($1) WITH ORDINALITY AS keys (wanted, place) ORDER BY place";
        let keys: Vec<_> = keys.iter().map(|key| &key[..]).collect();
        let rows = self.query(sql, params![keys]).await?;
        let decode = |row: &Row| row.get::<_, Option<uuid::Uuid>>(0).map(ChainId);
        Ok(rows.iter().map(decode).collect())
    }

    pub(crate) async fn settled_before(
        &self,
        time: Moment,
        limit: u32,
    ) -> LedgerResult<Vec<ChainPosition>> {
        // The index has `updated` only after the caller, plan and state. So this searches it once
        // for each such kind of task; see `list.rs`.
        let sql = format!(
            "SELECT {POSITION_COLUMNS} \
             FROM (SELECT DISTINCT caller, plan, state FROM muster.tallies) AS kind, \
             LATERAL (SELECT * FROM muster.chains \
                      WHERE (caller, plan, state) = (kind.caller, kind.plan, kind.state) \
                      AND updated < $1 AND owner IS NULL ORDER BY updated LIMIT $2) AS chains \
             LIMIT $2"
        );
        let rows = self.query(&sql, params![time.0, i64::from(limit)]).await?;
        Ok(rows.iter().map(decode_position).collect())
    }

    pub(crate) async fn erased_between(
        &self,
        after: ChainId,
        before: ChainId,
    ) -> LedgerResult<Vec<ErasedTask>> {
        let sql = format!(
            "SELECT id, (SELECT body FROM muster.records WHERE chain = key AND seq = 1) \
             FROM muster.chains WHERE id > $1 AND id < $2 AND erased \
             ORDER BY id LIMIT {ERASED_PAGE_ROWS}"
        );
        let rows = self.query(&sql, params![after.0, before.0]).await?;
        let decode = |row: &Row| ErasedTask {
            chain: chain_id_at(row, 0),
            first_body: text_at(row, 1).unwrap_or_default(),
        };
        Ok(rows.iter().map(decode).collect())
    }

    pub(crate) async fn check_seal(&self, seal: Vec<SealedHead>) -> LedgerResult<Vec<ChainFault>> {
        // There is one row for each sealed chain, in the seal's order.
        let sql = "SELECT (SELECT length FROM muster.chains WHERE id = task), \
                          (SELECT hash FROM muster.chains JOIN muster.records ON chain = key \
                           WHERE id = task AND seq = number) \
                   FROM unnest($1, $2) WITH ORDINALITY AS sealed (task, number, ordinal) \
                   ORDER BY ordinal";
        let ids: Vec<_> = seal.iter().map(|sealed| sealed.task.0).collect();
        let lengths: Vec<_> = seal.iter().map(|sealed| i64::from(sealed.length)).collect();
        let rows = self.query(sql, params![ids, lengths]).await?;
        let faults = seal.iter().zip(&rows).filter_map(|(sealed, row)| {
            let chain_exists = row.get::<_, Option<i64>>(0).is_some();
            let length = chain_exists.then_some(u32_at(row, 0));
            sealed.fault(length, digest_at(row, 1))
        });
        Ok(faults.collect())
    }

    pub(crate) async fn stray_records(&self, limit: usize) -> LedgerResult<Vec<StrayRecord>> {
        let sql = "SELECT chain, id, min(seq) \
                   FROM muster.records LEFT JOIN muster.chains ON key = chain \
                   WHERE key IS NULL OR seq NOT BETWEEN 1 AND length GROUP BY chain, id LIMIT $1";
        let rows = self.query(sql, params![limit as i64]).await?;
        let decode = |row: &Row| StrayRecord {
            chain_key: row.get(0),
            chain: row.get::<_, Option<_>>(1).map(ChainId),
            seq: u32_at(row, 2),
        };
        Ok(rows.iter().map(decode).collect())
    }
}
