//! Writes and erases tasks' labels, within an append. `list.rs` searches by them.
//!
//! When SQLite moves a row, it can leave a copy in the unused part of a page, which no erasure
//! reaches. An index moves its rows all the time, so `label_index` has only the ids of
//! [erasable](super::erasable) digests. The text is in `labels`, whose rows never move.

use super::erasable;
use crate::{Append, AppendTarget, ChainRow};
use muster_base::to_json;
use rusqlite::{Transaction, params};

/// Adds a new task's labels, or brings those of an existing one up to date with its `row`.
pub(super) fn write(db: &Transaction<'_>, row: ChainRow, append: &Append) -> rusqlite::Result<()> {
    let Some(status) = append.status.as_ref().filter(|status| status.has_labels) else {
        return Ok(());
    };
    let updated = status.updated.0;
    let AppendTarget::New { metadata, .. } = &append.target else {
        let sql = "UPDATE label_index SET kind = ?2, updated = ?3 \
                   WHERE chain = ?1 AND (kind, updated) IS NOT (?2, ?3)";
        db.prepare_cached(sql)?
            .execute(params![row.key, row.kind, updated])?;
        return Ok(());
    };
    db.prepare_cached("INSERT INTO labels (chain, body) VALUES (?, ?)")?
        .execute(params![row.key, to_json(&metadata.labels)])?;
    let sql = "INSERT INTO label_index (chain, label, kind, updated) VALUES (?, ?, ?, ?)";
    let mut insert = db.prepare_cached(sql)?;
    for digest in metadata.labels.digests() {
        let label = erasable::intern(db, &digest)?;
        insert.execute(params![row.key, label, row.kind, updated])?;
    }
    Ok(())
}

pub(super) fn erase(db: &Transaction<'_>, chain_key: i64) -> rusqlite::Result<()> {
    // Deleting the row would move its neighbours. Zeros of the same size move nothing.
    db.prepare_cached("UPDATE labels SET body = zeroblob(octet_length(body)) WHERE chain = ?")?
        .execute([chain_key])?;
    let sql = "DELETE FROM label_index WHERE chain = ? RETURNING label";
    erasable::release_all(db, sql, [chain_key])?;
    Ok(())
}
