//! What an agent implements, whichever binding carries the call.

use crate::dispatch::push_not_supported;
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
    /// The event's position among its task's events, which is the same in every stream. A client
    /// sends it as `Last-Event-ID` to resume after this event. An event that is not stored, and so
    /// has no position, repeats the id of the one before it.
    pub id: u64,
    /// The task, message or update that the event carries.
    pub body: StreamResponse,
}

impl Event {
    /// The error for a `Last-Event-ID` that names no event of the task.
    pub fn unknown_id() -> Error {
        Error::invalid_field(
            "Last-Event-ID",
            "is not the id of an event of this task; leave it out to start afresh",
        )
    }
}

/// The operations of A2A 1.0, as an agent implements them.
///
/// Before a handler sees a request, the server has checked its size, its required fields, and that
/// the card offers the operation.
///
/// A method's future is dropped when its client disconnects, so spawn any work that must go on.
pub trait Handler: Send + Sync {
    /// Starts or continues a task. Unless `return_immediately` is set, it waits until the task ends
    /// or is interrupted.
    fn send_message(
        &self,
        request: SendMessageRequest,
    ) -> impl Future<Output = Result<SendMessageResponse, Error>> + Send;

    /// Like [`send_message`](Self::send_message), but streams the task first and then each update.
    ///
    /// `after` is the request's `Last-Event-ID`. An agent that deduplicates by `messageId` may
    /// resume after that event when the same message is sent again.
    fn send_streaming_message(
        &self,
        request: SendMessageRequest,
        after: Option<String>,
    ) -> impl Future<Output = Result<Events, Error>> + Send;

    /// Returns a task's current state.
    fn get_task(&self, request: GetTaskRequest)
    -> impl Future<Output = Result<Task, Error>> + Send;

    /// Returns one page of tasks, most recently updated first.
    fn list_tasks(
        &self,
        request: ListTasksRequest,
    ) -> impl Future<Output = Result<ListTasksResponse, Error>> + Send;

    /// Asks a task to stop, and returns its state after that.
    fn cancel_task(
        &self,
        request: CancelTaskRequest,
    ) -> impl Future<Output = Result<Task, Error>> + Send;

    /// Streams a task that has not ended, and then each update. With `after`, the request's
    /// `Last-Event-ID`, it streams only the events that follow that one.
    fn subscribe_to_task(
        &self,
        request: SubscribeToTaskRequest,
        after: Option<String>,
    ) -> impl Future<Output = Result<Events, Error>> + Send;

    /// Adds a webhook to a task, replacing any with the same id. Use [`Webhooks`](crate::Webhooks)
    /// to validate it and to post to it.
    fn create_push_config(
        &self,
        _task: &TaskId,
        _config: TaskPushNotificationConfig,
    ) -> impl Future<Output = Result<TaskPushNotificationConfig, Error>> + Send {
        async { Err(push_not_supported()) }
    }

    /// Returns all of a task's webhooks. The server answers both the get and the list operation
    /// from these.
    fn push_configs(
        &self,
        _task: &TaskId,
    ) -> impl Future<Output = Result<Vec<TaskPushNotificationConfig>, Error>> + Send {
        async { Err(push_not_supported()) }
    }

    /// Removes a webhook. It succeeds even if the task has none with that id.
    fn delete_push_config(
        &self,
        _request: PushConfigRequest,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        async { Err(push_not_supported()) }
    }

    /// Returns the card for an authenticated caller. The handler must itself refuse any other.
    fn get_extended_agent_card(&self) -> impl Future<Output = Result<AgentCard, Error>> + Send {
        async {
            Err(Error::new(
                ErrorKind::ExtendedAgentCardNotConfigured,
                "no extended card has been set up",
            ))
        }
    }
}
