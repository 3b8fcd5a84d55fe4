//! Who may send a signal, and whose tasks get it.

use super::{add_order_plan, amount_paid, is_waiting, pay, post_payment, signal_states};
use crate::support::harness::*;
use serde_json::{Value, json};

fn start_order_as(muster: &Muster, server: &Server, token: &str) -> Value {
    let params = without_waiting(message("m", json!({"order": "k"})));
    let id = server.call_as(token, "SendMessage", params).1["task"]["id"].take();
    muster.wait_for_task(&id, is_waiting);
    id
}

#[test]
fn a_signal_needs_a_token_even_while_callers_need_none() {
    let muster = Muster::new();
    add_order_plan(&muster, "");
    let server = muster.serve("");
    let url = format!("{}/api/v1/signals/order/payment?key=k", server.url);
    let (status, reply) = post(&url, &[], r#"{"amount": 1}"#.into());
    assert_eq!(status, 401);
    assert!(reply.contains("--may-signal"), "{reply}");
    assert_eq!(signal_states(&muster), json!([]));
}

#[test]
fn a_caller_cannot_take_anothers_signal_by_using_their_key() {
    let muster = Muster::new();
    add_order_plan(&muster, "");
    let eve = muster.create_key("eve");
    let shop = muster.create_key("shop");
    let bound = muster.create_key("bound --may-signal order/payment --for shop");
    let unbound = muster.create_key("unbound --may-signal order/payment");
    let elsewhere = muster.create_key("elsewhere --may-signal order/refund");
    let server = muster.serve("");
    let of_eve = start_order_as(&muster, &server, &eve);
    let of_shop = start_order_as(&muster, &server, &shop);

    let body = json!({"amount": 7});
    pay(&muster, 1, "--key k")
        .exits(2)
        .stderr_has("--for CALLER");
    for (token, query, status) in [
        (&eve, "key=k&for=eve", 403),
        (&elsewhere, "key=k&for=eve", 403),
        (&bound, "key=k&for=eve", 403),
        (&unbound, "key=k", 400),
        (&unbound, "key=k&for=bound", 400),
    ] {
        assert_eq!(
            post_payment(&server, token, query, &body).0,
            status,
            "{query}"
        );
    }
    let (status, sent) = post_payment(&server, &bound, "key=k", &body);
    assert_eq!(status, 200);
    assert_eq!(sent["for"], "shop");
    assert_eq!(sent.get("task"), None);
    assert_eq!(amount_paid(&muster, &of_shop), 7);
    assert_eq!(muster.show_task(&of_eve)["state"], "working");

    let send = "signals send order payment --key k --input payment.json --for eve";
    muster.run_as(&unbound, send).exits(0);
    assert_eq!(amount_paid(&muster, &of_eve), 1);
    muster.run("keys revoke bound").exits(0);
    wait_until(|| post_payment(&server, &bound, "key=k", &body).0 == 401);
}

#[test]
fn a_key_that_may_signal_opens_no_other_route_even_once_it_is_replaced() {
    let muster = Muster::new();
    add_order_plan(&muster, "");
    for (flags, cause) in [
        ("--may-signal order", "PLAN/NAME"),
        ("--may-signal order/payment --role operator", "nothing else"),
        ("--for shop", "add `--may-signal`"),
    ] {
        let output = muster.run(&format!("keys create payments {flags}"));
        output.exits(2).stderr_has(cause);
    }
    muster
        .run("keys create payments --may-signal order/paymnt --for operator")
        .exits(0)
        .stderr_has("did you mean `payment`?");
    let token = muster.create_key("payments --replace");
    muster
        .run("keys list")
        .stdout_has("signals order/paymnt for operator");

    let server = muster.serve("");
    let bearer = format!("Bearer {token}");
    let headers = [("authorization", bearer.as_str())];
    let routes = server.read_api(&muster.operator_token(), "/routes");
    let mut refused = 0;
    for route in routes.as_array().unwrap() {
        let template = route["path"].as_str().unwrap();
        let path = template.replace(['{', '}', '*'], "") + "?key=k";
        let method = route["method"].as_str().unwrap().replace("A2A", "POST");
        let is_guarded = ["/api/", "/a2a", "/mcp", "/metrics"];
        if is_guarded.iter().any(|part| path.contains(part)) {
            let (status, body) = server.request(&method, &path, &headers, "{}".into());
            assert_eq!(status, 403, "{method} {path}: {body}");
            refused += 1;
        }
    }
    assert!(refused > 60, "{refused}");
    let sign_in = json!({"token": token}).to_string();
    let (status, _) = server.request("POST", "/console/session", &[], sign_in);
    assert_eq!(status, 403);
}

#[test]
fn a_scheduled_task_gets_the_signals_that_are_for_muster() {
    let muster = Muster::new();
    add_order_plan(&muster, "");
    muster.create_key("shop");
    muster.write("order.json", r#"{"order": "k"}"#);
    muster
        .run("schedules add s --plan order --every 1s --input order.json")
        .exits(0);
    let _server = muster.serve("");
    let id = eventually(|| {
        let tasks = muster
            .run("tasks list --caller muster --json")
            .exits(0)
            .json();
        tasks.get(0).map(|task| task["id"].clone())
    });
    for flags in ["--key k", "--key k --for s"] {
        pay(&muster, 1, flags).exits(2).stderr_has("--for muster");
    }
    pay(&muster, 2, "--key k --for muster").exits(0);
    assert_eq!(amount_paid(&muster, &id), 2);
}

#[test]
fn only_an_operator_is_told_the_names_of_other_plans() {
    let muster = Muster::new();
    let plan = "steps: { s: { signal: { name: payment, key: k } } }";
    muster.add_plan("orders", plan);
    let token = muster.create_key("payments --may-signal order/payment --for operator");
    let server = muster.serve("");
    for (token, is_told) in [(token, false), (muster.operator_token(), true)] {
        let (status, reply) = post_payment(&server, &token, "key=k&for=operator", &json!({}));
        assert_eq!(status, 404);
        assert_eq!(reply.to_string().contains("orders"), is_told, "{reply}");
    }
}
