//! Messages that wait for a person's approval.

use crate::storage::backups::restore_backup;
use crate::support::harness::*;
use crate::support::mock::{Mock, completed_task, reply, task};
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A plan whose one message must be approved by someone with the role `boss`.
const GUARDED: &str =
    "steps: { s: { agent: a, send: '${{ input }}', expect: any, approval: { role: boss } } }";

/// A server with the agent `a`, the plan `p`, a caller and an approver.
struct ApprovalFixture {
    muster: Muster,
    agent: Mock,
    server: Server,
    /// The token of the caller, who has no role.
    clerk: String,
    /// The token of the approver, who has the role `boss`.
    boss: String,
}

/// Extra flags for the commands that set up an [`ApprovalFixture`].
#[derive(Default)]
struct ExtraFlags<'a> {
    agents_add: &'a str,
    serve: &'a str,
}

/// A task, and the first approval that it waits for.
struct WaitingTask {
    task_id: Value,
    approval_id: String,
}

impl ApprovalFixture {
    /// With an agent that completes every task at once.
    fn new(plan: &str) -> Self {
        Self::with_agent(Mock::answering(), plan)
    }

    fn with_agent(agent: Mock, plan: &str) -> Self {
        Self::with_flags(agent, plan, ExtraFlags::default())
    }

    fn with_flags(agent: Mock, plan: &str, flags: ExtraFlags<'_>) -> Self {
        let mut muster = Muster::new();
        muster.env.push(("HOOK_TOKEN", "sesame".into()));
        muster.add_agent("a", &format!("{} {}", agent.url, flags.agents_add));
        muster.add_plan("p", plan);
        let clerk = muster.create_key("clerk");
        let boss = muster.create_key("boss --role boss");
        let server = muster.serve(flags.serve);
        Self {
            muster,
            agent,
            server,
            clerk,
            boss,
        }
    }

    /// Sends a message as the clerk, and returns the task once it has ended or waits for a person.
    fn send_as_clerk(&self, message_id: &str, data: Value) -> Value {
        let params = message(message_id, data);
        let (_, mut response) = self.server.call_as(&self.clerk, "SendMessage", params);
        response["task"].take()
    }

    /// Starts a task as the clerk, and asserts that it waits for an approval.
    fn start_waiting_task(&self, data: Value) -> WaitingTask {
        let task = self.send_as_clerk(&uuid::Uuid::new_v4().to_string(), data);
        assert_eq!(
            task["status"]["state"], "TASK_STATE_AUTH_REQUIRED",
            "{task}"
        );
        let approval = &task["metadata"][REPORT_URI]["approvals"][0];
        WaitingTask {
            task_id: task["id"].clone(),
            approval_id: approval["id"].as_str().unwrap().to_owned(),
        }
    }

    /// Runs `muster approvals ARGS` with the boss's token.
    fn as_boss(&self, args: &str) -> Output {
        self.muster.run_as(&self.boss, &format!("approvals {args}"))
    }

    /// The ids of the approvals that the boss can decide now.
    fn pending(&self) -> Value {
        column(&self.as_boss("list --json").exits(0).json(), "id")
    }

    /// Waits until the task has settled, and returns it.
    fn wait_until_settled(&self, task_id: &Value) -> Value {
        eventually(|| {
            let task = self.muster.show_task(task_id);
            (task["report"]["settled"] == true).then_some(task)
        })
    }
}

