//! A regular expression that is costly to compile, tried on each item of a list.

use super::{MAX_MEMORY, SCALES, capped};
use crate::load::{complete, new_id};
use crate::muster::Muster;
use crate::stub::Manner;
use crate::{Result, Rig};
use serde_json::json;
use std::time::Instant;

const ITEMS: usize = 5000;
const TESTS: [&str; 2] = [r"m.matches(r'^\w{1,64}@\w{1,63}$')", "m.contains('@')"];

pub(in crate::growth) async fn patterns(rig: &Rig) -> Result<()> {
    println!(
        "| Items | µs an item, with `{}` | With `{}` | Ratio |\n|---|---|---|---|",
        TESTS[0], TESTS[1]
    );
    for items in SCALES.map(|scale| ITEMS * scale) {
        let input = json!({"data": (0..items).map(|number| format!("user{number}@example")).collect::<Vec<_>>()});
        let mut costs = Vec::new();
        for test in TESTS {
            let value = format!("${{{{ size(input.filter(m, {test})) }}}}");
            let plan = json!({"name": "fanout", "steps": {"count": {"value": value}}});
            let muster = Muster::new(rig, Manner::Instant, &plan.to_string())?;
            let (server, start) = (muster.serve_with(&MAX_MEMORY)?, Instant::now());
            let result = capped(
                &server,
                complete(&server.endpoint, &new_id(), input.clone()),
            )
            .await?;
            if result["count"] != items {
                return Err(format!("a wrong result: {result}").into());
            }
            costs.push(start.elapsed().as_secs_f64() * 1e6 / items as f64);
        }
        println!(
            "| {items} | {:.1} | {:.1} | {:.1}x |",
            costs[0],
            costs[1],
            costs[0] / costs[1]
        );
    }
    Ok(())
}
