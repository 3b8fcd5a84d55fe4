//! Replays of single tasks under changed plans. The seeded simulator has the general properties.

use super::waits::offer;
use super::*;
use crate::replay::{EffectChangeKind, Recording, Replayed, Verdict, replay, replay_within};
use std::sync::Arc;

/// Far fewer than a real replay may make, so that a test soon reaches it.
const MAX_EVENTS: usize = 5000;

impl TestTask {
    fn replay_under(&self, yaml: &str) -> Verdict {
        let events = self.events.iter().map(stored_and_read_back).collect();
        let program = Arc::new(self.program.for_replay());
        let recording = Recording::new(self.state.id, program, events).unwrap();
        let candidate = compile(yaml);
        let agents = TaskAgents::of(&candidate, &pins(), |_| PinId(2));
        replay_within(&recording, &candidate, &agents, MAX_EVENTS)
    }

    /// Why the task cannot be judged under the plan, as JSON.
    fn unknown_under(&self, yaml: &str) -> Value {
        match self.replay_under(yaml) {
            Verdict::CannotBeJudged(unknown) => json!(unknown),
            other => panic!("{other:?}"),
        }
    }

    /// The ending under the plan, which must be a difference, as JSON.
    fn ending_under(&self, yaml: &str) -> Value {
        match self.replay_under(yaml) {
            Verdict::Different(difference) => json!(difference.replayed)["ended"].clone(),
            other => panic!("{other:?}"),
        }
    }

    /// The changes to effects under the plan, which must end as the task did.
    fn effects_under(&self, yaml: &str) -> Vec<(EffectChangeKind, String)> {
        let Verdict::Different(difference) = self.replay_under(yaml) else {
            panic!("{:?}", self.replay_under(yaml));
        };
        let Replayed::Ended(ending) = &difference.replayed else {
            panic!("{difference:?}");
        };
        assert!(ending.is_same_as(&difference.recorded), "{difference:?}");
        let effects = difference.effects.into_iter();
        effects.map(|effect| (effect.change, effect.step)).collect()
    }

    fn answer_after(&mut self, seconds: u64, child: usize, result: Value) -> &mut Self {
        self.sleep(seconds).observe(child, completed(result))
    }
}

#[test]
fn a_task_that_has_not_settled_cannot_be_judged() {
    let task = one_step("");
    assert_eq!(task.unknown_under(&step_plan(""))["cause"], "not_settled");
}

#[test]
fn a_refused_request_is_a_difference() {
    let mut task = one_step("");
    task.answer_after(1, 0, json!(1));
    let candidate = format!("input: {{ type: object }}\n{}", step_plan(""));
    let Verdict::Different(difference) = task.replay_under(&candidate) else {
        panic!("the request must be refused");
    };
    assert!(matches!(difference.replayed, Replayed::Refused(why) if why.contains("input")));
}

#[test]
fn steps_match_by_their_messages_whatever_their_names_and_order() {
    let mut task = TestTask::new(
        "steps:
  one: { agent: a, send: first, expect: any }
  two: { agent: a, send: second, expect: any, needs: one }
output: ${{ [steps.one.result, steps.two.result] }}",
    );
    task.answer_after(5, 0, json!(1))
        .answer_after(5, 1, json!(2));
    let candidate = "steps:
  y: { agent: a, send: second, expect: any }
  x: { agent: a, send: first, expect: any }
output: ${{ [steps.x.result, steps.y.result] }}";
    assert_eq!(task.replay_under(candidate), Verdict::Same);

    let unknown = task.unknown_under(&candidate.replace("second", "third"));
    let parts = json!([{"text": "third"}]);
    assert_eq!(
        unknown,
        json!({"cause": "new_message", "step": "y", "agent": "a", "skill": null, "parts": parts})
    );
}

#[test]
fn equal_messages_keep_their_own_answers() {
    let plan = "steps: { s: { agent: a, for_each: [1, 2, 3], send: same, expect: any } }
output: ${{ steps.s.result }}";
    let mut task = TestTask::new(plan);
    for child in [2, 0, 1] {
        task.answer_after(1, child, json!(child));
    }
    let renamed = plan.replace("{ s:", "{ t:");
    let one_by_one = renamed
        .replace("steps.s", "steps.t")
        .replace("send:", "concurrency: 1, send:");
    assert_eq!(task.replay_under(&one_by_one), Verdict::Same);
}

