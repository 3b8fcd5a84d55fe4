//! Copies a whole ledger from one store to the other, row for row, so that every hash stays as it is.

use crate::postgres::Database;
use crate::sqlite::Sqlite;
use crate::{Ledger, LedgerError, Sealed, Verification};
use futures::TryStreamExt;
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};
use std::path::Path;
use std::pin::pin;
use tokio_postgres::binary_copy::{BinaryCopyInWriter, BinaryCopyOutRow, BinaryCopyOutStream};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{IsolationLevel, Transaction};

/// What a column is in SQLite. On PostgreSQL's wire, `text` and `uuid` are bytes like any others.
#[derive(Clone, Copy)]
enum Kind {
    Number,
    Flag,
    Bytes,
    Text,
}

/// Its name in PostgreSQL, the table or view that matches it in SQLite, and its columns.
struct Table(&'static str, &'static str, &'static [(&'static str, Kind)]);

const TABLES: [Table; 5] = [
    Table(
        "chains",
        "flat_chains",
        &[
            (
                "key, length, epoch, owner, wake, updated, needs",
                Kind::Number,
            ),
            ("erased", Kind::Flag),
            ("id, head, dedupe, content", Kind::Bytes),
            ("context, caller, plan, state, spent", Kind::Text),
        ],
    ),
    Table(
        "records",
        "flat_records",
        &[
            ("chain, seq, at", Kind::Number),
            ("hash, digest, salt", Kind::Bytes),
            ("body, payload", Kind::Text),
        ],
    ),
    Table(
        "inbox",
        "inbox",
        &[("id, chain", Kind::Number), ("body", Kind::Text)],
    ),
    Table(
        "webhooks",
        "webhooks",
        &[
            ("key, chain, first, last, failures, due", Kind::Number),
            ("id, shown, secret", Kind::Text),
        ],
    ),
    Table(
        "marks",
        "marks",
        &[
            ("chain, number", Kind::Number),
            ("told", Kind::Flag),
            ("label", Kind::Text),
        ],
    ),
];

impl Table {
    fn columns(&self) -> String {
        self.2
            .iter()
            .map(|(names, _)| *names)
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn kinds(&self) -> Vec<Kind> {
        self.2
            .iter()
            .flat_map(|(names, kind)| names.split(',').map(|_| *kind))
            .collect()
    }
}

impl Kind {
    fn on_the_wire(&self) -> Type {
        match self {
            Self::Number => Type::INT8,
            Self::Flag => Type::BOOL,
            Self::Bytes | Self::Text => Type::BYTEA,
        }
    }

    fn of_sqlite(
        self,
        row: &rusqlite::Row<'_>,
        column: usize,
    ) -> rusqlite::Result<Box<dyn ToSql + Send + Sync>> {
        Ok(match self {
            Self::Number => Box::new(row.get::<_, Option<i64>>(column)?),
            Self::Flag => Box::new(row.get::<_, bool>(column)?),
            Self::Bytes | Self::Text => {
                Box::new(row.get_ref(column)?.as_bytes_or_null()?.map(Vec::from))
            }
        })
    }

    fn of_postgres(self, row: &BinaryCopyOutRow, column: usize) -> Value {
        match self {
            Self::Number => row.get::<Option<i64>>(column).into(),
            Self::Flag => row.get::<bool>(column).into(),
            Self::Bytes => row.get::<Option<Vec<u8>>>(column).into(),
            Self::Text => row
                .get::<Option<&[u8]>>(column)
                .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
                .into(),
        }
    }
}

fn flattened(file: &Path) -> rusqlite::Result<Connection> {
    let db = Connection::open(file)?;
    db.execute_batch(include_str!("sqlite/flat.sql"))
        .map(|()| db)
}

impl Database {
    /// Fills this database, which must be empty and not in use, from a SQLite file that nobody writes to.
    /// `is_last_step` is called when only the commit is left, and an error of its calls the copy off.
    pub async fn load(
        &self,
        file: &Path,
        signing_key: Option<&str>,
        is_last_step: impl FnOnce() -> Result<(), LedgerError>,
    ) -> Result<(), LedgerError> {
        let (source, mut connection) = (flattened(file)?, self.prepared().await?);
        let db = connection.transaction().await?;
        // No node can join until this is over.
        db.batch_execute("LOCK muster.nodes").await?;
        let sql = "SELECT EXISTS (SELECT FROM muster.chains WHERE length > 0), EXISTS (SELECT FROM muster.nodes WHERE expires > now())";
        match db
            .query_typed_one(sql, &[])
            .await
            .map(|row| (row.get(0), row.get(1)))?
        {
            (true, _) => {
                return Err(LedgerError::Store(format!(
                    "{self} has a ledger already; give an empty database"
                )));
            }
            (_, true) => {
                return Err(LedgerError::Store(format!(
                    "a node is running on {self}; stop it first"
                )));
            }
            (false, false) => db.batch_execute("DELETE FROM muster.chains").await?,
        }
        for table in &TABLES {
            copy_in(&source, &db, table).await?;
        }
        db.execute(
            "UPDATE muster.settings SET signing_key = coalesce($1, signing_key)",
            &[&signing_key],
        )
        .await?;
        db.batch_execute(include_str!("postgres/loaded.sql"))
            .await?;
        is_last_step()?;
        Ok(db.commit().await?)
    }

