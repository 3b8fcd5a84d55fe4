//! The caller of `caller.py`, on the official Rust SDK.

use crate::rust_sdk::{new_message, to_sdk_type};
use futures::stream::TryStreamExt;
use sdk::A2AError;
use sdk_client::agent_card::AgentCardResolver;
use sdk_client::{A2AClientFactory, jsonrpc::JsonRpcTransportFactory, rest::RestTransportFactory};
use serde_json::{Value, json};
use std::io;
use std::sync::Arc;
use tokio::runtime::Runtime;

const TASK_NOT_FOUND: i32 = -32001;

/// [`Sdk::call`](crate::Sdk::call) describes the arguments and the result.
pub(crate) fn call(url: &str, binding: &str, quick: &Value, slow: &Value) -> io::Result<Value> {
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .map_err(io::Error::other)?;
    let run = || {
        let calls = make_calls(http, url, binding, quick, slow);
        Runtime::new()?.block_on(calls).map_err(io::Error::other)
    };
    // The test that calls this may be on a runtime already, so the new one needs its own thread.
    let outcome = std::thread::scope(|scope| scope.spawn(run).join());
    outcome.map_err(|_| io::Error::other("the caller panicked"))?
}

async fn make_calls(
    http: reqwest::Client,
    url: &str,
    binding: &str,
    quick: &Value,
    slow: &Value,
) -> Result<Value, A2AError> {
    let mut card = AgentCardResolver::new(Some(http.clone()))
        .resolve(url)
        .await?;
    card.supported_interfaces
        .retain(|interface| interface.protocol_binding == binding);
    let factory = A2AClientFactory::builder()
        .no_defaults()
        .register(Arc::new(JsonRpcTransportFactory::new(Some(http.clone()))))
        .register(Arc::new(RestTransportFactory::new(Some(http))))
        .register(Arc::new(sdk_grpc::GrpcTransportFactory::default()));
    let client = factory.build().create_from_card(&card).await?;

    let request = send_request(quick, Blocking::Yes);
    let sent = json!(client.send_message(&request).await?)["task"].take();

    let request = send_request(quick, Blocking::Yes);
    let events = client.send_streaming_message(&request).await?;
    let streamed: Vec<_> = events.try_collect().await?;

    let request = send_request(slow, Blocking::No);
    let running = json!(client.send_message(&request).await?)["task"].take();

    let request = to_sdk_type(json!({"id": sent["id"]}));
    let got = client.get_task(&request).await?;

    let request = to_sdk_type(json!({"contextId": sent["contextId"]}));
    let listed = client.list_tasks(&request).await?;

    let request = to_sdk_type(json!({"id": running["id"]}));
    let canceled = client.cancel_task(&request).await?;

    let request = to_sdk_type(json!({"id": "none"}));
    let unknown = client.get_task(&request).await;

    Ok(json!({
        "sent": sent,
        "streamed": streamed,
        "got": got,
        "listed": listed,
        "canceled": canceled,
        "missing": unknown.is_err_and(|error| error.code == TASK_NOT_FOUND),
    }))
}

/// Whether a send waits for its task to end.
#[derive(PartialEq)]
enum Blocking {
    Yes,
    No,
}

fn send_request(data: &Value, blocking: Blocking) -> sdk::SendMessageRequest {
    to_sdk_type(json!({
        "message": new_message("ROLE_USER", json!({"data": data})),
        "configuration": {"returnImmediately": blocking == Blocking::No},
    }))
}
