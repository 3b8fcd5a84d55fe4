//! The `ask` step.

use super::*;
use crate::plan::Plan;
use a2a_types::{TaskState, TaskStatus};

fn one_ask(keys: &str) -> TestTask {
    TestTask::new(&format!("steps: {{ s: {{ ask: How many?, {keys} }} }}"))
}

/// A reply to the waiter's question as it stands now.
fn reply_to(task: &TestTask, waiter: Waiter, text: &str) -> Input {
    Input::Reply(QuestionReply {
        to: waiter,
        question: task.state.questions().open_number(waiter).unwrap(),
        message: Message::user(vec![Part::text(text)]).into(),
        by: Some(Caller::Operator),
    })
}

impl TestTask {
    /// Replies to the question that callers are shown.
    fn reply(&mut self, text: &str) -> &mut Self {
        let reply = reply_to(self, self.state.waits.first().unwrap(), text);
        self.decide(vec![reply])
    }

    fn open_questions(&self) -> Vec<String> {
        let questions = self.state.reports().full().questions;
        questions.into_iter().map(|one| one.text).collect()
    }
}

fn agent_asks(text: &str) -> Observation {
    Observation::Asked(
        AgentQuestion {
            status: TaskStatus {
                state: TaskState::InputRequired,
                message: Some(Message::agent(vec![Part::text(text)])),
                timestamp: None,
            },
            context: None,
            artifacts: Vec::new(),
            stamps: Vec::new(),
        }
        .into(),
    )
}

#[test]
fn the_reply_is_the_result_and_is_text_by_default() {
    let mut task = one_ask("");
    assert_eq!(task.state.task_state(), TaskState::InputRequired);
    assert!(task.state.only_waits_for_a_person());
    assert_eq!(task.state.accounts().need_bits(), Need::Question.bit());
    assert!(task.state.reports().full().waits.is_empty());

    task.claim().reply("42");
    assert_eq!(task.result(), json!({"s": "42"}));
    assert_eq!(task.state.accounts().need_bits(), 0);
}

#[test]
fn a_reply_that_fails_is_asked_for_again_with_the_reason() {
    let mut task = one_ask("expect: { type: integer }, check: '${{ result > 0 }}'");
    let first = task.report()["questions"][0].take();
    assert_eq!(first["schema"], json!({"type": "integer"}));

    let bad = reply_to(&task, WaitNo(0).into(), "many");
    task.decide(vec![bad.clone(), bad]);
    assert_eq!(task.count_events("reply_rejected"), 1);
    assert!(task.open_questions()[0].contains("not of type \"integer\""));
    assert_ne!(task.report()["questions"][0]["id"], first["id"]);

    task.reply("0");
    assert!(task.open_questions()[0].contains("`result > 0` does not hold"));
    assert_eq!(task.reply("3").result(), json!({"s": 3}));
    assert_eq!(task.state.replies.len(), 3);
}

#[test]
fn the_twentieth_rejected_reply_fails_the_step() {
    let mut task = one_ask("expect: { type: integer }");
    for _ in 0..20 {
        task.reply("many");
    }
    assert!(task.failure().contains("limit of 20 rejected replies"));
    assert!(task.state.settled);
}

#[test]
fn questions_take_turns_with_those_of_children_and_keep_their_turn() {
    let mut task = TestTask::new(
        "steps:
  first: { ask: First?, expect: { type: boolean } }
  child: { agent: a, expect: any }
  last: { ask: Last?, needs: first }",
    );
    task.observe(0, acknowledged())
        .observe(0, agent_asks("Child?"));
    task.reply("perhaps");
    assert!(task.open_questions()[0].starts_with("First?"));
    task.reply("y");
    assert_eq!(task.open_questions(), ["Child?", "Last?"]);
    assert!(!task.state.waits.was_withdrawn);
}

