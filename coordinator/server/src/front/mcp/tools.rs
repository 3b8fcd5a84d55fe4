//! The tools that `/mcp` lists, and the result of a call to one.
//!
//! No tool publishes an output schema. Every result has one shape, whatever its plan's output is
//! and whether or not its task has ended.

use crate::service::audit::describe;
use muster_core::machine::{self, TaskEnd, Waiter};
use muster_core::plan::Plan;
use rmcp::model::{CallToolResult, Tool, ToolAnnotations};
use serde_json::{Map, Value, json};

/// The tool that fetches a task's result. A plan's name cannot start with `_`.
pub(super) const RESULT_TOOL: &str = "_task_result";

/// A tool's arguments must be an object. So a plan that takes anything else, or has no input
/// schema, is called with `{"input": ...}`.
pub(super) fn wraps_input(plan: &Plan) -> bool {
    plan.document["input"]["type"] != "object"
}

pub(super) fn plan_tool(plan: &Plan) -> Option<Tool> {
    let Value::Object(schema) = arguments_schema(plan) else {
        return None;
    };
    let description = match &plan.description {
        Some(description) => description.clone(),
        None => format!("Runs the plan {}.", plan.name),
    };
    Some(Tool::new(plan.name.to_string(), description, schema))
}

pub(super) fn result_tool() -> Tool {
    let description = "Waits for a task that another of these tools has started, and returns its \
        result. Use it when a call says that its task is still running. If the task is still \
        running after this call too, call it again.";
    let task_id = json!({"type": "string", "description": "The taskId that the earlier call gave"});
    let schema = Map::from_iter([
        ("type".to_owned(), json!("object")),
        ("properties".to_owned(), json!({"taskId": task_id})),
        ("required".to_owned(), json!(["taskId"])),
    ]);
    Tool::new(RESULT_TOOL, description, schema)
        .with_title("Get a task's result")
        .with_annotations(ToolAnnotations::new().read_only(true))
}

fn arguments_schema(plan: &Plan) -> Value {
    let mut input = match plan.document.get("input") {
        Some(schema) => schema.clone(),
        None => json!({"description": "Text, or any JSON"}),
    };
    if !wraps_input(plan) {
        return input;
    }
    // With an `$id`, a reference such as `#/$defs/a` still points into the input's schema, and not
    // into the wrapper.
    if let Some(keys) = input.as_object_mut()
        && keys.contains_key("$defs")
    {
        keys.entry("$id").or_insert("urn:muster:input".into());
    }
    json!({"type": "object", "properties": {"input": input}, "required": ["input"]})
}

/// A task as the result of a call. It is marked as an error unless the task has completed.
pub(super) fn tool_result(state: &machine::State) -> CallToolResult {
    let ending = state.ending.as_ref();
    let mut status = describe::status(state);
    if ending.is_none() {
        status += &how_to_answer(state).unwrap_or_default();
        status += &next_step(state);
    }
    let content = json!({
        "taskId": state.id,
        "state": state.stage(),
        "complete": state.is_complete(),
        "status": status,
        "result": ending.and_then(|ending| ending.result.as_ref()),
        "text": ending.and_then(|ending| ending.text.as_ref()),
    });
    if ending.is_some_and(|ending| ending.state == TaskEnd::Completed) {
        CallToolResult::structured(content)
    } else {
        CallToolResult::structured_error(content)
    }
}

/// For a status that is the question of an `ask` step. That has only the plan's own words, which a
/// model would otherwise try to answer with another call.
fn how_to_answer(state: &machine::State) -> Option<String> {
    let waiter @ Waiter::Step(_) = state.questions().shown()?.waiter else {
        return None;
    };
    let id = state.id;
    let mut text = format!(
        "\n\nThis question is for a person, and no tool here can answer it. They can run \
         `muster tasks reply {id} TEXT`, reply on the task's page in Muster's console, or send an \
         A2A message with this taskId."
    );
    if let Some(schema) = state.reports().question(waiter).schema {
        text += &format!(" The reply must fit this JSON Schema: {schema}.");
    }
    Some(text)
}

/// Tells the caller, who is often a model, how to get the result of a task that has not ended.
fn next_step(state: &machine::State) -> String {
    let (situation, when) = if state.is_waiting() {
        ("goes on without this call", "once a person has answered")
    } else {
        ("is still running", "now")
    };
    format!(
        " The task {situation}, so do not start it again. To get its result, call the tool \
         `{RESULT_TOOL}` with this taskId {when}."
    )
}
