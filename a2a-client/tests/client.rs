//! The client against servers that reply with exactly the bytes given.
#![cfg(test)]

use a2a_client::{Bearer, CallError, Client, Delivery, Http, Url, discover};
use a2a_types::{Message, Part, SendMessageRequest};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use axum::{Router, routing::get};
use futures::StreamExt;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

const TASK: &str =
    r#"{"result":{"task":{"id":"t","status":{"state":"TASK_STATE_WORKING"}}},"error":null}"#;

fn request() -> SendMessageRequest {
    Message::user(vec![Part::text("hello")]).into()
}

/// Answers one request with `reply`, and then repeats `forever`, if it is not empty, until the client leaves.
async fn replying(reply: impl AsRef<[u8]> + Send + 'static, forever: String) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap())
        .parse()
        .unwrap();
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        let mut request = Vec::new();
        while !request.ends_with(b"}") {
            socket.read_buf(&mut request).await.unwrap();
        }
        socket.write_all(reply.as_ref()).await.unwrap();
        while !forever.is_empty() && socket.write_all(forever.as_bytes()).await.is_ok() {}
    });
    Client::new(&Http::default(), url).unwrap()
}

async fn failure(head: &str, body: &str) -> CallError {
    replying(format!("HTTP/1.1 {head}\r\n\r\n{body}"), String::new())
        .await
        .send_message(&request())
        .await
        .unwrap_err()
}

#[tokio::test]
async fn each_failure_says_whether_the_call_may_have_arrived() {
    let error =
        |code| format!(r#"{{"jsonrpc":"2.0","id":1,"error":{{"code":{code},"message":"no"}}}}"#);
    let cases = [
        ("429 X", String::new(), Delivery::NotStarted),
        (
            "503 X\r\nRetry-After: 2",
            String::new(),
            Delivery::NotStarted,
        ),
        ("503 X", String::new(), Delivery::InDoubt),
        ("502 X", error(-32603), Delivery::InDoubt),
        ("200 X\r\nContent-Length: 99", "{".into(), Delivery::InDoubt),
        ("401 X", String::new(), Delivery::Refused),
        (
            "307 X\r\nLocation: /elsewhere",
            String::new(),
            Delivery::Refused,
        ),
        (
            "302 X\r\nLocation: http://127.0.0.1:99999/",
            String::new(),
            Delivery::Refused,
        ),
        ("200 X", error(-32602), Delivery::Refused),
        ("200 X", error(-32603), Delivery::Threw),
        ("500 X", error(-32603), Delivery::Threw),
        ("200 X", "<html>".into(), Delivery::Unreadable),
        (
            "200 X\r\nContent-Length: 16777217",
            String::new(),
            Delivery::Unreadable,
        ),
    ];
    for (head, body, delivery) in cases {
        assert_eq!(
            failure(head, &body).await.delivery(),
            delivery,
            "{head} {body}"
        );
    }
    let CallError::Busy { retry_after, .. } = failure("429 X\r\nRetry-After: 7", "").await else {
        panic!()
    };
    assert_eq!(retry_after, Some(Duration::from_secs(7)));

    // Bound and not listening, so that the port is refused and nobody else can take it.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let client = Client::new(
        &Http::default(),
        format!("http://{}", closed.local_addr().unwrap())
            .parse()
            .unwrap(),
    )
    .unwrap();
    assert_eq!(
        client
            .send_message(&request())
            .await
            .unwrap_err()
            .delivery(),
        Delivery::NotStarted
    );
}

const SSE: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\n\r\n";

#[tokio::test]
async fn a_stream_passes_over_pings_and_gives_an_error_event_as_an_error() {
    let reply =
        format!("{SSE}: ping\r\n\r\ndata: {TASK}\r\n\r\nevent: error\r\ndata: it broke\r\n\r\n");
    let events: Vec<_> = replying(reply, String::new())
        .await
        .send_streaming_message(&request())
        .await
        .unwrap()
        .collect()
        .await;
    let [Ok(first), Err(thrown)] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(
        (first.task_id().unwrap().as_str(), thrown.delivery()),
        ("t", Delivery::Threw)
    );
}

#[tokio::test]
async fn an_endless_event_and_an_endless_stream_are_both_cut_off() {
    let ping = format!("event: ping\ndata: {}\n\n", "x".repeat(1 << 16));
    for (forever, limit) in [("x".repeat(1 << 16), 16 << 20), (ping, 64 << 20)] {
        let mut events = replying(SSE, forever)
            .await
            .send_streaming_message(&request())
            .await
            .unwrap();
        assert!(
            matches!(events.next().await, Some(Err(CallError::TooLarge { limit: found })) if found == limit)
        );
    }
}

