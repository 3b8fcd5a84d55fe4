//! Points in time, and durations as people write them.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::Add;
use std::time::Duration;

/// Milliseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Moment(pub i64);

impl Moment {
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }

    /// Rounded up, for the bound of a range.
    pub fn at_or_after(time: Timestamp) -> Self {
        time.checked_add(Duration::from_nanos(999_999))
            .unwrap_or(time)
            .into()
    }

    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl From<Moment> for std::time::SystemTime {
    fn from(moment: Moment) -> Self {
        Self::UNIX_EPOCH + moment.since(Moment(0))
    }
}

impl From<Timestamp> for Moment {
    fn from(time: Timestamp) -> Self {
        Self(time.as_millisecond())
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, wait: Duration) -> Self {
        Self(
            self.0
                .saturating_add(wait.as_millis().try_into().unwrap_or(i64::MAX)),
        )
    }
}

impl std::ops::Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, time: Duration) -> Self {
        Self(
            self.0
                .saturating_sub(time.as_millis().try_into().unwrap_or(i64::MAX)),
        )
    }
}

const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// Reads `30s`, `1h30m`, `2 days`, `1.5h` or `PT30S`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    parse_up_to(text, LONGEST)
}

/// The same, for a time that data is kept.
pub fn parse_period(text: &str) -> Result<Duration, String> {
    parse_up_to(text, LONGEST * 100)
}

fn parse_up_to(text: &str, longest: Duration) -> Result<Duration, String> {
    let words = text.trim().to_lowercase();
    let span = words.parse::<Span>().ok();
    // To some it is months, and a retention of six minutes erases for good.
    if !words.starts_with('p')
        && text
            .split(|letter: char| !letter.is_alphabetic())
            .any(|unit| unit == "M")
    {
        return Err(format!(
            "`{text}` could be minutes or months; write `m` for minutes, or days, such as 180d"
        ));
    } else if words
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_digit() && pair[1] == b',')
    {
        return Err(format!(
            "`{text}`: a comma could mark thousands or a fraction; write 2160h, or 1.5h"
        ));
    } else if span.is_some_and(|span| span.get_months() != 0 || span.get_years() != 0) {
        return Err(format!(
            "`{text}`: months and years vary in length; write days, such as 30d or 365d"
        ));
    } else if span.is_none()
        && words.contains('.')
        && words.replace('.', "").parse::<Span>().is_ok()
    {
        return Err(format!(
            "`{text}`: write a fraction as in 0.5h, and only of hours or less; 1.5d is 36h"
        ));
    }
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    match signed.map(Duration::try_from) {
        Some(Ok(duration)) if duration <= longest => Ok(duration),
        Some(Ok(_)) => Err(format!(
            "`{text}` is longer than the limit of {} days",
            longest.as_secs() / 86_400
        )),
        _ => Err(format!(
            "`{text}` is not a duration; write a number and a unit, such as 500ms, 30s, 15m, 2h or 7d"
        )),
    }
}

pub fn spell_duration(duration: Duration) -> String {
    format!(
        "{:#}",
        SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_in_their_usual_spellings() {
        for text in ["90000ms", "90 seconds", "1m30s", "1m, 30s", "1.5m", "PT90S"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        assert_eq!(parse_duration("500ms"), Ok(Duration::from_millis(500)));
        assert_eq!(parse_duration("2D"), Ok(Duration::from_secs(172_800)));
        assert_eq!(parse_duration("PT6M"), Ok(Duration::from_secs(360)));
        for (cause, texts) in [
            ("a number and a unit", &["30", "-5s", "soon", ""][..]),
            ("minutes or months", &["6M", "6 M", "1h30M"]),
            ("thousands or a fraction", &["2,160h", "1,5m", "1,000 days"]),
            (
                "vary in length",
                &["1 month", "6mo", "1y", "7 years", "P6M"],
            ),
            ("fraction", &["1.5d", "0.5 weeks", ".5s"]),
            ("limit of 366 days", &["400d"]),
        ] {
            texts.iter().for_each(|text| {
                assert!(parse_duration(text).unwrap_err().contains(cause), "{text}")
            });
        }
    }
}