#[test]
fn only_the_compliance_officer_lets_a_breach_through_and_it_is_recorded_once() {
    let muster = Muster::new();
    let origin = spawn_http_server(sample_agents::router);
    for name in ["compliance", "book"] {
        muster.add_agent(name, &format!("{origin}/{name}"));
    }
    let plan_file = repository().join("examples/pre-trade.yaml");
    muster
        .start_args(&["plans", "add", plan_file.to_str().unwrap()])
        .finish()
        .exits(0);
    let submitter = muster.create_key("sam --role compliance-officer");
    let manager = muster.create_key("pat --role portfolio-manager");
    let officer = muster.create_key("olga --role compliance-officer");
    let server = muster.serve("");
    let trade = |message_id: &str, data| {
        let (_, response) = server.call_as(&submitter, "SendMessage", message(message_id, data));
        response
    };
    let result_of = |response: &Value| response["task"]["artifacts"][0]["parts"][0]["data"].clone();

    // A trade within the limits is booked, and a breach is not. Neither needs an approval.
    let within_limits = json!({"company": "Infineon", "amount": 5});
    let booked = trade("1", within_limits.clone());
    assert_eq!(result_of(&booked), json!({"trade": "T-1", "breaches": []}));
    let breach = trade("2", json!({"company": "Micron", "amount": 10}));
    assert_eq!(result_of(&breach)["trade"], Value::Null);
    // The caller cannot bring limits of its own.
    let with_own_limits = json!({"company": "Micron", "amount": 10, "limits": {}});
    assert_eq!(trade("3", with_own_limits)["code"], -32602);
    muster
        .run("approvals list")
        .exits(0)
        .stderr_has("Nothing waits");

    // A breach with a reason to override waits for an officer other than the submitter.
    let with_override = json!({"company": "Micron", "amount": 10, "override": "The index adds it"});
    let held = trade("4", with_override)["task"].take();
    let approval_id = held["metadata"][REPORT_URI]["approvals"][0]["id"]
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
            .run_as(token, &format!("approvals show {approval_id}"))
            .exits(2);
        muster
            .run_as(token, &format!("approvals approve {approval_id}"))
            .exits(2)
            .stderr_has(why);
    }
    // The operator may not approve either.
    muster
        .run(&format!("approvals approve {approval_id}"))
        .exits(2)
        .stderr_has("does not hold the role");
    let shown = muster
        .run_as(&officer, &format!("approvals show {approval_id}"))
        .exits(0);
    shown
        .stdout_has("\"amount\": 10")
        .stdout_has(&format!("book at {origin}"))
        .stdout_has("The index adds it")
        .stdout_has("high-intensity");
    muster
        .run_as(
            &officer,
            &format!("approvals approve {approval_id} --reason Minuted"),
        )
        .exits(0);

    let task = eventually(|| {
        Some(muster.show_task(&held["id"])).filter(|task| task["state"] == "completed")
    });
    assert_eq!(task["result"]["trade"], "T-2");
    // Approving again books nothing more: the next trade is only the third.
    muster
        .run_as(&officer, &format!("approvals approve {approval_id}"))
        .exits(0);
    let next = call(
        &format!("{origin}/book/a2a"),
        "SendMessage",
        message("5", within_limits),
    );
    assert_eq!(result_of(&next)["trade"], "T-3");
    assert_eq!(result_of(&next)["holdings"]["Micron"], json!(35.0));

    muster
        .run(&format!("ledger show {}", held["id"].as_str().unwrap()))
        .exits(0)
        .stdout_has("sam")
        .stdout_has("pin of `book`")
        .stdout_has("olga")
        .stdout_has("Minuted")
        .stdout_has("checked against the step's schema");
}

#[test]
fn an_approval_waits_once_through_a_restart_and_leads_to_the_very_message_that_was_sent() {
    let mut fixture = ApprovalFixture::new(GUARDED);
    let WaitingTask {
        task_id,
        approval_id,
    } = fixture.start_waiting_task(json!({"pay": 7}));
    drop(fixture.server);
    fixture.server = fixture.muster.serve("");
    assert_eq!(fixture.pending(), json!([approval_id]));
    assert_eq!(fixture.agent.calls("").len(), 0);
    assert_eq!(
        fixture.muster.events(&task_id, "approval_requested").len(),
        1
    );

    let shown = fixture
        .as_boss(&format!("show {approval_id} --json"))
        .json();
    fixture
        .as_boss(&format!(
            "approve {approval_id} --digest {}",
            "0".repeat(12)
        ))
        .exits(1)
        .stderr_has("not for the action");
    let digest = shown["digest"].as_str().unwrap();
    fixture
        .as_boss(&format!(
            "approve {approval_id} --digest {digest} --reason Fine"
        ))
        .exits(0);
    assert_eq!(fixture.wait_until_settled(&task_id)["state"], "completed");
    let [sent] = &fixture.agent.calls("Send")[..] else {
        panic!("expected one send")
    };
    let decided = fixture
        .as_boss(&format!("show {approval_id} --json"))
        .json();
    assert_eq!(sent.params["message"]["parts"], shown["message"]);
    assert_eq!(
        decided["sentAs"],
        json!([sent.params["message"]["messageId"]])
    );
    assert_eq!(decided["decision"]["by"], "boss");
    assert_eq!(decided["decision"]["reason"], "Fine");
    assert_eq!(
        fixture.muster.events(&task_id, "approval_granted")[0]["payload"]["digest"],
        shown["digest"]
    );
    fixture
        .muster
        .run(&format!("ledger show {}", task_id.as_str().unwrap()))
        .stdout_has(&format!("as approved in {approval_id}"));
}

