//! Statements on pooled connections. None leaves anything in its session, so a pooler may stand in between.

use super::connect::{Pool, Pooled, connection_from};
use crate::LedgerError;
use deadpool::managed::PoolError;
use rustix::io::Errno;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

pub(super) type Params<'a> = [(&'a (dyn ToSql + Sync), Type)];

/// A value that knows its type in SQL, which spares a round trip to ask.
pub(super) trait Param: ToSql + Sync {
    const TYPE: Type;
    const ARRAY: Type;

    fn typed(&self) -> (&(dyn ToSql + Sync), Type)
    where
        Self: Sized,
    {
        (self, Self::TYPE)
    }
}

macro_rules! param_types {
    ($([$($generic:ident)?] $rust:ty => $one:expr, $many:expr;)*) => {
        $(impl$(<$generic: Param>)? Param for $rust {
            const TYPE: Type = $one;
            const ARRAY: Type = $many;
        })*
    };
}

param_types! {
    [] i64 => Type::INT8, Type::INT8_ARRAY;
    [] bool => Type::BOOL, Type::BOOL_ARRAY;
    [] &str => Type::TEXT, Type::TEXT_ARRAY;
    [] &[u8] => Type::BYTEA, Type::BYTEA_ARRAY;
    [] uuid::Uuid => Type::UUID, Type::UUID_ARRAY;
    [T] Option<T> => T::TYPE, T::ARRAY;
    [T] Vec<T> => T::ARRAY, T::ARRAY;
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::postgres::statements::Param::typed(&$value)),*] };
}
pub(super) use params;

#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub(crate) struct Failed {
    pub why: String,
    /// What was sent is at fault, and would fail again.
    pub is_final: bool,
    /// The connection is gone, and another may do.
    pub is_cut: bool,
    /// This process could not open a socket. The database may be well.
    pub is_out_of_files: bool,
}

/// The driver keeps the cause apart from its own words.
pub(super) fn in_words(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(said), _) => said.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for Failed {
    fn from(error: tokio_postgres::Error) -> Self {
        let (why, code) = (in_words(&error), error.code());
        let mend = match code {
            Some(&SqlState::INVALID_CATALOG_NAME) => "; make it with `createdb`",
            Some(&SqlState::INVALID_PASSWORD) => "; check the URL's password, or PGPASSWORD",
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                "; the user must own the schema `muster`, or be allowed to create it"
            }
            Some(&SqlState::DISK_FULL) => "; free some space, and work resumes by itself",
            None if why.contains("password missing") => "; put it in the URL, or in PGPASSWORD",
            None if why.contains("does not support TLS") => {
                "; turn it on, or add `sslmode=disable` to the URL"
            }
            None if why.contains("UnknownIssuer") => {
                "; name its authority with `sslrootcert=FILE` in the URL"
            }
            _ => "",
        };
        let class = code.map(|code| &code.code()[..2]);
        let is_final = matches!(class, Some("22" | "23" | "54" | "P0"));
        let cause = std::error::Error::source(&error)
            .and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let is_out_of_files = matches!(
            cause.and_then(Errno::from_io_error),
            Some(Errno::MFILE | Errno::NFILE)
        );
        Self {
            why: why + mend,
            is_final,
            is_cut: matches!(class, None | Some("08" | "57")),
            is_out_of_files,
        }
    }
}

impl From<PoolError<Self>> for Failed {
    fn from(error: PoolError<Self>) -> Self {
        match error {
            PoolError::Backend(failed) => failed,
            other => Self::because(other.to_string()),
        }
    }
}

impl Failed {
    pub(super) fn because(why: impl Into<String>) -> Self {
        Self {
            why: why.into(),
            is_final: false,
            is_cut: false,
            is_out_of_files: false,
        }
    }
}

impl From<Failed> for LedgerError {
    fn from(failed: Failed) -> Self {
        Self::Store(format!("the ledger's database failed: {}", failed.why))
    }
}

impl From<tokio_postgres::Error> for LedgerError {
    fn from(error: tokio_postgres::Error) -> Self {
        Failed::from(error).into()
    }
}

/// A connection that is closed, and not put back, unless its statement has been answered.
struct InUse(Option<Pooled>);

impl Drop for InUse {
    fn drop(&mut self) {
        drop(self.0.take().map(Pooled::take));
    }
}

async fn ask_once(pool: &Pool, sql: &str, params: &Params<'_>) -> Result<Vec<Row>, Failed> {
    let mut connection = InUse(None);
    let rows = connection
        .0
        .insert(connection_from(pool).await?)
        .query_typed(sql, params)
        .await?;
    connection.0 = None;
    Ok(rows)
}

/// The statement must be safe to run twice. Dropping the future closes its connection.
pub(super) async fn ask(pool: &Pool, sql: &str, params: &Params<'_>) -> Result<Vec<Row>, Failed> {
    match ask_once(pool, sql, params).await {
        Err(failed) if failed.is_cut => {
            // The idle ones have most likely gone the same way.
            pool.retain(|_, _| false);
            ask_once(pool, sql, params).await
        }
        other => other,
    }
}
