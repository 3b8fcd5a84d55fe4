//! Agents that are down, busy or paused, and coordinators that restart.

use super::*;
use a2a_types::Coordination;

fn connection_refused() -> Observation {
    Observation::NotStarted {
        detail: "refused".into(),
        obstacle: Obstacle::Unreachable,
    }
}

fn bad_gateway() -> Observation {
    Observation::Outage("HTTP 502".into())
}

fn poll_failed() -> Observation {
    Observation::ContactError(Some("refused".into()))
}

impl TestTask {
    fn hold_agent(&mut self, agent: &'static str, cause: WaitCause) -> &mut Self {
        self.held_agents.insert(agent, cause);
        self.decide(vec![Input::AgentsChanged])
    }

    fn release_agent(&mut self, agent: &str) -> &mut Self {
        self.held_agents.remove(agent);
        self.decide(vec![Input::AgentsChanged])
    }

    /// The child's send is refused a connection, its agent is found to be down, and its resend
    /// joins the queue.
    fn refuse_and_go_down(&mut self, child: usize, agent: &'static str) -> &mut Self {
        self.observe(child, connection_refused())
            .hold_agent(agent, WaitCause::Down)
            .run_to_next_timer()
    }

    fn age_in_seconds(&self) -> u64 {
        self.now.since(self.state.created).as_secs()
    }
}

#[test]
fn a_refused_send_waits_without_events_or_retries_and_then_has_its_whole_timeout() {
    let mut task = one_step("timeout: 5s");
    task.refuse_and_go_down(0, "a");
    let events_before = task.events.len();
    task.sleep(600).decide(vec![Input::AgentsChanged]);
    let wait = task.report()["waitingFor"][0].clone();
    let deadline = (task.state.created + Duration::from_secs(900)).timestamp();
    assert_eq!(wait["cause"], json!("down"));
    assert_eq!(wait["until"], json!(deadline));
    assert_eq!(task.events.len(), events_before);

    task.release_agent("a");
    let block = Coordination::of(&task.sent_message(0)).unwrap().unwrap();
    assert_eq!(block.attempt, 1);
    assert_eq!(
        block.deadline,
        Some((task.now + Duration::from_secs(5)).timestamp())
    );
    task.observe(0, completed(json!(1)));
    assert_eq!(task.result(), json!({"s": 1}));
}

#[test]
fn the_wait_ends_at_the_childs_deadline_whether_or_not_it_was_ever_sent() {
    let mut task =
        one_step("for_each: [0, 1, 2], concurrency: 2, require: any, deadline: 1m, retry: 3");
    task.refuse_and_go_down(0, "a")
        .observe(1, completed(json!(1)));
    task.run_to_next_timer().run_to_next_timer();
    assert_eq!(task.outcomes(), ["failed", "accepted", "failed"]);
    assert_eq!(task.age_in_seconds(), 60);
    let report = task.report();
    assert_eq!(task.last_attempt(0).number, 1);
    assert_eq!(task.last_attempt(2).number, 0);
    assert_eq!(report["unresolved"], json!([]));
    assert!(
        report["exceptions"][1]["detail"]
            .as_str()
            .unwrap()
            .contains("deadline of 1m: it is down")
    );
}

#[test]
fn a_busy_agent_is_tried_up_to_the_deadline() {
    let mut task = one_step("deadline: 1m");
    while task.state.ending.is_none() {
        let busy = Observation::NotStarted {
            detail: "429".into(),
            obstacle: Obstacle::Busy(Duration::ZERO),
        };
        if task.duty(0).is_some() {
            task.observe(0, busy);
        } else {
            task.run_to_next_timer();
        }
    }
    assert_eq!(task.outcomes(), ["failed"]);
    assert_eq!(task.last_attempt(0).number, 1);
    assert_eq!(task.age_in_seconds(), 59);
}

