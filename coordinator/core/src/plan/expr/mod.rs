//! CEL expressions over JSON.
//!
//! The `cel` crate parses them, and supplies the functions on strings and times. Walking the tree is done here, because
//! a durable machine needs what that crate's evaluator lacks: a cost budget, maps with a fixed order, one kind of
//! number, and reading a large input in place for each of 100,000 children.

mod evaluate;
mod functions;
mod library;
mod lower;
mod operators;
mod patterns;
#[cfg(test)]
mod tests;
mod time;
mod types;
mod value;

use super::json;
use super::problem::{KeyPath, Problem};
use muster_base::{StepName, clip};
use serde_json::Value;
use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

const MAX_SOURCE_BYTES: usize = 4096;
/// It counts chains such as `a + b + c` too, and so bounds every recursion over the tree.
const MAX_NESTING: u16 = 48;

/// A name that the plan language gives a value to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variable {
    Input,
    Message,
    Task,
    Item,
    Index,
    Attempt,
    Error,
    Result,
    History,
    Round,
    Previous,
    Rounds,
    Child,
    Sent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepField {
    State,
    Result,
    Items,
    Votes,
}

/// Where an expression gets its values.
pub trait Scope {
    fn variable(&self, variable: Variable) -> Cow<'_, Value>;
    fn step(&self, name: &StepName, field: StepField) -> Cow<'_, Value>;
}

/// The names that an expression may use where it stands.
pub(super) struct VisibleNames<'a> {
    pub steps: &'a [StepName],
    pub variables: &'a [Variable],
    pub uses: &'a Cell<FeaturesUsed>,
}

/// What a plan's expressions turn out to need.
#[derive(Clone, Copy, Default)]
pub(super) struct FeaturesUsed {
    /// One loops or calls the library, and so may cost far more than the size of its data.
    pub loops: bool,
    pub history: bool,
    pub goals: bool,
}

/// What an evaluation may still spend. One unit is about one byte copied, so it bounds time and memory together.
#[derive(Default)]
pub struct Budget {
    spent: Cell<usize>,
    /// What a cache has spared. It counts towards the limit all the same.
    spared: Cell<usize>,
    /// The regular expressions that have been counted.
    patterns: RefCell<BTreeMap<String, Arc<patterns::Pattern>>>,
}

impl Budget {
    pub(crate) const WHOLE: usize = 256 << 20;
    /// The cost of one operation, which allows about four million of them.
    const OPERATION: usize = 64;

    fn spend(&self, units: usize) -> Result<(), String> {
        self.spent
            .set(self.spent.get().saturating_add(units).min(Self::WHOLE));
        if self.spent.get() + self.spared.get() >= Self::WHOLE {
            return Err(
                "it passed the limit of 4 million operations or 256 MiB; let an agent do this work"
                    .into(),
            );
        }
        Ok(())
    }

    fn count_without_spending(&self, units: usize) -> Result<(), String> {
        self.spared.set(self.spared.get() + units);
        self.spend(0)
    }

    pub fn spent(&self) -> usize {
        self.spent.get()
    }

    pub(super) fn copy(&self, value: &Value) -> Result<Value, String> {
        self.spend(json::weight(value)).map(|()| value.clone())
    }
}

pub struct Expression {
    source: String,
    root: lower::ExprNode,
}

impl Expression {
    pub(super) fn compile(
        source: &str,
        path: &KeyPath,
        names: &VisibleNames<'_>,
        referenced: &mut Vec<StepName>,
    ) -> Result<Self, Problem> {
        let subject = path.subject();
        if source.len() > MAX_SOURCE_BYTES {
            let problem = Problem::new(
                path,
                format!("{subject} has an expression of more than {MAX_SOURCE_BYTES} bytes"),
            );
            return Err(problem.help("split it over `value` steps"));
        }
        let parser = cel::parser::Parser::new().max_recursion_depth(MAX_NESTING);
        let parsed = parser.parse(source).map_err(|faults| {
            let first = faults.errors.first().map_or("", |fault| fault.msg.as_str());
            let cause = first.trim_start_matches("Syntax error: ").split(" expecting ").next().unwrap_or_default();
            let cause =
                if source.is_empty() { "it is empty".to_owned() } else { cause.replace("'<EOF>'", "at the end") };
            Problem::new(path, format!("{subject} has an expression that cannot be read: {}", clip(&cause, 200)))
                .on_text(source)
                .help(format!(
                    "expressions are CEL, nested at most {MAX_NESTING} deep, as in `${{{{ input.year + 1 }}}}`"
                ))
        })?;
        let root = lower::Lowering {
            path,
            names,
            referenced,
            locals: Vec::new(),
        }
        .lower(&parsed)?;
        Ok(Self {
            source: source.to_owned(),
            root,
        })
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn evaluate(&self, scope: &dyn Scope, budget: &Budget) -> Result<Value, String> {
        let evaluator = evaluate::Evaluator {
            scope,
            budget,
            locals: None,
        };
        let value = evaluator
            .evaluate(&self.root)
            .and_then(|value| value.into_json(budget));
        value.map_err(|why| format!("cannot evaluate `{}`: {why}", clip(&self.source, 200)))
    }
}
