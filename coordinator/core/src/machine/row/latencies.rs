//! How long calls or tasks took, as a histogram that is small enough for a task's row.

use serde::{Deserialize, Serialize};

/// A bucket holds the times that agree in this many leading bits. So each is at most an eighth as
/// wide as its start, and a thousand calls of much the same length take only a few.
const SIGNIFICANT_BITS: u32 = 4;

/// The start of each bucket in milliseconds, and how many times fell in it. The shortest is first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latencies(Vec<(u64, u64)>);

impl Latencies {
    pub fn record(&mut self, ms: u64) {
        self.add_to_bucket(ms - ms % bucket_width(ms), 1);
    }

    pub fn add(&mut self, other: &Self) {
        for (start_ms, count) in &other.0 {
            self.add_to_bucket(*start_ms, *count);
        }
    }

    /// The time within which this percentage ended, give or take a sixteenth of it. `None` if no
    /// time has been recorded.
    pub fn percentile_ms(&self, percent: u64) -> Option<u64> {
        let total: u64 = self.0.iter().map(|(_, count)| count).sum();
        let rank = (total * percent).div_ceil(100);
        let mut so_far = 0;
        let (start_ms, _) = self.0.iter().find(|(_, count)| {
            so_far += count;
            so_far >= rank
        })?;
        Some(start_ms + bucket_width(*start_ms) / 2)
    }

    fn add_to_bucket(&mut self, start_ms: u64, count: u64) {
        match self.0.binary_search_by_key(&start_ms, |(start, _)| *start) {
            Ok(position) => self.0[position].1 += count,
            Err(position) => self.0.insert(position, (start_ms, count)),
        }
    }
}

fn bucket_width(ms: u64) -> u64 {
    let bits = u64::BITS - ms.leading_zeros();
    1 << bits.saturating_sub(SIGNIFICANT_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_within_a_sixteenth_of_the_true_one() {
        let mut odd = Latencies::default();
        let mut all = Latencies::default();
        assert_eq!(all.percentile_ms(50), None);
        for ms in 1..=10_000 {
            let half = if ms % 2 == 1 { &mut odd } else { &mut all };
            half.record(ms);
        }
        all.add(&odd);
        assert!(all.0.len() < 100);
        for percent in 1..=100 {
            let exact = percent * 100;
            let error = all.percentile_ms(percent).unwrap().abs_diff(exact);
            assert!(error <= exact / 16, "{percent}% is off by {error}");
        }
    }
}
