//! A task's kind is its caller, plan and state. The count of each kind is changed once for a whole batch.

use crate::Listing;
use rusqlite::{OptionalExtension, Transaction, params};
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Tally(BTreeMap<i64, i64>);

/// The kind of a new task.
pub(super) fn first(db: &Transaction<'_>, listing: &Listing, state: &str) -> rusqlite::Result<i64> {
    find_or_add(db, [&listing.caller, &listing.plan, state])
}

/// The kind of the same caller and plan, in another state.
pub(super) fn next(db: &Transaction<'_>, kind: i64, state: &str) -> rusqlite::Result<i64> {
    let mut query = db.prepare_cached("SELECT caller, plan FROM kinds WHERE kind = ?")?;
    let (caller, plan): (String, String) = query.query_row([kind], |row| row.try_into())?;
    find_or_add(db, [&caller, &plan, state])
}

fn find_or_add(db: &Transaction<'_>, words: [&str; 3]) -> rusqlite::Result<i64> {
    let mut query =
        db.prepare_cached("SELECT kind FROM kinds WHERE caller = ? AND plan = ? AND state = ?")?;
    let add = || {
        db.prepare_cached("INSERT INTO kinds (caller, plan, state, tasks) VALUES (?, ?, ?, 0)")?
            .insert(words)
    };
    query
        .query_row(words, |row| row.get(0))
        .optional()?
        .map_or_else(add, Ok)
}

impl Tally {
    pub(super) fn shift(&mut self, from: Option<i64>, to: Option<i64>) {
        for (kind, change) in from.zip(Some(-1)).into_iter().chain(to.zip(Some(1))) {
            *self.0.entry(kind).or_default() += change;
        }
    }

    pub(super) fn save(self, db: &Transaction<'_>) -> rusqlite::Result<()> {
        for (kind, change) in self.0.into_iter().filter(|(_, change)| *change != 0) {
            db.prepare_cached("UPDATE kinds SET tasks = tasks + ? WHERE kind = ?")?
                .execute(params![change, kind])?;
        }
        Ok(())
    }
}
