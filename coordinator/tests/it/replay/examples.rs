//! The example plans and the ledgers of format 1, replayed under their own plans.

use super::*;
use crate::storage::recorded::{recorded_database, recorded_file};
use crate::support::chat::{MockModel, model_reply, prompt_data};
use std::collections::BTreeSet;

const REVIEW: &str = "The room was not bad, and the view was great.";
const PORTFOLIO: &str = "examples/carbon-intensity/portfolio.json";
const QUESTION: &str = "How many days of annual leave do staff have?";

/// An example, the flag and the value that give its input, and how `run` exits.
const RUNS: &[(&str, &str, &str, i32)] = &[
    ("batch/plan", "--input", "examples/batch/suppliers.csv", 4),
    ("carbon-intensity/plan", "--input", PORTFOLIO, 4),
    ("chat/plan", "--text", "Tell me a story.", 0),
    ("concurrent", "--text", REVIEW, 0),
    ("faults", "--text", "Go.", 4),
    ("group-chat", "--text", "When?", 0),
    ("handoff", "--text", "The lamp in order 1042 is broken.", 0),
    ("library/plan", "--text", QUESTION, 0),
    ("maker-checker", "--text", "It is really very fast.", 0),
    ("order/plan", "--input", "order.json", 3),
    ("polling", "--text", "P-1", 0),
    ("pre-trade", "--input", "trade.json", 0),
    ("sequential", "--text", "It is really fast.", 0),
    ("trip", "--text", "Lisbon", 0),
    ("trip", "--text", "Venice", 1),
    ("vote", "--text", REVIEW, 0),
    ("word-count", "--text", "One two.\nThree.", 0),
];

/// The plans in `examples`, as [`RUNS`] names them. Those in `shipping` are replayed by their guide.
fn example_plans() -> BTreeSet<String> {
    let folder = repository().join("examples");
    let files = walkdir::WalkDir::new(&folder).max_depth(2).into_iter();
    let to_name = |entry: walkdir::Result<walkdir::DirEntry>| {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&folder).unwrap().to_str()?;
        let name = name.strip_suffix(".yaml")?;
        (!name.ends_with(".test") && !name.starts_with("shipping/")).then(|| name.to_owned())
    };
    files.filter_map(to_name).collect()
}

#[test]
fn every_example_ends_the_same_under_itself() {
    let muster = Muster::new();
    std::os::unix::fs::symlink(repository().join("examples"), muster.path("examples")).unwrap();
    let server = muster.serve("");
    let mut samples = muster.start(
        "samples --register --json --listen 127.0.0.1:0 --library examples/library/documents",
    );
    samples.first_line();
    let drafter = MockModel::new(|request, _| {
        let passage = &prompt_data(request)["passages"][0];
        let citation = json!({"id": passage["id"], "quote": passage["text"]});
        model_reply(json!({"answer": "See this.", "citations": [citation]}))
    });
    drafter.add_to(&muster, "drafter");
    let order = json!({"order": "A-1", "item": "lamp", "quantity": 1});
    muster
        .write("order.json", order.to_string())
        .write("payment.json", r#"{"reference": "pay", "amount": 40}"#)
        .write("trade.json", r#"{"company": "Infineon", "amount": 5}"#);
    muster.run("plans add examples/order/plan.yaml").exits(0);
    muster
        .run("signals send order payment --key A-1 --input payment.json")
        .exits(0);

    for &(name, flag, value, code) in RUNS {
        let file = format!("examples/{name}.yaml");
        let run = muster.run_args(&["run", &file, flag, value, "--json"]);
        let task = run.exits(code).json();
        if name == "order/plan" {
            muster.run(&format!("tasks reply {} Porto", task_id(&task)));
        }
        muster.wait_for_task(&task["id"], is_settled);
    }
    drop(samples);
    drop(server);

    for name in example_plans() {
        let runs = RUNS.iter().filter(|run| run.0 == name).count();
        let report = report(&muster, &format!("examples/{name}.yaml --strict"), 0);
        assert_eq!(counts(&report), [runs as u64, 0, 0], "{name}");
    }
}

/// A `Muster` with the recorded ledger, not yet migrated.
fn with_format_1_ledger() -> Muster {
    let mut muster = Muster::new();
    if muster.database.is_some() {
        muster.database = Some(recorded_database());
    } else {
        let ledger = std::fs::read(recorded_file("ledger.db")).unwrap();
        muster.write(".muster/ledger.db", ledger);
    }
    muster
}

#[test]
fn a_ledger_of_format_1_is_refused_and_not_migrated() {
    let muster = with_format_1_ledger();
    muster
        .run("replay p")
        .exits(2)
        .stderr_has("has an older format")
        .stderr_has("`muster tasks list`");
    let select_format = match muster.database {
        Some(_) => "SELECT format FROM settings",
        None => "PRAGMA user_version",
    };
    assert_eq!(muster.sql(select_format), "1");
}

#[test]
fn tasks_of_format_1_end_the_same_and_cannot_be_judged_under_another_expect() {
    let muster = with_format_1_ledger();
    muster.run("tasks list").exits(0);
    let own = report(&muster, "p --strict", 0);
    assert_eq!(counts(&own), [3, 0, 0]);
    assert_eq!(
        own["summary"]["passedOver"],
        json!({"erased": 1, "unfinished": 4, "damaged": 0})
    );
    assert_eq!(counts(&report(&muster, "provided --strict", 0)), [1, 0, 0]);

    let plan = muster.run("plans show p").exits(0).stdout;
    muster.write("new.yaml", plan.replacen("expect: any", "expect: parts", 1));
    let other = report(&muster, "new.yaml", 4);
    assert_eq!(counts(&other), [0, 0, 3]);
    assert_eq!(other["summary"]["causes"][0]["cause"], "answer_not_kept");
    assert_eq!(other["summary"]["causes"][0]["step"], "first");
}
