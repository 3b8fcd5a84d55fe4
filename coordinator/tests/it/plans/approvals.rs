//! Messages that wait for a person's approval.

use crate::support::harness::*;
use crate::support::mock::{Mock, done, reply, task};
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

const GUARDED: &str =
    "steps: { s: { agent: a, send: '${{ input }}', expect: any, approval: { role: boss } } }";

struct Office {
    muster: Muster,
    agent: Mock,
    server: Server,
    clerk: String,
    boss: String,
}

impl Office {
    fn new(plan: &str) -> Self {
        Self::with(Mock::answering(), "", plan, "")
    }

    fn with(agent: Mock, agent_flags: &str, plan: &str, serve_flags: &str) -> Self {
        let mut muster = Muster::new();
        muster.env.push(("HOOK_TOKEN", "sesame".into()));
        muster.add_agent("a", &format!("{} {agent_flags}", agent.url));
        muster.add_plan("p", plan);
        let (clerk, boss) = (muster.key("clerk"), muster.key("boss --role boss"));
        Self {
            server: muster.serve(serve_flags),
            muster,
            agent,
            clerk,
            boss,
        }
    }

    /// A new task that waits, and the id of its first approval.
    fn ask(&self, data: Value) -> (Value, String) {
        let params = message(&uuid::Uuid::new_v4().to_string(), data);
        let task = self.server.call_as(&self.clerk, "SendMessage", params).1["task"].take();
        assert_eq!(
            task["status"]["state"], "TASK_STATE_AUTH_REQUIRED",
            "{task}"
        );
        (
            task["id"].clone(),
            task["metadata"][REPORT]["approvals"][0]["id"]
                .as_str()
                .unwrap()
                .to_owned(),
        )
    }

    fn as_boss(&self, words: &str) -> Output {
        self.muster
            .run_as(&self.boss, &format!("approvals {words}"))
    }

    fn pending(&self) -> Value {
        column(&self.as_boss("list --json").exits(0).json(), "id")
    }

    fn settled(&self, id: &Value) -> Value {
        eventually(|| Some(self.muster.show(id)).filter(|task| task["report"]["settled"] == true))
    }
}

#[test]
fn only_the_compliance_officer_lets_a_breach_through_and_it_is_recorded_once() {
    let muster = Muster::new();
    let origin = host(sample_agents::router);
    ["compliance", "book"]
        .into_iter()
        .for_each(|name| muster.add_agent(name, &format!("{origin}/{name}")));
    muster
        .start_with(&[
            "plans",
            "add",
            repository()
                .join("examples/pre-trade.yaml")
                .to_str()
                .unwrap(),
        ])
        .finish()
        .exits(0);
    let [submitter, manager, officer] = [
        "sam --role compliance-officer",
        "pat --role portfolio-manager",
        "olga --role compliance-officer",
    ]
    .map(|words| muster.key(words));
    let server = muster.serve("");
    let trade = |id: &str, data| {
        server
            .call_as(&submitter, "SendMessage", message(id, data))
            .1
    };
    let result = |reply: Value| reply["task"]["artifacts"][0]["parts"][0]["data"].clone();

    let within = json!({"company": "Infineon", "amount": 5});
    assert_eq!(
        result(trade("1", within.clone())),
        json!({"trade": "T-1", "breaches": []})
    );
    assert_eq!(
        result(trade("2", json!({"company": "Micron", "amount": 10})))["trade"],
        Value::Null
    );
    assert_eq!(
        trade(
            "3",
            json!({"company": "Micron", "amount": 10, "limits": {}})
        )["code"],
        -32602
    );
    muster
        .run("approvals list")
        .exits(0)
        .stderr_has("Nothing waits");

    let held = trade(
        "4",
        json!({"company": "Micron", "amount": 10, "override": "The index adds it"}),
    )["task"]
        .take();
    let id = held["metadata"][REPORT]["approvals"][0]["id"]
        .as_str()
        .unwrap();
    for (token, why) in [
        (&manager, "does not hold the role"),
        (&submitter, "asked for this task"),
    ] {
        assert_eq!(
            muster.run_as(token, "approvals list --json").json(),
            json!([])
        );
        muster
            .run_as(token, &format!("approvals show {id}"))
            .exits(2);
        muster
            .run_as(token, &format!("approvals approve {id}"))
            .exits(2)
            .stderr_has(why);
    }
    muster
        .run(&format!("approvals approve {id}"))
        .exits(2)
        .stderr_has("does not hold the role");
    let shown = muster
        .run_as(&officer, &format!("approvals show {id}"))
        .exits(0);
    shown
        .stdout_has("\"amount\": 10")
        .stdout_has(&format!("book at {origin}"))
        .stdout_has("The index adds it")
        .stdout_has("high-intensity");
    muster
        .run_as(
            &officer,
            &format!("approvals approve {id} --reason Minuted"),
        )
        .exits(0);

    let task =
        eventually(|| Some(muster.show(&held["id"])).filter(|task| task["state"] == "completed"));
    assert_eq!(task["result"]["trade"], "T-2");
    muster
        .run_as(&officer, &format!("approvals approve {id}"))
        .exits(0);
    let next = call(
        &format!("{origin}/book/a2a"),
        "SendMessage",
        message("5", within),
    );
    assert_eq!(
        (
            &result(next.clone())["trade"],
            &result(next)["holdings"]["Micron"]
        ),
        (&json!("T-3"), &json!(35.0))
    );
    let story = muster
        .run(&format!("ledger show {}", held["id"].as_str().unwrap()))
        .exits(0);
    story
        .stdout_has("sam")
        .stdout_has("pin of `book`")
        .stdout_has("olga")
        .stdout_has("Minuted")
        .stdout_has("checked against the step's schema");
}

