//! Push notifications: to callers' webhooks, and from children.

use crate::server::streams::gated;
use crate::support::harness::*;
use crate::support::mock::*;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use axum::routing::post as on_post;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

const PUSHES: &str = r#"{"capabilities": {"pushNotifications": true}}"#;

/// A webhook at `/`. At `/moved` it redirects there.
#[derive(Default)]
pub(crate) struct Receiver {
    is_down: AtomicBool,
    refused: AtomicUsize,
    taken: Mutex<Vec<(HeaderMap, Value)>>,
}

impl Receiver {
    pub(crate) fn start() -> (Arc<Self>, String) {
        let receiver = Arc::<Self>::default();
        let (own, mover) = (Arc::clone(&receiver), Arc::clone(&receiver));
        let take = async move |headers: HeaderMap, body: String| {
            if own.is_down.load(SeqCst) {
                own.refused.fetch_add(1, SeqCst);
                return StatusCode::INTERNAL_SERVER_ERROR;
            }
            own.taken
                .lock()
                .unwrap()
                .push((headers, body.parse().unwrap()));
            StatusCode::OK
        };
        let redirect = async move || {
            mover.refused.fetch_add(1, SeqCst);
            Redirect::temporary("/")
        };
        (
            receiver,
            host(|_| {
                axum::Router::new()
                    .route("/", on_post(take))
                    .route("/moved", on_post(redirect))
            }),
        )
    }

    /// Delivery is at least once, so an event that comes twice running counts once.
    fn events(&self) -> Vec<Value> {
        let mut taken = self.taken.lock().unwrap().clone();
        taken.dedup_by_key(|(headers, _)| headers["muster-event-id"].clone());
        taken.into_iter().map(|(_, event)| event).collect()
    }