#[test]
fn racing_and_late_decisions_have_one_effect() {
    const RACERS: usize = 8;
    let fixture = ApprovalFixture::new(GUARDED);
    let bearers: Vec<_> = (0..RACERS)
        .map(|n| {
            format!(
                "Bearer {}",
                fixture.muster.create_key(&format!("b{n} --role boss"))
            )
        })
        .collect();
    let mut granted = 0;
    for _ in 0..4 {
        let WaitingTask {
            task_id,
            approval_id,
        } = fixture.start_waiting_task(json!({}));
        // Racers with even numbers approve, and the others deny.
        let decide = |racer: usize| {
            let decision = ["approve", "deny"][racer % 2];
            let path = format!("/api/v1/approvals/{approval_id}/{decision}");
            let headers = [("authorization", bearers[racer].as_str())];
            let (status, _) = fixture.server.request("POST", &path, &headers, "{}".into());
            status
        };
        let statuses = std::thread::scope(|scope| {
            let threads: [_; RACERS] =
                std::array::from_fn(|racer| scope.spawn(move || decide(racer)));
            threads.map(|thread| thread.join().unwrap())
        });
        let winner = statuses.iter().position(|status| *status == 200).unwrap();
        let conflicts = statuses.iter().filter(|status| **status == 409).count();
        assert_eq!(conflicts, RACERS - 1, "{statuses:?}");
        let is_approved = winner % 2 == 0;
        let expected_state = if is_approved { "completed" } else { "failed" };
        assert_eq!(
            fixture.wait_until_settled(&task_id)["state"],
            expected_state
        );

        // The winner may repeat its decision. Anyone else is too late, even if they agree.
        assert_eq!(decide(winner), 200);
        assert_eq!(decide((winner + 1) % RACERS), 409);
        assert_eq!(decide((winner + 2) % RACERS), 409);
        let grants = fixture.muster.events(&task_id, "approval_granted").len();
        let denials = fixture.muster.events(&task_id, "approval_denied").len();
        assert_eq!(grants, usize::from(is_approved));
        assert_eq!(denials, usize::from(!is_approved));
        granted += grants;
    }
    assert_eq!(fixture.agent.calls("Send").len(), granted);
}

#[test]
fn denial_cancel_and_expiry_are_recorded_apart_and_send_nothing() {
    let fixture = ApprovalFixture::new(GUARDED);
    let denied = fixture.start_waiting_task(json!({}));
    let canceled = fixture.start_waiting_task(json!({}));
    fixture
        .as_boss(&format!("deny {} --reason Never", denied.approval_id))
        .exits(0);
    fixture.server.call_as(
        &fixture.clerk,
        "CancelTask",
        json!({"id": canceled.task_id}),
    );
    fixture.muster.add_plan(
        "p",
        &GUARDED.replace("role: boss", "role: boss, expires: 1s"),
    );
    // This approval may expire before the reply is made, so its id is not read from the reply.
    let task_id = fixture.send_as_clerk("m", json!({}))["id"].take();
    let expired = WaitingTask {
        approval_id: format!("{}.a0", task_id.as_str().unwrap()),
        task_id,
    };

    for (waiting, reason, state) in [
        (denied, "denied", "denied"),
        (canceled, "canceled", "canceled"),
        (expired, "approval_expired", "expired"),
    ] {
        let task = fixture.wait_until_settled(&waiting.task_id);
        assert_eq!(task["report"]["reason"], reason);
        let events = fixture
            .muster
            .events(&waiting.task_id, &format!("approval_{state}"));
        assert_eq!(events.len(), 1);
        fixture
            .as_boss(&format!("approve {}", waiting.approval_id))
            .exits(1)
            .stderr_has(&format!("is {state}"));
    }
    assert_eq!(fixture.pending(), json!([]));
    assert_eq!(fixture.agent.calls("").len(), 0);
}

