//! Notifications, to a receiver on loopback.

use a2a_server::{Handler, Host, Job, Webhooks};
use a2a_types::{Message, Part, SendMessageRequest, TaskPushNotificationConfig};
use axum::http::StatusCode;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use tokio::sync::mpsc;

/// It fails every other request. Gives its port, and what it takes.
async fn receiver() -> (u16, mpsc::UnboundedReceiver<Value>) {
    let (listener, (tell, taken)) = (
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
        mpsc::unbounded_channel(),
    );
    let (port, count) = (
        listener.local_addr().unwrap().port(),
        Arc::new(AtomicUsize::new(0)),
    );
    let take = async move |body: String| match count.fetch_add(1, SeqCst) % 2 {
        0 => StatusCode::BAD_GATEWAY,
        _ => tell
            .send(body.parse().unwrap())
            .map(|()| StatusCode::OK)
            .unwrap(),
    };
    tokio::spawn(a2a_server::serve(
        listener,
        axum::Router::new().fallback(take),
        std::future::pending(),
    ));
    (port, taken)
}

fn config(json: Value) -> TaskPushNotificationConfig {
    serde_json::from_value(json).unwrap()
}

#[tokio::test]
async fn the_host_posts_each_event_in_order_and_tries_again() {
    let (port, mut taken) = receiver().await;
    let host = Host::new(async |_: Job| Ok(vec![Part::text("done")]))
        .with_webhooks(Webhooks::allowing(vec!["127.0.0.1".parse().unwrap()]));
    let mut request = SendMessageRequest::from(Message::user(vec![Part::text("go")]));
    request.configuration.task_push_notification_config =
        Some(config(json!({"url": format!("http://localhost:{port}")})).into());
    host.send_message(request).await.unwrap();
    for kind in ["task", "statusUpdate", "artifactUpdate", "statusUpdate"] {
        assert!(taken.recv().await.unwrap().get(kind).is_some(), "{kind}");
    }
}

#[tokio::test]
async fn the_guard_stands_at_the_dialling_whatever_was_admitted() {
    let (port, _taken) = receiver().await;
    for host in ["127.0.0.1", "localhost"] {
        let refusal = Webhooks::default()
            .post(
                &config(json!({"url": format!("http://{host}:{port}")})),
                a2a_types::ProtocolVersion::V1_0,
                1,
                "{}".into(),
            )
            .await;
        assert!(refusal.unwrap_err().contains("has not allowed"), "{host}");
    }
}

#[test]
fn a_webhook_that_could_not_be_posted_to_is_refused_by_its_field() {
    let url = "https://hooks.example";
    for (webhook, field) in [
        (json!({}), "url"),
        (json!({"url": "file:///notes"}), "url"),
        (json!({"url": "https://me:secret@hooks.example"}), "url"),
        (json!({"url": url, "token": "two\r\nlines"}), "token"),
        (
            json!({"url": url, "authentication": {"credentials": "secret"}}),
            "authentication.scheme",
        ),
        (json!({"url": url, "id": "x".repeat(257)}), "id"),
    ] {
        let refusal = Webhooks::default()
            .admit(config(webhook))
            .unwrap_err()
            .message;
        assert!(
            refusal.starts_with(&format!("{field}: ")) && !refusal.contains("secret"),
            "{refusal}"
        );
    }
}
