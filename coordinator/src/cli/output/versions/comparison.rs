//! Versions side by side: a column for each, and a row for each figure.

use super::role_name;
use crate::cli::output::{duration_ms, table};
use muster_base::counted;
use muster_core::machine::Outcome;
use muster_server::service::{
    TaskEndings, TimeSpread, VersionComparison, VersionFigures, Versioned,
};

/// Stands for a figure that does not exist, such as the latency of no calls.
const NO_FIGURE: &str = "-";

/// These have a row even if no call had them.
const MAIN_OUTCOMES: [Outcome; 3] = [Outcome::Accepted, Outcome::Invalid, Outcome::Failed];

pub(crate) fn describe_comparison(comparison: &VersionComparison) -> String {
    let (subject, name) = match &comparison.of {
        Versioned::Agent(name) => ("Calls to", name.as_str()),
        Versioned::Plan(name) => ("Plan", name.as_str()),
    };
    let mut lines = vec![format!(
        "{subject} `{name}`, in the tasks that began from {:.0} to {:.0}:",
        comparison.since, comparison.until
    )];
    if !comparison.versions.is_empty() {
        lines.push(to_table(comparison));
    }
    if comparison.is_cut_short {
        lines.push("Only the latest tasks are counted. `muster usage` counts them all.".into());
    }
    if comparison.unversioned_tasks > 0 {
        let tasks = counted(comparison.unversioned_tasks as usize, "task");
        lines.push(format!(
            "This leaves out {tasks} from a release that kept no figures by version."
        ));
    }
    lines.join("\n")
}

fn to_table(comparison: &VersionComparison) -> String {
    let mut table = Columns {
        versions: &comparison.versions,
        rows: Vec::new(),
    };
    table.add("revision", |side| {
        Some(format!("{} ({})", side.revision, role_name(side.role)))
    });
    table.add("tasks", |side| Some(side.tasks.to_string()));
    match comparison.of {
        Versioned::Agent(_) => {
            table.add_calls();
            table.add_tokens("call", |side| side.calls);
        }
        Versioned::Plan(_) => {
            table.add_endings();
            table.add_calls();
            table.add_tokens("task", |side| side.tasks);
        }
    }
    table::render(&table.rows)
}

struct Columns<'a> {
    versions: &'a [VersionFigures],
    rows: Vec<Vec<String>>,
}

impl Columns<'_> {
    /// Adds a row, unless no version has the figure.
    fn add(&mut self, label: &str, cell: impl Fn(&VersionFigures) -> Option<String>) {
        let cells: Vec<_> = self.versions.iter().map(cell).collect();
        if cells.iter().any(Option::is_some) {
            let mut row = vec![label.to_owned()];
            row.extend(
                cells
                    .into_iter()
                    .map(|cell| cell.unwrap_or(NO_FIGURE.into())),
            );
            self.rows.push(row);
        }
    }

    fn add_endings(&mut self) {
        self.add("ended", |side| {
            Some(side.endings.as_ref()?.total().to_string())
        });
        self.add_ending("  completed", |endings| endings.completed);
        self.add_ending("  partial", |endings| endings.partial);
        self.add_ending("  failed", |endings| endings.failed);
        self.add_ending("  canceled", |endings| endings.canceled);
        self.add_times("duration", |side| side.endings.as_ref()?.duration);
    }

    fn add_ending(&mut self, label: &str, count: impl Fn(&TaskEndings) -> u64) {
        self.add(label, |side| {
            let endings = side.endings.as_ref()?;
            Some(with_share(count(endings), endings.total()))
        });
    }

    fn add_calls(&mut self) {
        self.add("calls", |side| Some(side.calls.to_string()));
        let versions = self.versions;
        let outcomes = versions
            .iter()
            .take(1)
            .flat_map(|side| side.outcomes.keys());
        for outcome in outcomes {
            let count = |side: &VersionFigures| side.outcomes.get(outcome).copied().unwrap_or(0);
            if MAIN_OUTCOMES.contains(outcome) || versions.iter().any(|side| count(side) > 0) {
                self.add(&format!("  {outcome}"), |side| {
                    Some(with_share(count(side), side.calls))
                });
            }
        }
        self.add_times("latency", |side| side.latency);
    }

    fn add_times(&mut self, label: &str, times: impl Fn(&VersionFigures) -> Option<TimeSpread>) {
        let mut add = |figure: &str, ms: fn(TimeSpread) -> u64| {
            self.add(&format!("{label}, {figure}"), |side| {
                times(side).map(ms).map(duration_ms)
            });
        };
        add("mean", |times| times.mean_ms);
        add("p50", |times| times.p50_ms);
        add("p95", |times| times.p95_ms);
        add("longest", |times| times.longest_ms);
    }

    /// The sides have had different amounts of work, so each total comes with its mean.
    fn add_tokens(&mut self, unit: &str, units: impl Fn(&VersionFigures) -> u64) {
        let with_mean = |tokens: u64, side: &VersionFigures| match units(side) {
            0 => tokens.to_string(),
            units => format!("{tokens} ({:.0} a {unit})", tokens as f64 / units as f64),
        };
        self.add("tokens in", |side| {
            Some(with_mean(side.tokens?.input, side))
        });
        self.add("tokens out", |side| {
            Some(with_mean(side.tokens?.output, side))
        });
    }
}

/// Such as `3 (7.5%)`. Rounding never makes some look like none, or nearly all like all.
fn with_share(count: u64, total: u64) -> String {
    if total == 0 {
        return NO_FIGURE.into();
    }
    let percent = 100.0 * count as f64 / total as f64;
    if count > 0 && percent < 0.1 {
        format!("{count} (<0.1%)")
    } else if count < total && percent > 99.9 {
        format!("{count} (>99.9%)")
    } else {
        format!("{count} ({percent:.1}%)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_comes_with_its_count_and_is_never_of_nothing() {
        assert_eq!(with_share(3, 40), "3 (7.5%)");
        assert_eq!(with_share(0, 40), "0 (0.0%)");
        assert_eq!(with_share(0, 0), "-");
        assert_eq!(with_share(1, 10_000), "1 (<0.1%)");
        assert_eq!(with_share(9_999, 10_000), "9999 (>99.9%)");
    }
}
