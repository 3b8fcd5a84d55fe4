//! Arithmetic and comparison, with JSON's one kind of number.

use super::evaluate::{Outcome, Val};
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
    pub(super) fn holds_for(self, order: Ordering) -> Option<bool> {
        match self {
            Self::Less => Some(order.is_lt()),
            Self::AtMost => Some(order.is_le()),
            Self::Greater => Some(order.is_gt()),
            Self::AtLeast => Some(order.is_ge()),
            _ => None,
        }
    }

    pub(super) fn apply<'a>(self, left: Val<'a>, right: Val<'a>, budget: &Budget) -> Outcome<Val<'a>> {
        // A list holds a time as a string.
        let left = if self == Self::In { Val::Json(left.into_cow()) } else { left };
        let (Val::Json(a), Val::Json(b)) = (&left, &right) else {
            return time::operate(self, [left, right]);
        };
        let same = |a: &Value, b: &Value| match (a, b) {
            (Value::Number(_), Value::Number(_)) => Ok(compare(a, b, budget)?.is_eq()),
            _ if std::mem::discriminant(a) != std::mem::discriminant(b) => Ok(false),
            _ => budget.spend(json::weight(a)).map(|()| a == b),
        };
        Ok(match (self, &**a, &**b) {
            (Self::Equal, a, b) => Val::owned(same(a, b)?),
            (Self::NotEqual, a, b) => Val::owned(!same(a, b)?),
            (Self::Less | Self::AtMost | Self::Greater | Self::AtLeast, a, b) => {
                Val::owned(self.holds_for(compare(a, b, budget)?) == Some(true))
            }
            (Self::In, wanted, Value::Array(items)) => {
                budget.spend(items.len() * Budget::OPERATION / 8)?;
                let found = items.iter().map(|item| same(wanted, item)).find(|found| *found != Ok(false));
                Val::owned(found.transpose()?.is_some())
            }
            (Self::In, Value::String(key), Value::Object(fields)) => {
                budget.spend(key.len())?;
                Val::owned(fields.contains_key(key))
            }
            (Self::Add, Value::String(a), Value::String(b)) => {
                budget.spend(a.len() + b.len())?;
                Val::owned(format!("{a}{b}"))
            }
            (Self::Add, Value::Array(a), Value::Array(b)) => {
                Val::owned(a.iter().chain(b).map(|item| budget.copy(item)).collect::<Outcome<Value>>()?)
            }
            (_, Value::Number(a), Value::Number(b)) if self != Self::In => Val::owned(self.calculate(a, b)?),
            (_, a, b) => {
                return Err(format!("`{}` cannot take {} and {}", self.symbol(), json::kind(a), json::kind(b)));
            }
        })
    }

    /// Integers stay exact, and overflow is an error. Anything else is done in floating point.
    pub(super) fn calculate(self, a: &Number, b: &Number) -> Outcome<Value> {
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
            return exact.and_then(Number::from_i128).map(Value::Number).ok_or_else(overflow);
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

pub(super) fn compare(a: &Value, b: &Value, budget: &Budget) -> Outcome<Ordering> {
    let order = match (a, b) {
        (Value::Number(a), Value::Number(b)) => match (a.as_i128(), b.as_i128()) {
            (Some(a), Some(b)) => Some(a.cmp(&b)),
            _ => a.as_f64().partial_cmp(&b.as_f64()),
        },
        (Value::String(a), Value::String(b)) => budget.spend(a.len().min(b.len())).map(|()| Some(a.cmp(b)))?,
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        _ => None,
    };
    order.ok_or_else(|| format!("cannot compare {} with {}", json::kind(a), json::kind(b)))
}