#[test]
fn an_approval_waits_once_through_a_restart_and_leads_to_the_very_message_that_was_sent() {
    let mut office = Office::new(GUARDED);
    let (task, id) = office.ask(json!({"pay": 7}));
    drop(office.server);
    office.server = office.muster.serve("");
    assert_eq!(
        (office.pending(), office.agent.calls("").len()),
        (json!([id]), 0)
    );
    assert_eq!(office.muster.events(&task, "approval_requested").len(), 1);

    let shown = office.as_boss(&format!("show {id} --json")).json();
    office
        .as_boss(&format!("approve {id} --digest {}", "0".repeat(12)))
        .exits(1)
        .stderr_has("not for the action");
    office
        .as_boss(&format!(
            "approve {id} --digest {} --reason Fine",
            shown["digest"].as_str().unwrap()
        ))
        .exits(0);
    assert_eq!(office.settled(&task)["state"], "completed");
    let ([sent], after) = (
        &office.agent.calls("Send")[..],
        office.as_boss(&format!("show {id} --json")).json(),
    ) else {
        panic!()
    };
    assert_eq!(sent.params["message"]["parts"], shown["message"]);
    assert_eq!(
        after["sentAs"],
        json!([sent.params["message"]["messageId"]])
    );
    assert_eq!(
        [&after["decision"]["by"], &after["decision"]["reason"]],
        ["boss", "Fine"]
    );
    assert_eq!(
        office.muster.events(&task, "approval_granted")[0]["payload"]["digest"],
        shown["digest"]
    );
    office
        .muster
        .run(&format!("ledger show {}", task.as_str().unwrap()))
        .stdout_has(&format!("as approved in {id}"));
}

#[test]
fn racing_and_late_decisions_have_one_effect() {
    let office = Office::new(GUARDED);
    let tokens: Vec<_> = (0..8)
        .map(|n| format!("Bearer {}", office.muster.key(&format!("b{n} --role boss"))))
        .collect();
    let mut granted = 0;
    for _ in 0..4 {
        let (task, id) = office.ask(json!({}));
        let decide = |n: usize| {
            let path = format!("/api/v1/approvals/{id}/{}", ["approve", "deny"][n % 2]);
            office
                .server
                .request("POST", &path, &[("authorization", &tokens[n])], "{}".into())
                .0
        };
        let statuses = std::thread::scope(|scope| {
            std::array::from_fn::<_, 8, _>(|n| scope.spawn(move || decide(n)))
                .map(|one| one.join().unwrap())
        });
        let winner = statuses.iter().position(|status| *status == 200).unwrap();
        assert_eq!(
            statuses.iter().filter(|status| **status == 409).count(),
            7,
            "{statuses:?}"
        );
        assert_eq!(
            office.settled(&task)["state"],
            ["completed", "failed"][winner % 2]
        );
        assert_eq!(
            [
                decide(winner),
                decide((winner + 1) % 8),
                decide((winner + 2) % 8)
            ],
            [200, 409, 409]
        );
        let decisions = ["approval_granted", "approval_denied"]
            .map(|kind| office.muster.events(&task, kind).len());
        assert_eq!(decisions, [1 - winner % 2, winner % 2]);
        granted += decisions[0];
    }
    assert_eq!(office.agent.calls("Send").len(), granted);
}

