//! HTTP+JSON, streams and the card, through the router alone.

use a2a_server::{Host, Job};
use a2a_types::Part;
use agent_card::{AgentCard, Extension};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::Response;
use futures::StreamExt;
use serde_json::{Value, json};
use tower::ServiceExt;

fn json_rpc_card() -> AgentCard {
    let mut card = AgentCard::new("Test", "Tests", "1.0.0", "http://agent.example/a2a");
    card.capabilities.extensions.push(Extension {
        uri: "urn:known".into(),
        ..Extension::default()
    });
    card
}

/// An agent that echoes its message, except that `wait` starts a task that never ends.
fn agent_with_card(card: &AgentCard) -> Router {
    let host = Host::new(async |job: Job| match &*job.message().text() {
        "wait" => std::future::pending().await,
        text => Ok(vec![Part::text(text)]),
    });
    a2a_server::router(card, host)
}

fn agent_on_all_bindings() -> Router {
    agent_with_card(&json_rpc_card().on_all_bindings(None))
}

fn agent_on_json_rpc_only() -> Router {
    agent_with_card(&json_rpc_card())
}

/// `route` is a verb and a path, such as `GET /a2a/tasks`. `headers` override the defaults.
async fn request(
    agent: &Router,
    route: &str,
    headers: &[(&'static str, &str)],
    body: &str,
) -> Response {
    let (verb, path) = route.split_once(' ').unwrap();
    let mut request = Request::builder()
        .method(verb)
        .uri(path)
        .header("a2a-version", "1.0")
        .header("content-type", "application/a2a+json")
        .body(Body::from(body.to_owned()))
        .unwrap();
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    agent.clone().oneshot(request).await.unwrap()
}

async fn body_text(response: Response) -> String {
    let bytes = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    String::from_utf8(bytes.into()).unwrap()
}

/// Sends a message, and returns its task's id.
async fn start_task(agent: &Router, text: &str) -> String {
    let body = json!({
        "message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}]},
        "configuration": {"returnImmediately": text == "wait"},
    });
    let route = "POST /a2a/a-tenant/message:send";
    let response = request(agent, route, &[], &body.to_string()).await;
    let reply: Value = body_text(response).await.parse().unwrap();
    reply["task"]["id"].as_str().unwrap().into()
}

#[tokio::test]
async fn each_wrong_request_gets_its_status_and_its_cause() {
    let agent = agent_on_all_bindings();
    for (route, body, status, expected_text) in [
        ("GET /a2a/tasks/none", "", 404, "TASK_NOT_FOUND"),
        ("GET /a2a/nothing/at/all", "", 404, "no route"),
        ("DELETE /a2a/tasks/none", "", 405, "takes GET"),
        ("GET /a2a", "", 405, "only POST"),
        ("GET /a2a/tasks?pageSize=many", "", 400, "pageSize"),
        ("GET /a2a/tasks?status=done", "", 400, "TASK_STATE_WORKING"),
        (
            "GET /a2a/tasks?includeArtifacts=true&contextId=",
            "",
            200,
            "nextPageToken",
        ),
        ("GET /a2a/tasks?A2A-Version=0.3", "", 400, "disagree"),
        ("POST /a2a/message:send", "[]", 400, "not a JSON object"),
        (
            "POST /a2a/message:send",
            "\u{feff}{\"message\": {}}\r\n",
            400,
            "message.messageId",
        ),
        (
            "GET /a2a/tasks/none/pushNotificationConfigs",
            "",
            400,
            "PUSH_NOTIFICATION_NOT_SUPPORTED",
        ),
        ("POST /lf.a2a.v1.A2AService/GetTask", "{}", 415, "only gRPC"),
    ] {
        let response = request(&agent, route, &[], body).await;
        let actual_status = response.status();
        let text = body_text(response).await;
        assert_eq!(actual_status, status, "{route}: {text}");
        assert!(text.contains(expected_text), "{route}: {text}");
    }

    let plain_text = [("content-type", "text/plain")];
    let response = request(&agent, "POST /a2a/message:send", &plain_text, "{}").await;
    assert!(body_text(response).await.contains("CONTENT_TYPE"));

    let response = request(&agent_on_json_rpc_only(), "GET /a2a/tasks", &[], "").await;
    assert!(
        body_text(response)
            .await
            .contains("does not offer this binding")
    );
}

#[tokio::test]
async fn a_reply_has_the_type_that_was_asked_for_and_names_the_active_extensions() {
    for (accept, expected) in [
        ("*/*", "application/a2a+json"),
        ("application/json", "application/json"),
    ] {
        let headers = [
            ("accept", accept),
            ("a2a-extensions", "urn:other, urn:known"),
        ];
        let response = request(&agent_on_all_bindings(), "GET /a2a/tasks", &headers, "").await;
        assert_eq!(response.headers()["content-type"], expected);
        assert_eq!(response.headers()["a2a-extensions"], "urn:known");
    }
}

#[tokio::test]
async fn an_unchanged_card_is_not_sent_again() {
    let route = "GET /.well-known/agent-card.json";
    let first = request(&agent_on_all_bindings(), route, &[], "").await;
    let etag = first.headers()["etag"].to_str().unwrap();

    let etags = format!("\"old\", W/{etag}");
    let headers = [("if-none-match", etags.as_str())];
    let unchanged = request(&agent_on_all_bindings(), route, &headers, "").await;
    assert_eq!(unchanged.status(), 304);

    let headers = [("if-none-match", etag)];
    let changed = request(&agent_on_json_rpc_only(), route, &headers, "").await;
    assert_eq!(changed.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn an_idle_subscription_by_either_verb_is_kept_alive() {
    let agent = agent_on_all_bindings();
    let id = start_task(&agent, "wait").await;
    for verb in ["GET", "POST"] {
        let route = format!("{verb} /a2a/tasks/{id}:subscribe");
        let response = request(&agent, &route, &[], "").await;
        let stream = response.into_body().into_data_stream();

        let started = tokio::time::Instant::now();
        let chunks: Vec<_> = stream.take(4).map(Result::unwrap).collect().await;
        assert!(chunks[0].starts_with(b"id: "));
        // A keep-alive is an SSE comment.
        assert!(chunks[3].starts_with(b":"));
        // The clock is virtual. Three keep-alives may be due by now, at 2 s each.
        assert!(started.elapsed().as_secs() <= 6);
    }
}

#[tokio::test]
async fn the_host_replays_from_the_last_event_id() {
    let agent = agent_on_all_bindings();
    let route = format!(
        "GET /a2a/tasks/{}:subscribe",
        start_task(&agent, "done").await
    );
    let resume_after = async |id| {
        let response = request(&agent, &route, &[("last-event-id", id)], "").await;
        body_text(response).await
    };

    let replay = resume_after("1").await;
    let ids: Vec<_> = replay
        .lines()
        .filter(|line| line.starts_with("id"))
        .collect();
    assert_eq!(ids, ["id: 2", "id: 3"]);
    assert!(resume_after("3").await.contains("has ended"));
    assert!(resume_after("4").await.contains("Last-Event-ID"));
}
