//! Functions on optionals: values that may be absent.

use super::Arguments;
use crate::plan::expr::evaluate::{EvalResult, expect_optional};
use crate::plan::expr::time::Time;
use crate::plan::expr::value::Val;
use serde_json::Value;

/// The first second of the year 1, which CEL takes as the zero of timestamps.
const ZERO_TIMESTAMP_SECONDS: i64 = -62_135_596_800;

pub(super) fn of(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    Ok(Val::optional(Some(args.take(0))))
}

pub(super) fn of_non_zero_value(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let value = Some(args.take(0)).filter(|value| !is_zero(value));
    Ok(Val::optional(value))
}

fn is_zero(value: &Val<'_>) -> bool {
    match value {
        Val::Json(json) => match &**json {
            Value::Null => true,
            Value::Bool(boolean) => !boolean,
            Value::Number(number) => number.as_f64() == Some(0.0),
            Value::String(text) => text.is_empty(),
            Value::Array(_) | Value::Object(_) => value.entry_count() == 0,
        },
        Val::Bytes(bytes) => bytes.is_empty(),
        Val::Time(Time::Duration(length)) => length.is_zero(),
        Val::Time(Time::Timestamp(at)) => {
            at.timestamp() == ZERO_TIMESTAMP_SECONDS && at.timestamp_subsec_nanos() == 0
        }
        Val::Type(_) | Val::Optional(_) | Val::List(_) | Val::Map(_) => false,
    }
}

pub(super) fn none(_: Arguments<'_>) -> EvalResult<Val<'_>> {
    Ok(Val::Optional(None))
}

pub(super) fn has_value(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    Ok(Val::owned(matches!(args.take(0), Val::Optional(Some(_)))))
}

pub(super) fn value(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    match args.take(0) {
        Val::Optional(Some(value)) => Ok(*value),
        _ => Err("the optional has no value; give a default with `orValue`".into()),
    }
}

pub(super) fn or(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    Ok(match args.take(0) {
        present @ Val::Optional(Some(_)) => present,
        _ => args.take(1),
    })
}

pub(super) fn or_value(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    Ok(match args.take(0) {
        Val::Optional(Some(value)) => *value,
        _ => args.take(1),
    })
}

/// The values of those optionals in a list that have one.
pub(super) fn unwrap_all(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let mut values = Vec::new();
    for item in args.take_items(0)? {
        values.extend(expect_optional(item, "each item of the list")?);
    }
    Val::collect(values.into_iter(), args.budget)
}
