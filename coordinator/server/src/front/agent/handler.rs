//! The methods of A2A.

use super::live::StreamStart;
use super::sending::MessageOutcome;
use super::streaming::task_has_ended;
use super::{A2aCall, RETRY_AFTER, to_a2a_error};
use crate::front::cards::CardSelector;
use crate::front::task::{self, SnapshotOptions};
use crate::front::updates::UpdateReader;
use a2a_server::{Events, Handler};
use a2a_types::{
    CancelTaskRequest, Error, ErrorKind, GetTaskRequest, ListTasksRequest, ListTasksResponse,
    PushConfigRequest, SendMessageRequest, SendMessageResponse, SubscribeToTaskRequest, Task,
    TaskPushNotificationConfig,
};
use agent_card::AgentCard;
use muster_base::Caller;
use muster_engine::runtime::WaitUntil;

impl Handler for A2aCall {
    async fn send_message(
        &self,
        request: SendMessageRequest,
    ) -> Result<SendMessageResponse, Error> {
        let service = &self.front.service;
        let options = SnapshotOptions::with_history_length(request.configuration.history_length);
        let until = if request.configuration.return_immediately {
            WaitUntil::Now
        } else {
            WaitUntil::EndedOrWaiting
        };
        let (id, _) = self.submit(request).await?;
        let task = service
            .task_states()
            .read(id, until, move |state| task::snapshot(state, options))
            .await
            .map_err(|error| self.without_unsafe_retry(to_a2a_error(error)))?;
        if let Err(why) = service.auth().recheck(&self.who) {
            // A 401 would tell the caller that nothing had started.
            let why = format!("task {id} was started, but cannot be shown, because {why}");
            return Err(Error::new(ErrorKind::Internal, why));
        }
        let state = task.status.state;
        if until == WaitUntil::Now || state.is_terminal() || state.is_interrupted() {
            return Ok(SendMessageResponse::Task(task));
        }
        // Only a shutdown ends the wait early.
        let why = format!(
            "the coordinator is shutting down; task {id} is kept, and GetTask will find it"
        );
        Err(self.without_unsafe_retry(Error::unavailable(why, RETRY_AFTER)))
    }

    async fn send_streaming_message(
        &self,
        request: SendMessageRequest,
        last_event_id: Option<String>,
    ) -> Result<Events, Error> {
        let states = self.front.service.task_states();
        let options = SnapshotOptions::with_history_length(request.configuration.history_length);
        // Check the id first, so that a reply is not passed on and then refused because of it.
        if let Some(task) = &request.message.task_id
            && let Some(last_event_id) = &last_event_id
        {
            let id = self.visible_task_id(task).await?;
            self.reader_after(id, last_event_id).await?;
        }
        let (id, outcome) = self.submit(request).await?;
        let reader = if outcome == MessageOutcome::Started {
            UpdateReader::from_start(states, id).await
        } else if let Some(last_event_id) = last_event_id {
            return self
                .resume_stream(id, &last_event_id, WaitUntil::EndedOrWaiting)
                .await;
        } else {
            UpdateReader::from_now(states, id).await
        };
        let reader = reader.map_err(|error| self.without_unsafe_retry(to_a2a_error(error)))?;
        let snapshot = reader.snapshot(options);
        Ok(self.stream(
            StreamStart::Snapshot,
            Some(snapshot),
            reader,
            WaitUntil::EndedOrWaiting,
        ))
    }

    async fn get_task(&self, request: GetTaskRequest) -> Result<Task, Error> {
        let options = SnapshotOptions::with_history_length(request.history_length);
        self.read_visible_task(&request.id, move |state| task::snapshot(state, options))
            .await
    }

    async fn list_tasks(&self, request: ListTasksRequest) -> Result<ListTasksResponse, Error> {
        self.list_page(request).await
    }

    async fn cancel_task(&self, request: CancelTaskRequest) -> Result<Task, Error> {
        let id = self.visible_task_id(&request.id).await?;
        let tasks = self.front.service.tasks();
        let by = self.who.caller.clone();
        tasks.cancel(id, by).await.map_err(to_a2a_error)?;
        let whole_task = GetTaskRequest {
            id: request.id,
            history_length: None,
        };
        self.get_task(whole_task).await
    }

    async fn subscribe_to_task(
        &self,
        request: SubscribeToTaskRequest,
        last_event_id: Option<String>,
    ) -> Result<Events, Error> {
        let id = self.visible_task_id(&request.id).await?;
        if let Some(last_event_id) = last_event_id {
            return self
                .resume_stream(id, &last_event_id, WaitUntil::Ended)
                .await;
        }
        let reader = UpdateReader::from_now(self.front.service.task_states(), id)
            .await
            .map_err(to_a2a_error)?;
        if reader.is_finished() {
            return Err(task_has_ended(id));
        }
        let snapshot = reader.snapshot(SnapshotOptions::with_history_length(None));
        Ok(self.stream(
            StreamStart::Snapshot,
            Some(snapshot),
            reader,
            WaitUntil::Ended,
        ))
    }

    async fn create_push_config(
        &self,
        task: &a2a_types::TaskId,
        config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, Error> {
        let id = self.visible_task_id(task).await?;
        let config = self.front.settings.webhooks.admit(config)?;
        self.add_webhook(id, &config).await?;
        Ok(config)
    }

    async fn push_configs(
        &self,
        task: &a2a_types::TaskId,
    ) -> Result<Vec<TaskPushNotificationConfig>, Error> {
        let id = self.visible_task_id(task).await?;
        let webhooks = self.front.service.webhooks();
        let stored = webhooks.list(id).await.map_err(to_a2a_error)?;
        let configs = stored
            .iter()
            .filter_map(|json| serde_json::from_str(json).ok())
            .map(|config| TaskPushNotificationConfig {
                task_id: Some(task.clone()),
                ..config
            });
        Ok(configs.collect())
    }

    async fn delete_push_config(&self, request: PushConfigRequest) -> Result<(), Error> {
        let id = self.visible_task_id(&request.task_id).await?;
        let webhooks = self.front.service.webhooks();
        webhooks.delete(id, request.id).await.map_err(to_a2a_error)
    }

    async fn get_extended_agent_card(&self) -> Result<AgentCard, Error> {
        if self.who.caller == Caller::Anonymous {
            let why = "the extended card needs a bearer token, such as the operator's";
            return Err(Error::new(ErrorKind::Unauthenticated, why));
        }
        let selector = CardSelector {
            plan: self.plan.as_deref(),
            host: &self.host,
            reader: Some(&self.who),
        };
        match self.front.card(selector).await.map_err(to_a2a_error)? {
            Some(signed) => Ok(signed.card.clone()),
            None => Err(Error::new(
                ErrorKind::ExtendedAgentCardNotConfigured,
                "there is no such plan",
            )),
        }
    }
}
