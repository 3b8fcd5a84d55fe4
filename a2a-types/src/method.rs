//! The operations, and what each binding calls them (section 5.3).

use crate::Metadata;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::fmt;

/// An operation of A2A.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the operation of that name")]
pub enum Method {
    SendMessage,
    SendStreamingMessage,
    SubscribeToTask,
    CancelTask,
    GetTask,
    ListTasks,
    CreateTaskPushNotificationConfig,
    GetTaskPushNotificationConfig,
    ListTaskPushNotificationConfigs,
    DeleteTaskPushNotificationConfig,
    GetExtendedAgentCard,
}

struct Row {
    method: Method,
    name: &'static str,
    /// Empty where 0.3 has no such operation.
    name_in_v03: &'static str,
    verb: &'static str,
    path: &'static str,
}

macro_rules! rows {
    ($($method:ident $old:literal $verb:ident $path:literal)*) => {
        [$(Row { method: Method::$method, name: stringify!($method), name_in_v03: $old, verb: stringify!($verb), path: $path }),*]
    };
}

/// In the order of the enum. A path with an action comes before the bare one, which would take it for part of the id.
const ROWS: [Row; 11] = rows! {
    SendMessage                      "message/send"                        POST   "message:send"
    SendStreamingMessage             "message/stream"                      POST   "message:stream"
    SubscribeToTask                  "tasks/resubscribe"                   POST   "tasks/{id}:subscribe"
    CancelTask                       "tasks/cancel"                        POST   "tasks/{id}:cancel"
    GetTask                          "tasks/get"                           GET    "tasks/{id}"
    ListTasks                        ""                                    GET    "tasks"
    CreateTaskPushNotificationConfig "tasks/pushNotificationConfig/set"    POST   "tasks/{taskId}/pushNotificationConfigs"
    GetTaskPushNotificationConfig    "tasks/pushNotificationConfig/get"    GET    "tasks/{taskId}/pushNotificationConfigs/{id}"
    ListTaskPushNotificationConfigs  "tasks/pushNotificationConfig/list"   GET    "tasks/{taskId}/pushNotificationConfigs"
    DeleteTaskPushNotificationConfig "tasks/pushNotificationConfig/delete" DELETE "tasks/{taskId}/pushNotificationConfigs/{id}"
    GetExtendedAgentCard             "agent/getAuthenticatedExtendedCard"  GET    "extendedAgentCard"
};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// Splits `{id}:cancel` into the field and what follows it.
fn field_of(segment: &str) -> Option<(&str, &str)> {
    segment.strip_prefix('{')?.split_once('}')
}

impl Method {
    /// Every operation.
    pub fn all() -> impl Iterator<Item = Self> {
        ROWS.iter().map(|row| row.method)
    }

    /// Its name in JSON-RPC and gRPC.
    pub fn name(self) -> &'static str {
        ROWS[self as usize].name
    }

    /// Its name in the JSON-RPC of A2A 0.3, if it has one.
    #[doc(hidden)]
    pub fn name_in_v03(self) -> Option<&'static str> {
        Some(ROWS[self as usize].name_in_v03).filter(|name| !name.is_empty())
    }

    /// Whether it answers with a stream.
    pub fn streams(self) -> bool {
        matches!(self, Self::SendStreamingMessage | Self::SubscribeToTask)
    }

    /// Its verb in HTTP+JSON. For `SubscribeToTask` the specification's text says POST, and its proto GET.
    pub fn verb(self) -> &'static str {
        ROWS[self as usize].verb
    }

    /// Whether a server should take it by this verb.
    #[doc(hidden)]
    pub fn takes_verb(self, verb: &str) -> bool {
        verb == self.verb() || self == Self::SubscribeToTask && verb == "GET"
    }

    /// Its path beneath an HTTP+JSON endpoint. The fields that go into the path are taken out of `params`.
    pub fn path(self, params: &mut Metadata) -> String {
        let mut take = |field: &str| {
            Some(utf8_percent_encode(params.shift_remove(field)?.as_str()?, RESERVED).to_string())
        };
        let tenant = take("tenant");
        let segments = ROWS[self as usize]
            .path
            .split('/')
            .map(|segment| match field_of(segment) {
                Some((field, action)) => take(field).unwrap_or_default() + action,
                None => segment.to_owned(),
            });
        tenant
            .into_iter()
            .chain(segments)
            .collect::<Vec<_>>()
            .join("/")
    }

    /// The operations that this path beneath an HTTP+JSON endpoint stands for, with the fields that it gives each.
    #[doc(hidden)]
    pub fn at_path(path: &str) -> impl Iterator<Item = (Self, Metadata)> {
        let read = move |template: &str| {
            let (mut given, mut fields) = (path.trim_matches('/').split('/'), Metadata::new());
            for expected in template.split('/') {
                let segment = given.next()?;
                let decode = |text| percent_decode_str(text).decode_utf8_lossy();
                match field_of(expected) {
                    Some((field, action)) => {
                        let value = segment
                            .strip_suffix(action)
                            .filter(|value| !value.is_empty())?;
                        fields.insert(field.into(), decode(value).into());
                    }
                    None if decode(segment) == expected => {}
                    None => return None,
                }
            }
            given.next().is_none().then_some(fields)
        };
        let with = move |prefix| {
            ROWS.iter()
                .filter_map(move |row| Some((row.method, read(&format!("{prefix}{}", row.path))?)))
        };
        with("").chain(with("{tenant}/"))
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
