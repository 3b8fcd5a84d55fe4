//! Cards that change after they were pinned.

use crate::failures::redeploys::{has_ended, is_waiting, once, start};
use crate::support::harness::*;
use crate::support::mock::{self, Mock, done, reply, task};
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

fn pinned(flags: &str) -> (Muster, Mock) {
    let (muster, agent) = (Muster::new(), Mock::answering());
    muster.add_agent("a", &format!("{} {flags}", agent.url));
    (muster, agent)
}

fn skills(ids: &[&str]) -> Value {
    ids.iter()
        .map(|id| json!({"id": id, "name": "Work", "description": "Works", "tags": ["test"]}))
        .collect()
}

fn state(muster: &Muster) -> Value {
    muster.run("agents check a --json").json()[0]["state"].take()
}

fn shown(muster: &Muster) -> Value {
    muster.run("agents show a --json").json()
}

/// An agent whose children work until the flag is set.
pub(crate) fn gated() -> (Mock, Arc<AtomicBool>) {
    let is_open = Arc::new(AtomicBool::new(false));
    let own = Arc::clone(&is_open);
    (
        Mock::polled(move |call| {
            reply(
                call,
                if own.load(Relaxed) {
                    done("t", json!(1))
                } else {
                    task("t", "WORKING")
                },
            )
        }),
        is_open,
    )
}

