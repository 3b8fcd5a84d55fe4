//! Push notification configs (webhooks), and the parameters and results of the operations on them.

use crate::{TaskId, lenient};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A string that `Debug` redacts. It is still serialized in full.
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
    /// The HTTP authentication scheme, such as `Bearer`.
    #[serde(deserialize_with = "lenient::or_default")]
    pub scheme: String,
    /// The credentials that follow the scheme in the header.
    #[serde(
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub credentials: Option<Secret>,
}

/// A webhook: where and how the agent posts a task's updates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "camelCase",
    default,
    expecting = "an object with a `url`"
)]
pub struct TaskPushNotificationConfig {
    /// Identifies the webhook within its task. The agent assigns an id if the client gives none.
    #[serde(
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub id: Option<String>,
    /// The task's id. It is absent when the webhook is sent with the task's first message.
    #[serde(
        alias = "task_id",
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub task_id: Option<TaskId>,
    /// The URL that notifications are posted to.
    #[serde(deserialize_with = "lenient::or_default")]
    pub url: String,
    /// A token that the agent sends with each notification, in
    /// [`TOKEN_HEADER`](crate::TOKEN_HEADER).
    #[serde(
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub token: Option<Secret>,
    /// Credentials that the agent sends with each notification, in the `Authorization` header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authentication: Option<AuthenticationInfo>,
}

impl TaskPushNotificationConfig {
    /// A copy without the token and the credentials, which is safe to show to anyone who can read
    /// the task.
    #[must_use]
    pub fn without_secrets(&self) -> Self {
        let authentication = self.authentication.clone().map(|info| AuthenticationInfo {
            credentials: None,
            ..info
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
    /// The task's id.
    #[serde(alias = "task_id")]
    pub task_id: TaskId,
    /// The webhook's id.
    pub id: String,
}

/// The parameters of `ListTaskPushNotificationConfigs`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with a `taskId`")]
pub struct ListPushConfigsRequest {
    /// The task's id.
    #[serde(alias = "task_id")]
    pub task_id: TaskId,
    /// The maximum number of webhooks to return, or 0 for all of them.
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
    /// The `page_token` that requests the next page. It is empty on the last page.
    #[serde(alias = "next_page_token", deserialize_with = "lenient::or_default")]
    pub next_page_token: String,
}
