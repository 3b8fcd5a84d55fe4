//! The number of the stored format, and the migrations that lead up to it.
//!
//! A new store is created in format 1 and then migrated like any other, so there is only one way to
//! reach each format. A store runs all its pending migrations in one transaction, and only while no
//! older Muster is using it.

/// The format that this build writes.
pub(crate) const FORMAT: usize = 2;

/// A store's SQL script for each format after the first, in order.
pub(crate) type Migrations = [&'static str; FORMAT - 1];

/// Whether opening a store of this format would migrate it.
pub(crate) fn is_older_format(format: i64) -> bool {
    (1..FORMAT as i64).contains(&format)
}

/// The migrations that a store of this format has not had yet. An error says why such a store
/// cannot be opened.
pub(crate) fn pending_migrations(
    all: &'static Migrations,
    format: i64,
) -> Result<&'static [&'static str], String> {
    match usize::try_from(format) {
        Ok(known @ 1..=FORMAT) => Ok(&all[known - 1..]),
        Ok(newer) if newer > FORMAT => Err(format!(
            "the ledger has format {format}, and this Muster reads up to {FORMAT}; upgrade it"
        )),
        _ => Err(format!(
            "the ledger has format {format}, which no Muster writes; restore it from a backup"
        )),
    }
}
