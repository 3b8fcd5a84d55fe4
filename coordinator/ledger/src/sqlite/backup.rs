//! Erasing, sealing and copying.

use super::read::{POSITION, digest, position};
use super::{Sqlite, connect};
use crate::{Fault, LedgerError, Position, Sealed};
use muster_base::Moment;
use rusqlite::{OptionalExtension, Transaction, params};
use std::path::Path;

/// Part of the transaction that adds the record of the erasure.
pub(super) fn wipe(db: &Transaction<'_>, chain: i64) -> rusqlite::Result<()> {
    for sql in [
        "UPDATE chains SET erased = 1, context = NULL, content = NULL WHERE key = ?",
        // Zeros of the same size are written in place. A row that shrank would have SQLite move its neighbours, and
        // leave copies of those where no later erasure would reach.
        "UPDATE records SET salt = zeroblob(16), payload = zeroblob(octet_length(payload)) WHERE chain = ? AND payload IS NOT NULL",
        "DELETE FROM webhooks WHERE chain = ?",
        "DELETE FROM marks WHERE chain = ?",
    ] {
        db.prepare_cached(sql)?.execute([chain])?;
    }
    Ok(())
}

impl Sqlite {
    pub(crate) async fn set_aside(&self, at: Position, needs: u8) -> Result<bool, LedgerError> {
        let sql =
            "UPDATE chains SET owner = -1, wake = NULL, needs = ? WHERE key = ? AND owner = ?";
        self.execute(
            sql,
            vec![
                needs.into(),
                at.row.key.into(),
                at.owner.map(|owner| owner.0).into(),
            ],
        )
        .await
    }

    pub(crate) async fn take_back_set_aside(&self) -> Result<(), LedgerError> {
        self.execute("UPDATE chains SET owner = 1 WHERE owner = -1", Vec::new())
            .await
            .map(drop)
    }

    pub(crate) async fn older_than(
        &self,
        time: Moment,
        most: u32,
    ) -> Result<Vec<Position>, LedgerError> {
        let sql = format!(
            "{POSITION} WHERE kind IN (SELECT kind FROM kinds) AND updated < ? AND owner IS NULL LIMIT ?"
        );
        self.read(move |db| {
            db.prepare_cached(&sql)?
                .query_map(params![time.0, most], position)?
                .collect()
        })
        .await
    }

    pub(crate) async fn hold_against(
        &self,
        sealed: Vec<Sealed>,
    ) -> Result<Vec<Fault>, LedgerError> {
        let sql = "SELECT length, hash FROM chains LEFT JOIN records ON chain = key AND seq = ? WHERE chains.id = ?";
        self.read(move |db| {
            let mut query = db.prepare_cached(sql)?;
            let mut fault = |one: &Sealed| {
                let now = query.query_row(params![one.length, one.task.0.as_bytes()], |row| {
                    Ok((row.get(0).unwrap_or(0), digest(row, 1)))
                });
                now.optional().map(|now| {
                    one.fault(
                        now.map(|(length, _)| length),
                        now.and_then(|(_, hash)| hash),
                    )
                })
            };
            sealed
                .iter()
                .filter_map(|one| fault(one).transpose())
                .collect()
        })
        .await
    }

    /// Writes the ledger in `directory` as it is at one moment to an empty file, in which each unsettled task has
    /// `letter` waiting. Gives the number of tasks, and of those.
    pub fn copy(directory: &Path, to: &Path, letter: &str) -> Result<(u32, usize), LedgerError> {
        connect(&Self::file(directory))?.execute("VACUUM INTO ?", [to.to_string_lossy()])?;
        let copy = connect(to)?;
        // Every task is then nobody's, even beside the process that owned it.
        copy.execute_batch(
            "PRAGMA secure_delete = ON;
             UPDATE chains SET owner = 1 WHERE owner > 0;
             UPDATE records SET payload = x'' WHERE typeof(payload) = 'blob' AND chain IN (SELECT key FROM chains WHERE erased);",
        )?;
        let open = copy.execute(
            "INSERT INTO inbox (chain, body) SELECT key, ? FROM chains WHERE owner IS NOT NULL",
            [letter],
        )?;
        // This gives back the room of erased payloads, and leaves no stale copy of any other.
        if copy.query_row(
            "SELECT EXISTS (SELECT 1 FROM chains WHERE erased)",
            [],
            |row| row.get(0),
        )? {
            copy.execute_batch("VACUUM")?;
        }
        Ok((
            copy.query_row("SELECT count(*) - 1 FROM chains", [], |row| row.get(0))?,
            open,
        ))
    }
}
