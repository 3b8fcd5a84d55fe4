use super::*;
use std::time::Duration;

fn deduping(keys: &str) -> Rig {
    Rig::with_manner(
        &step_plan(keys),
        Message::user(vec![Part::text("go")]),
        AgentCapabilities {
            dedupes: true,
            ..AgentCapabilities::default()
        },
    )
}

#[test]
fn a_task_that_is_found_is_adopted_and_nothing_is_sent_again() {
    let mut rig = one_step("retry: 3");
    assert_eq!(rig.see(0, doubt()).duty(0), Some(Duty::Seek));
    assert_eq!(
        rig.take(vec![Input::Claim]).see(0, acknowledged()).duty(0),
        Some(Duty::Follow("r".into()))
    );
    assert_eq!(
        (
            rig.see(0, completed(json!(1))).result(),
            rig.latest(0).number
        ),
        (json!({"s": 1}), 1)
    );
}

#[test]
fn the_search_lasts_to_the_deadline_unless_the_agent_cannot_list_or_would_have_listed_the_task() {
    let mut rig = one_step("");
    let began = rig.now;
    assert_eq!(
        (
            rig.see(0, doubt()).tick().outcomes(),
            rig.now.since(began).as_secs()
        ),
        (vec!["unknown"], 900)
    );
    assert_eq!(
        one_step("")
            .see(0, doubt())
            .see(0, Observation::NotFound)
            .outcomes(),
        ["unknown"]
    );
    assert_eq!(
        one_step("").see(0, doubt()).see(0, cannot_seek()).report()["reason"],
        "unknown_outcome"
    );

    let mut short = one_step("timeout: 1s");
    assert_eq!(short.see(0, doubt()).tick().outcomes(), ["unknown"]);
    assert_eq!(
        short.see(0, acknowledged()).duty(0),
        Some(Duty::Stop("r".into())),
        "what turns up too late is canceled"
    );
}

#[test]
fn each_attempt_has_a_context_of_its_own_until_the_agent_refuses_one() {
    let mut rig = one_step("retry: 1");
    let first = rig.sent(0);
    let second = rig.see(0, failed()).tick().sent(0);
    assert!(first.context_id.is_some() && first.context_id != second.context_id);
    rig.see(0, Observation::ContextRefused("no".into()));
    assert_eq!(
        (rig.duty(0), rig.sent(0)),
        (
            Some(Duty::Send(1)),
            Message {
                context_id: None,
                ..second
            }
        )
    );
}

#[test]
fn only_an_agent_that_dedupes_gets_the_same_message_again() {
    let mut rig = deduping("");
    let first = rig.sent(0);
    assert_eq!(
        (rig.see(0, doubt()).tick().duty(0), rig.sent(0)),
        (Some(Duty::Send(1)), first)
    );
    assert_eq!(
        rig.take(vec![Input::Claim]).tick().duty(0),
        Some(Duty::Send(2))
    );
}

#[test]
fn a_resend_that_is_turned_away_or_called_off_proves_nothing() {
    let mut refused = deduping("retry: 3");
    assert_eq!(
        refused
            .see(0, doubt())
            .tick()
            .see(0, Observation::Refused("401".into()))
            .duty(0),
        Some(Duty::Seek)
    );
    assert_eq!(
        (refused.tick().outcomes(), refused.latest(0).number),
        (vec!["unknown"], 1)
    );

    let mut canceled = deduping("");
    assert_eq!(
        canceled.see(0, doubt()).cancel().duty(0),
        Some(Duty::Seek),
        "nothing is sent after the decision to stop"
    );
    assert_eq!(
        canceled.tick().report()["unresolved"][0]["outcome"],
        "unknown"
    );
}

#[test]
fn an_idempotent_step_goes_on_at_once_and_the_earlier_attempt_is_still_canceled() {
    let mut rig = one_step("idempotent: true");
    let earlier = rig.latest(0);
    rig.see(0, doubt()).tick().see(0, completed(json!(2)));
    assert_eq!(
        (rig.result(), rig.state.settled, rig.state.duty(earlier)),
        (json!({"s": 2}), false, Some(Duty::Seek))
    );
    assert_eq!(
        rig.take(vec![Input::Seen(earlier, acknowledged())])
            .state
            .duty(earlier),
        Some(Duty::Stop("r".into()))
    );
}

#[test]
fn a_cancel_keeps_an_open_send_open_and_goes_on_looking_when_it_is_cut() {
    let mut rig = one_step("");
    assert_eq!(
        rig.cancel().see(0, cannot_seek()).duty(0),
        Some(Duty::Listen)
    );
    assert_eq!(rig.see(0, doubt()).duty(0), Some(Duty::Seek));
    let report = rig.see(0, cannot_seek()).report();
    assert_eq!(
        (&report["counts"], &report["exceptions"][0]["cancel"]),
        (&json!({"unknown": 1}), &json!("unconfirmed"))
    );
}

fn escalated() -> Rig {
    let mut rig = one_step("on_unknown: escalate, deadline: 1m, check: '${{ result > 0 }}'");
    rig.see(0, doubt()).tick();
    assert!(rig.state.is_parked() && rig.state.stage().into_str() == "input_required");
    rig.now = rig.now + Duration::from_secs(3600);
    rig.take(vec![Input::Claim]);
    rig
}

#[test]
fn an_operators_result_is_checked_like_any_other_and_counts_once() {
    let mut rig = escalated();
    let say = |result| {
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
        rig.take(vec![say(json!("x")), say(json!(0))])
            .state
            .is_waiting()
    );
    assert_eq!(
        rig.take(vec![say(json!(5)), say(json!(6))]).result(),
        json!({"s": 5})
    );
    assert_eq!(
        (&rig.report()["unresolved"], &rig.report()["questions"]),
        (&json!([]), &json!([]))
    );
}

#[test]
fn work_that_did_not_happen_is_sent_again_with_its_time_restored() {
    let mut rig = escalated();
    let word = Input::Resolve(rig.latest(0), Resolution::DidNotHappen, None);
    rig.take(vec![word.clone(), word]);
    assert_eq!(
        (rig.latest(0).number, rig.state.next_timer()),
        (2, Some(rig.now + Duration::from_secs(60)))
    );
    assert_eq!(rig.report()["unresolved"], json!([]));
}

#[test]
fn the_tasks_deadline_ends_the_wait_and_leaves_the_work_unresolved() {
    let report = escalated().tick().report();
    assert_eq!(
        (&report["reason"], &report["counts"], &report["settled"]),
        (&json!("deadline"), &json!({"unknown": 1}), &json!(true))
    );
    assert_eq!(report["unresolved"][0]["outcome"], "unknown");
}
