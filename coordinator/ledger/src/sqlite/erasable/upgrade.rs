//! Ends the migration from format 1, by making the values of its tables erasable.
//!
//! `format2.sql` has copied those tables, and left the originals without their values. This runs
//! after it, in the same transaction, because SQL alone cannot intern a value.

use super::{ValueId, intern, put};
use rusqlite::{Connection, Row, params_from_iter};

type Store = fn(&Connection, &[u8]) -> rusqlite::Result<ValueId>;

/// Restores one table from its copy.
struct Refill {
    /// Selects the key of each row in the copy, and then its values.
    select: &'static str,
    /// How each of those values is stored.
    stores: &'static [Store],
    /// Takes the key, and then the id of each value.
    write: &'static str,
}

const REFILLS: [Refill; 3] = [
    Refill {
        select: "SELECT key, CAST(context AS BLOB), CAST(content AS BLOB) FROM format1_chains \
                 WHERE context IS NOT NULL OR content IS NOT NULL",
        stores: &[intern, put],
        write: "UPDATE chains SET context = ?2, content = ?3 WHERE key = ?1",
    },
    Refill {
        select: "SELECT rowid, CAST(body AS BLOB) FROM format1_inbox",
        stores: &[put],
        write: "INSERT INTO inbox (id, chain, body, command) \
                SELECT id, chain, '', ?2 FROM format1_inbox WHERE rowid = ?1",
    },
    Refill {
        select: "SELECT rowid, CAST(id AS BLOB), CAST(shown AS BLOB), CAST(secret AS BLOB) \
                 FROM format1_webhooks",
        stores: &[intern, put, put],
        write: "INSERT INTO webhooks (key, chain, id, shown, secret, first, last, failures, due) \
                SELECT key, chain, ?2, ?3, ?4, first, last, failures, due \
                FROM format1_webhooks WHERE rowid = ?1",
    },
];

impl Refill {
    fn run(&self, db: &Connection) -> rusqlite::Result<()> {
        let mut select = db.prepare(self.select)?;
        let mut write = db.prepare(self.write)?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            write.execute(params_from_iter(self.store_values(db, row)?))?;
        }
        Ok(())
    }

    /// Returns the parameters of `write`.
    fn store_values(&self, db: &Connection, row: &Row<'_>) -> rusqlite::Result<Vec<Option<i64>>> {
        let mut params = vec![row.get(0)?];
        for (index, store) in self.stores.iter().enumerate() {
            let value: Option<Vec<u8>> = row.get(1 + index)?;
            let id = value.map(|value| store(db, &value)).transpose()?;
            params.push(id.map(i64::from));
        }
        Ok(params)
    }
}

pub(in crate::sqlite) fn adopt_format1_values(db: &Connection) -> rusqlite::Result<()> {
    for refill in REFILLS {
        refill.run(db)?;
    }
    db.execute_batch(
        "DROP TABLE format1_chains; DROP TABLE format1_inbox; DROP TABLE format1_webhooks",
    )
}
