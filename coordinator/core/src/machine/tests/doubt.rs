//! Sends that may have started: searches, resends and resolutions.

use super::*;

#[test]
fn a_task_that_is_found_is_adopted_and_nothing_is_sent_again() {
    let mut task = one_step("retry: 3");
    task.observe(0, in_doubt());
    assert_eq!(task.duty(0), Some(Duty::Seek));
    task.claim().observe(0, acknowledged());
    assert_eq!(task.duty(0), follow());
    task.observe(0, completed(json!(1)));
    assert_eq!(task.result(), json!({"s": 1}));
    assert_eq!(task.last_attempt(0).number, 1);
}

#[test]
fn the_search_lasts_to_the_deadline_unless_the_agent_cannot_list_or_would_have_listed_the_task() {
    let mut task = one_step("");
    let began = task.now;
    task.observe(0, in_doubt()).run_to_next_timer();
    assert_eq!(task.outcomes(), ["unknown"]);
    assert_eq!(task.now.since(began).as_secs(), 900);
    assert_eq!(
        one_step("")
            .observe(0, in_doubt())
            .observe(0, Observation::NotFound)
            .outcomes(),
        ["unknown"]
    );
    assert_eq!(
        one_step("")
            .observe(0, in_doubt())
            .observe(0, cannot_seek())
            .report()["reason"],
        "unknown_outcome"
    );

    let mut short = one_step("timeout: 1s");
    short.observe(0, in_doubt()).run_to_next_timer();
    assert_eq!(short.outcomes(), ["unknown"]);
    short.observe(0, acknowledged());
    assert_eq!(short.duty(0), stop(), "what turns up too late is canceled");
}

#[test]
fn each_attempt_has_a_context_of_its_own_until_the_agent_refuses_one() {
    let mut task = one_step("retry: 1");
    let first = task.sent_message(0);
    let second = task
        .observe(0, failed())
        .run_to_next_timer()
        .sent_message(0);
    assert!(first.context_id.is_some() && first.context_id != second.context_id);
    task.observe(0, Observation::ContextRefused("no".into()));
    assert_eq!(task.duty(0), Some(Duty::Send(1)));
    assert_eq!(
        task.sent_message(0),
        Message {
            context_id: None,
            ..second
        }
    );
}

#[test]
fn only_an_agent_that_dedupes_gets_the_same_message_again() {
    let mut task = one_step_at_deduping_agent("");
    let first = task.sent_message(0);
    task.observe(0, in_doubt()).run_to_next_timer();
    assert_eq!(task.duty(0), Some(Duty::Send(1)));
    assert_eq!(task.sent_message(0), first);
    task.claim().run_to_next_timer();
    assert_eq!(task.duty(0), Some(Duty::Send(2)));
}

#[test]
fn a_resend_that_is_turned_away_or_called_off_proves_nothing() {
    let mut refused = one_step_at_deduping_agent("retry: 3");
    refused
        .observe(0, in_doubt())
        .run_to_next_timer()
        .observe(0, Observation::Refused("401".into()));
    assert_eq!(refused.duty(0), Some(Duty::Seek));
    refused.run_to_next_timer();
    assert_eq!(refused.outcomes(), ["unknown"]);
    assert_eq!(refused.last_attempt(0).number, 1);

    let mut canceled = one_step_at_deduping_agent("");
    canceled.observe(0, in_doubt()).cancel();
    assert_eq!(
        canceled.duty(0),
        Some(Duty::Seek),
        "nothing is sent after the decision to stop"
    );
    canceled.run_to_next_timer();
    assert_eq!(canceled.report()["unresolved"][0]["outcome"], "unknown");
}

#[test]
fn an_idempotent_step_goes_on_at_once_and_the_earlier_attempt_is_still_canceled() {
    let mut task = one_step("idempotent: true");
    let earlier = task.last_attempt(0);
    task.observe(0, in_doubt())
        .run_to_next_timer()
        .observe(0, completed(json!(2)));
    assert_eq!(task.result(), json!({"s": 2}));
    assert!(!task.state.settled);
    assert_eq!(task.state.duties().of_attempt(earlier), Some(Duty::Seek));
    task.decide(vec![Input::Observed(earlier, acknowledged())]);
    assert_eq!(task.state.duties().of_attempt(earlier), stop());
}

