//! `muster replay --agent NAME=URL`.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const SCORE: &str = "agent: a, for_each: '${{ input }}', check: '${{ result.n >= size(item) }}', \
    expect: { type: object, required: [n], properties: { n: { type: integer } } }";

fn plan(keys: &str) -> String {
    format!("steps:\n  score: {{ {keys} }}\n  note: {{ agent: a, send: noted, expect: any }}")
}

/// Gives the length of the text that it is sent.
fn measure(call: &Call) -> Response {
    let text = call.subject();
    reply(
        call,
        completed_task(text, json!({"n": text.len(), "by": "old"})),
    )
}

fn run_task(muster: &Muster, items: &[&str]) -> Value {
    muster.write("items.json", json!(items).to_string());
    let output = muster.run("run p --input items.json --json");
    output.exits(0).json()
}

/// A Muster whose plan `p` has sent these items to `agent`, which is registered as `a`.
fn muster_after(agent: &Mock, flags: &str, items: &[&str]) -> Muster {
    let muster = Muster::new();
    muster.write("old.token", "the-pinned-agents-token");
    muster.add_agent("a", &format!("{} {flags}", agent.url));
    muster.add_plan("p", &plan(SCORE));
    run_task(&muster, items);
    muster
}

fn command(candidate: &Mock, flags: &str) -> String {
    format!("replay p --agent a={} {flags}", candidate.url)
}

fn replay(muster: &Muster, candidate: &Mock, flags: &str) -> Output {
    muster.run(&command(candidate, &format!("--step score --yes {flags}")))
}

fn recorded_replays(muster: &Muster) -> Vec<Value> {
    let trail = muster.run("ledger show registry --json").exits(0).json();
    let mut entries = trail.as_array().unwrap().clone();
    entries.retain(|entry| entry["event"]["type"] == "candidate_asked");
    entries
}

/// Its tasks work until they are canceled.
fn never_finishing() -> Mock {
    Mock::polled(|call| match call.method.as_str() {
        "CancelTask" => reply(call, task(call.subject(), "CANCELED")),
        _ => reply(call, task(call.subject(), "WORKING")),
    })
}

