//! CEL expressions over JSON.
//!
//! The `cel` crate parses them, and supplies the functions on strings and times. Muster walks the
//! tree itself, because a durable machine needs what that crate's evaluator lacks: a cost budget,
//! maps with a fixed order, one kind of number, and reading a large input in place for each of
//! 100,000 children.
//!
//! When a plan is compiled, `lower` turns the crate's syntax tree into one whose names are
//! resolved. When a task runs, `evaluate` walks that tree, reads variables from a [`Scope`], and
//! charges its work to a [`Budget`]. `functions` has the table of all that can be called.

mod budget;
mod evaluate;
mod functions;
mod keys;
mod lower;
mod operators;
mod patterns;
mod standalone;
#[cfg(test)]
mod tests;
mod time;
pub(super) mod tree;
mod types;
mod value;

pub use budget::Budget;
pub(super) use functions::{Kind, Signature};
pub(super) use operators::Operator;
pub use standalone::evaluate_on_input;
pub(crate) use standalone::{compile_standalone, evaluate_standalone};

use super::problem::{KeyPath, Problem};
use muster_base::{StepName, clip};
use serde_json::Value;
use std::borrow::Cow;
use std::cell::{Cell, RefCell};

const MAX_SOURCE_BYTES: usize = 4096;
/// The deepest syntax tree. A chain such as `a + b + c` counts as nesting too, so this bounds every
/// recursion over the tree.
const MAX_NESTING: u16 = 48;

/// A variable that expressions can use. `lower::VARIABLES` gives the name of each, and says where
/// it has a value.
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
    /// It is written `now()`. A scope gives it as milliseconds since the Unix epoch.
    Now,
}

/// The `FIELD` of `steps.NAME.FIELD`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepField {
    State,
    Result,
    Items,
    Votes,
    Error,
}

/// Where an expression gets its values.
pub trait Scope {
    fn variable(&self, variable: Variable) -> Cow<'_, Value>;
    fn step(&self, name: &StepName, field: StepField) -> Cow<'_, Value>;
}

/// The names that an expression may use at its position in the plan.
pub(super) struct VisibleNames<'a> {
    pub steps: &'a [StepName],
    pub variables: &'a [Variable],
    /// Where the expression records the features that it uses.
    pub uses: &'a Cell<FeaturesUsed>,
    /// Where it records the steps whose `error` it reads.
    pub errors_read: &'a RefCell<Vec<StepName>>,
}

/// The features that a plan uses anywhere, as found while it is compiled.
#[derive(Clone, Copy, Default)]
pub(super) struct FeaturesUsed {
    /// An expression loops or calls the library, and so may cost far more than the size of its
    /// data.
    pub costly_expressions: bool,
    /// An expression reads the variable `history`.
    pub history: bool,
    /// An expression calls `now()`.
    pub now: bool,
    /// A step has a `goal`.
    pub goals: bool,
}

/// One compiled expression: the inside of a `${{ }}`.
pub struct Expression {
    source: String,
    root: tree::ExprNode,
}

impl Expression {
    pub(super) fn compile(
        source: &str,
        path: &KeyPath,
        names: &VisibleNames<'_>,
        referenced: &mut Vec<StepName>,
    ) -> Result<Self, Problem> {
        if source.len() > MAX_SOURCE_BYTES {
            let what = format!("has an expression of more than {MAX_SOURCE_BYTES} bytes");
            return Err(Problem::about(path, what).help("split it over `value` steps"));
        }
        let parser = cel::parser::Parser::new()
            .max_recursion_depth(MAX_NESTING)
            .enable_optional_syntax(true)
            .enable_ident_escape_syntax(true);
        let parsed = parser
            .parse(source)
            .map_err(|errors| syntax_problem(&errors, source, path))?;
        let mut lowering = lower::Lowering {
            path,
            names,
            referenced,
            locals: Vec::new(),
        };
        let root = lowering.lower(&parsed)?;
        Ok(Self {
            source: source.to_owned(),
            root,
        })
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn root(&self) -> &tree::ExprNode {
        &self.root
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

/// The parser's first error, without its long list of the tokens that it expected.
fn syntax_problem(errors: &cel::ParseErrors, source: &str, path: &KeyPath) -> Problem {
    let cause = if source.is_empty() {
        "it is empty".to_owned()
    } else {
        let message = errors.errors.first().map_or("", |error| error.msg.as_str());
        let message = message.trim_start_matches("Syntax error: ");
        let cause = message.split(" expecting ").next().unwrap_or_default();
        cause.replace("'<EOF>'", "at the end")
    };
    let what = format!(
        "has an expression that cannot be read: {}",
        clip(&cause, 200)
    );
    let help = if source.contains("?.") {
        "a field that may be missing is read as `a.?b`, with the dot first".to_owned()
    } else {
        format!(
            "expressions are CEL, nested at most {MAX_NESTING} deep, as in \
             `${{{{ input.year + 1 }}}}`"
        )
    };
    Problem::about(path, what).on_text(source).help(help)
}