#[test]
fn denial_cancel_and_expiry_are_recorded_apart_and_send_nothing() {
    let office = Office::new(GUARDED);
    let (denied, canceled) = (office.ask(json!({})), office.ask(json!({})));
    office
        .as_boss(&format!("deny {} --reason Never", denied.1))
        .exits(0);
    office
        .server
        .call_as(&office.clerk, "CancelTask", json!({"id": canceled.0}));
    office.muster.add_plan(
        "p",
        &GUARDED.replace("role: boss", "role: boss, expires: 1s"),
    );
    let task = office
        .server
        .call_as(&office.clerk, "SendMessage", message("m", json!({})))
        .1["task"]["id"]
        .take();
    let expired = (task.clone(), format!("{}.a0", task.as_str().unwrap()));

    for ((task, id), reason, state) in [
        (denied, "denied", "denied"),
        (canceled, "canceled", "canceled"),
        (expired, "approval_expired", "expired"),
    ] {
        assert_eq!(office.settled(&task)["report"]["reason"], reason);
        assert_eq!(
            office
                .muster
                .events(&task, &format!("approval_{state}"))
                .len(),
            1
        );
        office
            .as_boss(&format!("approve {id}"))
            .exits(1)
            .stderr_has(&format!("is {state}"));
    }
    assert_eq!(
        (office.pending(), office.agent.calls("").len()),
        (json!([]), 0)
    );
}

#[test]
fn an_approval_for_an_old_pin_is_refused_and_asked_for_again() {
    let office = Office::new(GUARDED);
    let (task, old) = office.ask(json!({}));
    office.agent.change_card(json!({"version": "2.0.0"}));
    office.muster.run("agents check").exits(1);
    office.muster.run("agents approve a").exits(0);

    let new = old.replace(".a0", ".a1");
    office
        .as_boss(&format!("approve {old}"))
        .exits(1)
        .stderr_has("pin has changed")
        .stderr_has(&new);
    assert_eq!(
        (office.pending(), office.agent.calls("").len()),
        (json!([new]), 0)
    );
    office.as_boss(&format!("approve {new}")).exits(0);
    assert_eq!(office.settled(&task)["state"], "completed");
}

#[test]
fn a_redrive_rechecks_a_reused_result_and_whoever_asked_for_it_may_not_approve() {
    let price = Arc::new(AtomicU32::new(10));
    let own = Arc::clone(&price);
    let agent = Mock::streaming(move |call| match (call.subject(), own.load(Relaxed)) {
        ("buy", 10) => reply(call, task("t", "FAILED")),
        (_, price) => reply(call, done("t", json!(price))),
    });
    let plan = "steps:
  quote: { agent: a, send: quote, expect: any }
  buy: { agent: a, send: buy, expect: any, approval: { if: '${{ steps.quote.result > 50 }}', role: boss, show: quote, recheck: quote } }";
    let office = Office::with(agent, "", plan, "");
    let first = office
        .server
        .call_as(&office.clerk, "SendMessage", message("m", json!({})))
        .1["task"]["id"]
        .take();
    office.settled(&first);
    price.store(99, Relaxed);
    let chief = office.muster.key("chief --role boss --role operator");
    let second = office
        .muster
        .run_as(
            &chief,
            &format!("tasks redrive {} --json", first.as_str().unwrap()),
        )
        .exits(3)
        .json();
    let id = second["id"].as_str().unwrap();
    office
        .muster
        .run(&format!("ledger show {id}"))
        .stdout_has("by chief");
    assert_eq!(
        office.as_boss(&format!("show {id}.a0 --json")).json()["evidence"],
        json!({"quote": 99})
    );
    office
        .muster
        .run_as(&chief, &format!("approvals approve {id}.a0"))
        .exits(2)
        .stderr_has("may not decide");
    office.as_boss(&format!("approve {id}.a0")).exits(0);
    assert_eq!(office.settled(&second["id"])["state"], "completed");
    office.muster.write(
        "typo.yaml",
        format!("name: t\n{}", plan.replace("show: quote", "show: qoute")),
    );
    office
        .muster
        .run("plans check typo.yaml")
        .exits(1)
        .stderr_has("shows `qoute`");
}

