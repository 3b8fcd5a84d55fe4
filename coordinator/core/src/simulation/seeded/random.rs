//! The random draws that the simulator makes.

use fastrand::Rng;
use serde_json::Value;
use std::time::Duration;

/// A generator for the choices that concern drafts. It draws nothing from `main`, so those choices
/// have no effect on a seed's plan or its faults.
pub(super) fn generator_for_drafts(main: &Rng) -> Rng {
    Rng::with_seed(main.get_seed() ^ u64::from_be_bytes(*b"  drafts"))
}

pub(super) trait Draw {
    /// True once in `odds` draws, on average.
    fn one_in(&mut self, odds: u8) -> bool;

    /// One of the options. To make one likelier, list it several times.
    fn pick<T, const N: usize>(&mut self, options: [T; N]) -> T;

    /// A number up to `max`, with each order of magnitude about as likely as any other. So both
    /// close races and long waits are common.
    fn log_uniform(&mut self, max: u64) -> u64;

    /// A time up to `max`, drawn as [`Draw::log_uniform`] milliseconds.
    fn time_up_to(&mut self, max: Duration) -> Duration {
        Duration::from_millis(self.log_uniform(max.as_millis() as u64))
    }

    /// One time in `odds`, sets the object's `key` to one of the values. Returns whether it did.
    fn maybe_set<T: Into<Value>, const N: usize>(
        &mut self,
        odds: u8,
        object: &mut Value,
        key: &str,
        values: [T; N],
    ) -> bool {
        let value = self.pick(values);
        let is_set = self.one_in(odds);
        if is_set {
            object[key] = value.into();
        }
        is_set
    }
}

impl Draw for Rng {
    fn one_in(&mut self, odds: u8) -> bool {
        self.u8(..odds) == 0
    }

    fn pick<T, const N: usize>(&mut self, options: [T; N]) -> T {
        self.choice(options).expect("there is an option")
    }

    fn log_uniform(&mut self, max: u64) -> u64 {
        let halvings = self.u32(0..=max.ilog2());
        self.u64(0..=max >> halvings)
    }
}
