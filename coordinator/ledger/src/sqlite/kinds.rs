//! Counts of tasks, so that a list need not count its matches.
//!
//! In the SQL, a *kind* is one combination of caller, plan and state. The `kinds` table has a row
//! for each, with the number of such tasks, and a chain's `kind` column refers to that row.

use crate::TaskMetadata;
use rusqlite::{OptionalExtension, Transaction, params};
use std::collections::BTreeMap;

pub(super) fn of_new_task(
    db: &Transaction<'_>,
    metadata: &TaskMetadata,
    state: &str,
) -> rusqlite::Result<i64> {
    find_or_add(db, &metadata.caller, &metadata.plan, state)
}

/// The kind that has the same caller and plan as `kind`, and this state.
pub(super) fn with_state(db: &Transaction<'_>, kind: i64, state: &str) -> rusqlite::Result<i64> {
    let mut query = db.prepare_cached("SELECT caller, plan FROM kinds WHERE kind = ?")?;
    let (caller, plan): (String, String) = query.query_row([kind], |row| row.try_into())?;
    find_or_add(db, &caller, &plan, state)
}

fn find_or_add(
    db: &Transaction<'_>,
    caller: &str,
    plan: &str,
    state: &str,
) -> rusqlite::Result<i64> {
    let values = [caller, plan, state];
    let existing = db
        .prepare_cached("SELECT kind FROM kinds WHERE caller = ? AND plan = ? AND state = ?")?
        .query_row(values, |row| row.get(0))
        .optional()?;
    match existing {
        Some(kind) => Ok(kind),
        None => db
            .prepare_cached("INSERT INTO kinds (caller, plan, state, tasks) VALUES (?, ?, ?, 0)")?
            .insert(values),
    }
}

/// How a batch changes the count of each kind. Summing them first saves an update for each append.
#[derive(Default)]
pub(super) struct KindDeltas(BTreeMap<i64, i64>);

impl KindDeltas {
    /// Moves one task between kinds. `None` means that the task is in no list.
    pub(super) fn move_task(&mut self, from: Option<i64>, to: Option<i64>) {
        if let Some(kind) = from {
            *self.0.entry(kind).or_default() -= 1;
        }
        if let Some(kind) = to {
            *self.0.entry(kind).or_default() += 1;
        }
    }

    pub(super) fn save(self, db: &Transaction<'_>) -> rusqlite::Result<()> {
        for (kind, delta) in self.0 {
            if delta != 0 {
                db.prepare_cached("UPDATE kinds SET tasks = tasks + ? WHERE kind = ?")?
                    .execute(params![delta, kind])?;
            }
        }
        Ok(())
    }
}
