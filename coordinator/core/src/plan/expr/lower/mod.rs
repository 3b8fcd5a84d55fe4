//! Lowers CEL's syntax tree to one in which every name is resolved. So a mistyped variable, step or
//! function is found when the plan is checked, and not while a task runs.

mod calls;
pub(super) mod loops;

use super::functions::Function;
use super::operators::Operator;
use super::tree::{Call, ExprNode};
use super::types::ValueType;
use super::{FeaturesUsed, StepField, Variable, VisibleNames};
use crate::plan::json;
use crate::plan::problem::{KeyPath, Problem};
use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators as cel_op};
use muster_base::{StepName, did_you_mean};
use serde_json::Value;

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
/// The keys of `steps.NAME` as a whole. `error` is not one, so that what a stored plan sends stays
/// the same.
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
    /// The variables of the enclosing loops and bindings, outermost first.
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
        if let Some(test) = self.test_for_error(expr)? {
            return Ok(test);
        }
        if let Some(time_type) = self.time_type(expr) {
            return Ok(ExprNode::Type(time_type));
        }
        Ok(match &expr.expr {
            Expr::Literal(LiteralValue::Bytes(bytes)) => ExprNode::Bytes(bytes.inner().to_vec()),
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
            Expr::List(list) => {
                let items = list.elements.iter().enumerate().map(|(position, item)| {
                    self.element(item, list.optional_indices.contains(&position))
                });
                ExprNode::List(items.collect::<Lowered<_>>()?)
            }
            Expr::Map(map) => {
                let entry = |entry: &cel::common::ast::IdedEntryExpr| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Ok([
                        self.lower(&entry.key)?,
                        self.element(&entry.value, entry.optional)?,
                    ]),
                    EntryExpr::StructField(_) => Err(self.unsupported()),
                };
                ExprNode::Map(map.entries.iter().map(entry).collect::<Lowered<_>>()?)
            }
            Expr::Call(call) => self.call(call)?,
            Expr::Comprehension(fold) => self.expanded_loop(fold)?,
            Expr::Struct(_) | Expr::Unspecified => return Err(self.unsupported()),
        })
    }

    fn lower_all<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e IdedExpr>,
    ) -> Lowered<Vec<ExprNode>> {
        exprs.into_iter().map(|expr| self.lower(expr)).collect()
    }

    /// An item of a list, or a value of a map. It `is_optional` if it is marked with `?`.
    fn element(&mut self, expr: &IdedExpr, is_optional: bool) -> Lowered {
        let node = self.lower(expr)?;
        Ok(if is_optional {
            ExprNode::IfPresent(Box::new(node))
        } else {
            node
        })
    }

    fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|local| local == name)
    }

    /// The type that `google.protobuf.Timestamp` or `google.protobuf.Duration` names.
    fn time_type(&self, expr: &IdedExpr) -> Option<ValueType> {
        let (container, name) = constant_selection(expr)?;
        let (root, package) = constant_selection(container)?;
        let root = identifier_name(root).filter(|root| !self.is_local(root))?;
        ValueType::named(&format!("{root}.{package}.{name}"))
    }

    fn identifier(&self, name: &str) -> Lowered {
        if let Some(depth) = self.locals.iter().rev().position(|local| local == name) {
            return Ok(ExprNode::Local(depth, name.into()));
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
        if field == "error" {
            return Ok(Some(self.error_of(step)));
        }
        let Some((_, step_field)) = STEP_FIELDS.into_iter().find(|(key, _)| *key == field) else {
            let what = format!("refers to `{text}.{field}`, which does not exist");
            let help = format!(
                "a step has `state`, `result`, `items`, `votes` and `error`; did you mean \
                 `{text}.result.{field}`?"
            );
            return Err(self.problem(&text, &what, help));
        };
        Ok(Some(ExprNode::Step(step.clone(), step_field)))
    }

    fn error_of(&self, step: &StepName) -> ExprNode {
        self.names.errors_read.borrow_mut().push(step.clone());
        ExprNode::Step(step.clone(), StepField::Error)
    }

    /// Lowers `has(steps.NAME.error)`, `steps.NAME.?error` and `steps.NAME[?'error']`, to which a
    /// null counts as missing. `None` if the expression is anything else.
    fn test_for_error(&mut self, expr: &IdedExpr) -> Lowered<Option<ExprNode>> {
        let is_error = |key: &IdedExpr| match &key.expr {
            Expr::Literal(LiteralValue::String(key)) => key.inner() == "error",
            _ => false,
        };
        let is_optional = |name: &str| name == cel_op::OPT_SELECT || name == cel_op::OPT_INDEX;
        let (container, is_has) = match &expr.expr {
            Expr::Select(select) if select.test && select.field == "error" => {
                (&*select.operand, true)
            }
            Expr::Call(call) if is_optional(&call.func_name) => match &call.args[..] {
                [container, key] if is_error(key) => (container, false),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        // Only a step as a whole is lowered to a map.
        let Some(ExprNode::Map(entries)) = self.step_reference(container)? else {
            return Ok(None);
        };
        let Some([_, ExprNode::Step(step, _)]) = entries.first() else {
            return Ok(None);
        };
        let error = self.error_of(step);
        if is_has {
            let sides = [error, ExprNode::Literal(Value::Null)];
            return Ok(Some(ExprNode::Binary(Operator::NotEqual, Box::new(sides))));
        }
        Ok(Function::named("optional.ofNonZeroValue").map(|function| {
            ExprNode::Call(Call {
                function,
                is_method: false,
                args: vec![error],
            })
        }))
    }
}

fn identifier_name(expr: &IdedExpr) -> Option<&str> {
    match &expr.expr {
        Expr::Ident(name) => Some(name),
        _ => None,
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
