//! Arithmetic and comparison, with JSON's one kind of number.

use super::evaluate::EvalResult;
use super::time::Time;
use super::value::Val;
use super::{Budget, time};
use crate::plan::json;
use cel::common::ast::operators as cel_op;
use serde_json::{Number, Value};
use std::cmp::Ordering;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
}

/// In the order of the variants.
const NAMES: [(&str, Operator); 12] = [
    (cel_op::ADD, Operator::Add),
    (cel_op::SUBSTRACT, Operator::Subtract),
    (cel_op::MULTIPLY, Operator::Multiply),
    (cel_op::DIVIDE, Operator::Divide),
    (cel_op::MODULO, Operator::Remainder),
    (cel_op::EQUALS, Operator::Equal),
    (cel_op::NOT_EQUALS, Operator::NotEqual),
    (cel_op::LESS, Operator::Less),
    (cel_op::LESS_EQUALS, Operator::AtMost),
    (cel_op::GREATER, Operator::Greater),
    (cel_op::GREATER_EQUALS, Operator::AtLeast),
    (cel_op::IN, Operator::In),
];

impl Operator {
    pub(super) fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|row| row.0 == name).map(|row| row.1)
    }

    pub(super) fn symbol(self) -> &'static str {
        NAMES[self as usize].0.trim_matches(['_', '@'])
    }

    /// For the four that ask about order.
    fn holds_for(self, order: Ordering) -> Option<bool> {
        match self {
            Self::Less => Some(order.is_lt()),
            Self::AtMost => Some(order.is_le()),
            Self::Greater => Some(order.is_gt()),
            Self::AtLeast => Some(order.is_ge()),
            _ => None,
        }
    }

    pub(super) fn apply<'a>(
        self,
        left: Val<'a>,
        right: Val<'a>,
        budget: &Budget,
    ) -> EvalResult<Val<'a>> {
        // A type is added to a string by its name.
        let named = |side| {
            if self == Self::Add && matches!(side, Val::Type(_)) {
                Val::Json(side.into_cow())
            } else {
                side
            }
        };
        let [left, right] = [left, right].map(named);
        let cannot = || {
            format!(
                "`{}` cannot take {} and {}",
                self.symbol(),
                left.kind(),
                right.kind()
            )
        };
        Ok(match (self, left.as_json(), right.as_json()) {
            (Self::Equal, ..) => Val::owned(equal(&left, &right, budget)?),
            (Self::NotEqual, ..) => Val::owned(!equal(&left, &right, budget)?),
            (Self::In, ..) => Val::owned(contains(&right, &left, budget)?.ok_or_else(cannot)?),
            _ if matches!(left, Val::Time(_)) || matches!(right, Val::Time(_)) => {
                match time_order(&left, &right).and_then(|order| self.holds_for(order)) {
                    Some(holds) => Val::owned(holds),
                    None => time::operate(self, [left, right])?,
                }
            }
            (Self::Less | Self::AtMost | Self::Greater | Self::AtLeast, ..) => {
                Val::owned(self.holds_for(order(&left, &right, budget)?) == Some(true))
            }
            (Self::Add, Some(Value::String(a)), Some(Value::String(b))) => {
                budget.spend(a.len() + b.len())?;
                Val::owned(format!("{a}{b}"))
            }
            (_, Some(Value::Number(a)), Some(Value::Number(b))) => {
                Val::owned(self.calculate(a, b)?)
            }
            (Self::Add, ..) if let Some((first, second)) = left.items().zip(right.items()) => {
                Val::list(
                    first
                        .chain(second)
                        .map(|item| item.copy(budget))
                        .collect::<EvalResult<_>>()?,
                )
            }
            _ => return Err(cannot()),
        })
    }

    /// Integers stay exact, and overflow is an error. Anything else is done in floating point.
    fn calculate(self, a: &Number, b: &Number) -> EvalResult<Value> {
        let overflow = || "the result is too large for a 64-bit number".to_owned();
        if matches!(self, Self::Divide | Self::Remainder) && b.as_f64() == Some(0.0) {
            return Err("division by zero".into());
        }
        if let (Some(a), Some(b)) = (a.as_i128(), b.as_i128())
            && (self != Self::Divide || a % b == 0)
        {
            let exact = match self {
                Self::Add => Some(a + b),
                Self::Subtract => Some(a - b),
                Self::Multiply => a.checked_mul(b),
                Self::Divide => Some(a / b),
                _ => Some(a % b),
            };
            return exact
                .and_then(Number::from_i128)
                .map(Value::Number)
                .ok_or_else(overflow);
        }
        let (a, b) = a.as_f64().zip(b.as_f64()).ok_or_else(overflow)?;
        let float = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            _ => a % b,
        };
        json::number(float).ok_or_else(overflow)
    }
}

