//! CEL's timestamps and durations.
//!
//! The `cel` crate has them too, but with tables of zones that add 1.7 MiB to every process.

use super::evaluate::Outcome;
use super::operators::Operator;
use super::value::Val;
use jiff::civil::{DateTime, date};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};
use muster_base::clip;
use serde_json::Value;
use std::fmt;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
const LONGEST: SignedDuration = SignedDuration::from_hours(10_000 * 8766);
const UNITS: [(&str, i64); 7] = [
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1000),
    ("µs", 1000),
    ("ns", 1),
];

pub(super) const FUNCTIONS: [&str; 12] = [
    "timestamp",
    "duration",
    "getFullYear",
    "getMonth",
    "getDate",
    "getDayOfMonth",
    "getDayOfWeek",
    "getDayOfYear",
    "getHours",
    "getMinutes",
    "getSeconds",
    "getMilliseconds",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Time {
    /// In UTC. Jiff's own timestamps end a day short of 9999-12-31, which is a common way to write "never".
    Timestamp(DateTime),
    Duration(SignedDuration),
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timestamp(at) => write!(out, "{at}Z"),
            Self::Duration(length) => {
                let (sign, size) = (
                    if length.is_negative() { "-" } else { "" },
                    length.unsigned_abs(),
                );
                let exact = format!("{}.{:09}", size.as_secs(), size.subsec_nanos());
                write!(
                    out,
                    "{sign}{}s",
                    exact.trim_end_matches('0').trim_end_matches('.')
                )
            }
        }
    }
}

fn timestamp(at: Result<DateTime, jiff::Error>) -> Outcome<Val<'static>> {
    let at = at
        .ok()
        .filter(|at| at.year() > 0)
        .ok_or("a timestamp must be within the years 1 to 9999")?;
    Ok(Val::Time(Time::Timestamp(at)))
}

fn duration(length: Option<SignedDuration>) -> Outcome<Val<'static>> {
    let length = length.filter(|length| (-LONGEST..=LONGEST).contains(length));
    Ok(Val::Time(Time::Duration(
        length.ok_or("a duration must be within 10,000 years")?,
    )))
}

fn is_within_a_day(offset: &Offset) -> bool {
    offset.seconds().abs() < 24 * 3600
}

fn read_timestamp(text: &str) -> Outcome<Val<'static>> {
    // Jiff takes more than RFC 3339, and would read the `-10:00` of `09:00-10:00` as an offset.
    let is_plain = text.as_bytes().get(16) == Some(&b':') && !text.ends_with(']');
    let parts = Pieces::parse(text)
        .ok()
        .filter(|_| is_plain)
        .and_then(|parts| {
            Some((
                parts.date().to_datetime(parts.time()?),
                parts.to_numeric_offset().filter(is_within_a_day)?,
            ))
        });
    let (local, offset) = parts.ok_or_else(|| {
        format!(
            "`{}` is no timestamp; write it like 2026-01-31T09:00:00Z",
            clip(text, 64)
        )
    })?;
    timestamp(local.checked_sub(offset.duration_since(Offset::UTC)))
}

/// A sum of numbers with units. Jiff's grammar differs: it refuses the digits of a computed `1 / 3`, and takes `2,160h`.
fn read_duration(text: &str) -> Option<SignedDuration> {
    let is_numeral = |char: char| char.is_ascii_digit() || char == '.';
    let (mut rest, mut sum) = (
        text.strip_prefix(['+', '-']).unwrap_or(text),
        SignedDuration::ZERO,
    );
    if rest == "0" {
        return Some(sum);
    }
    loop {
        let (number, after) = rest.split_at(rest.find(|char| !is_numeral(char))?);
        let (unit, after) = after.split_at(after.find(is_numeral).unwrap_or(after.len()));
        let nanos = UNITS.iter().find(|row| row.0 == unit)?.1;
        let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
        number.parse::<f64>().ok()?;
        let whole = i128::from(format!("0{whole}").parse::<i64>().ok()?) * i128::from(nanos);
        let fraction = (format!("0{fraction}").parse::<f64>().ok()? * nanos as f64).round() as i128;
        (rest, sum) = (
            after,
            sum.checked_add(SignedDuration::try_from_nanos_i128(whole + fraction)?)?,
        );
        if rest.is_empty() {
            return Some(if text.starts_with('-') { -sum } else { sum });
        }
    }
}