#[test]
fn messages_of_one_session_are_new_in_another_order() {
    let plan = |first: &str, second: &str| {
        format!(
            "steps:
  one: {{ agent: a, session: task, send: {first}, expect: any }}
  two: {{ agent: a, session: task, send: {second}, expect: any, needs: one }}
output: done"
        )
    };
    let mut task = TestTask::new(&plan("hello", "bye"));
    task.answer_after(1, 0, json!(1))
        .answer_after(1, 1, json!(2));
    assert_eq!(task.replay_under(&plan("hello", "bye")), Verdict::Same);
    assert_eq!(
        task.unknown_under(&plan("bye", "hello"))["cause"],
        "new_message"
    );
}

#[test]
fn a_step_that_gave_up_on_a_held_agent_asks_for_no_approval() {
    let plan = "steps:
  nap: { sleep: 1s }
  s: { agent: a, needs: nap, for_each: [1, 2], require: any, expect: any, on_unavailable: fail,
       approval: { role: boss } }";
    let mut task = TestTask::new(plan);
    task.held_agents.insert("a", WaitCause::Drifted);
    task.run_to_next_timer();
    assert_eq!(task.outcomes(), ["failed", "failed"]);
    assert_eq!(task.replay_under(plan), Verdict::Same);
}

#[test]
fn another_skill_is_a_new_message() {
    let mut task = TestTask::new("steps: { s: { agent: b, expect: any } }");
    task.answer_after(1, 0, json!(1));
    let unknown = task.unknown_under("steps: { s: { agent: b, skill: k, expect: any } }");
    assert_eq!(unknown["skill"], "k");
}

#[test]
fn answers_are_judged_afresh() {
    let mut task = one_step("");
    task.answer_after(1, 0, json!("seven"));
    let ending = task.ending_under("steps: { s: { agent: a, expect: any } }");
    assert_eq!(ending["result"], json!({"s": "seven"}));
    assert_eq!(
        task.unknown_under(&step_plan("retry: 1"))["cause"],
        "further_retry"
    );

    let mut task = one_step("");
    task.answer_after(1, 0, json!(7));
    let ending = task.ending_under(&step_plan("check: '${{ result < 5 }}'"));
    assert_eq!(ending["reason"], "step_failed");
    assert_eq!(
        task.replay_under(&step_plan("artifact: out")),
        Verdict::Same
    );
    assert_eq!(
        task.ending_under(&step_plan("artifact: other"))["state"],
        "failed"
    );
}

#[test]
fn a_result_without_its_answer_is_judged_only_if_it_would_be_read_alike() {
    let mut task = one_step("");
    task.answer_after(1, 0, json!(7));
    for event in &mut task.events {
        if let EventKind::AttemptEnded { payload, .. } = &mut event.kind {
            payload.kept = None;
        }
    }
    assert_eq!(task.replay_under(&step_plan("retry: 2")), Verdict::Same);
    let ending = task.ending_under(&step_plan("check: '${{ result < 5 }}'"));
    assert_eq!(ending["state"], "failed");
    for candidate in [
        &step_plan("artifact: out"),
        "steps: { s: { agent: a, expect: any } }",
    ] {
        assert_eq!(task.unknown_under(candidate)["cause"], "answer_not_kept");
    }
}

#[test]
fn work_that_was_cut_short_cannot_be_awaited_longer() {
    let mut task = one_step("deadline: 10s");
    task.observe(0, acknowledged());
    task.run_to_next_timer().run_to_next_timer();
    let unknown = task.unknown_under(&step_plan("deadline: 20s"));
    assert_eq!(unknown["cause"], "awaited_longer");
    assert_eq!(task.replay_under(&step_plan("deadline: 5s")), Verdict::Same);
}

#[test]
fn a_shorter_deadline_cuts_a_call_short() {
    let mut task = one_step("");
    task.observe(0, acknowledged()).answer_after(8, 0, json!(1));
    assert_eq!(task.replay_under(&step_plan("deadline: 9s")), Verdict::Same);
    let Verdict::Different(difference) = task.replay_under(&step_plan("deadline: 7s")) else {
        panic!("the call must time out");
    };
    assert_eq!(difference.effects[0].change, EffectChangeKind::CallCutShort);
}

