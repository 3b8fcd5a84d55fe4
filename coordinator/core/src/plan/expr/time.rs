//! Adapts the `cel` crate's timestamps and durations to Muster's values.
//!
//! The crate parses timestamps, does the arithmetic, answers the `get…` methods and formats both
//! types. This module adds only what the crate lacks or gets wrong:
//!
//! - The crate's `get…` methods answer in the offset that a timestamp was written with. CEL
//!   specifies UTC, so [`Time::from_cel`] converts every timestamp.
//! - Its timestamps need an offset with a colon, but many programs write `+0200` or `+02`. Some
//!   write a comma before the fraction.
//! - Its zones have no daylight saving time after 2099, and their names are case-sensitive. So
//!   [`wall_clock`] asks `jiff`, whose tables are built in, so that every node answers alike.
//! - Its parser of durations reads `1h30` as `1h` and `1.001s` as `1.000999999s`, and stops at
//!   292 years. So [`parse_duration`] is ours.
//! - Its operators do not check the range of every result.
//! - Its errors do not say how to write the value correctly.

use super::evaluate::EvalResult;
use super::functions::{cannot_take, library};
use super::operators::Operator;
use super::value::Val;
use cel::ExecutionError;
use chrono::{DateTime, Datelike, TimeDelta, Utc};
use muster_base::clip;
use serde_json::Value;

const NANOS_PER_SECOND: u32 = 1_000_000_000;
const HOURS_PER_YEAR: i64 = 8766;
const MAX_DURATION: TimeDelta = TimeDelta::hours(10_000 * HOURS_PER_YEAR);
const TIMESTAMP_OUT_OF_RANGE: &str = "a timestamp must be within the years 1 to 9999";
const DURATION_OUT_OF_RANGE: &str = "a duration must be within 10,000 years";

/// One of the crate's time values, known to be within range.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Time {
    Timestamp(DateTime<Utc>),
    Duration(TimeDelta),
}

impl Time {
    /// Checks the range of a time that the crate gave, and converts a timestamp to UTC.
    fn from_cel(value: cel::Value) -> EvalResult<Self> {
        match value {
            cel::Value::Timestamp(at) => {
                // CEL has no leap seconds, so `23:59:60` becomes `23:59:59`.
                let nanos = at.timestamp_subsec_nanos() % NANOS_PER_SECOND;
                DateTime::from_timestamp(at.timestamp(), nanos)
                    .filter(|utc| (1..=9999).contains(&utc.year()))
                    .map(Self::Timestamp)
                    .ok_or_else(|| TIMESTAMP_OUT_OF_RANGE.into())
            }
            cel::Value::Duration(length) if length.abs() <= MAX_DURATION => {
                Ok(Self::Duration(length))
            }
            _ => Err(DURATION_OUT_OF_RANGE.into()),
        }
    }

    pub(super) fn to_cel(self) -> cel::Value {
        match self {
            Self::Timestamp(at) => cel::Value::Timestamp(at.fixed_offset()),
            Self::Duration(length) => cel::Value::Duration(length),
        }
    }

    /// The string that a time becomes when it leaves its expression, such as `"5400s"`.
    pub(super) fn to_json(self) -> Value {
        let text = run("string", vec![self.to_cel()]).ok();
        text.and_then(|text| library::from_cel(text).ok())
            .expect("`string` takes every timestamp and duration")
    }
}

