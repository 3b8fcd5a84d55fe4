//! One round of one contender. Its stages follow the clock, so a slow contender cannot prolong it.
//!
//! 1. Probes time the first chunk on the idle server.
//! 2. The streams start, one after another, and settle.
//! 3. CPU and latency are measured in the steady state, when no stream starts or ends.
//! 4. Probes time the first chunk again, while the streams go on.
//! 5. The streams end, one after another.

use super::Options;
use super::agent::Agent;
use super::answer::Pace;
use super::caller::Caller;
use super::clock;
use super::deployment::Deployment;
use crate::Result;
use crate::load::LoadStats;
use futures::future::try_join_all;
use std::cell::RefCell;
use std::ops::Range;
use std::time::Duration;

/// A chunk is in time if it arrives within this long of being sent.
const IN_TIME: Duration = Duration::from_millis(250);
const START_INTERVAL: Duration = Duration::from_millis(2);
const END_INTERVAL: Duration = Duration::from_millis(1);
/// The time from the last stream's start to the steady state.
const SETTLING: Duration = Duration::from_millis(500);
/// The time from the steady state to the first stream's end. The probes start within it.
const PROBING: Duration = Duration::from_millis(1200);
/// How long after its due end a stream fails the run.
const FAIL_AFTER: Duration = Duration::from_secs(30);
/// How long after the last stream's due end a contender that may fall behind is cut off.
const CUT_OFF_AFTER: Duration = Duration::from_secs(3);

const WARM_UP_PROBES: u32 = 3;
const PROBES: u32 = 23;
/// An odd interval, so that probes do not fall in step with a node that polls.
const PROBE_INTERVAL: Duration = Duration::from_millis(43);
const PROBE_PACE: Pace = Pace {
    period: Duration::from_millis(30),
    phase: Duration::ZERO,
};

/// What a round has measured. A figure that does not apply to the contender is NaN.
#[derive(Clone)]
pub(super) struct Measurement {
    pub cpu_us_per_chunk: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub percent_in_time: f64,
    pub streams_cut_off: f64,
    pub chunks_per_event: f64,
    pub idle: FirstChunk,
    pub busy: FirstChunk,
    pub peak_mib: f64,
}

/// What one series of probes has measured.
#[derive(Clone)]
pub(super) struct FirstChunk {
    pub p50_ms: f64,
    /// The mean wait for one commit, in the same period.
    pub commit_ms: f64,
}

/// What the callers of the load have got so far.
#[derive(Default)]
struct Tally {
    chunks: usize,
    /// The events that brought those chunks. A server may join several in one.
    events: usize,
    /// Of each chunk that was sent in the steady state.
    latencies: Vec<Duration>,
}

/// Totals that only grow. They are read before and after the steady state.
struct Counters {
    cpu_ms: f64,
    chunks: f64,
    events: f64,
}

/// The times of the load's stages.
struct Schedule {
    start: Duration,
    steady: Range<Duration>,
    first_end: Duration,
    deadline: Duration,
}

pub(super) struct Round<'a> {
    pub options: &'a Options,
    pub steady_duration: Duration,
    pub agent: &'a Agent,
    pub deployment: &'a Deployment,
    pub caller: Caller,
}

