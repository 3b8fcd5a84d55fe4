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

fn agent(on_all_bindings: bool) -> Router {
    let mut card = AgentCard::new("Test", "Tests", "1.0.0", "http://agent.example/a2a");
    card.capabilities.extensions.push(Extension {
        uri: "urn:known".into(),
        ..Extension::default()
    });
    let host = Host::new(async |job: Job| match &*job.message().text() {
        "wait" => std::future::pending().await,
        text => Ok(vec![Part::text(text)]),
    });
    a2a_server::router(
        &if on_all_bindings {
            card.on_all_bindings(None)
        } else {
            card
        },
        host,
    )
}

async fn ask(
    agent: &Router,
    route: &str,
    headers: &[(&'static str, &str)],
    body: &str,
) -> Response {
    let (verb, path) = route.split_once(' ').unwrap();
    let mut request = Request::builder()
        .method(verb)
        .uri(path)
        .body(Body::from(body.to_owned()))
        .unwrap();
    let usual = [
        ("a2a-version", "1.0"),
        ("content-type", "application/a2a+json"),
    ];
    usual.iter().chain(headers).for_each(|(name, value)| {
        drop(request.headers_mut().insert(*name, value.parse().unwrap()))
    });
    agent.clone().oneshot(request).await.unwrap()
}

async fn text(response: Response) -> String {
    String::from_utf8(
        to_bytes(response.into_body(), usize::MAX)
            .await
            .unwrap()
            .into(),
    )
    .unwrap()
}

async fn start(agent: &Router, words: &str) -> String {
    let message = json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": words}]});
    let body = json!({"message": message, "configuration": {"returnImmediately": words == "wait"}})
        .to_string();
    let reply: Value = text(ask(agent, "POST /a2a/a-tenant/message:send", &[], &body).await)
        .await
        .parse()
        .unwrap();
    reply["task"]["id"].as_str().unwrap().into()
}

#[tokio::test]
async fn each_wrong_request_gets_its_status_and_its_cause() {
    let all = agent(true);
    for (route, body, status, words) in [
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
        let response = ask(&all, route, &[], body).await;
        let found = (response.status().as_u16(), text(response).await);
        assert!(
            found.0 == status && found.1.contains(words),
            "{route}: {found:?}"
        );
    }
    assert!(
        text(
            ask(
                &all,
                "POST /a2a/message:send",
                &[("content-type", "text/plain")],
                "{}"
            )
            .await
        )
        .await
        .contains("CONTENT_TYPE")
    );
    assert!(
        text(ask(&agent(false), "GET /a2a/tasks", &[], "").await)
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
        let response = ask(
            &agent(true),
            "GET /a2a/tasks",
            &[
                ("accept", accept),
                ("a2a-extensions", "urn:other, urn:known"),
            ],
            "",
        )
        .await;
        assert_eq!(
            [
                &response.headers()["content-type"],
                &response.headers()["a2a-extensions"]
            ],
            [expected, "urn:known"]
        );
    }
}

#[tokio::test]
async fn an_unchanged_card_is_not_sent_again() {
    let route = "GET /.well-known/agent-card.json";
    let tag = ask(&agent(true), route, &[], "").await.headers()["etag"]
        .to_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        ask(
            &agent(true),
            route,
            &[("if-none-match", &format!("\"old\", W/{tag}"))],
            ""
        )
        .await
        .status(),
        304
    );
    assert_eq!(
        ask(&agent(false), route, &[("if-none-match", &tag)], "")
            .await
            .status(),
        200
    );
}

#[tokio::test(start_paused = true)]
async fn an_idle_subscription_by_either_verb_is_kept_alive() {
    let agent = agent(true);
    let id = start(&agent, "wait").await;
    for verb in ["GET", "POST"] {
        let chunks = ask(
            &agent,
            &format!("{verb} /a2a/tasks/{id}:subscribe"),
            &[],
            "",
        )
        .await
        .into_body()
        .into_data_stream();
        let (began, chunks) = (
            tokio::time::Instant::now(),
            chunks.take(4).map(Result::unwrap).collect::<Vec<_>>().await,
        );
        assert!(
            chunks[0].starts_with(b"id: ")
                && chunks[3].starts_with(b":")
                && began.elapsed().as_secs() <= 30
        );
    }
}

#[tokio::test]
async fn the_host_replays_from_the_last_event_id() {
    let agent = agent(true);
    let route = format!("GET /a2a/tasks/{}:subscribe", start(&agent, "done").await);
    let after = async |id| text(ask(&agent, &route, &[("last-event-id", id)], "").await).await;
    assert_eq!(
        after("1")
            .await
            .lines()
            .filter(|line| line.starts_with("id"))
            .collect::<Vec<_>>(),
        ["id: 2", "id: 3"]
    );
    assert!(after("3").await.contains("has ended") && after("4").await.contains("Last-Event-ID"));
}
