//! A [`Handler`] for simple agents: one async function for each message, and tasks kept in memory.

mod job;
mod push;
mod store;
mod task;

pub use job::Job;

use crate::dispatch::push_not_supported;
use crate::{Event, Events, Handler, Webhooks};
use a2a_types::{
    Artifact, CancelTaskRequest, Error, ErrorKind, GetTaskRequest, ListTasksRequest,
    ListTasksResponse, Message, Part, PushConfigRequest, SendMessageRequest, SendMessageResponse,
    StreamResponse, SubscribeToTaskRequest, Task, TaskId, TaskPushNotificationConfig, TaskState,
};
use futures::{FutureExt, StreamExt, TryStreamExt};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use store::TaskStore;
use task::{HostedTask, Until};

/// Runs a function for each message, as a task that can be streamed, read, listed and canceled.
///
/// The parts that the function returns become an artifact named `result`, and an error fails the
/// task. A cancel drops the function's future.
///
/// The host remembers the last 10,000 tasks that have ended. Nothing survives a restart.
pub struct Host<F> {
    work: F,
    tasks: TaskStore,
    /// `None` if the host sends no push notifications.
    webhooks: Option<Webhooks>,
}

/// The task that a message has started or continued.
struct Accepted {
    task: Arc<HostedTask>,
    /// The task's events, until it ends or asks a question. The stream is opened before the job
    /// gets the message, so it misses nothing.
    events: Events,
}

