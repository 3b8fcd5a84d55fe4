//! Lowers operators, functions and methods. The parser gives all three as calls.

use super::loops::MACROS;
use super::{Lowered, Lowering, identifier_name};
use crate::plan::expr::functions::{FUNCTIONS, Function};
use crate::plan::expr::operators::Operator;
use crate::plan::expr::tree::{Call, ExprNode, Quantifier};
use crate::plan::expr::{FeaturesUsed, Variable};
use crate::plan::problem::Problem;
use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, operators as cel_op};
use muster_base::nearest;
use serde_json::Value;

/// What other languages call some functions, and their names here.
const SYNONYMS: [(&str, &str); 16] = [
    ("len", "size"),
    ("length", "size"),
    ("count", "size"),
    ("lower", "lowerAscii"),
    ("toLowerCase", "lowerAscii"),
    ("upper", "upperAscii"),
    ("toUpperCase", "upperAscii"),
    ("strip", "trim"),
    ("includes", "contains"),
    ("unique", "distinct"),
    ("toString", "string"),
    ("float", "double"),
    ("toJson", "json.encode"),
    ("json.stringify", "json.encode"),
    ("fromJson", "json.decode"),
    ("json.parse", "json.decode"),
];

/// The names of all that can be called.
fn known_names() -> impl Iterator<Item = &'static str> {
    let functions = FUNCTIONS.iter().map(|function| function.name);
    let macros = MACROS.iter().map(|known| known.name);
    functions.chain(macros).chain(["has", "now"])
}

/// Whether the word is a namespace, as `math` is in `math.abs`.
fn is_namespace(word: &str) -> bool {
    let mut qualified = known_names().filter_map(|name| name.split_once('.'));
    qualified.any(|(namespace, _)| namespace.eq_ignore_ascii_case(word))
}

/// The known name that the author most likely meant.
fn suggestion(wrong: &str) -> Option<&'static str> {
    let last_word = |name: &str| name.rsplit('.').next().unwrap_or_default().to_lowercase();
    let synonym = SYNONYMS
        .into_iter()
        .find(|(synonym, _)| synonym.eq_ignore_ascii_case(wrong));
    synonym
        .map(|(_, name)| name)
        .or_else(|| known_names().find(|name| name.eq_ignore_ascii_case(wrong)))
        .or_else(|| known_names().find(|name| last_word(name) == last_word(wrong)))
        .or_else(|| nearest(wrong, known_names()))
}

