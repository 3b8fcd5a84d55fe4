//! The command line, the files that users give it, and the manual.

mod bad_input;
mod commands;
mod directories;
mod eval;
mod file_formats;
mod finding_tasks;
mod getting_started;
mod large_tasks;
mod live_text;
mod manual;
mod saved_files;
mod snapshots;