#[test]
fn each_answer_is_judged_and_compared_with_the_recorded_one() {
    let items = ["same", "other", "shape", "small", "broken", "curious"];
    let muster = muster_after(&Mock::streaming(measure), "", &items);
    let candidate = Mock::polled(|call| {
        let id = call.subject();
        let mut done = completed_task(id, json!({"n": id.len(), "by": "new"}));
        let parts = &mut done["artifacts"][0]["parts"];
        match id {
            _ if call.method == "CancelTask" => done = task(id, "CANCELED"),
            _ if call.is_send() => done = task(id, "WORKING"),
            "same" => *parts = json!([{"text": "So: {\"by\": \"old\","}, {"text": " \"n\": 4.0}"}]),
            "shape" => parts[0]["data"]["n"] = "five".into(),
            "small" => parts[0]["data"]["n"] = 1.into(),
            "broken" => done = task(id, "FAILED"),
            "curious" => done = task(id, "INPUT_REQUIRED"),
            _ => {}
        }
        reply(call, done)
    });

    let output = replay(&muster, &candidate, "--json --junit out.xml");
    let output = output.exits(1).stderr_has("6 calls from 1 task");
    let summary = &output.json()["summary"];
    let verdicts =
        json!({"same": 1, "different": 1, "invalid": 1, "fails_check": 1, "asked": 1, "failed": 1});
    assert_eq!(summary["verdicts"], verdicts);
    assert_eq!([&summary["passedSchema"], &summary["passedChecks"]], [3, 2]);
    assert_eq!(
        summary["fields"],
        json!([{"field": "result.by", "count": 1}])
    );
    assert!(summary["candidateLatency"]["p95Ms"].is_u64());
    let junit = std::fs::read_to_string(muster.path("out.xml")).unwrap();
    assert!(junit.contains(r#"tests="6""#) && junit.contains(r#"failures="5""#));

    // The step `note` was not named.
    let mut sent = candidate.sent_texts();
    sent.sort_by_key(|text| items.iter().position(|item| item == text));
    assert_eq!(sent, items);
    let canceled = candidate.calls("CancelTask");
    assert_eq!(
        Vec::from_iter(canceled.iter().map(Call::subject)),
        ["curious"]
    );

    replay(&muster, &candidate, "--max-calls 2")
        .exits(1)
        .stdout_has("score[1]: different\n  result.by: \"old\" -> \"new\"");
    replay(&muster, &candidate, "--max-calls 2 --by result.n").exits(0);
    replay(&muster, &candidate, "--by result.typo")
        .exits(4)
        .stderr_has("6 calls not sent: `--by` fails");
    replay(&muster, &candidate, "--by result.(").exits(2);
    assert_eq!(candidate.calls("Send").len(), 10);
}

#[test]
fn both_answers_are_read_as_the_replayed_plan_says() {
    let muster = muster_after(&Mock::streaming(measure), "", &["one"]);
    let stricter = SCORE.replace("required: [n]", "required: [n, unit]");
    muster.write("p.yaml", format!("name: p\n{}", plan(&stricter)));
    let candidate =
        Mock::streaming(|call| reply(call, completed_task("t", json!({"n": 3, "unit": "chars"}))));
    let line = command(&candidate, "--step score --yes --json").replace(" p ", " p.yaml ");
    let report = muster.run(&line).exits(0).json();
    assert_eq!(report["summary"]["verdicts"], json!({"fixed": 1}));
}

#[test]
fn only_steps_that_are_named_rightly_are_sent() {
    let muster = muster_after(&Mock::streaming(measure), "", &["one"]);
    let candidate = Mock::streaming(measure);
    for flags in ["--yes", "--yes --step score --step everything"] {
        let output = muster.run(&command(&candidate, flags)).exits(2);
        output.stderr_has("`score`, `note`");
    }
    let output = muster.run("replay p --step score").exits(2);
    output.stderr_has("need `--agent NAME=URL`");
    assert!(candidate.card_requests().is_empty());

    let nested = "steps: { outer: { steps: { inner: { plan: p, send: '${{ input }}' } } } }";
    muster.add_plan("q", nested);
    muster.run("run q --input items.json").exits(0);
    let line = command(&candidate, "--yes --step outer.inner.note").replace(" p ", " q ");
    muster.run(&line).exits(0);
    assert_eq!(candidate.sent_texts(), ["noted"]);
}

#[test]
fn a_step_with_an_approval_or_an_undo_in_any_plan_is_never_sent() {
    let agent = Mock::streaming(measure);
    let candidate = Mock::streaming(measure);
    for (key, value) in [
        ("compensate", "{ send: undo }"),
        ("approval", "{ role: boss, if: '${{ item == \"never\" }}' }"),
    ] {
        let muster = muster_after(&agent, "", &["unguarded"]);
        muster.add_plan("p", &plan(&format!("{SCORE}, {key}: {value}")));
        run_task(&muster, &["guarded"]);
        let refusal = format!("step `score` has `{key}`");
        replay(&muster, &candidate, "")
            .exits(2)
            .stderr_has(&refusal);
        let earlier = command(&candidate, "--step score --yes").replace(" p ", " p@1 ");
        let output = muster.run(&earlier).exits(2);
        output.stderr_has(&format!("{refusal} in the stored plan"));

        // Now only the plan of one of the tasks has the key.
        muster.add_plan("p", &plan(SCORE));
        let output = replay(&muster, &candidate, "").exits(0);
        output.stderr_has("1 call not sent");
    }
    assert_eq!(candidate.sent_texts(), ["unguarded", "unguarded"]);
}

#[test]
fn a_step_that_was_renamed_and_guarded_is_not_sent_under_its_old_name() {
    let muster = muster_after(&Mock::streaming(measure), "", &["one"]);
    let guarded = plan(&format!("{SCORE}, compensate: {{ send: undo }}"));
    muster.add_plan("p", &guarded.replace("score:", "charge:"));
    let candidate = Mock::streaming(measure);
    let flags = "--step score --step note --yes --json --strict --junit out.xml";
    let line = command(&candidate, flags).replace(" p ", " p@1 ");
    let report = muster.run(&line).exits(4).json();
    assert_eq!(report["estimate"]["notSent"], json!({"may_be_guarded": 1}));
    assert_eq!(candidate.sent_texts(), ["noted"]);
    let junit = std::fs::read_to_string(muster.path("out.xml")).unwrap();
    assert!(junit.contains(r#"errors="1""#), "{junit}");
}

#[test]
fn a_guarded_call_that_a_redrive_took_over_is_not_sent() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let works = Arc::clone(&is_mended);
    let agent = Mock::streaming(move |call| {
        if works.load(SeqCst) {
            measure(call)
        } else {
            reply(call, task("t", "FAILED"))
        }
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let step = |keys: &str| format!("steps: {{ score: {{ agent: a, expect: any{keys} }} }}");
    let approval = ", approval: { role: boss, if: '${{ message.text == \"never\" }}' }";
    muster.add_plan("p", &step(approval));
    let failed = muster.run("run p --text one --json").exits(1).json();
    is_mended.store(true, SeqCst);
    muster.add_plan("p", &step(""));
    let redrive = format!("tasks redrive {}", task_id(&failed));
    muster.run(&redrive).exits(0);

    let candidate = Mock::streaming(measure);
    let report = replay(&muster, &candidate, "--json").exits(4).json();
    assert_eq!(report["estimate"]["notSent"]["taken_over"], 1);
    assert!(candidate.all_calls().is_empty());
}

#[test]
fn a_candidate_is_asked_on_each_binding_and_in_0_3() {
    let (child, _) = Muster::with_samples();
    let echo = "steps: { s: { agent: chaos, expect: any } }\noutput: ${{ steps.s.result }}";
    child.add_plan("echo", echo);
    let server = child.serve("--allow-protocol 0.3");
    let url = format!("{}/plans/echo", server.url);
    let muster = Muster::new();
    muster.add_agent("a", &url);
    let keys = "agent: a, send: { value: [3, 2.5, é] }, expect: { type: object }";
    muster.add_plan("p", &format!("steps: {{ score: {{ {keys} }} }}"));
    muster.run("run p --text go").exits(0);
    for flags in ["--binding http+json", "--binding grpc", "--protocol 0.3"] {
        let line = format!("p --agent a={url} --step score --by result.value --yes {flags}");
        let verdicts = &super::report(&muster, &line, 0)["summary"]["verdicts"];
        assert_eq!(*verdicts, json!({"same": 1}), "{flags}");
    }
}

#[test]
fn streamed_tokens_are_compared_as_one_answer_and_printed_as_text() {
    let muster = muster_after(&Mock::streaming(measure), "", &["one"]);
    let candidate = Mock::streaming(|_| {
        let mut events = vec![json!({"task": task("t", "WORKING")})];
        for token in ["{\"n\"", ": 3, \"by\": \"ne", "w\u{9b}2J\"}"] {
            let artifact = json!({"artifactId": "out", "parts": [{"text": token}]});
            let update = json!({"taskId": "t", "artifact": artifact, "append": events.len() > 1});
            events.push(json!({"artifactUpdate": update}));
        }
        let end = json!({"taskId": "t", "status": {"state": "TASK_STATE_COMPLETED"}});
        events.push(json!({"statusUpdate": end}));
        sse(futures::stream::iter(events.into_iter().map(rpc_result)))
    });
    let output = replay(&muster, &candidate, "").exits(1);
    let output = output.stdout_has("different\n  result.by: \"old\" -> \"new");
    assert!(!output.stdout.contains('\u{9b}'));
}

#[test]
fn a_replay_that_is_stopped_reports_the_calls_that_had_ended() {
    let muster = muster_after(&Mock::streaming(measure), "", &["one", "two", "slow"]);
    let candidate = Mock::polled(|call| match call.subject() {
        "slow" if call.method == "CancelTask" => reply(call, task("slow", "CANCELED")),
        "slow" => reply(call, task("slow", "WORKING")),
        _ => measure(call),
    });
    let flags = "--step score --yes --max-concurrent 1 --json --junit out.xml";
    let process = muster.start(&command(&candidate, flags));
    wait_until(|| !candidate.calls("GetTask").is_empty());
    process.signal("INT");
    let report = process.finish().exits(1).json();
    assert_eq!(report["calls"][0]["verdict"], "same");
    assert!(report["summary"].is_null());
    let junit = std::fs::read_to_string(muster.path("out.xml")).unwrap();
    assert!(junit.contains("score[0]") && junit.contains("stopped after"));
}

#[test]
fn an_agent_whose_calls_need_approval_has_no_candidate() {
    let agent = Mock::streaming(measure);
    let muster = muster_after(&agent, "", &["one"]);
    muster.add_agent(
        "a",
        &format!("{} --replace --approval-role boss", agent.url),
    );
    let candidate = Mock::streaming(measure);
    let output = replay(&muster, &candidate, "").exits(2);
    output.stderr_has("needs the approval of `boss`");
    assert!(candidate.card_requests().is_empty());
}

#[test]
fn nothing_is_sent_or_recorded_without_consent() {
    let muster = muster_after(&Mock::streaming(measure), "", &["one", "two"]);
    let candidate = Mock::streaming(measure);
    let line = command(&candidate, "--step score");
    let output = muster.run(&line).exits(2);
    output.stderr_has("2 calls").stderr_has("add `--yes`");
    let output = muster.run_at_terminal(&line, "n\n").exits(1);
    output.stdout_has("nothing was sent");
    assert!(candidate.all_calls().is_empty());
    assert!(recorded_replays(&muster).is_empty());
}

#[test]
fn tasks_that_arrive_after_the_count_are_not_sent_and_the_replay_is_recorded_first() {
    let muster = muster_after(&Mock::streaming(measure), "", &["private"]);
    let _server = muster.serve("");
    let candidate = never_finishing();
    let (process, mut terminal) =
        muster.start_at_terminal(&command(&candidate, "--step score"), "");
    wait_until(|| !candidate.card_requests().is_empty());
    run_task(&muster, &["later", "later still"]);
    terminal.write_all(b"y\n").unwrap();

    wait_until(|| !candidate.calls("GetTask").is_empty());
    let [record] = &recorded_replays(&muster)[..] else {
        panic!("it is not recorded once");
    };
    assert_eq!(record["by"], "operator");
    let digest = record["event"]["digest"].as_str().unwrap();
    assert!(digest.starts_with("sha256:"));
    let expected = json!({
        "type": "candidate_asked", "name": "a", "endpoint": format!("{}/rpc", candidate.url),
        "digest": digest, "plan": "p", "steps": ["score"], "calls": 1,
    });
    assert_eq!(record["event"], expected);
    let agents = muster.run("agents list --json").exits(0).stdout;
    assert!(!agents.contains(&format!("{}/", candidate.url)));

    // The server cancels what is open once its client has gone.
    process.signal("INT");
    process.finish().exits(1);
    wait_until(|| !candidate.calls("CancelTask").is_empty());
    assert_eq!(candidate.sent_texts(), ["private"]);
}

#[test]
fn the_api_makes_no_more_calls_than_were_agreed_and_none_to_another_card() {
    let muster = muster_after(&Mock::streaming(measure), "", &["one", "two", "three"]);
    let server = muster.serve("");
    let candidate = Mock::streaming(measure);
    let bearer = format!("Bearer {}", muster.operator_token());
    let send = |route: &str, request: &Value| {
        let url = format!("{}/api/v1/{route}", server.url);
        post(&url, &[("authorization", &bearer)], request.to_string())
    };
    let mut request = json!({
        "plan": {"name": "p"}, "steps": ["score"],
        "candidate": {"name": "a", "card": {"url": candidate.url}},
    });
    assert_eq!(send("agent-replays", &request).0, 400);

    let estimate: Value = send("agent-replay-estimates", &request).1.parse().unwrap();
    request["agreed"] = estimate["agreed"].clone();
    assert_eq!(request["agreed"]["calls"], 3);
    request["agreed"]["calls"] = 2.into();
    let (_, lines) = send("agent-replays", &request);
    let last: Value = lines.lines().last().unwrap().parse().unwrap();
    assert_eq!(last["summary"]["verdicts"], json!({"same": 2}));

    candidate.change_card(json!({"version": "2.0.0"}));
    assert_eq!(send("agent-replays", &request).0, 409);
    assert_eq!(candidate.calls("Send").len(), 2);
}

#[test]
fn a_candidate_at_the_same_origin_gets_only_its_own_credentials_and_new_ids() {
    let card = json!({"capabilities": {"streaming": true, "pushNotifications": true}});
    let agent = Mock::with_card(card, measure);
    let muster = muster_after(&agent, "--bearer-file old.token --assert-caller", &[]);
    let _server = muster.serve("--public-url https://muster.example/");
    muster.add_plan("p", &plan(&format!("{SCORE}, session: task")));
    let task = run_task(&muster, &["one"]);
    let id = task_id(&task);
    muster.write("new.token", "the-candidates-own-token");

    replay(&muster, &agent, id).exits(0);
    replay(&muster, &agent, &format!("{id} --bearer-file new.token")).exits(0);
    let output = replay(&muster, &agent, "--assert-caller").exits(2);
    output.stderr_has("never given a token that names a caller");

    let mut sends = agent.calls("Send");
    sends.retain(|call| call.subject() == "one");
    let [recorded, bare, with_own] = &sends[..] else {
        panic!("{} sends", sends.len());
    };
    let has_webhook =
        |call: &Call| call.params["configuration"]["taskPushNotificationConfig"].is_object();
    assert!(recorded.headers.contains_key("muster-caller") && has_webhook(recorded));
    assert!(!bare.headers.contains_key("authorization"));
    let own_token = "Bearer the-candidates-own-token";
    assert_eq!(with_own.headers["authorization"], own_token);
    for call in [bare, with_own] {
        assert!(!call.headers.contains_key("muster-caller") && !has_webhook(call));
    }
    for pointer in [
        "/message/messageId",
        "/message/contextId",
        "/message/metadata/urn:muster:coordination:v1/idempotencyKey",
    ] {
        let [one, two, three] =
            [recorded, bare, with_own].map(|call| call.params.pointer(pointer).unwrap());
        assert!(one != two && one != three && two != three, "{pointer}");
    }
}

#[test]
fn a_candidates_card_cannot_send_its_credentials_elsewhere() {
    let muster = muster_after(&Mock::streaming(measure), "", &["one"]);
    let elsewhere = Mock::streaming(measure);
    let candidate = Mock::with_card(elsewhere.as_endpoint(), measure);
    let output = replay(&muster, &candidate, "--bearer-file old.token").exits(1);
    output.stderr_has("would go to another origin");
    assert!(elsewhere.all_calls().is_empty());
}

#[test]
fn a_call_in_doubt_is_not_sent_again_but_one_that_was_turned_away_is() {
    let muster = muster_after(&Mock::streaming(measure), "", &["lost", "busy"]);
    let eager = format!("{SCORE}, idempotent: true, retry: 3");
    muster.add_plan("p", &plan(&eager));
    let promise = json!({"uri": "urn:muster:coordination:v1", "params": {"dedupes": true}});
    let card = json!({"capabilities": {"extensions": [promise]}});
    let candidate = Mock::with_card(card, |call| match call.nth {
        0 => StatusCode::BAD_GATEWAY.into_response(),
        1 => StatusCode::TOO_MANY_REQUESTS.into_response(),
        _ => measure(call),
    });
    let report = replay(&muster, &candidate, "--max-concurrent 1 --json");
    let verdicts = &report.exits(1).json()["summary"]["verdicts"];
    assert_eq!(*verdicts, json!({"same": 1, "in_doubt": 1}));
    assert_eq!(candidate.sent_texts(), ["lost", "busy", "busy"]);
}

#[test]
fn a_call_is_canceled_at_its_steps_deadline_and_keeps_the_agents_pace() {
    let agent = Mock::streaming(measure);
    let muster = muster_after(&agent, "--max-concurrent 1", &["one", "two"]);
    muster.add_plan("p", &plan(&format!("{SCORE}, deadline: 1s")));
    let candidate = never_finishing();
    let report = replay(&muster, &candidate, "--json").exits(1).json();
    assert_eq!(report["summary"]["verdicts"], json!({"timed_out": 2}));
    let mut calls = candidate.all_calls();
    calls.retain(|call| call.is_send() || call.method == "CancelTask");
    let subjects: Vec<_> = calls.iter().map(Call::subject).collect();
    assert_eq!(subjects, ["one", "one", "two", "two"]);
}

#[test]
fn ctrl_c_cancels_the_open_calls_and_makes_no_more() {
    let items = ["1", "2", "3", "4", "5", "6"];
    let muster = muster_after(&Mock::streaming(measure), "", &items);
    let candidate = never_finishing();
    let process = muster.start(&command(&candidate, "--step score --yes"));
    wait_until(|| candidate.calls("Send").len() == 4);
    process.signal("INT");
    let output = process.finish().exits(1);
    output.stderr_has("stopped after 0 of 6 calls");
    assert_eq!(candidate.calls("CancelTask").len(), 4);
    assert_eq!(candidate.calls("Send").len(), 4);
}

#[test]
fn a_kept_answer_is_erased_with_its_task() {
    let agent = Mock::streaming(|call| {
        let mut done = completed_task("t", json!({"n": 9}));
        done["artifacts"][0]["parts"] = json!([{"text": "Quietly counted: {\"n\": 9}"}]);
        reply(call, done)
    });
    let muster = muster_after(&agent, "", &[]);
    let id = task_id(&run_task(&muster, &["one"])).to_owned();
    let trail = muster.run(&format!("ledger show {id} --json")).json();
    let mut payloads = trail.as_array().unwrap().iter().map(|it| &it["payload"]);
    let accepted = payloads.find(|payload| payload["kept"]["result_at"].is_object());
    assert_eq!(accepted.unwrap()["result"], json!({"n": 9}));
    let export = format!("ledger export {id}");
    muster.run(&export).exits(0).stdout_has("result_at");

    muster.run(&format!("ledger erase {id} --yes")).exits(0);
    assert!(!muster.run(&export).exits(0).stdout.contains("Quietly"));
    let output = replay(&muster, &agent, "").exits(4);
    output.stderr_has("1 task passed over: erased");
}

#[test]
fn a_broken_pipe_cancels_the_open_calls() {
    let muster = muster_after(&Mock::streaming(measure), "", &["one", "slow"]);
    let is_slow_open = AtomicBool::new(false);
    let candidate = Mock::polled(move |call| {
        let state = match (call.method.as_str(), call.subject()) {
            ("CancelTask", _) => "CANCELED",
            ("GetTask", "slow") => {
                is_slow_open.store(true, SeqCst);
                "WORKING"
            }
            (_, "one") if is_slow_open.load(SeqCst) => "FAILED",
            _ => "WORKING",
        };
        reply(call, task(call.subject(), state))
    });
    let script = format!(
        "\"$0\" {} | true",
        command(&candidate, "--step score --yes")
    );
    let args = ["-c", script.as_str(), env!("CARGO_BIN_EXE_muster")];
    let output = muster.start_program("/bin/sh", &args).finish();
    output.stderr_has("stopped after 1 of 2 calls");
    assert_eq!(candidate.calls("CancelTask").len(), 1);
}