#[test]
fn a_late_timer_is_as_late_in_a_replay() {
    let plan = "steps:
  nap: { sleep: 5s }
  s: { agent: a, needs: nap, send: '${{ string(now()) }}', expect: any }
output: ${{ steps.s.result }}";
    let mut task = TestTask::new(plan);
    task.sleep(7)
        .decide(Vec::new())
        .answer_after(1, 0, json!(1));
    assert_eq!(
        task.replay_under(&plan.replace("nap", "rest")),
        Verdict::Same
    );
    assert_eq!(
        task.unknown_under(&plan.replace("5s", "4s"))["cause"],
        "new_message"
    );
}

#[test]
fn a_dropped_call_is_a_difference_though_the_result_is_the_same() {
    let mut task = TestTask::new("steps: { pay: { agent: a, expect: any } }\noutput: done");
    task.answer_after(1, 0, json!(1));
    assert_eq!(
        task.effects_under("steps: { pay: { value: 1 } }\noutput: done"),
        [(EffectChangeKind::CallDropped, "pay".into())]
    );
}

#[test]
fn a_dropped_retry_is_told_from_a_dropped_call() {
    for keys in ["", ", idempotent: true"] {
        let plan = format!("steps: {{ s: {{ agent: a, expect: any, retry: 1{keys} }} }}");
        let mut task = TestTask::new(&plan);
        task.sleep(1).observe(0, failed()).run_to_next_timer();
        task.answer_after(1, 0, json!(1));
        let changes = |yaml: &str| match task.replay_under(yaml) {
            Verdict::Different(difference) => json!(difference.effects),
            other => panic!("{other:?}"),
        };
        let only = |change| json!([{"change": change, "step": "s", "agent": "a"}]);
        assert_eq!(
            changes(&plan.replace("retry: 1", "retry: 0")),
            only("retry_dropped")
        );
        assert_eq!(changes("steps: { s: { value: 1 } }"), only("call_dropped"));
    }
}

#[test]
fn a_move_off_a_version_that_died_is_the_same() {
    let plan = step_plan("deadline: 12s");
    let mut task = TestTask::new(&plan);
    let refusal = Observation::NotStarted {
        detail: "could not connect".into(),
        obstacle: Obstacle::Unreachable,
    };
    task.moves.insert(PinId(1), PinId(3));
    task.sleep(1).observe(0, refusal);

    // The answer to the resend ends with the very error that the message has been waiting out.
    task.now = task.state.next_timer().unwrap();
    let mut admit = |_: AdmissionRequest<'_>| {
        Admission::VersionDown("revision 1 is down: could not connect".into())
    };
    let decided = decide(
        &mut task.state,
        &task.program,
        Vec::new(),
        task.now,
        &mut admit,
    );
    task.events.extend(decided.events);

    task.run_to_next_timer().answer_after(1, 0, json!(1));
    let types: Vec<_> = task
        .events
        .iter()
        .map(|it| json!(it.kind)["type"].clone())
        .collect();
    assert_eq!(
        types[3..9],
        [
            "attempt_started",
            "send_deferred",
            "attempt_ended",
            "agent_repinned",
            "attempt_started",
            "attempt_ended"
        ]
    );
    assert_eq!(task.replay_under(&plan), Verdict::Same);
}

#[test]
fn a_redrive_that_settled_once_its_news_was_told_is_the_same() {
    let mut redrive = one_step("").observe(0, failed()).redrive();
    redrive.answer_after(1, 0, json!(1));
    let news = redrive.state.redrive().news_to_tell().unwrap();
    redrive.sleep(1).decide(vec![Input::NewsTold(news)]);
    assert_eq!(redrive.replay_under(&step_plan("")), Verdict::Same);
}

