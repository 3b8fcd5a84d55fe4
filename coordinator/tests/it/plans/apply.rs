//! Agents and plans as files.

use crate::support::harness::*;
use crate::support::mock::Mock;
use axum::response::IntoResponse;
use serde_json::{Value, json};

fn folder(agent: &Mock) -> Muster {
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

fn records(muster: &Muster) -> usize {
    muster
        .run("ledger show registry --json")
        .json()
        .as_array()
        .unwrap()
        .len()
}

fn lock(muster: &Muster) -> Option<Value> {
    std::fs::read_to_string(muster.folder.path().join("conf/muster.lock"))
        .ok()
        .map(|text| text.parse().unwrap())
}

#[test]
fn a_folder_is_applied_whole_once_and_a_dry_run_changes_nothing() {
    let agent = Mock::answering();
    let muster = folder(&agent);
    muster
        .run("apply conf --dry-run")
        .exits(0)
        .stdout_has("3 changes would be made");
    muster
        .run("apply conf --locked")
        .exits(1)
        .stderr_has("not in the lock file");
    assert_eq!((records(&muster), lock(&muster)), (0, None));
    assert_eq!(
        column(
            &muster.run("apply conf --json").exits(0).json()["changes"],
            "name"
        ),
        json!(["a", "outer", "inner"])
    );
    assert_eq!(
        lock(&muster).unwrap()["environments"]["default"]["a"]["digest"],
        muster.run("agents show a --json").json()["digest"]
    );
    muster.run("run outer").exits(0);
    muster
        .run("apply conf --locked")
        .exits(0)
        .stdout_has("as the files say");
    assert_eq!(records(&muster), 3);

    muster
        .write("conf/agents/b.yaml", format!("card: {}", agent.url))
        .write(
            "conf/plans/z.yaml",
            "name: z\nsteps: { s: { agent: c, expect: any } }",
        );
    let before = lock(&muster);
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
    assert_eq!((records(&muster), lock(&muster)), (3, before));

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
    assert_eq!(
        column(
            &muster.run("apply conf --prune --json").json()["changes"],
            "name"
        ),
        json!(["z", "by-hand"])
    );
}

#[test]
fn locked_fails_on_any_drift_and_a_new_endpoint_needs_a_word_even_without() {
    let (agent, second) = (Mock::answering(), Mock::answering());
    let muster = folder(&agent);
    muster.run("apply conf").exits(0);
    agent.answer_for_card(|_| axum::http::StatusCode::BAD_GATEWAY.into_response());
    muster
        .run("apply conf --locked")
        .exits(0)
        .stderr_has("its pin stands");
    muster
        .run("apply conf --locked --data fresh --database=")
        .exits(1)
        .stderr_has("nothing was applied");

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
    agent.answer_for_card(|_| axum::http::StatusCode::BAD_GATEWAY.into_response());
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
    let (staging, production) = (Mock::answering(), Mock::answering());
    let mut muster = folder(&staging);
    muster.env.push(("TOKEN", "the-staging-token".into()));
    let env = format!(
        "env:\n  staging: {{ card: '{}' }}\n  prod: {{ card: '{}', bearer_env: null, api_key_file: key.txt }}",
        staging.url, production.url
    );
    muster
        .write("conf/agents/a.yaml", format!("bearer_env: TOKEN\n{env}"))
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
    assert_eq!(
        (
            headers["x-api-key"].to_str().unwrap(),
            headers.get("authorization")
        ),
        ("the-production-key", None)
    );
    muster.run("apply conf --env staging --locked").exits(0);

    for (keys, mend) in [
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
            .stderr_has(mend);
    }
    muster
        .run("apply conf/plans --prune")
        .exits(2)
        .stderr_has("nothing to apply");
}

#[test]
fn a_card_that_turns_up_at_another_path_still_cannot_move_its_endpoint() {
    let (first, second) = (Mock::answering(), Mock::answering());
    let (muster, has_moved) = (
        folder(&first),
        std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false)),
    );
    let (own, cards) = (
        has_moved.clone(),
        [&first, &second].map(|mock| crate::support::mock::card(&mock.url, &json!({}))),
    );
    let answer = async move |uri: axum::http::Uri| match (
        own.load(std::sync::atomic::Ordering::Relaxed),
        uri.path(),
    ) {
        (false, _) => cards[0].to_string(),
        (true, "/") => cards[1].to_string(),
        _ => String::new(),
    };
    muster.write(
        "conf/agents/a.yaml",
        format!("card: {}", host(|_| axum::Router::new().fallback(answer))),
    );
    muster.run("apply conf").exits(0);
    has_moved.store(true, std::sync::atomic::Ordering::Relaxed);
    muster.run("apply conf").exits(1).stderr_has("--approve a");
}
