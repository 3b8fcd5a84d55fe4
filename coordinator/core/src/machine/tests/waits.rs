//! Sleeps, delays, waits for signals, and `now()`.

use super::*;

const PAYMENT: &str = "
deadline: 7d
steps:
  paid:
    signal: { name: payment, key: '${{ 1000 + 42 }}' }
    expect: { type: integer }
    check: ${{ result > 0 }}
    deadline: 2d
";

/// A signal that was stored before the task began.
pub(super) fn offer(wait: u32, id: &str, body: Value) -> Input {
    offer_sent_at(Moment(0), wait, id, body)
}

fn offer_sent_at(sent_at: Moment, wait: u32, id: &str, body: Value) -> Input {
    Input::Signal(SignalDelivery {
        wait: WaitNo(wait),
        signal: SignalId(id.into()),
        by: Caller::Operator,
        body,
        sent_at,
    })
}

impl TestTask {
    /// Makes a decision, and gives what that means for the store of signals.
    fn changes_of(&mut self, inputs: Vec<Input>) -> Vec<SignalChange> {
        let known = self.events.len();
        self.decide(inputs);
        self.state.signals().changes(&self.events[known..])
    }

    /// Makes one decision, which must ask for another.
    fn decide_once(&mut self, inputs: Vec<Input>) -> &mut Self {
        let capabilities = self.capabilities;
        let mut admit = |_: AdmissionRequest<'_>| Admission::Go(capabilities);
        let decided = decide(&mut self.state, &self.program, inputs, self.now, &mut admit);
        assert!(decided.has_more_work);
        self.events.extend(decided.events);
        self
    }

    fn seconds_taken(&self) -> u64 {
        self.now.since(self.state.created).as_secs()
    }

    fn run_to_the_end(&mut self) -> &mut Self {
        while self.state.ending.is_none() {
            self.run_to_next_timer();
        }
        self
    }

    pub(super) fn failure(&self) -> &str {
        let ending = self.state.ending.as_ref().expect("an ended task");
        ending.detail.as_deref().expect("a failed task")
    }

    /// The task's redrive, an hour later, after its first decision.
    pub(super) fn redrive(&self) -> Self {
        let root = std::sync::Arc::clone(&self.program.root);
        self.redrive_under(Program::link(root, &BTreeMap::new()).unwrap())
    }

    pub(super) fn redrive_under(&self, program: Program) -> Self {
        self.redrive_by(RedriveBuilder::default(), program)
    }

    pub(super) fn redrive_with_input(&self, input: Value) -> Self {
        let mut builder = RedriveBuilder::default();
        builder.set_input(input);
        let root = std::sync::Arc::clone(&self.program.root);
        self.redrive_by(builder, Program::link(root, &BTreeMap::new()).unwrap())
    }

    fn redrive_by(&self, mut builder: RedriveBuilder, program: Program) -> Self {
        for event in &self.events {
            builder.add_event(event);
        }
        let request = builder.build(
            &self.state,
            &self.program,
            &program.root,
            Caller::Operator,
            None,
        );
        let now = self.now + Duration::from_secs(3600);
        let agents = TaskAgents::of(&program, &pins(), |_| PinId(1));
        let id = TaskId(uuid::Uuid::from_u128(self.state.id.0.as_u128() + 1));
        let caller = (Caller::Anonymous, CallerAuth::default());
        let (state, first_event) = create(id, &program, agents, caller, request.unwrap(), now);
        let mut task = Self {
            state,
            program,
            now,
            events: vec![first_event],
            is_barred: false,
            held_agents: BTreeMap::new(),
            moves: BTreeMap::new(),
            capabilities: self.capabilities,
        };
        task.decide(Vec::new());
        task
    }
}

#[test]
fn a_sleep_takes_a_duration_or_a_time_and_gives_null() {
    for (sleep, seconds) in [
        ("90s", 90),
        ("0s", 0),
        ("'${{ 1 + 1 }}m'", 120),
        ("\"${{ duration('1h') }}\"", 3600),
        ("\"${{ now() + duration('1.5s') + duration('0.5s') }}\"", 2),
        ("'1970-01-01T01:20:00+01:00'", 200),
        ("'1970-01-01T00:00:00Z'", 0),
        ("\"${{ timestamp('1970-01-01T00:00:00Z') - now() }}\"", 0),
    ] {
        let mut task = TestTask::new(&format!("steps: {{ s: {{ sleep: {sleep} }} }}"));
        assert_eq!(task.run_to_the_end().result(), json!({"s": null}));
        assert_eq!(task.seconds_taken(), seconds, "{sleep}");
    }
}

