//! The values that an expression works with: JSON, and also times and types. Those two become
//! strings only when they leave the expression.

use super::Budget;
use super::evaluate::EvalResult;
use super::time::Time;
use super::types::ValueType;
use crate::plan::json;
use serde_json::Value;
use std::borrow::Cow;

/// A value during evaluation. `'a` is the lifetime of the scope or the expression that JSON may be
/// borrowed from.
#[derive(Clone)]
pub(super) enum Val<'a> {
    Json(Cow<'a, Value>),
    Time(Time),
    Type(ValueType),
    /// A list with a time or a type somewhere in it. Any other list is `Json`.
    List(Vec<Val<'static>>),
    /// A map with a time or a type somewhere in it. No key comes twice.
    Map(Vec<(String, Val<'static>)>),
}

impl<'a> Val<'a> {
    pub(super) fn owned(value: impl Into<Value>) -> Self {
        Self::Json(Cow::Owned(value.into()))
    }

    pub(super) fn borrowed(value: &'a Value) -> Self {
        Self::Json(Cow::Borrowed(value))
    }

    /// A list, as `Json` if all its items are.
    pub(super) fn list(items: Vec<Val<'static>>) -> Self {
        if items.iter().all(Val::is_json) {
            Self::Json(Val::List(items).into_cow())
        } else {
            Self::List(items)
        }
    }

    /// A map, as `Json` if all its values are. If a key comes twice, the last entry wins.
    pub(super) fn map(entries: Vec<(String, Val<'static>)>) -> Self {
        if entries.iter().all(|(_, value)| value.is_json()) {
            return Self::Json(Val::Map(entries).into_cow());
        }
        let mut distinct: Vec<(String, Val<'static>)> = Vec::new();
        for (key, value) in entries {
            distinct.retain(|(earlier, _)| *earlier != key);
            distinct.push((key, value));
        }
        Self::Map(distinct)
    }

    fn is_json(&self) -> bool {
        matches!(self, Self::Json(_))
    }

    pub(super) fn as_json(&self) -> Option<&Value> {
        match self {
            Self::Json(value) => Some(value),
            _ => None,
        }
    }

    pub(super) fn is_time(&self) -> bool {
        matches!(self, Self::Time(_))
    }

    /// Whether this is a map, of either kind, that has the key.
    pub(super) fn has_key(&self, key: &str) -> bool {
        match self {
            Self::Map(entries) => entries.iter().any(|(entry_key, _)| entry_key == key),
            Self::Json(json) => json.get(key).is_some(),
            _ => false,
        }
    }

    /// Its items, if it is a list of either kind.
    pub(super) fn items(&self) -> Option<Box<dyn ExactSizeIterator<Item = Cow<'_, Val<'_>>> + '_>> {
        match self {
            Self::List(items) => Some(Box::new(items.iter().map(Cow::Borrowed))),
            other => {
                let items = other.as_json()?.as_array()?.iter();
                Some(Box::new(items.map(|item| Cow::Owned(Val::borrowed(item)))))
            }
        }
    }

    /// As JSON, with times and types as strings.
    pub(super) fn into_cow(self) -> Cow<'a, Value> {
        let to_json = |value: Val<'_>| value.into_cow().into_owned();
        Cow::Owned(match self {
            Self::Json(value) => return value,
            Self::Time(time) => time.to_json(),
            Self::Type(kind) => kind.name().into(),
            Self::List(items) => items.into_iter().map(to_json).collect(),
            Self::Map(entries) => entries
                .into_iter()
                .map(|(key, value)| (key, to_json(value)))
                .collect(),
        })
    }

    /// As owned JSON. Anything that has to be copied is charged to the budget.
    pub(super) fn into_json(self, budget: &Budget) -> EvalResult<Value> {
        Ok(self.into_owned(budget)?.into_cow().into_owned())
    }

    /// The value with nothing borrowed. Anything that has to be copied is charged to the budget.
    pub(super) fn into_owned(self, budget: &Budget) -> EvalResult<Val<'static>> {
        Ok(match self {
            Self::Json(Cow::Borrowed(value)) => Val::owned(budget.copy(value)?),
            Self::Json(Cow::Owned(value)) => Val::owned(value),
            Self::Time(time) => Val::Time(time),
            Self::Type(kind) => Val::Type(kind),
            Self::List(items) => Val::List(items),
            Self::Map(entries) => Val::Map(entries),
        })
    }

    /// The same value again. JSON is borrowed, and anything else is copied and charged.
    pub(super) fn reborrow(&self, budget: &Budget) -> EvalResult<Val<'_>> {
        match self {
            Self::Json(value) => Ok(Val::borrowed(value)),
            other => budget
                .spend(other.estimated_bytes())
                .map(|()| other.clone()),
        }
    }

    /// An owned copy, which is charged to the budget.
    pub(super) fn copy(&self, budget: &Budget) -> EvalResult<Val<'static>> {
        self.reborrow(budget)?.into_owned(budget)
    }

    /// Roughly the bytes that it takes in memory.
    pub(super) fn estimated_bytes(&self) -> usize {
        let overhead = json::estimated_bytes(&Value::Null);
        match self {
            Self::Json(value) => json::estimated_bytes(value),
            Self::Time(_) | Self::Type(_) => overhead,
            Self::List(items) => overhead + items.iter().map(Val::estimated_bytes).sum::<usize>(),
            Self::Map(entries) => {
                overhead
                    + entries
                        .iter()
                        .map(|(key, value)| key.len() + value.estimated_bytes())
                        .sum::<usize>()
            }
        }
    }

    /// The type of the value as messages name it, such as "a duration".
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Json(value) => json::kind(value),
            Self::Time(Time::Timestamp(_)) => "a timestamp",
            Self::Time(Time::Duration(_)) => "a duration",
            Self::Type(_) => "a type",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }
}
