//! What people do to a task. Each action applies only to what it was meant for, and is recorded
//! with its actor.

use crate::support::harness::*;
use crate::support::mock::*;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

/// A Muster and its agent `a`, at which every send ends in doubt.
fn muster_in_doubt() -> (Muster, Mock) {
    let muster = Muster::new();
    let agent = Mock::polled(|call| match call.is_send() {
        true => StatusCode::BAD_GATEWAY.into_response(),
        false => refuse(error_code::TASK_NOT_FOUND, "no such task"),
    });
    muster.add_agent("a", &agent.url);
    (muster, agent)
}

fn resolve(muster: &Muster, task: &Value, flags: &str) -> Output {
    muster.run(&format!("tasks resolve {} {flags}", task_id(task)))
}

#[test]
fn a_resolution_that_is_stale_or_sent_again_does_not_apply_to_a_newer_attempt() {
    let (muster, agent) = muster_in_doubt();
    let task = muster
        .run_step("agent: a, expect: any, on_unknown: escalate")
        .exits(3)
        .json();
    assert_eq!(task["report"]["unresolved"][0]["attempt"], 1);
    assert_eq!(task["report"]["questions"][0]["attempt"], 1);
    // The work is sent again, and the second attempt falls into doubt too.
    resolve(&muster, &task, "--did-not-happen").exits(3);
    for repeat in ["", "--child 0", "--attempt 1", "--child 0 --attempt 1"] {
        resolve(&muster, &task, &format!("{repeat} --did-not-happen"))
            .exits(1)
            .stderr_has("`--child 0 --attempt 2`");
    }
    assert_eq!(agent.calls("Send").len(), 2);
    resolve(&muster, &task, "--child 0 --attempt 2 --happened 7").exits(0);
}

/// Says that the first attempt of the first child did not happen.
const RESOLVE_COMMAND: &str = r#"{"type":"resolve","attempt":[0,1],"resolution":"did_not_happen"}"#;

fn wait_until_resolved_and_released(muster: &Muster, id: &Value) {
    wait_until(|| muster.sql("SELECT count(*) FROM chains WHERE owner IS NOT NULL") == "0");
    assert_eq!(muster.sql("SELECT count(*) FROM inbox"), "0");
    assert_eq!(muster.events(id, "cleared").len(), 1);
    assert_eq!(muster.show_task(id)["report"]["unresolved"], json!([]));
}

#[test]
fn a_resolution_that_reaches_the_inbox_as_its_task_settles_takes_effect() {
    let (muster, _agent) = muster_in_doubt();
    // A trigger posts the command in the very transaction that first settles the task.
    let is_first_settling = "NEW.body LIKE '%task_settled%' AND NEW.body NOT LIKE '%cleared%'";
    let entry = format!("inbox (chain, body) VALUES (NEW.chain, '{RESOLVE_COMMAND}')");
    muster.sql(&match muster.database {
        None => format!(
            "CREATE TRIGGER post AFTER INSERT ON records WHEN {is_first_settling} \
             BEGIN INSERT INTO {entry}; END; SELECT 1"
        ),
        Some(_) => format!(
            "CREATE FUNCTION muster.post() RETURNS trigger LANGUAGE plpgsql \
             AS $$ BEGIN INSERT INTO muster.{entry}; RETURN NULL; END $$; \
             CREATE TRIGGER post AFTER INSERT ON muster.records FOR EACH ROW \
             WHEN ({is_first_settling}) EXECUTE FUNCTION muster.post()"
        ),
    });
    let task = muster.run_step("agent: a, expect: any").exits(1).json();
    wait_until_resolved_and_released(&muster, &task["id"]);
}

#[test]
fn a_resolution_that_a_settled_tasks_owner_died_with_is_taken_by_the_next_server() {
    let (muster, _agent) = muster_in_doubt();
    let task = muster.run_step("agent: a, expect: any").exits(1).json();
    // The owner 1 stands for an orphan, and the chain 0 is the registry's.
    muster.sql("UPDATE chains SET owner = 1 WHERE key > 0");
    muster.sql(&format!(
        "INSERT INTO inbox (chain, body) SELECT key, '{RESOLVE_COMMAND}' FROM chains WHERE key > 0"
    ));
    let _server = muster.serve("");
    wait_until_resolved_and_released(&muster, &task["id"]);
}

#[test]
fn resolutions_that_race_on_different_children_of_a_settled_task_all_take_effect() {
    const CHILDREN: usize = 12;
    let (muster, _agent) = muster_in_doubt();
    let server = muster.serve("");
    let step = format!(
        "agent: a, expect: any, for_each: {}, require: any",
        json!(vec![0; CHILDREN])
    );
    let task = muster.run_step(&step).json();
    assert_eq!(
        task["report"]["unresolved"].as_array().unwrap().len(),
        CHILDREN
    );
    let url = &format!("{}/api/v1/tasks/{}/resolve", server.url, task_id(&task));
    let bearer = &format!("Bearer {}", muster.operator_token());
    std::thread::scope(|scope| {
        for child in 0..CHILDREN {
            scope.spawn(move || {
                let request = json!({
                    "child": child.to_string(),
                    "attempt": 1,
                    "resolution": {"happened": child},
                });
                let (status, body) = post(url, &[("authorization", bearer)], request.to_string());
                assert_eq!(status, 200, "{body}");
            });
        }
    });
    assert_eq!(
        muster.show_task(&task["id"])["report"]["unresolved"],
        json!([])
    );
}

#[test]
fn the_ledger_names_who_resolved_replied_canceled_and_redrove() {
    let (muster, _agent) = muster_in_doubt();
    let asker = Mock::polled(|call| match call.method.as_str() {
        "CancelTask" => reply(call, task("t", "CANCELED")),
        _ => reply(call, task("t", "INPUT_REQUIRED")),
    });
    let asker_that_ends = Mock::polled(|call| match call.subject() {
        "yes" => reply(call, completed_task("t", json!(1))),
        _ => reply(call, task("t", "INPUT_REQUIRED")),
    });
    muster.add_agent("asker", &asker.url);
    muster.add_agent("once", &asker_that_ends.url);
    let ann = muster.create_key("ann --role operator");
    // Runs a step, has Ann run `command` on its task, and checks that `event` names her. Returns
    // the task's id.
    let act = |step: &str, command: &str, event: &str| {
        let id = muster.run_step(step).json()["id"].take();
        muster.run_as(&ann, &command.replace("ID", id.as_str().unwrap()));
        assert_eq!(
            muster.events(&id, event)[0]["event"]["by"],
            "ann",
            "{command}"
        );
        id.as_str().unwrap().to_owned()
    };
    let resolved = act(
        "agent: a, expect: any, on_unknown: escalate",
        "tasks resolve ID --happened 1",
        "resolved",
    );
    muster
        .run(&format!("ledger show {resolved}"))
        .stdout_has("happened, says ann");
    act(
        "agent: a, expect: any",
        "tasks resolve ID --did-not-happen",
        "cleared",
    );
    let replied = act(
        "agent: once, expect: any",
        "tasks reply ID yes",
        "question_closed",
    );
    muster
        .run(&format!("ledger show {replied}"))
        .stdout_has("is given a reply by ann");
    act("agent: asker, expect: any", "tasks cancel ID", "task_ended");
    let redrive = muster
        .run_as(&ann, &format!("tasks redrive {resolved} --json"))
        .exits(0)
        .json();
    assert_eq!(
        muster.events(&redrive["id"], "task_created")[0]["event"]["redriven_by"],
        "ann"
    );
}
