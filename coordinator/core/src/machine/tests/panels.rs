//! Slots that have several agents.

use super::*;

/// A step `s` with these keys, whose result and votes are the output.
fn panel(keys: &str) -> TestTask {
    TestTask::new(&format!(
        "steps: {{ s: {{ expect: any, {keys} }} }}\n\
         output: ['${{{{ steps.s.result }}}}', '${{{{ steps.s.votes }}}}']"
    ))
}

#[test]
fn first_falls_to_the_next_agent_only_after_work_that_has_ended() {
    let mut task = panel("agent: [a, b, c]");
    assert_eq!(task.agents(), ["a"]);
    task.observe(0, failed()).observe(1, completed(json!(2)));
    assert_eq!(task.result(), json!([2, null]));
    assert!(task.state.is_complete());
    assert_eq!(task.agents(), ["a", "b"]);

    for (keys, started) in [("", 1), (", idempotent: true", 2)] {
        let mut slow = panel(&format!("agent: [a, b], timeout: 1s{keys}"));
        slow.observe(0, acknowledged()).run_to_next_timer();
        assert_eq!(slow.state.children.len(), started);
    }
    let mut cut = panel("agent: [a, b]");
    cut.observe(0, in_doubt()).run_to_next_timer();
    assert_eq!(cut.report()["reason"], json!("unknown_outcome"));
    assert_eq!(cut.agents(), ["a"]);
}

#[test]
fn a_hedge_starts_the_next_agent_on_time_and_cancels_the_losers() {
    let mut task = panel("agent: [a, b, c], hedge: 2s, idempotent: true");
    let began = task.now;
    task.observe(0, acknowledged()).claim().run_to_next_timer();
    assert_eq!(task.agents(), ["a", "b"]);
    assert_eq!(task.now.since(began).as_secs(), 2);
    task.observe(1, completed(json!(2)));
    assert_eq!(task.outcomes(), ["canceled", "accepted"]);
    assert_eq!(task.duty(0), stop());
    assert_eq!(task.state.pending.alarms.len(), 0);

    let mut race = panel("agent: [a, b, c], hedge: 0s, idempotent: true");
    race.observe(2, failed())
        .observe(1, failed())
        .observe(0, completed(json!(1)));
    assert_eq!(race.result()[0], 1);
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
        let run_with = |keys: &str| {
            let mut task = panel(&format!("agent: [a, b, c], {keys}"));
            for child in order {
                task.observe(child, answers[child].clone());
            }
            task
        };
        assert_eq!(
            run_with("combine: collect, quorum: 1").result()[0].to_string(),
            r#"[{"x":1,"same":0},{"same":0,"y":2}]"#
        );
        assert_eq!(
            run_with("combine: merge, quorum: 2").result()[0].to_string(),
            r#"{"x":1,"same":0,"y":2}"#
        );
        assert_eq!(
            run_with("combine: collect").report()["reason"],
            "step_failed"
        );
    }
}

#[test]
fn a_merge_that_differs_is_a_conflict_with_each_sides_value() {
    let mut task = panel("agent: [a, b, c], combine: merge, quorum: 2");
    let report = task
        .observe(0, completed(json!({"n": 1, "k": 0})))
        .observe(1, completed(json!([])))
        .observe(2, completed(json!({"n": 2})))
        .report();
    let sides = json!([{"value": 1, "agents": ["a"]}, {"value": 2, "agents": ["c"]}]);
    assert_eq!(report["reason"], json!("conflict"));
    assert_eq!(
        report["conflicts"],
        json!([{"step": "s", "index": null, "key": "n", "sides": sides}])
    );
    assert_eq!(task.outcomes(), ["accepted", "invalid", "accepted"]);
}

#[test]
fn a_vote_is_decided_early_on_by_and_keeps_the_dissent() {
    let vote = || panel("agent: [a, b, c], combine: vote, by: '${{ result.label }}'");
    let ballot = |label: &str, why: &str| completed(json!({"label": label, "why": why}));
    let mut early = vote();
    early
        .observe(2, ballot("yes", "c"))
        .observe(1, ballot("yes", "b"));
    assert_eq!(
        early.result(),
        json!([{"label": "yes", "why": "b"}, [{"value": "yes", "agents": ["b", "c"]}]])
    );
    assert_eq!(early.outcomes()[0], "canceled");

    let mut split = vote();
    split
        .observe(0, ballot("no", "a"))
        .observe(1, ballot("yes", "b"))
        .observe(2, ballot("yes", "c"));
    assert!(split.state.is_complete());
    assert_eq!(
        split.report()["conflicts"][0]["sides"][0],
        json!({"value": "no", "agents": ["a"]})
    );

    let mut hung = vote();
    hung.observe(0, ballot("no", "a"))
        .observe(1, completed(json!({})))
        .observe(2, ballot("yes", "c"));
    assert_eq!(hung.outcomes()[1], "invalid");
    assert_eq!(hung.report()["reason"], json!("conflict"));
}

#[test]
fn agents_are_found_by_skill_or_chosen_among_those_allowed() {
    assert_eq!(panel("skill: k, combine: collect").agents(), ["b", "c"]);
    assert_eq!(
        panel("agent: '${{ item }}', among: [a, c], for_each: [c, [a, c]], combine: collect")
            .agents(),
        ["c", "a", "c"]
    );
    let outside = panel("agent: '${{ item }}', among: [a, c], for_each: [b]");
    assert_eq!(outside.report()["reason"], json!("expression"));
    assert_eq!(outside.agents().len(), 0);
}

#[test]
fn the_same_agent_twice_is_two_children_and_concurrency_counts_slots() {
    let mut task =
        panel("agent: [a, a], combine: collect, for_each: [1, 2], concurrency: 1, require: any");
    assert_ne!(
        task.sent_message(0).message_id,
        task.sent_message(1).message_id
    );
    task.observe(0, failed());
    assert_eq!(
        task.outcomes(),
        ["failed", "canceled", "working", "working"]
    );
    task.observe(3, completed(json!(4)))
        .observe(2, completed(json!(3)));
    assert_eq!(task.result()[0], json!([[3, 4]]));
}