#[test]
fn an_undo_that_is_added_or_dropped_is_a_difference() {
    let plan = |keys: &str| {
        format!(
            "steps:
  book: {{ agent: a, expect: any, {keys} }}
  pay: {{ agent: b, expect: any, needs: book }}"
        )
    };
    let with_undo = plan("compensate: { expect: any }");

    let mut task = TestTask::new(&plan(""));
    task.answer_after(1, 0, json!(1)).observe(1, failed());
    let added = (EffectChangeKind::UndoAdded, "book".into());
    assert_eq!(task.effects_under(&with_undo), [added]);

    let mut task = TestTask::new(&with_undo);
    task.answer_after(1, 0, json!(1)).observe(1, failed());
    task.answer_after(1, 2, json!("undone"));
    let dropped = (EffectChangeKind::UndoDropped, "book".into());
    assert_eq!(task.effects_under(&plan("")), [dropped]);
    assert_eq!(
        task.replay_under(&with_undo.replace("book", "hold")),
        Verdict::Same
    );
}

#[test]
fn what_nobody_was_asked_cannot_be_judged() {
    let mut task = one_step("");
    task.answer_after(1, 0, json!(1));
    let cause = |yaml: &str| task.unknown_under(yaml)["cause"].clone();
    assert_eq!(
        cause(&step_plan("approval: { role: boss }")),
        "new_approval"
    );
    assert_eq!(cause("steps: { s: { ask: Sure? } }"), "new_question");
    assert_eq!(
        cause("steps: { s: { signal: { name: paid, key: k } } }"),
        "new_signal"
    );
    assert_eq!(
        cause(&step_plan("send: '${{ history }}'")),
        "history_not_kept"
    );
}

#[test]
fn a_rejected_signal_is_judged_only_under_the_same_checks() {
    let plan = "steps: { s: { signal: { name: paid, key: k }, expect: { type: integer } } }";
    let mut task = TestTask::new(plan);
    task.sleep(1).decide(vec![offer(0, "bad", json!("x"))]);
    task.sleep(1).decide(vec![offer(0, "good", json!(1))]);
    assert_eq!(task.replay_under(plan), Verdict::Same);
    let unknown = task.unknown_under(&plan.replace("{ type: integer }", "any"));
    assert_eq!(unknown["cause"], "signal_not_kept");
}

#[test]
fn a_rejected_signal_is_judged_only_if_its_check_reads_the_same_values() {
    let plan = "steps:
  least: { value: 10 }
  other: { value: 1 }
  s: { signal: { name: paid, key: k }, expect: any, check: '${{ result >= steps.least.result }}' }
output: ${{ steps.s.result }}";
    let mut task = TestTask::new(plan);
    task.sleep(1).decide(vec![offer(0, "low", json!(7))]);
    task.sleep(1).decide(vec![offer(0, "high", json!(12))]);
    let unrelated = plan.replace("value: 1 ", "value: 2 ");
    assert_eq!(task.replay_under(&unrelated), Verdict::Same);
    let unknown = task.unknown_under(&plan.replace("value: 10", "value: 5"));
    assert_eq!(unknown["cause"], "signal_not_kept");
}

#[test]
fn a_refusal_is_judged_only_if_the_condition_of_its_retry_reads_the_same_values() {
    let plan = "steps:
  again: { value: false }
  s: { agent: a, expect: any, retry: { max: 1, if: '${{ steps.again.result }}' } }";
    let mut task = TestTask::new(plan);
    task.sleep(1).observe(0, Observation::Refused("no".into()));
    assert_eq!(task.replay_under(plan), Verdict::Same);
    let unknown = task.unknown_under(&plan.replace("false", "true"));
    assert_eq!(unknown["cause"], "agent_unavailable");
}

#[test]
fn a_dropped_approval_is_a_difference_only_if_the_task_needed_it() {
    let guarded = step_plan("approval: { role: boss }");
    let never_asks = step_plan("approval: { role: boss, if: '${{ 1 > 2 }}' }");
    let mut task = TestTask::new(&guarded);
    let grant = ApprovalDecision {
        approval: ApprovalNo(0),
        by: Caller::Operator,
        is_granted: true,
        why: None,
    };
    task.sleep(1).decide(vec![Input::ApprovalDecided(grant)]);
    task.answer_after(1, 0, json!(1));
    assert_eq!(task.replay_under(&guarded), Verdict::Same);
    for candidate in [&step_plan(""), &never_asks] {
        let dropped = (EffectChangeKind::ApprovalDropped, "s".into());
        assert_eq!(task.effects_under(candidate), [dropped]);
    }

    let mut task = TestTask::new(&never_asks);
    task.answer_after(1, 0, json!(1));
    assert_eq!(task.replay_under(&step_plan("")), Verdict::Same);
}

