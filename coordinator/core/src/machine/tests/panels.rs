use super::*;

/// A step `s` with these keys, whose result and votes are the output.
fn panel(keys: &str) -> Rig {
    Rig::new(&format!(
        "steps: {{ s: {{ expect: any, {keys} }} }}\noutput: ['${{{{ steps.s.result }}}}', '${{{{ steps.s.votes }}}}']"
    ))
}

fn agents(rig: &Rig) -> Vec<&str> {
    rig.state
        .children
        .iter()
        .map(|child| child.agent.as_str())
        .collect()
}

#[test]
fn first_falls_to_the_next_agent_only_after_work_that_has_ended() {
    let mut rig = panel("agent: [a, b, c]");
    assert_eq!(agents(&rig), ["a"]);
    rig.see(0, failed()).see(1, completed(json!(2)));
    assert_eq!(
        (rig.result(), rig.state.is_complete(), agents(&rig)),
        (json!([2, null]), true, vec!["a", "b"])
    );

    for (keys, started) in [("", 1), (", idempotent: true", 2)] {
        let mut slow = panel(&format!("agent: [a, b], timeout: 1s{keys}"));
        assert_eq!(
            slow.see(0, acknowledged()).tick().state.children.len(),
            started
        );
    }
    let mut cut = panel("agent: [a, b]");
    assert_eq!(
        (
            cut.see(0, doubt()).tick().report()["reason"].take(),
            agents(&cut)
        ),
        (json!("unknown_outcome"), vec!["a"])
    );
}

#[test]
fn a_hedge_starts_the_next_agent_on_time_and_cancels_the_losers() {
    let mut rig = panel("agent: [a, b, c], hedge: 2s, idempotent: true");
    let began = rig.now;
    rig.see(0, acknowledged()).take(vec![Input::Claim]).tick();
    assert_eq!(
        (agents(&rig), rig.now.since(began).as_secs()),
        (vec!["a", "b"], 2)
    );
    assert_eq!(
        rig.see(1, completed(json!(2))).outcomes(),
        ["canceled", "accepted"]
    );
    assert_eq!(
        (rig.duty(0), rig.state.pending.alarms.len()),
        (Some(Duty::Stop("r".into())), 0)
    );

    let mut race = panel("agent: [a, b, c], hedge: 0s, idempotent: true");
    assert_eq!(
        race.see(2, failed())
            .see(1, failed())
            .see(0, completed(json!(1)))
            .result()[0],
        1
    );
}

#[test]
fn collect_and_merge_give_the_same_whatever_order_answers_come_in() {
    let answers = [
        completed(json!({"x": 1, "same": 0})),
        failed(),
        completed(json!({"same": 0.0, "y": 2})),
    ];
    for order in [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ] {
        let after = |keys: &str| {
            let mut rig = panel(&format!("agent: [a, b, c], {keys}"));
            order
                .into_iter()
                .for_each(|child| _ = rig.see(child, answers[child].clone()));
            (rig.result()[0].to_string(), rig.report()["reason"].take())
        };
        assert_eq!(
            after("combine: collect, quorum: 1").0,
            r#"[{"x":1,"same":0},{"same":0,"y":2}]"#
        );
        assert_eq!(
            after("combine: merge, quorum: 2").0,
            r#"{"x":1,"same":0,"y":2}"#
        );
        assert_eq!(after("combine: collect").1, "step_failed");
    }
}

#[test]
fn a_merge_that_differs_is_a_conflict_with_each_sides_value() {
    let mut rig = panel("agent: [a, b, c], combine: merge, quorum: 2");
    let report = rig
        .see(0, completed(json!({"n": 1, "k": 0})))
        .see(1, completed(json!([])))
        .see(2, completed(json!({"n": 2})))
        .report();
    let sides = json!([{"value": 1, "agents": ["a"]}, {"value": 2, "agents": ["c"]}]);
    assert_eq!(
        (&report["reason"], &report["conflicts"]),
        (
            &json!("conflict"),
            &json!([{"step": "s", "index": null, "key": "n", "sides": sides}])
        )
    );
    assert_eq!(rig.outcomes(), ["accepted", "invalid", "accepted"]);
}

#[test]
fn a_vote_is_decided_early_on_by_and_keeps_the_dissent() {
    let vote = || panel("agent: [a, b, c], combine: vote, by: '${{ result.label }}'");
    let say = |label: &str, why: &str| completed(json!({"label": label, "why": why}));
    let mut early = vote();
    early.see(2, say("yes", "c")).see(1, say("yes", "b"));
    assert_eq!(
        early.result(),
        json!([{"label": "yes", "why": "b"}, [{"value": "yes", "agents": ["b", "c"]}]])
    );
    assert_eq!(early.outcomes()[0], "canceled");

    let mut split = vote();
    split
        .see(0, say("no", "a"))
        .see(1, say("yes", "b"))
        .see(2, say("yes", "c"));
    assert_eq!(
        (
            split.state.is_complete(),
            &split.report()["conflicts"][0]["sides"][0]
        ),
        (true, &json!({"value": "no", "agents": ["a"]}))
    );

    let mut hung = vote();
    hung.see(0, say("no", "a"))
        .see(1, completed(json!({})))
        .see(2, say("yes", "c"));
    assert_eq!(
        (hung.outcomes()[1], &hung.report()["reason"]),
        ("invalid", &json!("conflict"))
    );
}

#[test]
fn agents_are_found_by_skill_or_chosen_among_those_allowed() {
    assert_eq!(agents(&panel("skill: k, combine: collect")), ["b", "c"]);
    assert_eq!(
        agents(&panel(
            "agent: '${{ item }}', among: [a, c], for_each: [c, [a, c]], combine: collect"
        )),
        ["c", "a", "c"]
    );
    let outside = panel("agent: '${{ item }}', among: [a, c], for_each: [b]");
    assert_eq!(
        (&outside.report()["reason"], agents(&outside).len()),
        (&json!("expression"), 0)
    );
}

#[test]
fn the_same_agent_twice_is_two_children_and_concurrency_counts_slots() {
    let mut rig =
        panel("agent: [a, a], combine: collect, for_each: [1, 2], concurrency: 1, require: any");
    assert_ne!(rig.sent(0).message_id, rig.sent(1).message_id);
    assert_eq!(
        rig.see(0, failed()).outcomes(),
        ["failed", "canceled", "working", "working"]
    );
    assert_eq!(
        rig.see(3, completed(json!(4)))
            .see(2, completed(json!(3)))
            .result()[0],
        json!([[3, 4]])
    );
}
