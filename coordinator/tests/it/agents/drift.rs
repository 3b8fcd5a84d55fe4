//! Cards that change after they were pinned.

use crate::support::harness::*;
use crate::support::mock::gated;
use crate::support::mock::{self, Mock, completed_task, reply, task};
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A Muster, and an agent that is registered there as `a` with these flags.
fn pinned(flags: &str) -> (Muster, Mock) {
    let muster = Muster::new();
    let agent = Mock::answering();
    muster.add_agent("a", &format!("{} {flags}", agent.url));
    (muster, agent)
}

/// A card's list of skills, with these ids.
fn skills(ids: &[&str]) -> Value {
    ids.iter()
        .map(|id| json!({"id": id, "name": "Work", "description": "Works", "tags": ["test"]}))
        .collect()
}

/// Checks the card of `a` now, and returns the verdict, such as `unchanged` or `drifted`.
fn check_card(muster: &Muster) -> Value {
    muster.run("agents check a --json").json()[0]["state"].take()
}

fn show_agent(muster: &Muster) -> Value {
    muster.run("agents show a --json").json()
}

#[test]
fn layout_and_a_card_that_cannot_be_fetched_are_no_drift() {
    let (muster, agent) = pinned("");
    let card = mock::card(&agent.url, &json!({}));
    let fields = card.as_object().unwrap().clone();
    let reversed: Value = fields.into_iter().rev().collect();
    agent.on_card_request(move |_| format!("\u{feff}{reversed:#}\r\n").into_response());
    muster.run("agents check").exits(0).stdout_has("unchanged");
    for (status, body) in [
        (503, "down"),
        (404, "gone"),
        (401, ""),
        (200, "<html>"),
        (200, r#"{"error": "name"}"#),
    ] {
        agent.on_card_request(move |_| {
            (StatusCode::from_u16(status).unwrap(), body).into_response()
        });
        muster
            .run("agents check")
            .exits(0)
            .stdout_has("unreachable");
    }
    muster.run_step("agent: a, expect: any").exits(0);
    muster
        .write("card.json", card.to_string())
        .add_agent("b", "card.json");
    muster
        .run("agents check b")
        .exits(0)
        .stdout_has("from a file");
    muster.run("agents check c").exits(2);
}

#[test]
fn a_drifted_agent_gets_no_work_until_exactly_the_reviewed_card_is_approved() {
    let (muster, agent) = pinned("");
    muster.add_plan("p", "steps: { s: { agent: a, skill: work, expect: any } }");
    muster.add_plan(
        "q",
        "steps: { s: { agent: a, expect: any, on_unavailable: fail } }",
    );
    let second_version =
        json!({"version": "2.0.0", "skills": skills(&["other"]), "description": "New"});
    agent.change_card(second_version.clone());
    muster
        .run("agents check")
        .exits(1)
        .stdout_has("skills, version, wording");
    muster
        .run("run q")
        .exits(1)
        .stderr_has("has drifted")
        .stderr_has("muster agents diff a");
    muster.run("agents list").stdout_has("drifted");
    assert!(agent.all_calls().is_empty());

    let diff = muster
        .run("agents diff a")
        .exits(0)
        .stdout_has("`work` is gone")
        .stdout_has("It would break plan `p`");
    assert!(!diff.stdout.contains("plan `q`"));
    let reviewed = muster.run("agents diff a --json").json()["digest"].take();

    // The card changes again after its review, so there is nothing to approve.
    agent.change_card(json!({"version": "3.0.0"}));
    muster.run("agents check").exits(1);
    muster
        .run("agents approve a --digest 0123456789ab")
        .exits(1)
        .stderr_has("no card with that digest");
    muster
        .run("agents approve a")
        .exits(1)
        .stderr_has("no longer serves the card that was reviewed");

    // If no check has seen the later change, the reviewed card is approved, and only that one.
    agent.change_card(second_version);
    muster.run("agents diff a").exits(0);
    agent.change_card(json!({"version": "3.0.0"}));
    muster
        .run("agents approve a")
        .exits(0)
        .stdout_has("version 2.0.0")
        .stderr_has("serves now is not approved");
    assert_eq!(show_agent(&muster)["digest"], reviewed);
    muster.run("run q").exits(1).stderr_has("has drifted");

    // A card that has not been reviewed cannot be approved. A prefix of a digest names a card.
    agent.change_card(json!({"version": "4.0.0"}));
    muster.run("agents check").exits(1);
    muster
        .run("agents approve a")
        .exits(1)
        .stderr_has("none has been reviewed");
    let digest = muster.run("agents diff a --json").json()["digest"].take();
    let prefix = &digest.as_str().unwrap()["sha256:".len()..][..12];
    muster
        .run(&format!("agents approve a --digest {prefix}"))
        .exits(0);
    muster.run("run p").exits(0);
}

#[test]
fn a_card_that_moves_its_endpoint_brings_the_second_server_nothing() {
    for flags in [
        "",
        "--allow-compatible",
        "--allow-compatible --bearer-env TOKEN",
    ] {
        let mut muster = Muster::new();
        let agent = Mock::answering();
        let second = Mock::answering();
        muster.env.push(("TOKEN", "a-token-for-the-test".into()));
        muster.add_agent("a", &format!("{} {flags}", agent.url));
        let mut moved = second.as_endpoint();
        moved["capabilities"] = json!({"extendedAgentCard": true});
        agent.change_card(moved);
        // Nothing has checked the card yet, so this goes to the pinned endpoint.
        muster.run_step("agent: a, expect: any").exits(0);
        let _server = muster.serve("--card-check 100ms");
        wait_until(|| show_agent(&muster)["driftedAt"].is_string());
        muster
            .run_step("agent: a, expect: any, on_unavailable: fail")
            .exits(1)
            .stdout_has("has drifted");
        muster.run("agents approve a").exits(1);
        muster
            .run("agents diff a")
            .stdout_has("endpoint")
            .stdout_has(&format!("{}/rpc is new", second.url));
        if flags.contains("bearer") {
            muster
                .run("agents approve a")
                .exits(1)
                .stderr_has("another origin");
        }
        let location = format!("{}{}", second.url, agent_card::WELL_KNOWN_PATH);
        agent.on_card_request(move |_| {
            (StatusCode::FOUND, [("location", location.clone())]).into_response()
        });
        muster
            .run("agents check")
            .exits(1)
            .stderr_has("redirects to another origin");
        assert_eq!(agent.all_calls().len(), 1);
        assert_eq!(second.all_calls().len(), 0);
        assert_eq!(second.card_requests().len(), 0);

        // The drift ends when the card is as it was pinned again.
        agent.change_card(json!({}));
        wait_until(|| show_agent(&muster)["driftedAt"].is_null());
        muster
            .run("agents approve a")
            .exits(1)
            .stderr_has("--digest");
        muster.run_step("agent: a, expect: any").exits(0);
    }
}

#[test]
fn adding_an_agent_again_ends_its_drift_and_no_approval_brings_its_old_flags_back() {
    let (muster, agent) = pinned("");
    agent.change_card(json!({"version": "1.1.0"}));
    muster.run("agents diff a").stdout_has("has drifted");
    agent.change_card(json!({}));
    muster.add_agent("a", &format!("{} --replace --version ^1", agent.url));
    muster.run_step("agent: a, expect: any").exits(0);
    agent.change_card(json!({"version": "1.1.0"}));
    muster.run("agents diff a").stdout_has("has drifted");
    assert_eq!(
        muster.run("agents approve a --json").json()["versionRange"],
        "^1"
    );
}

#[test]
fn a_card_that_is_never_the_same_does_not_fill_the_ledger() {
    for flags in ["", "--allow-compatible"] {
        let (muster, agent) = pinned(flags);
        let url = agent.url.clone();
        agent.on_card_request(move |_| {
            let card = mock::card(&url, &json!({"description": uuid::Uuid::new_v4()}));
            Json(card).into_response()
        });
        let _server = muster.serve("--card-check 100ms");
        wait_until(|| agent.card_requests().len() > 6);
        let change = if flags.is_empty() {
            "has drifted"
        } else {
            "by its policy"
        };
        let history = muster.run("ledger show registry").stdout_has(change);
        // The first pin, and one change.
        assert_eq!(history.stdout.lines().count(), 2);
    }
}

#[test]
fn an_extended_card_drifts_too_but_not_by_being_out_of_reach() {
    let mut muster = Muster::new();
    // The version on the extended card, or `None` while that card cannot be fetched.
    let version = Arc::new(Mutex::new(Some("1.0.0")));
    let served_version = Arc::clone(&version);
    let capabilities = json!({"capabilities": {"extendedAgentCard": true}});
    let agent = Mock::with_card(capabilities, move |call| {
        let Some(version) = *served_version.lock().unwrap() else {
            return StatusCode::BAD_GATEWAY.into_response();
        };
        let card = mock::card("http://127.0.0.1:1", &json!({"version": version}));
        reply(call, card)
    });
    muster.env.push(("TOKEN", "a-token-for-the-test".into()));
    muster.add_agent("a", &format!("{} --bearer-env TOKEN", agent.url));
    let check_version = |next| {
        *version.lock().unwrap() = next;
        check_card(&muster)
    };
    assert_eq!(check_version(None), "unreachable");
    assert_eq!(check_version(Some("1.0.0")), "unchanged");
    assert_eq!(check_version(Some("2.0.0")), "drifted");
}

#[test]
fn a_reply_gets_past_the_children_that_are_held() {
    let (muster, _) = pinned("");
    let (slow, gate) = gated();
    // It asks a question, and completes at the first call after the one that brings the reply.
    let has_reply = AtomicBool::new(false);
    let agent = Mock::polled(move |call| {
        if has_reply.load(Relaxed) {
            return reply(call, completed_task("t", json!(1)));
        }
        has_reply.store(call.is_send() && call.nth == 1, Relaxed);
        reply(call, task("t", "INPUT_REQUIRED"))
    });
    muster.add_agent("a", &format!("{} --replace --rate 1/s", agent.url));
    muster.add_agent("slow", &slow.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: slow, expect: any }, \
                          t: { agent: a, expect: any, needs: s }, u: { agent: a, expect: any } }",
    );
    let server = muster.serve("");
    // The call returns when `u` asks. Then `a` drifts, so `t` is held once `s` has finished.
    let id = server.call("SendMessage", message("m", json!({})))["task"]["id"].take();
    agent.change_card(json!({"version": "2.0.0"}));
    muster.run("agents check").exits(1);
    gate.store(true, Relaxed);
    wait_until(|| muster.events(&id, "agent_held").len() == 1);
    let mut answer = without_waiting(message("r", json!({})));
    answer["message"]["taskId"] = id.clone();
    server.call("SendMessage", answer);
    wait_until(|| muster.show_task(&id)["report"]["counts"]["accepted"] == 2);
    assert_eq!(agent.calls("Send").len(), 2);
}

