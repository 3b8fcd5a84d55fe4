//! The server, as its clients see it. This file holds what the tests share.
#![cfg(test)]

mod host;
mod jsonrpc;
mod listener;
mod rest;
mod webhooks;

use a2a_server::{Host, Job, Listener};
use a2a_types::{Artifact, Part};
use agent_card::AgentCard;
use axum::Router;
use serde_json::{Value, json};
use std::net::SocketAddr;
use tokio::net::TcpListener;

/// A listener on a free port of loopback, and its address.
async fn listen() -> (Listener, SocketAddr) {
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    (socket.into(), address)
}

fn spawn_server(listener: Listener, router: Router) {
    tokio::spawn(a2a_server::serve(listener, router, std::future::pending()));
}

/// A hosted agent that does what [`obey`] does, and a JSON-RPC client for it.
struct TestAgent {
    client: reqwest::Client,
    url: String,
}

/// Acts on a few commands. Any other text is sent back as an artifact, one word in each chunk.
async fn obey(job: Job) -> Result<Vec<Part>, String> {
    match job.message().text().as_str() {
        "wait" => std::future::pending().await,
        "panic" => panic!("on request"),
        "complete" => job.complete("all done"),
        "reject" => job.reject("not for me"),
        text => {
            for word in text.split(' ') {
                job.chunk(Artifact::named("words", vec![Part::text(word)]), false);
            }
        }
    }
    Ok(Vec::new())
}

impl TestAgent {
    async fn start() -> Self {
        let (listener, address) = listen().await;
        let url = format!("http://{address}/a2a");
        let card = AgentCard::new("Test", "Tests", "1.0.0", &url);
        spawn_server(listener, a2a_server::router(&card, Host::new(obey)));
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        Self { client, url }
    }

    async fn post(&self, url_suffix: &str, version: &str, body: String) -> reqwest::Response {
        self.client
            .post(format!("{}{url_suffix}", self.url))
            .header("content-type", "application/a2a+json")
            .header("a2a-version", version)
            .body(body)
            .send()
            .await
            .unwrap()
    }

    /// Posts any text, and returns the JSON-RPC response.
    async fn call_raw(&self, body: &str) -> Value {
        let response = self.post("", "1.0", body.into()).await;
        response.text().await.unwrap().parse().unwrap()
    }

    /// Returns the JSON-RPC response.
    async fn call(&self, method: &str, params: Value) -> Value {
        self.call_raw(&rpc_request(method, params)).await
    }

    /// Starts a stream, to be read with [`read_events`].
    async fn open_stream(&self, method: &str, params: Value) -> reqwest::Response {
        self.post("", "1.0", rpc_request(method, params)).await
    }

    /// Sends a message, and returns its task.
    async fn send(&self, text: &str, context_id: &str) -> Value {
        let mut response = self
            .call("SendMessage", send_params(text, context_id))
            .await;
        response["result"]["task"].take()
    }
}

fn rpc_request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": -7, "method": method, "params": params}).to_string()
}

/// The send waits for its task to end, unless the text is `wait`, whose task never does.
fn send_params(text: &str, context_id: &str) -> Value {
    json!({
        "message": {
            "messageId": "m",
            "contextId": context_id,
            "role": "ROLE_USER",
            "parts": [{"text": text}],
        },
        "configuration": {"returnImmediately": text == "wait"},
    })
}

/// Reads a JSON-RPC stream to its end, and returns the `result` of each event.
async fn read_events(response: reqwest::Response) -> Vec<Value> {
    let text = response.text().await.unwrap();
    text.lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .map(|data| data.parse::<Value>().unwrap()["result"].take())
        .collect()
}
