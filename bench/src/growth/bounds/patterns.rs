//! A regular expression that is costly to compile, tried on each item of a list.

use super::{MAX_MEMORY_FLAG, SCALES, within_limits};
use crate::client::{new_id, run_task};
use crate::muster::Muster;
use crate::stub::StubBehavior;
use crate::{Harness, Result, table};
use serde_json::json;
use std::time::Instant;

const USUAL_ITEMS: usize = 5000;
// Two CEL conditions on an item `m`. Both hold for every item.
const WITH_REGEX: &str = r"m.matches(r'^\w{1,64}@\w{1,63}$')";
const WITHOUT_REGEX: &str = "m.contains('@')";

pub(in crate::growth) async fn run(harness: &Harness) -> Result<()> {
    table::print_header(&[
        "Items",
        &format!("µs an item, with `{WITH_REGEX}`"),
        &format!("With `{WITHOUT_REGEX}`"),
        "Ratio",
    ]);
    for scale in SCALES {
        let items = USUAL_ITEMS * scale;
        let with_regex = micros_per_item(harness, WITH_REGEX, items).await?;
        let without_regex = micros_per_item(harness, WITHOUT_REGEX, items).await?;
        let ratio = with_regex / without_regex;
        println!("| {items} | {with_regex:.1} | {without_regex:.1} | {ratio:.1}x |");
    }
    Ok(())
}

/// Times a task that filters a list of so many addresses by `condition`.
async fn micros_per_item(harness: &Harness, condition: &str, items: usize) -> Result<f64> {
    let addresses: Vec<_> = (0..items)
        .map(|number| format!("user{number}@example"))
        .collect();
    let input = json!({"data": addresses});
    let expression = format!("${{{{ size(input.filter(m, {condition})) }}}}");
    let plan = json!({"name": "fanout", "steps": {"count": {"value": expression}}});
    let muster = Muster::new(harness, StubBehavior::Instant, &plan.to_string())?;
    let server = muster.serve_with(&MAX_MEMORY_FLAG)?;

    let start = Instant::now();
    let output = within_limits(&server, run_task(&server.endpoint, &new_id(), input)).await?;
    if output["count"] != items {
        return Err(format!("a wrong result: {output}").into());
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / items as f64)
}
