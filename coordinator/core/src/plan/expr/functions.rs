//! The functions that Muster implements itself. `size` and `type` are CEL's, but read a value in
//! place. `sum`, `min`, `max` and `round` are Muster's additions.

use super::Budget;
use super::evaluate::EvalResult;
use super::operators::{Operator, order};
use super::time::Time;
use super::types::ValueType;
use super::value::Val;
use crate::plan::json;
use serde_json::Value;
use std::borrow::Cow;
use std::cmp::Ordering;

/// Counting a string's characters costs one unit of the budget for this many bytes.
const BYTES_COUNTED_PER_UNIT: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Function {
    Size,
    Type,
    Sum,
    Min,
    Max,
    Round,
}

impl Function {
    pub(super) const NAMES: [(&str, Self); 6] = [
        ("size", Self::Size),
        ("type", Self::Type),
        ("sum", Self::Sum),
        ("min", Self::Min),
        ("max", Self::Max),
        ("round", Self::Round),
    ];
    pub(super) const USAGE: &str =
        "write size(x), type(x), sum(list), min(list), max(a, b), round(x) or round(x, 2)";

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, function)| *function)
    }

    /// Whether the function can be called with this many arguments.
    pub(super) fn takes(self, arguments: usize) -> bool {
        match self {
            Self::Size | Self::Type | Self::Sum => arguments == 1,
            Self::Min | Self::Max => arguments >= 1,
            Self::Round => arguments == 1 || arguments == 2,
        }
    }

    pub(super) fn apply(self, args: &[Val<'_>], budget: &Budget) -> EvalResult<Val<'static>> {
        let first = args.first().ok_or(Self::USAGE)?;
        match self {
            Self::Size => size(first, budget).map(Val::owned),
            Self::Type => Ok(Val::Type(ValueType::of(first))),
            Self::Sum => sum(first, budget),
            Self::Min => min_or_max(args, Ordering::Less, budget),
            Self::Max => min_or_max(args, Ordering::Greater, budget),
            Self::Round => {
                let number = first
                    .as_json()
                    .ok_or_else(|| format!("`round` takes a number, not {}", first.kind()))?;
                let digits = match args.get(1) {
                    Some(digits) => digits.as_json().and_then(Value::as_i64),
                    None => Some(0),
                };
                round(number, digits).map(Val::owned)
            }
        }
    }
}

fn size(value: &Val<'_>, budget: &Budget) -> EvalResult<usize> {
    match (value, value.as_json()) {
        (_, Some(Value::String(text))) => {
            budget.spend(text.len() / BYTES_COUNTED_PER_UNIT)?;
            Ok(text.chars().count())
        }
        (_, Some(Value::Array(items))) => Ok(items.len()),
        (_, Some(Value::Object(fields))) => Ok(fields.len()),
        (Val::List(items), _) => Ok(items.len()),
        (Val::Map(entries), _) => Ok(entries.len()),
        _ => Err(format!("{} has no size", value.kind())),
    }
}

fn sum(list: &Val<'_>, budget: &Budget) -> EvalResult<Val<'static>> {
    let items = list
        .items()
        .ok_or_else(|| format!("`sum` takes a list, not {}", list.kind()))?;
    budget.spend(items.len() * Budget::OPERATION)?;
    let mut total = None;
    for item in items {
        let is_duration = matches!(*item, Val::Time(Time::Duration(_)));
        let is_number = item.as_json().is_some_and(Value::is_number);
        if !is_duration && !is_number {
            return Err(format!(
                "`sum` takes numbers or durations, but the list holds {}",
                item.kind()
            ));
        }
        total = Some(match total {
            None => item.copy(budget)?,
            Some(total) => Operator::Add
                .apply(total, item.into_owned(), budget)?
                .into_owned(budget)?,
        });
    }
    Ok(total.unwrap_or(Val::owned(0)))
}

/// The extreme of one list, or else of the arguments themselves.
fn min_or_max(args: &[Val<'_>], wanted: Ordering, budget: &Budget) -> EvalResult<Val<'static>> {
    match args {
        [only] if let Some(items) = only.items() => extreme(items, wanted, budget),
        _ => extreme(args.iter().map(Cow::Borrowed), wanted, budget),
    }
}

/// The least value if `wanted` is `Less`, and the greatest if it is `Greater`.
fn extreme<'a>(
    mut values: impl Iterator<Item = Cow<'a, Val<'a>>>,
    wanted: Ordering,
    budget: &Budget,
) -> EvalResult<Val<'static>> {
    let mut best = values.next().ok_or("an empty list has no `min` or `max`")?;
    for value in values {
        budget.spend(Budget::OPERATION)?;
        if order(&value, &best, budget)? == wanted {
            best = value;
        }
    }
    best.copy(budget)
}

/// Rounds halves away from zero. `digits` is `None` if that argument was not a whole number.
fn round(value: &Value, digits: Option<i64>) -> EvalResult<Value> {
    let digits = digits
        .filter(|digits| (0..=15).contains(digits))
        .ok_or("`round` takes 0 to 15 digits")?;
    let float = value
        .as_f64()
        .ok_or_else(|| format!("`round` takes a number, not {}", json::kind(value)))?;
    // An integer stays as it is, since a float may not hold it exactly.
    let rounded = if value.is_f64() {
        round_float(float, digits)
    } else {
        None
    };
    Ok(rounded.unwrap_or_else(|| value.clone()))
}

/// Moves the decimal point in the number's text, instead of multiplying. So 1.005 rounds up as it
/// is written, although the nearest float is a little less. `None` on overflow.
fn round_float(float: f64, digits: i64) -> Option<Value> {
    let shifted: f64 = format!("{float}e{digits}").parse().ok()?;
    let rounded = format!("{}e-{digits}", shifted.round()).parse().ok()?;
    json::number(rounded)
}
