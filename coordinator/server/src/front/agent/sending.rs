//! What a message does: it starts a task, finds the one that it started before, or replies.

use super::{Call, to_a2a};
use crate::front::outbox;
use crate::front::updates::Updates;
use crate::service::{Answering, Code, Failure, PlanChoice, Submission};
use a2a_server::{Handler, Webhooks};
use a2a_types::{
    COORDINATION_URI, Error, ErrorKind, Message, SendMessageRequest, TaskPushNotificationConfig,
};
use muster_base::{Caller, TaskId};
use muster_core::machine::Asking;

/// What a message has done.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Started,
    /// It was sent before, and has found its task again.
    Repeated,
    Replied,
}

impl Call {
    fn dedupes(&self) -> bool {
        !(self.who.grant.no_dedupe
            || self.who.caller == Caller::Anonymous && self.front.settings.no_dedupe)
    }

    /// Inviting a resend of what may have been done is safe only where that finds the same task.
    pub(super) fn after_sending(&self, mut error: Error) -> Error {
        error.retry_after.take_if(|_| !self.dedupes());
        error
    }

    fn refusal(&self, failure: Failure) -> Error {
        if failure.is_in_doubt {
            self.after_sending(to_a2a(failure))
        } else {
            to_a2a(failure)
        }
    }

    pub(super) async fn submit(
        &self,
        request: SendMessageRequest,
    ) -> Result<(TaskId, Effect), Error> {
        let SendMessageRequest {
            message,
            configuration,
            ..
        } = request;
        let webhook = configuration.task_push_notification_config;
        let webhook = webhook
            .map(|config| self.front.settings.webhooks.admit(*config))
            .transpose()?;
        let (id, effect) = match message.task_id.clone() {
            Some(id) => {
                if let Some(config) = &webhook {
                    Webhooks::check_limit(&self.push_configs(&id).await?, config)?;
                }
                (self.reply(&id, message).await?, Effect::Replied)
            }
            None => {
                let asking = Asking {
                    trace: self.trace.clone(),
                    version: self.version,
                    accepts: configuration.accepted_output_modes,
                };
                self.start(message, asking, webhook.as_ref()).await?
            }
        };
        self.room.give_back();
        if let Some(config) = webhook.filter(|_| effect != Effect::Started) {
            self.add_webhook(id, &config)
                .await
                .map_err(|error| self.after_sending(error))?;
        }
        Ok((id, effect))
    }

    async fn reply(&self, id: &a2a_types::TaskId, message: Message) -> Result<TaskId, Error> {
        let (id, context) = self
            .look(id, |state| (state.id, state.context_id()))
            .await?;
        if message
            .context_id
            .as_ref()
            .is_some_and(|named| *named != context)
        {
            return Err(Error::invalid_field(
                "message.contextId",
                "is not the context of that task",
            ));
        }
        let named = |key| {
            let name = message
                .metadata
                .get(COORDINATION_URI)?
                .get(key)
                .filter(|name| !name.is_null())?;
            Some(
                name.as_str()
                    .map_or_else(|| name.to_string(), str::to_owned),
            )
        };
        let answering = Answering {
            child: named("child"),
            question: named("question").map(Into::into),
            message,
        };
        self.front
            .service
            .tasks()
            .reply(&self.who.caller, id, answering, self.dedupes())
            .await
            .map(|()| id)
            .map_err(|failure| self.refusal(failure))
    }

    async fn start(
        &self,
        message: Message,
        asking: Asking,
        webhook: Option<&TaskPushNotificationConfig>,
    ) -> Result<(TaskId, Effect), Error> {
        const SKILL: &str = "message.metadata.skillId";
        let skill = message
            .metadata
            .get("skillId")
            .filter(|skill| !skill.is_null());
        let skill = skill
            .map(|skill| {
                skill
                    .as_str()
                    .ok_or_else(|| Error::invalid_field(SKILL, "must be a string"))
            })
            .transpose()?;
        let own = message
            .metadata
            .get(COORDINATION_URI)
            .and_then(|block| block.get("plan"))
            .filter(|plan| !plan.is_null());
        let plan = match (self.plan.as_deref(), skill) {
            (None, None) if let Some(plan) = own => PlanChoice::Own(
                plan.as_str()
                    .map_or_else(|| plan.to_string(), str::to_owned),
            ),
            _ if own.is_some() => {
                return Err(Error::invalid_field(
                    "message.metadata",
                    "has a plan of its own, so it goes to /a2a, and with no `skillId`",
                ));
            }
            (Some(plan), Some(skill)) if plan != skill => {
                return Err(Error::invalid_field(
                    SKILL,
                    format!("must be `{plan:.100}` at this endpoint, or absent"),
                ));
            }
            (plan, skill) => plan
                .or(skill)
                .map_or(PlanChoice::Only, |name| PlanChoice::Name(name.to_owned())),
        };
        let row = |config| {
            outbox::row(
                self.front.service.identity(),
                config,
                self.version,
                Updates::FIRST,
            )
            .map(Box::new)
        };
        let webhook = webhook.map(row).transpose()?;
        let submission = Submission {
            who: &self.who,
            plan,
            message,
            asking,
            webhook,
            dedupe: self.dedupes(),
        };
        match self.front.service.tasks().submit(submission).await {
            Ok(submitted) => Ok((
                submitted.id,
                if submitted.is_new {
                    Effect::Started
                } else {
                    Effect::Repeated
                },
            )),
            Err(failure) if failure.code == Code::NotFound && self.plan.is_none() => {
                Err(Error::invalid_field(SKILL, failure.message))
            }
            Err(failure) if failure.code == Code::NotFound => {
                Err(Error::new(ErrorKind::InvalidParams, failure.message))
            }
            Err(failure) => Err(self.refusal(failure)),
        }
    }
}