#[tokio::test]
async fn discovery_takes_an_origin_a_base_or_the_cards_own_url() {
    let named = |name: &'static str| get(async move || format!(r#"{{"name": "{name}"}}"#));
    let guarded = async |headers: HeaderMap| match headers.get("authorization") {
        Some(value) if value == "Bearer s3" => Ok(r#"{"name": "guarded"}"#),
        _ => Err(StatusCode::UNAUTHORIZED),
    };
    let router = Router::new()
        .route("/.well-known/agent-card.json", named("origin"))
        .route("/team/.well-known/agent-card.json", named("team"))
        .route("/custom", named("custom"))
        .route(
            "/query",
            get(async |uri: axum::http::Uri| format!(r#"{{"name": "{}"}}"#, uri.query().unwrap())),
        )
        .route("/moved.json", get(async || Redirect::temporary("/custom")))
        .route(
            "/away.json",
            get(async || Redirect::temporary("http://127.0.0.2:9/custom")),
        )
        .route("/guarded/.well-known/agent-card.json", get(guarded));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin: Url = format!("http://{}", listener.local_addr().unwrap())
        .parse()
        .unwrap();
    tokio::spawn(a2a_server::serve(listener, router, std::future::pending()));

    let find = async |path: &str, token: &str| {
        let found = discover(
            &Http::default(),
            &origin.join(path).unwrap(),
            Bearer::new(token).as_ref().map(|bearer| bearer as _),
        )
        .await;
        found.map_or_else(|error| error.to_string(), |card| card.text)
    };
    for (path, token, expected) in [
        ("/", "", "\"origin\""),
        ("/team/", "", "\"team\""),
        ("/rpc", "", "\"origin\""),
        ("/custom", "", "\"custom\""),
        ("/query?assistant=7", "", "\"assistant=7\""),
        ("/moved.json", "", "\"custom\""),
        ("/away.json", "", "redirects to another origin"),
        ("/guarded", "", "needs credentials"),
        ("/guarded", "s3", "\"guarded\""),
    ] {
        let found = find(path, token).await;
        assert!(found.contains(expected), "{path}: {found}");
    }
}

#[tokio::test]
async fn a_stream_split_at_any_byte_reads_the_same() {
    let status = r#"{"statusUpdate":{"taskId":"t","status":{"state":3,"message":{"parts":[{"text":"é€😀"}]}}}}"#;
    let body = format!(
        "\u{feff}: hello\r\ndata: {TASK}\r\n\r\nevent: ping\ndata: x\n\nid: 1\rdata: {{\"result\":\r\ndata:{status}}}\n\n"
    );
    // Each HTTP chunk reaches the reader of events by itself.
    let read = async |cuts: Vec<usize>| {
        let mut reply =
            b"HTTP/1.1 200 X\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n".to_vec();
        let edges = [vec![0], cuts, vec![body.len(); 2]].concat();
        for chunk in edges
            .windows(2)
            .map(|edge| &body.as_bytes()[edge[0]..edge[1]])
        {
            reply.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        let events = replying(reply, String::new())
            .await
            .send_streaming_message(&request())
            .await
            .unwrap();
        events.map(Result::unwrap).collect::<Vec<_>>().await
    };
    let whole = read(Vec::new()).await;
    assert_eq!(
        (
            whole.len(),
            whole[1].status().unwrap().message.as_ref().unwrap().text()
        ),
        (2, "é€😀".into())
    );
    for cut in 1..body.len() {
        assert_eq!(read(vec![cut]).await, whole, "cut at {cut}");
    }
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        assert_eq!(
            read((1..body.len()).filter(|_| rng.u64(0..=seed) == 0).collect()).await,
            whole,
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn a_status_in_http_json_or_grpc_says_whether_the_call_may_have_arrived() {
    use a2a_types::{Dialect, Status};
    use axum::response::IntoResponse;
    let retry = serde_json::json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1.5s"});
    for (code, name, details, over_http, over_grpc) in [
        (
            503,
            "UNAVAILABLE",
            vec![],
            Delivery::InDoubt,
            Delivery::InDoubt,
        ),
        (
            503,
            "UNAVAILABLE",
            vec![retry],
            Delivery::NotStarted,
            Delivery::NotStarted,
        ),
        (
            504,
            "DEADLINE_EXCEEDED",
            vec![],
            Delivery::InDoubt,
            Delivery::InDoubt,
        ),
        (
            499,
            "CANCELLED",
            vec![],
            Delivery::InDoubt,
            Delivery::InDoubt,
        ),
        (409, "ABORTED", vec![], Delivery::InDoubt, Delivery::InDoubt),
        (
            429,
            "RESOURCE_EXHAUSTED",
            vec![],
            Delivery::NotStarted,
            Delivery::InDoubt,
        ),
        (
            400,
            "INVALID_ARGUMENT",
            vec![],
            Delivery::Refused,
            Delivery::Refused,
        ),
        (
            501,
            "UNIMPLEMENTED",
            vec![],
            Delivery::Refused,
            Delivery::Refused,
        ),
        (
            403,
            "PERMISSION_DENIED",
            vec![],
            Delivery::Refused,
            Delivery::Refused,
        ),
        (500, "UNKNOWN", vec![], Delivery::Threw, Delivery::Threw),
    ] {
        let status = Status {
            code,
            status: name.into(),
            message: "no".into(),
            details,
        };
        let answer = async move |uri: axum::http::Uri| match uri.path() {
            "/message:send" => (
                StatusCode::from_u16(code).unwrap(),
                serde_json::json!({"error": status}).to_string(),
            )
                .into_response(),
            _ => tonic::Status::from(status).into_http(),
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url: Url = format!("http://{}", listener.local_addr().unwrap())
            .parse()
            .unwrap();
        tokio::spawn(a2a_server::serve(
            listener,
            Router::new().fallback(answer),
            std::future::pending(),
        ));
        for (dialect, delivery) in [(Dialect::HttpJson, over_http), (Dialect::Grpc, over_grpc)] {
            let error = Client::speaking(dialect, &Http::default(), url.clone())
                .unwrap()
                .send_message(&request())
                .await
                .unwrap_err();
            assert_eq!(error.delivery(), delivery, "{dialect:?} {name}: {error}");
        }
    }
}

#[tokio::test]
async fn a_grpc_reply_that_is_cut_short_or_ends_badly_is_in_doubt() {
    use axum::body::{Body, Bytes};
    use hyper::body::Frame;
    let ending = |code: &str, details: &str| {
        let fields = [("grpc-status", code), ("grpc-status-details-bin", details)];
        Some(Ok(Frame::trailers(
            fields
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                .into_iter()
                .collect(),
        )))
    };
    let half = Frame::data(Bytes::from_static(&[0, 0, 0, 0, 9, 1]));
    for frame in [
        Some(Err("cut")),
        Some(Ok(half)),
        None,
        ending("8", ""),
        ending("14", "not base64!"),
    ] {
        let frame = std::sync::Arc::new(std::sync::Mutex::new(frame));
        let answer = async move || {
            (
                [("content-type", "application/grpc")],
                Body::new(http_body_util::StreamBody::new(futures::stream::iter(
                    frame.lock().unwrap().take(),
                ))),
            )
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap())
            .parse()
            .unwrap();
        tokio::spawn(a2a_server::serve(
            listener,
            Router::new().fallback(answer),
            std::future::pending(),
        ));
        let error = Client::speaking(a2a_types::Dialect::Grpc, &Http::default(), url)
            .unwrap()
            .send_message(&request())
            .await
            .unwrap_err();
        assert_eq!(error.delivery(), Delivery::InDoubt, "{error}");
    }
}

#[tokio::test]
async fn a_webhook_is_made_read_listed_and_deleted() {
    let hooks = a2a_server::Webhooks::allowing(vec!["127.0.0.1".parse().unwrap()]);
    let host = a2a_server::Host::new(|_| std::future::pending()).with_webhooks(hooks);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let mut card = agent_card::AgentCard::new("Test", "Tests", "1.0.0", &format!("{origin}/a2a"))
        .on_all_bindings(None);
    card.capabilities.push_notifications = true;
    tokio::spawn(a2a_server::serve(
        listener,
        a2a_server::router(&card, host),
        std::future::pending(),
    ));

    for dialect in [a2a_types::Dialect::JsonRpc, a2a_types::Dialect::HttpJson] {
        let client = Client::speaking(
            dialect,
            &Http::default(),
            format!("{origin}/a2a").parse().unwrap(),
        )
        .unwrap();
        let mut request = request();
        request.configuration.return_immediately = true;
        let a2a_types::SendMessageResponse::Task(task) =
            client.send_message(&request).await.unwrap()
        else {
            panic!("the host makes a task")
        };
        let (task_id, url) = (Some(task.id.clone()), format!("{origin}/hook"));
        let config = a2a_types::TaskPushNotificationConfig {
            task_id,
            url,
            ..Default::default()
        };
        let made = client.create_push_config(&config).await.unwrap();
        let one = a2a_types::PushConfigRequest {
            task_id: task.id.clone(),
            id: made.id.clone().unwrap(),
        };
        let all = a2a_types::ListPushConfigsRequest {
            task_id: task.id,
            page_size: 0,
            page_token: String::new(),
        };
        assert_eq!(client.get_push_config(&one).await.unwrap(), made);
        assert_eq!(
            client.list_push_configs(&all).await.unwrap().configs,
            [made]
        );
        client.delete_push_config(&one).await.unwrap();
        assert_eq!(client.list_push_configs(&all).await.unwrap().configs, []);
    }
}
