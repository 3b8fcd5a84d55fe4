//! Writes to stdout and stderr.

use super::{one_line, table};
use muster_base::printable;
use muster_core::plan::Diagnostic;
use muster_server::front::ErrorBody;
use muster_server::service::ServiceError;
use serde::Serialize;
use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, Write, stderr, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

/// The status that a shell reports for a process that SIGPIPE has killed.
const BROKEN_PIPE_STATUS: i32 = 141;

/// Prints data on stdout and everything else on stderr, with control characters escaped.
#[derive(Clone, Copy)]
pub(crate) struct Printer {
    /// Whether `--json` was given.
    pub json: bool,
}

impl Printer {
    /// Prints data, and ends it with a line break. Exits the process if stdout cannot be written.
    pub(crate) fn line(self, text: impl Display) {
        let Err(error) = self.try_line(text) else {
            return;
        };
        if error.kind() == ErrorKind::BrokenPipe {
            // A reader such as `head` has seen enough, which calls for no message.
            std::process::exit(BROKEN_PIPE_STATUS);
        }
        self.note(format_args!("error: cannot write the output: {error}"));
        std::process::exit(1);
    }

    /// As [`Self::line`], for a command that has work to stop before it exits.
    pub(crate) fn try_line(self, text: impl Display) -> std::io::Result<()> {
        writeln!(stdout().lock(), "{}", printable(&text.to_string()))
    }

    /// Prints indented JSON, with or without `--json`.
    pub(crate) fn pretty_json(self, value: &impl Serialize) {
        self.line(serde_json::to_string_pretty(value).unwrap_or_default());
    }

    /// Prints `value` as JSON with `--json`, and otherwise what `describe` makes of it.
    pub(crate) fn json_or<T: Serialize>(self, value: &T, describe: impl FnOnce(&T) -> String) {
        if self.json {
            self.pretty_json(value);
        } else {
            self.line(describe(value));
        }
    }

    /// Prints `items` as an array with `--json`. Otherwise it prints a table, or `hint_if_empty` on
    /// stderr.
    pub(crate) fn list<T: Serialize>(
        self,
        items: &[T],
        heading: &[&str],
        hint_if_empty: &str,
        to_row: impl Fn(&T) -> Vec<String>,
    ) {
        if self.json {
            self.pretty_json(&items);
        } else if items.is_empty() {
            self.note(hint_if_empty);
        } else {
            self.line(table::render_with_heading(
                heading,
                items.iter().map(to_row),
            ));
        }
    }

    /// As [`Self::list`], with a last column for the items' canaries if any has one.
    pub(crate) fn list_with_canaries<T: Serialize>(
        self,
        items: &[T],
        heading: &[&str],
        hint_if_empty: &str,
        canary_of: fn(&T) -> Option<String>,
        to_row: impl Fn(&T) -> Vec<String>,
    ) {
        let mut heading = heading.to_vec();
        if items.iter().any(|item| canary_of(item).is_some()) {
            heading.push("CANARY");
        }
        self.list(items, &heading, hint_if_empty, |item| {
            let mut row = to_row(item);
            row.extend(canary_of(item));
            row
        });
    }

    /// Prints a line on stderr.
    pub(crate) fn note(self, text: impl Display) {
        let _ = writeln!(stderr().lock(), "{}", printable(&text.to_string()));
    }

    /// Prints text on stderr, and does not end the line.
    pub(crate) fn note_fragment(self, text: &str) {
        let _ = stderr().write_all(printable(text).as_bytes());
    }

    /// Whether stdout and stderr lead to the same terminal, pipe or file.
    pub(crate) fn has_one_destination(self) -> bool {
        let identify = |stream: BorrowedFd<'_>| {
            let file = File::from(stream.try_clone_to_owned().ok()?);
            let metadata = file.metadata().ok()?;
            Some((metadata.dev(), metadata.ino()))
        };
        let of_stdout = identify(stdout().as_fd());
        of_stdout.is_some() && of_stdout == identify(stderr().as_fd())
    }

    pub(crate) fn warn(self, warning: impl Display) {
        self.note(format_args!("warning: {}", one_line(&warning.to_string())));
    }

    pub(crate) fn warn_all(self, warnings: &[impl Display]) {
        for warning in warnings {
            self.warn(warning);
        }
    }

    /// Prints, on stderr, the errors or warnings that were found in a file.
    pub(crate) fn diagnostics(self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            self.note(&diagnostic.rendered);
        }
    }

    /// Prints why a command has failed.
    pub(crate) fn failure(self, failure: &ServiceError) {
        if failure.diagnostics.is_empty() {
            self.note(format_args!("error: {failure}"));
            return;
        }
        self.diagnostics(&failure.diagnostics);
        // For a command such as `plans check`, the diagnostics are the data that was asked for.
        if self.json {
            self.pretty_json(&ErrorBody {
                error: failure.clone(),
            });
        }
    }
}
