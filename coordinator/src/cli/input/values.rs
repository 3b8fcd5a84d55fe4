//! Parsers for the kinds of value that several commands take.

use jiff::Timestamp;
use muster_base::{parse_duration, parse_retention};
use url::Url;

pub(crate) fn http_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("expected a URL that starts with http:// or https://".to_owned()),
    }
}

/// An exact time, or a period such as `7d`, which means so long ago.
pub(crate) fn past_time(text: &str) -> Result<Timestamp, String> {
    if let Some(time) = exact_time(text) {
        return Ok(time);
    }
    let age = parse_retention(text).map_err(|why| suggest_exact_time(text, &why))?;
    Ok(Timestamp::now() - age)
}

/// An exact time, or a duration such as `90d`, which means so long from now.
pub(crate) fn future_time(text: &str) -> Result<Timestamp, String> {
    if let Some(time) = exact_time(text) {
        return Ok(time);
    }
    let delay = parse_duration(text).map_err(|why| suggest_exact_time(text, &why))?;
    Ok(Timestamp::now() + delay)
}

/// A time with its offset, or a date, which means the start of that day in UTC.
fn exact_time(text: &str) -> Option<Timestamp> {
    text.parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
        .ok()
}

fn suggest_exact_time(text: &str, why: &str) -> String {
    if text.parse::<jiff::civil::DateTime>().is_ok() {
        return "a time needs its offset, as in 2030-01-31T10:00Z or 2030-01-31T10:00+01:00".into();
    }
    format!("{why}; or give a date, or a time with its offset, such as 2030-01-31T10:00Z")
}