#[test]
fn layout_and_a_card_that_cannot_be_fetched_are_no_drift() {
    let (muster, agent) = pinned("");
    let card = mock::card(&agent.url, &json!({}));
    let reversed: Value = card
        .as_object()
        .unwrap()
        .clone()
        .into_iter()
        .rev()
        .collect();
    agent.answer_for_card(move |_| format!("\u{feff}{reversed:#}\r\n").into_response());
    muster.run("agents check").exits(0).stdout_has("unchanged");
    for (status, body) in [
        (503, "down"),
        (404, "gone"),
        (401, ""),
        (200, "<html>"),
        (200, r#"{"error": "name"}"#),
    ] {
        agent.answer_for_card(move |_| {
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
    agent.change_card(
        json!({"version": "2.0.0", "skills": skills(&["other"]), "description": "New"}),
    );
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
    assert!(agent.calls("").is_empty());

    let diff = muster
        .run("agents diff a")
        .exits(0)
        .stdout_has("`work` is gone")
        .stdout_has("It would break plan `p`");
    assert!(!diff.stdout.contains("plan `q`"));
    let reviewed = muster.run("agents diff a --json").json()["digest"].take();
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
    agent.change_card(
        json!({"version": "2.0.0", "skills": skills(&["other"]), "description": "New"}),
    );
    muster.run("agents diff a").exits(0);
    agent.change_card(json!({"version": "3.0.0"}));
    muster
        .run("agents approve a")
        .exits(0)
        .stdout_has("version 2.0.0")
        .stderr_has("serves now is not approved");
    assert_eq!(shown(&muster)["digest"], reviewed);
    muster.run("run q").exits(1).stderr_has("has drifted");

    agent.change_card(json!({"version": "4.0.0"}));
    muster.run("agents check").exits(1);
    muster
        .run("agents approve a")
        .exits(1)
        .stderr_has("none has been reviewed");
    let digest = muster.run("agents diff a --json").json()["digest"].take();
    muster
        .run(&format!(
            "agents approve a --digest {}",
            &digest.as_str().unwrap()[7..19]
        ))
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
        let (mut muster, agent, second) = (Muster::new(), Mock::answering(), Mock::answering());
        muster.env.push(("TOKEN", "a-token-for-the-test".into()));
        muster.add_agent("a", &format!("{} {flags}", agent.url));
        let mut moved = second.as_endpoint();
        moved["capabilities"] = json!({"extendedAgentCard": true});
        agent.change_card(moved);
        muster.run_step("agent: a, expect: any").exits(0);
        let _server = muster.serve("--card-check 100ms");
        until(|| shown(&muster)["driftedAt"].is_string());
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
        let place = format!("{}{}", second.url, agent_card::WELL_KNOWN_PATH);
        agent.answer_for_card(move |_| {
            (StatusCode::FOUND, [("location", place.clone())]).into_response()
        });
        muster
            .run("agents check")
            .exits(1)
            .stderr_has("redirects to another origin");
        assert_eq!(
            (
                agent.calls("").len(),
                second.calls("").len(),
                second.card_requests().len()
            ),
            (1, 0, 0)
        );

        agent.change_card(json!({}));
        until(|| shown(&muster)["driftedAt"].is_null());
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
        agent.answer_for_card(move |_| {
            Json(mock::card(
                &url,
                &json!({"description": uuid::Uuid::new_v4()}),
            ))
            .into_response()
        });
        let _server = muster.serve("--card-check 100ms");
        until(|| agent.card_requests().len() > 6);
        let story = muster
            .run("ledger show registry")
            .stdout_has(if flags.is_empty() {
                "has drifted"
            } else {
                "by its policy"
            });
        assert_eq!(story.stdout.lines().count(), 2);
    }
}

#[test]
fn an_extended_card_drifts_too_but_not_by_being_out_of_reach() {
    let (mut muster, version) = (
        Muster::new(),
        Arc::new(std::sync::Mutex::new(Some("1.0.0"))),
    );
    let own = Arc::clone(&version);
    let agent = Mock::with_card(
        json!({"capabilities": {"extendedAgentCard": true}}),
        move |call| match *own.lock().unwrap() {
            Some(version) => reply(
                call,
                mock::card("http://127.0.0.1:1", &json!({"version": version})),
            ),
            None => StatusCode::BAD_GATEWAY.into_response(),
        },
    );
    muster.env.push(("TOKEN", "a-token-for-the-test".into()));
    muster.add_agent("a", &format!("{} --bearer-env TOKEN", agent.url));
    let serving = |next| {
        *version.lock().unwrap() = next;
        state(&muster)
    };
    assert_eq!(
        [None, Some("1.0.0"), Some("2.0.0")].map(serving),
        ["unreachable", "unchanged", "drifted"]
    );
}

#[test]
fn a_reply_gets_past_the_children_that_are_held() {
    let ((muster, _), (slow, gate)) = (pinned(""), gated());
    let asked = Arc::new(AtomicBool::new(false));
    let agent = Mock::polled(move |call| {
        let has_reply = asked.fetch_or(call.is_send() && call.nth == 1, Relaxed);
        reply(
            call,
            if has_reply {
                done("t", json!(1))
            } else {
                task("t", "INPUT_REQUIRED")
            },
        )
    });
    muster.add_agent("a", &format!("{} --replace --rate 1/s", agent.url));
    muster.add_agent("slow", &slow.url);
    muster.add_plan("p", "steps: { s: { agent: slow, expect: any }, t: { agent: a, expect: any, needs: s }, u: { agent: a, expect: any } }");
    let server = muster.serve("");
    let id = server.call("SendMessage", message("m", json!({})))["task"]["id"].take();
    agent.change_card(json!({"version": "2.0.0"}));
    muster.run("agents check").exits(1);
    gate.store(true, Relaxed);
    until(|| muster.events(&id, "agent_held").len() == 1);
    let mut answer = without_waiting(message("r", json!({})));
    answer["message"]["taskId"] = id.clone();
    server.call("SendMessage", answer);
    until(|| muster.show(&id)["report"]["counts"]["accepted"] == 2);
    assert_eq!(agent.calls("Send").len(), 2);
}

#[test]
fn two_cards_stand_approved_during_a_rollout() {
    let (muster, agent) = pinned("");
    let serving = |version| {
        agent.change_card(json!({"version": version}));
        state(&muster)
    };
    assert_eq!(serving("2.0.0"), "drifted");
    muster.run("agents approve a --keep").exits(0);
    assert_eq!(
        ["1.0.0", "2.0.0", "3.0.0", "1.0.0", "2.0.0"].map(serving),
        [
            "unchanged",
            "unchanged",
            "drifted",
            "unchanged",
            "unchanged"
        ]
    );
    muster.run("agents approve a").exits(0);
    assert_eq!(["2.0.0", "1.0.0"].map(serving), ["unchanged", "drifted"]);
}

#[test]
fn a_policy_lets_only_compatible_changes_through() {
    let scheme = json!({"key": {"apiKeySecurityScheme": {"location": "header", "name": "Key"}}});
    for (change, expected) in [
        (
            json!({"version": "1.1.0", "description": "Better", "skills": skills(&["work", "more"])}),
            "approved",
        ),
        (json!({"version": "2.0.0"}), "drifted"),
        (json!({"securitySchemes": scheme}), "drifted"),
        (json!({"skills": []}), "drifted"),
        // A plan's range, and a plan that would begin to send it work.
        (json!({"version": "1.5.0"}), "drifted"),
        (json!({"skills": skills(&["work", "pay"])}), "drifted"),
    ] {
        let ((muster, agent), payer) = (pinned("--allow-compatible"), Mock::answering());
        payer.change_card(json!({"skills": skills(&["pay"])}));
        muster.add_agent("payer", &payer.url);
        muster.add_plan(
            "p",
            "steps: { s: { agent: a@<1.5, expect: any }, t: { skill: pay, expect: any } }",
        );
        agent.change_card(change.clone());
        assert_eq!(state(&muster), expected, "{change}");
        agent.change_card(json!({}));
        assert_eq!(state(&muster), "unchanged");
    }
}

#[test]
fn serve_asks_conditionally_and_leaves_a_fresh_card_alone() {
    let ((muster, cached), plain) = (pinned(""), Mock::answering());
    muster.add_agent("b", &plain.url);
    let (kept, tagged) = (
        mock::card(&cached.url, &json!({})),
        mock::card(&plain.url, &json!({})),
    );
    cached.answer_for_card(move |_| {
        (
            [("cache-control", "public, max-age=3000")],
            Json(kept.clone()),
        )
            .into_response()
    });
    plain.answer_for_card(move |headers| match headers.get("if-none-match") {
        Some(tag) if tag == "\"one\"" => StatusCode::NOT_MODIFIED.into_response(),
        _ => ([("etag", "\"one\"")], Json(tagged.clone())).into_response(),
    });
    let _server = muster.serve("--card-check 100ms");
    until(|| plain.card_requests().len() >= 7 && cached.card_requests().len() >= 2);
    assert!(
        plain.card_requests()[2..]
            .iter()
            .all(|headers| headers.contains_key("if-none-match"))
    );
    assert_eq!(cached.card_requests().len(), 2);
    cached.change_card(json!({"version": "2.0.0"}));
    muster.run("agents check").exits(1);
}

#[test]
fn a_running_task_falls_to_a_substitute_or_waits_and_then_records_the_new_pin() {
    let ((muster, agent), (slow, gate), spare) = (pinned(""), gated(), Mock::answering());
    muster.add_agent("slow", &slow.url);
    muster.add_agent("spare", &spare.url);
    let steps = "first: { agent: slow, expect: any }, waits: { agent: a, expect: any, needs: first, for_each: '${{ [1, 2] }}' }, \
                 falls: { agent: [a, spare], expect: any, needs: first }, \
                 misfit: { agent: a@^1, expect: any, needs: waits }";
    muster.add_plan(
        "p",
        &format!("steps: {{ {} }}", steps.split(", misfit").next().unwrap()),
    );
    muster.add_plan("q", &format!("steps: {{ {steps} }}"));
    let server = muster.serve("");
    let start = |server: &Server, plan| {
        call(
            &format!("{}/plans/{plan}/a2a", server.url),
            "SendMessage",
            without_waiting(message(plan, json!({}))),
        )["task"]["id"]
            .take()
    };
    let (fits, misfits) = (start(&server, "p"), start(&server, "q"));
    until(|| acknowledged(1)(&muster.show(&fits)) && acknowledged(1)(&muster.show(&misfits)));
    // The child that is running finishes, although its own agent drifts too.
    [&agent, &slow]
        .iter()
        .for_each(|mock| mock.change_card(json!({"version": "2.0.0"})));
    muster.run("agents check").exits(1);
    gate.store(true, Relaxed);
    let has_fallen = |id| {
        column(&muster.show(id)["children"], "outcome")
            == json!(["accepted", null, null, "failed", "accepted"])
    };
    until(|| has_fallen(&fits) && has_fallen(&misfits));
    assert!(
        muster.show(&fits)["status"]
            .as_str()
            .unwrap()
            .contains("`a` has drifted")
    );

    drop(server);
    let _server = muster.serve("");
    until(|| muster.events(&fits, "claimed").len() == 1);
    assert!(agent.calls("").is_empty());
    muster.run("agents approve a").exits(0);
    until(|| {
        muster.show(&fits)["state"] == "completed" && muster.show(&misfits)["state"] == "failed"
    });
    assert_eq!(
        (
            agent.calls("Send").len(),
            muster.events(&fits, "agent_repinned").len()
        ),
        (2, 1)
    );
    assert!(
        muster.show(&misfits)["status"]
            .as_str()
            .unwrap()
            .contains("does not fit")
    );
}

#[test]
fn a_new_task_waits_for_the_approval_of_a_changed_card() {
    let (muster, agent) = pinned("");
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    agent.change_card(json!({"version": "1.0.1"}));
    muster.run("agents check").exits(1);
    let server = muster.serve("");
    let id = start(&server, json!({}));
    once(&muster, &id, is_waiting("drifted"));
    assert!(agent.calls("").is_empty());

    muster.run("agents approve a").exits(0);
    assert_eq!(once(&muster, &id, has_ended)["state"], "completed");
}

#[test]
fn an_undo_goes_ahead_under_a_compatible_change_and_waits_under_any_other() {
    for (change, is_compatible) in [
        (json!({"version": "1.0.1"}), true),
        (json!({"skills": skills(&["other"])}), false),
    ] {
        let ((muster, agent), (slow, gate)) = (pinned(""), gated());
        muster.add_agent("slow", &slow.url);
        let book = "book: { agent: a, expect: any, compensate: { send: release, expect: any } }";
        let pay = "pay: { agent: slow, expect: { type: string }, needs: book }";
        muster.add_plan("p", &format!("steps: {{ {book}, {pay} }}"));
        let server = muster.serve("");
        let id = start(&server, json!({}));
        until(|| !slow.calls("Send").is_empty());
        agent.change_card(change);
        muster.run("agents check").exits(1);
        gate.store(true, Relaxed);

        if !is_compatible {
            once(&muster, &id, is_waiting("drifted"));
            assert_eq!(agent.calls("Send").len(), 1);
            muster.run("agents approve a").exits(0);
        }
        let settled = once(&muster, &id, |task| task["report"]["settled"] == true);
        assert_eq!(
            column(&settled["report"]["compensations"], "outcome"),
            json!(["accepted"])
        );
        assert_eq!(shown(&muster)["driftedAt"].is_string(), is_compatible);
    }
}

#[test]
fn a_held_task_can_be_canceled_and_drift_blocks_no_cancel() {
    let ((muster, agent), (slow, gate), (stuck, _)) = (pinned(""), gated(), gated());
    muster.add_agent("slow", &slow.url);
    muster.add_agent("stuck", &stuck.url);
    muster.add_plan("p", "steps: { s: { agent: slow, expect: any }, t: { agent: a, expect: any, needs: s }, u: { agent: stuck, expect: any } }");
    let server = muster.serve("");
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    muster.task_once(acknowledged(2));
    [&agent, &stuck]
        .iter()
        .for_each(|mock| mock.change_card(json!({"version": "2.0.0"})));
    muster.run("agents check").exits(1);
    gate.store(true, Relaxed);
    until(|| muster.events(&id, "agent_held").len() == 1);
    assert_eq!(
        server.call("CancelTask", json!({"id": id}))["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    until(|| !stuck.calls("Cancel").is_empty());
    assert!(agent.calls("").is_empty());
}

#[test]
fn every_change_to_the_registry_names_who_made_it() {
    let (mut muster, agent) = pinned("");
    let token = muster.key("ops --role operator");
    muster.env.push(("MUSTER_TOKEN", token));
    agent.change_card(json!({"version": "2.0.0"}));
    let _server = muster.serve("");
    until(|| shown(&muster)["driftedAt"].is_string());
    muster.add_plan("p", "steps: { s: { value: 1 } }");
    for words in [
        "agents diff a",
        "agents approve a",
        "agents disable a",
        "agents remove a",
        "plans remove p",
    ] {
        muster.run(words).exits(0);
    }
    let story = muster.run("ledger show registry --json").exits(0).json();
    let told = story
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| format!("{} {}", entry["by"], entry["event"]["type"]).replace('"', ""));
    let expected = "operator agent_pinned, operator key_created, muster agent_drifted, ops plan_added, ops drift_reviewed, \
                    ops agent_pinned, ops agent_disabled, ops agent_removed, ops plan_removed";
    assert_eq!(told.collect::<Vec<_>>().join(", "), expected);
    muster
        .run("ledger show registry")
        .stdout_has("ops pinned `a`: version 2.0.0");
    muster.run("ledger verify").exits(0);
}
