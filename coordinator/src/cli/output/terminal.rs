//! Everything that is printed passes through here, so that no text from an agent or a caller can drive the terminal.

use jiff::Timestamp;
use muster_base::printable;
use muster_server::front::ErrorBody;
use muster_server::service::Failure;
use serde::Serialize;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

#[derive(Clone, Copy)]
pub(crate) struct Out {
    pub json: bool,
}

/// Foreign text for one line of a table or a tree, where a line break could pass for a line of ours.
pub(crate) fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

pub(crate) fn between(start: Timestamp, end: Timestamp) -> String {
    milliseconds(start.duration_until(end).as_millis().max(0) as u64)
}

pub(crate) fn milliseconds(count: u64) -> String {
    match count {
        ms @ ..1000 => format!("{ms}ms"),
        ms @ ..60_000 => format!("{:.1}s", ms as f64 / 1000.0),
        ms => muster_base::spell_duration(std::time::Duration::from_secs(ms / 1000)),
    }
}

/// Rows in aligned columns. The last column is left as it is.
pub(crate) fn columns(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| one_line(cell).chars().count())
            .max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{:width$}", one_line(cell), width = *width.min(&200)));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub(crate) fn row<const N: usize>(cells: [&dyn Display; N]) -> Vec<String> {
    cells.iter().map(ToString::to_string).collect()
}

impl Out {
    /// One line of data, or several.
    pub(crate) fn line(self, text: impl Display) {
        if let Err(error) = writeln!(std::io::stdout().lock(), "{}", printable(&text.to_string())) {
            // A reader such as `head` has seen enough. Anything else means that data is being lost.
            if error.kind() != ErrorKind::BrokenPipe {
                self.note(format_args!("error: cannot write the output: {error}"));
            }
            std::process::exit(if error.kind() == ErrorKind::BrokenPipe {
                141
            } else {
                1
            });
        }
    }

    pub(crate) fn pretty(self, value: &impl Serialize) {
        self.line(serde_json::to_string_pretty(value).unwrap_or_default());
    }

    /// `value` with `--json`, and otherwise `words`.
    pub(crate) fn either<T: Serialize>(self, value: &T, words: impl FnOnce(&T) -> String) {
        if self.json {
            self.pretty(value)
        } else {
            self.line(words(value))
        }
    }

    /// A list: an array with `--json`, and otherwise a table, or a hint on stderr if it is empty.
    pub(crate) fn list<T: Serialize>(
        self,
        items: &[T],
        heading: &[&str],
        empty: &str,
        cells: impl Fn(&T) -> Vec<String>,
    ) {
        if items.is_empty() && !self.json {
            return self.note(empty);
        }
        let heading = heading.iter().map(ToString::to_string).collect();
        self.either(&items, |items| {
            columns(
                &[heading]
                    .into_iter()
                    .chain(items.iter().map(cells))
                    .collect::<Vec<_>>(),
            )
        });
    }

    pub(crate) fn note(self, text: impl Display) {
        let _ = writeln!(std::io::stderr().lock(), "{}", printable(&text.to_string()));
    }

    pub(crate) fn warn(self, warnings: impl IntoIterator<Item = impl Display>) {
        for warning in warnings {
            self.note(format_args!("warning: {}", one_line(&warning.to_string())));
        }
    }

    pub(crate) fn failure(self, failure: &Failure) {
        if failure.diagnostics.is_empty() {
            self.note(format_args!("error: {failure}"));
        }
        failure
            .diagnostics
            .iter()
            .for_each(|diagnostic| self.note(&diagnostic.rendered));
        // What a check found is its data.
        if self.json && !failure.diagnostics.is_empty() {
            self.pretty(&ErrorBody {
                error: failure.clone(),
            });
        }
    }
}

/// Asks at the terminal. Anything but a yes is a no.
pub(crate) fn confirm(question: &str) -> bool {
    eprint!("{question} [y/N] ");
    let answer =
        tokio::task::block_in_place(|| std::io::stdin().lines().next().and_then(Result::ok));
    answer.is_some_and(|answer| ["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}