#[test]
fn a_sleeping_task_is_working_and_dormant_and_needs_nobody() {
    let mut task = TestTask::new("steps: { s: { sleep: 1h } }");
    task.sleep(60).claim();
    assert_eq!(task.state.stage(), Stage::Working);
    assert!(task.state.is_dormant() && !task.state.only_waits_for_a_person());
    assert_eq!(task.state.accounts().need_bits(), 0);
    assert_eq!(task.report()["waits"][0]["until"], "1970-01-01T01:16:40Z");
    assert_eq!(task.run_to_the_end().seconds_taken(), 3600);

    assert!(
        !TestTask::new("steps: { s: { sleep: 1s } }")
            .state
            .is_dormant()
    );
}

#[test]
fn a_computed_wait_that_is_wrong_or_too_long_fails_at_once() {
    for (step, cause) in [
        ("sleep: '${{ 25 }}h'", "the task's deadline"),
        ("sleep: '${{ 30 }}'", "gives a number"),
        ("sleep: \"${{ 'soon' }}\"", "is not a duration"),
        (
            "sleep: \"${{ '2031-01-01' }}\"",
            "lacks a time of day or a zone",
        ),
        (
            "value: 1, repeat: { max: 2, delay: '${{ 25 }}h' }",
            "its next round would begin",
        ),
        (
            "signal: { name: n, key: k }, deadline: '${{ 2 }}d'",
            "the task's deadline",
        ),
        ("signal: { name: n, key: '${{ null }}' }", "but is null"),
        ("signal: { name: n, key: '${{ 1.5 }}' }", "not whole"),
        ("signal: { name: n, key: \"${{ '' }}\" }", "not be empty"),
    ] {
        let task = TestTask::new(&format!("steps: {{ s: {{ {step} }} }}"));
        assert!(task.failure().contains(cause), "{}", task.failure());
    }
}

#[test]
fn a_constant_wait_that_would_pass_the_deadline_is_refused_unless_the_plan_is_stored() {
    let check = |steps: &str| {
        let text = format!("name: p\nsteps: {{ {steps} }}");
        let source = Source::gather("plan.yaml".into(), text, |_| Err(String::new()));
        let errors = source.check(&BTreeMap::new(), None).err();
        errors.map(|errors| errors[0].message.clone())
    };
    for (steps, cause) in [
        ("s: { sleep: 24h }", "deadline is 24h by default"),
        ("s: { signal: { name: n, key: k }, deadline: 2d }", "48h"),
        (
            "s: { value: 1, repeat: { max: 1000, delay: 2m } }",
            "1000 rounds",
        ),
        (
            "s: { steps: { t: { sleep: 13h } }, repeat: { max: 2 } }",
            "26h",
        ),
        ("s: { sleep: 20h }, t: { needs: s, sleep: 5h }", "after 20h"),
        ("s: { sleep: 30 }", "not a duration"),
        ("s: { sleep: 1s, expect: text }", "a sleep has no result"),
        (
            "s: { signal: { name: a/b, key: k } }",
            "cannot name a signal",
        ),
        ("s: { signal: { name: n, key: [1] } }", "but is a list"),
        ("s: { signal: { name: n } }", "signal with no `key`"),
        ("s: { signal: n }", "signal with no `key`"),
        ("s: { value: '${{ now }}' }", "does not exist"),
    ] {
        let error = check(steps).unwrap_or_default();
        assert!(error.contains(cause), "{steps}: {error}");
    }
    for steps in [
        "s: { sleep: 20h }, t: { sleep: 20h }",
        "s: { sleep: 20h, if: '${{ false }}' }, t: { needs: s, sleep: 20h }",
        "s: { deadline: 1h, steps: { t: { value: 1, repeat: { max: 1000, delay: 1h } } } }",
    ] {
        assert_eq!(check(steps), None);
    }
    let stored = json!({"name": "p", "steps": {"s": {"sleep": "2d"}}});
    assert!(crate::plan::Plan::compile(stored.into()).is_ok());
}

