//! Agents, models and tools that are down, busy or hung. That costs time, and never work.

use crate::support::chat::Chat;
use crate::support::gateway::Gateway;
use crate::support::harness::*;
use crate::support::mock::{Mock, done, event, hang, refuse, reply, task};
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub(crate) fn start(server: &Server, input: Value) -> Value {
    let request = without_waiting(message(&uuid::Uuid::new_v4().to_string(), input));
    server.call("SendMessage", request)["task"]["id"].take()
}

#[track_caller]
pub(crate) fn once(muster: &Muster, id: &Value, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(|| Some(muster.show(id)).filter(&holds))
}

pub(crate) fn is_waiting(cause: &'static str) -> impl Fn(&Value) -> bool {
    move |task| task["report"]["waitingFor"][0]["cause"] == cause
}

pub(crate) fn has_ended(task: &Value) -> bool {
    task["endedAt"].is_string()
}

/// Until the breaker of the first agent is open.
fn await_breaker(muster: &Muster, server: &Server) {
    until(|| server.read(&muster.token(), "/overview")["agents"][0]["down"] == true);
}

/// A flag, and a copy for a script.
pub(crate) fn flag() -> (Arc<AtomicBool>, Arc<AtomicBool>) {
    let flag = Arc::<AtomicBool>::default();
    (Arc::clone(&flag), flag)
}

