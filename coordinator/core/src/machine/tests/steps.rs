//! Steps: their order, their slots, and how they fail.

use super::*;

#[test]
fn results_are_in_item_order_whatever_order_they_come_in() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        let steps = step_plan("for_each: [x, y, z], require: 2");
        let mut task = TestTask::new(&format!(
            "{steps}\noutput: ['${{{{ steps.s.result }}}}', '${{{{ steps.s.items[1] }}}}']"
        ));
        for child in order {
            let observation = if child == 1 {
                failed()
            } else {
                completed(json!(child as f64))
            };
            task.observe(child, observation);
        }
        let gap = json!({
            "index": 1,
            "item": "y",
            "ok": false,
            "result": null,
            "outcome": "failed",
            "detail": "no",
        });
        assert_eq!(task.result(), json!([[0, 2], gap]));
        assert_eq!(task.report()["complete"], json!(false));
    }
}

#[test]
fn a_step_waits_for_all_its_slots_but_fails_as_soon_as_its_require_cannot_be_met() {
    let mut task = one_step("for_each: [1, 2], require: any");
    task.observe(0, completed(json!(1)));
    assert!(task.state.ending.is_none());

    let mut task = one_step("for_each: [1, 2, 3, 4, 5], require: 80%, concurrency: 2");
    task.observe(0, failed());
    assert_eq!(task.outcomes(), ["failed", "working", "working"]);
    task.observe(1, failed());
    assert_eq!(task.outcomes(), ["failed", "failed", "canceled"]);
    assert_eq!(task.report()["reason"], "step_failed");

    assert_eq!(
        one_step("for_each: [], require: any").result(),
        json!({"s": []})
    );
    assert_eq!(one_step("for_each: [1], require: 2").outcomes(), [""; 0]);
}

#[test]
fn independent_steps_run_side_by_side_and_a_failure_stops_them_all() {
    let mut task = TestTask::new(
        "steps:
  x: { agent: a, expect: any }
  y: { agent: a, expect: any }
  z: { agent: a, expect: any, needs: x }",
    );
    assert_eq!(task.outcomes(), ["working", "working"]);
    task.observe(0, acknowledged()).observe(1, failed());
    assert_eq!(task.outcomes(), ["canceled", "failed"]);
    assert_eq!(task.duty(0), stop());
}

#[test]
fn a_failure_skips_its_dependants_unless_their_if_names_it() {
    let mut task = TestTask::new(
        r#"steps:
  first: { agent: a, expect: any, on_failure: continue }
  second: { value: "${{ steps.first.result }}" }
  third: { value: 3, needs: second }
  fallback: { value: "${{ steps.first.items }}", if: "${{ steps.first.state == 'failed' }}" }
  cleanup: { value: "${{ steps.third.state }}", if: "${{ steps.third.state != 'completed' }}" }
  never: { value: 1, if: false }
  unblocked: { value: "${{ [steps.never.state, steps.never.result] }}" }"#,
    );
    let expected = json!({
        "first": null,
        "second": null,
        "third": null,
        "fallback": null,
        "cleanup": "skipped",
        "never": null,
        "unblocked": ["skipped", null],
    });
    task.observe(0, failed());
    assert_eq!(task.result(), expected);
    let mut runs = task.state.runs.iter();
    let fallback = runs.find(|run| run.step.as_str() == "fallback").unwrap();
    assert!(matches!(fallback.end, Some((StepEnd::Completed, _))));
    assert!(!task.state.is_complete());
    assert!(
        TestTask::new("steps: { never: { value: 1, if: false } }")
            .state
            .is_complete()
    );
}

#[test]
fn a_broken_expression_fails_the_task_with_nothing_sent_and_nothing_in_doubt() {
    let task = one_step("for_each: [{ n: 1 }, {}], send: '${{ item.n }}'");
    let report = task.report();
    assert_eq!(task.duty(0), None);
    assert_eq!(report["reason"], json!("expression"));
    assert_eq!(report["settled"], json!(true));
    assert_eq!(report["unresolved"], json!([]));
    assert!(
        task.state
            .ending
            .unwrap()
            .detail
            .unwrap()
            .contains("item 1: cannot evaluate `item.n`")
    );
    assert_eq!(
        one_step("for_each: '${{ input }}'").report()["reason"],
        "expression"
    );
}

#[test]
fn checks_hold_for_answers_and_for_values() {
    let mut task = one_step(
        "for_each: [1, 2, 3], require: any, \
         check: ['${{ result == item }}', '${{ 1 / (3 - item) > 0 }}']",
    );
    task.observe(0, completed(json!(1)))
        .observe(1, completed(json!(9)))
        .observe(2, completed(json!(3)));
    assert_eq!(task.outcomes(), ["accepted", "invalid", "invalid"]);
    assert!(
        task.events
            .iter()
            .any(|event| event.kind.answer().is_some()),
        "an invalid answer is kept"
    );

    let values = TestTask::new(
        "steps: { s: { for_each: [1, x, 3], value: '${{ item }}', expect: { type: integer }, \
                       check: '${{ index < 2 }}', require: any } }",
    );
    assert_eq!(values.result(), json!({"s": [1]}));
}

#[test]
fn what_is_sent_defaults_to_the_item_and_then_to_the_callers_parts() {
    assert_eq!(one_step("").sent_message(0).parts, [Part::text("go")]);
    assert_eq!(
        one_step("for_each: [{ n: 1 }]").sent_message(0).parts,
        [Part::data(json!({"n": 1}))]
    );
    let parts = one_step("send: 'n ${{ task.caller }}', attach: '${{ message.parts }}'")
        .sent_message(0)
        .parts;
    assert_eq!(parts, [Part::text("n anonymous"), Part::text("go")]);
}

#[test]
fn a_wide_step_starts_in_several_decisions_and_too_wide_a_step_not_at_all() {
    let yaml =
        "steps: { s: { agent: a, expect: any, for_each: '${{ input }}', concurrency: 600 } }";
    let over = |items| {
        TestTask::with_message(yaml, Message::user(vec![Part::data(json!(vec![0; items]))]))
    };
    assert_eq!(over(700).state.children.len(), 600);
    assert_eq!(over(100_001).report()["reason"], json!("budget"));
    assert_eq!(over(100_001).state.children.len(), 0);
}

#[test]
fn an_output_of_null_gives_null_in_a_plan_and_in_a_group() {
    let plan = TestTask::new("steps: { s: { value: 1 } }\noutput: null");
    assert_eq!(plan.result(), Value::Null);
    assert_eq!(plan.report()["complete"], true);

    let groups = TestTask::new(
        "steps: { with: { steps: { s: { value: 1 } }, output: null }, \
                  without: { steps: { s: { value: 1 } } } }",
    );
    assert_eq!(groups.result(), json!({"with": null, "without": {"s": 1}}));
}