#[test]
fn two_cards_can_be_approved_at_once_during_a_rollout() {
    let (muster, agent) = pinned("");
    let check_version = |version| {
        agent.change_card(json!({"version": version}));
        check_card(&muster)
    };
    assert_eq!(check_version("2.0.0"), "drifted");

    muster.run("agents approve a --keep").exits(0);
    assert_eq!(check_version("1.0.0"), "unchanged");
    assert_eq!(check_version("2.0.0"), "unchanged");
    assert_eq!(check_version("3.0.0"), "drifted");
    assert_eq!(check_version("1.0.0"), "unchanged");
    assert_eq!(check_version("2.0.0"), "unchanged");

    // Approving without `--keep` ends the rollout.
    muster.run("agents approve a").exits(0);
    assert_eq!(check_version("2.0.0"), "unchanged");
    assert_eq!(check_version("1.0.0"), "drifted");
}

#[test]
fn a_policy_lets_only_compatible_changes_through() {
    let scheme = json!({"key": {"apiKeySecurityScheme": {"location": "header", "name": "Key"}}});
    for (change, expected) in [
        (
            json!({
                "version": "1.1.0",
                "description": "Better",
                "skills": skills(&["work", "more"]),
            }),
            "approved",
        ),
        (json!({"version": "2.0.0"}), "drifted"),
        (json!({"securitySchemes": scheme}), "drifted"),
        (json!({"skills": []}), "drifted"),
        // This version is outside the plan's range.
        (json!({"version": "1.5.0"}), "drifted"),
        // With this skill, the plan would begin to send it other work.
        (json!({"skills": skills(&["work", "pay"])}), "drifted"),
    ] {
        let (muster, agent) = pinned("--allow-compatible");
        let payer = Mock::answering();
        payer.change_card(json!({"skills": skills(&["pay"])}));
        muster.add_agent("payer", &payer.url);
        muster.add_plan(
            "p",
            "steps: { s: { agent: a@<1.5, expect: any }, t: { skill: pay, expect: any } }",
        );
        agent.change_card(change.clone());
        assert_eq!(check_card(&muster), expected, "{change}");
        agent.change_card(json!({}));
        assert_eq!(check_card(&muster), "unchanged");
    }
}

