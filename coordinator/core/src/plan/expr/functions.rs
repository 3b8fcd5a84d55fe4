//! The functions that work on values in place, Muster's additions among them.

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

#[derive(Clone, Copy)]
pub(super) enum Function {
    Size,
    Type,
    Sum,
    /// `min` keeps what is less, and `max` what is greater.
    Extreme(Ordering),
    Round,
}

impl Function {
    pub(super) const NAMES: [(&str, Self); 6] = [
        ("size", Self::Size),
        ("type", Self::Type),
        ("sum", Self::Sum),
        ("min", Self::Extreme(Ordering::Less)),
        ("max", Self::Extreme(Ordering::Greater)),
        ("round", Self::Round),
    ];
    pub(super) const USAGE: &str =
        "write size(x), type(x), sum(list), min(list), max(a, b), round(x) or round(x, 2)";

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|row| row.0 == name)
            .map(|row| row.1)
    }

    pub(super) fn takes(self, arguments: usize) -> bool {
        match self {
            Self::Size | Self::Type | Self::Sum => arguments == 1,
            Self::Extreme(_) => arguments >= 1,
            Self::Round => arguments == 1 || arguments == 2,
        }
    }

    pub(super) fn apply(self, args: &[Val<'_>], budget: &Budget) -> EvalResult<Val<'static>> {
        let first = args.first().ok_or(Self::USAGE)?;
        match self {
            Self::Size => size(first, budget).map(Val::owned),
            Self::Type => Ok(Val::Type(ValueType::of(first))),
            Self::Sum => sum(first, budget),
            Self::Extreme(keep) => match first.items().filter(|_| args.len() == 1) {
                Some(items) => extreme(items, keep, budget),
                None => extreme(args.iter().map(Cow::Borrowed), keep, budget),
            },
            Self::Round => {
                let number = first
                    .as_json()
                    .ok_or_else(|| format!("`round` takes a number, not {}", first.kind()))?;
                round(
                    number,
                    args.get(1)
                        .map_or(Some(0), |digits| digits.as_json()?.as_i64()),
                )
                .map(Val::owned)
            }
        }
    }
}

fn size(value: &Val<'_>, budget: &Budget) -> EvalResult<usize> {
    match (value, value.as_json()) {
        (_, Some(Value::String(text))) => {
            budget.spend(text.len() / 8).map(|()| text.chars().count())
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
        if !matches!(*item, Val::Time(Time::Duration(_)))
            && !item.as_json().is_some_and(Value::is_number)
        {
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

fn extreme<'a>(
    mut values: impl Iterator<Item = Cow<'a, Val<'a>>>,
    keep: Ordering,
    budget: &Budget,
) -> EvalResult<Val<'static>> {
    let first = values.next().ok_or("an empty list has no `min` or `max`")?;
    let best = values.try_fold(first, |best, value| {
        budget.spend(Budget::OPERATION)?;
        order(&value, &best, budget).map(|order| if order == keep { value } else { best })
    })?;
    best.copy(budget)
}

/// Halves go away from zero.
fn round(value: &Value, digits: Option<i64>) -> EvalResult<Value> {
    let digits = digits
        .filter(|digits| (0..=15).contains(digits))
        .ok_or("`round` takes 0 to 15 digits")?;
    let float = value
        .as_f64()
        .ok_or_else(|| format!("`round` takes a number, not {}", json::kind(value)))?;
    // Shifting the decimal text, not multiplying, is what makes 1.005 round up as it is written.
    let shifted = format!("{float}e{digits}")
        .parse::<f64>()
        .ok()
        .filter(|_| value.is_f64());
    let rounded = shifted.and_then(|shifted| format!("{}e-{digits}", shifted.round()).parse().ok());
    Ok(rounded
        .and_then(json::number)
        .unwrap_or_else(|| value.clone()))
}
