//! What a caller asked for, checked before there is a task.

use super::Trace;
use super::answer::JsonInText;
use super::redrive::Inheritance;
use crate::plan::{End, Plan, json};
use a2a_types::{COORDINATION_URI, Coordination, Error, Message, ProtocolVersion};
use muster_base::Moment;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

/// How many coordinators may stand above this one. It is what ends a loop of them.
const MAX_DEPTH: u32 = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub message: Message,
    input: InputSource,
    /// Set when the caller is a coordinator too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) parent: Option<Parent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
    /// Set if the caller spoke another version of A2A than 1.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<ProtocolVersion>,
    /// The media type that the caller wants its result in, if not the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
    /// The plan's document, if it came with the request and is not in the registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Arc<Value>>,
    /// That plan is its caller's own, and not an operator's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_own: bool,
    /// All that its goals may call, if its caller's key says.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub may_call: Box<[muster_base::Callee]>,
    /// The earlier turns of its context, if the plan reads them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Value>,
    /// Set for a redrive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) inheritance: Option<Inheritance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Text,
    /// The type whose schema the plan's card publishes.
    Typed,
}

/// How a request was made, as against what it asks for.
pub struct Asking {
    pub trace: Option<Trace>,
    pub version: ProtocolVersion,
    /// Its `acceptedOutputModes`.
    pub accepts: Vec<String>,
}

impl Default for Asking {
    fn default() -> Self {
        Self {
            trace: None,
            version: ProtocolVersion::V1_0,
            accepts: Vec::new(),
        }
    }
}

/// Where the plan's `input` is, so that it is not stored twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum InputSource {
    Data,
    Text,
    Found(Value),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Parent {
    pub root: Option<a2a_types::TaskId>,
    pub depth: u32,
    pub deadline: Option<Moment>,
}

impl Request {
    pub fn admit(mut message: Message, plan: &Plan) -> Result<Self, Error> {
        // It is kept for as long as the task runs.
        message.parts.shrink_to_fit();
        let parent = Coordination::of(&message)?.map(|block| Parent {
            root: block.root_task_id.or(block.parent_task_id),
            depth: block.depth,
            deadline: block.deadline.map(Moment::from),
        });
        if let Some(depth) = parent
            .as_ref()
            .map(|parent| parent.depth)
            .filter(|depth| *depth > MAX_DEPTH)
        {
            let problem = format!(
                "is {depth}, past the limit of {MAX_DEPTH}; do these coordinators call each other in a loop?"
            );
            return Err(Error::invalid_field(
                &format!("message.metadata[\"{COORDINATION_URI}\"].depth"),
                problem,
            ));
        }
        Ok(Self {
            input: find_input(&message, plan)?,
            message,
            parent,
            trace: None,
            protocol: None,
            form: None,
            plan: None,
            is_own: false,
            may_call: Box::default(),
            history: None,
            inheritance: None,
        })
    }

    pub fn asked(
        self,
        Asking {
            trace,
            version,
            accepts,
        }: Asking,
        plan: &Plan,
    ) -> Self {
        let is_typed = accepts
            .iter()
            .any(|mode| mode.eq_ignore_ascii_case(&End::Output.media_type(&plan.name)));
        let typed = (is_typed && plan.schema_of(End::Output).is_some()).then_some(Form::Typed);
        let form = typed.or(agent_card::is_only_text(&accepts).then_some(Form::Text));
        Self {
            trace,
            protocol: (version != ProtocolVersion::V1_0).then_some(version),
            form,
            ..self
        }
    }

    /// The input, if it was found in the message's text, and so is stored beside it.
    pub(super) fn found_input(&self) -> Option<&Value> {
        if let InputSource::Found(value) = &self.input {
            Some(value)
        } else {
            None
        }
    }

    pub fn input(&self) -> Value {
        match &self.input {
            InputSource::Data => json::normalised(self.message.data().cloned().unwrap_or_default()),
            InputSource::Text => self.message.text().into(),
            InputSource::Found(value) => value.clone(),
        }
    }
}

fn find_input(message: &Message, plan: &Plan) -> Result<InputSource, Error> {
    let Some(schema) = &plan.input else {
        return Ok(if message.data().is_some() {
            InputSource::Data
        } else {
            InputSource::Text
        });
    };
    let check = |value: &Value| {
        schema.check(value).map_err(|violation| {
            let problem = format!(
                "{} (see the input schema of plan `{}`)",
                violation.message, plan.name
            );
            Error::invalid_field(&format!("input{}", violation.pointer), problem)
        })
    };
    if let Some(data) = message.data() {
        return check(&json::normalised(data.clone())).map(|()| InputSource::Data);
    }
    let text = message.text();
    // A schema with `properties` and no `type` lets any string through, but wants JSON all the same.
    let describes_json = ["properties", "required", "items"]
        .iter()
        .any(|key| plan.document["input"].get(key).is_some());
    let as_text = check(&text.as_str().into());
    if as_text.is_ok() && !describes_json {
        return Ok(InputSource::Text);
    }
    let JsonInText {
        values: found,
        fault,
        ..
    } = JsonInText::find(&text);
    if let Some(fault) = fault {
        return Err(Error::invalid_field(
            "input",
            format!("the text holds {fault}"),
        ));
    }
    let mut valid = found.iter().filter(|value| check(value).is_ok());
    match (valid.next(), found.first()) {
        (Some(one), _) if valid.all(|other| other == one) => Ok(InputSource::Found(one.clone())),
        (Some(_), _) => Err(Error::invalid_field(
            "input",
            "the text holds several different inputs; send one",
        )),
        (None, Some(first)) => check(first).map(|()| InputSource::Text),
        (None, None) if describes_json => Err(Error::invalid_field(
            "input",
            format!(
                "plan `{}` takes JSON; send it as a data part, or in the text",
                plan.name
            ),
        )),
        (None, None) => as_text.map(|()| InputSource::Text),
    }
}
