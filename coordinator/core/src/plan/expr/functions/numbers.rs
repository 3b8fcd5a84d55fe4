//! Functions on numbers: CEL's `math`, and Muster's own `sum`, `min`, `max` and `round`.

use super::{Arguments, Kind};
use crate::plan::expr::Budget;
use crate::plan::expr::evaluate::EvalResult;
use crate::plan::expr::operators::{Operator, TOO_LARGE, order};
use crate::plan::expr::value::Val;
use crate::plan::json;
use serde_json::{Number, Value};
use std::cmp::Ordering;

const MAX_ROUNDED_DIGITS: i64 = 15;

pub(super) fn sum(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let items = args.take(0).into_items();
    args.budget.spend_on_items(items.len())?;
    let mut total = None;
    for item in items {
        if !matches!(Kind::of(&item), Kind::Number | Kind::Duration) {
            return Err(format!(
                "`sum` takes numbers or durations, but the list holds {}",
                item.kind()
            ));
        }
        total = Some(match total {
            None => item,
            Some(total) => Operator::Add.apply(total, item, args.budget)?,
        });
    }
    Ok(total.unwrap_or(Val::owned(0)))
}

/// The least value if `wanted` is `Less`, and the greatest if it is `Greater`. The values are those
/// of one list, or else the arguments themselves.
pub(super) fn extreme(mut args: Arguments<'_>, wanted: Ordering) -> EvalResult<Val<'_>> {
    let is_one_list = matches!(&args.values[..], [only] if Kind::of(only) == Kind::List);
    let mut values = if is_one_list {
        args.take(0).into_items()
    } else {
        Box::new(args.values.into_iter())
    };
    let mut best = values
        .next()
        .ok_or_else(|| format!("an empty list has no `{}`", args.name))?;
    for value in values {
        args.budget.spend(Budget::OPERATION)?;
        if order(&value, &best, args.budget)? == wanted {
            best = value;
        }
    }
    Ok(best)
}

pub(super) fn extreme_number(args: Arguments<'_>, wanted: Ordering) -> EvalResult<Val<'_>> {
    let name = args.name;
    let best = extreme(args, wanted)?;
    match Kind::of(&best) {
        Kind::Number => Ok(best),
        _ => Err(format!(
            "`{name}` takes numbers, but the list holds {}",
            best.kind()
        )),
    }
}

/// The number, if it is stored as a float. An integer may be more exact than any float.
fn stored_float(number: &Value) -> Option<f64> {
    number.as_f64().filter(|_| number.is_f64())
}

fn from_float(float: f64) -> EvalResult<Val<'static>> {
    let number = json::number(float).ok_or(TOO_LARGE)?;
    Ok(Val::owned(number))
}

fn from_integer(integer: i128) -> EvalResult<Val<'static>> {
    let number = Number::from_i128(integer).ok_or(TOO_LARGE)?;
    Ok(Val::owned(number))
}

/// An argument that must be a whole number, with or without a sign.
fn wide_integer(args: &Arguments<'_>, position: usize) -> EvalResult<i128> {
    match args.json(position).as_u64() {
        Some(unsigned) => Ok(unsigned.into()),
        None => args.integer(position).map(i128::from),
    }
}

pub(super) fn to_whole(mut args: Arguments<'_>, rounding: fn(f64) -> f64) -> EvalResult<Val<'_>> {
    match stored_float(args.json(0)) {
        Some(float) => from_float(rounding(float)),
        None => Ok(args.take(0)),
    }
}

pub(super) fn abs(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    match stored_float(args.json(0)) {
        Some(float) => from_float(float.abs()),
        None => from_integer(wide_integer(&args, 0)?.abs()),
    }
}

pub(super) fn sign(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let float = args.json(0).as_f64().unwrap_or_default();
    from_float(if float == 0.0 { 0.0 } else { float.signum() })
}

pub(super) fn sqrt(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let float = args.json(0).as_f64().unwrap_or_default();
    if float < 0.0 {
        return Err(format!("{} has no square root", args.json(0)));
    }
    from_float(float.sqrt())
}

pub(super) fn combine_bits(
    args: Arguments<'_>,
    combine: fn(i128, i128) -> i128,
) -> EvalResult<Val<'_>> {
    from_integer(combine(wide_integer(&args, 0)?, wide_integer(&args, 1)?))
}

pub(super) fn invert_bits(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    change_bits(&args, |bits| !bits)
}

/// A shift by 64 or more gives 0.
pub(super) fn shift_bits(
    args: Arguments<'_>,
    shift: fn(u64, u32) -> Option<u64>,
) -> EvalResult<Val<'_>> {
    let distance = u32::try_from(args.count(1)?).unwrap_or(u32::MAX);
    change_bits(&args, |bits| shift(bits, distance).unwrap_or(0))
}

/// Changes the 64 bits of the first argument. They have a sign, unless the number is too large for
/// that.
fn change_bits(args: &Arguments<'_>, change: impl Fn(u64) -> u64) -> EvalResult<Val<'static>> {
    let integer = wide_integer(args, 0)?;
    let bits = change(integer as u64);
    Ok(match i64::try_from(integer) {
        Ok(_) => Val::owned(bits as i64),
        Err(_) => Val::owned(bits),
    })
}

/// Rounds halves away from zero.
pub(super) fn round(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let digits = match args.values.len() {
        1 => Some(0),
        _ => args.json(1).as_i64(),
    };
    let digits = digits
        .filter(|digits| (0..=MAX_ROUNDED_DIGITS).contains(digits))
        .ok_or_else(|| format!("`round` takes 0 to {MAX_ROUNDED_DIGITS} digits"))?;
    let rounded = stored_float(args.json(0)).and_then(|float| round_float(float, digits));
    Ok(rounded.map_or_else(|| args.take(0), Val::owned))
}

/// Moves the decimal point in the number's text, instead of multiplying. So 1.005 rounds up as it
/// is written, although the nearest float is a little less. `None` on overflow.
fn round_float(float: f64, digits: i64) -> Option<Value> {
    let shifted: f64 = format!("{float}e{digits}").parse().ok()?;
    let rounded = format!("{}e-{digits}", shifted.round()).parse().ok()?;
    json::number(rounded)
}