    pub(crate) fn has_the_end(&self) -> bool {
        self.events()
            .last()
            .is_some_and(|last| last["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED")
    }
}

pub(crate) fn send_with(server: &Server, webhook: Value) -> Value {
    let mut params = without_waiting(message("m", json!({})));
    params["configuration"]["taskPushNotificationConfig"] = webhook;
    server.call("SendMessage", params)
}

#[test]
fn a_webhook_gets_every_update_in_order_through_an_outage_and_a_crash() {
    let (muster, (receiver, url)) = (Muster::new(), Receiver::start());
    let ((_agent, released), server) =
        (gated(&muster), muster.serve("--allow-webhook 127.0.0.0/8"));
    let webhook = json!({"url": url, "token": "canary-token", "authentication": {"scheme": "Basic", "credentials": "canary-key"}});
    let id = send_with(&server, webhook.clone())["task"]["id"].take();
    assert_eq!(send_with(&server, webhook)["task"]["id"], id);
    released.store(1, SeqCst);
    until(|| receiver.events().len() == 2);
    receiver.is_down.store(true, SeqCst);
    released.store(5, SeqCst);
    until(|| muster.show(&id)["state"] == "completed" && receiver.refused.load(SeqCst) >= 2);
    drop(server);

    receiver.is_down.store(false, SeqCst);
    let server = muster.serve("--allow-webhook 127.0.0.0/8");
    until(|| receiver.has_the_end());
    let (events, first) = (
        receiver.events(),
        receiver.taken.lock().unwrap()[0].0.clone(),
    );
    let url = format!("/a2a/tasks/{}:subscribe", id.as_str().unwrap());
    let replay = server
        .get(
            &url,
            &[
                ("a2a-version", "1.0"),
                ("last-event-id", first["muster-event-id"].to_str().unwrap()),
            ],
        )
        .1;
    let streamed: Vec<Value> = replay
        .lines()
        .filter_map(|line| line.strip_prefix("data: ")?.parse().ok())
        .collect();
    assert_eq!(
        (&events[0]["task"]["id"], &events[1..], streamed.len()),
        (&id, &streamed[..], 7)
    );
    assert_eq!(
        ["authorization", "x-a2a-notification-token", "content-type"].map(|name| &first[name]),
        ["Basic canary-key", "canary-token", "application/a2a+json"]
    );

    let listed = server.call("ListTaskPushNotificationConfigs", json!({"taskId": id}));
    assert_eq!(
        column(&listed["configs"], "authentication"),
        json!([{"scheme": "Basic"}])
    );
    assert!(!format!("{listed}{}", muster.run("ledger export").stdout).contains("canary"));
    until(|| muster.sql("SELECT count(secret) FROM webhooks") == "0");
}

#[test]
fn webhooks_are_added_paged_and_deleted_and_a_deleted_one_hears_no_more() {
    let (muster, (kept, kept_url), (deleted, deleted_url)) =
        (Muster::new(), Receiver::start(), Receiver::start());
    let ((_agent, released), server) = (gated(&muster), muster.serve("--allow-webhook 127.0.0.1"));
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    let create = |name: &str, url: &str| {
        server.call(
            "CreateTaskPushNotificationConfig",
            json!({"taskId": id, "id": name, "url": url}),
        )
    };
    assert_eq!(
        create("a", &kept_url),
        json!({"id": "a", "taskId": id, "url": kept_url})
    );
    (1..10).for_each(|number| drop(create(&format!("b{number}"), &deleted_url)));
    assert!(
        create("c", &kept_url)["message"]
            .as_str()
            .unwrap()
            .contains("limit of 10")
    );
    let page = |token: &Value| {
        server.call(
            "ListTaskPushNotificationConfigs",
            json!({"taskId": id, "pageSize": 8, "pageToken": token}),
        )
    };
    let second = page(&page(&Value::Null)["nextPageToken"]);
    assert_eq!(
        (column(&second["configs"], "id"), &second["nextPageToken"]),
        (json!(["b8", "b9"]), &json!(""))
    );

    until(|| deleted.taken.lock().unwrap().len() == 9);
    for name in (1..10)
        .chain([1])
        .map(|number| json!({"taskId": id, "id": format!("b{number}")}))
    {
        assert_eq!(
            server.call("DeleteTaskPushNotificationConfig", name.clone()),
            json!({})
        );
        assert_eq!(
            server.call("GetTaskPushNotificationConfig", name)["code"],
            -32001
        );
    }
    released.store(5, SeqCst);
    until(|| kept.has_the_end());
    assert_eq!(deleted.taken.lock().unwrap().len(), 9);
}

#[test]
fn a_webhook_on_this_machine_is_dialled_only_while_it_is_allowed_and_a_redirect_never() {
    let (muster, (receiver, url)) = (Muster::new(), Receiver::start());
    let (_agent, by_name) = (gated(&muster), url.replace("127.0.0.1", "localhost"));
    let server = muster.serve("");
    for url in [
        &url,
        &by_name,
        &url.replace("127.0.0.1", "2130706433"),
        &url.replace("127.0.0.1", "[::ffff:127.0.0.1]"),
    ] {
        assert!(
            send_with(&server, json!({"url": url}))["message"]
                .as_str()
                .unwrap()
                .contains("has not allowed"),
            "{url}"
        );
    }
    assert_eq!(server.call("ListTasks", json!({}))["totalSize"], 0);
    drop(server);

    receiver.is_down.store(true, SeqCst);
    let server = muster.serve("--allow-webhook localhost");
    let id = send_with(&server, json!({"url": format!("{by_name}/moved")}))["task"]["id"].take();
    receiver.is_down.store(false, SeqCst);
    until(|| receiver.refused.load(SeqCst) >= 2);
    server.call(
        "CreateTaskPushNotificationConfig",
        json!({"taskId": id, "url": by_name, "id": "direct"}),
    );
    until(|| receiver.events().len() == 1);
    drop(server);

    // The name was let in, and what it leads to is now refused when it is dialled.
    let server = muster.serve("");
    server.call("CancelTask", json!({"id": id}));
    until(|| {
        muster.sql("SELECT count(*) FROM webhooks WHERE id = 'direct' AND failures > 0") == "1"
    });
    assert!(
        receiver
            .events()
            .iter()
            .all(|event| event.get("task").is_some())
    );
    server.process.signal("TERM");
    server
        .process
        .finish()
        .stderr_has("its name leads to a private");
}

/// A server whose public URL is not its own, so that the test can stand in between.
fn serving_children(muster: &Muster, agent: &Mock) -> Server {
    muster.add_agent("a", &agent.url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: ['0', '1'] } }",
    );
    muster.serve("--public-url https://muster.example/")
}