#[test]
fn serve_asks_conditionally_and_leaves_a_fresh_card_alone() {
    let (muster, cached) = pinned("");
    let tagged = Mock::answering();
    muster.add_agent("b", &tagged.url);
    let cached_card = mock::card(&cached.url, &json!({}));
    let tagged_card = mock::card(&tagged.url, &json!({}));
    cached.on_card_request(move |_| {
        let headers = [("cache-control", "public, max-age=3000")];
        (headers, Json(cached_card.clone())).into_response()
    });
    tagged.on_card_request(move |headers| match headers.get("if-none-match") {
        Some(tag) if tag == "\"one\"" => StatusCode::NOT_MODIFIED.into_response(),
        _ => ([("etag", "\"one\"")], Json(tagged_card.clone())).into_response(),
    });
    let _server = muster.serve("--card-check 100ms");
    wait_until(|| tagged.card_requests().len() >= 7 && cached.card_requests().len() >= 2);
    // Each card's first two requests are from `agents add` and from the server's first check.
    for headers in &tagged.card_requests()[2..] {
        assert!(headers.contains_key("if-none-match"));
    }
    assert_eq!(cached.card_requests().len(), 2);

    // `agents check` fetches a card even if it is fresh.
    cached.change_card(json!({"version": "2.0.0"}));
    muster.run("agents check").exits(1);
}

