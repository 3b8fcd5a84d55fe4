//! The values of an expression: JSON, and the times and types that become strings only when they leave it.

use super::Budget;
use super::evaluate::EvalResult;
use super::time::Time;
use super::types::ValueType;
use crate::plan::json;
use serde_json::Value;
use std::borrow::Cow;

#[derive(Clone)]
pub(super) enum Val<'a> {
    Json(Cow<'a, Value>),
    Time(Time),
    Type(ValueType),
    /// A list with a time or a type somewhere in it. Any other list is `Json`.
    List(Vec<Val<'static>>),
    /// Likewise for a map. No key comes twice.
    Map(Vec<(String, Val<'static>)>),
}

impl<'a> Val<'a> {
    pub(super) fn owned(value: impl Into<Value>) -> Self {
        Self::Json(Cow::Owned(value.into()))
    }

    pub(super) fn borrowed(value: &'a Value) -> Self {
        Self::Json(Cow::Borrowed(value))
    }

    pub(super) fn list(items: Vec<Val<'static>>) -> Self {
        if items.iter().all(Val::is_json) {
            Self::Json(Val::List(items).into_cow())
        } else {
            Self::List(items)
        }
    }

    /// Of entries with one key, the last counts.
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
        if let Self::Json(value) = self {
            Some(value)
        } else {
            None
        }
    }

    /// Its items, if it is a list of either kind.
    pub(super) fn items(&self) -> Option<Box<dyn ExactSizeIterator<Item = Cow<'_, Val<'_>>> + '_>> {
        match self {
            Self::List(items) => Some(Box::new(items.iter().map(Cow::Borrowed))),
            other => Some(Box::new(
                other
                    .as_json()?
                    .as_array()?
                    .iter()
                    .map(|item| Cow::Owned(Val::borrowed(item))),
            )),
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

    pub(super) fn into_json(self, budget: &Budget) -> EvalResult<Value> {
        Ok(self.into_owned(budget)?.into_cow().into_owned())
    }

    /// The value with nothing borrowed. What has to be copied for that is paid for.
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

    /// The same value again. JSON is borrowed, and anything else is copied and paid for.
    pub(super) fn reborrow(&self, budget: &Budget) -> EvalResult<Val<'_>> {
        match self {
            Self::Json(value) => Ok(Val::borrowed(value)),
            other => budget.spend(other.weight()).map(|()| other.clone()),
        }
    }

    /// A copy, which is paid for.
    pub(super) fn copy(&self, budget: &Budget) -> EvalResult<Val<'static>> {
        self.reborrow(budget)?.into_owned(budget)
    }

    /// Roughly the bytes that it takes in memory.
    pub(super) fn weight(&self) -> usize {
        let own = json::weight(&Value::Null);
        match self {
            Self::Json(value) => json::weight(value),
            Self::Time(_) | Self::Type(_) => own,
            Self::List(items) => own + items.iter().map(Val::weight).sum::<usize>(),
            Self::Map(entries) => {
                own + entries
                    .iter()
                    .map(|(key, value)| key.len() + value.weight())
                    .sum::<usize>()
            }
        }
    }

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
