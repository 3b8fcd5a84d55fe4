//! Marks, by which tasks that wait for someone are found without reading them.

use super::Sqlite;
use super::read::chain;
use crate::{ChainId, LedgerError, Mark};
use muster_base::to_json;
use rusqlite::{Transaction, params};

pub(super) fn change(db: &Transaction<'_>, chain: i64, marks: &[Mark]) -> rusqlite::Result<()> {
    for Mark { number, label } in marks {
        match label {
            Some(label) => db
                .prepare_cached("INSERT INTO marks (chain, number, label) VALUES (?, ?, ?)")?
                .execute(params![chain, number, label]),
            None => db
                .prepare_cached("DELETE FROM marks WHERE chain = ? AND number = ?")?
                .execute(params![chain, number]),
        }?;
    }
    Ok(())
}

impl Sqlite {
    pub(crate) async fn marked(
        &self,
        labels: Option<Vec<String>>,
        after: Option<ChainId>,
    ) -> Result<Vec<ChainId>, LedgerError> {
        let sql = "SELECT id FROM marks JOIN chains ON key = chain \
                   WHERE chain > coalesce((SELECT key FROM chains WHERE id = ?2), 0) \
                     AND (?1 IS NULL OR label IN (SELECT value FROM json_each(?1))) \
                   GROUP BY chain ORDER BY chain LIMIT 200";
        let values = (
            labels.as_ref().map(to_json),
            after.map(|after| after.0.into_bytes()),
        );
        self.read(move |db| {
            db.prepare_cached(sql)?
                .query_map(values, |row| Ok(chain(row, 0)))?
                .collect()
        })
        .await
    }

    pub(crate) async fn untold(&self) -> Result<Vec<(ChainId, u32)>, LedgerError> {
        let sql = "SELECT id, number FROM marks JOIN chains ON key = chain WHERE NOT told ORDER BY chain, number LIMIT 100";
        self.read(|db| {
            db.prepare_cached(sql)?
                .query_map([], |row| Ok((chain(row, 0), row.get(1)?)))?
                .collect()
        })
        .await
    }

    pub(crate) async fn note_told(&self, chain: ChainId, number: u32) -> Result<(), LedgerError> {
        let sql = "UPDATE marks SET told = 1 WHERE chain = (SELECT key FROM chains WHERE id = ?) AND number = ?";
        self.execute(sql, vec![Vec::from(chain.0).into(), number.into()])
            .await
            .map(drop)
    }
}
