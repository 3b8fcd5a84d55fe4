//! An agent's pace: the limits on how often it is sent a message, and on how much it has at once.

use muster_base::parse_duration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Pace {
    pub rate: Option<Rate>,
    pub max_concurrent: Option<NonZeroU32>,
}

impl Pace {
    /// This pace, with each limit that it lacks taken from `other`.
    pub(super) fn or(&self, other: &Self) -> Self {
        Self {
            rate: self.rate.as_ref().or(other.rate.as_ref()).cloned(),
            max_concurrent: self.max_concurrent.or(other.max_concurrent),
        }
    }
}

/// So many messages in so much time, such as `10/s`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Rate {
    /// As the operator wrote it, which is also how it is stored and shown.
    written: String,
    /// The time between two messages.
    pub interval: Duration,
    /// The number before the slash.
    pub count: u32,
}

impl Rate {
    fn parse(text: &str) -> Option<Self> {
        let (count, period) = text.split_once('/')?;
        let count: u32 = count.trim().parse().ok()?;
        // A bare unit means one of it, as in `10/s`.
        let period = parse_duration(period)
            .or_else(|_| parse_duration(&format!("1{}", period.trim())))
            .ok()?;
        if count == 0 || period.is_zero() {
            return None;
        }
        Some(Self {
            written: text.trim().to_owned(),
            interval: period / count,
            count,
        })
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| {
            format!(
                "`{text:.64}` is not a rate; \
                 write a whole number and a time, such as 10/s, 100/min or 1/5s"
            )
        })
    }
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Rate> for String {
    fn from(rate: Rate) -> Self {
        rate.written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_a_count_over_a_time() {
        for (text, ms) in [
            ("10/s", 100),
            ("120/min", 500),
            ("60 / m", 1000),
            ("1/5s", 5000),
            ("3600/hour", 1000),
        ] {
            assert_eq!(
                text.parse::<Rate>().unwrap().interval,
                Duration::from_millis(ms),
                "{text}"
            );
        }
        for wrong in ["10", "0/s", "-1/s", "1.5/s", "10/", "10/0s", "fast"] {
            assert!(wrong.parse::<Rate>().is_err(), "{wrong}");
        }
    }
}
