//! Children's questions, and conversations that outlast an attempt.

use crate::support::harness::*;
use crate::support::mock::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Three children, each of which asks its item and answers with the reply.
const THREE_QUESTIONS: &str = r#"
steps:
  s: { agent: chaos, for_each: [a, b, c], send: { mode: ask, value: "${{ item }}" }, expect: any }
output: ${{ steps.s.result.map(one, one.value) }}"#;

/// A condition for `wait_for_newest_task`: the task has exactly `count` open questions.
fn has_questions(count: usize) -> impl Fn(&Value) -> bool {
    move |task| task["report"]["questions"].as_array().unwrap().len() == count
}

/// The parameters of a `SendMessage` that replies to `task` with `text`.
fn reply_params(task: &Value, message_id: &str, text: &str) -> Value {
    json!({"message": {
        "messageId": message_id,
        "taskId": task["id"],
        "role": "ROLE_USER",
        "parts": [{"text": text}],
    }})
}

/// The question that an A2A task shows its caller.
fn shown_question(task: &Value) -> &str {
    task["status"]["message"]["parts"][0]["text"]
        .as_str()
        .unwrap()
}

#[test]
fn each_a2a_reply_reaches_the_child_that_asked_across_kills() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", THREE_QUESTIONS);
    let mut server = muster.serve("");
    let mut task = server.call("SendMessage", message("m", json!({})))["task"].take();
    muster.wait_for_newest_task(has_questions(3));
    for _ in 0..3 {
        assert_eq!(task["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
        drop(server);
        server = muster.serve("");
        let question = shown_question(&task);
        let reply = reply_params(&task, question, &format!("for {question}"));
        server.call("SendMessage", reply.clone());
        // A reply that is sent again answers no other question.
        task = server.call("SendMessage", reply)["task"].take();
        // A kill between a reply's commit and its send would leave that reply in doubt.
        muster.wait_for_newest_task(|task| task["parked"] == true || task["state"] == "completed");
    }
    assert_eq!(
        task["artifacts"][0]["parts"][0]["data"],
        json!(["for a", "for b", "for c"])
    );
    assert_eq!(
        server.call("SendMessage", reply_params(&task, "late", "more"))["code"],
        -32004
    );
}

#[test]
fn run_exits_at_a_question_and_tasks_reply_goes_on() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", THREE_QUESTIONS);
    muster
        .run("run p")
        .exits(3)
        .stderr_has("s[1] (chaos) needs input: b")
        .stderr_has("--child 1 TEXT");
    let task = muster.wait_for_newest_task(has_questions(3));
    let id = task["id"].as_str().unwrap();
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
    // With one question left, no `--child` is needed.
    let finished = muster.run(&format!("tasks reply {id} --text -x")).exits(0);
    assert_eq!(finished.json(), json!([[1], "-x", "last"]));
    muster
        .run(&format!("tasks reply {id} more"))
        .exits(1)
        .stderr_has("has no open question");
}

#[test]
fn run_asks_at_a_terminal() {
    let (muster, _) = Muster::with_samples();
    let one_at_a_time = THREE_QUESTIONS.replace("[a, b, c]", "[a, b], concurrency: 1");
    muster.add_plan("p", &one_at_a_time);
    // The empty line is not taken as an answer.
    let screen = muster
        .run_at_terminal("run p", "\nfirst\nsecond\n")
        .exits(0)
        .stdout_has("s[1] (chaos) asks: b");
    assert_eq!(
        muster.wait_for_newest_task(|_| true)["result"],
        json!(["first", "second"]),
        "{}",
        screen.stdout
    );
    // Ctrl-D leaves the question open.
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
    let server = inner.serve("");
    let outer = Muster::new();
    outer.add_agent("team", &server.url);
    let task = outer
        .run_step("agent: team, expect: text, send: { mode: authorize, value: Sign in. }")
        .exits(3)
        .json();
    let question = &task["report"]["questions"][0];
    assert_eq!(task["state"], "auth_required");
    assert_eq!(question["awaits"], "authorization");
    assert_eq!(question["text"], "Sign in.");
    let finished = outer
        .run(&format!(
            "tasks reply {} done",
            task["id"].as_str().unwrap()
        ))
        .exits(0);
    assert_eq!(finished.json(), json!({"s": "done"}));
}

