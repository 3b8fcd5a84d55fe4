//! Views of values that can be sorted or hashed, so that work on a long list is not quadratic.

use super::Budget;
use super::evaluate::EvalResult;
use super::functions::Kind;
use super::time::Time;
use super::value::Val;
use serde_json::{Number, Value};
use std::collections::BTreeMap;

/// What one comparison in a sort costs, on top of reading the keys.
const COMPARISON_COST: usize = Budget::OPERATION / 4;
/// Comparing costs one unit of the budget for this many bytes of a key.
const BYTES_COMPARED_PER_UNIT: usize = 8;
/// Hashing a value costs this many times less than copying it.
const HASHES_PER_COPY: usize = 3;

/// A value in a form whose `==` is that of expressions.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum HashKey<'v> {
    Number(ExactNumber),
    Json(&'v Value),
    Bytes(&'v [u8]),
    Time(Time),
    Type(&'static str),
    Optional(Option<Box<HashKey<'v>>>),
    List(Vec<HashKey<'v>>),
    Map(BTreeMap<&'v str, HashKey<'v>>),
}

impl<'v> HashKey<'v> {
    /// Also charges for hashing and comparing the key.
    pub(super) fn new(value: &'v Val<'_>, budget: &Budget) -> EvalResult<Self> {
        budget.spend(Budget::OPERATION + value.estimated_bytes() / HASHES_PER_COPY)?;
        Ok(Self::of(value))
    }

    fn of(value: &'v Val<'_>) -> Self {
        match value {
            Val::Json(json) => match &**json {
                Value::Number(number) => Self::Number(ExactNumber::of(number)),
                other => Self::Json(other),
            },
            Val::Bytes(bytes) => Self::Bytes(bytes),
            Val::Time(time) => Self::Time(*time),
            Val::Type(kind) => Self::Type(kind.name()),
            Val::Optional(value) => {
                Self::Optional(value.as_ref().map(|value| Self::of(value).into()))
            }
            Val::List(items) => Self::List(items.iter().map(Self::of).collect()),
            Val::Map(entries) => {
                let entries = entries.iter();
                Self::Map(
                    entries
                        .map(|(key, value)| (key.as_str(), Self::of(value)))
                        .collect(),
                )
            }
        }
    }
}

/// A number in a total order. Comparing an integer with a float as two floats would not be one,
/// since several large integers round to the same float.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ExactNumber {
    /// The bits of the nearest float, arranged so that they sort as the floats do.
    nearest: i64,
    whole_part: i128,
}

impl ExactNumber {
    fn of(number: &Number) -> Self {
        let float = number.as_f64().unwrap_or_default();
        let magnitude = float.abs().to_bits() as i64;
        Self {
            nearest: if float < 0.0 { -magnitude } else { magnitude },
            whole_part: number.as_i128().unwrap_or(float as i128),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortKey<'v> {
    Bool(bool),
    Number(ExactNumber),
    /// Bytes, or the UTF-8 of a string.
    Bytes(&'v [u8]),
    Time(Time),
}

impl<'v> SortKey<'v> {
    fn of(value: &'v Val<'_>) -> EvalResult<Self> {
        Ok(match (value, value.as_json()) {
            (_, Some(Value::Bool(boolean))) => Self::Bool(*boolean),
            (_, Some(Value::Number(number))) => Self::Number(ExactNumber::of(number)),
            (_, Some(Value::String(text))) => Self::Bytes(text.as_bytes()),
            (Val::Bytes(bytes), _) => Self::Bytes(bytes),
            (Val::Time(time), _) => Self::Time(*time),
            _ => {
                return Err(format!(
                    "cannot sort by {}, which has no order",
                    value.kind()
                ));
            }
        })
    }

    fn comparison_cost(&self) -> usize {
        match self {
            Self::Bytes(bytes) => COMPARISON_COST + bytes.len() / BYTES_COMPARED_PER_UNIT,
            _ => COMPARISON_COST,
        }
    }
}

/// The positions of the keys, from that of the least to that of the greatest. Equal keys keep their
/// order. All must be of one kind.
pub(super) fn sorted_positions(keys: &[Val<'_>], budget: &Budget) -> EvalResult<Vec<usize>> {
    budget.spend_on_items(keys.len())?;
    let sort_keys: Vec<_> = keys.iter().map(SortKey::of).collect::<EvalResult<_>>()?;
    if let [first, rest @ ..] = keys
        && let Some(other) = rest.iter().find(|key| Kind::of(key) != Kind::of(first))
    {
        return Err(format!(
            "cannot compare {} with {}",
            first.kind(),
            other.kind()
        ));
    }
    let cost_per_pass: usize = sort_keys.iter().map(SortKey::comparison_cost).sum();
    let passes = keys.len().next_power_of_two().ilog2() as usize;
    budget.spend(cost_per_pass.saturating_mul(passes))?;
    let mut positions: Vec<_> = (0..keys.len()).collect();
    positions.sort_by_key(|position| &sort_keys[*position]);
    Ok(positions)
}
