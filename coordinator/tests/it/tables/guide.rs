//! Follows `docs/batches.md` on the sample agents.

use super::{each, results_of};
use crate::support::harness::*;
use serde_json::{Value, json};

const SAMPLES: &str = "samples --register --json --listen 127.0.0.1:0";

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

fn calls_made_by(muster: &Muster, task: &Value) -> usize {
    muster.events(&task["id"], "attempt_started").len()
}

#[test]
fn a_batch_outlasts_an_outage_and_only_its_corrected_rows_are_sent_again() {
    let guide = read("docs/batches.md");
    assert!(guide.contains(&read("examples/batch/plan.yaml")));
    let muster = Muster::new();
    std::os::unix::fs::symlink(repository().join("examples"), muster.path("examples")).unwrap();

    // The agents are registered, and are down when the batch begins.
    muster.start(SAMPLES).first_line();
    let run = muster.start("run examples/batch/plan.yaml --input examples/batch/suppliers.csv");
    let task = muster.wait_for_newest_task(is_held_because("down"));
    assert_eq!(
        results_of(&muster, &task, "each.account")[0]["state"],
        "pending"
    );
    let mut samples = muster.start(SAMPLES);
    samples.first_line();
    assert_eq!(run.finish().exits(4).json(), json!({"opened": 9, "of": 12}));

    let id = task_id(&task);
    let failed = muster
        .run(&format!("tasks results {id} each --failed"))
        .exits(0);
    assert!(
        guide.contains(&format!("```\n{}```", failed.stdout)),
        "{failed:?}"
    );

    let command = format!("tasks redrive {id} --input examples/batch/corrected.csv --json");
    let redrive = muster.run(&command).exits(0).json();
    assert_eq!(calls_made_by(&muster, &redrive), 8);
    let rows = results_of(&muster, &redrive, "each");
    assert_eq!(each(&rows, "state"), json!(vec!["done"; 12]));

    muster
        .run("tasks redrive --plan suppliers --since 1d --yes")
        .exits(0);
    let tasks = muster.run("tasks list --json").json();
    assert_eq!(tasks.as_array().unwrap().len(), 2);

    let table = muster.run(&format!(
        "tasks results {} each --format csv",
        task_id(&redrive)
    ));
    table
        .stdout_has("result.account,result.days,result.country\n")
        .stdout_has(",12500.5,1,done,accepted,,V-01002,60,DE\n");
}

#[test]
fn a_table_of_results_can_be_corrected_and_redriven() {
    let (muster, origin) = Muster::with_samples();
    muster.add_agent("purchasing", &format!("{origin}/purchasing"));
    muster
        .write("plan.yaml", read("examples/batch/plan.yaml"))
        .write("in.csv", read("examples/batch/suppliers.csv"));
    let task = muster
        .run("run plan.yaml --input in.csv --json")
        .exits(4)
        .json();
    let id = task_id(&task);
    let table = muster.run(&format!("tasks results {id} each")).stdout;
    muster.write("back.csv", table.replace("PT50003333,", "PT500033333,"));

    let command = format!("tasks redrive {id} --input back.csv --json");
    let redrive = muster.run(&command).exits(4).json();
    // The corrected row makes three calls, and each of the other bad rows fails once more.
    assert_eq!(calls_made_by(&muster, &redrive), 5);
    let failed = results_of(&muster, &redrive, "each --failed");
    assert_eq!(each(&failed, "index"), json!([6, 10]));
}
