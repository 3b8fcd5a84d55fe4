//! Evaluates a lowered expression.
//!
//! Values stay borrowed from the scope for as long as possible, so `input.items[3]` copies one item
//! and not the whole input. Every copy is charged to the budget.

use super::lower::{ExprNode, Loop, Quantifier};
use super::value::Val;
use super::{Budget, Scope, Variable, time};
use crate::plan::json;
use muster_base::{clip, did_you_mean};
use serde_json::Value;
use std::borrow::Cow;

/// The cost of an error that is then ignored. Formatting it takes far longer than an operation.
const ERROR_COST: usize = 500 * Budget::OPERATION;
/// The cost of sorting a key, on top of its length.
const SORT_COST_PER_KEY: usize = 4 * Budget::OPERATION;
/// A hint about a missing key considers only this many keys. It is one more than a hint lists, so
/// that the hint can say that there are more.
const MAX_KEYS_IN_HINT: usize = 21;

/// An error is a message for the plan's author.
pub(super) type EvalResult<T> = Result<T, String>;

/// The current value of a loop's variable, linked to that of the loop around it.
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
            ExprNode::Now => time::from_millis(&self.scope.variable(Variable::Now))?,
            ExprNode::Step(name, field) => Val::Json(self.scope.step(name, *field)),
            ExprNode::Local(depth) => self.local(*depth)?,
            ExprNode::Has(container, key) => Val::owned(self.evaluate(container)?.has_key(key)),
            ExprNode::Index(operands) => {
                let [container, key] = &**operands;
                let key = self.evaluate_json(key)?;
                self.budget.spend(key.as_str().map_or(0, str::len))?;
                self.select(self.evaluate(container)?, &key)?
            }
            ExprNode::List(items) => {
                let items = items.iter().map(|item| self.evaluate_owned(item));
                Val::list(items.collect::<EvalResult<_>>()?)
            }
            ExprNode::Map(entries) => {
                let entries = entries.iter().map(|entry| self.evaluate_entry(entry));
                Val::map(entries.collect::<EvalResult<_>>()?)
            }
            ExprNode::Not(operand) => Val::owned(!self.evaluate_bool(operand)?),
            ExprNode::Logic(quantifier, operands) => {
                let conditions = operands.iter().map(|operand| self.evaluate_bool(operand));
                Val::owned(self.quantify(*quantifier, conditions)?)
            }
            ExprNode::Conditional(operands) => {
                let [condition, if_true, if_false] = &**operands;
                let branch = if self.evaluate_bool(condition)? {
                    if_true
                } else {
                    if_false
                };
                self.evaluate(branch)?
            }
            ExprNode::Binary(operator, operands) => {
                let [left, right] = &**operands;
                operator.apply(self.evaluate(left)?, self.evaluate(right)?, self.budget)?
            }
            ExprNode::Function(function, args) => {
                function.apply(&self.evaluate_all(args)?, self.budget)?
            }
            ExprNode::Library(call, args) => call.apply(self.evaluate_all(args)?, self.budget)?,
            ExprNode::Loop(collection, body) => self.run_loop(self.evaluate(collection)?, body)?,
        })
    }

    fn local(self, depth: usize) -> EvalResult<Val<'a>> {
        match std::iter::successors(self.locals, |local| local.outer).nth(depth) {
            Some(local) => local.value.reborrow(self.budget),
            None => Ok(Val::owned(Value::Null)),
        }
    }

    fn evaluate_all(self, nodes: &'a [ExprNode]) -> EvalResult<Vec<Val<'a>>> {
        nodes.iter().map(|node| self.evaluate(node)).collect()
    }

    fn evaluate_entry(self, [key, value]: &'a [ExprNode; 2]) -> EvalResult<(String, Val<'static>)> {
        match self.evaluate(key)?.into_json(self.budget)? {
            Value::String(key) => Ok((key, self.evaluate_owned(value)?)),
            other => Err(format!(
                "a map's key must be a string, not {}",
                json::kind(&other)
            )),
        }
    }

    fn evaluate_json(self, node: &'a ExprNode) -> EvalResult<Cow<'a, Value>> {
        self.evaluate(node).map(Val::into_cow)
    }

    fn evaluate_owned(self, node: &'a ExprNode) -> EvalResult<Val<'static>> {
        self.evaluate(node)?.into_owned(self.budget)
    }

    fn evaluate_bool(self, node: &'a ExprNode) -> EvalResult<bool> {
        let value = self.evaluate(node)?;
        let boolean = value.as_json().and_then(Value::as_bool);
        boolean.ok_or_else(|| format!("expected true or false, but found {}", value.kind()))
    }

    /// Takes an item or a field out of a value. If the value is borrowed, so is the result.
    fn select(self, container: Val<'a>, key: &Value) -> EvalResult<Val<'a>> {
        let position = key.as_u64().map(|position| position as usize);
        Ok(match container {
            Val::Json(Cow::Borrowed(container)) => Val::borrowed(self.index(container, key)?),
            Val::List(mut items) if let Some(at) = position.filter(|at| *at < items.len()) => {
                items.swap_remove(at)
            }
            Val::Map(mut entries)
                if let Some(at) = entries.iter().position(|(entry_key, _)| key == entry_key) =>
            {
                let (_, value) = entries.swap_remove(at);
                value
            }
            time @ Val::Time(_) => return Err(format!("{} has no keys or items", time.kind())),
            other => {
                let container = other.into_cow();
                Val::owned(self.budget.copy(self.index(&container, key)?)?)
            }
        })
    }

    fn index<'v>(self, container: &'v Value, key: &Value) -> EvalResult<&'v Value> {
        match (container, key) {
            (Value::Object(fields), Value::String(key)) if fields.is_empty() => Err(format!(
                "there is no key `{}`, because the map is empty",
                clip(key, 64)
            )),
            (Value::Object(fields), Value::String(key)) => fields.get(key).ok_or_else(|| {
                let known = fields.keys().take(MAX_KEYS_IN_HINT).map(String::as_str);
                format!(
                    "there is no key `{}`; {}",
                    clip(key, 64),
                    did_you_mean(key, known)
                )
            }),
            (Value::Array(items), Value::Number(position)) => {
                let item = position.as_u64().and_then(|at| items.get(at as usize));
                item.ok_or_else(|| {
                    format!("there is no item {position} in a list of {}", items.len())
                })
            }
            (_, Value::String(key)) => Err(format!(
                "{} has no key `{}`",
                json::kind(container),
                clip(key, 64)
            )),
            _ => Err(format!(
                "{} cannot be indexed by {}",
                json::kind(container),
                json::kind(key)
            )),
        }
    }

    /// Whether any or all of the conditions are true. It stops at the first that decides the whole.
    ///
    /// As CEL requires, such a condition outweighs an error in another, whichever comes first:
    /// `input.missing || true` is true. If none decides, the first error is the result.
    fn quantify(
        self,
        quantifier: Quantifier,
        conditions: impl Iterator<Item = EvalResult<bool>>,
    ) -> EvalResult<bool> {
        let deciding_value = quantifier == Quantifier::Any;
        let mut first_error = None;
        for condition in conditions {
            match condition {
                Ok(value) if value == deciding_value => return Ok(value),
                Ok(_) => {}
                Err(error) => {
                    self.budget.spend(ERROR_COST)?;
                    first_error.get_or_insert(error);
                }
            }
        }
        first_error.map_or(Ok(!deciding_value), Err)
    }

    /// Runs `body` with `value` as the variable of a new innermost loop.
    fn with_local<T>(self, value: &Val<'_>, body: impl FnOnce(Evaluator<'_>) -> T) -> T {
        body(Evaluator {
            locals: Some(&Local {
                value,
                outer: self.locals,
            }),
            ..self
        })
    }

    /// A map's keys, sorted for a loop. Agents that keep JSON in protobuf send keys in any order,
    /// and a result must not depend on it.
    fn sorted_keys<'k>(self, keys: impl Iterator<Item = &'k String>) -> EvalResult<Val<'static>> {
        let mut keys: Vec<_> = keys.collect();
        self.budget
            .spend(keys.iter().map(|key| key.len() + SORT_COST_PER_KEY).sum())?;
        keys.sort_unstable();
        Ok(Val::owned(
            keys.into_iter().map(String::as_str).collect::<Value>(),
        ))
    }

    fn run_loop(self, collection: Val<'a>, body: &'a Loop) -> EvalResult<Val<'static>> {
        let collection = match collection {
            Val::Map(entries) => self.sorted_keys(entries.iter().map(|(key, _)| key))?,
            Val::Json(ref json) if let Some(fields) = json.as_object() => {
                self.sorted_keys(fields.keys())?
            }
            other => other,
        };
        let items = collection
            .items()
            .ok_or_else(|| format!("cannot loop over {}", collection.kind()))?;
        let passes = |test: &ExprNode, item: &Val<'_>| {
            self.with_local(item, |inner| inner.evaluate_bool(test))
        };
        match body {
            Loop::Test(quantifier, test) => {
                let conditions = items.map(|item| passes(test, &item));
                self.quantify(*quantifier, conditions).map(Val::owned)
            }
            Loop::ExistsOne(test) => {
                let mut matches = 0;
                for item in items {
                    if passes(test, &item)? {
                        matches += 1;
                    }
                }
                Ok(Val::owned(matches == 1))
            }
            Loop::Collect { filter, element } => {
                let mut elements = Vec::new();
                for item in items {
                    if let Some(filter) = filter
                        && !passes(filter, &item)?
                    {
                        continue;
                    }
                    elements.push(self.with_local(&item, |inner| inner.evaluate_owned(element))?);
                }
                Ok(Val::list(elements))
            }
        }
    }
}