/// Calls a function of the crate that makes a time, or is given one.
pub(super) fn call(name: &str, args: &[Val<'_>]) -> EvalResult<Val<'static>> {
    let result = match (name, args) {
        ("duration", [Val::Json(text)]) if let Some(text) = text.as_str() => {
            let length = parse_duration(text).ok_or_else(|| {
                let help = "write it like 1h30m, in h, m, s, ms, us or ns";
                format!("`{}` is no duration; {help}", clip(text, 64))
            })?;
            cel::Value::Duration(length)
        }
        ("timestamp", [Val::Json(text)]) if let Some(text) = text.as_str() => {
            run(name, vec![with_full_offset(&text.replace(',', ".")).into()]).map_err(|_| {
                let help = "write it like 2026-01-31T09:00:00Z";
                format!("`{}` is no timestamp; {help}", clip(text, 64))
            })?
        }
        (_, [Val::Time(Time::Timestamp(at)), Val::Json(zone)])
            if name.starts_with("get")
                && let Some(local) = zone.as_str().and_then(|zone| wall_clock(*at, zone)) =>
        {
            run(name, vec![cel::Value::Timestamp(local.fixed_offset())])
                .map_err(|error| explain(&error, name, args))?
        }
        _ => {
            let cel_args = args.iter().map(|arg| match arg {
                Val::Time(time) => Ok(time.to_cel()),
                Val::Json(json) => library::to_cel(json),
                _ => Err(cannot_take(name, args)),
            });
            run(name, cel_args.collect::<EvalResult<_>>()?)
                .map_err(|error| explain(&error, name, args))?
        }
    };
    match result {
        cel::Value::Timestamp(_) | cel::Value::Duration(_) => Time::from_cel(result).map(Val::Time),
        other => library::from_cel(other).map(Val::owned),
    }
}

/// The value of `now()`, from the milliseconds that a scope gives for it.
pub(super) fn from_millis(millis: &Value) -> EvalResult<Val<'static>> {
    let time = millis.as_i64().and_then(DateTime::from_timestamp_millis);
    let time = time.ok_or("`now()` has no value here")?;
    Ok(Val::Time(Time::Timestamp(time)))
}

/// Arithmetic with a time on at least one side.
pub(super) fn operate(operator: Operator, sides: [Val<'_>; 2]) -> EvalResult<Val<'static>> {
    let wrong_types = || cannot_take(operator.symbol(), &sides);
    let [Val::Time(left), Val::Time(right)] = &sides else {
        return Err(wrong_types());
    };
    // These operators of `cel::Value` report an overflow. Those of the crate's evaluator can panic.
    let result = match operator {
        Operator::Add => left.to_cel() + right.to_cel(),
        Operator::Subtract => left.to_cel() - right.to_cel(),
        _ => return Err(wrong_types()),
    };
    match result {
        Ok(time) => Time::from_cel(time).map(Val::Time),
        // Two durations within range are too small to overflow, so this is a timestamp.
        Err(ExecutionError::Overflow(..)) => Err(TIMESTAMP_OUT_OF_RANGE.into()),
        Err(_) => Err(wrong_types()),
    }
}

fn run(name: &str, args: Vec<cel::Value>) -> cel::ResolveResult {
    let is_method = name.starts_with("get");
    library::run(name, is_method, args)
}

/// Puts an error of the crate in words for the plan's author.
fn explain(error: &ExecutionError, name: &str, args: &[Val<'_>]) -> String {
    let has_right_types = matches!(error, ExecutionError::FunctionError { .. });
    match args {
        [_seconds] if has_right_types && name == "timestamp" => TIMESTAMP_OUT_OF_RANGE.into(),
        [_timestamp, Val::Json(zone)] if has_right_types && let Some(zone) = zone.as_str() => {
            let help = "write it like Europe/Paris or +02:00";
            format!("`{}` is no time zone; {help}", clip(zone, 64))
        }
        _ => cannot_take(name, args),
    }
}

/// What clocks in the named zone show at this time, written as if it were UTC.
fn wall_clock(at: DateTime<Utc>, zone: &str) -> Option<DateTime<Utc>> {
    let zone = jiff::tz::TimeZoneDatabase::bundled().get(zone).ok()?;
    let offset = zone.to_offset(jiff::Timestamp::from_second(at.timestamp()).ok()?);
    at.checked_add_signed(TimeDelta::seconds(offset.seconds().into()))
}

/// Rewrites a timestamp that ends with `+02` or `+0200` so that it ends with `+02:00`.
fn with_full_offset(text: &str) -> String {
    let offset = text.rsplit(['+', '-']).next().unwrap_or_default();
    let is_digits = offset.bytes().all(|byte| byte.is_ascii_digit());
    match offset.len() {
        2 if is_digits => format!("{text}:00"),
        4 if is_digits => {
            let (up_to_hours, minutes) = text.split_at(text.len() - 2);
            format!("{up_to_hours}:{minutes}")
        }
        _ => text.to_owned(),
    }
}

/// Parses an optional sign and then numbers with units, such as `-1h30m` or `1.5s`.
fn parse_duration(text: &str) -> Option<TimeDelta> {
    let is_numeral = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    let mut sum = TimeDelta::zero();
    if rest == "0" {
        return Some(sum);
    }
    loop {
        let (number, after_number) = rest.split_at(rest.find(|c| !is_numeral(c))?);
        let unit_end = after_number.find(is_numeral).unwrap_or(after_number.len());
        let (unit, after_unit) = after_number.split_at(unit_end);
        sum = sum.checked_add(&parse_term(number, unit)?)?;
        rest = after_unit;
        if rest.is_empty() {
            return Some(if text.starts_with('-') { -sum } else { sum });
        }
    }
}

/// One number and its unit. The whole part is exact, and the fraction is rounded to a nanosecond.
/// A term that is too large saturates, so that the range check reports it.
fn parse_term(number: &str, unit: &str) -> Option<TimeDelta> {
    let unit_nanos: i64 = match unit {
        "h" => 3_600_000_000_000,
        "m" => 60_000_000_000,
        "s" => 1_000_000_000,
        "ms" => 1_000_000,
        "us" | "µs" => 1000,
        "ns" => 1,
        _ => return None,
    };
    if matches!(number, "" | ".") {
        return None;
    }
    let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
    let whole: i64 = format!("0{whole}").parse().ok()?;
    let fraction: f64 = format!("0{fraction}").parse().ok()?;
    let fraction_nanos = (fraction * unit_nanos as f64).round() as i128;
    let nanos = i128::from(whole) * i128::from(unit_nanos) + fraction_nanos;
    let seconds = i64::try_from(nanos / i128::from(NANOS_PER_SECOND)).ok()?;
    let subsecond_nanos = (nanos % i128::from(NANOS_PER_SECOND)) as u32;
    Some(TimeDelta::new(seconds, subsecond_nanos).unwrap_or(TimeDelta::MAX))
}
