//! From CEL's syntax tree to one in which every name is resolved, so that a wrong name is found before a task runs.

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
    Type(ValueType),
    Variable(Variable),
    /// A loop's variable, counted outwards from the innermost loop.
    Local(usize),
    Step(StepName, StepField),
    Has(Box<ExprNode>, String),
    Index(Box<[ExprNode; 2]>),
    List(Vec<ExprNode>),
    Map(Vec<[ExprNode; 2]>),
    Not(Box<ExprNode>),
    /// `||` if the value that decides it is true, and `&&` if it is false.
    Logic(bool, Box<[ExprNode; 2]>),
    Choice(Box<[ExprNode; 3]>),
    Binary(Operator, Box<[ExprNode; 2]>),
    Function(Function, Vec<ExprNode>),
    Library(Box<library::LibraryCall>, Vec<ExprNode>),
    Loop(Box<ExprNode>, Box<Loop>),
}

pub(super) enum Loop {
    /// `exists` if the value that decides it is true, and `all` if it is false.
    Search(bool, ExprNode),
    ExistsOne(ExprNode),
    /// `map` and `filter`: a condition, if any, and what to keep.
    Collect(Option<ExprNode>, ExprNode),
}

const IN_A_SLOT: &str = "the work and the checks of a step with `for_each`";
const IN_A_ROUND: &str = "the work, the checks and the `until` of a step with `repeat`";
const VARIABLES: [(&str, Variable, &[&str], &str); 14] = [
    ("input", Variable::Input, &[], "a plan"),
    (
        "message",
        Variable::Message,
        &["id", "text", "parts", "metadata"],
        "a plan",
    ),
    (
        "task",
        Variable::Task,
        &["id", "context_id", "caller"],
        "a plan",
    ),
    ("history", Variable::History, &[], "a plan"),
    ("item", Variable::Item, &[], IN_A_SLOT),
    ("index", Variable::Index, &[], IN_A_SLOT),
    ("round", Variable::Round, &[], IN_A_ROUND),
    ("previous", Variable::Previous, &[], IN_A_ROUND),
    ("rounds", Variable::Rounds, &[], IN_A_ROUND),
    (
        "attempt",
        Variable::Attempt,
        &["number", "last_error"],
        "`send`, `attach` and `check` of a step with `agent`",
    ),
    (
        "result",
        Variable::Result,
        &[],
        "`check`, `by`, `until` and `compensate`; another step's result is `steps.NAME.result`",
    ),
    (
        "child",
        Variable::Child,
        &["idempotency_key", "remote_task_id", "sent"],
        "the `send` of a `compensate`",
    ),
    (
        "error",
        Variable::Error,
        &["outcome", "detail"],
        "the `if` of a `retry`",
    ),
    ("sent", Variable::Sent, &[], "the answers of a plan's tests"),
];
const STEP_FIELDS: [(&str, StepField); 4] = [
    ("state", StepField::State),
    ("result", StepField::Result),
    ("items", StepField::Items),
    ("votes", StepField::Votes),
];

pub(super) struct Lowering<'a> {
    pub path: &'a KeyPath,
    pub names: &'a VisibleNames<'a>,
    pub referenced: &'a mut Vec<StepName>,
    pub locals: Vec<String>,
}

type Lowered<T = ExprNode> = Result<T, Problem>;