fn equal(left: &Val<'_>, right: &Val<'_>, budget: &Budget) -> EvalResult<bool> {
    match (left, right) {
        (Val::Json(a), Val::Json(b)) => match (&**a, &**b) {
            (Value::Number(_), Value::Number(_)) => Ok(compare(a, b, budget)?.is_eq()),
            (a, b) if std::mem::discriminant(a) != std::mem::discriminant(b) => Ok(false),
            (a, b) => budget.spend(json::weight(a)).map(|()| a == b),
        },
        (Val::Time(a), Val::Time(b)) => Ok(a == b),
        (Val::Type(a), Val::Type(b)) => Ok(a.matches(*b)),
        (Val::Type(kind), Val::Json(name)) | (Val::Json(name), Val::Type(kind)) => {
            Ok(**name == kind.name())
        }
        (Val::List(a), Val::List(b)) if a.len() == b.len() => all_equal(a.iter().zip(b), budget),
        (Val::Map(a), Val::Map(b)) if a.len() == b.len() => {
            budget.spend(a.len() * b.len())?;
            let other = |key: &String| b.iter().find(|(own, _)| own == key).map(|(_, value)| value);
            let pairs: Option<Vec<_>> = a
                .iter()
                .map(|(key, value)| Some((value, other(key)?)))
                .collect();
            pairs.map_or(Ok(false), |pairs| all_equal(pairs.into_iter(), budget))
        }
        _ => Ok(false),
    }
}

fn all_equal<'v>(
    pairs: impl Iterator<Item = (&'v Val<'v>, &'v Val<'v>)>,
    budget: &Budget,
) -> EvalResult<bool> {
    pairs
        .map(|(a, b)| equal(a, b, budget))
        .find(|same| *same != Ok(true))
        .unwrap_or(Ok(true))
}

/// `None` if `in` cannot take the two.
fn contains(holder: &Val<'_>, wanted: &Val<'_>, budget: &Budget) -> EvalResult<Option<bool>> {
    // A time or a type that has left an expression is a string, and so is one that is a map's key.
    let as_text =
        matches!(wanted, Val::Time(_) | Val::Type(_)).then(|| Val::Json(wanted.clone().into_cow()));
    if let Some(items) = holder.items() {
        budget.spend(items.len() * Budget::OPERATION / 8)?;
        let is_wanted = |item: &Val<'_>| match (&as_text, item) {
            (Some(text), Val::Json(_)) => equal(text, item, budget),
            _ => equal(wanted, item, budget),
        };
        let found = items
            .map(|item| is_wanted(&item))
            .find(|found| *found != Ok(false));
        return Ok(Some(found.transpose()?.is_some()));
    }
    let Some(key) = as_text
        .as_ref()
        .unwrap_or(wanted)
        .as_json()
        .and_then(Value::as_str)
    else {
        return Ok(None);
    };
    budget.spend(key.len())?;
    Ok(match holder {
        Val::Map(entries) => Some(entries.iter().any(|(own, _)| own == key)),
        other => other
            .as_json()
            .and_then(Value::as_object)
            .map(|fields| fields.contains_key(key)),
    })
}

fn time_order(left: &Val<'_>, right: &Val<'_>) -> Option<Ordering> {
    match (left, right) {
        (Val::Time(Time::Timestamp(a)), Val::Time(Time::Timestamp(b))) => Some(a.cmp(b)),
        (Val::Time(Time::Duration(a)), Val::Time(Time::Duration(b))) => Some(a.cmp(b)),
        _ => None,
    }
}

pub(super) fn order(left: &Val<'_>, right: &Val<'_>, budget: &Budget) -> EvalResult<Ordering> {
    match left.as_json().zip(right.as_json()) {
        Some((a, b)) => compare(a, b, budget),
        None => time_order(left, right)
            .ok_or_else(|| format!("cannot compare {} with {}", left.kind(), right.kind())),
    }
}

fn compare(a: &Value, b: &Value, budget: &Budget) -> EvalResult<Ordering> {
    let order = match (a, b) {
        (Value::Number(a), Value::Number(b)) => match (a.as_i128(), b.as_i128()) {
            (Some(a), Some(b)) => Some(a.cmp(&b)),
            _ => a.as_f64().partial_cmp(&b.as_f64()),
        },
        (Value::String(a), Value::String(b)) => budget
            .spend(a.len().min(b.len()))
            .map(|()| Some(a.cmp(b)))?,
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        _ => None,
    };
    order.ok_or_else(|| format!("cannot compare {} with {}", json::kind(a), json::kind(b)))
}
