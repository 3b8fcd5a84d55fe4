//! Labels, from the request that sets them to the erasure that removes them.

use crate::support::harness::*;
use serde_json::{Value, json};

const PLAN: &str = "labels: { order: '${{ input.order }}', shop: main }
steps: { s: { value: 1 } }";

/// Runs the plan `p` for this order.
fn run_order(muster: &Muster, order: Value, flags: &str) -> Output {
    muster.write("order.json", json!({"order": order}).to_string());
    muster.run(&format!("run p --input order.json --json {flags}"))
}

/// The ids of the tasks that have all these labels, which are separated by spaces.
fn find(muster: &Muster, labels: &str) -> Value {
    let flags = labels.replace(' ', " --label ");
    let listed = muster.run(&format!("tasks list --json --label {flags}"));
    column(&listed.exits(0).json(), "id")
}

#[test]
fn labels_from_a_plan_a_command_and_a_caller_are_shown_and_searched_for() {
    let muster = Muster::new();
    muster.add_plan("p", PLAN);
    let first = run_order(&muster, json!(1042), "--label note=a&b=%");
    let first = first.exits(0).json();
    let server = muster.serve("");
    let mut params = message("m", json!({"order": "1042"}));
    params["message"]["metadata"] = json!({REPORT_URI: {"labels": {"rush": true}}});
    let second = server.call("SendMessage", params.clone())["task"].take();

    let both = json!([second["id"], first["id"]]);
    assert_eq!(find(&muster, "order=1042"), both);
    assert_eq!(find(&muster, "shop=main rush=true"), json!([second["id"]]));
    assert_eq!(find(&muster, "note=a&b=%"), json!([first["id"]]));
    assert_eq!(find(&muster, "order=104"), json!([]));
    let path = "/tasks?label=order=1042&caller=anonymous&label=shop%3Dmain";
    let page = server.read_api(&muster.operator_token(), path);
    assert_eq!(
        column(&page["tasks"], "labels"),
        json!([{"order": "1042", "rush": "true", "shop": "main"}])
    );
    let shown = r#"note="a&b=%" order=1042 shop=main"#;
    muster.run("tasks list").stdout_has(shown);
    let show = format!("tasks show {}", task_id(&first));
    muster.run(&show).stdout_has(shown);

    params["message"]["messageId"] = json!("another");
    params["message"]["metadata"] = json!({REPORT_URI: {"labels": {"order": 7}}});
    let refusal = server.call("SendMessage", params);
    assert_eq!(refusal["code"], -32602);
    assert_contains(&refusal["message"], "labels.order: is set by plan `p`");
    run_order(&muster, json!([1]), "")
        .exits(2)
        .stderr_has("label `order` is a list");
    run_order(&muster, json!(1), "--label a=1 --label a=2")
        .exits(2)
        .stderr_has("two values");
    assert_eq!(find(&muster, "shop=main"), both);
}

#[test]
fn a_repeated_request_and_a_redrive_keep_a_tasks_labels() {
    let muster = Muster::new();
    muster.add_plan("p", PLAN);
    let run = |label: &str| run_order(&muster, json!(1), &format!("--id one --label {label}"));
    let task = run("by=me").exits(0).json();
    run("by=you").exits(2).stderr_has("with other content");

    // The request could not start a task of this plan, but it has one already.
    muster.add_plan("p", &PLAN.replace("input.order", "input.absent"));
    assert_eq!(run("by=me").exits(0).json()["id"], task["id"]);

    muster.add_plan("p", &PLAN.replace("shop: main", "shop: other, tier: 2"));
    let redrive = muster.run(&format!("tasks redrive {} --json", task_id(&task)));
    let redrive = redrive.exits(0).json();
    assert_eq!(
        redrive["labels"],
        json!({"by": "me", "order": "1", "shop": "main", "tier": "2"})
    );
    assert_eq!(find(&muster, "by=me"), json!([redrive["id"], task["id"]]));
}

#[test]
fn erased_labels_are_in_no_file_and_a_backup_keeps_the_others() {
    let muster = Muster::new();
    muster.add_plan("p", PLAN);
    let server = muster.serve("");
    // Erased and kept labels alternate, and fill several pages of the database.
    let order = |n: usize| format!("{}{n}", ["canary", "linnet"][n % 2].repeat(1 + n * 7 % 40));
    let mut ids = Vec::new();
    for n in 0..300 {
        let mut params = message(&n.to_string(), json!({"order": order(n)}));
        params["message"]["contextId"] = json!(["erased", "kept"][n % 2]);
        ids.push(server.call("SendMessage", params)["task"]["id"].take());
    }
    muster.run("contexts erase erased --yes").exits(0);
    let stored = muster.stored_text();
    assert!(!stored.contains("canary") && stored.contains("linnet"));
    assert_eq!(muster.sql("SELECT count(*) FROM label_index"), "300");

    muster.run("ledger backup copy.db").exits(0);
    let restored = Muster::new();
    let backup = muster.path("copy.db");
    let restore = format!("ledger restore {}", backup.display());
    restored.run(&restore).exits(0);
    assert_eq!(restored.sql("SELECT count(*) FROM labels"), "150");
    for muster in [&muster, &restored] {
        assert_eq!(find(muster, &format!("order={}", order(0))), json!([]));
        let kept = format!("order={} shop=main", order(1));
        assert_eq!(find(muster, &kept), json!([ids[1]]));
        let newest = muster.run("tasks list --json --limit 1").json();
        assert_eq!(newest[0]["labels"]["order"], order(299));
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn labels_move_to_postgres_without_the_erased_ones() {
    let mut muster = Muster::with_database(None);
    muster.add_plan("p", PLAN);
    let kept = run_order(&muster, json!(1), "").exits(0).json();
    let erased = run_order(&muster, json!(2), "").exits(0).json();
    let erase = format!("ledger erase {} --yes", task_id(&erased));
    muster.run(&erase).exits(0);

    muster.database = Some(scratch_postgres::SHARED.create_database());
    muster.run("ledger move").exits(0);
    assert_eq!(muster.sql("SELECT count(*) FROM labels"), "1");
    let listed = muster.run("tasks list --json --label shop=main").json();
    assert_eq!(column(&listed, "labels"), json!([kept["labels"]]));
}

#[test]
fn a_plan_test_gives_labels_and_checks_them() {
    let muster = Muster::new();
    muster.write("p.yaml", format!("name: p\n{PLAN}"));
    let test = |expected: &str| {
        let given = "input: { order: 1042 }, labels: { rush: true }";
        let file = format!("tests: {{ t: {{ {given}, expect: {{ labels: {expected} }} }} }}");
        muster.write("p.test.yaml", file).run("plans test p.yaml")
    };
    test("{ order: 1042, shop: main, rush: 'true' }").exits(0);
    test("{ order: 7, shop: main }")
        .exits(1)
        .stdout_has(r#"labels.order: expected "7", got "1042""#)
        .stdout_has("labels.rush: expected no such key");
}
