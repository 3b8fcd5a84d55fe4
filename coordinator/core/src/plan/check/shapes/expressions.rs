//! Works out the shape of an expression, and reports the parts of it that cannot work.
//!
//! A part that has been reported may be anything, so that one mistake gives one message.

use super::Checker;
use super::findings::Findings;
use super::keys::Access;
use super::kinds::Kinds;
use super::shape::{ShapeId, Shapes};
use super::steps::Environment;
use crate::plan::expr::tree::{Binding, ExprNode, Loop, LoopAction};
use crate::plan::expr::{Expression, StepField, Variable};
use crate::plan::problem::{KeyPath, Problem};
use muster_base::StepName;
use serde_json::Value;

/// The state of one pass over an expression.
pub(super) struct Inference<'a> {
    pub shapes: &'a mut Shapes,
    pub findings: &'a mut Findings,
    pub path: &'a KeyPath,
    env: &'a Environment<'a>,
    /// The variables of the enclosing loops and bindings, outermost first.
    locals: Vec<ShapeId>,
    /// These are dropped if the expression tests types, since they may be in a branch for a type
    /// that never comes.
    pub type_errors: Vec<Problem>,
    pub tests_types: bool,
}

impl Checker<'_> {
    pub(super) fn expression(
        &mut self,
        expression: &Expression,
        path: &KeyPath,
        env: &Environment<'_>,
    ) -> ShapeId {
        let mut inference = Inference {
            shapes: &mut self.shapes,
            findings: &mut self.findings,
            path,
            env,
            locals: Vec::new(),
            type_errors: Vec::new(),
            tests_types: false,
        };
        let shape = inference.infer(expression.root());
        if !inference.tests_types {
            for problem in inference.type_errors {
                inference.findings.add(problem);
            }
        }
        shape
    }
}

