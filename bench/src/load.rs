//! Generates load, and measures its latency and throughput. One failed call fails the whole load.

use crate::Result;
use futures::future::try_join_all;
use std::cell::Cell;
use std::time::{Duration, Instant};

/// The latencies of a batch of calls, and how long the batch took.
pub(crate) struct LoadStats {
    sorted_latencies: Vec<Duration>,
    elapsed: Duration,
}

impl LoadStats {
    pub(crate) fn new(mut latencies: Vec<Duration>, elapsed: Duration) -> Self {
        latencies.sort();
        Self {
            sorted_latencies: latencies,
            elapsed,
        }
    }

    /// The number of calls, as a float to divide by.
    pub(crate) fn count(&self) -> f64 {
        self.sorted_latencies.len() as f64
    }

    pub(crate) fn per_second(&self) -> f64 {
        self.count() / self.elapsed.as_secs_f64()
    }

    pub(crate) fn p50_ms(&self) -> f64 {
        self.quantile_ms(0.5)
    }

    pub(crate) fn p99_ms(&self) -> f64 {
        self.quantile_ms(0.99)
    }

    pub(crate) fn max_ms(&self) -> f64 {
        self.quantile_ms(1.0)
    }

    /// It is NaN if there were no calls.
    fn quantile_ms(&self, quantile: f64) -> f64 {
        let rank = (self.count() * quantile).ceil() as usize;
        self.sorted_latencies
            .get(rank.saturating_sub(1))
            .map_or(f64::NAN, |latency| latency.as_secs_f64() * 1000.0)
    }
}

/// Each of the `callers` makes one call after another, for `duration`.
pub(crate) async fn for_duration(
    callers: usize,
    duration: Duration,
    call: impl AsyncFn() -> Result<()>,
) -> Result<LoadStats> {
    closed_loop(callers, duration, usize::MAX, call).await
}

/// Each of the `callers` makes one call after another, until they have made `calls` between them.
pub(crate) async fn for_calls(
    callers: usize,
    calls: usize,
    call: impl AsyncFn() -> Result<()>,
) -> Result<LoadStats> {
    closed_loop(callers, Duration::MAX, calls, call).await
}

async fn closed_loop(
    callers: usize,
    max_duration: Duration,
    max_calls: usize,
    call: impl AsyncFn() -> Result<()>,
) -> Result<LoadStats> {
    let start = Instant::now();
    let calls_begun = Cell::new(0);
    let run_caller = async |_| {
        let mut latencies = Vec::new();
        while start.elapsed() < max_duration && calls_begun.get() < max_calls {
            calls_begun.set(calls_begun.get() + 1);
            let sent = Instant::now();
            call().await?;
            latencies.push(sent.elapsed());
        }
        Result::Ok(latencies)
    };
    let latencies_by_caller = try_join_all((0..callers).map(run_caller)).await?;
    Ok(LoadStats::new(
        latencies_by_caller.concat(),
        start.elapsed(),
    ))
}

/// Calls begin at a steady rate, however long each takes. A call's latency counts from when it was
/// due, so a generator that falls behind does not hide a slow server.
pub(crate) async fn at_rate(
    per_second: usize,
    duration: Duration,
    call: impl AsyncFn() -> Result<()>,
) -> Result<LoadStats> {
    let start = Instant::now();
    let calls = per_second * duration.as_secs() as usize;
    let call_when_due = async |index: usize| {
        let due = start + duration.mul_f64(index as f64 / calls as f64);
        tokio::time::sleep_until(due.into()).await;
        call().await?;
        Result::Ok(due.elapsed())
    };
    let latencies = try_join_all((0..calls).map(call_when_due)).await?;
    Ok(LoadStats::new(latencies, start.elapsed()))
}
