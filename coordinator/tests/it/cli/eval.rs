//! `muster eval`.

use crate::support::harness::*;
use serde_json::{Value, json};

const ORDER: &str = r#"{"id": "A-1", "lines": [{"qty": 2.0}, {"qty": 3}]}"#;

/// Runs a plan in which one step completes, one fails and one never begins. Returns the task's id.
fn failed_task(muster: &Muster) -> String {
    let plan = "name: order
steps:
  total: { value: '${{ sum(input.lines.map(line, line.qty)) }}' }
  share: { value: '${{ 1 / (steps.total.result - 5) }}' }
  later: { value: '${{ steps.share.result }}' }
";
    muster.write("order.yaml", plan).write("order.json", ORDER);
    muster.run("run order.yaml --input order.json").exits(1);
    task_id(&muster.wait_for_newest_task(is_settled)).to_owned()
}

#[test]
fn an_expression_is_evaluated_on_a_file_without_a_data_directory() {
    let muster = Muster::with_database(None);
    muster.write("order.json", ORDER);
    let eval = |expression| {
        muster.run_args(&[
            "eval",
            expression,
            "--input",
            "order.json",
            "--data",
            "absent",
        ])
    };
    let cases = [
        ("input.lines.map(line, line.qty)", json!([2, 3])),
        ("${{ input.?note.orValue('none') }}", json!("none")),
        ("Order ${{ input.id }}", json!("Order A-1")),
        ("'${{' + input.id", json!("${{A-1")),
        ("-size(input.lines)", json!(-2)),
        ("now() > timestamp('2020-01-01T00:00:00Z')", json!(true)),
    ];
    for (expression, value) in cases {
        assert_eq!(eval(expression).exits(0).json(), value, "{expression}");
    }
    eval("input.line")
        .exits(2)
        .stderr_has("did you mean `lines`?");
    eval("input.lines.sortby(line, line.qty)")
        .exits(2)
        .stderr_has("unknown function `sortby`; did you mean `sortBy`?");
    eval(&"(".repeat(2000))
        .exits(2)
        .stderr_has("cannot be read");
    assert!(!muster.path("absent").exists());
}

#[test]
fn an_expression_reads_a_past_task_until_it_is_erased() {
    let muster = Muster::new();
    let id = failed_task(&muster);
    let short_id = &id[id.len() - 8..];
    let eval = |expression| muster.run_args(&["eval", expression, "--task", short_id]);
    let everything = "[input.id, size(message.parts), task.id, steps.total.result, \
        steps.share.state, steps.later.result]";
    assert_eq!(
        eval(everything).exits(0).json(),
        json!(["A-1", 1, id, 5, "failed", Value::Null])
    );
    eval("steps.totl.result")
        .exits(2)
        .stderr_has("did you mean `total`?");
    eval("item").exits(2).stderr_has("has no value here");
    eval("history").exits(2).stderr_has("has no value here");

    muster.run(&format!("ledger erase {id} --yes")).exits(0);
    eval("input").exits(2).stderr_has("has been erased");
}

#[test]
fn an_expression_reads_a_task_on_a_server() {
    let muster = Muster::new();
    let id = failed_task(&muster);
    let server = muster.serve("");
    let command = format!(
        "eval steps.total.result*2 --task {id} --server {}",
        server.url
    );
    let output = Muster::with_database(None).run_as(&muster.operator_token(), &command);
    assert_eq!(output.exits(0).json(), json!(10));
}