#[test]
fn a_constant_time_is_refused_if_a_task_that_began_now_would_not_reach_it() {
    let source = |name: &str, keys: &str| {
        let keys = keys.replace("NOON", "'1970-01-02T12:00:00Z'");
        let text = format!("name: {name}\nsteps: {{ s: {{ {keys} }} }}");
        Source::gather("plan.yaml".into(), text, |_| Err(String::new()))
    };
    // A plan that is stored already still loads.
    let (inner, _) = source("inner", "sleep: NOON").compile().unwrap();
    let stored = BTreeMap::from([(inner.name.clone(), inner)]);
    let a_day_before = Moment(12 * 3_600_000);
    for keys in [
        "sleep: NOON",
        "sleep: NOON, if: '${{ false }}'",
        "steps: { t: { sleep: NOON } }",
        "value: 1, repeat: { max: 2, delay: NOON }",
        "signal: { name: n, key: k }, deadline: NOON",
        "ask: Sure?, deadline: NOON",
        "plan: inner",
    ] {
        let check_at = |now| source("p", keys).check_at(&stored, None, now).err();
        let errors = check_at(a_day_before).expect(keys);
        let cause = "until 1970-01-02T12:00:00Z, but the task's deadline is 24h by default";
        assert!(errors[0].message.contains(cause), "{}", errors[0].message);
        assert_eq!((errors.len(), errors[0].line), (1, 2), "{keys}");
        for later in [Duration::from_secs(1), Duration::from_secs(9 * 86_400)] {
            assert!(check_at(a_day_before + later).is_none(), "{keys}");
        }
    }
}

#[test]
fn only_an_operators_plan_may_wait_for_a_signal() {
    let propose = |step: Value| {
        let document = json!({"steps": {"s": step}});
        crate::plan::Plan::compile_proposal(document, Vec::new(), &pins()).err()
    };
    let refusal = propose(json!({"signal": {"name": "n", "key": "k"}}));
    assert!(refusal.unwrap().contains("may not use `signal`"));
    assert_eq!(propose(json!({"sleep": "1m"})), None);
}

#[test]
fn all_the_items_of_a_step_sleep_at_once() {
    let items = json!(vec![1; 100]);
    let mut task = TestTask::new(&format!(
        "steps: {{ s: {{ sleep: 1h, for_each: {items} }} }}"
    ));
    assert_eq!(task.run_to_the_end().seconds_taken(), 3600);
}

#[test]
fn a_delay_comes_only_between_rounds_and_outlasts_a_crash() {
    let repeat = "repeat: { max: 9, until: '${{ result == 3 }}', delay: '${{ round }}m' }";
    let mut task = one_step(repeat);
    task.observe(0, completed(json!(1))).sleep(59).claim();
    assert_eq!(task.agents().len(), 1);
    assert_eq!(task.report()["waits"][0]["kind"], "delay");
    task.run_to_next_timer().observe(1, completed(json!(2)));
    task.run_to_next_timer().observe(2, completed(json!(3)));
    assert_eq!(task.result(), json!({"s": 3}));
    assert_eq!(task.seconds_taken(), 180);
}

#[test]
fn a_signal_that_fails_its_step_is_rejected_once_and_the_wait_goes_on() {
    let mut task = TestTask::new(PAYMENT);
    let opened = SignalChange::Opened(SignalWait {
        number: WaitNo(0),
        plan: "p".into(),
        name: "payment".into(),
        key: "1042".into(),
    });
    assert_eq!(task.state.signals().changes(&task.events), [opened]);

    let wait = WaitNo(0);
    for (id, body) in [("a", json!("ten")), ("b", json!(-1))] {
        let signal = SignalId(id.into());
        let twice = vec![offer(0, id, body.clone()), offer(0, id, body)];
        assert_eq!(
            task.changes_of(twice),
            [SignalChange::Rejected { wait, signal }]
        );
    }
    let signal = SignalId("c".into());
    let offers = vec![
        offer(0, "c", json!(10.0)),
        offer(0, "d", json!(20)),
        offer(7, "e", json!(1)),
    ];
    assert_eq!(
        task.changes_of(offers),
        [SignalChange::Used { wait, signal }]
    );
    assert_eq!(task.result(), json!({"paid": 10}));
}

#[test]
fn a_signal_wins_over_a_time_out_in_the_same_decision_and_not_after_it() {
    let mut task = TestTask::new(PAYMENT);
    task.sleep(3 * 86_400).decide(vec![offer(0, "a", json!(1))]);
    assert_eq!(task.result(), json!({"paid": 1}));

    let mut task = TestTask::new(PAYMENT);
    let changes = task.sleep(2 * 86_400).changes_of(Vec::new());
    assert_eq!(changes, [SignalChange::Closed(WaitNo(0))]);
    assert!(task.failure().contains("no signal `payment`"));
    assert_eq!(task.changes_of(vec![offer(0, "a", json!(1))]), []);
}

