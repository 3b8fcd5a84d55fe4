//! Push notifications from agents to this coordinator. One only says that a child's remote task is
//! worth reading now, which saves waiting for the next poll.

use crate::service::{CallbackOps, ErrorCode, ServiceError};
use muster_base::TaskId;
use muster_core::machine::AttemptId;
use muster_engine::runtime::{Callbacks, PushOutcome};
use url::Url;

impl CallbackOps<'_> {
    /// From now on, agents that can push are asked to do so, at `public_url`.
    pub fn enable(self, public_url: Url) -> Result<(), ServiceError> {
        let identity = &self.runtime.clients.identity;
        let secret = identity
            .push_secret()
            .map_err(|why| ErrorCode::Unavailable.because(why))?;
        let callbacks = Callbacks { public_url, secret };
        self.runtime.callbacks.get_or_init(|| callbacks);
        Ok(())
    }

    /// Passes a push on to the task's owner, if one of the request's `tokens` is the attempt's.
    pub(crate) fn receive<'t>(
        self,
        task: TaskId,
        attempt: AttemptId,
        tokens: impl Iterator<Item = &'t str>,
    ) -> PushOutcome {
        self.runtime.receive_push(task, attempt, tokens)
    }
}
