//! The values that an expression works with: JSON, and also bytes, times, types and optionals.
//! Those become JSON only when they leave the expression.

use super::Budget;
use super::evaluate::EvalResult;
use super::time::Time;
use super::types::ValueType;
use crate::plan::json;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use indexmap::IndexMap;
use serde_json::Value;
use std::borrow::Cow;
use std::ops::Range;

/// A value during evaluation. `'a` is the lifetime of the scope or the expression that it may be
/// borrowed from.
#[derive(Clone)]
pub(super) enum Val<'a> {
    Json(Cow<'a, Value>),
    Bytes(Cow<'a, [u8]>),
    Time(Time),
    Type(ValueType),
    Optional(Option<Box<Val<'a>>>),
    /// A list with something in it that is not JSON. Any other list is `Json`.
    List(Vec<Val<'static>>),
    /// Likewise for a map.
    Map(Entries),
}

pub(super) type Entries = IndexMap<String, Val<'static>>;

/// An iterator that knows its length, so that it can be charged for before it is run.
pub(super) type Counted<'a, T> = Box<dyn ExactSizeIterator<Item = T> + 'a>;

impl Default for Val<'_> {
    fn default() -> Self {
        Self::owned(Value::Null)
    }
}

impl<'a> Val<'a> {
    pub(super) fn owned(value: impl Into<Value>) -> Self {
        Self::Json(Cow::Owned(value.into()))
    }

    pub(super) fn borrowed(value: &'a Value) -> Self {
        Self::Json(Cow::Borrowed(value))
    }

    pub(super) fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Box::new))
    }

    /// A list, as `Json` if all its items are.
    pub(super) fn list(items: Vec<Val<'static>>) -> Self {
        if items.iter().all(Val::is_json) {
            Self::Json(Val::List(items).into_cow())
        } else {
            Self::List(items)
        }
    }

    /// A list of these items. Those that are borrowed are copied, and charged to the budget.
    pub(super) fn collect<'i>(
        items: impl Iterator<Item = Val<'i>>,
        budget: &Budget,
    ) -> EvalResult<Self> {
        let items = items.map(|item| item.into_owned(budget));
        Ok(Self::list(items.collect::<EvalResult<_>>()?))
    }

    /// A map, as `Json` if all its values are.
    pub(super) fn map(entries: Entries) -> Self {
        if entries.values().all(Val::is_json) {
            Self::Json(Val::Map(entries).into_cow())
        } else {
            Self::Map(entries)
        }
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

    /// A type as its name, and any other value as it is.
    pub(super) fn with_type_as_name(self) -> Self {
        match self {
            Self::Type(kind) => Self::owned(kind.name()),
            other => other,
        }
    }

    /// Whether this is a map that has the key, or an optional that holds such a map.
    pub(super) fn has_key(&self, key: &str) -> bool {
        match self {
            Self::Map(entries) => entries.contains_key(key),
            Self::Json(json) => json.get(key).is_some(),
            Self::Optional(Some(value)) => value.has_key(key),
            _ => false,
        }
    }

    /// How many items or entries it has. That is 0 unless it is a list or a map.
    pub(super) fn entry_count(&self) -> usize {
        match (self, self.as_json()) {
            (Self::List(items), _) => items.len(),
            (Self::Map(entries), _) => entries.len(),
            (_, Some(Value::Array(items))) => items.len(),
            (_, Some(Value::Object(fields))) => fields.len(),
            _ => 0,
        }
    }

    /// Its items, if it is a list of either kind.
    pub(super) fn items(&self) -> Option<Counted<'_, Cow<'_, Val<'_>>>> {
        match self {
            Self::List(items) => Some(Box::new(items.iter().map(Cow::Borrowed))),
            other => {
                let items = other.as_json()?.as_array()?.iter();
                Some(Box::new(items.map(|item| Cow::Owned(Val::borrowed(item)))))
            }
        }
    }

    /// The items of a list, which are moved or borrowed, and never copied. So a chain of functions
    /// on a list copies each item once. Any other value has no items.
    pub(super) fn into_items(self) -> Counted<'a, Self> {
        let count = self.entry_count();
        self.into_items_at(0..count)
    }

    /// As [`Self::into_items`], for some positions.
    pub(super) fn into_items_at(self, range: Range<usize>) -> Counted<'a, Self> {
        match self {
            Self::Json(Cow::Borrowed(Value::Array(items))) => {
                let items = items.get(range).unwrap_or_default();
                Box::new(items.iter().map(Self::borrowed))
            }
            Self::Json(Cow::Owned(Value::Array(items))) => {
                let items = items.into_iter().take(range.end).skip(range.start);
                Box::new(items.map(Self::owned))
            }
            Self::List(items) => {
                let items: Vec<Self> = items;
                Box::new(items.into_iter().take(range.end).skip(range.start))
            }
            _ => Box::new(std::iter::empty()),
        }
    }

    /// The entries of a map, which are moved or borrowed. Any other value has none.
    pub(super) fn into_entries(self) -> Counted<'a, (Cow<'a, str>, Self)> {
        match self {
            Self::Json(Cow::Borrowed(Value::Object(fields))) => {
                let fields = fields.iter();
                Box::new(fields.map(|(key, value)| (key.as_str().into(), Self::borrowed(value))))
            }
            Self::Json(Cow::Owned(Value::Object(fields))) => {
                let fields = fields.into_iter();
                Box::new(fields.map(|(key, value)| (key.into(), Self::owned(value))))
            }
            Self::Map(entries) => {
                let entries = entries.into_iter();
                Box::new(entries.map(|(key, value)| -> (_, Self) { (key.into(), value) }))
            }
            _ => Box::new(std::iter::empty()),
        }
    }

    /// As JSON. Times and types become strings, bytes become base64, and an optional becomes its
    /// value or null.
    pub(super) fn into_cow(self) -> Cow<'a, Value> {
        let to_json = |value: Val<'_>| value.into_cow().into_owned();
        Cow::Owned(match self {
            Self::Json(value) => return value,
            Self::Optional(Some(value)) => return value.into_cow(),
            Self::Optional(None) => Value::Null,
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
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
        let value = self.into_owned(budget)?;
        budget.spend(value.base64_bytes())?;
        Ok(value.into_cow().into_owned())
    }

    /// The room that its bytes take when they are written as base64.
    fn base64_bytes(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len().div_ceil(3) * 4,
            Self::Optional(Some(value)) => value.base64_bytes(),
            Self::List(items) => items.iter().map(Val::base64_bytes).sum(),
            Self::Map(entries) => entries.values().map(Val::base64_bytes).sum(),
            _ => 0,
        }
    }

    /// The value with nothing borrowed. Anything that has to be copied is charged to the budget.
    pub(super) fn into_owned(self, budget: &Budget) -> EvalResult<Val<'static>> {
        Ok(match self {
            Self::Json(Cow::Borrowed(value)) => Val::owned(budget.copy(value)?),
            Self::Json(Cow::Owned(value)) => Val::owned(value),
            Self::Bytes(bytes) => {
                if let Cow::Borrowed(bytes) = bytes {
                    budget.spend(bytes.len())?;
                }
                Val::Bytes(Cow::Owned(bytes.into_owned()))
            }
            Self::Time(time) => Val::Time(time),
            Self::Type(kind) => Val::Type(kind),
            Self::Optional(None) => Val::Optional(None),
            Self::Optional(Some(value)) => Val::optional(Some(value.into_owned(budget)?)),
            Self::List(items) => Val::List(items),
            Self::Map(entries) => Val::Map(entries),
        })
    }

    /// The same value again. JSON and bytes are borrowed, and anything else is copied and charged.
    pub(super) fn reborrow(&self, budget: &Budget) -> EvalResult<Val<'_>> {
        match self {
            Self::Json(value) => Ok(Val::borrowed(value)),
            Self::Bytes(bytes) => Ok(Val::Bytes(Cow::Borrowed(bytes))),
            Self::Optional(Some(value)) => {
                budget.spend(Budget::OPERATION)?;
                Ok(Val::optional(Some(value.reborrow(budget)?)))
            }
            other => budget
                .spend(other.estimated_bytes())
                .map(|()| other.clone()),
        }
    }

    /// Roughly the bytes that it takes in memory.
    pub(super) fn estimated_bytes(&self) -> usize {
        let contents = match self {
            Self::Json(value) => return json::estimated_bytes(value),
            Self::Time(_) | Self::Type(_) | Self::Optional(None) => 0,
            Self::Bytes(bytes) => bytes.len(),
            Self::Optional(Some(value)) => value.estimated_bytes(),
            Self::List(items) => items.iter().map(Val::estimated_bytes).sum(),
            Self::Map(entries) => entries
                .iter()
                .map(|(key, value)| key.len() + value.estimated_bytes())
                .sum(),
        };
        json::estimated_bytes(&Value::Null) + contents
    }

    /// The type of the value as messages name it, such as "a duration".
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Json(value) => json::kind(value),
            Self::Bytes(_) => "bytes",
            Self::Time(Time::Timestamp(_)) => "a timestamp",
            Self::Time(Time::Duration(_)) => "a duration",
            Self::Type(_) => "a type",
            Self::Optional(_) => "an optional",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }
}
