//! Values with `${{ }}` in their strings. Only a plan's own text becomes a template, never input or an answer.

use super::expr::{Budget, Expression, Scope, VisibleNames};
use super::problem::{KeyPath, Problem};
use super::yaml::QUOTE_HELP;
use muster_base::{StepName, clip};
use serde_json::Value;

pub enum Template {
    Literal(Value),
    /// A string that is one expression, and keeps the value's type.
    Whole(Expression),
    /// A string with values written into it.
    Text(Vec<Template>),
    List(Vec<Template>),
    Map(Vec<(String, Template)>),
}

impl Template {
    /// Compiles `value`, adding each step that it names to `named`.
    pub(super) fn compile(
        value: &Value,
        path: &KeyPath,
        names: &VisibleNames<'_>,
        referenced: &mut Vec<StepName>,
    ) -> Result<Self, Problem> {
        Ok(match value {
            Value::String(text) => Self::compile_text(text, path, names, referenced)?,
            Value::Array(items) => {
                let compile =
                    |(index, item)| Self::compile(item, &path.join(index), names, referenced);
                Self::List(
                    items
                        .iter()
                        .enumerate()
                        .map(compile)
                        .collect::<Result<_, _>>()?,
                )
            }
            Value::Object(fields) => {
                let compile = |(key, field): (&String, _)| {
                    Ok((
                        key.clone(),
                        Self::compile(field, &path.join(key), names, referenced)?,
                    ))
                };
                Self::Map(fields.iter().map(compile).collect::<Result<_, Problem>>()?)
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
            let end = find_closing_braces(inside).ok_or_else(|| {
                let problem = Problem::new(
                    path,
                    format!("{} has a `${{{{` with no `}}}}`", path.subject()),
                );
                problem.on_text("${{").help(format!(
                    "close it, and its strings and braces. If it looks closed, {QUOTE_HELP}"
                ))
            })?;
            pieces.push(Self::Literal(before.into()));
            pieces.push(Self::Whole(Expression::compile(
                inside[..end].trim(),
                path,
                names,
                referenced,
            )?));
            rest = &inside[end + 2..];
        }
        let blank = |piece: &Self| matches!(piece, Self::Literal(Value::String(text)) if text.trim().is_empty());
        Ok(match pieces.as_slice() {
            [] => Self::Literal(text.into()),
            [before, _] if blank(before) && rest.trim().is_empty() => pieces.swap_remove(1),
            _ => Self::Text(
                pieces
                    .into_iter()
                    .chain([Self::Literal(rest.into())])
                    .collect(),
            ),
        })
    }

    /// The source, if the template is one expression.
    pub fn source(&self) -> Option<&str> {
        if let Self::Whole(expression) = self {
            Some(expression.source())
        } else {
            None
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

    pub fn holds(&self, scope: &dyn Scope, budget: &Budget) -> Result<bool, String> {
        let value = self.render(scope, budget)?;
        let source = self.source().unwrap_or_default();
        value.as_bool().ok_or_else(|| {
            format!(
                "`{}` gives {}, not true or false",
                clip(source, 200),
                super::json::kind(&value)
            )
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

/// Finds the `}}` that ends an expression, passing over those in its strings and map literals.
fn find_closing_braces(inside: &str) -> Option<usize> {
    let bytes = inside.as_bytes();
    let (mut depth, mut quote, mut at) = (0usize, None, 0);
    while let Some(&byte) = bytes.get(at) {
        match (quote, byte) {
            (Some(_), b'\\') => at += 1,
            (Some(open), _) if open == byte => quote = None,
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, b'{') => depth += 1,
            (None, b'}') if depth == 0 && bytes.get(at + 1) == Some(&b'}') => return Some(at),
            (None, b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    None
}
