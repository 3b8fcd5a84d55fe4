//! Hands one call on strings, or one conversion, to the `cel` crate.

use super::evaluate::EvalResult;
use super::value::Val;
use super::{Budget, patterns, time};
use crate::plan::json;
use cel::common::ast::{CallExpr, Expr};
use cel::{Context, Env, IdedExpr};
use muster_base::clip;
use serde_json::Value;
use std::sync::{Arc, LazyLock};

/// Only those whose cost can be told from their arguments.
pub(super) const FUNCTIONS: [&str; 16] = [
    "string",
    "int",
    "uint",
    "double",
    "bool",
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "lowerAscii",
    "upperAscii",
    "trim",
    "split",
    "join",
    "replace",
    "substring",
];

static LIBRARY: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    cel::extensions::strings(&mut env).expect("the string extension is added once");
    Context::with_env(Arc::new(env))
});

/// A call whose arguments are the variables `a0`, `a1` and so on.
pub(super) struct LibraryCall {
    name: String,
    expr: IdedExpr,
}

impl LibraryCall {
    pub(super) fn new(name: &str, is_method: bool, arguments: usize) -> Self {
        let mut args = (0..arguments).map(|index| IdedExpr {
            id: 0,
            expr: Expr::Ident(format!("a{index}")),
        });
        let target = if is_method {
            args.next().map(Box::new)
        } else {
            None
        };
        let call = CallExpr {
            func_name: name.to_owned(),
            target,
            args: args.collect(),
        };
        Self {
            name: name.to_owned(),
            expr: IdedExpr {
                id: 0,
                expr: Expr::Call(call),
            },
        }
    }

    pub(super) fn apply<'a>(&self, args: Vec<Val<'a>>, budget: &Budget) -> EvalResult<Val<'a>> {
        // The library knows only JSON, so `join` gets a list of times as strings.
        let as_json = |arg| {
            if matches!(arg, Val::Time(_)) {
                arg
            } else {
                Val::Json(arg.into_cow())
            }
        };
        let args: Vec<_> = args.into_iter().map(as_json).collect();
        budget.spend(args.iter().map(Val::weight).sum::<usize>() + 20 * Budget::OPERATION)?;
        budget.spend(self.surcharge(&args))?;
        if time::FUNCTIONS.contains(&self.name.as_str())
            || args.iter().any(|arg| matches!(arg, Val::Time(_)))
        {
            return time::call(&self.name, &args);
        }
        if let ("matches", [text, pattern]) = (self.name.as_str(), &args[..])
            && let [Some(Value::String(text)), Some(Value::String(pattern))] =
                [text, pattern].map(Val::as_json)
        {
            return patterns::is_match(text, pattern, budget).map(Val::owned);
        }
        let args = args.into_iter().map(|arg| to_cel(&arg.into_cow()));
        let result = self.run(args.collect::<EvalResult<_>>()?);
        from_cel(result.map_err(|error| clip(&error.to_string(), 200))?).map(Val::owned)
    }

    /// What the call costs beyond reading its arguments, paid before it is made.
    fn surcharge(&self, args: &[Val<'_>]) -> usize {
        let json = |index: usize| {
            if let Some(Val::Json(value)) = args.get(index) {
                &**value
            } else {
                &Value::Null
            }
        };
        let text = |index| json(index).as_str().unwrap_or_default();
        match self.name.as_str() {
            "split" => (text(0).matches(text(1)).count() + 1) * 2 * Budget::OPERATION,
            "replace" => text(0)
                .matches(text(1))
                .count()
                .saturating_mul(text(2).len()),
            "join" => json(0)
                .as_array()
                .map_or(0, Vec::len)
                .saturating_mul(text(1).len()),
            _ => 0,
        }
    }

    pub(super) fn run(&self, args: Vec<cel::Value>) -> cel::ResolveResult {
        let mut scope = LIBRARY.new_inner_scope();
        for (index, arg) in args.into_iter().enumerate() {
            scope.add_variable_from_value(format!("a{index}"), arg);
        }
        scope.resolve(&self.expr)
    }
}

pub(super) fn to_cel(value: &Value) -> EvalResult<cel::Value> {
    Ok(match value {
        // The library's serializer makes every non-negative integer a `uint`, which few of its functions take.
        Value::Number(number) if let Some(integer) = number.as_i64() => cel::Value::Int(integer),
        other => cel::to_value(other).map_err(|error| error.to_string())?,
    })
}

pub(super) fn from_cel(value: cel::Value) -> EvalResult<Value> {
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
