//! Translates the JSON of A2A 1.0 to that of 0.3, and back. Whatever has the wrong shape is left for its reader to
//! refuse.

use crate::{Metadata, Method};
use serde_json::{Value, json};

/// Data in 0.3 is always an object. The official SDKs wrap any other value, and say so under this key of the metadata.
const WRAPPED: &str = "data_part_compat";
/// Each wrapper of a 1.0 event, and the `kind` that 0.3 has in its place.
const KINDS: [(&str, &str); 4] = [
    ("task", "task"),
    ("message", "message"),
    ("statusUpdate", "status-update"),
    ("artifactUpdate", "artifact-update"),
];
const FILE_KEYS: [(&str, &str); 4] = [
    ("raw", "bytes"),
    ("url", "uri"),
    ("filename", "name"),
    ("mediaType", "mimeType"),
];

/// Which way to translate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Translation {
    /// From 1.0 to 0.3.
    Down,
    /// From 0.3 to 1.0.
    Up,
}

use Translation::{Down, Up};

fn fields<'a>(holder: &'a mut Metadata, key: &str) -> Option<&'a mut Metadata> {
    holder.get_mut(key)?.as_object_mut()
}

fn each<'a>(
    holder: &'a mut Metadata,
    key: &str,
) -> impl Iterator<Item = &'a mut Metadata> + use<'a> {
    holder
        .get_mut(key)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
}

fn respell(holder: &mut Metadata, key: &str, spell: impl FnOnce(&str) -> String) {
    if let Some(Value::String(word)) = holder.get_mut(key) {
        *word = spell(word);
    }
}

impl Translation {
    /// A request's parameters.
    pub fn params(self, method: Method, mut params: Value) -> Value {
        let Some(holder) = params.as_object_mut() else {
            return params;
        };
        match method {
            Method::SendMessage | Method::SendStreamingMessage => {
                fields(holder, "message")
                    .into_iter()
                    .for_each(|message| self.message(message));
                fields(holder, "configuration")
                    .into_iter()
                    .for_each(|configuration| self.configuration(configuration));
            }
            Method::CreateTaskPushNotificationConfig => self.task_webhook(holder),
            Method::GetTaskPushNotificationConfig
            | Method::ListTaskPushNotificationConfigs
            | Method::DeleteTaskPushNotificationConfig => {
                let mut names = [("id", "pushNotificationConfigId"), ("taskId", "id")];
                if self == Up {
                    names.reverse();
                    // In 0.3, a get that names no webhook asks for the task's first.
                    if method == Method::GetTaskPushNotificationConfig
                        && holder.get(names[1].1).is_none_or(Value::is_null)
                    {
                        holder.insert(names[1].1.into(), "".into());
                    }
                }
                names
                    .into_iter()
                    .for_each(|names| self.rename(holder, names));
            }
            _ => {}
        }
        params
    }

    /// A result, or one event of a stream.
    pub fn result(self, method: Method, mut result: Value) -> Value {
        match (method, self, result.as_object_mut()) {
            (Method::SendMessage | Method::SendStreamingMessage | Method::SubscribeToTask, ..) => {
                return self.event(result);
            }
            (Method::GetTask | Method::CancelTask, _, Some(task)) => self.body("task", task),
            (
                Method::CreateTaskPushNotificationConfig | Method::GetTaskPushNotificationConfig,
                _,
                Some(webhook),
            ) => {
                self.task_webhook(webhook);
            }
            (Method::ListTaskPushNotificationConfigs, Down, Some(page)) => {
                each(page, "configs").for_each(|webhook| self.task_webhook(webhook));
                return page.shift_remove("configs").unwrap_or_default();
            }
            (Method::ListTaskPushNotificationConfigs, Up, _) => {
                let mut page = Metadata::from_iter([("configs".into(), result)]);
                each(&mut page, "configs").for_each(|webhook| self.task_webhook(webhook));
                return page.into();
            }
            (Method::DeleteTaskPushNotificationConfig, Down, _) => return Value::Null,
            (Method::DeleteTaskPushNotificationConfig, Up, _) => return json!({}),
            _ => {}
        }
        result
    }

    /// `names` are those of 1.0 and of 0.3.
    fn rename(self, holder: &mut Metadata, names: (&str, &str)) {
        let (from, to) = if self == Down {
            names
        } else {
            (names.1, names.0)
        };
        if let Some(value) = holder.shift_remove(from) {
            holder.insert(to.into(), value);
        }
    }

    fn mark(self, holder: &mut Metadata, kind: &str) {
        match self {
            Down => holder.insert("kind".into(), kind.into()),
            Up => holder.shift_remove("kind"),
        };
    }

    fn event(self, mut event: Value) -> Value {
        let is_it = |(wrapper, kind): &(&str, &str)| match self {
            Down => event.get(wrapper).is_some(),
            Up => event["kind"] == *kind,
        };
        let Some((wrapper, kind)) = KINDS.into_iter().find(is_it) else {
            return event;
        };
        let mut body = if self == Down {
            event[wrapper].take()
        } else {
            event
        };
        body.as_object_mut()
            .into_iter()
            .for_each(|body| self.body(kind, body));
        if self == Down {
            body
        } else {
            Value::from_iter([(wrapper, body)])
        }
    }