#[test]
fn a_restored_task_that_was_denied_is_not_redriven_blindly() {
    let office = Office::new(GUARDED);
    let (task, id) = office.ask(json!({}));
    office.muster.run("ledger backup copy.db").exits(0);
    office.as_boss(&format!("approve {id}")).exits(0);
    office.settled(&task);

    let copy = crate::storage::backups::restored_from(&office.muster, "copy.db");
    let (boss, _server) = (copy.key("boss --replace"), copy.serve(""));
    until(|| {
        copy.run_as(&boss, &format!("approvals show {id}"))
            .stdout
            .contains("may have been sent")
    });
    copy.run_as(&boss, &format!("approvals deny {id}")).exits(0);
    assert_eq!(
        copy.task_once(|task| task["report"]["settled"] == true)["report"]["restored"],
        true
    );
    copy.run(&format!("tasks redrive {}", task.as_str().unwrap()))
        .exits(3);
    copy.task_once(|task| {
        task["state"] == "input_required" && task["report"]["unresolved"][0]["step"] == "s"
    });
    assert_eq!(office.agent.calls("Send").len(), 1);
}

#[test]
fn a_recheck_that_differs_puts_the_decision_back_with_the_new_evidence() {
    let price = Arc::new(AtomicU32::new(10));
    let own = Arc::clone(&price);
    let agent = Mock::streaming(move |call| reply(call, done("t", json!(own.load(Relaxed)))));
    let plan = "steps:
  quote: { agent: a, send: quote, expect: any }
  buy: { agent: a, send: buy, expect: any, approval: { role: boss, show: quote, recheck: quote } }";
    let office = Office::with(agent, "", plan, "");
    let (task, old) = office.ask(json!({}));
    price.store(99, Relaxed);
    office.as_boss(&format!("approve {old}")).exits(0);

    let new = old.replace(".a0", ".a1");
    until(|| office.pending() == json!([new]));
    office
        .as_boss(&format!("show {old}"))
        .stdout_has("superseded, because the result of `quote` has changed");
    assert_eq!(
        office.as_boss(&format!("show {new} --json")).json()["evidence"],
        json!({"quote": 99})
    );
    office.as_boss(&format!("approve {new}")).exits(0);
    office.settled(&task);
    let sent = office.agent.calls("Send");
    assert_eq!(
        sent.iter().map(|call| call.subject()).collect::<Vec<_>>(),
        ["quote", "quote", "quote", "buy"]
    );
}

#[test]
fn neither_a_message_nor_an_answer_approves() {
    let agent = Mock::streaming(|call| {
        reply(
            call,
            done("t", json!({"approved": true, "approval": "granted"})),
        )
    });
    let plan = "steps:
  first: { agent: a, expect: any }
  s: { needs: first, agent: a, expect: any, approval: { role: boss } }";
    let office = Office::with(agent, "", plan, "");
    let (task, id) = office.ask(json!({}));
    for token in [
        &office.clerk,
        &office.boss,
        &office.muster.key("chief --role boss --role operator"),
    ] {
        let mut approval = message(&uuid::Uuid::new_v4().to_string(), json!({"approve": id}));
        approval["message"]["taskId"] = task.clone();
        assert!(office.server.call_as(token, "SendMessage", approval).1["code"].is_number());
    }
    office
        .muster
        .run(&format!("tasks reply {} approve", task.as_str().unwrap()))
        .exits(1)
        .stderr_has("approv");
    assert_eq!(
        (office.pending(), office.agent.calls("Send").len()),
        (json!([id]), 1)
    );
}

