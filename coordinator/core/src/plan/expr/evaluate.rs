//! Walks an expression. Values are borrowed from the scope for as long as possible, and every copy is paid for.

use super::lower::{ExprNode, Loop};
use super::value::Val;
use super::{Budget, Scope};
use crate::plan::json;
use muster_base::{clip, did_you_mean};
use serde_json::Value;
use std::borrow::Cow;

pub(super) type EvalResult<T> = Result<T, String>;

pub(super) struct Local<'a> {
    value: &'a Val<'a>,
    outer: Option<&'a Local<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Evaluator<'a> {
    pub scope: &'a dyn Scope,
    pub budget: &'a Budget,
    pub locals: Option<&'a Local<'a>>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn evaluate(self, node: &'a ExprNode) -> EvalResult<Val<'a>> {
        self.budget.spend(Budget::OPERATION)?;
        Ok(match node {
            ExprNode::Literal(value) => Val::Json(Cow::Borrowed(value)),
            ExprNode::Type(kind) => Val::Type(*kind),
            ExprNode::Variable(variable) => Val::Json(self.scope.variable(*variable)),
            ExprNode::Step(name, field) => Val::Json(self.scope.step(name, *field)),
            ExprNode::Local(outwards) => {
                let local = std::iter::successors(self.locals, |local| local.outer).nth(*outwards);
                local.map_or(Ok(Val::owned(Value::Null)), |local| {
                    local.value.reborrow(self.budget)
                })?
            }
            ExprNode::Has(holder, key) => Val::owned(match self.evaluate(holder)? {
                Val::Map(entries) => entries.iter().any(|(own, _)| own == key),
                other => other
                    .as_json()
                    .is_some_and(|holder| holder.get(key).is_some()),
            }),
            ExprNode::Index(pair) => {
                let key = self.json(&pair[1])?;
                self.budget.spend(key.as_str().map_or(0, str::len))?;
                self.select(self.evaluate(&pair[0])?, &key)?
            }
            ExprNode::List(items) => Val::list(
                items
                    .iter()
                    .map(|item| self.owned(item))
                    .collect::<EvalResult<_>>()?,
            ),
            ExprNode::Map(entries) => {
                let entry = |[key, value]: &'a [ExprNode; 2]| match self
                    .evaluate(key)?
                    .into_json(self.budget)?
                {
                    Value::String(key) => Ok((key, self.owned(value)?)),
                    other => Err(format!(
                        "a map's key must be a string, not {}",
                        json::kind(&other)
                    )),
                };
                Val::map(entries.iter().map(entry).collect::<EvalResult<_>>()?)
            }
            ExprNode::Not(operand) => Val::owned(!self.truth(operand)?),
            ExprNode::Logic(decisive, pair) => {
                Val::owned(self.search(*decisive, pair.iter().map(|side| self.truth(side)))?)
            }
            ExprNode::Choice(parts) => self.evaluate(if self.truth(&parts[0])? {
                &parts[1]
            } else {
                &parts[2]
            })?,
            ExprNode::Binary(operator, pair) => operator.apply(
                self.evaluate(&pair[0])?,
                self.evaluate(&pair[1])?,
                self.budget,
            )?,
            ExprNode::Function(function, args) => {
                let args = args
                    .iter()
                    .map(|arg| self.evaluate(arg))
                    .collect::<EvalResult<Vec<_>>>()?;
                function.apply(&args, self.budget)?
            }
            ExprNode::Library(call, args) => call.apply(
                args.iter()
                    .map(|arg| self.evaluate(arg))
                    .collect::<EvalResult<_>>()?,
                self.budget,
            )?,
            ExprNode::Loop(range, body) => self.run_loop(self.evaluate(range)?, body)?,
        })
    }

    fn json(self, node: &'a ExprNode) -> EvalResult<Cow<'a, Value>> {
        self.evaluate(node).map(Val::into_cow)
    }

    fn owned(self, node: &'a ExprNode) -> EvalResult<Val<'static>> {
        self.evaluate(node)?.into_owned(self.budget)
    }

    fn truth(self, node: &'a ExprNode) -> EvalResult<bool> {
        let value = self.evaluate(node)?;
        let truth = value.as_json().and_then(Value::as_bool);
        truth.ok_or_else(|| format!("expected true or false, but found {}", value.kind()))
    }

    fn select(self, holder: Val<'a>, key: &Value) -> EvalResult<Val<'a>> {
        let position = key.as_u64().map(|position| position as usize);
        Ok(match holder {
            Val::Json(Cow::Borrowed(holder)) => Val::borrowed(self.index(holder, key)?),
            Val::List(mut items) if let Some(at) = position.filter(|at| *at < items.len()) => {
                items.swap_remove(at)
            }
            Val::Map(mut entries)
                if let Some(at) = entries.iter().position(|(own, _)| key == own) =>
            {
                entries.swap_remove(at).1
            }
            time @ Val::Time(_) => return Err(format!("{} has no keys or items", time.kind())),
            other => Val::owned(self.budget.copy(self.index(&other.into_cow(), key)?)?),
        })
    }

    fn index<'v>(self, holder: &'v Value, key: &Value) -> EvalResult<&'v Value> {
        match (holder, key) {
            (Value::Object(fields), Value::String(key)) if fields.is_empty() => Err(format!(
                "there is no key `{}`, because the map is empty",
                clip(key, 64)
            )),
            (Value::Object(fields), Value::String(key)) => fields.get(key).ok_or_else(|| {
                let known = fields.keys().take(21).map(String::as_str);
                format!(
                    "there is no key `{}`; {}",
                    clip(key, 64),
                    did_you_mean(key, known)
                )
            }),
            (Value::Array(items), Value::Number(position)) => (position
                .as_u64()
                .and_then(|at| items.get(at as usize)))
            .ok_or_else(|| format!("there is no item {position} in a list of {}", items.len())),
            (_, Value::String(key)) => Err(format!(
                "{} has no key `{}`",
                json::kind(holder),
                clip(key, 64)
            )),
            _ => Err(format!(
                "{} cannot be indexed by {}",
                json::kind(holder),
                json::kind(key)
            )),
        }
    }

    /// As CEL requires, a test that decides the whole outweighs an error in another, whichever comes first.
    fn search(
        self,
        decisive: bool,
        tests: impl Iterator<Item = EvalResult<bool>>,
    ) -> EvalResult<bool> {
        let mut outcome = Ok(!decisive);
        for test in tests {
            match test {
                Ok(value) if value == decisive => return test,
                Ok(_) => {}
                Err(_) => {
                    // Wording an error takes far longer than an operation.
                    self.budget.spend(500 * Budget::OPERATION)?;
                    outcome = outcome.and(test);
                }
            }
        }
        outcome
    }

    fn with<T>(self, value: &Val<'_>, body: impl FnOnce(Evaluator<'_>) -> T) -> T {
        body(Evaluator {
            locals: Some(&Local {
                value,
                outer: self.locals,
            }),
            ..self
        })
    }

    /// Agents that keep JSON in protobuf send keys in any order, and a result must not depend on it.
    fn sorted_keys<'k>(self, keys: impl Iterator<Item = &'k String>) -> EvalResult<Val<'static>> {
        let mut keys: Vec<_> = keys.collect();
        self.budget.spend(
            keys.iter()
                .map(|key| key.len() + 4 * Budget::OPERATION)
                .sum(),
        )?;
        keys.sort_unstable();
        Ok(Val::owned(
            keys.into_iter().map(String::as_str).collect::<Value>(),
        ))
    }

    fn run_loop(self, range: Val<'a>, body: &'a Loop) -> EvalResult<Val<'static>> {
        let range = match range {
            Val::Map(entries) => self.sorted_keys(entries.iter().map(|(key, _)| key))?,
            Val::Json(ref json) if let Some(fields) = json.as_object() => {
                self.sorted_keys(fields.keys())?
            }
            other => other,
        };
        let items = range
            .items()
            .ok_or_else(|| format!("cannot loop over {}", range.kind()))?;
        let passes = |test: &ExprNode, item: &Val<'_>| self.with(item, |inner| inner.truth(test));
        match body {
            Loop::Search(decisive, test) => self
                .search(*decisive, items.map(|item| passes(test, &item)))
                .map(Val::owned),
            Loop::ExistsOne(test) => {
                let matches: EvalResult<usize> =
                    items.map(|item| passes(test, &item).map(usize::from)).sum();
                Ok(Val::owned(matches? == 1))
            }
            Loop::Collect(test, keep) => {
                let mut kept = Vec::new();
                for item in items {
                    if test.as_ref().map_or(Ok(true), |test| passes(test, &item))? {
                        kept.push(self.with(&item, |inner| inner.owned(keep))?);
                    }
                }
                Ok(Val::list(kept))
            }
        }
    }
}
