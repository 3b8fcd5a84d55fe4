//! Finds tasks by their `owner` column, in which 0 is parked, 1 is orphaned and -1 is set aside.
//! See [`OwnerId`].

use super::read::{SELECT_POSITION, chain_id_at, decode_position};
use super::readers::query_all;
use super::{SqliteStore, lock};
use crate::{ChainId, ChainPosition, LedgerResult, ListCursor, OwnerId, ParkedTask};
use muster_base::Moment;
use rusqlite::{Row, params};

impl SqliteStore {
    pub(crate) fn is_alive(&self, owner: OwnerId) -> bool {
        lock::is_alive(&self.owner.directory, owner)
    }

    pub(crate) async fn unsettled(&self) -> LedgerResult<Vec<ChainPosition>> {
        let sql = format!("{SELECT_POSITION} WHERE owner IS NOT NULL");
        self.read(move |db| db.prepare(&sql)?.query_map([], decode_position)?.collect())
            .await
    }

    /// A dead process's id stays in its tasks' rows, so this checks each owner's lock. The reserved
    /// id for orphans has no lock, and so counts as dead too.
    pub(crate) async fn orphans(&self) -> LedgerResult<Vec<ChainId>> {
        let owners_sql = "SELECT DISTINCT owner FROM chains WHERE owner > 0";
        let tasks_sql = "SELECT id FROM chains WHERE owner = ?";
        let directory = self.owner.directory.clone();
        self.read(move |db| {
            let owners = query_all(db, owners_sql, [], |row| row.get(0).map(OwnerId))?;
            let mut orphans = Vec::new();
            for owner in owners {
                if !lock::is_alive(&directory, owner) {
                    let tasks = query_all(db, tasks_sql, [owner.0], |row| Ok(chain_id_at(row, 0)))?;
                    orphans.extend(tasks);
                }
            }
            Ok(orphans)
        })
        .await
    }

    pub(crate) async fn parked(
        &self,
        now: Moment,
        last: Option<ParkedTask>,
        limit: u32,
    ) -> LedgerResult<Vec<ParkedTask>> {
        let sql = "SELECT id, wake, key FROM chains \
                   WHERE owner = 0 AND wake <= ? AND (wake, key) > (?, ?) \
                   ORDER BY wake, key LIMIT ?";
        let after = last.map_or(ListCursor::EARLIEST, |last| last.cursor);
        let decode = |row: &Row<'_>| {
            Ok(ParkedTask {
                chain: chain_id_at(row, 0),
                cursor: ListCursor {
                    time: row.get(1)?,
                    key: row.get(2)?,
                },
            })
        };
        self.read(move |db| {
            query_all(
                db,
                sql,
                params![now.0, after.time, after.key, limit],
                decode,
            )
        })
        .await
    }

    pub(crate) async fn set_aside(&self, task: ChainPosition, needs: u8) -> LedgerResult<bool> {
        let sql =
            "UPDATE chains SET owner = -1, wake = NULL, needs = ? WHERE key = ? AND owner = ?";
        let owner = task.owner.map(|owner| owner.0);
        let values = vec![needs.into(), task.row.key.into(), owner.into()];
        self.execute(sql, values).await
    }

    pub(crate) async fn requeue_set_aside(&self) -> LedgerResult<()> {
        let sql = "UPDATE chains SET owner = 1 WHERE owner = -1";
        self.execute(sql, Vec::new()).await?;
        Ok(())
    }
}
