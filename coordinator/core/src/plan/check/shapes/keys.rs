//! Checks the reading of a key or an item, and tests for a key.

use super::expressions::Inference;
use super::findings::Guard;
use super::kinds::Kinds;
use super::shape::{Field, ShapeId};
use crate::plan::expr::tree::ExprNode;
use crate::plan::expr::{StepField, Variable};
use crate::plan::problem::{Problem, Severity};
use muster_base::{clip, did_you_mean};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// It fails if the key is missing.
    Read,
    /// `has`, `in` or `.?`.
    Test,
}

impl Inference<'_> {
    pub(super) fn index(&mut self, [container, key]: &[ExprNode; 2], access: Access) -> ShapeId {
        let shape = self.infer(container);
        let kinds = self.shapes.kinds(shape);
        if kinds == Kinds::OPTIONAL {
            // After one optional step in a path, every later step is optional too.
            let content = self.shapes.content(shape, Kinds::OPTIONAL);
            let found = self.select(container, content, key, Access::Test);
            return self.shapes.optional(found);
        }
        let found = self.select(container, shape, key, access);
        match access {
            Access::Test => self.shapes.optional(found),
            Access::Read if kinds.intersects(Kinds::OPTIONAL) => ShapeId::ANY,
            Access::Read => found,
        }
    }

    /// `shape` is that of the `container`.
    fn select(
        &mut self,
        container: &ExprNode,
        shape: ShapeId,
        key: &ExprNode,
        access: Access,
    ) -> ShapeId {
        if let ExprNode::Literal(Value::String(key)) = key {
            return self.key(container, shape, key, access);
        }
        let key = self.infer(key);
        let key_kinds = self.shapes.kinds(key).as_json();
        let kinds = self.shapes.kinds(shape);
        if kinds == Kinds::empty()
            || key_kinds == Kinds::empty()
            || kinds.intersects(Kinds::OPTIONAL)
        {
            return ShapeId::ANY;
        }
        let mut found = Vec::new();
        for (kind, key_kind) in [(Kinds::LIST, Kinds::NUMBER), (Kinds::MAP, Kinds::STRING)] {
            if kinds.intersects(kind) && key_kinds.intersects(key_kind) {
                found.push(self.shapes.content(shape, kind));
            }
        }
        if !found.is_empty() {
            return self.shapes.any_of(found);
        }
        if access == Access::Test {
            return ShapeId::ANY;
        }
        let what = format!("indexes {kinds} by {key_kinds}");
        let help = "a list is indexed by a number, and a map by a string";
        self.type_error("[", what, help)
    }

    /// The shape of `container.key`, where the container has this `shape`.
    pub(super) fn key(
        &mut self,
        container: &ExprNode,
        shape: ShapeId,
        key: &str,
        access: Access,
    ) -> ShapeId {
        let path_with = |locals| format!("{}.{}", written(container, locals), clip(key, 64));
        let path = path_with(Locals::Named);
        // One loop may test for a key that another reads, under another name.
        let guarded = path_with(Locals::Unnamed);
        if access == Access::Test {
            self.findings.note_guard(Guard::OfKey(key.into()));
            self.findings.note_guard(Guard::OfPath(guarded.clone()));
        }
        let kinds = self.shapes.kinds(shape);
        if kinds == Kinds::empty() || kinds.intersects(Kinds::OPTIONAL) {
            return ShapeId::ANY;
        }
        if !kinds.intersects(Kinds::MAP) {
            if access == Access::Read && !self.findings.has_guard(&Guard::OfPath(guarded)) {
                let help = if kinds.intersects(Kinds::LIST) {
                    "take an item first, as in `list[0].key` or `list.map(x, x.key)`"
                } else {
                    "only a map has keys; correct the expression, or the schema of what it reads"
                };
                self.type_error(key, format!("reads `{path}`, but from {kinds}"), help);
            }
            return ShapeId::ANY;
        }
        let (severity, guard, what) = match (self.shapes.field(shape, key), access) {
            (Field::Known(field), _) if field != ShapeId::NEVER => return field,
            (Field::Known(_) | Field::Unspecified, _) | (Field::Unnamed, Access::Test) => {
                return ShapeId::ANY;
            }
            (Field::Unnamed, Access::Read) => (
                Severity::Warning,
                Some(Guard::OfKey(key.into())),
                format!("reads `{path}`, which its schema does not name"),
            ),
            (Field::RuledOut, Access::Read) => (
                Severity::Error,
                Some(Guard::OfPath(guarded)),
                format!("reads `{path}`, which can never be there"),
            ),
            (Field::RuledOut, Access::Test) => (
                Severity::Warning,
                None,
                format!("tests for `{path}`, which can never be there"),
            ),
        };
        if self.findings.wants(severity, guard.as_ref()) {
            let help = match self.shapes.keys(shape) {
                Some(keys) if keys.is_empty() => "no key is named there".to_owned(),
                Some(keys) => did_you_mean(key, keys.iter().map(String::as_str)),
                None => "compare the key's spelling with the schema".to_owned(),
            };
            let text = if path.starts_with(UNNAMED) {
                key
            } else {
                &path
            };
            let mut problem = Problem::about(self.path, what).on_text(text).help(help);
            problem.severity = severity;
            self.findings.add_unless(guard, problem);
        }
        ShapeId::ANY
    }
}

/// Stands for a part of a path that has no name in the tree, such as the value of a call.
const UNNAMED: &str = "…";

/// How a path shows the variables of loops and bindings.
#[derive(Clone, Copy, PartialEq)]
enum Locals {
    Named,
    Unnamed,
}

/// The node as a path, such as `input.order`.
fn written(node: &ExprNode, locals: Locals) -> String {
    match node {
        ExprNode::Local(_, name) if locals == Locals::Named => name.to_string(),
        ExprNode::Variable(Variable::Input) => "input".into(),
        ExprNode::Variable(Variable::Item) => "item".into(),
        ExprNode::Variable(Variable::Result) => "result".into(),
        ExprNode::Variable(Variable::Previous) => "previous".into(),
        ExprNode::Variable(Variable::Rounds) => "rounds".into(),
        ExprNode::Variable(Variable::Message) => "message".into(),
        ExprNode::Step(name, StepField::Result) => format!("steps.{name}.result"),
        ExprNode::Step(name, StepField::Items) => format!("steps.{name}.items"),
        ExprNode::Step(name, StepField::Error) => format!("steps.{name}.error"),
        ExprNode::Index(operands) | ExprNode::OptionalIndex(operands) => {
            let [container, key] = &**operands;
            let container = written(container, locals);
            match key {
                ExprNode::Literal(Value::String(key)) => format!("{container}.{}", clip(key, 64)),
                ExprNode::Literal(position) => format!("{container}[{position}]"),
                _ => format!("{container}[{UNNAMED}]"),
            }
        }
        _ => UNNAMED.into(),
    }
}