#[test]
fn a_step_that_does_not_wait_for_its_agent_fails_at_once() {
    assert_eq!(
        one_step("on_unavailable: fail")
            .observe(0, connection_refused())
            .outcomes(),
        ["failed"]
    );
    let mut task = one_step("on_unavailable: fail, retry: 5");
    task.refuse_and_go_down(0, "a");
    assert_eq!(task.outcomes(), ["failed"]);
    assert_eq!(task.age_in_seconds(), 0);
}

#[test]
fn a_substitute_takes_over_at_once_and_the_slot_goes_back_to_whoever_returns_first() {
    let mut task = TestTask::new("steps: { s: { agent: [a, b], expect: any, retry: 3 } }");
    task.observe(0, connection_refused())
        .hold_agent("a", WaitCause::Down);
    assert_eq!(task.agents(), ["a", "b"]);
    task.refuse_and_go_down(1, "b").sleep(60).release_agent("a");
    assert_eq!(task.agents(), ["a", "b", "a"]);
    task.observe(2, completed(json!(1)));
    assert_eq!(task.result(), json!({"s": 1}));

    let mut task = TestTask::new("steps: { s: { agent: [a, b], expect: any } }");
    task.hold_agent("b", WaitCause::Down)
        .refuse_and_go_down(0, "a");
    assert_eq!(task.agents(), ["a"]);
    task.release_agent("b");
    assert_eq!(task.agents(), ["a", "b"]);
}

#[test]
fn nobody_waits_once_the_quorum_is_met() {
    let plan = "steps: { s: { agent: [a, b, c], combine: collect, quorum: 2, expect: any } }";
    let mut task = TestTask::new(plan);
    task.refuse_and_go_down(2, "c")
        .observe(0, completed(json!(1)));
    assert_eq!(task.outcomes(), ["accepted", "working", "working"]);
    task.observe(1, completed(json!(2)));
    assert_eq!(task.result(), json!({"s": [1, 2]}));

    let mut task = TestTask::new(plan);
    task.observe(0, completed(json!(1)))
        .observe(1, completed(json!(2)));
    task.observe(2, connection_refused());
    assert_eq!(task.result(), json!({"s": [1, 2]}));
}

#[test]
fn an_undo_waits_for_a_day() {
    let mut task = one_step("for_each: [0, 1], compensate: { expect: any }");
    task.observe(0, completed(json!(1)))
        .observe(1, failed())
        .refuse_and_go_down(2, "a");
    task.run_to_next_timer();
    assert_eq!(task.outcomes()[2], "failed");
    assert_eq!(task.age_in_seconds(), 24 * 3600);
    assert!(task.state.settled);
}

#[test]
fn outages_and_crashes_never_use_up_an_idempotent_step_and_stay_a_doubt_for_any_other() {
    let mut task = one_step("idempotent: true");
    let mishaps: [fn(&mut TestTask) -> &mut TestTask; 3] = [
        |task| task.observe(0, bad_gateway()),
        |task| task.claim(),
        |task| {
            task.observe(0, acknowledged())
                .observe(0, poll_failed())
                .sleep(3)
                .observe(0, Observation::Missing)
        },
    ];
    for mishap in mishaps.repeat(5) {
        mishap(&mut task);
        while task.duty(0) != Some(Duty::Send(0)) {
            task.run_to_next_timer();
        }
    }
    task.observe(0, completed(json!(1)));
    assert_eq!(task.result(), json!({"s": 1}));
    assert_eq!(
        one_step("retry: 3")
            .observe(0, bad_gateway())
            .observe(0, cannot_seek())
            .outcomes(),
        ["unknown"]
    );
}

#[test]
fn a_message_that_may_have_arrived_goes_again_unchanged_after_a_wait() {
    let mut task = one_step_at_deduping_agent("timeout: 5s");
    let first = task.sent_message(0);
    task.observe(0, bad_gateway())
        .hold_agent("a", WaitCause::Down)
        .run_to_next_timer()
        .sleep(60)
        .release_agent("a");
    assert_eq!(task.duty(0), Some(Duty::Send(1)));
    assert_eq!(task.sent_message(0), first);
}

