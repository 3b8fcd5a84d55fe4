//! The JSON-RPC binding and the in-memory host, over HTTP.
#![cfg(test)]

mod rest;
mod webhooks;

use a2a_server::{Host, Job};
use a2a_types::{Artifact, Part};
use serde_json::{Value, json};

struct Agent(reqwest::Client, String);

impl Agent {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/a2a", listener.local_addr().unwrap());
        let host = Host::new(|job: Job| async move {
            match job.message().text().as_str() {
                "wait" => std::future::pending().await,
                "panic" => panic!("on request"),
                "complete" => job.complete("all done"),
                "reject" => job.reject("not for me"),
                text => text.split(' ').for_each(|word| {
                    job.chunk(Artifact::named("words", vec![Part::text(word)]), false)
                }),
            }
            Ok(Vec::new())
        });
        let card = agent_card::AgentCard::new("Test", "Tests", "1.0.0", &url);
        tokio::spawn(a2a_server::serve(
            listener,
            a2a_server::router(&card, host),
            std::future::pending(),
        ));
        Self(reqwest::Client::builder().no_proxy().build().unwrap(), url)
    }

    async fn post(&self, suffix: &str, version: &str, body: String) -> reqwest::Response {
        let request = self
            .0
            .post(format!("{}{suffix}", self.1))
            .header("content-type", "application/a2a+json");
        request
            .header("a2a-version", version)
            .body(body)
            .send()
            .await
            .unwrap()
    }

    async fn raw(&self, body: &str) -> Value {
        self.post("", "1.0", body.into())
            .await
            .text()
            .await
            .unwrap()
            .parse()
            .unwrap()
    }

    async fn call(&self, method: &str, params: Value) -> Value {
        self.raw(&envelope(method, params)).await
    }

    async fn send(&self, text: &str, context: &str) -> Value {
        self.call("SendMessage", message(text, context)).await["result"]["task"].take()
    }
}

fn envelope(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": -7, "method": method, "params": params}).to_string()
}

fn message(text: &str, context: &str) -> Value {
    json!({"message": {"messageId": "m", "contextId": context, "role": "ROLE_USER", "parts": [{"text": text}]},
           "configuration": {"returnImmediately": text == "wait"}})
}

async fn events(response: reqwest::Response) -> Vec<Value> {
    let text = response.text().await.unwrap();
    text.lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .map(|data| data.parse::<Value>().unwrap()["result"].take())
        .collect()
}

#[tokio::test]
async fn each_wrong_request_gets_the_specified_error() {
    let agent = Agent::start().await;
    let send = |message: Value| envelope("SendMessage", json!({"message": message}));
    let deep = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{{"message":{{"parts":[{{"data":{}{}}}]}}}}}}"#,
        "[".repeat(50_000),
        "]".repeat(50_000)
    );
    let cases = [
        ("{\"jsonrpc\": ".to_owned(), -32700, "not valid JSON"),
        ("[]".into(), -32600, "one JSON object"),
        (
            r#"{"id": 1, "method": "GetTask"}"#.into(),
            -32600,
            "jsonrpc",
        ),
        (
            r#"{"jsonrpc": "2.0", "id": {}, "method": "GetTask"}"#.into(),
            -32600,
            "`id`",
        ),
        (envelope("message/send", json!({})), -32601, "SendMessage"),
        (
            envelope("GetTask", json!(["t"])),
            -32602,
            "params: must be an object",
        ),
        (
            envelope("GetTask", json!({"id": 7})),
            -32602,
            "id: invalid type",
        ),
        (
            envelope("GetTask", json!({"id": "t", "historyLength": -1})),
            -32602,
            "historyLength",
        ),
        (
            envelope("ListTasks", json!({"pageSize": 101})),
            -32602,
            "pageSize",
        ),
        (
            envelope("ListTasks", json!({"pageToken": "nonsense"})),
            -32602,
            "pageToken",
        ),
        (
            send(json!({"messageId": "m", "role": "ROLE_USER", "parts": []})),
            -32602,
            "message.parts",
        ),
        (
            send(json!({"messageId": "m", "role": "user", "parts": [{"text": ""}]})),
            -32602,
            "message.role",
        ),
        (
            send(json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": 1}]})),
            -32602,
            "message.parts[0].text",
        ),
        (deep, -32602, "nests too deeply"),
        (
            send(
                json!({"messageId": "m", "taskId": "t", "role": "ROLE_USER", "parts": [{"text": ""}]}),
            ),
            -32001,
            "no task",
        ),
        (
            envelope("SubscribeToTask", json!({"id": "t"})),
            -32001,
            "no task",
        ),
        (
            envelope("CreateTaskPushNotificationConfig", json!({})),
            -32003,
            "push",
        ),
        (
            envelope("GetExtendedAgentCard", json!({})),
            -32004,
            "extended",
        ),
    ];
    for (body, code, words) in cases {
        let error = &agent.raw(&body).await["error"];
        assert!(
            error["code"] == code && error["message"].as_str().unwrap().contains(words),
            "{body:.200} gave {error}"
        );
    }
    let reply = agent.call("GetTask", json!({"id": "t"})).await;
    assert_eq!(
        (&reply["id"], &reply["error"]["data"][0]["reason"]),
        (&json!(-7), &json!("TASK_NOT_FOUND"))
    );
}