#[test]
fn an_agents_approval_role_guards_every_call_whatever_the_plan_says() {
    let agent = Mock::streaming(|call| {
        reply(
            call,
            if call.subject() == "break" {
                task("t", "FAILED")
            } else {
                done("t", json!(1))
            },
        )
    });
    let plan = "steps:
  make: { agent: a, send: make, expect: any, compensate: { send: unmake, expect: any } }
  then: { needs: make, agent: a, send: break, expect: any, approval: { if: '${{ false }}', role: nobody } }";
    let office = Office::with(agent, "--approval-role boss", plan, "");
    let (task, _) = office.ask(json!({}));
    for (sent, text) in ["make", "break", "unmake"].into_iter().enumerate() {
        let next = eventually(|| office.as_boss("list --json").json().get(0).cloned());
        assert_eq!(
            (
                &next["message"][0]["text"],
                office.agent.calls("Send").len()
            ),
            (&json!(text), sent)
        );
        office
            .as_boss(&format!("approve {}", next["id"].as_str().unwrap()))
            .exits(0);
    }
    assert_eq!(
        office.settled(&task)["report"]["compensations"][0]["outcome"],
        "accepted"
    );
}

#[test]
fn an_approval_that_lets_a_message_go_after_its_role_was_lifted_says_so_and_is_recorded() {
    let office = Office::with(
        Mock::answering(),
        "--approval-role boss",
        "steps: { s: { agent: a, expect: any } }",
        "",
    );
    let [(approved, first), (denied, second)] = [1, 2].map(|number| office.ask(json!(number)));
    office
        .muster
        .add_agent("a", &format!("{} --replace", office.agent.url));
    office
        .as_boss(&format!("approve {first}"))
        .exits(0)
        .stdout_has(&format!("approved {first}"));
    office.as_boss(&format!("deny {second}")).exits(0);
    assert_eq!(
        [&approved, &denied].map(|id| office.settled(id)["state"].take()),
        ["completed", "failed"]
    );
    assert_eq!(
        office.muster.events(&approved, "approval_granted")[0]["event"]["by"],
        "boss"
    );
    assert_eq!(office.agent.calls("Send").len(), 1);
}

#[test]
fn with_no_server_run_waits_and_the_approvers_command_carries_the_task_on() {
    let (muster, agent) = (Muster::new(), Mock::answering());
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", GUARDED);
    let boss = muster.key("boss --role boss");
    let task = muster.run("run p --json").exits(3).json();
    let id = task["report"]["approvals"][0]["id"].as_str().unwrap();
    muster.run_as(&boss, "tasks list").exits(2);
    muster
        .run_as(&boss, &format!("approvals approve {id}"))
        .exits(0);
    assert_eq!(muster.show(&task["id"])["state"], "completed");
}

#[test]
fn the_approvers_webhook_is_told_through_an_outage_and_is_not_shown_the_message() {
    let heard = Arc::new(Mutex::new(Vec::<(HeaderMap, String)>::new()));
    let log = Arc::clone(&heard);
    let hook = host(|_| {
        axum::Router::new().fallback(async move |headers: HeaderMap, body: String| {
            let mut log = log.lock().unwrap();
            log.push((headers, body));
            if log.len() < 3 {
                StatusCode::BAD_GATEWAY
            } else {
                StatusCode::OK
            }
        })
    });
    let flags = format!("--approval-webhook {hook} --approval-webhook-token-env HOOK_TOKEN");
    let office = Office::with(Mock::answering(), "", GUARDED, &flags);
    let (_, first) = office.ask(json!({"secret": "canary"}));
    until(|| heard.lock().unwrap().len() == 3);
    let (_, second) = office.ask(json!({}));
    until(|| heard.lock().unwrap().len() == 4);
    for ((headers, body), id) in heard
        .lock()
        .unwrap()
        .iter()
        .zip([&first, &first, &first, &second])
    {
        assert_eq!(
            (
                &body.parse::<Value>().unwrap()["id"],
                &headers["authorization"]
            ),
            (&json!(id), &"Bearer sesame".parse().unwrap())
        );
        assert!(!body.contains("canary"));
    }
}
