use super::*;
use a2a_types::{COORDINATION_URI, Coordination};
use std::time::Duration;

/// How many attempts a child makes when every one of them goes this way.
fn attempts(keys: &str, go_wrong: fn(&mut Rig)) -> (usize, &'static str) {
    let mut rig = one_step(keys);
    while rig.state.ending.is_none() {
        if rig.duty(0) == Some(Duty::Send(0)) {
            go_wrong(&mut rig)
        } else {
            _ = rig.tick()
        }
    }
    (rig.latest(0).number, rig.outcomes()[0])
}

#[test]
fn work_is_repeated_only_with_the_plans_consent() {
    let fails: fn(&mut Rig) = |rig| _ = rig.see(0, failed());
    let is_invalid: fn(&mut Rig) = |rig| _ = rig.see(0, completed(json!("x")));
    let times_out: fn(&mut Rig) = |rig| _ = rig.see(0, acknowledged()).tick();
    let is_cut: fn(&mut Rig) = |rig| _ = rig.see(0, doubt());
    let is_garbled: fn(&mut Rig) = |rig| _ = rig.see(0, Observation::Unreadable("html".into()));
    let is_forgotten: fn(&mut Rig) = |rig| {
        rig.see(0, acknowledged()).see(0, Observation::Missing);
        assert_eq!(
            rig.duty(0),
            Some(Duty::Follow("r".into())),
            "an early `not found` is not believed"
        );
        rig.now = rig.now + Duration::from_secs(3);
        rig.see(0, Observation::Missing);
    };
    // For each fault: attempts with neither key, with `retry: 2`, with `idempotent`, and with both.
    let cases = [
        (fails, "failed", [1, 3, 1, 3]),
        (is_invalid, "invalid", [1, 3, 1, 3]),
        (times_out, "timed_out", [1, 1, 1, 3]),
        (is_garbled, "invalid", [1, 1, 1, 3]),
        (is_forgotten, "lost", [1, 1, 4, 6]),
        (is_cut, "unknown", [1, 1, 4, 6]),
    ];
    for (fault, outcome, counts) in cases {
        let made = [
            "",
            "retry: 2",
            "idempotent: true",
            "retry: 2, idempotent: true",
        ]
        .map(|keys| attempts(&format!("timeout: 1m, {keys}"), fault));
        assert_eq!(made, counts.map(|count| (count, outcome)));
    }
}

/// They are not stored, so a release that derived others would send an open task's work again as new.
#[test]
fn derived_ids_never_change() {
    let mut rig = one_step("");
    for (format, ids) in [
        (
            1,
            "5ff143b8-8c3e-8c4f-8877-df62d8ce0cc3 e1d95e07-d5af-8bde-9d96-fec7476b7e50 f80b8927-2fe7-8579-9932-955a6addcd0d",
        ),
        (
            2,
            "3533335b-018f-81aa-a04a-9fcc0b72538b bf6214b8-1dad-8efd-99a7-f8b610f4f7e4 eb01a226-822d-8d6d-afc5-aa7cedce3be3",
        ),
    ] {
        rig.state.format = format;
        let sent = rig.sent(0);
        let key = Coordination::of(&sent)
            .unwrap()
            .unwrap()
            .idempotency_key
            .unwrap();
        assert_eq!(
            format!("{} {} {key}", sent.message_id, sent.context_id.unwrap()),
            ids
        );
        assert_eq!(
            format!("{:x}", rig.state.span_of_attempt(rig.latest(0))),
            "46180ea24393429e"
        );
    }
}

#[test]
fn a_retry_keeps_the_key_changes_the_message_id_and_sees_the_last_error() {
    let mut rig = one_step("retry: 1, timeout: 10s, send: '${{ attempt }}'");
    let first = rig.sent(0);
    let second = rig.see(0, failed()).tick().sent(0);
    let [before, after] =
        [&first, &second].map(|message| Coordination::of(message).unwrap().unwrap());
    assert_eq!(
        second.data(),
        Some(&json!({"number": 2, "last_error": "no"}))
    );
    assert_eq!(
        (&after.idempotency_key, &after.child_id, after.attempt),
        (&before.idempotency_key, &before.child_id, 2)
    );
    assert_ne!(first.message_id, second.message_id);
    assert_eq!(
        after.deadline,
        Some((rig.now + Duration::from_secs(10)).timestamp())
    );
}

#[test]
fn a_send_that_did_not_start_goes_again_unchanged_and_survives_a_crash() {
    let busy = |seconds| Observation::NotStarted {
        detail: "busy".into(),
        obstacle: Obstacle::Other(Duration::from_secs(seconds)),
    };
    let mut rig = one_step("");
    let (first, began) = (rig.sent(0), rig.now);
    assert_eq!(rig.see(0, busy(7)).take(vec![Input::Claim]).duty(0), None);
    assert_eq!(
        (rig.tick().sent(0), rig.now.since(began).as_secs()),
        (first, 7)
    );
    for _ in 0..3 {
        rig.see(0, busy(0)).tick();
    }
    assert_eq!(rig.see(0, busy(0)).outcomes(), ["failed"]);
    assert_eq!(
        (&rig.report()["settled"], &rig.report()["unresolved"]),
        (&json!(true), &json!([]))
    );
}

#[test]
fn retry_after_holds_from_one_attempt_to_the_next() {
    let mut rig = one_step("on_unavailable: fail, retry: 1");
    let began = rig.now;
    rig.see(
        0,
        Observation::NotStarted {
            detail: "busy".into(),
            obstacle: Obstacle::Busy(Duration::from_secs(60)),
        },
    )
    .tick();
    assert_eq!(
        (rig.latest(0).number, rig.now.since(began).as_secs()),
        (2, 60)
    );
}

