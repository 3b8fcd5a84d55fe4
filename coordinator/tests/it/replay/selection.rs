//! Which tasks a replay takes, and which version of a plan.

use super::*;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

#[test]
fn filters_ids_and_a_limit_choose_the_tasks() {
    let (muster, _, [ink, lamp, table]) = with_tasks(["ink", "lamp", "table"]);
    let short_id = &ink[ink.len() - 8..];
    for (arguments, expected) in [
        ("--label item=lamp", json!([lamp])),
        ("--limit 2", json!([table, lamp])),
        (
            "--agent a --state completed --since 1h --caller operator",
            json!([table, lamp, ink]),
        ),
        (&format!("--context {table}"), json!([table])),
        (&format!("{short_id} {table} {ink}"), json!([ink, table])),
    ] {
        let report = report(&muster, &format!("p {arguments}"), 0);
        assert_eq!(column(&report["tasks"], "id"), expected, "{arguments}");
    }
    for arguments in [
        "--agent b",
        "--outstanding",
        "--until 1h",
        "--needs approval",
    ] {
        let report = report(&muster, &format!("p {arguments}"), 4);
        assert_eq!(report["tasks"], json!([]), "{arguments}");
    }

    muster.write("renamed.yaml", format!("name: q\n{PLAN}"));
    muster.run("replay renamed.yaml").exits(4);
    let renamed = report(&muster, "renamed.yaml --plan p", 0);
    assert_eq!(counts(&renamed), [3, 0, 0]);
}

#[test]
fn tasks_of_every_version_are_run_through_the_version_that_is_named() {
    let (muster, _, _) = with_tasks(["ink", "lamp"]);
    write_changed_plan(&muster, "result.price", "result.price * 2");
    muster.run("run new.yaml --text pen").exits(0);
    muster.run("plans add new.yaml").exits(0);
    for (plan, revision, expected) in [
        ("p", 2, [1, 2, 0]),
        ("p@2", 2, [1, 2, 0]),
        ("p@1", 1, [2, 1, 0]),
        ("p.yaml", 1, [2, 1, 0]),
    ] {
        let report = report(&muster, plan, 1);
        assert_eq!(report["plan"]["revision"], revision, "{plan}");
        assert_eq!(counts(&report), expected, "{plan}");
    }
    muster.run("replay p@canary").exits(2);
}

#[test]
fn a_callers_own_plan_of_the_same_name_is_left_out() {
    let muster = Muster::new();
    muster.add_agent("a", &pricing_agent().url);
    let server = muster.serve("");
    let mut params = message("m", json!({}));
    let own = json!({"name": "p", "steps": {"s": {"agent": "a", "expect": "any"}}});
    params["message"]["metadata"] = json!({REPORT_URI: {"plan": own}});
    let token = muster.create_key("peer --own-plans");
    let (_, own_task) = server.call_as(&token, "SendMessage", params);
    muster.add_plan("p", PLAN);
    let ours = muster.run("run p --text ink --json").exits(0).json();

    let tasks = report(&muster, "p", 0)["tasks"].take();
    assert_eq!(column(&tasks, "id"), json!([ours["id"]]));
    muster
        .run(&format!("replay p {}", task_id(&own_task["task"])))
        .exits(2)
        .stderr_has("is not a task of plan `p`");
}

#[test]
fn a_nested_plan_is_replayed_with_the_tasks_of_the_plan_that_ran_it() {
    let (muster, _, _) = with_tasks([]);
    let outer = "steps: { inner: { plan: p, send: '${{ message.text }}' } }";
    muster.add_plan("outer", outer);
    muster.run("run outer --text ink").exits(0);
    assert_eq!(counts(&report(&muster, "p", 4)), [0, 0, 0]);
    assert_eq!(counts(&report(&muster, "outer", 0)), [1, 0, 0]);

    write_changed_plan(&muster, "result.price", "result.price * 2");
    muster.run("plans add new.yaml").exits(0);
    muster
        .run("replay outer")
        .exits(1)
        .stdout_has("result.inner.price: 3 -> 6");
}