impl<F, Work> Host<F>
where
    F: Fn(Job) -> Work,
    Work: Future<Output = Result<Vec<Part>, String>> + Send + 'static,
{
    /// A host that calls `work` for each new task.
    pub fn new(work: F) -> Self {
        Self {
            work,
            tasks: TaskStore::default(),
            webhooks: None,
        }
    }

    /// Turns on push notifications, and tries each one up to eight times. The agent's card must
    /// declare them too.
    #[must_use]
    pub fn with_webhooks(self, webhooks: Webhooks) -> Self {
        Self {
            webhooks: Some(webhooks),
            ..self
        }
    }

    fn webhook_sender(&self) -> Result<&Webhooks, Error> {
        self.webhooks.as_ref().ok_or_else(push_not_supported)
    }

    /// Starts to post the task's events to a webhook that [`Webhooks::admit`] has accepted. Returns
    /// the webhook with its task id filled in.
    fn add_webhook(
        &self,
        task: &HostedTask,
        mut config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, Error> {
        config.task_id = Some(task.id());
        let sender = self.webhook_sender()?;
        let events = task.subscribe(Until::End);
        task.webhooks().add(sender, config.clone(), events)?;
        Ok(config)
    }

    /// Continues the task that the message names, or starts one if it names none.
    fn accept(&self, request: SendMessageRequest) -> Result<Accepted, Error> {
        let webhook = match request.configuration.task_push_notification_config {
            Some(config) => Some(self.webhook_sender()?.admit(*config)?),
            None => None,
        };
        match &request.message.task_id {
            Some(id) => self.continue_task(self.tasks.get(id)?, request.message, webhook),
            None => self.start_task(request.message, webhook),
        }
    }

    fn start_task(
        &self,
        message: Message,
        webhook: Option<TaskPushNotificationConfig>,
    ) -> Result<Accepted, Error> {
        let task = self.tasks.create(message.clone());
        if let Some(config) = webhook {
            self.add_webhook(&task, config)?;
        }
        let events = task.subscribe(Until::QuestionOrEnd);
        let job = Job {
            message,
            task: Arc::clone(&task),
        };
        tokio::spawn(run_job(Arc::clone(&task), (self.work)(job)));
        Ok(Accepted { task, events })
    }

    /// Passes the message to the task's job, as the reply to its open question.
    fn continue_task(
        &self,
        task: Arc<HostedTask>,
        message: Message,
        webhook: Option<TaskPushNotificationConfig>,
    ) -> Result<Accepted, Error> {
        if let Some(context_id) = &message.context_id
            && task.read(|task| task.context_id != *context_id)
        {
            let why = "is not that of the task";
            return Err(Error::invalid_field("message.contextId", why));
        }
        // This is checked first, because the reply cannot be taken back once the job has it.
        if let Some(config) = &webhook {
            Webhooks::check_limit(&task.webhooks().list(), config)?;
        }
        let Some(events) = task.deliver_reply(message) else {
            let why = "has no open question; send a message without `taskId`";
            return Err(unsupported(&task.id(), why));
        };
        if let Some(config) = webhook {
            self.add_webhook(&task, config)?;
        }
        Ok(Accepted { task, events })
    }
}

/// Runs the agent's function, and ends the task with its result.
async fn run_job(task: Arc<HostedTask>, work: impl Future<Output = Result<Vec<Part>, String>>) {
    task.set_status(TaskState::Working, None);
    let work = AssertUnwindSafe(work).catch_unwind();
    let Some(finished) = task.cancellation.run_until_cancelled(work).await else {
        // The cancel has set the status already.
        return;
    };
    match finished {
        Ok(Ok(parts)) => {
            if !parts.is_empty() {
                task.add_chunk(Artifact::named("result", parts), true);
            }
            task.set_status(TaskState::Completed, None);
        }
        Ok(Err(why)) => task.set_status(TaskState::Failed, Some(&why)),
        Err(_panic) => task.set_status(TaskState::Failed, Some("the agent panicked")),
    }
}

fn unsupported(id: &TaskId, why: &str) -> Error {
    Error::new(
        ErrorKind::UnsupportedOperation,
        format!("task `{id}` {why}"),
    )
}

impl<F, Work> Handler for Host<F>
where
    F: Fn(Job) -> Work + Send + Sync,
    Work: Future<Output = Result<Vec<Part>, String>> + Send + 'static,
{
    async fn send_message(
        &self,
        request: SendMessageRequest,
    ) -> Result<SendMessageResponse, Error> {
        let return_immediately = request.configuration.return_immediately;
        let history_length = request.configuration.history_length;
        let Accepted { task, mut events } = self.accept(request)?;
        if !return_immediately {
            while events.next().await.is_some() {}
        }
        let task = task.snapshot().with_history_length(history_length);
        Ok(SendMessageResponse::Task(task))
    }

    async fn send_streaming_message(
        &self,
        request: SendMessageRequest,
        _after: Option<String>,
    ) -> Result<Events, Error> {
        let history_length = request.configuration.history_length;
        let Accepted { events, .. } = self.accept(request)?;
        let trimmed = events.map_ok(move |event| match event.body {
            StreamResponse::Task(task) => Event {
                body: StreamResponse::Task(task.with_history_length(history_length)),
                ..event
            },
            _ => event,
        });
        Ok(trimmed.boxed())
    }

    async fn get_task(&self, request: GetTaskRequest) -> Result<Task, Error> {
        let task = self.tasks.get(&request.id)?;
        Ok(task.snapshot().with_history_length(request.history_length))
    }

    async fn list_tasks(&self, request: ListTasksRequest) -> Result<ListTasksResponse, Error> {
        self.tasks.list(&request)
    }

    async fn cancel_task(&self, request: CancelTaskRequest) -> Result<Task, Error> {
        let task = self.tasks.get(&request.id)?;
        // This changes nothing if the task has ended already.
        task.set_status(TaskState::Canceled, None);
        task.cancellation.cancel();
        let task = task.snapshot();
        match task.status.state {
            TaskState::Canceled => Ok(task),
            ended => Err(Error::new(
                ErrorKind::TaskNotCancelable,
                format!("task `{}` is already {ended}", task.id),
            )),
        }
    }

    async fn subscribe_to_task(
        &self,
        request: SubscribeToTaskRequest,
        after: Option<String>,
    ) -> Result<Events, Error> {
        let task = self.tasks.get(&request.id)?;
        let events = match after {
            Some(last_event_id) => task.resume(&last_event_id)?,
            None if task.has_ended() => None,
            None => Some(task.subscribe(Until::End)),
        };
        events.ok_or_else(|| unsupported(&request.id, "has ended; use GetTask"))
    }

    async fn create_push_config(
        &self,
        task: &TaskId,
        config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, Error> {
        let task = self.tasks.get(task)?;
        let config = self.webhook_sender()?.admit(config)?;
        self.add_webhook(&task, config)
    }

    async fn push_configs(&self, task: &TaskId) -> Result<Vec<TaskPushNotificationConfig>, Error> {
        Ok(self.tasks.get(task)?.webhooks().list())
    }

    async fn delete_push_config(&self, request: PushConfigRequest) -> Result<(), Error> {
        let task = self.tasks.get(&request.task_id)?;
        task.webhooks().remove(&request.id);
        Ok(())
    }
}