#[test]
fn a_deadline_fails_the_step_and_withdraws_its_question() {
    let mut task = TestTask::new(
        "steps:
  s: { ask: Soon?, deadline: 1h, on_failure: continue }
  other: { ask: Instead?, if: \"${{ steps.s.state == 'failed' }}\" }",
    );
    let late = reply_to(&task, WaitNo(0).into(), "now");
    task.run_to_next_timer().decide(vec![late]);
    assert_eq!(task.open_questions(), ["Instead?"]);
    assert!(task.state.waits.was_withdrawn && task.state.replies.is_empty());
    let detail = task.state.runs[0].detail.as_deref();
    assert_eq!(detail, Some("no reply came within 1h (timed_out)"));

    let mut task = one_ask("deadline: 1h");
    assert_eq!(task.sleep(3599).reply("a").result(), json!({"s": "a"}));

    let task = one_ask("deadline: \"${{ '2d' }}\"");
    assert!(task.failure().contains("longer `deadline`"));
}

#[test]
fn a_late_reply_loses_even_if_no_timer_has_fired() {
    for plan in [
        "steps: { s: { ask: Soon?, deadline: 1h } }",
        "steps: { g: { deadline: 1h, steps: { s: { ask: Soon? } } } }",
        "deadline: 1h\nsteps: { s: { ask: Soon? } }",
    ] {
        let mut task = TestTask::new(plan);
        task.sleep(3600).reply("a");
        assert!(task.state.replies.is_empty(), "{plan}");
        assert!(task.state.step_waits().has_timed_out(WaitNo(0)), "{plan}");
    }
}

#[test]
fn each_item_and_each_round_has_a_question_of_its_own() {
    let mut task = TestTask::new(
        "steps:
  s:
    for_each: [a, b]
    ask: { item: '${{ item }}', round: '${{ round }}' }
    expect: { type: boolean }
    repeat: { until: '${{ result }}', max: 2, on_max: last }",
    );
    task.reply("no").reply("yes");
    assert_eq!(task.open_questions(), [r#"{"item":"a","round":2}"#]);
    assert_eq!(task.reply("no").result(), json!({"s": [false, true]}));
}

#[test]
fn a_cancel_closes_the_question_and_undoes_earlier_work() {
    let mut task = TestTask::new(
        "steps:
  book: { agent: a, expect: any, compensate: { expect: any } }
  s: { needs: book, steps: { inner: { ask: Sure? } } }",
    );
    task.observe(0, completed(json!(1)));
    let late = reply_to(&task, WaitNo(0).into(), "yes");
    task.decide(vec![Input::Cancel(Caller::Anonymous), late]);
    assert!(task.open_questions().is_empty() && task.state.replies.is_empty());
    assert!(task.observe(1, completed(json!(1))).state.settled);
    assert_eq!(task.report()["compensations"][0]["outcome"], "accepted");
}

#[test]
fn a_paused_task_takes_the_reply_and_sends_nothing() {
    let mut task =
        TestTask::new("steps: { s: { ask: Go? }, t: { agent: a, expect: any, needs: s } }");
    task.decide(vec![Input::Pause(Caller::Operator)])
        .reply("go");
    assert_eq!(task.count_events("reply_accepted"), 1);
    assert_eq!(task.count_events("attempt_started"), 0);
    task.decide(vec![Input::Resume(Caller::Operator)]);
    assert_eq!(task.count_events("attempt_started"), 1);
}

#[test]
fn a_redrive_keeps_the_reply_to_the_same_question_if_it_still_passes() {
    let yaml = |keys: &str| {
        format!("steps: {{ s: {{ {keys} }}, t: {{ agent: a, expect: any, needs: s }} }}")
    };
    let plan = |keys: &str| compile(&yaml(keys));
    let same = "for_each: [a, b], ask: How many?, expect: { type: integer }";
    let mut task = TestTask::new(&yaml(same));
    task.reply("1").reply("2").observe(0, failed());

    let mut redrive = task.redrive_under(plan(&same.replace("[a, b]", "[b, c, a]")));
    assert_eq!(redrive.open_questions(), ["How many?"]);
    redrive.reply("3").observe(0, completed(json!(0)));
    assert_eq!(redrive.result()["s"], json!([2, 3, 1]));

    let stricter = task.redrive_under(plan(&same.replace("integer", "integer, minimum: 2")));
    assert_eq!(stricter.open_questions().len(), 1);
    let reworded = task.redrive_under(plan(&same.replace("many", "much")));
    assert_eq!(reworded.open_questions().len(), 2);
}

#[test]
fn a_question_that_is_empty_or_too_large_fails_its_step() {
    let plan = "steps: { s: { ask: '${{ message.text }}' } }";
    for (text, reason) in [(" ".into(), "empty"), ("a".repeat(70_000), "64 KiB")] {
        let task = TestTask::with_message(plan, Message::user(vec![Part::text(text)]));
        assert!(task.failure().contains(reason), "{reason}");
    }
}

#[test]
fn a_wrong_ask_is_refused_and_so_is_one_that_a_model_proposes() {
    for (keys, problem) in [
        ("ask: ''", "asks nothing"),
        ("ask: a, agent: a", "both `agent` and `ask`"),
        ("ask: a, retry: 1", "calls no agent"),
        ("ask: a, deadline: 0s", "no time"),
        ("ask: a, deadline: 2d", "the task's deadline is"),
        ("ask: '${{ result }}'", "result"),
    ] {
        let yaml = format!("name: p\nsteps: {{ s: {{ {keys} }} }}");
        let source = Source::gather("plan.yaml".into(), yaml, |_| Err(String::new()));
        let problems = source.check(&BTreeMap::new(), Some(&pins())).err().unwrap();
        let rendered = &problems[0].rendered;
        assert!(rendered.contains(problem), "{rendered}");
    }

    let document = json!({"steps": {"s": {"ask": "Your password?"}}});
    let refusal = Plan::compile_proposal(document, Vec::new(), &pins()).err();
    assert!(refusal.unwrap().contains("may not use `ask`"));
    let own = compile("steps: { s: { ask: Which file?, expect: parts } }");
    assert!(own.root.check_confinement(&pins()).is_empty());
}
