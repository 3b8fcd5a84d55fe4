//! Calls the `cel` crate for one function at a time: a function on strings or times, or a
//! conversion.
//!
//! The arguments are evaluated and charged for first. The crate then evaluates a tiny expression,
//! such as `a0.split(a1)`, with the arguments as its variables.

use super::{Arguments, Style};
use crate::plan::expr::evaluate::EvalResult;
use crate::plan::expr::value::Val;
use crate::plan::expr::{Budget, time};
use crate::plan::json;
use cel::common::ast::{CallExpr, Expr};
use cel::{Context, Env, IdedExpr};
use muster_base::clip;
use serde_json::Value;
use std::sync::{Arc, LazyLock};

/// The fixed cost of a call into the crate.
const CALL_COST: usize = 5 * Budget::OPERATION;

static LIBRARY: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    cel::extensions::strings(&mut env).expect("the string extension is added once");
    Context::with_env(Arc::new(env))
});

/// Calls the crate's function of the same name. If the result may be larger than the arguments, the
/// caller must charge for it first.
pub(super) fn call(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    if args.values.iter().any(Val::is_time) {
        return call_on_time(args);
    }
    charge(&args)?;
    // A time in a list becomes a string, so that `join` can take it.
    let values = args.values.into_iter().map(|value| match value {
        Val::Bytes(bytes) => Ok(cel::Value::Bytes(bytes.into_owned().into())),
        other => to_cel(&other.into_cow()),
    });
    call_with(args.name, args.style, values.collect::<EvalResult<_>>()?)
}

pub(super) fn call_on_time(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    charge(&args)?;
    time::call(args.name, &args.values)
}

pub(super) fn charge(args: &Arguments<'_>) -> EvalResult<()> {
    let bytes: usize = args.values.iter().map(Val::estimated_bytes).sum();
    args.budget.spend(bytes + CALL_COST)
}

/// Calls a function with values that have been charged for.
pub(super) fn call_with(
    name: &str,
    style: Style,
    values: Vec<cel::Value>,
) -> EvalResult<Val<'static>> {
    let result = run(name, style == Style::Method, values);
    let result = result.map_err(|error| clip(&error.to_string(), 200))?;
    from_cel(result).map(Val::owned)
}

/// If it `is_method`, the first of the values is its target.
pub(in crate::plan::expr) fn run(
    name: &str,
    is_method: bool,
    values: Vec<cel::Value>,
) -> cel::ResolveResult {
    let node = |expr| IdedExpr { id: 0, expr };
    let mut scope = LIBRARY.new_inner_scope();
    let mut call = CallExpr {
        func_name: name.to_owned(),
        ..CallExpr::default()
    };
    for (position, value) in values.into_iter().enumerate() {
        let variable = format!("a{position}");
        scope.add_variable_from_value(variable.clone(), value);
        let argument = node(Expr::Ident(variable));
        if is_method && position == 0 {
            call.target = Some(Box::new(argument));
        } else {
            call.args.push(argument);
        }
    }
    scope.resolve(&node(Expr::Call(call)))
}

pub(in crate::plan::expr) fn to_cel(value: &Value) -> EvalResult<cel::Value> {
    Ok(match value {
        // The library's serializer makes every non-negative integer a `uint`, which few of its
        // functions take.
        Value::Number(number) if let Some(integer) = number.as_i64() => cel::Value::Int(integer),
        other => cel::to_value(other).map_err(|error| error.to_string())?,
    })
}

pub(in crate::plan::expr) fn from_cel(value: cel::Value) -> EvalResult<Value> {
    match value {
        cel::Value::Bool(value) => Ok(value.into()),
        cel::Value::Int(value) => Ok(value.into()),
        cel::Value::UInt(value) => Ok(value.into()),
        cel::Value::Float(value) => {
            json::number(value).ok_or_else(|| format!("JSON has no number {value}"))
        }
        cel::Value::String(text) => Ok(Arc::unwrap_or_clone(text).into()),
        cel::Value::List(items) => Arc::unwrap_or_clone(items)
            .into_iter()
            .map(from_cel)
            .collect(),
        other => Err(format!("JSON has no {}", other.type_of())),
    }
}
