//! Formats small values for people.

use jiff::Timestamp;
use muster_base::{format_duration, printable};
use std::fmt::Display;
use std::time::Duration;

/// Escapes control characters, and replaces line breaks and tabs with spaces.
pub(crate) fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

pub(crate) fn comma_separated(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// The time from `start` to `end`, as [`duration_ms`] writes it. It is never negative.
pub(crate) fn elapsed(start: Timestamp, end: Timestamp) -> String {
    let ms = start.duration_until(end).as_millis().max(0);
    duration_ms(ms as u64)
}

/// A duration that is less exact the longer it is: `250ms`, `1.5s`, and whole seconds from a minute
/// on.
pub(crate) fn duration_ms(ms: u64) -> String {
    match ms {
        ..1000 => format!("{ms}ms"),
        1000..60_000 => format!("{:.1}s", ms as f64 / 1000.0),
        _ => format_duration(Duration::from_secs(ms / 1000)),
    }
}
