use super::*;
use a2a_types::Coordination;
use std::time::Duration;

fn refused() -> Observation {
    Observation::NotStarted {
        detail: "refused".into(),
        obstacle: Obstacle::Unreachable,
    }
}

fn gateway() -> Observation {
    Observation::Outage("HTTP 502".into())
}

fn silence() -> Observation {
    Observation::Silent(Some("refused".into()))
}

impl Rig {
    fn hold(&mut self, agent: &'static str, cause: WaitCause) -> &mut Self {
        self.held.insert(agent, cause);
        self.take(vec![Input::AgentsChanged])
    }

    fn release(&mut self, agent: &str) -> &mut Self {
        self.held.remove(agent);
        self.take(vec![Input::AgentsChanged])
    }

    /// Lets time pass, with no decision.
    fn sleep(&mut self, seconds: u64) -> &mut Self {
        self.now = self.now + Duration::from_secs(seconds);
        self
    }

    /// Since the task began, in whole seconds.
    fn age(&self) -> u64 {
        self.now.since(self.state.created).as_secs()
    }

    /// The child's agent refuses it, and is then found to be down.
    fn go_down(&mut self, child: usize, agent: &'static str) -> &mut Self {
        self.see(child, refused())
            .hold(agent, WaitCause::Down)
            .tick()
    }

    fn agents(&self) -> Vec<&str> {
        self.state
            .children
            .iter()
            .map(|child| child.agent.as_str())
            .collect()
    }
}

#[test]
fn a_refused_send_waits_without_events_or_retries_and_then_has_its_whole_timeout() {
    let mut rig = one_step("timeout: 5s");
    let events = rig.go_down(0, "a").events.len();
    let wait = rig.sleep(600).take(vec![Input::AgentsChanged]).report()["waitingFor"][0].clone();
    let deadline = (rig.state.created + Duration::from_secs(900)).timestamp();
    assert_eq!(
        (&wait["cause"], &wait["until"], rig.events.len()),
        (&json!("down"), &json!(deadline), events)
    );

    let block = Coordination::of(&rig.release("a").sent(0))
        .unwrap()
        .unwrap();
    assert_eq!(
        (block.attempt, block.deadline),
        (1, Some((rig.now + Duration::from_secs(5)).timestamp()))
    );
    assert_eq!(rig.see(0, completed(json!(1))).result(), json!({"s": 1}));
}

#[test]
fn the_wait_ends_at_the_childs_deadline_whether_or_not_it_was_ever_sent() {
    let mut rig =
        one_step("for_each: [0, 1, 2], concurrency: 2, require: any, deadline: 1m, retry: 3");
    rig.go_down(0, "a").see(1, completed(json!(1)));
    assert_eq!(
        (rig.tick().tick().outcomes(), rig.age()),
        (vec!["failed", "accepted", "failed"], 60)
    );
    let report = rig.report();
    assert_eq!(
        (
            rig.latest(0).number,
            rig.latest(2).number,
            &report["unresolved"]
        ),
        (1, 0, &json!([]))
    );
    assert!(
        report["exceptions"][1]["detail"]
            .as_str()
            .unwrap()
            .contains("deadline of 1m: it is down")
    );
}

#[test]
fn a_busy_agent_is_tried_up_to_the_deadline() {
    let mut rig = one_step("deadline: 1m");
    while rig.state.ending.is_none() {
        let busy = Observation::NotStarted {
            detail: "429".into(),
            obstacle: Obstacle::Busy(Duration::ZERO),
        };
        if rig.duty(0).is_some() {
            rig.see(0, busy)
        } else {
            rig.tick()
        };
    }
    assert_eq!(
        (rig.outcomes(), rig.latest(0).number, rig.age()),
        (vec!["failed"], 1, 59)
    );
}

#[test]
fn a_step_in_a_hurry_fails_at_once() {
    assert_eq!(
        one_step("on_unavailable: fail")
            .see(0, refused())
            .outcomes(),
        ["failed"]
    );
    let mut rig = one_step("on_unavailable: fail, retry: 5");
    assert_eq!(
        (rig.go_down(0, "a").outcomes(), rig.age()),
        (vec!["failed"], 0)
    );
}

#[test]
fn a_substitute_takes_over_at_once_and_the_slot_goes_back_to_whoever_returns_first() {
    let mut rig = Rig::new("steps: { s: { agent: [a, b], expect: any, retry: 3 } }");
    assert_eq!(
        rig.see(0, refused()).hold("a", WaitCause::Down).agents(),
        ["a", "b"]
    );
    assert_eq!(
        rig.go_down(1, "b").sleep(60).release("a").agents(),
        ["a", "b", "a"]
    );
    assert_eq!(rig.see(2, completed(json!(1))).result(), json!({"s": 1}));

    let mut rig = Rig::new("steps: { s: { agent: [a, b], expect: any } }");
    assert_eq!(
        rig.hold("b", WaitCause::Down).go_down(0, "a").agents(),
        ["a"]
    );
    assert_eq!(rig.release("b").agents(), ["a", "b"]);
}

