//! A [`Handler`] for simple agents: one async function for each message, and tasks kept in memory.

mod push;
mod task;

use crate::dispatch::no_push;
use crate::{Event, Events, Handler, Webhooks};
use a2a_types::{
    Artifact, CancelTaskRequest, Error, ErrorKind, GetTaskRequest, ListTasksRequest,
    ListTasksResponse, Message, Part, PushConfigRequest, SendMessageRequest, SendMessageResponse,
    StreamResponse, SubscribeToTaskRequest, Task, TaskId, TaskPushNotificationConfig, TaskState,
};
use futures::{FutureExt, StreamExt, TryStreamExt};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use task::{Entry, Tasks, Until};

/// One message to work on, and the means to report on it.
pub struct Job {
    message: Message,
    entry: Arc<Entry>,
}

impl Job {
    /// The caller's message.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Tells the caller how the work is going.
    pub fn progress(&self, words: &str) {
        self.entry.set_status(TaskState::Working, Some(words));
    }

    /// Makes the task `INPUT_REQUIRED`, and waits for the caller's next message to it.
    pub async fn ask(&self, question: &str) -> Message {
        self.entry.ask(TaskState::InputRequired, question).await
    }

    /// The same, with `AUTH_REQUIRED`.
    pub async fn ask_for_authorization(&self, instructions: &str) -> Message {
        self.entry.ask(TaskState::AuthRequired, instructions).await
    }

    /// Completes the task with these words as its status. Whatever the job does or gives after this is dropped.
    pub fn complete(&self, words: &str) {
        self.entry.set_status(TaskState::Completed, Some(words));
    }

    /// The same, for work that the agent will not do.
    pub fn reject(&self, why: &str) {
        self.entry.set_status(TaskState::Rejected, Some(why));
    }

    /// Adds the artifact's parts to any that were sent under its id. `last` says that it is now whole.
    pub fn chunk(&self, artifact: Artifact, last: bool) {
        self.entry.add_chunk(artifact, last);
    }
}

/// Runs a function for each message, as a task that can be streamed, read, listed and canceled.
///
/// The function's parts become an artifact named `result`; its error fails the task. A cancel drops its future. The
/// host remembers the last 10,000 tasks that have ended, and forgets everything when the process does.
pub struct Host<F> {
    work: F,
    tasks: Tasks,
    webhooks: Option<Webhooks>,
}

