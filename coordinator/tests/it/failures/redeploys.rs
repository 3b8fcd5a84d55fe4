//! Agents, models and tools that are down, busy or hung. An outage delays work, and loses none.

use crate::support::chat::MockModel;
use crate::support::gateway::Gateway;
use crate::support::harness::*;
use crate::support::mock::{
    Call, Mock, completed_task, error_code, gated, hang, refuse, reply, rpc_result, task,
};
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Waits until the breaker of the first agent is open, so that Muster treats it as down.
fn wait_for_open_breaker(muster: &Muster, server: &Server) {
    wait_until(|| {
        server.read_api(&muster.operator_token(), "/overview")["agents"][0]["down"] == true
    });
}

/// Two handles on one flag that starts as `false`: one for the test, and one for a mock's script.
fn shared_flag() -> (Arc<AtomicBool>, Arc<AtomicBool>) {
    let flag = Arc::<AtomicBool>::default();
    (Arc::clone(&flag), flag)
}

#[test]
fn tasks_that_arrive_in_an_outage_say_what_they_wait_for_and_all_complete_even_across_a_restart() {
    let muster = Muster::new();
    let agent = Mock::answering();
    let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: [1, 2, 3] } }",
    );
    gateway.go_down();
    let server = muster.serve("");
    let ids = [(); 5].map(|()| server.start_task(json!({})));
    let waiting = muster.wait_for_task(&ids[4], |task| {
        is_held_because("down")(task) && task["children"][0]["queued"] == true
    });
    let wait = &waiting["report"]["waitingFor"][0];
    let status = waiting["status"].as_str().unwrap();
    assert_eq!(wait["agent"], "a", "{wait}");
    assert!(wait["since"].as_str() < wait["until"].as_str(), "{wait}");
    // A time begins with the year, hence the 2.
    for expected in [
        "wait for `a`, since 2",
        " until 2",
        "is down: could not connect",
    ] {
        assert!(status.contains(expected), "{status}");
    }
    let token = muster.operator_token();
    let metrics = || server.metrics_text(&token);
    wait_until(|| metrics().contains(r#"muster_agent_waiting_tasks{agent="a",cause="down"} 5"#));
    assert!(metrics().contains(r#"muster_agent_wait_until_seconds{agent="a",cause="down"} "#));

    drop(server);
    let _server = muster.serve("");
    gateway.come_back();
    for id in &ids {
        let task = muster.wait_for_task(id, has_ended);
        assert_eq!(task["result"]["s"], json!([1, 1, 1]));
        assert_eq!(column(&task["children"], "attempts"), json!([1, 1, 1]));
    }
    assert_eq!(agent.calls("Send").len(), 15);
}

#[test]
fn run_reports_a_wait_and_a_step_that_may_not_wait_or_runs_out_of_time_fails_with_the_cause() {
    let muster = Muster::new();
    let agent = Mock::answering();
    let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
    gateway.go_down();
    muster
        .run_step("agent: a, expect: any, on_unavailable: fail")
        .exits(1)
        .stdout_has("failed: could not connect");
    muster
        .run_step("agent: a, expect: any, deadline: 2s")
        .exits(1)
        .stdout_has("not available within the child's deadline of 2s")
        .stdout_has("could not connect");

    let run = muster
        .write("p.yaml", "name: p\nsteps: { s: { agent: a, expect: any } }")
        .start("run p.yaml");
    muster.wait_for_newest_task(|task| {
        is_held_because("down")(task) && task["children"][0]["queued"] == true
    });
    gateway.come_back();
    run.finish()
        .exits(0)
        .stderr_has("work for `a` is held from 2")
        .stderr_has("work for `a` goes on");
}

#[test]
fn a_gateways_error_puts_one_send_in_doubt_holds_the_rest_and_costs_an_idempotent_step_nothing() {
    for (status, idempotent) in [(502, true), (503, false), (504, true)] {
        let muster = Muster::new();
        let agent = Mock::answering();
        let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
        muster.add_plan(
            "p",
            &format!("steps: {{ s: {{ agent: a, expect: any, idempotent: {idempotent} }} }}"),
        );
        gateway.serve_maintenance_page(status);
        let server = muster.serve("");
        let first = server.start_task(json!({}));
        wait_for_open_breaker(&muster, &server);
        let later = [(); 5].map(|()| server.start_task(json!({})));
        gateway.come_back();

        for id in &later {
            assert_eq!(muster.wait_for_task(id, has_ended)["state"], "completed");
            assert!(muster.events(id, "send_doubted").is_empty());
        }
        let outcome = muster.wait_for_task(&first, has_ended)["children"][0]["outcome"].take();
        assert_eq!(outcome, if idempotent { "accepted" } else { "unknown" });
        assert_eq!(agent.calls("Send").len(), 5 + usize::from(idempotent));
    }
}

#[test]
fn errors_that_one_input_causes_hold_up_no_other_task() {
    let agent = Mock::polled(|call| match call.subject() {
        "poison" => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        _ => reply(call, completed_task("t", json!(1))),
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
        false => refuse(error_code::TASK_NOT_FOUND, "no such task"),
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
    let muster = Muster::new();
    let agent = Mock::answering();
    let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, idempotent: true } }",
    );
    let server = muster.serve("");
    // The agent first answers properly once.
    muster.wait_for_task(&server.start_task(json!({})), has_ended);
    gateway.serve_maintenance_page(200);
    let id = server.start_task(json!({}));
    wait_for_open_breaker(&muster, &server);
    gateway.come_back();
    assert_eq!(muster.wait_for_task(&id, has_ended)["state"], "completed");
}

#[test]
fn a_gateways_error_opens_the_breaker_of_an_agent_that_speaks_0_3() {
    let muster = Muster::new();
    let agent = Mock::polled(|_| StatusCode::BAD_GATEWAY.into_response());
    muster.add_agent("a", &format!("{} --protocol 0.3", agent.url));
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let server = muster.serve("");
    server.start_task(json!({}));
    wait_for_open_breaker(&muster, &server);
}

#[test]
fn a_busy_agent_is_waited_for() {
    let agent = Mock::polled(|call| match call.nth {
        ..5 => StatusCode::TOO_MANY_REQUESTS.into_response(),
        _ => reply(call, completed_task("t", json!(1))),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let task = muster
        .run_step("agent: a, expect: any")
        .exits(0)
        .stderr_has("waits for its agent until 2")
        .json();
    assert_eq!(task["children"][0]["attempts"], 1);
    assert_eq!(agent.calls("Send").len(), 6);
}

#[test]
fn an_agent_that_hangs_on_every_send_gives_way_to_its_substitute_and_is_used_again_once_it_answers()
{
    let (is_fixed, script_is_fixed) = shared_flag();
    let hung = Mock::polled(move |call| match call.is_send() {
        true if script_is_fixed.load(SeqCst) => reply(call, completed_task("t", json!("first"))),
        true => hang(),
        false => refuse(error_code::TASK_NOT_FOUND, "no such task"),
    });
    let muster = Muster::new();
    muster.add_agent("a", &hung.url);
    muster.add_agent("b", &Mock::answering().url);
    let server = muster.serve("");
    let hanging = "name: p\nsteps: { s: { agent: a, expect: any, timeout: 200ms, for_each: [1, 2, \
                   3, 4, 5], require: any } }";
    muster
        .write("p.yaml", hanging)
        .run("run p.yaml --settle 1ms")
        .exits(1);
    wait_for_open_breaker(&muster, &server);

    // Now and then the breaker lets a send through to `a` as a probe, and that one times out.
    let step = "agent: [a, b], expect: any, timeout: 1s, idempotent: true";
    let run = || {
        muster
            .write("q.yaml", format!("name: q\nsteps: {{ s: {{ {step} }} }}"))
            .run("run q.yaml --json --settle 1ms")
    };
    // Wait for a task that passes `a` over, and later for one that `a` answers.
    wait_until(|| run().exits(0).json()["children"][0]["attempts"] == 0);
    is_fixed.store(true, SeqCst);
    wait_until(|| run().exits(0).json()["result"]["s"] == "first");
}

#[test]
fn an_undo_waits_out_a_restart_of_its_agent() {
    let (is_failing, script_is_failing) = shared_flag();
    let last = Mock::polled(move |call| {
        if script_is_failing.load(SeqCst) {
            reply(call, task("t", "FAILED"))
        } else {
            reply(call, task("t", "WORKING"))
        }
    });
    let muster = Muster::new();
    let hotel = Mock::answering();
    let mut gateway = Gateway::to_agent(&muster, "hotel", &hotel.url);
    muster.add_agent("last", &last.url);
    let steps = "book: { agent: hotel, expect: any, compensate: { send: cancel, expect: any } }";
    muster.add_plan(
        "p",
        &format!("steps: {{ {steps}, pay: {{ agent: last, needs: book, expect: any }} }}"),
    );
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_task(&id, has_remote_tasks(2));
    // The payment fails while the hotel is down, so the booking cannot be undone yet.
    gateway.go_down();
    is_failing.store(true, SeqCst);
    wait_for_open_breaker(&muster, &server);
    muster.wait_for_task(&id, |task| {
        let status = task["status"].as_str().unwrap();
        status.contains("Some wait for `hotel`")
    });

    gateway.come_back();
    let report = muster.wait_for_task(&id, is_settled)["report"].take();
    assert_eq!(report["compensations"][0]["outcome"], "accepted");
    assert_eq!(report["unresolved"], json!([]));
}

#[test]
fn waiting_work_follows_its_agent_to_a_new_address() {
    let muster = Muster::new();
    let old = Mock::answering();
    let new = Mock::answering();
    let mut gateway = Gateway::to_agent(&muster, "a", &old.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    gateway.go_down();
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_task(&id, is_held_because("down"));
    muster.add_agent("a", &format!("{} --replace", new.url));
    assert_eq!(muster.wait_for_task(&id, has_ended)["state"], "completed");
    assert_eq!(new.calls("Send").len(), 1);
}

#[test]
fn a_model_and_a_tool_are_waited_for() {
    let muster = Muster::new();
    let model = MockModel::with_replies(["Hello."]);
    let mut to_model = Gateway::to(&model.url);
    let mut to_tools = Gateway::to(&crate::agents::mcp::spawn_faulty_mcp_server(
        Default::default(),
    ));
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
    to_model.serve_maintenance_page(503);
    to_tools.go_down();
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    wait_until(|| {
        column(
            &server.read_api(&muster.operator_token(), "/overview")["agents"],
            "down",
        ) == json!([true, true])
    });
    to_model.come_back();
    to_tools.come_back();
    assert_eq!(
        column(&muster.wait_for_task(&id, has_ended)["children"], "outcome"),
        json!(["accepted", "accepted"])
    );
}

#[test]
fn a_proxys_page_does_not_end_running_work_and_neither_does_its_timeout_meanwhile() {
    let (agent, gate) = gated();
    let muster = Muster::new();
    let mut gateway = Gateway::to_agent(&muster, "a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any, timeout: 8s } }");
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_task(&id, has_remote_tasks(1));
    gateway.serve_maintenance_page(200);
    let started = &muster.events(&id, "attempt_started")[0];
    let timeout_at_ms = started["event"]["deadline"].as_i64().unwrap();
    // The attempt's timeout passes while its task cannot be read.
    wait_until(|| jiff::Timestamp::now().as_millisecond() > timeout_at_ms + 500);
    let child = &muster.show_task(&id)["children"][0];
    let detail = child["detail"].as_str().unwrap();
    assert!(detail.starts_with("its task cannot be read"));

    gate.store(true, SeqCst);
    gateway.come_back();
    assert_eq!(muster.wait_for_task(&id, has_ended)["result"]["s"], 1);
}

#[test]
fn a_search_outlasts_an_outage_and_an_agent_that_names_its_tasks_only_when_they_end() {
    let page_of = |tasks| {
        let page = json!({"tasks": tasks, "nextPageToken": "", "pageSize": 1, "totalSize": 1});
        Json(rpc_result(page)).into_response()
    };
    let (is_listed, script_is_listed) = shared_flag();
    // A send ends in doubt, unless its text is `asking` or `named`. A search finds nothing until
    // the flag is set.
    let script = move |call: &Call| match &*call.method {
        "ListTasks" if script_is_listed.load(SeqCst) => {
            let mut found = task("t", "COMPLETED");
            found["contextId"] = call.params["contextId"].clone();
            page_of(json!([found]))
        }
        "ListTasks" => page_of(json!([])),
        _ if call.subject() == "asking" => reply(call, task("asking", "INPUT_REQUIRED")),
        "GetTask" => reply(call, completed_task("t", json!(1))),
        _ if call.subject() == "named" => reply(call, task("t", "WORKING")),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    };
    let muster = Muster::new();
    let early = Mock::searchable(script.clone());
    let late = Mock::searchable(script.clone());
    let away = Mock::searchable(script);
    muster.add_agent("early", &early.url);
    muster.add_agent("late", &late.url);
    let mut gateway = Gateway::to_agent(&muster, "away", &away.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: '${{ input }}', among: [early, late, away], expect: any } }",
    );
    let server = muster.serve("");
    // These two show that they give a task's id while they work on it. `late` never does.
    for name in ["early", "away"] {
        muster
            .run_step(&format!("agent: {name}, send: named, expect: any"))
            .exits(0);
    }
    // An immediate question does not show that an agent gives a task's id while it works.
    muster
        .run_step("agent: late, send: asking, expect: any")
        .exits(3);

    let [at_away, at_late] = ["away", "late"].map(|name| server.start_task(json!(name)));
    wait_until(|| !away.calls("ListTasks").is_empty() && !late.calls("ListTasks").is_empty());
    gateway.go_down();
    // The search at `early` gives up. It began last, so by then the other two have run as long,
    // and they must go on: `away` is down, and `late` may list its task only when that ends.
    let at_early = server.start_task(json!("early"));
    let given_up = muster.wait_for_task(&at_early, has_ended);
    assert_contains(&given_up["children"][0]["detail"], "found in 30s");
    let searches = late.calls("ListTasks").len();
    wait_until(|| late.calls("ListTasks").len() > searches + 1);

    is_listed.store(true, SeqCst);
    gateway.come_back();
    for id in [at_away, at_late] {
        assert_eq!(muster.wait_for_task(&id, has_ended)["result"]["s"], 1);
    }
}

#[test]
fn a_plans_tests_can_script_outages() {
    let muster = Muster::new();
    muster.write(
        "p.yaml",
        "name: p\nsteps: { s: { agent: a, expect: any, deadline: 5m } }",
    );
    // Runs a plan test that has this one outage, and these expectations.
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