#[test]
fn an_approval_for_an_old_pin_is_refused_and_asked_for_again() {
    let fixture = ApprovalFixture::new(GUARDED);
    let WaitingTask {
        task_id,
        approval_id,
    } = fixture.start_waiting_task(json!({}));
    fixture.agent.change_card(json!({"version": "2.0.0"}));
    fixture.muster.run("agents check").exits(1);
    fixture.muster.run("agents approve a").exits(0);

    let next_approval_id = approval_id.replace(".a0", ".a1");
    fixture
        .as_boss(&format!("approve {approval_id}"))
        .exits(1)
        .stderr_has("pin has changed")
        .stderr_has(&next_approval_id);
    assert_eq!(fixture.pending(), json!([next_approval_id]));
    assert_eq!(fixture.agent.calls("").len(), 0);
    fixture
        .as_boss(&format!("approve {next_approval_id}"))
        .exits(0);
    assert_eq!(fixture.wait_until_settled(&task_id)["state"], "completed");
}

#[test]
fn a_redrive_rechecks_a_reused_result_and_whoever_asked_for_it_may_not_approve() {
    let price = Arc::new(AtomicU32::new(10));
    let agents_price = Arc::clone(&price);
    // At the first price the purchase needs no approval, and fails.
    let agent = Mock::streaming(
        move |call| match (call.subject(), agents_price.load(Relaxed)) {
            ("buy", 10) => reply(call, task("t", "FAILED")),
            (_, price) => reply(call, completed_task("t", json!(price))),
        },
    );
    let plan = "steps:
  quote: { agent: a, send: quote, expect: any }
  buy: { agent: a, send: buy, expect: any, approval: { if: '${{ steps.quote.result > 50 }}', \
    role: boss, show: quote, recheck: quote } }";
    let fixture = ApprovalFixture::with_agent(agent, plan);
    let first_id = fixture.send_as_clerk("m", json!({}))["id"].take();
    fixture.wait_until_settled(&first_id);
    price.store(99, Relaxed);
    let chief = fixture
        .muster
        .create_key("chief --role boss --role operator");
    let redriven = fixture
        .muster
        .run_as(
            &chief,
            &format!("tasks redrive {} --json", first_id.as_str().unwrap()),
        )
        .exits(3)
        .json();
    let id = redriven["id"].as_str().unwrap();
    fixture
        .muster
        .run(&format!("ledger show {id}"))
        .stdout_has("by chief");
    assert_eq!(
        fixture.as_boss(&format!("show {id}.a0 --json")).json()["evidence"],
        json!({"quote": 99})
    );
    fixture
        .muster
        .run_as(&chief, &format!("approvals approve {id}.a0"))
        .exits(2)
        .stderr_has("may not decide");
    fixture.as_boss(&format!("approve {id}.a0")).exits(0);
    assert_eq!(
        fixture.wait_until_settled(&redriven["id"])["state"],
        "completed"
    );
    // A misspelt step in `show` is found when the plan is checked.
    fixture.muster.write(
        "typo.yaml",
        format!("name: t\n{}", plan.replace("show: quote", "show: qoute")),
    );
    fixture
        .muster
        .run("plans check typo.yaml")
        .exits(1)
        .stderr_has("shows `qoute`");
}

