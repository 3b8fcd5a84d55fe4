//! The functions that work on JSON in place, Muster's additions among them.

use super::Budget;
use super::evaluate::Outcome;
use super::operators::{Operator, compare};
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

/// The value of a type's name, as `type()` gives it. `int`, `uint` and `double` are one type.
pub(super) fn type_named(name: &str) -> Option<&str> {
    match name {
        "int" | "uint" | "double" => Some("number"),
        "null_type" | "bool" | "string" | "list" | "map" => Some(name),
        _ => None,
    }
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
    pub(super) const USAGE: &str = "write size(x), type(x), sum(list), min(list), max(a, b), round(x) or round(x, 2)";

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|row| row.0 == name).map(|row| row.1)
    }

    pub(super) fn takes(self, arguments: usize) -> bool {
        match self {
            Self::Size | Self::Type | Self::Sum => arguments == 1,
            Self::Extreme(_) => arguments >= 1,
            Self::Round => arguments == 1 || arguments == 2,
        }
    }

    pub(super) fn apply(self, args: &[Cow<'_, Value>], budget: &Budget) -> Outcome<Value> {
        let first = args.first().map_or(&Value::Null, |first| first);
        match (self, first) {
            (Self::Size, Value::String(text)) => budget.spend(text.len() / 8).map(|()| text.chars().count().into()),
            (Self::Size, Value::Array(items)) => Ok(items.len().into()),
            (Self::Size, Value::Object(fields)) => Ok(fields.len().into()),
            (Self::Size, other) => Err(format!("{} has no size", json::kind(other))),
            (Self::Type, Value::Null) => Ok("null_type".into()),
            (Self::Type, Value::Bool(_)) => Ok("bool".into()),
            (Self::Type, other) => Ok(json::kind(other).trim_start_matches("a ").into()),
            (Self::Sum, Value::Array(items)) => {
                budget.spend(items.len() * Budget::OPERATION)?;
                items.iter().try_fold(Value::from(0), |total, item| match (&total, item) {
                    (Value::Number(total), Value::Number(item)) => Operator::Add.calculate(total, item),
                    _ => Err(format!("`sum` takes numbers, but the list holds {}", json::kind(item))),
                })
            }
            (Self::Sum, other) => Err(format!("`sum` takes a list, not {}", json::kind(other))),
            (Self::Extreme(keep), Value::Array(items)) if args.len() == 1 => extreme(items.iter(), keep, budget),
            (Self::Extreme(keep), _) => extreme(args.iter().map(|arg| &**arg), keep, budget),
            (Self::Round, _) => round(first, args.get(1).map_or(Some(0), |digits| digits.as_i64())),
        }
    }
}

fn extreme<'a>(mut values: impl Iterator<Item = &'a Value>, keep: Ordering, budget: &Budget) -> Outcome<Value> {
    let first = values.next().ok_or("an empty list has no `min` or `max`")?;
    let best = values.try_fold(first, |best, value| {
        budget.spend(Budget::OPERATION)?;
        compare(value, best, budget).map(|order| if order == keep { value } else { best })
    })?;
    budget.copy(best)
}

/// Halves go away from zero.
fn round(value: &Value, digits: Option<i64>) -> Outcome<Value> {
    let digits = digits.filter(|digits| (0..=15).contains(digits)).ok_or("`round` takes 0 to 15 digits")?;
    let float = value.as_f64().ok_or_else(|| format!("`round` takes a number, not {}", json::kind(value)))?;
    // Shifting the decimal text, not multiplying, is what makes 1.005 round up as it is written.
    let shifted = format!("{float}e{digits}").parse::<f64>().ok().filter(|_| value.is_f64());
    let rounded = shifted.and_then(|shifted| format!("{}e-{digits}", shifted.round()).parse().ok());
    Ok(rounded.and_then(json::number).unwrap_or_else(|| value.clone()))
}
