//! Builds the parts of a message.

use super::{Decision, LEAST_EFFORT};
use crate::machine::scope::View;
use crate::machine::{AttemptId, Outcome, State};
use crate::plan::{Budget, Call, Expect, Scope, Template, Variable, Wording};
use a2a_types::{MAX_BODY_BYTES, Part};
use serde::Deserialize;
use serde_json::Value;

/// `None` stands for the parts that the task's caller sent, which are not stored again.
pub(super) type Parts = Option<Vec<Part>>;

pub(super) fn attached(
    attach: &Template,
    view: &View<'_>,
    budget: &Budget,
) -> Result<Vec<Part>, String> {
    Vec::deserialize(attach.evaluate(view, budget)?)
        .map_err(|error| format!("`attach` must give a list of A2A parts: {error}"))
}

impl Decision<'_> {
    /// What a step's `send` and `attach` give. An error is that of an expression.
    pub(super) fn word(
        &mut self,
        wording: &Wording,
        view: impl FnOnce(&State) -> View<'_>,
    ) -> Result<Parts, String> {
        let (view, budget) = (view(self.state), Budget::default());
        self.effort += LEAST_EFFORT;
        let part = |value| {
            if let Value::String(text) = value {
                Part::text(text)
            } else {
                Part::data(value)
            }
        };
        let mut parts = match (
            &wording.send,
            view.variable(Variable::Child).into_owned(),
            view.item(),
        ) {
            (Some(send), ..) => vec![part(send.evaluate(&view, &budget)?)],
            // Only an undo has a `child`.
            (None, Value::Object(mut undone), _) => {
                undone.insert(
                    "result".into(),
                    view.variable(Variable::Result).into_owned(),
                );
                vec![Part::data(undone.into())]
            }
            (None, _, Some(item)) => vec![part(item.clone())],
            _ if wording.attach.is_none() && std::ptr::eq(view.request(), &*self.state.request) => {
                return Ok(None);
            }
            _ => view.request().message.parts.clone(),
        };
        if let Some(attach) = &wording.attach {
            parts.extend(attached(attach, &view, &budget)?);
        }
        self.effort += budget.spent();
        // A message cannot be long unless it was costly to build, so the usual one is not measured.
        if budget.spent() > MAX_BODY_BYTES / 8
            && muster_base::to_json(&parts).len() > MAX_BODY_BYTES
        {
            return Err(format!(
                "the message is larger than the limit of {} MiB",
                MAX_BODY_BYTES >> 20
            ));
        }
        Ok(Some(parts))
    }

    /// The parts of an attempt at a child that has begun.
    pub(super) fn compose(&mut self, id: AttemptId) -> Result<Parts, String> {
        let (step, call) = self.work_of(id.child);
        let parts = if call.proposes {
            self.briefing(self.state.child(id.child).run)?
        } else {
            self.word(&call.wording, |state| {
                View::of_attempt(state, state.child(id.child), id.number)
            })?
        };
        let child = self.state.child(id.child);
        let was_invalid = child
            .attempts
            .last()
            .is_some_and(|last| last.outcome == Some(Outcome::Invalid));
        let fault = child
            .last_error
            .as_ref()
            .filter(|_| was_invalid)
            .map(
                |fault| match child.attempts.last().and_then(|last| last.draft()) {
                    Some((draft, _)) => format!("{fault}\n\nThat answer was:\n{draft}"),
                    None => fault.clone(),
                },
            );
        Ok(self.instructed(
            parts,
            call,
            self.program.expect(step, self.state.pin_of(id)),
            fault.as_deref(),
        ))
    }

    /// Adds what `instruct` has to say: the schema, and the `fault` of the last answer.
    pub(super) fn instructed(
        &self,
        parts: Parts,
        call: &Call,
        expect: &Expect,
        fault: Option<&str>,
    ) -> Parts {
        let schema = match expect {
            Expect::Schema(schema) if call.instruct => Some(format!(
                "Answer with one JSON value that is valid under this JSON Schema:\n{}",
                schema.text
            )),
            _ => None,
        };
        let fault = fault
            .filter(|_| call.instruct)
            .map(|fault| format!("An earlier answer was refused, because {fault}"));
        let Some(words) = schema
            .into_iter()
            .chain(fault)
            .reduce(|all, next| all + "\n\n" + &next)
        else {
            return parts;
        };
        let mut parts = parts.unwrap_or_else(|| self.state.request.message.parts.clone());
        parts.push(Part::text(words));
        Some(parts)
    }
}
