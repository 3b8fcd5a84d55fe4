//! `muster replay`.

mod args;

pub(super) use args::ReplayArgs;
