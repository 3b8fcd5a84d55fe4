//! Webhooks, and the operations on them.

use crate::{TaskId, lenient};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub String);

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

/// What goes into a notification's `Authorization` header.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, expecting = "an object with a `scheme`")]
pub struct AuthenticationInfo {
    /// Such as `Bearer`.
    #[serde(deserialize_with = "lenient::or_default")]
    pub scheme: String,
    /// What follows the scheme.
    #[serde(
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub credentials: Option<Secret>,
}

/// Where a task's updates are to be posted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "camelCase",
    default,
    expecting = "an object with a `url`"
)]
pub struct TaskPushNotificationConfig {
    /// Tells it from the task's other webhooks. The agent gives it one if the client does not.
    #[serde(
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub id: Option<String>,
    /// The task. It is left out when the webhook comes with the task's first message.
    #[serde(
        alias = "task_id",
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub task_id: Option<TaskId>,
    /// The address.
    #[serde(deserialize_with = "lenient::or_default")]
    pub url: String,
    /// Sent back in [`TOKEN_HEADER`](crate::TOKEN_HEADER).
    #[serde(
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub token: Option<Secret>,
    /// Sent back in `Authorization`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authentication: Option<AuthenticationInfo>,
}

impl TaskPushNotificationConfig {
    /// The same with no token and no credentials, as it may be shown to whoever can read the task.
    #[must_use]
    pub fn without_secrets(&self) -> Self {
        let authentication = self.authentication.clone().map(|own| AuthenticationInfo {
            credentials: None,
            ..own
        });
        Self {
            token: None,
            authentication,
            ..self.clone()
        }
    }
}

/// The parameters of `GetTaskPushNotificationConfig` and `DeleteTaskPushNotificationConfig`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "an object with a `taskId` and an `id`"
)]
pub struct PushConfigRequest {
    /// The task.
    #[serde(alias = "task_id")]
    pub task_id: TaskId,
    /// The webhook.
    pub id: String,
}

/// The parameters of `ListTaskPushNotificationConfigs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with a `taskId`")]
pub struct ListPushConfigsRequest {
    /// The task.
    #[serde(alias = "task_id")]
    pub task_id: TaskId,
    /// The most to return. 0 is all of them.
    #[serde(
        default,
        alias = "page_size",
        deserialize_with = "lenient::count_or_zero"
    )]
    pub page_size: u32,
    /// The previous page's `next_page_token`.
    #[serde(
        default,
        alias = "page_token",
        deserialize_with = "lenient::or_default"
    )]
    #[serde(skip_serializing_if = "String::is_empty")]
    pub page_token: String,
}

/// One page of a task's webhooks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ListPushConfigsResponse {
    /// The webhooks.
    #[serde(deserialize_with = "lenient::or_default")]
    pub configs: Vec<TaskPushNotificationConfig>,
    /// Asks for the next page. It is empty on the last one.
    #[serde(alias = "next_page_token", deserialize_with = "lenient::or_default")]
    pub next_page_token: String,
}