#[test]
fn a_timeout_does_not_end_work_or_a_search_while_the_agent_is_out_of_reach() {
    for first in [acknowledged(), in_doubt()] {
        let mut task = one_step("timeout: 5s");
        task.observe(0, first.clone())
            .observe(0, poll_failed())
            .sleep(60)
            .decide(Vec::new());
        task.observe(0, completed(json!(1)));
        assert_eq!(task.result(), json!({"s": 1}));

        let mut task = one_step("timeout: 5s");
        task.observe(0, first)
            .observe(0, poll_failed())
            .sleep(60)
            .observe(0, Observation::ContactError(None));
        assert_eq!(task.outcomes(), ["working"]);
        task.run_to_next_timer();
        assert_eq!(task.age_in_seconds(), 65);
    }
}

#[test]
fn a_slot_whose_agents_are_all_back_is_not_passed_between_them() {
    let mut task = TestTask::new(
        "steps: { s: { agent: [a, b], expect: any, for_each: [0, 1] }, \
                  t: { agent: b, expect: any } }",
    );
    task.hold_agent("b", WaitCause::Down)
        .observe(2, connection_refused())
        .refuse_and_go_down(0, "a")
        .observe(1, connection_refused())
        .run_to_next_timer()
        .run_to_next_timer();
    task.held_agents.clear();
    task.claim();
    assert_eq!(task.agents(), ["a", "a", "b"]);
    assert_eq!(task.outcomes(), ["working"; 3]);
}

#[test]
fn a_wait_that_ran_out_while_no_coordinator_ran_does_not_fail_a_child_whose_agent_is_back() {
    for is_known_at_once in [true, false] {
        let mut task = one_step("for_each: [0, 1], concurrency: 1");
        task.hold_agent("a", WaitCause::Down)
            .observe(0, completed(json!(1)))
            .sleep(1200);
        if is_known_at_once {
            task.held_agents.clear();
        } else {
            task.claim().sleep(2);
        }
        task.release_agent("a").observe(1, completed(json!(2)));
        assert_eq!(task.result(), json!({"s": [1, 2]}));
    }
}

#[test]
fn a_slot_that_goes_back_to_an_agent_uses_the_key_that_it_had_there() {
    let mut task = TestTask::new("steps: { s: { agent: [a, b], expect: any, idempotent: true } }");
    let key = |task: &TestTask, child| {
        Coordination::of(&task.sent_message(child))
            .unwrap()
            .unwrap()
            .idempotency_key
    };
    let first = key(&task, 0);
    task.observe(0, bad_gateway())
        .hold_agent("a", WaitCause::Down)
        .run_to_next_timer();
    assert_ne!(key(&task, 1), first);
    task.release_agent("a").observe(1, failed());
    assert_eq!(task.agents(), ["a", "b", "a"]);
    assert_eq!(key(&task, 2), first);
}

#[test]
fn a_new_owner_looks_at_its_children_before_any_deadline_counts() {
    let late = || {
        let mut task = TestTask::new(
            "deadline: 10s\nsteps: { s: { agent: a, expect: any, for_each: [0, 1] } }",
        );
        task.observe(0, acknowledged())
            .sleep(3600)
            .claim()
            .observe(0, completed(json!(1)));
        task
    };
    assert_eq!(
        late().observe(1, completed(json!(2))).result(),
        json!({"s": [1, 2]})
    );
    assert_eq!(
        late().observe(1, acknowledged()).outcomes(),
        ["accepted", "timed_out"]
    );
    assert_eq!(
        late()
            .observe(1, poll_failed())
            .sleep(2)
            .observe(1, completed(json!(2)))
            .result(),
        json!({"s": [1, 2]})
    );
    assert_eq!(late().run_to_next_timer().age_in_seconds(), 3630);
}

