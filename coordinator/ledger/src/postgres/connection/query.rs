//! Runs one statement on a pooled connection.
//!
//! No statement leaves anything in its session, not even a prepared statement. So a pooler such as
//! PgBouncer may sit between a node and the database.

use super::{PgError, PgPool, PooledConnection, close_idle_connections, get_connection};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

/// A statement's parameters, as [`params!`] builds them.
pub(crate) type TypedParams<'a> = [(&'a (dyn ToSql + Sync), Type)];

/// A value that knows its SQL type, which saves the round trip of asking the server for it.
pub(crate) trait TypedParam: ToSql + Sync {
    const TYPE: Type;
    /// The type of an array of such values.
    const ARRAY_TYPE: Type;

    fn with_type(&self) -> (&(dyn ToSql + Sync), Type)
    where
        Self: Sized,
    {
        (self, Self::TYPE)
    }
}

macro_rules! impl_typed_param {
    ($($rust_type:ty => $sql_type:ident, $array_type:ident;)*) => {
        $(impl TypedParam for $rust_type {
            const TYPE: Type = Type::$sql_type;
            const ARRAY_TYPE: Type = Type::$array_type;
        })*
    };
}

impl_typed_param! {
    i64 => INT8, INT8_ARRAY;
    bool => BOOL, BOOL_ARRAY;
    &str => TEXT, TEXT_ARRAY;
    &[u8] => BYTEA, BYTEA_ARRAY;
    uuid::Uuid => UUID, UUID_ARRAY;
}

impl<T: TypedParam> TypedParam for Option<T> {
    const TYPE: Type = T::TYPE;
    const ARRAY_TYPE: Type = T::ARRAY_TYPE;
}

impl<T: TypedParam> TypedParam for Vec<T> {
    const TYPE: Type = T::ARRAY_TYPE;
    const ARRAY_TYPE: Type = T::ARRAY_TYPE;
}

/// Borrows each value as a parameter: `params![key, name.as_bytes()]` gives `$1` and `$2`.
macro_rules! params {
    ($($value:expr),* $(,)?) => {
        &[$($crate::postgres::connection::TypedParam::with_type(&$value)),*]
    };
}
pub(crate) use params;

/// Runs a statement, and runs it once more if its connection turns out to be gone. So the statement
/// must be safe to run twice. Dropping the future closes the connection.
pub(crate) async fn query(
    pool: &PgPool,
    sql: &str,
    params: &TypedParams<'_>,
) -> Result<Vec<Row>, PgError> {
    match query_once(pool, sql, params).await {
        Err(error) if error.is_disconnect => {
            // The idle connections are most likely gone too.
            close_idle_connections(pool);
            query_once(pool, sql, params).await
        }
        result => result,
    }
}

async fn query_once(
    pool: &PgPool,
    sql: &str,
    params: &TypedParams<'_>,
) -> Result<Vec<Row>, PgError> {
    let mut guard = CloseOnDrop(None);
    let connection = guard.0.insert(get_connection(pool).await?);
    let rows = connection.query_typed(sql, params).await?;
    guard.return_to_pool();
    Ok(rows)
}

/// Closes a connection whose statement has failed or was abandoned. In the pool, it could make the
/// next statement wait behind one that is never answered.
struct CloseOnDrop(Option<PooledConnection>);

impl CloseOnDrop {
    fn return_to_pool(mut self) {
        drop(self.0.take());
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        if let Some(connection) = self.0.take() {
            let detached = PooledConnection::take(connection);
            drop(detached);
        }
    }
}
