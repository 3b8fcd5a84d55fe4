//! Spaces the sends to an agent that has just come back, or that says it is busy. It reads no clock.
//!
//! The rate doubles each second, until it no longer limits anything.

use std::time::{Duration, Instant};

/// In sends a second.
const AFTER_OUTAGE: f64 = 10.0;
const SLOWEST: f64 = 1.0;
const UNLIMITED: f64 = 4096.0;
/// A burst of refusals counts as one.
const BETWEEN_CUTS: Duration = Duration::from_millis(100);
/// Timers are too coarse for a high rate, so it may catch up by this much.
const SLACK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Ramp {
    /// When the rate was last set, and to what.
    start: Option<(Instant, f64)>,
    pub next_send: Option<Instant>,
}

impl Ramp {
    pub(crate) fn begin(&mut self, now: Instant) {
        *self = Self {
            start: Some((now, AFTER_OUTAGE)),
            next_send: Some(now),
        };
    }

    pub(crate) fn halve(&mut self, now: Instant) {
        if self
            .start
            .is_none_or(|(since, _)| now >= since + BETWEEN_CUTS)
        {
            self.start = Some((now, (self.rate(now) / 2.0).max(SLOWEST)));
        }
    }

    pub(crate) fn note_send(&mut self, now: Instant) {
        let rate = self.rate(now);
        if rate < UNLIMITED {
            let due = self
                .next_send
                .filter(|due| now < *due + SLACK)
                .unwrap_or(now);
            self.next_send = Some(due + Duration::from_secs_f64(rate.recip()));
        } else {
            *self = Self::default();
        }
    }

    fn rate(&self, now: Instant) -> f64 {
        self.start.map_or(UNLIMITED, |(since, rate)| {
            (rate * (now - since).as_secs_f64().exp2()).min(UNLIMITED)
        })
    }
}