#[test]
fn a_cancel_keeps_an_open_send_open_and_goes_on_looking_when_it_is_cut() {
    let mut task = one_step("");
    task.cancel().observe(0, cannot_seek());
    assert_eq!(task.duty(0), Some(Duty::Listen));
    task.observe(0, in_doubt());
    assert_eq!(task.duty(0), Some(Duty::Seek));
    let report = task.observe(0, cannot_seek()).report();
    assert_eq!(report["counts"], json!({"unknown": 1}));
    assert_eq!(report["exceptions"][0]["cancel"], json!("unconfirmed"));
}

#[test]
fn a_child_that_was_running_at_a_resolution_is_told_apart_from_one_that_was_waiting() {
    let mut task = one_step("on_unknown: escalate, for_each: [1, 2, 3]");
    for child in [0, 1] {
        task.observe(child, in_doubt())
            .observe(child, cannot_seek());
    }
    let happened = Input::Resolve(task.last_attempt(0), Resolution::Happened(json!(1)), None);
    task.sleep(1).decide(vec![happened]).sleep(1);
    task.observe(2, in_doubt()).observe(2, cannot_seek());

    let resolutions = task.state.resolutions();
    assert!(resolutions.is_resolvable(task.last_attempt(2)));
    assert!(!resolutions.may_follow_a_resolution(ChildNo(2)));
    assert!(resolutions.came_to_wait_after_a_resolution(ChildNo(2)));
    assert!(!resolutions.came_to_wait_after_a_resolution(ChildNo(1)));
}

#[test]
fn a_redrive_knows_of_a_resolution_anywhere_earlier_in_its_chain() {
    let mut first = one_step("");
    first.observe(0, in_doubt()).observe(0, cannot_seek());
    assert!(!first.redrive().state.redrive().follows_resolution());

    let resolve = Input::Resolve(first.last_attempt(0), Resolution::DidNotHappen, None);
    first.decide(vec![resolve]);
    assert!(!first.state.redrive().follows_resolution());
    let mut second = first.redrive();
    assert!(second.state.redrive().follows_resolution());
    second.observe(0, in_doubt()).observe(0, cannot_seek());
    assert!(second.redrive().state.redrive().follows_resolution());
}

/// A task whose only attempt has waited an hour for an operator, across a restart.
fn escalated() -> TestTask {
    let mut task = one_step("on_unknown: escalate, deadline: 1m, check: '${{ result > 0 }}'");
    task.observe(0, in_doubt()).run_to_next_timer();
    assert!(
        task.state.only_waits_for_a_person() && task.state.stage().into_str() == "input_required"
    );
    task.sleep(3600);
    task.claim();
    task
}

#[test]
fn an_operators_result_is_checked_like_any_other_and_counts_once() {
    let mut task = escalated();
    let happened = |result| {
        Input::Resolve(
            AttemptId {
                child: ChildNo(0),
                number: 1,
            },
            Resolution::Happened(result),
            None,
        )
    };
    assert!(
        task.decide(vec![happened(json!("x")), happened(json!(0))])
            .state
            .is_waiting()
    );
    task.decide(vec![happened(json!(5)), happened(json!(6))]);
    assert_eq!(task.result(), json!({"s": 5}));
    assert_eq!(task.report()["unresolved"], json!([]));
    assert_eq!(task.report()["questions"], json!([]));
}

#[test]
fn work_that_did_not_happen_is_sent_again_with_its_time_restored() {
    let mut task = escalated();
    let resolution = Input::Resolve(task.last_attempt(0), Resolution::DidNotHappen, None);
    task.decide(vec![resolution.clone(), resolution]);
    assert_eq!(task.last_attempt(0).number, 2);
    assert_eq!(
        task.state.next_timer(),
        Some(task.now + Duration::from_secs(60))
    );
    assert_eq!(task.report()["unresolved"], json!([]));
}

#[test]
fn the_tasks_deadline_ends_the_wait_and_leaves_the_work_unresolved() {
    let report = escalated().run_to_next_timer().report();
    assert_eq!(report["reason"], json!("deadline"));
    assert_eq!(report["counts"], json!({"unknown": 1}));
    assert_eq!(report["settled"], json!(true));
    assert_eq!(report["unresolved"][0]["outcome"], "unknown");
}
