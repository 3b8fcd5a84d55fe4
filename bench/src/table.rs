//! Sums up rounds of measurements, and prints them as Markdown tables.

use std::fmt;

/// One figure over all rounds. It is displayed as `median (min to max)`, or as a dash if the median
/// is NaN, which stands for a figure that does not apply.
pub(crate) struct Summary {
    pub median: f64,
    min: f64,
    max: f64,
}

impl Summary {
    /// Sums up the figure at `index` in each round. There must be at least one round.
    pub(crate) fn of_figure<const N: usize>(rounds: &[[f64; N]], index: usize) -> Self {
        let mut values: Vec<_> = rounds.iter().map(|figures| figures[index]).collect();
        values.sort_by(f64::total_cmp);
        Self {
            median: values[values.len() / 2],
            min: values[0],
            max: values[values.len() - 1],
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, min, max } = *self;
        if median.is_nan() {
            return f.write_str("-");
        }
        // About three significant digits.
        let decimals = match median {
            ..10.0 => 2,
            ..100.0 => 1,
            _ => 0,
        };
        write!(
            f,
            "{median:.decimals$} ({min:.decimals$} to {max:.decimals$})"
        )
    }
}

pub(crate) fn print_header(columns: &[&str]) {
    println!("| {} |", columns.join(" | "));
    println!("|{}", "---|".repeat(columns.len()));
}

/// Prints a row with this label, and a [`Summary`] of each figure.
pub(crate) fn print_summary_row<const N: usize>(label: &str, rounds: &[[f64; N]]) {
    let cells: Vec<_> = (0..N)
        .map(|index| Summary::of_figure(rounds, index).to_string())
        .collect();
    println!("| {label} | {} |", cells.join(" | "));
}

/// Prints a row for each figure and a column for each contender, with its ratio to the first.
pub(crate) fn print_comparison<const N: usize>(
    contenders: &[String],
    figures: [&str; N],
    rounds_by_contender: &[Vec<[f64; N]>],
) {
    println!("| | {} |", contenders.join(" | "));
    println!("|---|{}", "---|".repeat(contenders.len()));
    for (index, figure) in figures.iter().enumerate() {
        let baseline = Summary::of_figure(&rounds_by_contender[0], index);
        print!("| {figure} | {baseline} |");
        for rounds in &rounds_by_contender[1..] {
            let summary = Summary::of_figure(rounds, index);
            if baseline.median > 0.0 && summary.median >= 0.0 {
                print!(" {summary}, **{:.2}x** |", summary.median / baseline.median);
            } else {
                print!(" {summary} |");
            }
        }
        println!();
    }
    println!(
        "\nMedians, with the least and the most. Each ratio is to {}.\n",
        contenders[0]
    );
}