#[test]
fn a_restored_task_that_was_denied_is_not_redriven_blindly() {
    let fixture = ApprovalFixture::new(GUARDED);
    let WaitingTask {
        task_id,
        approval_id,
    } = fixture.start_waiting_task(json!({}));
    fixture.muster.run("ledger backup copy.db").exits(0);
    fixture.as_boss(&format!("approve {approval_id}")).exits(0);
    fixture.wait_until_settled(&task_id);

    // The copy has no record of the approval, or of the message that it let through.
    let copy = restore_backup(&fixture.muster, "copy.db");
    let boss = copy.create_key("boss --replace");
    let _server = copy.serve("");
    wait_until(|| {
        copy.run_as(&boss, &format!("approvals show {approval_id}"))
            .stdout
            .contains("may have been sent")
    });
    copy.run_as(&boss, &format!("approvals deny {approval_id}"))
        .exits(0);
    let denied = copy.wait_for_newest_task(|task| task["report"]["settled"] == true);
    assert_eq!(denied["report"]["restored"], true);
    copy.run(&format!("tasks redrive {}", task_id.as_str().unwrap()))
        .exits(3);
    copy.wait_for_newest_task(|task| {
        task["state"] == "input_required" && task["report"]["unresolved"][0]["step"] == "s"
    });
    assert_eq!(fixture.agent.calls("Send").len(), 1);
}

#[test]
fn a_recheck_that_differs_puts_the_decision_back_with_the_new_evidence() {
    let price = Arc::new(AtomicU32::new(10));
    let agents_price = Arc::clone(&price);
    let agent = Mock::streaming(move |call| {
        reply(call, completed_task("t", json!(agents_price.load(Relaxed))))
    });
    let plan = "steps:
  quote: { agent: a, send: quote, expect: any }
  buy: { agent: a, send: buy, expect: any, approval: { role: boss, show: quote, recheck: quote } }";
    let fixture = ApprovalFixture::with_agent(agent, plan);
    let WaitingTask {
        task_id,
        approval_id,
    } = fixture.start_waiting_task(json!({}));
    price.store(99, Relaxed);
    fixture.as_boss(&format!("approve {approval_id}")).exits(0);

    let next_approval_id = approval_id.replace(".a0", ".a1");
    wait_until(|| fixture.pending() == json!([next_approval_id]));
    fixture
        .as_boss(&format!("show {approval_id}"))
        .stdout_has("superseded, because the result of `quote` has changed");
    assert_eq!(
        fixture
            .as_boss(&format!("show {next_approval_id} --json"))
            .json()["evidence"],
        json!({"quote": 99})
    );
    fixture
        .as_boss(&format!("approve {next_approval_id}"))
        .exits(0);
    fixture.wait_until_settled(&task_id);
    let sent = fixture.agent.calls("Send");
    let subjects: Vec<_> = sent.iter().map(|call| call.subject()).collect();
    // The first quote, and one recheck after each approval.
    assert_eq!(subjects, ["quote", "quote", "quote", "buy"]);
}

#[test]
fn neither_a_message_nor_an_answer_approves() {
    let agent = Mock::streaming(|call| {
        let claim = json!({"approved": true, "approval": "granted"});
        reply(call, completed_task("t", claim))
    });
    let plan = "steps:
  first: { agent: a, expect: any }
  s: { needs: first, agent: a, expect: any, approval: { role: boss } }";
    let fixture = ApprovalFixture::with_agent(agent, plan);
    let WaitingTask {
        task_id,
        approval_id,
    } = fixture.start_waiting_task(json!({}));
    let chief = fixture
        .muster
        .create_key("chief --role boss --role operator");
    for token in [&fixture.clerk, &fixture.boss, &chief] {
        let mut params = message(
            &uuid::Uuid::new_v4().to_string(),
            json!({"approve": approval_id}),
        );
        params["message"]["taskId"] = task_id.clone();
        let (_, refusal) = fixture.server.call_as(token, "SendMessage", params);
        assert!(refusal["code"].is_number());
    }
    fixture
        .muster
        .run(&format!(
            "tasks reply {} approve",
            task_id.as_str().unwrap()
        ))
        .exits(1)
        .stderr_has("approv");
    assert_eq!(fixture.pending(), json!([approval_id]));
    assert_eq!(fixture.agent.calls("Send").len(), 1);
}

