//! Calls the `cel` crate for one function at a time: a function on strings, or a conversion.
//!
//! The arguments are evaluated and charged for first. The crate then evaluates a tiny expression,
//! such as `a0.split(a1)`, with the arguments as its variables.

use super::evaluate::EvalResult;
use super::value::Val;
use super::{Budget, patterns, time};
use crate::plan::json;
use cel::common::ast::{CallExpr, Expr};
use cel::{Context, Env, IdedExpr};
use muster_base::clip;
use serde_json::Value;
use std::sync::{Arc, LazyLock};

/// The crate's functions that plans may use. It lists only those whose cost can be worked out from
/// their arguments.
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

/// The fixed cost of a call into the crate.
const CALL_COST: usize = 20 * Budget::OPERATION;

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
    /// If it `is_method`, the first of the `arguments` is its target.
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
        // A time stays a time only if it is an argument itself. So `join` gets a list of times as a
        // list of strings.
        let to_json_or_time = |arg: Val<'a>| {
            if arg.is_time() {
                arg
            } else {
                Val::Json(arg.into_cow())
            }
        };
        let args: Vec<_> = args.into_iter().map(to_json_or_time).collect();
        let args_bytes: usize = args.iter().map(Val::estimated_bytes).sum();
        budget.spend(args_bytes + CALL_COST)?;
        budget.spend(self.output_cost(&args))?;
        if time::FUNCTIONS.contains(&self.name.as_str()) || args.iter().any(Val::is_time) {
            return time::call(&self.name, &args);
        }
        // The crate would compile the pattern again for each call, at a cost that the budget does
        // not see.
        if let ("matches", [text, pattern]) = (self.name.as_str(), &args[..])
            && let Some(Value::String(text)) = text.as_json()
            && let Some(Value::String(pattern)) = pattern.as_json()
        {
            return patterns::is_match(text, pattern, budget).map(Val::owned);
        }
        let args = args.into_iter().map(|arg| to_cel(&arg.into_cow()));
        let result = self
            .run(args.collect::<EvalResult<_>>()?)
            .map_err(|error| clip(&error.to_string(), 200))?;
        from_cel(result).map(Val::owned)
    }

    /// The cost of a result that may be far larger than the arguments. It is charged before the
    /// call.
    fn output_cost(&self, args: &[Val<'_>]) -> usize {
        let json = |index: usize| {
            args.get(index)
                .and_then(Val::as_json)
                .unwrap_or(&Value::Null)
        };
        let text = |index| json(index).as_str().unwrap_or_default();
        let occurrences = || text(0).matches(text(1)).count();
        match self.name.as_str() {
            // `text.split(separator)`
            "split" => (occurrences() + 1) * 2 * Budget::OPERATION,
            // `text.replace(old, new)`
            "replace" => occurrences().saturating_mul(text(2).len()),
            // `list.join(separator)`
            "join" => {
                let items = json(0).as_array().map_or(0, Vec::len);
                items.saturating_mul(text(1).len())
            }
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
        // The library's serializer makes every non-negative integer a `uint`, which few of its
        // functions take.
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