    /// Writes the ledger as it is at one moment to a new SQLite ledger in `directory`.
    pub async fn unload(&self, directory: &Path) -> Result<(), LedgerError> {
        drop(Sqlite::open(directory)?);
        let (target, mut connection) =
            (flattened(&Sqlite::file(directory))?, self.prepared().await?);
        let db = connection
            .build_transaction()
            .isolation_level(IsolationLevel::RepeatableRead)
            .start()
            .await?;
        target.execute_batch("BEGIN; DELETE FROM chains")?;
        for table in &TABLES {
            copy_out(&db, &target, table).await?;
        }
        Ok(target.execute_batch("COMMIT")?)
    }
}

async fn copy_in(
    from: &Connection,
    to: &Transaction<'_>,
    table: &Table,
) -> Result<(), LedgerError> {
    let (Table(name, flat, _), columns, kinds) = (table, table.columns(), table.kinds());
    let sink = to
        .copy_in(&format!("COPY muster.{name} ({columns}) FROM STDIN BINARY"))
        .await?;
    let mut writer = pin!(BinaryCopyInWriter::new(
        sink,
        &kinds.iter().map(Kind::on_the_wire).collect::<Vec<_>>()
    ));
    let mut query = from.prepare(&format!("SELECT {columns} FROM {flat}"))?;
    let cells = |row: &rusqlite::Row<'_>| {
        kinds
            .iter()
            .enumerate()
            .map(|(column, kind)| kind.of_sqlite(row, column))
            .collect()
    };
    for row in query.query_map::<Vec<_>, _, _>([], cells)? {
        writer.as_mut().write_raw(row?).await?;
    }
    Ok(writer.finish().await.map(drop)?)
}

async fn copy_out(
    from: &Transaction<'_>,
    to: &Connection,
    table: &Table,
) -> Result<(), LedgerError> {
    let (Table(name, flat, _), columns, kinds) = (table, table.columns(), table.kinds());
    let stream = from
        .copy_out(&format!("COPY muster.{name} ({columns}) TO STDOUT BINARY"))
        .await?;
    let mut rows = pin!(BinaryCopyOutStream::new(
        stream,
        &kinds.iter().map(Kind::on_the_wire).collect::<Vec<_>>()
    ));
    let mut insert = to.prepare(&format!(
        "INSERT INTO {flat} ({columns}) VALUES ({})",
        vec!["?"; kinds.len()].join(", ")
    ))?;
    while let Some(row) = rows.try_next().await? {
        insert.execute(params_from_iter(
            kinds
                .iter()
                .enumerate()
                .map(|(column, kind)| kind.of_postgres(&row, column)),
        ))?;
    }
    Ok(())
}

impl Ledger {
    /// Verifies this ledger, and that it has every chain of `original`, as far as that goes there.
    pub async fn verify_as_copy_of(&self, original: &Self) -> Result<Verification, LedgerError> {
        let (mut found, mut chains) = (self.verify().await?, original.chains_after(None).await?);
        while let Some(&last) = chains.last() {
            let sealed = chains.iter().map(|at| Sealed {
                task: at.chain,
                length: at.head.length,
                head: at.head.hash,
            });
            found.add(self.hold_against(sealed.collect()).await?);
            chains = original.chains_after(Some(last)).await?;
        }
        Ok(found)
    }
}
