//! Compiles a plan's `labels`. `machine/labels.rs` evaluates them.

use super::Compiler;
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Template, json};
use muster_base::{Label, MAX_LABELS};
use serde_json::Value;

/// All that is known when a task is created.
const VARIABLES: [Variable; 3] = [Variable::Input, Variable::Message, Variable::Task];

/// The label that a value gives. A number or a boolean becomes text, and a null gives none.
pub(crate) fn label_from_json(key: &str, value: &Value) -> Result<Option<Label>, String> {
    Label::check_settable_key(key)?;
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Label::new(key, text).map(Some),
        Value::Bool(_) | Value::Number(_) => {
            Label::new(key, &json::normalised(value.clone()).to_string()).map(Some)
        }
        Value::Array(_) | Value::Object(_) => Err(format!(
            "the value of label `{key}` is {}; it must be a string, a number or a boolean",
            json::kind(value)
        )),
    }
}

impl Compiler<'_> {
    /// Each label's key, and the template of its value.
    pub(super) fn labels(
        &mut self,
        value: Option<Value>,
        path: &KeyPath,
    ) -> Option<Vec<(String, Template)>> {
        let Value::Object(fields) = value? else {
            let help = "write each value under its key, as in `order: ${{ input.order }}`";
            return self.fail(Problem::about(path, "must be a map of keys").help(help));
        };
        if fields.len() > MAX_LABELS {
            let what = format!("has {} keys, past the limit of {MAX_LABELS}", fields.len());
            return self.fail(Problem::about(path, what).on_key().help("remove some"));
        }
        let labels = fields.into_iter().filter_map(|(key, value)| {
            let template = self.label(&key, value, &path.join(&key))?;
            Some((key, template))
        });
        Some(labels.collect())
    }

    fn label(&mut self, key: &str, value: Value, path: &KeyPath) -> Option<Template> {
        if let Err(why) = Label::check_settable_key(key) {
            return self.fail(Problem::new(path, why).on_key());
        }
        let as_written = label_from_json(key, &value);
        let mut named_steps = Vec::new();
        let template = self.template(value, path, &VARIABLES, &mut named_steps)?;
        if let Some(step) = named_steps.first() {
            let what = format!("refers to step `{step}`, but is set before any step runs");
            let help = "a label can use `input`, `message` and `task`";
            return self.fail(Problem::about(path, what).help(help));
        }
        let is_computed = matches!(template, Template::Whole(_) | Template::Text(_));
        match as_written {
            Err(why) if !is_computed => self.fail(Problem::new(path, why)),
            _ => Some(template),
        }
    }
}