#[test]
fn a_file_or_another_version_stands_in_for_a_nested_plan() {
    let (muster, _, _) = with_tasks([]);
    let outer = "steps: { inner: { plan: p, send: '${{ message.text }}' } }";
    muster.add_plan("outer", outer);
    muster.run("run outer --text ink").exits(0);
    write_changed_plan(&muster, "result.price", "result.price * 2");
    let differs = |arguments: &str| {
        let output = muster.run(&format!("replay {arguments}"));
        output.exits(1).stdout_has("result.inner.price: 3 -> 6");
    };
    differs("outer --with new.yaml");
    differs("outer.yaml --with new.yaml");
    muster.run("plans add new.yaml --canary 10%").exits(0);
    differs("outer --with p@canary");
    muster.run("replay outer").exits(0);
    muster.run("plans promote p").exits(0);
    let output = muster.run("replay outer --with p@1").exits(0);
    output.stderr_has("Replaying through `outer@1`, with `p@1`.");
    let with = &report(&muster, "outer --with p@1", 0)["plan"]["with"];
    assert_eq!(with[0]["name"], "p");
    assert_eq!(with[0]["revision"], 1);

    write_changed_plan(&muster, "agent: a", "agent: typo");
    for (arguments, error) in [
        ("outer --with new.yaml", "`typo`"),
        ("outer --with p@1 --with p@2", "two plans stand in for `p`"),
        ("p --with outer", "runs no nested plan `outer`"),
    ] {
        let output = muster.run(&format!("replay {arguments}"));
        output.exits(2).stderr_has(error);
    }
}

#[test]
fn erased_and_damaged_tasks_are_counted_and_passed_over() {
    let (muster, _, [damaged, erased, kept]) = with_tasks(["ink", "lamp", "table"]);
    let of_another_plan = muster.run_step("value: 1").exits(0).json();
    for id in [&erased, task_id(&of_another_plan)] {
        muster.run(&format!("ledger erase {id} --yes")).exits(0);
    }
    muster.sql("UPDATE records SET at = at + 1 WHERE chain = 1");

    muster
        .run("replay p --strict")
        .exits(0)
        .stdout_has("Passed over: 1 erased, 1 damaged")
        .stderr_has(&damaged);
    for (arguments, count) in [
        (format!("{erased} {kept}"), 1),
        ("--caller operator --since 1h".into(), 1),
        ("--limit 1".into(), 0),
    ] {
        let report = report(&muster, &format!("p {arguments}"), 0);
        assert_eq!(report["summary"]["passedOver"]["erased"], count);
    }
    for arguments in ["--caller other", "--until 1h"] {
        let report = report(&muster, &format!("p {arguments}"), 4);
        assert_eq!(report["summary"]["passedOver"]["erased"], 0);
    }
}

#[test]
fn several_pages_of_tasks_come_once_each_while_more_are_added() {
    const KEPT: usize = 520;
    const ERASED: usize = 120;
    let muster = Muster::new();
    muster.add_plan("p", "steps: { s: { value: '${{ input }}' } }");
    let server = muster.serve("");
    let run_task = |number: usize| {
        let mut params = message(&number.to_string(), json!({"number": number}));
        if number < ERASED {
            params["message"]["contextId"] = "gone".into();
        }
        server.call("SendMessage", params)["task"]["id"].take()
    };
    let ids: Vec<_> = (0..ERASED + KEPT).map(run_task).collect();
    muster.run("contexts erase gone --yes").exits(0);

    let has_ended = AtomicBool::new(false);
    let output = std::thread::scope(|scope| {
        scope.spawn(|| {
            let more = (ids.len()..10 * ids.len()).take_while(|_| !has_ended.load(SeqCst));
            more.for_each(|number| drop(run_task(number)));
        });
        let output = muster.run("replay p --json --junit out.xml");
        has_ended.store(true, SeqCst);
        output
    });
    let report = output.exits(0).json();
    assert_eq!(report["summary"]["passedOver"]["erased"], ERASED);
    let tasks = report["tasks"].as_array().unwrap();
    let replayed: HashSet<_> = tasks.iter().map(|task| &task["id"]).collect();
    assert_eq!(replayed.len(), tasks.len());
    assert!(ids[ERASED..].iter().all(|id| replayed.contains(id)));
    let xml = std::fs::read_to_string(muster.path("out.xml")).unwrap();
    assert_eq!(xml.matches("<testcase ").count(), tasks.len());
    assert!(xml.contains(&format!(r#"tests="{}""#, tasks.len())));
}
