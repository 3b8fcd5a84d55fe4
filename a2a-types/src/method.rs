//! A2A's operations, with their names and routes in each binding (section 5.3).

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

/// How each binding addresses one [`Method`].
struct MethodSpec {
    method: Method,
    /// The name in JSON-RPC and gRPC.
    name: &'static str,
    /// The name in the JSON-RPC of A2A 0.3, or `None` if that version has no such operation.
    name_in_v03: Option<&'static str>,
    http_verb: &'static str,
    /// The HTTP+JSON path. `{id}` stands for the request's `id` field.
    path_template: &'static str,
}

/// Indexed by [`Method`], so the two must be in the same order.
///
/// Paths are matched in this order too. `tasks/{id}:cancel` must come before `tasks/{id}`, which
/// would read `:cancel` as part of the id.
const SPECS: &[MethodSpec] = &[
    MethodSpec {
        method: Method::SendMessage,
        name: "SendMessage",
        name_in_v03: Some("message/send"),
        http_verb: "POST",
        path_template: "message:send",
    },
    MethodSpec {
        method: Method::SendStreamingMessage,
        name: "SendStreamingMessage",
        name_in_v03: Some("message/stream"),
        http_verb: "POST",
        path_template: "message:stream",
    },
    MethodSpec {
        method: Method::SubscribeToTask,
        name: "SubscribeToTask",
        name_in_v03: Some("tasks/resubscribe"),
        http_verb: "POST",
        path_template: "tasks/{id}:subscribe",
    },
    MethodSpec {
        method: Method::CancelTask,
        name: "CancelTask",
        name_in_v03: Some("tasks/cancel"),
        http_verb: "POST",
        path_template: "tasks/{id}:cancel",
    },
    MethodSpec {
        method: Method::GetTask,
        name: "GetTask",
        name_in_v03: Some("tasks/get"),
        http_verb: "GET",
        path_template: "tasks/{id}",
    },
    MethodSpec {
        method: Method::ListTasks,
        name: "ListTasks",
        name_in_v03: None,
        http_verb: "GET",
        path_template: "tasks",
    },
    MethodSpec {
        method: Method::CreateTaskPushNotificationConfig,
        name: "CreateTaskPushNotificationConfig",
        name_in_v03: Some("tasks/pushNotificationConfig/set"),
        http_verb: "POST",
        path_template: "tasks/{taskId}/pushNotificationConfigs",
    },
    MethodSpec {
        method: Method::GetTaskPushNotificationConfig,
        name: "GetTaskPushNotificationConfig",
        name_in_v03: Some("tasks/pushNotificationConfig/get"),
        http_verb: "GET",
        path_template: "tasks/{taskId}/pushNotificationConfigs/{id}",
    },
    MethodSpec {
        method: Method::ListTaskPushNotificationConfigs,
        name: "ListTaskPushNotificationConfigs",
        name_in_v03: Some("tasks/pushNotificationConfig/list"),
        http_verb: "GET",
        path_template: "tasks/{taskId}/pushNotificationConfigs",
    },
    MethodSpec {
        method: Method::DeleteTaskPushNotificationConfig,
        name: "DeleteTaskPushNotificationConfig",
        name_in_v03: Some("tasks/pushNotificationConfig/delete"),
        http_verb: "DELETE",
        path_template: "tasks/{taskId}/pushNotificationConfigs/{id}",
    },
    MethodSpec {
        method: Method::GetExtendedAgentCard,
        name: "GetExtendedAgentCard",
        name_in_v03: Some("agent/getAuthenticatedExtendedCard"),
        http_verb: "GET",
        path_template: "extendedAgentCard",
    },
];

/// The characters that are percent-encoded in a path segment: all but RFC 3986's unreserved ones.
const ENCODED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

impl Method {
    /// Every operation.
    pub fn all() -> impl Iterator<Item = Self> {
        SPECS.iter().map(|spec| spec.method)
    }

