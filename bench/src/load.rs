//! Calls that check their replies, and closed loops of them.

use crate::Result;
use crate::stub::{CHILDREN, SUMMARY_BYTES};
use serde_json::{Value, json};
use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .pool_idle_timeout(Duration::from_secs(2));
    builder
        .timeout(Duration::from_secs(300))
        .build()
        .expect("plain HTTP needs no set-up")
});

fn request(url: &str, body: String) -> reqwest::RequestBuilder {
    HTTP.post(url)
        .header("content-type", "application/json")
        .header("a2a-version", "1.0")
        .body(body)
}

pub(crate) async fn post(url: &str, body: String) -> Result<reqwest::Response> {
    Ok(request(url, body).send().await?)
}

pub(crate) async fn post_as(url: &str, token: &str, body: String) -> Result<reqwest::Response> {
    Ok(request(url, body).bearer_auth(token).send().await?)
}

/// Posts to a path of the server whose A2A endpoint this is.
pub(crate) async fn write(endpoint: &str, path: &str, token: &str, body: &Value) -> Result<()> {
    let url = reqwest::Url::parse(endpoint)?.join(path)?;
    post_as(url.as_str(), token, body.to_string())
        .await?
        .error_for_status()?
        .bytes()
        .await?;
    Ok(())
}

/// Reads a path of the server whose A2A endpoint this is.
pub(crate) async fn read(endpoint: &str, path: &str, token: &str) -> Result<String> {
    let url = reqwest::Url::parse(endpoint)?.join(path)?;
    Ok(HTTP
        .get(url)
        .bearer_auth(token)
        .send()
        .await?
        .error_for_status()?
        .text()
        .await?)
}

pub(crate) fn envelope(method: &str, params: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#)
}

pub(crate) async fn result_of(response: reqwest::Response) -> Result<Value> {
    let mut reply: Value = serde_json::from_slice(&response.bytes().await?)?;
    reply
        .get_mut("result")
        .map(Value::take)
        .ok_or_else(|| format!("an error: {:.500}", reply.to_string()).into())
}

pub(crate) async fn call(url: &str, method: &str, params: Value) -> Result<Value> {
    result_of(post(url, envelope(method, &params)).await?).await
}

pub(crate) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// The parameters of `SendMessage`.
pub(crate) fn message(id: &str, part: Value) -> Value {
    json!({"message": {"messageId": id, "role": "ROLE_USER", "parts": [part]}})
}

/// The task in the result of `SendMessage`, if it is in this state.
pub(crate) fn task_in(state: &str, mut result: Value) -> Result<Value> {
    match result["task"]["status"]["state"]
        .as_str()
        .and_then(|word| word.strip_prefix("TASK_STATE_"))
    {
        Some(found) if found == state => Ok(result["task"].take()),
        _ => Err(format!("the task is not {state}: {:.500}", result.to_string()).into()),
    }
}

pub(crate) fn data_of(mut task: Value) -> Value {
    task["artifacts"][0]["parts"][0]["data"].take()
}

/// Sends one part, and gives the data of the completed task.
pub(crate) async fn complete(url: &str, id: &str, part: Value) -> Result<Value> {
    task_in(
        "COMPLETED",
        call(url, "SendMessage", message(id, part)).await?,
    )
    .map(data_of)
}

/// The benchmark's one request. `{id}` in the URL stands for its id.
pub(crate) async fn fan_out(url: &str) -> Result<()> {
    let id = new_id();
    let merged = complete(&url.replace("{id}", &id), &id, json!({"text": id})).await?;
    let is_right = |(index, result): (usize, &Value)| {
        result["child"] == index
            && result["summary"]
                .as_str()
                .is_some_and(|text| text.len() == SUMMARY_BYTES && text.starts_with(&id))
    };
    match merged["results"].as_array() {
        Some(results) if results.len() == CHILDREN && results.iter().enumerate().all(is_right) => {
            Ok(())
        }
        _ => Err(format!("a wrong reply: {merged}").into()),
    }
}

pub(crate) struct Load {
    /// Sorted.
    latencies: Vec<Duration>,
    took: Duration,
}

impl Load {
    pub(crate) fn of(mut latencies: Vec<Duration>, took: Duration) -> Self {
        latencies.sort();
        Self { latencies, took }
    }

    /// Each of the `callers` makes one call after another, until `time` is up or `most` have been made.
    async fn run(
        callers: usize,
        time: Duration,
        most: usize,
        call: impl AsyncFn() -> Result<()>,
    ) -> Result<Self> {
        let (start, made) = (Instant::now(), Cell::new(0));
        let caller = async |_| {
            let mut latencies = Vec::new();
            while start.elapsed() < time && made.replace(made.get() + 1) < most {
                let sent = Instant::now();
                call().await?;
                latencies.push(sent.elapsed());
            }
            Result::Ok(latencies)
        };
        let each = futures::future::try_join_all((0..callers).map(caller)).await?;
        Ok(Self::of(each.concat(), start.elapsed()))
    }

    pub(crate) async fn timed(
        callers: usize,
        time: Duration,
        call: impl AsyncFn() -> Result<()>,
    ) -> Result<Self> {
        Self::run(callers, time, usize::MAX, call).await
    }

    pub(crate) async fn counted(
        callers: usize,
        calls: usize,
        call: impl AsyncFn() -> Result<()>,
    ) -> Result<Self> {
        Self::run(callers, Duration::MAX, calls, call).await
    }

    /// Calls begin at a steady rate, however long each takes.
    pub(crate) async fn paced(
        per_second: usize,
        time: Duration,
        call: impl AsyncFn() -> Result<()>,
    ) -> Result<Self> {
        let (start, calls) = (Instant::now(), per_second * time.as_secs() as usize);
        let one = async |number: usize| {
            let due = start + time.mul_f64(number as f64 / calls as f64);
            tokio::time::sleep_until(due.into()).await;
            call().await.map(|()| due.elapsed())
        };
        Ok(Self::of(
            futures::future::try_join_all((0..calls).map(one)).await?,
            start.elapsed(),
        ))
    }

    pub(crate) fn count(&self) -> f64 {
        self.latencies.len() as f64
    }

    pub(crate) fn per_second(&self) -> f64 {
        self.count() / self.took.as_secs_f64()
    }

    pub(crate) fn latency_ms(&self, quantile: f64) -> f64 {
        let position = ((self.count() * quantile).ceil() as usize).saturating_sub(1);
        self.latencies
            .get(position)
            .map_or(f64::NAN, |latency| latency.as_secs_f64() * 1000.0)
    }
}
