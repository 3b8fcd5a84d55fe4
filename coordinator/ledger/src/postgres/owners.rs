//! Finds tasks by their `owner` column, in which 0 is parked, 1 is orphaned and -1 is set aside.
//! See [`OwnerId`](crate::OwnerId).

use super::PostgresStore;
use super::connection::params;
use super::read::{POSITION_COLUMNS, chain_id_at, decode_position};
use crate::{ChainId, ChainPosition, LedgerResult, ListCursor, ParkedTask};
use muster_base::Moment;
use tokio_postgres::Row;

impl PostgresStore {
    pub(crate) async fn unsettled(&self) -> LedgerResult<Vec<ChainPosition>> {
        let sql = format!("SELECT {POSITION_COLUMNS} FROM muster.chains WHERE owner IS NOT NULL");
        let rows = self.query(&sql, &[]).await?;
        Ok(rows.iter().map(decode_position).collect())
    }

    /// A dead node's tasks are not among these until that node has been evicted.
    pub(crate) async fn orphans(&self) -> LedgerResult<Vec<ChainId>> {
        let sql = "SELECT id FROM muster.chains WHERE owner = 1 ORDER BY wake, key";
        let rows = self.query(sql, &[]).await?;
        Ok(rows.iter().map(|row| chain_id_at(row, 0)).collect())
    }

    pub(crate) async fn parked(
        &self,
        now: Moment,
        last: Option<ParkedTask>,
        limit: u32,
    ) -> LedgerResult<Vec<ParkedTask>> {
        let sql = "SELECT id, wake, key FROM muster.chains \
                   WHERE owner = 0 AND wake <= $1 AND (wake, key) > ($2, $3) \
                   ORDER BY wake, key LIMIT $4";
        let after = last.map_or(ListCursor::EARLIEST, |last| last.cursor);
        let limit = i64::from(limit);
        let rows = self
            .query(sql, params![now.0, after.time, after.key, limit])
            .await?;
        let decode = |row: &Row| ParkedTask {
            chain: chain_id_at(row, 0),
            cursor: ListCursor {
                time: row.get(1),
                key: row.get(2),
            },
        };
        Ok(rows.iter().map(decode).collect())
    }

    pub(crate) async fn set_aside(&self, task: ChainPosition, needs: u8) -> LedgerResult<bool> {
        let sql = "UPDATE muster.chains SET owner = -1, wake = NULL, needs = $1 \
                   WHERE key = $2 AND owner = $3 RETURNING key";
        let needs = i64::from(needs);
        let owner = task.owner.map(|owner| owner.0);
        let updated = self.query(sql, params![needs, task.row.key, owner]).await?;
        Ok(!updated.is_empty())
    }

    pub(crate) async fn requeue_set_aside(&self) -> LedgerResult<()> {
        let sql = "UPDATE muster.chains SET owner = 1 WHERE owner = -1";
        self.query(sql, &[]).await?;
        Ok(())
    }
}
