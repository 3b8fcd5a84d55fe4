//! The contract suite: tests that every store must pass.
//!
//! Each test is an async function that takes a [`TestStore`], and is named in its file's
//! `on_both_stores!`. `postgres/tests.rs` has the tests that need several nodes.

/// Makes two tests of each function: `on_sqlite::NAME` and `on_postgres::NAME`.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod on_sqlite {
            $(#[tokio::test]
            async fn $test() {
                super::$test($crate::tests::TestStore::sqlite()).await;
            })*
        }
        mod on_postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
            async fn $test() {
                super::$test($crate::tests::TestStore::postgres()).await;
            })*
        }
    };
}

mod chains;
mod integrity;
mod labels;
mod lists;
mod raw_bytes;
mod schedules;
mod signals;
mod webhooks;

use crate::{
    Append, AppendTarget, ChainId, Database, Dedupe, Ledger, LedgerResult, ListedStatus, NewRecord,
    Ownership, SqliteStore, TaskMetadata,
};
use muster_base::{Digest, Labels, Moment, TaskId};
use rusqlite::config::DbConfig;
use tempfile::TempDir;

/// The time of each record that [`many_records`] makes, and of its task's last update.
const RECORD_TIME: Moment = Moment(5);

/// An empty store of a test's own, which can be opened any number of times.
pub(crate) enum TestStore {
    Sqlite { folder: TempDir },
    Postgres { url: String },
}

/// Whether SQL runs with the triggers that keep `records` append-only.
#[derive(Clone, Copy, PartialEq)]
enum Triggers {
    On,
    Off,
}

impl TestStore {
    fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::Sqlite { folder }
    }

    pub(crate) fn postgres() -> Self {
        let url = scratch_postgres::SHARED.create_database();
        Self::Postgres { url }
    }

    /// A new, empty store of the same kind.
    fn another(&self) -> Self {
        match self {
            Self::Sqlite { .. } => Self::sqlite(),
            Self::Postgres { .. } => Self::postgres(),
        }
    }

    pub(crate) async fn open(&self) -> LedgerResult<Ledger> {
        match self {
            Self::Sqlite { folder } => Ledger::open(folder.path()),
            Self::Postgres { url } => Ledger::join(&Database::parse(url, None).unwrap()).await,
        }
    }

    /// Runs SQL on a connection of its own, as another program would.
    pub(crate) fn execute(&self, sql: &str) -> Result<(), String> {
        self.execute_with(Triggers::On, sql)
    }

    fn execute_with(&self, triggers: Triggers, sql: &str) -> Result<(), String> {
        match self {
            Self::Sqlite { folder } => {
                let db = rusqlite::Connection::open(SqliteStore::file(folder.path())).unwrap();
                let is_on = triggers == Triggers::On;
                db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, is_on)
                    .unwrap();
                db.execute_batch(sql).map_err(|error| error.to_string())
            }
            Self::Postgres { url } => {
                let disable = match triggers {
                    Triggers::On => "",
                    Triggers::Off => "ALTER TABLE records DISABLE TRIGGER ALL;",
                };
                scratch_postgres::sql(url, &format!("SET search_path = muster; {disable} {sql}"))?;
                Ok(())
            }
        }
    }
}

fn new_chain_id() -> ChainId {
    TaskId(uuid::Uuid::now_v7()).into()
}

/// With `Some(byte)`, the dedupe key is that byte repeated, and the request is that byte alone.
fn metadata(dedupe_byte: Option<u8>) -> TaskMetadata {
    TaskMetadata {
        caller: "c".into(),
        plan: "p".into(),
        context: None,
        labels: Labels::default(),
        dedupe: dedupe_byte.map(|byte| Dedupe {
            key: [byte; 16],
            content: Digest::of(&[byte]),
        }),
    }
}

/// See [`metadata`] for `dedupe_byte`.
pub(crate) fn new_task(dedupe_byte: Option<u8>) -> AppendTarget {
    AppendTarget::New {
        chain: new_chain_id(),
        metadata: metadata(dedupe_byte),
        webhook: None,
    }
}

/// Its `spent` is the time as text, so that a test can identify the task in a list.
fn status(state: &'static str, updated: Moment) -> ListedStatus {
    ListedStatus {
        state,
        updated,
        needs: 0,
        spent: Some(updated.0.to_string()),
        has_labels: false,
    }
}

pub(crate) fn one_record(target: AppendTarget) -> Append {
    many_records(target, 1)
}

/// An append in epoch 1, after which the task is `working` and belongs to the writer.
pub(crate) fn many_records(target: AppendTarget, count: usize) -> Append {
    let record = |n| NewRecord {
        at: RECORD_TIME,
        body: format!("{{\"n\":{n}}}"),
        payload: Some(format!("\"text \0 {n}\"")),
    };
    Append {
        records: (0..count).map(record).collect(),
        status: Some(status("working", RECORD_TIME)),
        ..Append::empty(target, 1, Ownership::Mine)
    }
}