#[test]
fn a_signal_is_late_after_any_deadline_around_its_wait() {
    let signal = "signal: { name: n, key: k }";
    for plan in [
        format!("steps: {{ s: {{ {signal}, deadline: 1h }} }}"),
        format!("steps: {{ g: {{ deadline: 1h, steps: {{ s: {{ {signal} }} }} }} }}"),
        format!("deadline: 1h\nsteps: {{ s: {{ {signal} }} }}"),
    ] {
        for (seconds, is_in_time) in [(3599, true), (3600, false)] {
            let mut task = TestTask::new(&plan);
            let sent_at = task.now + Duration::from_secs(seconds);
            task.sleep(7200)
                .decide(vec![offer_sent_at(sent_at, 0, "a", json!(1))]);
            assert_eq!(task.state.is_complete(), is_in_time, "{plan}");
            let has_timed_out = task.state.step_waits().has_timed_out(WaitNo(0));
            assert_eq!(has_timed_out, !is_in_time, "{plan}");
        }
    }
}

#[test]
fn a_time_out_waits_for_signals_behind_a_rejected_one_or_on_a_later_page() {
    for first in [offer(0, "bad", json!(-1)), Input::MoreSignals] {
        let mut task = TestTask::new(PAYMENT);
        task.sleep(3 * 86_400).decide_once(vec![first.clone()]);
        task.decide(vec![offer(0, "good", json!(1))]);
        assert_eq!(task.result(), json!({"paid": 1}));

        let mut task = TestTask::new(PAYMENT);
        task.sleep(3 * 86_400).decide(vec![first]);
        assert!(task.failure().contains("no signal `payment`"));
    }
}

#[test]
fn the_end_of_a_look_times_out_no_wait_that_has_signals_to_answer() {
    let mut task = TestTask::new(&format!("{PAYMENT}  s: {{ agent: a, expect: any }}"));
    task.observe(0, acknowledged()).sleep(3 * 86_400).claim();
    let answer = Input::Observed(task.last_attempt(0), completed(json!(2)));
    task.decide_once(vec![answer, offer(0, "bad", json!(-1))]);
    task.decide(vec![offer(0, "good", json!(1))]);
    assert_eq!(task.result(), json!({"paid": 1, "s": 2}));
}

#[test]
fn a_signal_that_came_in_time_finishes_its_overdue_group_and_task() {
    let plan = "
steps:
  g:
    deadline: 1h
    steps:
      paid: { signal: { name: payment, key: k } }
      twice: { value: '${{ steps.paid.result * 2 }}' }
";
    for downtime in [7200, 2 * 86_400] {
        let mut task = TestTask::new(plan);
        task.sleep(downtime)
            .decide(vec![Input::Claim, offer(0, "a", json!(5))]);
        assert_eq!(task.result(), json!({"g": {"paid": 5, "twice": 10}}));
    }
}

#[test]
fn a_signal_that_came_in_time_leads_to_a_message_only_where_no_deadline_has_passed() {
    let paid = "paid: { signal: { name: payment, key: k } }";
    let ship = "agent: a, expect: any";
    let inside =
        format!("g: {{ deadline: 1h, steps: {{ {paid}, s: {{ needs: paid, {ship} }} }} }}");
    let after = format!("g: {{ deadline: 1h, steps: {{ {paid} }} }}, s: {{ needs: g, {ship} }}");
    for (steps, downtime, messages) in [(&inside, 7200, 0), (&after, 7200, 1), (&after, 86_400, 0)]
    {
        let mut task = TestTask::new(&format!("steps: {{ {steps} }}"));
        task.sleep(downtime)
            .decide(vec![Input::Claim, offer(0, "a", json!(5))]);
        assert_eq!(task.count_events("attempt_started"), messages, "{steps}");
        assert_eq!(task.state.ending.is_some(), messages == 0, "{steps}");
    }
}

#[test]
fn a_wait_fails_at_its_hundredth_rejection() {
    let mut task = TestTask::new(PAYMENT);
    let bad = |number: u32| offer(0, &number.to_string(), json!(-1));
    task.decide((1..100).map(bad).collect());
    assert!(task.state.step_waits().is_open(WaitNo(0)));

    let wait = WaitNo(0);
    let signal = SignalId("100".into());
    assert_eq!(
        task.changes_of(vec![bad(100), bad(101)]),
        [
            SignalChange::Rejected { wait, signal },
            SignalChange::Closed(wait)
        ]
    );
    assert!(task.failure().contains("100 rejected signals"));
}

