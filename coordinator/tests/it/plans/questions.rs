//! Children's questions, and conversations that outlast an attempt.

use crate::support::harness::*;
use crate::support::mock::*;
use serde_json::{Value, json};

/// Three children, each of which asks its item and answers with the reply.
const ASKERS: &str = r#"
steps:
  s: { agent: chaos, for_each: [a, b, c], send: { mode: ask, value: "${{ item }}" }, expect: any }
output: ${{ steps.s.result.map(one, one.value) }}"#;

fn asking(count: usize) -> impl Fn(&Value) -> bool {
    move |task| task["report"]["questions"].as_array().unwrap().len() == count
}

fn words_to(task: &Value, id: &str, text: &str) -> Value {
    json!({"message": {"messageId": id, "taskId": task["id"], "role": "ROLE_USER", "parts": [{"text": text}]}})
}

fn shown(task: &Value) -> &str {
    task["status"]["message"]["parts"][0]["text"]
        .as_str()
        .unwrap()
}

#[test]
fn each_a2a_reply_reaches_the_child_that_asked_across_kills() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", ASKERS);
    let mut server = muster.serve("");
    let mut task = server.call("SendMessage", message("m", json!({})))["task"].take();
    muster.task_once(asking(3));
    for _ in 0..3 {
        assert_eq!(task["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
        drop(server);
        server = muster.serve("");
        let reply = words_to(&task, shown(&task), &format!("for {}", shown(&task)));
        server.call("SendMessage", reply.clone());
        // A reply that is sent again answers no other question.
        task = server.call("SendMessage", reply)["task"].take();
        // A kill between a reply's commit and its send would leave that reply in doubt.
        muster.task_once(|task| task["parked"] == true || task["state"] == "completed");
    }
    assert_eq!(
        task["artifacts"][0]["parts"][0]["data"],
        json!(["for a", "for b", "for c"])
    );
    assert_eq!(
        server.call("SendMessage", words_to(&task, "late", "more"))["code"],
        -32004
    );
}

#[test]
fn run_leaves_at_a_question_and_tasks_reply_goes_on() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", ASKERS);
    muster
        .run("run p")
        .exits(3)
        .stderr_has("s[1] (chaos) needs input: b")
        .stderr_has("--child 1 TEXT");
    let id = muster.task_once(asking(3))["id"]
        .as_str()
        .unwrap()
        .to_owned();
    muster
        .run(&format!("tasks reply {id} --child 7 x"))
        .exits(2)
        .stderr_has("must be the id or the number of a child that waits");
    muster
        .run(&format!("tasks reply {id} --child 2 last"))
        .exits(3);
    muster
        .write("reply.json", "[1]")
        .run(&format!("tasks reply {id} --child 0 --input reply.json"))
        .exits(3);
    assert_eq!(
        muster
            .run(&format!("tasks reply {id} --text -x"))
            .exits(0)
            .json(),
        json!([[1], "-x", "last"])
    );
    muster
        .run(&format!("tasks reply {id} more"))
        .exits(1)
        .stderr_has("has no open question");
}

#[test]
fn run_asks_at_a_terminal() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "p",
        ASKERS
            .replace("[a, b, c]", "[a, b], concurrency: 1")
            .as_str(),
    );
    let screen = muster
        .run_at_terminal("run p", "\nfirst\nsecond\n")
        .exits(0)
        .stdout_has("s[1] (chaos) asks: b");
    assert_eq!(
        muster.task_once(|_| true)["result"],
        json!(["first", "second"]),
        "{}",
        screen.stdout
    );
    muster
        .run_at_terminal("run p", "\x04")
        .exits(3)
        .stdout_has("muster tasks reply");
}

