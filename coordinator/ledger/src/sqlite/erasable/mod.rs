//! Keeps users' values where they can be wiped without a trace.
//!
//! SQLite moves rows between pages as their neighbours are added, resized and deleted. That can
//! leave a copy in the unused part of a page, which not even `secure_delete` reaches. So a table
//! whose rows move, such as `signals`, holds only the ids of its values. The values are in the table
//! `erasable`, whose rows never move.
//!
//! A digest counts as a value, because it confirms a guess at something like an order number. A
//! salt in the same file does not prevent that, and nor does cutting the digest short. An id says
//! nothing once its value is wiped.
//!
//! # Who calls what
//!
//! All of it runs within a transaction, even [`find`], which reads several rows.
//!
//! | To | Call |
//! |---|---|
//! | Store a value that is only read back | [`put`] |
//! | Store a value that is searched for | [`intern`]. Equal values get the same id, so an index can hold that |
//! | Search | [`find`], and then query by the id |
//! | Read | Select `bytes`, and decode it with [`value_at`] or [`text_at`] |
//! | Let go | [`release`], once for each `put` and each `intern` |
//!
//! # What must hold
//!
//! - A row is added only at the end, is never deleted, and never changes its size. SQLite then
//!   overwrites it where it is.
//! - No index has a value, since an index moves its rows too. `tree.rs` does the searching.
//! - A wiped row is used again for a value of its size. So the table grows with the most that was
//!   stored at one time, and not with all that has ever been.

mod tree;
pub(super) mod upgrade;

use super::readers::query_all;
use rusqlite::{Connection, OptionalExtension, Row, params};
use tree::Node;

/// The id of a row in `erasable`.
pub(crate) type ValueId = u32;

/// Follows each value in its row, and only zeros follow it. UTF-8 has no such byte, so SQL can find
/// the length of a text by it.
const END_MARK: u8 = 0xFF;
const MIN_ROW_BYTES: usize = 32;

/// The value as its row holds it. Sizes are powers of two, so that a wiped row soon fits another.
pub(super) fn padded(value: &[u8]) -> Vec<u8> {
    let size = (value.len() + 1).next_power_of_two().max(MIN_ROW_BYTES);
    let mut bytes = Vec::with_capacity(size);
    bytes.extend_from_slice(value);
    bytes.push(END_MARK);
    bytes.resize(size, 0);
    bytes
}

/// Decodes a column that has selected `bytes`. `None` if that is null or has been wiped.
pub(super) fn value_at<'a>(row: &'a Row<'_>, column: usize) -> Option<&'a [u8]> {
    let bytes = row.get_ref_unwrap(column).as_bytes().ok()?;
    let end = bytes.iter().rposition(|byte| *byte == END_MARK)?;
    Some(&bytes[..end])
}

