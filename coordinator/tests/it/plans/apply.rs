//! `muster apply`: agents and plans from a folder of files, and its lock file.

use crate::support::harness::*;
use crate::support::mock::{self, Mock};
use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Writes the folder `conf`, with the agent `a` and two plans, but does not apply it.
///
/// The files are awkward on purpose. The agent's has a byte order mark and CRLF, `outer` sorts
/// before the plan that it calls, and a plan test and a schema lie among the plans.
fn with_conf_folder(agent: &Mock) -> Muster {
    let muster = Muster::new();
    muster
        .write(
            "conf/agents/a.yaml",
            format!(
                "\u{feff}# why\r\ncard: {}\r\nmax-concurrent: 4\r\nprotocol: 1.0\r\n",
                agent.url
            ),
        )
        .write(
            "conf/plans/a-outer.yaml",
            "name: outer\nsteps: { s: { plan: inner } }",
        )
        .write(
            "conf/plans/inner.yml",
            "name: inner\nsteps: { s: { agent: a, skill: work, expect: one.json } }",
        )
        .write("conf/plans/inner.test.yaml", "tests: {}")
        .write("conf/plans/one.json", r#"{"const": 1}"#);
    muster
}

/// How many entries the registry's chain has.
fn registry_length(muster: &Muster) -> usize {
    let entries = muster.run("ledger show registry --json").json();
    entries.as_array().unwrap().len()
}

/// The content of `conf/muster.lock`, or `None` if there is no such file.
fn lock_file(muster: &Muster) -> Option<Value> {
    let text = std::fs::read_to_string(muster.folder.path().join("conf/muster.lock")).ok()?;
    Some(text.parse().unwrap())
}

#[test]
fn a_folder_is_applied_whole_once_and_a_dry_run_changes_nothing() {
    let agent = Mock::answering();
    let muster = with_conf_folder(&agent);
    muster
        .run("apply conf --dry-run")
        .exits(0)
        .stdout_has("3 changes would be made");
    muster
        .run("apply conf --locked")
        .exits(1)
        .stderr_has("not in the lock file");
    assert_eq!(registry_length(&muster), 0);
    assert_eq!(lock_file(&muster), None);

    let applied = muster.run("apply conf --json").exits(0).json();
    assert_eq!(
        column(&applied["changes"], "name"),
        json!(["a", "outer", "inner"])
    );
    assert_eq!(
        lock_file(&muster).unwrap()["environments"]["default"]["a"]["digest"],
        muster.run("agents show a --json").json()["digest"]
    );
    muster.run("run outer").exits(0);
    muster
        .run("apply conf --locked")
        .exits(0)
        .stdout_has("as the files say");
    assert_eq!(registry_length(&muster), 3);

    // One bad file keeps the good new one, `b.yaml`, from being applied too.
    muster
        .write("conf/agents/b.yaml", format!("card: {}", agent.url))
        .write(
            "conf/plans/z.yaml",
            "name: z\nsteps: { s: { agent: c, expect: any } }",
        );
    let lock_before = lock_file(&muster);
    muster
        .run("apply conf")
        .exits(1)
        .stderr_has("z.yaml:2")
        .stderr_has("not registered");
    muster
        .write(
            "conf/plans/z.yaml",
            "name: inner\nsteps: { s: { value: 1 } }",
        )
        .run("apply conf")
        .exits(2)
        .stderr_has("given twice");
    assert_eq!(registry_length(&muster), 3);
    assert_eq!(lock_file(&muster), lock_before);

    // `--prune` removes an agent that has no file, so a plan in the folder may not call it.
    muster.add_agent("by-hand", &agent.url);
    muster.write(
        "conf/plans/z.yaml",
        "name: z\nsteps: { s: { agent: by-hand, expect: any } }",
    );
    muster
        .run("apply conf --prune")
        .exits(1)
        .stderr_has("not registered");
    muster.run("apply conf").exits(0);
    std::fs::remove_file(muster.folder.path().join("conf/plans/z.yaml")).unwrap();
    let pruned = muster.run("apply conf --prune --json").json();
    assert_eq!(column(&pruned["changes"], "name"), json!(["z", "by-hand"]));
}

#[test]
fn locked_fails_on_any_drift_and_a_new_endpoint_needs_approval_even_without_it() {
    let agent = Mock::answering();
    let second = Mock::answering();
    let muster = with_conf_folder(&agent);
    muster.run("apply conf").exits(0);
    // While the card cannot be fetched, an existing pin stands, but a fresh data directory has
    // none.
    agent.on_card_request(|_| StatusCode::BAD_GATEWAY.into_response());
    muster
        .run("apply conf --locked")
        .exits(0)
        .stderr_has("its pin stands");
    muster
        .run("apply conf --locked --data fresh --database=")
        .exits(1)
        .stderr_has("nothing was applied");

    // A changed card fails `--locked` until it changes back, or a plain `apply` takes it up.
    agent.change_card(json!({"description": "New"}));
    muster
        .run("apply conf --locked")
        .exits(1)
        .stderr_has("it is locked as")
        .stderr_has("description");
    muster
        .run("apply conf --locked --data fresh --database=")
        .exits(1)
        .stderr_has("it is locked as");
    muster.run("agents check").exits(1);
    agent.on_card_request(|_| StatusCode::BAD_GATEWAY.into_response());
    muster
        .run("apply conf --locked")
        .exits(1)
        .stderr_has("had drifted");
    agent.change_card(json!({}));
    muster
        .run("apply conf --locked")
        .exits(0)
        .stdout_has("its drift is over");
    agent.change_card(json!({"description": "New"}));
    muster
        .run("apply conf")
        .exits(0)
        .stdout_has("wording: description");
    muster
        .run("apply conf --locked --data fresh --database=")
        .exits(0);
    agent.change_card(json!({"skills": []}));
    muster
        .run("apply conf")
        .exits(1)
        .stderr_has("does not offer");

    // A new endpoint gets no call until it is approved. A digest in `--approve` must match.
    agent.change_card(second.as_endpoint());
    for data in [".muster", "another --database="] {
        muster
            .run(&format!("apply conf --data {data}"))
            .exits(1)
            .stderr_has("--approve a");
    }
    muster.run("run outer").exits(0);
    assert!(second.calls("").is_empty());
    muster.run("apply conf --approve a=0123456789ab").exits(1);
    let digest = muster.run("agents diff a --json").json()["digest"].take();
    muster
        .run(&format!(
            "apply conf --approve a={}",
            digest.as_str().unwrap()
        ))
        .exits(0);
    muster
        .run("apply conf --locked --data fresh --database=")
        .exits(0)
        .stdout_has(&second.url);
}

#[test]
fn env_picks_endpoints_and_credentials_and_wrong_keys_are_named() {
    let staging = Mock::answering();
    let production = Mock::answering();
    let mut muster = with_conf_folder(&staging);
    muster.env.push(("TOKEN", "the-staging-token".into()));
    let environments = format!(
        "env:\n  staging: {{ card: '{}' }}\n  prod: {{ card: '{}', bearer_env: null, \
         api_key_file: key.txt }}",
        staging.url, production.url
    );
    muster
        .write(
            "conf/agents/a.yaml",
            format!("bearer_env: TOKEN\n{environments}"),
        )
        .write("conf/agents/key.txt", "the-production-key");
    muster.run("apply conf").exits(2).stderr_has("give `--env`");
    muster
        .run("apply conf --env prd")
        .exits(2)
        .stderr_has("did you mean `prod`");
    for env in ["staging", "prod"] {
        muster.run(&format!("apply conf --env {env}")).exits(0);
        muster.run("run outer").exits(0);
    }
    assert_eq!(
        staging.calls("")[0].headers["authorization"],
        "Bearer the-staging-token"
    );
    let headers = production.calls("").remove(0).headers;
    assert_eq!(headers["x-api-key"], "the-production-key");
    assert_eq!(headers.get("authorization"), None);
    muster.run("apply conf --env staging --locked").exits(0);

    for (keys, expected_error) in [
        ("require_signatur: true", "did you mean `require_signature`"),
        ("env: { prod: { bearer: secret } }", "`bearer` is not a key"),
        ("rate: fast", "is not a rate"),
        ("dedupes: yes", "true or false"),
        ("rate: [", "a.yaml:2"),
        ("version: 1.10", "in quotes"),
        ("require_signature: true", "--trust-key"),
    ] {
        muster
            .write(
                "conf/agents/a.yaml",
                format!("card: {}\n{keys}", staging.url),
            )
            .run("apply conf")
            .exits(2)
            .stderr_has("a.yaml")
            .stderr_has(expected_error);
    }
    muster
        .run("apply conf/plans --prune")
        .exits(2)
        .stderr_has("nothing to apply");
}

#[test]
fn a_card_that_turns_up_at_another_path_still_cannot_move_its_endpoint() {
    let first = Mock::answering();
    let second = Mock::answering();
    let muster = with_conf_folder(&first);
    let has_moved = Arc::new(AtomicBool::new(false));
    let seen_by_server = Arc::clone(&has_moved);
    let first_card = mock::card(&first.url, &json!({}));
    let second_card = mock::card(&second.url, &json!({}));
    // After the move, only `/` has a card, and that card names the second agent's endpoint.
    let serve_card = async move |uri: Uri| {
        if !seen_by_server.load(Relaxed) {
            first_card.to_string()
        } else if uri.path() == "/" {
            second_card.to_string()
        } else {
            String::new()
        }
    };
    let card_origin = spawn_http_server(|_| Router::new().fallback(serve_card));
    muster.write("conf/agents/a.yaml", format!("card: {card_origin}"));
    muster.run("apply conf").exits(0);
    has_moved.store(true, Relaxed);
    muster.run("apply conf").exits(1).stderr_has("--approve a");
}
