//! Following a task with many items, and summing it up.

use crate::support::gateway::Gateway;
use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};

const ROWS: usize = 120;

const PLAN: &str = "
steps:
  each:
    for_each: ${{ input }}
    require: any
    steps:
      check:
        agent: chaos
        expect: any
        send: { mode: '${{ item.mode }}', value: 'no VAT for ${{ item.name }}' }
      book: { agent: chaos, expect: any, needs: [check], send: ok }
    output: ${{ item.name }}
output: ${{ steps.each.result }}
";

/// A Muster with the plan `p`, and `rows.json`, in which each row has the mode that it is given.
fn suppliers(mode_of: impl Fn(usize) -> &'static str) -> Muster {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", PLAN);
    let row = |index| json!({"name": format!("Firm {index}"), "mode": mode_of(index)});
    let rows: Value = (0..ROWS).map(row).collect();
    muster.write("rows.json", rows.to_string());
    muster
}

fn every_tenth_fails(index: usize) -> &'static str {
    if index % 10 == 3 { "fail" } else { "ok" }
}

fn newest_id(muster: &Muster) -> String {
    task_id(&muster.run("tasks list --json").json()[0]).to_owned()
}

/// The words of the line that starts with this one.
fn row_of<'a>(text: &'a str, first_word: &str) -> Vec<&'a str> {
    let mut rows = text
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()));
    rows.find(|words| words.first() == Some(&first_word))
        .unwrap_or_default()
}

#[test]
fn a_large_task_is_counted_by_items_and_summed_up_with_or_without_a_server() {
    for has_server in [false, true] {
        let muster = suppliers(every_tenth_fails);
        let _server = has_server.then(|| muster.serve(""));
        let counts = "each: 108 of 120 done, 12 failed, 0 left; completed after";
        let cause = "12 failed at each.check: no VAT for …\n";
        let run = muster
            .run("run p --input rows.json")
            .exits(4)
            .stderr_has(counts)
            .stderr_has(cause);
        assert_eq!(run.json().as_array().unwrap().len(), 108);
        assert!(!run.stderr.contains("step `each["), "{}", run.stderr);

        let id = newest_id(&muster);
        let shown = muster
            .run(&format!("tasks show {id}"))
            .exits(0)
            .stdout_has(cause)
            .stdout_has(r#"each[3].check {"name":"Firm 3","mode":"fail"}"#)
            .stdout_has(&format!("muster tasks results {id} each --failed"))
            .stdout_has("[The result has 110 lines.")
            .stdout;
        assert_eq!(
            row_of(&shown, "each.book"),
            ["each.book", "108", "0", "0", "0"]
        );
        assert!(shown.lines().count() < 40, "{shown}");

        muster
            .run(&format!("tasks watch {id}"))
            .exits(4)
            .stderr_has(counts)
            .stdout_has(cause);
        let redrive = muster.run(&format!("tasks redrive {id}")).exits(4);
        let reused = row_of(&redrive.stderr, "each.check");
        assert_eq!(reused, ["each.check", "108", "12", "0", "0", "108"]);
    }
}

#[test]
fn a_watch_suggests_a_redrive_only_until_there_is_one() {
    let muster = suppliers(every_tenth_fails);
    muster.run("run p --input rows.json").exits(4);
    let id = newest_id(&muster);
    let redrive = format!("tasks redrive {id}");
    let watched = || muster.run(&format!("tasks watch {id}")).exits(4).stdout;
    assert!(watched().contains(&redrive));
    muster.run(&redrive).exits(4);
    assert!(!watched().contains(&redrive));
}

#[test]
fn flags_and_json_give_what_the_summary_leaves_out() {
    let muster = suppliers(every_tenth_fails);
    let whole = muster.run("run p --input rows.json --json").exits(4).json();
    assert_eq!(whole["children"].as_array().unwrap().len(), 228);
    assert_eq!(whole["summary"]["causes"][0]["count"], 12);

    let id = task_id(&whole);
    let children_shown = |flags: &str| {
        let shown = muster.run(&format!("tasks show {id} {flags}")).exits(0);
        shown.stdout.matches("  chaos  ").count()
    };
    assert_eq!(children_shown("--all"), 228);
    assert_eq!(children_shown("--failed"), 12);
    assert_eq!(children_shown("--step each.book"), 108);
    assert_eq!(children_shown("--step each.book --failed"), 0);
    muster
        .run(&format!("tasks show {id} --step each.bok"))
        .stderr_has("did you mean `each.book`");

    let events = muster.run(&format!("tasks watch {id} --all")).exits(4);
    events.stdout_has("step `each[119].book` completed");
}

#[test]
fn a_large_task_that_asks_is_left_waiting_or_answered_at_a_terminal() {
    let muster = suppliers(|index| if index == 7 { "ask" } else { "ok" });
    muster
        .run("run p --input rows.json")
        .exits(3)
        .stderr_has("each: 119 of 120 done, 0 failed, 1 left")
        .stderr_has("each[7].check (chaos) needs input");
    let id = newest_id(&muster);
    let answered = muster.run(&format!("tasks reply {id} yes")).exits(0);
    assert_eq!(answered.json().as_array().unwrap().len(), ROWS);

    muster
        .run_at_terminal("run p --input rows.json", "yes\n")
        .exits(0)
        .stdout_has("each: 120 of 120 done, 0 failed, 0 left; completed");
}

#[test]
fn progress_says_which_agent_is_down_and_can_be_polled() {
    let agent = Mock::answering();
    let muster = Muster::new();
    let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
    // The deadline ends the watch below, should it never show the outage.
    let step = "{ agent: a, expect: any, for_each: '${{ input }}' }";
    muster.add_plan("p", &format!("deadline: 3m\nsteps: {{ s: {step} }}"));
    let server = muster.serve("");
    gateway.go_down();
    let id = server.start_task(json!(vec!["row"; ROWS]));
    let id = id.as_str().unwrap();
    let progress = || server.read_api(&muster.operator_token(), &format!("/tasks/{id}/progress"));
    wait_until(|| progress()["waitingFor"][0]["cause"] == "down");
    assert_eq!(progress()["steps"][0]["left"], ROWS);

    let (watch, terminal) = muster.start_at_terminal(&format!("tasks watch {id}"), "");
    // The last line that is drawn in place has no line break.
    let mut pieces = BufReader::new(terminal).split(b':');
    assert!(pieces.any(|piece| piece.unwrap().ends_with(b"children wait for `a`")));
    drop(watch);

    gateway.come_back();
    wait_until(|| progress()["settled"] == true);
    assert_eq!(progress()["steps"][0]["done"], ROWS);
}