pub(super) fn text_at(row: &Row<'_>, column: usize) -> Option<String> {
    value_at(row, column).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// `None` if the row is missing or has been wiped.
pub(crate) fn get(db: &Connection, id: ValueId) -> rusqlite::Result<Option<Vec<u8>>> {
    let sql = "SELECT bytes FROM erasable WHERE id = ?";
    let mut found = query_all(db, sql, [id], |row| Ok(value_at(row, 0).map(Vec::from)))?;
    Ok(found.pop().flatten())
}

/// Stores a value in a row of its own.
pub(crate) fn put(db: &Connection, value: &[u8]) -> rusqlite::Result<ValueId> {
    let bytes = padded(value);
    let wiped_row: Option<ValueId> = db
        .prepare_cached("SELECT id FROM erasable_free WHERE size = ? LIMIT 1")?
        .query_row([bytes.len() as i64], |row| row.get(0))
        .optional()?;
    let Some(id) = wiped_row else {
        let id = db
            .prepare_cached("INSERT INTO erasable (bytes) VALUES (?)")?
            .insert([bytes])?;
        return ValueId::try_from(id).map_err(|_| rusqlite::Error::IntegralValueOutOfRange(0, id));
    };
    db.prepare_cached("DELETE FROM erasable_free WHERE size = ? AND id = ?")?
        .execute(params![bytes.len() as i64, id])?;
    db.prepare_cached("UPDATE erasable SET bytes = ? WHERE id = ?")?
        .execute(params![bytes, id])?;
    Ok(id)
}

/// Stores a value so that [`find`] finds it, or counts one more use of the equal one that is there.
pub(crate) fn intern(db: &Connection, value: &[u8]) -> rusqlite::Result<ValueId> {
    let place = tree::search(db, value)?;
    let mut node = match place.node {
        Some(node) => node,
        None => {
            let id = put(db, value)?;
            place.link.point_to(db, id)?;
            Node::leaf(id)
        }
    };
    node.uses += 1;
    node.write(db)?;
    Ok(node.id)
}

/// The id of an interned value.
pub(super) fn find(db: &Connection, value: &[u8]) -> rusqlite::Result<Option<ValueId>> {
    Ok(tree::search(db, value)?.node.map(|node| node.id))
}

/// Ends one use of a value, and wipes it if that was the last.
pub(super) fn release(db: &Connection, id: ValueId) -> rusqlite::Result<()> {
    // A damaged reference must not keep its task from being erased.
    let Some(mut node) = Node::read(db, id).optional()? else {
        return Ok(());
    };
    if node.uses > 1 {
        node.uses -= 1;
        return node.write(db);
    }
    if node.uses == 1 {
        tree::remove(db, &get(db, id)?.unwrap_or_default())?;
    }
    for sql in [
        "UPDATE erasable SET node = zeroblob(length(node)), bytes = zeroblob(length(bytes)) \
         WHERE id = ?",
        "INSERT OR IGNORE INTO erasable_free SELECT length(bytes), id FROM erasable WHERE id = ?",
    ] {
        db.prepare_cached(sql)?.execute([id])?;
    }
    Ok(())
}

/// Runs a statement, and releases each id in the rows that it gives. It passes over whatever is no
/// integer, such as a null. Returns the number of rows.
pub(super) fn release_all(
    db: &Connection,
    sql: &str,
    params: impl rusqlite::Params,
) -> rusqlite::Result<usize> {
    let rows = query_all(db, sql, params, |row| {
        let columns = 0..row.as_ref().column_count();
        let ids = columns.filter_map(|column| row.get::<_, ValueId>(column).ok());
        Ok(ids.collect::<Vec<_>>())
    })?;
    for id in rows.iter().flatten() {
        release(db, *id)?;
    }
    Ok(rows.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    fn new_store() -> Connection {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("../schema.sql")).unwrap();
        db.execute_batch(include_str!("../format2.sql")).unwrap();
        db
    }

    #[test]
    fn a_value_comes_back_whatever_it_ends_with() {
        let db = new_store();
        let values: [&[u8]; 5] = [b"", b"a\0", &[END_MARK, 0], &[7; 31], &[END_MARK; 32]];
        for value in values {
            let id = put(&db, value).unwrap();
            assert_eq!(get(&db, id).unwrap().as_deref(), Some(value));
            release(&db, id).unwrap();
            assert_eq!(get(&db, id).unwrap(), None);
        }
    }

    #[test]
    fn an_interned_value_is_found_until_its_last_use_ends_and_its_row_is_then_used_again() {
        const VALUES: u64 = 500;
        let db = new_store();
        let mut uses = HashMap::<u64, Vec<ValueId>>::new();
        for step in 0..10_000_u64 {
            let random = muster_base::Digest::of(&step.to_be_bytes()).0;
            let value = u64::from(u16::from_be_bytes([random[0], random[1]])) % VALUES;
            let bytes = value.to_be_bytes();
            let ids = uses.entry(value).or_default();
            assert_eq!(find(&db, &bytes).unwrap(), ids.first().copied());
            if random[2] < 100 {
                ids.push(intern(&db, &bytes).unwrap());
                assert_eq!(ids.first(), ids.last());
            } else if let Some(id) = ids.pop() {
                release(&db, id).unwrap();
            }
        }
        let rows: u32 = db
            .query_row("SELECT max(id) FROM erasable", [], |row| row.get(0))
            .unwrap();
        assert!(u64::from(rows) <= VALUES, "{rows}");
    }
}