#[test]
fn a_child_that_never_appears_is_unknown_but_its_slot_keeps_what_it_was_told() {
    let mut rig = Rig::new(
        "steps:
  s: { agent: a, expect: any, for_each: [1, 2], require: any, timeout: 1s }
  later: { agent: a, expect: any, needs: s }
output: ${{ steps.s.items[1].outcome }}",
    );
    rig.see(0, completed(json!(1)))
        .tick()
        .tick()
        .see(2, completed(json!(1)));
    assert_eq!(
        (rig.result(), &rig.report()["counts"]),
        (json!("timed_out"), &json!({"accepted": 2, "unknown": 1}))
    );
}

#[test]
fn after_a_crash_a_named_child_is_followed_and_an_unnamed_one_is_unresolved() {
    let mut rig = one_step("for_each: [1, 2], require: any");
    rig.see(0, acknowledged()).take(vec![Input::Claim]);
    assert_eq!(
        (rig.duty(0), rig.duty(1)),
        (Some(Duty::Follow("r".into())), Some(Duty::Seek))
    );
    rig.see(1, cannot_seek());
    assert_eq!(rig.see(0, completed(json!(5))).result(), json!({"s": [5]}));
    assert_eq!(rig.report()["unresolved"][0]["index"], 1);
}

#[test]
fn a_cancel_records_who_confirmed_who_refused_and_who_never_answered() {
    let mut rig = one_step("for_each: [0, 1, 2, 3, 4, 5]");
    (0..4).for_each(|child| _ = rig.see(child, acknowledged()));
    rig.cancel();
    assert_eq!(
        (rig.state.stage().into_str(), rig.state.settled),
        ("canceled", false)
    );
    assert_eq!(
        (rig.duty(0), rig.duty(4)),
        (Some(Duty::Stop("r".into())), Some(Duty::Listen))
    );

    let stopped = || Observation::Finished(None, Finish::Canceled);
    rig.see(0, stopped())
        .see(1, Observation::CancelRefused("no".into()));
    rig.see(2, Observation::CancelTaken)
        .see(2, completed(json!(1)));
    assert_eq!(
        rig.see(4, acknowledged()).duty(4),
        Some(Duty::Stop("r".into())),
        "whatever appears is canceled"
    );
    let began = rig.now;
    let report = rig.see(4, stopped()).tick().report();

    assert_eq!(
        (rig.now.since(began).as_secs(), &report["settled"]),
        (30, &json!(true))
    );
    assert_eq!(report["counts"], json!({"canceled": 5, "unknown": 1}));
    let column = |list: &str, key: &str| {
        json!(
            report[list]
                .as_array()
                .unwrap()
                .iter()
                .map(|row| &row[key])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(
        column("exceptions", "cancel"),
        json!([
            "confirmed",
            "refused",
            "unconfirmed",
            "unconfirmed",
            "confirmed",
            "unconfirmed"
        ])
    );
    assert_eq!(column("unresolved", "index"), json!([1, 3, 5]));
    assert_eq!(rig.state.children[2].late, 1);
}

#[test]
fn a_cancel_that_a_crash_kept_from_going_out_still_goes_out() {
    let mut rig = one_step("");
    rig.see(0, acknowledged()).cancel();
    rig.now = rig.now + Duration::from_secs(3600);
    assert_eq!(
        rig.take(vec![Input::Claim]).duty(0),
        Some(Duty::Stop("r".into()))
    );
}

#[test]
fn late_and_repeated_answers_change_no_result() {
    let mut rig = one_step("for_each: [0, 1], require: any, timeout: 1s");
    rig.see(0, completed(json!(1)))
        .see(0, completed(json!(2)))
        .see(1, acknowledged())
        .tick()
        .see(1, completed(json!(3)));
    assert_eq!(rig.result(), json!({"s": [1]}));
    assert_eq!(
        (rig.state.children[0].duplicates, rig.state.children[1].late),
        (1, 1)
    );
}

#[test]
fn permission_is_checked_before_each_attempt() {
    let mut rig = one_step("retry: 5");
    rig.see(0, failed()).barred = true;
    assert_eq!(
        (rig.tick().outcomes(), rig.latest(0).number),
        (vec!["failed"], 1)
    );
    assert_eq!(rig.report()["exceptions"][0]["detail"], "disabled");
}

#[test]
fn a_parents_block_caps_the_deadline_and_the_depth() {
    let yaml = "steps: { s: { agent: a, expect: any } }";
    let from_parent = |depth: f64| {
        let mut message = Message::user(vec![Part::text("go")]);
        let block = json!({"rootTaskId": "root", "depth": depth, "deadline": Moment(1_005_000).timestamp()});
        message.metadata.insert(COORDINATION_URI.into(), block);
        message
    };
    let mut rig = Rig::asked(yaml, from_parent(8.0));
    let block = Coordination::of(&rig.sent(0)).unwrap().unwrap();
    assert_eq!((block.root_task_id, block.depth), (Some("root".into()), 9));
    assert_eq!(
        (rig.tick().outcomes(), rig.now, &rig.report()["reason"]),
        (vec!["timed_out"], Moment(1_005_000), &json!("deadline"))
    );
    assert!(
        Request::admit(from_parent(9.0), &plan(yaml).root)
            .unwrap_err()
            .message
            .contains("in a loop")
    );
}