impl Lowering<'_> {
    pub(super) fn call(&mut self, call: &CallExpr) -> Lowered {
        if let Some(step) = self.optional_step_reference(call)? {
            return Ok(step);
        }
        let (name, target) = self.name_and_target(call);
        let name = name.as_str();
        if let Some(known) = MACROS.iter().find(|known| known.name == name) {
            return self.macro_call(known, target, &call.args);
        }
        let operator = Operator::named(name);
        let function = Function::named(name);
        let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic());
        // This comes before the arguments, which may use a variable that a mistyped loop declares.
        if is_word && function.is_none() && name != "now" {
            return Err(self.unknown_function(name));
        }
        let mut args = self.lower_all(target.into_iter().chain(&call.args))?;
        if let Some(function) = function {
            return self.function_call(Call {
                function,
                is_method: target.is_some(),
                args,
            });
        }
        let unknown = || self.unknown_function(name);
        let pair =
            |args: Vec<ExprNode>| Box::<[ExprNode; 2]>::try_from(args).map_err(|_| unknown());
        Ok(match name {
            cel_op::LOGICAL_NOT => ExprNode::Not(Box::new(args.pop().ok_or_else(unknown)?)),
            cel_op::LOGICAL_OR => ExprNode::Logic(Quantifier::Any, pair(args)?),
            cel_op::LOGICAL_AND => ExprNode::Logic(Quantifier::All, pair(args)?),
            cel_op::CONDITIONAL => ExprNode::Conditional(args.try_into().map_err(|_| unknown())?),
            cel_op::INDEX => ExprNode::Index(pair(args)?),
            cel_op::OPT_INDEX => ExprNode::OptionalIndex(pair(args)?),
            cel_op::OPT_SELECT => {
                if let [container, ExprNode::Literal(Value::String(field))] = &args[..] {
                    self.check_field(container, field)?;
                }
                ExprNode::OptionalIndex(pair(args)?)
            }
            cel_op::NEGATE => {
                // `-x` is `0 - x`.
                args.insert(0, ExprNode::Literal(0.into()));
                ExprNode::Binary(Operator::Subtract, pair(args)?)
            }
            "now" => self.now(args.len())?,
            _ => ExprNode::Binary(operator.ok_or_else(unknown)?, pair(args)?),
        })
    }

    /// Lowers `steps.NAME.?FIELD`, or gives `None` for any other call. A step has all its fields, so
    /// this one is checked and read in place, as it is without the `?`.
    fn optional_step_reference(&mut self, call: &CallExpr) -> Lowered<Option<ExprNode>> {
        if ![cel_op::OPT_SELECT, cel_op::OPT_INDEX].contains(&call.func_name.as_str()) {
            return Ok(None);
        }
        let plain = IdedExpr {
            id: 0,
            expr: Expr::Call(CallExpr {
                func_name: cel_op::INDEX.to_owned(),
                ..call.clone()
            }),
        };
        let Some(step) = self.step_reference(&plain)? else {
            return Ok(None);
        };
        Ok(Some(ExprNode::Call(Call {
            function: Function::named("optional.of").expect("the table has `optional.of`"),
            is_method: false,
            args: vec![step],
        })))
    }

    /// The parser reads `math.abs(x)` as a method of a variable `math`. This moves such a namespace
    /// into the name. A loop's variable may be called `math` too, and then it keeps its methods.
    fn name_and_target<'e>(&self, call: &'e CallExpr) -> (String, Option<&'e IdedExpr>) {
        let name = &call.func_name;
        let target = call.target.as_deref();
        let Some(word) = target.and_then(identifier_name) else {
            return (name.clone(), target);
        };
        let is_known = |wanted: &str| known_names().any(|known| known == wanted);
        let qualified = format!("{word}.{name}");
        let is_qualified = if self.is_local(word) {
            is_known(&qualified) && !is_known(name)
        } else {
            is_namespace(word)
        };
        if is_qualified {
            (qualified, None)
        } else {
            (name.clone(), target)
        }
    }

    fn function_call(&self, call: Call) -> Lowered {
        let function = call.function;
        if !call.is_well_formed() && !function.compiles_with_any_arguments {
            let name = function.name;
            let what = if function.style.allows(call.is_method) {
                format!("calls `{name}` with the wrong number of arguments")
            } else if call.is_method {
                format!("calls `{name}` as a method, which it is not")
            } else {
                format!("calls `{name}` as a function, but it is a method")
            };
            return Err(self.problem(name, &what, format!("write {}", function.usage())));
        }
        if !function.is_cheap {
            self.mark_costly();
        }
        Ok(ExprNode::Call(call))
    }

    fn now(&self, arguments: usize) -> Lowered {
        if arguments > 0 {
            let what = "calls `now` with an argument";
            let help = "write `now()`; for a zone, write `now().getHours('Europe/Paris')`";
            return Err(self.problem("now", what, help));
        }
        if !self.names.variables.contains(&Variable::Now) {
            let what = "calls `now()`, which has no value here";
            let help = "`now()` can be used in a plan's steps and its output";
            return Err(self.problem("now", what, help));
        }
        self.names
            .uses
            .update(|uses| FeaturesUsed { now: true, ..uses });
        Ok(ExprNode::Now)
    }

    fn unknown_function(&self, name: &str) -> Problem {
        // The parser expands `has` when it is written correctly.
        if name == "has" {
            return self.problem(name, "calls `has` in the wrong form", "write `has(a.b)`");
        }
        let help = match suggestion(name) {
            Some(known) => format!("did you mean `{known}`?"),
            None => "docs/expressions.md lists the functions".to_owned(),
        };
        self.problem(name, &format!("calls the unknown function `{name}`"), help)
    }
}