#[test]
fn a_running_task_falls_to_a_substitute_or_waits_and_then_records_the_new_pin() {
    let (muster, agent) = pinned("");
    let (slow, gate) = gated();
    let spare = Mock::answering();
    muster.add_agent("slow", &slow.url);
    muster.add_agent("spare", &spare.url);
    let steps = "first: { agent: slow, expect: any }, \
                 waits: { agent: a, expect: any, needs: first, for_each: '${{ [1, 2] }}' }, \
                 falls: { agent: [a, spare], expect: any, needs: first }";
    // The agent's new version will be outside this step's range.
    let misfit = "misfit: { agent: a@^1, expect: any, needs: waits }";
    muster.add_plan("p", &format!("steps: {{ {steps} }}"));
    muster.add_plan("q", &format!("steps: {{ {steps}, {misfit} }}"));
    let server = muster.serve("");
    let start_plan = |plan| {
        let url = format!("{}/plans/{plan}/a2a", server.url);
        let params = without_waiting(message(plan, json!({})));
        call(&url, "SendMessage", params)["task"]["id"].take()
    };
    let fits = start_plan("p");
    let misfits = start_plan("q");
    wait_until(|| {
        has_remote_tasks(1)(&muster.show_task(&fits))
            && has_remote_tasks(1)(&muster.show_task(&misfits))
    });
    // The child that is running finishes, although its own agent drifts too.
    agent.change_card(json!({"version": "2.0.0"}));
    slow.change_card(json!({"version": "2.0.0"}));
    muster.run("agents check").exits(1);
    gate.store(true, Relaxed);
    // The children are `first`, the two of `waits`, and `falls` at `a` and then at `spare`.
    let used_substitute = |id| {
        let outcomes = column(&muster.show_task(id)["children"], "outcome");
        outcomes == json!(["accepted", null, null, "failed", "accepted"])
    };
    wait_until(|| used_substitute(&fits) && used_substitute(&misfits));
    assert_contains(&muster.show_task(&fits)["status"], "`a` has drifted");

    // The hold outlasts a restart, and ends with the approval.
    drop(server);
    let _server = muster.serve("");
    wait_until(|| muster.events(&fits, "claimed").len() == 1);
    assert!(agent.all_calls().is_empty());
    muster.run("agents approve a").exits(0);
    wait_until(|| {
        muster.show_task(&fits)["state"] == "completed"
            && muster.show_task(&misfits)["state"] == "failed"
    });
    assert_eq!(agent.calls("Send").len(), 2);
    assert_eq!(muster.events(&fits, "agent_repinned").len(), 1);
    assert_contains(&muster.show_task(&misfits)["status"], "does not fit");
}