#[test]
fn an_agents_approval_role_guards_every_call_whatever_the_plan_says() {
    let agent = Mock::streaming(|call| match call.subject() {
        "break" => reply(call, task("t", "FAILED")),
        _ => reply(call, completed_task("t", json!(1))),
    });
    let plan = "steps:
  make: { agent: a, send: make, expect: any, compensate: { send: unmake, expect: any } }
  then: { needs: make, agent: a, send: break, expect: any, \
    approval: { if: '${{ false }}', role: nobody } }";
    let flags = ExtraFlags {
        agents_add: "--approval-role boss",
        ..Default::default()
    };
    let fixture = ApprovalFixture::with_flags(agent, plan, flags);
    let task_id = fixture.start_waiting_task(json!({})).task_id;
    for (sent_so_far, text) in ["make", "break", "unmake"].into_iter().enumerate() {
        let next = eventually(|| fixture.as_boss("list --json").json().get(0).cloned());
        assert_eq!(next["message"][0]["text"], text);
        assert_eq!(fixture.agent.calls("Send").len(), sent_so_far);
        fixture
            .as_boss(&format!("approve {}", next["id"].as_str().unwrap()))
            .exits(0);
    }
    assert_eq!(
        fixture.wait_until_settled(&task_id)["report"]["compensations"][0]["outcome"],
        "accepted"
    );
}

#[test]
fn an_approval_that_lets_a_message_go_after_its_role_was_lifted_says_so_and_is_recorded() {
    let plan = "steps: { s: { agent: a, expect: any } }";
    let flags = ExtraFlags {
        agents_add: "--approval-role boss",
        ..Default::default()
    };
    let fixture = ApprovalFixture::with_flags(Mock::answering(), plan, flags);
    let approved = fixture.start_waiting_task(json!(1));
    let denied = fixture.start_waiting_task(json!(2));
    // Registering the agent again without the flag lifts its approval role.
    fixture
        .muster
        .add_agent("a", &format!("{} --replace", fixture.agent.url));
    fixture
        .as_boss(&format!("approve {}", approved.approval_id))
        .exits(0)
        .stdout_has(&format!("approved {}", approved.approval_id));
    fixture
        .as_boss(&format!("deny {}", denied.approval_id))
        .exits(0);
    assert_eq!(
        fixture.wait_until_settled(&approved.task_id)["state"],
        "completed"
    );
    assert_eq!(
        fixture.wait_until_settled(&denied.task_id)["state"],
        "failed"
    );
    let grants = fixture.muster.events(&approved.task_id, "approval_granted");
    assert_eq!(grants[0]["event"]["by"], "boss");
    assert_eq!(fixture.agent.calls("Send").len(), 1);
}

#[test]
fn with_no_server_run_waits_and_the_approvers_command_carries_the_task_on() {
    let muster = Muster::new();
    let agent = Mock::answering();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", GUARDED);
    let boss = muster.create_key("boss --role boss");
    let task = muster.run("run p --json").exits(3).json();
    let id = task["report"]["approvals"][0]["id"].as_str().unwrap();
    muster.run_as(&boss, "tasks list").exits(2);
    muster
        .run_as(&boss, &format!("approvals approve {id}"))
        .exits(0);
    assert_eq!(muster.show_task(&task["id"])["state"], "completed");
}

#[test]
fn the_approvers_webhook_is_notified_through_an_outage_and_is_not_shown_the_message() {
    let requests = Arc::new(Mutex::new(Vec::<(HeaderMap, String)>::new()));
    let log = Arc::clone(&requests);
    // The webhook fails its first two requests.
    let webhook_url = spawn_http_server(|_| {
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
    let serve = format!("--approval-webhook {webhook_url} --approval-webhook-token-env HOOK_TOKEN");
    let flags = ExtraFlags {
        serve: &serve,
        ..Default::default()
    };
    let fixture = ApprovalFixture::with_flags(Mock::answering(), GUARDED, flags);
    let first = fixture.start_waiting_task(json!({"secret": "canary"}));
    wait_until(|| requests.lock().unwrap().len() == 3);
    let second = fixture.start_waiting_task(json!({}));
    wait_until(|| requests.lock().unwrap().len() == 4);
    let expected = [&first, &first, &first, &second];
    for ((headers, body), waiting) in requests.lock().unwrap().iter().zip(expected) {
        assert_eq!(body.parse::<Value>().unwrap()["id"], waiting.approval_id);
        assert_eq!(headers["authorization"], "Bearer sesame");
        assert!(!body.contains("canary"));
    }
}
