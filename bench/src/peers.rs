//! The stub agent, and the floor to compare with: the same fan-out with nothing checked and nothing stored.

use crate::Result;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use uuid::Uuid;

pub(crate) const CHILDREN: usize = 8;
pub(crate) const SUMMARY_BYTES: usize = 160;

pub(crate) fn client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(std::time::Duration::from_secs(30)).build()?)
}

/// Sends one part, and gives the data of the completed task.
pub(crate) async fn send(client: &reqwest::Client, url: &str, id: &str, part: Value) -> Result<Value> {
    let message = json!({"messageId": id, "role": "ROLE_USER", "parts": [part]});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}).to_string();
    let request = client.post(url).header("content-type", "application/json").header("a2a-version", "1.0").body(body);
    let mut reply: Value = serde_json::from_slice(&request.send().await?.bytes().await?)?;
    if reply["result"]["task"]["status"]["state"] != "TASK_STATE_COMPLETED" {
        return Err(format!("the task did not complete: {reply}").into());
    }
    Ok(reply["result"]["task"]["artifacts"][0]["parts"][0]["data"].take())
}

fn completed(request: &Value, data: Value) -> Json<Value> {
    let artifacts = json!([{"artifactId": "result", "parts": [{"data": data}]}]);
    let task = json!({"id": Uuid::new_v4(), "contextId": "c", "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": artifacts});
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": {"task": task}}))
}

async fn listen() -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}

/// An agent that answers at once, with about 200 bytes that do not compress well. Gives its URL.
pub(crate) async fn start_stub() -> Result<String> {
    let (listener, url) = listen().await?;
    let mut card = agent_card::AgentCard::new("stub", "Answers at once", "1.0.0", &format!("{url}/a2a"));
    card.capabilities.streaming = false;
    let answer = async |Json(request): Json<Value>| {
        let summary: String = (0..SUMMARY_BYTES / 32).map(|_| Uuid::new_v4().simple().to_string()).collect();
        let child = &request["params"]["message"]["parts"][0]["data"]["child"];
        completed(&request, json!({"child": child, "score": 0.93, "summary": summary}))
    };
    let router =
        Router::new().route(agent_card::WELL_KNOWN_PATH, get(async move || Json(card))).route("/a2a", post(answer));
    tokio::spawn(a2a_server::serve(listener, router, std::future::pending()));
    Ok(url)
}

pub(crate) async fn run_proxy(stub: String) -> Result<()> {
    let (listener, url) = listen().await?;
    let (client, stub) = (client()?, format!("{stub}/a2a"));
    let fan_out = move |Json(request): Json<Value>| async move {
        let message = &request["params"]["message"];
        let ask = async |child| {
            let part = json!({"data": {"child": child, "question": message["parts"][0]["text"]}});
            send(&client, &stub, &format!("{}.{child}", message["messageId"].as_str().unwrap_or_default()), part).await
        };
        let results = futures::future::try_join_all((0..CHILDREN).map(ask)).await;
        completed(
            &request,
            results.map_or_else(|error| error.to_string().into(), |results| json!({"results": results})),
        )
    };
    println!("{}", json!({"url": url}));
    a2a_server::serve(listener, Router::new().route("/a2a", post(fan_out)), std::future::pending()).await;
    Ok(())
}
