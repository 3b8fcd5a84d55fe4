//! What a command reads.

pub(crate) mod files;
pub(crate) mod prompt;
pub(crate) mod signals;
pub(crate) mod values;
