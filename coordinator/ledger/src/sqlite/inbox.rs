//! The queries of the [inbox](crate::inbox).
//!
//! A command may hold what a person wrote, such as a reply, so it is [erasable](super::erasable).
//! The fixed text of an offer's notice, or of a backup's mark, is in the entry's own `body`.

use super::read::{decode_position, text_at};
use super::readers::query_all;
use super::{SqliteStore, erasable};
use crate::{ChainPosition, InboxEntry, InboxEntryId, LedgerResult, OwnerId};
use rusqlite::{Row, Transaction, params};

/// Selects what [`decode_entry`] reads: a position's columns, and then the entry's. `CROSS JOIN`
/// makes SQLite start from the inbox, which is nearly empty.
const SELECT_ENTRIES: &str = "SELECT key, chains.id, length, head, epoch, owner, kind, erased, \
                              inbox.id, body, (SELECT bytes FROM erasable WHERE id = command) \
                              FROM inbox CROSS JOIN chains ON key = chain";

fn decode_entry(row: &Row<'_>) -> rusqlite::Result<InboxEntry> {
    Ok(InboxEntry {
        id: InboxEntryId(row.get(8)?),
        to: decode_position(row)?,
        body: body_at(row, 9),
    })
}

/// Reads an entry's text from its own `body`, or from the erasable bytes in the column after that.
fn body_at(row: &Row<'_>, column: usize) -> String {
    let command = erasable::text_at(row, column + 1);
    command.or_else(|| text_at(row, column)).unwrap_or_default()
}

pub(super) fn delete_entries(db: &Transaction<'_>, ids: &[InboxEntryId]) -> rusqlite::Result<()> {
    let sql = "DELETE FROM inbox WHERE id = ? RETURNING command";
    for id in ids {
        erasable::release_all(db, sql, [id.0])?;
    }
    Ok(())
}

/// Deletes all entries for one chain.
pub(super) fn clear(db: &Transaction<'_>, chain_key: i64) -> rusqlite::Result<()> {
    let sql = "SELECT id FROM inbox WHERE chain = ?";
    let ids = query_all(db, sql, [chain_key], |row| row.get(0).map(InboxEntryId))?;
    delete_entries(db, &ids)
}

/// Makes `writer` the chain's owner if the chain has any entry, and returns whether it did.
pub(super) fn keep_if_unanswered(
    db: &Transaction<'_>,
    chain_key: i64,
    writer: OwnerId,
) -> rusqlite::Result<bool> {
    let sql = "UPDATE chains SET owner = ?2 \
               WHERE key = ?1 AND EXISTS (SELECT 1 FROM inbox WHERE chain = ?1)";
    Ok(db.prepare_cached(sql)?.execute([chain_key, writer.0])? > 0)
}

impl SqliteStore {
    pub(crate) async fn post_to_inbox(
        &self,
        task: ChainPosition,
        body: String,
    ) -> LedgerResult<bool> {
        self.run_in_writer(body.len(), move |db| {
            let has_owner = db
                .prepare_cached("SELECT 1 FROM chains WHERE key = ? AND owner IS NOT NULL")?
                .exists([task.row.key])?;
            if has_owner {
                let command = erasable::put(db, body.as_bytes())?;
                db.prepare_cached("INSERT INTO inbox (chain, body, command) VALUES (?, '', ?)")?
                    .execute(params![task.row.key, command])?;
            }
            Ok(has_owner)
        })
        .await
    }

    pub(crate) async fn inbox_of_chain(
        &self,
        task: ChainPosition,
    ) -> LedgerResult<Vec<InboxEntry>> {
        let sql = "SELECT id, body, (SELECT bytes FROM erasable WHERE id = command) \
                   FROM inbox WHERE chain = ? ORDER BY id";
        let decode = move |row: &Row<'_>| {
            Ok(InboxEntry {
                id: InboxEntryId(row.get(0)?),
                to: task,
                body: body_at(row, 1),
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
