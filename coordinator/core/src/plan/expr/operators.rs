//! Arithmetic and comparison, with JSON's one kind of number.

use super::evaluate::EvalResult;
use super::functions::Kind;
use super::time::Time;
use super::value::Val;
use super::{Budget, time};
use crate::plan::json;
use cel::common::ast::operators as cel_op;
use serde_json::{Number, Value};
use std::cmp::Ordering;

/// What `in` costs for each item of a list, on top of comparing it.
const SEARCH_COST_PER_ITEM: usize = Budget::OPERATION / 8;

/// What `+` costs for each item of a list, on top of copying it if it is borrowed.
const MOVE_COST_PER_ITEM: usize = Budget::OPERATION / 8;

pub(super) const TOO_LARGE: &str = "the result is too large for a 64-bit number";
const UNWRAP_HELP: &str = "take the optional's value first, as in `input.?count.orValue(0)`";

#[derive(Clone, Copy, PartialEq)]
pub(in crate::plan) enum Operator {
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

/// The parser's name for each operator, such as `_+_` or `@in`, in the order of the variants.
const CEL_NAMES: [(&str, Operator); 12] = [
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
        CEL_NAMES
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, operator)| *operator)
    }

    pub(in crate::plan) fn symbol(self) -> &'static str {
        let (cel_name, _) = CEL_NAMES[self as usize];
        cel_name.trim_matches(['_', '@'])
    }

    /// Whether `<`, `<=`, `>` or `>=` is true for operands in this order. `None` for other
    /// operators.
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
        // `'a ' + type(3)` uses the name of the type.
        let [left, right] = [left, right].map(|side| match self {
            Self::Add => side.with_type_as_name(),
            _ => side,
        });
        if self == Self::Add && Kind::of(&left) == Kind::List && Kind::of(&right) == Kind::List {
            return concatenate([left, right], budget);
        }
        let wrong_types = || {
            let message = format!(
                "`{}` cannot take {} and {}",
                self.symbol(),
                left.kind(),
                right.kind()
            );
            match (&left, &right) {
                (Val::Optional(_), _) | (_, Val::Optional(_)) => {
                    format!("{message}; {UNWRAP_HELP}")
                }
                _ => message,
            }
        };
        Ok(match (self, left.as_json(), right.as_json()) {
            (Self::Equal, ..) => Val::owned(equal(&left, &right, budget)?),
            (Self::NotEqual, ..) => Val::owned(!equal(&left, &right, budget)?),
            (Self::In, ..) => Val::owned(contains(&right, &left, budget)?.ok_or_else(wrong_types)?),
            _ if left.is_time() || right.is_time() => {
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
            (Self::Add, ..) if let (Val::Bytes(a), Val::Bytes(b)) = (&left, &right) => {
                budget.spend(a.len() + b.len())?;
                Val::Bytes([&a[..], &b[..]].concat().into())
            }
            _ => return Err(wrong_types()),
        })
    }

    /// Arithmetic on two numbers. Integers stay exact, and their overflow is an error. Anything
    /// else is done in floating point, as is a division with a remainder: `7 / 2` is `3.5`.
    fn calculate(self, a: &Number, b: &Number) -> EvalResult<Value> {
        let overflow = || TOO_LARGE.to_owned();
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

fn concatenate(lists: [Val<'_>; 2], budget: &Budget) -> EvalResult<Val<'static>> {
    let mut joined = Vec::new();
    for list in lists {
        let items = list.into_items();
        budget.spend(items.len() * MOVE_COST_PER_ITEM)?;
        for item in items {
            joined.push(item.into_owned(budget)?);
        }
    }
    Ok(Val::list(joined))
}

fn equal(left: &Val<'_>, right: &Val<'_>, budget: &Budget) -> EvalResult<bool> {
    match (left, right) {
        (Val::Json(a), Val::Json(b)) => match (&**a, &**b) {
            (Value::Number(_), Value::Number(_)) => Ok(compare_json(a, b, budget)?.is_eq()),
            (a, b) if std::mem::discriminant(a) != std::mem::discriminant(b) => Ok(false),
            (a, b) => {
                budget.spend(json::estimated_bytes(a))?;
                Ok(a == b)
            }
        },
        (Val::Time(a), Val::Time(b)) => Ok(a == b),
        (Val::Bytes(_), Val::Bytes(_)) => Ok(order(left, right, budget)?.is_eq()),
        (Val::Optional(Some(a)), Val::Optional(Some(b))) => equal(a, b, budget),
        (Val::Optional(a), Val::Optional(b)) => Ok(a.is_none() && b.is_none()),
        // `input.?state == 'open'` is a mistake, which would otherwise be false without a word.
        (Val::Optional(_), other) | (other, Val::Optional(_)) => Err(format!(
            "cannot compare an optional with {}; {UNWRAP_HELP}",
            other.kind()
        )),
        (Val::Type(a), Val::Type(b)) => Ok(a.matches(*b)),
        (Val::Type(kind), Val::Json(name)) | (Val::Json(name), Val::Type(kind)) => {
            Ok(**name == kind.name())
        }
        (Val::List(a), Val::List(b)) if a.len() == b.len() => all_equal(a.iter().zip(b), budget),
        (Val::Map(a), Val::Map(b)) if a.len() == b.len() => {
            budget.spend(a.keys().map(String::len).sum())?;
            let pairs: Option<Vec<_>> = a
                .iter()
                .map(|(key, value)| Some((value, b.get(key)?)))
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
    for (a, b) in pairs {
        budget.spend(SEARCH_COST_PER_ITEM)?;
        if !equal(a, b, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Evaluates `wanted in container`. `None` if `in` cannot take values of these types.
fn contains(container: &Val<'_>, wanted: &Val<'_>, budget: &Budget) -> EvalResult<Option<bool>> {
    // A time or a type became a string if it left an earlier expression, or if it is a map's key.
    // So it is also looked for as a string.
    let as_string = match wanted {
        Val::Time(_) | Val::Type(_) => Some(Val::Json(wanted.clone().into_cow())),
        _ => None,
    };
    let wanted_as_json = as_string.as_ref().unwrap_or(wanted);
    if let Some(items) = container.items() {
        budget.spend(items.len() * SEARCH_COST_PER_ITEM)?;
        for item in items {
            let is_equal = match *item {
                Val::Json(_) => equal(wanted_as_json, &item, budget)?,
                _ => equal(wanted, &item, budget)?,
            };
            if is_equal {
                return Ok(Some(true));
            }
        }
        return Ok(Some(false));
    }
    let Some(Value::String(key)) = wanted_as_json.as_json() else {
        return Ok(None);
    };
    budget.spend(key.len())?;
    let is_map = Kind::of(container) == Kind::Map;
    Ok(is_map.then(|| container.has_key(key)))
}

/// `None` unless both are timestamps, or both are durations.
fn time_order(left: &Val<'_>, right: &Val<'_>) -> Option<Ordering> {
    match (left, right) {
        (Val::Time(Time::Timestamp(a)), Val::Time(Time::Timestamp(b))) => Some(a.cmp(b)),
        (Val::Time(Time::Duration(a)), Val::Time(Time::Duration(b))) => Some(a.cmp(b)),
        _ => None,
    }
}

pub(super) fn order(left: &Val<'_>, right: &Val<'_>, budget: &Budget) -> EvalResult<Ordering> {
    match left.as_json().zip(right.as_json()) {
        Some((a, b)) => compare_json(a, b, budget),
        None if let (Val::Bytes(a), Val::Bytes(b)) = (left, right) => {
            budget.spend(a.len().min(b.len()))?;
            Ok(a.cmp(b))
        }
        None => time_order(left, right)
            .ok_or_else(|| format!("cannot compare {} with {}", left.kind(), right.kind())),
    }
}

fn compare_json(a: &Value, b: &Value, budget: &Budget) -> EvalResult<Ordering> {
    let order = match (a, b) {
        (Value::Number(a), Value::Number(b)) => match (a.as_i128(), b.as_i128()) {
            (Some(a), Some(b)) => Some(a.cmp(&b)),
            _ => a.as_f64().partial_cmp(&b.as_f64()),
        },
        (Value::String(a), Value::String(b)) => {
            budget.spend(a.len().min(b.len()))?;
            Some(a.cmp(b))
        }
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        _ => None,
    };
    order.ok_or_else(|| format!("cannot compare {} with {}", json::kind(a), json::kind(b)))
}
