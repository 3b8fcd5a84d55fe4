//! Builds the parts of a message from a step's `send`, `attach` and `instruct`.
//!
//! An error from this module says why an expression failed.

use super::{Decider, MIN_START_EFFORT};
use crate::machine::scope::ExpressionScope;
use crate::machine::{AttemptId, Child, Outcome, RunNo, State};
use crate::plan::{Budget, Call, Expect, MessageTemplate, Scope, Template, Variable};
use a2a_types::{MAX_BODY_BYTES, Part};
use muster_base::{AgentName, to_json};
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;

/// A message that cost less than this to build cannot be too large, so it is not measured.
const MIN_COST_TO_MEASURE: usize = MAX_BODY_BYTES / 8;

/// The content of a message to a child.
pub(super) enum MessageParts {
    /// The parts that the task's caller sent. They are not stored a second time.
    FromCaller,
    Composed(Vec<Part>),
}

impl MessageParts {
    /// The parts, unless they are the caller's.
    pub(super) fn composed(&self) -> Option<&[Part]> {
        match self {
            Self::FromCaller => None,
            Self::Composed(parts) => Some(parts),
        }
    }

    pub(super) fn as_slice<'a>(&'a self, state: &'a State) -> &'a [Part] {
        self.composed().unwrap_or(&state.request.message.parts)
    }

    pub(super) fn into_vec(self, state: &State) -> Vec<Part> {
        match self {
            Self::FromCaller => state.request.message.parts.clone(),
            Self::Composed(parts) => parts,
        }
    }

    /// The form that an event's payload has, in which `None` stands for the caller's parts.
    pub(super) fn into_stored(self) -> Option<Arc<[Part]>> {
        match self {
            Self::FromCaller => None,
            Self::Composed(parts) => Some(parts.into()),
        }
    }
}

/// A text part for a string, and a data part for any other value.
pub(super) fn part_from(value: Value) -> Part {
    match value {
        Value::String(text) => Part::text(text),
        other => Part::data(other),
    }
}

pub(super) fn evaluate_attach(
    attach: &Template,
    view: &ExpressionScope<'_>,
    budget: &Budget,
) -> Result<Vec<Part>, String> {
    Vec::deserialize(attach.evaluate(view, budget)?)
        .map_err(|error| format!("`attach` must give a list of A2A parts: {error}"))
}

/// The part that a step without `send` sends. `None` if it passes on its plan's request instead.
fn default_part(view: &ExpressionScope<'_>) -> Option<Part> {
    // Only an undo has a `child`. It sends a description of the work to undo.
    if let Value::Object(mut undone) = view.variable(Variable::Child).into_owned() {
        let result = view.variable(Variable::Result).into_owned();
        undone.insert("result".into(), result);
        return Some(Part::data(undone.into()));
    }
    view.item().cloned().map(part_from)
}

/// Why the child's last answer was invalid, if it was. A model is also shown that answer.
fn feedback_on_last_answer(child: &Child) -> Option<String> {
    let last = child.attempts.last()?;
    if last.outcome != Some(Outcome::Invalid) {
        return None;
    }
    let error = child.last_error.as_ref()?;
    Some(match last.rejected_answer() {
        Some(answer) => format!("{error}\n\nThat answer was:\n{}", answer.text),
        None => error.clone(),
    })
}

impl Decider<'_> {
    /// The message that a new child of the slot would send to `agent`.
    pub(super) fn compose_for_slot(
        &mut self,
        call: &Call,
        run: RunNo,
        slot: usize,
        agent: &AgentName,
    ) -> Result<MessageParts, String> {
        let parts = if call.proposes {
            self.compose_briefing(run)?
        } else {
            self.evaluate_message(&call.message, |state| {
                ExpressionScope::of_slot(state, state.run(run), slot)
            })?
        };
        let step = self.state.steps().step_of(self.program, run);
        let expect = self.program.expect(step, self.state.pins[agent]);
        Ok(self.add_instructions(parts, call, expect, None))
    }

    /// The message of an existing child's next attempt.
    pub(super) fn compose_for_attempt(&mut self, id: AttemptId) -> Result<MessageParts, String> {
        let (step, call) = self.state.steps().work_of(self.program, id.child);
        let parts = if call.proposes {
            self.compose_briefing(self.state.child(id.child).run)?
        } else {
            self.evaluate_message(&call.message, |state| {
                ExpressionScope::of_attempt(state, state.child(id.child), id.number)
            })?
        };
        let expect = self.program.expect(step, self.state.pin_of(id));
        let feedback = feedback_on_last_answer(self.state.child(id.child));
        Ok(self.add_instructions(parts, call, expect, feedback.as_deref()))
    }

    /// Evaluates a step's `send` and `attach`, and adds their cost to the decision's effort.
    /// `make_view` gives what the expressions see.
    pub(super) fn evaluate_message(
        &mut self,
        templates: &MessageTemplate,
        make_view: impl FnOnce(&State) -> ExpressionScope<'_>,
    ) -> Result<MessageParts, String> {
        let view = make_view(self.state).for_work();
        let budget = Budget::default();
        self.effort += MIN_START_EFFORT;

        // Inside a stored plan, the request is that plan's and not the task's.
        let is_tasks_request = || std::ptr::eq(view.request(), &*self.state.request);
        let mut parts = if let Some(send) = &templates.send {
            vec![part_from(send.evaluate(&view, &budget)?)]
        } else if let Some(part) = default_part(&view) {
            vec![part]
        } else if templates.attach.is_none() && is_tasks_request() {
            return Ok(MessageParts::FromCaller);
        } else {
            view.request().message.parts.clone()
        };
        if let Some(attach) = &templates.attach {
            parts.extend(evaluate_attach(attach, &view, &budget)?);
        }
        self.effort += budget.spent();

        if budget.spent() > MIN_COST_TO_MEASURE && to_json(&parts).len() > MAX_BODY_BYTES {
            return Err(format!(
                "the message is larger than the limit of {} MiB",
                MAX_BODY_BYTES >> 20
            ));
        }
        Ok(MessageParts::Composed(parts))
    }

    /// For a call with `instruct`: adds a text part with the schema that the answer must pass, and
    /// with the `feedback` on the last answer.
    fn add_instructions(
        &self,
        parts: MessageParts,
        call: &Call,
        expect: &Expect,
        feedback: Option<&str>,
    ) -> MessageParts {
        if !call.instruct {
            return parts;
        }
        let mut paragraphs = Vec::new();
        if let Expect::Schema(schema) = expect {
            paragraphs.push(format!(
                "Answer with one JSON value that is valid under this JSON Schema:\n{}",
                schema.text
            ));
        }
        if let Some(feedback) = feedback {
            paragraphs.push(format!("An earlier answer was refused, because {feedback}"));
        }
        if paragraphs.is_empty() {
            return parts;
        }
        let mut parts = parts.into_vec(self.state);
        parts.push(Part::text(paragraphs.join("\n\n")));
        MessageParts::Composed(parts)
    }
}
