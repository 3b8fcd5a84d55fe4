//! Walks an expression. Values are borrowed from the scope for as long as possible, and every copy is paid for.

use super::lower::{Loop, Node};
use super::time::Time;
use super::{Budget, Scope};
use crate::base::{clip, did_you_mean};
use crate::plan::json;
use serde_json::{Map, Value};
use std::borrow::Cow;

pub(super) type Outcome<T> = Result<T, String>;

pub(super) enum Val<'a> {
    Json(Cow<'a, Value>),
    /// A timestamp or a duration. It becomes a string when it is put in a list, a map or a result.
    Time(Time),
}

impl<'a> Val<'a> {
    pub(super) fn owned(value: impl Into<Value>) -> Self {
        Self::Json(Cow::Owned(value.into()))
    }

    pub(super) fn into_cow(self) -> Cow<'a, Value> {
        match self {
            Self::Json(value) => value,
            Self::Time(time) => Cow::Owned(time.to_string().into()),
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Json(value) => json::kind(value),
            Self::Time(Time::Timestamp(_)) => "a timestamp",
            Self::Time(Time::Duration(_)) => "a duration",
        }
    }

    pub(super) fn into_json(self, budget: &Budget) -> Outcome<Value> {
        match self.into_cow() {
            Cow::Borrowed(value) => budget.copy(value),
            Cow::Owned(value) => Ok(value),
        }
    }
}

pub(super) struct Local<'a> {
    value: &'a Value,
    outer: Option<&'a Local<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Evaluator<'a> {
    pub scope: &'a dyn Scope,
    pub budget: &'a Budget,
    pub locals: Option<&'a Local<'a>>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn evaluate(self, node: &'a Node) -> Outcome<Val<'a>> {
        self.budget.spend(Budget::OPERATION)?;
        Ok(match node {
            Node::Literal(value) => Val::Json(Cow::Borrowed(value)),
            Node::Variable(variable) => Val::Json(self.scope.variable(*variable)),
            Node::Step(name, field) => Val::Json(self.scope.step(name, *field)),
            Node::Local(outwards) => {
                let local = std::iter::successors(self.locals, |local| local.outer).nth(*outwards);
                Val::Json(Cow::Borrowed(local.map_or(&Value::Null, |local| local.value)))
            }
            Node::Has(holder, key) => Val::owned(self.json(holder)?.get(key).is_some()),
            Node::Index(pair) => {
                let key = self.json(&pair[1])?;
                self.budget.spend(key.as_str().map_or(0, str::len))?;
                Val::Json(match self.json(&pair[0])? {
                    Cow::Borrowed(holder) => Cow::Borrowed(self.index(holder, &key)?),
                    Cow::Owned(holder) => Cow::Owned(self.budget.copy(self.index(&holder, &key)?)?),
                })
            }
            Node::List(items) => Val::owned(items.iter().map(|item| self.owned(item)).collect::<Outcome<Value>>()?),
            Node::Map(entries) => {
                let entry = |[key, value]: &'a [Node; 2]| match self.owned(key)? {
                    Value::String(key) => Ok((key, self.owned(value)?)),
                    other => Err(format!("a map's key must be a string, not {}", json::kind(&other))),
                };
                Val::owned(entries.iter().map(entry).collect::<Outcome<Map<_, _>>>()?)
            }
            Node::Not(operand) => Val::owned(!self.truth(operand)?),
            Node::Logic(decisive, pair) => {
                Val::owned(self.search(*decisive, pair.iter().map(|side| self.truth(side)))?)
            }
            Node::Choice(parts) => self.evaluate(if self.truth(&parts[0])? { &parts[1] } else { &parts[2] })?,
            Node::Binary(operator, pair) => {
                operator.apply(self.evaluate(&pair[0])?, self.evaluate(&pair[1])?, self.budget)?
            }
            Node::Function(function, args) => {
                let args = args.iter().map(|arg| self.json(arg)).collect::<Outcome<Vec<_>>>()?;
                Val::owned(function.apply(&args, self.budget)?)
            }
            Node::Library(call, args) => {
                call.apply(args.iter().map(|arg| self.evaluate(arg)).collect::<Outcome<_>>()?, self.budget)?
            }
            Node::Loop(range, body) => Val::owned(self.run_loop(&*self.json(range)?, body)?),
        })
    }

    fn json(self, node: &'a Node) -> Outcome<Cow<'a, Value>> {
        self.evaluate(node).map(Val::into_cow)
    }

    fn owned(self, node: &'a Node) -> Outcome<Value> {
        self.evaluate(node)?.into_json(self.budget)
    }

    fn truth(self, node: &'a Node) -> Outcome<bool> {
        let value = self.json(node)?;
        value.as_bool().ok_or_else(|| format!("expected true or false, but found {}", json::kind(&value)))
    }

    fn index<'v>(self, holder: &'v Value, key: &Value) -> Outcome<&'v Value> {
        match (holder, key) {
            (Value::Object(fields), Value::String(key)) if fields.is_empty() => {
                Err(format!("there is no key `{}`, because the map is empty", clip(key, 64)))
            }
            (Value::Object(fields), Value::String(key)) => fields.get(key).ok_or_else(|| {
                let known = fields.keys().take(21).map(String::as_str);
                format!("there is no key `{}`; {}", clip(key, 64), did_you_mean(key, known))
            }),
            (Value::Array(items), Value::Number(position)) => (position.as_u64().and_then(|at| items.get(at as usize)))
                .ok_or_else(|| format!("there is no item {position} in a list of {}", items.len())),
            (_, Value::String(key)) => Err(format!("{} has no key `{}`", json::kind(holder), clip(key, 64))),
            _ => Err(format!("{} cannot be indexed by {}", json::kind(holder), json::kind(key))),
        }
    }

    /// As CEL requires, a test that decides the whole outweighs an error in another, whichever comes first.
    fn search(self, decisive: bool, tests: impl Iterator<Item = Outcome<bool>>) -> Outcome<bool> {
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

    fn with<T>(self, value: &Value, body: impl FnOnce(Evaluator<'_>) -> T) -> T {
        body(Evaluator { locals: Some(&Local { value, outer: self.locals }), ..self })
    }

    fn run_loop(self, range: &Value, body: &'a Loop) -> Outcome<Value> {
        let items: Cow<'_, [Value]> = match range {
            Value::Array(items) => items.into(),
            Value::Object(fields) => {
                // Agents that keep JSON in protobuf send keys in any order, and a result must not depend on it.
                let mut keys: Vec<_> = fields.keys().collect();
                self.budget.spend(keys.iter().map(|key| key.len() + 4 * Budget::OPERATION).sum())?;
                keys.sort_unstable();
                keys.into_iter().map(|key| key.as_str().into()).collect()
            }
            other => return Err(format!("cannot loop over {}", json::kind(other))),
        };
        let passes = |test: &Node, item| self.with(item, |inner| inner.truth(test));
        match body {
            Loop::Search(decisive, test) => {
                self.search(*decisive, items.iter().map(|item| passes(test, item))).map(Value::Bool)
            }
            Loop::ExistsOne(test) => {
                let matches: Outcome<usize> = items.iter().map(|item| passes(test, item).map(usize::from)).sum();
                Ok((matches? == 1).into())
            }
            Loop::Collect(test, keep) => {
                let mut kept = Vec::new();
                for item in items.iter() {
                    if test.as_ref().map_or(Ok(true), |test| passes(test, item))? {
                        kept.push(self.with(item, |inner| inner.owned(keep))?);
                    }
                }
                Ok(kept.into())
            }
        }
    }
}