    /// The operation's name in JSON-RPC and gRPC.
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The operation's name in the JSON-RPC of A2A 0.3, if that version has it.
    #[doc(hidden)]
    pub fn name_in_v03(self) -> Option<&'static str> {
        self.spec().name_in_v03
    }

    /// Whether the response is a stream.
    pub fn streams(self) -> bool {
        matches!(self, Self::SendStreamingMessage | Self::SubscribeToTask)
    }

    /// The operation's HTTP verb in HTTP+JSON.
    ///
    /// For `SubscribeToTask` this is POST, as in the specification's text. The specification's
    /// proto file says GET.
    pub fn verb(self) -> &'static str {
        self.spec().http_verb
    }

    /// Whether a server should accept the operation with this HTTP verb. `SubscribeToTask` is
    /// accepted with both of the verbs that the specification gives it.
    #[doc(hidden)]
    pub fn accepts_verb(self, verb: &str) -> bool {
        verb == self.verb() || (self == Self::SubscribeToTask && verb == "GET")
    }

    /// Builds the request's path, relative to an HTTP+JSON endpoint, and removes from `params` the
    /// fields that went into the path.
    ///
    /// For example, `CancelTask` with `{"tenant": "acme", "id": "t1"}` gives
    /// `acme/tasks/t1:cancel`, and leaves `params` empty.
    pub fn path(self, params: &mut Metadata) -> String {
        let mut segments = Vec::new();
        if let Some(tenant) = remove_and_encode(params, "tenant") {
            segments.push(tenant);
        }
        for segment in self.spec().path_template.split('/') {
            segments.push(match Placeholder::parse(segment) {
                Some(Placeholder { field, suffix }) => {
                    remove_and_encode(params, field).unwrap_or_default() + suffix
                }
                None => segment.to_owned(),
            });
        }
        segments.join("/")
    }

    /// The operations whose route matches `path`, each with the request fields that the path holds.
    /// `path` is relative to an HTTP+JSON endpoint.
    ///
    /// Several may match, so the caller chooses by HTTP verb. Matches with no tenant come first.
    #[doc(hidden)]
    pub fn match_path(path: &str) -> impl Iterator<Item = (Self, Metadata)> {
        let matches_under = move |prefix| {
            SPECS.iter().filter_map(move |spec| {
                let template = format!("{prefix}{}", spec.path_template);
                let fields = match_template(&template, path)?;
                Some((spec.method, fields))
            })
        };
        matches_under("").chain(matches_under("{tenant}/"))
    }

    fn spec(self) -> &'static MethodSpec {
        &SPECS[self as usize]
    }
}

/// A segment of a path template that stands for a request field, such as `{id}:cancel`.
struct Placeholder<'a> {
    field: &'a str,
    /// The literal text after the field, such as `:cancel`. It may be empty.
    suffix: &'a str,
}

impl<'a> Placeholder<'a> {
    /// Returns `None` for a literal segment, such as `tasks`.
    fn parse(segment: &'a str) -> Option<Self> {
        let (field, suffix) = segment.strip_prefix('{')?.split_once('}')?;
        Some(Self { field, suffix })
    }
}

/// Removes `field` from `params`, and returns it percent-encoded if it is a string.
fn remove_and_encode(params: &mut Metadata, field: &str) -> Option<String> {
    let value = params.shift_remove(field)?;
    Some(utf8_percent_encode(value.as_str()?, ENCODED_IN_PATH).to_string())
}

/// The values of the template's placeholders, or `None` if `path` does not match the template.
fn match_template(template: &str, path: &str) -> Option<Metadata> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let mut segments = path.trim_matches('/').split('/');
    let mut fields = Metadata::new();
    for expected in template.split('/') {
        let segment = segments.next()?;
        match Placeholder::parse(expected) {
            Some(Placeholder { field, suffix }) => {
                let value = segment
                    .strip_suffix(suffix)
                    .filter(|value| !value.is_empty())?;
                fields.insert(field.into(), decode(value).into());
            }
            None if decode(segment) == expected => {}
            None => return None,
        }
    }
    let has_extra_segments = segments.next().is_some();
    (!has_extra_segments).then_some(fields)
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
