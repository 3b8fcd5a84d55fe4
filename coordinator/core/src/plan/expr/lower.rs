//! Lowers CEL's syntax tree to one in which every name is resolved. So a mistyped variable, step or
//! function is found when the plan is checked, and not while a task runs.

use super::functions::Function;
use super::operators::Operator;
use super::types::ValueType;
use super::{FeaturesUsed, StepField, Variable, VisibleNames, library, time};
use crate::plan::json;
use crate::plan::problem::{KeyPath, Problem};
use cel::IdedExpr;
use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as cel_op,
};
use muster_base::{StepName, did_you_mean};
use serde_json::Value;

pub(super) enum ExprNode {
    Literal(Value),
    /// The name of a type, such as `string`.
    Type(ValueType),
    Variable(Variable),
    /// `now()`.
    Now,
    /// A loop's variable. 0 is that of the innermost loop, 1 that of the loop around it, and so on.
    Local(usize),
    /// `steps.NAME.FIELD`.
    Step(StepName, StepField),
    /// `has(container.key)`.
    Has(Box<ExprNode>, String),
    /// `container[key]`, or `container.key`.
    Index(Box<[ExprNode; 2]>),
    List(Vec<ExprNode>),
    /// Each entry is a key and its value.
    Map(Vec<[ExprNode; 2]>),
    Not(Box<ExprNode>),
    /// `a || b` or `a && b`.
    Logic(Quantifier, Box<[ExprNode; 2]>),
    /// `condition ? if_true : if_false`.
    Conditional(Box<[ExprNode; 3]>),
    Binary(Operator, Box<[ExprNode; 2]>),
    /// A function that Muster implements, and its arguments. A method's target is the first.
    Function(Function, Vec<ExprNode>),
    /// Likewise for a function of the `cel` crate.
    Library(Box<library::LibraryCall>, Vec<ExprNode>),
    /// The list or map to loop over, and what to do with each item.
    Loop(Box<ExprNode>, Box<Loop>),
}

/// How many of several conditions must be true.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quantifier {
    /// `||` and `exists`.
    Any,
    /// `&&` and `all`.
    All,
}

pub(super) enum Loop {
    /// `exists` or `all`, with its condition.
    Test(Quantifier, ExprNode),
    ExistsOne(ExprNode),
    /// `map` and `filter`: a list with an `element` for each item that passes the `filter`.
    Collect {
        filter: Option<ExprNode>,
        element: ExprNode,
    },
}

/// How a variable is written, and what messages say about it.
struct VariableInfo {
    name: &'static str,
    variable: Variable,
    /// Its keys, if they are fixed. If this is empty, any key is allowed.
    fields: &'static [&'static str],
    /// Completes the sentence "`NAME` can be used in …".
    usable_in: &'static str,
}

const IN_A_SLOT: &str = "the work and the checks of a step with `for_each`";
const IN_A_ROUND: &str = "the work, the checks and the `until` of a step with `repeat`";
const VARIABLES: [VariableInfo; 14] = [
    VariableInfo {
        name: "input",
        variable: Variable::Input,
        fields: &[],
        usable_in: "a plan",
    },
    VariableInfo {
        name: "message",
        variable: Variable::Message,
        fields: &["id", "text", "parts", "metadata"],
        usable_in: "a plan",
    },
    VariableInfo {
        name: "task",
        variable: Variable::Task,
        fields: &["id", "context_id", "caller"],
        usable_in: "a plan",
    },
    VariableInfo {
        name: "history",
        variable: Variable::History,
        fields: &[],
        usable_in: "a plan",
    },
    VariableInfo {
        name: "item",
        variable: Variable::Item,
        fields: &[],
        usable_in: IN_A_SLOT,
    },
    VariableInfo {
        name: "index",
        variable: Variable::Index,
        fields: &[],
        usable_in: IN_A_SLOT,
    },
    VariableInfo {
        name: "round",
        variable: Variable::Round,
        fields: &[],
        usable_in: IN_A_ROUND,
    },
    VariableInfo {
        name: "previous",
        variable: Variable::Previous,
        fields: &[],
        usable_in: IN_A_ROUND,
    },
    VariableInfo {
        name: "rounds",
        variable: Variable::Rounds,
        fields: &[],
        usable_in: IN_A_ROUND,
    },
    VariableInfo {
        name: "attempt",
        variable: Variable::Attempt,
        fields: &["number", "last_error"],
        usable_in: "`send`, `attach` and `check` of a step with `agent`",
    },
    VariableInfo {
        name: "result",
        variable: Variable::Result,
        fields: &[],
        usable_in: "`check`, `by`, `until` and `compensate`; another step's result is \
            `steps.NAME.result`",
    },
    VariableInfo {
        name: "child",
        variable: Variable::Child,
        fields: &["idempotency_key", "remote_task_id", "sent"],
        usable_in: "the `send` of a `compensate`",
    },
    VariableInfo {
        name: "error",
        variable: Variable::Error,
        fields: &["outcome", "detail"],
        usable_in: "the `if` of a `retry`",
    },
    VariableInfo {
        name: "sent",
        variable: Variable::Sent,
        fields: &[],
        usable_in: "the answers of a plan's tests",
    },
];
/// The loops and `has`, which the parser expands when they are written correctly.
const MACROS: [&str; 6] = ["has", "all", "exists", "exists_one", "map", "filter"];
const STEP_FIELDS: [(&str, StepField); 4] = [
    ("state", StepField::State),
    ("result", StepField::Result),
    ("items", StepField::Items),
    ("votes", StepField::Votes),
];

