//! Evaluates a lowered expression.
//!
//! Values stay borrowed from the scope for as long as possible, so `input.items[3]` copies one item
//! and not the whole input. Every copy is charged to the budget.

mod loops;
mod select;

use super::tree::{Binding, Call, ExprNode, Quantifier};
use super::value::{Entries, Val};
use super::{Budget, Scope, Variable, time};
use serde_json::Value;
use std::borrow::Cow;

/// The cost of an error that is then ignored. Formatting it takes far longer than an operation.
const ERROR_COST: usize = 500 * Budget::OPERATION;

/// An error is a message for the plan's author.
pub(super) type EvalResult<T> = Result<T, String>;

/// The current value of a loop's or a binding's variable, linked to the one declared before it.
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
        match node {
            ExprNode::Literal(value) => Ok(Val::borrowed(value)),
            ExprNode::Bytes(bytes) => Ok(Val::Bytes(Cow::Borrowed(bytes))),
            ExprNode::Type(kind) => Ok(Val::Type(*kind)),
            ExprNode::Variable(variable) => Ok(Val::Json(self.scope.variable(*variable))),
            ExprNode::Now => time::from_millis(&self.scope.variable(Variable::Now)),
            ExprNode::Step(name, field) => Ok(Val::Json(self.scope.step(name, *field))),
            ExprNode::Local(depth, _) => self.local(*depth)?.reborrow(self.budget),
            ExprNode::Has(container, key) => Ok(Val::owned(self.evaluate(container)?.has_key(key))),
            ExprNode::Index(operands) => self.index(operands, select::IfMissing::Fail),
            ExprNode::OptionalIndex(operands) => self.index(operands, select::IfMissing::GiveNone),
            ExprNode::List(items) => self.list(items),
            ExprNode::Map(entries) => self.map(entries),
            ExprNode::IfPresent(optional) => self.evaluate(optional),
            ExprNode::Not(operand) => Ok(Val::owned(!self.evaluate_bool(operand)?)),
            ExprNode::Logic(quantifier, operands) => {
                let conditions = operands.iter().map(|operand| self.evaluate_bool(operand));
                self.quantify(*quantifier, conditions).map(Val::owned)
            }
            ExprNode::Conditional(operands) => {
                let [condition, if_true, if_false] = &**operands;
                let branch = if self.evaluate_bool(condition)? {
                    if_true
                } else {
                    if_false
                };
                self.evaluate(branch)
            }
            ExprNode::Binary(operator, operands) => {
                let [left, right] = &**operands;
                operator.apply(self.evaluate(left)?, self.evaluate(right)?, self.budget)
            }
            ExprNode::Call(call) => self.call(call),
            ExprNode::Loop(collection, body) => self.run_loop(self.evaluate(collection)?, body),
            ExprNode::Bind(binding, operands) => self.bind(*binding, operands),
        }
    }

    fn local(self, depth: usize) -> EvalResult<&'a Val<'a>> {
        let local = std::iter::successors(self.locals, |local| local.outer).nth(depth);
        Ok(local.ok_or("a variable is used outside its loop")?.value)
    }

    /// Runs `body` with `value` as a new innermost variable.
    fn with_local<T>(self, value: &Val<'_>, body: impl FnOnce(Evaluator<'_>) -> T) -> T {
        body(Evaluator {
            locals: Some(&Local {
                value,
                outer: self.locals,
            }),
            ..self
        })
    }

    fn evaluate_owned(self, node: &'a ExprNode) -> EvalResult<Val<'static>> {
        self.evaluate(node)?.into_owned(self.budget)
    }

    fn evaluate_bool(self, node: &'a ExprNode) -> EvalResult<bool> {
        let value = self.evaluate(node)?;
        let boolean = value.as_json().and_then(Value::as_bool);
        boolean.ok_or_else(|| format!("expected true or false, but found {}", value.kind()))
    }

    /// An item of a list or a value of a map. `None` if it is to be left out.
    fn element(self, node: &'a ExprNode) -> EvalResult<Option<Val<'static>>> {
        let value = self.evaluate_owned(node)?;
        match node {
            ExprNode::IfPresent(_) => expect_optional(value, "`?`"),
            _ => Ok(Some(value)),
        }
    }

    fn list(self, nodes: &'a [ExprNode]) -> EvalResult<Val<'a>> {
        let mut items = Vec::with_capacity(nodes.len());
        for node in nodes {
            items.extend(self.element(node)?);
        }
        Ok(Val::list(items))
    }

    /// If a key comes twice, the last value wins.
    fn map(self, nodes: &'a [[ExprNode; 2]]) -> EvalResult<Val<'a>> {
        let mut entries = Entries::with_capacity(nodes.len());
        for [key, value] in nodes {
            let key = self.evaluate(key)?;
            let kind = key.kind();
            let may_be_key = !matches!(key, Val::Optional(_) | Val::Bytes(_));
            let key = match key.into_json(self.budget)? {
                Value::String(key) if may_be_key => key,
                _ => return Err(format!("a map's key must be a string, not {kind}")),
            };
            if let Some(value) = self.element(value)? {
                entries.insert(key, value);
            }
        }
        Ok(Val::map(entries))
    }

    fn call(self, call: &'a Call) -> EvalResult<Val<'a>> {
        let mut values = Vec::with_capacity(call.args.len());
        for argument in &call.args {
            let is_unused_fallback =
                call.function.has_lazy_fallback && matches!(values[..], [Val::Optional(Some(_))]);
            values.push(if is_unused_fallback {
                Val::Optional(None)
            } else {
                self.evaluate(argument)?
            });
        }
        call.function.apply(values, self.budget)
    }

    fn bind(self, binding: Binding, [value, body]: &'a [ExprNode; 2]) -> EvalResult<Val<'a>> {
        let run_body = |value: Val<'_>| self.with_local(&value, |inner| inner.evaluate_owned(body));
        let value = self.evaluate(value)?;
        let result = match binding {
            Binding::Plain => return run_body(value),
            Binding::OptMap => expect_optional(value, "`optMap`")?
                .map(run_body)
                .transpose()?,
            Binding::OptFlatMap => match expect_optional(value, "`optFlatMap`")? {
                Some(value) => expect_optional(run_body(value)?, "the body of `optFlatMap`")?,
                None => None,
            },
        };
        Ok(Val::optional(result))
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
}

/// What an optional holds. `user` names what needs one, for the error.
pub(super) fn expect_optional<'v>(value: Val<'v>, user: &str) -> EvalResult<Option<Val<'v>>> {
    match value {
        Val::Optional(content) => Ok(content.map(|content| *content)),
        other => Err(format!(
            "{user} needs an optional, such as `input.?name`, but found {}",
            other.kind()
        )),
    }
}