impl Round<'_> {
    pub(super) async fn measure(&self) -> Result<Measurement> {
        let idle = self.measure_idle().await?;

        let Options { streams, rate, .. } = *self.options;
        let schedule = self.schedule();
        let tally = RefCell::new(Tally::default());
        let load = (0..streams).map(|index| self.run_stream(index, &schedule, &tally));
        let observe = async {
            let before = self.counters_at(schedule.steady.start, &tally).await?;
            let after = self.counters_at(schedule.steady.end, &tally).await?;
            let busy = self
                .time_first_chunk(&self.caller, schedule.deadline)
                .await?;
            Ok((before, after, busy))
        };
        let (completions, (before, after, busy)) = tokio::try_join!(try_join_all(load), observe)?;

        let latencies = tally.into_inner().latencies;
        let in_time = latencies
            .iter()
            .filter(|&&latency| latency <= IN_TIME)
            .count();
        let due = f64::from(streams) * f64::from(rate) * self.steady_duration.as_secs_f64();
        let stats = LoadStats::new(latencies, self.steady_duration);
        let chunks = after.chunks - before.chunks;
        Ok(Measurement {
            cpu_us_per_chunk: 1000.0 * (after.cpu_ms - before.cpu_ms) / chunks,
            p50_ms: stats.p50_ms(),
            p99_ms: stats.p99_ms(),
            percent_in_time: 100.0 * in_time as f64 / due,
            streams_cut_off: completions.iter().filter(|&&completed| !completed).count() as f64,
            chunks_per_event: chunks / (after.events - before.events),
            idle,
            busy,
            peak_mib: self.deployment.peak_mib()?,
        })
    }

    /// No contender may fall behind here, so one that is simply broken fails the run.
    async fn measure_idle(&self) -> Result<FirstChunk> {
        let caller = Caller {
            may_fall_behind: false,
            ..self.caller.clone()
        };
        let deadline = clock::now() + FAIL_AFTER;
        for _ in 0..WARM_UP_PROBES {
            self.probe(&caller, deadline).await?;
        }
        self.time_first_chunk(&caller, deadline).await
    }

    fn schedule(&self) -> Schedule {
        let streams = self.options.streams;
        let start = clock::now();
        let steady_start = start + START_INTERVAL * streams + SETTLING;
        let steady_end = steady_start + self.steady_duration;
        let first_end = steady_end + PROBING;
        let grace = if self.caller.may_fall_behind {
            CUT_OFF_AFTER
        } else {
            FAIL_AFTER
        };
        Schedule {
            start,
            steady: steady_start..steady_end,
            first_end,
            deadline: first_end + END_INTERVAL * streams + grace,
        }
    }

    /// Runs one stream of the load, and says whether it completed.
    async fn run_stream(
        &self,
        index: u32,
        schedule: &Schedule,
        tally: &RefCell<Tally>,
    ) -> Result<bool> {
        let start = schedule.start + START_INTERVAL * index;
        let end = schedule.first_end + END_INTERVAL * index;
        let period = Duration::from_secs(1) / self.options.rate;
        let phase = period * index / self.options.streams;
        let length = (end - start).div_duration_f64(period).ceil() as usize + 1;

        clock::sleep_until(start).await;
        let answer = self.agent.prepare(length, Pace { period, phase });
        let record = |send_times: &[Duration]| {
            let now = clock::now();
            let mut tally = tally.borrow_mut();
            tally.events += 1;
            tally.chunks += send_times.len();
            let steady = send_times
                .iter()
                .filter(|sent| schedule.steady.contains(*sent));
            tally.latencies.extend(steady.map(|&sent| now - sent));
        };
        self.caller.follow(&answer, schedule.deadline, record).await
    }

    async fn counters_at(&self, time: Duration, tally: &RefCell<Tally>) -> Result<Counters> {
        clock::sleep_until(time).await;
        let tally = tally.borrow();
        Ok(Counters {
            cpu_ms: self.deployment.cpu_ms()?,
            chunks: tally.chunks as f64,
            events: tally.events as f64,
        })
    }

    async fn time_first_chunk(&self, caller: &Caller, deadline: Duration) -> Result<FirstChunk> {
        let commits_before = self.deployment.commits().await?;
        let start = clock::now();
        let probe_when_due = async |index: u32| {
            clock::sleep_until(start + PROBE_INTERVAL * index).await;
            self.probe(caller, deadline).await
        };
        let waits = try_join_all((0..PROBES).map(probe_when_due)).await?;
        let commits_after = self.deployment.commits().await?;
        Ok(FirstChunk {
            p50_ms: LoadStats::new(waits, clock::now() - start).p50_ms(),
            commit_ms: commits_after.mean_ms_since(&commits_before),
        })
    }

    /// The time from a request to its first chunk, or to the `deadline` if none comes. The answer
    /// goes on until its first chunk has arrived, so that chunk cannot be the task's result.
    async fn probe(&self, caller: &Caller, deadline: Duration) -> Result<Duration> {
        let answer = self.agent.prepare(usize::MAX, PROBE_PACE);
        let asked_at = clock::now();
        let mut arrived_at = None;
        let record = |_: &[Duration]| {
            arrived_at.get_or_insert_with(clock::now);
            answer.cut_short();
        };
        caller.follow(&answer, deadline, record).await?;
        Ok(arrived_at.unwrap_or(deadline).saturating_sub(asked_at))
    }
}
