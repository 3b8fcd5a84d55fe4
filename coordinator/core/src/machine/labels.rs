//! Works out a new task's labels. They are stored in its [`Request`], so they never change, and are
//! erased with it.
//!
//! Whoever creates a task calls [`Request::complete_labels`] before [`create`](super::create).
//! Labels come from three sources, and an earlier one wins over a later one:
//!
//! 1. Those that the request has already: Muster's own, or those of the task that it redrives.
//! 2. The plan's `labels`.
//! 3. The caller's, in its message's metadata. One that contradicts another source is refused.
//!
//! Neither a plan nor a caller may use the key [`Label::SCHEDULE_KEY`].

use super::Request;
use super::scope::message_value;
use crate::plan::{Budget, Plan, Scope, StepField, Variable, label_from_json};
use a2a_types::{COORDINATION_URI, Error, Message};
use muster_base::{Caller, Label, MAX_LABELS, StepName, TaskId};
use serde_json::{Map, Value, json};
use std::borrow::Cow;
use std::cell::OnceCell;

/// The key of a caller's labels, within the coordination extension's block of metadata.
const LABELS_KEY: &str = "labels";

/// Puts a caller's labels in its message. They then count as its content, so a request with the
/// same id and other labels is no repeat.
pub fn add_labels_to_message(message: &mut Message, labels: Map<String, Value>) {
    if labels.is_empty() {
        return;
    }
    // Metadata of the wrong shape is left as it is, and is refused when the task is created.
    let block = message
        .metadata
        .entry(COORDINATION_URI)
        .or_insert(json!({}));
    let Some(block) = block.as_object_mut() else {
        return;
    };
    match block.entry(LABELS_KEY).or_insert(Value::Null) {
        Value::Object(existing) => existing.extend(labels),
        absent @ Value::Null => *absent = labels.into(),
        _ => {}
    }
}

/// Undoes [`add_labels_to_message`].
pub(crate) fn take_labels_from_message(message: &mut Message) {
    if let Some(Value::Object(block)) = message.metadata.get_mut(COORDINATION_URI) {
        block.remove(LABELS_KEY);
        if block.is_empty() {
            message.metadata.remove(COORDINATION_URI);
        }
    }
}

impl Request {
    /// Adds the plan's labels and the caller's. After an error, no task may be created.
    pub fn complete_labels(
        &mut self,
        plan: &Plan,
        id: TaskId,
        caller: &Caller,
    ) -> Result<(), Error> {
        for label in self.evaluate_plans_labels(plan, id, caller)? {
            self.labels.insert(label);
        }
        // A redrive has its caller's labels already.
        if self.inheritance.is_none() {
            for label in callers_labels(&self.message)? {
                self.check_not_overridden(plan, &label)?;
                self.labels.insert(label);
            }
        }
        if self.labels.len() > MAX_LABELS {
            return Err(too_many_labels(self.labels.len()));
        }
        Ok(())
    }

    fn evaluate_plans_labels(
        &self,
        plan: &Plan,
        id: TaskId,
        caller: &Caller,
    ) -> Result<Vec<Label>, Error> {
        let scope = CreationScope {
            request: self,
            id,
            caller,
            input: OnceCell::new(),
            message: OnceCell::new(),
        };
        let budget = Budget::default();
        let mut labels = Vec::new();
        for (key, template) in &plan.labels {
            if self.labels.get(key).is_some() {
                continue;
            }
            let label = template
                .evaluate(&scope, &budget)
                .and_then(|value| label_from_json(key, &value))
                .map_err(|why| {
                    let problem = format!("plan `{}` cannot set this label: {why}", plan.name);
                    Error::invalid_field(&format!("labels.{key}"), problem)
                })?;
            labels.extend(label);
        }
        Ok(labels)
    }

    /// A key of the plan's is the plan's alone, even where its value is null.
    fn check_not_overridden(&self, plan: &Plan, given: &Label) -> Result<(), Error> {
        let key = given.key();
        let is_in_plan = plan.labels.iter().any(|(its_key, _)| its_key == key);
        let setter = match self.labels.get(key) {
            Some(value) if value == given.value() => return Ok(()),
            _ if is_in_plan => format!("plan `{}`", plan.name),
            Some(_) => "Muster".to_owned(),
            None => return Ok(()),
        };
        let problem = format!("is set by {setter}, and cannot be changed; use another key");
        Err(Error::invalid_field(&format!("labels.{key}"), problem))
    }
}

fn callers_labels(message: &Message) -> Result<Vec<Label>, Error> {
    let block = message.metadata.get(COORDINATION_URI);
    let fields = match block.and_then(|block| block.get(LABELS_KEY)) {
        None | Some(Value::Null) => return Ok(Vec::new()),
        Some(Value::Object(fields)) => fields,
        Some(_) => {
            let field = format!("message.metadata[\"{COORDINATION_URI}\"].{LABELS_KEY}");
            let problem = r#"must be an object, such as {"order": "1042"}"#;
            return Err(Error::invalid_field(&field, problem));
        }
    };
    if fields.len() > MAX_LABELS {
        return Err(too_many_labels(fields.len()));
    }
    let mut labels = Vec::new();
    for (key, value) in fields {
        let label = label_from_json(key, value);
        labels.extend(label.map_err(|why| Error::invalid_field("labels", why))?);
    }
    Ok(labels)
}

fn too_many_labels(count: usize) -> Error {
    let problem =
        format!("the task would have {count}, past the limit of {MAX_LABELS}; leave some out");
    Error::invalid_field("labels", problem)
}

/// What expressions see of a task that does not exist yet.
struct CreationScope<'a> {
    request: &'a Request,
    id: TaskId,
    caller: &'a Caller,
    input: OnceCell<Value>,
    message: OnceCell<Value>,
}

impl Scope for CreationScope<'_> {
    fn variable(&self, variable: Variable) -> Cow<'_, Value> {
        let message = &self.request.message;
        match variable {
            Variable::Input => Cow::Borrowed(self.input.get_or_init(|| self.request.input())),
            Variable::Message => Cow::Borrowed(self.message.get_or_init(|| message_value(message))),
            Variable::Task => Cow::Owned(json!({
                "id": self.id,
                "context_id": message.context_id.clone().unwrap_or(self.id.to_string().into()),
                "caller": self.caller,
            })),
            // The compiler lets a label use no other variable, and no step.
            _ => Cow::Owned(Value::Null),
        }
    }

    fn step(&self, _: &StepName, _: StepField) -> Cow<'_, Value> {
        Cow::Owned(Value::Null)
    }
}