#[test]
fn a_pause_stops_the_clock_of_a_held_child_and_lets_a_running_one_finish() {
    let by_agent: [fn(&mut TestTask) -> &mut TestTask; 2] = [
        |task| task.hold_agent("a", WaitCause::Paused),
        |task| task.release_agent("a"),
    ];
    let by_task: [fn(&mut TestTask) -> &mut TestTask; 2] = [
        |task| task.decide(vec![Input::Pause(Caller::Operator)]),
        |task| task.decide(vec![Input::Resume(Caller::Operator)]),
    ];
    for [pause, resume] in [by_agent, by_task] {
        let mut task = one_step("for_each: [0, 1, 2], deadline: 1m, retry: 1");
        task.observe(0, failed()).observe(1, connection_refused());
        pause(&mut task)
            .observe(2, completed(json!(3)))
            .run_to_next_timer()
            .run_to_next_timer();
        task.sleep(3600).claim();
        assert_eq!(task.duty(0), None);
        assert_eq!(task.duty(1), None);
        assert_eq!(task.outcomes()[2], "accepted");
        assert_eq!(resume(&mut task).run_to_next_timer().age_in_seconds(), 3660);
    }
}

#[test]
fn a_child_that_needs_a_recheck_gets_its_paused_time_back() {
    let guarded = "agent: a, expect: any, deadline: 1m, retry: 1, needs: check, \
                   approval: { role: boss, recheck: check }";
    let mut task = TestTask::new(&format!(
        "steps: {{ check: {{ agent: b, expect: any }}, s: {{ {guarded} }} }}"
    ));
    let grant = ApprovalDecision {
        approval: ApprovalNo(0),
        by: Caller::Operator,
        is_granted: true,
        why: None,
    };
    task.observe(0, completed(json!(1)))
        .decide(vec![Input::ApprovalDecided(grant)])
        .observe(2, completed(json!(1)))
        .run_to_next_timer();
    task.observe(1, failed())
        .hold_agent("a", WaitCause::Paused)
        .run_to_next_timer()
        .sleep(1200)
        .release_agent("a");
    task.observe(3, completed(json!(1)))
        .run_to_next_timer()
        .observe(1, completed(json!(2)));
    assert_eq!(task.result()["s"], 2);
}

#[test]
fn a_retry_policy_sets_the_waits_and_picks_the_errors() {
    let mut task = one_step("deadline: 1h, retry: { max: 3, delay: 1m, max_delay: 2m }");
    let mut waits = Vec::new();
    for _ in 0..3 {
        let before = task.now;
        task.observe(0, failed()).run_to_next_timer();
        waits.push(task.now.since(before).as_secs());
    }
    assert!(
        waits.iter().all(|wait| (60..=120).contains(wait)) && waits[0] == 60,
        "{waits:?}"
    );
    task.observe(0, failed());
    assert_eq!(task.outcomes(), ["failed"]);

    let mut task = one_step(
        r#"retry: { max: 3, if: "${{ error.outcome == 'invalid' || error.detail != 'no' }}" }"#,
    );
    task.observe(0, completed(json!("x")))
        .run_to_next_timer()
        .observe(0, failed());
    assert_eq!(
        task.report()["exceptions"][0]["detail"],
        "no; not tried again, because the `if` of `retry` is false"
    );

    let detail = one_step("retry: { max: 1, delay: 1h }")
        .observe(0, failed())
        .report()["exceptions"][0]["detail"]
        .take();
    assert_eq!(
        detail,
        "no; not tried again, because a wait of 1h would pass the child's deadline"
    );
}

#[test]
fn the_next_owner_finds_the_error_behind_an_outage_in_the_hold() {
    let mut task = one_step("");
    task.refuse_and_go_down(0, "a");
    let holds = task.recovered_state().holds;
    let hold = holds.values().next().unwrap();
    assert_eq!(hold.why, "it is down");
    assert_eq!(hold.outage_error.as_deref(), Some("refused"));
}

