//! Reads A2A's objects as raw JSON, so that no lenient type can hide an agent's mistake.

use serde_json::Value;

/// Fields whose content is named by the agent or its user, and so need not be in camelCase.
const FREE_FORM_FIELDS: [&str; 7] = [
    "metadata",
    "data",
    "params",
    "header",
    "securitySchemes",
    "securityRequirements",
    "security",
];

/// The elements of an array. Any other value has none.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The state of a task or a status update, without its prefix: `WORKING`, for example.
pub(crate) fn state(task_or_update: &Value) -> &str {
    task_or_update["status"]["state"]
        .as_str()
        .unwrap_or_default()
        .trim_start_matches("TASK_STATE_")
}

pub(crate) fn has_ended(task_or_update: &Value) -> bool {
    matches!(
        state(task_or_update),
        "COMPLETED" | "FAILED" | "CANCELED" | "REJECTED"
    )
}

pub(crate) fn is_interrupted(task_or_update: &Value) -> bool {
    matches!(state(task_or_update), "INPUT_REQUIRED" | "AUTH_REQUIRED")
}

/// The task or the status update in a stream's event. It is null for any other event.
pub(crate) fn task_or_update(event: &Value) -> &Value {
    event.get("task").unwrap_or(&event["statusUpdate"])
}

/// The task or the message in the result of a send.
pub(crate) fn task_or_message(result: &Value) -> &Value {
    result.get("task").unwrap_or(&result["message"])
}

/// Whether a page of `ListTasks` includes this task.
pub(crate) fn page_includes(page: &Value, task: &Value) -> bool {
    items(&page["tasks"])
        .iter()
        .any(|listed| listed["id"] == task["id"])
}

/// The first of `keys` that is absent from `object`, or is null, an empty string or an empty array.
pub(crate) fn first_unset_key<'a>(object: &Value, keys: &[&'a str]) -> Option<&'a str> {
    keys.iter().copied().find(|&key| {
        let value = &object[key];
        value.is_null() || *value == "" || value.as_array().is_some_and(Vec::is_empty)
    })
}

/// The first key with an underscore, at any depth. Free-form fields are not searched.
pub(crate) fn first_snake_case_key(json: &Value) -> Option<&String> {
    let Some(fields) = json.as_object() else {
        return items(json).iter().find_map(first_snake_case_key);
    };
    fields
        .iter()
        .filter(|(key, _)| !FREE_FORM_FIELDS.contains(&key.as_str()))
        .find_map(|(key, value)| {
            if key.contains('_') {
                Some(key)
            } else {
                first_snake_case_key(value)
            }
        })
}
