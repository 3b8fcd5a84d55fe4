use super::*;

#[test]
fn results_are_in_item_order_whatever_order_they_come_in() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0]] {
        let steps = "steps: { s: { agent: a, expect: { type: integer }, for_each: [x, y, z], require: 2 } }";
        let mut rig = Rig::new(&format!(
            "{steps}\noutput: ['${{{{ steps.s.result }}}}', '${{{{ steps.s.items[1] }}}}']"
        ));
        for child in order {
            rig.see(
                child,
                if child == 1 {
                    failed()
                } else {
                    completed(json!(child as f64))
                },
            );
        }
        let gap = json!({"index": 1, "item": "y", "ok": false, "result": null, "outcome": "failed", "detail": "no"});
        assert_eq!(
            (rig.result(), &rig.report()["complete"]),
            (json!([[0, 2], gap]), &json!(false))
        );
    }
}

#[test]
fn a_step_waits_for_all_its_slots_but_fails_as_soon_as_its_need_cannot_be_met() {
    let mut rig = one_step("for_each: [1, 2], require: any");
    assert!(rig.see(0, completed(json!(1))).state.ending.is_none());

    let mut rig = one_step("for_each: [1, 2, 3, 4, 5], require: 80%, concurrency: 2");
    assert_eq!(
        rig.see(0, failed()).outcomes(),
        ["failed", "working", "working"]
    );
    assert_eq!(
        rig.see(1, failed()).outcomes(),
        ["failed", "failed", "canceled"]
    );
    assert_eq!(rig.report()["reason"], "step_failed");

    assert_eq!(
        one_step("for_each: [], require: any").result(),
        json!({"s": []})
    );
    assert_eq!(one_step("for_each: [1], require: 2").outcomes(), [""; 0]);
}

#[test]
fn independent_steps_run_side_by_side_and_a_failure_stops_them_all() {
    let mut rig = Rig::new(
        "steps:\n  x: { agent: a, expect: any }\n  y: { agent: a, expect: any }\n  z: { agent: a, expect: any, needs: x }",
    );
    assert_eq!(rig.outcomes(), ["working", "working"]);
    assert_eq!(
        rig.see(0, acknowledged()).see(1, failed()).outcomes(),
        ["canceled", "failed"]
    );
    assert_eq!(rig.duty(0), Some(Duty::Stop("r".into())));
}

#[test]
fn a_failure_skips_its_dependants_unless_their_if_names_it() {
    let mut rig = Rig::new(
        r#"steps:
  first: { agent: a, expect: any, on_failure: continue }
  second: { value: "${{ steps.first.result }}" }
  third: { value: 3, needs: second }
  fallback: { value: "${{ steps.first.items }}", if: "${{ steps.first.state == 'failed' }}" }
  cleanup: { value: "${{ steps.third.state }}", if: "${{ steps.third.state != 'completed' }}" }
  never: { value: 1, if: false }
  unblocked: { value: "${{ [steps.never.state, steps.never.result] }}" }"#,
    );
    let expected = json!({"first": null, "second": null, "third": null, "fallback": null, "cleanup": "skipped",
                          "never": null, "unblocked": ["skipped", null]});
    assert_eq!(rig.see(0, failed()).result(), expected);
    assert_eq!(
        rig.state
            .runs
            .iter()
            .find(|run| run.step.as_str() == "fallback")
            .unwrap()
            .end
            .unwrap()
            .0,
        StepEnd::Completed
    );
    assert!(!rig.state.is_complete());
    assert!(
        Rig::new("steps: { never: { value: 1, if: false } }")
            .state
            .is_complete()
    );
}

#[test]
fn a_broken_expression_fails_the_task_with_nothing_sent_and_nothing_in_doubt() {
    let rig = one_step("for_each: [{ n: 1 }, {}], send: '${{ item.n }}'");
    let report = rig.report();
    assert_eq!(
        (
            rig.duty(0),
            &report["reason"],
            &report["settled"],
            &report["unresolved"]
        ),
        (None, &json!("expression"), &json!(true), &json!([]))
    );
    assert!(
        rig.state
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
    let mut rig = one_step(
        "for_each: [1, 2, 3], require: any, check: ['${{ result == item }}', '${{ 1 / (3 - item) > 0 }}']",
    );
    rig.see(0, completed(json!(1)))
        .see(1, completed(json!(9)))
        .see(2, completed(json!(3)));
    assert_eq!(rig.outcomes(), ["accepted", "invalid", "invalid"]);
    assert!(
        rig.events.iter().any(|event| event.kind.answer().is_some()),
        "an invalid answer is kept"
    );

    let values = Rig::new(
        "steps: { s: { for_each: [1, x, 3], value: '${{ item }}', expect: { type: integer }, check: '${{ index < 2 }}', require: any } }",
    );
    assert_eq!(values.result(), json!({"s": [1]}));
}

#[test]
fn what_is_sent_defaults_to_the_item_and_then_to_the_callers_parts() {
    assert_eq!(one_step("").sent(0).parts, [Part::text("go")]);
    assert_eq!(
        one_step("for_each: [{ n: 1 }]").sent(0).parts,
        [Part::data(json!({"n": 1}))]
    );
    let parts = one_step("send: 'n ${{ task.caller }}', attach: '${{ message.parts }}'")
        .sent(0)
        .parts;
    assert_eq!(parts, [Part::text("n anonymous"), Part::text("go")]);
}

#[test]
fn a_wide_step_starts_in_several_decisions_and_too_wide_a_step_not_at_all() {
    let yaml =
        "steps: { s: { agent: a, expect: any, for_each: '${{ input }}', concurrency: 600 } }";
    let over = |items| Rig::asked(yaml, Message::user(vec![Part::data(json!(vec![0; items]))]));
    assert_eq!(over(700).state.children.len(), 600);
    assert_eq!(
        (
            over(100_001).report()["reason"].take(),
            over(100_001).state.children.len()
        ),
        (json!("budget"), 0)
    );
}
