//! What a replay says, as text, JSON and JUnit, and how it exits.

use super::*;

const PRICE: &str = "steps.quote.result.price";
/// It changes the price of `lamp` and of `table`, and not that of `ink`.
const CAPPED_PRICE: &str = "steps.quote.result.price > 3 ? 3 : steps.quote.result.price";

fn read_junit(muster: &Muster) -> String {
    std::fs::read_to_string(muster.path("out.xml")).unwrap()
}

#[test]
fn a_changed_output_is_a_difference_with_its_fields_in_each_format() {
    let (muster, _, [ink, lamp, table]) = with_tasks(["ink", "lamp", "table"]);
    muster
        .run("replay p")
        .exits(0)
        .stdout_has("3 the same, 0 different");

    write_changed_plan(&muster, PRICE, CAPPED_PRICE);
    let text = muster
        .run("replay new.yaml --junit out.xml")
        .exits(1)
        .stdout_has(&format!("task {table} would end differently"))
        .stdout_has("result.price: 5 -> 3")
        .stdout_has("1 the same, 2 different");
    assert!(!text.stdout.contains(&ink));
    let xml = read_junit(&muster);
    assert!(xml.contains(r#"tests="3" failures="2""#), "{xml}");
    assert!(xml.contains("result.price: 4 -&gt; 3"), "{xml}");

    let report = report(&muster, "new.yaml", 1);
    assert_eq!(column(&report["tasks"], "id"), json!([table, lamp, ink]));
    assert_eq!(
        column(&report["tasks"], "verdict"),
        json!(["different", "different", "same"])
    );
    assert_eq!(
        report["tasks"][0]["diff"]["changes"],
        json!([{"path": "result.price", "before": 5, "after": 3}])
    );
    assert_eq!(
        report["summary"]["fields"],
        json!([{"field": "result.price", "count": 2}])
    );
}

#[test]
fn a_task_that_would_now_fail_is_a_difference() {
    let (muster, _, _) = with_tasks(["ink", "lamp"]);
    let needs_cheap = "expect: { type: object, properties: { price: { maximum: 3 } } }";
    write_changed_plan(&muster, "expect: any", needs_cheap);
    muster
        .run("replay new.yaml")
        .exits(1)
        .stdout_has(r#"state: "completed" -> "failed""#)
        .stdout_has("1 the same, 1 different");
}

#[test]
fn a_new_message_cannot_be_judged_and_judging_nothing_is_no_pass() {
    let (muster, _, [_, lamp, _]) = with_tasks(["ink", "lamp", "table"]);
    let send = r#"message.text == "ink" ? "ink" : message.text + "s""#;
    write_changed_plan(&muster, "message.text", send);
    muster
        .run("replay new.yaml --junit out.xml")
        .exits(0)
        .stdout_has("2 tasks cannot be judged: step `quote` would send a new message")
        .stdout_has(r#""table" -> "tables""#);
    assert_eq!(read_junit(&muster).matches("<skipped").count(), 2);

    let strict = report(&muster, "new.yaml --strict --junit out.xml", 4);
    assert_eq!(counts(&strict), [1, 0, 2]);
    assert_eq!(column(&strict["summary"]["causes"], "count"), json!([2]));
    assert!(read_junit(&muster).contains(r#"failures="2""#));

    for arguments in [lamp.as_str(), "--label item=none"] {
        muster
            .run(&format!("replay new.yaml {arguments} --junit out.xml"))
            .exits(4)
            .stderr_has("no task was judged");
        assert!(read_junit(&muster).contains(r#"errors="1""#));
    }
}

#[test]
fn a_diff_is_short_and_safe_to_print_whatever_the_result() {
    let (muster, _, _) = with_tasks([]);
    let text = format!("\u{1b}[2J\u{9b}\ntask forged{}", "x".repeat(5000));
    muster.run_args(&["run", "p", "--text", &text]).exits(0);
    let items = vec!["'${{ message.text }}'"; 50].join(", ");
    let keyed = format!("output: {{ \"\\e\\n\": [{items}], old: ");
    write_changed_plan(&muster, "output: { price: ", &keyed);
    let shown = muster.run("replay new.yaml --junit out.xml").exits(1);
    for output in [shown.stdout, read_junit(&muster)] {
        assert!(output.len() < 2000, "{output}");
        assert!(!output.contains(['\u{1b}', '\u{9b}']), "{output}");
        assert!(!output.contains("\ntask forged"), "{output}");
    }
}

#[test]
fn a_wrong_plan_or_argument_is_not_taken_for_a_difference() {
    let (muster, _, [id]) = with_tasks(["ink"]);
    write_changed_plan(&muster, "expect: any", "expect: any, retyr: 1");
    muster.write("out.xml", "an earlier report");
    for (arguments, error) in [
        ("new.yaml --junit out.xml", "did you mean `retry`?"),
        ("q", "no plan is stored as `q`"),
        ("p@7", "history"),
        ("p@canary", "`p` has no canary"),
        ("p --junit nowhere/out.xml", "cannot be written"),
        ("p --since 1d --until 2d", "must come before"),
        (&format!("p {id} --state failed"), "cannot be used with"),
    ] {
        let output = muster.run(&format!("replay {arguments}"));
        output.exits(2).stderr_has(error);
    }
    assert!(read_junit(&muster).contains(r#"errors="1""#));

    write_changed_plan(&muster, "agent: a", "agent: typo");
    muster.run("replay new.yaml").exits(2).stderr_has("`typo`");
}

#[test]
fn a_junit_report_replaces_only_a_report_and_may_go_to_a_pipe() {
    let (muster, agent, _) = with_tasks(["ink"]);
    muster.write("p.test.yaml", "tests: {}");
    let read = |file: &str| std::fs::read_to_string(muster.path(file)).unwrap();
    let plan = read("p.yaml");
    for command in [
        "replay p.yaml",
        &format!("replay p --agent a={} --step quote --yes", agent.url),
        "plans test p.yaml",
        &format!("conformance {}", agent.url),
    ] {
        let refused = muster.run(&format!("{command} --junit p.yaml"));
        refused.exits(2).stderr_has("not a JUnit report");
        assert_eq!(read("p.yaml"), plan);
    }

    for _ in 0..2 {
        muster.run("replay p --junit report").exits(0);
        assert_eq!(read("report").matches("<testcase ").count(), 1);
    }
    let piped = muster.run("replay p --junit /dev/stdout");
    piped.exits(0).stdout_has("<testcase ");
}