/// The state of lowering one expression.
pub(super) struct Lowering<'a> {
    pub path: &'a KeyPath,
    pub names: &'a VisibleNames<'a>,
    /// Collects the steps that the expression names.
    pub referenced: &'a mut Vec<StepName>,
    /// The variables of the enclosing loops, outermost first.
    pub locals: Vec<String>,
}

type Lowered<T = ExprNode> = Result<T, Problem>;

impl Lowering<'_> {
    /// A problem that underlines `text` in the expression.
    fn problem(&self, text: &str, what: &str, help: impl Into<String>) -> Problem {
        Problem::about(self.path, what).on_text(text).help(help)
    }

    fn does_not_exist(&self, text: &str, help: String) -> Problem {
        self.problem(
            text,
            &format!("refers to `{text}`, which does not exist"),
            help,
        )
    }

    fn mark_costly(&self) {
        self.names.uses.update(|uses| FeaturesUsed {
            costly_expressions: true,
            ..uses
        });
    }

    fn unsupported(&self) -> Problem {
        self.problem(
            "${{",
            "uses a part of CEL that JSON has no place for",
            "use strings, numbers, lists and maps",
        )
    }

    pub(super) fn lower(&mut self, expr: &IdedExpr) -> Lowered {
        if let Some(step) = self.step_reference(expr)? {
            return Ok(step);
        }
        Ok(match &expr.expr {
            Expr::Literal(literal) => {
                ExprNode::Literal(literal_value(literal).ok_or_else(|| self.unsupported())?)
            }
            Expr::Ident(name) => self.identifier(name)?,
            Expr::Select(select) => {
                let container = self.lower(&select.operand)?;
                if select.test {
                    ExprNode::Has(Box::new(container), select.field.clone())
                } else {
                    self.check_field(&container, &select.field)?;
                    ExprNode::Index(Box::new([
                        container,
                        ExprNode::Literal(select.field.as_str().into()),
                    ]))
                }
            }
            Expr::List(list) => ExprNode::List(self.lower_all(&list.elements)?),
            Expr::Map(map) => {
                let entry = |entry: &cel::common::ast::IdedEntryExpr| match &entry.expr {
                    EntryExpr::MapEntry(entry) => {
                        Ok([self.lower(&entry.key)?, self.lower(&entry.value)?])
                    }
                    EntryExpr::StructField(_) => Err(self.unsupported()),
                };
                ExprNode::Map(map.entries.iter().map(entry).collect::<Lowered<_>>()?)
            }
            Expr::Call(call) => self.call(call)?,
            Expr::Comprehension(comprehension) => {
                let range = self.lower(&comprehension.iter_range)?;
                self.mark_costly();
                self.locals.push(comprehension.iter_var.clone());
                let body = self.loop_body(comprehension)?;
                self.locals.pop();
                ExprNode::Loop(Box::new(range), Box::new(body))
            }
            Expr::Struct(_) | Expr::Unspecified => return Err(self.unsupported()),
        })
    }

    fn lower_all<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e IdedExpr>,
    ) -> Lowered<Vec<ExprNode>> {
        exprs.into_iter().map(|expr| self.lower(expr)).collect()
    }

    fn identifier(&self, name: &str) -> Lowered {
        if let Some(depth) = self.locals.iter().rev().position(|local| local == name) {
            return Ok(ExprNode::Local(depth));
        }
        if let Some(value_type) = ValueType::named(name) {
            return Ok(ExprNode::Type(value_type));
        }
        let Some(info) = VARIABLES.iter().find(|info| info.name == name) else {
            return Err(self.unknown_identifier(name));
        };
        if !self.names.variables.contains(&info.variable) {
            let what = format!("refers to `{name}`, which has no value here");
            let help = format!("`{name}` can be used in {}", info.usable_in);
            return Err(self.problem(name, &what, help));
        }
        if info.variable == Variable::History {
            self.names.uses.update(|uses| FeaturesUsed {
                history: true,
                ..uses
            });
        }
        Ok(ExprNode::Variable(info.variable))
    }

    fn unknown_identifier(&self, name: &str) -> Problem {
        if name == "steps" {
            let what = "refers to `steps`, without naming a step";
            return self.problem(name, what, "write `steps.NAME.result`");
        }
        if name == "now" {
            return self.does_not_exist(name, "did you mean `now()`?".into());
        }
        if self.names.steps.iter().any(|step| step.as_str() == name) {
            return self.does_not_exist(name, format!("did you mean `steps.{name}.result`?"));
        }
        let known = VARIABLES
            .iter()
            .filter(|info| self.names.variables.contains(&info.variable))
            .map(|info| info.name)
            .chain(["steps"])
            .chain(self.locals.iter().map(String::as_str));
        self.does_not_exist(name, did_you_mean(name, known))
    }

    /// Checks `container.field`, if the container is a variable whose keys are fixed.
    fn check_field(&self, container: &ExprNode, field: &str) -> Lowered<()> {
        if let ExprNode::Variable(variable) = container
            && let Some(info) = VARIABLES.iter().find(|info| info.variable == *variable)
            && !info.fields.is_empty()
            && !info.fields.contains(&field)
        {
            let help = did_you_mean(field, info.fields.iter().copied());
            return Err(self.does_not_exist(&format!("{}.{field}", info.name), help));
        }
        Ok(())
    }

    /// Lowers `steps.NAME` or `steps.NAME.FIELD`, written with dots or with brackets. `None` if the
    /// expression is anything else.
    fn step_reference(&mut self, expr: &IdedExpr) -> Lowered<Option<ExprNode>> {
        let is_shadowed = self.locals.iter().any(|local| local == "steps");
        let is_steps = |expr: &IdedExpr| {
            !is_shadowed && matches!(&expr.expr, Expr::Ident(name) if name == "steps")
        };
        let Some((container, last_key)) = constant_selection(expr) else {
            return Ok(None);
        };
        let (name, field) = match constant_selection(container) {
            Some((root, name)) if is_steps(root) => (name, Some(last_key)),
            _ if is_steps(container) => (last_key, None),
            _ => return Ok(None),
        };
        let text = format!("steps.{name}");
        let steps = self.names.steps;
        let Some(step) = steps.iter().find(|step| step.as_str() == name) else {
            let help = did_you_mean(name, steps.iter().map(StepName::as_str));
            return Err(self.does_not_exist(&text, help));
        };
        self.referenced.push(step.clone());
        let Some(field) = field else {
            // `steps.NAME` alone is a map of all its fields.
            let entries = STEP_FIELDS.map(|(key, field)| {
                [
                    ExprNode::Literal(key.into()),
                    ExprNode::Step(step.clone(), field),
                ]
            });
            return Ok(Some(ExprNode::Map(entries.into())));
        };
        let Some((_, step_field)) = STEP_FIELDS.into_iter().find(|(key, _)| *key == field) else {
            let what = format!("refers to `{text}.{field}`, which does not exist");
            let help = format!(
                "a step has `state`, `result`, `items` and `votes`; did you mean \
                 `{text}.result.{field}`?"
            );
            return Err(self.problem(&text, &what, help));
        };
        Ok(Some(ExprNode::Step(step.clone(), step_field)))
    }

    /// Lowers a function, a method or an operator. The parser gives all three as calls.
    fn call(&mut self, call: &CallExpr) -> Lowered {
        let name = call.func_name.as_str();
        let mut args = self.lower_all(call.target.as_deref().into_iter().chain(&call.args))?;
        let wrong_count = || {
            let what = format!("calls `{name}` with the wrong number of arguments");
            self.problem(name, &what, Function::USAGE)
        };
        let pair =
            |args: Vec<ExprNode>| Box::<[ExprNode; 2]>::try_from(args).map_err(|_| wrong_count());
        Ok(match name {
            cel_op::LOGICAL_NOT => ExprNode::Not(Box::new(args.pop().ok_or_else(wrong_count)?)),
            cel_op::LOGICAL_OR => ExprNode::Logic(Quantifier::Any, pair(args)?),
            cel_op::LOGICAL_AND => ExprNode::Logic(Quantifier::All, pair(args)?),
            cel_op::CONDITIONAL => {
                ExprNode::Conditional(args.try_into().map_err(|_| wrong_count())?)
            }
            cel_op::INDEX => ExprNode::Index(pair(args)?),
            cel_op::NEGATE => {
                // `-x` is `0 - x`.
                args.insert(0, ExprNode::Literal(0.into()));
                ExprNode::Binary(Operator::Subtract, pair(args)?)
            }
            "now" => self.now(args.len())?,
            _ if let Some(operator) = Operator::named(name) => {
                ExprNode::Binary(operator, pair(args)?)
            }
            _ if let Some(function) = Function::named(name) => {
                if !function.takes(args.len()) {
                    return Err(wrong_count());
                }
                ExprNode::Function(function, args)
            }
            _ if library::FUNCTIONS.contains(&name) || time::FUNCTIONS.contains(&name) => {
                self.mark_costly();
                let is_method = call.target.is_some();
                let call = library::LibraryCall::new(name, is_method, args.len());
                ExprNode::Library(Box::new(call), args)
            }
            _ => return Err(self.unknown_function(name)),
        })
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
        let help = if MACROS.contains(&name) {
            "it is written like `list.map(x, x + 1)` or `has(a.b)`".to_owned()
        } else {
            let known = Function::NAMES
                .into_iter()
                .map(|(name, _)| name)
                .chain(MACROS)
                .chain(["now"])
                .chain(library::FUNCTIONS)
                .chain(time::FUNCTIONS);
            did_you_mean(name, known)
        };
        let what = format!("calls `{name}`, which does not exist in this form");
        self.problem(name, &what, help)
    }

    /// The parser has expanded each loop macro into a fold. The fold's initial value and the shape
    /// of its step show which macro it was.
    fn loop_body(&mut self, fold: &ComprehensionExpr) -> Lowered<Loop> {
        let Expr::Call(step) = &fold.loop_step.expr else {
            return Err(self.unsupported());
        };
        Ok(match (&fold.accu_init.expr, step.args.as_slice()) {
            // `all` starts from true, with `@result && test`. `exists` starts from false, with
            // `||`.
            (Expr::Literal(LiteralValue::Boolean(initial)), [_, test]) => {
                let quantifier = if **initial {
                    Quantifier::All
                } else {
                    Quantifier::Any
                };
                Loop::Test(quantifier, self.lower(test)?)
            }
            // `test ? @result + 1 : @result`
            (Expr::Literal(LiteralValue::Int(_)), [test, _, _]) => {
                Loop::ExistsOne(self.lower(test)?)
            }
            // `@result + [element]`
            (Expr::List(_), [_, _]) => Loop::Collect {
                filter: None,
                element: self.appended_element(&fold.loop_step)?,
            },
            // `test ? @result + [element] : @result`
            (Expr::List(_), [test, append, _]) => Loop::Collect {
                filter: Some(self.lower(test)?),
                element: self.appended_element(append)?,
            },
            _ => return Err(self.unsupported()),
        })
    }

    /// The `x` of `@result + [x]`.
    fn appended_element(&mut self, append: &IdedExpr) -> Lowered {
        if let Expr::Call(add) = &append.expr
            && let [
                _,
                IdedExpr {
                    expr: Expr::List(list),
                    ..
                },
            ] = add.args.as_slice()
            && let [element] = list.elements.as_slice()
        {
            return self.lower(element);
        }
        Err(self.unsupported())
    }
}

/// The `a` and the `b` of `a.b` or `a["b"]`.
fn constant_selection(expr: &IdedExpr) -> Option<(&IdedExpr, &str)> {
    match &expr.expr {
        Expr::Select(select) if !select.test => Some((&select.operand, &select.field)),
        Expr::Call(call) if call.func_name == cel_op::INDEX => match call.args.as_slice() {
            [
                container,
                IdedExpr {
                    expr: Expr::Literal(LiteralValue::String(key)),
                    ..
                },
            ] => Some((container, key.inner())),
            _ => None,
        },
        _ => None,
    }
}

/// `None` for a literal that JSON cannot hold: bytes, infinity or NaN.
fn literal_value(literal: &LiteralValue) -> Option<Value> {
    match literal {
        LiteralValue::Null => Some(Value::Null),
        LiteralValue::Boolean(value) => Some((**value).into()),
        LiteralValue::Int(value) => Some((**value).into()),
        LiteralValue::UInt(value) => Some((**value).into()),
        LiteralValue::Double(value) => json::number(**value),
        LiteralValue::String(value) => Some(value.inner().into()),
        LiteralValue::Bytes(_) => None,
    }
}
