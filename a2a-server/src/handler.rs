//! What an agent implements, whichever binding carries the call.

use a2a_types::{
    CancelTaskRequest, Error, GetTaskRequest, ListTasksRequest, ListTasksResponse, SendMessageRequest,
    SendMessageResponse, StreamResponse, SubscribeToTaskRequest, Task,
};
use futures::stream::BoxStream;

/// The events of one stream. The connection closes when it ends.
pub type Events = BoxStream<'static, Result<StreamResponse, Error>>;

/// The operations of A2A 1.0. Versions, required fields and sizes are checked before a handler sees a request.
///
/// A future is dropped when its client disconnects, so work that must go on belongs in a task of its own.
pub trait Handler: Send + Sync {
    /// Starts or continues a task. Unless `return_immediately` is set, it waits until the task ends or is interrupted.
    fn send_message(
        &self,
        request: SendMessageRequest,
    ) -> impl Future<Output = Result<SendMessageResponse, Error>> + Send;

    /// As [`send_message`](Self::send_message), but gives the task at once and then each update.
    fn send_streaming_message(&self, request: SendMessageRequest)
    -> impl Future<Output = Result<Events, Error>> + Send;

    /// A task as it stands.
    fn get_task(&self, request: GetTaskRequest) -> impl Future<Output = Result<Task, Error>> + Send;

    /// One page of tasks, most recently updated first.
    fn list_tasks(&self, request: ListTasksRequest) -> impl Future<Output = Result<ListTasksResponse, Error>> + Send;

    /// Asks a task to stop, and gives it as it then stands.
    fn cancel_task(&self, request: CancelTaskRequest) -> impl Future<Output = Result<Task, Error>> + Send;

    /// A task that has not ended, and then each update.
    fn subscribe_to_task(&self, request: SubscribeToTaskRequest) -> impl Future<Output = Result<Events, Error>> + Send;
}
