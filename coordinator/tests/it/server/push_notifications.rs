//! Push notifications: to callers' webhooks, and from children.

use crate::server::streams::add_five_held_children;
use crate::support::harness::*;
use crate::support::mock::*;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use axum::routing::post as on_post;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// A notification that a [`WebhookReceiver`] accepted.
#[derive(Clone)]
struct Notification {
    headers: HeaderMap,
    event: Value,
}

/// A caller's webhook. It listens at `/`, and `/moved` redirects there.
#[derive(Default)]
pub(crate) struct WebhookReceiver {
    /// While this is set, `/` answers 500.
    is_down: AtomicBool,
    /// How many requests got a 500 or a redirect.
    refused: AtomicUsize,
    accepted: Mutex<Vec<Notification>>,
}

impl WebhookReceiver {
    /// Starts a receiver, and returns it with its URL.
    pub(crate) fn start() -> (Arc<Self>, String) {
        let receiver = Arc::<Self>::default();
        let at_root = Arc::clone(&receiver);
        let receive = async move |headers: HeaderMap, body: String| {
            if at_root.is_down.load(SeqCst) {
                at_root.refused.fetch_add(1, SeqCst);
                return StatusCode::INTERNAL_SERVER_ERROR;
            }
            let event = body.parse().unwrap();
            at_root
                .accepted
                .lock()
                .unwrap()
                .push(Notification { headers, event });
            StatusCode::OK
        };
        let at_moved = Arc::clone(&receiver);
        let redirect = async move || {
            at_moved.refused.fetch_add(1, SeqCst);
            Redirect::temporary("/")
        };
        let router = axum::Router::new()
            .route("/", on_post(receive))
            .route("/moved", on_post(redirect));
        (receiver, spawn_http_server(|_| router))
    }

    /// Every notification that it has accepted, repeats included.
    fn notifications(&self) -> Vec<Notification> {
        self.accepted.lock().unwrap().clone()
    }

    /// The events that it has accepted. Delivery is at least once, so an event that comes twice in
    /// a row counts once.
    pub(crate) fn events(&self) -> Vec<Value> {
        let mut notifications = self.notifications();
        notifications.dedup_by_key(|notification| notification.headers["muster-event-id"].clone());
        notifications
            .into_iter()
            .map(|notification| notification.event)
            .collect()
    }

