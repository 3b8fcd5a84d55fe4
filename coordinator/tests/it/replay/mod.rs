//! `muster replay`.

mod candidates;
mod examples;
mod read_only;
mod reports;
mod selection;

use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, reply, task};
use serde_json::{Value, json};

/// The plan `p`, without its name. It sends its text to the agent `a`.
const PLAN: &str = "steps:
  quote: { agent: a, send: '${{ message.text }}', expect: any }
output: { price: '${{ steps.quote.result.price }}', item: '${{ steps.quote.result.item }}' }";

/// An agent whose price for a text is its length. It never finishes the text `slow`.
fn pricing_agent() -> Mock {
    Mock::polled(|call| match call.subject() {
        "slow" => reply(call, task("slow", "WORKING")),
        item => {
            let quote = json!({"item": item, "price": item.len()});
            reply(call, completed_task(item, quote))
        }
    })
}

/// Stores [`PLAN`], and runs it on each text, with the label `item`. Returns the tasks' ids too.
fn with_tasks<const N: usize>(texts: [&str; N]) -> (Muster, Mock, [String; N]) {
    let muster = Muster::new();
    let agent = pricing_agent();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", PLAN);
    let ids = texts.map(|text| {
        let run = muster.run(&format!("run p --text {text} --label item={text} --json"));
        task_id(&run.exits(0).json()).to_owned()
    });
    (muster, agent, ids)
}

/// Writes `new.yaml`, which is [`PLAN`] with one change.
fn write_changed_plan(muster: &Muster, old: &str, new: &str) {
    assert!(PLAN.contains(old));
    muster.write("new.yaml", format!("name: p\n{}", PLAN.replace(old, new)));
}

/// The report of `muster replay`, which must exit with `code`.
#[track_caller]
fn report(muster: &Muster, arguments: &str, code: i32) -> Value {
    let output = muster.run(&format!("replay {arguments} --json"));
    output.exits(code).json()
}

/// How many tasks end the same, end differently, and cannot be judged.
fn counts(report: &Value) -> [u64; 3] {
    ["same", "different", "unjudged"].map(|key| report["summary"][key].as_u64().unwrap())
}
