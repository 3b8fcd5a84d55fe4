//! Parses the values of flags.

use jiff::Timestamp;
use muster_base::parse_period;
use url::Url;

pub(crate) fn http_url(text: &str) -> Result<Url, String> {
    let url = text
        .parse()
        .ok()
        .filter(|url: &Url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "expected a URL that starts with http:// or https://".to_owned())
}

/// A date stands for its start in UTC.
pub(crate) fn exact_time(text: &str) -> Result<Timestamp, jiff::Error> {
    text.parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
}

pub(crate) fn or_a_date(why: String) -> String {
    format!("{why}; or give a date, or a time with its offset, such as 2030-01-31T10:00Z")
}

pub(crate) fn past(text: &str) -> Result<Timestamp, String> {
    exact_time(text).or_else(|_| {
        parse_period(text)
            .map(|age| Timestamp::now() - age)
            .map_err(or_a_date)
    })
}