    /// Whether the latest event says that the task has completed.
    pub(crate) fn has_seen_completion(&self) -> bool {
        self.events()
            .last()
            .is_some_and(|last| last["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED")
    }
}

/// Sends the message `m` with a webhook, and returns the response without waiting for the task.
pub(crate) fn send_with_webhook(server: &Server, webhook: Value) -> Value {
    let mut params = without_waiting(message("m", json!({})));
    params["configuration"]["taskPushNotificationConfig"] = webhook;
    server.call("SendMessage", params)
}

/// The change to a mock's card by which it offers push notifications.
fn offers_pushes() -> Value {
    json!({"capabilities": {"pushNotifications": true}})
}

#[test]
fn a_webhook_gets_every_update_in_order_through_an_outage_and_a_crash() {
    let muster = Muster::new();
    let (receiver, url) = WebhookReceiver::start();
    let (_agent, released) = add_five_held_children(&muster);
    let server = muster.serve("--allow-webhook 127.0.0.0/8");
    let webhook = json!({
        "url": url,
        "token": "canary-token",
        "authentication": {"scheme": "Basic", "credentials": "canary-key"},
    });
    let id = send_with_webhook(&server, webhook.clone())["task"]["id"].take();
    // Sending the message again adds neither a task nor a webhook.
    assert_eq!(send_with_webhook(&server, webhook)["task"]["id"], id);
    released.store(1, SeqCst);
    wait_until(|| receiver.events().len() == 2);
    receiver.is_down.store(true, SeqCst);
    released.store(5, SeqCst);
    wait_until(|| {
        muster.show_task(&id)["state"] == "completed" && receiver.refused.load(SeqCst) >= 2
    });
    drop(server);

    receiver.is_down.store(false, SeqCst);
    let server = muster.serve("--allow-webhook 127.0.0.0/8");
    wait_until(|| receiver.has_seen_completion());
    let events = receiver.events();
    let first_headers = receiver.notifications().remove(0).headers;

    // After its first event, the webhook got just what a stream that resumes from there gets.
    let path = format!("/a2a/tasks/{}:subscribe", id.as_str().unwrap());
    let first_id = first_headers["muster-event-id"].to_str().unwrap();
    let (_, replay) = server.get(
        &path,
        &[("a2a-version", "1.0"), ("last-event-id", first_id)],
    );
    let streamed: Vec<Value> = replay
        .lines()
        .filter_map(|line| line.strip_prefix("data: ")?.parse().ok())
        .collect();
    assert_eq!(events[0]["task"]["id"], id);
    assert_eq!(events[1..], streamed);
    assert_eq!(streamed.len(), 7);
    assert_eq!(first_headers["authorization"], "Basic canary-key");
    assert_eq!(first_headers["x-a2a-notification-token"], "canary-token");
    assert_eq!(first_headers["content-type"], "application/a2a+json");

    // The webhook's secrets are never shown, and are deleted once nothing is left to send.
    let listed = server.call("ListTaskPushNotificationConfigs", json!({"taskId": id}));
    assert_eq!(
        column(&listed["configs"], "authentication"),
        json!([{"scheme": "Basic"}])
    );
    assert!(!listed.to_string().contains("canary"));
    assert!(!muster.run("ledger export").stdout.contains("canary"));
    wait_until(|| muster.sql("SELECT count(secret) FROM webhooks") == "0");
}

#[test]
fn webhooks_are_added_paged_and_deleted_and_a_deleted_one_hears_no_more() {
    let muster = Muster::new();
    let (kept, kept_url) = WebhookReceiver::start();
    let (deleted, deleted_url) = WebhookReceiver::start();
    let (_agent, released) = add_five_held_children(&muster);
    let server = muster.serve("--allow-webhook 127.0.0.1");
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
    for number in 1..10 {
        create(&format!("b{number}"), &deleted_url);
    }
    let eleventh = create("c", &kept_url);
    assert!(
        eleventh["message"]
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
    let first_page = page(&Value::Null);
    let second_page = page(&first_page["nextPageToken"]);
    assert_eq!(column(&second_page["configs"], "id"), json!(["b8", "b9"]));
    assert_eq!(second_page["nextPageToken"], "");

    wait_until(|| deleted.notifications().len() == 9);
    // `b1` is deleted twice, which is not an error.
    for number in (1..10).chain([1]) {
        let name = json!({"taskId": id, "id": format!("b{number}")});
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
    wait_until(|| kept.has_seen_completion());
    assert_eq!(deleted.notifications().len(), 9);
}

#[test]
fn a_webhook_on_this_machine_is_dialled_only_while_it_is_allowed_and_a_redirect_never() {
    let muster = Muster::new();
    let (receiver, url) = WebhookReceiver::start();
    let _agent = add_five_held_children(&muster);
    let localhost_url = url.replace("127.0.0.1", "localhost");
    let server = muster.serve("");
    for url in [
        &url,
        &localhost_url,
        &url.replace("127.0.0.1", "2130706433"),
        &url.replace("127.0.0.1", "[::ffff:127.0.0.1]"),
    ] {
        let refusal = send_with_webhook(&server, json!({"url": url}));
        let reason = refusal["message"].as_str().unwrap();
        assert!(reason.contains("has not allowed"), "{url}");
    }
    assert_eq!(server.call("ListTasks", json!({}))["totalSize"], 0);
    drop(server);

    // The server tries `/moved` again and again, and never follows its redirect.
    receiver.is_down.store(true, SeqCst);
    let server = muster.serve("--allow-webhook localhost");
    let id =
        send_with_webhook(&server, json!({"url": format!("{localhost_url}/moved")}))["task"]["id"]
            .take();
    receiver.is_down.store(false, SeqCst);
    wait_until(|| receiver.refused.load(SeqCst) >= 2);
    server.call(
        "CreateTaskPushNotificationConfig",
        json!({"taskId": id, "url": localhost_url, "id": "direct"}),
    );
    wait_until(|| receiver.events().len() == 1);
    drop(server);

    // The webhook was accepted earlier. Without the flag, its address is refused at delivery.
    let server = muster.serve("");
    server.call("CancelTask", json!({"id": id}));
    let latest_has_failed = "SELECT count(*) FROM webhooks \
                             WHERE key = (SELECT max(key) FROM webhooks) AND failures > 0";
    wait_until(|| muster.sql(latest_has_failed) == "1");
    // The receiver has only the opening event, and never heard of the cancel.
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

/// Serves a plan of two children, who are told to push to a public URL that is not the server's.
/// So no push arrives unless the test makes it.
fn serve_with_public_url(muster: &Muster, agent: &Mock) -> Server {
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
    let seen_by_agent = Arc::clone(&is_done);
    let muster = Muster::new();
    let agent = Mock::with_card(offers_pushes(), move |call| {
        if seen_by_agent.load(SeqCst) {
            reply(call, completed_task(call.subject(), json!("true")))
        } else {
            reply(call, task(call.subject(), "WORKING"))
        }
    });
    let server = serve_with_public_url(&muster, &agent);
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    muster.wait_for_newest_task(has_remote_tasks(2));
    let sends = agent.calls("Send");
    let remote_id = sends[0].subject();
    let own_webhook = &sends[0].params["configuration"]["taskPushNotificationConfig"];
    let other_webhook = &sends[1].params["configuration"]["taskPushNotificationConfig"];
    let own_token = own_webhook["token"].as_str().unwrap();
    let other_token = other_webhook["token"].as_str().unwrap();
    // Pushes a result that the agent never gave to the first child's URL, and returns the status.
    let push = |server: &Server, header: &str, value: &str| {
        let public_url = own_webhook["url"].as_str().unwrap();
        let url = public_url.replace("https://muster.example", &server.url);
        let forged = json!({"task": completed_task(remote_id, json!("forged"))});
        let (status, _) = post(&url, &[(header, value)], forged.to_string());
        status
    };
    assert_eq!(push(&server, "x-a2a-notification-token", other_token), 401);
    drop(server);

    // Push after each read, until there have been 100. Polls alone would take several minutes.
    let server = muster.serve("--public-url https://muster.example/");
    let reads = || {
        let calls = agent.calls("GetTask");
        calls
            .iter()
            .filter(|call| call.subject() == remote_id)
            .count()
    };
    let bearer = format!("Bearer {own_token}");
    let mut reads_at_last_push = 0;
    wait_until(|| {
        if reads() > reads_at_last_push {
            reads_at_last_push = reads();
            assert_eq!(push(&server, "authorization", &bearer), 204);
        }
        reads() > 100
    });
    is_done.store(true, SeqCst);
    assert_eq!(push(&server, "x-a2a-notification-token", own_token), 204);
    wait_until(|| muster.show_task(&id)["result"] == json!({"s": ["true", "true"]}));
}

#[test]
fn a_child_that_refuses_the_webhook_is_sent_the_message_without_one() {
    let muster = Muster::new();
    let agent = Mock::with_card(offers_pushes(), |call| {
        match call.params["configuration"].get("taskPushNotificationConfig") {
            Some(_) => refuse(-32602, "Invalid push notification URL"),
            None => reply(call, completed_task("t", json!(1))),
        }
    });
    let task = serve_with_public_url(&muster, &agent).call("SendMessage", message("m", json!({})))
        ["task"]
        .take();
    assert_eq!(
        column(&muster.show_task(&task["id"])["children"], "attempts"),
        json!([1, 1])
    );
    assert_eq!(
        task["artifacts"][0]["parts"][0]["data"],
        json!({"s": [1, 1]})
    );
}

#[test]
fn a_refusal_that_only_quotes_the_request_turns_nothing_off_and_leaks_no_token() {
    let agent = Mock::with_card(offers_pushes(), |call| match call.subject() {
        "wrong" => refuse(-32602, &format!("cannot read {}", call.params)),
        _ => reply(call, completed_task("t", json!(1))),
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let _server = muster.serve("--public-url https://muster.example");
    muster.run("run --agent a --text wrong").exits(1);
    muster.run("run --agent a --text right").exits(0);
    let sends = agent.calls("Send");
    let token_pointer = "/configuration/taskPushNotificationConfig/token";
    // The refusal quoted the webhook and the context id, but the next message still has both.
    let last = &sends.last().unwrap().params;
    assert!(last.pointer(token_pointer).is_some(), "{last}");
    assert!(last["message"]["contextId"].is_string(), "{last}");
    let export = muster.run("ledger export").stdout;
    let quoted_token = sends[0].params.pointer(token_pointer).unwrap();
    assert!(export.contains("[redacted]"));
    assert!(!export.contains(quoted_token.as_str().unwrap()));
}

#[test]
fn an_event_that_is_never_taken_does_not_keep_the_later_ones_back_and_0_3_gets_whole_tasks() {
    let muster = Muster::new();
    let (receiver, url) = WebhookReceiver::start();
    let (_agent, released) = add_five_held_children(&muster);
    let server = muster.serve("--allow-webhook 127.0.0.1 --allow-protocol 0.3");
    let id =
        server.call("SendMessage", without_waiting(message("m", json!({}))))["task"]["id"].take();
    let call_in_v03 = |method, params| {
        let url = format!("{}/a2a", server.url);
        let (_, body) = post(&url, &[("a2a-version", "0.3")], rpc_request(method, params));
        body
    };
    receiver.is_down.store(true, SeqCst);
    call_in_v03(
        "tasks/pushNotificationConfig/set",
        json!({"taskId": id, "pushNotificationConfig": {"url": url}}),
    );
    assert!(call_in_v03("tasks/pushNotificationConfig/get", json!({"id": id})).contains(&url));

    // This stands in for a day of failed tries. It is repeated until the server gives up on the
    // first event, which sets `last`.
    let skip_to_last_try =
        "UPDATE webhooks SET failures = 37, due = 0 WHERE last IS NULL RETURNING key";
    wait_until(|| muster.sql(skip_to_last_try).is_empty());
    receiver.is_down.store(false, SeqCst);
    released.store(5, SeqCst);
    wait_until(|| {
        receiver
            .events()
            .last()
            .is_some_and(|task| task["kind"] == "task" && task["status"]["state"] == "completed")
    });
    assert_eq!(
        receiver.notifications()[0].headers["content-type"],
        "application/json"
    );
}
