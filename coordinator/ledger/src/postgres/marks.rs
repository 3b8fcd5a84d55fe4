//! Marks, by which pending approvals are found without reading their tasks. `muster.append` adds
//! and removes them.
//!
//! In the SQL, `told` means that the approvers have been notified.

use super::PostgresStore;
use super::connection::params;
use super::read::{chain_id_at, u32_at};
use crate::store::{MARKED_CHAINS_PER_PAGE, MAX_UNNOTIFIED_MARKS};
use crate::{ChainId, LedgerResult, MarkId};
use tokio_postgres::Row;

impl PostgresStore {
    pub(crate) async fn chains_with_marks(
        &self,
        labels: Option<Vec<String>>,
        after: Option<ChainId>,
    ) -> LedgerResult<Vec<ChainId>> {
        let sql = format!(
            "SELECT (SELECT id FROM muster.chains WHERE key = chain) FROM muster.marks \
             WHERE chain > coalesce((SELECT key FROM muster.chains WHERE id = $2), 0) \
             AND ($1 IS NULL OR label = ANY ($1)) \
             GROUP BY chain ORDER BY chain LIMIT {MARKED_CHAINS_PER_PAGE}"
        );
        let labels = labels
            .as_ref()
            .map(|labels| labels.iter().map(String::as_bytes).collect::<Vec<_>>());
        let after = after.map(|chain| chain.0);
        let rows = self.query(&sql, params![labels, after]).await?;
        // The id is null if the chain's row is gone.
        let decode = |row: &Row| row.get::<_, Option<_>>(0).map(ChainId);
        Ok(rows.iter().filter_map(decode).collect())
    }

    pub(crate) async fn unnotified_marks(&self) -> LedgerResult<Vec<MarkId>> {
        let sql = format!(
            "SELECT id, number \
             FROM (SELECT * FROM muster.marks WHERE NOT told \
                   ORDER BY chain, number LIMIT {MAX_UNNOTIFIED_MARKS}) AS marks \
             JOIN muster.chains ON key = chain ORDER BY chain, number"
        );
        let rows = self.query(&sql, &[]).await?;
        let decode = |row: &Row| MarkId {
            chain: chain_id_at(row, 0),
            number: u32_at(row, 1),
        };
        Ok(rows.iter().map(decode).collect())
    }

    pub(crate) async fn set_notified(&self, chain: ChainId, number: u32) -> LedgerResult<()> {
        let sql = "UPDATE muster.marks SET told = true \
                   WHERE chain = (SELECT key FROM muster.chains WHERE id = $1) AND number = $2";
        self.query(sql, params![chain.0, i64::from(number)]).await?;
        Ok(())
    }
}
