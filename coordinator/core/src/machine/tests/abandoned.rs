//! A remote task that stays `SUBMITTED` after its agent has thrown.

use super::*;

fn not_begun() -> Observation {
    Observation::NotBegunAfterError("boom".into())
}

fn canceled() -> Observation {
    Observation::Finished(None, RemoteOutcome::Canceled)
}

fn cancel_refused() -> Observation {
    Observation::CancelRefused("cannot cancel".into())
}

/// A task whose only child has just been reported abandoned.
fn abandoned(keys: &str) -> TestTask {
    let mut task = one_step(keys);
    task.observe(0, acknowledged()).observe(0, not_begun());
    task
}

#[test]
fn an_abandoned_task_is_asked_to_stop_once_and_its_child_goes_on() {
    let mut task = abandoned("");
    assert_eq!(task.duty(0), stop());
    assert_eq!(task.outcomes(), ["working"]);

    task.observe(0, not_begun());
    assert_eq!(task.count_events("cancel_requested"), 1);
}

#[test]
fn only_a_running_attempt_can_be_abandoned() {
    let mut unacknowledged = one_step("");
    unacknowledged.observe(0, not_begun());
    assert_eq!(unacknowledged.count_events("cancel_requested"), 0);

    let mut stopping = one_step("");
    stopping
        .observe(0, acknowledged())
        .cancel()
        .observe(0, not_begun());
    assert_eq!(stopping.count_events("cancel_requested"), 0);
}

#[test]
fn an_abandoned_task_that_ends_without_an_answer_fails_with_the_agents_error() {
    for (end, detail) in [(canceled(), "boom"), (failed(), "boom; no")] {
        let mut task = abandoned("");
        task.observe(0, end);
        assert_eq!(task.outcomes(), ["failed"]);
        assert_eq!(task.report()["exceptions"][0]["detail"], detail);
        assert_eq!(task.report()["unresolved"], json!([]));
        assert!(task.state.settled);
    }
}

#[test]
fn an_abandoned_task_is_retried_only_once_it_is_seen_canceled() {
    let mut confirmed = abandoned("retry: 1");
    confirmed.observe(0, canceled()).run_to_next_timer();
    assert_eq!(confirmed.last_attempt(0).number, 2);
    assert_eq!(confirmed.duty(0), Some(Duty::Send(0)));

    let mut unconfirmed = abandoned("retry: 1, timeout: 10s");
    unconfirmed
        .observe(0, Observation::CancelTaken)
        .run_to_next_timer();
    assert_eq!(unconfirmed.outcomes(), ["timed_out"]);
    assert_eq!(unconfirmed.last_attempt(0).number, 1);
    assert_eq!(unconfirmed.duty(0), stop(), "a time-out cancels it anew");
}

#[test]
fn an_answered_cancel_is_not_sent_again_and_a_later_answer_is_accepted() {
    for cancel_answer in [cancel_refused(), Observation::CancelTaken] {
        let mut task = abandoned("");
        task.observe(0, cancel_answer.clone());
        assert_eq!(task.duty(0), follow());

        task.observe(0, not_begun()).observe(0, cancel_answer);
        assert_eq!(task.duty(0), follow());
        assert_eq!(task.count_events("cancel_answered"), 1);

        task.observe(0, completed(json!(1)));
        assert_eq!(task.result(), json!({"s": 1}));
    }
}

#[test]
fn a_new_owner_sends_an_unanswered_cancel_and_still_knows_the_agents_error() {
    let mut task = abandoned("");
    task.claim();
    assert_eq!(task.duty(0), stop());

    task.observe(0, canceled());
    assert_eq!(task.outcomes(), ["failed"]);
    assert_eq!(task.report()["exceptions"][0]["detail"], "boom");
}

#[test]
fn a_new_owner_does_not_repeat_a_refused_cancel_and_accepts_a_later_answer() {
    let mut task = abandoned("");
    task.observe(0, cancel_refused()).claim();
    assert_eq!(task.duty(0), follow());

    task.observe(0, completed(json!(1)));
    assert_eq!(task.result(), json!({"s": 1}));
}

#[test]
fn the_answer_to_the_cancel_gives_back_the_time_of_an_outage() {
    let mut task = abandoned("timeout: 10s, deadline: 10m");
    task.observe(0, Observation::ContactError(Some("down".into())))
        .sleep(60)
        .observe(0, cancel_refused());
    assert_eq!(task.outcomes(), ["working"]);
}