#[test]
fn a_wait_with_no_deadline_lasts_as_long_as_the_task_and_a_cancel_undoes_what_came_before() {
    let plan = "
steps:
  reserve: { agent: a, expect: any, compensate: { expect: any } }
  paid: { needs: reserve, signal: { name: payment, key: k } }
  nap: { sleep: 1h }
";
    let mut task = TestTask::new(plan);
    task.observe(0, completed(json!(1))).run_to_the_end();
    assert_eq!(task.seconds_taken(), 86_400);
    assert_eq!(task.report()["reason"], "deadline");

    let mut task = TestTask::new(plan);
    task.observe(0, completed(json!(1)));
    let changes = task.changes_of(vec![Input::Cancel(Caller::Operator)]);
    assert_eq!(changes, [SignalChange::Closed(WaitNo(1))]);
    assert_eq!(task.count_events("undo_started"), 1);
    assert_eq!(task.state.step_waits().open().len(), 0);
}

#[test]
fn a_pause_holds_the_call_after_a_sleep_and_not_the_sleep() {
    let mut task =
        TestTask::new("steps: { nap: { sleep: 1h }, s: { needs: nap, agent: a, expect: any } }");
    task.decide(vec![Input::Pause(Caller::Operator)])
        .run_to_next_timer();
    assert_eq!(task.count_events("wait_ended"), 1);
    assert_eq!(task.count_events("attempt_started"), 0);
    task.decide(vec![Input::Resume(Caller::Operator)]);
    assert_eq!(task.count_events("attempt_started"), 1);
}

#[test]
fn now_stands_still_in_a_message_and_moves_on_in_a_check() {
    let keys = "send: '${{ now() }}', retry: 1, approval: { role: r }, \
                check: \"${{ now() >= timestamp('1970-01-01T00:18:40Z') }}\"";
    let mut task = one_step(keys);
    task.sleep(60)
        .claim()
        .decide(vec![Input::ApprovalDecided(ApprovalDecision {
            approval: ApprovalNo(0),
            by: Caller::Operator,
            is_granted: true,
            why: None,
        })]);
    let first = task.sent_message(0).text();
    assert!(first.starts_with("1970-01-01T00:16:40"), "{first}");

    task.observe(0, completed(json!(1))).run_to_next_timer();
    assert_eq!(task.sent_message(0).text(), first);
    assert_eq!(task.count_events("approval_requested"), 1);
    task.sleep(60).observe(0, completed(json!(2)));
    assert_eq!(task.result(), json!({"s": 2}));
}

#[test]
fn a_redrive_keeps_its_signal_its_sleep_and_the_times_in_work_that_stands() {
    let plan = "
steps:
  nap: { sleep: 1h }
  paid: { needs: nap, signal: { name: payment, key: k } }
  stamp: { value: '${{ now() }}' }
  charge:
    agent: a
    send: ['${{ steps.paid.result }}', '${{ steps.stamp.result }}', '${{ now() }}']
    expect: any
  ship: { needs: charge, agent: b, send: '${{ now() }}', expect: any }
";
    let mut task = TestTask::new(plan);
    task.run_to_next_timer()
        .decide(vec![offer(1, "a", json!(5))]);
    task.observe(0, completed(json!(1)));
    for _ in 0..2 {
        let stale = task.sent_message(1).text();
        task.observe(1, failed());
        task = task.redrive();
        assert_eq!(task.outcomes(), ["accepted", "working"]);
        assert_eq!(task.count_events("attempt_started"), 1);
        assert_ne!(task.sent_message(1).text(), stale);
        assert_eq!(task.state.signals().changes(&task.events), []);
    }
}

#[test]
fn a_redrive_leaves_each_signal_with_the_item_that_had_it() {
    let plan = "
steps:
  paid: { for_each: [x, y], signal: { name: payment, key: k }, deadline: 1h }
";
    let mut task = TestTask::new(plan);
    task.decide(vec![offer(1, "a", json!(5))]).run_to_the_end();
    let mut redrive = task.redrive();
    redrive.decide(vec![offer(0, "b", json!(4))]);
    assert_eq!(redrive.result(), json!({"paid": [4, 5]}));
}