    fn body(self, kind: &str, body: &mut Metadata) {
        if kind == "message" {
            return self.message(body);
        }
        self.mark(body, kind);
        each(body, "history").for_each(|message| self.message(message));
        each(body, "artifacts").for_each(|artifact| self.parts(artifact));
        fields(body, "artifact")
            .into_iter()
            .for_each(|artifact| self.parts(artifact));
        let Some(status) = fields(body, "status") else {
            return;
        };
        fields(status, "message")
            .into_iter()
            .for_each(|message| self.message(message));
        respell(status, "state", |state| match self {
            Down => state
                .trim_start_matches("TASK_STATE_")
                .replace('_', "-")
                .replace("UNSPECIFIED", "unknown")
                .to_lowercase(),
            Up if state.starts_with("TASK_STATE_") => state.into(),
            Up => format!(
                "TASK_STATE_{}",
                state
                    .replace('-', "_")
                    .replace("unknown", "unspecified")
                    .to_uppercase()
            ),
        });
        let goes_on = status
            .get("state")
            .is_some_and(|state| state == "submitted" || state == "working");
        match self {
            Down if kind == "status-update" => body.insert("final".into(), (!goes_on).into()),
            _ => body.shift_remove("final"),
        };
    }

    fn message(self, message: &mut Metadata) {
        self.mark(message, "message");
        self.parts(message);
        respell(message, "role", |role| match self {
            Down if role == "ROLE_USER" => "user".into(),
            Down => "agent".into(),
            Up => format!("ROLE_{}", role.trim_start_matches("ROLE_").to_uppercase()),
        });
    }

    fn parts(self, holder: &mut Metadata) {
        each(holder, "parts").for_each(if self == Down { part_down } else { part_up });
    }

    fn configuration(self, configuration: &mut Metadata) {
        let names = ("taskPushNotificationConfig", "pushNotificationConfig");
        fields(configuration, if self == Down { names.0 } else { names.1 })
            .into_iter()
            .for_each(|webhook| self.webhook(webhook));
        self.rename(configuration, names);
        // Both versions wait unless they are told not to.
        let (from, not_waiting, to) = if self == Down {
            ("returnImmediately", true, "blocking")
        } else {
            ("blocking", false, "returnImmediately")
        };
        let waits = configuration.shift_remove(from) != Some(not_waiting.into());
        configuration.insert(to.into(), (waits == not_waiting).into());
    }

    /// In 0.3 the webhook is a field of its own, beside the task's id.
    fn task_webhook(self, holder: &mut Metadata) {
        let task = holder.shift_remove("taskId");
        if self == Down {
            self.webhook(holder);
            *holder = Metadata::from_iter([(
                "pushNotificationConfig".into(),
                std::mem::take(holder).into(),
            )]);
        } else if let Some(Value::Object(webhook)) = holder.shift_remove("pushNotificationConfig") {
            *holder = webhook;
            self.webhook(holder);
        }
        holder.extend(task.map(|task| ("taskId".into(), task)));
    }

    fn webhook(self, webhook: &mut Metadata) {
        let Some(authentication) = fields(webhook, "authentication") else {
            return;
        };
        match self {
            Down => authentication
                .get_mut("scheme")
                .map(|scheme| *scheme = json!([scheme.take()])),
            Up => authentication
                .get_mut("schemes")
                .map(|schemes| *schemes = schemes.get(0).cloned().into()),
        };
        self.rename(authentication, ("scheme", "schemes"));
    }
}

fn part_down(part: &mut Metadata) {
    let file: Metadata = FILE_KEYS
        .iter()
        .filter_map(|(new, old)| Some(((*old).into(), part.shift_remove(*new)?)))
        .collect();
    let kind = match part.get_mut("data") {
        Some(Value::Object(_)) => "data",
        Some(data) => {
            *data = json!({"value": data.take()});
            part.entry("metadata").or_insert(Value::Null)[WRAPPED] = true.into();
            "data"
        }
        None if file.contains_key("bytes") || file.contains_key("uri") => {
            part.insert("file".into(), file.into());
            "file"
        }
        None => "text",
    };
    Down.mark(part, kind);
}

fn part_up(part: &mut Metadata) {
    Up.mark(part, "");
    if let Some(Value::Object(mut file)) = part.shift_remove("file") {
        part.extend(
            FILE_KEYS
                .iter()
                .filter_map(|(new, old)| Some(((*new).into(), file.shift_remove(*old)?))),
        );
    }
    if fields(part, "metadata").and_then(|metadata| metadata.shift_remove(WRAPPED))
        == Some(true.into())
        && let Some(value) = fields(part, "data").and_then(|data| data.shift_remove("value"))
    {
        part.insert("data".into(), value);
    }
}
