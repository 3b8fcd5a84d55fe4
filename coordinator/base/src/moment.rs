//! Points in time, and durations as people write them.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::{Add, Sub};
use std::time::Duration;

/// Milliseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Moment(pub i64);

impl Moment {
    /// The same time as a `Timestamp`. A moment outside its range gives the latest timestamp.
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }

    /// The first moment that is not before `time`, for the bound of a range. `From` would round
    /// down.
    pub fn at_or_after(time: Timestamp) -> Self {
        const ALMOST_A_MILLISECOND: Duration = Duration::from_nanos(999_999);
        time.checked_add(ALMOST_A_MILLISECOND)
            .unwrap_or(time)
            .into()
    }

    /// The time from `earlier` to this moment, or zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        let millis = self.0.saturating_sub(earlier.0);
        Duration::from_millis(millis.try_into().unwrap_or(0))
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

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(saturating_millis(duration)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_millis(duration)))
    }
}

fn saturating_millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

const SECONDS_PER_DAY: u64 = 24 * 3600;
const LEAP_YEAR: Duration = Duration::from_secs(366 * SECONDS_PER_DAY);

/// Parses a duration of up to a year, such as `30s`, `1h30m`, `2 days`, `1.5h` or `PT30S`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    parse_up_to(text, LEAP_YEAR)
}

/// Like [`parse_duration`], but allows up to 100 years. It is for how long data is kept.
pub fn parse_retention(text: &str) -> Result<Duration, String> {
    parse_up_to(text, LEAP_YEAR * 100)
}

fn parse_up_to(text: &str, max: Duration) -> Result<Duration, String> {
    let lowercase = text.trim().to_lowercase();
    let span = lowercase.parse::<Span>().ok();
    check_common_mistakes(text, &lowercase, span)?;
    let duration = span
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| Duration::try_from(signed).ok());
    match duration {
        Some(duration) if duration <= max => Ok(duration),
        Some(_) => Err(format!(
            "`{text}` is longer than the limit of {} days",
            max.as_secs() / SECONDS_PER_DAY
        )),
        None => Err(format!(
            "`{text}` is not a duration; write a number and a unit, such as 500ms, 30s, 15m, 2h or \
             7d"
        )),
    }
}

/// Refuses spellings that are ambiguous, and explains those that are almost right. `span` is what
/// `lowercase` parses as, if anything.
fn check_common_mistakes(text: &str, lowercase: &str, span: Option<Span>) -> Result<(), String> {
    // Some people write `6M` for six months. Read as a retention of six minutes, that would erase
    // their data for good. In ISO 8601, the position of an `M` shows what it means.
    let is_iso_8601 = lowercase.starts_with('p');
    let has_capital_m = text
        .split(|c: char| !c.is_alphabetic())
        .any(|unit| unit == "M");
    if has_capital_m && !is_iso_8601 {
        return Err(format!(
            "`{text}` could be minutes or months; write `m` for minutes, or days, such as 180d"
        ));
    }
    let has_comma_after_digit = lowercase
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_digit() && pair[1] == b',');
    if has_comma_after_digit {
        return Err(format!(
            "`{text}`: a comma could mark thousands or a fraction; write 2160h, or 1.5h"
        ));
    }
    if span.is_some_and(|span| span.get_months() != 0 || span.get_years() != 0) {
        return Err(format!(
            "`{text}`: months and years vary in length; write days, such as 30d or 365d"
        ));
    }
    let has_unsupported_fraction = span.is_none()
        && lowercase.contains('.')
        && lowercase.replace('.', "").parse::<Span>().is_ok();
    if has_unsupported_fraction {
        return Err(format!(
            "`{text}`: write a fraction as in 0.5h, and only of hours or less; 1.5d is 36h"
        ));
    }
    Ok(())
}

/// Formats a duration for people, such as `1h 30m`.
pub fn format_duration(duration: Duration) -> String {
    let signed = SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX);
    format!("{signed:#}")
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
            for text in texts {
                assert!(parse_duration(text).unwrap_err().contains(cause), "{text}");
            }
        }
    }
}
