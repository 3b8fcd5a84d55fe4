//! Makes a database ready for use: its schema, and its migration to the present format.

use super::connect::Pooled;
use super::statements::Failed;
use crate::format::{FORMAT, Migrations, still_to_run};
use muster_base::counted;
use tokio_postgres::Transaction;

/// Format 1.
pub(super) const SCHEMA: &str = concat!(
    include_str!("schema.sql"),
    include_str!("append.sql"),
    include_str!("nodes.sql")
);
const MIGRATIONS: Migrations = [include_str!("format2.sql")];
const OLDEST_SERVER: i32 = 14;

pub(super) async fn prepare(connection: &mut Pooled) -> Result<(), Failed> {
    let db = connection.transaction().await?;
    // Those who start together take turns, and one that freezes here holds the others up only briefly.
    db.batch_execute(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'; \
         SELECT pg_advisory_xact_lock(1297306706, 0)",
    )
    .await?;
    let is_new = create_if_missing(&db).await?;
    let format: i64 = db
        .query_typed_one("SELECT coalesce(max(format), 0) FROM muster.settings", &[])
        .await?
        .get(0);
    let migrations = still_to_run(&MIGRATIONS, format).map_err(Failed::because)?;
    if migrations.is_empty() {
        return Ok(db.commit().await?);
    }

    shut_out_older_nodes(&db, format).await?;
    for migration in migrations {
        db.batch_execute(migration).await?;
    }
    db.batch_execute(&format!("UPDATE muster.settings SET format = {FORMAT}"))
        .await?;
    db.commit().await?;
    if !is_new {
        tracing::info!("migrated the ledger from format {format} to {FORMAT}");
    }
    Ok(())
}

/// Says whether it was missing.
async fn create_if_missing(db: &Transaction<'_>) -> Result<bool, Failed> {
    let sql = "SELECT current_setting('server_version_num')::int / 10000, \
               EXISTS (SELECT FROM pg_namespace WHERE nspname = 'muster'), \
               ARRAY(SELECT tablename::text FROM pg_tables WHERE schemaname = 'muster')";
    let found = db.query_typed_one(sql, &[]).await?;
    let (version, has_schema, tables): (i32, bool, Vec<&str>) =
        (found.get(0), found.get(1), found.get(2));
    if version < OLDEST_SERVER {
        return Err(Failed::because(format!(
            "it is PostgreSQL {version}, and Muster needs {OLDEST_SERVER} or later"
        )));
    } else if tables.is_empty() {
        let create = if has_schema {
            ""
        } else {
            "CREATE SCHEMA muster;"
        };
        db.batch_execute(&format!(
            "{create}{SCHEMA} INSERT INTO muster.settings VALUES (1)"
        ))
        .await?;
    } else if !["settings", "chains"]
        .iter()
        .all(|table| tables.contains(table))
    {
        return Err(Failed::because(
            "its schema `muster` is another program's; choose another database",
        ));
    }
    Ok(tables.is_empty())
}

/// Fails if a node holds a lease. Those whose leases have lapsed are given up, and none can join until the commit.
async fn shut_out_older_nodes(db: &Transaction<'_>, format: i64) -> Result<(), Failed> {
    // `give_up` takes these two locks in this order too.
    db.batch_execute("SELECT pg_advisory_xact_lock(1297306706, 1); LOCK muster.nodes; SELECT muster.give_up(NULL)")
        .await?;
    let living: i64 = db
        .query_typed_one("SELECT count(*) FROM muster.nodes", &[])
        .await?
        .get(0);
    if living == 0 {
        return Ok(());
    }
    Err(Failed::because(format!(
        "the ledger must be migrated from format {format} to {FORMAT}, and an older Muster holds {} on it; \
         stop every older node, and start this one again. The lease of a node that was killed lapses in 5s",
        counted(living as usize, "lease")
    )))
}