impl Inference<'_> {
    pub(super) fn infer(&mut self, node: &ExprNode) -> ShapeId {
        match node {
            ExprNode::Literal(value) => self.shapes.of(Kinds::of(value)),
            ExprNode::Bytes(_) => self.shapes.of(Kinds::BYTES),
            ExprNode::Type(_) => self.shapes.of(Kinds::TYPE),
            ExprNode::Now => self.shapes.of(Kinds::TIMESTAMP),
            ExprNode::Variable(variable) => self.variable(*variable),
            ExprNode::Step(name, field) => self.step_field(name, *field),
            ExprNode::Local(depth, _) => {
                let local = self.locals.iter().rev().nth(*depth);
                local.copied().unwrap_or(ShapeId::ANY)
            }
            ExprNode::Has(container, key) => {
                let shape = self.infer(container);
                self.key(container, shape, key, Access::Test);
                self.shapes.of(Kinds::BOOL)
            }
            ExprNode::Index(operands) => self.index(operands, Access::Read),
            ExprNode::OptionalIndex(operands) => self.index(operands, Access::Test),
            ExprNode::List(items) => {
                let items = items.iter().map(|item| self.infer(item)).collect();
                let item = self.shapes.any_of(items);
                self.shapes.list(item)
            }
            ExprNode::Map(entries) => self.map(entries),
            ExprNode::IfPresent(optional) => {
                let optional = self.wanting(Kinds::OPTIONAL, optional, "an entry with `?`");
                self.shapes.content(optional, Kinds::OPTIONAL)
            }
            ExprNode::Not(operand) => {
                self.wanting(Kinds::BOOL, operand, "`!`");
                self.shapes.of(Kinds::BOOL)
            }
            ExprNode::Logic(_, operands) => {
                for operand in operands.iter() {
                    self.wanting(Kinds::BOOL, operand, "`&&` or `||`");
                }
                self.shapes.of(Kinds::BOOL)
            }
            ExprNode::Conditional(operands) => {
                let [condition, if_true, if_false] = &**operands;
                self.wanting(Kinds::BOOL, condition, "the condition of `? :`");
                let branches = vec![self.infer(if_true), self.infer(if_false)];
                self.shapes.any_of(branches)
            }
            ExprNode::Binary(operator, operands) => self.binary(*operator, operands),
            ExprNode::Call(call) => self.call(call),
            ExprNode::Loop(collection, body) => self.run_loop(collection, body),
            ExprNode::Bind(binding, operands) => self.bind(*binding, operands),
        }
    }

    /// Underlines `text`, if the expression has it.
    pub(super) fn type_error(&mut self, text: &str, what: String, help: &str) -> ShapeId {
        let problem = Problem::about(self.path, what).on_text(text).help(help);
        self.type_errors.push(problem);
        ShapeId::ANY
    }

    /// The shape of a node that `user` needs to be of one of these kinds.
    fn wanting(&mut self, wanted: Kinds, node: &ExprNode, user: &str) -> ShapeId {
        let shape = self.infer(node);
        let kinds = self.shapes.kinds(shape);
        if !kinds.is_never(wanted) {
            return shape;
        }
        let help = match wanted {
            _ if kinds == Kinds::OPTIONAL => "take its value with `.orValue(…)`",
            Kinds::BOOL => "compare it with something, as in `x > 0` or `x != null`",
            _ => "correct the expression, or the schema of what it reads",
        };
        let what = format!("gives {kinds} to {user}, which needs {wanted}");
        self.type_error("${{", what, help)
    }

    /// A map of values of these kinds, with no other keys.
    fn record<const N: usize>(&mut self, fields: [(&str, Kinds); N]) -> ShapeId {
        let fields = fields.map(|(key, kinds)| (key, self.shapes.of(kinds)));
        self.shapes.record(fields)
    }

    fn error(&mut self) -> ShapeId {
        let detail = Kinds::STRING | Kinds::NULL;
        self.record([("outcome", Kinds::STRING), ("detail", detail)])
    }

    fn variable(&mut self, variable: Variable) -> ShapeId {
        match variable {
            Variable::Input => self.env.input,
            Variable::Item => self.env.item,
            Variable::Result => self.env.result,
            Variable::Previous => self.shapes.or_null(self.env.round_result),
            Variable::Rounds => self.shapes.list(self.env.round_result),
            Variable::Index | Variable::Round => self.shapes.of(Kinds::NUMBER),
            Variable::History => self.shapes.of(Kinds::LIST),
            Variable::Error => self.error(),
            Variable::Attempt => {
                let last_error = Kinds::STRING | Kinds::NULL;
                self.record([("number", Kinds::NUMBER), ("last_error", last_error)])
            }
            Variable::Message => self.record([
                ("id", Kinds::STRING),
                ("text", Kinds::STRING),
                ("parts", Kinds::LIST),
                ("metadata", Kinds::MAP | Kinds::NULL),
            ]),
            Variable::Task | Variable::Child | Variable::Sent | Variable::Now => ShapeId::ANY,
        }
    }

    fn step_field(&mut self, name: &StepName, field: StepField) -> ShapeId {
        let Some(step) = self.env.steps.get(name).copied() else {
            return ShapeId::ANY;
        };
        match field {
            StepField::Result => step.result,
            StepField::Items => step.items,
            StepField::State => self.shapes.of(Kinds::STRING),
            StepField::Votes => ShapeId::ANY,
            StepField::Error => {
                if !step.may_fail && !self.env.is_undo {
                    let text = format!("steps.{name}.error");
                    let what = format!("reads `{text}`, which is always null here");
                    let help = format!("give step `{name}` `on_failure: continue`");
                    let problem = Problem::about(self.path, what).on_text(text).help(help);
                    self.findings.add(problem.into_warning());
                }
                let error = self.error();
                self.shapes.or_null(error)
            }
        }
    }

    fn map(&mut self, entries: &[[ExprNode; 2]]) -> ShapeId {
        let mut fields = Vec::new();
        let mut values = Vec::new();
        for [key, value] in entries {
            self.infer(key);
            let value = self.infer(value);
            values.push(value);
            if let ExprNode::Literal(Value::String(key)) = key {
                fields.push((key.as_str(), value));
            }
        }
        if fields.len() == entries.len() {
            return self.shapes.record(fields);
        }
        let value = self.shapes.any_of(values);
        self.shapes.map(value)
    }

    fn run_loop(&mut self, collection: &ExprNode, body: &Loop) -> ShapeId {
        let collection = self.wanting(Kinds::LIST | Kinds::MAP, collection, "a loop");
        let kinds = self.shapes.kinds(collection);
        let mut if_it_may_be = |kind, then| {
            if kinds.intersects(kind) {
                self.shapes.of(then)
            } else {
                ShapeId::NEVER
            }
        };
        let position = if_it_may_be(Kinds::LIST, Kinds::NUMBER);
        let key = if_it_may_be(Kinds::MAP, Kinds::STRING);
        let item = self.shapes.content(collection, Kinds::LIST);

        let outer_locals = self.locals.len();
        let variable = if body.has_two_variables {
            let value = self.shapes.content(collection, Kinds::MAP);
            self.locals.push(self.shapes.any_of(vec![position, key]));
            self.shapes.any_of(vec![item, value])
        } else {
            self.shapes.any_of(vec![item, key])
        };
        self.locals.push(variable);
        let result = self.loop_body(body, variable);
        self.locals.truncate(outer_locals);
        result
    }

    fn loop_body(&mut self, body: &Loop, item: ShapeId) -> ShapeId {
        const CONDITION: &str = "the condition of a loop";
        if let Some(filter) = &body.filter {
            self.wanting(Kinds::BOOL, filter, CONDITION);
        }
        let value = match body.action {
            LoopAction::Test(_) | LoopAction::ExistsOne | LoopAction::Filter => {
                self.wanting(Kinds::BOOL, &body.body, CONDITION)
            }
            _ => self.infer(&body.body),
        };
        match body.action {
            LoopAction::Test(_) | LoopAction::ExistsOne => self.shapes.of(Kinds::BOOL),
            LoopAction::Filter | LoopAction::SortBy => self.shapes.list(item),
            LoopAction::TransformList => self.shapes.list(value),
            LoopAction::TransformMap => self.shapes.map(value),
            LoopAction::TransformMapEntry => self.shapes.of(Kinds::MAP),
            LoopAction::GroupBy => {
                let group = self.shapes.list(item);
                self.shapes.map(group)
            }
        }
    }

    fn bind(&mut self, binding: Binding, [value, body]: &[ExprNode; 2]) -> ShapeId {
        let variable = if binding == Binding::Plain {
            self.infer(value)
        } else {
            let optional = self.wanting(Kinds::OPTIONAL, value, "`optMap` or `optFlatMap`");
            self.shapes.content(optional, Kinds::OPTIONAL)
        };
        self.locals.push(variable);
        let result = self.infer(body);
        self.locals.pop();
        match binding {
            Binding::Plain | Binding::OptFlatMap => result,
            Binding::OptMap => self.shapes.optional(result),
        }
    }
}