#[test]
fn a_redrive_leaves_each_time_with_its_item() {
    let plan = |items: &str| {
        format!(
            "steps:
  s: {{ for_each: {items}, concurrency: 1, agent: a, send: '${{{{ [item, now()] }}}}', expect: any }}
  last: {{ needs: s, agent: b, expect: any }}"
        )
    };
    let mut task = TestTask::new(&plan("[x, y, y]"));
    for child in 0..3 {
        task.sleep(60).observe(child, completed(json!(child)));
    }
    task.observe(3, failed());

    let shorter = task.redrive_under(compile(&plan("[y, y]")));
    assert_eq!(shorter.outcomes(), ["accepted", "accepted", "working"]);

    // A new item does not get the time of the one whose position it has taken.
    let longer = task.redrive_under(compile(&plan("[z, x]")));
    let sent = to_json(&longer.sent_message(0).parts);
    assert!(sent.contains("1970-01-01T01:19:40"), "{sent}");
}

#[test]
fn a_redrive_skips_a_duration_and_waits_for_a_time_that_is_still_ahead() {
    let plan = |keys: &str, starts: &str| {
        format!(
            "steps:
  book: {{ value: '1970-01-01T{starts}:00Z' }}
  nap: {{ {keys} }}
  s: {{ needs: nap, agent: a, expect: any }}"
        )
    };
    for (time, is_ahead) in [
        ("steps.book.result", true),
        ("timestamp(steps.book.result) - now()", true),
        ("now() + duration('10m')", false),
        ("duration('10m')", false),
    ] {
        let time = format!("\"${{{{ {time} }}}}\"");
        let delay = format!("value: 1, repeat: {{ max: 2, on_max: last, delay: {time} }}");
        for keys in [format!("sleep: {time}"), delay] {
            let mut task = TestTask::new(&plan(&keys, "01:00"));
            task.run_to_next_timer().observe(0, failed());
            let redrive = task.redrive_under(compile(&plan(&keys, "09:00")));
            assert_eq!(redrive.agents().is_empty(), is_ahead, "{keys}");
        }
    }
}

#[test]
fn a_redrive_under_another_plans_name_keeps_its_signal() {
    let steps = "
steps:
  paid: { signal: { name: payment, key: k } }
  ship: { needs: paid, agent: a, expect: any }
";
    let mut task = TestTask::new(steps);
    task.decide(vec![offer(0, "a", json!(5))])
        .observe(0, failed());
    let text = format!("name: other{steps}");
    let source = Source::gather("plan.yaml".into(), text, |_| Err(String::new()));
    let (program, _) = source
        .check(&BTreeMap::new(), Some(&pins()))
        .unwrap_or_else(|problems| panic!("{}", problems[0].rendered));
    assert_eq!(task.redrive_under(program).outcomes(), ["working"]);
}

#[test]
fn a_constant_time_past_the_deadline_fails_the_task_before_any_step_acts() {
    let start = |keys: &str| {
        let keys = keys.replace("FAR", "'2031-01-31T09:00:00Z'");
        TestTask::new(&format!(
            "steps: {{ first: {{ agent: a, expect: any }}, s: {{ needs: first, {keys} }} }}"
        ))
    };
    for keys in [
        "sleep: FAR",
        "steps: { inner: { sleep: FAR } }",
        "signal: { name: n, key: k }, deadline: FAR",
        "ask: Sure?, deadline: FAR",
    ] {
        let task = start(keys);
        assert!(task.agents().is_empty(), "{keys}");
        assert!(task.failure().contains("would wait until 2031"), "{keys}");
    }
    for keys in [
        "sleep: '1970-01-01T09:00:00Z'",
        "sleep: FAR, if: '${{ false }}'",
        "sleep: FAR, on_failure: continue",
    ] {
        assert_eq!(start(keys).outcomes(), ["working"], "{keys}");
    }
}

#[test]
fn items_that_would_queue_behind_waits_get_a_warning() {
    for (keys, count) in [
        ("value: 1, repeat: { max: 2, delay: 1m }", 1),
        ("steps: { t: { sleep: 1m } }", 1),
        ("steps: { t: { sleep: 1m } }, concurrency: 64", 0),
        ("steps: { t: { value: 1 } }", 0),
        ("sleep: 1m", 0),
    ] {
        let items = json!(vec![1; 65]);
        let program = compile(&format!("steps: {{ s: {{ for_each: {items}, {keys} }} }}"));
        assert_eq!(program.root.lint().len(), count, "{keys}");
    }
}