#[test]
fn auth_required_is_relayed_and_a_question_passes_through_two_coordinators() {
    let (inner, _) = Muster::with_samples();
    inner.add_plan(
        "p",
        "steps: { s: { agent: chaos, expect: any } }\noutput: ${{ steps.s.result.value }}",
    );
    let (server, outer) = (inner.serve(""), Muster::new());
    outer.add_agent("team", &server.url);
    let task = outer
        .run_step("agent: team, expect: text, send: { mode: authorize, value: Sign in. }")
        .exits(3)
        .json();
    let question = &task["report"]["questions"][0];
    assert_eq!(
        [&task["state"], &question["awaits"], &question["text"]],
        ["auth_required", "authorization", "Sign in."]
    );
    let done = outer
        .run(&format!(
            "tasks reply {} done",
            task["id"].as_str().unwrap()
        ))
        .exits(0);
    assert_eq!(done.json(), json!({"s": "done"}));
}

#[test]
fn a_reply_names_its_task_and_a_retry_never_names_a_finished_one() {
    let agent = Mock::polled(|call| match (call.is_send(), call.nth) {
        (true, 1) => reply(call, task("t", "FAILED")),
        (true, 2) => reply(call, done("u", json!(1))),
        _ => reply(call, task("t", "INPUT_REQUIRED")),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let task = muster
        .run_step("agent: a, expect: any, retry: 1")
        .exits(3)
        .json();
    muster
        .run(&format!("tasks reply {} yes", task["id"].as_str().unwrap()))
        .exits(0);
    let sent: Value = agent
        .calls("Send")
        .iter()
        .map(|call| call.params["message"].clone())
        .collect();
    assert_eq!(
        (column(&sent, "taskId"), &sent[1]["contextId"]),
        (json!([null, "t", null]), &json!("c"))
    );
    assert_ne!(sent[0]["contextId"], sent[2]["contextId"]);
}

#[test]
fn on_question_fail_cancels_the_child() {
    let (muster, _) = Muster::with_samples();
    let task = muster
        .run_step("agent: chaos, expect: any, send: ask, on_question: fail")
        .exits(1);
    let child = task.stdout_has("waits for a person").json()["children"][0].take();
    assert_eq!(
        [&child["outcome"], &child["cancel"]],
        ["failed", "confirmed"]
    );
}

#[test]
fn a_session_lasts_for_an_attempt_a_task_or_the_callers_context() {
    for (session, distinct) in [("attempt", 6), ("task", 3), ("context", 2)] {
        let (muster, agent) = (
            Muster::new(),
            Mock::polled(|call| reply(call, done("t", json!(1)))),
        );
        muster.add_agent("a", &agent.url);
        muster.add_plan(
            "p",
            &format!(
                "steps: {{ s: {{ agent: a, expect: any, for_each: [1, 2], session: {session} }} }}"
            ),
        );
        for context in ["x", "x", "y"] {
            muster.run(&format!("run p --context {context}")).exits(0);
        }
        let contexts: std::collections::BTreeSet<_> = agent
            .calls("Send")
            .iter()
            .map(|call| call.params["message"]["contextId"].to_string())
            .collect();
        assert_eq!(contexts.len(), distinct, "{session}");
    }
}

#[test]
fn a_large_turn_is_marked_as_left_out_and_the_others_stay_in_the_history() {
    let muster = Muster::new();
    let turns =
        "history.map(turn, [turn.input.words.substring(0, 5), turn.input.n, has(turn.left_out)])";
    muster.add_plan(
        "p",
        &format!(
            "steps: {{ s: {{ value: '${{{{ {turns} }}}}' }} }}\noutput: ${{{{ steps.s.result }}}}"
        ),
    );
    let say = |words: String| {
        muster
            .write("in.json", json!({"words": words, "n": 1}).to_string())
            .run("run p --context c --input in.json")
    };
    for words in [
        "first".to_owned(),
        "huge!".repeat(60_000),
        "large".repeat(40_000),
        "wordy".repeat(20_000),
    ] {
        say(words).exits(0);
    }
    let seen = say("last".into()).exits(0).json();
    assert_eq!(
        seen,
        json!([
            ["first", 1, false],
            ["(left", 1, true],
            ["(left", 1, true],
            ["wordy", 1, false]
        ])
    );
}

#[test]
fn history_has_the_contexts_earlier_turns_and_nobody_elses() {
    let muster = Muster::new();
    muster.add_plan(
        "p",
        "steps: { s: { value: '${{ history.map(turn, turn.input) }}' } }\noutput: ${{ steps.s.result }}",
    );
    let turn = |context, text| {
        muster
            .run(&format!("run p --context {context} --text {text}"))
            .exits(0)
            .json()
    };
    assert_eq!(
        [
            turn("x", "one"),
            turn("y", "two"),
            turn("x", "three"),
            turn("x", "four")
        ],
        [
            json!([]),
            json!([]),
            json!(["one"]),
            json!(["one", "three"])
        ]
    );
    let mut strangers = message("m", json!({}));
    strangers["message"]["contextId"] = "x".into();
    assert_eq!(
        muster.serve("").call("SendMessage", strangers)["task"]["artifacts"][0]["parts"][0]["data"],
        json!([])
    );
}

#[test]
fn a_reply_to_a_withdrawn_question_answers_no_other() {
    let (inner, samples) = Muster::with_samples();
    let askers = ASKERS.replace("[a, b, c]", "[a, b, c], require: any");
    inner.add_plan("p", &askers);
    let (server, outer) = (inner.serve(""), Muster::new());
    outer.add_agent("team", &server.url);
    let id = outer.run_step("agent: team, expect: any").exits(3).json()["id"].take();
    let task = inner.task_once(asking(3));
    let withdraw = |position: usize| {
        let asker = &task["report"]["questions"][position]["child"];
        let child = task["children"]
            .as_array()
            .unwrap()
            .iter()
            .find(|child| child["id"] == *asker)
            .unwrap();
        call(
            &format!("{samples}/chaos/a2a"),
            "CancelTask",
            json!({"id": child["remoteTaskId"]}),
        );
        inner.task_once(asking(2 - position));
    };
    let reply = |words| outer.run(&format!("tasks reply {} {words}", id.as_str().unwrap()));

    // The outer coordinator has not seen this yet, and its reply names the question that it has.
    withdraw(0);
    reply("stale").exits(3);
    withdraw(1);
    let last = task["report"]["questions"][2]["text"].as_str().unwrap();
    let refusal = server.call("SendMessage", words_to(&task, "plain", "fresh"));
    assert!(
        refusal["message"]
            .as_str()
            .unwrap()
            .ends_with(&format!("which asks: {last}")),
        "{refusal}"
    );
    let done = server.call("SendMessage", words_to(&task, "plain", "fresh"));
    assert_eq!(
        done["task"]["artifacts"][0]["parts"][0]["data"],
        json!(["fresh"])
    );
}

/// The shapes are those of LangGraph's Agent Server 0.16.
#[test]
fn a_question_in_an_artifact_and_updates_shaped_as_in_0_3_are_understood() {
    let is_answered = std::sync::atomic::AtomicBool::new(false);
    let agent = Mock::streaming(move |call| {
        let was_answered =
            is_answered.fetch_or(call.subject() == "top", std::sync::atomic::Ordering::SeqCst);
        let (name, part, state) = match call.subject() {
            "t" => {
                return reply(
                    call,
                    task(
                        "t",
                        if was_answered {
                            "COMPLETED"
                        } else {
                            "INPUT_REQUIRED"
                        },
                    ),
                );
            }
            "top" => (
                "Assistant Response",
                json!({"kind": "text", "text": "the top shelf"}),
                "COMPLETED",
            ),
            _ => (
                "Interrupt",
                json!({"kind": "data", "data": {"id": "i", "value": "Which shelf?"}}),
                "INPUT_REQUIRED",
            ),
        };
        let events = [
            json!({"task": task("t", "SUBMITTED")}),
            json!({"kind": "artifact-update", "taskId": "t", "artifact": {"artifactId": name, "name": name, "parts": [part]}}),
            json!({"kind": "status-update", "taskId": "t", "status": task("t", state)["status"], "final": true}),
        ];
        sse(futures::stream::iter(events.map(event)))
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let asked = muster
        .run_step("agent: a, expect: text, send: go")
        .exits(3)
        .json();
    assert_eq!(asked["report"]["questions"][0]["text"], "Which shelf?");
    assert_eq!(
        muster
            .run(&format!(
                "tasks reply {} top",
                asked["id"].as_str().unwrap()
            ))
            .exits(0)
            .json()["s"],
        "the top shelf"
    );
}