#[test]
fn a_reply_names_its_task_and_a_retry_never_names_a_finished_one() {
    // The three sends are the first attempt, which asks; the reply, which fails; and the retry.
    let agent = Mock::polled(|call| match (call.is_send(), call.nth) {
        (true, 1) => reply(call, task("t", "FAILED")),
        (true, 2) => reply(call, completed_task("u", json!(1))),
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
    assert_eq!(column(&sent, "taskId"), json!([null, "t", null]));
    assert_eq!(sent[1]["contextId"], "c");
    assert_ne!(sent[0]["contextId"], sent[2]["contextId"]);
}

#[test]
fn on_question_fail_cancels_the_child() {
    let (muster, _) = Muster::with_samples();
    let output = muster
        .run_step("agent: chaos, expect: any, send: ask, on_question: fail")
        .exits(1);
    let child = output.stdout_has("waits for a person").json()["children"][0].take();
    assert_eq!(child["outcome"], "failed");
    assert_eq!(child["cancel"], "confirmed");
}

#[test]
fn a_session_lasts_for_an_attempt_a_task_or_the_callers_context() {
    // There are six children, of three tasks, in two of the caller's contexts.
    for (session, distinct_contexts) in [("attempt", 6), ("task", 3), ("context", 2)] {
        let muster = Muster::new();
        let agent = Mock::polled(|call| reply(call, completed_task("t", json!(1))));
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
        let contexts: BTreeSet<_> = agent
            .calls("Send")
            .iter()
            .map(|call| call.params["message"]["contextId"].to_string())
            .collect();
        assert_eq!(contexts.len(), distinct_contexts, "{session}");
    }
}

#[test]
fn a_large_turn_is_marked_as_left_out_and_the_others_stay_in_the_history() {
    let muster = Muster::new();
    let summary_of_turns =
        "history.map(turn, [turn.input.words.substring(0, 5), turn.input.n, has(turn.left_out)])";
    muster.add_plan(
        "p",
        &format!(
            "steps: {{ s: {{ value: '${{{{ {summary_of_turns} }}}}' }} }}\n\
             output: ${{{{ steps.s.result }}}}"
        ),
    );
    let run_turn = |text: String| {
        muster
            .write("in.json", json!({"words": text, "n": 1}).to_string())
            .run("run p --context c --input in.json")
    };
    for text in [
        "first".to_owned(),
        "huge!".repeat(60_000),
        "large".repeat(40_000),
        "wordy".repeat(20_000),
    ] {
        run_turn(text).exits(0);
    }
    let history = run_turn("last".into()).exits(0).json();
    assert_eq!(
        history,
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
        "steps: { s: { value: '${{ history.map(turn, turn.input) }}' } }\n\
         output: ${{ steps.s.result }}",
    );
    // Each turn's result lists the inputs of the turns that it can see.
    let turn = |context, text| {
        muster
            .run(&format!("run p --context {context} --text {text}"))
            .exits(0)
            .json()
    };
    assert_eq!(turn("x", "one"), json!([]));
    assert_eq!(turn("y", "two"), json!([]));
    assert_eq!(turn("x", "three"), json!(["one"]));
    assert_eq!(turn("x", "four"), json!(["one", "three"]));

    // The operator made those turns. An anonymous caller who names the same context sees none.
    let mut params = message("m", json!({}));
    params["message"]["contextId"] = "x".into();
    let response = muster.serve("").call("SendMessage", params);
    assert_eq!(
        response["task"]["artifacts"][0]["parts"][0]["data"],
        json!([])
    );
}

#[test]
fn a_reply_to_a_withdrawn_question_answers_no_other() {
    let (inner, samples) = Muster::with_samples();
    let askers = THREE_QUESTIONS.replace("[a, b, c]", "[a, b, c], require: any");
    inner.add_plan("p", &askers);
    let server = inner.serve("");
    let outer = Muster::new();
    outer.add_agent("team", &server.url);
    let outer_id = outer.run_step("agent: team, expect: any").exits(3).json()["id"].take();
    let task = inner.wait_for_newest_task(has_questions(3));
    // Cancels the asking child's remote task at its agent, which withdraws the question.
    let withdraw = |position: usize| {
        let asker = &task["report"]["questions"][position]["child"];
        let children = task["children"].as_array().unwrap();
        let child = children.iter().find(|child| child["id"] == *asker).unwrap();
        call(
            &format!("{samples}/chaos/a2a"),
            "CancelTask",
            json!({"id": child["remoteTaskId"]}),
        );
        inner.wait_for_newest_task(has_questions(2 - position));
    };
    let reply_at_outer = |text| {
        outer.run(&format!(
            "tasks reply {} {text}",
            outer_id.as_str().unwrap()
        ))
    };

    // The outer coordinator has not seen this withdrawal, so its reply names the old question.
    withdraw(0);
    reply_at_outer("stale").exits(3);
    withdraw(1);
    // A reply that names no question is refused once, with the question that is open now.
    let last_question = task["report"]["questions"][2]["text"].as_str().unwrap();
    let refusal = server.call("SendMessage", reply_params(&task, "plain", "fresh"));
    let reason = refusal["message"].as_str().unwrap();
    assert!(
        reason.ends_with(&format!("which asks: {last_question}")),
        "{refusal}"
    );
    let finished = server.call("SendMessage", reply_params(&task, "plain", "fresh"));
    assert_eq!(
        finished["task"]["artifacts"][0]["parts"][0]["data"],
        json!(["fresh"])
    );
}

/// The shapes are those of LangGraph's Agent Server 0.16.
#[test]
fn a_question_in_an_artifact_and_updates_shaped_as_in_0_3_are_understood() {
    let is_answered = AtomicBool::new(false);
    let agent = Mock::streaming(move |call| {
        let was_answered = is_answered.fetch_or(call.subject() == "top", SeqCst);
        let (name, part, state) = match call.subject() {
            // A poll of the task `t`.
            "t" if was_answered => return reply(call, task("t", "COMPLETED")),
            "t" => return reply(call, task("t", "INPUT_REQUIRED")),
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
        let artifact = json!({"artifactId": name, "name": name, "parts": [part]});
        let status = task("t", state)["status"].take();
        let events = [
            json!({"task": task("t", "SUBMITTED")}),
            json!({"kind": "artifact-update", "taskId": "t", "artifact": artifact}),
            json!({"kind": "status-update", "taskId": "t", "status": status, "final": true}),
        ];
        sse(futures::stream::iter(events.map(rpc_result)))
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let asked = muster
        .run_step("agent: a, expect: text, send: go")
        .exits(3)
        .json();
    assert_eq!(asked["report"]["questions"][0]["text"], "Which shelf?");
    let id = asked["id"].as_str().unwrap();
    let finished = muster.run(&format!("tasks reply {id} top")).exits(0);
    assert_eq!(finished.json()["s"], "the top shelf");
}

#[test]
fn a_caller_gets_a_question_without_the_agents_reasoning() {
    let function_call = json!({
        "data": {"id": "c1", "name": "ask_city", "args": {}},
        "metadata": {"adk_type": "function_call", "adk_is_long_running": true},
    });
    let thought = json!({"text": "A secret", "metadata": {"adk_thought": true}});
    let sentence = json!({"text": "The agent waits for the result of `ask_city` with {}"});
    let cases = [
        (
            json!([thought, function_call]),
            json!([function_call, sentence]),
        ),
        (
            json!([{"text": "<think>"}, {"text": "A secret"}, {"text": "</think>Which city?"}]),
            json!([{"text": "Which city?"}]),
        ),
        (
            json!([{"data": {"form": 1}}]),
            json!([{"data": {"form": 1}}]),
        ),
    ];
    for (asked, relayed) in cases {
        let agent = Mock::streaming(move |call| {
            let mut asking = task("t", "INPUT_REQUIRED");
            asking["status"]["message"] =
                json!({"messageId": "q", "role": "ROLE_AGENT", "parts": asked});
            if call.is_send() {
                sse(futures::stream::iter([rpc_result(json!({"task": asking}))]))
            } else {
                reply(call, asking)
            }
        });
        let muster = Muster::new();
        muster.add_agent("a", &agent.url);
        muster.add_plan("p", "steps: { s: { agent: a, expect: text, send: go } }");
        let reply = muster
            .serve("")
            .call("SendMessage", message("m", json!({})));
        assert_eq!(reply["task"]["status"]["message"]["parts"], relayed);
        assert!(!reply.to_string().contains("A secret"), "{reply}");
    }
}