#[tokio::test]
async fn the_version_comes_from_the_header_or_the_query() {
    let agent = Agent::start().await;
    for (suffix, header, refused) in [
        ("/", "1.0", false),
        ("", "1.0.1", false),
        ("?A2A-Version=1.0", "", false),
        ("", "", true),
        ("", "0.3", true),
        ("?A2A-Version=0.3", "1.0", true),
    ] {
        let reply = agent
            .post(suffix, header, envelope("ListTasks", json!({})))
            .await
            .text()
            .await
            .unwrap();
        assert_eq!(
            reply.contains("-32009"),
            refused,
            "{suffix} {header}: {reply}"
        );
    }
}

#[tokio::test]
async fn a_stream_opens_with_the_task_and_closes_with_its_end() {
    let agent = Agent::start().await;
    let events = events(
        agent
            .post(
                "",
                "1.0",
                envelope("SendStreamingMessage", message("a b", "")),
            )
            .await,
    )
    .await;
    let kinds: Vec<_> = events
        .iter()
        .map(|event| event.as_object().unwrap().keys().next().unwrap())
        .collect();
    assert_eq!(
        kinds,
        [
            "task",
            "statusUpdate",
            "artifactUpdate",
            "artifactUpdate",
            "statusUpdate"
        ]
    );
    assert_eq!(events[3]["artifactUpdate"]["append"], true);
    let task = agent
        .call(
            "GetTask",
            json!({"id": events[0]["task"]["id"], "historyLength": 0}),
        )
        .await["result"]
        .take();
    assert_eq!(
        (&task["artifacts"][0]["parts"], task.get("history")),
        (&json!([{"text": "a"}, {"text": "b"}]), None)
    );
    assert_eq!(
        agent.send("panic", "").await["status"]["state"],
        "TASK_STATE_FAILED"
    );
}

#[tokio::test]
async fn a_cancel_reaches_subscribers_and_an_ended_task_refuses_one() {
    let agent = Agent::start().await;
    let id = json!({"id": agent.send("wait", "").await["id"]});
    let subscription = agent
        .post("", "1.0", envelope("SubscribeToTask", id.clone()))
        .await;
    assert_eq!(
        agent.call("CancelTask", id.clone()).await["result"]["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    assert_eq!(
        events(subscription).await.last().unwrap()["statusUpdate"]["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    assert_eq!(
        agent.call("SubscribeToTask", id).await["error"]["code"],
        -32004
    );
    assert_eq!(
        agent
            .call(
                "CancelTask",
                json!({"id": agent.send("done", "").await["id"]})
            )
            .await["error"]["code"],
        -32002
    );
}

#[tokio::test]
async fn a_job_that_ends_its_own_task_has_the_last_word() {
    let agent = Agent::start().await;
    for (text, state, words) in [
        ("complete", "TASK_STATE_COMPLETED", "all done"),
        ("reject", "TASK_STATE_REJECTED", "not for me"),
    ] {
        let id = json!({"id": agent.send(text, "").await["id"]});
        let status = agent.call("GetTask", id).await["result"]["status"].take();
        assert_eq!(
            [&status["state"], &status["message"]["parts"][0]["text"]],
            [state, words]
        );
    }
}

#[tokio::test]
async fn a_list_is_filtered_and_paged_newest_first() {
    let agent = Agent::start().await;
    let mut ids = Vec::new();
    for context in ["ours", "theirs", "ours", "ours"] {
        ids.push(agent.send("done", context).await["id"].take());
    }
    agent.send("wait", "ours").await;
    let page = async |token: &Value| {
        let filter = json!({"contextId": "ours", "status": "TASK_STATE_COMPLETED", "pageSize": 2, "pageToken": token});
        agent.call("ListTasks", filter).await["result"].take()
    };
    let first = page(&Value::Null).await;
    let second = page(&first["nextPageToken"]).await;
    assert_eq!(
        [
            &first["tasks"][0]["id"],
            &first["tasks"][1]["id"],
            &second["tasks"][0]["id"]
        ],
        [&ids[3], &ids[2], &ids[0]]
    );
    assert_eq!(
        (
            &first["totalSize"],
            &second["nextPageToken"],
            first["tasks"][0].get("artifacts")
        ),
        (&json!(3), &json!(""), None)
    );
}

#[tokio::test]
async fn a_connection_past_the_limit_is_told_to_come_back() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, router) = (
        listener.local_addr().unwrap(),
        axum::Router::new().fallback(async || "ok"),
    );
    tokio::spawn(a2a_server::serve(
        a2a_server::Listener::from(listener).at_most(1),
        router,
        std::future::pending(),
    ));
    let _first = tokio::net::TcpStream::connect(address).await.unwrap();
    let (mut second, mut reply) = (
        tokio::net::TcpStream::connect(address).await.unwrap(),
        String::new(),
    );
    second
        .write_all(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n")
        .await
        .unwrap();
    second.read_to_string(&mut reply).await.unwrap();
    assert!(
        reply.starts_with("HTTP/1.1 503") && reply.contains("retry-after: 1"),
        "{reply}"
    );
}

#[tokio::test]
async fn an_http_2_client_that_was_turned_away_gets_in_once_there_is_room() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, router) = (
        listener.local_addr().unwrap(),
        axum::Router::new().fallback(async || "ok"),
    );
    tokio::spawn(a2a_server::serve(
        a2a_server::Listener::from(listener).at_most(1),
        router,
        std::future::pending(),
    ));
    let first = tokio::net::TcpStream::connect(address).await.unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .http2_prior_knowledge()
        .build()
        .unwrap();
    let status = async || {
        client
            .get(format!("http://{address}"))
            .send()
            .await
            .ok()
            .map(|reply| reply.status().as_u16())
    };
    assert_eq!(status().await, Some(503));
    drop(first);
    let let_in = async { while status().await != Some(200) {} };
    tokio::time::timeout(std::time::Duration::from_secs(120), let_in)
        .await
        .unwrap();
}
