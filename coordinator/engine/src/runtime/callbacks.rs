//! Push notifications from agents.
//!
//! A send may offer its agent a webhook. What the agent posts there is never read: a push says only
//! that the attempt's remote task is worth polling now. So a lost push does no harm, because the
//! next regular poll makes up for it.

use super::driver::mailbox::Mail;
use super::{Command, Runtime, RuntimeError};
use a2a_types::{AuthenticationInfo, Secret, TaskPushNotificationConfig};
use muster_base::{Digest, TaskId, to_json};
use muster_core::machine::AttemptId;
use std::sync::Arc;
use subtle::ConstantTimeEq;
use url::Url;

/// How many pushes are handled at once for tasks that are parked, or are another node's.
pub(super) const MAX_FORWARDED_PUSHES: usize = 64;

/// What is needed to offer agents a webhook.
pub struct Callbacks {
    /// Where agents reach this coordinator.
    pub public_url: Url,
    /// Each attempt's token is derived from this, so that no token has to be stored.
    pub secret: Digest,
}

/// What became of a push notification.
pub enum PushOutcome {
    Accepted,
    WrongToken,
    /// The process is too busy for it now.
    TooMany,
}

/// Names an attempt, both in its webhook's URL and in its token.
fn attempt_path(task: TaskId, attempt: AttemptId) -> String {
    format!("{task}/{}/{}", attempt.child.0, attempt.number)
}

impl Callbacks {
    fn token(&self, task: TaskId, attempt: AttemptId) -> String {
        let path = attempt_path(task, attempt);
        let digest = Digest::of_fields(&[b"push", &self.secret.0, path.as_bytes()]);
        hex::encode(digest.first_half())
    }

    pub(super) fn webhook(&self, task: TaskId, attempt: AttemptId) -> TaskPushNotificationConfig {
        let base_url = self.public_url.as_str().trim_end_matches('/');
        let token = Secret(self.token(task, attempt));
        TaskPushNotificationConfig {
            url: format!("{base_url}/push/{}", attempt_path(task, attempt)),
            // Some agents send back `authentication` and others `token`, so both hold the token.
            authentication: Some(AuthenticationInfo {
                scheme: "Bearer".into(),
                credentials: Some(token.clone()),
            }),
            token: Some(token),
            // With a fixed id, a reply to the same remote task does not add a second webhook.
            id: Some("muster".into()),
            task_id: None,
        }
    }
}

impl Runtime {
    /// Handles a push for an attempt, if any of the request's `tokens` is the right one.
    pub fn receive_push<'a>(
        self: &Arc<Self>,
        task: TaskId,
        attempt: AttemptId,
        mut tokens: impl Iterator<Item = &'a str>,
    ) -> PushOutcome {
        let Some(callbacks) = self.callbacks.get() else {
            return PushOutcome::WrongToken;
        };
        let expected = callbacks.token(task, attempt);
        let is_expected = |token: &str| token.as_bytes().ct_eq(expected.as_bytes()).into();
        if !tokens.any(is_expected) {
            return PushOutcome::WrongToken;
        }

        if let Some(driver) = self.tasks.driver(task) {
            return match driver.mail.try_send(Mail::Pushed(attempt)) {
                Ok(()) => PushOutcome::Accepted,
                Err(_) => PushOutcome::TooMany,
            };
        }

        let Ok(permit) = Arc::clone(&self.concurrency.forwarded_pushes).try_acquire_owned() else {
            return PushOutcome::TooMany;
        };
        // This runs in the background, because it may poll the agent, and the agent may answer no
        // `GetTask` until its push has been answered.
        let runtime = Arc::clone(self);
        tokio::spawn(async move {
            let forward = runtime.forward_push(task, attempt);
            runtime.shutdown.draining.run_until_cancelled(forward).await;
            drop(permit);
        });
        PushOutcome::Accepted
    }

    /// Passes a push to the task's owner, or wakes the task if it is parked and has news.
    async fn forward_push(
        self: &Arc<Self>,
        task: TaskId,
        attempt: AttemptId,
    ) -> Result<(), RuntimeError> {
        let position = self.position(task).await?;
        let is_alive = |owner| self.ledger.is_alive(owner);
        if position.owner.is_some_and(is_alive) {
            let body = to_json(&Command::Pushed { attempt });
            self.ledger.post_to_inbox(position, body).await?;
        } else {
            self.wake_if_there_is_news(task).await;
        }
        Ok(())
    }
}
