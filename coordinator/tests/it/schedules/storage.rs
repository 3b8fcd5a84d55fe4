//! Where a schedule's input is kept, and what backups, moves and erasure do to schedules.

use super::*;
use crate::storage::backups::restore_backup;
use scratch_postgres::SHARED;
use serde_json::json;

#[test]
fn an_input_is_in_no_export_and_goes_away_when_it_is_replaced_or_removed() {
    let muster = with_echo_plan(Muster::new());
    let _server = muster.serve("");
    let add = |word: &str, flags: &str| {
        muster.write("in.json", json!({"word": word}).to_string());
        let add = "schedules add s --plan echo --every 300d --input in.json";
        muster.run(&format!("{add} {flags}"))
    };
    add("first-canary", "").exits(0);
    assert!(muster.stored_text().contains("first-canary"));
    let export = muster.run("ledger export").exits(0).stdout;
    assert!(export.contains("schedule_set") && !export.contains("canary"));

    add("refused-canary", "").exits(1);
    add("second-canary", "--replace").exits(0);
    let stored = muster.stored_text();
    assert!(!stored.contains("first-canary") && !stored.contains("refused-canary"));

    muster.sql("UPDATE schedule_inputs SET content = '{}'");
    assert_contains(&show(&muster, "s")["problem"], "missing or altered");
    add("third-canary", "--replace").exits(0);

    muster.run("schedules remove s").exits(0);
    assert!(!muster.stored_text().contains("third-canary"));
    muster.run("ledger verify").exits(0);
}

#[test]
fn a_server_deletes_the_rows_that_a_crash_has_left_unused() {
    let muster = with_echo_plan(Muster::new());
    muster.write("in.json", "{}");
    muster
        .run("schedules add s --plan echo --every 300d --input in.json")
        .exits(0);
    muster.sql(
        "INSERT INTO schedules VALUES (99, 1, '{}');
         UPDATE schedule_inputs SET stored = 0",
    );
    let unused_digest = match muster.database {
        Some(_) => "sha256('unused')",
        None => "zeroblob(32)",
    };
    muster.sql(&format!(
        "INSERT INTO schedule_inputs SELECT {unused_digest}, 0, '', '' FROM schedule_inputs"
    ));
    let _server = muster.serve("");
    wait_until(|| muster.sql("SELECT count(*) FROM schedule_inputs") == "1");
    assert_eq!(muster.sql("SELECT count(*) FROM schedules"), "0");
    assert_eq!(show(&muster, "s")["input"], json!({}));
}

#[test]
fn a_tick_whose_task_is_erased_before_it_is_recorded_does_not_run_again() {
    let muster = with_echo_plan(Muster::new());
    muster
        .run("schedules add s --plan echo --every 1s --missed all")
        .exits(0);
    let server = muster.serve("");
    wait_for_total(&muster, "s", "started", 1);
    let tick = entries(&pause_and_settle(&muster, "s"), "started").remove(0);
    muster.wait_for_task(&tick["task"], is_settled);
    drop(server);
    let task = tick["task"].as_str().unwrap();
    muster.run(&format!("ledger erase {task} --yes")).exits(0);
    let chains = muster.sql("SELECT count(*) FROM chains");

    // This is the progress that a crash right after the task's first commit leaves.
    let time = seconds(&tick["time"]) * 1000;
    let progress = json!({"decided_until": time, "starting": time});
    muster.sql(&format!("UPDATE schedules SET progress = '{progress}'"));
    let _server = muster.serve("");
    let schedule = wait_for_total(&muster, "s", "started", 1);
    assert_eq!(entries(&schedule, "started"), [tick]);
    assert_eq!(muster.sql("SELECT count(*) FROM chains"), chains);
}

#[test]
fn a_restored_schedule_keeps_its_input_and_repeats_no_tick_since_the_backup() {
    let muster = with_echo_plan(Muster::new());
    muster.write("in.json", r#"{"word": "kept"}"#);
    muster
        .run("schedules add s --plan echo --every 1s --missed all --input in.json")
        .exits(0);
    let server = muster.serve("");
    wait_for_total(&muster, "s", "started", 1);
    muster.run("ledger backup copy.db").exits(0);
    let in_backup = total(&show(&muster, "s"), "started");
    let original = wait_for_total(&muster, "s", "started", in_backup + 2);
    let last_in_original = seconds(&entries(&original, "started").last().unwrap()["time"]);
    drop(server);

    let copy = restore_backup(&muster, "copy.db");
    let before = show(&copy, "s");
    assert_eq!(before["input"], json!({"word": "kept"}));
    assert!(total(&before, "started") >= 1);
    let _server = copy.serve("");
    let after = wait_for_total(&copy, "s", "started", total(&before, "started") + 2);
    let missed = entries(&after, "missed").remove(0);
    assert_eq!(missed["cause"], "restored");
    assert!(seconds(&missed["lastTime"]) >= last_in_original);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_schedule_moves_to_postgres_and_comes_back_in_a_backup() {
    let mut muster = with_echo_plan(Muster::with_database(None));
    muster.write("in.json", r#"{"word": "kept"}"#);
    muster
        .run("schedules add s --plan echo --every 300d --input in.json")
        .exits(0);
    muster.run("schedules run s").exits(0);
    let before = show(&muster, "s");

    muster.database = Some(SHARED.create_database());
    muster.run("ledger move").exits(0);
    assert_eq!(show(&muster, "s"), before);
    muster.run("ledger backup copy.db").exits(0);
    assert_eq!(show(&restore_backup(&muster, "copy.db"), "s"), before);
}