impl<F, Work> Host<F>
where
    F: Fn(Job) -> Work,
    Work: Future<Output = Result<Vec<Part>, String>> + Send + 'static,
{
    /// A host with no tasks yet.
    pub fn new(work: F) -> Self {
        Self {
            work,
            tasks: Tasks::default(),
            webhooks: None,
        }
    }

    /// Sends push notifications, each up to eight times. The agent's card must declare them too.
    #[must_use]
    pub fn with_webhooks(self, webhooks: Webhooks) -> Self {
        Self {
            webhooks: Some(webhooks),
            ..self
        }
    }

    fn sender(&self) -> Result<&Webhooks, Error> {
        self.webhooks.as_ref().ok_or_else(no_push)
    }

    fn hook(
        &self,
        entry: &Entry,
        mut config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, Error> {
        config.task_id = Some(entry.snapshot().id);
        entry
            .hooks()
            .add(self.sender()?, config.clone(), entry.subscribe(Until::End))
            .map(|()| config)
    }

    /// The stream is opened before the work starts, so it misses nothing.
    fn start(&self, request: SendMessageRequest) -> Result<(Arc<Entry>, Events), Error> {
        let (message, webhook) = (
            request.message,
            request.configuration.task_push_notification_config,
        );
        let webhook = webhook
            .map(|config| self.sender()?.admit(*config))
            .transpose()?;
        if let Some(id) = &message.task_id {
            let (entry, refusal) = (
                self.tasks.get(id)?,
                unsupported(id, "has no open question; send a message without `taskId`"),
            );
            if message
                .context_id
                .as_ref()
                .is_some_and(|context| *context != entry.snapshot().context_id)
            {
                return Err(Error::invalid_field(
                    "message.contextId",
                    "is not that of the task",
                ));
            }
            webhook
                .iter()
                .try_for_each(|config| Webhooks::check_room(&entry.hooks().list(), config))?;
            let events = entry.reply(message).ok_or(refusal)?;
            webhook
                .map(|config| self.hook(&entry, config))
                .transpose()?;
            return Ok((entry, events));
        }
        let entry = self.tasks.create(message.clone());
        webhook
            .map(|config| self.hook(&entry, config))
            .transpose()?;
        let events = entry.subscribe(Until::Question);
        let work = AssertUnwindSafe((self.work)(Job {
            message,
            entry: Arc::clone(&entry),
        }))
        .catch_unwind();
        let running = Arc::clone(&entry);
        tokio::spawn(async move {
            running.set_status(TaskState::Working, None);
            match running.canceled.run_until_cancelled(work).await {
                None => {}
                Some(Err(_)) => running.set_status(TaskState::Failed, Some("the agent panicked")),
                Some(Ok(Err(why))) => running.set_status(TaskState::Failed, Some(&why)),
                Some(Ok(Ok(parts))) => {
                    if !parts.is_empty() {
                        running.add_chunk(Artifact::named("result", parts), true);
                    }
                    running.set_status(TaskState::Completed, None);
                }
            }
        });
        Ok((entry, events))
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
        let (waits, history) = (
            !request.configuration.return_immediately,
            request.configuration.history_length,
        );
        let (entry, mut events) = self.start(request)?;
        if waits {
            while events.next().await.is_some() {}
        }
        Ok(SendMessageResponse::Task(
            entry.snapshot().with_history_length(history),
        ))
    }

    async fn send_streaming_message(
        &self,
        request: SendMessageRequest,
        _after: Option<String>,
    ) -> Result<Events, Error> {
        let history = request.configuration.history_length;
        let trimmed = self
            .start(request)?
            .1
            .map_ok(move |event| match event.body {
                StreamResponse::Task(task) => Event {
                    body: StreamResponse::Task(task.with_history_length(history)),
                    ..event
                },
                _ => event,
            });
        Ok(trimmed.boxed())
    }

    async fn get_task(&self, request: GetTaskRequest) -> Result<Task, Error> {
        Ok(self
            .tasks
            .get(&request.id)?
            .snapshot()
            .with_history_length(request.history_length))
    }

    async fn list_tasks(&self, request: ListTasksRequest) -> Result<ListTasksResponse, Error> {
        self.tasks.list(&request)
    }

    async fn cancel_task(&self, request: CancelTaskRequest) -> Result<Task, Error> {
        let entry = self.tasks.get(&request.id)?;
        entry.set_status(TaskState::Canceled, None);
        entry.canceled.cancel();
        let task = entry.snapshot();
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
        let entry = self.tasks.get(&request.id)?;
        let events = match after {
            Some(after) => entry.resume(&after)?,
            None => (!entry.has_ended()).then(|| entry.subscribe(Until::End)),
        };
        events.ok_or_else(|| unsupported(&request.id, "has ended; use GetTask"))
    }

    async fn create_push_config(
        &self,
        task: &TaskId,
        config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, Error> {
        self.hook(&*self.tasks.get(task)?, self.sender()?.admit(config)?)
    }

    async fn push_configs(&self, task: &TaskId) -> Result<Vec<TaskPushNotificationConfig>, Error> {
        Ok(self.tasks.get(task)?.hooks().list())
    }

    async fn delete_push_config(&self, request: PushConfigRequest) -> Result<(), Error> {
        self.tasks
            .get(&request.task_id)
            .map(|entry| entry.hooks().remove(&request.id))
    }
}
