//! Slow start for an agent that has just come back, or that says it is busy. It reads no clock.
//!
//! The ramp is a temporary limit on the rate of sends. That rate doubles each second, and the ramp
//! ends once it is too high to matter. After an outage, for example, it allows 10 sends a second at
//! first, 80 after three seconds, and any number after nine.

use super::limiter::TIMER_SLACK;
use std::time::{Duration, Instant};

// Rates are in sends a second.
const INITIAL_RATE: f64 = 10.0;
const MIN_RATE: f64 = 1.0;
/// The ramp ends at this rate. An agent with no ramp counts as being at it.
const MAX_RATE: f64 = 4096.0;

/// The rate is halved at most this often, so that a burst of refusals counts as one.
const MIN_TIME_BETWEEN_HALVINGS: Duration = Duration::from_millis(100);

/// By default it limits nothing.
#[derive(Default)]
pub(super) struct Ramp {
    base: Option<BaseRate>,
    next_send_at: Option<Instant>,
}

/// The rate as it was last set. It has been doubling since.
#[derive(Clone, Copy)]
struct BaseRate {
    rate: f64,
    set_at: Instant,
}

impl Ramp {
    pub(super) fn start(&mut self, now: Instant) {
        self.set_rate(INITIAL_RATE, now);
        self.next_send_at = Some(now);
    }

    pub(super) fn halve(&mut self, now: Instant) {
        let was_just_set = self
            .base
            .is_some_and(|base| now < base.set_at + MIN_TIME_BETWEEN_HALVINGS);
        if !was_just_set {
            let halved = self.rate(now) / 2.0;
            self.set_rate(halved.max(MIN_RATE), now);
        }
    }

    /// `None` if the ramp holds nothing back.
    pub(super) fn next_send_at(&self) -> Option<Instant> {
        self.next_send_at
    }

    pub(super) fn record_send(&mut self, now: Instant) {
        let rate = self.rate(now);
        if rate >= MAX_RATE {
            *self = Self::default();
            return;
        }
        // A send that is only a little late counts as on time, so that the next may catch up.
        let sent_at = match self.next_send_at {
            Some(due) if now < due + TIMER_SLACK => due,
            _ => now,
        };
        self.next_send_at = Some(sent_at + Duration::from_secs_f64(rate.recip()));
    }

    fn set_rate(&mut self, rate: f64, now: Instant) {
        self.base = Some(BaseRate { rate, set_at: now });
    }

    fn rate(&self, now: Instant) -> f64 {
        let Some(base) = self.base else {
            return MAX_RATE;
        };
        let doublings = (now - base.set_at).as_secs_f64();
        (base.rate * doublings.exp2()).min(MAX_RATE)
    }
}