// A task whose version of an agent is down, while a later one answers.

const OLD: PinId = PinId(1);
const NEW: PinId = PinId(2);

/// The breaker of the old version.
#[derive(Clone, Copy, PartialEq)]
enum OldBreaker {
    Closed,
    Open,
}

impl TestTask {
    /// Decides as for an agent that has been replaced, with a plan that fits the new version.
    fn decide_beside_new_version(&mut self, breaker: OldBreaker, inputs: Vec<Input>) -> &mut Self {
        let mut admit = |request: AdmissionRequest<'_>| match request.purpose {
            _ if request.pin == NEW => Admission::Go(self.capabilities),
            AdmissionPurpose::OtherVersion => Admission::Repin(NEW),
            _ if breaker == OldBreaker::Closed => Admission::Go(self.capabilities),
            purpose if purpose.continues_an_attempt() => Admission::VersionDown("down".into()),
            _ => Admission::Repin(NEW),
        };
        let decided = decide(&mut self.state, &self.program, inputs, self.now, &mut admit);
        self.events.extend(decided.events);
        self
    }

    fn observe_old_version(&mut self, child: usize, observation: Observation) -> &mut Self {
        let input = Input::Observed(self.last_attempt(child), observation);
        self.decide_beside_new_version(OldBreaker::Open, vec![input])
    }

    fn fire_next_timer_while(&mut self, breaker: OldBreaker) -> &mut Self {
        self.now = self.state.next_timer().expect("a timer");
        self.decide_beside_new_version(breaker, Vec::new())
    }

    fn pins_of_attempts(&self, child: usize) -> Vec<PinId> {
        let attempts = self.state.child(ChildNo(child)).attempts.iter();
        attempts.map(|attempt| attempt.pin).collect()
    }
}

#[test]
fn a_refused_send_moves_with_no_retry_even_if_its_step_does_not_wait() {
    for keys in ["", "on_unavailable: fail"] {
        let mut task = one_step(keys);
        task.observe_old_version(0, connection_refused())
            .fire_next_timer_while(OldBreaker::Open)
            .fire_next_timer_while(OldBreaker::Open);
        assert_eq!(task.pins_of_attempts(0), [OLD, NEW], "{keys}");
        assert_eq!(task.now.since(task.state.created).as_secs(), 0);
        task.observe(0, completed(json!(1)));
        assert_eq!(task.result(), json!({"s": 1}));
    }
}

#[test]
fn one_refused_send_moves_nothing_and_a_second_fails_a_step_that_does_not_wait() {
    let mut task = one_step("on_unavailable: fail");
    task.observe_old_version(0, connection_refused())
        .fire_next_timer_while(OldBreaker::Closed);
    assert_eq!(task.duty(0), Some(Duty::Send(1)));
    task.observe_old_version(0, connection_refused());
    assert_eq!(task.outcomes(), ["failed"]);
    assert_eq!(task.count_events("agent_repinned"), 0);
}

#[test]
fn a_send_in_doubt_waits_for_its_own_version_and_holds_up_no_other_child() {
    let mut task = one_step_at_deduping_agent("for_each: [0, 1, 2], concurrency: 2");
    let message = task.sent_message(0);
    task.observe_old_version(0, bad_gateway())
        .fire_next_timer_while(OldBreaker::Open)
        .observe_old_version(1, completed(json!(1)));
    assert_eq!(task.duty(0), None);
    assert_eq!(task.report()["waitingFor"][0]["cause"], json!("down"));
    assert_eq!(task.pins_of_attempts(2), [NEW]);

    task.fire_next_timer_while(OldBreaker::Closed);
    assert_eq!(task.pins_of_attempts(0), [OLD]);
    assert_eq!(task.duty(0), Some(Duty::Send(1)));
    assert_eq!(task.sent_message(0), message);
}
