//! PostgreSQL's errors: their text for an operator, and whether trying again can help.

use crate::LedgerError;
use deadpool::managed::PoolError;
use rustix::io::Errno;
use std::error::Error as _;
use tokio_postgres::error::SqlState;

/// Classes of SQLSTATE for which the statement or its data is at fault.
const PERMANENT_CLASSES: [&str; 4] = [
    "22", // Data exception
    "23", // Integrity constraint violation
    "54", // Program limit exceeded
    "P0", // Raised by one of Muster's own functions or triggers
];

/// Classes of SQLSTATE after which the connection is taken to be gone.
const DISCONNECT_CLASSES: [&str; 2] = [
    "08", // Connection exception
    "57", // Operator intervention, such as a shutdown
];

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct PgError {
    pub message: String,
    /// The statement or its data is at fault, and would fail again.
    pub is_permanent: bool,
    /// The connection is gone, and a new one may work.
    pub is_disconnect: bool,
    /// This process has no file descriptor left for a socket. The database may be fine.
    pub is_out_of_files: bool,
}

impl PgError {
    /// An error that did not come from the driver.
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            is_permanent: false,
            is_disconnect: false,
            is_out_of_files: false,
        }
    }

    pub(crate) fn timed_out() -> Self {
        Self::new("it does not answer")
    }
}

/// The text of an error with its cause, which the driver's own `Display` leaves out.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(from_server), _) => from_server.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Advice to append to the message, or nothing. Errors from the driver itself have no code, so they
/// are known by their text.
fn suggested_fix(code: Option<&SqlState>, message: &str) -> &'static str {
    match code {
        Some(&SqlState::INVALID_CATALOG_NAME) => "; make it with `createdb`",
        Some(&SqlState::INVALID_PASSWORD) => "; check the URL's password, or PGPASSWORD",
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
            "; the user must own the schema `muster`, or be allowed to create it"
        }
        Some(&SqlState::DISK_FULL) => "; free some space, and work resumes by itself",
        None if message.contains("password missing") => "; put it in the URL, or in PGPASSWORD",
        None if message.contains("does not support TLS") => {
            "; turn it on, or add `sslmode=disable` to the URL"
        }
        None if message.contains("UnknownIssuer") => {
            "; name its authority with `sslrootcert=FILE` in the URL"
        }
        _ => "",
    }
}

impl From<tokio_postgres::Error> for PgError {
    fn from(error: tokio_postgres::Error) -> Self {
        let message = describe(&error);
        let fix = suggested_fix(error.code(), &message);
        // A SQLSTATE's first two characters are its class.
        let class = error.code().map(|code| &code.code()[..2]);
        let errno = error
            .source()
            .and_then(|cause| cause.downcast_ref::<std::io::Error>())
            .and_then(Errno::from_io_error);
        Self {
            message: message + fix,
            is_permanent: class.is_some_and(|class| PERMANENT_CLASSES.contains(&class)),
            is_disconnect: class.is_none_or(|class| DISCONNECT_CLASSES.contains(&class)),
            is_out_of_files: matches!(errno, Some(Errno::MFILE | Errno::NFILE)),
        }
    }
}

impl From<PoolError<Self>> for PgError {
    fn from(error: PoolError<Self>) -> Self {
        match error {
            PoolError::Backend(error) => error,
            other => Self::new(other.to_string()),
        }
    }
}

impl From<PgError> for LedgerError {
    fn from(error: PgError) -> Self {
        Self::Store(format!("the ledger's database failed: {error}"))
    }
}

impl From<tokio_postgres::Error> for LedgerError {
    fn from(error: tokio_postgres::Error) -> Self {
        PgError::from(error).into()
    }
}
