//! The queries of the [inbox](crate::inbox).

use super::SqliteStore;
use super::read::{decode_position, text_at};
use super::readers::query_all;
use crate::{ChainPosition, InboxEntry, InboxEntryId, LedgerResult, OwnerId};
use rusqlite::{Row, Transaction};

/// Selects what [`decode_entry`] reads: a position's columns, and then the entry's. `CROSS JOIN`
/// makes SQLite start from the inbox, which is nearly empty.
const SELECT_ENTRIES: &str = "SELECT key, chains.id, length, head, epoch, owner, kind, erased, \
                              inbox.id, body FROM inbox CROSS JOIN chains ON key = chain";

fn decode_entry(row: &Row<'_>) -> rusqlite::Result<InboxEntry> {
    Ok(InboxEntry {
        id: InboxEntryId(row.get(8)?),
        to: decode_position(row)?,
        body: text_at(row, 9).unwrap_or_default(),
    })
}

pub(super) fn delete_entries(db: &Transaction<'_>, ids: &[InboxEntryId]) -> rusqlite::Result<()> {
    for id in ids {
        db.prepare_cached("DELETE FROM inbox WHERE id = ?")?
            .execute([id.0])?;
    }
    Ok(())
}

/// Deletes all entries for one chain.
pub(super) fn clear(db: &Transaction<'_>, chain_key: i64) -> rusqlite::Result<()> {
    db.prepare_cached("DELETE FROM inbox WHERE chain = ?")?
        .execute([chain_key])?;
    Ok(())
}

impl SqliteStore {
    pub(crate) async fn post_to_inbox(
        &self,
        task: ChainPosition,
        body: String,
    ) -> LedgerResult<()> {
        let sql = "INSERT INTO inbox (chain, body) \
                   SELECT key, ? FROM chains WHERE key = ? AND owner IS NOT NULL";
        let values = vec![body.into(), task.row.key.into()];
        self.execute(sql, values).await?;
        Ok(())
    }

    pub(crate) async fn inbox_of_chain(
        &self,
        task: ChainPosition,
    ) -> LedgerResult<Vec<InboxEntry>> {
        let sql = "SELECT id, body FROM inbox WHERE chain = ? ORDER BY id";
        let decode = move |row: &Row<'_>| {
            Ok(InboxEntry {
                id: InboxEntryId(row.get(0)?),
                to: task,
                body: text_at(row, 1).unwrap_or_default(),
            })
        };
        self.read(move |db| query_all(db, sql, [task.row.key], decode))
            .await
    }

    pub(crate) async fn inbox_of_owner(&self, owner: OwnerId) -> LedgerResult<Vec<InboxEntry>> {
        let sql = format!("{SELECT_ENTRIES} WHERE owner = ? ORDER BY inbox.id");
        self.read(move |db| query_all(db, &sql, [owner.0], decode_entry))
            .await
    }

    pub(crate) async fn inbox(&self) -> LedgerResult<Vec<InboxEntry>> {
        self.read(|db| {
            let mut query = db.prepare(SELECT_ENTRIES)?;
            query.query_map([], decode_entry)?.collect()
        })
        .await
    }
}
