//! `muster schedules`, with no server.

use super::*;
use serde_json::json;

#[test]
fn a_schedule_is_added_shown_run_paused_replaced_and_removed_and_the_registry_says_by_whom() {
    let muster = with_echo_plan(Muster::new());
    muster.write("in.json", r#"{"word": "hello"}"#);
    let add = "schedules add daily --plan echo --cron @daily --zone asia/tokyo --input in.json";
    let ann = muster.create_key("ann --role operator");
    muster
        .run_as(&ann, add)
        .exits(0)
        .stdout_has("@daily in Asia/Tokyo; next at ")
        .stderr_has("only while `muster serve` does");
    muster.run(add).exits(0);
    muster
        .run("schedules list")
        .exits(0)
        .stdout_has("T00:00:00+09:00");
    let next = show(&muster, "daily")["next"].take();
    assert_eq!(seconds(&next[4]) - seconds(&next[0]), 4 * 24 * 3600);

    muster.run("schedules pause daily").exits(0);
    let task = muster.run("schedules run daily --json").exits(0).json();
    assert_eq!(task["result"]["input"], json!({"word": "hello"}));
    assert_eq!(task["result"]["schedule"]["name"], "daily");

    let change = "schedules add daily --plan echo --every 6h";
    muster.run(change).exits(1).stderr_has("`--replace`");
    muster
        .run(&format!("{change} --replace"))
        .exits(0)
        .stderr_has("stays paused");
    assert_eq!(show(&muster, "daily")["next"], json!([]));
    muster.run("schedules resume daily").exits(0);
    muster
        .run("schedules show daily")
        .exits(0)
        .stdout_has("every 6h")
        .stdout_has(&format!("task {}, run by operator", task_id(&task)));

    muster.run("schedules remove daily").exits(0);
    muster.run(change).exits(0);
    assert_eq!(show(&muster, "daily")["history"], json!([]));

    let registry = muster.run("ledger show registry --json").exits(0).json();
    let mut changes = Vec::new();
    for entry in registry.as_array().unwrap() {
        if let Some(change) = entry["event"]["type"]
            .as_str()
            .unwrap()
            .strip_prefix("schedule_")
        {
            changes.push(format!("{} {change}", entry["by"].as_str().unwrap()));
        }
    }
    assert_eq!(
        changes.join(", "),
        "ann set, operator paused, operator set, operator resumed, operator removed, operator set"
    );
}

#[test]
fn a_wrong_schedule_is_refused_with_its_cause_and_nothing_is_stored() {
    let muster = with_echo_plan(Muster::new());
    muster.write("wrong.json", r#"{"word": 7}"#);
    muster.write(
        "large.json",
        json!({"word": "x".repeat(1 << 20)}).to_string(),
    );
    for (flags, cause) in [
        (&["--cron", "0 25 * * *"][..], "`25` as its hour"),
        (&["--cron", "0 0 2 * * *"], "must have 5 fields"),
        (&["--cron", "0 0 31 4 *"], "never fires"),
        (&["--cron", "@daily", "--zone", "Paris"], "`Europe/Paris`?"),
        (&["--every", "10ms"], "1s or more"),
        (&["--every", "1h", "--zone", "UTC"], "no effect"),
        (
            &["--every", "1h", "--cron", "@daily"],
            "cannot be used with",
        ),
        (&[], "--cron"),
        (&["--every", "1h", "--missed", "some"], "latest, all, none"),
        (&["--every", "1h", "--input", "wrong.json"], "input/word"),
        (&["--every", "1h", "--input", "large.json"], "1 MiB"),
    ] {
        let args = [&["schedules", "add", "s", "--plan", "echo"], flags].concat();
        muster.run_args(&args).exits(2).stderr_has(cause);
    }
    let output = muster.run("schedules add s --plan ecko --every 1h");
    assert_ne!(output.stderr_has("did you mean `echo`?").code, 0);
    let output = muster.run("schedules show s");
    assert_ne!(output.stderr_has("there is no schedule `s`").code, 0);
    assert_eq!(muster.sql("SELECT count(*) FROM schedule_inputs"), "0");
}

#[test]
fn a_schedule_is_checked_against_its_plans_labels_as_a_tick_would_be() {
    let muster = Muster::new();
    let plan_with = |key: &str| {
        let order = ["order: '${{ input.", key, " }}'"].concat();
        let rest = "at: '${{ message.metadata.schedule.time }}' }\nsteps: { s: { value: 1 } }";
        ["labels: { ", order.as_str(), ", ", rest].concat()
    };
    muster.add_plan("orders", &plan_with("order"));
    let add = "schedules add s --plan orders --every 1h";
    muster.run(add).exits(2).stderr_has("labels.order");

    muster.write("in.json", r#"{"order": 7}"#);
    muster.run(&format!("{add} --input in.json")).exits(0);
    assert!(show(&muster, "s")["problem"].is_null());

    muster.add_plan("orders", &plan_with("number"));
    let problem = show(&muster, "s")["problem"].to_string();
    assert!(problem.contains("labels.order"), "{problem}");
}
