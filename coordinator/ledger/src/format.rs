//! The stored format's number, and what a store of another number needs.
//!
//! A new store is made in format 1 and migrated like any other, so there is one way to each format. Each store runs all
//! its migrations in one transaction, and only while no older Muster is using it.

/// Both stores have one migration for each format after the first.
pub(super) const FORMAT: usize = 2;

pub(super) type Migrations = [&'static str; FORMAT - 1];

/// The migrations that a store of this format has not had yet. An error says why it cannot be opened.
pub(super) fn still_to_run(
    all: &'static Migrations,
    format: i64,
) -> Result<&'static [&'static str], String> {
    match usize::try_from(format) {
        Ok(known @ 1..=FORMAT) => Ok(&all[known - 1..]),
        Ok(1..) => Err(format!(
            "the ledger has format {format}, and this Muster reads up to {FORMAT}; upgrade it"
        )),
        _ => Err(format!(
            "the ledger has format {format}, which no Muster writes; restore it from a backup"
        )),
    }
}
