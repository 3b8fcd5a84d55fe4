//! A task's result as A2A parts.

use crate::machine::{ResultFormat, State, TaskEnd};
use crate::plan::PlanSide;
use a2a_types::Part;
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct TaskOutput<'a> {
    pub(super) state: &'a State,
}

impl TaskOutput<'_> {
    /// The result in the format that the caller asked for. `None` unless the task has completed.
    pub fn parts(self) -> Option<Vec<Part>> {
        let state = self.state;
        let ending = state.ending.as_ref()?;
        if ending.state != TaskEnd::Completed {
            return None;
        }
        let result = ending.result.as_deref().cloned().unwrap_or_default();
        let text = ending.text.clone().map(Part::text);
        let attached = ending.attached.as_deref().unwrap_or_default();
        let mut parts = match (state.request.result_format, result, text) {
            // A null result is left out if there are attachments.
            (None | Some(ResultFormat::Text), Value::Null, text) if !attached.is_empty() => {
                Vec::from_iter(text)
            }
            // A string is sent as text, unless the plan has a `text` too.
            (None | Some(ResultFormat::Text), Value::String(result), None) => {
                vec![Part::text(result)]
            }
            // A caller that accepts only text gets the plan's `text`, or else the result as JSON.
            (Some(ResultFormat::Text), result, text) => {
                vec![text.unwrap_or_else(|| Part::text(result.to_string()))]
            }
            // Otherwise the result is data. It has the plan's media type if the caller asked for that.
            (format, result, text) => {
                let data = Part {
                    media_type: format.map(|_| PlanSide::Output.media_type(&state.plan.name)),
                    ..Part::data(result)
                };
                std::iter::once(data).chain(text).collect()
            }
        };
        parts.extend_from_slice(attached);
        Some(parts)
    }
}
