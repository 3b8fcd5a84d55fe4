//! The shape of every task, message and event that the agent has given.

use crate::probe::{Outcome, Probe, Stop, ensure, given};
use crate::reply::{Said, items};
use a2a_types::Method;
use serde_json::Value;

checks! {
    "shape.required" Must "5.7" "Tasks, messages, artifacts and events have their required fields", ALL => required;
    "shape.parts" Must "4.1.6" "A part has exactly one of text, raw, url and data", ALL => parts;
    "shape.camel-case" Must "5.5" "Fields are in camelCase", JSON => camel_case;
    "shape.enums" Must "5.5" "States and roles are written by their names", JSON => enums;
    "shape.timestamps" Must "5.6.1" "Times are ISO 8601, in UTC, with a Z", JSON => timestamps;
}

/// What these hold is for its owner to name.
const FREE_FORM: [&str; 7] = [
    "metadata",
    "data",
    "params",
    "header",
    "securitySchemes",
    "securityRequirements",
    "security",
];
const STATES: [&str; 9] = [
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Task,
    Status,
    Message,
    Artifact,
    Part,
    StatusUpdate,
    ArtifactUpdate,
}

impl Kind {
    fn required(self) -> &'static [&'static str] {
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

    fn under(key: &str) -> Option<Self> {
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

/// Holds everything that has been heard to `judge`, which gives `None` for what it has nothing to say of.
pub(super) fn each_heard(
    probe: &mut Probe<'_>,
    if_none: &str,
    judge: impl Fn(Method, &Said) -> Option<Outcome>,
) -> Outcome {
    let judged: Vec<_> = probe
        .heard
        .iter()
        .filter_map(|(method, said)| Some((said.exchange, judge(*method, said)?)))
        .collect();
    given(!judged.is_empty(), if_none)?;
    judged
        .into_iter()
        .try_for_each(|(exchange, outcome)| outcome.inspect_err(|_| probe.cite(exchange)))
}

fn each_object(
    probe: &mut Probe<'_>,
    if_none: &str,
    judge: impl Fn(Kind, &Value) -> Option<Outcome>,
) -> Outcome {
    fn collect<'a>(holder: &'a Value, found: &mut Vec<(Kind, &'a Value)>) {
        for (kind, field) in holder
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(key, field)| Some((Kind::under(key)?, field)))
        {
            for inner in items(field)
                .iter()
                .chain([field])
                .filter(|inner| inner.is_object())
            {
                found.push((kind, inner));
                collect(inner, found);
            }
        }
    }
    each_heard(probe, if_none, |method, said| {
        let result = said.result()?;
        let mut found = Vec::from_iter(
            matches!(method, Method::GetTask | Method::CancelTask).then_some((Kind::Task, result)),
        );
        collect(result, &mut found);
        found
            .into_iter()
            .filter_map(|(kind, object)| judge(kind, object))
            .reduce(Outcome::and)
    })
}

/// The first field of the protocol's own that has an underscore.
pub(crate) fn snake_case_key(json: &Value) -> Option<&String> {
    let mut own = json
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !FREE_FORM.contains(&key.as_str()));
    let found = own.find_map(|(key, field)| {
        if key.contains('_') {
            Some(key)
        } else {
            snake_case_key(field)
        }
    });
    found.or_else(|| items(json).iter().find_map(snake_case_key))
}

async fn required(probe: &mut Probe<'_>) -> Outcome {
    each_object(probe, "the agent gave none", |kind, object| {
        let is_unset = |key: &&&str| {
            object[**key].is_null()
                || object[**key] == ""
                || object[**key].as_array().is_some_and(Vec::is_empty)
        };
        Some(kind.required().iter().find(is_unset).map_or(Ok(()), |key| {
            Err(Stop::Failed(format!("a {kind:?} has no `{key}`")))
        }))
    })
}

async fn parts(probe: &mut Probe<'_>) -> Outcome {
    each_object(probe, "the agent gave no part", |kind, part| {
        let set = ["text", "raw", "url", "data"]
            .iter()
            .filter(|key| !part[**key].is_null())
            .count();
        (kind == Kind::Part).then(|| {
            ensure(set == 1 || set == 0 && part.get("data").is_some(), || {
                format!("one has {set}")
            })
        })
    })
}

async fn camel_case(probe: &mut Probe<'_>) -> Outcome {
    each_heard(probe, "there was no result", |_, said| {
        Some(snake_case_key(said.result()?).map_or(Ok(()), |key| {
            Err(Stop::Failed(format!("one is `{key:.100}`")))
        }))
    })
}

async fn enums(probe: &mut Probe<'_>) -> Outcome {
    each_object(probe, "the agent gave none", |kind, object| {
        let (word, prefix, names) = match kind {
            Kind::Status => (object.get("state")?, "TASK_STATE_", &STATES[..]),
            Kind::Message => (
                object.get("role")?,
                "ROLE_",
                &["UNSPECIFIED", "USER", "AGENT"][..],
            ),
            _ => return None,
        };
        let name = word.as_str().and_then(|word| word.strip_prefix(prefix));
        Some(ensure(
            name.is_some_and(|name| names.contains(&name)),
            || format!("one is {word}"),
        ))
    })
}

async fn timestamps(probe: &mut Probe<'_>) -> Outcome {
    each_object(probe, "the agent gave no time", |kind, status| {
        let time = status
            .get("timestamp")
            .filter(|time| kind == Kind::Status && !time.is_null())?;
        let is_sound = |text: &str| {
            text.ends_with('Z') && text.contains('T') && text.parse::<jiff::Timestamp>().is_ok()
        };
        Some(ensure(time.as_str().is_some_and(is_sound), || {
            format!("one is {time}")
        }))
    })
}
