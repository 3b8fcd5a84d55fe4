//! Pushes from children. One says only that it is worth reading the child's task now.

use super::{Command, Mail, Runtime, RuntimeError};
use a2a_types::{AuthenticationInfo, Secret, TaskPushNotificationConfig};
use muster_base::{Digest, TaskId, to_json};
use muster_core::machine::AttemptId;
use std::sync::Arc;
use subtle::ConstantTimeEq;
use url::Url;

/// How many pushes for tasks that are parked, or another node's, are looked into at once.
pub(super) const MAX_GLANCES: usize = 64;

/// Where children reach this coordinator, and what their tokens are derived from, so that none has to be stored.
pub struct Callbacks {
    pub public_url: Url,
    pub secret: Digest,
}

pub enum Push {
    Taken,
    WrongToken,
    TooMany,
}

impl Callbacks {
    fn token(&self, task: TaskId, attempt: AttemptId) -> String {
        let place = format!("{task}/{}/{}", attempt.child.0, attempt.number);
        let inner = Digest::of_fields(&[b"push", &self.secret.0, place.as_bytes()]);
        hex::encode(inner.half())
    }

    pub(super) fn webhook(&self, task: TaskId, attempt: AttemptId) -> TaskPushNotificationConfig {
        let (base, token) = (
            self.public_url.as_str().trim_end_matches('/'),
            Secret(self.token(task, attempt)),
        );
        TaskPushNotificationConfig {
            url: format!("{base}/push/{task}/{}/{}", attempt.child.0, attempt.number),
            // Agents send one or the other.
            authentication: Some(AuthenticationInfo {
                scheme: "Bearer".into(),
                credentials: Some(token.clone()),
            }),
            token: Some(token),
            // It is the same for a reply, which then adds no second webhook.
            id: Some("muster".into()),
            task_id: None,
        }
    }
}

impl Runtime {
    pub fn take_push<'a>(
        self: &Arc<Self>,
        task: TaskId,
        attempt: AttemptId,
        mut tokens: impl Iterator<Item = &'a str>,
    ) -> Push {
        let expected = self
            .callbacks
            .get()
            .map(|callbacks| callbacks.token(task, attempt));
        if !expected.is_some_and(|expected| {
            tokens.any(|token| token.as_bytes().ct_eq(expected.as_bytes()).into())
        }) {
            return Push::WrongToken;
        }
        if let Some(handle) = self.handle(task) {
            return handle
                .mail
                .try_send(Mail::Push(attempt))
                .map_or(Push::TooMany, |()| Push::Taken);
        }
        let Ok(turn) = Arc::clone(&self.glances).try_acquire_owned() else {
            return Push::TooMany;
        };
        // The agent may answer no `GetTask` until this push has been answered.
        let runtime = Arc::clone(self);
        tokio::spawn(async move {
            // One that is lost here is made up for by polling.
            runtime
                .draining
                .run_until_cancelled(runtime.pass_push_on(task, attempt))
                .await;
            drop(turn);
        });
        Push::Taken
    }

    async fn pass_push_on(
        self: &Arc<Self>,
        task: TaskId,
        attempt: AttemptId,
    ) -> Result<(), RuntimeError> {
        let position = self.position(task).await?;
        if position
            .owner
            .is_some_and(|owner| self.ledger.is_alive(owner))
        {
            return Ok(self
                .ledger
                .post_to_inbox(position, to_json(&Command::Pushed { attempt }))
                .await?);
        }
        self.wake_if_there_is_news(task).await;
        Ok(())
    }
}