#[test]
fn tasks_that_arrive_in_an_outage_say_what_they_wait_for_and_all_complete_even_across_a_restart() {
    let (muster, agent) = (Muster::new(), Mock::answering());
    let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [1, 2, 3] } }",
    );
    gateway.go_down();
    let server = muster.serve("");
    let ids = [(); 5].map(|()| start(&server, json!({})));
    let waiting = once(&muster, &ids[4], |task| {
        is_waiting("down")(task) && task["children"][0]["queued"] == true
    });
    let (wait, status) = (
        &waiting["report"]["waitingFor"][0],
        waiting["status"].as_str().unwrap(),
    );
    assert!(
        wait["agent"] == "a" && wait["since"].as_str() < wait["until"].as_str(),
        "{wait}"
    );
    for words in [
        "wait for `a`, since 2",
        " until 2",
        "is down: could not connect",
    ] {
        assert!(status.contains(words), "{status}");
    }
    let bearer = format!("Bearer {}", muster.token());
    let metrics = || server.get("/metrics", &[("authorization", &bearer)]).1;
    until(|| metrics().contains(r#"muster_agent_waiting_tasks{agent="a",cause="down"} 5"#));
    assert!(metrics().contains(r#"muster_agent_wait_until_seconds{agent="a",cause="down"} "#));

    drop(server);
    let _server = muster.serve("");
    gateway.come_back();
    for id in &ids {
        let task = once(&muster, id, has_ended);
        assert_eq!(
            (&task["result"]["s"], column(&task["children"], "attempts")),
            (&json!([1, 1, 1]), json!([1, 1, 1]))
        );
    }
    assert_eq!(agent.calls("Send").len(), 15);
}

#[test]
fn run_tells_of_the_wait_and_a_step_in_a_hurry_or_out_of_time_fails_with_the_cause() {
    let (muster, agent) = (Muster::new(), Mock::answering());
    let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
    gateway.go_down();
    muster
        .run_step("agent: a, expect: any, on_unavailable: fail")
        .exits(1)
        .stdout_has("failed: could not connect");
    let late = muster
        .run_step("agent: a, expect: any, deadline: 2s")
        .exits(1);
    late.stdout_has("not available within the child's deadline of 2s")
        .stdout_has("could not connect");

    let run = muster
        .write("p.yaml", "name: p\nsteps: { s: { agent: a, expect: any } }")
        .start("run p.yaml");
    muster.task_once(|task| is_waiting("down")(task) && task["children"][0]["queued"] == true);
    gateway.come_back();
    run.finish()
        .exits(0)
        .stderr_has("work for `a` is held from 2")
        .stderr_has("work for `a` goes on");
}

#[test]
fn a_gateways_error_puts_one_send_in_doubt_holds_the_rest_and_costs_an_idempotent_step_nothing() {
    for (status, idempotent) in [(502, true), (503, false), (504, true)] {
        let (muster, agent) = (Muster::new(), Mock::answering());
        let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
        muster.add_plan(
            "p",
            &format!("steps: {{ s: {{ agent: a, expect: any, idempotent: {idempotent} }} }}"),
        );
        gateway.answer_with(status);
        let server = muster.serve("");
        let first = start(&server, json!({}));
        await_breaker(&muster, &server);
        let later = [(); 5].map(|()| start(&server, json!({})));
        gateway.come_back();

        for id in &later {
            assert_eq!(once(&muster, id, has_ended)["state"], "completed");
            assert!(muster.events(id, "send_doubted").is_empty());
        }
        let outcome = once(&muster, &first, has_ended)["children"][0]["outcome"].take();
        assert_eq!(outcome, if idempotent { "accepted" } else { "unknown" });
        assert_eq!(agent.calls("Send").len(), 5 + usize::from(idempotent));
    }
}

#[test]
fn errors_that_one_input_causes_hold_up_no_other_task() {
    let agent = Mock::polled(|call| match call.subject() {
        "poison" => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        _ => reply(call, done("t", json!(1))),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let _server = muster.serve("");
    for _ in 0..10 {
        muster
            .run_step("agent: a, expect: any, send: poison")
            .exits(1)
            .stdout_has("HTTP 500");
    }
    muster
        .run_step("agent: a, expect: any, send: fine, on_unavailable: fail")
        .exits(0);
    assert_eq!(agent.calls("GetTask").len(), 0);
}

#[test]
fn a_gateways_time_out_that_one_input_causes_is_no_outage() {
    let agent = Mock::polled(|call| match call.is_send() {
        true => StatusCode::GATEWAY_TIMEOUT.into_response(),
        false => refuse(-32001, "no such task"),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster
        .run_step("agent: a, expect: any, idempotent: true")
        .exits(1)
        .stdout_has("HTTP 504");
    assert_eq!(agent.calls("Send").len(), 4);
}

#[test]
fn a_proxys_page_in_place_of_an_agent_that_has_worked_is_an_outage() {
    let (muster, agent) = (Muster::new(), Mock::answering());
    let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, idempotent: true } }",
    );
    let server = muster.serve("");
    once(&muster, &start(&server, json!({})), has_ended);
    gateway.answer_with(200);
    let id = start(&server, json!({}));
    await_breaker(&muster, &server);
    gateway.come_back();
    assert_eq!(once(&muster, &id, has_ended)["state"], "completed");
}

#[test]
fn a_gateways_error_opens_the_breaker_of_an_agent_that_speaks_0_3() {
    let (muster, agent) = (
        Muster::new(),
        Mock::polled(|_| StatusCode::BAD_GATEWAY.into_response()),
    );
    muster.add_agent("a", &format!("{} --protocol 0.3", agent.url));
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let server = muster.serve("");
    start(&server, json!({}));
    await_breaker(&muster, &server);
}

#[test]
fn a_busy_agent_is_waited_for() {
    let agent = Mock::polled(|call| match call.nth {
        ..5 => StatusCode::TOO_MANY_REQUESTS.into_response(),
        _ => reply(call, done("t", json!(1))),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let task = muster
        .run_step("agent: a, expect: any")
        .exits(0)
        .stderr_has("waits for its agent until 2")
        .json();
    assert_eq!(
        (&task["children"][0]["attempts"], agent.calls("Send").len()),
        (&json!(1), 6)
    );
}

#[test]
fn an_agent_that_hangs_on_every_send_gives_way_to_its_substitute_and_is_used_again_once_it_answers()
{
    let (is_mended, mended) = flag();
    let hung = Mock::polled(move |call| match call.is_send() {
        true if mended.load(SeqCst) => reply(call, done("t", json!("first"))),
        true => hang(),
        false => refuse(-32001, "no such task"),
    });
    let muster = Muster::new();
    muster.add_agent("a", &hung.url);
    muster.add_agent("b", &Mock::answering().url);
    let server = muster.serve("");
    let hanging = "name: p\nsteps: { s: { agent: a, expect: any, timeout: 200ms, for_each: [1, 2, 3, 4, 5], require: any } }";
    muster
        .write("p.yaml", hanging)
        .run("run p.yaml --settle 1ms")
        .exits(1);
    await_breaker(&muster, &server);

    // Now and then one is sent there as a trial, and times out.
    let step = "agent: [a, b], expect: any, timeout: 1s, idempotent: true";
    let run = || {
        muster
            .write("q.yaml", format!("name: q\nsteps: {{ s: {{ {step} }} }}"))
            .run("run q.yaml --json --settle 1ms")
    };
    until(|| run().exits(0).json()["children"][0]["attempts"] == 0);
    is_mended.store(true, SeqCst);
    until(|| run().exits(0).json()["result"]["s"] == "first");
}

#[test]
fn an_undo_waits_out_a_restart_of_its_agent() {
    let (is_failing, failing) = flag();
    let last = Mock::polled(move |call| {
        reply(
            call,
            task(
                "t",
                if failing.load(SeqCst) {
                    "FAILED"
                } else {
                    "WORKING"
                },
            ),
        )
    });
    let (muster, hotel) = (Muster::new(), Mock::answering());
    let mut gateway = Gateway::to_agent(&muster, "hotel", &hotel.url);
    muster.add_agent("last", &last.url);
    let steps = "book: { agent: hotel, expect: any, compensate: { send: cancel, expect: any } }";
    muster.add_plan(
        "p",
        &format!("steps: {{ {steps}, pay: {{ agent: last, needs: book, expect: any }} }}"),
    );
    let server = muster.serve("");
    let id = start(&server, json!({}));
    once(&muster, &id, acknowledged(2));
    gateway.go_down();
    is_failing.store(true, SeqCst);
    await_breaker(&muster, &server);
    once(&muster, &id, |task| {
        task["status"]
            .as_str()
            .unwrap()
            .contains("Some wait for `hotel`")
    });

    gateway.come_back();
    let report = once(&muster, &id, |task| task["report"]["settled"] == true)["report"].take();
    assert_eq!(
        (
            &report["compensations"][0]["outcome"],
            &report["unresolved"]
        ),
        (&json!("accepted"), &json!([]))
    );
}

#[test]
fn waiting_work_follows_its_agent_to_a_new_address() {
    let (muster, old, new) = (Muster::new(), Mock::answering(), Mock::answering());
    let mut gateway = Gateway::to_agent(&muster, "a", &old.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    gateway.go_down();
    let server = muster.serve("");
    let id = start(&server, json!({}));
    once(&muster, &id, is_waiting("down"));
    muster.add_agent("a", &format!("{} --replace", new.url));
    assert_eq!(
        (
            once(&muster, &id, has_ended)["state"].take(),
            new.calls("Send").len()
        ),
        (json!("completed"), 1)
    );
}

#[test]
fn a_model_and_a_tool_are_waited_for() {
    let (muster, model) = (Muster::new(), Chat::saying(["Hello."]));
    let (mut to_model, mut to_tools) = (
        Gateway::to(&model.url),
        Gateway::to(&crate::agents::mcp::awkward(Default::default())),
    );
    muster
        .run(&format!(
            "models add m --base-url {}/v1 --model small",
            to_model.url
        ))
        .exits(0);
    muster
        .run(&format!("tools add t --url {}/mcp", to_tools.url))
        .exits(0);
    muster.add_plan(
        "p",
        "steps: { m: { model: m }, t: { tool: t/busy, send: {}, expect: any } }",
    );
    to_model.answer_with(503);
    to_tools.go_down();
    let server = muster.serve("");
    let id = start(&server, json!({}));
    until(|| {
        column(&server.read(&muster.token(), "/overview")["agents"], "down") == json!([true, true])
    });
    to_model.come_back();
    to_tools.come_back();
    assert_eq!(
        column(&once(&muster, &id, has_ended)["children"], "outcome"),
        json!(["accepted", "accepted"])
    );
}

#[test]
fn a_proxys_page_does_not_end_running_work_and_neither_does_its_timeout_meanwhile() {
    let (is_done, finished) = flag();
    let agent = Mock::polled(move |call| {
        reply(
            call,
            if finished.load(SeqCst) {
                done("t", json!(1))
            } else {
                task("t", "WORKING")
            },
        )
    });
    let muster = Muster::new();
    let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any, timeout: 8s } }");
    let server = muster.serve("");
    let id = start(&server, json!({}));
    once(&muster, &id, acknowledged(1));
    gateway.answer_with(200);
    let timeout = muster.events(&id, "attempt_started")[0]["event"]["deadline"]
        .as_i64()
        .unwrap();
    until(|| jiff::Timestamp::now().as_millisecond() > timeout + 500);
    assert!(
        muster.show(&id)["children"][0]["detail"]
            .as_str()
            .unwrap()
            .starts_with("its task cannot be read")
    );

    is_done.store(true, SeqCst);
    gateway.come_back();
    assert_eq!(once(&muster, &id, has_ended)["result"]["s"], 1);
}

#[test]
fn a_search_outlasts_an_outage_and_an_agent_that_names_its_tasks_only_when_they_end() {
    let listing = |tasks| {
        Json(event(
            json!({"tasks": tasks, "nextPageToken": "", "pageSize": 1, "totalSize": 1}),
        ))
    };
    let (is_listed, listed) = flag();
    let script = move |call: &crate::support::mock::Call| {
        match &*call.method {
        "ListTasks" if listed.load(SeqCst) => listing(
            json!([{"id": "t", "contextId": call.params["contextId"], "status": task("t", "COMPLETED")["status"]}]),
        )
        .into_response(),
        "ListTasks" => listing(json!([])).into_response(),
        _ if call.subject() == "asking" => reply(call, task("asking", "INPUT_REQUIRED")),
        "GetTask" => reply(call, done("t", json!(1))),
        _ if call.subject() == "named" => reply(call, task("t", "WORKING")),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
    };
    let (muster, [early, late, away]) = (
        Muster::new(),
        [(); 3].map(|()| Mock::searchable(script.clone())),
    );
    muster.add_agent("early", &early.url);
    muster.add_agent("late", &late.url);
    let mut gateway = Gateway::to_agent(&muster, "away", &away.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: '${{ input }}', among: [early, late, away], expect: any } }",
    );
    let server = muster.serve("");
    for name in ["early", "away"] {
        muster
            .run_step(&format!("agent: {name}, send: named, expect: any"))
            .exits(0);
    }
    // A quick question does not show that an agent names a task on which it is at work.
    muster
        .run_step("agent: late, send: asking, expect: any")
        .exits(3);

    let [at_away, at_late] = ["away", "late"].map(|name| start(&server, json!(name)));
    until(|| !away.calls("ListTasks").is_empty() && !late.calls("ListTasks").is_empty());
    gateway.go_down();
    // This search began last, so by its end the others have had as long.
    let in_vain = once(&muster, &start(&server, json!("early")), has_ended);
    assert!(
        in_vain["children"][0]["detail"]
            .as_str()
            .unwrap()
            .contains("found in 30s"),
        "{in_vain}"
    );
    let looks = late.calls("ListTasks").len();
    until(|| late.calls("ListTasks").len() > looks + 1);

    is_listed.store(true, SeqCst);
    gateway.come_back();
    assert_eq!(
        [at_away, at_late].map(|id| once(&muster, &id, has_ended)["result"]["s"].take()),
        [1, 1]
    );
}

#[test]
fn a_plans_tests_can_script_outages() {
    let muster = Muster::new();
    muster.write(
        "p.yaml",
        "name: p\nsteps: { s: { agent: a, expect: any, deadline: 5m } }",
    );
    let test = |outage: &str, expect: &str| {
        let body = format!("outages: [{{ {outage} }}], expect: {{ {expect} }}");
        let tests =
            format!("agents: {{ a: {{ answer: 1, after: 10s }} }}\ntests: {{ it: {{ {body} }} }}");
        muster.write("p.test.yaml", tests).run("plans test")
    };
    for kind in ["down", "busy", "paused", "drifted"] {
        test(
            &format!("agent: a, kind: {kind}, for: 1m"),
            "result: { s: 1 }, calls: { a: 1 }, within: 2m",
        )
        .exits(0);
    }
    test("agent: a, for: 1m", "result: { s: 1 }, within: 1m")
        .exits(1)
        .stdout_has("within: expected 1m");
    test(
        "agent: a, for: 1h",
        "state: failed, calls: { a: 0 }, within: 5m",
    )
    .exits(0);
    test("kind: paused, for: 1h", "result: { s: 1 }").exits(0);
    test(
        "agent: a, kind: gateway, for: 1m",
        "report: { counts: { unknown: 1 } }",
    )
    .exits(0);
    test(
        "agent: a, kind: redeploy, from: 5s, for: 1m",
        "report: { counts: { lost: 1 } }",
    )
    .exits(0);
    test("for: 1m", "state: failed")
        .exits(1)
        .stderr_has("no `agent`");
}
