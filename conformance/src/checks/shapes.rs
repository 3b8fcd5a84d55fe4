//! Checks of the shape of every task, message and event that the agent has given.

use super::judge_replies;
use crate::json::{first_snake_case_key, first_unset_key, items};
use crate::outcome::{CheckError, CheckResult, ensure};
use crate::probe::Probe;
use a2a_types::Method;
use serde_json::Value;

checks! {
    "shape.required" Must "5.7" on ALL => shape_required,
        "Tasks, messages, artifacts and events have their required fields";
    "shape.parts" Must "4.1.6" on ALL => shape_parts,
        "A part has exactly one of text, raw, url and data";
    "shape.camel-case" Must "5.5" on JSONRPC_AND_REST => shape_camel_case,
        "Fields are in camelCase";
    "shape.enums" Must "5.5" on JSONRPC_AND_REST => shape_enums,
        "States and roles are written by their names";
    "shape.timestamps" Must "5.6.1" on JSONRPC_AND_REST => shape_timestamps,
        "Times are ISO 8601, in UTC, with a Z";
}

/// Each is written with the prefix `TASK_STATE_`.
const STATES: &[&str] = &[
    "UNSPECIFIED",
    "SUBMITTED",
    "WORKING",
    "COMPLETED",
    "FAILED",
    "CANCELED",
    "INPUT_REQUIRED",
    "REJECTED",
    "AUTH_REQUIRED",
];
/// Each is written with the prefix `ROLE_`.
const ROLES: &[&str] = &["UNSPECIFIED", "USER", "AGENT"];
const PART_CONTENT_FIELDS: [&str; 4] = ["text", "raw", "url", "data"];

/// The type of an A2A object. Findings show the names of the variants.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ObjectKind {
    Task,
    Status,
    Message,
    Artifact,
    Part,
    StatusUpdate,
    ArtifactUpdate,
}

impl ObjectKind {
    fn required_fields(self) -> &'static [&'static str] {
        match self {
            Self::Task => &["id", "status"],
            Self::Status => &["state"],
            Self::Message => &["messageId", "role", "parts"],
            Self::Artifact => &["artifactId", "parts"],
            Self::Part => &[],
            Self::StatusUpdate => &["taskId", "contextId", "status"],
            Self::ArtifactUpdate => &["taskId", "contextId", "artifact"],
        }
    }

    /// The type of the object, or of the objects, that a field of this name holds.
    fn of_field(key: &str) -> Option<Self> {
        Some(match key {
            "task" | "tasks" => Self::Task,
            "status" => Self::Status,
            "message" | "history" => Self::Message,
            "artifact" | "artifacts" => Self::Artifact,
            "parts" => Self::Part,
            "statusUpdate" => Self::StatusUpdate,
            "artifactUpdate" => Self::ArtifactUpdate,
            _ => return None,
        })
    }
}

/// Appends every A2A object inside `parent` to `found`, at any depth.
fn collect_objects<'a>(parent: &'a Value, found: &mut Vec<(ObjectKind, &'a Value)>) {
    let Some(fields) = parent.as_object() else {
        return;
    };
    for (key, value) in fields {
        let Some(kind) = ObjectKind::of_field(key) else {
            continue;
        };
        let values = if value.is_array() {
            items(value)
        } else {
            std::slice::from_ref(value)
        };
        for object in values.iter().filter(|value| value.is_object()) {
            found.push((kind, object));
            collect_objects(object, found);
        }
    }
}

/// Like [`judge_replies`], but applies `judge` to every A2A object in each result.
fn judge_objects(
    probe: &mut Probe<'_>,
    if_none: &str,
    judge: impl Fn(ObjectKind, &Value) -> Option<CheckResult>,
) -> CheckResult {
    judge_replies(probe, if_none, |reply| {
        let result = reply.result()?;
        let mut objects = Vec::new();
        let is_bare_task = matches!(reply.method, Method::GetTask | Method::CancelTask);
        if is_bare_task {
            objects.push((ObjectKind::Task, result));
        }
        collect_objects(result, &mut objects);
        objects
            .into_iter()
            .filter_map(|(kind, object)| judge(kind, object))
            .reduce(Result::and)
    })
}

async fn shape_required(probe: &mut Probe<'_>) -> CheckResult {
    judge_objects(probe, "the agent gave none", |kind, object| {
        Some(match first_unset_key(object, kind.required_fields()) {
            Some(key) => Err(CheckError::Failed(format!("a {kind:?} has no `{key}`"))),
            None => Ok(()),
        })
    })
}

async fn shape_parts(probe: &mut Probe<'_>) -> CheckResult {
    judge_objects(probe, "the agent gave no part", |kind, part| {
        if kind != ObjectKind::Part {
            return None;
        }
        let count = PART_CONTENT_FIELDS
            .into_iter()
            .filter(|&key| !part[key].is_null())
            .count();
        // `data` may hold any JSON value, so `{"data": null}` is a valid part.
        let is_null_data = count == 0 && part.get("data").is_some();
        Some(ensure(count == 1 || is_null_data, || {
            format!("one has {count}")
        }))
    })
}

async fn shape_camel_case(probe: &mut Probe<'_>) -> CheckResult {
    judge_replies(probe, "there was no result", |reply| {
        Some(match first_snake_case_key(reply.result()?) {
            Some(key) => Err(CheckError::Failed(format!("one is `{key:.100}`"))),
            None => Ok(()),
        })
    })
}

async fn shape_enums(probe: &mut Probe<'_>) -> CheckResult {
    judge_objects(probe, "the agent gave none", |kind, object| match kind {
        ObjectKind::Status => Some(ensure_enum_name(
            object.get("state")?,
            "TASK_STATE_",
            STATES,
        )),
        ObjectKind::Message => Some(ensure_enum_name(object.get("role")?, "ROLE_", ROLES)),
        _ => None,
    })
}

/// Fails the check unless `value` is `prefix` followed by one of `names`.
fn ensure_enum_name(value: &Value, prefix: &str, names: &[&str]) -> CheckResult {
    let name = value.as_str().and_then(|text| text.strip_prefix(prefix));
    let is_known = name.is_some_and(|name| names.contains(&name));
    ensure(is_known, || format!("one is {value}"))
}

async fn shape_timestamps(probe: &mut Probe<'_>) -> CheckResult {
    judge_objects(probe, "the agent gave no time", |kind, object| {
        let time = &object["timestamp"];
        if kind != ObjectKind::Status || time.is_null() {
            return None;
        }
        let is_valid = time.as_str().is_some_and(is_utc_timestamp);
        Some(ensure(is_valid, || format!("one is {time}")))
    })
}

/// Parsing alone is not enough, because `jiff` also accepts an offset, and a space for the `T`.
fn is_utc_timestamp(text: &str) -> bool {
    text.ends_with('Z') && text.contains('T') && text.parse::<jiff::Timestamp>().is_ok()
}