#[test]
fn nobody_waits_once_the_quorum_is_met() {
    let plan = "steps: { s: { agent: [a, b, c], combine: collect, quorum: 2, expect: any } }";
    let mut rig = Rig::new(plan);
    assert_eq!(
        rig.go_down(2, "c").see(0, completed(json!(1))).outcomes(),
        ["accepted", "working", "working"]
    );
    assert_eq!(
        rig.see(1, completed(json!(2))).result(),
        json!({"s": [1, 2]})
    );

    let mut rig = Rig::new(plan);
    rig.see(0, completed(json!(1))).see(1, completed(json!(2)));
    assert_eq!(rig.see(2, refused()).result(), json!({"s": [1, 2]}));
}

#[test]
fn an_undo_waits_for_a_day() {
    let mut rig = one_step("for_each: [0, 1], compensate: { expect: any }");
    rig.see(0, completed(json!(1)))
        .see(1, failed())
        .go_down(2, "a");
    assert_eq!(
        (rig.tick().outcomes()[2], rig.age(), rig.state.settled),
        ("failed", 24 * 3600, true)
    );
}

#[test]
fn outages_and_crashes_never_use_up_an_idempotent_step_and_stay_a_doubt_for_any_other() {
    let mut rig = one_step("idempotent: true");
    let troubles: [fn(&mut Rig) -> &mut Rig; 3] = [
        |rig| rig.see(0, gateway()),
        |rig| rig.take(vec![Input::Claim]),
        |rig| {
            rig.see(0, acknowledged())
                .see(0, silence())
                .sleep(3)
                .see(0, Observation::Missing)
        },
    ];
    for trouble in troubles.repeat(5) {
        trouble(&mut rig);
        while rig.duty(0) != Some(Duty::Send(0)) {
            rig.tick();
        }
    }
    assert_eq!(rig.see(0, completed(json!(1))).result(), json!({"s": 1}));
    assert_eq!(
        one_step("retry: 3")
            .see(0, gateway())
            .see(0, cannot_seek())
            .outcomes(),
        ["unknown"]
    );
}

#[test]
fn a_message_that_may_have_arrived_goes_again_unchanged_after_a_wait() {
    let manner = AgentCapabilities {
        dedupes: true,
        ..AgentCapabilities::default()
    };
    let mut rig = Rig::with_manner(
        &step_plan("timeout: 5s"),
        Message::user(vec![Part::text("go")]),
        manner,
    );
    let first = rig.sent(0);
    rig.see(0, gateway())
        .hold("a", WaitCause::Down)
        .tick()
        .sleep(60)
        .release("a");
    assert_eq!((rig.duty(0), rig.sent(0)), (Some(Duty::Send(1)), first));
}

#[test]
fn a_timeout_does_not_end_work_or_a_search_while_the_agent_is_out_of_reach() {
    for first in [acknowledged(), doubt()] {
        let mut rig = one_step("timeout: 5s");
        rig.see(0, first.clone())
            .see(0, silence())
            .sleep(60)
            .take(Vec::new());
        assert_eq!(rig.see(0, completed(json!(1))).result(), json!({"s": 1}));

        let mut rig = one_step("timeout: 5s");
        rig.see(0, first)
            .see(0, silence())
            .sleep(60)
            .see(0, Observation::Silent(None));
        assert_eq!(rig.outcomes(), ["working"]);
        assert_eq!(rig.tick().age(), 65);
    }
}

#[test]
fn a_slot_whose_agents_are_all_back_is_not_passed_between_them() {
    let mut rig = Rig::new(
        "steps: { s: { agent: [a, b], expect: any, for_each: [0, 1] }, t: { agent: b, expect: any } }",
    );
    rig.hold("b", WaitCause::Down)
        .see(2, refused())
        .go_down(0, "a")
        .see(1, refused())
        .tick()
        .tick();
    rig.held.clear();
    rig.take(vec![Input::Claim]);
    assert_eq!(
        (rig.agents(), rig.outcomes()),
        (vec!["a", "a", "b"], vec!["working"; 3])
    );
}

#[test]
fn a_wait_that_ran_out_while_no_coordinator_ran_does_not_fail_a_child_whose_agent_is_back() {
    for is_known_at_once in [true, false] {
        let mut rig = one_step("for_each: [0, 1], concurrency: 1");
        rig.hold("a", WaitCause::Down)
            .see(0, completed(json!(1)))
            .sleep(1200);
        if is_known_at_once {
            rig.held.clear();
        } else {
            rig.take(vec![Input::Claim]).sleep(2);
        }
        assert_eq!(
            rig.release("a").see(1, completed(json!(2))).result(),
            json!({"s": [1, 2]})
        );
    }
}