#[test]
fn an_outage_is_judged_only_under_the_same_rules_for_it() {
    let mut task = one_step("on_unavailable: fail");
    let refusal = Observation::NotStarted {
        detail: "refused".into(),
        obstacle: Obstacle::Unreachable,
    };
    task.sleep(1).observe(0, refusal);
    assert_eq!(
        task.replay_under(&step_plan("on_unavailable: fail")),
        Verdict::Same
    );
    assert_eq!(
        task.unknown_under(&step_plan(""))["cause"],
        "agent_unavailable"
    );
}

#[test]
fn a_mended_undo_is_not_taken_for_one_that_was_barred() {
    let plan = |send: &str| {
        format!(
            "steps:
  book: {{ agent: a, expect: any, compensate: {{ expect: any, send: '{send}' }} }}
  pay: {{ agent: b, expect: any, needs: book }}"
        )
    };
    let broken = plan("${{ result.missing }}");
    let mut task = TestTask::new(&broken);
    task.answer_after(1, 0, json!({})).observe(1, failed());
    assert_eq!(task.replay_under(&broken), Verdict::Same);
    let added = (EffectChangeKind::UndoAdded, "book".into());
    assert_eq!(task.effects_under(&plan("cancel")), [added]);
}

#[test]
fn a_role_that_was_set_since_plays_no_part() {
    let mut task = one_step("");
    task.answer_after(1, 0, json!(1));
    let guarded = || {
        let mut program = compile(&step_plan(""));
        let role = Some("boss".parse().unwrap());
        Arc::make_mut(&mut program.approval_roles).set_present(
            &"a".parse().unwrap(),
            PinId(1),
            role,
        );
        program
    };
    let recording = Recording::new(task.state.id, guarded().into(), task.events).unwrap();
    let agents = TaskAgents::of(&guarded(), &pins(), |_| PinId(1));
    assert_eq!(replay(&recording, &guarded(), &agents), Verdict::Same);
}

#[test]
fn a_candidate_that_loops_is_stopped() {
    let mut task = one_step("");
    task.answer_after(1, 0, json!(1));
    let mut step = "value: 1".to_owned();
    for _ in 0..4 {
        step = format!("repeat: {{ max: 100 }}, steps: {{ s: {{ {step} }} }}");
    }
    let unknown = task.unknown_under(&format!("steps: {{ s: {{ {step} }} }}"));
    assert_eq!(unknown["cause"], "too_much_work");
}

/// It takes several decisions to start all the children, and those are a millisecond apart.
#[test]
fn a_large_batch_is_the_same_under_another_name() {
    let plan = "steps:
  each: { agent: a, for_each: '${{ input }}', concurrency: 600, expect: any }
output: ${{ steps.each.result }}";
    let program = compile(plan);
    let message = Message::user(vec![Part::data(Value::from_iter(0..1000))]);
    let request = Request::admit(message, &program.root).unwrap();
    let agents = TaskAgents::of(&program, &pins(), |_| PinId(1));
    let id = TaskId(uuid::Uuid::from_u128(7));
    let caller = (Caller::Anonymous, CallerAuth::default());
    let mut now = Moment(0);
    let (mut state, created) = create(id, &program, agents, caller, request, now);

    let mut events = vec![created];
    let mut admit = |_: AdmissionRequest<'_>| Admission::Go(AgentCapabilities::default());

    while !state.settled {
        now = now + Duration::from_millis(1);
        let answer = |id: AttemptId| Input::Observed(id, completed(json!(id.child)));
        let inputs = state.open_attempts().take(7).map(answer).collect();
        events.extend(decide(&mut state, &program, inputs, now, &mut admit).events);
    }

    let recording = Recording::new(id, program.into(), events).unwrap();
    let candidate = compile(
        &plan
            .replace(" each:", " all:")
            .replace("steps.each", "steps.all"),
    );
    let agents = TaskAgents::of(&candidate, &pins(), |_| PinId(1));
    assert_eq!(replay(&recording, &candidate, &agents), Verdict::Same);
}
