//! What a command reads: files, the values of flags, signals, and what a person types.

pub(super) mod data;
pub(super) mod files;
pub(super) mod ids;
pub(super) mod message;
pub(super) mod plan;
pub(super) mod prompt;
pub(super) mod signals;
pub(super) mod values;
