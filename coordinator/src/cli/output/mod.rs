//! What a command prints.

pub(crate) mod help;
pub(crate) mod logging;
pub(crate) mod progress;
pub(crate) mod terminal;
pub(crate) mod tree;