impl Lowering<'_> {
    fn fault(&self, text: &str, what: &str, help: impl Into<String>) -> Problem {
        Problem::new(self.path, format!("{} {what}", self.path.subject()))
            .on_text(text)
            .help(help)
    }

    fn unsupported(&self) -> Problem {
        self.fault(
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
            Expr::Ident(name) => self.name(name)?,
            Expr::Select(select) => {
                let holder = self.lower(&select.operand)?;
                if select.test {
                    ExprNode::Has(Box::new(holder), select.field.clone())
                } else {
                    self.check_field(&holder, &select.field)?;
                    ExprNode::Index(Box::new([
                        holder,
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
                self.names.uses.update(|uses| FeaturesUsed {
                    loops: true,
                    ..uses
                });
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

    fn name(&self, name: &str) -> Lowered {
        if let Some(outwards) = self.locals.iter().rev().position(|local| local == name) {
            return Ok(ExprNode::Local(outwards));
        }
        if let Some(kind) = ValueType::named(name) {
            return Ok(ExprNode::Type(kind));
        }
        let (what, help) = match VARIABLES.iter().find(|row| row.0 == name) {
            Some(row) if self.names.variables.contains(&row.1) => {
                self.names.uses.update(|uses| FeaturesUsed {
                    history: uses.history || row.1 == Variable::History,
                    ..uses
                });
                return Ok(ExprNode::Variable(row.1));
            }
            Some(row) => (
                "which has no value here",
                format!("`{name}` can be used in {}", row.3),
            ),
            None if name == "steps" => (
                "without naming a step",
                "write `steps.NAME.result`".to_owned(),
            ),
            None if self.names.steps.iter().any(|step| step.as_str() == name) => (
                "which does not exist",
                format!("did you mean `steps.{name}.result`?"),
            ),
            None => {
                let usable = VARIABLES
                    .iter()
                    .filter(|row| self.names.variables.contains(&row.1))
                    .map(|row| row.0);
                let known = usable
                    .chain(["steps"])
                    .chain(self.locals.iter().map(String::as_str));
                ("which does not exist", did_you_mean(name, known))
            }
        };
        Err(self.fault(name, &format!("refers to `{name}`, {what}"), help))
    }

    fn check_field(&self, holder: &ExprNode, field: &str) -> Lowered<()> {
        let row = VARIABLES
            .iter()
            .find(|row| matches!(holder, ExprNode::Variable(variable) if *variable == row.1));
        match row {
            Some((name, _, fields, _)) if !fields.is_empty() && !fields.contains(&field) => {
                let text = format!("{name}.{field}");
                let help = did_you_mean(field, fields.iter().copied());
                Err(self.fault(
                    &text,
                    &format!("refers to `{text}`, which does not exist"),
                    help,
                ))
            }
            _ => Ok(()),
        }
    }

    /// `steps.NAME` and `steps.NAME.FIELD`, with a dot or with brackets.
    fn step_reference(&mut self, expr: &IdedExpr) -> Lowered<Option<ExprNode>> {
        let shadowed = self.locals.iter().any(|local| local == "steps");
        let is_steps = |expr: &IdedExpr| {
            !shadowed && matches!(&expr.expr, Expr::Ident(name) if name == "steps")
        };
        let Some((holder, last)) = selection(expr) else {
            return Ok(None);
        };
        let (name, field) = match selection(holder) {
            Some((root, name)) if is_steps(root) => (name, Some(last)),
            _ if is_steps(holder) => (last, None),
            _ => return Ok(None),
        };
        let text = format!("steps.{name}");
        let step = self
            .names
            .steps
            .iter()
            .find(|step| step.as_str() == name)
            .ok_or_else(|| {
                let help = did_you_mean(name, self.names.steps.iter().map(StepName::as_str));
                self.fault(
                    &text,
                    &format!("refers to `{text}`, which does not exist"),
                    help,
                )
            })?;
        self.referenced.push(step.clone());
        let Some(field) = field else {
            let entry = |(key, field): (&str, _)| {
                [
                    ExprNode::Literal(key.into()),
                    ExprNode::Step(step.clone(), field),
                ]
            };
            return Ok(Some(ExprNode::Map(STEP_FIELDS.map(entry).into())));
        };
        let known = STEP_FIELDS.iter().find(|row| row.0 == field).ok_or_else(|| {
            let help =
                format!("a step has `state`, `result`, `items` and `votes`; did you mean `{text}.result.{field}`?");
            self.fault(&text, &format!("refers to `{text}.{field}`, which does not exist"), help)
        })?;
        Ok(Some(ExprNode::Step(step.clone(), known.1)))
    }

    fn call(&mut self, call: &CallExpr) -> Lowered {
        let name = call.func_name.as_str();
        let mut args = self.lower_all(call.target.as_deref().into_iter().chain(&call.args))?;
        let count = args.len();
        let wrong_count = || {
            self.fault(
                name,
                &format!("calls `{name}` with the wrong number of arguments"),
                Function::USAGE,
            )
        };
        if name == cel_op::NEGATE {
            args.insert(0, ExprNode::Literal(0.into()));
        }
        let pair =
            |args: Vec<ExprNode>| Box::<[ExprNode; 2]>::try_from(args).map_err(|_| wrong_count());
        Ok(match name {
            cel_op::LOGICAL_NOT => ExprNode::Not(Box::new(args.pop().ok_or_else(wrong_count)?)),
            cel_op::LOGICAL_OR | cel_op::LOGICAL_AND => {
                ExprNode::Logic(name == cel_op::LOGICAL_OR, pair(args)?)
            }
            cel_op::CONDITIONAL => ExprNode::Choice(args.try_into().map_err(|_| wrong_count())?),
            cel_op::INDEX => ExprNode::Index(pair(args)?),
            cel_op::NEGATE => ExprNode::Binary(Operator::Subtract, pair(args)?),
            _ if let Some(operator) = Operator::named(name) => {
                ExprNode::Binary(operator, pair(args)?)
            }
            _ if let Some(function) = Function::named(name) => {
                if function.takes(count) {
                    ExprNode::Function(function, args)
                } else {
                    return Err(wrong_count());
                }
            }
            _ if library::FUNCTIONS.contains(&name) || time::FUNCTIONS.contains(&name) => {
                self.names.uses.update(|uses| FeaturesUsed {
                    loops: true,
                    ..uses
                });
                ExprNode::Library(
                    Box::new(library::LibraryCall::new(
                        name,
                        call.target.is_some(),
                        count,
                    )),
                    args,
                )
            }
            _ => {
                let macros = ["has", "all", "exists", "exists_one", "map", "filter"];
                let help = if macros.contains(&name) {
                    "it is written like `list.map(x, x + 1)` or `has(a.b)`".to_owned()
                } else {
                    let known = Function::NAMES.iter().map(|row| row.0).chain(macros);
                    did_you_mean(name, known.chain(library::FUNCTIONS).chain(time::FUNCTIONS))
                };
                return Err(self.fault(
                    name,
                    &format!("calls `{name}`, which does not exist in this form"),
                    help,
                ));
            }
        })
    }

    /// The parser has expanded each macro into a fold. Its first value and its step say which macro it was.
    fn loop_body(&mut self, fold: &ComprehensionExpr) -> Lowered<Loop> {
        let Expr::Call(step) = &fold.loop_step.expr else {
            return Err(self.unsupported());
        };
        Ok(match (&fold.accu_init.expr, step.args.as_slice()) {
            (Expr::Literal(LiteralValue::Boolean(first)), [_, test]) => {
                Loop::Search(!**first, self.lower(test)?)
            }
            (Expr::Literal(LiteralValue::Int(_)), [test, _, _]) => {
                Loop::ExistsOne(self.lower(test)?)
            }
            (Expr::List(_), [_, _]) => Loop::Collect(None, self.appended(&fold.loop_step)?),
            (Expr::List(_), [test, append, _]) => {
                Loop::Collect(Some(self.lower(test)?), self.appended(append)?)
            }
            _ => return Err(self.unsupported()),
        })
    }

    /// The `x` of `@result + [x]`.
    fn appended(&mut self, append: &IdedExpr) -> Lowered {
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

fn selection(expr: &IdedExpr) -> Option<(&IdedExpr, &str)> {
    match &expr.expr {
        Expr::Select(select) if !select.test => Some((&select.operand, &select.field)),
        Expr::Call(call) if call.func_name == cel_op::INDEX => match call.args.as_slice() {
            [
                holder,
                IdedExpr {
                    expr: Expr::Literal(LiteralValue::String(key)),
                    ..
                },
            ] => Some((holder, key.inner())),
            _ => None,
        },
        _ => None,
    }
}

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
