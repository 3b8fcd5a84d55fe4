//! The share of new tasks that a canary gets.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A percentage from 0 to 100 with up to two decimals, such as `10%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Share(u16);

impl Share {
    /// The number of basis points in 100%.
    pub const WHOLE: u16 = 10_000;

    /// The share in hundredths of a percent.
    pub fn basis_points(self) -> u16 {
        self.0
    }

    fn parse(text: &str) -> Option<Self> {
        let percent: f64 = text.trim().strip_suffix('%')?.trim().parse().ok()?;
        let points = (percent * 100.0).round();
        let is_exact = (percent * 100.0 - points).abs() < 1e-6;
        let is_in_range = (0.0..=f64::from(Self::WHOLE)).contains(&points);
        (is_exact && is_in_range).then_some(Self(points as u16))
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| {
            format!(
                "`{text:.64}` is not a share; \
                 write a percentage from 0% to 100% with up to two decimals, such as 10% or 0.5%"
            )
        })
    }
}

impl fmt::Display for Share {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}%", f64::from(self.0) / 100.0)
    }
}

impl TryFrom<String> for Share {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Share> for String {
    fn from(share: Share) -> Self {
        share.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_a_percentage_with_its_sign() {
        for (text, points) in [("10%", 1000), ("0.07%", 7), ("0%", 0), ("100%", 10_000)] {
            let share: Share = text.parse().unwrap();
            assert_eq!(share.basis_points(), points);
            assert_eq!(share.to_string(), text);
        }
        for wrong in ["10", "0.1", "101%", "-1%", "0.001%", "NaN%", "%"] {
            assert!(wrong.parse::<Share>().is_err(), "{wrong}");
        }
    }
}
