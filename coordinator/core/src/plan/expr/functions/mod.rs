//! The functions that expressions can call.
//!
//! [`table`] has every function, with its signatures and its code. Lowering looks a name up there,
//! and the evaluator calls [`Function::apply`]. That checks the kinds of the arguments against the
//! signatures, so the code of a function can rely on them.
//!
//! Every function must charge the budget before it allocates or loops, must give the same result
//! for the same arguments, and must not panic.

mod encoding;
pub(super) mod library;
pub(super) mod lists;
mod numbers;
mod optionals;
mod regex;
mod signature;
mod strings;
mod table;

pub(in crate::plan) use signature::{Kind, Signature, Style};
pub(super) use table::FUNCTIONS;

use super::Budget;
use super::evaluate::EvalResult;
use super::value::Val;
use serde_json::Value;

pub(in crate::plan) struct Function {
    /// With its namespace, if it has one, as in `math.abs`.
    pub name: &'static str,
    pub style: Style,
    pub signatures: &'static [Signature],
    /// A call compiles even if it is not well formed, because stored plans may have such calls.
    pub compiles_with_any_arguments: bool,
    /// It takes about as long as reading its arguments, and its result is small.
    pub is_cheap: bool,
    /// Its second argument is a fallback, evaluated only if the first is an empty optional.
    pub has_lazy_fallback: bool,
    code: Code,
}

type Code = for<'a> fn(Arguments<'a>) -> EvalResult<Val<'a>>;

impl Function {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        FUNCTIONS.iter().find(|function| function.name == name)
    }

    /// The ways to call it, such as `list.slice(number, number)`.
    pub(in crate::plan) fn usage(&self) -> String {
        let forms: Vec<_> = self
            .signatures
            .iter()
            .map(|signature| format!("`{}`", signature.written(self.name, self.style)))
            .collect();
        forms.join(" or ")
    }

    pub(super) fn apply<'a>(
        &'static self,
        mut values: Vec<Val<'a>>,
        budget: &'a Budget,
    ) -> EvalResult<Val<'a>> {
        let mut signature = self.signature_for(&values);
        if signature.is_none() && values.iter().any(|value| matches!(value, Val::Type(_))) {
            // Where a string is wanted, a type stands for its name.
            values = values.into_iter().map(Val::with_type_as_name).collect();
            signature = self.signature_for(&values);
        }
        let signature = signature.ok_or_else(|| self.wrong_arguments(&values))?;
        let result = (self.code)(Arguments {
            name: self.name,
            style: self.style,
            values,
            budget,
        })?;
        debug_assert!(signature.result.admits(Kind::of(&result)), "{}", self.name);
        Ok(result)
    }

    fn signature_for(&self, values: &[Val<'_>]) -> Option<&Signature> {
        let mut signatures = self.signatures.iter();
        signatures.find(|signature| signature.accepts(values.iter().map(Kind::of)))
    }

    fn wrong_arguments(&self, values: &[Val<'_>]) -> String {
        format!("{}; write {}", cannot_take(self.name, values), self.usage())
    }
}

/// The message for a function or an operator that was given values of the wrong kinds.
pub(super) fn cannot_take(name: &str, values: &[Val<'_>]) -> String {
    if values.is_empty() {
        return format!("`{name}` cannot take nothing");
    }
    let kinds: Vec<_> = values.iter().map(Val::kind).collect();
    format!("`{name}` cannot take {}", kinds.join(" and "))
}

/// What a function's code is given. The values fit one of its signatures.
struct Arguments<'a> {
    name: &'static str,
    style: Style,
    values: Vec<Val<'a>>,
    budget: &'a Budget,
}

impl<'a> Arguments<'a> {
    fn json(&self, position: usize) -> &Value {
        let value = self.values.get(position).and_then(Val::as_json);
        value.unwrap_or(&Value::Null)
    }

    fn text(&self, position: usize) -> &str {
        self.json(position).as_str().unwrap_or_default()
    }

    /// Moves an argument out.
    fn take(&mut self, position: usize) -> Val<'a> {
        let value = self.values.get_mut(position);
        value.map(std::mem::take).unwrap_or_default()
    }

    /// Moves the items of a list out, and charges for the room that they take.
    fn take_items(&mut self, position: usize) -> EvalResult<Vec<Val<'a>>> {
        let items = self.take(position).into_items();
        self.budget.spend_on_items(items.len())?;
        Ok(items.collect())
    }

    fn integer(&self, position: usize) -> EvalResult<i64> {
        let number = self.json(position);
        number
            .as_i64()
            .ok_or_else(|| format!("`{}` takes a whole number, not {number}", self.name))
    }

    /// An argument that counts something, or is a position from 0.
    fn count(&self, position: usize) -> EvalResult<usize> {
        let number = self.integer(position)?;
        usize::try_from(number)
            .map_err(|_| format!("`{}` takes a number from 0 up, not {number}", self.name))
    }

    /// As [`Self::count`], for an argument that may be left out.
    fn count_if_given(&self, position: usize) -> EvalResult<Option<usize>> {
        let given = self.values.get(position);
        given.map(|_| self.count(position)).transpose()
    }
}
