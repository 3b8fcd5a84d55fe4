//! Media types, their schemas, and files.

use crate::support::harness::*;
use crate::support::mock::*;
use serde_json::{Value, json};

const ORDER: &str = "application/vnd.shop.order+json";
const QUOTE: &str = "application/vnd.shop.quote+json";

/// An agent whose card publishes schemas for its media types. Two of them are unusable: one is
/// given only by URL, and one is not a valid schema.
///
/// It quotes a price of 7. For an order of no cases, its quote breaks its own schema.
fn shop() -> Mock {
    let requiring = |key: &str| {
        json!({
            "type": "object",
            "required": [key],
            "properties": {key: {"type": "integer"}},
        })
    };
    let schemas = json!([
        {"mediaType": ORDER, "schema": requiring("cases")},
        {"mediaType": QUOTE, "schema": requiring("price")},
        {"mediaType": "application/vnd.shop.far+json", "url": "https://shop.invalid/far.json"},
        {"mediaType": "application/vnd.shop.wrong+json", "schema": {"type": "whole"}},
    ]);
    let skill = |id, inputs, outputs| {
        json!({
            "id": id,
            "name": id,
            "description": id,
            "tags": [id],
            "inputModes": inputs,
            "outputModes": outputs,
        })
    };
    let extension = json!({"uri": agent_card::SCHEMAS_URI, "params": {"schemas": schemas}});
    let card = json!({
        "capabilities": {"extensions": [extension]},
        "skills": [
            skill("quote", ["text/plain", ORDER], [QUOTE]),
            skill("chat", ["text/plain", "application/json"], ["text/plain"]),
        ],
    });
    Mock::with_card(card, |call| {
        let cases = &call.params["message"]["parts"][0]["data"]["cases"];
        let price = if *cases == 0 { json!("free") } else { json!(7) };
        reply(call, completed_task("t", json!({"price": price})))
    })
}

#[test]
fn what_is_sent_and_answered_is_held_to_the_schemas_on_the_card() {
    let muster = Muster::new();
    let agent = shop();
    muster
        .run(&format!("agents add shop {}", agent.url))
        .exits(0)
        .stderr_has("far+json` only by URL")
        .stderr_has("wrong+json` that is wrong");
    let quote = |cases| {
        muster.run_step(&format!(
            "agent: shop, skill: quote, retry: 1, send: {{ cases: {cases} }}"
        ))
    };
    let child = quote("many").exits(1).json()["children"][0].take();
    assert_eq!(child["attempts"], 0, "{child}");
    assert_contains(&child["detail"], &format!("schema for `{ORDER}` at /cases"));
    assert!(agent.all_calls().is_empty());

    assert_eq!(
        quote("3").exits(0).json()["result"]["s"],
        json!({"price": 7})
    );
    let sent = &agent.calls("Send")[0];
    assert_eq!(
        sent.params["message"]["parts"],
        json!([{"data": {"cases": 3}, "mediaType": ORDER}])
    );
    assert_eq!(
        sent.params["configuration"]["acceptedOutputModes"][0],
        QUOTE
    );
    assert_eq!(sent.headers["a2a-extensions"], agent_card::SCHEMAS_URI);
    quote("0")
        .exits(1)
        .stdout_has("the answer fails its schema at /price");

    muster
        .run_step("agent: shop, skill: chat, send: { cases: many }")
        .exits(2)
        .stdout_has("nor does the card of `shop`");
    muster
        .run_step("agent: shop, skill: chat, expect: any, send: { cases: many }")
        .exits(0);
}

#[test]
fn a_plans_card_publishes_its_schemas_and_a_parent_goes_by_them() {
    let (child, _) = Muster::with_samples();
    let plan = |extra_keys| {
        format!(
            "input: {{ type: object, required: [value] }}\n\
             steps: {{ s: {{ agent: chaos, \
             expect: {{ type: object, required: [ok] }}{extra_keys} }} }}\n\
             output: ${{{{ steps.s.result }}}}"
        )
    };
    child.add_plan("sure", &plan(""));
    // This plan's step may have no result, so the plan cannot promise a schema for its output.
    child.add_plan("unsure", &plan(", on_failure: continue"));
    let server = child.serve("");
    let card: Value = server
        .get_body(agent_card::WELL_KNOWN_PATH)
        .parse()
        .unwrap();
    let types = ["sure.input", "sure.output", "unsure.input"]
        .map(|name| format!("application/vnd.muster.{name}+json"));
    let schemas = &card["capabilities"]["extensions"][1]["params"]["schemas"];
    assert_eq!(column(schemas, "mediaType"), json!(types));

    let parent = Muster::new();
    parent.add_agent("sure", &format!("{}/plans/sure", server.url));
    parent
        .run_step("agent: sure, send: { other: 1 }")
        .exits(1)
        .stdout_has("was not sent")
        .stdout_has("/value");
    let task = parent
        .run_step("agent: sure, send: { value: 1 }")
        .exits(0)
        .json();
    assert_eq!(task["result"]["s"], json!({"ok": true, "value": 1}));

    // The form of the result follows the media type that the caller accepts.
    let parts_for = |accepted: &str| {
        let mut params = message(accepted, json!({"value": 2}));
        params["configuration"] = json!({"acceptedOutputModes": [accepted]});
        let url = format!("{}/plans/sure/a2a", server.url);
        call(&url, "SendMessage", params)["task"]["artifacts"][0]["parts"].take()
    };
    let result = json!({"ok": true, "value": 2});
    assert_eq!(parts_for("application/json"), json!([{"data": result}]));
    assert_eq!(
        parts_for(&types[1]),
        json!([{"data": result, "mediaType": types[1]}])
    );
    assert_eq!(
        parts_for("text/plain"),
        json!([{"text": result.to_string()}])
    );
}

#[test]
fn files_pass_down_and_up_on_each_binding_and_none_is_fetched() {
    let store = Mock::polled(|_| refuse(error_code::INTERNAL_ERROR, "it was fetched"));
    let files = json!([
        {"raw": "AP/+gA==", "filename": "a.bin", "mediaType": "application/octet-stream"},
        {
            "url": format!("{}/rpc", store.url),
            "metadata": {"pages": 2},
            "mediaType": "application/pdf",
        },
    ]);
    let echo = Mock::polled(|call| {
        let mut task = task("t", "COMPLETED");
        task["artifacts"] =
            json!([{"artifactId": "out", "parts": call.params["message"]["parts"]}]);
        reply(call, task)
    });
    let inner = Muster::new();
    inner.add_agent("echo", &echo.url);
    inner.add_plan(
        "p",
        "steps: { s: { agent: echo, expect: parts } }\noutput: null\n\
         attach: ${{ steps.s.result }}",
    );
    let server = inner.serve("--allow-protocol 0.3");
    for flags in [
        "--binding jsonrpc",
        "--binding http+json",
        "--binding grpc",
        "--protocol 0.3",
    ] {
        let muster = Muster::new();
        muster.add_agent("a", &format!("{} {flags}", server.url));
        let step = format!("agent: a, expect: parts, send: see, attach: {files}");
        let task = muster.run_step(&step).exits(0).json();
        assert_eq!(
            task["result"]["s"],
            json!([{"text": "see"}, files[0], files[1]]),
            "{flags}"
        );
    }
    assert!(store.all_calls().is_empty());
}
