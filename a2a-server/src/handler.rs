//! What an agent implements, whichever binding carries the call.

use crate::dispatch::no_push;
use a2a_types::{
    CancelTaskRequest, Error, ErrorKind, GetTaskRequest, ListTasksRequest, ListTasksResponse,
    PushConfigRequest, SendMessageRequest, SendMessageResponse, StreamResponse,
    SubscribeToTaskRequest, Task, TaskId, TaskPushNotificationConfig,
};
use agent_card::AgentCard;
use futures::stream::BoxStream;

/// The events of one stream. The connection closes when it ends.
pub type Events = BoxStream<'static, Result<Event, Error>>;

/// One event of a stream.
#[derive(Clone, Debug)]
pub struct Event {
    /// Its place among its task's events, the same in every stream. A client gives it back as `Last-Event-ID`.
    pub id: u64,
    /// What it says.
    pub body: StreamResponse,
}

impl Event {
    /// The refusal of a `Last-Event-ID` that the task has not reached.
    pub fn unknown_id() -> Error {
        Error::invalid_field(
            "Last-Event-ID",
            "is not the id of an event of this task; leave it out to start afresh",
        )
    }
}

/// The operations of A2A 1.0. Sizes, required fields and what the card offers are checked before a handler sees a request.
///
/// A future is dropped when its client disconnects, so work that must go on belongs in a task of its own.
pub trait Handler: Send + Sync {
    /// Starts or continues a task. Unless `return_immediately` is set, it waits until the task ends or is interrupted.
    fn send_message(
        &self,
        request: SendMessageRequest,
    ) -> impl Future<Output = Result<SendMessageResponse, Error>> + Send;

    /// As [`send_message`](Self::send_message), but gives the task at once and then each update.
    ///
    /// An agent that runs a `messageId` once may go on `after` an event, when the same message is sent again.
    fn send_streaming_message(
        &self,
        request: SendMessageRequest,
        after: Option<String>,
    ) -> impl Future<Output = Result<Events, Error>> + Send;

    /// A task as it stands.
    fn get_task(&self, request: GetTaskRequest)
    -> impl Future<Output = Result<Task, Error>> + Send;

    /// One page of tasks, most recently updated first.
    fn list_tasks(
        &self,
        request: ListTasksRequest,
    ) -> impl Future<Output = Result<ListTasksResponse, Error>> + Send;

    /// Asks a task to stop, and gives it as it then stands.
    fn cancel_task(
        &self,
        request: CancelTaskRequest,
    ) -> impl Future<Output = Result<Task, Error>> + Send;

    /// A task that has not ended, and then each update. With `after`, only the events that follow the one with that id.
    fn subscribe_to_task(
        &self,
        request: SubscribeToTaskRequest,
        after: Option<String>,
    ) -> impl Future<Output = Result<Events, Error>> + Send;

    /// Gives a task a webhook, in place of any with the same id. [`Webhooks`](crate::Webhooks) checks and posts to one.
    fn create_push_config(
        &self,
        _task: &TaskId,
        _config: TaskPushNotificationConfig,
    ) -> impl Future<Output = Result<TaskPushNotificationConfig, Error>> + Send {
        async { Err(no_push()) }
    }

    /// All of a task's webhooks, from which one is got or a page is listed.
    fn push_configs(
        &self,
        _task: &TaskId,
    ) -> impl Future<Output = Result<Vec<TaskPushNotificationConfig>, Error>> + Send {
        async { Err(no_push()) }
    }

    /// Removes a webhook. It is no error if the task has none of that id.
    fn delete_push_config(
        &self,
        _request: PushConfigRequest,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        async { Err(no_push()) }
    }

    /// The card for a caller who has authenticated. It is for the handler to refuse one who has not.
    fn get_extended_agent_card(&self) -> impl Future<Output = Result<AgentCard, Error>> + Send {
        async {
            Err(Error::new(
                ErrorKind::ExtendedAgentCardNotConfigured,
                "no extended card has been set up",
            ))
        }
    }
}
