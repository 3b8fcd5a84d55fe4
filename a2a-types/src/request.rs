//! The parameters and results of the operations.

use crate::message::read_metadata;
use crate::task::read_state_filter;
use crate::{
    ContextId, Error, Message, Metadata, Role, StreamResponse, Task, TaskId,
    TaskPushNotificationConfig, TaskState, lenient,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How a client wants its message handled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "camelCase",
    default,
    expecting = "a configuration object"
)]
pub struct SendMessageConfiguration {
    /// The media types that the client accepts in the response.
    #[serde(
        alias = "accepted_output_modes",
        deserialize_with = "lenient::or_default"
    )]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accepted_output_modes: Vec<String>,
    /// A webhook for the task's updates.
    #[serde(
        alias = "task_push_notification_config",
        skip_serializing_if = "Option::is_none"
    )]
    pub task_push_notification_config: Option<Box<TaskPushNotificationConfig>>,
    /// The maximum number of history messages to return. `None` sets no limit.
    #[serde(
        alias = "history_length",
        deserialize_with = "lenient::count",
        skip_serializing_if = "Option::is_none"
    )]
    pub history_length: Option<u32>,
    /// Whether to reply as soon as the task exists, without waiting for it to end.
    #[serde(alias = "return_immediately", deserialize_with = "lenient::or_default")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub return_immediately: bool,
}

/// The parameters of `SendMessage` and `SendStreamingMessage`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "an object with a `message`")]
pub struct SendMessageRequest {
    /// The message to send.
    pub message: Message,
    /// How the agent should handle the message.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub configuration: SendMessageConfiguration,
    /// Free-form data, such as that of extensions.
    #[serde(
        default,
        deserialize_with = "read_metadata",
        skip_serializing_if = "Metadata::is_empty"
    )]
    pub metadata: Metadata,
}

impl From<Message> for SendMessageRequest {
    fn from(message: Message) -> Self {
        Self {
            message,
            configuration: SendMessageConfiguration::default(),
            metadata: Metadata::new(),
        }
    }
}

impl Message {
    /// The longest `messageId` or `contextId` that a server accepts.
    const MAX_ID_BYTES: usize = 1024;

    /// Checks the fields that the specification requires of a client's message.
    pub fn validate(&self) -> Result<(), Error> {
        let invalid = |field: &str, problem: &str| Err(Error::invalid_field(field, problem));
        if self.message_id.as_str().is_empty() {
            return invalid("message.messageId", "is required; a UUID will do");
        }
        Self::check_id_length("message.messageId", self.message_id.as_str())?;
        if let Some(context_id) = &self.context_id {
            Self::check_id_length("message.contextId", context_id.as_str())?;
        }
        if self.role == Role::Unspecified {
            return invalid("message.role", "must be ROLE_USER or ROLE_AGENT");
        }
        if self.parts.is_empty() {
            return invalid("message.parts", "needs at least one part");
        }
        Ok(())
    }

    fn check_id_length(field: &str, id: &str) -> Result<(), Error> {
        if id.len() > Self::MAX_ID_BYTES {
            let problem = format!("is longer than {} bytes", Self::MAX_ID_BYTES);
            return Err(Error::invalid_field(field, problem));
        }
        Ok(())
    }
}

/// The result of `SendMessage`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", try_from = "StreamResponse")]
pub enum SendMessageResponse {
    /// The task that the message started or continued.
    Task(Task),
    /// A direct reply, with no task.
    Message(Message),
}

impl TryFrom<StreamResponse> for SendMessageResponse {
    type Error = &'static str;

    fn try_from(event: StreamResponse) -> Result<Self, Self::Error> {
        match event {
            StreamResponse::Task(task) => Ok(Self::Task(task)),
            StreamResponse::Message(message) => Ok(Self::Message(message)),
            _ => Err("expected a `task` or a `message`"),
        }
    }
}

/// The parameters of `GetTask`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with an `id`")]
pub struct GetTaskRequest {
    /// The task's id.
    pub id: TaskId,
    /// The maximum number of history messages to return. `None` sets no limit.
    #[serde(default, alias = "history_length", deserialize_with = "lenient::count")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_length: Option<u32>,
}

/// The parameters of `CancelTask`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "an object with an `id`")]
pub struct CancelTaskRequest {
    /// The task's id.
    pub id: TaskId,
}

/// The parameters of `SubscribeToTask`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "an object with an `id`")]
pub struct SubscribeToTaskRequest {
    /// The task's id.
    pub id: TaskId,
}

/// The parameters of `ListTasks`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
pub struct ListTasksRequest {
    /// Only the tasks of this conversation.
    #[serde(
        alias = "context_id",
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub context_id: Option<ContextId>,
    /// Only the tasks in this state.
    #[serde(
        deserialize_with = "read_state_filter",
        skip_serializing_if = "Option::is_none"
    )]
    pub status: Option<TaskState>,
    /// The maximum number of tasks to return, from 1 to 100. The default is 50.
    #[serde(
        alias = "page_size",
        deserialize_with = "lenient::count",
        skip_serializing_if = "Option::is_none"
    )]
    pub page_size: Option<u32>,
    /// The previous page's `next_page_token`.
    #[serde(
        alias = "page_token",
        deserialize_with = "lenient::non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub page_token: Option<String>,
    /// The maximum number of history messages to return for each task. `None` sets no limit.
    #[serde(
        alias = "history_length",
        deserialize_with = "lenient::count",
        skip_serializing_if = "Option::is_none"
    )]
    pub history_length: Option<u32>,
    /// Only the tasks whose status was set at this time or later.
    #[serde(
        alias = "status_timestamp_after",
        skip_serializing_if = "Option::is_none"
    )]
    pub status_timestamp_after: Option<Timestamp>,
    /// Whether to return artifacts.
    #[serde(alias = "include_artifacts", deserialize_with = "lenient::or_default")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub include_artifacts: bool,
}

impl ListTasksRequest {
    const DEFAULT_PAGE_SIZE: u32 = 50;
    const MAX_PAGE_SIZE: u32 = 100;

    /// The requested page size, or 50 if there is none. It is an error if it is not from 1 to 100.
    pub fn checked_page_size(&self) -> Result<u32, Error> {
        match self.page_size {
            None => Ok(Self::DEFAULT_PAGE_SIZE),
            Some(size @ 1..=Self::MAX_PAGE_SIZE) => Ok(size),
            Some(_) => Err(Error::invalid_field(
                "pageSize",
                format!("must be from 1 to {}", Self::MAX_PAGE_SIZE),
            )),
        }
    }
}

/// One page of tasks, most recently updated first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ListTasksResponse {
    /// The tasks.
    #[serde(deserialize_with = "lenient::or_default")]
    pub tasks: Vec<Task>,
    /// The `page_token` that requests the next page. It is empty on the last page.
    #[serde(alias = "next_page_token", deserialize_with = "lenient::or_default")]
    pub next_page_token: String,
    /// The page size that was used.
    #[serde(alias = "page_size", deserialize_with = "lenient::count_or_zero")]
    pub page_size: u32,
    /// How many tasks match, over all pages.
    #[serde(alias = "total_size", deserialize_with = "lenient::count_or_zero")]
    pub total_size: u32,
}