#[test]
fn a_new_task_waits_for_the_approval_of_a_changed_card() {
    let (muster, agent) = pinned("");
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    agent.change_card(json!({"version": "1.0.1"}));
    muster.run("agents check").exits(1);
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_task(&id, is_held_because("drifted"));
    assert!(agent.all_calls().is_empty());

    muster.run("agents approve a").exits(0);
    assert_eq!(muster.wait_for_task(&id, has_ended)["state"], "completed");
}

#[test]
fn an_undo_goes_ahead_under_a_compatible_change_and_waits_under_any_other() {
    for (change, is_compatible) in [
        (json!({"version": "1.0.1"}), true),
        (json!({"skills": skills(&["other"])}), false),
    ] {
        let (muster, agent) = pinned("");
        let (slow, gate) = gated();
        muster.add_agent("slow", &slow.url);
        let book = "book: { agent: a, expect: any, compensate: { send: release, expect: any } }";
        let pay = "pay: { agent: slow, expect: { type: string }, needs: book }";
        muster.add_plan("p", &format!("steps: {{ {book}, {pay} }}"));
        let server = muster.serve("");
        let id = server.start_task(json!({}));
        wait_until(|| !slow.calls("Send").is_empty());
        agent.change_card(change);
        muster.run("agents check").exits(1);
        // `pay` now gets a result that is not a string, so it fails, and `book` must be undone.
        gate.store(true, Relaxed);

        if !is_compatible {
            muster.wait_for_task(&id, is_held_because("drifted"));
            assert_eq!(agent.calls("Send").len(), 1);
            muster.run("agents approve a").exits(0);
        }
        let settled = muster.wait_for_task(&id, is_settled);
        assert_eq!(
            column(&settled["report"]["compensations"], "outcome"),
            json!(["accepted"])
        );
        assert_eq!(show_agent(&muster)["driftedAt"].is_string(), is_compatible);
    }
}

#[test]
fn a_held_task_can_be_canceled_and_drift_blocks_no_cancel() {
    let (muster, agent) = pinned("");
    let (slow, gate) = gated();
    let (stuck, _) = gated();
    muster.add_agent("slow", &slow.url);
    muster.add_agent("stuck", &stuck.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: slow, expect: any }, \
                          t: { agent: a, expect: any, needs: s }, \
                          u: { agent: stuck, expect: any } }",
    );
    let server = muster.serve("");
    let id = server.start_task(json!({}));
    muster.wait_for_newest_task(has_remote_tasks(2));
    agent.change_card(json!({"version": "2.0.0"}));
    stuck.change_card(json!({"version": "2.0.0"}));
    muster.run("agents check").exits(1);
    gate.store(true, Relaxed);
    wait_until(|| muster.events(&id, "agent_held").len() == 1);
    assert_eq!(
        server.call("CancelTask", json!({"id": id}))["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    wait_until(|| !stuck.calls("Cancel").is_empty());
    assert!(agent.all_calls().is_empty());
}

#[test]
fn every_change_to_the_registry_names_who_made_it() {
    let (mut muster, agent) = pinned("");
    let token = muster.create_key("ops --role operator");
    muster.env.push(("MUSTER_TOKEN", token));
    agent.change_card(json!({"version": "2.0.0"}));
    let _server = muster.serve("");
    wait_until(|| show_agent(&muster)["driftedAt"].is_string());
    muster.add_plan("p", "steps: { s: { value: 1 } }");
    for command in [
        "agents diff a",
        "agents approve a",
        "agents disable a",
        "agents remove a",
        "plans remove p",
    ] {
        muster.run(command).exits(0);
    }
    let history = muster.run("ledger show registry --json").exits(0).json();
    let actor_and_event =
        |entry: &Value| format!("{} {}", entry["by"], entry["event"]["type"]).replace('"', "");
    let changes: Vec<_> = history
        .as_array()
        .unwrap()
        .iter()
        .map(actor_and_event)
        .collect();
    let expected = [
        "operator agent_pinned",
        "operator key_created",
        "muster agent_drifted",
        "ops plan_added",
        "ops drift_reviewed",
        "ops agent_pinned",
        "ops agent_disabled",
        "ops agent_removed",
        "ops plan_removed",
    ];
    assert_eq!(changes, expected);
    muster
        .run("ledger show registry")
        .stdout_has("ops pinned `a`: version 2.0.0");
    muster.run("ledger verify").exits(0);
}
