//! A caller's contexts: listed, shown and erased.

use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, reply, task};
use serde_json::{Value, json};

/// Sends `text` in a context, and returns the task's id. The text is the message's id too.
fn send_turn(server: &Server, token: &str, context: &str, text: &str) -> Value {
    let message = json!({
        "messageId": text,
        "contextId": context,
        "role": "ROLE_USER",
        "parts": [{"text": text}],
    });
    let (_, mut response) = server.call_as(token, "SendMessage", json!({"message": message}));
    response["task"]["id"].take()
}

/// Every context, read from the operator API in pages of one.
fn page_through_contexts(muster: &Muster, server: &Server) -> Value {
    let mut contexts = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = server.read_api(
            &muster.operator_token(),
            &format!("/contexts?limit=1{cursor}"),
        );
        contexts.extend(page["contexts"].as_array().unwrap().clone());
        match page["next"].as_str() {
            Some(next) => cursor = format!("&after={next}"),
            None => return contexts.into(),
        }
    }
}

#[test]
fn contexts_are_kept_apart_by_caller_and_one_is_erased_whole_or_not_at_all() {
    let agent = Mock::polled(|call| match call.subject() {
        _ if call.method == "CancelTask" => reply(call, task("ask", "CANCELED")),
        "ask" => reply(call, task("ask", "INPUT_REQUIRED")),
        text => reply(call, completed_task("t", json!(text.to_uppercase()))),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let server = muster.serve("");
    let ann = muster.create_key("ann");
    let bob = muster.create_key("bob");
    // Both callers use the id `a/b c`, which needs escaping in a URL.
    let finished = send_turn(&server, &ann, "a/b c", "quince");
    send_turn(&server, &bob, "a/b c", "medlar");
    send_turn(&server, &ann, "other", "sorrel");
    let waiting = send_turn(&server, &ann, "a/b c", "ask");

    let all = muster.run("contexts list --json").exits(0).json();
    assert_eq!(column(&all, "caller"), json!(["ann", "ann", "bob"]));
    assert_eq!(column(&all, "tasks"), json!([2, 1, 1]));
    let anns_contexts = || {
        let listed = muster.run("contexts list --caller ann --json").json();
        column(&listed, "id")
    };
    assert_eq!(anns_contexts(), json!(["a/b c", "other"]));
    assert_eq!(page_through_contexts(&muster, &server), all);

    let run_on_context = |subcommand: &str, flags: &[&str]| {
        let args = [&["contexts", subcommand, "a/b c"], flags].concat();
        muster.start_args(&args).finish()
    };
    let ambiguous = run_on_context("show", &[]).stderr_has("--caller");
    assert_ne!(ambiguous.code, 0);
    let shown = run_on_context("show", &["--caller", "ann", "--json"])
        .exits(0)
        .json();
    assert_eq!(
        column(&shown["turns"], "asked"),
        json!([[{"text": "ask"}], [{"text": "quince"}]])
    );
    let printed = run_on_context("show", &["--caller", "ann"]).stdout_has("QUINCE");
    assert!(!printed.stdout.contains("medlar"));

    // While one of its tasks is open, not even the context's finished task is erased.
    let too_early =
        run_on_context("erase", &["--caller", "ann", "--yes"]).stderr_has("has not settled");
    assert_ne!(too_early.code, 0);
    assert_eq!(muster.show_task(&finished)["result"]["s"], "QUINCE");
    let waiting = waiting.as_str().unwrap();
    muster
        .run(&format!("tasks cancel {waiting} --settle 2m"))
        .exits(0);
    let unconfirmed = run_on_context("erase", &["--caller", "ann"]).stderr_has("--yes");
    assert_ne!(unconfirmed.code, 0);
    run_on_context("erase", &["--caller", "ann", "--yes"])
        .exits(0)
        .stdout_has("2 tasks");

    let stored = muster.stored_text().to_lowercase();
    assert!(!stored.contains("quince"));
    assert!(stored.contains("medlar"));
    assert!(stored.contains("sorrel"));
    assert_eq!(anns_contexts(), json!(["other"]));
    muster.run("ledger verify").exits(0);
}
