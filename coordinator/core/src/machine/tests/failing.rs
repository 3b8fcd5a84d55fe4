//! `steps.NAME.error`, and the `fail` step.

use super::*;

/// A plan in which `s` calls an agent and may fail, and `seen` gives its `error`.
fn reading_error(keys: &str) -> TestTask {
    TestTask::new(&format!(
        "steps:
          s: {{ agent: a, expect: {{ type: integer }}, on_failure: continue, {keys} }}
          seen: {{ value: '${{{{ steps.s.error }}}}' }}\n\
        output: ${{{{ steps.seen.result }}}}"
    ))
}

/// The `reason` of a task that has failed, and its detail.
fn failure(task: &TestTask) -> Value {
    let ending = task.state.ending.as_ref().expect("an ended task");
    json!([task.report()["reason"], ending.detail])
}

#[test]
fn an_error_has_the_outcome_and_detail_of_a_failed_step() {
    let mut task = reading_error("");
    task.observe(0, failed());
    assert_eq!(task.result()["outcome"], "failed");
    assert!(task.result()["detail"].as_str().unwrap().contains("no"));

    let mut task = reading_error("");
    task.observe(0, completed(json!({})));
    assert_eq!(task.result()["outcome"], "invalid");
    assert_eq!(
        task.recovered_state().runs[0].failure,
        Some(Outcome::Invalid)
    );

    let mut task = reading_error("deadline: 1s");
    task.observe(0, acknowledged()).run_to_next_timer();
    assert_eq!(task.result()["outcome"], "timed_out");

    let task = reading_error("send: '${{ int(input) }}'");
    assert_eq!(task.result()["outcome"], "failed");
}

#[test]
fn an_error_is_null_unless_the_step_failed() {
    let mut task = reading_error("");
    task.observe(0, completed(json!(1)));
    assert_eq!(task.result(), Value::Null);
    assert_eq!(task.report()["complete"], true);

    assert_eq!(reading_error("if: false").result(), Value::Null);

    let mut task = reading_error("for_each: [1, 2], require: any");
    task.observe(0, failed()).observe(1, completed(json!(1)));
    assert_eq!(task.result(), Value::Null);
}

#[test]
fn the_error_of_a_for_each_is_of_the_item_that_failed_and_not_of_those_that_were_stopped() {
    let mut task = reading_error("for_each: [1, 2]");
    task.observe(0, acknowledged());
    task.observe(1, completed(json!({})));
    let error = task.result();
    assert_eq!(error["outcome"], "invalid");
    assert!(error["detail"].as_str().unwrap().starts_with("item 1: "));
}

#[test]
fn has_tells_whether_a_step_failed_and_a_whole_step_keeps_its_keys() {
    let task = TestTask::new(
        "steps:
          bad: { fail: no, on_failure: continue }
          good: { value: 1 }\n\
        output: ${{ [has(steps.bad.error), has(steps.good.error), size(steps.bad), steps.bad.?error.detail.orValue(0)] }}",
    );
    assert_eq!(task.result(), json!([true, false, 4, "no"]));
}

#[test]
fn a_group_runs_after_a_failure_if_a_step_in_it_reads_the_error() {
    let task = TestTask::new(
        "steps:
          bad: { fail: Out of stock., on_failure: continue }
          group: { steps: { why: { value: '${{ steps.bad.error.detail }}' } } }
          blocked: { value: '${{ steps.bad.state }}' }",
    );
    assert_eq!(
        task.result(),
        json!({"bad": null, "group": {"why": "Out of stock."}, "blocked": null})
    );
}

#[test]
fn a_fail_step_ends_the_task_with_its_message_and_earlier_work_is_undone() {
    let plan = "steps:
          s: { agent: a, expect: { type: integer }, compensate: { agent: b } }
          next: { agent: c, expect: any, needs: s }
          guard: { if: '${{ steps.s.result > 9 }}', fail: '${{ steps.s.result }} is too many.' }";
    let mut task = TestTask::new(plan);
    task.observe(0, completed(json!(10)));
    assert_eq!(failure(&task), json!(["failed_by_plan", "10 is too many."]));
    assert_eq!(task.agents(), ["a", "b"]);

    let mut task = TestTask::new(plan);
    task.observe(0, completed(json!(9)));
    task.observe(1, completed(json!(1)));
    assert_eq!(task.report()["complete"], true);
}

