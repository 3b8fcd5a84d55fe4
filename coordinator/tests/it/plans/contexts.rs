//! A caller's contexts: listed, shown and erased.

use crate::support::harness::*;
use crate::support::mock::{Mock, done, reply, task};
use serde_json::{Value, json};

fn say(server: &Server, token: &str, context: &str, words: &str) -> Value {
    let message = json!({"messageId": words, "contextId": context, "role": "ROLE_USER", "parts": [{"text": words}]});
    server
        .call_as(token, "SendMessage", json!({"message": message}))
        .1["task"]["id"]
        .take()
}

#[test]
fn contexts_are_kept_apart_by_caller_and_one_is_erased_whole_or_not_at_all() {
    let agent = Mock::polled(|call| match call.subject() {
        _ if call.method == "CancelTask" => reply(call, task("ask", "CANCELED")),
        "ask" => reply(call, task("ask", "INPUT_REQUIRED")),
        words => reply(call, done("t", json!(words.to_uppercase()))),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let (server, ann, bob) = (muster.serve(""), muster.key("ann"), muster.key("bob"));
    let turns = [
        (&ann, "a/b c", "quince"),
        (&bob, "a/b c", "medlar"),
        (&ann, "other", "sorrel"),
        (&ann, "a/b c", "ask"),
    ];
    let ids = turns.map(|(token, context, words)| say(&server, token, context, words));

    let all = muster.run("contexts list --json").exits(0).json();
    assert_eq!(
        json!([column(&all, "caller"), column(&all, "tasks")]),
        json!([["ann", "ann", "bob"], [2, 1, 1]])
    );
    assert_eq!(
        column(
            &muster.run("contexts list --caller ann --json").json(),
            "id"
        ),
        json!(["a/b c", "other"])
    );
    let (mut paged, mut after) = (Vec::new(), Some(String::new()));
    while let Some(query) = after {
        let page = server.read(&muster.token(), &format!("/contexts?limit=1{query}"));
        paged.extend(page["contexts"].as_array().unwrap().clone());
        after = page["next"].as_str().map(|next| format!("&after={next}"));
    }
    assert_eq!(json!(paged), all);

    let run = |verb: &str, more: &[&str]| {
        muster
            .start_with(&[&["contexts", verb, "a/b c"], more].concat())
            .finish()
    };
    assert_ne!(run("show", &[]).stderr_has("--caller").code, 0);
    let shown = run("show", &["--caller", "ann", "--json"]).exits(0).json();
    assert_eq!(
        column(&shown["turns"], "asked"),
        json!([[{"text": "ask"}], [{"text": "quince"}]])
    );
    assert!(
        !run("show", &["--caller", "ann"])
            .stdout_has("QUINCE")
            .stdout
            .contains("medlar")
    );

    assert_ne!(
        run("erase", &["--caller", "ann", "--yes"])
            .stderr_has("has not settled")
            .code,
        0
    );
    assert_eq!(muster.show(&ids[0])["result"]["s"], "QUINCE");
    muster
        .run(&format!(
            "tasks cancel {} --settle 2m",
            ids[3].as_str().unwrap()
        ))
        .exits(0);
    assert_ne!(
        run("erase", &["--caller", "ann"]).stderr_has("--yes").code,
        0
    );
    run("erase", &["--caller", "ann", "--yes"])
        .exits(0)
        .stdout_has("2 tasks");

    let stored = muster.stored().to_lowercase();
    assert_eq!(
        ["quince", "medlar", "sorrel"].map(|word| stored.contains(word)),
        [false, true, true]
    );
    assert_eq!(
        column(
            &muster.run("contexts list --caller ann --json").json(),
            "id"
        ),
        json!(["other"])
    );
    muster.run("ledger verify").exits(0);
}
