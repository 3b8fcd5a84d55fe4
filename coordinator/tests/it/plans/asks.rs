//! The `ask` step, as each kind of caller meets it.

use crate::support::harness::*;
use serde_json::{Value, json};

const SIZE_THEN_NOTE: &str = "
steps:
  size: { ask: Which size?, expect: { enum: [small, large] } }
  note: { ask: 'Any note for the ${{ steps.size.result }} one?' }";

/// The parameters of a `SendMessage` that replies to `task` with `text`.
fn reply_params(task: &Value, message_id: &str, text: &str) -> Value {
    json!({"message": {
        "messageId": message_id,
        "taskId": task["id"],
        "role": "ROLE_USER",
        "parts": [{"text": text}],
    }})
}

fn with_plan(plan: &str) -> Muster {
    let muster = Muster::new();
    muster.add_plan("p", plan);
    muster
}

#[test]
fn an_a2a_caller_is_asked_again_until_its_reply_passes_across_kills() {
    let muster = with_plan(SIZE_THEN_NOTE);
    let server = muster.serve("");
    let task = server.call("SendMessage", message("m", json!({})))["task"].take();
    let asked = &task["status"]["message"];
    assert_eq!(task["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
    assert_eq!(asked["parts"], json!([{"text": "Which size?"}]));
    let schema = json!({"enum": ["small", "large"]});
    assert_eq!(asked["metadata"][REPORT_URI]["schema"], schema);
    let listed = &task["metadata"][REPORT_URI]["questions"][0];
    assert_eq!(
        (&listed["id"], &listed["schema"]),
        (&asked["messageId"], &schema)
    );

    drop(server);
    let server = muster.serve("");
    assert_eq!(
        server.call("GetTask", json!({"id": task["id"]}))["status"],
        task["status"]
    );
    let send = |id, text| server.call("SendMessage", reply_params(&task, id, text))["task"].take();
    for _ in 0..2 {
        let again = send("bad", "huge")["status"]["message"].take();
        assert_eq!(again["parts"][0]["text"], "Which size?");
        assert_contains(&again["parts"][1]["text"], "\"huge\" is not one of");
        assert_ne!(again["messageId"], asked["messageId"]);
    }
    assert_eq!(muster.events(&task["id"], "reply_rejected").len(), 1);

    // A reply that is sent again does not answer the next question.
    for _ in 0..2 {
        let next = send("good", "Large")["status"]["message"].take();
        assert_eq!(
            next["parts"],
            json!([{"text": "Any note for the large one?"}])
        );
    }
    let mut stale = reply_params(&task, "stale", "small");
    stale["message"]["metadata"] = json!({REPORT_URI: {"question": asked["messageId"]}});
    assert_contains(
        &server.call("SendMessage", stale)["message"],
        "no longer asks",
    );

    let done = send("note", "Ring twice.");
    assert_eq!(
        done["artifacts"][0]["parts"][0]["data"],
        json!({"size": "large", "note": "Ring twice."})
    );
    assert_eq!(done["history"].as_array().unwrap().len(), 4);
}

#[test]
fn run_exits_at_the_question_and_tasks_reply_picks_one_of_several() {
    let muster = with_plan(
        "steps: { s: { for_each: [a, b], ask: 'How many ${{ item }}?', expect: { type: integer } } }",
    );
    muster
        .run("run p")
        .exits(3)
        .stderr_has("s[1] needs input: How many b?")
        .stderr_has(r#"expects {"type":"integer"}"#)
        .stderr_has("--question q1 TEXT");
    let needy = muster.run("tasks list --needs question --json").json();
    let id = task_id(&needy[0]);
    let reply = |arguments: &str| muster.run(&format!("tasks reply {id} {arguments}"));

    reply("--child 0 1")
        .exits(2)
        .stderr_has("the plan itself asks");
    reply("--question q7 1")
        .exits(1)
        .stderr_has("no longer asks");
    reply("--question q1 two")
        .exits(3)
        .stderr_has("was not accepted");
    reply("--question q1 2").exits(3);
    muster.write("reply.json", "1");
    assert_eq!(
        reply("--input reply.json").exits(0).json(),
        json!({"s": [1, 2]})
    );
    assert_eq!(
        muster.run("tasks list --needs question --json").json(),
        json!([])
    );
    muster
        .run(&format!("ledger show {id}"))
        .stdout_has("`s[1]` asks: How many b?")
        .stdout_has("`s[1]` rejected a reply by operator");
}

#[test]
fn run_asks_the_plans_question_at_a_terminal() {
    let muster = with_plan(SIZE_THEN_NOTE);
    muster
        .run_at_terminal("run p", "huge\nsmall\nNone.\n")
        .exits(0)
        .stdout_has("size asks: Which size?")
        .stdout_has("The last reply was not accepted");
    assert_eq!(
        muster.wait_for_newest_task(|_| true)["result"],
        json!({"size": "small", "note": "None."})
    );
}

#[test]
fn a_reply_for_a_question_that_timed_out_does_not_answer_the_next() {
    let muster = with_plan(
        "steps:
  first: { ask: Gift wrap?, deadline: 100ms, on_failure: continue }
  second: { ask: Delete it all?, if: \"${{ steps.first.state == 'failed' }}\" }",
    );
    let server = muster.serve("");
    let task = server.call("SendMessage", message("m", json!({})))["task"].take();
    muster.wait_for_task(&task["id"], |task| {
        task["report"]["questions"][0]["step"] == "second"
    });
    let refused = server.call("SendMessage", reply_params(&task, "r1", "yes"));
    assert_contains(&refused["message"], "has withdrawn a question");
    let done = server.call("SendMessage", reply_params(&task, "r2", "no"))["task"].take();
    assert_eq!(done["artifacts"][0]["parts"][0]["data"]["second"], "no");
}

#[test]
fn a_parent_relays_the_question_its_schema_and_a_rejection() {
    let inner = with_plan("steps: { s: { ask: How many?, expect: { type: integer } } }");
    let server = inner.serve("");
    let outer = Muster::new();
    outer.add_agent("team", &server.url);
    let task = outer.run_step("agent: team, expect: any").exits(3).json();
    let question = &task["report"]["questions"][0];
    assert_eq!(question["text"], "How many?");
    assert_eq!(question["schema"], json!({"type": "integer"}));

    let reply = |text: &str| outer.run(&format!("tasks reply {} {text}", task_id(&task)));
    reply("some").exits(3).stderr_has("was not accepted");
    assert_eq!(reply("7").exits(0).json(), json!({"s": {"s": 7}}));
}

#[test]
fn a_redrive_keeps_the_reply_and_erasure_removes_it_with_the_question() {
    let muster = with_plan(
        "steps:
  s: { ask: 'Where does ${{ input }} live?', expect: { type: string, minLength: 6 } }
  t: { value: '${{ int(steps.s.result) }}' }",
    );
    let task = muster.run("run p --text Zelda --json").exits(3).json();
    let id = task_id(&task);
    muster.run(&format!("tasks reply {id} Oslo")).exits(3);
    muster.run(&format!("tasks reply {id} Hyrule")).exits(1);

    let redrive = muster
        .run(&format!("tasks redrive {id} --json"))
        .exits(1)
        .json();
    let ended = muster.events(&redrive["id"], "wait_ended");
    assert_eq!(ended[0]["payload"]["result"], "Hyrule");

    let stored = || {
        muster
            .run(&format!("ledger show {id} --json"))
            .exits(0)
            .stdout
    };
    let words = ["Zelda", "Oslo", "Hyrule"];
    assert!(words.iter().all(|word| stored().contains(word)));
    muster.run(&format!("ledger erase {id} --yes")).exits(0);
    assert!(!words.iter().any(|word| stored().contains(word)));
}

#[test]
fn a_plan_test_scripts_the_replies() {
    let muster = with_plan(SIZE_THEN_NOTE);
    muster
        .write(
            "p.test.yaml",
            "tests:
  nobody replies:
    expect: { state: input_required, report: { questions: [{ step: size }] } }
  the first reply is asked for again:
    replies: [huge, small, Thanks.]
    reply_after: 1h
    crash_after: 90m
    expect: { result: { size: small, note: Thanks. }, within: 3h }",
        )
        .run("plans test p.yaml")
        .exits(0)
        .stdout_has("2 tests: 2 passed");

    let with_default = "name: q
steps: { size: { ask: Which size?, deadline: 1h, on_failure: continue } }
output: \"${{ steps.size.state == 'failed' ? 'small' : steps.size.result }}\"";
    muster
        .write("q.yaml", with_default)
        .write(
            "q.test.yaml",
            "tests: { nobody replies: { expect: { result: small } } }",
        )
        .run("plans test q.yaml")
        .exits(0);
}