#[test]
fn a_fail_step_in_a_group_fails_only_that_groups_slot() {
    let with_keys = |keys: &str| {
        TestTask::new(&format!(
            "steps:
              each:
                for_each: [1, 2]
                {keys}
                steps: {{ guard: {{ if: '${{{{ item > 1 }}}}', fail: 'No ${{{{ item }}}}.' }} }}\n\
            output: ${{{{ steps.each.items.map(slot, slot.detail) }}}}"
        ))
    };
    assert_eq!(with_keys("require: any").result(), json!([null, "No 2."]));
    assert_eq!(
        failure(&with_keys("require: all")),
        json!(["failed_by_plan", "item 1: No 2."])
    );
}

#[test]
fn a_fail_step_ends_a_repeat_with_its_message() {
    let task = TestTask::new(
        "steps:
          poll:
            repeat: { max: 5 }
            steps: { stop: { if: '${{ round == 2 }}', fail: 'Gone in round ${{ round }}.' } }",
    );
    assert_eq!(
        failure(&task),
        json!(["failed_by_plan", "Gone in round 2."])
    );
}

#[test]
fn a_message_that_cannot_be_evaluated_still_fails_the_task() {
    let task = TestTask::new("steps: { stop: { fail: '${{ int(input) }}' } }");
    assert_eq!(task.report()["reason"], "expression");
}

#[test]
fn both_optional_forms_of_an_error_are_missing_after_success() {
    let task = TestTask::new(
        "steps:
          bad: { fail: no, on_failure: continue }
          good: { value: 1 }\n\
        output: ${{ [steps.good.?error.hasValue(), steps.good[?'error'].hasValue(), steps.bad[?'error'].hasValue()] }}",
    );
    assert_eq!(task.result(), json!([false, false, true]));
}

/// The agents that are called after `pay` has failed, by a group with these keys and steps.
fn called_after_failure(keys: &str, steps: &str) -> Vec<String> {
    let steps = steps
        .replace("SHIP", "ship: { needs: pay, agent: a, expect: any }")
        .replace(
            "NOTIFY",
            "notify: { if: '${{ steps.pay.error != null }}', agent: b, expect: any }",
        );
    let task = TestTask::new(&format!(
        "steps:
          pay: {{ fail: Declined., on_failure: continue }}
          group: {{ steps: {{ {steps} }}, {keys} }}"
    ));
    let mut agents: Vec<_> = task.agents().into_iter().map(str::to_owned).collect();
    agents.sort();
    agents
}

#[test]
fn reading_an_error_in_a_group_does_not_let_its_other_steps_run() {
    for (keys, steps) in [
        ("", "SHIP, NOTIFY"),
        ("repeat: { max: 2 }", "SHIP, NOTIFY"),
        ("", "inner: { steps: { SHIP } }, NOTIFY"),
        ("", "inner: { steps: { SHIP, NOTIFY } }"),
        ("", "SHIP, inner: { steps: { NOTIFY } }"),
    ] {
        assert_eq!(called_after_failure(keys, steps), ["b"], "{keys} {steps}");
    }
    assert!(called_after_failure("output: '${{ steps.pay.error }}'", "SHIP").is_empty());
    let unguarded = "ship: { agent: a, expect: any }, NOTIFY";
    assert!(called_after_failure("needs: pay", unguarded).is_empty());
}

#[test]
fn a_groups_own_if_decides_for_all_the_steps_in_it() {
    let condition = r#"if: "${{ steps.pay.state == 'failed' }}""#;
    for steps in ["SHIP", "inner: { repeat: { max: 2 }, steps: { SHIP } }"] {
        assert_eq!(called_after_failure(condition, steps), ["a"], "{steps}");
        assert!(called_after_failure("", steps).is_empty(), "{steps}");
    }
}