/// The zones are those built in, so that every node gives the same answer.
fn in_zone(at: DateTime, zone: &str) -> Outcome<DateTime> {
    let unknown = || {
        format!(
            "`{}` is no time zone; write it like Europe/Paris or +02:00",
            clip(zone, 64)
        )
    };
    let found = if zone.contains(':') {
        let sign = if zone.starts_with(['+', '-']) {
            ""
        } else {
            "+"
        };
        let offset = jiff::fmt::strtime::parse("%:z", format!("{sign}{zone}"))
            .ok()
            .and_then(|read| read.offset());
        offset.filter(is_within_a_day).map(TimeZone::fixed)
    } else {
        TimeZoneDatabase::bundled()
            .get(zone)
            .ok()
            .filter(|zone| !zone.is_unknown())
    };
    let offset = found
        .ok_or_else(unknown)?
        .to_offset(Offset::UTC.to_timestamp(at).unwrap_or(Timestamp::MAX));
    at.checked_add(offset.duration_since(Offset::UTC))
        .map_err(|_| format!("in {zone} that is after the year 9999"))
}

fn field_of(at: DateTime, name: &str) -> Option<i16> {
    Some(match name {
        "getFullYear" => at.year(),
        "getMonth" => i16::from(at.month()) - 1,
        "getDate" => at.day().into(),
        "getDayOfMonth" => i16::from(at.day()) - 1,
        "getDayOfWeek" => at.weekday().to_sunday_zero_offset().into(),
        "getDayOfYear" => at.day_of_year() - 1,
        "getHours" => at.hour().into(),
        "getMinutes" => at.minute().into(),
        "getSeconds" => at.second().into(),
        "getMilliseconds" => at.millisecond(),
        _ => return None,
    })
}

fn count_of(length: SignedDuration, name: &str) -> Option<i64> {
    match name {
        "getHours" => Some(length.as_hours()),
        "getMinutes" => Some(length.as_mins()),
        "getSeconds" => Some(length.as_secs()),
        "getMilliseconds" => length.as_millis().try_into().ok(),
        _ => None,
    }
}

fn cannot_take(name: &str, args: &[Val<'_>]) -> String {
    let kinds: Vec<_> = args.iter().map(Val::kind).collect();
    format!(
        "`{name}` cannot take {}",
        if kinds.is_empty() {
            "nothing".into()
        } else {
            kinds.join(" and ")
        }
    )
}

/// One of [`FUNCTIONS`], or any other function that is given a time.
pub(super) fn call(name: &str, args: &[Val<'_>]) -> Outcome<Val<'static>> {
    let number = match (name, args) {
        ("timestamp", [Val::Time(same @ Time::Timestamp(_))])
        | ("duration", [Val::Time(same @ Time::Duration(_))]) => {
            return Ok(Val::Time(*same));
        }
        ("timestamp", [Val::Json(text)]) if let Some(text) = text.as_str() => {
            return read_timestamp(text);
        }
        ("timestamp", [Val::Json(seconds)]) if let Some(seconds) = seconds.as_i64() => {
            return timestamp(EPOCH.checked_add(SignedDuration::from_secs(seconds)));
        }
        ("duration", [Val::Json(text)]) if let Some(text) = text.as_str() => {
            let mend = "write it like 1h30m, in h, m, s, ms, us or ns";
            return duration(Some(read_duration(text).ok_or_else(|| {
                format!("`{}` is no duration; {mend}", clip(text, 64))
            })?));
        }
        ("string", [Val::Time(time)]) => return Ok(Val::owned(time.to_string())),
        ("int", [Val::Time(Time::Timestamp(at))]) => i64::try_from(
            at.duration_since(EPOCH)
                .as_nanos()
                .div_euclid(1_000_000_000),
        )
        .ok(),
        (_, [Val::Time(Time::Duration(length))]) => count_of(*length, name),
        (_, [Val::Time(Time::Timestamp(at))]) => field_of(*at, name).map(i64::from),
        (_, [Val::Time(Time::Timestamp(at)), Val::Json(zone)])
            if let (Value::String(zone), true) = (&**zone, name.starts_with("get")) =>
        {
            field_of(in_zone(*at, zone)?, name).map(i64::from)
        }
        _ => None,
    };
    number
        .map(Val::owned)
        .ok_or_else(|| cannot_take(name, args))
}

/// Arithmetic with a time on one side at least.
pub(super) fn operate(operator: Operator, sides: [Val<'_>; 2]) -> Outcome<Val<'static>> {
    use Operator::{Add, Subtract};
    use Time::{Duration, Timestamp};

    let [left, right] = sides.each_ref().map(|side| {
        if let Val::Time(time) = side {
            Some(*time)
        } else {
            None
        }
    });
    match (operator, left.zip(right)) {
        (Add, Some((Timestamp(at), Duration(length)) | (Duration(length), Timestamp(at)))) => {
            timestamp(at.checked_add(length))
        }
        (Add, Some((Duration(a), Duration(b)))) => duration(a.checked_add(b)),
        (Subtract, Some((Timestamp(at), Duration(length)))) => timestamp(at.checked_sub(length)),
        (Subtract, Some((Timestamp(a), Timestamp(b)))) => duration(Some(a.duration_since(b))),
        (Subtract, Some((Duration(a), Duration(b)))) => duration(a.checked_sub(b)),
        _ => Err(cannot_take(operator.symbol(), &sides)),
    }
}
