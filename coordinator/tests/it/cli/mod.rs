//! The command line, the files that users give it, and the manual.

mod bad_input;
mod commands;
mod directories;
mod manual;
mod saved;
mod snapshots;
mod starting;
