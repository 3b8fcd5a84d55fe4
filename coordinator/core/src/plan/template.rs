//! Templates: JSON values with `${{ }}` expressions in their strings.
//!
//! Only a plan's own text becomes a template. Input and answers never do, so an expression in them
//! is never evaluated.

use super::expr::{Budget, Expression, Scope, VisibleNames};
use super::problem::{KeyPath, Problem};
use super::yaml::QUOTE_HELP;
use muster_base::{StepName, clip};
use serde_json::{Value, json};

pub enum Template {
    Literal(Value),
    /// A string that is exactly one expression, such as `${{ input.items }}`. The value keeps its
    /// type.
    Whole(Expression),
    /// A string that mixes text and expressions, such as `Page ${{ index }}`. It gives a string.
    Text(Vec<Template>),
    List(Vec<Template>),
    Map(Vec<(String, Template)>),
}

impl Template {
    /// Compiles `value`, and adds the steps that its expressions name to `referenced`.
    pub(super) fn compile(
        value: &Value,
        path: &KeyPath,
        names: &VisibleNames<'_>,
        referenced: &mut Vec<StepName>,
    ) -> Result<Self, Problem> {
        Ok(match value {
            Value::String(text) => Self::compile_text(text, path, names, referenced)?,
            Value::Array(items) => {
                let mut templates = Vec::with_capacity(items.len());
                for (index, item) in items.iter().enumerate() {
                    templates.push(Self::compile(item, &path.join(index), names, referenced)?);
                }
                Self::List(templates)
            }
            Value::Object(fields) => {
                let mut templates = Vec::with_capacity(fields.len());
                for (key, field) in fields {
                    let template = Self::compile(field, &path.join(key), names, referenced)?;
                    templates.push((key.clone(), template));
                }
                Self::Map(templates)
            }
            scalar => Self::Literal(scalar.clone()),
        })
    }

    fn compile_text(
        text: &str,
        path: &KeyPath,
        names: &VisibleNames<'_>,
        referenced: &mut Vec<StepName>,
    ) -> Result<Self, Problem> {
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, inside)) = rest.split_once("${{") {
            let Some(end) = find_closing_braces(inside) else {
                let help = format!(
                    "close it, and its strings and braces. If it looks closed, {QUOTE_HELP}"
                );
                let problem = Problem::about(path, "has a `${{` with no `}}`");
                return Err(problem.on_text("${{").help(help));
            };
            let expression = Expression::compile(inside[..end].trim(), path, names, referenced)?;
            pieces.push(Self::Literal(before.into()));
            pieces.push(Self::Whole(expression));
            rest = &inside[end + "}}".len()..];
        }
        Ok(match pieces.as_slice() {
            [] => Self::Literal(text.into()),
            // One expression, with nothing but white space around it.
            [Self::Literal(Value::String(before)), _]
                if before.trim().is_empty() && rest.trim().is_empty() =>
            {
                pieces.swap_remove(1)
            }
            _ => {
                pieces.push(Self::Literal(rest.into()));
                Self::Text(pieces)
            }
        })
    }

    /// The expression's source, if the template is exactly one expression.
    pub fn source(&self) -> Option<&str> {
        match self {
            Self::Whole(expression) => Some(expression.source()),
            _ => None,
        }
    }

    /// All that its value depends on: its text, and every value that it may read from `scope`.
    /// Templates with equal bases have equal values.
    pub(crate) fn basis(&self, scope: &dyn Scope) -> Value {
        let of_each = |all: &[Self]| Value::from_iter(all.iter().map(|it| it.basis(scope)));
        match self {
            Self::Literal(value) => json!({"literal": value}),
            Self::Whole(expression) => {
                let mut values = Vec::new();
                expression.root().collect_reads(scope, &mut values);
                json!({"source": expression.source(), "reads": values})
            }
            Self::Text(pieces) => json!({"text": of_each(pieces)}),
            Self::List(items) => of_each(items),
            Self::Map(fields) => {
                let fields = fields.iter().map(|(key, it)| json!([key, it.basis(scope)]));
                json!({"map": Value::from_iter(fields)})
            }
        }
    }

    pub(crate) fn evaluate(&self, scope: &dyn Scope, budget: &Budget) -> Result<Value, String> {
        let value = self.render(scope, budget)?;
        if a2a_types::is_too_deep(&value) {
            return Err(format!(
                "the value nests more than {} levels deep",
                a2a_types::MAX_JSON_DEPTH
            ));
        }
        Ok(value)
    }

    /// The value as text: a string as it is, and anything else as JSON.
    pub(crate) fn evaluate_text(
        &self,
        scope: &dyn Scope,
        budget: &Budget,
    ) -> Result<String, String> {
        Ok(match self.render(scope, budget)? {
            Value::String(text) => text,
            other => other.to_string(),
        })
    }

    /// Evaluates a condition. Any value but `true` or `false` is an error.
    pub fn evaluate_bool(&self, scope: &dyn Scope, budget: &Budget) -> Result<bool, String> {
        let value = self.render(scope, budget)?;
        value.as_bool().ok_or_else(|| {
            let source = clip(self.source().unwrap_or_default(), 200);
            let kind = super::json::kind(&value);
            format!("`{source}` gives {kind}, not true or false")
        })
    }

    fn render(&self, scope: &dyn Scope, budget: &Budget) -> Result<Value, String> {
        match self {
            Self::Literal(value) => budget.copy(value),
            Self::Whole(expression) => expression.evaluate(scope, budget),
            Self::Text(pieces) => {
                let text: Result<String, _> = pieces
                    .iter()
                    .map(|piece| piece.evaluate_text(scope, budget))
                    .collect();
                text.map(Value::String)
            }
            Self::List(items) => items
                .iter()
                .map(|item| item.render(scope, budget))
                .collect(),
            Self::Map(fields) => fields
                .iter()
                .map(|(key, field)| Ok((key.clone(), field.render(scope, budget)?)))
                .collect(),
        }
    }
}

/// The position of the `}}` that ends an expression, skipping any in its strings and map literals.
/// `inside` is the text after the `${{`.
fn find_closing_braces(inside: &str) -> Option<usize> {
    let bytes = inside.as_bytes();
    let mut depth = 0usize;
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' | b'\'' => {
                at = end_of_string(bytes, at)?;
                continue;
            }
            b'{' => depth += 1,
            b'}' if depth == 0 && bytes.get(at + 1) == Some(&b'}') => return Some(at),
            b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    None
}

/// The position after the string whose first quote is at `start`. A string that opens with three
/// quotes closes with three. In a raw one, such as `r'\d'`, a backslash escapes nothing.
fn end_of_string(bytes: &[u8], start: usize) -> Option<usize> {
    let is_raw = matches!(bytes[..start].last(), Some(b'r' | b'R'));
    let three_quotes = [bytes[start]; 3];
    let is_triple_quoted = bytes[start..].starts_with(&three_quotes);
    let delimiter = &three_quotes[..if is_triple_quoted { 3 } else { 1 }];
    let mut at = start + delimiter.len();
    loop {
        match bytes.get(at..)? {
            rest if rest.starts_with(delimiter) => return Some(at + delimiter.len()),
            [b'\\', ..] if !is_raw => at += 2,
            _ => at += 1,
        }
    }
}
