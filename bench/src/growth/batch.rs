//! A table of suppliers through three agent steps, with `muster run` and no server.

use crate::muster::Muster;
use crate::stub::StubBehavior;
use crate::table::{self, Summary};
use crate::{Harness, Result};
use std::fmt::Write;

const ROW_COUNTS: [usize; 2] = [10_000, 100_000];
const STEPS: usize = 3;

/// Each row goes through the three steps by itself.
const GROUP_PLAN: &str = "
name: suppliers
steps:
  each:
    for_each: ${{ input }}
    steps:
      check: { agent: child0, send: '${{ item }}', expect: { type: object } }
      rate:
        agent: child1
        send: { id: '${{ item.id }}', score: '${{ steps.check.result.score }}' }
        expect: { type: object }
      book:
        agent: child2
        send: { id: '${{ item.id }}', score: '${{ steps.rate.result.score }}' }
        expect: { type: object }
    output: { id: '${{ item.id }}', booking: '${{ steps.book.result.summary }}' }
output: ${{ steps.each.result }}
";

/// All the rows go through one step before the next begins.
const THREE_LISTS_PLAN: &str = "
name: suppliers
steps:
  check: { agent: child0, for_each: '${{ input }}', expect: { type: object } }
  rate:
    agent: child1
    for_each: ${{ steps.check.result }}
    send: { id: '${{ input[index].id }}', score: '${{ item.score }}' }
    expect: { type: object }
  book:
    agent: child2
    for_each: ${{ steps.rate.result }}
    send: { id: '${{ input[index].id }}', score: '${{ item.score }}' }
    expect: { type: object }
output: ${{ steps.book.result }}
";

pub(super) async fn run(harness: &Harness) -> Result<()> {
    table::print_header(&["Plan and rows", "CPU µs a row", "Seconds", "Peak MiB"]);
    let mut ratios = Vec::new();
    for (name, plan) in [("A group", GROUP_PLAN), ("Three lists", THREE_LISTS_PLAN)] {
        let labels = ROW_COUNTS.map(|rows| format!("{name}, {rows}"));
        let measure_size = async |size: usize| measure(harness, plan, ROW_COUNTS[size]).await;
        let rounds_by_size = harness.take_turns(&labels, measure_size).await?;
        for (label, rounds) in labels.iter().zip(&rounds_by_size) {
            table::print_summary_row(label, rounds);
        }
        let cpu_at = |size: usize| Summary::of_figure(&rounds_by_size[size], 0).median;
        ratios.push((name, cpu_at(1) / cpu_at(0)));
    }
    let [few, many] = ROW_COUNTS;
    println!();
    for (name, ratio) in ratios {
        println!("{name}: a row among {many} takes {ratio:.2}x the CPU of one among {few}.");
    }
    Ok(())
}

/// One run of the plan. The figures are in the order of the columns.
async fn measure(harness: &Harness, plan: &str, rows: usize) -> Result<[f64; 3]> {
    let muster = Muster::new(harness, StubBehavior::Instant, plan)?;
    let input = muster.folder.path().join("rows.csv");
    std::fs::write(&input, suppliers(rows)?)?;
    harness.stub.reset_sends();

    let args = ["run", "suppliers", "--input", &input.to_string_lossy()];
    let usage = muster.measure(&args).await?;
    let sends = harness.stub.sends();
    if sends != rows * STEPS {
        return Err(format!("{sends} sends for {rows} rows").into());
    }
    let cpu_us_per_row = usage.cpu_ms * 1000.0 / rows as f64;
    Ok([cpu_us_per_row, usage.seconds, usage.peak_mib])
}

/// A CSV file of eight columns.
fn suppliers(rows: usize) -> Result<String> {
    let mut csv = String::from("id,name,vat,country,city,email,iban,spend\n");
    for row in 0..rows {
        writeln!(
            csv,
            "{row:06},Supplier {row} GmbH,DE1{row:08},DE,Hamburg,office{row}@example.com,\
             DE8937040044{row:010},{row}.50"
        )?;
    }
    Ok(csv)
}
