//! Takes an item out of a list, or a value out of a map.

use super::{EvalResult, Evaluator};
use crate::plan::expr::Budget;
use crate::plan::expr::functions::Kind;
use crate::plan::expr::tree::ExprNode;
use crate::plan::expr::value::Val;
use crate::plan::json;
use muster_base::{clip, did_you_mean};
use serde_json::Value;
use std::borrow::Cow;

/// A hint about a missing key considers only this many keys, which bounds its cost.
const MAX_KEYS_IN_HINT: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfMissing {
    Fail,
    /// The result is an optional.
    GiveNone,
}

impl<'a> Evaluator<'a> {
    pub(super) fn index(
        self,
        [container, key]: &'a [ExprNode; 2],
        if_missing: IfMissing,
    ) -> EvalResult<Val<'a>> {
        let key = match self.evaluate(key)? {
            key @ (Val::Optional(_) | Val::Bytes(_) | Val::List(_) | Val::Map(_)) => {
                return Err(format!("{} cannot be a key or a position", key.kind()));
            }
            key => key.into_cow(),
        };
        self.budget.spend(key.as_str().map_or(0, str::len))?;
        if let ExprNode::Local(depth, _) = container
            && let Some(found) = find_in_place(self.local(*depth)?, &key)
        {
            self.budget.spend(Budget::OPERATION)?;
            return Ok(wrap(found.reborrow(self.budget)?, if_missing));
        }
        select(self.evaluate(container)?, &key, if_missing)
    }
}

/// A list or a map that is not JSON cannot be borrowed whole. This reads one part of it, so that
/// the rest need not be copied.
fn find_in_place<'v>(container: &'v Val<'_>, key: &Value) -> Option<&'v Val<'static>> {
    match container {
        Val::List(items) => items.get(position(key)?),
        Val::Map(entries) => entries.get(key.as_str()?),
        _ => None,
    }
}

fn position(key: &Value) -> Option<usize> {
    key.as_u64()?.try_into().ok()
}

fn wrap(found: Val<'_>, if_missing: IfMissing) -> Val<'_> {
    match if_missing {
        IfMissing::Fail => found,
        IfMissing::GiveNone => Val::optional(Some(found)),
    }
}

/// If the container is borrowed, so is the result.
fn select<'a>(mut container: Val<'a>, key: &Value, if_missing: IfMissing) -> EvalResult<Val<'a>> {
    if if_missing == IfMissing::GiveNone && is_null(&container) {
        return Ok(Val::Optional(None));
    }
    // After one optional step in a path, every later step is optional too.
    let mut if_missing = if_missing;
    while let Val::Optional(content) = container {
        let Some(content) = content else {
            return Ok(Val::Optional(None));
        };
        container = *content;
        if_missing = IfMissing::GiveNone;
    }
    if let Some(found) = take(&mut container, key) {
        return Ok(wrap(found, if_missing));
    }
    let is_only_missing = match Kind::of(&container) {
        Kind::Map => key.is_string(),
        Kind::List => key.is_i64() || key.is_u64(),
        _ => false,
    };
    if is_only_missing && if_missing == IfMissing::GiveNone {
        return Ok(Val::Optional(None));
    }
    Err(why_not_found(&container, key))
}

/// Whether it is null, or an optional that holds null.
fn is_null(value: &Val<'_>) -> bool {
    match value {
        Val::Optional(Some(content)) => is_null(content),
        other => Kind::of(other) == Kind::Null,
    }
}

/// Borrows the part, or moves it out of the container.
fn take<'a>(container: &mut Val<'a>, key: &Value) -> Option<Val<'a>> {
    Some(match container {
        Val::Json(Cow::Borrowed(json)) => {
            let json: &'a Value = json;
            Val::borrowed(match key {
                Value::String(key) => json.get(key)?,
                _ => json.get(position(key)?)?,
            })
        }
        Val::Json(Cow::Owned(json)) => Val::owned(match key {
            Value::String(key) => json.get_mut(key)?.take(),
            _ => json.get_mut(position(key)?)?.take(),
        }),
        Val::List(items) => std::mem::take(items.get_mut(position(key)?)?),
        Val::Map(entries) => entries.swap_remove(key.as_str()?)?,
        _ => return None,
    })
}

fn why_not_found(container: &Val<'_>, key: &Value) -> String {
    let count = container.entry_count();
    match (Kind::of(container), key) {
        (Kind::Map, Value::String(key)) if count == 0 => {
            format!(
                "there is no key `{}`, because the map is empty",
                clip(key, 64)
            )
        }
        (Kind::Map, Value::String(key)) => {
            let mut hint = did_you_mean(key, first_keys(container));
            if count > MAX_KEYS_IN_HINT {
                hint = format!("among the first {MAX_KEYS_IN_HINT} of its {count} keys, {hint}");
            }
            format!("there is no key `{}`; {hint}", clip(key, 64))
        }
        (Kind::List, Value::Number(position)) => {
            format!("there is no item {position} in a list of {count}")
        }
        (Kind::Timestamp | Kind::Duration, _) => {
            format!("{} has no keys or items", container.kind())
        }
        (_, Value::String(key)) => format!("{} has no key `{}`", container.kind(), clip(key, 64)),
        _ => format!(
            "{} cannot be indexed by {}",
            container.kind(),
            json::kind(key)
        ),
    }
}

fn first_keys<'v>(map: &'v Val<'_>) -> Vec<&'v str> {
    let keys: Box<dyn Iterator<Item = &String>> = match (map, map.as_json()) {
        (Val::Map(entries), _) => Box::new(entries.keys()),
        (_, Some(Value::Object(fields))) => Box::new(fields.keys()),
        _ => Box::new(std::iter::empty()),
    };
    keys.take(MAX_KEYS_IN_HINT).map(String::as_str).collect()
}
