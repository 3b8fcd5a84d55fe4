//! Closed-loop load that checks every reply.

use crate::Result;
use crate::peers::{CHILDREN, SUMMARY_BYTES, client, send};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

pub(crate) struct Load {
    /// Sorted.
    latencies: Vec<Duration>,
    took: Duration,
}

impl Load {
    /// Each of `concurrency` callers sends one request after another, at least one, until `time` is up.
    pub(crate) async fn run(url: &str, concurrency: usize, time: Duration) -> Result<Self> {
        let (client, start) = (client()?, Instant::now());
        let caller = |_| {
            let (client, url) = (client.clone(), url.to_owned());
            tokio::spawn(async move {
                let mut latencies = Vec::new();
                while latencies.is_empty() || start.elapsed() < time {
                    let (id, sent) = (uuid::Uuid::new_v4().to_string(), Instant::now());
                    check(&send(&client, &url, &id, json!({"text": id})).await?)?;
                    latencies.push(sent.elapsed());
                }
                Result::Ok(latencies)
            })
        };
        let mut latencies = Vec::new();
        for finished in futures::future::try_join_all((0..concurrency).map(caller)).await? {
            latencies.extend(finished?);
        }
        latencies.sort();
        Ok(Self { latencies, took: start.elapsed() })
    }

    pub(crate) fn tasks(&self) -> f64 {
        self.latencies.len() as f64
    }

    pub(crate) fn per_second(&self) -> f64 {
        self.tasks() / self.took.as_secs_f64()
    }

    pub(crate) fn latency_ms(&self, quantile: f64) -> f64 {
        self.latencies[(self.tasks() * quantile).ceil() as usize - 1].as_secs_f64() * 1000.0
    }
}

fn check(merged: &Value) -> Result<()> {
    let is_right = |(index, result): (usize, &Value)| {
        result["child"] == index && result["summary"].as_str().map(str::len) == Some(SUMMARY_BYTES)
    };
    match merged["results"].as_array() {
        Some(results) if results.len() == CHILDREN && results.iter().enumerate().all(is_right) => Ok(()),
        _ => Err(format!("a wrong reply: {merged}").into()),
    }
}
