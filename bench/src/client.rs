//! Calls to the server under measurement. Replies are checked, so a wrong answer fails the run.

use crate::Result;
use crate::stub::{CHILDREN, SUMMARY_BYTES};
use futures::{Stream, TryStreamExt};
use serde_json::{Value, json};
use sse_stream::SseByteStream;
use std::sync::LazyLock;
use std::time::Duration;

static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    client_builder()
        .timeout(Duration::from_secs(300))
        .build()
        .expect("plain HTTP needs no set-up")
});

/// It has no time limit, because a stream lasts as long as its measurement.
static STREAMING_HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    client_builder()
        .build()
        .expect("plain HTTP needs no set-up")
});

fn client_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .pool_idle_timeout(Duration::from_secs(2))
}

/// A POST of JSON, with A2A's version header.
pub(crate) fn post_request(
    http: &reqwest::Client,
    url: &str,
    body: String,
) -> reqwest::RequestBuilder {
    http.post(url)
        .header("content-type", "application/json")
        .header("a2a-version", "1.0")
        .body(body)
}

pub(crate) async fn post(url: &str, body: String) -> Result<reqwest::Response> {
    Ok(post_request(&HTTP, url, body).send().await?)
}

pub(crate) async fn post_with_token(
    url: &str,
    token: &str,
    body: String,
) -> Result<reqwest::Response> {
    let request = post_request(&HTTP, url, body).bearer_auth(token);
    Ok(request.send().await?)
}

/// Posts to `path`, such as `/api/v1/plans`, on the server whose A2A endpoint is `endpoint`.
pub(crate) async fn post_path(endpoint: &str, path: &str, token: &str, body: &Value) -> Result<()> {
    let url = reqwest::Url::parse(endpoint)?.join(path)?;
    let response = post_with_token(url.as_str(), token, body.to_string()).await?;
    response.error_for_status()?.bytes().await?;
    Ok(())
}

/// Gets `path`, such as `/metrics`, from the server whose A2A endpoint is `endpoint`.
pub(crate) async fn get_path(endpoint: &str, path: &str, token: &str) -> Result<String> {
    let url = reqwest::Url::parse(endpoint)?.join(path)?;
    let response = HTTP.get(url).bearer_auth(token).send().await?;
    Ok(response.error_for_status()?.text().await?)
}

/// Whether the server is overloaded, and asks for the request to be sent again later.
pub(crate) fn asks_to_retry(response: &reqwest::Response) -> bool {
    response.status() == 503 && response.headers().contains_key("retry-after")
}

pub(crate) fn jsonrpc_body(method: &str, params: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#)
}

pub(crate) async fn jsonrpc_result(response: reqwest::Response) -> Result<Value> {
    let mut reply: Value = serde_json::from_slice(&response.bytes().await?)?;
    match reply.get_mut("result") {
        Some(result) => Ok(result.take()),
        None => Err(format!("an error: {:.500}", reply.to_string()).into()),
    }
}

/// Makes a JSON-RPC call, and gives its result.
pub(crate) async fn call(url: &str, method: &str, params: Value) -> Result<Value> {
    let response = post(url, jsonrpc_body(method, &params)).await?;
    jsonrpc_result(response).await
}

/// Makes a JSON-RPC call that streams, and gives the data of each event.
pub(crate) async fn call_streaming(
    url: &str,
    method: &str,
    params: &Value,
) -> Result<impl Stream<Item = Result<String>> + use<>> {
    let request = post_request(&STREAMING_HTTP, url, jsonrpc_body(method, params));
    let response = request.send().await?;
    let content_type = response.headers().get("content-type");
    if !content_type.is_some_and(|name| name.as_bytes().starts_with(b"text/event-stream")) {
        return Err(format!("{method} gave no stream: {:.500}", response.text().await?).into());
    }
    let events = SseByteStream::new(response.bytes_stream()).err_into();
    Ok(events.try_filter_map(|event| std::future::ready(Ok(event.data))))
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// A part for a task whose input does not matter.
pub(crate) fn any_part() -> Value {
    json!({"text": "go"})
}

/// The parameters of a `SendMessage` that waits for its task.
pub(crate) fn send_params(message_id: &str, part: Value) -> Value {
    json!({"message": {"messageId": message_id, "role": "ROLE_USER", "parts": [part]}})
}

/// The parameters of a `SendMessage` that does not wait for its task.
pub(crate) fn nonblocking_send_params(part: Value) -> Value {
    let mut params = send_params(&new_id(), part);
    params["configuration"] = json!({"returnImmediately": true});
    params
}

/// The task in the result of `SendMessage`. It must be in `state`, such as `COMPLETED`.
pub(crate) fn expect_task_in(state: &str, mut result: Value) -> Result<Value> {
    let actual = result["task"]["status"]["state"]
        .as_str()
        .and_then(|name| name.strip_prefix("TASK_STATE_"));
    if actual != Some(state) {
        return Err(format!("the task is not {state}: {:.500}", result.to_string()).into());
    }
    Ok(result["task"].take())
}

/// The data in the first part of the task's first artifact.
pub(crate) fn output_of(mut task: Value) -> Value {
    task["artifacts"][0]["parts"][0]["data"].take()
}

/// Sends one part, waits for the task to complete, and gives its output.
pub(crate) async fn run_task(url: &str, message_id: &str, part: Value) -> Result<Value> {
    let result = call(url, "SendMessage", send_params(message_id, part)).await?;
    expect_task_in("COMPLETED", result).map(output_of)
}

/// Runs one task of the fan-out, and checks that it has each child's result for this very request,
/// in order. `{id}` in the URL is replaced by the request's id.
pub(crate) async fn fan_out(url: &str) -> Result<()> {
    let id = new_id();
    let output = run_task(&url.replace("{id}", &id), &id, json!({"text": id})).await?;
    let is_correct = |(child, result): (usize, &Value)| {
        let summary = result["summary"].as_str().unwrap_or_default();
        result["child"] == child && summary.len() == SUMMARY_BYTES && summary.starts_with(&id)
    };
    let results = output["results"].as_array().map_or(&[][..], Vec::as_slice);
    if results.len() != CHILDREN || !results.iter().enumerate().all(is_correct) {
        return Err(format!("a wrong reply: {output}").into());
    }
    Ok(())
}
