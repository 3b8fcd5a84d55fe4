//! Redrives of a batch whose messages hold the position of their row, or the other rows.

use super::*;

/// The task has done the rows `x` and `y`.
fn finished_batch(is_idempotent: bool) -> TestTask {
    finished_batch_that_sends("${{ [index, item, input.unit] }}", is_idempotent)
}

fn finished_batch_that_sends(send: &str, is_idempotent: bool) -> TestTask {
    let plan = format!(
        "steps:
          s:
            for_each: ${{{{ input.rows }}}}
            require: any
            agent: a
            expect: any
            idempotent: {is_idempotent}
            send: {send}"
    );
    let input = Part::data(json!({"rows": ["x", "y"], "unit": "kg"}));
    let mut task = TestTask::with_message(&plan, Message::user(vec![input]));
    task.observe(0, completed(json!(1)));
    task.observe(1, completed(json!(2)));
    task
}

#[test]
fn a_row_that_has_only_moved_is_not_done_twice() {
    let moved = json!({"rows": ["new", "x", "y"], "unit": "kg"});
    let mut redrive = finished_batch(false).redrive_with_input(moved);
    assert_eq!(redrive.outcomes(), ["working", "failed", "failed"]);
    let detail = json!(redrive.state.children[1].ending().unwrap().detail).to_string();
    assert!(detail.contains("was done as s[0]"), "{detail}");
    redrive.observe(0, failed());

    let mut again = redrive.redrive();
    assert_eq!(again.outcomes(), ["working", "failed", "failed"]);
    again.observe(0, failed());

    let in_order = json!({"rows": ["x", "y", "new"], "unit": "kg"});
    let last = again.redrive_with_input(in_order);
    assert_eq!(last.outcomes(), ["accepted", "accepted", "working"]);
}

#[test]
fn a_moved_row_is_sent_again_if_its_step_is_idempotent() {
    let moved = json!({"rows": ["y", "x"], "unit": "kg"});
    let redrive = finished_batch(true).redrive_with_input(moved);
    assert_eq!(redrive.outcomes(), ["working", "working"]);
}

#[test]
fn a_row_that_stays_in_place_is_sent_again_if_the_rest_of_the_input_changes_its_message() {
    let other_unit = json!({"rows": ["x", "y"], "unit": "lb"});
    let redrive = finished_batch(false).redrive_with_input(other_unit);
    assert_eq!(redrive.outcomes(), ["working", "working"]);
}

#[test]
fn a_finished_row_is_not_done_twice_because_its_message_holds_a_row_that_was_corrected() {
    for send in [
        "${{ [item, input] }}",
        "Do ${{ item }} of ${{ input.rows }}",
    ] {
        let corrected = json!({"rows": ["x", "z"], "unit": "kg"});
        let redrive = finished_batch_that_sends(send, false).redrive_with_input(corrected.clone());
        assert_eq!(redrive.outcomes(), ["failed", "working"], "{send}");
        let detail = json!(redrive.state.children[0].ending().unwrap().detail).to_string();
        assert!(detail.contains("the rest of the input"), "{detail}");

        let redrive = finished_batch_that_sends(send, true).redrive_with_input(corrected);
        assert_eq!(redrive.outcomes(), ["working", "working"], "{send}");
    }
}
