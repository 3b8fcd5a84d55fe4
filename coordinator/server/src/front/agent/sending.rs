//! What a message does: it starts a task, finds the task that it started before, or replies to a
//! task's question. It may also register a webhook for that task.

use super::{A2aCall, names_another_plan, to_a2a_error};
use crate::front::outbox::webhook_row;
use crate::front::updates::{FIRST_SNAPSHOT_ID, UpdateReader};
use crate::service::{ErrorCode, PlanChoice, ReplyRequest, ServiceError, Submission};
use a2a_server::{Handler, Webhooks};
use a2a_types::{
    COORDINATION_URI, Error, ErrorKind, Message, SendMessageRequest, TaskPushNotificationConfig,
};
use muster_base::TaskId;
use muster_core::machine::RequestOptions;
use serde_json::Value;

/// The field that names the plan to run, as errors refer to it.
const SKILL_FIELD: &str = "message.metadata.skillId";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MessageOutcome {
    Started,
    /// The message was sent before, and has found its task again.
    Repeated,
    Replied,
}

impl A2aCall {
    /// Passes a message on to its task, and registers the webhook that came with it.
    pub(super) async fn submit(
        &self,
        request: SendMessageRequest,
    ) -> Result<(TaskId, MessageOutcome), Error> {
        let SendMessageRequest {
            message,
            configuration,
            ..
        } = request;
        let webhook = match configuration.task_push_notification_config {
            Some(config) => Some(self.front.settings.webhooks.admit(*config)?),
            None => None,
        };
        let (id, outcome) = match message.task_id.clone() {
            Some(task) => {
                // Check this first, so that the reply is not passed on and then refused.
                if let Some(config) = &webhook {
                    Webhooks::check_limit(&self.push_configs(&task).await?, config)?;
                }
                (self.reply(&task, message).await?, MessageOutcome::Replied)
            }
            None => {
                let options = RequestOptions {
                    trace: self.trace.clone(),
                    version: self.version,
                    accepts: configuration.accepted_output_modes,
                    ..RequestOptions::default()
                };
                self.start_task(message, options, webhook.as_ref()).await?
            }
        };
        self.reservation.release();
        // A new task's webhook was stored together with the task.
        if outcome != MessageOutcome::Started
            && let Some(config) = webhook
        {
            let added = self.add_webhook(id, &config).await;
            added.map_err(|error| self.without_unsafe_retry(error))?;
        }
        Ok((id, outcome))
    }

    /// Adds a webhook to an existing task. Its first update is a snapshot of the task as it is now,
    /// so it misses nothing that happened before it was added.
    pub(super) async fn add_webhook(
        &self,
        id: TaskId,
        config: &TaskPushNotificationConfig,
    ) -> Result<(), Error> {
        let service = &self.front.service;
        let snapshot_id = UpdateReader::from_now(service.task_states(), id)
            .await
            .map_err(to_a2a_error)?
            .snapshot_id();
        let row = webhook_row(service.identity(), config, self.version, snapshot_id)?;
        service.webhooks().put(id, row).await.map_err(to_a2a_error)
    }

    async fn reply(&self, task: &a2a_types::TaskId, message: Message) -> Result<TaskId, Error> {
        let (id, context_id) = self
            .read_visible_task(task, |state| (state.id, state.context_id()))
            .await?;
        if let Some(named_context) = &message.context_id
            && *named_context != context_id
        {
            let why = "is not the context of that task";
            return Err(Error::invalid_field("message.contextId", why));
        }
        let request = ReplyRequest {
            child: coordination_field(&message, "child"),
            question: coordination_field(&message, "question").map(Into::into),
            message,
        };
        let tasks = self.front.service.tasks();
        tasks
            .reply(&self.who.caller, id, request, self.dedupes())
            .await
            .map_err(|failure| self.submit_error(failure))?;
        Ok(id)
    }

    async fn start_task(
        &self,
        message: Message,
        options: RequestOptions,
        webhook: Option<&TaskPushNotificationConfig>,
    ) -> Result<(TaskId, MessageOutcome), Error> {
        let service = &self.front.service;
        let plan = self.choose_plan(&message)?;
        let row = webhook
            .map(|config| webhook_row(service.identity(), config, self.version, FIRST_SNAPSHOT_ID))
            .transpose()?;
        let submission = Submission {
            who: &self.who,
            plan,
            message,
            asking: options,
            webhook: row.map(Box::new),
            dedupe: self.dedupes(),
        };
        match service.tasks().submit(submission).await {
            Ok(submitted) if submitted.is_new => Ok((submitted.id, MessageOutcome::Started)),
            Ok(submitted) => Ok((submitted.id, MessageOutcome::Repeated)),
            // What was not found is the plan, so `TaskNotFound` would mislead.
            Err(failure) if failure.code == ErrorCode::NotFound => Err(match self.plan {
                None => Error::invalid_field(SKILL_FIELD, failure.message),
                Some(_) => Error::new(ErrorKind::InvalidParams, failure.message),
            }),
            Err(failure) => Err(self.submit_error(failure)),
        }
    }

    /// The plan that a message starts: one that it carries itself, or else the one that the
    /// endpoint or its `skillId` names, or else the only one that is stored.
    fn choose_plan(&self, message: &Message) -> Result<PlanChoice, Error> {
        let skill = match message.metadata.get("skillId") {
            None | Some(Value::Null) => None,
            Some(Value::String(skill)) => Some(skill.as_str()),
            Some(_) => return Err(Error::invalid_field(SKILL_FIELD, "must be a string")),
        };
        if let Some(source) = coordination_field(message, "plan") {
            if self.plan.is_some() || skill.is_some() {
                let why = "has a plan of its own, so it goes to /a2a, and with no `skillId`";
                return Err(Error::invalid_field("message.metadata", why));
            }
            return Ok(PlanChoice::Own(source));
        }
        match (self.plan.as_deref(), skill) {
            (Some(plan), Some(skill)) if plan != skill => {
                Err(names_another_plan(SKILL_FIELD, plan))
            }
            (Some(name), _) | (None, Some(name)) => Ok(PlanChoice::Name(name.to_owned())),
            (None, None) => Ok(PlanChoice::Only),
        }
    }

    fn dedupes(&self) -> bool {
        self.front.dedupes_for(&self.who)
    }

    /// For an error that comes after the message may have had its effect. It removes the advice to
    /// retry, unless a retry would find the same task.
    pub(super) fn without_unsafe_retry(&self, mut error: Error) -> Error {
        if !self.dedupes() {
            error.retry_after = None;
        }
        error
    }

    fn submit_error(&self, failure: ServiceError) -> Error {
        if failure.is_in_doubt {
            self.without_unsafe_retry(to_a2a_error(failure))
        } else {
            to_a2a_error(failure)
        }
    }
}

/// A field of the coordination extension's block in a message's metadata. Null counts as absent,
/// and any other value that is not a string is written as JSON.
fn coordination_field(message: &Message, key: &str) -> Option<String> {
    match message.metadata.get(COORDINATION_URI)?.get(key)? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