#[test]
fn a_slot_that_goes_back_to_an_agent_uses_the_key_that_it_had_there() {
    let mut rig = Rig::new("steps: { s: { agent: [a, b], expect: any, idempotent: true } }");
    let key = |rig: &Rig, child| {
        Coordination::of(&rig.sent(child))
            .unwrap()
            .unwrap()
            .idempotency_key
    };
    let first = key(&rig, 0);
    rig.see(0, gateway()).hold("a", WaitCause::Down).tick();
    assert_ne!(key(&rig, 1), first);
    rig.release("a").see(1, failed());
    assert_eq!((rig.agents(), key(&rig, 2)), (vec!["a", "b", "a"], first));
}

#[test]
fn a_new_owner_looks_at_its_children_before_any_deadline_counts() {
    let late = || {
        let mut rig =
            Rig::new("deadline: 10s\nsteps: { s: { agent: a, expect: any, for_each: [0, 1] } }");
        rig.see(0, acknowledged())
            .sleep(3600)
            .take(vec![Input::Claim])
            .see(0, completed(json!(1)));
        rig
    };
    assert_eq!(
        late().see(1, completed(json!(2))).result(),
        json!({"s": [1, 2]})
    );
    assert_eq!(
        late().see(1, acknowledged()).outcomes(),
        ["accepted", "timed_out"]
    );
    assert_eq!(
        late()
            .see(1, silence())
            .sleep(2)
            .see(1, completed(json!(2)))
            .result(),
        json!({"s": [1, 2]})
    );
    assert_eq!(late().tick().age(), 3630);
}

#[test]
fn a_pause_stops_the_clock_of_a_held_child_and_lets_a_running_one_finish() {
    let by_agent: [fn(&mut Rig) -> &mut Rig; 2] = [
        |rig| rig.hold("a", WaitCause::Paused),
        |rig| rig.release("a"),
    ];
    let by_task: [fn(&mut Rig) -> &mut Rig; 2] = [
        |rig| rig.take(vec![Input::Pause(Caller::Operator)]),
        |rig| rig.take(vec![Input::Resume(Caller::Operator)]),
    ];
    for [pause, resume] in [by_agent, by_task] {
        let mut rig = one_step("for_each: [0, 1, 2], deadline: 1m, retry: 1");
        pause(rig.see(0, failed()).see(1, refused()))
            .see(2, completed(json!(3)))
            .tick()
            .tick();
        rig.sleep(3600).take(vec![Input::Claim]);
        assert_eq!(
            (rig.duty(0), rig.duty(1), rig.outcomes()[2]),
            (None, None, "accepted")
        );
        assert_eq!(resume(&mut rig).tick().age(), 3660);
    }
}

#[test]
fn a_child_that_needs_a_recheck_gets_its_paused_time_back() {
    let guarded = "agent: a, expect: any, deadline: 1m, retry: 1, needs: check, approval: { role: boss, recheck: check }";
    let mut rig = Rig::new(&format!(
        "steps: {{ check: {{ agent: b, expect: any }}, s: {{ {guarded} }} }}"
    ));
    let ruling = Ruling {
        approval: ApprovalNo(0),
        by: Caller::Operator,
        is_granted: true,
        why: None,
    };
    rig.see(0, completed(json!(1)))
        .take(vec![Input::Rule(ruling)])
        .see(2, completed(json!(1)))
        .tick();
    rig.see(1, failed())
        .hold("a", WaitCause::Paused)
        .tick()
        .sleep(1200)
        .release("a");
    assert_eq!(
        rig.see(3, completed(json!(1)))
            .tick()
            .see(1, completed(json!(2)))
            .result()["s"],
        2
    );
}

#[test]
fn a_retry_policy_sets_the_waits_and_picks_the_errors() {
    let mut rig = one_step("deadline: 1h, retry: { max: 3, delay: 1m, max_delay: 2m }");
    let waits = [(); 3].map(|()| {
        let before = rig.now;
        rig.see(0, failed()).tick().now.since(before).as_secs()
    });
    assert!(
        waits.iter().all(|wait| (60..=120).contains(wait)) && waits[0] == 60,
        "{waits:?}"
    );
    assert_eq!(rig.see(0, failed()).outcomes(), ["failed"]);

    let mut rig = one_step(
        r#"retry: { max: 3, if: "${{ error.outcome == 'invalid' || error.detail != 'no' }}" }"#,
    );
    rig.see(0, completed(json!("x"))).tick().see(0, failed());
    assert_eq!(
        rig.report()["exceptions"][0]["detail"],
        "no; not tried again, because the `if` of `retry` is false"
    );

    let detail = one_step("retry: { max: 1, delay: 1h }")
        .see(0, failed())
        .report()["exceptions"][0]["detail"]
        .take();
    assert_eq!(
        detail,
        "no; not tried again, because a wait of 1h would pass the child's deadline"
    );
}