#[test]
fn a_childs_push_needs_its_own_token_and_only_prompts_a_read() {
    let is_done = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&is_done);
    let (muster, agent) = (
        Muster::new(),
        Mock::with_card(PUSHES.parse().unwrap(), move |call| {
            reply(
                call,
                if seen.load(SeqCst) {
                    done(call.subject(), json!("true"))
                } else {
                    task(call.subject(), "WORKING")
                },
            )
        }),
    );
    let server = serving_children(&muster, &agent);
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    muster.task_once(acknowledged(2));
    let (sends, webhook) = (agent.calls("Send"), |call: &Call| {
        call.params["configuration"]["taskPushNotificationConfig"].clone()
    });
    let [own, other] = [&sends[0], &sends[1]].map(webhook);
    let push = |server: &Server, name, token: String| {
        let url = own["url"]
            .as_str()
            .unwrap()
            .replace("https://muster.example", &server.url);
        post(
            &url,
            &[(name, &token)],
            json!({"task": done(sends[0].subject(), json!("forged"))}).to_string(),
        )
        .0
    };
    let token = |webhook: &Value| webhook["token"].as_str().unwrap().to_owned();
    assert_eq!(
        push(&server, "x-a2a-notification-token", token(&other)),
        401
    );
    drop(server);

    // Polls alone would take several minutes for so many reads.
    let server = muster.serve("--public-url https://muster.example/");
    let (reads, began) = (
        || {
            agent
                .calls("GetTask")
                .iter()
                .filter(|call| call.subject() == sends[0].subject())
                .count()
        },
        AtomicUsize::new(0),
    );
    until(|| {
        if reads() > began.load(SeqCst) {
            began.store(reads(), SeqCst);
            assert_eq!(
                push(&server, "authorization", format!("Bearer {}", token(&own))),
                204
            );
        }
        reads() > 100
    });
    is_done.store(true, SeqCst);
    assert_eq!(push(&server, "x-a2a-notification-token", token(&own)), 204);
    until(|| muster.show(&id)["result"] == json!({"s": ["true", "true"]}));
}

#[test]
fn a_child_that_refuses_the_webhook_is_sent_the_message_without_one() {
    let (muster, agent) = (
        Muster::new(),
        Mock::with_card(
            PUSHES.parse().unwrap(),
            |call| match call.params["configuration"].get("taskPushNotificationConfig") {
                Some(_) => refuse(-32602, "Invalid push notification URL"),
                None => reply(call, done("t", json!(1))),
            },
        ),
    );
    let task =
        serving_children(&muster, &agent).call("SendMessage", message("m", json!({})))["task"]
            .take();
    assert_eq!(
        column(&muster.show(&task["id"])["children"], "attempts"),
        json!([1, 1])
    );
    assert_eq!(
        task["artifacts"][0]["parts"][0]["data"],
        json!({"s": [1, 1]})
    );
}

#[test]
fn a_refusal_that_only_quotes_the_request_turns_nothing_off_and_leaks_no_token() {
    let agent = Mock::with_card(PUSHES.parse().unwrap(), |call| match call.subject() {
        "wrong" => refuse(-32602, &format!("cannot read {}", call.params)),
        _ => reply(call, done("t", json!(1))),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let _server = muster.serve("--public-url https://muster.example");
    muster.run("run --agent a --text wrong").exits(1);
    muster.run("run --agent a --text right").exits(0);
    let (sends, token) = (
        agent.calls("Send"),
        "/configuration/taskPushNotificationConfig/token",
    );
    let last = &sends.last().unwrap().params;
    assert!(
        last.pointer(token).is_some() && last["message"]["contextId"].is_string(),
        "{last}"
    );
    let export = muster.run("ledger export").stdout;
    assert!(
        export.contains("[redacted]")
            && !export.contains(sends[0].params.pointer(token).unwrap().as_str().unwrap())
    );
}

#[test]
fn an_event_that_is_never_taken_does_not_keep_the_later_ones_back_and_0_3_gets_whole_tasks() {
    let (muster, (receiver, url)) = (Muster::new(), Receiver::start());
    let ((_agent, released), server) = (
        gated(&muster),
        muster.serve("--allow-webhook 127.0.0.1 --allow-protocol 0.3"),
    );
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    let old = |method, params| {
        post(
            &format!("{}/a2a", server.url),
            &[("a2a-version", "0.3")],
            envelope(method, params),
        )
        .1
    };
    receiver.is_down.store(true, SeqCst);
    old(
        "tasks/pushNotificationConfig/set",
        json!({"taskId": id, "pushNotificationConfig": {"url": url}}),
    );
    assert!(old("tasks/pushNotificationConfig/get", json!({"id": id})).contains(&url));

    // This stands in for a day of tries.
    until(|| {
        muster
            .sql("UPDATE webhooks SET failures = 37, due = 0 WHERE last IS NULL RETURNING key")
            .is_empty()
    });
    receiver.is_down.store(false, SeqCst);
    released.store(5, SeqCst);
    until(|| {
        receiver
            .events()
            .last()
            .is_some_and(|task| task["kind"] == "task" && task["status"]["state"] == "completed")
    });
    assert_eq!(
        receiver.taken.lock().unwrap()[0].0["content-type"],
        "application/json"
    );
}
